"""Arrays on the host: which are taken for which pointers."""

import array
import ctypes
import sys
import weakref

import hkcache as hk
import ml_dtypes
import numpy as np
import pytest
from support import COMPLEX64, FLOAT64, SAXPY, Tensor, refuses

POINTEES = ["int", "unsigned", "char", "_Bool", "_Float16", "_Complex float", "void", "point"]
POINTEES += ["body", "const float *", "float *const"]
PROGRAM = hk.Program(
    SAXPY
    + "typedef struct { float x, y; } point;\ntypedef struct { int id; double mass; } body;\n"
    + "".join(
        f"void at{i}({t} *p, long *out) {{ *out = (long)p; }}\n" for i, t in enumerate(POINTEES)
    )
)
BODY = np.dtype([("id", "i4"), ("mass", "f8")], align=True)
saxpy = PROGRAM.saxpy


def address_seen(pointee, value):
    out = np.full(1, -1)
    PROGRAM[f"at{POINTEES.index(pointee)}"](value, out)
    return out[0]


def test_any_buffer_serves():
    x = np.ones((2, 2), "f4")
    for y in (
        np.zeros(4, "f4"),
        array.array("f", [0] * 4),
        (ctypes.c_float * 4)(),
        memoryview(bytearray(16)).cast("f"),
    ):
        saxpy(4, 2.0, x, y)
        assert list(y) == [2] * 4


def test_a_tensor_on_the_host_serves():
    x, y = np.arange(6, dtype="f4"), np.zeros(4, "f4")
    saxpy(
        4,
        1,
        Tensor(x.ctypes.data, [4], offset=8),
        Tensor(y.ctypes.data, [2, 1, 2], strides=[2, 9, 1]),
    )
    assert list(y) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("pointee", "taken", "refused"),
    [
        ("int", ["i4"], ["u4", "f4", "i8", ">i4", "M8[s]", "O", "U1"]),
        ("unsigned", ["u4"], ["i4"]),
        ("char", ["i1", "u1", "?"], ["i2", ml_dtypes.float8_e5m2]),
        ("_Bool", ["?"], ["u1"]),
        ("_Float16", ["f2"], ["u2", ml_dtypes.bfloat16]),
        ("_Complex float", ["c8", "f4"], ["c16", "i4"]),
        ("void", ["u1", "f8", BODY, ml_dtypes.bfloat16], ["O", ">f4"]),
        ("point", ["f4", "c8", "f4,f4"], ["f8", "u1", "f4,i4", "f4,f4,f4", ">f4,>f4", "V8"]),
        ("body", [BODY], ["i4,f8", "f8", "i4"]),
    ],
)
def test_dtypes(pointee, taken, refused):
    for dtype in taken * 2:
        value = np.zeros(4, dtype)
        assert address_seen(pointee, value) == value.ctypes.data
    for dtype in refused:
        with refuses(TypeError, "kernel 'at", "parameter 1 (p)", " *'", str(np.dtype(dtype))):
            address_seen(pointee, np.zeros(4, dtype))


def test_a_packed_dtype_is_told_to_align():
    with refuses(TypeError, "the kernel expects", "align=True"):
        address_seen("body", np.zeros(4, "i4,f8"))


def test_an_array_of_ctypes_structs_is_compared_too():
    class Point(ctypes.Structure):
        _fields_ = [("x", ctypes.c_float), ("y", ctypes.c_float)]

    points = (Point * 3)()
    assert address_seen("point", points) == ctypes.addressof(points)
    with refuses(TypeError, "the kernel expects"):
        address_seen("body", points)


class Conjugated(Tensor):
    def is_conj(self):
        return True


FLOATS = np.ones(8, "f4")


