# make           the libraries, into $(BUILD)
# make demo      build and run the example on the best target present
# make test      build and run the tests
# make install   into $(DESTDIR)$(PREFIX)
# docs/internals/building.md lists every target and switch.

version_part = $(shell sed -n 's/^.define HK_VERSION_$(1) //p' include/hkcache/version.h)
SOVERSION := $(call version_part,MAJOR)
VERSION := $(SOVERSION).$(call version_part,MINOR).$(call version_part,PATCH)

BUILD ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
# inline: liburcu's read side is compiled in. calls: only its library functions are used.
URCU ?= inline

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory
Q := $(if $(V),,@)

# ---- Optional backends: CUDA=0 or OPENCL=0 leaves one out ----

CUDA_HOME ?= $(or $(CUDA_PATH),/usr/local/cuda)
CUDA_INCLUDE := $(if $(wildcard $(CUDA_HOME)/include/cuda.h),-isystem $(CUDA_HOME)/include)
compiles = $(shell $(CC) $(CPPFLAGS) $(1) -E -x c /dev/null >/dev/null 2>&1 && echo 1 || echo 0)
ifndef CUDA
CUDA := $(call compiles,$(CUDA_INCLUDE) -include src/backends/cuda/toolkit.h)
endif
ifndef OPENCL
OPENCL := $(call compiles,-include CL/cl.h)
endif

# ---- Flags ----

WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
DEBUG ?= $(if $(SANITIZE),1,0)
HK_CPPFLAGS := -D_GNU_SOURCE -DHK_DEBUG=$(DEBUG) -Iinclude -Isrc -DHK_WITH_CUDA=$(CUDA) -DHK_WITH_OPENCL=$(OPENCL) \
  -DHK_RCU_INLINE=$(if $(filter calls,$(URCU)),0,1) $(if $(filter 1,$(CUDA)),$(CUDA_INCLUDE))
HK_CFLAGS := -std=c11 -pthread $(WARNINGS) $(SANITIZER)
HK_CXXFLAGS := -std=c++17 -pthread $(WARNINGS) $(SANITIZER)
HK_LIBS := -lurcu-bp -lsodium -lm -ldl -pthread
# nodelete: threads run the library's destructors after a dlclose, of a plug-in that holds it too.
STATIC_LIBS := $(HK_LIBS) -Wl,-z,nodelete

# EXTRA_CFLAGS and EXTRA_LIBS are for rules to set per target.
COMPILE = $(CC) $(HK_CPPFLAGS) $(CPPFLAGS) $(HK_CFLAGS) $(CFLAGS) $(EXTRA_CFLAGS)
COMPILE_CXX = $(CXX) $(HK_CPPFLAGS) $(CPPFLAGS) $(HK_CXXFLAGS) $(CXXFLAGS) $(EXTRA_CFLAGS)
LINK = $(CC) $(HK_CFLAGS) $(CFLAGS) $(LDFLAGS)
LINK_CXX = $(CXX) $(HK_CXXFLAGS) $(CXXFLAGS) $(LDFLAGS)
# Programs sit one or two folders below $(BUILD), and find $(BUILD)/lib wherever it is copied.
# The old kind of tag is searched before LD_LIBRARY_PATH, which may hold an installed copy.
FIND_BUILT = -L$(BUILD)/lib -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib:$$ORIGIN/../../lib'
USE_SHARED = $(FIND_BUILT) -lhkcache

# $(call write_if_changed,TEXT) is the recipe of a file whose time says when TEXT last changed.
quote = '$(subst ','\'',$(1))'
write_if_changed = @mkdir -p $(@D); printf '%s\n' $(call quote,$(1)) | cmp -s - $@ || \
  printf '%s\n' $(call quote,$(1)) >$@

# Objects depend on this file, so they are rebuilt when the compiler or its flags change.
FLAGS_FILE := $(BUILD)/flags
FLAGS_NOW := $(COMPILE) | $(COMPILE_CXX) | $(LDFLAGS)
$(FLAGS_FILE): FORCE
	$(call write_if_changed,$(FLAGS_NOW))

$(BUILD)/obj/%.o: %.c $(FLAGS_FILE)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.cpp $(FLAGS_FILE)
	@mkdir -p $(@D)
	$(Q)$(COMPILE_CXX) -MMD -MP -c $< -o $@

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

