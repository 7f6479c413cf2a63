"""Each library's way to launch y += a * x from Python, written as its users would write it.

A peer's `step(a)` makes STEP launches. Each library is imported only by its own peer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

STEP = 100
GRID, BLOCK = 4, 256
N = GRID * BLOCK
HOST_N = 4

CUDA = """
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void nine(int n, float a, const float *x0, const float *x1, const float *x2,
                                const float *x3, const float *x4, const float *x5, const float *x6,
                                const float *x7, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * (x0[i] + x1[i] + x2[i] + x3[i] + x4[i] + x5[i] + x6[i] + x7[i]) / 8;
}
"""

# Like hkcache, the wrapper checks each tensor, and launches on PyTorch's current stream.
TVM_WRAPPER = f"""
#include <tvm/ffi/extra/c_env_api.h>
using View = tvm::ffi::TensorView;

static float *data(const View &t) {{
  TVM_FFI_ICHECK(t.device().device_type == kDLCUDA && t.dtype().code == kDLFloat &&
                 t.dtype().bits == 32 && t.IsContiguous());
  return static_cast<float *>(t.data_ptr());
}}
static cudaStream_t stream(const View &t) {{
  return static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, t.device().device_id));
}}
void launch_saxpy(int n, float a, View x, View y) {{
  saxpy<<<{GRID}, {BLOCK}, 0, stream(y)>>>(n, a, data(x), data(y));
}}
void launch_nine(int n, float a, View x0, View x1, View x2, View x3, View x4, View x5, View x6,
                 View x7, View y) {{
  nine<<<{GRID}, {BLOCK}, 0, stream(y)>>>(n, a, data(x0), data(x1), data(x2), data(x3), data(x4),
                                          data(x5), data(x6), data(x7), data(y));
}}
"""

BARE_LOOP = f"""
typedef unsigned long address;
typedef int launch_fn(address, int, int, int, int, int, int, int, void *, void **, void **);
void loop(address launch, address kernel, float a, address x, address y) {{
  int n = {N};
  void *args[] = {{&n, &a, &x, &y}};
  for (int i = 0; i < {STEP}; i++)
    ((launch_fn *)launch)(kernel, {GRID}, 1, 1, {BLOCK}, 1, 1, 0, 0, args, 0);
}}
"""

HOST = """
void saxpy(int n, float a, const float *x, float *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}
"""


@dataclass
class Peer:
    version: str
    step: Callable[[float], None]
    wait: Callable[[], object]
    y: Any  # it begins as zeros, and x is all ones


class AbsentError(Exception):
    """There is no GPU to run on."""


def tensors(count: int) -> list[Any]:
    """That many inputs, and the output."""
    import torch

    if not torch.cuda.is_available():
        raise AbsentError("PyTorch finds no GPU")
    return [*(torch.ones(N, device="cuda") for _ in range(count)), torch.zeros(N, device="cuda")]


def _cupy_arrays() -> list[Any]:
    import cupy

    if not cupy.is_available():
        raise AbsentError("CuPy finds no GPU")
    return [cupy.ones(N, "f4"), cupy.zeros(N, "f4")]


def on_gpu(library: Any, step: Callable[[float], None], y: Any) -> Peer:
    """All peers share the primary context, and are waited for in the same way."""
    import torch

    return Peer(library.__version__, step, torch.cuda.synchronize, y)


def _hkcache(x: Any, y: Any) -> Peer:
    import hkcache as hk

    saxpy = hk.Program(CUDA).saxpy

    def step(a: float) -> None:
        for _ in range(STEP):
            saxpy[GRID, BLOCK](N, a, x, y)

    return on_gpu(hk, step, y)


def hkcache() -> Peer:
    return _hkcache(*tensors(1))


def hkcache_on_cupy() -> Peer:
    return _hkcache(*_cupy_arrays())


def hkcache_alternating() -> Peer:
    """Two kernels take turns, so there is no streak."""
    import hkcache as hk

    x, y = tensors(1)
    first, second = hk.Program(CUDA).saxpy, hk.Program(CUDA).saxpy

    def step(a: float) -> None:
        for _ in range(STEP // 2):
            first[GRID, BLOCK](N, a, x, y)
            second[GRID, BLOCK](N, a, x, y)

    return on_gpu(hk, step, y)


def hkcache_batch() -> Peer:
    import hkcache as hk

    x, y = tensors(1)
    saxpy, batch = hk.Program(CUDA).saxpy, hk.Batch()

    def step(a: float) -> None:
        for _ in range(STEP):
            batch.add(saxpy[GRID, BLOCK], N, a, x, y)
        batch.submit()

    return on_gpu(hk, step, y)


def hkcache_nine() -> Peer:
    import hkcache as hk

    x0, x1, x2, x3, x4, x5, x6, x7, y = tensors(8)
    nine = hk.Program(CUDA).nine

    def step(a: float) -> None:
        for _ in range(STEP):
            nine[GRID, BLOCK](N, a, x0, x1, x2, x3, x4, x5, x6, x7, y)

    return on_gpu(hk, step, y)


@cache
def tvm_module() -> Any:
    import tvm_ffi.cpp

    functions = ["launch_saxpy", "launch_nine"]
    return tvm_ffi.cpp.load_inline("peer", cuda_sources=CUDA + TVM_WRAPPER, functions=functions)


def tvm() -> Peer:
    import tvm_ffi

    x, y = tensors(1)
    saxpy = tvm_module().launch_saxpy

    def step(a: float) -> None:
        for _ in range(STEP):
            saxpy(N, a, x, y)

    return on_gpu(tvm_ffi, step, y)


def tvm_nine() -> Peer:
    import tvm_ffi

    x0, x1, x2, x3, x4, x5, x6, x7, y = tensors(8)
    nine = tvm_module().launch_nine

    def step(a: float) -> None:
        for _ in range(STEP):
            nine(N, a, x0, x1, x2, x3, x4, x5, x6, x7, y)

    return on_gpu(tvm_ffi, step, y)


def cupy_raw_kernel() -> Peer:
    """On CuPy's own arrays, with the scalars and the tuples made once a step."""
    import cupy

    x, y = _cupy_arrays()
    saxpy = cupy.RawKernel(CUDA, "saxpy")

    def step(a: float) -> None:
        grid, block, args = (GRID,), (BLOCK,), (cupy.int32(N), cupy.float32(a), x, y)
        for _ in range(STEP):
            saxpy(grid, block, args)

    return on_gpu(cupy, step, y)


