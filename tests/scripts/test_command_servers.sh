#!/usr/bin/env bash
# `hkcache push`, `pull` and `doctor` over TLS and on a bucket.
# shellcheck source=tests/support/command.sh
source tests/support/command.sh

# The drivers are not what is tested here, and would take most of doctor's time.
export OCL_ICD_VENDORS=$scratch/no-vendors CUDA_VISIBLE_DEVICES=''
mkdir -p "$OCL_ICD_VENDORS" "$scratch/data/kernels"
unset "${!AWS_@}"
export AWS_SHARED_CREDENTIALS_FILE=$scratch/credentials AWS_CONFIG_FILE=/dev/null
export HKCACHE_REMOTE_KEY=000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f
export HKCACHE_REMOTE_CA=$scratch/public.crt HKCACHE_REMOTE_TIMEOUT=60
printf '[default]\r\naws_access_key_id = tester\r\naws_secret_access_key = hunter2hunter2\r\n' \
  >"$AWS_SHARED_CREDENTIALS_FILE"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server \
  -addext subjectAltName=IP:127.0.0.1 -keyout "$scratch/private.key" -out "$HKCACHE_REMOTE_CA" 2>/dev/null

servers=()
trap '((!${#servers[@]})) || { kill -KILL "${servers[@]}" && wait; } 2>/dev/null; rm -rf "$scratch"' EXIT

# Debian's redis-server is a link to redis-check-rdb, which acts by the name that it is given.
become_redis() {
  exec -a redis-server "$redis" --bind 127.0.0.1 --port 0 --tls-port "$1" --dir "$scratch" --save '' \
    --requirepass hunter2 --tls-auth-clients no --tls-cert-file "$HKCACHE_REMOTE_CA" \
    --tls-key-file "$scratch/private.key"
}

become_minio() {
  exec env -i HOME="$scratch" MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=hunter2hunter2 MINIO_UPDATE=off \
    MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off MINIO_CI_CD=on \
    "$minio" server --address "127.0.0.1:$1" --certs-dir "$scratch" "$scratch/data"
}

# start FUNCTION WORDS: sets `port` once the server has logged the words. A port may be taken.
start() {
  for _ in {1..5}; do
    port=$((10000 + RANDOM % 20000))
    : >"$scratch/$1.log"
    "$1" "$port" >>"$scratch/$1.log" 2>&1 &
    for _ in {1..1200}; do
      grep -q "$2" "$scratch/$1.log" && servers+=($!) && return
      kill -0 $! 2>/dev/null || continue 2
      sleep 0.05
    done
    kill -KILL $!
  done
  port=1 # so that its tests fail
}

declare -A urls
if [[ -e $HKCACHE_REMOTE_CA ]]; then
  if redis=$(command -v "${HK_TEST_REDIS:-redis-server}" || command -v redis-check-rdb); then
    start become_redis 'Ready to accept'
    urls[rediss]=rediss://:hunter2@127.0.0.1:$port
  fi
  if minio=$(command -v "${HK_TEST_MINIO:-minio}"); then
    start become_minio 'API: '
    urls[s3]=s3://kernels/team
    export AWS_ENDPOINT_URL=https://127.0.0.1:$port
  fi
fi

keeps_secrets() { fails grep -e hunter -e "${HKCACHE_REMOTE_KEY:8:16}" "$out" "$err"; }

# begin KIND
begin() {
  [[ -n ${urls[$1]:-} ]] || exit 77
  fresh
  export HKCACHE_REMOTE=${urls[$1]}
  "$hkcache" pull --dir none 2>"$err" || if complained 'is not found'; then exit 77; fi
}

# doctor_names WORDS
doctor_names() {
  exits 1 doctor
  said "^problem *server .*$1"
  keeps_secrets
  is_plain_text
}

the_library_links_neither_libssl_nor_libcurl() {
  ldd "$HK_TEST_BUILD/lib/libhkcache.so" "$hkcache" >"$out"
  said libsodium
  fails said 'libssl\|libcrypto\|libcurl'
}

push_pull_and_doctor_work() {
  begin "$1"
  echo 'void one(void) {}' >one.c
  HKCACHE_REMOTE='' exits 0 compile one.c
  exits 0 push
  said 'pushed 1 entry'
  exits 0 push
  said '1 already there'
  exits 0 pull --dir copy
  diff <(cd cache && cksum ./*/*.hk) <(cd copy && cksum ./*/*.hk)
  HKCACHE_REMOTE_KEY=f${HKCACHE_REMOTE_KEY:1} exits 1 pull --dir other
  complained 'tag is wrong'
  exits 0 doctor
  said '^ok *key .*fits the 1 entry'
  said '^ok *server .*grants leases'
  said '^ok *server .*\(it is [RV]\|bucket is at https://127.0.0.1:.*by path\)'
  keeps_secrets
}

doctor_names_a_bad_certificate() {
  begin "$1"
  HKCACHE_REMOTE_CA='' doctor_names 'certificate is not trusted.*remote_ca'
  HKCACHE_REMOTE_CA=$'\e[2J' doctor_names 'remote_ca.*No such file'
}

doctor_names_a_bad_login() {
  begin rediss
  HKCACHE_REMOTE=${HKCACHE_REMOTE/hunter2/hunter3} doctor_names 'refuses the login'
}

doctor_names_bad_credentials_and_buckets() {
  begin s3
  AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=hunter3 doctor_names 'check AWS_SECRET_ACCESS_KEY'
  HKCACHE_REMOTE=s3://absent doctor_names 'no such bucket'
  printf '[default]\nsso_session = work\n' >config
  export AWS_SHARED_CREDENTIALS_FILE=absent AWS_CONFIG_FILE=config
  doctor_names 'no credentials'
  said '^note *server .*export-credentials'
  mkdir cache
  exits 2 push
  complained 'uploads need credentials'
}

check the_library_links_neither_libssl_nor_libcurl
for kind in rediss s3; do
  check push_pull_and_doctor_work "$kind"
  check doctor_names_a_bad_certificate "$kind"
done
check doctor_names_a_bad_login
check doctor_names_bad_credentials_and_buckets
