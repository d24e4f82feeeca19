"""What the commands share: the flags of `forebay.open`, and the form of a report."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import signal
from .._common._errors import UsageError
from .._common._steps import Step
from .._data import _open
from .._data._dataset import Dataset


class Report(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def add_open_flags(parser: argparse.ArgumentParser, format_flag: str) -> None:
    flags = parser.add_argument_group("how to open DATA")
    flags.add_argument(format_flag, dest="format", help="needed only where DATA can be read in two ways")
    flags.add_argument("--mode", choices=["auto", "lazy", "mmap", "eager"])
    flags.add_argument("--fields", metavar="[NEW=]NAME,...", nargs="+", help="the fields to keep")
    flags.add_argument("--root", help="a folder or group inside DATA, or a split of YOLO or VOC")
    flags.add_argument("--rows", action=argparse.BooleanOptionalAction, help="a sample is a row of a tensor file")
    flags.add_argument("--by-name", dest="rows", action="store_const", const="names", help="or each array or group")
    flags.add_argument("--dtype", metavar="[FIELD=]TYPE", action="append", help="the type of headerless bytes")
    flags.add_argument("--shape", metavar="[FIELD=]4,32,32", action="append", help="the shape of a headerless sample")
    flags.add_argument("--decode", action=argparse.BooleanOptionalAction, help="decode images (the default)")
    scaled = "decode JPEGs at a fraction of their size where a resize follows"
    flags.add_argument("--scaled-decode", dest="decode", action="store_const", const="scaled", help=scaled)
    flags.add_argument("--color", metavar="[FIELD=]COLOR", action="append", help="rgb, gray, keep or mask")
    flags.add_argument("--labels", metavar="FILE", help="the label file")
    flags.add_argument("--no-labels", dest="labels", action="store_const", const=False, help="use no label file")
    flags.add_argument("--label", metavar="COLUMN", action="append", help="the label's column; several give a vector")
    flags.add_argument("--no-label", action="store_true", help="no column is the label")
    flags.add_argument("--match", metavar="COLUMN", help='the column that names the samples, or "line"')
    flags.add_argument("--label-separator", metavar="TEXT", help="what separates several classes in a cell")
    flags.add_argument("--files", metavar="FOLDER", help="where the files are that a table or COCO's JSON names")
    flags.add_argument("--planes", choices=["bgr", "rgb"], help="the order of a Caffe Datum's planes")
    flags.add_argument("--classes", metavar="NAME,...", type=lambda text: text.split(","), help="the classes, in order")
    flags.add_argument("--no-classes", dest="classes", action="store_const", const=False, help="folders are no classes")
    flags.add_argument("--folder-classes", dest="classes", action="store_const", const=True, help="folders are classes")


def _band(text: str) -> list[float | None]:
    low, high = text.split(",")
    return [float(edge) if edge.strip() else None for edge in (low, high)]


def add_cutting_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("for recordings, applied in this order")
    flags.add_argument("--pick", metavar="NAME,...", type=lambda text: text.split(","), help="the channels to keep")
    flags.add_argument("--filter", metavar="LOW,HIGH", type=_band, help="the band to pass; one edge may be empty")
    flags.add_argument("--resample", metavar="HZ", type=float, help="the new rate")
    flags.add_argument("--window", metavar="SECONDS", type=float, help="cut into windows of this length")
    flags.add_argument("--stride", metavar="SECONDS", type=float, help="from window to window (default: their length)")
    flags = parser.add_argument_group("for tokens").add_mutually_exclusive_group()
    flags.add_argument("--sequences", metavar="LENGTH", type=positive, help="cut into sequences of this length")
    flags.add_argument("--pack", metavar="LENGTH", type=positive, help="pack documents into rows of this length")


def prepared(ds: Dataset, arguments: argparse.Namespace) -> Dataset:
    """`ds` after what the flags for recordings and tokens ask for."""
    if arguments.sequences or arguments.pack:
        ds = ds.sequences(arguments.sequences) if arguments.sequences else ds.pack(arguments.pack)
    steps: list[Step] = [signal.Pick(arguments.pick)] if arguments.pick else []
    steps += [signal.Filter(*arguments.filter)] if arguments.filter else []
    steps += [] if arguments.resample is None else [signal.Resample(arguments.resample)]
    if arguments.window is None and arguments.stride is not None:
        raise UsageError("--stride needs --window.")
    return ds.map(*steps) if arguments.window is None else ds.map(*steps).windows(arguments.window, arguments.stride)


def _shape(text: str) -> list[int]:
    try:
        return [int(axis) for axis in re.split(r"[,x ]+", text.strip("()[], ")) if axis]
    except ValueError:
        raise UsageError(f"--shape {text} is not a shape. Write it as in 4,32,32.") from None


def _by_field(values: list[str] | None, parse: Callable[[str], Any]) -> Any:
    if not values or "=" not in values[-1]:
        return values and parse(values[-1])
    return {name: parse(text) for name, _, text in (value.rpartition("=") for value in values)}


def open_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `forebay.open` that were given."""
    fields = [field.partition("=") for field in ",".join(arguments.fields or ()).split(",") if field]
    plain = (
        "format",
        "mode",
        "root",
        "rows",
        "decode",
        "planes",
        "labels",
        "match",
        "label_separator",
        "classes",
        "files",
    )
    label: Any = False if arguments.no_label else arguments.label
    options = {
        **{name: getattr(arguments, name) for name in plain},
        "label": label[0] if label and len(label) == 1 else label,
        "fields": {new: stored or new for new, _, stored in fields} or None,
        "dtype": _by_field(arguments.dtype, str),
        "shape": _by_field(arguments.shape, _shape),
        "color": _by_field(arguments.color, str),
    }
    return {name: value for name, value in options.items() if value is not None}


def source(arguments: argparse.Namespace) -> str | list[str]:
    paths: list[str] = arguments.data
    return paths[0] if len(paths) == 1 else paths


def open_data(arguments: argparse.Namespace, **defaults: Any) -> Dataset:
    return prepared(_open.open(source(arguments), **defaults | open_options(arguments)), arguments)
