"""hkcache.triton on a real GPU. Every result is compared with Triton's own launch, bit for bit."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import hkcache as hk
import pytest
from support import refuses, run

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
if not torch.cuda.is_available():
    assert not os.environ.get("HK_TEST_GPU")
    pytest.skip("no GPU", allow_module_level=True)

sys.path.append(str(Path(__file__).parent))
import triton_kernels as kernels  # noqa: E402
from hkcache.triton import cached, fallbacks  # noqa: E402

add = cached(kernels.add)


def random(*shape, dtype=torch.float32, offset=0):
    """A view that begins `offset` elements into each row of a wider tensor."""
    whole = torch.randn(*shape[:-1], shape[-1] + offset, device="cuda")
    return whole.to(dtype)[..., offset:]


@contextmanager
def counted(launches=0, handed_over=0):
    before = hk.stats()
    yield
    changes = [hk.stats()[name] - before[name] for name in ("triton_launches", "triton_fallbacks")]
    assert changes == [launches, handed_over]


def assert_same(plain, fast, launch, out, expected):
    """`launch(function)` writes `out`, which is near to `expected`."""
    compiled = launch(plain)
    tritons = out.clone()
    torch.testing.assert_close(tritons.float(), expected.float(), atol=0.1, rtol=0.02)
    for _ in range(20):  # the later ones are a streak
        out.fill_(7)
        with counted(launches=1):
            assert launch(fast) is compiled
        assert torch.equal(out.contiguous().view(torch.uint8), tritons.contiguous().view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("n", "offset"), [(1, 0), (4096, 0), (4096, 1), (98433, 0), (98433, 3)])
def test_vector_add(dtype, n, offset):
    x, y, out = (random(n, dtype=dtype, offset=offset) for _ in range(3))

    def launch(function):
        return function[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n, BLOCK=1024)

    assert_same(kernels.add, add, launch, out, x + y)


@pytest.mark.parametrize(("columns", "offset"), [(1, 0), (781, 0), (1024, 0), (1024, 1)])
def test_softmax(columns, offset):
    x, out = (random(37, columns, dtype=torch.half, offset=offset) for _ in range(2))

    def launch(function):
        strides = x.stride(0), out.stride(0)
        return function[(37,)](x, out, *strides, columns, BLOCK=1024, num_warps=8)

    assert_same(kernels.softmax, cached(kernels.softmax), launch, out, x.softmax(1))


@pytest.mark.parametrize(("columns", "offset", "has_bias"), [(333, 0, 1), (2048, 0, 0), (2048, 5, 1)])
def test_layer_norm(columns, offset, has_bias):
    x, out = (random(19, columns, offset=offset) for _ in range(2))
    weight = torch.nn.Parameter(random(columns, offset=offset))
    bias = random(columns) if has_bias else None

    def launch(function):
        return function[(19,)](x, out, weight, bias, x.stride(0), out.stride(0), columns, eps=1e-5)

    expected = torch.nn.functional.layer_norm(x, [columns], weight, bias)
    assert_same(kernels.layer_norm, cached(kernels.layer_norm), launch, out, expected)


@pytest.mark.parametrize(("m", "n", "k", "offset"), [(2048, 2048, 512, 0), (129, 67, 255, 1)])
def test_autotuned_matmul(m, n, k, offset):
    a, b = random(m, k, dtype=torch.half, offset=offset), random(n, k, dtype=torch.half).T
    c, fast = random(m, n, dtype=torch.half, offset=offset), cached(kernels.matmul)

    def launch(function):
        return function[lambda meta: (triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"]))](
            a, b, c, m, n, k, *a.stride(), *b.stride(), c.stride(0)
        )

    with counted(handed_over=1):
        launch(fast)
    for config in fast.configs:
        fast.cache[list(fast.cache)[-1]] = config
        assert_same(kernels.matmul, fast, launch, c, a @ b)


def test_odd_tensors_behave_as_in_triton():
    x, empty = random(16), random(0)
    with counted(launches=1):
        add[(0,)](empty, empty, empty, 0, BLOCK=16)
    with refuses(ValueError, "cpu tensor"):
        add[(1,)](x.cpu(), x, x, 16, BLOCK=16)
    out = torch.zeros(16, dtype=torch.int32, device="cuda")
    with counted(launches=1):
        add[(1,)](x, x, triton.reinterpret(out, triton.language.float32), 16, BLOCK=16)
    assert torch.equal(out.view(torch.float32), x + x)


def test_streams_and_captures():
    x, out, graph = torch.zeros(16, device="cuda"), random(16), torch.cuda.CUDAGraph()
    add[(1,)](x, x, out, 16, BLOCK=16)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(1)
        add[(1,)](x, x, out, 16, BLOCK=16)
        assert out.tolist() == [2] * 16
    with torch.cuda.graph(graph), counted(launches=30):
        for _ in range(30):
            add[(1,)](x, out, out, 16, BLOCK=16)
    graph.replay()
    assert out.tolist() == [32] * 16


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_a_batch_with_descriptors_scratch_memory_and_a_cuda_kernel(has_own_stream):
    from triton.tools.tensor_descriptor import TensorDescriptor

    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("descriptors need sm_90")
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    twice = hk.Program("__global__ void twice(float *y) { y[threadIdx.x] *= 2; }").twice
    described, scratched = cached(kernels.through_descriptor), cached(kernels.with_scratch)
    x, y, z = (torch.ones(16, 16, device="cuda") for _ in range(3))
    batch, stream = hk.Batch(), torch.cuda.Stream() if has_own_stream else None
    torch.cuda.synchronize()
    with counted(launches=40, handed_over=8):
        for _ in range(4):
            for _ in range(10):
                batch.add(add[(1,)], x, z, x, 256, BLOCK=256)
            batch.add(described[(1,)], TensorDescriptor.from_tensor(x, [16, 16]), y)
            batch.add(twice[1, 256], y)
            batch.add(scratched[(1,)], y, z)
            batch.submit(stream)
    torch.cuda.synchronize()
    assert (x.unique().tolist(), z.unique().tolist()) == ([11 * 21**3], [2 * 11 * 21**3])
    assert fallbacks()["scratch memory"] >= 4


def test_torch_compile_traces_a_cached_kernel():
    @torch.compile(fullgraph=True)
    def step(x):
        out = torch.empty_like(x)
        add[(1,)](x, x * 2, out, 16, BLOCK=16)
        return out

    x = random(16)
    assert torch.equal(step(x), x + x * 2)
    assert fallbacks()["tracing by torch.compile"] > 0


def test_the_manager_serves_torch_compile(tmp_path):
    """The second run has an empty cache of PyTorch's own, so it has to ask Triton's."""
    script = """
        import torch, hkcache.triton
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner
        import gc
        x = torch.arange(4.0, device="cuda")
        print(torch.compile(lambda x: (x * 2 + 1).relu())(x).tolist())
        tuners = [each for each in gc.get_objects() if type(each) is CachingAutotuner]
        print(bool(tuners) and all(each.is_statically_launchable() for each in tuners))
        print(hk.stats()["compiles"] > 0, hk.stats()["disk_hits"] > 0)
    """
    variables = os.environ | {
        "TRITON_CACHE_MANAGER": "hkcache.triton:CacheManager",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "HKCACHE_DIR": str(tmp_path / "kernels"),
    }
    lines = []
    for name in "ab":
        own = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / name)}
        variables.pop("TRITON_CACHE_DIR", None)
        lines.append(run(script, env=variables | own).splitlines()[-3:])
    assert [each[:2] for each in lines] == [["[1.0, 3.0, 5.0, 7.0]", "True"]] * 2
    assert (lines[0][2].split()[0], lines[1][2]) == ("True", "False True")
