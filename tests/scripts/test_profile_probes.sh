#!/usr/bin/env bash
# `hkcache profile` on programs that do not use hkcache, and its split of a thread's time.
# bench/foreign/main.c and tests/profile/subject.c have the programs' steps. A planted delay is a
# lower bound for its own part, and no test asks that anything be fast.
# shellcheck disable=SC2016 # jq and inner shells expand their own variables
# shellcheck source=tests/support/command.sh
source tests/support/command.sh

foreign=$HK_TEST_BUILD/bench/foreign
subject=$HK_TEST_BUILD/tests/profile/subject
environment=$PWD/tools/python/environment.sh
tool=$HK_TEST_BUILD/tests/profile/tool.so
# PoCL's LLVM replaces a thread's signal stack, which AddressSanitizer then fails to unmap.
export ASAN_OPTIONS=use_sigaltstack=0:$ASAN_OPTIONS

start() {
  fresh
  export HKCACHE_DIR=$scratch/cache
}

use_cuda_double() {
  start
  [[ -e $HK_TEST_BUILD/tests/double/libcupti.so.13 ]] || exit 77
  export LD_LIBRARY_PATH=$HK_TEST_BUILD/tests/double${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

use_pocl() {
  start
  [[ -e $HK_TEST_BUILD/lib/hkcache/libhkcache-probe-opencl.so ]] || exit 77
  compgen -G '/etc/OpenCL/vendors/pocl*.icd' >/dev/null || exit 77
}

profiled() { exits 0 profile --json -- "$@" && parts_add_up; }
parts_add_up() {
  holds 'all(.threads[], .totals.time; .wall_ns ==
    .launching_ns + .waiting_ns + .copying_ns + .compiling_ns + .allocating_ns + .own_work_ns)'
}
# one TABLE MEMBER NAME FILTER: the table has one row of that name, of which the filter is true.
one() { holds "[.$1[] | select(.$2 == \$name)] | length == 1 and (.[0] | $4)" --arg name "$3"; }
row() { one kernels kernel "$@"; }
call() { one calls function "$@"; }
finds() { one findings kind "$@"; }
finds_no() { holds "all(.findings[]; .kind != \"$1\")"; }

# ---- CUDA ----

cuda_calls_are_counted_in_every_process() {
  use_cuda_double
  exits 0 profile --json --trace trace -- sh -c '
    "$0" cuda kernel=_ZN2ns5scaleIfEEvPT_ launch=30 write=100 read=8 allocate=4096 finish &&
    "$0" cuda kernel=_ZN2ns5scaleIfEEvPT_ launch=12 kernel=plain launch=5 graph=7' "$foreign"
  parts_add_up
  row 'void ns::scale<float>(float*)' '.launches == 42 and .through_hkcache == false and
    .target == "cuda:0 (Test Double A)" and .max_ns == .host.max_ns and .max_ns >= .host.p99_ns'
  row plain '.launches == 5'
  call 'cuLaunchKernel, captured' '.calls == 7'
  call cuGraphLaunch '.calls == 2'
  call cuModuleLoadData '.calls == 3 and .kind == "compiling"'
  call cuMemcpyHtoD '.calls == 1 and .bytes == 100'
  call cuMemAlloc '.calls == 3 and .bytes == 2 * 16 * 1048576 + 4096'
  holds '.notes == [] and .totals.launches == 47 and .totals.foreign_graphs == 2 and
    (.processes | map(.orderly_exit)) == [true, true]'
  out=trace holds '[.traceEvents[] | select(.cat == "waiting") | .name] == ["cuStreamSynchronize", "cuStreamSynchronize"]'
}

# a_planted_delay_lands_in FUNCTION PART STEP...: with no spans kept, as late in a long run.
a_planted_delay_lands_in() {
  use_cuda_double
  DOUBLE_DELAY=$1=800000 exits 0 profile --json --trace-events 0 -- "$foreign" cuda kernel=k "${@:3}"
  parts_add_up
  holds ".threads[0].$2_ns >= 799e6 and .bound.by == \"$2\""
  [[ $2 == own_work ]] || holds ".stalls[0] | .kind == \"$2\" and .total_ns >= 799e6"
  [[ $2 == own_work ]] || holds '[.kernels[], .calls[] | .max_ns] | max >= 799e6'
}

a_launch_through_hkcache_is_counted_once() {
  use_cuda_double
  profiled "$subject" cuda launch=10 batches=5 reads=3 foreign=4 launch=1 sync
  row a '.launches == 24 and .through_hkcache'
  row plain '.launches == 4 and .through_hkcache == false'
  holds '.totals | .launches == 38 and .foreign_launches == 4 and .foreign_graphs == 0 and .replayed > 0'
  call hk_memory_read '.calls == 3 and .bytes == 12'
  call cuModuleLoadData '.calls == 1'
  holds '(.processes | length) == 1 and (.threads | map(.launches)) == [38] and
    all(.calls[]; .function != "cuMemcpyDtoH" and .function != "cuCtxSynchronize")'
  exits 0 profile --json --no-probes -- "$subject" cuda launch=10 foreign=4
  holds '.totals.launches == 10'
}

launches_through_hkcache_bypass_cupti() {
  use_cuda_double
  DOUBLE_CALLS=calls profiled "$subject" cuda launch=3000 batches=1000
  row a '.launches == 5000'
  (($(<calls) > 0 && $(<calls) < 400))
  DOUBLE_DELAY=cuMemcpyDtoH_v2=20000 profiled "$subject" cuda foreign=0 launch=1000 foreign_read
  holds '.threads[0].waiting_ns >= 15e6'
}

the_bypass_hides_no_launch_of_the_runtime_or_of_an_early_caller() {
  use_cuda_double
  profiled "$subject" cuda foreign=0 launch=1000 runtime=3 launch=1000 per_thread=2
  holds '.totals | .launches == 2005 and .foreign_launches == 5'
  profiled "$subject" cuda foreign=0 launch=10 per_thread=1 launch=1000 per_thread=2
  holds '.totals | .launches == 1013 and .foreign_launches == 3'
}

waiting_in_hk_memory_read_is_found() {
  use_cuda_double
  "$subject" cuda launch=1
  DOUBLE_DELAY=cuMemcpyDtoH_v2=60000 profiled "$subject" cuda pause_us=2000 reads=20
  holds '.bound.by == "waiting" and .threads[0].waiting_ns >= 1190e6'
  finds wait_in_loop '.count == 19 and .saving_ns >= 36e6 and .saving_ns < .total_ns and
    (.message | contains("hk_memory_read"))'
  finds device_bound '.saving_ns >= 590e6'
  holds '.findings | map(.saving_ns) | . == (sort | reverse)'
  DOUBLE_DELAY=cuMemcpyDtoH_v2=2000 profiled "$subject" cuda reads=10
  finds_no wait_in_loop
}

small_copies_and_slow_loads_are_found() {
  use_cuda_double
  DOUBLE_DELAY=cuMemcpyHtoD_v2=2000 profiled "$foreign" cuda kernel=k loop=20 launch=1 finish write=64
  finds small_copies '.count == 19 and .saving_ns >= 38e6'
  finds_no compile_bound
  DOUBLE_DELAY=cuMemcpyHtoD_v2=2000 profiled "$foreign" cuda kernel=k loop=20 launch=1 finish write=65537
  finds_no small_copies
  DOUBLE_DELAY=cuModuleLoadData=100000 profiled "$foreign" cuda loop=3 kernel=k launch=1
  finds compile_bound '.saving_ns >= 299e6 and (.message | contains("cuModuleLoadData"))'
}

a_batch_saves_nothing_while_the_device_is_behind() {
  use_cuda_double
  DOUBLE_DELAY=cuLaunchKernel=5 profiled "$foreign" cuda kernel=k loop=5 launch=100 finish
  finds batchable '.count == 500 and .saving_ns < .total_ns'
  DOUBLE_DELAY=cuStreamSynchronize=60000 profiled "$foreign" cuda kernel=k loop=5 launch=100 finish
  finds_no batchable
}

five_repeats_do_not_pay_for_a_graph() {
  use_cuda_double
  profiled "$foreign" cuda loop=5 kernel=a launch=99 kernel=b launch=1 finish
  # On a busy machine the launches may be too slow for the finding to appear at all.
  holds '.totals.launches == 500 and all(.findings[]; .kind != "batchable" or .saving_ns == 0)'
}

without_cupti_the_report_says_why() {
  use_cuda_double
  HKCACHE_PROFILE_CUPTI=$PWD/absent profiled "$subject" cuda launch=3 foreign=4
  holds '.totals.launches == 3 and (.notes | length == 1 and (.[0] | test("CUPTI was not found in .*absent")))'
  HKCACHE_PROFILE_CUPTI=libcupti.so.13 DOUBLE_REFUSAL=15 exits 0 profile -- "$foreign" cuda kernel=k launch=1
  said 'note .*CUPTI'
  tr -s ' \n' ' ' <"$out" | grep 'refused with error 15'
}

a_users_injection_keeps_working() {
  use_cuda_double
  export CUDA_INJECTION64_PATH=$tool
  exits 0 profile -o outer -- "$hkcache" profile --json -o report -- "$foreign" cuda kernel=k launch=3
  printed 'the injection started'
  out=report holds '.totals.launches == 3 and .notes == []'
  TOOL_TAKES_CUPTI=1 exits 0 profile --json -o report -- "$foreign" cuda kernel=k launch=3
  said 'the injection has CUPTI'
  out=report holds '.totals.launches == 0 and (.notes[0] | contains("Another tool holds CUPTI"))'
}

foreign_names_stay_text() {
  use_cuda_double
  export DOUBLE_SYMBOL=$'</script><img src=x>"\'&\e[2J\xff\xe2\x80\xae'
  export DOUBLE_DELAY=cuLaunchKernel=1500
  exits 0 profile --html page --trace trace -- "$foreign" cuda kernel=k launch=50
  said '<img src=x>.*\\x1b\[2J'
  is_plain_text
  out=page is_plain_text
  out=trace is_plain_text
  fails grep -E '<img|</?script' page
  grep -q 'class="key k0">&#60;/script&#62;' page
  exits 0 profile --json -o report -- "$foreign" cuda kernel=k launch=1
  out=report holds '.kernels[0].kernel == "</script><img src=x>\"\u0027&\u001b[2J\\xff\u202e"'
  exits 0 profile --compare report report
  said '<img src=x>.*\\x1b\[2J'
  is_plain_text
}

the_timeline_colours_kernels_and_skips_gaps() {
  use_cuda_double
  exits 0 profile --html page -- "$foreign" cuda kernel=first launch=200 sleep_ms=300 kernel=second launch=200
  grep -qE 'class="key k[01]">first<' page
  grep -qE 'class="key k[01]">second<' page
  grep -q 'class="paint k0"' page
  grep -q 'class="paint k1"' page
  grep -qE '<title>([3-9][0-9]{2} ms|[0-9.]+ s) without a call, skipped' page
}

two_reports_are_compared() {
  use_cuda_double
  DOUBLE_DELAY=cuMemcpyDtoH_v2=20000 exits 0 profile --json -o a -- "$foreign" cuda kernel=old loop=20 launch=2 read=4
  exits 0 profile --json -o b -- "$foreign" cuda kernel=new launch=30 read=80
  exits 0 profile --compare a b
  said '^  old  *40  *0 .* gone$'
  said '^  new  *0  *30 .* new$'
  said '^  cuMemcpyDtoH  *20  *1 .* -[0-9]*%$'
  said '^  wait_in_loop .* gone$'
  exits 0 profile --json -o changes --compare a b
  exits 0 profile --compare b a --json -o changes
  out=changes holds '.bound_by[1] == "waiting" and .calls[0].name == "cuMemcpyDtoH" and
    (.time[] | select(.name == "waiting") | .change_ns > 0 and .after.total_ns >= 390e6)'
}

bad_comparisons_are_refused() {
  start
  exits 0 profile --json -o good -- true
  echo '{"run": null, "totals": {}}' >old
  echo text >text
  exits 2 profile --compare good absent
  complained "cannot read 'absent'"
  exits 2 profile --compare text good
  complained "'text' is not JSON"
  exits 2 profile --compare good old
  complained "'old' is no report"
  exits 2 profile --compare good
  complained 'two reports'
  exits 2 profile --compare good good good
  complained 'two reports'
  exits 2 profile --html page --compare good good
  complained 'takes no'
  exits 2 profile -o ./good --compare old good
  complained 'is one of the reports'
}

# ---- OpenCL and the host ----

opencl_calls_are_seen_beside_a_users_layer() {
  use_pocl
  OPENCL_LAYERS=$tool exits 0 profile --json -o report -- "$foreign" opencl_cpu spins=20000000 \
    kernel=k launch=2 read=4 write=1000 sleep_ms=50 allocate=512 launch=1 finish
  printed 'the layer saw clFinish'
  local out=report
  parts_add_up
  row k '.launches == 3 and .backend == "opencl" and (.target | startswith("opencl:"))'
  call clBuildProgram '.calls == 1 and .kind == "compiling"'
  call clEnqueueReadBuffer '.bytes == 4 and .waiting_ns > 0 and .host.sum_ns - .waiting_ns == 20001'
  call clEnqueueWriteBuffer '.bytes == 1000 and .waiting_ns == 0'
  call clCreateBuffer '.calls == 2'
  call clFinish '.calls == 1 and .waiting_ns == .host.sum_ns'
  holds '.threads[0].own_work_ns >= 49e6 and
    any(.stalls[]; .kind == "own_work" and .name == "clCreateBuffer" and .total_ns >= 49e6)'
}

an_opencl_launch_through_hkcache_is_counted_once() {
  use_pocl
  profiled "$subject" opencl launch=10 reads=2 foreign=4
  holds '.totals.launches == 16 and .totals.foreign_launches == 4 and (.processes | length) == 1 and
    (.kernels | map(.target) | unique | length) == 1'
  call clBuildProgram '.calls == 1'
}

# A library that is built with a sanitizer cannot be loaded into a program without it.
clpeak_is_seen() {
  use_pocl
  needs clpeak
  ! grep -q -e -fsanitize "$HK_TEST_BUILD/flags" || exit 77
  exits 0 profile --json -o report -- clpeak --kernel-latency
  out=report holds '.totals.launches > 1000 and any(.findings[]; .kind == "wait_in_loop")'
}

# pyopencl's wheel brings a newer loader, which is then the second in the process.
pyopencl_is_seen_through_its_own_loader() {
  use_pocl
  ! grep -q -e -fsanitize "$HK_TEST_BUILD/flags" || exit 77
  local python
  python=$("$environment" "$HK_TEST_BUILD/python-profile" pyopencl)
  PYOPENCL_NO_CACHE=1 profiled "$python" -c 'import ctypes as c, pyopencl as cl
c.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, c.byref(c.c_uint()))
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, "kernel void idle() {}").build().idle
for _ in range(25):
    kernel(queue, (1,), None).wait()'
  row idle '.launches == 25'
  call clWaitForEvents '.calls == 25'
  holds '.notes == []'
}

