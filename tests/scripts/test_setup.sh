#!/usr/bin/env bash
# Installing, builds that leave things out, the examples, and the script that installs packages.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

unset MAKEFLAGS MFLAGS MAKELEVEL BUILD SANITIZE URCU INSTALL_DEPS
prefix="$scratch/a prefix"
plain() {
  make -j"$(nproc)" BUILD="$scratch/build" CUDA=0 OPENCL=0 CFLAGS='-O0 -DFROM_CFLAGS' "$@"
}

# Stand-ins that log their calls. dpkg-query knows all packages but those in $MISSING.
mkdir "$scratch/bin"
cat >"$scratch/bin/apt-get" <<'END'
#!/bin/sh
echo "$(basename "$0") $*"
END
cat >"$scratch/bin/dpkg-query" <<'END'
#!/bin/sh
case " $MISSING " in *" $4 "*) exit 1 ;; *) echo ' installed' ;; esac
END
cat >"$scratch/bin/id" <<'END'
#!/bin/sh
echo "${USER_ID:-1000}"
END
cp "$scratch/bin/apt-get" "$scratch/bin/sudo"
chmod +x "$scratch"/bin/*
PATH=$scratch/bin:$PATH
export MISSING='liburcu-dev libcmocka-dev'

make_and_install_honour_their_variables_and_install_no_package() {
  plain V=1 >"$scratch/log"
  grep -q 'FROM_CFLAGS.*lookup\.c' "$scratch/log"
  plain install PREFIX="$prefix" >>"$scratch/log"
  plain install PREFIX=/usr DESTDIR="$scratch/stage" >>"$scratch/log"
  fails grep -q apt-get "$scratch/log"
  grep -qx 'prefix=/usr' "$scratch/stage/usr/lib/pkgconfig/hkcache.pc"
  diff <(cd "$prefix" && find . | sort) <(cd "$scratch/stage/usr" && find . | sort)
  "$prefix/bin/hkcache" --help
}

# A copy of the tree with one source in each library, to change what a checkout changes.
small=$scratch/small
make_small() {
  make -C "$small" CUDA=0 OPENCL=0 CFLAGS=-O0 build/lib/libhkcache{,-bench}.so build/lib/libhkcache.a
}

a_new_store_or_backend_is_built_and_a_deleted_one_is_dropped() {
  mkdir -p "$small"/src/{store/new,backends/{new,opencl}} "$small"/{bench/lib,tools/abi}
  cp --parents Makefile bench/gate.mk include/hkcache/version.h "$small"
  echo '{ global: *; };' | tee "$small"/tools/abi/libhkcache{,-bench}.map
  echo 'int old;' | tee "$small"/{bench/lib/count,src/backends/opencl/spirv}.c
  echo 'int new_store;' >"$small/src/store/new/a.c"
  echo 'int new_backend;' >"$small/src/backends/new/a.c"
  make_small
  [[ $(nm "$small"/build/lib/libhkcache.{so,a} | grep -c ' new_') == 4 ]]
  rm -r "$small"/src/{store,backends}/new
  make_small
  [[ $(nm "$small"/build/lib/libhkcache.{so,a}) != *' new_'* ]]
}

the_links_follow_the_version() {
  local patch library
  for patch in 77 78 77; do
    sed -i "s/^\(#define HK_VERSION_PATCH\) .*/\1 $patch/" "$small/include/hkcache/version.h"
    make_small
    for library in libhkcache libhkcache-bench; do
      [[ $(readlink -e "$small/build/lib/$library.so") == *".$patch" ]]
    done
  done
}

a_dependency_file_that_names_a_moved_source_stops_nothing() {
  echo 'build/obj/bench/lib/count.o: src/moved/away.c' >"$small/build/obj/bench/lib/count.d"
  make_small
  fails grep -r moved/away "$small/build/obj"
}

# build_installed OUTPUT SOURCE PKG-CONFIG-ARGUMENT...; xargs undoes pkg-config's escapes.
build_installed() {
  PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "${@:3}" | xargs cc -o "$1" "$2"
}

a_program_links_the_shared_library() {
  build_installed "$scratch/first" examples/first.c hkcache
  [[ $(LD_LIBRARY_PATH=$prefix/lib "$scratch/first") == '1024 2048 3072' ]]
}

a_build_without_the_toolkits_says_so() {
  grep -q 'Building without CUDA' "$scratch/log"
  build_installed "$scratch/demo" examples/demo.c hkcache hkcache-bench
  for backend in CUDA OpenCL; do
    LD_LIBRARY_PATH=$prefix/lib fails "$scratch/demo" "${backend,,}" 2>"$scratch/error"
    grep -q "HK_ERROR_UNAVAILABLE.*built without $backend" "$scratch/error"
  done
}

# A machine that has the toolkit would not notice.
the_other_tests_need_no_cuda_header() {
  mkdir "$scratch/poison"
  echo '#error the CUDA toolkit is not installed' | tee "$scratch"/poison/{cuda,nvrtc,nvJitLink}.h
  find tests examples -name '*.c' ! -path 'tests/cuda/*' ! -path 'tests/opencl/*' ! -name '*opencl*' \
    ! -path 'tests/python/*' ! -name nvtx_tool.c ! -name cuda_cupti.c -print0 |
    xargs -0 cc -M -I"$scratch/poison" -Iinclude -Isrc -Itests -Ibench -D_GNU_SOURCE -DHK_WITH_CUDA=0 >/dev/null
}

a_program_links_the_static_library() {
  rm "$prefix"/lib/*.so*
  build_installed "$scratch/first" examples/first.c --static hkcache
  [[ $("$scratch/first") == '1024 2048 3072' ]]
}

the_demo_checks_and_measures() {
  "$HK_TEST_BUILD/examples/demo" >"$scratch/out"
  for line in 'target' 'compile .* ms' 'result .* right' 'hit .* instructions' 'launch .* ns'; do
    grep -q "^$line" "$scratch/out"
  done
}

the_readme_shows_the_first_example() {
  [[ $(<README.md) == *"$(<examples/first.c)"* ]]
}

deps_says_what_it_installs_first() {
  USER_ID=0 tools/deps.sh test >"$scratch/out"
  head -1 "$scratch/out" | grep -q '^Installing with apt-get .*: liburcu-dev libcmocka-dev$'
  grep -q '^apt-get install .* liburcu-dev libcmocka-dev$' "$scratch/out"
  tools/deps.sh demo | grep '^sudo .*apt-get install .* liburcu-dev$'
  [[ -z $(MISSING='' tools/deps.sh test) ]]
}

deps_can_be_turned_off() {
  make deps INSTALL_DEPS=0 >"$scratch/out"
  grep -q 'stay missing: liburcu-dev' "$scratch/out"
  fails grep -q apt-get "$scratch/out"
}

check make_and_install_honour_their_variables_and_install_no_package
check a_new_store_or_backend_is_built_and_a_deleted_one_is_dropped
check the_links_follow_the_version
check a_dependency_file_that_names_a_moved_source_stops_nothing
check a_program_links_the_shared_library
check a_build_without_the_toolkits_says_so
check the_other_tests_need_no_cuda_header
check a_program_links_the_static_library
check the_demo_checks_and_measures
check the_readme_shows_the_first_example
check deps_says_what_it_installs_first
check deps_can_be_turned_off
