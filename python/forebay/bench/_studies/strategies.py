"""Strategies for TuSimple's frames: a plain DataLoader, a tuned one, Dask and a memory map, all on the same work."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _native, vision
from ..._data import _open
from ..._loading._loader import DataLoader
from .. import _document, _pages, _plots
from .._charts import Chart
from .._document import Report, words
from .._harness import Harness, Row
from .._measure import Plan, Run, load, sketch
from ._common import Data, check_room, having, in_threads, report, require, write_images


class Size(NamedTuple):
    frames: int
    batch_size: int
    batches: int
    workers: tuple[int, ...]
    rounds: int


_CORES = _native.cores()
SIZES = {
    "tiny": Size(4, 2, 2, (1, 2), 1),
    "default": Size(128, 32, 8, tuple(sorted({1, min(8, _CORES), min(16, 2 * _CORES)})), 2),
    "full": Size(3200, 32, 100, (1, 2, 4, 8, 16), 3),
}
SHAPE = 360, 800


class Job(NamedTuple):
    paths: list[Path]
    resized: Path
    batch_size: int
    workers: int
    shuffle: bool = True


def _resized(path: Path) -> NDArray[np.uint8]:
    from PIL import Image

    return np.asarray(Image.open(path).convert("RGB").resize(SHAPE[::-1], Image.Resampling.BILINEAR))


def _floats(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.divide(np.moveaxis(pixels, -1, -3), np.float32(255), order="C")


def _frame(path: Path) -> NDArray[np.float32]:
    return _floats(_resized(path))


def _batches(job: Job) -> Iterator[NDArray[np.int64]]:
    """Without an end, as the published run of 100 batches lay within one epoch."""
    while True:
        order = np.random.permutation(len(job.paths)) if job.shuffle else np.arange(len(job.paths))
        yield from np.split(order, range(job.batch_size, len(order), job.batch_size))


def _pytorch(job: Job) -> Iterable[Any]:
    import torch

    from .._pytorch import Samples, loader

    tuned = {"prefetch_factor": 2, "pin_memory": torch.cuda.is_available()} if job.workers else {}
    samples = Samples(lambda index: _frame(job.paths[index]), len(job.paths))
    return loader(samples, job.workers, batch_sampler=_batches(job), **tuned)


def _dask(job: Job) -> Iterable[Any]:
    import dask

    for indices in _batches(job):
        tasks = [dask.delayed(_frame)(job.paths[index]) for index in indices]
        yield np.stack(dask.compute(*tasks, scheduler="threads", num_workers=job.workers))


def _memmap(job: Job) -> Iterable[Any]:
    frames = np.load(job.resized, mmap_mode="r")
    return (_floats(frames[indices]) for indices in _batches(job))


def _forebay(job: Job, *, source: str = "files", dtype: str = "float32") -> Iterable[Any]:
    ds = (
        _open.open(job.resized)
        if source == "resized"
        else _open.open(job.paths, classes=False).map(vision.Resize(SHAPE))
    )
    ds = (ds.cache() if source == "cache" else ds).map(vision.ToTensor(dtype)).tuples()
    loader = DataLoader(ds, job.batch_size, shuffle=job.shuffle, num_workers=job.workers)
    while True:
        yield from (batch for (batch,) in loader)


class Contender(NamedTuple):
    """`workers` is `None` for the sweep."""

    load: Callable[[Job], Iterable[Any]]
    workers: int | None
    needs: tuple[str, ...] = ()
    is_resized: bool = False


CONTENDERS = {
    "plain DataLoader": Contender(_pytorch, 0, ("torch",)),
    "tuned DataLoader": Contender(_pytorch, None, ("torch",)),
    "Dask": Contender(_dask, _CORES, ("dask",)),
    "memmap": Contender(_memmap, 0, is_resized=True),
    "Forebay": Contender(_forebay, _CORES),
    "Forebay, memmap's file": Contender(partial(_forebay, source="resized"), _CORES, is_resized=True),
    "Forebay, cache()": Contender(partial(_forebay, source="cache"), _CORES),
    "Forebay, float16": Contender(partial(_forebay, dtype="float16"), _CORES),
}


def _measure(name: str, job: Job, batches: int) -> Run:
    # A cache is filled first. The others use up what their workers have made at the start.
    warm_up = -(-len(job.paths) // job.batch_size) if "cache" in name else max(1, min(job.workers, 4))
    run = load(partial(CONTENDERS[name].load, job), Plan(warm_up, batches))
    first = next(iter(CONTENDERS[name].load(job._replace(shuffle=False, batch_size=2))))
    run.fingerprint = sketch(np.asarray(first, np.float32))
    return run


def _write_resized(paths: list[Path], target: Path) -> dict[str, Any]:
    start, frames = time.perf_counter(), np.lib.format.open_memmap(target, "w+", np.uint8, (len(paths), *SHAPE, 3))
    for index, pixels in enumerate(in_threads(_resized, paths)):
        frames[index] = pixels
    frames.flush()
    return {"write_seconds": time.perf_counter() - start, **_pages.disk(target)}


def run(harness: Harness, data: Data | None, size: Size) -> Report:
    require("strategies", "PIL")
    harness.prepare(["torch", "dask.threaded", "PIL.Image"])
    check_room(harness.folder, size.frames * 1.5e6)
    frames, resized = harness.folder / "frames", harness.folder / "resized.npy"
    paths = write_images(frames, data, size.frames, [(720, 1280)], "jpeg")
    costs = _pages.disk(frames), harness.call(partial(_write_resized, paths, resized))
    rows = [
        Row(
            {"contender": name, "workers": workers} | costs[own.is_resized],
            partial(_measure, name, Job(paths, resized, size.batch_size, workers), size.batches),
            own.needs,
            resized if own.is_resized else frames,
        )
        for name, own in CONTENDERS.items()
        for workers in (size.workers if own.workers is None else [own.workers])
    ]
    harness.in_turns(rows, size.rounds)

    best = {name: max(own, key=Row.median) for name in CONTENDERS if (own := having(rows, contender=name))}
    times = {name: list(enumerate(row.typical().batch_seconds, 1)) for name, row in best.items()}
    verdict = "; ".join(
        f"{name} {row.median('batch_seconds_mean'):.3f} s and {row.median('private_bytes_peak') / 1e6:,.0f} MB"
        for name, row in best.items()
    )
    return report(
        "strategies",
        f"{len(paths)} images, each decoded and resized to 800x360 float32 CHW; {size.batches} batches "
        f"of {size.batch_size}.",
        rows,
        published=(
            "1.10, 1.11, 1.66 and 0.67 s a batch for plain, tuned, Dask and memory mapping; 1 GB for "
            "plain, 18 GB for the others."
        ),
        verdict=f"Time for a batch, and peak memory: {verdict}.",
        columns=[
            words("contender"),
            words("workers"),
            *_document.RATE,
            *_document.BATCH_TIME,
            *_document.USE,
            *_document.DISK,
        ],
        charts=[
            Chart("lines", "Time for each batch", "batch", "seconds", times),
            *_plots.over_time(best),
            _plots.by_workers("The tuned DataLoader's sweep", having(rows), lambda about: about["contender"]),
        ],
        notes=[
            "The memmap's file holds the frames decoded and resized beforehand, as bytes; its write time is that work."
        ],
    )
