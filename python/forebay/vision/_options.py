"""The arguments of steps, from the spellings that torchvision takes to the form that the engine does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._common import _arguments
from .._common._errors import UsageError

Size = int | Sequence[int]
Numbers = float | Sequence[float]
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def counts(name: str, value: Size, lengths: tuple[int, ...], least: int) -> list[int]:
    found = [_arguments.count(name, item, least) for item in _arguments.items(value)]
    if len(found) not in lengths:
        raise UsageError(f"{name} takes {' or '.join(map(str, lengths))} integers, not {value!r}.")
    return found


def size(given: Size) -> tuple[int, int]:
    lengths = counts("size", given, (1, 2), 1)
    return lengths[0], lengths[-1]


def span(name: str, value: Numbers) -> tuple[float, float]:
    ends = _arguments.floats(value)
    if len(ends) != 2:
        raise UsageError(f"{name} must be (low, high), not {value!r}.")
    return ends[0], ends[1]


def interpolation(given: Any) -> str:
    """Takes a name, torchvision's `InterpolationMode`, or Pillow's number."""
    value = getattr(given, "value", given)
    return _PILLOW_FILTERS.get(value, str(value).lower().replace("_", "-"))


def sides(padding: Size) -> list[int]:
    return (counts("padding", padding, (1, 2, 4), 0) * 4)[:4]


def optional(name: str, value: Numbers | None) -> tuple[float, float] | None:
    return None if value is None else span(name, value)


def angles(name: str, value: Numbers) -> tuple[float, float]:
    ends = _arguments.floats(value)
    return (-ends[0], ends[0]) if len(ends) == 1 else span(name, ends)


def fill(step: Any) -> tuple[list[float], float]:
    return _arguments.floats(0 if step.fill is None else step.fill), float(step.mask_fill)


def sampling(step: Any) -> tuple[str, tuple[list[float], float]]:
    return interpolation(step.interpolation), fill(step)


def resampling(step: Any) -> tuple[str, bool, bool]:
    return interpolation(step.interpolation), step.antialias is not False, bool(step.mask_corners)
