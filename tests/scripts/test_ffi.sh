#!/usr/bin/env bash
# Other languages can reach every call that can fail, and the manual's layouts are C's.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

every_status_has_a_twin() {
  needs nm
  nm -D --defined-only --without-symbol-versions "$HK_TEST_BUILD/lib/libhkcache.so" | awk '{ print $3 }' >"$scratch/exported"
  cat include/hkcache/*.h | tr '\n' ' ' | grep -oE 'HK_API +hk_status +hk_[a-z_0-9]+' |
    awk '{ print $3 }' | grep -Fxf "$scratch/exported" >"$scratch/fallible"
  grep -qx hk_lookup "$scratch/fallible"
  # A generator's failures arrive with its lookup's, and the hk_site_ calls serve the macros.
  grep -Ev '^hk_(ffi_.*|output_.*|site_.*|last_status)$' "$scratch/fallible" | sed 's/^hk_/hk_ffi_/' >"$scratch/twins"
  fails grep -Fxvf "$scratch/fallible" "$scratch/twins"
}

# Its rows look like: | `hk_param` | 24 | `kind` 0, `size` 4 |
the_manual_has_the_layouts_of_c() {
  {
    echo '#include <hkcache/ffi.h>'
    tr -d '`,' <docs/ffi.md | awk -F '|' '$2 ~ /^ hk_/ && $3 ~ /^ [0-9]+ $/ {
      print "_Static_assert(sizeof(" $2 ") ==" $3 ", \"size\");"
      for (i = split($4, words, " "); i > 0; i -= 2)
        print "_Static_assert(offsetof(" $2 "," words[i - 1] ") == " words[i] ", \"offset\");"
    }'
  } >"$scratch/manual.c"
  grep -q 'hk_source.*release' "$scratch/manual.c"
  "${CC:-cc}" -std=c11 -Iinclude -fsyntax-only "$scratch/manual.c"
}

check every_status_has_a_twin
check the_manual_has_the_layouts_of_c
