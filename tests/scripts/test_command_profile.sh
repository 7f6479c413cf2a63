#!/usr/bin/env bash
# `hkcache profile`, on programs whose behaviour is known. tests/profile/subject.c has their steps.
# shellcheck disable=SC2016 # jq and inner shells expand their own variables
# shellcheck source=tests/support/command.sh
source tests/support/command.sh

subject=$HK_TEST_BUILD/tests/profile/subject
ulimit -c 0

# Most tests are not about compiling, so they share a directory, and the compiler runs once.
start() {
  fresh
  mkdir tmp
  export HKCACHE_DIR=$scratch/cache TMPDIR=$PWD/tmp
}

# profiled TARGET STEP...: leaves the JSON report in $out.
profiled() { exits 0 profile --json -- "$subject" "$@"; }
# row KERNEL FILTER: the kernel has one row, of which the filter is true.
row() { holds "[.kernels[] | select(.kernel == \"$1\")] | length == 1 and (.[0] | $2)"; }
# finds KIND FILTER: the same for a finding.
finds() { holds "[.findings[] | select(.kind == \"$1\")] | length == 1 and (.[0] | $2)"; }
finds_no() { holds "all(.findings[]; .kind != \"$1\")"; }
left_nothing() { [[ -z $(ls -A tmp) ]]; }
fits_the_terminal() { fails env LC_ALL=C.UTF-8 grep -E '^.{101}' "$out"; }

