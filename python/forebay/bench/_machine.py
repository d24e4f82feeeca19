"""What the machine can do at best, to stand beside the rows."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .. import _native
from .._common._errors import ForebayError
from . import _pages


def _rate(size: int, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(3):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return size / min(times)


def copying(size: int) -> float:
    """Bytes a second from memory to memory, on all cores."""
    cores = _native.cores()
    parts = [np.array_split(np.ones(size, np.uint8), cores) for _ in range(2)]
    with ThreadPoolExecutor(cores) as pool:
        return _rate(size, lambda: list(pool.map(np.copyto, *parts)))


def reading(folder: Path, size: int) -> dict[str, float | None]:
    """Bytes a second from one file in order, on one thread."""
    path, cold = folder / "limit", None
    path.write_bytes(np.random.default_rng(0).bytes(size))
    with contextlib.suppress(ForebayError):
        cold = _rate(size, lambda: _pages.read(path), lambda: _pages.evict(path))
    warm = _rate(size, lambda: _pages.read(path))
    path.unlink()
    return {"warm_bytes_per_second": warm, "cold_bytes_per_second": cold}
