"""Measures opening, a shuffled epoch and converting, at a usual size and at ten times it.

    python benchmarks/scale.py [CASE ...] [--data FOLDER]

It needs 25 GB of disk. Each figure is one run in a fresh process, with its peak of private memory. Two epochs that are
not timed bring the data into the page cache first.
"""

from __future__ import annotations

import resource
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import forebay as fb
import numpy as np
from measuring import chosen, consume, in_fresh_process, prepared, private_megabytes, status


class Case(NamedTuple):
    title: str
    usual: int
    write: Callable[[int, Path], None]
    output: str
    # The megabytes of address space that the process gets, beyond what it starts with.
    room: int | None = None


def write_files(count: int, folder: Path) -> None:
    for i in range(count):
        if i < 1000:
            (folder / str(i)).mkdir()
        np.save(folder / str(i % 1000) / f"{i}.npy", np.full(32, i))


def write_packed(name: str, width: int, count: int, folder: Path, shard_size: int | None = None) -> None:
    rows = fb.from_arrays(data=np.random.default_rng(0).integers(0, 256, (1000, width), np.uint8))
    fb.convert(rows.take(np.arange(count) % 1000), folder / name, shard_size=shard_size)


def write_shards(count: int, folder: Path) -> None:
    write_packed("a.tar", 2048, count * 500, folder, 500)


def write_large(name: str, megabytes: int, folder: Path) -> None:
    write_packed(name, 50_000, megabytes * 20, folder)


CASES = {
    "files": Case("{:,} files of 384 bytes", 100_000, write_files, "a.tar"),
    "records": Case("{:,} TFRecords of 64 bytes", 1_000_000, partial(write_packed, "a.tfrecord", 64), "a.parquet"),
    "shards": Case("{:,} TARs of 500 samples of 2 KB", 100, write_shards, "a.h5"),
    "large": Case("a ZIP of {:,} MB", 500, partial(write_large, "a.zip"), "a.safetensors"),
    "beyond": Case("an HDF5 of {:,} MB in 1 GB of address space", 500, partial(write_large, "a.h5"), "a.tar", 1000),
}


def epoch(source: Path) -> None:
    ds = fb.open(source)
    assert sum(consume(batch["data"]) for batch in fb.DataLoader(ds, 256, shuffle=True)) == len(ds)


def measure(room: int | None, work: Callable[[], object]) -> str:
    if room:
        resource.setrlimit(resource.RLIMIT_AS, (int((status("VmSize") + room) * 1e6),) * 2)
    sizes, done = [private_megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    start, _result = time.perf_counter(), work()
    seconds = time.perf_counter() - start
    done.set()
    return f"{seconds:.2f} s, {max(*sizes, private_megabytes()) - sizes[0]:.0f} MB"


def main() -> None:
    print("| data | first opening | opening again | an epoch | converting |\n" + "|---" * 5 + "|")
    for name, data in chosen(__doc__, CASES):
        case = CASES[name]
        for size in (case.usual, 10 * case.usual):
            folder = prepared(data / f"scale-{name}-{size}", partial(case.write, size))
            source = next(folder.glob("a.*"), folder)
            # The index of a folder that has only just changed is not kept.
            time.sleep(5)
            output = Path(tempfile.mkdtemp(dir=data))
            run = partial(in_fresh_process, measure, case.room)
            cells = [run(partial(fb.open, source)) for _ in range(2)]
            *_, warm = [run(partial(epoch, source)) for _ in range(3)]
            cells += [warm, run(partial(fb.convert, source, output / case.output))]
            shutil.rmtree(output)
            print(f"| {case.title.format(size)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
