"""What the tests of the Python package share."""

import ctypes
import os
import re
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import stand_in

BUILD = Path(os.environ["HK_TEST_BUILD"])

SAXPY = """
void saxpy(int n, float a, const float *x, float *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}
"""

CPU, CUDA = 1, 2  # DLPack's devices
FLOAT32, FLOAT64, BFLOAT16, COMPLEX64 = (2, 32), (2, 64), (4, 16), (5, 64)


class Tensor(bytes):
    """A tensor of the stand-in library."""

    __dlpack_c_exchange_api__ = stand_in.exchange_api

    def __new__(cls, address, shape, dtype=FLOAT32, device=(CPU, 0), strides=None, offset=0):
        sizes = (ctypes.c_int64 * (2 * len(shape)))(*shape, *(strides or ()))
        at = ctypes.addressof(sizes)
        steps = at + 8 * len(shape) if strides else 0
        fields = (address, *device, len(shape), *dtype, 1, at, steps, offset)
        self = super().__new__(cls, struct.pack("PiiiBBHPPQ", *fields))
        self.sizes = sizes
        return self


def refuses(error, *words):
    """The block raises `error`, with these words in its message, in this order."""
    return pytest.raises(error, match="(?s)" + ".*".join(map(re.escape, words)))


def start(script, *arguments, **options):
    """Starts another Python, which has imported hkcache as hk."""
    Path("script.py").write_text(
        f"import hkcache as hk\nSAXPY = {SAXPY!r}\n{textwrap.dedent(script)}"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
    return subprocess.Popen([sys.executable, "script.py", *arguments], **options)


def finish(child, status=0):
    try:
        output = child.communicate(timeout=120)[0]
    finally:
        child.kill()
    assert child.returncode == status, output
    return output


def run(script, *arguments, status=0, **options):
    return finish(start(script, *arguments, **options), status)