@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (FLOATS[::2], ValueError, "strided"),
        (FLOATS[::-1], ValueError, "strided"),
        (FLOATS.reshape(2, 4).T, ValueError, "strided"),
        (np.broadcast_to(FLOATS[0], 4), ValueError, "strided"),
        (np.frombuffer(bytes(17), "f4", offset=1), ValueError, "aligned"),
        (FLOATS.astype(">f4"), TypeError, "byte order"),
        (bytes(16), TypeError, "uint8"),
        ([1.0] * 4, TypeError, "list"),
        (FLOATS.ctypes.data, TypeError, "Address"),
        (ctypes.c_float(1), TypeError, "c_float"),
        (np.float32(1), TypeError, "float32"),
        (Tensor(FLOATS.ctypes.data, [4], FLOAT64), TypeError, "float64"),
        (Tensor(FLOATS.ctypes.data, [4], strides=[2]), ValueError, "strided"),
        (Tensor(0, [4]), TypeError, "no plain memory"),
        (Tensor(FLOATS.ctypes.data, [4], device=(12, 0)), TypeError, "no plain memory"),
        (bytes.__new__(Tensor), TypeError, "no plain memory"),
        (Conjugated(FLOATS.ctypes.data, [4], COMPLEX64), ValueError, "resolve_conj"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_launches_nothing(x, error, words):
    y = np.zeros(4, "f4")
    with refuses(error, "kernel 'saxpy'", "parameter 3 (x)", "'const float *'", words):
        saxpy(4, 2.0, x, y)
    assert not y.any()


def test_a_read_only_buffer_needs_a_pointer_to_const():
    fixed, y = np.frombuffer(FLOATS.tobytes(), "f4"), np.zeros(4, "f4")
    saxpy(4, 1.0, fixed, y)
    assert y.all()
    with refuses(ValueError, "parameter 4 (y)", "'float *'", "read-only"):
        saxpy(4, 1.0, y, fixed)
    pointers = np.frombuffer(bytes(8), "u8")
    assert address_seen("float *const", pointers) == pointers.ctypes.data
    with refuses(ValueError, "read-only"):
        address_seen("const float *", pointers)


def test_none_empty_arrays_and_addresses():
    assert address_seen("int", None) == 0
    assert address_seen("int", hk.Address(1 << 63)) == -(1 << 63)
    saxpy(0, 1.0, FLOATS[:0:2], Tensor(0, [0, 3], strides=[1, 7]))
    y = np.zeros(4, "f4")
    addresses = hk.Address(FLOATS.ctypes.data), hk.Address(y.ctypes.data)
    with refuses(TypeError, "target="):
        saxpy(4, 3.0, *addresses)
    saxpy(4, 3.0, *addresses, target="host")
    assert list(y) == [3] * 4
    with refuses(OverflowError):
        hk.Address(-1)


def test_the_count_and_the_keywords_are_checked():
    with refuses(TypeError, "'saxpy' takes 4", "const float *", "got 3", "ndarray"):
        saxpy(4, 2.0, FLOATS)
    with refuses(TypeError, "'saxpy'", "no keyword 'y'"):
        saxpy(4, 2.0, FLOATS, y=FLOATS)
    with refuses(ValueError, "stream does not belong to host"):
        saxpy(0, 2.0, FLOATS, FLOATS, stream=7)


def test_no_reference_or_buffer_is_left_behind():
    data = bytearray(16)
    y = np.zeros(4, "f4")
    before = sys.getrefcount(y), sys.getrefcount(saxpy)
    for _ in range(50):
        saxpy[1, 1](4, 2.0, y, y)
        with refuses(TypeError):
            saxpy(4, 2.0, y, data)
    assert (sys.getrefcount(y), sys.getrefcount(saxpy)) == before
    data.append(0)


def test_many_types_of_array_take_turns():
    y = np.zeros(1, "f4")
    views = [FLOATS.view(type(f"View{i}", (np.ndarray,), {})) for i in range(300)]
    views += [FLOATS.view(np.dtype("f4", metadata={"copy": i})) for i in range(100)]
    for x in views * 2:
        saxpy(1, 1.0, x, y)
    assert y[0] == 800


def test_a_proxy_is_not_taken_for_the_array_that_it_stands_for():
    y = np.zeros(4, "f4")
    saxpy(4, 1.0, weakref.proxy(FLOATS), y)
    assert list(y) == [1] * 4


def test_an_array_must_be_aligned_for_what_the_kernel_points_at():
    program = hk.Program("""
        typedef float four __attribute__((vector_size(16)));
        struct three { float x, y, z; };
        struct body { int id; double mass; };
        void vector(four *p) { *p += *p; }
        void triple(struct three *p) { p->x = 5; }
        void weigh(struct body *p) { p->mass = 1; }
        void any(void *p) {}""")
    floats = np.ones(16, "f4")
    program.vector(floats[4:])
    program.triple(floats[1:])
    assert list(floats[:6]) == [1, 5, 1, 1, 2, 2]
    with refuses(ValueError, "aligned"):
        program.vector(floats[1:])
    with refuses(ValueError, "aligned"):
        program.weigh(floats[1:5].view(BODY))
    with refuses(TypeError, "Python objects"):
        program.any((ctypes.py_object * 2)())
