"""CuPy's and Numba's arrays on a real GPU. The tests skip without those."""

import os

import hkcache as hk
import numpy as np
import pytest
from support import refuses

GPU = hk.Program(
    """
    __global__ void saxpy(float a, const float *x, float *y) { y[threadIdx.x] += a * x[threadIdx.x]; }
    __global__ void slow_fill(float *x) {
      for (long long start = clock64(); clock64() - start < 50000000;) {}
      x[threadIdx.x] = 1;
    }
    struct body { int id; double mass; };
    __global__ void weigh(body *b) { b[threadIdx.x].mass = b[threadIdx.x].id; }
    """
)


def with_gpu(name):
    module = pytest.importorskip(name)
    try:
        hk.Target("cuda")
    except hk.UnavailableError:
        assert not os.environ.get("HK_TEST_GPU")
        pytest.skip("no GPU")
    return module


def test_cupy():
    cupy = with_gpu("cupy")
    x, y = cupy.zeros(8, "f4"), cupy.zeros(4, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        GPU.slow_fill[1, 8](x, stream=stream)
        GPU.saxpy[1, 4](2.0, x[4:], y)
        assert y.tolist() == [2] * 4
    for error, words, wrong in [
        (TypeError, "float64", cupy.ones(4)),
        (ValueError, "strided", x[::2]),
        (TypeError, "on the host", np.ones(4, "f4")),
    ]:
        with refuses(error, "parameter 2 (x)", words):
            GPU.saxpy[1, 4](2.0, wrong, y)


def test_cupy_beside_pytorch():
    cupy, torch = with_gpu("cupy"), with_gpu("torch")
    x, y = cupy.ones(4, "f4"), torch.zeros(4, device="cuda")
    GPU.saxpy[1, 4](2.0, x, y)
    with torch.cuda.stream(torch.cuda.Stream()), refuses(ValueError, "different streams"):
        GPU.saxpy[1, 4](2.0, x, y)
    assert y.tolist() == [2] * 4


def test_numba():
    cuda = with_gpu("numba.cuda")
    stream = cuda.stream()
    x, y = (cuda.to_device(np.zeros(4, "f4"), stream=stream) for _ in range(2))
    GPU.slow_fill[1, 4, stream](x)
    GPU.saxpy[1, 4](2.0, x, y)
    result = y.copy_to_host(stream=stream)
    stream.synchronize()
    assert list(result) == [2] * 4

    body = np.dtype([("id", "i4"), ("mass", "f8")], align=True)
    bodies = cuda.to_device(np.array([(3, 0), (4, 0)], body))
    GPU.weigh[1, 2](bodies)
    assert list(bodies.copy_to_host()["mass"]) == [3, 4]
    with refuses(TypeError, "the kernel expects"):
        GPU.weigh[1, 2](cuda.to_device(np.zeros(2, "i4,f8")))


def test_an_interface_to_host_memory_is_refused():
    with_gpu("cupy")
    x = np.ones(4, "f4")
    liar = type("Liar", (), {"__cuda_array_interface__": x.__array_interface__})()
    with refuses(TypeError, "no plain memory"):
        GPU.slow_fill[1, 4](liar)
