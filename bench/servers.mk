# The scratch servers that the suite shares with tests/remote.
SCRATCH_SERVERS := $(call objects,$(wildcard bench/servers/*.c))

$(BUILD)/bench/suite: $(SCRATCH_SERVERS)
