"""pyopencl's arrays, buffers and queues."""

import hkcache as hk
import numpy as np
import pytest
from support import BUILD, refuses

cl = pytest.importorskip("pyopencl")
arrays = pytest.importorskip("pyopencl.array")

PROGRAM = hk.Program(
    """
    __kernel void saxpy(float a, __global const float *x, __global float *y) {
      y[get_global_id(0)] += a * x[get_global_id(0)];
    }
    __kernel void reverse(__global float *y, __local float *copy, float2 scale) {
      int i = get_local_id(0);
      copy[i] = y[i];
      barrier(CLK_LOCAL_MEM_FENCE);
      y[i] = scale.x * copy[get_local_size(0) - 1 - i] + scale.y;
    }
    """
)


@pytest.fixture(scope="module")
def queue():
    if "HK_WITH_OPENCL=0" in (BUILD / "flags").read_text():
        pytest.skip("built without OpenCL")
    try:
        return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    except cl.Error:
        pytest.skip("no OpenCL device")


def upload(queue, values, dtype="f4"):
    return arrays.to_device(queue, np.array(values, dtype))


def test_arrays_bring_their_context_and_queue(queue):
    x, y = upload(queue, [1, 2, 3]), upload(queue, [0, 0, 0])
    PROGRAM.saxpy[3, None](2.0, x, y)
    batch = hk.Batch()
    batch.add(PROGRAM.saxpy[1, 3], 1.0, x, y)
    batch.add(PROGRAM.reverse[1, 3], y, cl.LocalMemory(12), (2, 1))
    batch.submit()
    assert list(y.get()) == [19, 13, 7]


def test_buffers_need_a_queue(queue):
    x, y = upload(queue, [1, 2, 3]), upload(queue, [0, 0, 0])
    with refuses(ValueError, "'saxpy'", "stream="):
        PROGRAM.saxpy[3, None](2.0, x.data, y.data)
    PROGRAM.saxpy[3, None](2.0, x.data, y.data, stream=queue)
    assert list(y.get()) == [2, 4, 6]


def test_a_read_only_buffer_needs_a_pointer_to_const(queue):
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    x, y = cl.Buffer(queue.context, flags, hostbuf=np.ones(3, "f4")), upload(queue, [0, 0, 0])
    PROGRAM.saxpy[3, None](2.0, x, y)
    assert list(y.get()) == [2, 2, 2]
    with refuses(ValueError, "parameter 3 (y)", "read-only"):
        PROGRAM.saxpy[3, None](2.0, y, x)


def test_bad_input_launches_nothing(queue):
    x, y = upload(queue, [1, 2, 3]), upload(queue, [0, 0, 0])
    foreign = cl.CommandQueue(cl.Context([queue.device]))
    for error, words, wrong, keywords in [
        (TypeError, "int32", upload(queue, [1, 2, 3], "i4"), {}),
        (TypeError, "on the host", np.ones(3, "f4"), {}),
        (ValueError, "starts inside", x[1:], {}),
        (ValueError, "strided", x[::2], {}),
        (
            ValueError,
            "different streams or queues",
            x.with_queue(cl.CommandQueue(queue.context)),
            {},
        ),
        (ValueError, "OpenCL context", x, {"stream": foreign}),
        (ValueError, "stream does not belong", x, {"stream": 1234}),
    ]:
        with refuses(error, words):
            PROGRAM.saxpy[1, None](2.0, wrong, y, **keywords)
    assert not y.get().any()
