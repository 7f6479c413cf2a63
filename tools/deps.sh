#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a job needs and that are missing.
# Usage: tools/deps.sh [demo|test|bench|packaging|ci]    INSTALL_DEPS=0 only names them.
set -euo pipefail

# A package, or COMMAND=PACKAGE for one that any COMMAND on the PATH stands in for.
demo=(cc=gcc libc6-dev liburcu-dev libsodium-dev libxxhash-dev libjansson-dev libhiredis-dev
  opencl-c-headers libdw-dev libssl-dev libcurl4-openssl-dev pkg-config=pkg-config)
# The package redis-server would start a service. Its program is only a link to one in redis-tools.
redis=(redis-check-rdb=redis-tools)
test=("${demo[@]}" 'c++=g++' jq=jq xxh128sum=xxhash libcmocka-dev ocl-icd-libopencl1
  pocl-opencl-icd clpeak=clpeak librandom123-dev python3-dev python3-venv groff=groff-base
  openssl=openssl curl=curl libbenchmark-dev "${redis[@]}")
bench=("${demo[@]}" 'c++=g++' python3=python3 ocl-icd-libopencl1 pocl-opencl-icd libbenchmark-dev
  libabsl-dev libtbb-dev libboost-dev python3-matplotlib openssl=openssl "${redis[@]}")
[[ $(uname -m) == x86_64 ]] && bench+=(libxsmm-dev)
packaging=("${demo[@]}" 'c++=g++' python3=python3 git=git cmake=cmake
  ninja=ninja-build dpkg-dev lintian=lintian qemu-aarch64=qemu-user
  aarch64-linux-gnu-gcc=gcc-aarch64-linux-gnu)
[[ $(uname -m) == aarch64 ]] || packaging+=(libc6-dev-arm64-cross)
ci=("${test[@]}" "${bench[@]}" "${packaging[@]}"
  clang=clang clang-format=clang-format clang-tidy=clang-tidy
  libclang-rt-dev shellcheck=shellcheck spin=spin valgrind=valgrind python3-venv)

case ${1:-test} in
demo) wanted=("${demo[@]}") ;;
test) wanted=("${test[@]}") ;;
bench) wanted=("${bench[@]}") ;;
packaging) wanted=("${packaging[@]}") ;;
ci) wanted=("${ci[@]}") ;;
*)
  echo "tools/deps.sh: unknown job '$1'; use demo, test, bench, packaging or ci" >&2
  exit 2
  ;;
esac

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
  echo "No apt here, so nothing is installed. On Debian the packages are: ${wanted[*]#*=}"
  exit 0
fi

missing=()
for item in "${wanted[@]}"; do
  package=${item#*=}
  [[ $item == *=* ]] && command -v "${item%%=*}" >/dev/null && continue
  [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *' installed'* ]] && continue
  [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if [[ ${INSTALL_DEPS:-1} == 0 ]]; then
  echo "INSTALL_DEPS=0, so these packages stay missing: ${missing[*]}"
  exit 0
fi

as_root=()
if [[ $(id -u) != 0 ]]; then
  if ! command -v sudo >/dev/null; then
    echo "These packages are missing, and there is no sudo: ${missing[*]}" >&2
    echo "Install them as root, or go on without them: make INSTALL_DEPS=0 ..." >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing with ${as_root[*]:+sudo }apt-get (INSTALL_DEPS=0 turns this off): ${missing[*]}"
# One broken source of packages fails the update, although the others serve.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
