"""Measures Forebay's defaults beside the usual ways to load the same files, and prints a table.

    python benchmarks/loading.py [WORKLOAD ...] [--data FOLDER]

Each run is a fresh process with a warm page cache: one epoch to warm up, then whole epochs for a second at least, with
every byte read. Loaders take turns, three times, and the medians are shown. The data takes 1.2 GB.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from workloads import WORKLOADS


class Run(NamedTuple):
    samples_per_second: float
    first_batch_seconds: float
    private_megabytes: float
    batch_megabytes: float


def private_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e6


def consume(batch: NDArray[Any]) -> int:
    batch.ravel("K").view(np.uint64).sum()
    return len(batch)


def measure(workload: str, loader: str, folder: Path) -> Run:
    before, start = private_megabytes(), time.perf_counter()
    epoch = WORKLOADS[workload].loaders[loader](folder)
    batches = iter(epoch())
    batch_bytes = next(batches).nbytes
    first = time.perf_counter() - start
    peak = max(private_megabytes() for batch in batches if consume(batch))
    start, samples = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 1:
        samples += sum(map(consume, epoch()))
    return Run(samples / elapsed, first, max(peak, private_megabytes()) - before, batch_bytes / 1e6)


def in_fresh_process(workload: str, loader: str, folder: Path) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, workload, loader, folder).result()


def compare(name: str, data: Path) -> str:
    workload, folder = WORKLOADS[name], data / name
    if not folder.exists():
        partial = Path(tempfile.mkdtemp(dir=data))
        workload.write(partial)
        partial.rename(folder)
    rounds = [[in_fresh_process(name, loader, folder) for loader in workload.loaders] for _ in range(3)]
    ours, *others = (Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True))
    ratios = [ours.samples_per_second / other.samples_per_second for other in others]
    beside = "; ".join(
        f"{ratio:.1f}x {loader}" for loader, ratio in zip(list(workload.loaders)[1:], ratios, strict=True)
    )
    memory = f"{ours.private_megabytes:.0f} MB | {ours.batch_megabytes:.1f} MB"
    return f"| {name} | {ours.samples_per_second:,.0f} | {beside} | {ours.first_batch_seconds:.2f} s | {memory} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--data", type=Path, help="keep the generated data in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    print(
        "| workload | samples/s | speed beside others | first batch | private memory | one batch |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        data = arguments.data or Path(scratch)
        data.mkdir(parents=True, exist_ok=True)
        for name in arguments.workloads or WORKLOADS:
            print(compare(name, data), flush=True)


if __name__ == "__main__":
    main()
