"""Reads every sample and lists the bad ones."""

from __future__ import annotations

import argparse
import time

from .._common import _report
from .._common._errors import SampleError
from ._common import Report, open_data


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(arguments: argparse.Namespace) -> Report:
    ds = open_data(arguments, mode="lazy")
    errors: list[SampleError] = []
    done, step = 0, 4
    with _report.progress("checking", len(ds), "samples") as bar:
        while done < len(ds):
            start, stop = time.perf_counter(), min(done + step, len(ds))
            errors += ds._native.check(done, stop)
            bar.update(stop - done)
            # Steps grow until they are long enough for the threads, and still short enough to hear Ctrl-C.
            done, step = stop, step * 2 if time.perf_counter() - start < 0.15 else step
    bad = [{"index": error.index, "path": error.path, "error": str(error)} for error in errors]
    verdict = f"{len(bad):,} of {len(ds):,} samples are bad." if bad else f"All {len(ds):,} samples are fine."
    return Report({"samples": len(ds), "bad": bad}, "\n".join([*map(str, errors), verdict]), int(bool(bad)))
