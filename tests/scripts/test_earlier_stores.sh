#!/usr/bin/env bash
# The command opens whole stores as releases wrote them. tests/fixtures/README.md says how each was made.
# shellcheck source=tests/support/command.sh
source tests/support/command.sh

fixtures=$PWD/tests/fixtures

# A checkout's files may be writable by others, and such a directory is refused.
copy_the_directory_of_1_0() {
  fresh
  cp -r "$fixtures/directory-1.0" cache
  chmod -R go= cache
}

a_directory_of_1_0_opens_whole() {
  copy_the_directory_of_1_0
  exits 0 verify
  said '1 sound$'
  exits 0 show value
  said '^flags  *-DBASE=40$'
  said '^  value(int \*)$'
  exits 0 extract -o files value
  [[ $(cat files/*.c) == 'void value(int *out) { *out = BASE + 2; }' ]]
  readelf -W --dyn-syms files/*.so | grep ' FUNC .* value$'
}

a_directory_of_1_0_takes_new_entries_and_is_pruned() {
  copy_the_directory_of_1_0
  find cache -name '*.hk' -exec touch -d '2 days ago' {} +
  echo 'void other(void) {}' >other.c
  exits 0 compile other.c
  exits 0 verify
  said '2 sound$'
  exits 0 prune --older-than 1d
  exits 0 list
  said ' other '
  fails said ' value '
}

a_stripped_bundle_of_1_1_opens_whole() {
  exits 0 verify "$fixtures/stripped-1.1.hkb"
  said '1 sound$'
  exits 0 show --json --bundle "$fixtures/stripped-1.1.hkb" move
  holds '.stripped and .kernels == ["move", "stop"] and .source_bytes == 0 and .object_bytes == 15280'
  holds '[.signatures[].parameters[].type] == ["struct body *", "struct body *"]'
  holds '[.dependencies[] | [.name, .how]] == [["body.h", "beside"], ["body.h", "anywhere"], ["", "alias"]]'
}

check a_directory_of_1_0_opens_whole
check a_directory_of_1_0_takes_new_entries_and_is_pruned
check a_stripped_bundle_of_1_1_opens_whole
