#!/usr/bin/env bash
# The headers and the libraries against the lists in tools/abi, and the version.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

lib=$HK_TEST_BUILD/lib
version=$(echo HK_VERSION_STRING | cc -E -P -include include/hkcache/version.h - | tr -d '" \n')

the_headers_match_the_lists() {
  tools/abi/abi.py check
}

exports_what_is_listed() {
  diff <(awk '/^HKCACHE/ { node = $1 } sub(/;/, "") && /hk_/ { print $1 "@@" node }' "tools/abi/$1.map" | sort) \
    <(nm -D --defined-only --with-symbol-versions "$lib/$1.so" | awk '$2 != "A" { print $3 }' | sort)
  readelf -d "$lib/$1.so" | grep -F "soname: [$1.so.${version%%.*}]"
}

# The exit of a forked child flushes or rewinds every stream that was open in any thread.
the_library_opens_no_stream() {
  nm -D --undefined-only --without-symbol-versions "$lib/libhkcache.so" >"$scratch/imported"
  grep -E ' open(64)?$' "$scratch/imported"
  fails grep -E ' (fopen(64)?|fdopen|freopen(64)?|popen|tmpfile(64)?)$' "$scratch/imported"
}

# NVTX is all headers. Its weak definitions are made to merge with those of a program that uses it.
the_archives_define_only_our_names() {
  nm -A -g --defined-only "$lib"/libhkcache{,-bench}.a | grep " . " >"$scratch/names"
  grep -q ' hk_launch$' "$scratch/names"
  fails grep -Ev ' (__odr_asan\.)?hk_| [VW] (nvtx\w+_v3|InitializeInjectionNvtx2_fnptr)$' "$scratch/names"
}

all_tell_the_same_version() {
  cat >"$scratch/version.c" <<'END'
#include <hkcache/hk.h>
#include <stdio.h>
#if HK_VERSION <= HK_VERSION_OF(0, 999, 999) || HK_VERSION >= HK_VERSION_OF(HK_VERSION_MAJOR + 1, 0, 0)
#error versions do not compare
#endif
int main(void) {
  puts(hk_version_string());
  return hk_version() != HK_VERSION;
}
END
  link_program "$scratch/version" "$scratch/version.c"
  "$scratch/version" >"$scratch/out"
  [[ $(<"$scratch/out") == "$version" ]]
  [[ $("$HK_TEST_BUILD/bin/hkcache" --version) == "hkcache $version" ]]
  [[ $(readlink "$lib/libhkcache.so") == "libhkcache.so.$version" ]]
}

enter_a_copy() {
  cd "$(mktemp -d -p "$scratch")" || return
  (cd - && cp -r --parents include tools/abi "$OLDPWD")
}

# notices WORD EDIT: after this edit of hk.h by sed, the check fails and shows the word.
notices() {
  enter_a_copy
  sed -i "$2" include/hkcache/hk.h
  fails tools/abi/abi.py check >out
  grep "^[-+].*$1" out
}

a_later_release_gets_a_node_of_its_own() {
  enter_a_copy
  sed -i 's/\(define HK_VERSION_MINOR\) .*/\1 999/' include/hkcache/version.h
  echo 'HK_API void hk_new(void);' >>include/hkcache/batch.h
  tools/abi/abi.py write
  tools/abi/abi.py check
  echo 'void hk_new(void) {} void hk_launch(void) {}' |
    cc -shared -x c - -Wl,--version-script=tools/abi/libhkcache.map,--undefined-version -o new.so
  nm -D --with-symbol-versions new.so >names
  grep "hk_new@@HKCACHE_${version%%.*}.999$" names
  grep 'hk_launch@@HKCACHE_1.0$' names
}

check the_headers_match_the_lists
check the_library_opens_no_stream
check exports_what_is_listed libhkcache
check exports_what_is_listed libhkcache-bench
check the_archives_define_only_our_names
check all_tell_the_same_version
check notices hk_new 's/^HK_API void hk_def_retain.*/& HK_API void hk_new(void);/'
check notices hk_def_retain '/^HK_API void hk_def_retain/d'
check notices hk_cache_trim 's/size_t keep/int keep/'
check notices hk_new 's/^} hk_param;/& typedef struct hk_new { int a; } hk_new;/'
check notices added 's/^} hk_source;/int added; &/'
check notices align 's/kind, size, align, flags/kind, align, size, flags/'
check notices HK_NEW 's/^  HK_OK = 0,/& HK_NEW = 99,/'
check notices HK_ERROR_IO 's/HK_ERROR_IO = 9/HK_ERROR_IO = 99/'
check notices HK_MAX_PARAMS 's/HK_MAX_PARAMS 1024/HK_MAX_PARAMS 512/'
check a_later_release_gets_a_node_of_its_own