use_cuda_double() {
  [[ -e $HK_TEST_BUILD/tests/double/libcuda.so.1 ]] || exit 77
  export LD_LIBRARY_PATH=$HK_TEST_BUILD/tests/double${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# ---- Running the program ----

streams_and_status_pass_through() {
  start
  exits 7 profile -o report -- sh -c 'cat; echo "$1" >&2; exit 7' sh --help <<<input
  printed input
  [[ $(<"$err") == --help ]]
  grep -q 'sh exited with status 7' report
  grep -q 'No process was seen to use hkcache' report
  exits 0 profile printf '%s' --json
  [[ $(head -1 "$out") == --json ]]
  said '^hkcache profile: printf exited'
  exits 0 profile -o /dev/stderr -- sh -c 'echo first >&2'
  [[ $(head -1 "$err") == first ]]
  complained 'exited with status 0'
  (trap '' CHLD && exec "$hkcache" profile -- sh -c 'exit 3') | grep 'status 3'
  left_nothing
}

a_program_that_cannot_start_costs_no_file() {
  start
  echo 'hkcache profile: old' >kept
  exits 127 profile --html kept --trace new -- ./absent
  complained "cannot run './absent'"
  exits 126 profile -o kept -- ./kept
  exits 127 profile -- kept
  complained 'put ./ before it'
  [[ $(<kept) == 'hkcache profile: old' && ! -e new ]]
  left_nothing
}

bad_arguments_stop_it_before_the_program() {
  start
  local arguments
  for arguments in '--html no/page' '--trace no/trace' '-o .' '-o same --html ./same' \
    '--trace-events -1' '--trace-events 1e3' '--trace-events 100000001' '--from .' --unknown; do
    # shellcheck disable=SC2086
    exits 2 profile $arguments -- touch ran
    [[ -s $err && ! -e ran && ! -e same ]]
  done
  exits 2 profile
  exits 0 profile -o report sh -c 'echo "$1 $2"' sh -h --help
  printed '-h --help'
  exits 0 profile --help
  said '^Usage: hkcache profile'
  exits 0 profile --json --help
  said '^Usage: hkcache profile'
}

an_output_that_fails_spares_the_others() {
  start
  (echo 'hkcache profile: old' && seq 10000) >trace
  exits 2 profile --html /dev/full --trace trace -- true
  complained "cannot write.*/dev/full"
  said 'exited with status 0'
  out=trace holds '.traceEvents == []'
  exits 1 profile -o /dev/full -- false
}

# a_signal_ends_only_the_program NAME WHOM: a leading "-" is the whole job, as from a terminal.
a_signal_ends_only_the_program() {
  start
  local job status=0
  set -m
  env --default-signal "$hkcache" profile --json -- "$subject" host launch=9 touch=ready \
    sleep_ms=60000 >"$out" &
  job=$!
  until [[ -e ready ]]; do
    kill -0 "$job"
    sleep 0.02
  done
  kill -s "$1" -- "${2%pid}$job"
  wait "$job" || status=$?
  ((status == 128 + $(kill -l "$1")))
  holds '.totals.launches == 9 and .run.signal == $status - 128' --argjson status "$status"
  left_nothing
}

a_sudden_end_loses_nothing() {
  start
  local number
  number=$(kill -l "$1")
  exits $((128 + number)) profile --json --trace trace -- "$subject" host threads=250 "raise=$number"
  row a '.launches == 1000 and .lookups == 1000'
  holds '.processes | map(.orderly_exit) == [false]'
  out=trace holds '[.traceEvents[] | select(.cat == "launch")] | length == 1000'
  exits $((128 + number)) profile -- "$subject" host launch=1 "raise=$number"
  said "killed by signal $number"
  said 'No orderly exit'
  left_nothing
}

journals_are_read_later() {
  start
  mkdir journals
  exits 2 profile --from journals
  HKCACHE_PROFILE=journals "$subject" host launch=3
  exits 0 profile --json --from journals/*.hkj
  holds '.run == null and .totals.launches == 3'
  HKCACHE_PROFILE=journals "$subject" host launch=4
  echo rubbish >journals/bad.hkj
  exits 0 profile --json --from journals
  holds '.totals.launches == 7 and .totals.unreadable_journals == 1'
  exits 0 profile --from journals
  said 'counts are incomplete'
  exits 2 profile --from journals/bad.hkj
  exits 2 profile --from absent
}

only_the_commands_own_directory_may_be_missing() {
  start
  HKCACHE_PROFILE=typo fails "$subject" host launch=1 2>"$err"
  complained 'setting profile: cannot create .*typo'
  exits 0 profile -o report -- sh -c 'env >outlives'
  local variables
  mapfile -t variables < <(grep ^HKCACHE_PROFILE outlives)
  env "${variables[@]}" "$subject" host launch=1
  left_nothing
}

# ---- Counts and times ----

counts_are_exact_across_threads_and_processes() {
  fresh
  exits 0 profile --json --trace trace -- sh -c \
    '"$0" host launch=1 threads=2500 fork=300 site=50 && "$0" host launch=20 refused' "$subject"
  row a '.launches == 10321 and .lookups == 10322 and .misses == 2 and .failed_launches == 1 and
    .tiers == {compiler: 1, disk: 1} and .host.count == 10321 and .device == null'
  row site '.launches == 50 and .hits == 49 and .misses == 1'
  holds '(.processes | length) == 3 and .totals.launches == 10371 and .totals.dropped_events == 0'
  out=trace holds '[.traceEvents[] | select(.cat == "launch")] |
    length == 10371 and (map(.pid) | unique | length) == 3 and (map(.tid) | unique | length) == 7'
}

a_slow_kernel_is_the_drivers_time() {
  start
  profiled host kernel_us=20000 launch=5 kernel=b launch=101
  row a '.driver.median_ns > 19e6 and .driver.sum_ns >= 100e6 and
    .hkcache.median_ns * 10 < .driver.median_ns and .host.sum_ns == .driver.sum_ns + .hkcache.sum_ns'
  holds '.kernels | (map({(.kernel): .host.median_ns}) | add) | .b * 10 < .a'
}

a_slow_compiler_is_compile_time() {
  fresh
  printf '#!/bin/sh\ncase "$*" in *-DSLOW*) sleep 0.3 ;; esac\nexec cc "$@"\n' >slow-cc
  chmod +x slow-cc
  HKCACHE_CC=$PWD/slow-cc profiled host flags=-DSLOW launch=11
  row a '.compile_ns >= 300e6 and .load_ns < .compile_ns and .host.sum_ns < .compile_ns'
  holds '.misses | length == 1 and .[0].compile_ns >= 300e6 and .[0].tier == "compiler"'
}

dropped_events_are_still_counted() {
  start
  exits 0 profile --json --trace-events 100 --trace trace -- "$subject" host launch=1000
  holds '.totals | .launches == 1000 and .dropped_events == 900 and .lost == 0'
  out=trace holds '[.traceEvents[] | select(.cat == "launch")] | length == 100'
  exits 0 profile --trace-events 0 --html page -- "$subject" host launch=1000
  said '1000 trace events were dropped'
  grep -q '1000 trace events were dropped' page
}

# ---- Findings ----

a_healthy_program_has_no_finding() {
  fresh
  # On a busy machine the second compile would end so late as to be a finding.
  export HKCACHE_DIR=$PWD/cache
  "$subject" host launch=1 flags=-O1 launch=1
  exits 0 profile -- "$subject" host launch=1 flags=-O1 launch=1 cycles=500 threads=100
  said '^No findings'
  said '^  a -O1  *1401 '
  said 'flag -O1 added'
  fits_the_terminal
}

many_values_of_a_flag_are_found() {
  fresh
  local value steps=()
  for value in 8 16 32 64 128; do
    steps+=("flags=-DA=1,-DA1,-DA2,-DA3,-DA4,-DA5,-DTILE=$value" launch=1)
  done
  profiled host "${steps[@]:0:8}"
  finds_no flag_values
  rm -r cache
  profiled host "${steps[@]}"
  finds flag_values '.kernels == ["a"] and (.message | contains("5 values of -DTILE")) and
    .flags == ["-DTILE=8", "-DTILE=16", "-DTILE=32", "-DTILE=64", "-DTILE=128"]'
  holds '.misses[1] | .reason == "flag" and (.detail | test("-DTILE=8.*-DTILE=16"))'
  profiled host "${steps[@]}"
  holds '.findings == [] and .totals.tiers == {disk: 5}'
}

the_entries_of_a_source_share_its_values() {
  fresh
  local value steps=()
  for value in 1 2 3 4 5 6; do
    steps+=("flags=-DN=$value" "kernel=$( ((value % 2)) && echo a || echo b)" launch=1 cycles=1)
  done
  profiled host "${steps[@]}"
  holds '[.findings[] | select(.kind == "flag_values") | [.kernels[], .count]] | sort == [["a", 6], ["b", 6]]'
}

background_compiles_are_not_late() {
  fresh
  profiled host launch=100 sleep_ms=300 flags=-DW warmup flags=-DN nowait
  holds 'all(.findings[]; .kind == "compile_bound") and [.misses[].kind] == ["miss", "prepare", "miss"]'
  holds '.kernels | map({(.flags[0] // ""): [.hits, .misses, .compiles]}) | add |
    .["-DW"] == [1, 0, 1] and .["-DN"] == [1, 1, 1]'
}

a_wait_for_a_warm_up_counts_as_compiling() {
  fresh
  # The compiles are long, so that it matters little if the thread comes late to its wait.
  printf '%s\n' '#!/bin/sh' 'case "$*" in *-###*) ;; *-D[WXY]*) sleep 0.4 ;; esac' 'exec cc "$@"' >slow-cc
  chmod +x slow-cc
  HKCACHE_CC=$PWD/slow-cc profiled host launch=1 flags=-DW warmup flags=-DX warmup flags=-DY warmup launch=1
  holds '(.misses | map(.total_ns) | add) as $all | .threads[] | select(.launches > 0) |
    .compiling_ns > 0.8 * $all'
  holds '.calls[] | select(.function == "hk_warmup_wait") | .kind == "compiling" and .calls == 3'
}

late_compiles_are_found() {
  fresh
  profiled host launch=100 sleep_ms=300 site=1
  finds late_compile '.kernels == ["site"] and .count == 1'
  profiled host launch=100 sleep_ms=50 site=1
  finds_no late_compile
}

a_compile_near_the_end_needs_only_one_launch() {
  start
  profiled host launch=1 sleep_ms=2000 flags=-DLATE launch=1
  # On a slow machine, the compile itself may be more than the last third.
  holds '(.misses[1].start_ns > .processes[0].end_ns * 2 / 3) == any(.findings[]; .kind == "late_compile")'
}

eviction_thrash_is_found() {
  start
  profiled host launch=1 thrash=4
  finds_no eviction_thrash
  holds '.totals.reloads == 4'
  profiled host launch=1 thrash=5
  finds eviction_thrash '.kernels == ["a"] and .count == 5 and (.remedy | contains("max_loaded"))'
}

redefinitions_are_found() {
  start
  profiled host launch=1 redefine=4
  finds_no redefined
  profiled host launch=1 redefine=5
  finds redefined '.kernels == ["a"] and .count == 5'
}

a_kernel_that_cannot_be_stored_is_found() {
  fresh
  profiled host $'source=const char *when = __TIME__;\nvoid a(int n) {} void b(int n) {} void c(int n) {}' launch=1
  finds not_stored '.kernels == ["a"]'
}

a_repeating_run_is_found_on_cuda() {
  start
  use_cuda_double
  profiled cuda random=7 cycles=2000
  finds batchable '.count >= 7900 and (.kernels | sort) == ["a", "b", "c"] and
    (.message | contains("a sequence of 4:"))'
  profiled cuda batches=2000
  holds '.findings == [] and .totals.batched == 8000 and .totals.replayed == 7996'
  profiled cuda random=8000
  holds '.findings == []'
  profiled cuda pause_us=500 cycles=50
  holds '.findings == []'
  # Launches this slow are waiting for the device.
  profiled cuda driver_us=200 cycles=50
  holds '.findings == []'
}

launch_bound_kernels_need_device_time() {
  start
  use_cuda_double
  profiled cuda random=1000
  finds_no launch_bound
  holds 'all(.kernels[]; .device == null)'
  exits 0 profile --json --device-time -- "$subject" cuda driver_us=200 device_us=10 launch=150 \
    kernel=b device_us=500000 launch=150
  row a '.driver.median_ns > 190e3 and (.device.median_ns | . > 9.6e3 and . < 10.4e3)'
  row b '.device.median_ns > 480e6'
  finds launch_bound '.kernels == ["a"]'
  finds batchable '.kernels == ["a"] and .count == 150'
  exits 0 profile --device-time -- "$subject" cuda launch=1000
  said ' device '
  fits_the_terminal
}

# ---- The outputs ----

hostile_text_stays_text() {
  fresh
  local text=$'</script><img src=x>"\'&\e[2J\xff\xe2\x80\xae' program
  local name='k<script>alert(1)<img>&lt' # as near to markup as a kernel's name can be
  program=./${text//\//}
  ln -s "$subject" "$program"
  local steps=(host "name=$text" "flags=-DX=$text" launch=60 flags=-DX=1 launch=1 "absent=$name")
  exits 0 profile --html page --trace trace -- "$program" "${steps[@]}"
  is_plain_text
  fits_the_terminal
  said '\\x1b\[2J'
  out=page is_plain_text
  fails grep -E '<img|</?script' page
  grep -q '&#60;/script&#62;&#60;img src=x&#62;&#34;&#39;&#38;\\x1b' page
  local decoded='"</script><img src=x>\"\u0027&\u001b[2J\\xff\u202e"'
  out=trace is_plain_text
  out=trace holds "any(.traceEvents[]; .args.flags == [\"-DX=\" + $decoded]) and
    any(.traceEvents[]; .name == \$name)" --arg name "$name"
  exits 0 profile --json -- "$program" "${steps[@]}"
  is_plain_text
  holds "any(.kernels[]; .flags == [\"-DX=\" + $decoded]) and
    any(.kernels[]; .kernel == \$name and .failures == 1)" --arg name "$name"
}

long_flags_show_what_differs_and_failures_are_told() {
  start
  local long
  long=-DLONG=$(printf '%0100d' 0)
  exits 0 profile --html page -- "$subject" host "flags=$long,-DT=16" launch=1 "flags=$long,-DT=32" \
    launch=1 absent=d
  said '^  a \.\.\. -DT=16 '
  said '^  a \.\.\. -DT=32 '
  grep -qF 'a ... -DT=32' page
  said '1 request for a kernel failed'
}

large_runs_give_small_reports() {
  start
  exits 0 profile --html page -- "$subject" host launch=1 threads=125000 rows=1000
  (($(wc -l <"$out") < 125 && $(wc -c <page) < 500000))
  said 'and 976 more'
  fits_the_terminal
  grep -q 'aria-label="histogram"' page
  (($(grep -c '<title>thread ' page) == 6))
  fails grep -E 'https?:|src=|href=' page
}

check streams_and_status_pass_through
check a_program_that_cannot_start_costs_no_file
check bad_arguments_stop_it_before_the_program
check an_output_that_fails_spares_the_others
check a_signal_ends_only_the_program INT -pid
check a_signal_ends_only_the_program TERM pid
check a_signal_ends_only_the_program HUP pid
check a_sudden_end_loses_nothing SEGV
check a_sudden_end_loses_nothing KILL
check journals_are_read_later
check only_the_commands_own_directory_may_be_missing
check counts_are_exact_across_threads_and_processes
check a_slow_kernel_is_the_drivers_time
check a_slow_compiler_is_compile_time
check dropped_events_are_still_counted
check a_healthy_program_has_no_finding
check many_values_of_a_flag_are_found
check the_entries_of_a_source_share_its_values
check background_compiles_are_not_late
check a_wait_for_a_warm_up_counts_as_compiling
check late_compiles_are_found
check a_compile_near_the_end_needs_only_one_launch
check eviction_thrash_is_found
check redefinitions_are_found
check a_kernel_that_cannot_be_stored_is_found
check a_repeating_run_is_found_on_cuda
check launch_bound_kernels_need_device_time
check hostile_text_stays_text
check long_flags_show_what_differs_and_failures_are_told
check large_runs_give_small_reports
