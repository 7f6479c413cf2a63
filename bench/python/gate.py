"""Counts the instructions of a launch from Python, for `hkcache gate`.

Usage: gate.py LIBHKCACHE_BENCH OUTPUT.json    gate.sh runs it.

Each row is one turn of a Python loop, less a turn of an empty loop, so it includes the interpreter's
share of the call. The kernel is an empty one on the host, with two scalars and two arrays.
"""

import array
import ctypes
import gc
import struct
import sys
from collections.abc import Callable

import hkcache as hk
import stand_in

ITERATIONS = 20
Loop = Callable[[int], None]

PROGRAM = hk.Program(
    "void four(int n, float a, const float *x, float *y) {}\n"
    f"void nine(int n, float a, {', '.join(f'float *x{i}' for i in range(9))}) {{}}"
)


class Tensor(bytes):
    """It has DLPack's exchange API, and so takes the path of PyTorch's tensors."""

    __dlpack_c_exchange_api__ = stand_in.exchange_api


def loops() -> dict[str, tuple[Loop, float]]:
    """Each with its budget, which leaves a quarter for other interpreters and compilers."""
    four, nine, batch = PROGRAM.four, PROGRAM.nine, hk.Batch()
    floats, sizes = array.array("f", [0] * 4), array.array("q", [4, 1])
    data, shape = floats.buffer_info()[0], sizes.buffer_info()[0]
    x = Tensor(struct.pack("PiiiBBHPPQ", data, 1, 0, 1, 2, 32, 1, shape, shape + 8, 0))
    x.sizes = sizes  # type: ignore[attr-defined]

    def buffers(count: int) -> None:
        for _ in range(count):
            four(4, 2.0, floats, floats)

    def tensors(count: int, grid: int = 1) -> None:
        for _ in range(count):
            four[grid, 32](4, 2.0, x, x)

    def nine_tensors(count: int, grid: int = 1) -> None:
        for _ in range(count):
            nine[grid, 32](4, 2.0, x, x, x, x, x, x, x, x, x)

    def recorded(count: int, grid: int = 1) -> None:
        for _ in range(count):
            batch.add(four[grid, 32], 4, 2.0, x, x)
        batch.submit()

    return {
        "python/buffers": (buffers, 2100),
        "python/tensors": (tensors, 2300),
        "python/nine_tensors": (nine_tensors, 4200),
        "python/batch": (recorded, 3000),
    }


def empty(count: int) -> None:
    for _ in range(count):
        pass


def main(library_path: str, output: str) -> None:
    library = ctypes.PyDLL(library_path)
    library.hk_bench_last_error.restype = ctypes.c_char_p

    def call(name: str, *args: object) -> None:
        if getattr(library, f"hk_bench_{name}")(*args):
            sys.exit(library.hk_bench_last_error().decode())

    def callback(loop: Loop) -> object:
        loop(200)  # the interpreter specialises its code, and the batch grows
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(lambda _, n: loop(n))

    gc.disable()
    bench, count, iterations = ctypes.c_void_p(), ctypes.c_double(), ctypes.c_size_t(ITERATIONS)
    call("create", None, ctypes.byref(bench))
    call("describe", bench, b"python", sys.version.encode())
    for name, (loop, budget) in loops().items():
        call("count", bench, callback(loop), callback(empty), None, iterations, ctypes.byref(count))
        call("record", bench, name.encode(), count, ctypes.c_double(budget))
    call("write", bench, output.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
