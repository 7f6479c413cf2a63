"""Programs: a source, whose kernels are asked for by name."""

import os
import shlex
from collections.abc import Iterable, Mapping

from ._blocking import interruptibly
from ._code import Code
from ._core import Target
from ._kernel import Kernel


def _check_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{what} holds a NUL character")
    return value


class Program:
    """A source in CUDA C++, OpenCL C or C. Nothing is compiled until a kernel is launched.

    program.saxpy and program["ns::sum<int, 128>"] give its kernels.

    source: the text. Without it, the file at `path` is read, and refresh() reads it again.
    path: beside `source`, the name in logs and the place where quoted includes are sought.
    options: the compiler's flags, as a list or as one string that is split as a shell would.
    headers: the texts of headers by name, which are found before any file.
    target: where the kernels run, if their arrays should not decide that.
    """

    def __init__(
        self,
        source: str | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        options: Iterable[str] | str = (),
        headers: Mapping[str, str] | None = None,
        target: Target | str | None = None,
    ) -> None:
        if source is None and path is None:
            raise TypeError("a Program needs its source, or path=")
        if not isinstance(target, (Target, str, type(None))):
            raise TypeError(f"target must be a Target or a str, not {type(target).__name__}")
        flags = shlex.split(options) if isinstance(options, str) else options
        self._kernels: dict[str, Kernel] = {}
        self._code = Code(
            None if source is None else _check_text("the source", source),
            None if path is None else os.path.join(os.getcwd(), os.fsdecode(path)),
            tuple(_check_text("an option", flag) for flag in flags),
            {
                _check_text("a header's name", name): _check_text(f"the header {name}", text)
                for name, text in (headers or {}).items()
            },
            target,
        )

    def __getitem__(self, name: str) -> Kernel:
        """The kernel of that name. If the source lacks it, its first use raises SignatureError."""
        if (kernel := self._kernels.get(name)) is None:
            kernel = Kernel(self._code, _check_text("a kernel's name", name))
            kernel = self._kernels.setdefault(name, kernel)
        return kernel

    def __getattr__(self, name: str) -> Kernel:
        # Notebooks and copy look for such names.
        if name.startswith("_"):
            raise AttributeError(f"{name}: write program[{name!r}] for a kernel of that name")
        kernel = self[name]
        setattr(self, name, kernel)
        return kernel

    __iter__ = None

    def kernels(self, target: Target | str | None = None) -> list[str]:
        """The names of the kernels that are no templates. It compiles the source if need be."""
        where = self._code.choose_target(target)
        return interruptibly(lambda: self._code.source.kernels(where))

    def __getstate__(self) -> Code:
        return self._code

    def __setstate__(self, code: Code) -> None:
        self._kernels, self._code = {}, code

    def __repr__(self) -> str:
        return f"<hkcache.Program {self._code.path or 'from text'}>"
