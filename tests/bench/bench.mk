BENCH_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/test_*.c))

$(BENCH_TESTS): $(BENCH_SHARED) $(BENCH_STATIC)
$(BENCH_TESTS): EXTRA_LIBS = $(USE_BENCH) $(BENCH_LIBS)
# This one stands between the library and the kernel.
$(BUILD)/tests/bench/test_perf: EXTRA_LIBS = -Wl,--wrap=syscall,--wrap=sigaction,--wrap=glob,--wrap=mmap \
  $(BENCH_STATIC) $(BENCH_LIBS)
# This one reaches the decoder.
$(BUILD)/tests/bench/test_translate: EXTRA_LIBS = $(BENCH_STATIC) $(BENCH_LIBS)

SCRIPT_EXTRAS += $(GATE)
