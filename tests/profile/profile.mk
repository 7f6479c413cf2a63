# What tests/scripts/test_command_profile.sh and test_profile_probes.sh profile, and load into that.
TEST_EXTRAS += $(BUILD)/tests/profile/subject
SCRIPT_EXTRAS += $(FOREIGN) $(BUILD)/tests/profile/tool.so

$(call objects,tests/profile/subject.c): EXTRA_CFLAGS += -Ibench
$(BUILD)/tests/profile/subject: $(call objects,tests/profile/subject.c) $(FOREIGN_DRIVERS) $(SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(USE_SHARED) -ldl -o $@

$(call objects,tests/profile/tool.c tests/profile/cuda_cupti.c): EXTRA_CFLAGS += -fPIC $(CUPTI_INCLUDE)
$(BUILD)/tests/profile/tool.so: $(call objects,tests/profile/tool.c)
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared $^ -ldl -o $@

# It lies beside the driver's double, so that the real CUPTI is never loaded on top of that.
ifeq ($(CUPTI),1)
TEST_EXTRAS += $(BUILD)/tests/double/libcupti.so.13
$(BUILD)/tests/double/libcupti.so.13: $(call objects,tests/profile/cuda_cupti.c)
	@mkdir -p $(@D)
	$(Q)$(LINK) -shared -Wl,-soname,libcupti.so.13 $^ -ldl -o $@
endif
