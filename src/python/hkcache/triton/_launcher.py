"""Wrapping a function of Triton, and the calls that its dispatcher makes when it cannot launch by itself."""

import copy
import enum
import sys
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface, driver

from .. import _core
from .._cache import triton_fallbacks
from ._deferred import Call, Deferred
from ._variant import Variant, describe

OLDEST, NEWEST = (3, 5), (3, 9)  # the releases whose launch this package knows
MOST_PARAMETERS = 128  # as in triton.h


def _is_plain(layer: Any, kind: Any) -> bool:
    """Whether it runs as Triton's own class does."""
    return isinstance(layer, kind) and type(layer).run is kind.run and "run" not in vars(layer)


def _unwrap(function: Any) -> tuple[list[Any], Any]:
    """The autotuners and heuristics from the outside in, and then the JITFunction or None."""
    stages: list[Any] = []
    while True:
        function = getattr(type(function), "_hkcache_original", function)
        if not (_is_plain(function, Autotuner) or _is_plain(function, Heuristics)):
            return stages, function if _is_plain(function, JITFunction) else None
        stages.append(function)
        function = function.fn


def _refusal(stages: list[Any], jit: Any) -> str | None:
    if not OLDEST <= tuple(map(int, triton.__version__.split(".")[:2])) <= NEWEST:
        return "an unknown release of Triton"
    if jit is None or any(list(stage.arg_names) != jit.arg_names for stage in stages):
        return "an unknown wrapper, or the interpreter"
    parameters = jit.signature.parameters
    if len(parameters) > MOST_PARAMETERS or any(
        len(getattr(stage, "keys", ())) > MOST_PARAMETERS for stage in stages
    ):
        return "too many arguments"
    # Triton passes keywords of these names itself.
    if parameters.keys() & {"debug", "grid", "warmup", "instrumentation_mode"} or any(
        each.kind != each.POSITIONAL_OR_KEYWORD for each in parameters.values()
    ):
        return "parameters of an unknown kind"
    return None


def _describe_parameter(parameter: Any) -> tuple[Any, ...]:
    specialises = not parameter.do_not_specialize
    aligns = specialises and not parameter.do_not_specialize_on_alignment
    default = [parameter.default] if parameter.has_default else []
    return sys.intern(parameter.name), parameter.is_constexpr, specialises, aligns, *default


class Stage(NamedTuple):
    """What stages.c reads. It hands calls over once `fn` or `keys` differs from the stage's."""

    stage: Any
    fn: Any
    keys: Any = None
    indexes: tuple[int, ...] = ()  # of the parameters that the keys name
    config_type: type = triton.Config


def _describe_stage(stage: Any) -> Stage:
    if isinstance(stage, Heuristics):
        return Stage(stage, stage.fn)
    names = stage.arg_names
    indexes = tuple(names.index(key) for key in stage.keys if key in names)
    return Stage(stage, stage.fn, copy.copy(stage.keys), indexes)


class Launcher:
    """The dispatcher of triton.h calls these methods."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._stages, self._jit = _unwrap(function)
        refusal = _refusal(self._stages, self._jit)
        self.dispatcher = _core.TritonDispatcher(
            self,
            refusal,
            () if refusal else tuple(map(_describe_parameter, self._jit.params)),
            () if refusal else tuple(each.__dict__ for each in [*self._stages, self._jit]),
            () if refusal else tuple(map(_describe_stage, self._stages)),
            () if refusal else (tl.dtype, triton.runtime.jit.JITCallable, enum.Enum, type),
            tl.constexpr,
        )

    def triton_run(self, /, *args: Any, **kwargs: Any) -> Any:
        return type(self._function).run(self._function, *args, **kwargs)

    def current_device(self) -> int:
        return int(driver.active.get_current_device())

    def describe(self, device: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        _follow_streams()
        return describe(self._jit, device, args, kwargs)

    def hand_over(self, why: str, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        triton_fallbacks[why] += 1
        return self._function[grid](*args, **kwargs)

    def hand_run_over(
        self, why: str, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        triton_fallbacks[why] += 1
        return self.triton_run(*args, grid=grid, warmup=False, **kwargs)

    def defer(
        self, why: str, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_core.Target, Deferred]:
        """The call is counted when it is made, and by then it may be understood."""
        _follow_streams()
        device = self.current_device()
        call = Call(*_unwrap(self._function), args, kwargs)
        launch = self.dispatcher.with_grid(call.settle_grid(grid))
        return _core.Target(f"cuda:{device}"), Deferred(device, launch, call)


def _follow_streams() -> None:
    ask, torch = driver.active.get_current_stream, sys.modules.get("torch")
    capsule = None
    if torch is not None and ask is getattr(torch._C, "_cuda_getCurrentRawStream", None):
        capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    _core.triton_use_streams(ask, capsule)


class _NotesTracing:
    """torch.compile takes the kernel apart and never calls it, but it does read this attribute."""

    def __get__(self, function: Any, owner: type | None = None) -> Any:
        if function is None:
            return self
        # torch.compiler.is_compiling() is true only in the code that is being traced.
        guards = sys.modules.get("torch._guards")
        if guards and guards.TracingContext.try_get() is not None:
            triton_fallbacks["tracing by torch.compile"] += 1
        return vars(function)["arg_names"]

    def __set__(self, function: Any, names: Any) -> None:
        vars(function)["arg_names"] = names


def wrap(function: Any) -> Any:
    original = getattr(type(function), "_hkcache_original", function)
    if not isinstance(original, KernelInterface):
        raise TypeError(
            f"cached takes the result of triton.jit, triton.autotune or triton.heuristics, not "
            f"{type(function).__name__}; write @hkcache.triton.cached above those decorators"
        )
    dispatcher = Launcher(original).dispatcher
    members = {
        "__getitem__": dispatcher.with_grid,
        "run": dispatcher.run,
        "_hkcache_original": original,
        # The dispatcher serves this one function, so the class must get no other instance.
        "__new__": lambda _, *args, **kwargs: type(original)(*args, **kwargs),
        "__copy__": lambda _: wrap(copy.copy(original)),
        "__deepcopy__": lambda _, seen: wrap(copy.deepcopy(original, seen)),
        "__module__": type(original).__module__,
    }
    if "arg_names" in vars(original):
        members["arg_names"] = _NotesTracing()
    result: Any = object.__new__(type(type(original).__name__, (type(original),), members))
    result.__dict__ = original.__dict__
    return result
