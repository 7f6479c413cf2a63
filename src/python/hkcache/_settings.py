"""The settings of the process's one cache."""

import os
import sys

from . import _core
from ._errors import InvalidError

Setting = str | int | float | bool | os.PathLike[str] | None

_chosen: dict[str, str] = {}

# Where pip puts each major release of NVRTC, and a header of CCCL that most other headers include.
_FROM_PIP = {
    13: ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/include/nv/target"),
    12: ("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cuda_cccl/include/nv/target"),
}


def _toolkit_with(major: int) -> str | None:
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    for root in filter(None, roots):
        if any(os.path.isfile(f"{root}/{lib}/libnvrtc.so.{major}") for lib in ("lib64", "lib")):
            return root
    return None


def _choose_nvrtc() -> str | None:
    """None if pip has installed none, so that the library searches as it does for any program.

    PyTorch installs and loads pip's NVRTC, but not all of its headers. A toolkit of the same major
    release is then the better choice.
    """
    for folder in filter(None, sys.path):
        for major, (library, header) in _FROM_PIP.items():
            if os.path.isfile(os.path.join(folder, library)):
                is_whole = os.path.isfile(os.path.join(folder, header))
                return folder if is_whole else _toolkit_with(major) or folder
    return None


def in_force() -> dict[str, str]:
    """What the package adds to the environment's settings: its defaults, and configure()'s."""
    defaults = {}
    if "HKCACHE_DIR" not in os.environ:
        defaults["dir"] = "auto"
    if "HKCACHE_NVRTC" not in os.environ and (folder := _choose_nvrtc()):
        defaults["nvrtc"] = folder
    return defaults | _chosen


def _create(settings: dict[str, str]) -> bool:
    return _core.create_cache(tuple(os.fsencode(f"{k}={v}") for k, v in settings.items()))


def create_cache() -> None:
    _create(in_force())


def _spell(name: str, value: Setting) -> str:
    if value is None:
        return ""
    if isinstance(value, (int, float)):
        return str(int(value) if isinstance(value, bool) else value)
    if isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    raise TypeError(f"the setting {name} takes a str, number or path, not {type(value).__name__}")


def configure(**settings: Setting) -> None:
    """Sets the library's settings, as in configure(dir="kernels", bundle="app.hkb").

    Call it once, before the first launch or target. The settings win over the HKCACHE_ variables
    of the environment. `dir` is "auto" by default, and dir=None keeps nothing on disk.
    """
    spelt = {name: _spell(name, value) for name, value in settings.items()}
    if not _create(in_force() | spelt):
        raise InvalidError(
            "the cache is in use already; call configure() once, before any launch or target"
        )
    _chosen.update(spelt)
