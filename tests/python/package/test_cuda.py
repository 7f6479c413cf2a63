"""CUDA on the driver's test double, with stand-ins for the array libraries."""

import ctypes
import gc
import struct
import types
import weakref

import hkcache as hk
import numpy as np
import pytest
import stand_in
from support import BFLOAT16, BUILD, CUDA, SAXPY, Tensor, refuses

if not (BUILD / "tests/double/libcuda.so.1").exists():
    pytest.skip("built without CUDA", allow_module_level=True)
driver = ctypes.CDLL(str(BUILD / "tests/double/libcuda.so.1"))

PROGRAM = hk.Program(
    """
    #include <cuda_bf16.h>
    struct body { int id; double mass; };
    __device__ int table[4];
    __global__ void fill(float *y, int n) {}
    __global__ void copy(float *y, const float *x) {}
    __global__ void bodies(body *b) {}
    __global__ void brains(__nv_bfloat16 *y) {}
    __global__ void brain(__nv_bfloat16 x) {}
    __global__ void vector(float4 x) { table[0] = x.x; }
    namespace ns { template <class T, int N> __global__ void sum(T *y) {} }
    """
)
fill = PROGRAM.fill
ADDRESS = 1 << 20


def state(argument_bytes=8):
    control = ctypes.addressof(ctypes.c_char.in_dll(driver, "double_control"))
    return types.SimpleNamespace(**stand_in.read_double(control, argument_bytes))


def tensor(device=0, **options):
    return Tensor(ADDRESS, [4], device=(CUDA, device), **options)


def interface(**changes):
    fields = {"shape": (4,), "typestr": "<f4", "data": (ADDRESS, False), "version": 3}
    return types.SimpleNamespace(__cuda_array_interface__=fields | changes)


@pytest.fixture
def stream():
    """A new stream of device 0."""
    hk.Target("cuda:0")
    context, made = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(made), 1) == 0
    yield made.value
    stand_in.set_stream(0, 0)
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    driver.cuDevicePrimaryCtxRelease_v2(0)


@pytest.fixture(autouse=True)
def the_driver_is_used_well():
    before = state().misuses
    yield
    assert state().misuses == before


def test_sizes_reach_the_driver():
    fill[(2, 3), 32](tensor(), 1, shared=64)
    last = state()
    assert (last.grid, last.block, last.shared) == ((2, 3, 1), (32, 1, 1), 64)
    assert last.argument[:8] == struct.pack("P", ADDRESS)
    fill[np.int64(5), [4, 2, 2], None, 16](tensor(), 1)
    assert (state().grid, state().block, state().shared) == ((5, 1, 1), (4, 2, 2), 16)
    fill[1000, None](tensor(), 1)
    assert (state().grid, state().block) == ((4, 1, 1), (256, 1, 1))
    fill[4, 32](tensor(), 1, cluster=2, cooperative=True)
    assert state().attributes == 2
    launches = state().launches
    fill[0, 32](tensor(), 1)
    assert state().launches == launches


def test_the_arrays_choose_the_device():
    for device in (1, 0, 2):
        fill[1, 1](tensor(device), 1)
        assert state().device == device
    fill[1, 1](hk.Address(ADDRESS), 1, target="cuda:1")
    assert state().device == 1


def test_the_arrays_choose_the_stream(stream):
    fill[1, 1](interface(stream=stream), 1)
    assert state().stream == stream
    PROGRAM.copy[1, 1](tensor(), interface(stream=1))
    assert state().stream in (0, 1)
    stand_in.set_stream(0, stream)
    PROGRAM.copy[1, 1](tensor(), interface())
    assert state().stream == stream
    with refuses(ValueError, "'copy'", "different streams", "stream="):
        PROGRAM.copy[1, 1](tensor(), interface(stream=1))
    PROGRAM.copy[1, 1](tensor(), interface(stream=1), stream=0)
    assert state().stream == 0


def test_streams_of_other_libraries(stream):
    for given in (
        stream,
        types.SimpleNamespace(cuda_stream=stream),
        types.SimpleNamespace(__cuda_stream__=lambda: (0, stream)),
    ):
        fill[1, 1](tensor(), 1)
        fill[1, 1, given](tensor(), 1)
        assert state().stream == stream
    with refuses(TypeError, "a stream is", "str"):
        fill[1, 1](tensor(), 1, stream="fast")


