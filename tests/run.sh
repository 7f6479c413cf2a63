#!/usr/bin/env bash
# Runs the tests that `make tests` built, and adds up their results.
# Usage: tests/run.sh BUILD [PATTERN]    PATTERN picks tests by label, as `grep -E` would.
# With HK_TEST_LIST set, it only prints what it would run: a label, a tab and a path on each line.
# HK_TEST_JOBS programs run at once: by default, one for each processor. Each may take
# HK_TEST_TIMEOUT seconds. HK_TEST_SCRIPTS names another folder of scripts than tests/scripts.
# HK_TEST_EXCEPT is a pattern for labels to leave out.
# HK_TEST_POCL_CACHE names a folder for PoCL's own cache, so that a second run builds less.
set -uo pipefail

cd "$(dirname "$0")/.." || exit 2
HK_TEST_BUILD=$(realpath -m "${1:?usage: tests/run.sh BUILD [PATTERN]}") || exit 2
export HK_TEST_BUILD
pattern=${2:-.} except=${HK_TEST_EXCEPT:-^$}
unset HK_TEST_EXCEPT
programs=$HK_TEST_BUILD/tests
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The caller's settings and the drivers' own caches stay out of the tests.
unset "${!HKCACHE_@}"
export POCL_CACHE_DIR=${HK_TEST_POCL_CACHE:-$scratch/pocl} CUDA_CACHE_PATH=$scratch/cuda
export PYTHONPATH=$HK_TEST_BUILD/python${PYTHONPATH:+:$PYTHONPATH}
# Up to gcc 13, the leak checker guesses the bounds of a dlopened library's thread-locals from their
# address, and now and then crashes at exit on a wrong guess. It finds them without the guess too.
export ASAN_OPTIONS=intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
export LSAN_OPTIONS=suppressions=$PWD/tests/support/leaks.supp:print_suppressions=0
export TSAN_OPTIONS=suppressions=$PWD/tests/support/races.supp

# judge NUMBER LABEL COMMAND...: the command prints cmocka's lines, one for each test.
judge() {
  local log=$scratch/$1.log label=$2 code ok bad skips start=$SECONDS
  timeout "${HK_TEST_TIMEOUT:-600}" "${@:3}" >"$log" 2>&1 </dev/null
  code=$?
  ok=$(grep -ac '^\[       OK \]' "$log")
  bad=$(grep -a '^\[  FAILED  \] [^0-9]' "$log" | sort -u | wc -l)
  skips=$(grep -a '^\[  SKIPPED \] [^0-9]' "$log" | sort -u | wc -l)
  if ((bad == 0 && (code != 0 || ok + skips == 0))); then
    bad=1
    echo "exit status $code" >>"$log"
  fi
  {
    ((bad == 0)) || grep -av '^\[       OK \]' "$log"
    printf '%-44s %3d ok %3d failed %3d skipped %4d s\n' "$label" "$ok" "$bad" "$skips" $((SECONDS - start))
  } >"$log.report"
  cat "$log.report"
  echo "$ok $bad $skips" >"$scratch/$1.counts"
}

# run LABEL COMMAND...: starts it as soon as a processor is free.
started=0
run() {
  [[ $1 =~ $pattern && ! $1 =~ $except ]] || return 0
  if [[ -n ${HK_TEST_LIST:-} ]]; then
    printf '%s\t%s\n' "$1" "${!#}"
    return
  fi
  while (($(jobs -rp | wc -l) >= ${HK_TEST_JOBS:-$(nproc)})); do wait -n; done
  ((++started))
  judge "$started" "$@" &
}

# A build leaves out the programs of a backend that it lacks.
is_built() {
  [[ -n ${HK_TEST_LIST:-} || -e $1 ]]
}

