# The program that tests/scripts/test_command_profile.sh profiles.
TEST_EXTRAS += $(BUILD)/tests/profile/subject

$(BUILD)/tests/profile/subject: $(call objects,tests/profile/subject.c) $(SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $< $(USE_SHARED) -ldl -o $@
