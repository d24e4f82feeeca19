"""The ways to make a dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from .. import _native
from .._common import _arguments, _stores
from .._common._errors import UsageError
from .._common._steps import Call
from . import _frames
from ._dataset import Dataset

Path = str | os.PathLike[str]
Frame = Any  # of pandas, Polars or Arrow, none of which is imported
Shape = int | Sequence[int | None]


def open(
    source: Path | Iterable[Path] | Mapping[str, Path] | Frame,
    *,
    format: str | None = None,
    mode: str = "auto",
    fields: Sequence[str] | Mapping[str, str] | None = None,
    root: str | None = None,
    rows: bool | Literal["names"] | None = None,
    dtype: Any = None,
    shape: Shape | Mapping[str, Shape] | None = None,
    decode: bool | Literal["scaled"] = True,
    color: str | Mapping[str, str] = "rgb",
    planes: Literal["bgr", "rgb"] | None = None,
    labels: Path | Frame | Mapping[Any, Any] | Sequence[Any] | Literal[False] | None = None,
    label: str | Sequence[str] | Literal[False] | None = None,
    match: str | None = None,
    label_separator: str | None = None,
    classes: Sequence[str] | bool | None = None,
    files: Path | None = None,
    storage_options: _stores.Options | None = None,
) -> Dataset:
    """Opens data where it lies. Nothing is written beside it.

    A reading is taken only where the data shows it. Otherwise the error has the calls that would work.

    Args:
        source: A file, a folder, a glob, a brace range such as `train-{000..127}.tar`, or a list of these; or a table,
            as a CSV, TSV, JSON or JSON Lines file or as a frame, with a sample for each row; COCO's JSON or YOLO's
            `data.yaml`; or a dict of a folder or a glob for each field, whose files are paired by their names. Each
            path may be a URL of S3, Google Cloud Storage, Azure, the Hugging Face Hub or a web server.
        format: Needed only where the source can be read in two ways; the error then shows the calls.
        mode: "lazy" reads when needed, "mmap" maps, "eager" holds the stored bytes in memory, and "auto" chooses.
            It never changes a value.
        fields: The stored names to keep, or `{new_name: stored_name}`.
        root: A folder inside an archive, a group inside an HDF5 file, a named database inside an LMDB, or a split of
            YOLO or VOC.
        rows: Whether a sample is a row of a tensor file or the whole file. By default a lone file gives rows.
            "names" takes each array or group at the top of the file for a sample.
        dtype: The type of headerless bytes.
        shape: The shape of one headerless sample. One axis may be -1.
        decode: False leaves images, and array files inside records, as `bytes`. "scaled" lets a JPEG that a resize
            shrinks a lot be decoded at a fraction of its size, which is faster and changes its values a little.
        color: "rgb", "gray", "keep" for the stored channels and depth, or "mask" for the stored indices.
            Like `dtype` and `shape`, it may be a dict by field.
        planes: The order of the three planes of a raw Caffe `Datum`. By default "bgr" under the keys that Caffe's
            `convert_imageset` writes; others stay as they are stored.
        labels: A CSV, TSV, JSON or JSON Lines file, a file of arrays, a pandas or Polars frame, an Arrow table, or a
            dict. If it names only some of the files, it selects them. A table beside the samples is found by itself,
            unless this is False.
        label: The column or stored field that becomes `label`. A list gives a float32 vector, and False no label.
        match: The column that says whose row it is, or "line" for rows that are in the samples' order.
        label_separator: What separates several classes in a cell. `label` is then multi-hot over `classes`.
        classes: The class names, in the order of their numbers. False takes no labels from folder names, and True
            takes the folders for classes whatever they are called.
        files: The folder of the files that a table or COCO's JSON names. By default it is looked for near that.
        storage_options: How to reach the store of a URL, where the environment does not say: its endpoint and keys.
    """
    from .._common import _arrays

    names = None if classes is None or isinstance(classes, bool) else [str(name) for name in classes]
    if isinstance(classes, str) or (names and len(set(names)) < len(names)):
        raise UsageError("classes= must be a list of different names.")
    if isinstance(fields, str):
        fields = [fields]
    is_path = isinstance(labels, str | bytes | os.PathLike)
    arguments = {
        "format": format,
        "mode": mode,
        "fields": None
        if fields is None
        else list(fields.items() if isinstance(fields, Mapping) else ((f, f) for f in fields)),
        "root": None if root is None else os.fspath(root),
        "rows": None if rows == "names" else rows,
        "by_name": rows == "names",
        "dtype": _by_field(dtype, _arrays.dtype_name),
        "shape": _by_field(shape, _axes),
        "decode": bool(decode),
        "scaled": decode == "scaled",
        "color": _by_field(None if color == "rgb" else color, str),
        "planes": planes,
        "labels": _arguments.place(labels, only_if_there=True) if is_path else labels is not False,  # type: ignore[arg-type]
        "frame": None if is_path or labels is None or isinstance(labels, bool) else _frames.to_json(labels),
        "label": label if label is None or isinstance(label, str | bool) else [str(name) for name in label],
        "matching": match,
        "label_separator": label_separator,
        "classes": classes if isinstance(classes, bool) else names,
        "files": None if files is None else _arguments.place(files),
        "storage": _stores.settings(storage_options),
    }
    if isinstance(source, str | bytes | os.PathLike):
        return _open(([_arguments.place(source)], False), arguments)
    if _frames.is_frame(source):
        return _open(_frames.to_json(source), arguments)
    if isinstance(source, Mapping):
        if not all(isinstance(path, str | bytes | os.PathLike) for path in source.values()):
            raise TypeError("a dict as the source has a path for each field. For arrays, use from_arrays().")
        return _open([(str(name), _arguments.place(path)) for name, path in source.items()], arguments)
    return _open(([_arguments.place(path) for path in source], True), arguments)


def _open(sources: str | tuple[list[str], bool] | list[tuple[str, str]], arguments: dict[str, Any]) -> Dataset:
    native = _native.open(sources, arguments | {"storage": _stores.here(arguments["storage"])})
    return Dataset(native, (_open, (sources, arguments)))


def _by_field(setting: Any, plain: Callable[[Any], Any]) -> list[tuple[str | None, Any]]:
    if isinstance(setting, Mapping):
        return [(name, plain(value)) for name, value in setting.items()]
    return [] if setting is None else [(None, plain(setting))]


def _axes(shape: Shape) -> list[int | None]:
    axes = shape if isinstance(shape, Iterable) else [shape]
    return [None if axis is None or axis == -1 else _arguments.count("an axis of shape", axis) for axis in axes]


def from_arrays(**arrays: Any) -> Dataset:
    """Wraps NumPy arrays or tensors without copying. A sample is a row of each.

    The arrays must not be changed while a loader reads them.
    """
    from .._common import _arrays

    plain = {}
    for name, values in arrays.items():
        try:
            array = _arrays.as_array(values)
        except ValueError as error:
            raise UsageError(f"{name!r} is not an array of one shape: {error}") from error
        is_text = array.dtype.kind in "OT" and all(isinstance(value, str) for value in array.flat)
        plain[name] = _arrays.as_array(array.tolist()) if is_text else array
    return _from_arrays(plain)


def _from_arrays(arrays: dict[str, Any]) -> Dataset:
    return Dataset(_native.from_arrays(list(arrays.items())), (_from_arrays, (arrays,)))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Joins datasets that have the same fields and the same classes."""
    parts, calls = _to_join("concat", datasets)
    return Dataset(_native.concat([part._native for part in parts]), (concat, (parts,)), parts[0]._layout, calls)


