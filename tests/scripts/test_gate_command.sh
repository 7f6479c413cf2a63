#!/usr/bin/env bash
# `hkcache gate`: its verdicts, its output, and the files that it takes and refuses.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

hkcache=$HK_TEST_BUILD/bin/hkcache
ours=tests/bench/fixtures/format-1.json
latest=tests/bench/fixtures/format-2.json
google=tests/bench/fixtures/google-benchmark-1.7.json
old=$scratch/old.json new=$scratch/new.json out=$scratch/out

# results NAME=COUNT[=BUDGET]...: prints a file of results.
results() {
  local result name count budget separator=
  printf '{"benchmarks": ['
  for result; do
    IFS='=' read -r name count budget <<<"$result"
    printf '%s{"name": "%s", "instructions": %s%s}' "$separator" "$name" "$count" \
      "${budget:+, \"budget\": $budget}"
    separator=,
  done
  printf ']}\n'
}

# exits STATUS ARGUMENT...: runs the command, and leaves what it printed in $out.
exits() {
  local status=0
  "$hkcache" "${@:2}" >"$out" 2>&1 || status=$?
  cat "$out"
  ((status == $1))
}

said() { grep -q -- "$1" "$out"; }

rises_past_two_percent_fail() {
  results a=100 b=50 zero=0 >"$old"
  results a=102 b=25 zero=0 c=7 >"$new"
  exits 0 gate "$old" "$new"
  said '^ok  *a  *100.00  *102.00  *+2.00 (+2.0%)'
  said '^fell  *b '
  said '^new  *c '
  results a=102.01 b=50 zero=1 >"$new"
  exits 1 gate "$old" "$new"
  said '^regression: a rose from 100 to 102.01'
  said '^regression: zero'
  said '^gate failed: 2 of 3'
}

tolerances() {
  results hit/1=100 hit/2=100 >"$old"
  results hit/1=105 hit/2=100.5 >"$new"
  exits 0 gate --tolerance 5% "$old" "$new"
  exits 1 gate --tolerance 4.9% "$old" "$new"
  exits 0 gate "$old" "$new" --tolerance=5
  exits 1 gate --tolerance 4 "$old" "$new"
  exits 0 gate --tolerance 2%+3 "$old" "$new"
  exits 0 gate --tolerance hit/1=5% "$old" "$new"
  exits 1 gate --tolerance hit/2=5% "$old" "$new"
  exits 1 gate --tolerance 'hit/*=9%' --tolerance hit/2=0 "$old" "$new"
  exits 2 gate --tolerance hti/1=5% "$old" "$new"
  said 'matches no benchmark'
  local bad
  for bad in '' -1 nan inf 1e999 2,5% 5%% 2%+ a=; do
    exits 2 gate --tolerance "$bad" "$old" "$new"
    said 'is not a tolerance'
  done
}

budgets_hold_whatever_the_tolerance() {
  results a=41 b=41=40 c=40 >"$old"
  results a=41=40 b=41 c=40=40 >"$new"
  exits 1 gate --tolerance 100% "$old" "$new"
  [[ $(grep -c '^over budget: [ab] takes 41 instructions; its budget is 40$' "$out") == 2 ]]
  fails said '^over budget: c'
  exits 1 gate --markdown "$old" "$new"
  [[ $(grep -c '^over budget:' "$out") == 2 ]]
  exits 1 gate --no-baseline "$new"
  exits 0 gate --no-baseline --only c "$new"
  said 'no baseline'
  results a=1 >"$new"
  exits 2 gate --no-baseline "$new"
  said 'nothing to check'
}

the_tighter_budget_holds() {
  results a=41=40 b=41=90 >"$old"
  results a=41=90 b=41=40 >"$new"
  exits 1 gate "$old" "$new"
  [[ $(grep -c '^over budget: [ab] takes 41 instructions; its budget is 40$' "$out") == 2 ]]
}

