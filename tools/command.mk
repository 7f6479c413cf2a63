# The hkcache command. It links the static library, to reach its internals and to run anywhere.

COMMAND := $(BUILD)/bin/hkcache
COMMAND_OBJECTS := $(call objects,$(sort $(wildcard tools/hkcache/*.c tools/hkcache/*/*.c)))

$(COMMAND): $(COMMAND_OBJECTS) $(STATIC) $(BENCH_STATIC)
	@mkdir -p $(@D)
	$(Q)$(LINK) $^ -ljansson $(HK_LIBS) -o $@

all: $(COMMAND)
