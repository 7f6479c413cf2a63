"""The names that the package exports."""

from ._arrays import Address
from ._cache import freeze, notice, refresh, stats, thaw, trim
from ._command import bundle
from ._core import Batch, Launch, Target
from ._core import version as __version__
from ._errors import (
    CompileError,
    DriverError,
    Error,
    FileError,
    FrozenError,
    InvalidError,
    LimitError,
    OutOfMemoryError,
    SignatureError,
    StaleError,
    UnavailableError,
)
from ._kernel import Kernel, KernelInfo
from ._parameters import Parameter
from ._program import Program
from ._settings import configure
from ._variables import Variable
from ._warmup import warmup

__all__ = [
    "Address",
    "Batch",
    "CompileError",
    "DriverError",
    "Error",
    "FileError",
    "FrozenError",
    "InvalidError",
    "Kernel",
    "KernelInfo",
    "Launch",
    "LimitError",
    "OutOfMemoryError",
    "Parameter",
    "Program",
    "SignatureError",
    "StaleError",
    "Target",
    "UnavailableError",
    "Variable",
    "__version__",
    "bundle",
    "configure",
    "freeze",
    "notice",
    "refresh",
    "stats",
    "thaw",
    "trim",
    "warmup",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    if getattr(globals()[_name], "__module__", "").startswith("hkcache._"):
        globals()[_name].__module__ = __package__
del _name
