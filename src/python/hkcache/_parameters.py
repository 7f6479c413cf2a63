"""What each parameter of a kernel accepts, and the messages for what it does not."""

import numbers
import re
import reprlib
import struct
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from . import _core, _layouts, _scalars
from . import _elements as el
from ._arrays import Address, is_instance
from ._layouts import Layout

# What the compiler says: the kind, size, flags and spelling, and the members and size of a layout.
Facts = tuple[int, int, int, bytes, bytes, int]

# hkpy_way
_AS_INTEGER, _AS_FLOAT, _AS_DOUBLE, _AS_POINTER, _AS_PACKED = range(5)

_STDINT = r"int((_least|_fast)?\d+|ptr|max)_t"
_UNSIGNED = re.compile(rf"\b(unsigned|u(char|short|int|long)|u{_STDINT}|size_t|char(8|16|32)_t)\b")
_SIGNED = re.compile(rf"\b(signed|short|int|long|{_STDINT}|ssize_t|ptrdiff_t|__int128)\b")
_BOOL = re.compile(r"\b(bool|_Bool)\b")

_PLAIN_NUMBERS = {int, float}

_FLAWS = {
    el.STRIDED: "it is a strided view; pass a contiguous copy, in C order",
    el.MISALIGNED: "its address is not aligned for its type; pass a copy",
    el.CONJUGATE: "it is a lazily conjugated or negated view; call resolve_conj().resolve_neg()",
    el.OFFSET: "it starts inside its buffer; pass the whole array and an index",
    el.READ_ONLY: "it is read-only; pass a copy, or make the parameter a pointer to const",
}


def _is_signed(spelling: str) -> bool | None:
    """None where the name does not tell, as for a plain char, an enum or a typedef."""
    return False if _UNSIGNED.search(spelling) else True if _SIGNED.search(spelling) else None


def _points_to_const(spelling: str) -> bool:
    """True for "const float *" and "float *const *", but not for "const float **"."""
    stars = spelling.split("*")
    return len(stars) > 1 and re.search(r"\bconst\b", stars[-2]) is not None


def _flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _flatten(item)
    elif isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        yield from (value.real, value.imag)
    else:
        yield value


def _ctype_of(value: object) -> Any:
    """The ctypes type of a struct, or of an array's items; otherwise None."""
    if not is_instance(value, "_ctypes", "Structure", "Union", "Array"):
        return None
    kind: Any = type(value)
    while hasattr(kind, "_length_"):
        kind = kind._type_
    return kind


