"""A program's source, which its kernels share, and the little that is read from its text."""

import os
import re
from dataclasses import dataclass
from typing import Any

from . import _core

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.S)
_PORTABLE = re.compile(
    r"\b(HK_HOST|HK_CUDA|HK_OPENCL|__CUDACC\w*|__OPENCL\w*)\b|(define\s+|-D)(__global__|__kernel)\b"
)
_SUFFIXES = {".cu": "cuda", ".cuh": "cuda", ".cl": "opencl"}


@dataclass
class Code:
    text: str | None
    path: str | None
    options: tuple[str, ...]
    headers: dict[str, str]
    target: _core.Target | str | None

    def __post_init__(self) -> None:
        self._backend: list[str | None] = []
        self.source = _core.Source(
            None if self.text is None else self.text.encode(),
            None if self.path is None else os.fsencode(self.path),
            tuple(part.encode() for pair in self.headers.items() for part in pair),
            tuple(map(os.fsencode, self.options)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.text, self.path, self.options, self.headers, self.target)

    def _without_comments(self) -> str:
        text = self.text or ""
        if self.text is None and self.path:
            try:
                with open(self.path, encoding="utf-8", errors="replace") as file:
                    text = file.read()
            except OSError:  # the library has its own copy, and this one serves only for hints
                pass
        return _NOT_CODE.sub(" ", "\n".join([text, *self.headers.values()]))

    @property
    def backend(self) -> str | None:
        """The backend whose language the source seems to be in; None if it is written for several.

        This decides only where a launch with no array on a device runs, and the words of errors.
        """
        # Before Python 3.12, cached_property has a lock, which a fork could leave locked.
        if not self._backend:
            self._backend = [self._guess_backend()]
        return self._backend[0]

    def _guess_backend(self) -> str | None:
        text = self._without_comments()
        if _PORTABLE.search("\n".join([text, *self.options])):
            return None
        if re.search(r"\b__global__\b", text):
            return "cuda"
        if re.search(r"\b__kernel\b|\bkernel\s+void\b", text):
            return "opencl"
        return _SUFFIXES.get(os.path.splitext(self.path or "")[1], "host")

    def choose_target(self, given: _core.Target | str | None) -> _core.Target:
        """For a call that has no arrays to go by."""
        choices = (given, self.target)
        return _core.Target(next((c for c in choices if c is not None), self.backend or "host"))

    def parameter_name(self, kernel: str, index: int, count: int) -> str | None:
        """For messages. Compilers report no names, so this is None unless the text is plain."""
        name = re.escape(kernel.partition("<")[0].rpartition("::")[2].strip())
        lists = re.findall(rf"\b{name}\s*\(([^()#]*)\)\s*\{{", self._without_comments())
        declarations = lists[0].split(",") if len(lists) == 1 else []
        if len(declarations) != count:
            return None
        found = re.search(r"[\w>][\s*&]+([A-Za-z_]\w*)\s*(\[.*\]\s*)?$", declarations[index])
        return found[1] if found else None
