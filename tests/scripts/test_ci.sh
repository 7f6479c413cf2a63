#!/usr/bin/env bash
# What keeps a failure from going unseen: `fails`, the sanitizers' list, and the totals of .ci/run.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

out=$scratch/out

fails_accepts_only_a_reported_failure() {
  fails false
  fails sh -c 'exit 2'
  local script
  for script in true 'kill -KILL $$' 'kill -TERM $$' "$scratch/missing" "$scratch"; do
    if fails sh -c "$script"; then return 1; fi
  done
}

is_killed_accepts_only_its_signal() {
  is_killed KILL sh -c 'kill -KILL $$'
  fails is_killed KILL sh -c 'kill -TERM $$'
  fails is_killed KILL false
}

labels() {
  HK_TEST_LIST=1 tests/run.sh build "$@" | cut -f1
}

every_program_and_script_has_a_label() {
  diff <(printf '%s\n' tests/*/test_*.{c,cpp} tests/scripts/test_*.sh tests/python/*/ \
    tests/python/frameworks/test_*.py | grep -vE '__pycache__|frameworks/$' |
    sed -E 's/^tests.//; s/(\.c(pp)?|\/)$//' | sort) \
    <(labels | cut -d' ' -f1 | sort -u)
}

the_list_of_sanitizers_is_valid() {
  tests/sanitized.sh asan
}

the_list_picks_exactly_what_it_names() {
  printf '%s\n' 'no-asan chaos/* [host]: a reason' 'tsan core/test_tree' >"$scratch/list"
  [[ $(labels "$(tests/sanitized.sh tsan "$scratch/list")") == core/test_tree ]]
  diff <(labels | grep -vxF 'chaos/test_chaos [host]') <(labels "$(tests/sanitized.sh asan "$scratch/list")")
}

a_test_that_is_left_to_asan_is_left_out() {
  echo 'only-asan core/test_tree' >"$scratch/list"
  diff <(labels | grep -vx core/test_tree) <(HK_TEST_EXCEPT=$(tests/sanitized.sh only-asan "$scratch/list") labels)
}

# the_list_rejects LINE MESSAGE
the_list_rejects() {
  echo "$1" >"$scratch/list"
  fails tests/sanitized.sh asan "$scratch/list" 2>"$out"
  grep -q "$2" "$out"
}

# A copy of .ci/run, among stand-ins for what it calls.
mkdir -p "$scratch"/ci/{.ci,bin,tools}
cp .ci/run "$scratch/ci/.ci"
cat >"$scratch/ci/bin/make" <<'END'
#!/bin/sh
case $* in
*test-packaging) echo '5 passed, 0 failed, 2 skipped' ;;
*clang*) echo '3 passed, 2 failed, 0 skipped' && exit 2 ;;
*fuzz*) exit 2 ;;
esac
END
printf '#!/bin/sh\nexit 1\n' >"$scratch/ci/tools/lint.sh"
chmod +x "$scratch"/ci/{bin/make,tools/lint.sh}

ci() {
  PATH=$scratch/ci/bin:$PATH "$scratch/ci/.ci/run" "$@" >"$out" 2>&1
}

a_wrong_stage_lists_the_right_ones() {
  fails ci gate nonsense
  grep -q "no stage 'nonsense'.* lint .* asan " "$out"
  fails grep -q '^== ' "$out"
}

the_last_line_adds_up_the_stages() {
  ci gate packaging
  [[ $(tail -n 1 "$out") == '6 passed, 0 failed, 2 skipped' ]]
  fails ci fuzz clang packaging
  [[ $(tail -n 1 "$out") == '8 passed, 3 failed, 2 skipped' ]]
}

# Here tests/sanitized.sh is missing, and lint fails in the background.
a_failure_anywhere_in_a_stage_counts() {
  fails ci lint asan gate
  [[ $(tail -n 1 "$out") == '1 passed, 2 failed, 0 skipped' ]]
}

the_end_of_a_failed_stage_is_shown_again() {
  fails ci clang packaging
  sed -n '/^== the end of clang, which failed$/,$p' "$out" | grep -q '^3 passed, 2 failed'
  fails grep -q 'the end of packaging' "$out"
}

# Every test of this script passes, and then it fails as a program with a leak does.
a_failed_program_is_shown_again_before_the_totals() {
  mkdir -p "$scratch/tree/tests/scripts"
  cp tests/run.sh "$scratch/tree/tests"
  printf '#!/bin/sh\necho "[       OK ] one"\necho a leak\nexit 23\n' >"$scratch/tree/tests/scripts/test_a.sh"
  printf '#!/bin/sh\necho "[       OK ] two"\n' >"$scratch/tree/tests/scripts/test_b.sh"
  chmod +x "$scratch"/tree/tests/scripts/*
  HK_TEST_JOBS=1 fails "$scratch/tree/tests/run.sh" build ^scripts/ >"$out"
  diff <(tail -n 4 "$out" | sed -E 's/ +1 ok +1 failed.*//') - <<'END'
a leak
exit status 23
scripts/test_a.sh
2 passed, 1 failed, 0 skipped
END
}

check fails_accepts_only_a_reported_failure
check is_killed_accepts_only_its_signal
check every_program_and_script_has_a_label
check the_list_of_sanitizers_is_valid
check the_list_picks_exactly_what_it_names
check a_test_that_is_left_to_asan_is_left_out
check the_list_rejects 'tsan core/test_gone' 'matches no test'
check the_list_rejects 'no-asan core/test_gone: a reason' 'matches no test'
check the_list_rejects 'no-asan core/test_tree' 'gives no reason'
check the_list_rejects $'only-asan core/test_tree\nno-asan core/*: a reason' 'would never run'
check the_list_rejects 'msan core/test_tree' 'must start with'
check a_wrong_stage_lists_the_right_ones
check the_last_line_adds_up_the_stages
check a_failure_anywhere_in_a_stage_counts
check the_end_of_a_failed_stage_is_shown_again
check a_failed_program_is_shown_again_before_the_totals
