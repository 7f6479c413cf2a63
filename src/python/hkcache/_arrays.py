"""How each type of argument is read. No framework is imported here: one that has made an array is
in sys.modules already."""

import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any

from . import _core, _streams
from . import _elements as el

# The means, as in arrays.c.
PLAIN, INTEGER, REAL, _, NUMPY, BUFFER, CUPY, DESCRIPTION, ADDRESS = range(9)

# The address, element, place, device, whether it is read-only, its flaw, stream and target.
Description = tuple[int, int, int, int, bool, int, int | None, _core.Target | None]

_UNREADABLE: Description = (0, el.OTHER, el.ANYWHERE, -1, False, el.UNREADABLE, None, None)


class Address:
    """A raw address for a pointer parameter. Nothing about it is checked.

    A plain int is refused for a pointer, because it is usually an argument in the wrong place.
    """

    __slots__ = ("address",)

    def __init__(self, address: int) -> None:
        self.address = operator.index(address)
        if not 0 <= self.address < 1 << 64:
            raise OverflowError(f"the address {address} does not fit in 64 bits")

    def __repr__(self) -> str:
        return f"hkcache.Address({self.address:#x})"


def is_instance(value: object, module: str, *names: str) -> bool:
    """By the real type, which the extension relies on; a proxy can deceive isinstance."""
    found = (getattr(sys.modules.get(module), name, None) for name in names)
    return any(isinstance(kind, type) and issubclass(type(value), kind) for kind in found)


def _is_compact(interface: dict[str, Any]) -> bool:
    shape, strides = interface["shape"], interface.get("strides")
    if strides is None or 0 in shape:
        return True
    expected = int(interface["typestr"][2:].partition("[")[0] or 8)
    for length, stride in zip(reversed(shape), reversed(strides)):
        if length != 1 and stride != expected:
            return False
        expected *= length
    return True


def _describe_interface(value: Any, interface: dict[str, Any], place: int) -> Description:
    address, is_read_only = interface["data"]
    device = _core.device_of(address) if place == el.CUDA and address else -1
    if device is None or interface.get("mask") is not None:
        return _UNREADABLE
    element = el.of_typestr(interface["typestr"])
    if hasattr(getattr(value, "dtype", None), "isbuiltin"):
        element = el.of_dtype(value.dtype)
    flaw = el.SOUND if _is_compact(interface) else el.STRIDED
    return (address or 0, element, place, device, is_read_only, flaw, interface.get("stream"), None)


def _describe_any(value: Any) -> Description | None:
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return _describe_interface(value, interface, el.CUDA)
    interface = getattr(value, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        return _describe_interface(value, interface, el.HOST)
    return None


def hidden_flaw(tensor: Any) -> int:
    """What DLPack cannot tell of a PyTorch tensor: a lazy change of sign, or freed storage."""
    if any(getattr(tensor, name, bool)() for name in ("is_conj", "is_neg")):
        return el.CONJUGATE
    storage = getattr(tensor, "untyped_storage", None)
    return el.UNREADABLE if storage and tensor.numel() and not storage().nbytes() else el.SOUND


def _describe_torch(tensor: Any) -> Description:
    """For releases before 2.10, whose CUDA array interface tells neither stream nor bfloat16."""
    if not (tensor.is_cuda or tensor.is_cpu) or str(tensor.layout) != "torch.strided":
        return _UNREADABLE
    address = tensor.data_ptr()
    flaw = hidden_flaw(tensor) or (el.SOUND if tensor.is_contiguous() else el.STRIDED)
    if flaw == el.UNREADABLE or (tensor.numel() and not address):
        return _UNREADABLE
    element = el.BY_NAME.get(str(tensor.dtype).removeprefix("torch."), el.OTHER)
    if tensor.is_cpu:
        return (address, element, el.HOST, 0, False, flaw, None, None)
    device = tensor.get_device()
    stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream
    return (address, element, el.CUDA, device, False, flaw, stream, None)


def _describe_opencl_buffer(buffer: Any) -> Description:
    is_read_only = bool(buffer.flags & sys.modules["pyopencl"].mem_flags.READ_ONLY)
    context = buffer.context.int_ptr
    return (buffer.int_ptr, el.UNTYPED, el.OPENCL, context, is_read_only, el.SOUND, None, None)


def _describe_opencl_array(array: Any) -> Description:
    buffer, queue = array.base_data, array.queue
    if buffer is None:  # an empty array
        address, context, is_read_only = 0, -1, False
    elif is_instance(buffer, "pyopencl", "MemoryObjectHolder"):
        address, _, _, context, is_read_only, *_ = _describe_opencl_buffer(buffer)
    else:
        return _UNREADABLE
    flaw = el.OFFSET if array.offset else el.SOUND if array.flags.c_contiguous else el.STRIDED
    stream, target = (None, None) if queue is None else (queue.int_ptr, _streams.target_of(queue))
    return (
        address,
        el.of_dtype(array.dtype),
        el.OPENCL,
        context,
        is_read_only,
        flaw,
        stream,
        target,
    )


def _choose(value: Any) -> tuple[int, Callable[..., object] | None]:
    if isinstance(value, Address):
        return ADDRESS, None
    if isinstance(value, numbers.Integral) and not is_instance(value, "numpy", "timedelta64"):
        return INTEGER, None
    if isinstance(value, float) or is_instance(value, "numpy", "floating"):
        return REAL, None
    # Some of these have a buffer, but none is an array.
    if (
        isinstance(value, (numbers.Number, str, tuple, list, type(None)))
        or is_instance(value, "numpy", "generic")
        or is_instance(value, "_ctypes", "_SimpleCData", "_Pointer")
        or is_instance(value, "pyopencl", "Image")
    ):
        return PLAIN, None
    if is_instance(value, "torch", "Tensor"):
        return DESCRIPTION, _describe_torch
    if is_instance(value, "cupy", "ndarray") and hasattr(value, "_c_contiguous"):
        return CUPY, sys.modules["cupy"].cuda.get_current_stream
    if is_instance(value, "pyopencl.array", "Array"):
        return DESCRIPTION, _describe_opencl_array
    if is_instance(value, "pyopencl", "MemoryObjectHolder"):
        return DESCRIPTION, _describe_opencl_buffer
    if hasattr(type(value), "__cuda_array_interface__"):
        return DESCRIPTION, _describe_any
    if is_instance(value, "numpy", "ndarray") and sys.modules["numpy"].__version__[:2] in (
        "1.",
        "2.",
    ):
        return NUMPY, None
    if isinstance(value, (bytes, bytearray, memoryview)) or is_instance(value, "array", "array"):
        return BUFFER, None
    return DESCRIPTION, _describe_any


_lent: set[object] = set()  # the extension borrows these functions for good


def classify(value: object) -> tuple[int, Callable[..., object] | None, object, bool]:
    """The means for this value's type and their function; DLPack's capsule, which comes before
    them; and whether the type is one of PyTorch's own, which nothing has changed."""
    means, function = _choose(value)
    _lent.add(function)
    torch = sys.modules["torch"] if function is _describe_torch else None
    is_torch = torch is not None and type(value) in (torch.Tensor, torch.nn.Parameter)
    return means, function, getattr(type(value), "__dlpack_c_exchange_api__", None), is_torch