a_host_kernel_is_waiting_and_threads_are_apart() {
  start
  profiled "$subject" host launch=1 kernel_us=20000 threads=3 thrash=1
  holds '.threads | map(.launches) | sort == [2, 3, 3, 3, 3]'
  holds 'all(.threads[] | select(.launches == 3); .waiting_ns >= 59e6 and .compiling_ns == 0)'
  holds '[.stalls[] | select(.kind == "waiting" and .name == "a")] | length >= 13'
}

check cuda_calls_are_counted_in_every_process
check a_planted_delay_lands_in cuLaunchKernel launching launch=1
check a_planted_delay_lands_in cuStreamSynchronize waiting launch=1 finish
check a_planted_delay_lands_in cuMemcpyDtoH_v2 waiting launch=1 read=4
check a_planted_delay_lands_in cuMemcpyDtoH_v2 copying launch=1 finish read=4
check a_planted_delay_lands_in cuModuleLoadData compiling launch=1
check a_planted_delay_lands_in cuMemFree_v2 allocating launch=1 allocate=8
check a_planted_delay_lands_in nothing own_work launch=1 sleep_ms=800 launch=1
check a_launch_through_hkcache_is_counted_once
check launches_through_hkcache_bypass_cupti
check the_bypass_hides_no_launch_of_the_runtime_or_of_an_early_caller
check waiting_in_hk_memory_read_is_found
check small_copies_and_slow_loads_are_found
check a_batch_saves_nothing_while_the_device_is_behind
check five_repeats_do_not_pay_for_a_graph
check without_cupti_the_report_says_why
check a_users_injection_keeps_working
check foreign_names_stay_text
check the_timeline_colours_kernels_and_skips_gaps
check two_reports_are_compared
check bad_comparisons_are_refused
check opencl_calls_are_seen_beside_a_users_layer
check an_opencl_launch_through_hkcache_is_counted_once
check clpeak_is_seen
check pyopencl_is_seen_through_its_own_loader
check a_host_kernel_is_waiting_and_threads_are_apart
