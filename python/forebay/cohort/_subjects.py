"""The subject table: a value in each column for each subject."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._common._errors import UsageError, warn
from .._common._report import listed
from ._labels import Labels, Positions, is_several, plain, unknown

Table = dict[str, tuple[Any, ...]]


def cell(value: Any) -> Any:
    """A plain value, and `None` for each way to say that it is missing."""
    pandas = sys.modules.get("pandas")
    return None if (pandas and value is pandas.NA) or value != value else plain(value)


def _is_labelled(column: Any) -> bool:
    """Whether it is a dict, or a pandas column whose index is not just the rows' numbers."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(column, pandas.Series):
        return bool(column.index.name is not None or column.index.dtype.kind not in "iu")
    return isinstance(column, Mapping)


def table(columns: Mapping[str, Any], subjects: Sequence[Any]) -> Table:
    """`columns` in the order of `subjects`. They are matched by a column "subject", their keys, or else position."""
    given = dict(columns.items())
    keys = Labels("subject", given.pop("subject")).find(subjects).tolist() if "subject" in given else None
    found = {}
    for name, column in given.items():
        if not is_several(column):
            raise UsageError(f"the column {name!r} of subjects= must have a value for each subject.")
        if keys is None and _is_labelled(column):
            rows, values = Labels("subject", column.keys()).find(subjects).tolist(), [own for _, own in column.items()]
        else:
            rows, values = (
                keys or range(len(subjects)),
                list(column.values() if isinstance(column, Mapping) else column),
            )
            if len(values) != (expected := len(subjects if keys is None else columns["subject"])):
                raise UsageError(f"the column {name!r} of subjects= has {len(values)} values for {expected} subjects.")
        found[str(name)] = tuple(cell(values[row]) for row in rows)
    return found


def _column(columns: Table, name: str) -> tuple[Any, ...]:
    if name not in columns:
        raise unknown("column", name, columns)
    return columns[name]


def _known(name: str, wanted: Sequence[Any], values: Sequence[Any]) -> None:
    for one in wanted:
        if one not in values:
            raise unknown(name, one, dict.fromkeys(values))


def matching(columns: Table, conditions: Mapping[str, Any]) -> Positions:
    """The subjects that meet all conditions."""
    is_kept = np.ones(len(columns["subject"]), np.bool_)
    for name, wanted in conditions.items():
        is_kept &= list(map(_condition(name, wanted, _column(columns, name)), columns[name]))
    if not is_kept.any():
        raise UsageError(f"no subject has {listed(f'{name}={wanted!r}' for name, wanted in conditions.items())}.")
    return np.flatnonzero(is_kept).astype(np.uint32)


def _condition(name: str, wanted: Any, values: Sequence[Any]) -> Callable[[Any], bool]:
    if callable(wanted):
        return lambda value: value is not None and bool(wanted(value))
    options = list(map(cell, wanted if is_several(wanted) else [wanted]))
    # A number in a list, such as one age of a range, may well not occur. Text that does not is a slip.
    _known(name, [one for one in options if isinstance(one, str) or len(options) == 1], values)
    return lambda value: value in options


def groups(columns: Table, by: str, names: Sequence[Any] | None) -> dict[Any, Positions]:
    """The subjects with each of `names` in the column `by`: by default each of its values, sorted."""
    values = _column(columns, by)
    if names is None:
        if None in values:
            warn(f"{values.count(None)} of {len(values)} subjects have no {by!r}, and are left out.")
        names = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    names = Labels(by, names).values()
    _known(by, names, values)
    return {name: np.flatnonzero([value == name for value in values]).astype(np.uint32) for name in names}
