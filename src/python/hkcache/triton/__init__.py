"""Fast launches of Triton's kernels, and Triton's compiles in hkcache's stores.

    @hkcache.triton.cached
    @triton.jit
    def add(x, y, n, BLOCK: tl.constexpr): ...

TRITON_CACHE_MANAGER=hkcache.triton:CacheManager puts Triton's own cache on hkcache's tiers.
"""

from typing import TypeVar

from .._cache import triton_fallbacks as _fallbacks
from ._manager import CacheManager

__all__ = ["CacheManager", "cached", "fallbacks"]

_Function = TypeVar("_Function")


def cached(function: _Function) -> _Function:
    """Makes a triton.jit function launch faster, and lets a Batch take it. It is called as before.

    Put it above triton.autotune and triton.heuristics, so that it stands in for them too. The
    result is still an object of Triton's own class, and shares its attributes with `function`.
    """
    from ._launcher import wrap  # a program that uses only the manager starts sooner without it

    result: _Function = wrap(function)
    return result


def fallbacks() -> dict[str, int]:
    """How many calls have gone through Triton's own launch, by the reason."""
    return dict(_fallbacks)


CacheManager.__module__ = __name__
