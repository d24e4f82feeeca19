"""Checks that arguments share."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable
from typing import Any, SupportsIndex

from .. import _native
from ._errors import UsageError

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def count(name: str, value: SupportsIndex, least: int = 0) -> int:
    """`value` as an integer from `least` up."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}.") from None
    if not least <= number < 2**63:
        raise UsageError(f"{name} must be at least {least} and below 2**63, not {number}.")
    return number


def items(value: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(value) if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0 else [value]


def floats(value: float | Iterable[float]) -> list[float]:
    """One number or several, as a list."""
    return [float(item) for item in ([value] if isinstance(value, str) else items(value))]


def seed(value: SupportsIndex) -> int:
    """Any integer as a seed of 64 bits."""
    return operator.index(value) % 2**64


def local(path: str | bytes | os.PathLike[str]) -> str:
    """A path that is no URL, with `~` spelt out."""
    name = os.path.expanduser(os.fsdecode(path))
    _native.check_local(name)
    return name


def absolute(path: str | bytes | os.PathLike[str], *, only_if_there: bool = False) -> str:
    """A path that means the same after a change of folder, and in another process."""
    name = local(path)
    return name if not name or (only_if_there and not os.path.exists(name)) else os.path.join(os.getcwd(), name)


def place(path: str | bytes | os.PathLike[str], *, only_if_there: bool = False) -> str:
    """As `absolute`, or a URL."""
    name = os.fsdecode(path)
    return name if _native.is_url(name) else absolute(name, only_if_there=only_if_there)


def byte_size(name: str, value: int | float | str) -> int:
    """A number of bytes, or text such as "1.5GB" or "512MiB"."""
    if not isinstance(value, str):
        return count(name, int(value))
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?)b?\s*", value.lower())
    if not found:
        raise UsageError(f'{name}={value!r} is not a size. Write it as in "512MB" or "2GiB".')
    return count(name, int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]]))