tolerances_come_from_the_baseline() {
  results 'a=100, "tolerance": "5%+1"' b=100 >"$old"
  results a=106 b=102 >"$new"
  exits 0 gate "$old" "$new"
  exits 1 gate --tolerance 5% "$old" "$new"
  results a=106 'b=103, "tolerance": "50%"' >"$new"
  exits 1 gate "$old" "$new"
  said '^gate failed: 1 of 2'
}

bytes_are_gated_too() {
  results 'a=100, "rep_bytes": 1000' >"$old"
  results 'a=20, "rep_bytes": 1021' >"$new"
  exits 1 gate --tolerance 2%+50 "$old" "$new"
  said '^regression: a rose from 1000 to 1021 bytes'
  fails said 'counts fell'
  exits 0 gate --tolerance 3% "$old" "$new"
  results a=100 >"$old"
  exits 0 gate "$old" "$new"
  said '^note: only one of the files has the bytes'
}

an_unrecorded_gain_may_fail() {
  results a=100 b=100 'c=9, "rep_bytes": 500' >"$old"
  results a=97 b=99 'c=9, "rep_bytes": 0' >"$new"
  exits 0 gate "$old" "$new"
  exits 1 gate --fail-on-gain "$old" "$new"
  said '^unrecorded gain: a fell from 100 to 97 instructions'
  said '^unrecorded gain: c fell from 500 to 0 bytes'
  said '^gate failed: 2 of 3'
  exits 0 gate --update "$old" "$new"
  exits 0 gate --fail-on-gain "$old" "$new"
}

an_exclusion_is_no_gain() {
  results a=100 >"$old"
  results 'a=10, "excluded": ["libpocl*"]' >"$new"
  exits 2 gate "$old" "$new"
  said 'other "excluded" objects'
  exits 0 gate --update "$old" "$new"
  exits 0 gate "$old" "$new"
}

holds() { jq -e "$1" "${2:-$out}"; }

an_update_keeps_what_people_wrote() {
  needs jq
  rm -f "$old"
  results a=10=50 b=20 c=30 >"$new"
  exits 0 gate --update --tolerance 'a=9%' "$old" "$new"
  jq '.owner = "me" | .benchmarks[0].why = "noisy"' "$old" >"$scratch/real.json"
  chmod 640 "$scratch/real.json"
  ln -sf real.json "$old"

  results a=40=99 b=25 d=1 >"$new"
  exits 0 gate --update --only a "$old" "$new"
  holds '[.benchmarks[].instructions] == [40, 20, 30]' "$old"
  exits 0 gate --update "$old" "$new"
  said '^gone  *c '
  said '^baseline updated'
  holds '.owner == "me" and [.benchmarks[].name] == ["a", "b", "d"]' "$old"
  holds '.benchmarks[0] | .budget == 50 and .tolerance == "9%" and .why == "noisy"' "$old"
  [[ -L $old && $(stat -Lc %a "$old") == 640 ]]

  cp "$old" "$scratch/kept.json"
  results a=51 b=1 >"$new"
  exits 1 gate --update "$old" "$new"
  said 'the baseline is unchanged'
  echo '{' >"$new"
  exits 2 gate --update "$old" "$new"
  exits 2 gate --update "$new" "$old"
  [[ $(<"$new") == '{' ]]
  cmp "$old" "$scratch/kept.json"
  exits 2 gate --update "$scratch/absent/old.json" "$old"
  said 'cannot write'
  rm "$old"
}

an_update_changes_only_the_lines_that_changed() {
  exits 0 gate --update "$scratch/first.json" $latest
  cp "$scratch/first.json" "$old"
  sed 's/planted.c:/planted.c:1/' $latest >"$new"
  exits 0 gate --update "$old" "$new"
  cmp "$old" "$scratch/first.json"
  sed 's/"snapshot", "self": [0-9.]*/"snapshot", "self": 77.0/' $latest >"$new"
  exits 0 gate --update "$old" "$new"
  [[ $(diff "$old" "$scratch/first.json" | grep -c '^<') == 1 ]]
}