# ---- The library ----

# Every folder of src/ and every folder in one of those, such as a store's or a backend's. Deeper
# folders hold programs of their own, except in backends/common.
# src/python is a user of the library, and is built by itself.
ALL_SOURCES := $(filter-out src/python/%,$(wildcard src/*/*.c src/*/*/*.c src/backends/common/*/*.c))
# $(call left_out,BACKEND,IS_BUILT): a backend that is not built is replaced by its absent.c.
left_out = $(if $(filter 1,$(2)),%/$(1)/absent.c,$(filter-out %/absent.c,$(wildcard src/backends/$(1)/*.c)))
# The reader of SPIR-V needs no OpenCL header, so every build has it.
SOURCES := $(sort src/backends/opencl/spirv.c \
  $(filter-out $(call left_out,cuda,$(CUDA)) $(call left_out,opencl,$(OPENCL)),$(ALL_SOURCES)))
OBJECTS := $(call objects,$(SOURCES))
SHARED := $(BUILD)/lib/libhkcache.so
STATIC := $(BUILD)/lib/libhkcache.a

$(OBJECTS): EXTRA_CFLAGS := -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition \
  -fexceptions

$(SHARED).$(VERSION): $(OBJECTS) tools/abi/libhkcache.map
	@mkdir -p $(@D)
	$(if $(filter 1,$(CUDA)),,@echo 'Building without CUDA: it needs cuda.h and nvrtc.h of CUDA 12.0 or later under CUDA_HOME.')
	$(if $(filter 1,$(OPENCL)),,@echo 'Building without OpenCL: it needs CL/cl.h (opencl-c-headers).')
	$(Q)$(LINK) -shared -Wl,-soname,libhkcache.so.$(SOVERSION) -Wl,-Bsymbolic-functions \
	  -Wl,--version-script=$(filter %.map,$^) $(OBJECTS) $(STATIC_LIBS) -o $@
	@echo 'Built $(SHARED)'

$(SHARED): $(SHARED).$(VERSION)
	$(Q)ln -sf $(<F) $@.$(SOVERSION)
	$(Q)ln -sf $(<F) $@

$(STATIC): $(OBJECTS)
	@mkdir -p $(@D)
	$(Q)rm -f $@
	$(Q)$(AR) qcs $@ $(OBJECTS)

all: $(SHARED) $(STATIC)

# Rewrites the lists in tools/abi from the public headers. A function is exported once it is listed.
abi:
	$(Q)CC='$(CC)' $(PYTHON) tools/abi/abi.py write

# ---- Set-up. Only the targets that call `deps` install packages. ----

deps:
	$(Q)INSTALL_DEPS='$(INSTALL_DEPS)' tools/deps.sh $(NEEDS)

# A second make sees the headers that `deps` has just installed.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
demo test:
	$(Q)$(MAKE) deps NEEDS=$@
	$(Q)$(MAKE) $(JOBS) run-$@

clean:
	rm -rf $(BUILD)

# For tools/lint.sh.
print-flags:
	@echo $(HK_CPPFLAGS) '-DHK_NVRTC_SERVER=""' '-DHK_PRELOAD_LIBRARY=""'

# For CMake and the tests, such as show-VERSION.
show-%: FORCE
	@echo '$($*)'

.PHONY: all abi deps demo test clean print-flags FORCE

include $(wildcard bench/*.mk) $(wildcard tools/*.mk) $(wildcard examples/*.mk tests/*.mk tests/*/*.mk)

# No file's time shows that the version changed or that a source was deleted, so this file does.
$(BUILD)/contents: FORCE
	$(call write_if_changed,$(VERSION) $(SOURCES) $(BENCH_OBJECTS))
$(SHARED).$(VERSION) $(STATIC) $(BENCH_SHARED).$(VERSION): $(BUILD)/contents

# What the compiler found that each object depends on. A source named there may have moved since;
# as a phony target, it makes its object out of date instead of stopping make.
DEPENDENCY_FILES := $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
PAST_SOURCES := $(shell grep -ohE '[^ ]+\.(c|cpp)\b' /dev/null $(DEPENDENCY_FILES))
.PHONY: $(filter-out $(wildcard $(PAST_SOURCES)),$(PAST_SOURCES))
-include $(DEPENDENCY_FILES)
