"""Triton's kernels for launches.py, each with Triton's own launch and with hkcache.triton.cached.

Triton compiles a function from its module's source, so this module is imported only if it is there.
"""

from collections.abc import Callable
from typing import Any

import hkcache as hk
import hkcache.triton
import triton
import triton.language as tl
from peers import BLOCK, GRID, STEP, N, Peer, on_gpu, tensors
from triton.language import constexpr, tensor


def saxpy(n: tensor, a: tensor, x: tensor, y: tensor, block: constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < n
    tl.store(y + i, tl.load(y + i, mask=inside) + a * tl.load(x + i, mask=inside), mask=inside)


# fmt: off
def twenty(
    n: tensor, a: tensor, y: tensor,
    x0: tensor, x1: tensor, x2: tensor, x3: tensor, x4: tensor, x5: tensor, x6: tensor, x7: tensor,
    s0: tensor, s1: tensor, s2: tensor, s3: tensor, s4: tensor, s5: tensor, s6: tensor, s7: tensor,
    block: constexpr,
) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    total = tl.load(x0 + s0) + tl.load(x1 + s1) + tl.load(x2 + s2) + tl.load(x3 + s3)
    total += tl.load(x4 + s4) + tl.load(x5 + s5) + tl.load(x6 + s6) + tl.load(x7 + s7)
    tl.store(y + i, tl.load(y + i, mask=i < n) + a * total / 8, mask=i < n)
# fmt: on


def _peer(is_cached: bool, step: Callable[[float], None], y: Any) -> Peer:
    return on_gpu(hk if is_cached else triton, step, y)


def _wrap(is_cached: bool, function: Any) -> Any:
    return hkcache.triton.cached(function) if is_cached else function


def plain(is_cached: bool) -> Peer:
    x, y = tensors(1)
    kernel, grid = _wrap(is_cached, triton.jit(saxpy)), (GRID,)

    def step(a: float) -> None:
        for _ in range(STEP):
            kernel[grid](N, a, x, y, BLOCK)

    return _peer(is_cached, step, y)


def alternating(is_cached: bool) -> Peer:
    """Two kernels take turns, so there is no streak."""
    x, y = tensors(1)
    first, second = (_wrap(is_cached, triton.jit(saxpy)) for _ in range(2))
    grid = (GRID,)

    def step(a: float) -> None:
        for _ in range(STEP // 2):
            first[grid](N, a, x, y, BLOCK)
            second[grid](N, a, x, y, BLOCK)

    return _peer(is_cached, step, y)


def in_a_batch(is_cached: bool) -> Peer:
    x, y = tensors(1)
    kernel, grid, batch = _wrap(is_cached, triton.jit(saxpy)), (GRID,), hk.Batch()

    def step(a: float) -> None:
        for _ in range(STEP):
            batch.add(kernel[grid], N, a, x, y, BLOCK)
        batch.submit()

    return _peer(is_cached, step, y)


def with_twenty(is_cached: bool) -> Peer:
    x0, x1, x2, x3, x4, x5, x6, x7, y = tensors(8)
    kernel, grid = _wrap(is_cached, triton.jit(twenty)), (GRID,)

    def step(a: float) -> None:
        for _ in range(STEP):
            kernel[grid](N, a, y, x0, x1, x2, x3, x4, x5, x6, x7, 0, 1, 2, 3, 4, 5, 6, 7, BLOCK)

    return _peer(is_cached, step, y)


def autotuned(is_cached: bool) -> Peer:
    """With a grid function, as an autotuned kernel needs."""
    x, y = tensors(1)
    configs = [triton.Config({"block": block}) for block in (BLOCK, 2 * BLOCK)]
    tuner = triton.autotune(configs, key=["n"], restore_value=["y"])(triton.jit(saxpy))
    kernel = _wrap(is_cached, tuner)

    def grid(meta: dict[str, int]) -> tuple[int]:
        return (N // meta["block"],)

    def step(a: float) -> None:
        for _ in range(STEP):
            kernel[grid](N, a, x, y)

    return _peer(is_cached, step, y)