updates_from_google_benchmark() {
  needs jq
  cp $google "$old"
  exits 0 gate --update "$old" $google
  holds '.benchmarks == [{name: "lookup/iterations:10/repeats:3", instructions: 101}]' "$old"
}

# calls COUNT DEPTH:FUNCTION:SELF[:system]...: prints a file with one benchmark and its functions.
calls() {
  jq -n '{benchmarks: [{name: "a", instructions: ($ARGS.positional[0] | tonumber),
    functions: [$ARGS.positional[1:][] | split(":") | {depth: (.[0] | tonumber), function: .[1],
      self: (.[2] | tonumber), source: "\(.[1]).c:1", system: (.[3] == "system")}]}]}' --args "$@"
}

names_the_functions_that_changed() {
  needs jq
  calls 100 0:loop:1 1:parse:40 2:malloc:9:system 1:old:20 2:older:5 1:same:25 >"$old"
  calls 190 0:loop:1 1:parse:41 2:malloc:9:system 3:grow:69:system 1:same:25 2:log:5 3:format:40 >"$new"
  exits 1 gate "$old" "$new"
  diff - <(grep '^  ' "$out" | tail -n +2) <<'TEXT'
  instructions by function:
  rose         +70.00  parse at parse.c:1
                       69.00 in malloc
                       path: loop > parse
  appeared     +45.00  log at log.c:1
                       40.00 in format
                       path: loop > same > log
  vanished     -25.00  old at old.c:1
                       5.00 in older
                       path: loop > old
TEXT
  exits 1 gate --markdown "$old" "$new"
  # shellcheck disable=SC2016 # they are Markdown's backticks
  grep -qxF '| rose | +70.00 | `parse` at `parse.c:1` | 69.00 in `malloc` | `loop` &gt; `parse` |' "$out"
  exits 1 gate --json "$old" "$new"
  holds '.passed == false and (.benchmarks[0] | .verdict == "FAIL" and .allowed == 102)'
  holds '[.benchmarks[0].functions[] | [.function, .change, .now - .baseline, .path[0].function]] ==
    [["parse", "rose", 70, "loop"], ["log", "appeared", 45, "loop"], ["old", "vanished", -25, "loop"]]'
}

function_names_stay_text() {
  needs jq
  calls 1 0:loop:1 >"$old"
  calls 9 0:loop:1 $'1:<script>"|`\e[31m\nregression:8' >"$new"
  local format
  for format in --tolerance=0 --markdown --json; do
    exits 1 gate "$format" --html "$scratch/page.html" "$old" "$new"
    said script
    fails said $'\e'
    (($(grep -c '^regression' "$out") <= 1))
  done
  holds '.benchmarks[0].functions[0].function == "<script>\"|`\u001b[31m\nregression"'
  grep -qF '&#60;script&#62;&#34;|`\x1b[31m' "$scratch/page.html"
  fails grep -E '<script|src=|href=|url\(' "$scratch/page.html"
}

the_page_replaces_no_other_file() {
  cp $latest "$old"
  exits 2 gate --html "$old" $latest $latest
  said 'not a page that'
  cmp "$old" $latest
  exits 2 gate --html "$old" $latest
  said 'besides the FILE of --html'
  exits 2 gate --html /dev/full $latest $latest
  exits 0 gate --html /dev/stdout $latest $latest
  said '^<!DOCTYPE html>'
}

reads_the_baselines_of_1_0() {
  needs jq
  local released=tests/bench/fixtures/baseline-1.0.json
  exits 0 gate $released $released
  said '^ok  *lookup/1  *27.00  *27.00'
  jq '.benchmarks[0].name = "lookup/1"' $latest >"$new"
  exits 1 gate --only lookup/1 $released "$new"
  said '^  takes .* bookkeeping at planted.c:'
  said '^note: the baseline has no functions'
}

reads_format_2() {
  exits 0 gate $latest $latest
  said '^ok  *frame  *277.00  *277.00 .* 217 to 6217'
}

