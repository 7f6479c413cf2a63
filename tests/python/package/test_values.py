"""Arguments that are passed by value arrive exactly, or are refused."""

import ctypes
import math

import hkcache as hk
import ml_dtypes
import numpy as np
import pytest
from support import refuses

TYPES = {
    "signed char": "i1",
    "uint8_t": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int32_t": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
}
OTHERS = ["_Bool", "float", "double", "long double", "_Float16", "_Complex float", "__int128"]
OTHERS += ["_Complex double", "small", "vector", "body", "either", "span"]
SOURCE = """
#include <stddef.h>
#include <stdint.h>
#include <string.h>
typedef short small;
typedef float vector __attribute__((vector_size(16)));
typedef struct { int32_t id; float mass; double at[2]; } body;
typedef union { float f; int i; } either;
typedef struct { float *data; long size; } span;
typedef struct { double values[200]; } large;
void sum(large l, double *out) { for (int i = 0; i < 200; i++) *out += l.values[i]; }
"""
NAMES = [*TYPES, *OTHERS]
SOURCE += "".join(
    f"void echo{i}({name} value, void *out) {{ memcpy(out, &value, sizeof value); }}\n"
    for i, name in enumerate(NAMES)
)
SOURCE += f"void many({', '.join(f'int a{i}' for i in range(70))}, int *out) {{ *out = a0 + a69; }}"
PROGRAM = hk.Program(SOURCE)
BODY = np.dtype([("id", "i4"), ("mass", "f4"), ("at", "f8", 2)])


def echo(name, value, dtype):
    out = np.zeros(64, "u1")
    try:
        PROGRAM[f"echo{NAMES.index(name)}"](value, out)
    except Exception:
        assert not out.any()
        raise
    return np.frombuffer(out, dtype, 1)[0]


@pytest.mark.parametrize("name", TYPES)
def test_an_integer_takes_its_whole_range_and_no_more(name):
    limits = np.iinfo(TYPES[name])
    for value in (limits.min, limits.max, np.uint8(7), True):
        assert echo(name, value, TYPES[name]) == value
    for value in (limits.min - 1, limits.max + 1, 1 << 200):
        with refuses(OverflowError, "kernel 'echo", "parameter 1 (value)", "int", str(limits.max)):
            echo(name, value, TYPES[name])


@pytest.mark.parametrize(
    "value", [1.0, np.float32(1), "1", None, np.ones(1, "i4"), 1j, np.timedelta64(1, "s")]
)
def test_an_integer_takes_nothing_else(value):
    with refuses(TypeError, "parameter 1", "'int32_t'", "pass an integer"):
        echo("int32_t", value, "i4")


def test_a_numpy_integer_is_checked_by_its_value():
    with refuses(OverflowError, "'uint8_t'", "int64"):
        echo("uint8_t", np.int64(256), "u1")


def test_a_typedef_has_the_range_of_its_type():
    assert echo("small", -3, "i2") == -3
    with refuses(OverflowError, "small"):
        echo("small", 1 << 15, "i2")


def test_wide_integers():
    assert echo("__int128", -(1 << 100), "V16").tobytes() == (-(1 << 100)).to_bytes(
        16, "little", signed=True
    )


def test_bool():
    assert [echo("_Bool", v, "?") for v in (True, False, np.True_, 1)] == [True, False, True, True]
    with refuses(OverflowError, "between 0 and 1"):
        echo("_Bool", 2, "?")


@pytest.mark.parametrize(
    ("name", "dtype"), [("_Float16", "f2"), ("float", "f4"), ("double", "f8"), ("long double", "g")]
)
def test_floats_round_as_numpy_does(name, dtype):
    for value in (0.1, -1, 3, np.float32(0.3), np.float16(2.5), ml_dtypes.bfloat16(1.5), math.inf):
        assert echo(name, value, dtype) == np.dtype(dtype).type(float(value))
    assert np.isnan(echo(name, math.nan, dtype))
    for value in ("1.0", 1j, None, np.ones(1)):
        with refuses(TypeError, name):
            echo(name, value, dtype)


