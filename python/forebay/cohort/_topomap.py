"""A result's effects on heads, seen from above. Importing this module imports Matplotlib."""

from __future__ import annotations

import itertools
import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_MOST_HEADS = 24
_PIXELS = 96


def _surface(points: Floats, values: Floats) -> Floats:
    """The square around the head: a smooth surface through the channels that have a value."""
    points, values = points[np.isfinite(values)], values[np.isfinite(values)]
    if not len(values):
        return np.full((_PIXELS, _PIXELS), np.nan)
    side = np.linspace(-1, 1, _PIXELS)
    grid = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)

    def closeness(others: Floats) -> Floats:
        return np.asarray(np.exp(-2 * np.linalg.norm(others[:, None] - points, axis=-1)))

    weights = np.linalg.lstsq(closeness(points), values - values.mean(), rcond=None)[0]
    return np.asarray(closeness(grid) @ weights + values.mean()).reshape(_PIXELS, _PIXELS)


def _head(plot: Axes, points: Floats, values: Floats, is_marked: NDArray[np.bool_], reach: float) -> AxesImage:
    image = plot.imshow(
        _surface(points, values),
        "RdBu_r",
        vmin=-reach,
        vmax=reach,
        origin="lower",
        extent=(-1, 1, -1, 1),
        interpolation="bilinear",
    )
    image.set_clip_path(plot.add_patch(Circle((0, 0), 1, fill=False)))
    plot.plot([-0.13, 0, 0.13], [0.99, 1.13, 0.99], "k", linewidth=1)
    plot.scatter(points[~is_marked, 0], points[~is_marked, 1], s=4, c="0.3")
    plot.scatter(points[is_marked, 0], points[is_marked, 1], s=30, c="black", edgecolors="white", linewidths=0.7)
    plot.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.15))
    return image


def figure(
    effect: Floats, is_marked: NDArray[np.bool_], axes: dict[str, list[Any]], title: str, points: Floats
) -> Figure:
    """A head for each cell of the other axes. Of many, such as times, some that are evenly spaced are drawn."""
    others = {name: labels for name, labels in axes.items() if name != "channel"}
    values, marks = (
        np.moveaxis(own, list(axes).index("channel"), -1).reshape(-1, len(points)) for own in (effect, is_marked)
    )
    step = math.ceil(len(values) / _MOST_HEADS)
    cells = list(itertools.islice(enumerate(itertools.product(*others.values())), 0, None, step))
    columns = min(len(cells), 6)
    rows = math.ceil(len(cells) / columns)
    drawn, plots = plt.subplots(
        rows, columns, figsize=(2.4 + 2.2 * columns, 1 + 2.4 * rows), layout="constrained", squeeze=False
    )
    reach = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
    # A head is as large as the standard one, or as its channels need.
    points = points / max(1.08 * np.hypot(*points.T).max(), 0.1)
    for plot, (cell, labels) in zip(plots.flat, cells, strict=False):
        image = _head(plot, points, values[cell], marks[cell], reach)
        name = ", ".join(f"{label:.4g}" if isinstance(label, float) else str(label) for label in labels)
        plot.set_title(name, parse_math=False, fontsize=9)
    for plot in plots.flat:
        plot.set_axis_off()
    drawn.colorbar(image, ax=plots, label="effect", shrink=0.8 / rows**0.5)
    drawn.suptitle(
        title + (f"; one in {step} of {len(values)} heads" if step > 1 else ""), parse_math=False, fontsize=10
    )
    return drawn