def bare_driver() -> Peer:
    """The floor: a loop of cuLaunchKernel in C, with no checks and no Python between launches."""
    import ctypes

    import cupy
    import hkcache as hk

    x, y = _cupy_arrays()
    saxpy, loop = cupy.RawKernel(CUDA, "saxpy"), hk.Program(BARE_LOOP).loop
    launch = ctypes.cast(ctypes.CDLL("libcuda.so.1").cuLaunchKernel, ctypes.c_void_p).value

    def step(a: float) -> None:
        loop(launch, saxpy.kernel.ptr, a, x.data.ptr, y.data.ptr)

    return Peer("cuLaunchKernel, from C", step, cupy.cuda.runtime.deviceSynchronize, y)


def cuda_core() -> Peer:
    """On addresses, which it does not check."""
    import numpy
    import cuda.core as core

    x, y = tensors(1)
    device = core.Device()
    device.set_current()
    major, minor = device.compute_capability
    options = core.ProgramOptions(arch=f"sm_{major}{minor}")
    module = core.Program(CUDA, code_type="c++", options=options).compile("cubin")
    saxpy, stream = module.get_kernel("saxpy"), device.default_stream
    config, launch = core.LaunchConfig(grid=GRID, block=BLOCK), core.launch

    def step(a: float) -> None:
        n, factor, x_at, y_at = numpy.int32(N), numpy.float32(a), x.data_ptr(), y.data_ptr()
        for _ in range(STEP):
            launch(stream, config, saxpy, n, factor, x_at, y_at)

    return on_gpu(core, step, y)


def of_triton(name: str, is_cached: bool) -> Callable[[], Peer]:
    """One of the functions in peers_triton.py."""

    def make() -> Peer:
        import peers_triton

        peer: Peer = getattr(peers_triton, name)(is_cached)
        return peer

    return make


def _on_host(library: Any, saxpy: Callable[..., None]) -> Peer:
    import numpy

    x, y = numpy.ones(HOST_N, "f4"), numpy.zeros(HOST_N, "f4")

    def step(a: float) -> None:
        for _ in range(STEP):
            saxpy(HOST_N, a, x, y)

    return Peer(library.__version__, step, lambda: None, y)


def hkcache_host() -> Peer:
    import hkcache as hk

    return _on_host(hk, hk.Program(HOST).saxpy)


def numba_host() -> Peer:
    """With Numba's defaults, under which it keeps the GIL."""
    import numba

    def saxpy(n: int, a: float, x: Any, y: Any) -> None:
        for i in range(n):
            y[i] += a * x[i]

    return _on_host(numba, numba.njit(saxpy))
