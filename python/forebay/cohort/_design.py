"""Columns of the subject table as the numbers of a linear model."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._common._errors import UsageError, warn
from .._common._report import listed
from ._labels import Positions
from ._subjects import Table, column

Predictors = list[list[float]]


def _looks_like_number(text: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return math.isfinite(float(str(text).replace(",", ".")))
    return False


def _coded(name: str, values: Sequence[Any]) -> Predictors:
    """Numbers as they are, and text as a column for each of its values but the first."""
    if all(isinstance(value, Real) for value in values):
        if not all(map(math.isfinite, values)):
            raise UsageError(f"the column {name!r} is infinite for some subject. Correct it, or leave that out.")
        return [list(map(float, values))]
    odd = [value for value in values if not _looks_like_number(value)]
    if 0 < 2 * len(odd) < len(values):
        raise UsageError(f"the column {name!r} has numbers, but also {odd[0]!r}. Write a number there, or n/a.")
    return [[float(value == level) for value in values] for level in sorted(set(values), key=str)[1:]]


def _complete(table: Table, subjects: Sequence[int], names: Sequence[str]) -> list[int]:
    """Those that have a value in each of the columns."""
    kept = [row for row in subjects if all(column(table, name)[row] is not None for name in names)]
    if len(kept) < len(subjects):
        lacked = " or ".join(map(repr, names))
        warn(f"{len(subjects) - len(kept)} of {len(subjects)} subjects lack {lacked}, and are left out.")
    return kept


def of_groups(table: Table, groups: Mapping[Any, Positions], covariates: Sequence[str]) -> tuple[Positions, Predictors]:
    """The subjects, and their predictors: whether they are in the first group, and then the covariates."""
    first, second = (members.tolist() for members in groups.values())
    rows = _complete(table, first + second, covariates)
    predictors = [np.isin(rows, first).astype(float).tolist()]
    predictors += [own for name in covariates for own in _coded(name, [table[name][row] for row in rows])]
    varying = [(np.array(own) - np.mean(own)) / np.std(own) for own in predictors if len(set(own)) > 1]
    rank, rest = (np.linalg.matrix_rank(own, 1e-8) if own else 0 for own in (varying, varying[1:]))
    if len(set(predictors[0])) < 2 or rank == rest or len(rows) < rank + 2:
        raise UsageError(
            f"the groups cannot be told from the covariates {listed(map(repr, covariates))} in these {len(rows)} "
            "subjects. Leave out those that decide the group, or that have a value for nearly each subject."
        )
    return np.array(rows, np.uint32), predictors


def of_column(table: Table, name: str) -> tuple[Positions, Predictors]:
    """The subjects with a number in the column `name`, and those numbers."""
    rows = _complete(table, range(len(column(table, name))), [name])
    values = [table[name][row] for row in rows]
    if texts := [value for value in values if not isinstance(value, Real)]:
        odd = min(texts, key=_looks_like_number)
        raise UsageError(
            f"the column {name!r} has {odd!r}, and a correlation needs numbers. For groups, use compare()."
        )
    if len(rows) < 3 or len(set(values)) < 2:
        raise UsageError(
            f"a correlation needs three subjects that differ in {name!r}. There are {listed(map(str, values))}."
        )
    return np.array(rows, np.uint32), _coded(name, values)
