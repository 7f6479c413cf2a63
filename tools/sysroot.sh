#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of the libraries that hkcache and its tests link into a folder. It
# reads apt's sources, but needs no root and changes nothing outside that folder.
# Usage: tools/sysroot.sh FOLDER
set -euo pipefail

folder=$(realpath -m "${1:?usage: tools/sysroot.sh FOLDER}")
wanted=(liburcu-dev libsodium-dev libjansson-dev libcmocka-dev libxxhash-dev libhiredis-dev)
# hkcache opens these libraries at run time, so the build needs only their headers.
headers=(libssl-dev libcurl4-openssl-dev)
[[ -f $folder/unpacked && $(<"$folder/unpacked") == "${wanted[*]} ${headers[*]}" ]] && exit

work=$folder/apt
mkdir -p "$work"/{lists,archives}/partial
trap 'rm -rf "$work"' EXIT
: >"$work/status"
apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
  -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$work/lists"
  -o "Dir::State::status=$work/status" -o "Dir::Cache=$work" -o Dir::Cache::pkgcache=cache.bin)
# Without this, apt would run the system's hooks, which tend the system's own lists.
printf '#clear %s;\n' APT::Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} >"$work/apt.conf"
apt+=(-c "$work/apt.conf")

# One broken source of packages fails the update, although the others serve.
apt-get "${apt[@]}" update || true
# Each -dev package names its library's. The C library comes with the cross compiler.
mapfile -t libraries < <(apt-cache "${apt[@]}" depends --important "${wanted[@]}" |
  awk '$1 == "Depends:" && $2 ~ /^lib/ && $2 !~ /^libc6/ { print $2 }')
(cd "$work" && apt-get "${apt[@]}" download "${wanted[@]}" "${headers[@]}" "${libraries[@]}")
for package in "$work"/*.deb; do
  dpkg-deb --extract "$package" "$folder"
done
# That copy of the C library lacks iconv's converters.
(cd "$work" && apt-get "${apt[@]}" download libc6 && dpkg-deb --extract libc6_*.deb libc6)
rm -rf "$folder/gconv"
mv "$work/libc6/usr/lib/aarch64-linux-gnu/gconv" "$folder/gconv"
find "$folder" -type l -lname '/*' | while read -r link; do
  ln -sfr "$folder$(readlink "$link")" "$link"
done
echo "${wanted[*]} ${headers[*]}" >"$folder/unpacked"
