#!/usr/bin/env bash
# Counts launches from Python into BUILD/python-gate.json, and checks them or makes them the baseline.
# Usage: bench/python/gate.sh check|baseline BUILD    as `make python-gate` and `make python-baseline`
set -euo pipefail

usage='usage: bench/python/gate.sh check|baseline BUILD'
mode=${1:?$usage} build=${2:?$usage}
python=${PYTHON:-python3} current=$build/python-gate.json
read -ra compiler <<<"${CC:-cc}"

# The counts include the interpreter's, so a baseline holds for one release of it.
name=$("$python" -c 'import platform as p; print(f"python-{p.python_version()}", p.machine(), sep="-")')
name+=$("${compiler[@]}" -dM -E -x c /dev/null | awk '{ macro[$2] = $3 }
  END { print ("__clang__" in macro) ? "-clang-" macro["__clang_major__"] : "-gcc-" macro["__GNUC__"] }')
baseline=bench/python/baselines/$name.json

for variable in "${!HKCACHE_@}"; do
  [[ $variable == HKCACHE_COUNTER ]] || unset "$variable"
done
GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-RTM,-Prefer_No_VZEROUPPER \
  HKCACHE_DIR='' PYTHONHASHSEED=0 PYTHONPATH=$build/python:$build/tests/python \
  "$python" -B bench/python/gate.py "$build/lib/libhkcache-bench.so" "$current"

# Such as "[GCC 12.2.0]": another compiler makes another interpreter of the same release.
built_by() { grep '"python":' "$1" | grep -o '\[.*\]'; }

if [[ $mode == baseline ]]; then
  "$build/bin/hkcache" gate --no-baseline "$current"
  install -Dm644 "$current" "$baseline"
  echo "Wrote $baseline"
elif [[ -e $baseline && $(built_by "$baseline") == "$(built_by "$current")" ]]; then
  "$build/bin/hkcache" gate "$baseline" "$current"
else
  echo "No baseline for this Python and compiler ($baseline): checking only the budgets."
  "$build/bin/hkcache" gate --no-baseline "$current"
fi
