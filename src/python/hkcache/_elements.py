"""The numbers that the package shares with core.h and arrays.h: places, flaws and elements."""

from typing import Any

HOST, CUDA, OPENCL, ANYWHERE = range(4)
PLACES = {"host": HOST, "cuda": CUDA, "opencl": OPENCL}

SOUND, STRIDED, MISALIGNED, CONJUGATE, UNREADABLE, OFFSET, READ_ONLY, ELSEWHERE = range(8)

# An element is a type of number, made of one of DLPack's codes and a size.
INT, UINT, FLOAT, _, BFLOAT, COMPLEX, BOOL = range(7)
UNTYPED, OTHER = 62, 63

_SIZES = {
    INT: (1, 2, 4, 8),
    UINT: (1, 2, 4, 8),
    FLOAT: (2, 4, 8, 16),
    BFLOAT: (2,),
    COMPLEX: (4, 8, 16),
    BOOL: (1,),
}
_WORDS = {INT: "int", UINT: "uint", FLOAT: "float", BFLOAT: "bfloat", COMPLEX: "complex"}
_LETTERS = {"i": INT, "u": UINT, "f": FLOAT, "c": COMPLEX, "b": BOOL}

ALL = {(code, size): 5 * code + size.bit_length() - 1 for code in _SIZES for size in _SIZES[code]}
NAMES = {
    element: "bool" if code == BOOL else f"{_WORDS[code]}{8 * size}"
    for (code, size), element in ALL.items()
}
BY_NAME = {name: element for element, name in NAMES.items()}


def of_typestr(typestr: str) -> int:
    """For the array interface's spelling, such as "<f4"."""
    if typestr[0] == ">" or typestr[1] not in _LETTERS:
        return OTHER
    return ALL.get((_LETTERS[typestr[1]], int(typestr[2:])), OTHER)


def of_dtype(dtype: Any) -> int:
    """For a NumPy dtype, which may be ml_dtypes' bfloat16."""
    if dtype.kind == "V" and dtype.name == "bfloat16" and dtype.isnative:
        return ALL[BFLOAT, 2]
    # ml_dtypes has other formats that claim the letter of a built-in one.
    return OTHER if dtype.isbuiltin == 2 else of_typestr(dtype.str)
