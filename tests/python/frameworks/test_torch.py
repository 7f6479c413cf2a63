"""PyTorch's tensors. The tests skip without PyTorch, and most also without a GPU."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hkcache as hk
import pytest
from support import SAXPY, refuses, run

ROOT = Path(__file__).parents[3]

GPU = hk.Program(
    """
    #include <cooperative_groups.h>
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    __constant__ float bias;
    __global__ void saxpy(int n, float a, const float *x, float *y) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] += a * x[i] + bias;
    }
    struct pair { int count; double weight; };
    __global__ void values(bool b, __half h, __nv_bfloat16 f, float2 v, pair p, double *out) {
      double all[] = {(double)b, (float)h, (float)f, v.x, v.y, (double)p.count, p.weight};
      for (int i = 0; i < 7; i++) out[i] = all[i];
    }
    __global__ void reverse(int *y) {
      extern __shared__ int copy[];
      copy[20000 + threadIdx.x] = y[threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = copy[20000 + blockDim.x - 1 - threadIdx.x];
    }
    __global__ void ranks(int *y) {
    #if __CUDA_ARCH__ >= 900
      y[blockIdx.x] = cooperative_groups::this_cluster().block_rank();
    #endif
    }
    template <class T> __global__ void twice(T *y) { y[threadIdx.x] = y[threadIdx.x] + y[threadIdx.x]; }
    """
)


def view_of_freed_storage(torch):
    whole = torch.ones(8)
    view = whole[4:]
    whole.untyped_storage().resize_(0)
    return view


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def gpu(torch):
    if not torch.cuda.is_available():
        assert not os.environ.get("HK_TEST_GPU")
        pytest.skip("no GPU")
    return torch


@pytest.fixture(params=["exchange", "older"])
def wrap(request, torch):
    """The second hides the exchange API, as releases before 2.10 lack it."""
    older = type("Older", (torch.Tensor,), {"__dlpack_c_exchange_api__": None})
    return lambda tensor: tensor.as_subclass(older) if request.param == "older" else tensor


def test_tensors_on_the_host(torch, wrap):
    saxpy, y = hk.Program(SAXPY).saxpy, torch.zeros(4)
    saxpy(4, 2.0, wrap(torch.arange(6.0)[2:]), torch.nn.Parameter(y))
    assert y.tolist() == [4, 6, 8, 10]
    for error, words, x in [
        (TypeError, "float64", torch.ones(4, dtype=torch.float64)),
        (TypeError, "float8", torch.ones(4).to(torch.float8_e5m2)),
        (ValueError, "strided", torch.ones(2, 2).T),
        (ValueError, "strided", torch.ones(1).expand(4)),
        (ValueError, "resolve_conj", torch.ones(4, dtype=torch.complex64).conj()),
        (ValueError, "resolve_neg", torch.tensor([1 + 2j]).conj().imag),
        (TypeError, "no plain memory", torch.ones(4, device="meta")),
        (TypeError, "no plain memory", view_of_freed_storage(torch)),
    ]:
        with refuses(error, "parameter 3", words):
            saxpy(4, 2.0, wrap(x), y)
    with refuses(TypeError, "no plain memory"):
        saxpy(4, 2.0, torch.ones(4).to_sparse(), y)
    with refuses(TypeError, "parameter 2", "Tensor"):
        saxpy(4, torch.tensor(2.0), y, y)
    assert y.tolist() == [4, 6, 8, 10]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_short_cut_agrees_with_dlpack(torch, device, request):
    """A subclass always goes through DLPack."""
    if device == "cuda":
        request.getfixturevalue("gpu")
    plain = type("Plain", (torch.Tensor,), {})
    prefix = "__global__ " if device == "cuda" else ""
    pointees = ["float", "double", "int", "unsigned char", "void"]
    program = hk.Program(
        "".join(
            f"{prefix}void k{i}({name} *p, long *out) {{ *out = (long)p; }}"
            for i, name in enumerate(pointees)
        )
    )
    out = torch.zeros(1, dtype=torch.long, device=device)

    def outcome(kernel, tensor):
        try:
            kernel[1, 1](tensor, out)
        except (TypeError, ValueError) as error:
            return type(error)
        return out.item()

    passed = 0
    for name in "float32 float64 int32 uint8 bool bfloat16 complex64 float8_e5m2".split():
        whole = torch.zeros(4, 6, device=device).to(getattr(torch, name))
        views = [whole, whole[1:], whole.T, whole[:, :1], whole[:1, :3], whole[2, 3], whole[:0]]
        for view in [*views, whole.conj(), whole[0].expand(2, 6), whole.to("meta"), whole.cpu()]:
            for kernel in (program[f"k{i}"] for i in range(len(pointees))):
                found = outcome(kernel, view)
                assert found == outcome(kernel, view.as_subclass(plain))
                assert found in (TypeError, ValueError, view.data_ptr())
                passed += isinstance(found, int)
    assert passed > 50

    moved = torch.zeros(4, device=device)
    outcome(program.k0, moved)
    moved.data = torch.zeros(1000, device=device)
    assert outcome(program.k0, moved) == moved.data_ptr()
    assert torch.vmap(lambda row: row + (outcome(program.k0, row) is TypeError))(moved).all()


def test_values_and_templates(gpu):
    out = gpu.zeros(7, dtype=gpu.float64, device="cuda")
    GPU.values[1, 1](True, 0.5, -1.5, (2, 3), (4, 5.5), out)
    assert out.tolist() == [1, 0.5, -1.5, 2, 3, 4, 5.5]
    for name, dtype in [("__nv_bfloat16", gpu.bfloat16), ("__half", gpu.half), ("long", gpu.long)]:
        y = gpu.arange(3, device="cuda").to(dtype)
        GPU[f"twice<{name}>"][1, 3](y)
        assert y.tolist() == [0, 2, 4]


def test_shared_memory_clusters_and_variables(gpu):
    y = gpu.arange(4, dtype=gpu.int32, device="cuda")
    GPU.reverse[1, 4](y, shared=90000)
    assert y.tolist() == [3, 2, 1, 0]
    if gpu.cuda.get_device_capability() >= (9, 0):
        GPU.ranks[4, 1](y, cluster=2)
        assert y.tolist() == [0, 1, 0, 1]
    x, bias = gpu.zeros(1, device="cuda"), GPU.saxpy.variable("bias")
    bias.write(gpu.tensor([7.0]).numpy())
    GPU.saxpy[1, 1](1, 0.0, x, x)
    bias.write(bytes(4))
    assert x.item() == 7


def test_host_tensors_are_refused_on_the_gpu(gpu):
    y = gpu.zeros(4, device="cuda")
    for args in [(gpu.ones(4), y), (gpu.ones(4), gpu.ones(4))]:
        with refuses(TypeError, "'saxpy'", "parameter 3 (x)", "'const float *'", "on the host"):
            GPU.saxpy[1, 4](4, 1.0, *args)
    GPU.saxpy[1, 4](0, 1.0, gpu.empty(0, device="cuda"), y)
    assert not y.any()


def test_launches_follow_the_current_stream(gpu, wrap):
    x, y = gpu.zeros(4, device="cuda"), gpu.zeros(4, device="cuda")
    GPU.saxpy[1, 4](4, 1.0, x, y)
    gpu.cuda.synchronize()
    with gpu.cuda.stream(gpu.cuda.Stream()):
        gpu.cuda._sleep(50_000_000)
        x.fill_(1)
        GPU.saxpy[1, 4](4, 2.0, wrap(x), wrap(y))
        assert y.tolist() == [2] * 4


def test_a_graph_captures_launches_and_batches_and_keeps_their_code(gpu):
    x, y = gpu.ones(4, device="cuda"), gpu.zeros(4, device="cuda")
    source = "__global__ void k(float a, const float *x, float *y) { y[threadIdx.x] += a * *x; }"
    graph, batch = gpu.cuda.CUDAGraph(), hk.Batch()
    with gpu.cuda.graph(graph):
        hk.Program(source).k[1, 4](1.0, x, y)
        batch.add(hk.Program(source).k[1, 4], 10.0, x, y)
        batch.submit()
    hk.trim()
    assert not y.any()
    graph.replay()
    graph.replay()
    assert y.tolist() == [22] * 4


def test_streaks_keep_their_order_among_other_work_and_other_threads(gpu):
    step = hk.Program(
        "__global__ void step(long a, long *y) { y[threadIdx.x] = (y[threadIdx.x] * 3 + a) % 1000003; }"
    ).step

    def work(stream):
        with gpu.cuda.stream(stream):
            y, expected = gpu.zeros(4, dtype=gpu.long, device="cuda"), 0
            for a in range(5000):
                step[1, 4](a, y)
                expected = (expected * 3 + a) % 1000003
                if a % 7 == 0:
                    y, expected = y + 1, expected + 1
            assert y.tolist() == [expected] * 4

    before = hk.stats()["graph_replays"]
    work(gpu.cuda.default_stream())
    assert hk.stats()["graph_replays"] > before + 4900
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [gpu.cuda.default_stream()] * 3 + [gpu.cuda.Stream()]))


def test_a_streak_is_captured(gpu):
    x, y = gpu.ones(4, device="cuda"), gpu.zeros(4, device="cuda")
    graph, stream = gpu.cuda.CUDAGraph(), gpu.cuda.Stream()
    gpu.cuda.synchronize()
    for context in (gpu.cuda.stream(stream), gpu.cuda.graph(graph, stream=stream)):
        with context:
            for a in range(50):
                GPU.saxpy[1, 4](4, a, x, y)
    graph.replay()
    assert y.tolist() == [2 * sum(range(50))] * 4


def test_a_batch_with_lanes_keeps_its_tensors(gpu):
    batch, ys = hk.Batch(), gpu.zeros(4, 256, device="cuda")
    for step in range(8):
        for lane, y in enumerate(ys):
            batch.lane(lane)
            for _ in range(5):
                batch.add(GPU.saxpy[2, 128], 256, step, gpu.full_like(y, lane), y)
        batch.join()
        batch.submit()
    assert ys[:, 255].tolist() == [140 * lane for lane in range(4)]
    assert hk.stats()["graph_replays"] > 0


@pytest.mark.parametrize(
    ("page", "value"), [("README.md", 2.0), ("docs/python.md", 6.0), ("docs/triton.md", 101.0)]
)
def test_the_manual_s_programs_for_pytorch(gpu, page, value):
    """Their blocks are marked `py`, which the test of the manual leaves to this one."""
    (program,) = re.findall(r"(?s)```py\n(.*?)```", (ROOT / page).read_text())
    assert run(program).splitlines()[-1] == str([value] * 4)


def test_the_example_agrees_with_pytorch(gpu):
    example = ROOT / "examples/python/adamw.py"
    subprocess.run([sys.executable, example, "--steps", "3"], check=True)