def describe_value(value: Any, element: int = el.OTHER) -> str:
    """Such as "a float64 numpy.ndarray" or "the float 2.5"."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    name = kind.__name__ if package == "builtins" else f"{package}.{kind.__name__}"
    if value is None:
        return "None"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    if isinstance(value, (numbers.Number, str, tuple, list)):
        return f"the {name} {reprlib.repr(value if package == 'builtins' else +value)}"  # type: ignore[operator]
    dtype = el.NAMES.get(element) or getattr(value, "dtype", getattr(value, "format", None))
    name = f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    return name if dtype is None or callable(dtype) else f"{name} of {dtype}"


class Parameter:
    """One parameter of a kernel, as the compiler reported it."""

    type: str
    """Its spelling, such as "const float *"."""
    size: int
    """In bytes."""

    def __init__(self, facts: Facts, target: _core.Target, title: Callable[[], str]) -> None:
        self._kind, self.size, self._flags, spelling, members, layout_size = facts
        self.type = spelling.decode(errors="replace")
        # A typedef may be followed by what it stands for, in a comment.
        self._meaning = self.type.partition("/* ")[2].removesuffix(" */") or self.type
        self._layout = Layout.unpack(members, layout_size)
        self._packer = self._layout.packer() if self._kind == _layouts.STRUCT else None
        self._target = target
        self._title = title
        self._fitting: set[object] = set()  # the dtypes and ctypes whose layouts have passed
        self._range = (0, 0)
        way, elements = _AS_PACKED, 0
        if self._kind == _layouts.INTEGER:
            self._range = _scalars.integer_range(self.size, _is_signed(self._meaning))
            self._range = (0, 1) if _BOOL.search(self._meaning) else self._range
            way = _AS_INTEGER if self.size <= 8 else way
        elif self._kind == _layouts.FLOAT:
            way = {4: _AS_FLOAT, 8: _AS_DOUBLE}.get(self.size, way)
        elif self._kind == _layouts.POINTER:
            way = _AS_POINTER
            elements = sum(1 << e for e in (el.UNTYPED, *filter(self._takes, el.NAMES)))
        is_address = way == _AS_POINTER and target.backend != "opencl"
        alignment = self._layout.alignment() if is_address else 1
        writes = not _points_to_const(self._meaning)
        least, most = max(self._range[0], -(1 << 63)), min(self._range[1], (1 << 63) - 1)
        self._plan = (way, self.size, writes, least, most, elements, alignment)

    def __repr__(self) -> str:
        return f"<hkcache.Parameter {self.type}>"

    def _refuse(self, error: Callable[[str], Exception], given: str, reason: str) -> NoReturn:
        raise error(f"{self._title()} is '{self.type}', but got {given}: {reason}") from None

    # ---- Arrays ----

    def _takes(self, element: int) -> bool:
        code, member = element // 5, _layouts.of_element(element)
        if self._layout.size:
            length, rest = divmod(self._layout.size, member.size)
            is_half_as_integer = member[:2] == (_layouts.INTEGER, 2) and any(
                m.kind != _layouts.INTEGER for m in self._layout.members
            )
            repeated = Layout((member._replace(length=length),), self._layout.size)
            return not (rest or is_half_as_integer or repeated.misfit(self._layout))
        if not self._flags:  # void, or a type that the compiler does not reveal
            return True
        if (member.kind, member.size, member.length) != (
            self._flags & 255,
            self._flags >> 8 & 255,
            1,
        ):
            return False
        if member.kind != _layouts.INTEGER:
            return True
        if _BOOL.search(self._meaning):
            return code == el.BOOL
        return code == el.BOOL or _is_signed(self._meaning) in (None, code == el.INT)

    def _wanted_dtypes(self) -> str:
        names = [name for element, name in el.NAMES.items() if self._takes(element)]
        if self._layout.size:
            names.append("structs with the kernel's members")
        return f"pass an array of {' or '.join(names)}" if names else "no dtype has that type"

    def _check_layout(self, key: Any, lay_out: Callable[[Any], Layout], size: int = 0) -> None:
        """Raises TypeError with only the reason. `key` is a dtype or a ctypes type."""
        if key in self._fitting:
            return
        given = lay_out(key)
        hint = ""
        if not getattr(key, "isalignedstruct", True):
            hint = "; NumPy pads a dtype as C does only with align=True"
        if size and given.size != size:
            raise TypeError(f"it has {given.size} bytes, and the kernel expects {size}{hint}")
        if reason := given.misfit(self._layout):
            raise TypeError(reason + hint)
        self._fitting.add(key)

    def _check_unusual_elements(self, value: Any) -> None:
        value = value.obj if isinstance(value, memoryview) else value
        dtype: Any = getattr(value, "dtype", None)
        interface = getattr(value, "__cuda_array_interface__", {}) if dtype is None else {}
        if not getattr(dtype, "isnative", True) or interface.get("typestr", "").startswith(">"):
            raise TypeError("its byte order is not the machine's")
        if getattr(dtype, "hasobject", False):
            raise TypeError("it holds Python objects")
        if self._flags:
            raise TypeError(self._wanted_dtypes())
        if getattr(dtype, "names", None) is not None:
            self._check_layout(dtype, _layouts.of_dtype)
        elif ctype := _ctype_of(value):
            self._check_layout(ctype, _layouts.of_ctype)
        elif "descr" in interface:
            if reason := _layouts.of_descr(interface["descr"]).misfit(self._layout):
                raise TypeError(reason)
        elif self._layout.size:
            raise TypeError(self._wanted_dtypes())

    def _examine(self, value: Any, flaw: int, element: int, place: int, device: int) -> None:
        """Returns only for an array whose elements the extension does not know, if they fit."""
        if flaw == el.ELSEWHERE:
            where = ["on the host", f"on cuda:{device}", "in an OpenCL context"][place]
            where = "on a CUDA device" if place == el.CUDA and device < 0 else where
            is_same_backend = place == el.PLACES[self._target.backend]
            self._refuse(
                ValueError if is_same_backend else TypeError,
                f"{describe_value(value, element)} {where}",
                f"the launch runs on {self._target.name}, so move the array there",
            )
        if flaw == el.UNREADABLE:
            self._refuse(TypeError, describe_value(value), "it has no plain memory to point at")
        if flaw:
            self._refuse(ValueError, describe_value(value, element), _FLAWS[flaw])
        try:
            if element != el.OTHER:
                raise TypeError(self._wanted_dtypes())
            self._check_unusual_elements(value)
        except TypeError as reason:
            self._refuse(TypeError, describe_value(value, element), str(reason))

    # ---- Values ----

    def _pack_quickly(self, value: Any) -> bytes | None:
        """The usual values for a struct. None leaves the decision to the general way."""
        kind = type(value)
        if self._packer and (kind is tuple or kind is complex):
            items = value if kind is tuple else (value.real, value.imag)
            try:
                return (
                    self._packer.pack(*items)
                    if _PLAIN_NUMBERS.issuperset(map(type, items))
                    else None
                )
            except (struct.error, OverflowError):
                return None
        if kind.__name__ == "void" and getattr(value, "dtype", None) in self._fitting:
            return bytes(value.tobytes())
        return None

    def _pack_members(self, value: Any) -> bytes:
        members, end = self._layout.members, 0
        for member in members:
            if member.kind == _layouts.STRUCT or member.offset < end:
                members = ()
            end = member.offset + member.size * member.length
        if not members:
            raise TypeError("its members are not known; pass a NumPy or ctypes struct, or bytes")
        scalars, items = self._layout.scalars(), list(_flatten(value))
        if len(items) != len(scalars):
            raise TypeError(f"it has {len(items)} numbers, and the kernel expects {len(scalars)}")
        packed = bytearray(self.size)
        for number, ((kind, size, offset, _), item) in enumerate(zip(scalars, items), 1):
            try:
                if kind == _layouts.POINTER:
                    if item is not None and not isinstance(item, Address):
                        raise TypeError("pass an Address or None")
                    data = (item.address if item else 0).to_bytes(size, "little")
                elif kind == _layouts.INTEGER:
                    data = _scalars.pack_integer(item, size, *_scalars.integer_range(size, None))
                else:
                    data = _scalars.pack_float(item, kind, size)
            except (TypeError, OverflowError) as reason:
                raise type(reason)(f"for member {number}, {reason}") from None
            packed[offset : offset + size] = data
        return bytes(packed)

    def _pack_struct(self, value: Any) -> bytes:
        if is_instance(value, "numpy", "void", "ndarray") and value.size == 1:
            self._check_layout(value.dtype, _layouts.of_dtype, self.size)
            return bytes(value.tobytes())
        if _ctype_of(value):
            self._check_layout(type(value), _layouts.of_ctype, self.size)
            return bytes(value)
        if isinstance(value, (bytes, bytearray)):
            if len(value) != self.size:
                raise TypeError(f"it has {len(value)} bytes, and the kernel expects {self.size}")
            return bytes(value)
        if isinstance(value, numbers.Real) and "_Complex" in self.type:
            return self._pack_members((value, 0))
        if isinstance(value, (tuple, list, numbers.Number)):
            return self._pack_members(value)
        raise TypeError("pass a tuple of its members, a NumPy or ctypes struct, or bytes")

    def _pack_opencl_object(self, value: Any) -> bytes:
        if self._kind == _layouts.LOCAL:
            size = value.size if is_instance(value, "pyopencl", "LocalMemory") else value
            return _scalars.pack_integer(size, self.size, 1, (1 << 63) - 1)
        wanted = "Image" if self._kind == _layouts.IMAGE else "Sampler"
        if not is_instance(value, "pyopencl", wanted):
            raise TypeError(f"pass a pyopencl.{wanted}")
        return int(value.int_ptr).to_bytes(self.size, "little")

    def _pack(self, value: Any) -> bytes:
        """The bytes of any argument but an array for a pointer."""
        try:
            if self._kind == _layouts.STRUCT:
                return self._pack_quickly(value) or self._pack_struct(value)
            if self._kind == _layouts.INTEGER:
                return _scalars.pack_integer(value, self.size, *self._range)
            if self._kind in (_layouts.FLOAT, _layouts.BFLOAT16, _layouts.FLOAT128):
                return _scalars.pack_float(value, self._kind, self.size)
            if self._kind != _layouts.POINTER:
                return self._pack_opencl_object(value)
            if value is None:
                return bytes(self.size)
            raise TypeError("pass an array, an hkcache.Address or None")
        except (TypeError, OverflowError) as reason:
            self._refuse(type(reason), describe_value(value), str(reason))
