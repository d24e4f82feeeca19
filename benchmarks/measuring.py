"""How the benchmarks time a loader: in a fresh process, after one epoch to warm up, with every byte read."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

# Yields one epoch each time that it is called.
Epoch = Callable[[], Iterable[NDArray[Any]]]
T = TypeVar("T")


class Run(NamedTuple):
    samples_per_second: float
    first_batch_seconds: float
    private_megabytes: float
    batch_megabytes: float


def status(name: str) -> float:
    """One of the system's counts of this process's memory, in megabytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) * 1024 / 1e6


def private_megabytes() -> float:
    return status("RssAnon")


def consume(batch: NDArray[Any]) -> int:
    batch.ravel("K").view(np.uint64).sum()
    return len(batch)


def measure(make: Callable[[], Epoch]) -> Run:
    before, start = private_megabytes(), time.perf_counter()
    epoch = make()
    batches = iter(epoch())
    batch_bytes = next(batches).nbytes
    first = time.perf_counter() - start
    peak = max(private_megabytes() for batch in batches if consume(batch))
    start, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 1:
        samples += sum(map(consume, epoch()))
    return Run(samples / elapsed, first, max(peak, private_megabytes()) - before, batch_bytes / 1e6)


def in_fresh_process(work: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def in_turns(loaders: Sequence[Callable[[], Epoch]]) -> list[Run]:
    """The medians of three rounds, in each of which every loader runs once."""
    rounds = [[in_fresh_process(measure, make) for make in loaders] for _ in range(3)]
    return [Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def prepared(folder: Path, write: Callable[[Path], None]) -> Path:
    """`folder`, which `write` fills unless it is there."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        write(draft)
        draft.rename(folder)
    return folder


def chosen(description: str | None, names: Collection[str]) -> Iterator[tuple[str, Path]]:
    """Each of `names` that the command line asks for, with the folder for its data."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    parser.add_argument("--data", type=Path, help="keep the generated data in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FOREBAY_CACHE_DIR"] = str(Path(scratch, "cache"))
        for name in arguments.names or names:
            yield name, (arguments.data or Path(scratch)).resolve()
