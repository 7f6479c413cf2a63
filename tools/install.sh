#!/usr/bin/env bash
# Behind `make install` and `make uninstall`, which set HK_INSTALL_*. Both walk the one list at the
# end, so they cannot disagree.
# Usage: tools/install.sh install|uninstall
set -euo pipefail

action=${1:?usage: tools/install.sh install|uninstall}
build=${HK_INSTALL_BUILD:?run make install or make uninstall}
version=${HK_INSTALL_VERSION?}
stage=${HK_INSTALL_DESTDIR?}
[[ $action == install || $action == uninstall ]] || exit 2

# The shell leaves the tilde of PREFIX=~/x alone in places, and pkg-config needs absolute paths.
absolute() {
  realpath -ms -- "${1/#\~\//$HOME/}/"
}
prefix=$(absolute "${HK_INSTALL_PREFIX?}")
bindir=$(absolute "${HK_INSTALL_BINDIR?}")
libdir=$(absolute "${HK_INSTALL_LIBDIR?}")
includedir=$(absolute "${HK_INSTALL_INCLUDEDIR?}")
datadir=$(absolute "${HK_INSTALL_DATADIR?}")
mandir=$(absolute "${HK_INSTALL_MANDIR?}")

# place PATH COMMAND...: has the command make the file at PATH, or removes that file.
place() {
  local path=$stage$1
  rm -f -- "$path"
  [[ $action == install ]] || return 0
  mkdir -p -- "${path%/*}"
  "${@:2}" "$path"
}

# generated COMMAND... PATH: the file is what the command prints.
generated() {
  "${@:1:$#-1}" >"${!#}"
}

pc_escape() {
  # shellcheck disable=SC2001
  sed 's/[[:space:]\\"#'\'']/\\&/g' <<<"$1"
}

pc_folder() {
  if [[ $1 == "$prefix"/* ]]; then
    pc_escape "\${prefix}${1#"$prefix"}"
  else
    pc_escape "$1"
  fi
}

# pc_file NAME DESCRIPTION PRIVATE-LIBRARIES
pc_file() {
  cat <<END
prefix=$(pc_escape "$prefix")
libdir=$(pc_folder "$libdir")
includedir=$(pc_folder "$includedir")

Name: $1
Description: $2
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -l$1
Libs.private: $3
END
}

cmake_file() {
  local text
  text=$(<"tools/cmake/$1.in")
  text=${text//@VERSION@/"$version"}
  text=${text//@STATIC_LIBS@/"${HK_INSTALL_STATIC_LIBS?}"}
  text=${text//@BENCH_LIBS@/"${HK_INSTALL_BENCH_LIBS?}"}
  echo "${text//@LIB_TO_INCLUDE@/"$(realpath -ms --relative-to="$libdir" "$includedir")"}"
}

umask 022
place "$bindir/hkcache" install -m 755 "$build/bin/hkcache"
# The command looks for the probes beside its own folder, whatever LIBDIR is. A build may lack either.
probedir=$(absolute "$bindir/../lib/hkcache")
for name in libhkcache-probe-{cuda,opencl}.so; do
  [[ $action == install && ! -e $build/lib/hkcache/$name ]] ||
    place "$probedir/$name" install -m 644 "$build/lib/hkcache/$name"
done
for file in include/hkcache/*.{h,hpp}; do
  place "$includedir/${file#include/}" install -m 644 "$file"
done
for name in libhkcache libhkcache-bench; do
  place "$libdir/$name.a" install -m 644 "$build/lib/$name.a"
  place "$libdir/$name.so.$version" install -m 644 "$build/lib/$name.so.$version"
  place "$libdir/$name.so.${version%%.*}" ln -s "$name.so.$version"
  place "$libdir/$name.so" ln -s "$name.so.$version"
done
place "$libdir/pkgconfig/hkcache.pc" generated pc_file hkcache \
  'Lock-free cache and launcher of run-time compiled kernels' "${HK_INSTALL_STATIC_LIBS?}"
place "$libdir/pkgconfig/hkcache-bench.pc" generated pc_file hkcache-bench \
  'Exact instruction counts for hkcache gate' "${HK_INSTALL_BENCH_LIBS?}"
for name in hkcacheConfig.cmake hkcacheConfigVersion.cmake; do
  place "$libdir/cmake/hkcache/$name" generated cmake_file "$name"
done
for file in tools/cmake/*.{cmake,h.in}; do
  place "$libdir/cmake/hkcache/${file##*/}" install -m 644 "$file"
done
for file in docs/man/*.[1-8]; do
  place "$mandir/man${file##*.}/${file##*/}" install -m 644 "$file"
done
place "$datadir/doc/hkcache/CHANGELOG.md" install -m 644 CHANGELOG.md
place "$datadir/bash-completion/completions/hkcache" install -m 644 tools/completion/hkcache.bash

# The loader's cache concerns only the system's own folders; elsewhere a failure does no harm.
[[ -n $stage || $(id -u) != 0 ]] || PATH=$PATH:/sbin ldconfig 2>/dev/null || true
if [[ $action == install ]]; then
  echo "Installed into $stage$prefix"
else
  # Other folders, such as lib/, may have been there before.
  for folder in "$stage$includedir/hkcache" "$stage$libdir/cmake/hkcache" "$stage$probedir" \
    "$stage$datadir/doc/hkcache"; do
    [[ ! -d $folder ]] || rmdir --ignore-fail-on-non-empty -- "$folder"
  done
  echo "Removed from $stage$prefix"
fi
