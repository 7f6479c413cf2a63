#!/usr/bin/env bash
# make install and uninstall, pkg-config and find_package.
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

prefix="$scratch/a user's prefix"
moved="$scratch/moved prefix"

installs_readable_files_whatever_the_umask() {
  umask 077
  make_built install PREFIX="$prefix"
  [[ -z $(find "$prefix" ! -perm -o+r) ]]
  [[ $("$prefix/bin/hkcache" --version) == "hkcache $version" ]]
  probes_work "$prefix/bin/hkcache"
}

installs_the_headers_and_the_documents() {
  diff -r include/hkcache "$prefix/include/hkcache"
  cmp CHANGELOG.md "$prefix/share/doc/hkcache/CHANGELOG.md"
  cmp docs/man/hkcache.1 "$prefix/share/man/man1/hkcache.1"
  cmp docs/man/hkcache.3 "$prefix/share/man/man3/hkcache.3"
  cmp tools/completion/hkcache.bash "$prefix/share/bash-completion/completions/hkcache"
}

pkg_config_gives() {
  through_pkg_config "$1" "$prefix/lib"
}

find_package_works_after_a_move() {
  mv "$prefix" "$moved"
  through_cmake "$project/build" -DCMAKE_PREFIX_PATH="$moved"
}

# finds REQUEST...
finds() {
  rm -rf "$scratch/probe"
  mkdir "$scratch/probe"
  printf '%s\n' 'cmake_minimum_required(VERSION 3.19)' 'project(probe NONE)' \
    "find_package(hkcache $* REQUIRED PATHS \"$moved\" NO_DEFAULT_PATH)" >"$scratch/probe/CMakeLists.txt"
  cmake -S "$scratch/probe" -B "$scratch/probe/build"
}

find_package_compares_versions() {
  local major=${version%%.*}
  finds
  finds "$major"
  finds "$version" EXACT
  finds "0.1...$version"
  fails finds "0.1...<$version"
  fails finds 0.1
  fails finds "$major.999"
  fails finds $((major + 1))
}

uninstall_removes_only_what_was_installed() {
  local stage="$scratch/a stage"
  local places=(DESTDIR="$stage" PREFIX='/opt/h k' LIBDIR='/opt/h k/lib64' MANDIR=/man)
  mkdir -p "$stage/opt/h k"/{lib64,include/hkcache}
  touch "$stage/opt/h k"/{lib64/libhkcache-other.so,include/hkcache/other.h}
  find "$stage" ! -type d | sort >"$scratch/before"
  make_built install "${places[@]}"
  [[ -e "$stage/opt/h k/lib64/libhkcache.so" ]]
  fails grep -rF "$stage" "$stage"
  make uninstall BUILD="$scratch/unbuilt" "${places[@]}"
  find "$stage" ! -type d | sort | diff "$scratch/before" -
  [[ ! -e "$stage/opt/h k/lib64/cmake/hkcache" && ! -e $scratch/unbuilt ]]
  make uninstall "${places[@]}"
}

check installs_readable_files_whatever_the_umask
check installs_the_headers_and_the_documents
check pkg_config_gives shared
check pkg_config_gives static
check find_package_works_after_a_move
check find_package_compares_versions
check uninstall_removes_only_what_was_installed
