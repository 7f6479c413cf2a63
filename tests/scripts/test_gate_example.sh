#!/usr/bin/env bash
# examples/gate as a user builds it, in C and in C++: it passes, and fails once its step grows.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

lib=$HK_TEST_BUILD/lib hkcache=$HK_TEST_BUILD/bin/hkcache
read -ra cc <<<"${CC:-cc}"
read -ra cxx <<<"${CXX:-c++}"

# count SOURCE OUTPUT COMPILER...
count() {
  "${@:3}" -O2 -Wall -Wextra -Wpedantic -Werror -Iinclude "$1" -L"$lib" -Wl,--disable-new-dtags,-rpath,"$lib" \
    -lhkcache -lhkcache-bench -o "$scratch/launch_loop"
  "$scratch/launch_loop" "$2"
}

# gates_a_step COMPILER...
gates_a_step() {
  needs "$1"
  if grep -q -- -fsanitize "$HK_TEST_BUILD/flags"; then
    exit 77 # a plain program cannot load a sanitized library
  fi
  local status=0
  count examples/gate/launch_loop.c "$scratch/baseline.json" "$@"
  # An unoptimised library is over the example's budget, which is not under test here.
  sed -i 's/"budget": [0-9.]*/"budget": 1000/' "$scratch/baseline.json"
  "$hkcache" gate "$scratch/baseline.json" "$scratch/baseline.json"

  sed 's/^    step(s);/{ step(s); step(s); }/' examples/gate/launch_loop.c >"$scratch/slow.c"
  count "$scratch/slow.c" "$scratch/current.json" "$@"
  "$hkcache" gate --markdown "$scratch/baseline.json" "$scratch/current.json" >"$scratch/out" ||
    status=$?
  ((status == 1))
  grep -q '^regression: .step. rose' "$scratch/out"
}

check gates_a_step "${cc[@]}" -std=c11
check gates_a_step "${cxx[@]}" -std=c++17 -x c++
