"""Measures what `decode="scaled"` gains and how far it is from exact decoding, on a folder of your own JPEGs.

    python benchmarks/scaled.py PHOTOS [SIDE ...]

Each image's shorter side is resized to SIDE. A time is the best of seven turns on one thread.
"""

from __future__ import annotations

import argparse
import time

import forebay as fb
import numpy as np
from forebay import vision as V


def seconds(ds: fb.Dataset) -> float:
    start = time.perf_counter()
    for i in range(len(ds)):
        ds[i]
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("sides", nargs="*", type=int, default=[160, 80])
    arguments = parser.parse_args()
    print("| side | speed | mean error | of the worst image | 99th percentile | largest |\n" + "|---" * 6 + "|")
    for side in arguments.sides:
        exact = fb.open(arguments.photos).map(V.Resize(side))
        scaled = fb.open(arguments.photos, decode="scaled").map(V.Resize(side))
        slow, quick = np.min([(seconds(exact), seconds(scaled)) for _ in range(7)], axis=0)
        errors = [np.abs(exact[i]["image"].astype(np.int16) - scaled[i]["image"]).ravel() for i in range(len(exact))]
        pooled, worst = np.concatenate(errors), max(error.mean() for error in errors)
        cells = f"{pooled.mean():.1f} | {worst:.1f} | {np.percentile(pooled, 99):.0f} | {pooled.max()}"
        print(f"| {side} | {slow / quick:.2f}x | {cells} |", flush=True)


if __name__ == "__main__":
    main()
