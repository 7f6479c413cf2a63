# make test-packaging: every way to install and use hkcache, and the core tests on aarch64.
# ONLY=pattern picks some, such as cross.

test-packaging:
	$(Q)$(MAKE) deps NEEDS=packaging
	$(Q)$(MAKE) $(JOBS) all
	$(Q)HK_TEST_SCRIPTS=packaging tests/run.sh '$(BUILD)' '^packaging/.*($(value ONLY))'

.PHONY: test-packaging
