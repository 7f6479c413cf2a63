#!/usr/bin/env bash
# The manual, the man pages and the completion agree with the product, and these checks bite.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

audit() { python3 -B tests/docs/audit.py "$HK_TEST_BUILD" "$1"; }
snippets() { python3 -B tests/docs/snippets.py "$HK_TEST_BUILD" "$1"; }

links_and_names_agree_with_the_product() {
  needs python3
  audit .
}

the_reference_is_up_to_date() {
  needs python3
  tools/reference.py check
}

# the_reference_notices MESSAGE EDIT: after this edit of batch.h by sed, the check fails and says so.
the_reference_notices() {
  needs python3
  local copy
  copy=$(mktemp -d -p "$scratch")
  cp -r --parents include docs/reference.md tools/reference.py "$copy"
  cd "$copy"
  sed -i "$2" include/hkcache/batch.h
  fails tools/reference.py check >out 2>&1
  grep "$1" out
}

the_man_pages_render_without_warnings() {
  needs groff
  [[ -z $(groff -man -ww -z -Tutf8 docs/man/hkcache.1 2>&1) ]]
  [[ -z $(groff -man -ww -z -Tutf8 docs/man/hkcache.3 2>&1) ]]
}

# completes EXPECTED WORD...: the last word is the one being typed.
completes() {
  COMP_WORDS=(hkcache "${@:2}") COMP_CWORD=$(($# - 1))
  _hkcache || true
  [[ ${COMPREPLY[*]} == "$1" ]]
}

the_completion_knows_values_and_files() {
  # shellcheck source=tools/completion/hkcache.bash
  source tools/completion/hkcache.bash
  mkdir -p "$scratch/words/a folder"
  cd "$scratch/words"
  touch 'a file'
  completes 'cuda' list --backend c
  completes 'cuda' list --backend = c
  completes 'auto a folder' stats --dir a
  completes 'a folder' extract -o a
  completes 'a file' gate 'a fi'
  completes '' prune --max-files ''
  completes '' compile k.cu k -- --d
  completes 'printf' profile -- printf
}

the_audit_finds_planted_faults() {
  needs python3
  local copy=$scratch/faulty fault
  mkdir -p "$copy/tools"
  cp -r README.md docs "$copy"
  cp -r tools/completion "$copy/tools"
  echo '[a](nowhere.md) [b](cuda.md#nowhere) hk_invented' >"$copy/docs/new.md"
  sed -i '/max_idle\|PROBES/d; s/hk_cache_thaw//; s/--older-than//' "$copy"/docs/*.md
  sed -i 's/max_idle\|HK_STAT_PROBES\|hk_cache_thaw//; s/2\.0f/3.0f/' "$copy/docs/man/hkcache.3"
  sed -i 's/^\.SS clear/.SS wipe/; s/markdown//' "$copy/docs/man/hkcache.1"
  sed -i 's/--remove/--delete/; s/ doctor gate/ gate/' "$copy/tools/completion/hkcache.bash"
  fails audit "$copy" >"$scratch/faults"
  for fault in 'link to nowhere.md' 'link to cuda.md#nowhere' 'table lacks docs/new.md' \
    'hk_invented is documented' 'settings.md lacks '{max_idle,PROBES} \
    'reference.md lacks hk_cache_thaw' 'the manual lacks --older-than' 'is not examples/first.c' \
    'hkcache(3) lacks '{max_idle,HK_STAT_PROBES,hk_cache_thaw} 'hkcache(1) lacks clear' \
    'hkcache(1) for gate lacks --markdown' 'the completion lacks doctor' \
    'for verify '{'lacks --remove','invents --delete'}; do
    grep -F -- "$fault" "$scratch/faults"
  done
}

wrong_code_and_wrong_output_fail() {
  needs python3
  local copy=$scratch/wrong
  mkdir -p "$copy/docs"
  sed 's/^1024 2048/1024 2049/' README.md >"$copy/README.md"
  sed 's/^  hk_target \*target;/& int unused;/' README.md >"$copy/docs/warning.md"
  printf '%s\n' '```c' 'hk_cache_trim(cache);' '```' >"$copy/docs/fragment.md"
  fails snippets "$copy" >"$scratch/verdicts"
  grep 'but the page shows' "$scratch/verdicts"
  grep 'unused variable' "$scratch/verdicts"
  grep 'too few arguments' "$scratch/verdicts"
  [[ $(grep -c '^\[  FAILED  \]' "$scratch/verdicts") == 3 ]]
}

check links_and_names_agree_with_the_product
check the_reference_is_up_to_date
check the_reference_notices '^+.*uint64_t lane' 's/uint32_t lane/uint64_t lane/'
check the_reference_notices '^+Ends a batch' 's/Frees a batch/Ends a batch/'
check the_reference_notices 'hk_new has no comment' 's/^HK_API void hk_batch_destroy.*/&\n\nHK_API void hk_new(void);/'
check the_man_pages_render_without_warnings
check the_completion_knows_values_and_files
check the_audit_finds_planted_faults
check wrong_code_and_wrong_output_fail
if command -v python3 >/dev/null; then
  snippets .
else
  echo '[  SKIPPED ] the code in the manual: no python3'
fi