@pytest.mark.parametrize(
    ("error", "words", "launch"),
    [
        (TypeError, "on the host", lambda: fill[1, 1](np.ones(1, "f4"), 1)),
        (TypeError, "on the host", lambda: PROGRAM.copy[1, 1](tensor(), np.ones(1, "f4"))),
        (ValueError, "on cuda:1", lambda: PROGRAM.copy[1, 1](tensor(0), tensor(1))),
        (ValueError, "on cuda:0", lambda: fill[1, 1](tensor(), 1, target="cuda:1")),
        (TypeError, "written in CUDA", lambda: fill(np.ones(1, "f4"), 1, target="host")),
        (
            TypeError,
            "written in C ",
            lambda: hk.Program(SAXPY).saxpy[1, 1](1, 1, tensor(), tensor()),
        ),
        (TypeError, "needs sizes", lambda: fill(tensor(), 1)),
        (TypeError, "bfloat16", lambda: fill[1, 1](tensor(dtype=BFLOAT16), 1)),
        (TypeError, "int32", lambda: fill[1, 1](interface(typestr="<i4"), 1)),
        (TypeError, "byte order", lambda: fill[1, 1](interface(typestr=">f4"), 1)),
        (ValueError, "strided", lambda: fill[1, 1](interface(strides=(8,)), 1)),
        (ValueError, "read-only", lambda: fill[1, 1](interface(data=(ADDRESS, True)), 1)),
        (TypeError, "no plain memory", lambda: fill[1, 1](interface(mask=interface()), 1)),
        (OverflowError, "'int'", lambda: fill[1, 1](tensor(), 1 << 31)),
        (hk.LimitError, "block", lambda: fill[1, 2048](tensor(), 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_launches_nothing(error, words, launch):
    before = state().launches
    with refuses(error, "kernel '", words):
        launch()
    assert state().launches == before


def test_the_interface_describes_structs():
    fields = [("id", "<i4"), ("", "|V4"), ("mass", "<f8")]
    PROGRAM.bodies[1, 1](interface(typestr="|V16", descr=fields))
    with refuses(TypeError, "the kernel expects"):
        PROGRAM.bodies[1, 1](interface(typestr="|V16", descr=fields[::-1]))


def test_bfloat16_vectors_and_templates():
    PROGRAM.brains[1, 1](tensor(dtype=BFLOAT16))
    state(2)
    PROGRAM.brain[1, 1](1.5)
    assert state(16).argument[:2] == b"\xc0\x3f"
    PROGRAM.vector[1, 1]((1, 2, 3, 4))
    assert state().argument[:16] == struct.pack("4f", 1, 2, 3, 4)
    program = hk.Program("namespace ns { template <class T, int N> __global__ void sum(T *y) {} }")
    program["ns::sum<float, 128>"][1, 1](tensor())
    with refuses(TypeError, "'ns::sum<int, 128>'", "(y) is 'int *'", "float32"):
        program["ns::sum<int, 128>"][1, 1](tensor())


def test_variables_and_facts():
    table = fill.variable("table")
    table.write(np.arange(4, dtype="i4"))
    assert list(np.frombuffer(table.read(), "i4")) == [0, 1, 2, 3]
    assert fill.info().registers > 0
    assert fill.signature("cuda,arch=sm_90")[0].type == "float *"


def test_a_batch_becomes_a_graph_on_the_stream_that_is_current_at_its_submit(stream):
    batch, before = hk.Batch(), hk.stats()["graph_replays"]
    for step in range(6):
        stand_in.set_stream(0, 0)
        for _ in range(20):
            batch.add(fill[1, 32], tensor(), step)
        stand_in.set_stream(0, stream)
        batch.submit()
        assert state().stream == stream
    assert hk.stats()["graph_replays"] > before


def trail_of(launch, i):
    """A digest of the kernel, its sizes and its arguments, whether or not a graph launches it."""
    control = ctypes.addressof(ctypes.c_char.in_dll(driver, "double_control"))
    stand_in.take_trail(control, 2)
    launch(i)
    return stand_in.take_trail(control, 0)


def replays_during(launch, count=40):
    """Each launch must do at once what it does when a launch of other sizes precedes it."""
    expected = []
    for i in range(count):
        fill[7, 7](tensor(), 0)
        expected.append(trail_of(launch, i))
    assert len(set(expected) - {0}) == count
    before = hk.stats()["graph_replays"]
    assert [trail_of(launch, i) for i in range(count)] == expected
    return hk.stats()["graph_replays"] - before


def test_a_streak_of_one_kernel_goes_through_a_graph_at_once(stream):
    def launch(i):
        fill[3, 32](Tensor(ADDRESS + 16 * i, [4], device=(CUDA, 0)), i)
        assert state().stream == stream

    stand_in.set_stream(0, stream)
    assert replays_during(launch) >= 20
    assert replays_during(lambda i: fill[1 + i % 2, 32](tensor(), i)) == 0
    assert replays_during(lambda i: fill[4, 32](tensor(), i, cooperative=True)) == 0
    kernels = [fill, hk.Program("__global__ void k(float *y, int n) {}").k]
    assert replays_during(lambda i: kernels[i % 2][1, 32](tensor(), i)) == 0


def test_a_failure_in_a_streak_names_no_batch():
    for _ in range(40):
        with pytest.raises(hk.LimitError, match="^kernel 'fill'"):
            fill[1, 2048](tensor(), 1)


def test_a_batch_has_one_device_at_a_time():
    batch = hk.Batch()
    batch.add(fill[1, 1], tensor(0), 1)
    with refuses(ValueError, "on cuda:1"):
        batch.add(fill[1, 1], tensor(1), 1)
    with refuses(ValueError, "the batch is for cuda:0"):
        batch.add(fill[1, 1], tensor(1), 1, target="cuda:1")
    batch.submit()
    batch.add(fill[1, 1], tensor(1), 1)
    batch.submit()
    assert state().device == 1


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_captured_kernel_outlives_its_program(stream, in_a_batch):
    captured, plain = (hk.Program("__global__ void k(float *y) {}").k for _ in range(2))
    stand_in.set_stream(0, stream)
    plain[1, 1](tensor())
    graph = ctypes.c_void_p()
    assert driver.cuStreamBeginCapture_v2(ctypes.c_void_p(stream), 0) == 0
    if in_a_batch:
        batch = hk.Batch()
        batch.add(captured[1, 1], tensor())
        batch.submit()
    else:
        captured[1, 1](tensor())
    assert driver.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
    watched = weakref.ref(captured), weakref.ref(plain)
    del captured, plain
    gc.collect()
    assert [each() is None for each in watched] == [False, True]


def test_launches_go_on_after_a_device_is_reset():
    replays_during(lambda i: fill[1, 1](tensor(2), i))
    assert driver.cuDevicePrimaryCtxReset_v2(2) == 0
    with refuses(hk.StaleError):
        fill[1, 1](tensor(2), 1)
    assert replays_during(lambda i: fill[1, 1](tensor(2), i)) >= 20
