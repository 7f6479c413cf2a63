#!/usr/bin/env bash
# Generators that share a key never get each other's output, and a Python one never holds up exit.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

cat >"$scratch/run.h" <<'END'
#include <hkcache/hk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Prints the kernel's result, and a star if the generator ran. */
static void run(hk_generate_fn *generate, void *user) {
  hk_source source;
  memset(&source, 0, sizeof source);
  source.struct_size = sizeof source;
  source.key = "key";
  source.key_size = 3;
  source.generate = generate;
  source.user = user;
  source.generator_version = getenv("GENERATOR");
  hk_entry entry = {"k", NULL, HK_PARAMS_INFERRED, NULL};
  hk_target *target;
  hk_def *def;
  int result, *out = &result;
  void *args[] = {&out};
  uint64_t before = hk_cache_stat(NULL, HK_STAT_GENERATED);
  if (hk_target_open(NULL, "host", &target) || hk_def_create(&source, &entry, 1, &def) ||
      hk_launch(hk_cached_lookup(def, target, NULL), NULL, args))
    exit(puts(hk_last_error()));
  printf("%d%s ", result, hk_cache_stat(NULL, HK_STAT_GENERATED) > before ? "*" : "");
  hk_def_release(def);
}
END

# The text is writable, so two builds differ in their data alone.
cat >"$scratch/generator.c" <<'END'
#include <hkcache/hk.h>
static char text[] = "void k(int *x) { *x = " VALUE "; }";
hk_status generate(void *user, hk_target *target, const hk_options *options, hk_output *output) {
  return hk_output_code(output, HK_FORMAT_SOURCE, text, 0);
}
END

cat >"$scratch/main.c" <<'END'
#include "run.h"
hk_generate_fn generate;
int main(int argc, char **argv) {
  if (argc > 2 && rename(argv[1], argv[2]))
    return 1;
  run(generate, NULL);
}
END

new_directory() {
  HKCACHE_DIR=$(mktemp -d -p "$scratch")
  export HKCACHE_DIR
}

build_two() {
  local value
  for value in 1 2; do
    link_program "$scratch/$value" "$scratch"/{main,generator}.c -DVALUE="\"$value\"" "$@"
  done
}

builds_differ() {
  new_directory
  build_two "$@"
  cp "$scratch/1" "$scratch/copy"
  [[ $("$scratch/1" && "$scratch/2" && "$scratch/copy" && "$scratch/2") == '1* 2* 1 2 ' ]]
}

a_version_outlives_a_build() {
  new_directory
  build_two
  [[ $(GENERATOR=a "$scratch/1" && GENERATOR=a "$scratch/2" && GENERATOR=b "$scratch/2") == '1* 1 2* ' ]]
  GENERATOR='' fails "$scratch/1" >"$scratch/out"
  grep -q 'generator_version. is empty' "$scratch/out"
}

# The second run replaces the library's file under itself, so it must store nothing for the new one.
library_builds_differ() {
  new_directory
  cc -Iinclude -shared -fPIC -Wl,--build-id=none "$scratch/generator.c" -DVALUE='"1"' -o "$scratch/libg.so"
  cc -Iinclude -shared -fPIC -Wl,--build-id=none "$scratch/generator.c" -DVALUE='"2"' -o "$scratch/next.so"
  link_program "$scratch/user" "$scratch"/{main.c,libg.so} "$@"
  [[ $("$scratch/user" && "$scratch/user" "$scratch"/{next,libg}.so && "$scratch/user") == '1* 1* 2* ' ]]
}

trampolines_are_seen_through() {
  needs c++
  if grep -q -- -fsanitize= "$HK_TEST_BUILD/flags"; then exit 77; fi
  new_directory
  cat >"$scratch/trampolines.cpp" <<'END'
#include <functional>
#include "run.h"
#define TEXT(n) "void k(int *x) { *x = " #n "; }"
#define GENERATOR(text) [](void *user, hk_target *, const hk_options *, hk_output *output) { \
  return hk_output_code(output, HK_FORMAT_SOURCE, text, 0); }
using maker = std::function<const char *()>;
static const char *three() { return TEXT(3); }
static const char *four() { return TEXT(4); }
struct five { virtual const char *text() { return TEXT(5); } };
struct six : five { const char *text() override { return TEXT(6); } };
int main() {
  for (maker m : {maker([] { return TEXT(1); }), maker([] { return TEXT(2); }), maker(three), maker(four)})
    run(GENERATOR((*(maker *)user)()), &m);
  for (auto function : {three, four})
    run(GENERATOR(((const char *(*)())user)()), (void *)function);
  for (five *object : {new five, (five *)new six})
    run(GENERATOR(((five *)user)->text()), object);
}
END
  link_program "$scratch/trampolines" "$scratch/trampolines.cpp" -lstdc++
  [[ $("$scratch/trampolines") == '1* 2* 3* 4* 3* 4* 5* 6* ' ]]
  [[ $("$scratch/trampolines") == '1 2 3 4 3 4 5 6 ' ]]
}

python_with() {
  needs python3
  if grep -q -- -fsanitize= "$HK_TEST_BUILD/flags"; then exit 77; fi
  PYTHONPATH=tests/python timeout 60 python3 -B - "$HK_TEST_BUILD/lib/libhkcache.so"
}

python_functions_share_only_under_a_version() {
  new_directory
  python_with <<'END'
from ctypes import *
from generators import define, hk, target

def run(value, version=None):
    definition = define(lambda: b"void k(int *x) { *x = %d; }" % value, version)
    kernel, result = c_void_p(), c_int()
    assert hk.hk_lookup(definition, target, None, byref(kernel)) == 0
    assert hk.hk_launch(kernel, None, (c_void_p * 1)(addressof(out := pointer(result)))) == 0
    hk.hk_def_release(definition)
    return result.value

assert [run(1), run(2), run(1), run(3, b"a"), run(4, b"a"), run(4, b"b")] == [1, 2, 1, 3, 3, 4]
assert hk.hk_cache_stat(None, 17) == 5  # HK_STAT_GENERATED
END
}

# Python ends the worker's thread when the callback next wants the interpreter.
python_exits_during_a_generator() {
  python_with <<END
import ctypes, threading, time
from generators import define, hk, target
began = threading.Event()

def generate():
    began.set()
    while True:
        time.sleep($1)

definition = define(generate)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
hk.hk_lookup_nowait(definition, target, None, ctypes.byref(ctypes.c_void_p()))
assert began.wait(30)
END
}

check builds_differ -Wl,--build-id
check builds_differ -Wl,--build-id=none
check builds_differ -fno-pie -no-pie
check a_version_outlives_a_build
check library_builds_differ
check library_builds_differ -fno-pie -no-pie
check trampolines_are_seen_through
check python_functions_share_only_under_a_version
check python_exits_during_a_generator 0.001
check python_exits_during_a_generator 1000
