"""Shows the format, samples, fields and size, and what random access costs."""

from __future__ import annotations

import argparse
import contextlib
import random
import statistics
import time

from .. import _report
from .._dataset import Dataset
from .._errors import ForebayError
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
        rows.append(["classes", f"{len(classes):,}: {', '.join(classes[:10])}{', ...' * (len(classes) > 10)}"])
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
        "random_access": access,
        "seconds_per_sample": seconds,
    }
    return Report(data, f"{_report.table(rows)}\n\n{_report.table([['field', 'kind', 'dtype', 'shape'], *schema])}")
