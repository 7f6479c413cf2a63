#!/usr/bin/env bash
# The typed macros in C11 and C++17, under gcc and clang.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

language_of() {
  if [[ $1 == *++ ]]; then echo -x c++ -std=c++17; else echo -std=c11; fi
}

builds_clean_and_runs() {
  needs "$1"
  read -ra language <<<"$(language_of "$1")"
  "$1" "${language[@]}" -O2 -Wall -Wextra -Wpedantic -Wshadow -Wcast-qual -Werror -Iinclude \
    -c tests/typed/macros.c -o "$scratch/macros.o"
  link_program "$scratch/macros" "$scratch/macros.o"
  "$scratch/macros"
}

# No warning is switched on, so only a real error counts, and it must be at the misuse.
misuse_does_not_compile() {
  needs "$1"
  read -ra language <<<"$(language_of "$1")"
  for misuse in OTHER_KERNEL UNTYPED_HANDLE ASSIGNMENT TOO_FEW TOO_MANY; do
    fails "$1" "${language[@]}" -w -fsyntax-only -Iinclude "-DMISUSE_$misuse" tests/typed/macros.c \
      2>"$scratch/log"
    line=$(grep -n "MISUSE_$misuse" tests/typed/macros.c | cut -d: -f1)
    grep -q "macros.c:$((line + 1)):.*error" "$scratch/log"
  done
}

# compiles_as_an_argument COMPILER DECLARATION
compiles_as_an_argument() {
  read -ra language <<<"$(language_of "$1")"
  "$1" "${language[@]}" -Wall -Wextra -Wpedantic -Werror -fsyntax-only -Iinclude -x "${language[1]:-c}" - <<END
#include <hkcache/program.h>
size_t size(void) {
  $2;
  hk_arg arg = HK_ARG(x);
  return arg.size;
}
END
}

an_array_is_no_argument() {
  needs "$1"
  compiles_as_an_argument "$1" 'static float *const x = 0'
  compiles_as_an_argument "$1" 'static struct { float a[2]; } x'
  fails compiles_as_an_argument "$1" 'static float x[2]' 2>"$scratch/log"
  grep -q 'negative' "$scratch/log"
}

for compiler in gcc clang g++ clang++; do
  check builds_clean_and_runs "$compiler"
  check misuse_does_not_compile "$compiler"
  check an_array_is_no_argument "$compiler"
done
