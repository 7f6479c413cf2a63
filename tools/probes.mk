# The probes, which drivers load into the programs that `hkcache profile` runs. The command finds
# them in ../lib/hkcache. Each is left out if its vendor's headers are missing.

CUPTI_INCLUDE := $(if $(wildcard $(CUDA_HOME)/extras/CUPTI/include),-isystem $(CUDA_HOME)/extras/CUPTI/include)
ifndef CUPTI
CUPTI := $(if $(filter 1,$(CUDA)),$(call compiles,$(CUDA_INCLUDE) $(CUPTI_INCLUDE) -include cupti.h),0)
endif
OPENCL_LAYER := $(if $(filter 1,$(OPENCL)),$(call compiles,-include CL/cl_layer.h),0)

PROBE_NAMES := $(if $(filter 1,$(CUPTI)),libhkcache-probe-cuda.so) \
  $(if $(filter 1,$(OPENCL_LAYER)),libhkcache-probe-opencl.so)
PROBES := $(addprefix $(BUILD)/lib/hkcache/,$(PROBE_NAMES))

$(call objects,$(wildcard tools/probes/*.c)): EXTRA_CFLAGS := -fPIC -fvisibility=hidden $(CUPTI_INCLUDE)

$(BUILD)/lib/hkcache/libhkcache-probe-cuda.so: $(call objects,$(wildcard tools/probes/cuda*.c))
$(BUILD)/lib/hkcache/libhkcache-probe-opencl.so: $(call objects,tools/probes/opencl.c)

# Each takes the journal's code from the static library, and hides it.
$(PROBES): $(call objects,tools/probes/probe.c) $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared $(filter %.o,$^) $(STATIC) -Wl,--exclude-libs,ALL -Wl,--gc-sections \
	  -Wl,--as-needed $(STATIC_LIBS) -o $@

all: $(PROBES)

# The program without hkcache that the benchmark and the tests profile.
FOREIGN := $(BUILD)/bench/foreign
FOREIGN_DRIVERS := $(call objects,$(if $(filter 1,$(CUDA)),bench/foreign/cuda.c) \
  $(if $(filter 1,$(OPENCL)),bench/foreign/opencl.c))

$(FOREIGN): $(call objects,bench/foreign/main.c) $(FOREIGN_DRIVERS)
	@mkdir -p $(@D)
	$(Q)$(LINK) $^ -ldl -o $@

# The same program on hkcache, for CUDA.
ADOPTED := $(if $(filter 1,$(CUDA)),$(BUILD)/bench/adopted)

$(BUILD)/bench/adopted: $(call objects,bench/foreign/main.c bench/foreign/adopted.c $(if $(filter 1,$(OPENCL)),bench/foreign/opencl.c)) $(SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(USE_SHARED) -ldl -o $@

$(SUITE): | $(ADOPTED) $(FOREIGN) $(PROBES) $(COMMAND)
