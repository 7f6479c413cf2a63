# `make fuzz` runs every tests/fuzz/fuzz_NAME.c under libFuzzer, and `make fuzz-NAME` one of them.
# Each starts from tests/fixtures/NAME-* and tests/fuzz/seeds/NAME/*, with the words in
# tests/fuzz/NAME.dict if there is one. An input that fails is saved in $(BUILD)/fuzz.

FUZZ_CC ?= clang
FUZZ_RUNS ?= 100000
FUZZ_SEED ?= 1
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) -fsanitize=fuzzer $(filter %.o,$^) $(STATIC) $(HK_LIBS) -o $@

fuzzers:
	$(Q)$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CUDA=0 OPENCL=0 SANITIZE=address,undefined \
	  CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link' $(FUZZ_NAMES:%=$(BUILD)/fuzz/fuzzers/%)

fuzz_seeds = $(wildcard tests/fixtures/$(1)-* tests/fuzz/seeds/$(1)/*)

# The corpus starts afresh, so that a run does not depend on earlier ones.
$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzzers
	$(Q)rm -rf $(BUILD)/fuzz/corpus/$* && mkdir -p $(BUILD)/fuzz/corpus/$*
	$(Q)$(if $(call fuzz_seeds,$*),cp $(call fuzz_seeds,$*) $(BUILD)/fuzz/corpus/$*)
	$(Q)$(BUILD)/fuzz/fuzzers/$* -seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) -max_len=4096 -timeout=60 \
	  -malloc_limit_mb=64 -reload=0 $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
	  -artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/corpus/$* >$(BUILD)/fuzz/$*.log 2>&1 || \
	  { tail -n 60 $(BUILD)/fuzz/$*.log; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $(BUILD)/fuzz/$*.log)"

fuzz: $(FUZZ_NAMES:%=fuzz-%)

.PHONY: fuzz fuzzers $(FUZZ_NAMES:%=fuzz-%)
