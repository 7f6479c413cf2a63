#!/usr/bin/env bash
# Runs pytest on the package in HK_TEST_BUILD. tests/run.sh calls it from the repository's root.
# Usage: tests/python/run.sh PYTEST_ARGUMENT...
# HK_TEST_PYTHON names an interpreter that has pytest and NumPy, and perhaps PyTorch, CuPy and Numba.
# Without it, the script sets up an environment in the build folder.
set -euo pipefail

if grep -qs -- -fsanitize= "$HK_TEST_BUILD/flags"; then
  echo '[  SKIPPED ] the Python package: a sanitizer must be in the process from its start'
  exit 0
fi
python=${HK_TEST_PYTHON:-$(tools/python/environment.sh "$HK_TEST_BUILD/python-tests" \
  'pytest>=8' 'numpy>=2' ml_dtypes pyopencl)}
export PYTHONPATH=$HK_TEST_BUILD/tests/python:$PWD/tests/python:$PWD/tests/python/with_triton${PYTHONPATH:+:$PYTHONPATH}
exec "$python" -m pytest -qq -rN --tb=short -p no:cacheprovider --import-mode=importlib "$@"
