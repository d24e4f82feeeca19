"""`Result`: a test of each cell."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common import _report
from .._common._errors import UsageError
from .._common._extras import needed
from .._data._open import Path
from . import _layout
from ._labels import Labels, one_of

_COLUMNS = ("statistic", "p", "p_adjusted", "effect", "n")


class Result:
    """What a test returns: arrays over the axes that remain. A cell that cannot be tested is NaN.

    Attributes:
        statistic: t, F, H, r, the first group's U, or the smaller sum of signed ranks, as in SciPy.
        p: Two-sided.
        p_adjusted: After the correction; without one, `p`.
        effect: Cohen's d for t (dz for pairs), the rank-biserial correlation for U and signed ranks, eta squared for F
            and epsilon squared for H. The first two are positive where the first group or session is higher.
            For "ols" it is the adjusted difference over the deviation of the residuals, and for a correlation r.
        n: The subjects with a value in the cell, in all groups together.
        groups: The groups or sessions, in order; or the column of a correlation.
        test: The test's name.
        correction: The correction's name, if there is one.
    """

    __module__ = "forebay.cohort"

    def __init__(
        self,
        arrays: Sequence[NDArray[Any]],
        axes: Mapping[str, Labels],
        groups: list[Any],
        test: str,
        correction: str | None,
        places: _layout.Places,
    ) -> None:
        shape = [len(labels) for labels in axes.values()]
        self.statistic, self.p, self.p_adjusted, self.effect, self.n = (array.reshape(shape) for array in arrays)
        self._axes, self.groups, self.test, self.correction = axes, groups, test, correction
        self._places = places

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The labels of each axis."""
        return {name: list(labels.values()) for name, labels in self._axes.items()}

    def _title(self) -> str:
        return f"{' against '.join(map(str, self.groups))}: {self.test}, {self.correction or 'no'} correction"

    def _heads(self) -> list[str]:
        return [*(f"axis_{name}" if name in _COLUMNS else name for name in self._axes), *_COLUMNS]

    def _rows(self) -> Any:
        numbers = zip(*(map(np.generic.item, getattr(self, name).flat) for name in _COLUMNS), strict=True)
        places = itertools.product(*(labels.values() for labels in self._axes.values()))
        return ((*place, *own) for place, own in zip(places, numbers, strict=True))

    def __repr__(self) -> str:
        most, first = 40, len(self._axes)
        rows = [
            [*map(str, row[:first]), *(f"{number:.6g}" for number in row[first:])]
            for row in itertools.islice(self._rows(), most)
        ]
        rest = f"\nand {self.p.size - most} more cells" if self.p.size > most else ""
        return f"{self._title()}\n{_report.table([self._heads(), *rows], right_from=first)}{rest}"

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each cell, and a column for each axis and each array."""
        return needed("pandas", "cohort").DataFrame(self._rows(), columns=self._heads())

    def to_csv(self, path: Path) -> None:
        """Writes the table of `to_pandas`. Text that a spreadsheet would take for a formula gets a leading `'`."""
        _report.write_csv(path, self._heads(), self._rows())

    def plot(self, path: Path | None = None, *, alpha: float = 0.05, kind: str = "grid") -> Any:
        """A Matplotlib figure of the effects, with a dot where `p_adjusted` is below `alpha`; saved, given a path.

        Args:
            kind: "grid" for all cells in one, or "topomap" for a head for each cell of the axes besides "channel".
        """
        needed("matplotlib", "cohort")
        from . import _plot, _topomap

        shown = self.effect, self.p_adjusted < alpha, self.axes, f"{self._title()}\n● p < {alpha:g}"
        if one_of("kind", kind, ("grid", "topomap")) == "grid":
            drawn = _plot.figure(*shown)
        elif "channel" in self._axes:
            drawn = _topomap.figure(*shown, _layout.flattened(self.axes["channel"], self._places))
        else:
            raise UsageError('a topomap needs the axis "channel". Test a cohort that still has it.')
        if path is not None:
            drawn.savefig(path)
        return drawn
