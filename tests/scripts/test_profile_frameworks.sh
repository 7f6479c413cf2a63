#!/usr/bin/env bash
# `hkcache profile` counts the same launches as torch.profiler, in scripts that know of neither. It
# needs a GPU, and HK_TEST_PYTHON must name an interpreter with PyTorch.
# shellcheck source=tests/support/command.sh
source tests/support/command.sh

scripts=$PWD/tests/profile/frameworks

# counts_agree SCRIPT MODULE
counts_agree() {
  local python=${HK_TEST_PYTHON:-}
  [[ -n $python && -e /dev/nvidiactl && -e $HK_TEST_BUILD/lib/hkcache/libhkcache-probe-cuda.so ]] || exit 77
  "$python" -c "import importlib.util as u; assert u.find_spec('$2') and u.find_spec('torch')" || exit 77
  fresh
  "$python" "$scripts/count_kernels.py" "$scripts/$1" theirs.json &
  exits 0 profile --json -o ours.json -- "$python" "$scripts/$1"
  wait $!
  "$python" - <<'END'
import collections, json
theirs, ours = json.load(open("theirs.json")), collections.Counter()
for row in json.load(open("ours.json"))["kernels"]:
    ours[row["kernel"]] += row["launches"]
assert sum(theirs.values()) >= 2000 and ours == theirs, (ours, theirs)
END
}

check counts_agree train.py torch
check counts_agree smooth.py cupy
check counts_agree increment.py triton