a_vanished_benchmark_fails() {
  results a=1 b=1 >"$old"
  results a=1 >"$new"
  exits 1 gate "$old" "$new"
  said '^vanished: b '
  exits 0 gate --only a "$old" "$new"
  exits 1 gate --only b "$old" "$new"
  exits 2 gate --only c "$old" "$new"
}

reads_format_1() {
  sed 's/ptrace/perf/; s/gcc 12/gcc 13/' $ours >"$new"
  exits 0 gate $ours "$new"
  said '^ok  *größe/64  *29.66  *29.66'
  said '^note: the compiler was gcc 12.2.0 '
  said 'counted by perf$'
}

# The fixture's repetitions are 100, 190 and 101, and one of its aggregates is NaN.
reads_google_benchmark() {
  results lookup/iterations:10/repeats:3=101 >"$old"
  exits 0 gate --tolerance 0 "$old" $google
  said '101.00  *101.00'
  said '^gate passed: 1 benchmark$'
  cat >"$new" <<'JSON'
{"benchmarks": [
  {"name": "a_mean", "run_name": "a", "aggregate_name": "mean", "instructions": 9},
  {"name": "a_median", "run_name": "a", "aggregate_name": "median", "instructions": 7},
  {"name": "a_stddev", "run_name": "a", "aggregate_name": "stddev", "instructions": 99},
  {"name": "b", "repetition_index": 0, "INSTRUCTIONS": 1},
  {"name": "b", "repetition_index": 1, "INSTRUCTIONS": 2}]}
JSON
  exits 0 gate "$new" "$new"
  said '^ok  *a  *7.00'
  said '^ok  *b  *1.50'
}

encoded_as() {
  needs iconv
  results größe=100 >"$old"
  results größe=103 | sed 's/, /,\r\n/g' >"$scratch/text"
  { printf '%b' "${2:-}" && iconv -f UTF-8 -t "$1" "$scratch/text"; } >"$new"
  exits 1 gate "$old" "$new"
  said '^regression: größe rose from 100 to 103'
}

# Nothing is guessed, so a file in another encoding is refused with the cause.
refused_as() {
  needs iconv
  results größe=100 >"$old"
  { printf '%b' "${3:-}" && iconv -f UTF-8 -t "$2" "$old"; } >"$new"
  exits 2 gate "$old" "$new"
  said "$1"
}

names_stay_text() {
  results $'a\e[31m\\nover budget: \\"x\\" ÿ\\u202e\\u009b=2=1' '::error::<b>|`=1' '*a_b*=1' >"$new"
  local format
  for format in --tolerance=0 --markdown; do
    exits 1 gate "$format" "$new" "$new"
    grep -qF 'a\x1b[31m\x0aover budget: "x" ÿ\u202e\x9b' "$out"
    [[ $(grep -c '^over budget:' "$out") == 1 ]]
    fails said $'\e'
    fails said '^ *::'
    iconv -f UTF-8 -t UTF-8 "$out" >/dev/null
  done
  said '<code>&#58;&#58;error&#58;&#58;&#60;b&#62;&#124;&#96;</code>'
  grep -qF "| \`*a_b*\` |" "$out"
  exits 2 gate $'\e[31m' "$new"
  fails said $'\e'
}

# refuses WORDS: standard input is refused, on either side, with a message that holds the words.
refuses() {
  cat >"$new"
  exits 2 gate $ours "$new"
  said "$1"
  exits 2 gate "$new" $ours
  said "new.json.*$1"
}

