"""The kernels of test_triton.py."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out + i, tl.load(x + i, mask=inside) + tl.load(y + i, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, x_stride, out_stride, columns, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * x_stride + i, mask=i < columns, other=-float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * out_stride + i, powers / tl.sum(powers, 0), mask=i < columns)


@triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["columns"])})
@triton.jit
def layer_norm(x, out, weight, bias, x_stride, out_stride, columns, eps, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    inside = i < columns
    values = tl.load(x + row * x_stride + i, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 0) / columns, 0)
    result = centred / tl.sqrt(tl.sum(centred * centred, 0) / columns + eps)
    result *= tl.load(weight + i, mask=inside)
    if bias is not None:
        result += tl.load(bias + i, mask=inside)
    tl.store(out + row * out_stride + i, result, mask=inside)


# With aligned operands, the second needs more shared memory than a kernel gets unasked.
@triton.autotune(
    [
        triton.Config({"TILE": 32, "DEPTH": 32}, num_warps=2),
        triton.Config({"TILE": 128, "DEPTH": 64}, num_warps=8, num_stages=3),
    ],
    key=["m", "n", "k"],
    do_bench=lambda call, quantiles: triton.testing.do_bench(call, 1, 2, quantiles=quantiles),
)
@triton.jit
def matmul(a, b, c, m, n, k, am, ak, bk, bn, cm, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        i = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * am + i[None, :] * ak, (rows < m) & (i[None, :] < k), 0)
        right = tl.load(b + i[:, None] * bk + columns * bn, (i[:, None] < k) & (columns < n), 0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * cm + columns, total, (rows < m) & (columns < n))


@triton.jit
def through_descriptor(descriptor, out):
    i = tl.arange(0, 16)
    tl.store(out + i[:, None] * 16 + i[None, :], descriptor.load([0, 0]))


@triton.jit
def with_scratch(x, out):
    through_descriptor(tl.make_tensor_descriptor(x, [16, 16], [16, 1], [16, 16]), out)
