# examples/<name>.c becomes $(BUILD)/examples/<name>.

EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(SHARED) $(BENCH_SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(USE_SHARED) -Wl,--as-needed $(USE_BENCH) -lm -o $@

$(BUILD)/examples/tensor: $(call objects,$(wildcard examples/tensor/*.c))

examples: $(EXAMPLES)
SCRIPT_EXTRAS += $(EXAMPLES)

# TARGET=host, opencl:1 and so on picks another than the best.
run-demo: $(BUILD)/examples/demo
	$(Q)$< '$(or $(TARGET),auto)'

.PHONY: examples run-demo
