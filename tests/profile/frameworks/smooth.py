"""Smooths an array with CuPy."""

import cupy

u = cupy.arange(4096, dtype=cupy.float32)
for step in range(1000):
    u[1:-1] = 0.5 * (u[:-2] + u[2:])
    if step % 20 == 0:
        assert float(u.max()) == 4095
