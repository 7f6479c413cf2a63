#!/usr/bin/env bash
# Runs the whole suite and the launches from Python on a GPU machine. `make results FROM=OUTDIR` then
# brings results/ and docs/performance.md up to date.
# Usage: tools/gpu-bench.sh PACK OUTDIR [FLAG...]
# PACK comes from `make bench-programs gpu-pack`, or is a build folder. FLAGs go to the suite.
# With --benchmark_filter, those from Python are left out.
set -uo pipefail

usage='usage: tools/gpu-bench.sh PACK OUTDIR [FLAG...]'
pack=$(realpath "${1:?$usage}") || exit 2
out=$(realpath -m "${2:?$usage}") && mkdir -p "$out" || exit 2
shift 2
if [[ ! -x $pack/bench/suite ]]; then
  echo "$pack lacks bench/suite: run 'make bench-programs' before 'make gpu-pack'" >&2
  exit 2
fi
cd "$(dirname "$0")/.." || exit 2
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=tools/gpu-setup.sh
source tools/gpu-setup.sh
set_up "$pack" "$scratch" || exit 2

{
  LC_ALL=C lscpu | grep -E '^(Model name|CPU\(s\)|Thread|Core|Socket|Hypervisor|L[123])' | tr -s ' '
  echo "Kernel: $(uname -sr | cut -d- -f1)"
  ! command -v nvidia-smi >/dev/null ||
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader --id=0 |
    sed -E 's/(.*), (.*)/GPU: \1\nDriver: \2/'
  echo "Command: tools/gpu-bench.sh PACK OUTDIR${*:+ $*}"
} | tee "$out/machine.txt"

status=0
PATH=$PATH:$pack/redis LD_LIBRARY_PATH=$pack/deps${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
  bench/suite/run.sh "$pack/bench/suite" "$out/suite.json" "$@" >"$out/suite.log" || status=1
grep -a 'ERROR OCCURRED' "$out/suite.log"
echo "The suite took $SECONDS s."
rm -f "$out/python.json"
[[ $* == *--benchmark_filter=* ]] ||
  LD_LIBRARY_PATH=$pack/deps${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PYTHONPATH=$pack/python${PYTHONPATH:+:$PYTHONPATH} \
    "$python" -B bench/python/launches.py "$out/python.json" || status=1
exit $status
