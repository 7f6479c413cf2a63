"""Compiling many kernels side by side."""

import sys
import threading
from collections.abc import Iterable

from . import _core
from ._blocking import POLL_SECONDS
from ._kernel import Kernel

_BAR_WIDTH = 30


def _draw(done: int, total: int) -> None:
    filled = _BAR_WIDTH * done // total
    bar = "#" * filled + "." * (_BAR_WIDTH - filled)
    print(f"\rhkcache: [{bar}] {done} of {total} kernels", end="", file=sys.stderr, flush=True)


def warmup(
    kernels: Iterable[Kernel],
    target: _core.Target | str | None = None,
    *,
    load: bool = False,
    progress: bool | None = None,
) -> None:
    """Compiles the kernels on all processors, waits for them, and raises the first failure.

    target: as for the methods of Kernel. "cuda,arch=sm_90" fills the cache with no GPU.
    load: also load them. On CUDA that waits for running kernels, so do it while the GPU idles.
    progress: whether to draw a bar on standard error; by default, if that is a terminal.
    """
    if not isinstance(kernels, Iterable):
        raise TypeError(
            f"warmup() takes a list of kernels, such as [program.saxpy], not {type(kernels).__name__}"
        )
    items = []
    for kernel in kernels:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"warmup() takes kernels, not {type(kernel).__name__}")
        items.append((kernel, kernel._code.choose_target(target)))
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    work = [_core.Warmup(tuple(items), load)]
    done, has_drawn = 0, False
    try:
        while done < len(items):
            done = work[0].wait(int(1000 * POLL_SECONDS))
            if progress:
                has_drawn = True
                _draw(done, len(items))
    except BaseException:
        work[0].cancel()
        # Freeing it waits for the compiles that have begun, so another thread does that.
        threading.Thread(target=work.clear, name="hkcache warm-up", daemon=True).start()
        raise
    finally:
        if has_drawn:
            print(file=sys.stderr)
    work[0].check()
