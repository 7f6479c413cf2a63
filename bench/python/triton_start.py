"""Times a warm start of Triton, with its own cache and with hkcache's manager. It needs no GPU.

Usage: triton_start.py OUTPUT.json    with the package and Triton on PYTHONPATH

A start is a new process that gets KERNELS compiled kernels from its cache, and is timed as a whole.
The two caches take turns, and the ratio is the median over the pairs.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNELS, PAIRS = 20, 61

PROGRAM = f"""
import time, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def fill(y, N: tl.constexpr):
    tl.store(y + tl.arange(0, 256), N)

triton.runtime.cache.triton_key()
start = time.perf_counter()
for n in range({KERNELS}):
    source = triton.compiler.ASTSource(fill, dict(y="*i32", N="constexpr"), dict(N=n))
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
print(time.perf_counter() - start)
"""


def start(folder: str, manager: dict[str, str]) -> tuple[float, float]:
    """The seconds of the process, and of its loop over the kernels."""
    caches = {"TRITON_CACHE_DIR": f"{folder}/own", "HKCACHE_DIR": f"{folder}/ours"}
    variables = os.environ | caches | {"PYTHONPYCACHEPREFIX": f"{folder}/bytecode"} | manager
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    began = time.perf_counter()
    command = [sys.executable, "-W", "ignore", f"{folder}/program.py"]
    loop = float(subprocess.check_output(command, env=variables))
    return time.perf_counter() - began, loop


def measure() -> dict[str, float]:
    sides = [{}, {"TRITON_CACHE_MANAGER": "hkcache.triton:CacheManager"}]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(PROGRAM)
        pairs = [[start(folder, side) for side in sides] for _ in range(1 + PAIRS)][1:]
    return {
        "triton_ms": 1e3 * statistics.median(own[0] for own, _ in pairs),
        "ms": 1e3 * statistics.median(ours[0] for _, ours in pairs),
        "triton_loop_ms": 1e3 * statistics.median(own[1] for own, _ in pairs),
        "loop_ms": 1e3 * statistics.median(ours[1] for _, ours in pairs),
        "ratio": statistics.median(ours[0] / own[0] for own, ours in pairs),
    }


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    row = {"name": "triton_start", "iterations": PAIRS, **measure()}
    Path(arguments[0]).write_text(json.dumps({"context": {}, "benchmarks": [row]}, indent=1) + "\n")
    print(row)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
