# shellcheck shell=bash
# Sourced by the tests of the `hkcache` command's cache subcommands.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

hkcache=$HK_TEST_BUILD/bin/hkcache
out=$scratch/out err=$scratch/err
export TZ=UTC

# fresh: moves to an empty folder, whose subfolder `cache` is HKCACHE_DIR.
fresh() {
  cd "$(mktemp -d "$scratch/XXXXXX")" || return
  export HKCACHE_DIR=$PWD/cache
}

# exits STATUS ARGUMENT...: runs the command, and leaves its two streams in $out and $err.
exits() {
  local status=0
  "$hkcache" "${@:2}" >"$out" 2>"$err" || status=$?
  cat "$out" "$err"
  ((status == $1))
}

said() { grep -q -- "$1" "$out"; }
complained() { grep -q -- "$1" "$err"; }
# printed TEXT: the output is exactly that.
printed() { [[ $(<"$out") == "$1" ]]; }

# holds FILTER [JQ_ARGUMENT...]: the output is JSON of which the filter is true.
holds() {
  needs jq
  [[ $(jq "${@:2}" "$1" "$out") == true ]]
}

# Output that a terminal would act on, or that is not UTF-8, fails.
is_plain_text() {
  fails env LC_ALL=C grep -aP '[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80\xae' "$out" "$err"
  iconv -f UTF-8 -t UTF-8 "$out" "$err" >/dev/null
}