bad_values_never_pass() {
  local value
  for value in NaN -Infinity null true '[1]'; do
    results "a=$value" | refuses 'must be a finite number'
    results "a=1=$value" | refuses 'must be a finite number'
  done
  results 'a="1"' | refuses 'in quotes'
  results a=-1 | refuses 'negative'
  results a=1e999 | refuses 'overflow'
  results a=1 b=1 a=1 | refuses 'duplicate'
  results 'a=1, "instructions": 2' | refuses 'duplicate'
  results 'a=1, "repetition_index": 0'{,} | refuses 'duplicate'
  results 'a=1, "error_occurred": true, "error_message": "no GPU"' | refuses 'no GPU'
  results 'a=1, "repetition_index": "0"' | refuses 'without quotes'
  results 'a\u0000=1' | refuses 'u0000; remove it'
  results '=1' | refuses 'has no "name"'
  results 'a=1, "rep_bytes": -1' | refuses 'negative'
  results 'a=1, "tolerance": 5' | refuses 'is not a tolerance'
  results 'a=1, "tolerance": "2,5%"' | refuses 'is not a tolerance'
  results 'a=1, "objects": {"x": "1"}' | refuses 'in quotes'
  results 'a=1, "functions": {}' | refuses 'must be a list'
  results 'a=1, "functions": [7]' | refuses 'must be a finite number'
  results 'a=1, "functions": [{"depth": 0, "self": 1}]' | refuses 'needs a "function"'
  results 'a=1, "functions": [{"depth": 1, "function": "f", "self": 1}]' | refuses 'a whole "depth"'
  results | refuses 'list is empty'
  echo '{"benchmarks": [{"name": "a"}]}' | refuses 'has no "instructions"'
  results 'a=1, "run_name": "a", "aggregate_name": "cv"' | refuses 'no repetition'
}

bad_files_never_pass() {
  refuses 'empty' </dev/null
  echo '[]' | refuses 'no "benchmarks" list'
  head -c 100 $ours | refuses 'not valid JSON'
  cat $ours $ours | refuses 'not valid JSON'
  { cat $ours && printf '\0'; } | refuses 'NUL'
  head -c 100000 /dev/zero | tr '\0' '[' | refuses 'not valid JSON'
  sed 's/format": 1/format": 3/' $ours | refuses 'newer hkcache'
  truncate -s 1G "$new"
  exits 2 gate $ours "$new"
  said 'limit'
  exits 2 gate $ours /dev/zero
  exits 2 gate $ours "$scratch"
  exits 2 gate "$scratch/absent.json" $ours
  said 'absent.json'
}

usage() {
  exits 0 --help
  said '^  gate '
  exits 0 gate --help
  said '--tolerance'
  exits 0 --version
  said '^hkcache [0-9]'
  exits 2
  exits 2 gait
  exits 2 gate $ours
  exits 2 gate --tolerence 1 $ours $ours
  said 'unknown option --tolerence'
  exits 2 gate --json --markdown $ours $ours
  exits 2 gate --update --no-baseline $ours
  said 'needs a baseline'
  exits 2 gate $ours $ours --only
  said 'needs a value'
  fails "$hkcache" gate $ours $ours >/dev/full
}

check rises_past_two_percent_fail
check tolerances
check budgets_hold_whatever_the_tolerance
check the_tighter_budget_holds
check tolerances_come_from_the_baseline
check bytes_are_gated_too
check an_unrecorded_gain_may_fail
check an_exclusion_is_no_gain
check an_update_keeps_what_people_wrote
check an_update_changes_only_the_lines_that_changed
check updates_from_google_benchmark
check names_the_functions_that_changed
check function_names_stay_text
check the_page_replaces_no_other_file
check reads_the_baselines_of_1_0
check reads_format_2
check a_vanished_benchmark_fails
check reads_format_1
check reads_google_benchmark
check encoded_as UTF-8 '\xef\xbb\xbf'
check encoded_as UTF-16LE '\xff\xfe'
check encoded_as UTF-16BE '\xfe\xff'
check refused_as 'new.json:[0-9]*: .*not UTF-8; save the file as UTF-8' LATIN1
check refused_as 'NUL bytes; .*UTF-8' UTF-16LE
check refused_as 'NUL bytes; .*UTF-8' UTF-16BE
check refused_as 'NUL bytes; .*UTF-8' UTF-32LE '\xff\xfe\0\0'
check refused_as 'mark of UTF-16, but is not UTF-16 at byte 2' UTF-16LE '\xff\xfe\0\xdc'
check names_stay_text
check bad_values_never_pass
check bad_files_never_pass
check usage
