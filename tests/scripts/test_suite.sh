#!/usr/bin/env bash
# The benchmark suite: that it runs, skips and fails as it should. No time is judged.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

needs_matplotlib() { python3 -c 'import matplotlib' || exit 77; }

suite=$HK_TEST_BUILD/bench/suite

ready() {
  needs python3
  [[ -x $suite ]] || exit 77
}

# holds FILE EXPRESSION: the expression is true of `runs`, the file's results.
holds() {
  PYTHONPATH=bench/python python3 -B -c "
import pathlib, runs, sys
runs = runs.load(pathlib.Path(sys.argv[1]))
assert $2" "$1"
}

# One run serves several tests. It leaves out the large sets and the slowest counts.
sample() {
  ready
  local filter='^(hit/(cached_lookup|site)|peer/[^l][a-z_]*|control|ladder/[3-8][a-z_]*)/64/'
  filter+='|^writer/(hit/cached_lookup|peer/std_mutex)/64/|^peer/libxsmm/1/|^memory/65536'
  filter+='|^[^d].*host|^disk/hit/host'
  [[ -e $scratch/run/suite.json ]] || tools/gpu-bench.sh "$HK_TEST_BUILD" "$scratch/run" \
    --benchmark_repetitions=1 --benchmark_filter="$filter" 2>"$scratch/targets"
}

results_have_counts_and_name_their_counter() {
  sample
  holds "$scratch/run/suite.json" 'not any("error_message" in row
    for name, row in runs.rows.items() if not name.startswith("remote/"))'
  holds "$scratch/run/suite.json" \
    '0 < runs.hit("hit/site", "instructions") < runs.hit("hit/cached_lookup", "instructions")'
  holds "$scratch/run/suite.json" 'all(row["label"] == "counter=" + runs.context["counter"]
    for row in runs.rows.values() if "instructions" in row)'
  holds "$scratch/run/suite.json" 'runs.value("launch/host", "instructions") > runs.value("launch/host", "bare_instructions")'
  holds "$scratch/run/suite.json" '0 < runs.value("memory/65536", "bytes_table_full") < runs.value("memory/65536", "bytes_table_grown") < 300'
  grep -E 'Fewer instructions.* [0-9.]+x' "$scratch/targets"
  grep -E 'above cuLaunchKernel.*not measured' "$scratch/targets"
}

remote_traffic_is_counted_at_the_server() {
  sample
  if grep -E 'no redis-server|libhiredis is not found' "$scratch/run/suite.json"; then exit 77; fi
  holds "$scratch/run/suite.json" 'runs.value("remote/hit/host", "speedup") > 0'
  holds "$scratch/run/suite.json" 'runs.value("remote/traffic/host", "hit_requests") == 1'
  holds "$scratch/run/suite.json" 'runs.value("remote/traffic/host", "hit_bytes_in") == 166'
  holds "$scratch/run/suite.json" 'runs.value("remote/traffic/host", "miss_requests") >= 5'
}

publishing_fills_the_pages_and_names_no_host() {
  sample
  local folder=$scratch/published
  mkdir "$folder"
  grep -v '^|' results/README.md >"$folder/all.md"
  grep -v '^|' docs/performance.md >"$folder/few.md"
  python3 -B bench/python/publish.py --run "$scratch/run" "$folder" "$folder"/{all,few}.md
  grep -E '^\| .launch/host. \| [0-9]' "$folder/all.md"
  grep -E '^\| host \| [0-9]' "$folder/few.md"
  fails grep -E 'host_name|executable' "$folder/cpu.json"
  fails grep -F "$HK_TEST_BUILD" "$folder/cpu.json" "$folder/gpu.json"
  needs_matplotlib
  python3 -B tools/charts.py "$folder"
  python3 -c 'import sys, xml.dom.minidom as x; [x.parse(f) for f in sys.argv[1:]]' \
    "$folder"/{hits,ladder,scaling}.svg
}

an_absent_backend_is_skipped() {
  ready
  mkdir "$scratch/no-vendors"
  CUDA_VISIBLE_DEVICES='' OCL_ICD_VENDORS=$scratch/no-vendors OCL_ICD_FILENAMES='' \
    "$suite" --benchmark_filter='cuda|opencl' --benchmark_out="$scratch/absent.json" >"$scratch/log"
  fails grep ERROR "$scratch/log"
  holds "$scratch/absent.json" \
    'runs.rows and all(row["error_message"].startswith("skipped: ") for row in runs.rows.values())'
}

# The driver's test double accepts launches and runs nothing.
a_wrong_result_fails_the_run() {
  ready
  [[ -d $HK_TEST_BUILD/tests/double ]] || exit 77
  LD_LIBRARY_PATH=$HK_TEST_BUILD/tests/double fails "$suite" \
    --benchmark_filter='launch/cuda/null|compile/cuda' >"$scratch/log"
  [[ $(grep -c 'wrong kernel output' "$scratch/log") == 3 ]]
  LD_LIBRARY_PATH=$HK_TEST_BUILD/tests/double fails "$suite" --benchmark_filter=real/rerun/cuda >"$scratch/log"
  grep 'wrong kernel output: .* of gemm' "$scratch/log"
}

