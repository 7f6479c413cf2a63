# make python        the Python package, ready to import from $(BUILD)/python, for $(PYTHON)
# make wheel         a wheel that needs none of the build's packages, into $(BUILD)/wheel
# make python-gate   counts the instructions of a launch from Python; `make gate` does it too
# make python-baseline   makes those counts the baseline

PYTHON ?= python3
PYTHON_PACKAGE := $(BUILD)/python/hkcache
# What goes into the package. These may name the files of another build.
PYTHON_LIBRARY := $(STATIC)
PYTHON_COMMAND := $(BUILD)/bin/hkcache
# Starting Python takes longer than reading all the makefiles, so only these goals do it.
PYTHON_GOALS := python% show-PYTHON% gate tests run-test gpu-pack $(BUILD)/python/% $(BUILD)/tests/python/%
PYTHON_FACTS := $(if $(filter $(PYTHON_GOALS),$(MAKECMDGOALS)),$(shell $(PYTHON) -c 'import sysconfig as s; \
  print(s.get_config_var("SOABI"), s.get_path("include"))' 2>/dev/null))
PYTHON_ABI := $(firstword $(PYTHON_FACTS))
PYTHON_INCLUDE := $(wordlist 2,$(words $(PYTHON_FACTS)),$(PYTHON_FACTS))

PYTHON_EXTENSION := $(PYTHON_PACKAGE)/_core.$(PYTHON_ABI).so
PYTHON_OBJECTS := $(patsubst src/python/%.c,$(BUILD)/obj/$(PYTHON_ABI)/%.o,$(wildcard src/python/*.c src/python/triton/*.c))
PYTHON_MODULES := $(patsubst src/%,$(BUILD)/%,$(wildcard $(addprefix src/python/hkcache/,*.py triton/*.py *.pyi py.typed)))
PYTHON_PROBES := $(addprefix $(PYTHON_PACKAGE)/lib/hkcache/,$(PROBE_NAMES))
PYTHON_FILES := $(PYTHON_EXTENSION) $(PYTHON_MODULES) $(PYTHON_PACKAGE)/bin/hkcache $(PYTHON_PROBES)

PYTHON_COMPILE = $(CC) -Iinclude -isystem '$(PYTHON_INCLUDE)' $(if $(filter 1,$(DEBUG)),,-DNDEBUG) \
  $(CPPFLAGS) $(HK_CFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -fno-plt

$(BUILD)/obj/$(PYTHON_ABI)/%.o: src/python/%.c $(FLAGS_FILE)
	@test -e '$(PYTHON_INCLUDE)/Python.h' || \
	  { echo 'The Python package needs $(PYTHON) with its headers (python3-dev).' >&2; exit 1; }
	@mkdir -p $(@D)
	$(Q)$(PYTHON_COMPILE) -MMD -MP -c $< -o $@

# The library is linked in and hidden, so the package neither needs nor disturbs an installed copy.
$(PYTHON_EXTENSION): $(PYTHON_OBJECTS) $(PYTHON_LIBRARY)
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared $^ -Wl,--exclude-libs,ALL $(STATIC_LIBS) -o $@

$(PYTHON_MODULES): $(BUILD)/%: src/%
	@mkdir -p $(@D)
	$(Q)cp $< $@

$(PYTHON_PACKAGE)/bin/hkcache: $(PYTHON_COMMAND)
	$(Q)install -D $< $@

$(PYTHON_PROBES): $(PYTHON_PACKAGE)/%: $(PYTHON_COMMAND:%/bin/hkcache=%)/%
	$(Q)install -D $< $@

python: $(PYTHON_FILES)

wheel:
	$(Q)$(MAKE) deps NEEDS=demo
	$(Q)PYTHON='$(PYTHON)' tools/python/wheel.sh '$(BUILD)'

# The tests' stand-in for a tensor library, which the gate uses too.
PYTHON_STAND_IN := $(BUILD)/tests/python/stand_in.$(PYTHON_ABI).so
$(PYTHON_STAND_IN): tests/python/stand_in.c src/python/dlpack.h tests/cuda/double/control.h $(FLAGS_FILE)
	@mkdir -p $(@D)
	$(Q)$(PYTHON_COMPILE) $(HK_CPPFLAGS) -Itests -O2 -shared $< -o $@

# A sanitizer's runtime would have to be in the interpreter from its start.
PYTHON_TEST_NEEDS := $(if $(SANITIZE),,python $(PYTHON_STAND_IN))
SCRIPT_EXTRAS += $(PYTHON_TEST_NEEDS)

python-gate: python $(PYTHON_STAND_IN) $(BENCH_SHARED)
	$(Q)CC='$(CC)' PYTHON='$(PYTHON)' bench/python/gate.sh check '$(BUILD)'

python-baseline: python $(PYTHON_STAND_IN) $(BENCH_SHARED)
	$(Q)CC='$(CC)' PYTHON='$(PYTHON)' bench/python/gate.sh baseline '$(BUILD)'

# The C gate needs no Python, and ROWS picks among its rows only.
ifeq ($(ROWS)$(SANITIZE),)
gate: $(if $(wildcard $(PYTHON_INCLUDE)/Python.h),python-gate)
endif

.PHONY: python wheel python-gate python-baseline
