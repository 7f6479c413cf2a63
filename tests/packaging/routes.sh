# shellcheck shell=bash
# What the tests of the packaging share. The user's project lies outside the checkout, in a path
# with spaces.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

unset MAKEFLAGS MFLAGS MAKELEVEL LD_LIBRARY_PATH PKG_CONFIG_PATH
version=$(make show-VERSION)
project="$scratch/a project"
cp -r tests/packaging/project "$project"

# make_built ARGUMENT...: make on the build under test, which it takes as it is.
make_built() {
  make BUILD="$(realpath --relative-to=. "$HK_TEST_BUILD")" -o all "$@"
}

# works shared|static PROGRAM: it does its job. liburcu is LGPL, and is never linked statically.
works() {
  "$2" >"$scratch/output"
  [[ $(<"$scratch/output") == "hkcache $version: 2 4 6" ]]
  readelf -d "$2" >"$scratch/needed"
  if [[ $1 == shared ]]; then
    grep -F "[libhkcache.so.${version%%.*}]" "$scratch/needed"
  else
    fails grep -F '[libhkcache' "$scratch/needed"
    grep -F '[liburcu-bp.so' "$scratch/needed"
  fi
}

# through_pkg_config shared|static LIBDIR; xargs undoes pkg-config's escapes.
through_pkg_config() {
  local source compiler static=() first=()
  export PKG_CONFIG_PATH=$2/pkgconfig
  if [[ $1 == static ]]; then
    static=(--static) first=(-l:libhkcache.a '-Wl,--as-needed')
  else
    local -x LD_LIBRARY_PATH=$2
  fi
  pkg-config --exact-version="$version" hkcache hkcache-bench
  for source in main.c main.cpp; do
    compiler=(cc -std=c11)
    [[ $source == *.c ]] || compiler=(c++ -std=c++17)
    pkg-config "${static[@]}" --cflags --libs hkcache |
      xargs "${compiler[@]}" -Wall -Wextra -Werror -o "$project/main" "$project/$source" "${first[@]}"
    works "$1" "$project/main"
  done
}

# through_cmake FOLDER ARGUMENT...: configures the project into FOLDER, builds it and runs it.
through_cmake() {
  cmake -S "$project" -B "$1" -Werror=dev "${@:2}"
  cmake --build "$1" -j "$(nproc)"
  works shared "$1/c"
  works shared "$1/cxx"
  works shared "$1/embedded"
  works static "$1/c-static"
  "$1/bench"
  "$1/bench-static"
}

# probes_work COMMAND: that hkcache has each probe that was built, and can load it. With the OpenCL
# one, it sees a program that starts the loader.
probes_work() {
  local probe folder
  folder=$(dirname "$(realpath "$1")")/../lib/hkcache
  for probe in "$HK_TEST_BUILD"/lib/hkcache/*.so; do
    [[ -e $probe ]] || continue
    python3 -S -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1]).hk_probe_defer' "$folder/${probe##*/}"
    [[ $probe == *opencl.so ]] || continue
    compgen -G '/etc/OpenCL/vendors/pocl*.icd' >/dev/null || continue
    "$1" profile --json -- python3 -S -c 'import ctypes as c
c.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, c.byref(c.c_uint()))' | grep '"orderly_exit": true'
  done
}
