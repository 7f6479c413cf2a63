"""The kernels of launches.py for Triton, which compiles a function from its module's source."""

import triton.language as tl
from triton.language import constexpr, tensor


def saxpy(n: tensor, a: tensor, x: tensor, y: tensor, block: constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < n
    tl.store(y + i, tl.load(y + i, mask=inside) + a * tl.load(x + i, mask=inside), mask=inside)
