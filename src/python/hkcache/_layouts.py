"""The members of structs, as the compiler reports them and as NumPy and ctypes do."""

import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _core
from . import _elements as el

# hk_kind
INTEGER, FLOAT, POINTER, STRUCT, LOCAL, SVM, IMAGE, SAMPLER, BFLOAT16, FLOAT128 = range(1, 11)

_KINDS = {
    el.INT: INTEGER,
    el.UINT: INTEGER,
    el.BOOL: INTEGER,
    el.FLOAT: FLOAT,
    el.BFLOAT: BFLOAT16,
}
_LETTERS = {(INTEGER, 1): "b", (INTEGER, 2): "h", (INTEGER, 4): "i", (INTEGER, 8): "q"}
_LETTERS |= {(FLOAT, 2): "e", (FLOAT, 4): "f", (FLOAT, 8): "d"}
_MEMBER = struct.Struct("4I")


class Member(NamedTuple):
    """An hk_member: `length` adjacent numbers."""

    kind: int
    size: int
    offset: int
    length: int


class Layout(NamedTuple):
    members: tuple[Member, ...]
    size: int

    @staticmethod
    def unpack(members: bytes, size: int) -> "Layout":
        return Layout(tuple(Member(*fields) for fields in _MEMBER.iter_unpack(members)), size)

    def pack(self) -> tuple[bytes, int]:
        return b"".join(_MEMBER.pack(*member) for member in self.members), self.size

    def scalars(self) -> list[Member]:
        """One member for each number."""
        return [
            Member(m.kind, m.size, m.offset + i * m.size, 1)
            for m in self.members
            for i in range(m.length)
        ]

    def alignment(self) -> int:
        """Compilers do not report it. What has the shape of a vector is taken for one."""
        if len(self.members) == 1 and self.members[0].kind != STRUCT and self.size.bit_count() == 1:
            return min(self.size, 16)
        numbers = [m for m in self.members if m.kind != STRUCT]
        is_packed = any(m.offset % m.size or self.size % m.size for m in numbers)
        return 1 if is_packed else max((m.size for m in numbers), default=1)

    def packer(self) -> struct.Struct | None:
        """For a flat tuple of Python's own numbers, if the struct module has all the types."""
        letters, end = "<", 0
        for kind, size, offset, length in self.members:
            if offset < end or (kind, size) not in _LETTERS:
                return None
            letters += f"{offset - end}x{length}{_LETTERS[kind, size]}"
            end = offset + size * length
        return struct.Struct(f"{letters}{self.size - end}x") if self.members else None

    def misfit(self, wanted: "Layout") -> str:
        """Why data with this layout does not suit `wanted`, or "" if it does."""
        return _core.compare_layouts(*self.pack(), *wanted.pack())


def of_element(element: int, offset: int = 0) -> Member:
    code, size = element // 5, 1 << element % 5
    if code == el.COMPLEX:
        return Member(FLOAT, size // 2, offset, 2)
    return Member(_KINDS[code], size, offset, 1)


def _dtype_members(dtype: Any, offset: int) -> Iterator[Member]:
    if dtype.subdtype:
        base, shape = dtype.subdtype
        for i in range(math.prod(shape)):
            yield from _dtype_members(base, offset + i * base.itemsize)
    elif dtype.names is not None:
        for name in dtype.names:
            yield from _dtype_members(dtype.fields[name][0], offset + dtype.fields[name][1])
    elif (element := el.of_dtype(dtype)) != el.OTHER:
        yield of_element(element, offset)
    elif dtype.kind == "S":
        yield Member(INTEGER, 1, offset, dtype.itemsize)
    elif not dtype.isnative:
        raise TypeError("its byte order is not the machine's")
    elif dtype.kind != "V" or dtype.isbuiltin == 2:  # plain bytes are padding
        raise TypeError(f"C has no type like {dtype}")


def _ctypes_members(kind: Any, offset: int) -> Iterator[Member]:
    import ctypes

    size = ctypes.sizeof(kind)
    if issubclass(kind, ctypes.Array):
        item: Any = kind._type_
        for start in range(0, size, ctypes.sizeof(item) or 1):
            yield from _ctypes_members(item, offset + start)
    elif issubclass(kind, (ctypes.Structure, ctypes.Union)):
        for base in reversed(kind.__mro__):
            for name, field, *_ in vars(base).get("_fields_", ()):
                yield from _ctypes_members(field, offset + getattr(base, name).offset)
    elif size > 1 and getattr(kind, "__ctype_be__", None) is kind:
        raise TypeError("its byte order is not the machine's")
    elif getattr(kind, "_type_", None) == "O":
        raise TypeError("it holds Python objects")
    else:
        is_float = getattr(kind, "_type_", None) in ("f", "d", "g")
        yield Member(FLOAT if is_float else INTEGER, size, offset, 1)


def _join(members: Iterator[Member], size: int) -> Layout:
    joined: list[Member] = []
    for member in members:
        last = joined[-1] if joined else None
        if (
            last
            and last[:2] == member[:2]
            and last.offset + last.size * last.length == member.offset
        ):
            joined[-1] = last._replace(length=last.length + member.length)
        else:
            joined.append(member)
    if not joined:
        raise TypeError("it has no numbers in it")
    return Layout(tuple(joined), size)


def of_dtype(dtype: Any) -> Layout:
    """Raises TypeError, with the reason, if no C type can match."""
    return _join(_dtype_members(dtype, 0), dtype.itemsize)


def of_ctype(kind: type) -> Layout:
    """Likewise."""
    import ctypes

    return _join(_ctypes_members(kind, 0), ctypes.sizeof(kind))


def of_descr(descr: list[Any]) -> Layout:
    """Likewise, for the fields that an array interface lists."""
    members, size = [], 0
    for _, field, *shape in descr:
        for _ in range(math.prod(shape[0]) if shape else 1):
            if isinstance(field, list):
                inner = of_descr(field)
                members += [m._replace(offset=m.offset + size) for m in inner.members]
                size += inner.size
                continue
            if (element := el.of_typestr(field)) != el.OTHER:
                members.append(of_element(element, size))
            elif field[0] == ">":
                raise TypeError("its byte order is not the machine's")
            elif field[1] != "V":
                raise TypeError(f"C has no type like {field}")
            size += int(field[2:])
    return _join(iter(members), size)
