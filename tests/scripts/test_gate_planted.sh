#!/usr/bin/env bash
# Programs as users write them: the gate fails for each planted regression, and names its function.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

hkcache=$HK_TEST_BUILD/bin/hkcache programs=tests/bench/programs
old=$scratch/old.json new=$scratch/new.json out=$scratch/out
read -ra cc <<<"${CC:-cc}"
read -ra cxx <<<"${CXX:-c++}"

# build NAME COMMAND...
build() {
  needs "$2"
  needs jq
  # A plain program cannot load a sanitized library, and other processors have only totals.
  if grep -q -- -fsanitize "$HK_TEST_BUILD/flags" || [[ $(uname -m) != x86_64 ]]; then
    exit 77
  fi
  "${@:2}" -O2 -Wall -Wextra -Werror -Iinclude -L"$HK_TEST_BUILD/lib" -lhkcache-bench \
    -Wl,--disable-new-dtags,-rpath,"$HK_TEST_BUILD/lib" -o "$scratch/$1"
}

# count OUTPUT COMMAND...
count() {
  build planted "${@:2}" $programs/planted.c
  "$scratch/planted" "$1"
}

gate_fails() {
  local status=0
  "$hkcache" gate "$@" >"$out" || status=$?
  cat "$out"
  ((status == 1))
}

# first_named PATTERN: the first function of the report matches it.
first_named() {
  grep -m1 -A1 'by function:$' "$out" | tail -n 1 | grep -E "^  (rose|appeared) +\+[0-9.]+  ($1)( at |$)"
}

holds() { jq -e "$1" "$2"; }

unchanged_code_passes() {
  count "$old" "${cc[@]}" -g
  "$scratch/planted" "$new"
  cmp "$old" "$new"
  "$hkcache" gate --tolerance 0 --fail-on-gain "$old" "$new"
  (($(wc -c <"$old") < 2500))
}

# is_caught KIND FUNCTIONS
is_caught() {
  count "$new" "${cc[@]}" -g -D"$1"
  gate_fails "$old" "$new"
  first_named "$2"
  grep -q "path: steps at $programs/planted.c:[0-9]* > step" "$out"
  fails grep -q 'counts fell' "$out"
}

# with_lines COMPILER
with_lines() {
  count "$scratch/before.json" "$1" -g
  count "$new" "$1" -g -DSNPRINTF
  gate_fails "$scratch/before.json" "$new"
  first_named bookkeeping
  grep -E "snprintf.*, called at .*planted.c:$(grep -n 'the planted line' $programs/planted.c | cut -d: -f1)$" "$out"
  holds ".context.compiler | startswith(\"$1 \")" "$new"
}

without_debug_information() {
  count "$scratch/before.json" "${cc[@]}"
  count "$new" "${cc[@]}" -DQUADRATIC -no-pie
  gate_fails "$scratch/before.json" "$new"
  first_named checksum
}

a_stripped_program_keeps_its_totals() {
  count "$new" "${cc[@]}" -s
  "$hkcache" gate --tolerance 0 --fail-on-gain "$old" "$new"
  holds '.benchmarks[0].functions[0].function == "(program)"' "$new"
}

a_static_program_keeps_its_totals() {
  build static "${cc[@]}" -static $programs/planted.c -lhkcache-bench -ljansson
  "$scratch/static" "$new"
  holds '.benchmarks[0] | .instructions > 100 and .objects["(program)"] == .instructions' "$new"
}

counters_agree_on_functions() {
  count "$new" "${cc[@]}" -g -DLARGER_COPY -DLOST_INLINE
  HKCACHE_COUNTER='trap' "$scratch/planted" "$scratch/stepped.json"
  diff <(grep -v '"counter"' "$new") <(grep -v '"counter"' "$scratch/stepped.json")
}

# The program sleeps through the delay that comes before the first line of progress.
progress_is_only_for_terminals() {
  needs script
  cat >"$scratch/slow.c" <<'C'
#include <hkcache/bench.h>
#include <unistd.h>
int main(void) {
  hk_bench *bench;
  hk_bench_session *session;
  hk_bench_figures figures = {.struct_size = sizeof figures};
  if (hk_bench_create(NULL, &bench) || hk_bench_begin(bench, 50000, &session))
    return 1;
  usleep(600000);
  for (size_t length; (length = hk_bench_advance(session));)
    hk_bench_empty_loop(NULL, length);
  return hk_bench_end(session, &figures);
}
C
  build slow "${cc[@]}" "$scratch/slow.c"
  "$scratch/slow" 2>"$scratch/quiet" &
  env TERM=xterm script -qec "$scratch/slow" /dev/null </dev/null >"$out"
  wait $!
  [[ ! -s $scratch/quiet ]]
  grep -q 'counting: run [0-9] of 6, [0-9]* thousand instructions' "$out"
  [[ $(<"$out") == *$'\r\e[K' ]]
}

