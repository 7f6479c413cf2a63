"""The local files that Triton reads. Each process has a folder of its own, so no reader can meet
another writer's files. A process holds a lock on its folder, and removes those that nobody holds.
"""

import atexit
import fcntl
import itertools
import os
import shutil
import stat
import tempfile
import threading
from contextlib import suppress

from .._errors import FileError

_own: list[str] = []
_numbers = itertools.count()
_lock = threading.Lock()


def _in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _own.clear()


os.register_at_fork(after_in_child=_in_child)


def _open_locked(path: str, how: int) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_orphans(root: str) -> None:
    for name in os.listdir(root):
        with suppress(OSError):
            descriptor = _open_locked(f"{root}/{name}", fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(f"{root}/{name}", ignore_errors=True)
            os.close(descriptor)


def _remove_own() -> None:
    while _own:
        shutil.rmtree(_own.pop(), ignore_errors=True)


def _create_own() -> str:
    # TMPDIR may be shared among machines, which do not see each other's locks.
    root = f"{tempfile.gettempdir()}/hkcache-triton-{os.getuid()}-{os.uname().nodename}"
    with suppress(FileExistsError):
        os.mkdir(root, 0o700)
    found = os.lstat(root)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise FileError(f"'{root}' is not a private directory; remove it, or change TMPDIR")
    # The root's lock keeps others from taking the new folder for an orphan.
    guard = _open_locked(root, fcntl.LOCK_EX)
    try:
        _remove_orphans(root)
        own = tempfile.mkdtemp(dir=root)
        _open_locked(own, fcntl.LOCK_EX)  # for as long as the process lives
    finally:
        fcntl.flock(guard, fcntl.LOCK_UN)  # a child of another thread may have the descriptor too
        os.close(guard)
    atexit.register(_remove_own)
    return own


def new_folder() -> str:
    """An empty folder that lasts until the process ends."""
    with _lock:
        # A cleaner of old temporary files may have removed the process's folder.
        if not _own or not os.path.isdir(_own[-1]):
            _own.append(_create_own())
        path = f"{_own[-1]}/{next(_numbers)}"
    os.mkdir(path)
    return path
