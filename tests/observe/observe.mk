# These read journals with the library's own reader.
$(BUILD)/tests/observe/test_journal: $(BUILD)/obj/tests/observe/test_journal.o $(TEST_SUPPORT) $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(STATIC) -Wl,--wrap=pthread_mutex_lock,--wrap=malloc,--wrap=calloc \
	  -Wl,--wrap=madvise $(HK_LIBS) -lcmocka -o $@

$(BUILD)/tests/backends/test_profile: $(STATIC)
$(BUILD)/tests/backends/test_profile: private EXTRA_LIBS += $(STATIC) $(HK_LIBS)

ifeq ($(CUDA),1)
NVTX_TOOL := $(BUILD)/tests/observe/nvtx_tool.so
TEST_EXTRAS += $(NVTX_TOOL)
$(call objects,tests/observe/nvtx_tool.c): EXTRA_CFLAGS += -fPIC

$(NVTX_TOOL): $(call objects,tests/observe/nvtx_tool.c)
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared $^ -o $@
endif
