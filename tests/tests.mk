# tests/<folder>/test_<name>.c or .cpp becomes $(BUILD)/tests/<folder>/test_<name>, linked to the
# shared library. Those in tests/unit link the static one, to reach its internals. A folder's own .mk
# file may add to TEST_EXTRAS (or SCRIPT_EXTRAS, for what only scripts use),
# and set EXTRA_LIBS for its programs.

TEST_LEFT_OUT := $(if $(filter 1,$(CUDA)),,tests/cuda/%) $(if $(filter 1,$(OPENCL)),,tests/opencl/% %/test_opencl.c)
TEST_SOURCES := $(filter-out $(TEST_LEFT_OUT),$(wildcard tests/*/test_*.c tests/*/test_*.cpp))
TEST_PROGRAMS := $(addprefix $(BUILD)/,$(basename $(TEST_SOURCES)))
TEST_SUPPORT := $(call objects,$(wildcard tests/support/*.c))

# WERROR=1 is for the product's code. A warning in a test is shown, and stops nothing.
# TEST_CFLAGS are for the tests' own code, and follow CFLAGS.
$(BUILD)/obj/tests/%.o: EXTRA_CFLAGS += -Itests -Wno-error $(TEST_CFLAGS)
# TEST_UNOPTIMISED names folders whose programs are compiled with -O0, which halves that time.
$(foreach folder,$(TEST_UNOPTIMISED),$(BUILD)/obj/tests/$(folder)/test_%.o): EXTRA_CFLAGS += -O0 -g1

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(TEST_SUPPORT) $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(STATIC) $(EXTRA_LIBS) $(HK_LIBS) -lcmocka -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(TEST_SUPPORT) $(SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(EXTRA_LIBS) $(USE_SHARED) -lcmocka -lm -ldl -o $@

.SECONDEXPANSION:
tests: all $(TEST_PROGRAMS) $$(TEST_EXTRAS) $$(SCRIPT_EXTRAS)

# ONLY=pattern runs the tests whose label matches it, as `grep -E` would. Unless it picks a
# script, which may use anything, only their programs are built.
TEST_PICKED := $(if $(value ONLY),$(shell HK_TEST_LIST=1 tests/run.sh '$(BUILD)' '$(value ONLY)'),all.sh)
TEST_NEEDED := $(foreach program,$(TEST_PROGRAMS),$(if $(filter %$(program:$(BUILD)%=%),$(TEST_PICKED)),$(program)))
TEST_NEEDED += $(if $(filter python/%,$(TEST_PICKED)),$(PYTHON_TEST_NEEDS))
run-test: $(if $(filter %.sh,$(TEST_PICKED)),tests,all $(TEST_NEEDED) $$(TEST_EXTRAS))
	$(Q)CC='$(CC)' CXX='$(CXX)' PYTHON='$(PYTHON)' tests/run.sh '$(BUILD)' '$(value ONLY)'

.PHONY: tests run-test