# run_folder FOLDER VARIANT [NAME=VALUE...] [LAUNCHER]: every test program of a folder, run so.
run_folder() {
  local folder=$1 variant=$2 source program
  shift 2
  for source in "tests/$folder"/test_*.{c,cpp}; do
    [[ -e $source ]] || continue
    program=$programs/$folder/${source##*/}
    program=${program%.*}
    is_built "$program" && run "$folder/${program##*/}${variant:+ [$variant]}" env "$@" "$program"
  done
}

# A target that this machine is known to have must open; any other is skipped when it does not.
opencl=(HK_TEST_TARGET="${HK_TEST_OPENCL:-opencl}")
! grep -qs HK_WITH_OPENCL=0 "$HK_TEST_BUILD/flags" && compgen -G '/etc/OpenCL/vendors/pocl*.icd' >/dev/null &&
  opencl+=(HK_TEST_REQUIRED=1)
# PoCL's LLVM replaces a thread's signal stack, which AddressSanitizer then fails to unmap.
opencl+=(ASAN_OPTIONS="use_sigaltstack=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}")
# Tests that race with a build need it to take its full time, so they share no earlier run's cache.
slow_opencl=("${opencl[@]}" POCL_CACHE_DIR="$scratch/pocl")
# These keep a spare context open, to save time. The others also cover closing the driver's last one.
warm_opencl=("${opencl[@]}" HK_TEST_KEEP_WARM=1)
gpu=(HK_TEST_TARGET=cuda)
[[ -n ${HK_TEST_GPU:-} ]] && gpu+=(HK_TEST_REQUIRED=1)
double=(HK_TEST_TARGET=cuda HK_TEST_DOUBLE=1 HK_TEST_REQUIRED=1
  LD_LIBRARY_PATH="$programs/double${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")

# The longest come first, so that no processor is left idle at the end.
for script in tests/"${HK_TEST_SCRIPTS:-scripts}"/test_*.sh; do
  [[ -x $script ]] && run "${script#tests/}" "$script"
done

# PyTorch and CuPy load the real driver, so they cannot share a process with its double.
for part in tests/python/package tests/python/frameworks/test_*.py; do
  run "${part#tests/}" tests/python/run.sh "$part"
done
# Once with each Triton that HK_TEST_TRITON names; without any, they are skipped.
IFS=: read -ra tritons <<<"${HK_TEST_TRITON:-none}"
for triton in "${tritons[@]}"; do
  run "python/with_triton [${triton##*/}]" env PYTHONPATH="$triton:$PYTHONPATH" tests/python/run.sh tests/python/with_triton
done

for folder in tests/*/; do
  folder=$(basename "$folder")
  case $folder in
  backends | chaos | cpp)
    run_folder "$folder" host HK_TEST_REQUIRED=1
    variables=("${warm_opencl[@]}")
    [[ $folder == chaos ]] && variables=("${slow_opencl[@]}")
    run_folder "$folder" opencl "${variables[@]}"
    is_built "$programs/double" && run_folder "$folder" 'cuda double' "${double[@]}"
    run_folder "$folder" 'cuda gpu' "${gpu[@]}"
    ;;
  cuda)
    run_folder cuda double "${double[@]}"
    run_folder cuda gpu "${gpu[@]}"
    ;;
  injection)
    for source in tests/injection/test_*.c; do
      name=injection/$(basename "$source" .c) variables=(HK_TEST_REQUIRED=1)
      [[ $name == *opencl ]] && variables=("${opencl[@]}")
      is_built "$programs/$name" && run "$name" env "${variables[@]}" "$programs/$name"
    done
    ;;
  process)
    run_folder process '' HK_TEST_REQUIRED=1
    run 'process/test_exit [opencl]' env "${slow_opencl[@]}" "$programs/process/test_exit"
    ;;
  opencl)
    run_folder opencl '' "${warm_opencl[@]}"
    # tools/spirv-driver.sh installs such a driver.
    [[ -n ${HK_TEST_SPIRV_VENDORS:-} ]] && is_built "$programs/opencl/test_spirv" &&
      run 'opencl/test_spirv [SPIR-V driver]' env HK_TEST_TARGET=opencl HK_TEST_REQUIRED=1 \
        HK_TEST_SPIRV=1 OCL_ICD_VENDORS="$HK_TEST_SPIRV_VENDORS" "$programs/opencl/test_spirv"
    ;;
  *) run_folder "$folder" '' HK_TEST_REQUIRED=1 ;;
  esac
done

for folder in core chaos; do
  run_folder "$folder" 'no membarrier' HK_TEST_REQUIRED=1 "$programs/chaos/without_membarrier"
done

[[ -z ${HK_TEST_LIST:-} ]] || exit 0
wait
passed=0 failed=0 skipped=0
for ((number = 1; number <= started; number++)); do
  read -r ok bad skips <"$scratch/$number.counts" || ok=0 bad=1 skips=0
  ((passed += ok, failed += bad, skipped += skips))
  # A failure is shown again here, where the reader of a long log looks first.
  ((bad == 0 || started == 1)) || grep -av '^\[ RUN      \]' "$scratch/$number.log.report" | tail -n 60
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0 && passed > 0))
