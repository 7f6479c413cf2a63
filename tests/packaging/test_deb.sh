#!/usr/bin/env bash
# make deb. dpkg installs the packages into a folder of its own, so the system stays as it is.
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

names=(libhkcache{,-bench}"${version%%.*}" hkcache)
packages=()
for name in "${names[@]}"; do
  packages+=("$HK_TEST_BUILD/${name}_${version}_$(dpkg --print-architecture).deb")
done
root=$scratch/root
libdir=$root/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)

private_dpkg() {
  PATH=$PATH:/usr/sbin:/sbin dpkg --root="$root" --log=/dev/null --force-not-root --force-depends "$@"
}

the_packages_declare_what_they_need() {
  local package
  rm -f "${packages[@]}"
  make_built deb
  dpkg-deb --field "${packages[0]}" Depends | grep 'libc6 (>=.*libsodium[0-9].*liburcu[0-9]'
  dpkg-deb --info "${packages[0]}" symbols | grep -x ' hk_launch@HKCACHE_1.0 1.0'
  dpkg-deb --field "${packages[2]}" Depends | grep -F "${names[0]} (= $version), ${names[1]} (= $version)"
  apt-get --simulate install "${packages[@]}"
  for package in "${packages[@]::2}"; do
    dpkg-deb --info "$package" triggers | grep -x 'activate-noawait ldconfig'
  done
  for package in "${packages[@]}"; do
    fails grep -v ' root/root ' < <(dpkg-deb --contents "$package")
  done
}

dpkg_installs_them() {
  mkdir -p "$root/var/lib/dpkg"
  private_dpkg --install "${packages[@]}"
  (cd "$root" && diff <(find usr -type f -exec md5sum {} + | sort) <(sort var/lib/dpkg/info/*.md5sums))
  diff -r include/hkcache "$root/usr/include/hkcache"
  zcmp CHANGELOG.md "$root/usr/share/doc/hkcache/CHANGELOG.md.gz"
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

dpkg_removes_them() {
  private_dpkg --purge "${names[@]}"
  [[ ! -e $root/usr ]]
}

lintian_finds_no_error_or_warning() {
  needs lintian
  lintian --fail-on error,warning "${packages[@]}"
}

check the_packages_declare_what_they_need
check dpkg_installs_them
check pkg_config_gives shared
check pkg_config_gives static
check find_package_works_through_a_linked_lib
check dpkg_removes_them
check lintian_finds_no_error_or_warning