@pytest.mark.parametrize(
    ("name", "value"), [("_Float16", 7e4), ("float", 1e39), ("double", 9**999)]
)
def test_a_float_that_would_become_infinite_is_refused(name, value):
    with refuses(OverflowError, name, "too large"):
        echo(name, value, "u1")


def test_bfloat16_rounds_as_ml_dtypes_does():
    from hkcache._scalars import _pack_bfloat16

    bits = np.random.default_rng(1).integers(0, 0x7F7F0000, 3000, dtype="u4")
    bits[:1000] = bits[:1000] & 0xFFFF0000 | 0x8000  # ties
    bits[:50] &= 0x3FFFF  # subnormals
    for value in (*bits.view("f4"), *-bits.view("f4")):
        assert _pack_bfloat16(float(value)) == ml_dtypes.bfloat16(value).tobytes()


def test_complex_numbers():
    assert echo("_Complex float", 1 + 2j, "c8") == 1 + 2j
    assert echo("_Complex double", np.complex64(3 - 1j), "c16") == 3 - 1j
    assert echo("_Complex double", 2.5, "c16") == 2.5


def test_vectors():
    assert list(echo("vector", (1, 2.5, 3, 4), "4f4")) == [1, 2.5, 3, 4]
    with refuses(OverflowError, "'vector'", "member 2"):
        echo("vector", (1, 1e39, 3, 4), "4f4")
    with refuses(TypeError, "'vector'", "3 numbers", "expects 4"):
        echo("vector", (1, 2, 3), "4f4")


def test_a_struct_comes_from_a_tuple_numpy_ctypes_or_bytes():
    class Body(ctypes.Structure):
        _fields_ = [("id", ctypes.c_int), ("mass", ctypes.c_float), ("at", ctypes.c_double * 2)]

    array = np.array([(7, 1.5, (2, 3))], BODY)
    for value in (
        (7, 1.5, (2, 3)),
        (7, 1.5, 2, 3),
        array,
        array[0],
        Body(7, 1.5, (2, 3)),
        array.tobytes(),
    ):
        assert echo("body", value, BODY) == array[0]


def test_a_struct_of_another_layout_is_refused():
    class Swapped(ctypes.BigEndianStructure):
        _fields_ = [("id", ctypes.c_int), ("mass", ctypes.c_float), ("at", ctypes.c_double * 2)]

    wrong = np.dtype([("mass", "f4"), ("id", "i4"), ("at", "f8", 2)])
    for value, words in [
        (np.zeros(1, wrong)[0], "the kernel expects"),
        (np.zeros(1, BODY.newbyteorder())[0], "byte order"),
        (Swapped(), "byte order"),
        (np.zeros(1, [("id", "i4")])[0], "4 bytes"),
        (np.zeros(2, BODY), "pass a tuple"),
        ((1.5, 1.5, 2, 3), "member 1"),
        (b"short", "5 bytes"),
    ]:
        with refuses(TypeError, "parameter 1", "'body'", words):
            echo("body", value, BODY)


def test_a_union_is_not_guessed_from_a_tuple():
    assert echo("either", np.array([(2.5,)], [("f", "f4")]), "f4") == 2.5
    with refuses(TypeError, "members are not known"):
        echo("either", (1,), "f4")


def test_a_pointer_in_a_struct_is_an_address():
    assert list(echo("span", (hk.Address(4096), 3), "2i8")) == [4096, 3]
    with refuses(TypeError, "member 1", "Address"):
        echo("span", (4096, 3), "2i8")


def test_large_structs_and_many_arguments():
    total, out = np.zeros(1), np.zeros(1, "i4")
    PROGRAM.sum(list(range(200)), total)
    PROGRAM.many(*range(1, 71), out)
    assert (total[0], out[0]) == (19900, 71)


def test_wide_numbers_do_not_pass_through_a_double():
    program = hk.Program("""
        void wide(long double x, long double *out) { *out = x; }
        void narrow(double x) {}""")
    out = np.zeros(1, np.longdouble)
    for number in (0, 1, -3, 2**63 + 1, -(2**64) + 1, 2**200 - 1):
        program.wide(number, out)
        assert int(out[0]) == (2**200 if number == 2**200 - 1 else number)
    with refuses(OverflowError, "too large"):
        program.narrow(np.longdouble("1e400"))
    program.narrow(np.longdouble("inf"))
