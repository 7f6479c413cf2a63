# These link the static library, so that harness.c can stand between the cache and the host backend.
DISK_SUPPORT := $(call objects,tests/disk/harness.c tests/store/faults.c)
DISK_LIBS := $(foreach name,hk_host_compile hk_host_load getpwuid_r,-Wl,--wrap=$(name))

$(BUILD)/tests/disk/%: $(BUILD)/obj/tests/disk/%.o $(DISK_SUPPORT) $(TEST_SUPPORT) $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(STATIC) $(FAULTS_LIBS) $(DISK_LIBS) $(HK_LIBS) -lcmocka -o $@

