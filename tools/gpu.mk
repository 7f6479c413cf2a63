# make gpu-pack: gathers into $(BUILD)/gpu what tools/gpu-run.sh needs on a GPU machine that lacks
# the build's packages. Programs in bin, bench and examples go along if they have been built.
# So do CuTe's headers, from HK_TEST_CUTE or from where tools/cute.sh puts them.

GPU_PACK := $(BUILD)/gpu
# The C and C++ runtimes have to be that machine's own.
GPU_RUNTIMES := /(ld-linux[^/]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|hkcache[^/]*))\.so
# The instruction counter opens these itself, so ldd does not list them.
GPU_OPENED := libdw.so.1 libelf.so.1
GPU_HEADERS := /usr/include/Random123
GPU_CUTE := $(or $(HK_TEST_CUTE),$(wildcard build/cutlass/cutlass_library/source/include))
# The folders of tests that tools/gpu-run.sh runs.
GPU_TESTS := backends bench chaos cpp cuda opencl python real

.SECONDEXPANSION:
gpu-pack: all $$(FOREIGN) $$(foreach folder,$(GPU_TESTS),$$(filter $(BUILD)/tests/$$(folder)/%,$$(TEST_PROGRAMS))) \
  $$(TEST_EXTRAS) $$(PYTHON_TEST_NEEDS) $(BUILD)/tests/cuda/list_targets
	$(Q)rm -rf $(GPU_PACK)
	$(Q)mkdir -p $(GPU_PACK)/deps $(GPU_PACK)/tests
	$(Q)cd $(BUILD) && for folder in lib bin bench examples python $(GPU_TESTS:%=tests/%); do \
	  if [ -d $$folder ]; then cp -a $$folder gpu/$$folder || exit; fi; done
	$(Q)if [ -d $(GPU_HEADERS) ]; then \
	  mkdir $(GPU_PACK)/include && cp -RL $(GPU_HEADERS) $(GPU_PACK)/include/; \
	  else echo 'No $(GPU_HEADERS): the Philox test will fail. Install librandom123-dev.'; fi
	$(Q)$(if $(GPU_CUTE),tar -czf $(GPU_PACK)/cute.tar.gz -C '$(GPU_CUTE)' cute cutlass,\
	  echo 'No CuTe: its test and benchmarks will be skipped. Run tools/cute.sh.')
	$(Q)find $(GPU_PACK) -name '*.a' -delete
	$(Q)find $(GPU_PACK) -type f -perm -u+x -exec ldd {} + 2>/dev/null | \
	  awk '$$2 == "=>" && $$3 ~ /^\// { print $$3 }' | sort -u | grep -Ev '$(GPU_RUNTIMES)' | \
	  xargs -r cp -L -t $(GPU_PACK)/deps
	$(Q)for name in $(GPU_OPENED); do path=$$($(CC) -print-file-name=$$name); \
	  [ ! -e "$$path" ] || cp -L "$$path" $(GPU_PACK)/deps || exit; done
	$(Q)find $(GPU_PACK) -type f -perm -u+x -exec sh -c \
	  'for f; do [ "$$(head -c 4 "$$f" | tail -c 3)" != ELF ] || strip -g "$$f" || exit; done' sh {} +
	$(Q)tools/pack-redis.sh $(GPU_PACK)
	@echo "Packed $$(du -sh $(GPU_PACK) | cut -f1) into $(GPU_PACK)"

.PHONY: gpu-pack
