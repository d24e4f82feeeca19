"""Measures shuffled reads from a cold page cache, beside random reads of the same size by `fio`.

    python benchmarks/cold.py [CASE ...] [--data FOLDER]

It needs fio and 5 GB of disk. Only the first quarter of an epoch is timed, in which hardly a page is needed twice. fio
reads as many blocks of one file directly, with 64 in flight on each core. Each figure is the median of three turns.
With its header, a `.npy` of 8 KB takes 12 KB of the disk; a `.bin` takes 8.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import forebay as fb
import numpy as np
from forebay.bench._pages import evict
from measuring import chosen, consume, in_fresh_process, prepared
from workloads import CORES

BYTES = 1 << 30


class Case(NamedTuple):
    kilobytes: int
    batch_size: int
    suffix: str
    is_packed: bool = True


CASES = {
    "8k": Case(8, 256, "npy"),
    "128k": Case(128, 64, "tar"),
    "1m": Case(1024, 16, "safetensors"),
    "8k-files": Case(8, 256, "npy", is_packed=False),
    "8k-raw-files": Case(8, 256, "bin", is_packed=False),
    "128k-files": Case(128, 64, "npy", is_packed=False),
}


def write(case: Case, folder: Path) -> None:
    size = BYTES if case.is_packed else BYTES // 2
    rows = np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8).reshape(-1, case.kilobytes << 10)
    if not case.is_packed:
        for i, row in enumerate(rows):
            row.tofile(folder / f"{i}.bin") if case.suffix == "bin" else np.save(folder / f"{i}.npy", row)
    elif case.suffix == "npy":
        np.save(folder / "a.npy", rows)
    else:
        fb.convert(fb.from_arrays(data=rows), folder / f"a.{case.suffix}")


def ours(source: Path, case: Case, mode: Literal["auto", "lazy"]) -> float:
    described: dict[str, Any] = {"dtype": "uint8", "shape": (case.kilobytes << 10,)} if case.suffix == "bin" else {}
    loader = fb.DataLoader(fb.open(source, mode=mode, **described), case.batch_size, shuffle=True)
    evict(source)
    start = time.perf_counter()
    return sum(consume(batch["data"]) for batch in islice(loader, len(loader) // 4)) / (time.perf_counter() - start)


def fio(file: Path, kilobytes: int) -> float:
    options = {"name": "cold", "filename": file, "rw": "randread", "bs": f"{kilobytes}k", "direct": 1}
    options |= {"ioengine": "libaio", "iodepth": 64, "numjobs": CORES, "io_size": BYTES // 4 // CORES}
    flags = [f"--{name}={value}" for name, value in options.items()]
    report = subprocess.check_output(["fio", "--readonly", *flags, "--group_reporting", "--output-format=json"])
    return float(json.loads(report)["jobs"][0]["read"]["iops"])


def main() -> None:
    print("| samples | fio, reads/s | `auto`, samples/s | of fio | `lazy`, samples/s | of fio |\n" + "|---" * 6 + "|")
    for name, data in chosen(__doc__, CASES):
        case = CASES[name]
        folder, plain = (prepared(data / f"cold-{own}", partial(write, CASES[own])) for own in (name, "8k"))
        run = partial(in_fresh_process, ours, next(folder.glob("a.*"), folder), case)
        turns = [(fio(plain / "a.npy", case.kilobytes), run("auto"), run("lazy")) for _ in range(3)]
        limit, *rates = map(statistics.median, zip(*turns, strict=True))
        place = f"in one `.{case.suffix}`" if case.is_packed else f"in a `.{case.suffix}` each"
        cells = " | ".join(f"{rate:,.0f} | {rate / limit:.0%}" for rate in rates)
        print(f"| {case.kilobytes} KB, {place} | {limit:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