def mix(datasets: Iterable[Dataset], weights: Iterable[float], *, length: int | None = None, seed: int = 0) -> Dataset:
    """Interleaves datasets that have the same fields, so that every stretch has them in the shares `weights`.

    Each goes through all its samples, in a random order, before it repeats one. The field `source` has its number.

    Args:
        length: The number of samples. By default that of all datasets whose weight is above 0.
        seed: Decides those orders.
    """
    count = None if length is None else _arguments.count("length", length)
    return _mix(datasets, list(map(float, weights)), count, _arguments.seed(seed))


def _mix(datasets: Iterable[Dataset], *arguments: Any) -> Dataset:
    parts, calls = _to_join("mix", datasets)
    native, layout = _native.mix([part._native for part in parts], *arguments), parts[0]._layout
    return Dataset(native, (_mix, (parts, *arguments)), layout and (*layout, "source"), calls)


def _to_join(function: str, datasets: Iterable[Dataset]) -> tuple[list[Dataset], tuple[Call, ...]]:
    """The datasets, and all their callables."""
    if isinstance(datasets, Dataset):
        raise TypeError(f"{function} takes a list of datasets.")
    parts = list(datasets)
    if not all(isinstance(part, Dataset) for part in parts):
        raise TypeError(f"{function} takes a list of Forebay's datasets.")
    if len({part._layout for part in parts}) > 1:
        raise UsageError("the datasets differ in tuples(). Join them first, and call tuples() on the result.")
    return parts, tuple(dict.fromkeys(call for part in parts for call in part._calls))
