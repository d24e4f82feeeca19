"""Measures Forebay's defaults beside the usual ways to load the same files, and prints a table.

    python benchmarks/loading.py [WORKLOAD ...] [--data FOLDER]

Each run is a fresh process with a warm page cache: one epoch to warm up, then whole epochs for a second at least, with
every byte read. Loaders take turns, three times, and the medians are shown. The data takes 1.2 GB.
"""

from __future__ import annotations

import argparse
import tempfile
from functools import partial
from pathlib import Path

from measuring import Epoch, in_turns, prepared
from workloads import WORKLOADS


def make(workload: str, loader: str, folder: Path) -> Epoch:
    return WORKLOADS[workload].loaders[loader](folder)


def compare(name: str, data: Path) -> str:
    workload = WORKLOADS[name]
    folder = prepared(data / name, workload.write)
    ours, *others = in_turns([partial(make, name, loader, folder) for loader in workload.loaders])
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
        for name in arguments.workloads or WORKLOADS:
            print(compare(name, data), flush=True)


if __name__ == "__main__":
    main()
