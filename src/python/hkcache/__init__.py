"""Compile a CUDA, OpenCL or C kernel once, and launch it on PyTorch, CuPy or NumPy arrays.

    program = hkcache.Program(source, options=["-DTILE=32"])
    program.saxpy[grid, block](n, 2.0, x, y)

The arrays decide the device and the stream. Each argument is checked against the compiled kernel.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
    from ._public import __all__ as __all__
else:
    # The names are imported at their first use, as Triton's cache manager needs none of them.

    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name in ("__all__", "__version__"):
            from . import _public

            for each in ["__all__", *_public.__all__]:
                globals().setdefault(each, getattr(_public, each))
        if name not in globals():
            raise AttributeError(f"module 'hkcache' has no attribute '{name}'")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__")]
