"""The subject table: a value in each column for each subject."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._common._errors import UsageError, warn
from .._common._report import listed
from ._labels import Labels, Positions, is_several, plain, unknown

Table = dict[str, tuple[Any, ...]]


def cell(value: Any) -> Any:
    """A plain value, and `None` for each way to say that it is missing."""
    pandas = sys.modules.get("pandas")
    return None if (pandas and value is pandas.NA) or value != value else plain(value)


def _is_labelled(values: Any) -> bool:
    """Whether it is a dict, or a pandas column whose index is not just the rows' numbers."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series):
        return bool(values.index.name is not None or values.index.dtype.kind not in "iu")
    return isinstance(values, Mapping)


def _key(subject: Any) -> str:
    """A subject's name without what BIDS adds and a spreadsheet loses."""
    return re.sub(r"^(sub-)?0*(?=.)|\.0$", "", str(subject).strip().casefold())


def _rows(names: Sequence[Any], subjects: Sequence[Any]) -> list[int]:
    """Where each of `subjects` is among `names`."""
    labels, exact = Labels("subject", names), set(names)
    loose = {_key(name): name for name in names}
    is_clear = len(loose) == len(names) and len(set(map(_key, subjects))) == len(subjects)
    wanted = [loose.get(_key(own), own) if is_clear and own not in exact else own for own in subjects]
    return list(labels.find(wanted).tolist())


def _naming(columns: Mapping[str, Any], subjects: Sequence[Any]) -> str | None:
    """The column that says whose each row is: by its title, or because it has the subjects' names."""
    if "subject" in columns:
        return "subject"
    wanted = set(map(_key, subjects))
    # Other numbers, such as ranks, can be those of the subjects by chance.
    are_numbers, strangers = all(map(str.isdigit, wanted)), None
    for name, own in columns.items():
        cells = list(own) if is_several(own) and not _is_labelled(own) else []
        keys = set(map(_key, cells))
        is_titled = _native.names_subjects(str(name)) or str(name).casefold() == "id"
        if wanted <= keys and (is_titled or not are_numbers or all(str(one).startswith("sub-") for one in cells)):
            return name
        if is_titled and len(keys) == len(cells) > 0 and not keys <= {"true", "false"}:
            strangers = strangers or name
    # Subjects that are only counted have no names to be matched by.
    return None if list(subjects) == list(range(len(subjects))) else strangers


def table(columns: Mapping[str, Any], subjects: Sequence[Any]) -> Table:
    """`columns` in the order of `subjects`: by a column of their names, by their keys, or else by position."""
    given = dict(columns.items())
    naming = _naming(given, subjects)
    keys = None if naming is None else _rows(list(map(plain, given[naming])), subjects)
    found = {}
    for name, own in given.items():
        if not is_several(own):
            raise UsageError(f"the column {name!r} of subjects= must have a value for each subject.")
        values = list(own.values() if isinstance(own, Mapping) else own)
        if keys is None and _is_labelled(own):
            rows: Sequence[int] = _rows(list(map(plain, own.keys())), subjects)
        else:
            rows = keys or range(len(subjects))
            if len(values) != (expected := len(subjects if naming is None else given[naming])):
                raise UsageError(f"the column {name!r} of subjects= has {len(values)} values for {expected} subjects.")
        if name != "subject":
            found[str(name)] = tuple(cell(values[row]) for row in rows)
    return found


def column(columns: Table, name: str) -> tuple[Any, ...]:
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
        is_kept &= list(map(_condition(name, wanted, column(columns, name)), columns[name]))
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
    values = column(columns, by)
    if names is None:
        if None in values:
            warn(f"{values.count(None)} of {len(values)} subjects have no {by!r}, and are left out.")
        names = sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))
    names = Labels(by, names).values()
    _known(by, names, values)
    return {name: np.flatnonzero([value == name for value in values]).astype(np.uint32) for name in names}
