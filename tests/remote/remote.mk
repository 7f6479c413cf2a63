# These link the static library and the disk tests' harness. Name lookups and dlopen are wrapped so
# that they can be made to hang and to fail.
REMOTE_SUPPORT := $(call objects,tests/remote/harness.c tests/remote/mock.c tests/remote/servers.c) \
  $(SCRATCH_SERVERS)
REMOTE_LIBS := -Wl,--wrap=getaddrinfo -Wl,--wrap=hk_loader_open

$(BUILD)/tests/remote/%: $(BUILD)/obj/tests/remote/%.o $(REMOTE_SUPPORT) $(DISK_SUPPORT) \
  $(TEST_SUPPORT) $(call objects,tests/store/samples.c) $(STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(STATIC) $(FAULTS_LIBS) $(DISK_LIBS) $(REMOTE_LIBS) $(HK_LIBS) \
	  -lcmocka -o $@

$(BUILD)/tests/remote/test_leases $(BUILD)/tests/remote/test_faults: REMOTE_LIBS += -Wl,--wrap=recv
$(BUILD)/tests/remote/test_processes: REMOTE_LIBS += -Wl,--wrap=hk_lease_read
$(BUILD)/tests/remote/test_expiry: REMOTE_LIBS += -Wl,--wrap=hk_now_ms,--wrap=hk_sleep_ms
$(BUILD)/tests/remote/test_s3: REMOTE_LIBS += -Wl,--wrap=time
$(BUILD)/tests/remote/test_tls: REMOTE_LIBS += -Wl,--export-dynamic-symbol=X509_verify_cert
$(BUILD)/tests/remote/test_warmup: REMOTE_LIBS += -Wl,--wrap=hk_remote_create

# After an interrupted build, make would take the general rule for tests if some of these were
# neither built nor named.
$(patsubst %.c,$(BUILD)/%,$(wildcard tests/remote/test_*.c)): $(REMOTE_SUPPORT) $(DISK_SUPPORT) \
  $(call objects,tests/store/samples.c)
