"""What the studies share: the user's data, images to work on, and the form of the report."""

from __future__ import annotations

import importlib
import io
import shutil
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._common import _report
from ..._common._errors import UsageError
from ..._common._extras import needed
from ..._data._dataset import Dataset
from .._charts import Chart
from .._document import Column, Report
from .._harness import Harness, Row, missing, not_run


class Data(NamedTuple):
    """The user's. `open` takes further options of `forebay.open`."""

    paths: list[str]
    open: Callable[..., Dataset]


def spread_over(length: int, count: int) -> list[int]:
    """At most `count` indices, from all over."""
    return sorted({i * length // count for i in range(count)}) if length else []


def require(study: str, *modules: str) -> None:
    """For what a study cannot even make its data without."""
    if reason := missing(modules):
        raise UsageError(f'{reason}, and the study {study} needs it. Install "forebay[bench]".')


def check_room(folder: Path, size: float) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        advice = "Choose another place with --scratch, or a smaller size."
        raise UsageError(f"this needs {_report.size(size)}, and {folder.parent} has {_report.size(free)}. {advice}")


def _has_cuda() -> bool:
    return bool(importlib.import_module("torch").cuda.is_available())


def devices(harness: Harness) -> dict[str, str | None]:
    """Each with why it cannot be used, if it cannot."""
    reason = missing(["torch"]) or (None if harness.call(_has_cuda, ["torch"]) else "there is no GPU for CUDA")
    return {"cpu": None, "cuda": reason}


def encoded(pixels: Any, codec: str) -> bytes:
    needed("PIL.Image", "bench").fromarray(pixels).save(file := io.BytesIO(), codec, quality=90, compress_level=1)
    return file.getvalue()


def decoded(content: bytes) -> Any:
    return np.asarray(needed("PIL.Image", "bench").open(io.BytesIO(content)).convert("RGB"))


def in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, with few results waiting."""
    items, run = list(items), 16 * _native.cores()
    with ThreadPoolExecutor(_native.cores()) as pool:
        for start in range(0, len(items), run):
            yield from pool.map(work, items[start : start + run])


def write_images(
    folder: Path, data: Data | None, count: int, sizes: Sequence[tuple[int, int]], codec: str
) -> list[Path]:
    """Image files: some of the user's as they are stored, or made-up ones of `sizes` in turn."""
    folder.mkdir()
    if data is None:

        def content(index: int) -> bytes:
            jpeg = _native.example_jpeg(sizes[index % len(sizes)], index % 10, index)
            return jpeg if codec == "jpeg" else encoded(decoded(jpeg), codec)

        indices = list(range(count))
    else:
        opened = data.open()
        schema = opened.schema
        fields = [name for name, own in schema.items() if own.kind == "image"]
        fields += [name for name, own in schema.items() if own.dtype == np.uint8 and own.shape[2:] == (3,)]
        if not fields:
            raise UsageError(f"this study needs images, and {data.paths[0]} has the fields {', '.join(schema)}.")
        ds = data.open(decode=False).select(fields[0])

        def content(index: int) -> bytes:
            cell = ds[index][fields[0]]
            return (
                cell
                if isinstance(cell, bytes) and not cell.startswith(b"\x93NUMPY")
                else encoded(opened[index][fields[0]] if isinstance(cell, bytes) else cell, "png")
            )

        indices = spread_over(len(ds), count)

    def write(index: int) -> Path:
        own = content(index)
        kind = needed("PIL.Image", "bench").open(io.BytesIO(own)).format.lower()
        (path := folder / f"{index:09}.{'jpg' if kind in ('jpeg', 'mpo') else kind}").write_bytes(own)
        return path

    return list(in_threads(write, indices))


def having(rows: Iterable[Row], **about: Any) -> list[Row]:
    """Those that ran, and of which this is true."""
    return [row for row in rows if row.runs and about.items() <= row.about.items()]


def ratio(
    rows: Sequence[Row], above: dict[str, Any], below: dict[str, Any], measure: str = "samples_per_second"
) -> str:
    """The geometric mean over the pairs of rows that differ only in this, in words."""
    ratios = [
        upper.median(measure) / lower.median(measure)
        for upper in having(rows, **above)
        for lower in having(rows, **{name: own for name, own in upper.about.items() if name not in _COSTS} | below)
        if upper.median(measure) > 0 and lower.median(measure) > 0
    ]
    return f"{statistics.geometric_mean(ratios):.2f}" if ratios else "(not run)"


_COSTS = ("disk_bytes", "files", "write_seconds")


def report(
    name: str,
    intro: str,
    rows: Sequence[Row],
    *,
    published: str,
    verdict: str,
    columns: Sequence[Column],
    charts: Sequence[Chart],
    notes: Sequence[str] = (),
    measure: str = "samples_per_second",
) -> Report:
    keys = ("contender", "format", "device", "page_cache")
    data = {
        "cores": _native.cores(),
        "rows": [row.summary(measure) for row in rows if row.runs],
        "not_run": not_run(rows, lambda about: " ".join(str(about[key]) for key in keys if key in about)),
        "notes": [f"Published: {published}", *notes],
        "verdict": verdict,
    }
    return Report(name, intro, data, columns, charts)
