#!/usr/bin/env bash
# Behind `make deb`: packs what `make` built into BUILD/hkcache_VERSION_ARCHITECTURE.deb. It needs
# dpkg-dev, and no root. DEBFULLNAME and DEBEMAIL name the maintainer.
set -euo pipefail
umask 022

build=$(realpath "${HK_INSTALL_BUILD:?run make deb}")
version=${HK_INSTALL_VERSION?}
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

# dpkg-shlibdeps expects the layout of a source package.
work=$build/deb
root=$work/debian/hkcache
docs=$root/usr/share/doc/hkcache
rm -rf "$work"
mkdir -p "$root/DEBIAN" "$docs"
printf 'Source: hkcache\n\nPackage: hkcache\nArchitecture: any\n' >"$work/debian/control"

HK_INSTALL_DESTDIR=$root HK_INSTALL_PREFIX=/usr HK_INSTALL_BINDIR=/usr/bin HK_INSTALL_LIBDIR=$libdir \
  HK_INSTALL_INCLUDEDIR=/usr/include HK_INSTALL_DATADIR=/usr/share HK_INSTALL_MANDIR=/usr/share/man \
  tools/install.sh install >/dev/null
programs=("$root/usr/bin/hkcache" "$root$libdir"/*.so."$version")
[[ ! -d $root/usr/lib/hkcache ]] || programs+=("$root"/usr/lib/hkcache/*.so)
strip --strip-unneeded -R .comment -R .note "${programs[@]}"
strip --strip-debug -D -R .comment "$root$libdir"/*.a
find "$root" -path '*/man/man?/*' -type f -exec gzip -9n {} +

cat LICENSE tools/deb/notices >"$docs/copyright"
gzip -9n >"$docs/changelog.gz" <<END
hkcache ($version) unstable; urgency=medium

  * Release $version.

 -- $maintainer  $(date -Ru -d "@$SOURCE_DATE_EPOCH")
END

cd "$root"
for name in libhkcache libhkcache-bench; do
  echo "$name ${version%%.*} hkcache (>= ${version%.*})"
done >DEBIAN/shlibs
echo 'activate-noawait ldconfig' >DEBIAN/triggers
find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums
libraries=$(cd "$work" && dpkg-shlibdeps -O -xhkcache "${programs[@]#"$work"/}")

# The library opens only the release of hiredis whose header it was compiled against.
hiredis=$(echo HIREDIS_SONAME | ${CC:-cc} -E -P -include hiredis/hiredis.h - | tail -n 1)

# The host backend runs a C compiler, and the static libraries link with the -dev packages.
cat >DEBIAN/control <<END
Package: hkcache
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size usr | cut -f1)
Depends: ${libraries#*=}, gcc | c-compiler, libc6-dev | libc-dev, liburcu-dev, libsodium-dev, libjansson-dev
Recommends: libdw1 | libdw1t64
Suggests: ocl-icd-libopencl1, libhiredis$hiredis, libssl3, libcurl4, pkgconf
Section: libdevel
Priority: optional
Description: cache and launcher of run-time compiled kernels
 hkcache compiles a CUDA, OpenCL or C kernel once, finds it again without a
 lock, and launches it with arguments that were checked against the code.
 .
 This package holds the libraries, their headers and the hkcache command.
END
package=$build/hkcache_${version}_$architecture.deb
dpkg-deb --root-owner-group --build . "$package" >/dev/null
echo "Built $package"
