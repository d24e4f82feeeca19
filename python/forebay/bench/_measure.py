"""Timing one loader, inside its own process."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._common._errors import ForebayError
from . import _watch
from ._server import Look

# What a loader delivered. Digests must be equal between rows, and numbers close.
Fingerprint = dict[str, str | list[float]]


@dataclass
class Run:
    """One run of one row.

    Attributes:
        measures: They go into the report under these names.
        span: When the timed part began and ended.
        looks: At the processes, over the whole run.
    """

    measures: dict[str, float] = field(default_factory=dict)
    fingerprint: Fingerprint = field(default_factory=dict)
    batch_seconds: list[float] = field(default_factory=list)
    span: tuple[float, float] = (0, 0)
    looks: list[Look] = field(default_factory=list)

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Marks the part whose time, memory and use of the processor are reported."""
        meter = _watch.Meter(os.getpid())
        (cpu, read), start = meter.read(), time.monotonic()
        yield
        self.span = start, end = start, time.monotonic()
        cpu_after, read_after = meter.read()
        self.measures |= {"seconds": end - start, "cores_used": (cpu_after - cpu) / (end - start)}
        self.measures["storage_bytes"] = read_after - read
        self.looks = [Look(end, _watch.memory([os.getppid(), *_watch.members(os.getpid())]), math.nan)]


class Plan(NamedTuple):
    """How long a loader runs.

    Attributes:
        warm_up: The least batches before the timed ones, and `warm_up_seconds` the least time after the first.
        batches: The least that are timed, unless they take more than `most_seconds`.
        seconds: The least time for which they are.
        step: The seconds for which the loop sleeps after each, in place of training.
    """

    warm_up: int
    batches: int
    seconds: float = 0
    step: float = 0
    most_seconds: float = math.inf
    warm_up_seconds: float = 0


def read_all(value: Any) -> int:
    """Reads every byte of a batch, as training would, and counts them."""
    if isinstance(value, Mapping):
        return sum(map(read_all, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(read_all, value))
    if isinstance(value, str | bytes):
        return len(value)
    if not hasattr(value, "dtype"):
        return 0
    data = np.asarray(value).ravel("K").view(np.uint8)
    data[: data.size // 8 * 8].view(np.uint64).sum()
    return data.size


def _endless(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
            del batch
        if is_empty:
            raise ForebayError("the loader delivers no batch.")


def load(make: Callable[[], Iterable[Any]], plan: Plan, consume: Callable[[Any], int] = read_all) -> Run:
    """Times the loader that `make` opens. A batch is an array, a list of samples, or a dict of either."""
    run, start = Run(), time.perf_counter()
    batches, opened = _endless(make()), time.perf_counter() - start
    samples, size, waited, first = 0, 0, 0.0, None
    for done in itertools.count(1) if plan.warm_up else ():
        consume(next(batches))
        first = first or time.perf_counter() - start
        if done >= plan.warm_up and time.perf_counter() - start >= first + plan.warm_up_seconds:
            break
    with run.timed():
        begin = now = time.perf_counter()
        while not run.batch_seconds or (
            now - begin < plan.most_seconds and (len(run.batch_seconds) < plan.batches or now - begin < plan.seconds)
        ):
            batch = next(batches)
            waited, first = waited + time.perf_counter() - now, first or time.perf_counter() - start
            samples += len(next(iter(batch.values())) if isinstance(batch, Mapping) else batch)
            size += consume(batch)
            del batch
            run.batch_seconds.append(time.perf_counter() - now)
            if plan.step:
                time.sleep(plan.step)
            now = time.perf_counter()
    seconds, times = now - begin, np.array(run.batch_seconds)
    run.measures |= {
        "samples_per_second": samples / seconds,
        "bytes_per_second": size / seconds,
        "batch_seconds_mean": float(times.mean()),
        "batch_seconds_deviation": float(times.std()),
        "batch_seconds_p99": float(np.quantile(times, 0.99)),
        "first_batch_seconds": first or 0,
        "open_seconds": opened,
        "waiting_fraction": waited / seconds,
    }
    return run


def digest(value: Any) -> str:
    """Equal for equal values, types and shapes."""
    if isinstance(value, Mapping):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        value = list(map(digest, value))
    elif isinstance(value, np.ndarray | np.generic):
        value = str(value.dtype), value.shape, hashlib.sha1(value.tobytes(), usedforsecurity=False).hexdigest()
    return hashlib.sha1(ascii(value).encode(), usedforsecurity=False).hexdigest()


def sketch(samples: Iterable[Any]) -> Fingerprint:
    """For samples that other libraries decode or resize, and so round, in their own way."""
    arrays = [np.asarray(sample) for sample in samples]
    quarters = [part for array in arrays for part in np.array_split(array.ravel(), min(4, array.size))]
    moments = [float(moment(part, dtype=np.float64)) for part in quarters for moment in (np.mean, np.std)]
    return {"shapes": str([(str(array.dtype), array.shape) for array in arrays]), "moments": moments}
