#!/usr/bin/env bash
# The messages that docs/troubleshooting.md quotes are in the source, and this check bites.
# shellcheck source=tests/support/script.sh
source tests/support/script.sh

messages() { python3 -B tests/docs/messages.py "$1"; }

quoted_messages_are_in_the_source() {
  needs python3
  messages docs/troubleshooting.md
}

invented_messages_fail() {
  needs python3
  # The first is real, and spans two C literals. The last is only in a comment.
  cat >"$scratch/page.md" <<'END'
**`dir=auto finds no home directory; set … to an absolute path`**
**`the kernel has gone fishing`**
**`cannot run the C compiler '…' on a Sunday`**
**`the CUDA driver is missing … no OpenCL platform is installed`**
**`a set-user-ID program ignores the environment`**
END
  fails messages "$scratch/page.md" >"$scratch/faults"
  fails grep 'dir=auto' "$scratch/faults"
  [[ $(grep -c '^the source lacks' "$scratch/faults") == 4 ]]
}

a_page_without_messages_fails() {
  needs python3
  echo '# Troubleshooting' >"$scratch/empty.md"
  fails messages "$scratch/empty.md" >"$scratch/faults"
  grep 'quotes no message' "$scratch/faults"
}

check quoted_messages_are_in_the_source
check invented_messages_fail
check a_page_without_messages_fails
