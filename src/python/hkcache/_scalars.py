"""Turning Python's numbers into the bytes of C's. Each function raises TypeError or OverflowError
with only the reason, and Parameter adds the rest of the message."""

import math
import numbers
import operator
import struct
from typing import Any

from . import _layouts
from ._arrays import is_instance

_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


def integer_range(size: int, is_signed: bool | None) -> tuple[int, int]:
    """Where the signedness is not known, both ranges are allowed."""
    half = 1 << (8 * size - 1)
    return (0 if is_signed is False else -half), (half - 1 if is_signed else 2 * half - 1)


def pack_integer(value: Any, size: int, least: int, most: int) -> bytes:
    if is_instance(value, "numpy", "bool_"):
        value = bool(value)
    if not isinstance(value, numbers.Integral) or not hasattr(value, "__index__"):
        raise TypeError("pass an integer")
    number = operator.index(value)
    if not least <= number <= most:
        raise OverflowError(f"it must be between {least} and {most}")
    return number.to_bytes(size, "little", signed=number < 0)


def _pack_bfloat16(number: float) -> bytes:
    """Rounds once, to the nearest even, as a detour through float would not."""
    if math.isfinite(number) and number:
        unit = 2.0 ** (max(math.frexp(number)[1], -125) - 8)
        number = math.copysign(round(number / unit) * unit, number)
    return struct.pack("<f", number)[2:]


def _pack_long_double(number: float) -> bytes:
    import ctypes

    return bytes(ctypes.c_longdouble(number))


def _pack_float128(number: float) -> bytes:
    sign = int(math.copysign(1, number) < 0) << 127
    if not math.isfinite(number):
        bits = 0x7FFF << 112 | math.isnan(number) << 111
    else:
        fraction, exponent = math.frexp(abs(number))
        bits = ((exponent + 16382) << 112) + int(fraction * 2**113) - (1 << 112) if number else 0
    return (sign | bits).to_bytes(16, "little")


def _pack_wide_integer(number: int, kind: int) -> bytes:
    """Rounds once, to the nearest even, to more digits than Python's float has."""
    from fractions import Fraction

    is_x87 = kind == _layouts.FLOAT and _pack_long_double(1.0)[7] == 0x80
    digits, length = 64 if is_x87 else 113, number.bit_length()
    if not number:
        return bytes(16)
    fraction = round(Fraction(abs(number) << digits, 1 << length))
    if fraction >> digits:
        fraction, length = fraction >> 1, length + 1
    head = (number < 0) << 15 | length + 16382
    bits = head << 64 | fraction if is_x87 else (head << 112) + fraction - (1 << 112)
    return bits.to_bytes(16, "little")


def _is_real(value: Any) -> bool:
    if is_instance(value, "numpy", "generic"):
        return value.dtype.kind in "iuf" or value.dtype.name == "bfloat16"
    return isinstance(value, numbers.Real)


def pack_float(value: Any, kind: int, size: int) -> bytes:
    if type(value) is not float and not _is_real(value):
        raise TypeError("pass a real number")
    if kind == _layouts.FLOAT and size == 16 and is_instance(value, "numpy", "longdouble"):
        return bytes(value.tobytes())
    try:
        number = float(value)
        if math.isinf(number) and number != value:
            raise OverflowError
        if size == 16 and isinstance(value, numbers.Integral):
            return _pack_wide_integer(operator.index(value), kind)
        if kind == _layouts.BFLOAT16:
            return _pack_bfloat16(number)
        if size == 16:
            return (
                _pack_float128(number) if kind == _layouts.FLOAT128 else _pack_long_double(number)
            )
        return struct.pack(_FORMATS[size], number)
    except OverflowError:
        raise OverflowError("it is too large for that type") from None
