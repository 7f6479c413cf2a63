"""Reading the streams and queues of other libraries."""

import sys
from typing import Any

from . import _core
from . import _elements as el


def target_of(queue: Any) -> _core.Target:
    """The target for a pyopencl.CommandQueue."""
    properties = sys.modules["pyopencl"].command_queue_properties
    if queue.properties & properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise ValueError("launches are ordered by their queue, so it cannot be an out-of-order one")
    return _core.adopt_opencl(queue.context.int_ptr, queue.device.int_ptr)


def describe(stream: Any) -> tuple[int, int, _core.Target | None]:
    """The driver's handle, its place, and the target if the stream decides it."""
    if type(stream) is int:
        if not 0 <= stream < 1 << 64:
            raise OverflowError(f"the stream {stream} is no handle of the driver")
        return stream, el.ANYWHERE, None
    if (handle := getattr(stream, "cuda_stream", None)) is not None:  # PyTorch
        return handle, el.CUDA, None
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        return (protocol() if callable(protocol) else protocol)[1], el.CUDA, None
    package = type(stream).__module__.partition(".")[0]
    if package == "cupy" and hasattr(stream, "wait_event"):
        return stream.ptr, el.CUDA, None
    if package == "numba" and hasattr(stream, "auto_synchronize"):
        return int(getattr(stream.handle, "value", stream.handle) or 0), el.CUDA, None
    if isinstance(stream, getattr(sys.modules.get("pyopencl"), "CommandQueue", ())):
        return stream.int_ptr, el.OPENCL, target_of(stream)
    raise TypeError(
        "a stream is one of PyTorch, CuPy, Numba or cuda.core, a pyopencl.CommandQueue or a "
        f"CUstream as an int, not {type(stream).__name__}"
    )
