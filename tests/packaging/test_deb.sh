#!/usr/bin/env bash
# make deb. dpkg installs the package into a folder of its own, so the system stays as it is.
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

package=$HK_TEST_BUILD/hkcache_${version}_$(dpkg --print-architecture).deb
root=$scratch/root
libdir=$root/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)

private_dpkg() {
  PATH=$PATH:/usr/sbin:/sbin dpkg --root="$root" --log=/dev/null --force-not-root --force-depends "$@"
}

the_package_declares_what_it_needs() {
  rm -f "$package"
  make_built deb
  dpkg-deb --field "$package" Depends | grep 'libc6 (>=.*libsodium[0-9].*liburcu[0-9]'
  apt-get --simulate install "$package"
  dpkg-deb --info "$package" triggers | grep -x 'activate-noawait ldconfig'
  fails grep -v ' root/root ' < <(dpkg-deb --contents "$package")
}

dpkg_installs_it() {
  mkdir -p "$root/var/lib/dpkg"
  private_dpkg --install "$package"
  (cd "$root" && diff <(find usr -type f -exec md5sum {} + | sort) <(sort var/lib/dpkg/info/hkcache.md5sums))
  grep -q 'MIT License' "$root/usr/share/doc/hkcache/copyright"
  [[ $("$root/usr/bin/hkcache" --version) == "hkcache $version" ]]
  probes_work "$root/usr/bin/hkcache"
}

pkg_config_gives() {
  PKG_CONFIG_SYSROOT_DIR=$root through_pkg_config "$1" "$libdir"
}

# As on Debian, where CMake may come by /lib.
find_package_works_through_a_linked_lib() {
  ln -s usr/lib "$root/lib"
  through_cmake "$project/build" -Dhkcache_DIR="$root${libdir#"$root/usr"}/cmake/hkcache"
}

dpkg_removes_it() {
  private_dpkg --purge hkcache
  [[ ! -e $root/usr ]]
}

lintian_finds_no_error() {
  needs lintian
  lintian --fail-on error "$package"
}

check the_package_declares_what_it_needs
check dpkg_installs_it
check pkg_config_gives shared
check pkg_config_gives static
check find_package_works_through_a_linked_lib
check dpkg_removes_it
check lintian_finds_no_error
