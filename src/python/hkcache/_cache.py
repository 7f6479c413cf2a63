"""The calls that concern all kernels of the process."""

import re
from collections import Counter

from . import _core
from ._blocking import interruptibly

triton_fallbacks: Counter[str] = Counter()


def stats() -> dict[str, int]:
    """The counters, such as "compiles", "disk_hits" and "graph_replays"."""
    rows = re.findall(r"(?m)^hkcache_(\w+?)(?:_total)?(?:\{.*\})? (\d+)$", _core.metrics())
    launches, misses = _core.triton_counts()
    return {name: int(value) for name, value in rows} | {
        "triton_launches": launches,
        "triton_misses": misses,
        "triton_fallbacks": triton_fallbacks.total(),
    }


def notice() -> str:
    """The latest trouble that the cache worked round, such as a kernel that cannot be stored."""
    return _core.notice()


def refresh() -> None:
    """Recompiles the kernels whose files have changed. Later launches run the new code.

    A kernel that no longer compiles, or whose parameters have changed, keeps its old code. The
    others are refreshed all the same, and one such failure is raised.
    """
    interruptibly(_core.refresh)


def freeze() -> None:
    """Makes any further compile raise FrozenError. Kernels in memory or on disk still load."""
    _core.set_frozen(True)


def thaw() -> None:
    """Undoes freeze()."""
    _core.set_frozen(False)


def trim(keep: int = 0) -> int:
    """Unloads the least recently launched modules until `keep` are left, and returns how many.

    Their kernels load again at the next launch, with their variables reset.
    """
    if keep < 0:
        raise ValueError(f"trim() cannot keep {keep} modules")
    return _core.trim(keep)
