"""`Cohort`: values with labelled axes, and views of them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._common._errors import UsageError
from .._common._extras import needed
from .._data._open import Path
from . import _design, _file, _layout, _parts, _subjects, _tests
from ._labels import Labels, Positions, is_several, one_of
from ._parts import Floats
from ._result import Result


class Cohort:
    """Values of many subjects, with labelled axes. NaN is a missing value.

    A cohort never changes, and only `pin` and `to_numpy` copy values.

    Args:
        values: An array. Or a list, or a dict by label, with an array for each subject; or with such a list or dict of
            sessions for each, in which `None` is a missing one. `float32` and `float64` are not copied, and must not be
            changed afterwards.
        axes: The labels of each axis, in order. Tests run along "subject", and pair along "session".
        subjects: Columns that describe the subjects, as a dict or a DataFrame. They are matched by a column of their
            names, such as "subject" or "participant_id", by their keys or index, or else by position.
        positions: By channel, metres to the right, to the front and up. Standard names such as "Cz" need none.
    """

    __module__ = "forebay.cohort"

    def __init__(
        self,
        values: Any,
        axes: Mapping[str, Iterable[Any]],
        subjects: Mapping[str, Any] | None = None,
        positions: Mapping[str, Iterable[float]] | None = None,
    ) -> None:
        self._axes = {str(name): Labels(str(name), labels) for name, labels in axes.items()}
        if 0 in self.shape:
            raise UsageError(f"the axis {list(self._axes)[self.shape.index(0)]!r} has no labels. Give it one or more.")
        self._table: _subjects.Table = {}
        if subjects is not None and len(subjects):
            self._table = _subjects.table(subjects, self._labels("subject").values())
        self._places = _layout.places(positions)
        self._hold(values)

    def _hold(self, values: Any) -> None:
        outer, parts = _parts.parts(values, list(self._axes.values()))
        self._native = _native.Values(self.shape, outer, parts)
        # The engine keeps a dropped axis, with a length of 1. These are its numbers for the others.
        self._numbers = {name: number for number, name in enumerate(self._axes)}
        self._rank = len(self._axes)
        # The same values, as long as one array can show them.
        self._view = None if outer else parts[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.to_numpy(), self._plain_axes(), self._table, self._places)

    def __repr__(self) -> str:
        axes = ", ".join(f"{name}: {len(labels)}" for name, labels in self._axes.items())
        return f"<forebay.cohort.Cohort of {self.dtype} ({axes})>"

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The labels of each axis."""
        return {name: list(labels) for name, labels in self._plain_axes().items()}

    @property
    def subjects(self) -> dict[str, list[Any]]:
        """The columns that describe the subjects. `None` is a missing value."""
        return {name: list(column) for name, column in self._table.items()}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self._axes.values()))

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the stored values, or `float64` after `reduce`."""
        return np.dtype(self._native.dtype())

    def _plain_axes(self) -> dict[str, Sequence[Any]]:
        return {name: labels.values() for name, labels in self._axes.items()}

    def _labels(self, axis: str) -> Labels:
        return self._axes[one_of("axis", axis, self._axes)]

    def _columns(self) -> _subjects.Table:
        return {"subject": tuple(self._labels("subject").values()), **self._table}

    def _derive(self, axis: str, labels: Labels | None, native: _native.Values) -> Cohort:
        """A cohort in which `axis` has `labels`, or is dropped."""
        derived = object.__new__(Cohort)
        vars(derived).update(vars(self), _native=native, _view=None, _axes=copy.copy(self._axes))
        if labels is None:
            del derived._axes[axis]
        else:
            derived._axes[axis] = labels
        if axis == "subject":
            derived._table = {}
        return derived

    def _take(self, axis: str, positions: Positions, *, drop: bool = False) -> Cohort:
        labels = None if drop else self._axes[axis].subset(positions)
        taken = self._derive(axis, labels, self._native.take(self._numbers[axis], positions))
        if axis == "subject" and not drop:
            taken._table = {name: tuple(column[row] for row in positions) for name, column in self._table.items()}
        if self._view is not None and (index := int(positions[0]) if drop else _as_slice(positions)) is not None:
            taken._view = self._view[(*[slice(None)] * list(self._axes).index(axis), index, ...)]
        return taken

    def select(self, /, **labels: Any) -> Cohort:
        """A view of some labels of each named axis, in the order given. A single label drops its axis."""
        selected = self
        for axis, wanted in labels.items():
            positions = self._labels(axis).find(wanted if is_several(wanted) else [wanted])
            selected = selected._take(axis, positions, drop=not is_several(wanted))
        return selected

    def where(self, /, **equals: Any) -> Cohort:
        """A view of the subjects with these values. A list means any of its items, and a function is asked of each."""
        return self._take("subject", _subjects.matching(self._columns(), equals))

    def reduce(self, /, **how: Any) -> Cohort:
        """Sums up the named axes, one after the other. Nothing is worked out until it is read.

        Args:
            how: For each axis, "mean" or "median", which pass over missing values, or "difference", the first of its
                two labels minus the second. These drop the axis. A dict of regions, such as
                `{"occipital": ["O1", "O2"]}`, gives each the mean of its labels; `("median", regions)` another way.
        """
        reduced = self
        for axis, way in how.items():
            reduced = reduced._reduce(axis, *(way if isinstance(way, tuple) and len(way) == 2 else (way, None)))
        return reduced

    def _reduce(self, axis: str, way: Any, regions: Any) -> Cohort:
        labels = self._labels(axis)
        way, regions = ("mean", way) if isinstance(way, Mapping) else (way, regions)
        one_of("reduction", way, ("mean", "median", "difference"))
        if regions is None:
            groups = [np.arange(len(labels), dtype=np.uint32)]
        elif isinstance(regions, Mapping) and regions:
            groups = [labels.find(own if is_several(own) else [own]) for own in regions.values()]
        else:
            raise UsageError(f'regions are a dict such as {{"occipital": ["O1", "O2"]}}, not {regions!r}.')
        if way == "difference" and any(len(group) != 2 for group in groups):
            raise UsageError(f"a difference is of two labels. Choose them first, with select({axis}=[first, second]).")
        native = self._native.reduce(self._numbers[axis], groups, way)
        return self._derive(axis, None if regions is None else Labels(axis, regions), native)

    def _copy(self, order: Sequence[str]) -> Floats:
        """A copy whose axes are in `order`."""
        numbers = [self._numbers[axis] for axis in order]
        dropped = [number for number in range(self._rank) if number not in numbers]
        return np.asarray(self._native.copy(dropped + numbers)).reshape([len(self._axes[axis]) for axis in order])

    def pin(self, order: Sequence[str] | None = None) -> Cohort:
        """The same cohort as one new array, so that selections and reductions are not worked out again for each test.

        Args:
            order: The axes that are outermost in memory. By default subject and session, which tests read fastest.
        """
        first = [axis for axis in ("subject", "session") if axis in self._axes] if order is None else order
        named = [one_of("axis", axis, self._axes) for axis in ([first] if isinstance(first, str) else first)]
        layout = list(dict.fromkeys([*named, *self._axes]))
        pinned = object.__new__(Cohort)
        vars(pinned).update(vars(self))
        pinned._hold(self._copy(layout).transpose([layout.index(axis) for axis in self._axes]))
        return pinned

    def to_numpy(self) -> Floats:
        """The values: a read-only view where they lie evenly spaced in one array, and else a copy."""
        return self._copy(list(self._axes)) if self._view is None else self._view.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if copy is False and self._view is None:
            raise UsageError("this cohort is not one array. Call pin() first, or allow a copy.")
        return self.to_numpy().astype(dtype or self.dtype, copy=bool(copy))

    def to_xarray(self) -> Any:
        """`to_numpy()` as an `xarray.DataArray`, with the subjects' columns as coordinates."""
        columns = {name: ("subject", column) for name, column in self.subjects.items()}
        return needed("xarray", "cohort").DataArray(self.to_numpy(), columns | self.axes, list(self._axes))

    def save(self, path: Path) -> None:
        """Writes a safetensors file for `open`, block by block. It appears whole or not at all."""
        _file.write(path, self._native, self._plain_axes(), self._table, self._places)

    def compare(
        self,
        by: str,
        *,
        test: str = "welch",
        correction: str | None = None,
        groups: Sequence[Any] | None = None,
        covariates: str | Sequence[str] = (),
        adjacency: Any = None,
        threshold: float | None = None,
        permutations: int = 9999,
        seed: int = 0,
        num_workers: int | None = None,
    ) -> Result:
        """Tests each cell for a difference between groups of subjects: the first minus the second.

        Args:
            by: The column of the subject table that says who is in which group.
            test: "welch", "t", "mannwhitney", "permutation" or "ols" for two groups; "anova" or "kruskal" for more.
            correction: "fdr", "holm", "bonferroni" or, for the permutation test, "maxt" or "cluster".
            groups: The groups to compare, in order. By default all, sorted.
            covariates: Columns that "ols" allows for. One of text counts as a factor.
            adjacency: For clusters, which channels are neighbours: a matrix, dense or sparse, or a dict of names. By
                default their positions decide. Along an axis of numbers, such as times, each label touches the next.
            threshold: The |t| that a cell must pass to be in a cluster. By default that of a two-sided p of 0.05.
            permutations: How many are drawn. If there are no more than this in all, the test is exact.
            seed: Decides the draws.
            num_workers: The threads. They never change a result.
        """
        self._refuse_sessions()
        members = _subjects.groups(self._columns(), by, groups)
        _tests.check_groups(test, by, members)
        options, rows = _tests.options(test, correction, permutations, seed, num_workers), list(members.values())
        names = [covariates] if isinstance(covariates, str) else list(covariates)
        if test == "ols":
            subjects, options["predictors"] = _design.of_groups(self._columns(), members, names)
            rows = [subjects]
        elif names:
            raise UsageError(f'test="{test}" cannot allow for covariates. Pass test="ols".')
        return self._test(list(members), rows, options, adjacency, threshold)

    def correlate(
        self, column: str, *, method: str = "pearson", correction: str | None = None, num_workers: int | None = None
    ) -> Result:
        """Tests each cell for a correlation with a column of the subject table, such as age.

        `method` is "pearson" or "spearman", and `correction` "fdr", "holm" or "bonferroni".
        """
        self._refuse_sessions()
        one_of("correction", correction or "none", ("fdr", "holm", "bonferroni", "none"))
        options = _tests.options(one_of("method", method, ("pearson", "spearman")), correction, 1, 0, num_workers)
        subjects, options["predictors"] = _design.of_column(self._columns(), column)
        return self._test([column], [subjects], options)

    def _refuse_sessions(self) -> None:
        if len(self._axes.get("session", "1")) > 1:
            advice = 'Use reduce(session="mean") or select(session=...) first, or paired().'
            raise UsageError(f"repeated sessions are not subjects. {advice}")

    def paired(
        self,
        first: Any,
        second: Any,
        *,
        test: str = "t",
        correction: str | None = None,
        adjacency: Any = None,
        threshold: float | None = None,
        permutations: int = 9999,
        seed: int = 0,
        num_workers: int | None = None,
    ) -> Result:
        """Tests each cell for a change between two sessions, `first` minus `second`, in the subjects that have both.

        `test` is "t", "wilcoxon" or "permutation". The other arguments are those of `compare`.
        """
        subjects = np.arange(len(self._labels("subject")), dtype=np.uint32)
        _tests.check_pairs(test, len(subjects))
        options = _tests.options(test, correction, permutations, seed, num_workers)
        differences = self.select(session=[first, second]).reduce(session="difference")
        return differences._test([first, second], [subjects], options, adjacency, threshold)

    def _test(
        self,
        names: list[Any],
        groups: list[Positions],
        options: dict[str, Any],
        adjacency: Any = None,
        threshold: float | None = None,
    ) -> Result:
        axes = {name: labels for name, labels in self._axes.items() if name != "subject"}
        has_clusters = options["correction"] == "cluster"
        if not has_clusters and (adjacency is not None or threshold is not None):
            raise UsageError('adjacency= and threshold= are for clusters. Pass correction="cluster".')
        neighbours = _layout.neighbours(axes, adjacency, self._places) if has_clusters else None
        arguments = options | {"neighbours": neighbours, "threshold": threshold}
        (statistic, p, adjusted, effect), n = self._native.test(self._numbers["subject"], groups, arguments)
        _tests.report_gaps(p, axes)
        arrays = statistic, p, p if options["correction"] is None else adjusted, effect, n
        return Result(arrays, axes, names, options["test"], options["correction"], self._places)


def _as_slice(positions: Positions) -> slice | None:
    first, last = int(positions[0]), int(positions[-1])
    step = int(positions[1]) - first if len(positions) > 1 else 1
    # The differences wrap around where they are negative.
    if not (np.diff(positions) == step % 2**32).all():
        return None
    return slice(first, last + step if last + step >= 0 else None, step)


def _restored(values: Any, axes: Mapping[str, Sequence[Any]], table: _subjects.Table, places: _layout.Places) -> Cohort:
    """A cohort whose table is in the order of its subjects, whatever its columns say."""
    return Cohort(values, axes, {"subject": axes["subject"], **table} if table and "subject" in axes else table, places)


def open(path: Path) -> Cohort:
    """Opens a saved cohort. Its values are mapped, so they may be larger than the memory."""
    return _restored(*_file.read(path))
