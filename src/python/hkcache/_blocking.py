"""Keeping the main thread open to Ctrl-C while the library compiles."""

import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from . import _core
from ._errors import DriverError

Result = TypeVar("Result")

POLL_SECONDS = 0.05

_unwatched: list[threading.Event] = []


def interruptibly(work: Callable[[], Result]) -> Result:
    """Runs `work`, on another thread if this one is the one that handles signals.

    After an interrupt the work goes on unwatched, and keeps alive all that it uses.
    """
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return work()
    _unwatched[:] = [ended for ended in _unwatched if not ended.is_set()]
    if _unwatched:
        try:
            return _on_a_thread(work)
        except DriverError:
            pass  # it may have joined the very compile that Ctrl-C was killing
    return _on_a_thread(work)


def _on_a_thread(work: Callable[[], Result]) -> Result:
    results: list[Result] = []
    errors: list[BaseException] = []
    ended = threading.Event()  # after an interrupted join, a thread may wrongly count as ended

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        ended.set()

    thread = threading.Thread(target=run, name="hkcache compile", daemon=True)
    _unwatched.append(ended)
    start = time.monotonic_ns()
    try:
        thread.start()
    except RuntimeError:  # Python is shutting down, or has no more threads
        run()
    else:
        # A signal that another thread received does not end a wait, so the waits are short.
        while not ended.wait(POLL_SECONDS):
            pass
        thread.join()
        _core.count_wait(time.monotonic_ns() - start)
    if errors:
        raise errors.pop()
    return results[0]
