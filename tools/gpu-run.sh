#!/usr/bin/env bash
# Runs what `make gpu-pack` gathered, on a machine with a GPU: the CUDA tests, the OpenCL tests on
# each device, the tests of C++ and of real kernels, the examples, and then tools/gpu-bench.sh.
# Usage: tools/gpu-run.sh PACK [OUTDIR [PATTERN]]
# OUTDIR (default PACK/results) gets the logs and the benchmark's files. PATTERN picks tests by
# label, as `grep -E` would; the other labels are "examples" and "bench".
# PYTHON (default python3) must have pytest, PyTorch, CuPy and Numba, and be of the version that
# `make gpu-pack PYTHON=...` built the package for.
set -uo pipefail

usage='usage: tools/gpu-run.sh PACK [OUTDIR [PATTERN]]'
pack=$(realpath "${1:?$usage}") || exit 2
if [[ ! -x $pack/tests/cuda/list_targets ]]; then
  echo "$pack is no pack: run 'make gpu-pack' and pass its build/gpu" >&2
  exit 2
fi
out=$(realpath -m "${2:-$pack/results}") && mkdir -p "$out" || exit 2
pattern=${3:-.}
cd "$(dirname "$0")/.." || exit 2
export LD_LIBRARY_PATH=$pack/deps${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} HK_TEST_GPU=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=tools/gpu-setup.sh
source tools/gpu-setup.sh
set_up "$pack" "$scratch" || exit 2

# labels PATTERN: those of the tests in the pack that match.
labels() {
  local label program
  HK_TEST_LIST=1 tests/run.sh "$pack" "$1" | while IFS=$'\t' read -r label program; do
    [[ ! -e $program ]] || echo "$label"
  done
}

# run_labels TITLE: runs the tests whose labels come on standard input and match the pattern.
run_labels() {
  local chosen
  chosen=$(grep -E -- "$pattern" | sed 's/[][]/./g' | paste -sd '|')
  [[ -n $chosen ]] || return 0
  echo "== $1"
  tests/run.sh "$pack" "^($chosen)\$"
}

# The groups run side by side, and their logs are shown in turn. A run that is cut short leaves them
# in OUTDIR.
run_tests() {
  local status=0 targets spec name groups=() group
  targets=$("$pack/tests/cuda/list_targets") || status=1
  echo "$targets"
  export HK_TEST_JOBS=$((($(nproc) + 1) / 2))
  labels '^bench/|^cpp/[^ ]*$|^(chaos|cpp)/.*\[host\]' | run_labels host >"$out/group-0.log" 2>&1 &
  groups+=($!)
  labels '^real/|frameworks|gpu\]$' | HK_TEST_PYTHON=${PYTHON:-python3} run_labels cuda >"$out/group-1.log" 2>&1 &
  groups+=($!)
  while read -r spec name; do
    [[ $spec == opencl:* ]] || continue
    labels '^opencl/[^ ]*$|\[opencl\]$' |
      HK_TEST_OPENCL=$spec run_labels "$name" >"$out/group-${#groups[@]}.log" 2>&1 &
    groups+=($!)
  done <<<"$targets"
  for group in "${!groups[@]}"; do
    wait "${groups[group]}" || status=1
    cat "$out/group-$group.log" && rm "$out/group-$group.log"
  done
  return $status
}

# Each checks its own results.
run_examples() {
  local status=0 spec format
  echo '== examples'
  "$pack/examples/demo" || status=1
  for spec in cuda opencl; do
    "$pack/examples/fuser" $spec || status=1
    "$pack/examples/solver" $spec || status=1
    "$pack/bin/hkcache" profile --device-time -- "$pack/examples/solver" $spec || status=1
    for format in dense csr; do
      "$pack/examples/tensor" --target $spec 'y(i) = A(i,j) * x(j)' A:$format i=1000 j=300 || status=1
    done
  done
  PYTHONPATH=$pack/python "${PYTHON:-python3}" -B examples/python/adamw.py || status=1
  return $status
}

status=0
run_tests 2>&1 | tee "$out/tests.log" || status=1
if grep -Eq -- "$pattern" <<<examples; then
  run_examples 2>&1 | tee "$out/examples.log" || status=1
fi
if [[ -f tools/gpu-bench.sh ]] && grep -Eq -- "$pattern" <<<bench; then
  tools/gpu-bench.sh "$pack" "$out" || status=1
fi
exit $status
