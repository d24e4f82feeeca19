"""Datasets of what MNE has read."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._common._errors import ShapeError, UsageError
from ..signal import Pick
from ._dataset import Dataset

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Loaded(NamedTuple):
    """One recording or epoch, as the engine takes it."""

    values: NDArray[np.float32]
    channels: list[tuple[str, str, bool, list[float]]]
    sfreq: float
    annotations: list[tuple[float, float, str]]
    path: str | None


def _load(source: Any) -> list[Loaded]:
    import numpy as np

    values = source.get_data()
    if np.iscomplexobj(values):
        raise UsageError(f"{source!r} is complex, and a signal is real. Take its magnitude or its real part.")
    values = np.array(values, np.float32, order="C")
    names, kinds, sfreq = source.ch_names, source.get_channel_types(), float(source.info["sfreq"])
    sensors = zip(names, kinds, source.info["chs"], strict=True)
    channels = [(name, kind, name in source.info["bads"], own["loc"][:3].tolist()) for name, kind, own in sensors]
    file = source.filename if values.ndim == 3 else next(iter(source.filenames), None)
    path = None if file is None else os.fspath(file)
    if values.ndim == 3:
        return [Loaded(epoch, channels, sfreq, [], path) for epoch in values]
    notes = source.annotations
    annotations = zip(notes.onset - source.first_time, notes.duration, notes.description, strict=True)
    return [Loaded(values, channels, sfreq, [(float(a), float(b), str(text)) for a, b, text in annotations], path)]


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if value != value else value


def from_mne(raws: Any, **fields: Iterable[Any]) -> Dataset:
    """Takes recordings in any format that MNE reads. Their values are copied into memory, as `float32`.

    Args:
        raws: A `Raw` or several, of which each is a sample; or `Epochs`, of which each epoch is, with the `label` and
            the name of its `event`. From a generator, MNE holds only one at a time.
        fields: Further fields, such as `subject=[1, 1, 2]`, with a value for each of `raws`.
    """
    loaded: list[Loaded] = []
    counts, events, starts = [], list[tuple[str, int]](), []
    for source in [raws] if hasattr(raws, "get_data") else raws:
        if not hasattr(source, "first_time") and not hasattr(source, "event_id"):
            raise TypeError(f"from_mne takes MNE's Raw or Epochs, not {type(source).__name__}. For files, use fb.open.")
        own = _load(source)
        loaded += own
        counts.append(len(own))
        if hasattr(source, "event_id"):
            names = {code: name for name, code in reversed(source.event_id.items())}
            events += [(names.get(code, str(code)), code) for code in source.events[:, 2].tolist()]
            starts.append(float(source.tmin))
            if abs(starts[-1] - starts[0]) * source.info["sfreq"] > 0.75:
                raise ShapeError(
                    f"some epochs start at {starts[0]:g} s, and others at {starts[-1]:g} s. Crop them alike."
                )
    if not counts or len(events) not in (0, len(loaded)):
        raise UsageError("from_mne takes one or more Raw, or else one or more Epochs.")
    columns: dict[str, list[Any]] = {}
    for name, given in fields.items():
        values = [given] * len(counts) if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        if len(values) != len(counts):
            raise UsageError(f"{name}= has {len(values)} values for {len(counts)} recordings. Give one for each.")
        columns[name] = [_plain(value) for value, count in zip(values, counts, strict=True) for _ in range(count)]
    ds = _from_loaded(loaded, events, json.dumps(columns))
    orders = list(dict.fromkeys(tuple(channel[0] for channel in own.channels) for own in loaded if events))
    return ds.map(Pick(orders[0])) if len(orders) > 1 and len(set(map(frozenset, orders))) == 1 else ds


def _from_loaded(loaded: list[Loaded], events: list[tuple[str, int]], fields: str) -> Dataset:
    return Dataset(_native.from_signals(loaded, events, fields), (_from_loaded, (loaded, events, fields)))
