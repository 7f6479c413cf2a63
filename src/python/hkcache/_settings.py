"""The settings of the process's one cache."""

import glob
import os
import sys

from . import _core
from ._errors import InvalidError

Setting = str | int | float | bool | os.PathLike[str] | None

_chosen: dict[str, str] = {}


def _nvrtc_from_pip() -> str | None:
    """The folder of packages that holds pip's NVRTC, on a machine that has no toolkit."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    if any(root and glob.glob(f"{glob.escape(root)}/lib*/libnvrtc.so.*") for root in toolkits):
        return None
    files = ["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"]
    for folder in filter(None, sys.path):
        if any(os.path.isfile(os.path.join(folder, file)) for file in files):
            return folder
    return None


def in_force() -> dict[str, str]:
    """What the package adds to the environment's settings: its defaults, and configure()'s."""
    defaults = {}
    if "HKCACHE_DIR" not in os.environ:
        defaults["dir"] = "auto"
    if "HKCACHE_NVRTC" not in os.environ and (folder := _nvrtc_from_pip()):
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
