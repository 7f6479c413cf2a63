#!/usr/bin/env bash
# Behind `make deb`: packs what `make` built into three files BUILD/NAME_VERSION_ARCHITECTURE.deb. Each
# shared library has a package of its own, named after its soname, and `hkcache` holds the rest. It
# needs dpkg-dev, and no root. DEBFULLNAME and DEBEMAIL name the maintainer.
set -euo pipefail
umask 022

build=$(realpath "${HK_INSTALL_BUILD:?run make deb}")
version=${HK_INSTALL_VERSION?}
major=${version%%.*}
if ! command -v dpkg-shlibdeps >/dev/null; then
  echo 'make deb needs the package dpkg-dev.' >&2
  exit 1
fi
architecture=$(dpkg-architecture -qDEB_HOST_ARCH)
libdir=/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
maintainer=${DEBEMAIL:-hkcache@example.org}
[[ $maintainer == *'<'* ]] || maintainer="${DEBFULLNAME:-The hkcache authors} <$maintainer>"
# The same commit then gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# The library opens only the release of hiredis whose header it was compiled against.
hiredis=$(echo HIREDIS_SONAME | ${CC:-cc} -E -P -include hiredis/hiredis.h - | tail -n 1)

# dpkg's tools expect the layout of a source package, with each package's files in debian/NAME.
checkout=$PWD
work=$build/deb
rm -rf "$work" "$build"/{hkcache,libhkcache*}_*.deb
mkdir -p "$work/debian"
HK_INSTALL_DESTDIR=$work/debian/hkcache HK_INSTALL_PREFIX=/usr HK_INSTALL_BINDIR=/usr/bin \
  HK_INSTALL_LIBDIR=$libdir HK_INSTALL_INCLUDEDIR=/usr/include HK_INSTALL_DATADIR=/usr/share \
  HK_INSTALL_MANDIR=/usr/share/man tools/install.sh install >/dev/null
cd "$work"

cat >debian/changelog <<END
hkcache ($version) unstable; urgency=medium

  * Release $version. CHANGELOG.md, in the package hkcache, lists the changes.

 -- $maintainer  $(date -Ru -d "@$SOURCE_DATE_EPOCH")
END

# Release 1.0 had the libraries in the package hkcache. The host backend runs a C compiler, and the
# static libraries link with the -dev packages.
summary='hkcache compiles a CUDA, OpenCL or C kernel once, finds it again without a
 lock, and launches it with arguments that were checked against the code.'
cat >debian/control <<END
Source: hkcache
Maintainer: $maintainer
Priority: optional

Package: libhkcache$major
Architecture: any
Multi-Arch: same
Section: libs
Depends: \${shlibs:Depends}
Recommends: gcc | c-compiler, libc6-dev | libc-dev
Suggests: ocl-icd-libopencl1, libhiredis$hiredis, libssl3, libcurl4
Breaks: hkcache (<< 1.1)
Replaces: hkcache (<< 1.1)
Description: cache and launcher of run-time compiled kernels (library)
 $summary
 .
 This package holds the shared library.

Package: libhkcache-bench$major
Architecture: any
Multi-Arch: same
Section: libs
Depends: \${shlibs:Depends}
Recommends: libdw1 | libdw1t64
Breaks: hkcache (<< 1.1)
Replaces: hkcache (<< 1.1)
Description: exact instruction counter for benchmarks (library)
 This library counts the instructions that one iteration of a loop takes. The
 command "hkcache gate" compares the counts with a baseline.

Package: hkcache
Architecture: any
Section: devel
Depends: \${shlibs:Depends}, libhkcache$major (= $version), libhkcache-bench$major (= $version),
 gcc | c-compiler, libc6-dev | libc-dev, liburcu-dev, libsodium-dev, libjansson-dev
Suggests: ocl-icd-libopencl1, libhiredis$hiredis, libssl3, libcurl4, pkgconf
Description: cache and launcher of run-time compiled kernels
 $summary
 .
 This package holds the hkcache command, the headers, the static libraries, and
 the files for CMake and pkg-config.
END

# split_off LIBRARY: moves it to its own package. With the list of symbols, a program's package
# depends only on the release that brought the functions which it uses.
split_off() {
  local package=$1$major
  mkdir -p "debian/$package$libdir" "debian/$package/DEBIAN"
  mv "debian/hkcache$libdir/$1.so."* "debian/$package$libdir"
  echo "$1 $major $package (>= ${version%.*})" >"debian/$package/DEBIAN/shlibs"
  echo 'activate-noawait ldconfig' >"debian/$package/DEBIAN/triggers"
  {
    echo "$1.so.$major $package #MINVER#"
    echo '* Build-Depends-Package: hkcache'
    sed -nE 's/^(HKCACHE\w*_([0-9.]+)) \{/ (symver)\1 \2/p' "$checkout/tools/abi/$1.map"
  } >"debian/$package.symbols"
  dpkg-gensymbols -q -c2 -p"$package" -P"debian/$package"
}

# pack PACKAGE
pack() {
  local root=debian/$1 programs
  mkdir -p "$root/DEBIAN" "$root/usr/share/doc/$1"
  cat "$checkout"/{LICENSE,tools/deb/notices} >"$root/usr/share/doc/$1/copyright"
  cp debian/changelog "$root/usr/share/doc/$1"
  find "$root/usr/share" -type f \( -path '*/man?/*' -o -iname 'changelog*' \) -exec gzip -9n {} +
  mapfile -t programs < <(find "$root" -type f \( -path '*/bin/*' -o -name '*.so*' \) | LC_ALL=C sort)
  strip --strip-unneeded -R .comment -R .note "${programs[@]}"
  find "$root" -name '*.a' -exec strip --strip-debug -D -R .comment {} +
  (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
  dpkg-shlibdeps -T"$root.substvars" "${programs[@]}"
  dpkg-gencontrol -p"$1" -P"$root" -T"$root.substvars"
  dpkg-deb --root-owner-group --build "$root" "$build/$1_${version}_$architecture.deb" >/dev/null
  echo "Built $build/$1_${version}_$architecture.deb"
}

for library in libhkcache libhkcache-bench; do
  split_off "$library"
  pack "$library$major"
done
pack hkcache
