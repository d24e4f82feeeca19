"""Shows how DATA is read and why, its fields and size, and what random access costs."""

from __future__ import annotations

import argparse
import contextlib
import random
import statistics
import time
from collections import Counter
from typing import Any

from .._common import _report
from .._common._errors import ForebayError
from .._data._dataset import Dataset
from ._common import Report, open_data


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def _seconds_per_sample(ds: Dataset) -> float | None:
    """The median time to load one of a few samples, as the page cache happens to be."""
    times: list[float] = []
    deadline = time.perf_counter() + 0.5
    for index in random.Random(0).sample(range(len(ds)), min(len(ds), 15)):
        start = time.perf_counter()
        with contextlib.suppress(ForebayError):
            ds[index]
            times.append(time.perf_counter() - start)
        if start > deadline:
            break
    return statistics.median(times) if times else None


def _recordings(ds: Dataset) -> dict[str, Any] | None:
    """Their number and length, their rates and numbers of channels, the usual first, and the channels of all."""
    if not hasattr(ds, "recordings"):
        return None
    seconds, rates, counts, sets = 0.0, Counter[float](), Counter[int](), dict[tuple[str, ...], None]()
    for recording in ds.recordings:
        seconds += recording.n_times / recording.sfreq if recording.n_times else 0
        rates[recording.sfreq] += 1
        counts[len(recording.channels)] += 1
        sets[tuple(recording.channels)] = None
    common = set.intersection(*map(set, sets)) if sets else set()
    return {
        "count": len(ds.recordings),
        "seconds": seconds,
        "rates": [rate for rate, _ in rates.most_common()],
        "channel_counts": [count for count, _ in counts.most_common()],
        "common_channels": [name for name in next(iter(sets), ()) if name in common],
    }


def _some(values: list[Any], most: int = 10) -> str:
    return ", ".join(map(str, values[:most])) + ", ..." * (len(values) > most)


def _recording_rows(about: dict[str, Any]) -> list[list[str]]:
    length = f"{about['seconds'] / 3600:,.1f} hours" if about["seconds"] >= 3600 else f"{about['seconds']:,.1f} s"
    return [
        ["recordings", f"{about['count']:,}, of {length} in all"],
        ["rate", f"{_some([f'{rate:g}' for rate in about['rates']])} Hz"],
        ["channels", f"{_some(about['channel_counts'])}; in all of them: {_some(about['common_channels'], 32)}"],
    ]


def run(arguments: argparse.Namespace) -> Report:
    ds = open_data(arguments, mode="lazy")
    name, files, size, access = ds._native.summary() or ("", 0, 0, "")
    fields = {
        field: {"kind": kind, "dtype": None if dtype is None else dtype.name, "shape": shape}
        for field, (kind, dtype, shape) in ds.schema.items()
    }
    seconds, classes = _seconds_per_sample(ds), ds.classes
    rows = [
        ["format", name],
        ["samples", f"{len(ds):,}"],
        ["size", f"{_report.size(size)} in {files:,} file{'s' * (files != 1)}"],
        ["random access", access + ("" if seconds is None else f"; {seconds * 1000:.3g} ms a sample on one thread")],
    ]
    if classes:
        rows.append(["classes", f"{len(classes):,}: {_some(classes)}"])
    if recordings := _recordings(ds):
        rows += _recording_rows(recordings)
    schema = [
        [field, kind, str(dtype or ""), str(shape) if dtype is not None else ""]
        for field, (kind, dtype, shape) in ds.schema.items()
    ]
    data = {
        "format": name,
        "samples": len(ds),
        "files": files,
        "bytes": size,
        "fields": fields,
        "classes": classes,
        "recordings": recordings,
        "random_access": access,
        "seconds_per_sample": seconds,
        "explanation": ds.explain(),
    }
    return Report(
        data,
        "\n\n".join(
            [_report.table(rows), _report.table([["field", "kind", "dtype", "shape"], *schema]), ds.explain().rstrip()]
        ),
    )
