"""A driver for Triton on the CUDA driver's test double, so that both launches can be compared with
no GPU and no PyTorch."""

import ctypes
import struct
import types
from dataclasses import dataclass

import hkcache as hk
import pytest
import stand_in
from support import BUILD
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

if not (BUILD / "tests/double/libcuda.so.1").exists():
    pytest.skip("built without CUDA", allow_module_level=True)
cuda = ctypes.CDLL(str(BUILD / "tests/double/libcuda.so.1"))
CONTROL = ctypes.addressof(ctypes.c_char.in_dll(cuda, "double_control"))
FORMATS = {"fp32": "f", "fp64": "d", "fp16": "e"}


@dataclass(eq=False)
class Tensor:
    address: int = 1 << 20
    dtype: object = "float32"

    def data_ptr(self):
        return self.address


def state():
    return types.SimpleNamespace(**stand_in.read_double(CONTROL, 8))


def trail_of(work, parameters):
    """A digest of the kernels, sizes, order and first arguments of the launches of `work`."""
    stand_in.take_trail(CONTROL, parameters)
    work()
    return stand_in.take_trail(CONTROL, 0)


def pack(kind, value):
    if isinstance(kind, tuple):
        return [part for k, v in zip(kind, value) if k != "constexpr" for part in pack(k, v)]
    if kind in FORMATS:
        return [struct.pack(FORMATS[kind], value)]
    return [((value.data_ptr() if kind[0] == "*" else value) % (1 << 64)).to_bytes(8, "little")]


class Launcher:
    def __init__(self, source, metadata):
        self.kinds, self.metadata = tuple(source.signature.values()), metadata

    def __call__(self, x, y, z, stream, function, packed, described, enter, leave, *args):
        Driver.launches += 1
        enter(described)
        values = [ctypes.create_string_buffer(v, 8) for v in [*pack(self.kinds, args), b"", b""]]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = (x, y, z, 32 * self.metadata.num_warps, 1, 1, self.metadata.shared)
        if x * y * z:
            handles = ctypes.c_void_p(function), ctypes.c_void_p(stream)
            assert cuda.cuLaunchKernel(handles[0], *sizes, handles[1], pointers, None) == 0


def load_binary(name, cubin, shared, device):
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuModuleLoadData(ctypes.byref(module), cubin) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) == 0
    return module.value, function.value, 24, 0, 1024


class Driver:
    launches = stream = device = 0
    launcher_cls = Launcher
    utils = types.SimpleNamespace(
        load_binary=load_binary,
        unload_module=lambda module: None,
        get_device_properties=lambda device: {"max_shared_mem": 48 << 10},
    )

    def get_current_device(self):
        return Driver.device

    def get_current_stream(self, device):
        return Driver.stream

    def get_current_target(self):
        return GPUTarget("cuda", int(hk.Target(f"cuda:{Driver.device}").architecture[3:]), 32)


def use_device(number):
    context = ctypes.c_void_p()
    hk.Target(f"cuda:{number}")
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), number) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    Driver.device = number


def new_stream():
    made = ctypes.c_void_p()
    assert cuda.cuStreamCreate(ctypes.byref(made), 1) == 0
    return made.value


use_device(0)
driver.set_active(Driver())
