# ---- libhkcache-bench: the instruction counter behind <hkcache/bench.h> ----

BENCH_OBJECTS := $(call objects,$(sort $(wildcard bench/lib/*.c)))
BENCH_SHARED := $(BUILD)/lib/libhkcache-bench.so
BENCH_STATIC := $(BUILD)/lib/libhkcache-bench.a
BENCH_LIBS := -ljansson -ldl -pthread
USE_BENCH = $(FIND_BUILT) -lhkcache-bench

$(BENCH_OBJECTS): EXTRA_CFLAGS := -fPIC -fvisibility=hidden

$(BENCH_SHARED).$(VERSION): $(BENCH_OBJECTS) tools/abi/libhkcache-bench.map
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared -Wl,-soname,libhkcache-bench.so.$(SOVERSION) \
	  -Wl,--version-script=$(filter %.map,$^) $(BENCH_OBJECTS) $(BENCH_LIBS) -o $@

$(BENCH_SHARED): $(BENCH_SHARED).$(VERSION)
	$(Q)ln -sf $(<F) $@.$(SOVERSION)
	$(Q)ln -sf $(<F) $@

$(BENCH_STATIC): $(BENCH_OBJECTS)
	@mkdir -p $(@D)
	$(Q)rm -f $@
	$(Q)$(AR) qcs $@ $^

all: $(BENCH_SHARED) $(BENCH_STATIC)

# ---- make gate, make baseline. ROWS='lookup/64 site/*' has the gate count only those. ----

GATE := $(BUILD)/bench/gate
# The key sets and loops, which other benchmarks may link too.
GATE_LOOPS := $(call objects,bench/gate/keys.c bench/gate/loops.c bench/gate/walks.c)

# CFLAGS are for the library under test. Its caller is always built the same way.
$(GATE_LOOPS): EXTRA_CFLAGS := -O2 -fno-stack-protector

# A baseline is named after CC, so that compiles the C++ rows too.
GATE_CPP := $(call objects,bench/gate/typed.cpp)
$(GATE_CPP): private override CXX := $(CC)
$(GATE_CPP): EXTRA_CFLAGS := -O2 -fno-stack-protector

$(GATE): $(call objects,bench/gate/main.c) $(GATE_LOOPS) $(GATE_CPP) $(SHARED) $(BENCH_SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(USE_SHARED) $(USE_BENCH) -lstdc++ -o $@

gate: $(GATE) $(BUILD)/bin/hkcache
	$(Q)set -f; CC='$(CC)' bench/gate/run.sh check '$(BUILD)' $(ROWS)

baseline: $(GATE) $(BUILD)/bin/hkcache
	$(Q)CC='$(CC)' bench/gate/run.sh baseline '$(BUILD)'

.PHONY: gate baseline
