"""Compares modes and thread counts on one dataset."""

from __future__ import annotations

import importlib.util
import math
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import _native, _open, _report, vision
from .._dataset import Dataset
from .._errors import FormatError, ShapeError
from .._loader import DataLoader
from ._measure import rates

_ROUNDS = 3
_CROP = 224
_BATCH_BYTES = 128 << 20


@dataclass
class _Row:
    loader: str
    mode: str | None
    workers: int
    make: Callable[[], Iterable[Mapping[str, Any]]]
    open_seconds: float | None
    measured: list[tuple[float, float]] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        samples, size = zip(*self.measured, strict=True)
        return {
            "loader": self.loader,
            "mode": self.mode,
            "workers": self.workers,
            "samples_per_second": statistics.median(samples),
            "bytes_per_second": statistics.median(size),
            "spread": (max(samples) - min(samples)) / statistics.median(samples),
            "open_seconds": self.open_seconds,
        }


def _crop_size(ds: Dataset) -> int | None:
    """Photos get the usual crop. Small pictures of one size, such as CIFAR's, are loaded as they are."""
    if "image" not in ds.schema or ds.schema["image"].kind != "image":
        return None
    shapes = {ds[i * len(ds) // 8]["image"].shape for i in range(8)}
    return None if len(shapes) == 1 and max(shapes.pop()) <= _CROP else _CROP


def _stacks(ds: Dataset, batch_size: int) -> bool:
    """Whether an epoch's batches can all be stacked, as far as the schema and one batch show."""
    try:
        DataLoader(ds, batch_size, shuffle=True).peek()
    except ShapeError:
        return False
    return all(None not in field.shape or field.kind == "image" for field in ds.schema.values())


def _verdict(rows: list[dict[str, Any]], cores: int) -> str:
    ours = [row for row in rows if row["loader"] == "forebay"]
    best = max(ours, key=lambda row: row["samples_per_second"])
    default = next((row for row in ours if (row["mode"], row["workers"]) == ("auto", cores)), best)
    gain = best["samples_per_second"] / default["samples_per_second"]
    if default["mode"] == "auto" and gain - 1 <= max(0.1, best["spread"], default["spread"]):
        best, verdict = default, "Keep the defaults: no other setting is clearly faster."
    else:
        verdict = f'Use fb.open(..., mode="{best["mode"]}") and num_workers={best["workers"]}'
        verdict += "." if best is default else f": {gain:.1f} times the defaults."
    if theirs := [row["samples_per_second"] for row in rows if row["loader"] == "pytorch"]:
        verdict += f" That is {best['samples_per_second'] / max(theirs):.1f} times PyTorch's DataLoader at its best."
    return verdict


def compare(
    source: str | list[str],
    options: dict[str, Any],
    prepare: Callable[[Dataset], Dataset],
    batch_size: int | None,
    seconds: float,
) -> dict[str, Any]:
    """Measures each row in turn, several times, and returns the report."""

    def open_in(mode: str) -> Dataset:
        given: dict[str, Any] = {**options, "mode": mode}
        return prepare(_open.open(source, **given))

    stored = open_in("lazy")
    if not len(stored):
        raise FormatError("there are no samples to load.")
    name, _, size, _ = stored._native.summary() or ("", 0, 0, "")
    cores, crop = _native.cores(), _crop_size(stored)
    steps = [] if crop is None else [vision.RandomResizedCrop(crop), vision.RandomHorizontalFlip()]
    work = stored.map(*steps)
    sample_bytes = sum(getattr(value, "nbytes", 0) for value in work[0].values())
    batch_size = batch_size or max(1, min(64, _BATCH_BYTES // (sample_bytes + 1)))
    stack = _stacks(work, batch_size)
    collate = None if stack else dict.fromkeys(work.schema, "list")

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    fits = size <= min(memory // 4, 4 << 30)
    modes = [options["mode"]] if "mode" in options else ["auto", "lazy", "mmap", *["eager"] * fits]
    counts = sorted({0, cores, 2 * cores, *(4**power for power in range(1, math.ceil(math.log(cores, 4))))})
    notes = [f"Each figure is the median of {_ROUNDS} interleaved runs; spread is their range."]
    notes += [f"Pictures get RandomResizedCrop({crop}) and RandomHorizontalFlip()."] * bool(steps)
    notes += ["Shapes differ, so batches are lists."] * (not stack)
    if fits:
        notes.append("The files were read once beforehand, so they come from the page cache.")
    else:
        notes.append('The data is too large to try mode="eager" on, and what the page cache holds of it will vary.')

    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the first opening has said it all
        if fits:
            open_in("eager")
        for mode in modes:
            start = time.perf_counter()
            ds = open_in(mode).map(*steps)
            opened = time.perf_counter() - start
            for workers in counts if mode == modes[0] else [cores]:
                make = partial(DataLoader, ds, batch_size, shuffle=True, num_workers=workers, collate=collate)
                rows.append(_Row("forebay", mode, workers, make, opened))
        if importlib.util.find_spec("torch"):
            from . import _pytorch

            reader, loader = _pytorch.baseline(work, name, crop, options, batch_size, stack=stack)
            rows += [_Row("pytorch", None, workers, partial(loader, workers), None) for workers in (0, cores)]
            notes.append(f"PyTorch's DataLoader reads with {reader}.")
        else:
            notes.append("PyTorch is not installed, so its DataLoader was not run.")

        with _report.progress("measuring", _ROUNDS * len(rows), "runs") as bar:
            for row in rows * _ROUNDS:
                row.measured.append(rates(row.make(), seconds / (_ROUNDS * len(rows))))
                bar.update()
    summaries = [row.summary() for row in rows]
    about = {"format": name, "samples": len(stored), "bytes": size, "batch_size": batch_size, "cores": cores}
    return {**about, "rows": summaries, "notes": notes, "verdict": _verdict(summaries, cores)}
