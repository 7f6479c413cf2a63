#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck and ruff on every file, and mypy on those outside tests/.
# Usage: tools/lint.sh [PATH...]    only the files under these paths
# TIDY_NODES bounds the static analyser's search in each function; the default is clang's own.
set -euo pipefail
cd "$(dirname "$0")/.."

paths=("$@")
# files PATTERN: the checkout's files whose names match, each ended by a NUL.
files() {
  git ls-files -z --cached --others --exclude-standard -- "${paths[@]}" | { grep -zE "$1" || true; }
}

files '\.(c|h|cpp|hpp)$' | xargs -0r clang-format --dry-run --Werror
files '(\.sh|\.bash|^\.ci/run)$' | xargs -0r shellcheck --external-sources

# The CUDA code needs the toolkit's headers.
read -ra flags <<<"$(make print-flags)"
left_out='^$'
if [[ ${flags[*]} == *HK_WITH_CUDA=0* ]]; then
  echo 'No CUDA toolkit: clang-tidy leaves out the CUDA code.'
  left_out='cuda'
fi
flags+=(-isystem "$(make show-PYTHON_INCLUDE)" -Itests -Ibench -Wall -Wextra
  -Xclang -analyzer-config -Xclang "max-nodes=${TIDY_NODES:-225000}")
# tidy PATTERN STANDARD FILES_PER_RUN: clang-tidy takes as long to start as to check a small file.
tidy() {
  files "$1" | { grep -zvE "$left_out" || true; } |
    xargs -0r -P "$(nproc)" -n "$3" bash -c "clang-tidy --quiet \"\$@\" -- $2 ${flags[*]@Q}" tidy 2>&1 |
    { grep -v '^[0-9]* warnings\? generated\.$' || true; }
}
tidy '\.c$' -std=c11 8
tidy '\.cpp$' -std=c++17 1

if [[ -n $(files '\.pyi?$' | tr -d '\0') ]]; then
  python=build/lint-python
  if [[ ! -x $python/bin/mypy ]]; then
    python3 -m venv "$python"
    "$python/bin/pip" install --quiet --disable-pip-version-check ruff==0.14.0 mypy==1.18.2
  fi
  files '\.pyi?$' | xargs -0 "$python/bin/ruff" check --no-cache --quiet
  # The C sources in src/python/triton must not be taken for Triton itself.
  files '\.pyi?$' | { grep -zv '^tests/' || true; } |
    MYPYPATH=src/python xargs -0r "$python/bin/mypy" --strict --ignore-missing-imports \
      --no-namespace-packages --cache-dir "$python/cache"
fi
