"""Holding the right to compile a key, from Triton's question until its answer.

The library holds a claim only during a call, so a thread makes that call and waits inside it.
Triton says nothing when a compile fails, and the exception may keep the manager alive for long. So
the thread also watches whether the compile is still on its caller's stack.
"""

import atexit
import os
import sys
import threading
from types import FrameType

from .. import _core
from .._blocking import POLL_SECONDS

TOOL = "triton"

_held: dict[tuple[int, str, str], "Claim"] = {}
os.register_at_fork(after_in_child=_held.clear)


class _AbandonedError(Exception):
    pass


class Claim:
    def __init__(self, name: str, key: str, compiling: FrameType | None) -> None:
        self._place = (threading.get_ident(), name, key)
        self._process = os.getpid()
        self._compiling = compiling
        self._decided, self._answered, self._ended = (threading.Event() for _ in range(3))
        self._made: bytes | None = None
        self._found: bytes | None = None
        self._error: Exception | None = None
        # A thread that asks again has given up its last attempt, and must not wait for that.
        if earlier := _held.get(self._place):
            earlier.abandon()
        _held[self._place] = self

    def wait(self) -> bytes | None:
        """The blob that another process has made, or None if the caller is to make it."""
        try:
            threading.Thread(target=self._run, name="hkcache claim", daemon=True).start()
        except RuntimeError:  # Python is shutting down, or has no more threads
            self._end()
        try:
            while not self._decided.wait(POLL_SECONDS):
                pass
        except BaseException:
            self.abandon()
            raise
        if self._error:
            raise self._error
        return self._found

    def fulfil(self, blob: bytes) -> bool:
        """Stores the blob. False if the claim has been lost, and nothing was stored."""
        if self._process != os.getpid():
            return False
        self._made = blob
        self._answered.set()
        self._ended.wait()
        return self._found is not None

    def abandon(self) -> None:
        if self._process == os.getpid():
            self._answered.set()

    def release(self) -> None:
        """Abandons the claim. If it is held, this returns once the stores have let go of it."""
        self.abandon()
        if self._decided.is_set():
            self._ended.wait()

    def _run(self) -> None:
        _, name, key = self._place
        try:
            self._found = _core.get_blob(TOOL, name, key, self._await_answer, False)
        except _AbandonedError:
            pass
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        self._compiling = None
        if _held.get(self._place) is self:
            _held.pop(self._place, None)
        self._decided.set()
        self._ended.set()

    def _await_answer(self) -> bytes:
        self._decided.set()
        while not self._answered.wait(POLL_SECONDS) and self._is_wanted():
            pass
        if self._made is None:
            raise _AbandonedError
        return self._made

    def _is_wanted(self) -> bool:
        frame = sys._current_frames().get(self._place[0])
        while frame and self._compiling and frame is not self._compiling:
            frame = frame.f_back
        return frame is not None


@atexit.register
def _release_all() -> None:
    """A failed compile often ends the program, before the claim's thread has noticed it."""
    for claim in list(_held.values()):
        claim.release()
