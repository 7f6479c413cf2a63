"""The global variables of a kernel's module."""

from typing import Any

from ._core import Target


def _is_writable_on_host(address: int) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, permissions = line.split()[:2]
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            if start <= address < end:
                return b"w" in permissions
    return False


class Variable:
    """A global variable, from Kernel.variable. It keeps its module loaded.

    Reads and writes are ordered with the default stream only, so wait for other streams first.
    """

    def __init__(self, owner: object, name: str, target: Target, address: int, nbytes: int) -> None:
        self._owner = owner
        self._is_writable = target.backend != "host" or _is_writable_on_host(address)
        self.name = name
        self.target = target
        self.address = address
        self.nbytes = nbytes

    def read(self) -> bytearray:
        """A copy of its bytes, as numpy.frombuffer takes them."""
        data = bytearray(self.nbytes)
        self.target._read(self.address, data)
        return data

    def write(self, data: Any, offset: int = 0) -> None:
        """Copies a buffer on the host, such as a NumPy array, to `offset` bytes into it."""
        view = memoryview(data)
        if not self._is_writable:
            raise ValueError(f"the variable '{self.name}' is const")
        if offset < 0 or offset + view.nbytes > self.nbytes:
            raise ValueError(
                f"the variable '{self.name}' has {self.nbytes} bytes, so {view.nbytes} do not fit "
                f"at offset {offset}"
            )
        self.target._write(self.address + offset, view.tobytes())

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle the variable '{self.name}'; ask its kernel for it again")

    def __repr__(self) -> str:
        return f"<hkcache.Variable {self.name}, {self.nbytes} bytes on {self.target.name}>"
