#!/usr/bin/env bash
# Includes and calls point one way, as docs/internals/architecture.md lays out, and each public
# header stands alone.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

# The rules for includes and calls alike, in awk. Paths start below src/.
# shellcheck disable=SC2016 # the dollars are awk's
edge_rules='
  BEGIN {
    layers = "cache tree batch kernel module artifact store key source backends observe sync base"
    for (count = split(layers, names); count; count--) depth[names[count]] = count
  }
  function layer_of(path, parts) { split(path, parts, "/"); return parts[1] }
  function subfolder_of(path, layer, parts) {
    return split(path, parts, "/") > 2 && parts[1] == layer ? parts[2] : ""
  }
  function backend_of(path, name) { name = subfolder_of(path, "backends"); return name == "common" ? "" : name }
  function store_of(path) { return subfolder_of(path, "store") }

  # The rule that the file `from` breaks by using the file `to`, or "".
  function broken_rule(from, to) {
    if (depth[layer_of(to)] < depth[layer_of(from)]) return "it points up"
    if (layer_of(from) == "backends" && layer_of(to) !~ /^(backends|sync|base)$/)
      return "backends see only their own headers, sync and base"
    if (backend_of(to) && backend_of(to) != backend_of(from) && layer_of(from) != "cache" &&
        from != "backends/backend.c")
      return "only src/backends/backend.c and src/cache/ name a backend"
    if (store_of(to) && store_of(to) != store_of(from) && from != "store/stores.c" &&
        !(store_of(to) == "shared" && store_of(from)))
      return "only src/store/stores.c names a kind of store"
    return ""
  }'

# source_breaches ROOT: prints each line of that tree which breaks a rule.
source_breaches() (
  cd "$1"
  # shellcheck disable=SC2016 # the dollars are awk's
  find src include -name '*.[ch]' -print0 | sort -z | xargs -0 awk "$edge_rules"'
    function breach(rule) { printf "%s:%d: %s: %s\n", FILENAME, FNR, rule, $0 }
    function vendor_of(header) {
      return header ~ /^CL\// ? "opencl" : header ~ /^(cuda|nvrtc|nvJitLink)[^\/]*\.h$/ ? "cuda" : ""
    }
    FNR == 1 {
      is_public = FILENAME ~ /^include\//
      path = substr(FILENAME, length("src/") + 1)
      layer = layer_of(path)
      backend = backend_of(path)
      if (!is_public && layer != "python" && !(layer in depth)) breach("its folder is no layer")
    }
    layer == "python" {
      if (/^[ \t]*#[ \t]*include *["<](\.\.|[a-z]+\/)/ && !/<hkcache\// &&
          !(subfolder_of(path, "python") && /"\.\.\/[a-z_]+\.h"/))
        breach("the Python package uses only the public headers")
      next
    }
    match($0, /hk_backend_(host|cuda|opencl)/) && layer != "cache" &&
      path !~ /^backends\/backend\.[ch]$/ && substr($0, RSTART, RLENGTH) != "hk_backend_" backend {
      breach("only src/backends/backend.c and src/cache/ name a backend")
    }
    # Comments and strings may mention these. The two files define public functions that take them.
    !is_public && path !~ /^cache\/(ffi|open)\.c$/ && !/^[ \t]*(\/\*|\* )/ {
      code = " " $0
      gsub(/"[^"]*"|\/\*.*/, "", code)
      if (backend != "cuda" && code ~ /[^A-Za-z0-9_](CU[a-z]|nvrtc[A-Z]|hk_cuda_|HK_EXTENSION_CUDA|hkcache\/cuda\.h)/ ||
          backend != "opencl" && code ~ /[^A-Za-z0-9_](_?cl_[a-z]|hk_opencl_|HK_EXTENSION_OPENCL|hkcache\/opencl\.h)/)
        breach("only its backend names a vendor type")
    }
    /^[ \t]*#[ \t]*include/ {
      is_quoted = match($0, /["<][^">]*/) && substr($0, RSTART, 1) == "\""
      header = substr($0, RSTART + 1, RLENGTH - 1)
      is_private = layer_of(header) in depth
      if (is_public) {
        if (is_quoted || is_private) breach("a public header includes a private one")
        else if (header ~ /^urcu/) breach("a public header includes liburcu")
        else if (vendor_of(header)) breach("a public header includes a vendor header")
      } else if (header ~ /\.\./ || is_quoted && !is_private) {
        breach("name the header from src/")
      } else if (header ~ /^urcu/ && path != "sync/rcu.h") {
        breach("only src/sync/rcu.h includes liburcu")
      } else if (vendor_of(header) && vendor_of(header) != backend) {
        breach("only its backend includes a vendor header")
      } else if (header ~ /^hiredis/ && store_of(path) != "redis") {
        breach("only src/store/redis/ includes hiredis")
      } else if (is_private && broken_rule(path, header)) {
        breach(broken_rule(path, header))
      }
    }'
)

