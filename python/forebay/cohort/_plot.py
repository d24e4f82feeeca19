"""The map of a result's effects. Importing this module imports Matplotlib."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from numpy.typing import NDArray

_MOST_TICKS = 64


def _label(axis: Axis, count: int, text: Callable[[int], str], **style: Any) -> None:
    places = range(0, count, math.ceil(count / _MOST_TICKS))
    axis.set_ticks(places, [text(place) for place in places], parse_math=False, fontsize=8, **style)


def figure(effect: NDArray[np.float64], is_marked: NDArray[np.bool_], axes: dict[str, list[Any]], title: str) -> Figure:
    """The last axis runs across, and the others down."""
    *others, (name, across) = list(axes.items()) or [("", [""])]
    grid = effect.reshape(-1, len(across))

    def row(number: int) -> str:
        places = np.unravel_index(number, [len(labels) for _, labels in others])
        return ", ".join(str(labels[place]) for (_, labels), place in zip(others, places, strict=True))

    width, height = (min(count, _MOST_TICKS) for count in grid.shape[::-1])
    drawn, plot = plt.subplots(figsize=(5 + 0.18 * width, 2.2 + 0.22 * height), layout="constrained")
    reach = np.abs(grid[np.isfinite(grid)]).max(initial=0) or 1
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.6")
    drawn.colorbar(plot.imshow(grid, colours, aspect="auto", vmin=-reach, vmax=reach), label="effect", aspect=10)
    size = 18 * min(1, _MOST_TICKS / max(grid.shape))
    rows, columns = np.nonzero(is_marked.reshape(grid.shape))
    plot.scatter(columns, rows, s=size, c="black", edgecolors="white", linewidths=0.5)
    _label(plot.xaxis, len(across), lambda place: str(across[place]), rotation=90)
    _label(plot.yaxis, len(grid), row)
    plot.set_xlabel(name, parse_math=False)
    plot.set_title(title, parse_math=False, fontsize=10)
    return drawn
