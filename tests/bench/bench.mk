BENCH_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/test_*.c))

$(BENCH_TESTS): $(BENCH_SHARED) $(BENCH_STATIC)
$(BENCH_TESTS): EXTRA_LIBS = $(USE_BENCH) $(BENCH_LIBS)
# This one stands between the library and the kernel.
$(BUILD)/tests/bench/test_perf: EXTRA_LIBS = -Wl,--wrap=syscall,--wrap=sigaction \
  $(BENCH_STATIC) $(BENCH_LIBS)

SCRIPT_EXTRAS += $(GATE)
