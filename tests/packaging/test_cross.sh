#!/usr/bin/env bash
# Builds for aarch64, and runs tests/core there under qemu-user.
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

build=$(realpath --relative-to=. "$HK_TEST_BUILD")/aarch64
sysroot=$build/sysroot
cross_cc=aarch64-linux-gnu-gcc
loader=$(realpath "$($cross_cc -print-file-name=ld-linux-aarch64.so.1)")
programs=(tests/core/test_*.c)
programs=("${programs[@]%.c}")

it_builds_for_aarch64() {
  local libraries=$sysroot/usr/lib/aarch64-linux-gnu
  tools/sysroot.sh "$sysroot"
  make -j"$(nproc)" BUILD="$build" CC=$cross_cc PRELOAD_CC=cc AR=aarch64-linux-gnu-ar \
    CUDA=0 OPENCL=0 WERROR=1 CFLAGS=-O0 \
    CPPFLAGS="-isystem $sysroot/usr/include -isystem $sysroot/usr/include/aarch64-linux-gnu" \
    LDFLAGS="-L$libraries -Wl,-rpath-link,$libraries,--dynamic-linker,$loader" \
    all "${programs[@]/#/$build/}"
  readelf -h "$build/lib/libhkcache.so" | grep AArch64
}

the_layouts_are_those_listed() {
  CC=$cross_cc tools/abi/abi.py check
}

# qemu starts the cross compiler natively, so kernels are built without binfmt_misc. It gets no
# prefix for paths, because it applies one under a lock that a forked child can inherit locked. The
# programs name their loader in full instead.
emulate() {
  local libc=${loader%/*} libraries=$PWD/$sysroot
  HKCACHE_CC=$cross_cc HK_TEST_REQUIRED=1 qemu-aarch64 -L / \
    -E "GCONV_PATH=$libraries/gconv" \
    -E "LD_LIBRARY_PATH=$libc:$libraries/usr/lib/aarch64-linux-gnu:$libraries/lib/aarch64-linux-gnu" "$@"
}

the_command_runs() {
  emulate "$build/bin/hkcache" --version | grep -x "hkcache $version"
}

check it_builds_for_aarch64
check the_layouts_are_those_listed
check the_command_runs
status=0
for program in "${programs[@]}"; do
  emulate "$build/$program" || status=1
done
((status == 0))
