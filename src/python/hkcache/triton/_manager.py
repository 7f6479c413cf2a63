"""Triton's cache manager. It keeps the files of one compile together, as one blob."""

import json
import os
import sys
import weakref
from contextlib import suppress
from types import FrameType
from typing import Any

from triton import knobs
from triton.runtime import cache

from .. import _core
from .._errors import FrozenError
from ._claim import TOOL, Claim
from ._folder import new_folder

Files = dict[str, bytes]

# The paths of what this process has unpacked, by Triton's key and the blob's name.
_unpacked: dict[tuple[str, str], dict[str, str]] = {}
os.register_at_fork(after_in_child=_unpacked.clear)


def _pack(files: Files) -> bytes:
    """A line of JSON with each file's size by its name, and then the files in that order."""
    sizes = {name: len(data) for name, data in files.items()}
    return b"".join([json.dumps(sizes).encode(), b"\n", *files.values()])


def _unpack(blob: bytes) -> dict[str, memoryview]:
    at = blob.index(b"\n") + 1
    files, view = {}, memoryview(blob)
    for name, size in json.loads(blob[:at]).items():
        files[name] = view[at : at + size]
        at += size
    return files


def _read_all(paths: dict[str, str]) -> Files:
    files = {}
    for name, path in paths.items():
        with open(path, "rb") as file:
            files[name] = file.read()
    return files


def _still_hold(paths: dict[str, str], blob: bytes) -> bool:
    try:
        return _pack(_read_all(paths)) == blob
    except FileNotFoundError:
        return False


def _find_caller(module: str, function: str) -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_name != function or frame.f_globals.get("__name__") != module):
        frame = frame.f_back
    return frame


class CacheManager(cache.CacheManager):  # type: ignore[misc]
    """For TRITON_CACHE_MANAGER. Triton makes one for each key, and expects paths of local files.

    A compile asks for its group, and if that is missing, puts each file and then the group. A file
    that is put with no such question, such as a launcher, is an entry by itself.
    """

    def __new__(cls, key: str, override: bool = False, dump: bool = False) -> Any:
        """Dumps and overrides are the user's own files, and stay where Triton keeps them."""
        if override or dump:
            return cache.FileCacheManager(key, override=override, dump=dump)
        return super().__new__(cls)

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self._folder: str | None = None
        self._paths: dict[str, str] = {}
        self._is_group = False
        self._claim: Claim | None = None

    def get_file(self, filename: str) -> str | None:
        if filename not in self._paths and (blob := self._find(filename, "file")):
            self._write_all(filename, blob)
        return self._paths.get(filename)

    def has_file(self, filename: str) -> bool:
        return self.get_file(filename) is not None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        content = data if isinstance(data, bytes) else str(data).encode()
        if filename in self._paths:  # that file may be in use, so it stays as it is
            self._folder, self._paths = None, {}
        path = self._write(filename, content)
        if not self._is_group and not knobs.compilation.override:
            self._replace(filename, "file", {filename: content})
        return path

    def get_group(self, filename: str) -> dict[str, str] | None:
        self._is_group = True
        blob = self._find(filename, "group")
        # A kernel that the user overrides must never reach others.
        if blob is None and not knobs.compilation.override:
            compiling = _find_caller("triton.compiler.compiler", "compile")
            self._claim = Claim(filename, f"group {self.key}", compiling)
            weakref.finalize(self, self._claim.abandon)
            blob = self._claim.wait()
        return None if blob is None else self._serve_inductor(self._write_all(filename, blob))

    def put_group(self, filename: str, group: dict[str, str]) -> None:
        files = _read_all(group)
        claim, self._claim = self._claim, None
        # Triton's key has the name of a file that replaces a stage's code, but not its contents.
        if knobs.compilation.override or b'"ir_override": "' in files.get(filename, b""):
            if claim:
                claim.release()
        elif not (claim and claim.fulfil(_pack(files))):
            self._replace(filename, "group", files)
        self._serve_inductor(group)

    def _find(self, name: str, kind: str) -> bytes | None:
        return _core.get_blob(TOOL, name, f"{kind} {self.key}", None, False)

    def _replace(self, name: str, kind: str, files: Files) -> None:
        with suppress(FrozenError):  # the work is done already
            _core.get_blob(TOOL, name, f"{kind} {self.key}", lambda: _pack(files), True)

    def _write(self, name: str, content: bytes | memoryview) -> str:
        if "/" in name or name in ("", ".", ".."):
            raise ValueError(f"{name!r} is not the name of a file")
        self._folder = self._folder or new_folder()
        path = f"{self._folder}/{name}"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            while content:  # a file object would double the time
                content = content[os.write(descriptor, content) :]
        finally:
            os.close(descriptor)
        self._paths[name] = path
        return path

    def _write_all(self, blob_name: str, blob: bytes) -> dict[str, str]:
        paths = _unpacked.get((self.key, blob_name))
        if paths is None or not _still_hold(paths, blob):
            paths = {name: self._write(name, content) for name, content in _unpack(blob).items()}
            _unpacked[self.key, blob_name] = paths
        self._paths |= paths
        return dict(paths)

    def _serve_inductor(self, paths: dict[str, str]) -> dict[str, str]:
        """torch.compile takes its fast launcher only for a cubin in Triton's own directory."""
        inductor = "torch._inductor.runtime.triton_heuristics"
        if inductor in sys.modules and _find_caller(inductor, "_precompile_config"):
            cubins = {name: path for name, path in paths.items() if name.endswith(".cubin")}
            for name, content in _read_all(cubins).items():
                cache.FileCacheManager(self.key).put(content, name)
        return paths
