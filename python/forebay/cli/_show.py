"""Draws images with their masks, boxes and keypoints, or traces or spectrograms, from all over the dataset."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import Any

from .. import _native
from .._common import _report
from .._common._errors import FormatError, UsageError
from .._data import _sheets
from .._data._dataset import Dataset
from . import _steps
from ._common import Report, open_data, positive

# Of a recording, this much is drawn.
_SECONDS = 10.0


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="sheet.png", type=Path, help="the PNG to write (default: sheet.png)")
    parser.add_argument("-n", "--count", default=24, type=positive, help="the samples to draw (default: 24)")
    parser.add_argument("--field", help="the field to draw (default: the image, or the array with the most axes)")
    parser.add_argument("--steps", default="none", help='to apply first, as in "Resize(256), RandomRotation(30)"')


def _describe(ds: Dataset, index: int) -> dict[str, Any]:
    label = ds.select("label")[index]["label"] if "label" in ds.schema else None
    label = (
        label.tolist() if label is not None and hasattr(label, "tolist") else label if isinstance(label, str) else None
    )
    if ds.classes and isinstance(label, int) and label >= 0:
        label = ds.classes[label]
    return {"index": index, "label": label, "path": ds._native.path(index)}


def _is_sample(ds: Dataset, file: Path) -> bool:
    if not file.exists() or not any(field.kind in ("image", "mask") for field in ds.schema.values()):
        return False
    paths = (ds._native.path(index) or "" for index in range(len(ds)))
    return any(path.endswith(file.name) and not _native.is_url(path) and file.samefile(path) for path in paths)


def run(arguments: argparse.Namespace) -> Report:
    ds = open_data(arguments)
    ds, output = ds.map(*_steps.parse(arguments.steps, ds)), arguments.output
    if not len(ds):
        raise FormatError("there are no samples to draw.")
    if output.suffix.lower() != ".png":
        raise UsageError(f"the sheet is a PNG, so {output} must end in .png.")
    if _is_sample(ds, output):
        raise UsageError(f"{output} is one of the samples. Choose another name.")
    field, indices = arguments.field or _sheets.main_field(ds), _sheets.spread(ds, arguments.count)
    count, drawn = len(indices), ds.select(field)._native
    if hasattr(ds, "recordings") and len(ds.schema[field].shape) == 2:
        columns = math.ceil(math.sqrt(0.6 * count))
        output.write_bytes(_native.trace_sheet(drawn, indices, columns, arguments.window or _SECONDS))
    else:
        columns = math.ceil(math.sqrt(1.5 * count))
        output.write_bytes(_sheets.contact_sheet(ds, field, indices, columns))

    samples = [_describe(ds, index) for index in indices]
    rows = [[str(value if value is not None else "") for value in sample.values()] for sample in samples]
    text = (
        f"{output} shows {field!r} of these samples, row by row:\n{_report.table([['index', 'label', 'file'], *rows])}"
    )
    return Report({"output": str(output), "field": field, "columns": min(columns, count), "samples": samples}, text)
