#!/usr/bin/env bash
# Installs conda-forge's MinIO, and prints the value for HK_TEST_MINIO.
# Usage: tools/minio.sh [DIRECTORY]    the default is build/minio
set -euo pipefail

prefix=$(realpath -m "${1:-$(dirname "$0")/../build/minio}")
if [[ ! -f $prefix/installed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo 'No micromamba to install MinIO: the tests of S3 will be skipped.' >&2
    exit 0
  fi
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge minio-server >&2
  touch "$prefix/installed"
fi
echo "$prefix/bin/minio"
