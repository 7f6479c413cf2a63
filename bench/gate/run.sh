#!/usr/bin/env bash
# Counts the hit paths into BUILD/gate.json, and checks them or makes them the baseline.
# Usage: bench/gate/run.sh check BUILD [PATTERN...]    as `make gate`; the patterns pick rows
#        bench/gate/run.sh baseline BUILD              as `make baseline`
set -euo pipefail

mode=${1:?usage: run.sh check|baseline BUILD [PATTERN...]}
build=${2:?usage: run.sh check|baseline BUILD [PATTERN...]}
shift 2
current=$build/gate.json
read -ra compiler <<<"${CC:-cc}"

# Such as gcc-12-x86_64. A compiler that hardens code by default, as Ubuntu's does, emits other
# instructions than the same version elsewhere, and so has a baseline of its own.
baseline_name() {
  "${compiler[@]}" -dM -E -x c /dev/null | awk -v machine="$(uname -m)" '
    { macro[$2] = $3 }
    END {
      name = ("__clang__" in macro) ? "clang-" macro["__clang_major__"] : "gcc-" macro["__GNUC__"]
      hardened = ("__CET__" in macro) || ("__SSP_STRONG__" in macro) || ("__SSP__" in macro)
      print name (hardened ? "-hardened-" : "-") machine
    }'
}
baseline=$(dirname "$0")/../baselines/$(baseline_name).json
baseline=$(realpath -m --relative-base=. "$baseline")

count() {
  local name word program
  # The compiler itself, out of a CC such as "ccache gcc -m64".
  for word in "${compiler[@]}"; do
    if command -v -- "$word" >/dev/null; then program=$word; fi
  done
  for name in "${!HKCACHE_@}"; do
    [[ $name == HKCACHE_COUNTER ]] || unset "$name"
  done
  rm -f "$current"
  # glibc picks its string functions by processor: leave it only the AVX2 ones. Host kernels are
  # part of a launch's count, so the compiler that names the baseline builds them too.
  GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-RTM,-Prefer_No_VZEROUPPER \
    HKCACHE_CC=$program "$build/bench/gate" "$current" "$@"
}

check() {
  local pattern options=(--html "$build/gate.html")
  for pattern; do options+=(--only "$pattern"); done
  if [[ ! -e $baseline ]]; then
    echo "No baseline for this compiler ($baseline): checking only the budgets."
    echo "\`make baseline\` writes one."
    "$build/bin/hkcache" gate "${options[@]}" --no-baseline "$current"
    return
  fi
  echo "Baseline: $baseline"
  "$build/bin/hkcache" gate "${options[@]}" --fail-on-gain "$baseline" "$current" || {
    echo "$build/gate.html has the flame graphs. \`make baseline\` accepts counts within budget."
    return 1
  }
}

case $mode in
check)
  count "$@"
  check "$@"
  ;;
baseline)
  count
  mkdir -p "$(dirname "$baseline")"
  "$build/bin/hkcache" gate --update "$baseline" "$current"
  echo "Wrote $baseline"
  ;;
*)
  echo "run.sh: the first argument is check or baseline, not $mode" >&2
  exit 2
  ;;
esac
