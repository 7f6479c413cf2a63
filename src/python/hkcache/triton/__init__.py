"""Fast launches of Triton's kernels, and Triton's compiles in hkcache's stores.

    @hkcache.triton.cached
    @triton.jit
    def add(x, y, n, BLOCK: tl.constexpr): ...

TRITON_CACHE_MANAGER=hkcache.triton:CacheManager puts Triton's own cache on hkcache's tiers.
"""

from .._cache import triton_fallbacks as _fallbacks
from ._launcher import cached
from ._manager import CacheManager

__all__ = ["CacheManager", "cached", "fallbacks"]


def fallbacks() -> dict[str, int]:
    """How many calls have gone through Triton's own launch, by the reason."""
    return dict(_fallbacks)


CacheManager.__module__ = cached.__module__ = __name__
