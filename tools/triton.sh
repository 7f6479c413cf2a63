#!/usr/bin/env bash
# Fetches the oldest and the newest Triton that docs/triton.md names, and prints the value for
# HK_TEST_TRITON.
# Usage: tools/triton.sh [DIRECTORY]    the default is build/triton; PYTHON names the interpreter.
set -euo pipefail

prefix=$(realpath -m "${1:-$(dirname "$0")/../build/triton}")
folders=()
for version in 3.5.0 3.9.0; do
  folders+=("$prefix/$version")
  [[ ! -f $prefix/$version/installed ]] || continue
  # Debian's Python has no pip outside a virtual environment.
  python=$("$(dirname "$0")/python/environment.sh" "$prefix/pip" pip)
  "$python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --only-binary :all: --upgrade --target "$prefix/$version" "triton==$version" >&2
  touch "$prefix/$version/installed"
done
(IFS=: && echo "${folders[*]}")
