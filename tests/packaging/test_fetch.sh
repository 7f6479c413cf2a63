#!/usr/bin/env bash
# CMake's FetchContent, from a repository that holds the working tree as it is now.
# shellcheck source=tests/packaging/routes.sh
source tests/packaging/routes.sh

repository="$scratch/a repository"
build="$project/a build"

the_working_tree_is_committed() {
  git init -q -b main "$repository"
  git ls-files -z --cached --others --exclude-standard |
    tar -c --null --ignore-failed-read -T - | tar -x -C "$repository"
  git -C "$repository" add -A
  git -C "$repository" -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false \
    commit -qm 'The working tree'
}

fetches_and_builds_with() {
  through_cmake "$build" -G "$1" -DREPOSITORY="file://$repository" -DCMAKE_C_FLAGS='-O0 -g0' \
    -DHKCACHE_MAKE_OPTIONS='CUDA=0;OPENCL=0'
  [[ -z $(git -C "$build/_deps/hkcache-src" status --porcelain --ignored) ]]
}

only_an_edit_causes_a_rebuild() {
  touch "$scratch/built"
  cmake --build "$build"
  [[ ! $build/c-static -nt $scratch/built ]]
  sed -i 's/HK_VERSION_STRING/"edited"/' "$build/_deps/hkcache-src/src/base/version.c"
  cmake --build "$build"
  "$build/c-static" | grep edited
  "$build/c" | grep edited
}

check the_working_tree_is_committed
check fetches_and_builds_with Ninja
check only_an_edit_causes_a_rebuild
rm -rf "$build"
check fetches_and_builds_with 'Unix Makefiles'
check only_an_edit_causes_a_rebuild
