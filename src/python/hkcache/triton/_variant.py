"""Asking Triton for the kernel of a call, and describing how to launch it without Triton."""

import enum
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import triton.language as tl
from triton import knobs
from triton.runtime import driver, jit

from .. import _core
from .._errors import Error

# (dict, key, value) holds while the dict has that very item, and (list or dict, None, size) while
# it has that size.
Guard = tuple[Any, Any, Any]
# A parameter's index, whether it is narrowed to a float, and the least and most of its bits.
Slot = tuple[int, bool, int, int]

LEAST, MOST = -(1 << 63), (1 << 63) - 1
SCRATCH_POINTERS = 2
MOST_SHARED_BYTES = 228 << 10  # more needs a launch attribute


class Code(NamedTuple):
    compiled: Any
    kernel: _core.KernelBase
    target: _core.Target
    values: int
    threads: int
    shared_bytes: int
    is_cooperative: bool
    is_programmatic: bool


class Variant(NamedTuple):
    """What variant.c reads. With a refusal, calls are handed over while the guards hold."""

    refusal: str | None
    guards: tuple[Guard, ...]
    slots: tuple[Slot, ...] = ()
    code: Code | None = None


class NotUnderstoodError(Exception):
    """Its text is the reason for a hand-over."""


# ---- Guards ----


def _item(container: dict[Any, Any], key: Any) -> Iterator[Guard]:
    """The guard needs the dict's own key, which may be another object than an equal one."""
    for own in list(container):
        if type(own) is type(key) and own == key:
            yield container, own, container[own]
            return
    yield container, None, len(container)


def _whole(container: dict[Any, Any]) -> Iterator[Guard]:
    yield container, None, len(container)
    yield from ((container, key, value) for key, value in container.items())


def _launch_hooks() -> list[Any]:
    return [knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook]


def _guard_settings(function: Any) -> Iterator[Guard]:
    yield from _whole(vars(knobs.runtime))
    yield from _whole(vars(knobs.compilation))
    yield from _item(vars(driver), "_active" if "_active" in vars(driver) else "active")
    yield from _item(vars(function), "debug")
    yield from _item(vars(function), "pre_run_hooks")
    yield function.pre_run_hooks, None, len(function.pre_run_hooks)
    for chain in _launch_hooks():
        if isinstance(chain, knobs.HookChain):
            yield from _item(vars(chain), "calls")
            yield chain.calls, None, len(chain.calls)


def _guard_values(values: Iterable[Any]) -> Iterator[Guard]:
    """For what can change inside a value that stays the same object."""
    for value in values:
        if isinstance(value, jit.JITCallable):
            yield from _item(vars(value), "hash")
        elif isinstance(value, tl.constexpr):
            yield from _guard_values([value.value])
        elif isinstance(value, tuple):
            yield from _guard_values(value)


def _is_mutable(value: Any) -> bool:
    if isinstance(value, tl.constexpr):
        return _is_mutable(value.value)
    if isinstance(value, tuple):
        return any(map(_is_mutable, value))
    plain = (type(None), int, float, complex, str, bytes, enum.Enum, tl.dtype)
    code = (type, FunctionType, BuiltinFunctionType, ModuleType, jit.JITCallable)
    return not isinstance(value, plain + code)


def _guard_globals(function: Any) -> Iterator[Guard]:
    for (name, _), (_, scope) in function.used_global_vals.items():
        yield from _item(scope, name)
        if isinstance(value := scope.get(name), tl.constexpr):
            yield from _item(vars(value), "value")
        if _is_mutable(value):
            raise NotUnderstoodError("a global that can change in place")


def _guard_kernel(function: Any, device: int, compiled: Any) -> Iterator[Guard]:
    """Emptying Triton's own cache empties this one too."""
    yield from _item(vars(function), "device_caches")
    yield from _item(function.device_caches, device)
    kernels = function.device_caches[device][0]
    yield from [(kernels, key, kernel) for key, kernel in kernels.items() if kernel is compiled][:1]


# ---- What is understood ----


def _check_settings(function: Any) -> None:
    hooks = [getattr(chain, "calls", chain) for chain in _launch_hooks()]
    if any(hooks) or function.pre_run_hooks:
        raise NotUnderstoodError("launch hooks")
    if getattr(knobs.runtime, "add_stages_inspection_hook", None) or getattr(
        knobs.compilation, "instrumentation_mode", None
    ):
        raise NotUnderstoodError("instrumentation")
    if driver.active.get_current_target().backend != "cuda":
        raise NotUnderstoodError("a backend other than CUDA")


