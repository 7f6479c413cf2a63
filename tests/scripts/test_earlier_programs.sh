#!/usr/bin/env bash
# The programs in the manuals of earlier releases still build without a warning, and print what those
# manuals showed.
if ! command -v python3 >/dev/null; then
  echo '[  SKIPPED ] the programs of earlier releases: no python3'
  exit 0
fi
status=0
for manual in tests/fixtures/manual-*; do
  python3 -B tests/docs/snippets.py "$HK_TEST_BUILD" "$manual" || status=1
done
exit $status
