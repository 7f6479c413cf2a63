"""Launches one Triton kernel many times."""

import torch
import triton
import triton.language as tl


@triton.jit
def increment(x, BLOCK: tl.constexpr):
    at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 1)


values = torch.zeros(4096, device="cuda")
for _ in range(2000):
    increment[(4,)](values, BLOCK=1024)
assert values[-1].item() == 2000
