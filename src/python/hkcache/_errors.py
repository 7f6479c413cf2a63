"""One exception for each status of the library."""


class Error(Exception):
    """The base of the library's failures. A wrong argument raises a built-in exception instead."""

    driver_code = 0
    """The CUresult or cl_int with which a driver reported the failure, or 0."""


class InvalidError(Error, ValueError):
    """A setting, a target's spec or a launch's sizes make no sense."""


class UnavailableError(Error):
    """A driver, device or compiler is missing."""


class CompileError(Error):
    """The source does not build. The message holds the compiler's log."""


class SignatureError(Error):
    """The source has no such kernel, or an edit has changed its parameters."""


class StaleError(Error):
    """The device's context is gone, as it is in the child of a fork."""


class LimitError(Error, ValueError):
    """A size is past a limit of the library or the device."""


class FrozenError(Error):
    """A kernel would have to be compiled after freeze()."""


class DriverError(Error):
    """A driver reported an error, or a compiler crashed."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has no memory left."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: UnavailableError,
    3: CompileError,
    4: SignatureError,
    5: StaleError,
    6: LimitError,
    7: FrozenError,
    8: DriverError,
    9: FileError,
    10: OutOfMemoryError,
}


def from_status(status: int, message: bytes, driver_code: int) -> Error:
    error = _BY_STATUS.get(status, Error)(message.decode(errors="replace"))
    error.driver_code = driver_code
    return error
