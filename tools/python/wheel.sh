#!/usr/bin/env bash
# Makes a wheel that carries the libraries that it links, with their licences, in BUILD/wheel.
# Usage: tools/python/wheel.sh BUILD    as `make wheel`; PYTHON names the interpreter.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=${1:?usage: tools/python/wheel.sh BUILD}
python=$(tools/python/environment.sh "$build/python-wheel" 'hatchling>=1.27' auditwheel patchelf wheel)
PATH=$(dirname "$python"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# copy_licence LIBRARY FOLDER: Debian and Ubuntu keep one for each package, and Fedora a folder.
copy_licence() {
  local package common
  if package=$(dpkg-query -S "*/${1##*/}" 2>/dev/null); then
    package=${package%%:*}
    mkdir -p "$2/$package"
    cp -L "/usr/share/doc/$package/copyright" "$2/$package"
    dpkg-query -W -f 'From the source package ${source:Package} ${source:Version}, unchanged.\n' \
      "$package" | head -1 >"$2/$package/origin"
    # That file only refers to the common licences.
    for common in /usr/share/common-licenses/*; do
      ! grep -qE "$common([^-.]|\.?\$|\. )" "$2/$package/copyright" || cp -L "$common" "$2/$package"
    done
  elif package=$(rpm -qf --qf '%{NAME}' "$1" 2>/dev/null); then
    mkdir -p "$2/$package"
    rpm -qL "$package" | xargs -d '\n' cp -t "$2/$package"
  else
    echo "The wheel must carry the licence of $1, but no package owns that file." >&2
    return 1
  fi
}

hatchling build --target wheel --directory "$scratch/plain"
auditwheel repair --strip --wheel-dir "$scratch/repaired" "$scratch"/plain/*.whl 2>"$scratch/log" ||
  { cat "$scratch/log" >&2 && exit 1; }
wheel unpack --dest "$scratch/open" "$scratch"/repaired/*.whl >/dev/null
licences=$(echo "$scratch"/open/*/*.dist-info)/licenses

# auditwheel puts a hash into each name: libsodium.so.23.3.0 becomes libsodium-1a2b3c4d.so.23.3.0.
ldd "$build"/python/hkcache/{_core.*.so,bin/hkcache} | awk '$2 == "=>" { print $3 }' | sort -u >"$scratch/linked"
for carried in "$scratch"/open/*/hkcache.libs/*; do
  stem=$(basename "$carried" | sed -E 's/-[0-9a-f]{8}\.so.*//')
  copy_licence "$(realpath "$(grep -m1 -E "/$stem(-[0-9.]+)?\.so" "$scratch/linked")")" "$licences"
done
mkdir -p "$build/wheel"
wheel pack --dest-dir "$build/wheel" "$scratch"/open/*
