# make bench            builds the suite, runs it with BENCH_FLAGS, and checks its targets
# make bench-programs   only builds it
# make results          refreshes results/README.md, docs/performance.md and the charts from
#                       results/*.json. FROM=FOLDER first stores what tools/gpu-bench.sh wrote there,
#                       and MERGE=1 keeps the rows that it did not run
# make charts           draws results/*.svg from results/*.json
# ABSEIL=0, TBB=0, LFHT=0, XSMM=0 or BOOST=0 leaves a peer out, as does a missing package.

PYTHON ?= python3
PKG_CONFIG ?= pkg-config
SUITE := $(BUILD)/bench/suite

has_package = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo 1 || echo 0)
GBENCH := $(call has_package,benchmark)
ABSEIL := $(call has_package,absl_flat_hash_map)
TBB := $(call has_package,'tbb >= 2021')
LFHT := $(call has_package,liburcu-cds liburcu-memb)
XSMM := $(call has_package,libxsmm libxsmmnoblas)
BOOST := $(if $(filter 1,$(OPENCL)),$(call compiles,-include boost/version.hpp),0)
when = $(if $(filter 1,$($(1))),$(2),$(3))

SUITE_PACKAGES := benchmark $(call when,ABSEIL,absl_flat_hash_map) $(call when,TBB,tbb) \
  $(call when,LFHT,liburcu-cds liburcu-memb) $(call when,XSMM,libxsmm)
SUITE_LEFT_OUT := $(call when,CUDA,,bench/suite/cuda% bench/suite/batch%) \
  $(call when,OPENCL,,bench/suite/opencl%) \
  $(call when,LFHT,,bench/peers/lfht.c) $(call when,XSMM,,bench/peers/xsmm.c) \
  $(call when,BOOST,,bench/peers/boost_compute.cpp)
SUITE_OBJECTS := $(call objects,$(filter-out $(SUITE_LEFT_OUT),\
  $(sort $(wildcard bench/suite/*.c bench/shim/*.cpp bench/peers/*.c bench/peers/*.cpp))))
SUITE_DEFINES := $(call when,ABSEIL,,-DSUITE_WITHOUT_ABSEIL) $(call when,TBB,,-DSUITE_WITHOUT_TBB)

# CFLAGS are for the library under test. Its callers and peers are always built for release.
$(SUITE_OBJECTS): EXTRA_CFLAGS = -O2 -DNDEBUG $(SUITE_DEFINES) -DSUITE_CFLAGS='"$(CFLAGS)"' \
  $(shell $(PKG_CONFIG) --cflags-only-I $(SUITE_PACKAGES))

# Changes when a peer comes or goes.
$(BUILD)/suite-packages: FORCE
	@mkdir -p $(@D)
	@$(call when,GBENCH,:,echo 'The suite needs Google Benchmark (libbenchmark-dev) and pkg-config.' >&2; exit 1)
	@$(call when,ABSEIL,:,echo 'Leaving out the Abseil peer: it needs libabsl-dev.')
	@$(call when,TBB,:,echo 'Leaving out the oneTBB peers: they need libtbb-dev.')
	@$(call when,LFHT,:,echo 'Leaving out the cds_lfht peer: it needs liburcu-dev.')
	@$(call when,XSMM,:,echo 'Leaving out the LIBXSMM peer: it needs libxsmm-dev.')
	@$(call when,BOOST,:,echo 'Leaving out the Boost.Compute peer: it needs libboost-dev and OpenCL.')
	$(call write_if_changed,$(SUITE_PACKAGES) $(call when,BOOST,boost))

$(call objects,bench/peers/maps.cpp): $(BUILD)/suite-packages
$(SUITE_OBJECTS): | $(BUILD)/suite-packages

# The application that the real/ rows run. It embeds its kernels.
REAL := $(BUILD)/bench/real
REAL_OBJECTS := $(call objects,$(filter-out $(call when,CUDA,,%/cuda.c) $(call when,OPENCL,,%/opencl.c),\
  $(wildcard bench/real/*.c)))
$(call objects,bench/real/works.c): $(wildcard bench/real/kernels/*)

$(REAL): $(REAL_OBJECTS) $(SHARED)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(filter %.o,$^) $(USE_SHARED) -lm -ldl -o $@

$(SUITE): $(SUITE_OBJECTS) $(GATE_LOOPS) $(SHARED) $(BENCH_SHARED) | $(REAL)
	@mkdir -p $(@D)
	$(Q)$(LINK_CXX) $(filter %.o,$^) $(USE_SHARED) $(USE_BENCH) -Wl,--as-needed \
	  $$($(PKG_CONFIG) --libs $(SUITE_PACKAGES)) $(call when,XSMM,-lxsmmnoblas) \
	  $(call when,BOOST,-l:libOpenCL.so.1) -lurcu-bp -lsodium -ldl -o $@

bench-programs: $(SUITE)

bench: $(SUITE)
	$(Q)PYTHON='$(PYTHON)' bench/suite/run.sh $(SUITE) $(BUILD)/bench.json $(BENCH_FLAGS)

results:
	$(Q)$(PYTHON) -B bench/python/publish.py $(if $(FROM),--run '$(FROM)') \
	  $(if $(filter 1,$(MERGE)),--merge) results results/README.md docs/performance.md
	$(Q)$(MAKE) charts

charts:
	$(Q)$(PYTHON) -B tools/charts.py results

# Not under sanitizers, which would report on the peers' libraries.
SCRIPT_EXTRAS += $(if $(SANITIZE),,$(call when,GBENCH,$(SUITE)))

.PHONY: bench bench-programs results charts
