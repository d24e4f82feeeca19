"""The exceptions, and how the engine's errors and warnings become Python's."""

from __future__ import annotations

import errno
import sys
import warnings
from types import FrameType

from ._report import printable


class ForebayError(Exception):
    """The base of Forebay's errors.

    Attributes:
        path: The file at fault, if one is known.
        index: The sample at fault, if one is known.
    """

    __module__ = "forebay"
    path: str | None = None
    index: int | None = None

    def __str__(self) -> str:
        return printable(str(self.args[0])) if self.args else ""


class FormatError(ForebayError):
    """A source is damaged, unknown, or can be read in two ways."""

    __module__ = "forebay"


class SampleError(ForebayError):
    """One sample cannot be read. `path` and `index` say which."""

    __module__ = "forebay"


class ShapeError(ForebayError):
    """Arrays that must agree in shape or type do not."""

    __module__ = "forebay"


class LimitError(ForebayError):
    """A safety limit was passed. The message says how to raise it."""

    __module__ = "forebay"


class UsageError(ForebayError, ValueError):
    """The arguments make no sense."""


class FieldError(UsageError, KeyError):
    """No field fits."""


class AbsentError(UsageError, AttributeError):
    """A dataset of this kind has no such property."""


class ExistsError(UsageError, FileExistsError):
    """A destination is taken."""


class StorageError(ForebayError, OSError):
    """The operating system refused."""


class UnavailableError(StorageError):
    """A disk failed, also when asked again. It says nothing of the data, so no sample is skipped for it."""

    __module__ = "forebay"


class WorkerError(ForebayError, RuntimeError):
    """A worker process ended, or took longer than `timeout`."""

    __module__ = "forebay"


_CLASSES: dict[str, type[ForebayError]] = {
    "Format": FormatError,
    "Sample": SampleError,
    "Shape": ShapeError,
    "Limit": LimitError,
    "Usage": UsageError,
    "Field": FieldError,
    "Exists": ExistsError,
    "Io": StorageError,
    "Unavailable": UnavailableError,
    "Worker": WorkerError,
}


def from_native(
    kind: str, told: tuple[str, str, int | None], path: str | None, index: int | None, raised: BaseException | None
) -> BaseException:
    """The exception for one of the engine's errors.

    `told` is its message with and without the place, and the system's error number. `raised` is what the user's own
    code raised, if it did.
    """
    message, cause, number = told
    if raised is not None and kind in ("Callable", "Interrupted", "Unavailable"):
        if kind != "Interrupted" and index is not None:
            place = f" ({printable(path, lines=False)})" if path else ""
            raised.__dict__.setdefault("__notes__", []).append(f"In sample {index}{place}")
        return raised
    if kind == "NotFound":
        return FileNotFoundError(errno.ENOENT, cause.rstrip("."), path)
    if kind == "Index":
        return IndexError(message)
    error = _CLASSES.get(kind, ForebayError)(message)
    error.path, error.index, error.__cause__ = path, index, raised
    if isinstance(error, StorageError):
        error.errno = number or errno.EIO
    return error


def warn(message: str) -> None:
    """Warns at the first line outside Forebay."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "forebay":
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), UserWarning, stacklevel=level)
