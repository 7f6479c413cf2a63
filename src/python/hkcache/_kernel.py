"""Kernels. Launching is in the base class; here are the queries, and a first launch's slow steps."""

from functools import partial
from typing import Any, NamedTuple, NoReturn

from . import _core, _layouts
from ._arrays import is_instance
from ._blocking import interruptibly
from ._code import Code
from ._core import Target
from ._errors import CompileError, Error, SignatureError, UnavailableError
from ._parameters import Facts, Parameter, describe_value
from ._variables import Variable

_LANGUAGES = {"host": "C for the host", "cuda": "CUDA", "opencl": "OpenCL"}
# Targets that give a signature. The second needs no GPU.
_FOR_SIGNATURES = {"host": ["host"], "cuda": ["cuda", "cuda,arch=sm_80"], "opencl": ["opencl"]}


class KernelInfo(NamedTuple):
    """What the driver says of a kernel. A number that it cannot tell is 0."""

    registers: int
    private_bytes: int
    shared_bytes: int
    max_dynamic_shared_bytes: int
    max_block: int
    suggested_block: int


def _title(code: Code, kernel: str, index: int, count: int) -> str:
    name = code.parameter_name(kernel, index, count)
    return f"kernel '{kernel}': parameter {index + 1}" + (f" ({name})" if name else "")


def _is_on_host(value: object) -> bool:
    return (
        isinstance(value, (bytes, bytearray, memoryview))
        or is_instance(value, "numpy", "ndarray")
        or is_instance(value, "array", "array")
        or getattr(value, "is_cpu", False) is True
    )


class Kernel(_core.KernelBase):
    """A kernel of a Program.

    kernel[grid, block](*args) launches it; each size is an int or a tuple of up to three. With
    None for the block, the grid counts threads. A host kernel needs no sizes: kernel(*args).

    A call takes the keywords target, stream, shared (bytes of dynamic shared memory), cluster,
    cooperative and programmatic. kernel[grid, block, stream, shared] works too.

    The methods compile the kernel if need be. Their `target` defaults to the program's, or else to
    the first device for the source's language.
    """

    __slots__ = ("__weakref__", "_code")
    __iter__ = None
    _code: Code

    def __new__(cls, code: Code, name: str) -> "Kernel":
        self = super().__new__(cls, code.source, name, code.target)
        self._code = code
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self._code, self.name)

    def __repr__(self) -> str:
        return f"<hkcache.Kernel {self.name}>"

    def signature(self, target: Target | str | None = None) -> tuple[Parameter, ...]:
        """The parameters. It loads nothing, so "cuda,arch=sm_90" serves with no GPU."""
        where = self._code.choose_target(target)
        return self._parameters(where, interruptibly(lambda: self._signature(where)))

    def log(self, target: Target | str | None = None) -> str:
        """The compiler's warnings and remarks."""
        where = self._code.choose_target(target)
        return interruptibly(lambda: self._log(where))

    def info(self, target: Target | str | None = None, shared: int = 0) -> KernelInfo:
        """Registers and limits, and a good block size for that much dynamic shared memory."""
        where = self._code.choose_target(target)
        return KernelInfo(*interruptibly(lambda: self._describe(where, shared)))

    def variable(self, name: str, target: Target | str | None = None) -> Variable:
        """A global variable of the kernel's module, which the program's plain kernels share."""
        where = self._code.choose_target(target)
        return Variable(self, name, where, *interruptibly(lambda: self._variable(where, name)))

    # ---- What the extension calls ----

    def _parameters(self, target: Target, facts: list[Facts]) -> tuple[Parameter, ...]:
        title = partial(_title, self._code, self.name, count=len(facts))
        return tuple(Parameter(each, target, partial(title, i)) for i, each in enumerate(facts))

    def _bind(self, target: Target, args: tuple[Any, ...]) -> tuple[Parameter, ...]:
        try:
            return self._parameters(target, interruptibly(lambda: self._load(target)))
        except (CompileError, SignatureError):
            if self._code.backend not in (None, target.backend):
                self._refuse_language(f"the launch is for {target.name}", args)
            raise

    def _find_home(self, args: tuple[Any, ...]) -> Target:
        try:
            return self._code.choose_target(None)
        except UnavailableError:
            if any(map(_is_on_host, args)):
                self._refuse_language("the array is on the host", args)
            raise

    def _refuse_language(self, cause: str, args: tuple[Any, ...]) -> None:
        """Raises TypeError if the kernel is sound in the language that its source seems to have."""
        backend = self._code.backend or "host"
        for spec in _FOR_SIGNATURES[backend]:
            try:
                parameters = self.signature(spec)
            except Error:
                continue
            reason = f"the kernel is written in {_LANGUAGES[backend]}, and {cause}"
            for parameter, value in zip(parameters, args):
                if parameter._kind == _layouts.POINTER and value is not None:
                    parameter._refuse(TypeError, describe_value(value), reason)
            raise TypeError(f"kernel '{self.name}': {reason}") from None

    def _refuse_count(self, parameters: tuple[Parameter, ...], args: tuple[Any, ...]) -> NoReturn:
        wanted = ", ".join(parameter.type for parameter in parameters)
        given = ", ".join(type(value).__name__ for value in args)
        count = f"{len(parameters)} argument{'' if len(parameters) == 1 else 's'}"
        raise TypeError(
            f"kernel '{self.name}' takes {count} ({wanted}), but got {len(args)} ({given})"
        )
