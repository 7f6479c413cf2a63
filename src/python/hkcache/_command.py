"""The hkcache command, which the package carries."""

import os
import sys
from typing import NoReturn

from . import _settings
from ._errors import Error

_PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "hkcache")


def _environment() -> dict[str, str]:
    """The command then sees the directory and the NVRTC that the package uses."""
    settings = _settings.in_force()
    return dict(os.environ) | {f"HKCACHE_{name.upper()}": value for name, value in settings.items()}


def main() -> NoReturn:
    import signal

    # Python ignores these, and the program that is profiled would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # A program that is profiled keeps its own defaults, and so does a bundle that is named.
    is_as_given = sys.argv[1:2] == ["profile"] or os.environ.get("HKCACHE_BUNDLE")
    os.execve(_PROGRAM, ["hkcache", *sys.argv[1:]], os.environ if is_as_given else _environment())


def bundle(path: str | os.PathLike[str]) -> None:
    """Packs every kernel of the cache directory into one file, for configure(bundle=path)."""
    import subprocess

    command = [_PROGRAM, "bundle", os.path.abspath(path)]
    done = subprocess.run(command, env=_environment(), capture_output=True, check=False)
    if done.returncode:
        raise Error(done.stderr.decode(errors="replace").strip())