# ---- C++ ----

build_google() {
  echo '#include <benchmark/benchmark.h>' | "${cxx[@]}" -E -x c++ - >/dev/null || exit 77
  [[ -e $scratch/google ]] || build google "${cxx[@]}" -std=c++17 -g $programs/google.cpp -lbenchmark
}

cpp_names_are_demangled() {
  build_google
  "$scratch/google" "$scratch/before.json"
  PLANTED=1 "$scratch/google" "$new"
  gate_fails "$scratch/before.json" "$new"
  first_named 'shop::ledger<int>::post\(std::string const&, int\)'
  grep -q ' in __cxa_throw' "$out"
}

one_line_counts_a_google_benchmark() {
  build_google
  local flags=(--benchmark_format=json --benchmark_min_time=0.0001) before=$scratch/before.json
  "$scratch/google" "${flags[@]}" >"$before"
  # shellcheck disable=SC2016 # the variable is jq's
  holds '.benchmarks | INDEX(.name) | .["nothing/iterations:1000"] as $empty |
    $empty.iterations == 1000 and $empty.budget == 100 and
    .["nops/threads:1"].instructions == $empty.instructions + 37 and
    .["nops/threads:2"].instructions == $empty.instructions + 37 and
    .["pauses/iterations:3"].rounds == 4 * 5 + 3 + 3 and .gives_up.error_message == "no device" and
    ([.["emplace<10>/iterations:10", "emplace<100>/iterations:10"]] |
      all(.least > 10 and .least < .instructions and .instructions < .most))' "$before"
  # Only those with fixed iterations, because timed runs leave a heap that depends on their time.
  flags+=(--benchmark_filter='nothing|emplace')
  "$scratch/google" "${flags[@]}" >"$before"
  "$scratch/google" "${flags[@]}" >"$new"
  "$hkcache" gate --tolerance 0 --fail-on-gain "$before" "$new"
  PLANTED=1 "$scratch/google" "${flags[@]}" >"$new"
  gate_fails "$before" "$new"
  grep -q '^gate failed: 2 of 3' "$out"
  HKCACHE_COUNTER=abacus "$scratch/google" "${flags[@]}" >"$new"
  holds '.benchmarks | all(.error_message | test("unknown counter"))' "$new"
}

# ---- Drivers ----

# runs_agree_without_the_driver TARGET PATTERNS
runs_agree_without_the_driver() {
  [[ -e $scratch/launches ]] || build launches "${cc[@]}" -g $programs/launches.c -lhkcache
  export POCL_CACHE_DIR=$scratch/pocl HKCACHE_DIR=$scratch/cache
  "$scratch/launches" "$1" "$scratch/whole.json"
  export HKCACHE_BENCH_EXCLUDE=$2
  "$scratch/launches" "$1" "$scratch/first.json"
  for _ in {2..10}; do
    "$scratch/launches" "$1" "$new"
    cmp "$scratch/first.json" "$new"
  done
  holds '.benchmarks[0].objects | keys - ["libc.so.6"] == ["(program)", "libhkcache.so.1"]' "$new"
  jq -es 'map(.benchmarks[0]) | .[0].instructions > .[1].instructions + 500 and
    .[0].objects["libhkcache.so.1"] == .[1].objects["libhkcache.so.1"]' "$scratch/whole.json" "$new"
}

check unchanged_code_passes
check is_caught LOCK bookkeeping
check is_caught ALLOCATION bookkeeping
check is_caught SNPRINTF bookkeeping
check is_caught PERIODIC bookkeeping
check is_caught GETENV bookkeeping
check is_caught SORT bookkeeping
check is_caught SYSTEM_CALL bookkeeping
check is_caught LOST_INLINE 'mix|checksum'
check is_caught QUADRATIC checksum
check is_caught LARGER_COPY snapshot
check with_lines gcc
check with_lines clang
check without_debug_information
check a_stripped_program_keeps_its_totals
check a_static_program_keeps_its_totals
check counters_agree_on_functions
check progress_is_only_for_terminals
check cpp_names_are_demangled
check one_line_counts_a_google_benchmark
check runs_agree_without_the_driver opencl 'libOpenCL*,libpocl*'
check runs_agree_without_the_driver cuda 'libcuda*'
