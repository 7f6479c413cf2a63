#!/usr/bin/env bash
# Adds hiredis and redis-server to a pack for a GPU machine, if they are installed here.
# Usage: tools/pack-redis.sh PACK
set -euo pipefail

pack=${1:?usage: tools/pack-redis.sh PACK}
hiredis=$(PATH=$PATH:/sbin ldconfig -p | awk '$1 ~ /^libhiredis\.so\./ { print $NF }' | sed -n 1p)
# Debian's redis-server is a link to redis-check-rdb, which acts by the name that it is given.
if ! server=$(command -v redis-server || command -v redis-check-rdb) || [[ -z $hiredis ]]; then
  echo "No redis-server or hiredis: the remote benchmarks will be skipped. Try 'make deps NEEDS=bench'."
  exit 0
fi

cp -L "$hiredis" "$pack/deps/"
# Its libraries stay out of deps, where compilers and drivers would find them too.
mkdir -p "$pack/redis/lib"
cp -L "$server" "$pack/redis/lib/redis-server"
ldd "$server" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' |
  { grep -Ev '/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so' || true; } |
  xargs -r cp -L -t "$pack/redis/lib"
cat >"$pack/redis/redis-server" <<'END'
#!/bin/sh
lib=$(dirname "$0")/lib
LD_LIBRARY_PATH=$lib exec "$lib/redis-server" "$@"
END
chmod +x "$pack/redis/redis-server"
