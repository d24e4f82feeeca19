"""Measures Forebay's defaults beside the usual ways to load the same files, and prints a table.

    python benchmarks/loading.py [WORKLOAD ...] [--data FOLDER]

Each run is a fresh process with a warm page cache: one epoch to warm up, then whole epochs for a second at least, with
every byte read. Loaders take turns, three times, and the medians are shown. The data takes 1.2 GB.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from measuring import Epoch, chosen, in_turns, prepared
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
    header = (
        "| workload | samples/s | speed beside others | first batch | private memory | one batch |\n"
        + "|---" * 6
        + "|\n"
    )
    for name, data in chosen(__doc__, WORKLOADS):
        print(header + compare(name, data), flush=True)
        header = ""


if __name__ == "__main__":
    main()
