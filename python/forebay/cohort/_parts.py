"""Finding the arrays in what a cohort is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common import _arrays
from .._common._errors import ShapeError, UsageError
from ._labels import Labels

Floats = NDArray[np.floating[Any]]


def floats(values: Any) -> Floats:
    """A read-only view, if `values` is `float32` or `float64` already."""
    is_masked = isinstance(values, np.ma.MaskedArray)
    array = np.where(np.ma.getmaskarray(values), np.nan, values.data) if is_masked else _arrays.as_array(values)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"a cohort holds real numbers, with NaN for those that are missing, and not {array.dtype}.")
    view: Any = array.astype(np.float32 if array.dtype.name == "float32" else np.float64, copy=False).view()
    view.flags.writeable = False
    return np.asarray(view)


def _holds_arrays(values: Any) -> bool:
    """Whether this is a list or dict with arrays or `None` in it, rather than one array, or lists of numbers."""
    if isinstance(values, list | tuple):
        return any(own is None or getattr(own, "ndim", 0) > 0 or _holds_arrays(own) for own in values)
    return isinstance(values, Mapping)


def _along(values: Any, labels: Labels, place: str) -> Sequence[Any]:
    """One entry for each label."""
    if values is None:
        return [None] * len(labels)
    if isinstance(values, Mapping):
        if values:
            labels.find(list(values))
        return [values.get(label) for label in labels.values()]
    entries = values if isinstance(values, list | tuple) else floats(values)
    if getattr(entries, "ndim", 1) == 0 or len(entries) != len(labels):
        raise ShapeError(f"{place} must have {len(labels)} entries, one for each {labels.axis}. None is a missing one.")
    return list(entries)


def parts(values: Any, axes: Sequence[Labels]) -> tuple[int, list[Floats | None]]:
    """How many of the first axes choose an array, and those arrays."""
    outer, entries = 0, [("values", values)]
    while outer < len(axes) and any(_holds_arrays(entry) for _, entry in entries):
        labels = axes[outer]
        entries = [
            (f"{place}[{label!r}]", own)
            for place, entry in entries
            for label, own in zip(labels.values(), _along(entry, labels, place), strict=True)
        ]
        outer += 1
    shape, arrays = tuple(map(len, axes[outer:])), list[Floats | None]()
    for place, entry in entries:
        arrays.append(array := None if entry is None and outer else floats(entry))
        if array is not None and array.shape != shape:
            names = ", ".join(labels.axis for labels in axes[outer:])
            raise ShapeError(f"{place} has the shape {array.shape}, and the labels of ({names}) need {shape}.")
    return outer, arrays