def _check_metadata(metadata: Any) -> None:
    if metadata.global_scratch_size or metadata.profile_scratch_size:
        raise NotUnderstoodError("scratch memory")
    if metadata.num_ctas != 1:
        raise NotUnderstoodError("clusters")
    if getattr(metadata, "instrumentation_mode", None) or metadata.shared > MOST_SHARED_BYTES:
        raise NotUnderstoodError("a launch of an unknown kind")


def _slot(index: int, kind: Any, value: Any) -> tuple[Slot, int]:
    """With the size of the parameter. All values with this one's key get the same slot."""
    if isinstance(kind, str):
        if kind.startswith("*") and hasattr(value, "data_ptr"):
            return (index, False, LEAST, MOST), 8
        if kind in ("fp32", "fp64") and type(value) is float:
            return (index, kind == "fp32", LEAST, MOST), int(kind[2:]) // 8
        if kind in ("i1", "u1") and type(value) is bool:
            return (index, False, 0, 1), 1
        if kind == "u64" and type(value) is int and value > MOST:
            return (index, False, LEAST, -1), 8
        if kind[0] in "iu" and kind[1:] in ("8", "16", "32", "64") and type(value) is int:
            bits = int(kind[1:])
            least = -(1 << bits - 1) if kind[0] == "i" else 0
            if value <= MOST:
                return (index, False, least, min(least + (1 << bits) - 1, MOST)), bits // 8
    raise NotUnderstoodError("an argument that needs a conversion")


def describe(function: Any, device: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
    guards = list(_guard_settings(function))
    try:
        _check_settings(function)
        slots, code = _ask_triton(function, device, args, kwargs, guards)
    except NotUnderstoodError as refusal:
        return Variant(str(refusal), tuple(guards))
    return Variant(None, tuple(guards), slots, code)


def _ask_triton(
    function: Any, device: int, args: tuple[Any, ...], kwargs: dict[str, Any], guards: list[Guard]
) -> tuple[tuple[Slot, ...], Code]:
    """Triton's own errors pass through, as they would from its launch."""
    never: Guard = ({}, None, 1)  # a guard for a refusal that may not apply to the next call
    if driver.active.get_current_device() != device:
        guards.append(never)
        raise NotUnderstoodError("a tensor that is empty or not on the current device")
    compiled = function.run(*args, grid=None, warmup=True, **kwargs)
    if compiled is None or not hasattr(type(compiled), "_init_handles"):
        guards.append(never)
        raise NotUnderstoodError("a compile that was skipped or is asynchronous")
    compiled.run  # noqa: B018 - it loads the kernel, or raises OutOfResources
    given = {each.name: each.default for each in function.params}
    given |= dict(zip(function.arg_names, args)) | kwargs
    guards += _guard_values([function, *given.values()])
    guards += _guard_kernel(function, device, compiled)
    guards += _guard_globals(function)

    metadata = compiled.metadata
    _check_metadata(metadata)
    kinds = [(i, name, compiled.src.signature[name]) for i, name in enumerate(function.arg_names)]
    found = [_slot(i, kind, given[name]) for i, name, kind in kinds if kind != "constexpr"]
    target = _core.Target(f"cuda:{device}")
    kernel, sizes = _load(compiled, target)
    if sizes != [size for _, size in found] + [8] * SCRATCH_POINTERS:
        raise NotUnderstoodError("a kernel with unknown parameters")
    code = Code(
        compiled,
        kernel,
        target,
        len(sizes),
        32 * metadata.num_warps,
        metadata.shared,
        bool(metadata.launch_cooperative_grid),
        bool(metadata.launch_pdl),
    )
    return tuple(slot for slot, _ in found), code


def _load(compiled: Any, target: _core.Target) -> tuple[_core.KernelBase, list[int]]:
    """The kernel and the sizes of its parameters. Triton's object keeps the kernel."""
    kernel: _core.KernelBase | None = getattr(compiled, "_hkcache_kernel", None)
    try:
        if kernel is None:
            source = _core.Source(None, None, (), (), compiled.kernel)
            kernel = compiled._hkcache_kernel = _core.KernelBase(source, compiled.name, None)
        return kernel, [facts[1] for facts in kernel._load(target)]
    except Error as error:
        raise NotUnderstoodError(f"a kernel that does not load: {error}") from error
