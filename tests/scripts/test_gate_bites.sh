#!/usr/bin/env bash
# `make gate` in a copy of the tree: it passes as it is, and fails for each way of slowing a hit.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

tree=$scratch/tree out=$scratch/out
mkdir "$tree"
cp -a Makefile include src tools bench "$tree"
rm -rf "$tree/bench/baselines"

# The copy starts with the objects under test, and its make keeps them if its flags are the same.
werror=
if [[ $HK_TEST_BUILD -ef build ]]; then
  cp -a --parents build/flags build/obj/{src,bench,tools,hkcache-*} "$tree"
  grep -q -- -Werror build/flags && werror=1
fi

# The settings of the make that runs the tests, such as a sanitizer, stay out of this one.
# shellcheck disable=SC2120 # arguments come through `fails`
gate() {
  local status=0
  env -i PATH="$PATH" ${TMPDIR:+TMPDIR="$TMPDIR"} make -C "$tree" -j2 CC="${CC:-cc}" WERROR="$werror" \
    ROWS='lookup/64 site/one_target' "$@" gate >"$out" 2>&1 || status=$?
  cat "$out"
  return $status
}

said() { grep -q -- "$1" "$out"; }

# plant STATEMENTS: puts them first in hk_cached_lookup.
plant() {
  {
    echo '#include <pthread.h>'
    sed "/^hk_kernel \*hk_cached_lookup(.*{\$/a $1" src/kernel/lookup.c
  } >"$tree/src/kernel/lookup.c"
  grep -qF "$1" "$tree/src/kernel/lookup.c"
}

checks_budgets_without_a_baseline() {
  gate
  said '^No baseline for this compiler'
  said '^gate passed: 2 benchmarks'
  mkdir "$tree/bench/baselines"
  cp "$tree/build/gate.json" "$tree/$(grep -o 'bench/baselines/.*\.json' "$out")"
}

counts_repeat_exactly() {
  gate
  said '^Baseline: '
  cmp "$tree/build/gate.json" "$tree"/bench/baselines/*.json
}

# counts_alike METHOD NAME ROW...: the default method counts these rows only once, into NAME.json.
counts_alike() {
  local wrapper=()
  if [[ $1 == callgrind ]]; then
    needs valgrind
    wrapper=(valgrind -q --tool=callgrind)
  fi
  cd "$scratch" || return
  export GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-RTM
  [[ -e $2.json ]] || "$tree/build/bench/gate" "$2.json" "${@:3}"
  HKCACHE_COUNTER=$1 "${wrapper[@]}" "$tree/build/bench/gate" other.json "${@:3}"
  grep -q "\"counter\": \"$1\"" other.json
  diff <(grep '"instructions"' "$2.json") <(grep '"instructions"' other.json)
}

# Every kind of hit path, counted by two methods that share nothing. The row with 80,000 keys takes
# longer than all the others, so only the quickest of these methods repeats it.
agrees_with() {
  counts_alike "$1" quick 'lookup/64' 'lookup_across_options*' 'site/*' 'intern*/same*' 'launch/*'
  [[ $1 != trap ]] || counts_alike "$1" large 'lookup_across_all*'
}

# Valgrind ignores the trap flag, and only its callgrind tool writes dumps.
fails_without_a_counter() {
  needs valgrind
  [[ $(uname -m) == x86_64 ]] || exit 77
  cd "$scratch" || return
  fails env HKCACHE_COUNTER=trap valgrind -q --tool=none "$tree/build/bench/gate" none.json \
    lookup/1 2>"$out"
  said 'trial loop was not counted'
  [[ ! -e none.json ]]
}

one_more_instruction_fails() {
  plant '__asm__ __volatile__("nop");'
  fails gate
  said '^regression: lookup/64 '
  grep -m1 -A1 'by function:' "$out" | grep -q 'rose .* hk_cached_lookup at src/kernel/lookup.c:'
  fails said '^over budget:'
}

a_lock_fails() {
  plant 'static pthread_mutex_t m; pthread_mutex_lock(&m); pthread_mutex_unlock(&m);'
  fails gate
  said '^over budget: lookup/64 '
  fails said '^over budget: site'
}

an_unrecorded_gain_fails() {
  needs jq
  local baseline=("$tree"/bench/baselines/*.json)
  cp "${baseline[0]}" "$scratch/kept.json"
  jq '.benchmarks[0].instructions += 1' "$scratch/kept.json" >"${baseline[0]}"
  fails gate
  cp "$scratch/kept.json" "${baseline[0]}"
  said '^unrecorded gain: lookup/64 '
}

a_quick_wrong_answer_fails() {
  plant 'static int calls; if (++calls > 64) return (hk_kernel *)def;'
  fails gate
  said 'lookup/64: .*another handle'
}

# Only the lookup is compiled again.
an_unoptimised_build_fails() {
  cp src/kernel/lookup.c "$tree/src/kernel"
  fails gate --eval='build/obj/src/kernel/lookup.o: private CFLAGS = -O0'
  said '^over budget: lookup/64 '
}

check checks_budgets_without_a_baseline
check counts_repeat_exactly
check agrees_with trap
check agrees_with ptrace
check agrees_with callgrind
check fails_without_a_counter
check an_unrecorded_gain_fails
check one_more_instruction_fails
check a_lock_fails
check a_quick_wrong_answer_fails
check an_unoptimised_build_fails
