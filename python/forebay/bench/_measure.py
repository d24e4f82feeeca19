"""Timing one loader."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_WARM_UP_BATCHES = 4


def _consume(value: Any) -> int:
    """Reads every byte of a batch, as training would, and counts them."""
    if isinstance(value, Mapping):
        return sum(map(_consume, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_consume, value))
    if isinstance(value, str | bytes):
        return len(value)
    if not hasattr(value, "dtype"):
        return 0
    data = np.asarray(value).reshape(-1).view(np.uint8)
    data[: data.size // 8 * 8].view(np.uint64).sum()
    return data.size


def _endless(loader: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    while True:
        yield from loader


def rates(loader: Iterable[Mapping[str, Any]], seconds: float) -> tuple[float, float]:
    """Samples and bytes a second, after a warm-up, over `seconds` and two batches at least."""
    batches, start = _endless(loader), time.perf_counter()
    for _ in range(_WARM_UP_BATCHES):
        _consume(next(batches))
        if time.perf_counter() - start > 4 * seconds + 1:
            break
    count = samples = size = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or count < 2:
        batch = next(batches)
        count, samples, size = count + 1, samples + len(next(iter(batch.values()))), size + _consume(batch)
    return samples / elapsed, size / elapsed
