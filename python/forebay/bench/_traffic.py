"""What an epoch from an object store costs in requests and bytes."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from .. import _native
from .._common import _report
from ._measure import read_all
from ._pipeline import apply
from ._work import Work


def first_epoch(work: Work, scratch: Path, size: int, limits: tuple[float, float]) -> dict[str, Any]:
    """Loads with an empty cache, up to the `limits` in seconds and bytes. It must have its process to itself."""
    fits = size <= 0.9 * _native.cache_contents(False)[2]
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        os.environ["FOREBAY_CACHE_DIR"] = folder
        before, start, samples = _native.traffic(), time.perf_counter(), 0
        ds = apply(work.pipeline.source("lazy"), work.pipeline.links)
        opened = _native.traffic()
        for batch in work.loader(ds):
            read_all(batch)
            samples = min(samples + work.probe.batch_size, len(ds))
            if time.perf_counter() - start > limits[0] or _native.traffic()[1] - before[1] > limits[1]:
                break
        after, seconds = _native.traffic(), time.perf_counter() - start
        _native.cache_contents(True)
    # What fits the cache is fetched once, however soon its neighbours have brought it along.
    scale = min(
        len(ds) / samples, max(1, (size - opened[1] + before[1]) / max(1, after[1] - opened[1])) if fits else len(ds)
    )
    requests, fetched = (round(b - a + (c - b) * scale) for a, b, c in zip(before, opened, after, strict=True))
    return {
        "requests": requests,
        "bytes": fetched,
        "measured_samples": samples,
        "is_estimate": samples < len(ds),
        "samples_per_second": samples / seconds,
        "fits_cache": fits,
    }


def in_words(cost: dict[str, Any]) -> str:
    basis = f", going by its first {cost['measured_samples']:,} samples" * cost["is_estimate"]
    later = (
        "The data fits the cache, so later epochs cost none."
        if cost["fits_cache"]
        else 'The data does not fit the cache, so every epoch costs about as much; shuffle="shards" can cost less.'
    )
    return (
        f"The first epoch costs {cost['requests']:,} requests and {_report.size(cost['bytes'])} from the store{basis}, "
        f"at {cost['samples_per_second']:,.0f} samples/s. {later}"
    )
