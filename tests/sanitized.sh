#!/usr/bin/env bash
# Prints the value of ONLY that picks the tests to run under a sanitizer, and checks their list.
# Usage: tests/sanitized.sh asan|only-asan|tsan [LIST]    the default list is tests/sanitizers.txt
set -euo pipefail
cd "$(dirname "$0")/.."

sanitizer=${1:-} list=${2:-tests/sanitizers.txt}
if [[ ! $sanitizer =~ ^(asan|only-asan|tsan)$ ]]; then
  echo 'usage: tests/sanitized.sh asan|only-asan|tsan [LIST]' >&2
  exit 2
fi

reject() {
  echo "$list: '$kind $rest' $1" >&2
  exit 1
}

mapfile -t labels < <(HK_TEST_LIST=1 tests/run.sh build | cut -f1)
declare -A listed
while read -r kind rest || [[ -n $kind ]]; do
  case $kind in
  '' | '#'*) continue ;;
  no-asan) [[ $rest == *': '?* ]] || reject 'gives no reason; add one after a colon' ;;
  only-asan | tsan) ;;
  *) reject 'must start with no-asan, only-asan or tsan' ;;
  esac
  name=${rest%%:*} matches=0
  for label in "${labels[@]}"; do
    # shellcheck disable=SC2053 # the name is a pattern, in which brackets stand for themselves
    [[ $label == ${name//\[/\\[} ]] && listed[$kind $label]=1 matches=1
    [[ -z ${listed[only-asan $label]:-} || -z ${listed[no-asan $label]:-} ]] ||
      reject "makes $label both only-asan and no-asan, so it would never run"
  done
  ((matches)) || reject 'matches no test; correct the name or delete the line'
done <"$list"

for label in "${labels[@]}"; do
  case $sanitizer in
  asan) [[ -n ${listed[no-asan $label]:-} ]] || echo "$label" ;;
  *) [[ -z ${listed[$sanitizer $label]:-} ]] || echo "$label" ;;
  esac
done | sed 's/[.[]/\\&/g' | paste -sd'|' | sed 's/.*/^(&)$/'