# symbol_breaches ROOT OBJECTS: prints each symbol that an object needs against a rule. This finds
# the calls that includes hide, such as one of a function that a lower header declares.
symbol_breaches() (
  local source objects=()
  while read -r source; do
    [[ ! -e $2/${source%.c}.o ]] || objects+=("${source%.c}.o")
  done < <(cd "$1" && find src -name '*.c' ! -name main.c) # a main.c is a program of its own
  cd "$2"
  nm --extern-only --print-file-name --portability "${objects[@]}" >"$scratch/symbols" || return
  # shellcheck disable=SC2016 # the dollars are awk's
  awk "$edge_rules"'
    { path = substr($1, length("src/") + 1); sub(/\.o:$/, ".c", path) }
    NR == FNR { if ($3 !~ /^[Uwv]$/) owner[$2] = path; next }
    $3 ~ /^[Uwv]$/ && $2 in owner && broken_rule(path, owner[$2]) {
      printf "src/%s: %s: %s of src/%s\n", path, broken_rule(path, owner[$2]), $2, owner[$2]
    }' "$scratch/symbols" "$scratch/symbols"
)

includes_point_one_way() {
  local found
  found=$(source_breaches .)
  [[ -z $found ]]
}

calls_point_one_way() {
  local found
  found=$(symbol_breaches . "$HK_TEST_BUILD/obj")
  [[ -z $found ]]
}

# A row is a caller, the file that it calls without any include, and the rule that this breaks.
each_rule_for_calls_bites() {
  local caller callee rule found
  while IFS='|' read -r caller callee rule; do
    rm -rf "$scratch/tree"
    mkdir -p "$scratch"/tree/src/{"${caller%/*}","${callee%/*}"}
    cd "$scratch/tree" || return
    echo 'int f(void); int g(void) { return f(); }' >"src/$caller.c"
    echo 'int f(void) { return 0; }' >"src/$callee.c"
    cc -c "src/$caller.c" -o "src/$caller.o"
    cc -c "src/$callee.c" -o "src/$callee.o"
    found=$(symbol_breaches . .)
    cd ..
    [[ -z $rule && -z $found || -n $rule && $found == "src/$caller.c: "*"$rule"*": f of src/$callee.c" ]]
  done <<'EOF'
kernel/a|module/b|
backends/backend|backends/cuda/b|
store/stores|store/redis/b|
store/redis/a|store/shared/b|
kernel/a|batch/b|points up
backends/host/a|observe/b|own headers, sync and base
module/a|backends/cuda/b|name a backend
artifact/a|store/dir/b|kind of store
store/shared/a|store/redis/b|kind of store
EOF
}

each_rule_for_sources_bites() {
  local file line rule
  while IFS='|' read -r file line rule; do
    rm -rf "$scratch/tree"
    mkdir -p "$scratch/tree"/{src,include,"${file%/*}"}
    echo "$line" >"$scratch/tree/$file"
    [[ $(source_breaches "$scratch/tree") == "$file:1: "*"$rule"* ]]
  done <<'EOF'
src/sync/table.c|#include "kernel/def.h"|points up
src/store/redis/a.c|#  include <artifact/tiers.h>|points up
src/sync/table.c|#include "base/../kernel/def.h"|from src/
src/module/a.c|#include "module.h"|from src/
src/extra/a.c|int a;|no layer
src/python/a.c|#include "base/error.h"|only the public headers
src/python/triton/a.c|#include "../../base/error.h"|only the public headers
src/backends/cuda/a.c|#include "observe/profile/clock.h"|own headers, sync and base
src/backends/cuda/a.c|#include "backends/host/b.h"|name a backend
src/backends/common/toolchain_info.c|#include "backends/host/b.h"|name a backend
src/kernel/a.c|#include "backends/cuda/device.h"|name a backend
src/module/a.c|  if (backend == &hk_backend_cuda)|name a backend
src/batch/a.c|#include <cuda.h>|only its backend
src/batch/a.c|#include <hkcache/opencl.h>|vendor type
src/kernel/a.c|const hk_cuda_cluster *cluster;|vendor type
src/backends/common/a.h|  struct _cl_event *event;|vendor type
src/backends/opencl/a.c|CUstream stream;|vendor type
src/artifact/a.c|#include "store/dir/directory.h"|kind of store
src/cache/a.c|#include "store/shared/remote.h"|kind of store
src/store/shared/a.c|#include "store/redis/redis.h"|kind of store
src/store/shared/a.c|#include <hiredis/hiredis.h>|includes hiredis
src/kernel/a.c|#include <urcu/urcu-bp.h>|liburcu
include/hkcache/hk.h|#include "base/error.h"|a private one
include/hkcache/hk.h|#include <urcu/urcu-bp.h>|liburcu
include/hkcache/hk.h|#include <CL/cl.h>|vendor header
EOF
}

# each_header_stands_alone COMPILER LANGUAGE STANDARD
each_header_stands_alone() {
  needs "$1"
  for header in include/hkcache/*.h; do
    printf '#include <%s>\nint not_empty;\n' "${header#include/}" |
      "$1" -x "$2" -std="$3" -Wall -Wextra -Wpedantic -Werror -fsyntax-only -Iinclude -
  done
}

check includes_point_one_way
check calls_point_one_way
check each_rule_for_sources_bites
check each_rule_for_calls_bites
check each_header_stands_alone gcc c c11
check each_header_stands_alone clang c c11
check each_header_stands_alone g++ c++ c++17
check each_header_stands_alone clang++ c++ c++17
