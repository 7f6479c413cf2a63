#!/usr/bin/env bash
# Makes a virtual environment with the given packages, unless it has them, and prints its Python.
# Usage: tools/python/environment.sh FOLDER REQUIREMENT...    PYTHON names the interpreter.
set -euo pipefail

python=${PYTHON:-python3}
folder=$(realpath -m "${1:?usage: tools/python/environment.sh FOLDER REQUIREMENT...}")
shift
wanted="$("$python" -c 'import sys; print(sys.executable, sys.version)') $*"
mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
if [[ ! -f $folder/installed || $(<"$folder/installed") != "$wanted" ]]; then
  "$python" -m venv --clear "$folder" >&2
  "$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@" >&2
  echo "$wanted" >"$folder/installed"
fi
echo "$folder/bin/python"
