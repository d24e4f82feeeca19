"""Where channels lie on the head, and which cells are neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._common import _arguments
from .._common._errors import ShapeError, UsageError
from .._common._extras import needed
from .._common._report import listed
from ._labels import Labels

Places = dict[str, list[float]]
# For each position along an axis, those of its neighbours.
Neighbours = list[list[int]]


def places(given: Mapping[str, Iterable[float]] | None) -> Places:
    """The positions that are known."""
    found = {str(name): _arguments.floats(position) for name, position in (given or {}).items()}
    if any(len(position) != 3 for position in found.values()):
        raise UsageError("positions= takes three numbers for each channel: metres to the right, to the front and up.")
    return {name: position for name, position in found.items() if np.isfinite(position).all()}


def flattened(channels: Sequence[Any], known: Places, advice: str = "") -> NDArray[np.float64]:
    """(channels, 2) as seen from above, by MNE's projection. Standard names need no positions."""
    names = list(map(str, channels))
    points = [known.get(name) for name in names] if known else _native.standard_positions(names)
    if lacking := [repr(name) for name, point in zip(names, points, strict=True) if point is None]:
        raise UsageError(
            f"the channels {listed(lacking)} have no position. Leave them out with select(), or give positions to the "
            f"recordings with SetChannels(montage=...) or to Cohort(positions=...).{advice}"
        )
    x, y, z = np.array(points, float).T
    distance = np.hypot(np.hypot(x, y), z) * np.arctan2(np.hypot(x, y), z) / (np.pi / 2)
    return np.asarray(distance[:, None] * np.column_stack([np.cos(np.arctan2(y, x)), np.sin(np.arctan2(y, x))]))


def _both_ways(count: int, pairs: Iterable[Iterable[Any]]) -> Neighbours:
    found: list[set[int]] = [set() for _ in range(count)]
    for first, second in pairs:
        found[first].add(int(second))
        found[second].add(int(first))
    return [sorted(others - {own}) for own, others in enumerate(found)]


def _chain(order: NDArray[np.intp]) -> Neighbours:
    return _both_ways(len(order), pairwise(order))


def _triangulated(points: NDArray[np.float64]) -> Neighbours:
    """The sides of Delaunay's triangles. Channels in one line, such as Fz, Cz and Pz, are a chain."""
    along, spread, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    if len(points) < 3 or spread[1] < 0.05 * spread[0]:
        return _chain(np.argsort(along[:, 0]))
    mesh = needed("scipy.spatial", "cohort").Delaunay(points)
    # A channel in the place of another is in no triangle.
    sides = [mesh.simplices[:, pair] for pair in ([0, 1], [1, 2], [2, 0])] + [mesh.coplanar[:, [0, 2]]]
    return _both_ways(len(points), np.vstack(sides))


def _is_ordered(labels: Labels) -> bool:
    return all(isinstance(label, Real) for label in labels.values()) or labels.axis.startswith(("time", "freq"))


def _along(labels: Labels) -> Neighbours:
    values = np.array(labels.values())
    if not _is_ordered(labels):
        return [[] for _ in values]
    return _chain(np.argsort(values) if values.dtype.kind in "iuf" else np.arange(len(values)))


def neighbours(axes: Mapping[str, Labels], adjacency: Any, known: Places) -> list[Neighbours]:
    """For each axis, or for all cells as one. Channels are as `adjacency` says, and times follow one another."""
    channels, cells = axes.get("channel"), int(np.prod([len(labels) for labels in axes.values()]))
    if adjacency is None:
        if channels is None and not any(map(_is_ordered, axes.values())):
            raise UsageError('clusters need neighbours. Use an axis "channel" or one of numbers, or pass adjacency=.')
        is_alone = channels is None or len(channels) == 1
        own = (
            [[]]
            if channels is None or is_alone
            else _triangulated(flattened(channels.values(), known, " Or pass adjacency=."))
        )
    elif isinstance(adjacency, Mapping) and channels is not None:
        rows = {name: row for row, name in enumerate(channels.values())}
        pairs = [(rows[a], rows[b]) for a, others in adjacency.items() for b in others if a in rows and b in rows]
        if not pairs:
            raise UsageError(f"adjacency= joins none of the channels {listed(map(repr, rows))}. Use their names.")
        own = _both_ways(len(rows), pairs)
    else:
        matrix = adjacency if hasattr(adjacency, "nonzero") else np.asarray(adjacency)
        sizes = [cells] if channels is None else [len(channels), cells]
        if matrix.shape not in [(size, size) for size in sizes]:
            raise ShapeError(
                f"adjacency= has the shape {matrix.shape}. Give it a row and a column for each channel, in their "
                f"order, or for each cell: {' or '.join(map(str, dict.fromkeys(sizes)))}."
            )
        own = _both_ways(matrix.shape[0], zip(*matrix.nonzero(), strict=True))
        if channels is None or len(own) != len(channels):
            return [own]
    return [own if labels is channels else _along(labels) for labels in axes.values()]