a_real_row_compares_two_processes_and_merges_into_the_page() {
  ready
  local folder=$scratch/merged row=real/all_of_13/sm_90
  tools/gpu-bench.sh "$HK_TEST_BUILD" "$scratch/real" --benchmark_filter="^$row"
  if grep 'skipped: ' "$scratch/real/suite.json"; then exit 77; fi
  holds "$scratch/real/suite.json" "0 < runs.value('$row', 'plain_ms') < runs.value('$row', 'plain_process_ms')"
  holds "$scratch/real/suite.json" "runs.value('$row', 'compiles') == 1"
  mkdir "$folder"
  cp results/*.json results/README.md "$folder"
  python3 -B bench/python/publish.py --run "$scratch/real" --merge "$folder" "$folder/README.md"
  grep -E "^\| .$row. \| [0-9]" "$folder/README.md"
  grep -E "^\| Run apart: .real/.* \| hkcache [0-9.]+ on " "$folder/README.md"
  diff <(grep '^| .launch/' results/README.md) <(grep '^| .launch/' "$folder/README.md")
}

a_real_cache_is_compared() {
  ready
  local row=boost_compute/opencl_cpu/1
  "$suite" --benchmark_list_tests >"$scratch/rows"
  grep "^$row/" "$scratch/rows" || exit 77
  "$suite" --benchmark_filter="^$row/" --benchmark_repetitions=1 --benchmark_out="$scratch/boost.json"
  if grep 'skipped: ' "$scratch/boost.json"; then exit 77; fi
  holds "$scratch/boost.json" "0 < runs.value('$row', 'instructions') < runs.value('$row', 'peer_instructions')"
}

flags_reach_google_benchmark() {
  ready
  bench/suite/run.sh "$suite" "$scratch/unused.json" --benchmark_list_tests | grep '^ladder/1_naive'
  bench/suite/run.sh "$suite" "$scratch/one.json" --benchmark_filter=^hit/site/1/ \
    --benchmark_format=json | python3 -m json.tool | grep '"aggregate_name": "median"'
  fails "$suite" --no-such-flag
  fails "$suite" --benchmark_filter=no_such_benchmark
}

a_missed_target_is_reported() {
  needs python3
  cat >"$scratch/slow.json" <<'END'
{"context": {}, "benchmarks": [
{"name": "hit/cached_lookup/64/real_time/threads:1", "instructions": 40.0, "ns": 2.0},
{"name": "scaling/hit/cached_lookup/real_time/threads:16", "kept": 0.5},
{"name": "duel/slow/64", "ratio": 45.0},
{"name": "duel/quick/64", "ratio": 4.0},
{"name": "peer/slow/64/real_time/threads:1", "instructions": 900.0, "ns": 90.0},
{"name": "peer/quick/64/real_time/threads:1", "instructions": 100.0, "ns": 8.0},
{"name": "real/rerun/cuda", "plain_ms": 5.0, "ratio": 2.8},
{"name": "real/rerun/opencl_cpu", "plain_ms": 50.0, "ratio": 1.6},
{"name": "real/stored/cub/cuda", "ratio": 0.02},
{"name": "disk/hit/host", "ratio": 2.4},
{"name": "launch/cuda/null_stream", "instructions": 8300.0, "bare_instructions": 8000.0, "ratio": 1.01}
]}
END
  python3 -B bench/python/targets.py "$scratch/slow.json" >"$scratch/log"
  grep -E 'Fewer.*quick.* 2.50x .*MISSED' "$scratch/log"
  grep -E 'one thread against.*quick.* 4.00x .*reached' "$scratch/log"
  grep -E '16 CPUs.* 50% .*MISSED' "$scratch/log"
  grep -E 'above.*NULL.* \+300 .*MISSED' "$scratch/log"
  grep -E 'Time.*NULL.* 1.010x .*reached' "$scratch/log"
  grep -E 'second run on cuda.* 2.80x .* 3.00x .*reached' "$scratch/log"
  grep -E 'second run on opencl_cpu.* 1.60x .* 1.50x .*MISSED' "$scratch/log"
  grep -E 'CUB on cuda.* 50x .* 100x .*MISSED' "$scratch/log"
  grep -E 'on host, against loading by hand.* 2.40x .* 2.50x .*reached' "$scratch/log"
  fails python3 -B bench/python/targets.py --strict "$scratch/slow.json"
  fails python3 -B bench/python/targets.py "$scratch/missing.json"
}

# The drawing differs between releases of matplotlib, so each chart's description lists its data.
chart_data() { (cd "$1" && grep '<dc:description>' -- *.svg); }

the_charts_are_those_of_the_results() {
  needs_matplotlib
  mkdir "$scratch/redrawn"
  cp results/*.json "$scratch/redrawn"
  python3 -B tools/charts.py "$scratch/redrawn"
  chart_data results >"$scratch/committed"
  chart_data "$scratch/redrawn" | diff "$scratch/committed" -
}

the_tables_are_those_of_the_results() {
  needs python3
  PYTHONPATH=bench/python python3 -B -c '
import pathlib, headlines, publish, tables
found = publish.published(pathlib.Path("results"))
for path, source in ("results/README.md", tables), ("docs/performance.md", headlines):
    page = pathlib.Path(path).read_text()
    stale = [name for name, table in source.render(found).items() if table not in page]
    assert not stale, f"{path} has old tables, which make results refreshes: {stale}"'
}

check results_have_counts_and_name_their_counter
check remote_traffic_is_counted_at_the_server
check publishing_fills_the_pages_and_names_no_host
check an_absent_backend_is_skipped
check a_wrong_result_fails_the_run
check a_real_row_compares_two_processes_and_merges_into_the_page
check a_real_cache_is_compared
check flags_reach_google_benchmark
check a_missed_target_is_reported
check the_charts_are_those_of_the_results
check the_tables_are_those_of_the_results
