"""The ways to make a dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _arguments, _native
from ._dataset import Dataset
from ._errors import UsageError

Path = str | os.PathLike[str]
Shape = int | Sequence[int | None]


def open(
    source: Path | Iterable[Path],
    *,
    format: str | None = None,
    mode: str = "auto",
    fields: Sequence[str] | Mapping[str, str] | None = None,
    root: str | None = None,
    rows: bool | None = None,
    dtype: Any = None,
    shape: Shape | Mapping[str, Shape] | None = None,
    decode: bool | Literal["scaled"] = True,
    color: str | Mapping[str, str] = "rgb",
    planes: Literal["bgr", "rgb"] | None = None,
    labels: Path | Literal[False] | None = None,
    classes: Sequence[str] | Literal[False] | None = None,
) -> Dataset:
    """Opens data where it lies. Nothing is written beside it.

    Args:
        source: A file, a folder, a glob, a brace range such as `train-{000..127}.tar`, or a list of these.
        format: Needed only where the source can be read in two ways; the error then shows the calls.
        mode: "lazy" reads when needed, "mmap" maps, "eager" holds the stored bytes in memory, and "auto" chooses.
            It never changes a value.
        fields: The stored names to keep, or `{new_name: stored_name}`.
        root: A folder inside an archive, a group inside an HDF5 file, or a named database inside an LMDB.
        rows: Whether a sample is a row of a tensor file or the whole file. By default a lone file gives rows.
        dtype: The type of headerless bytes.
        shape: The shape of one headerless sample. One axis may be -1.
        decode: False leaves pictures, and array files inside records, as `bytes`. "scaled" lets a JPEG that a resize
            shrinks a lot be decoded at a fraction of its size, which is faster and changes its values a little.
        color: "rgb", "gray", "keep" for the stored channels and depth, or "mask" for the stored indices.
            Like `dtype` and `shape`, it may be a dict by field.
        planes: The order of the three planes of a raw Caffe `Datum`. By default "bgr" under the keys that Caffe's
            `convert_imageset` writes; others stay as they are stored.
        labels: A CSV, TSV, JSON or JSON Lines file. One beside the samples is found by itself, unless this is False.
        classes: The class names, in the order of their numbers. False takes no labels from folder names.
    """
    from . import _arrays

    sources = [source] if isinstance(source, str | bytes | os.PathLike) else list(source)
    names = None if classes is None or isinstance(classes, bool) else [str(name) for name in classes]
    if isinstance(classes, str) or (names and len(set(names)) < len(names)):
        raise UsageError("classes= must be a list of different names.")
    if isinstance(fields, str):
        fields = [fields]
    label_file = None if labels is None or isinstance(labels, bool) else _arguments.absolute(labels, only_if_there=True)
    arguments = {
        "format": format,
        "mode": mode,
        "fields": None
        if fields is None
        else list(fields.items() if isinstance(fields, Mapping) else ((f, f) for f in fields)),
        "root": None if root is None else os.fspath(root),
        "rows": rows,
        "dtype": _by_field(dtype, _arrays.dtype_name),
        "shape": _by_field(shape, _axes),
        "decode": bool(decode),
        "scaled": decode == "scaled",
        "color": _by_field(None if color == "rgb" else color, str),
        "planes": planes,
        "labels": label_file,
        "find_labels": labels is not False,
        "classes": names,
        "folder_classes": classes is not False,
    }
    return _open(
        [_arguments.absolute(path) for path in sources], not isinstance(source, str | bytes | os.PathLike), arguments
    )


def _open(sources: list[str], listed: bool, arguments: dict[str, Any]) -> Dataset:
    return Dataset(_native.open(sources, listed, arguments), (_open, (sources, listed, arguments)))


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
    from . import _arrays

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
    if isinstance(datasets, Dataset):
        raise TypeError("concat takes a list of datasets.")
    parts = list(datasets)
    if not all(isinstance(part, Dataset) for part in parts):
        raise TypeError("concat takes a list of Forebay's datasets.")
    if len({part._layout for part in parts}) > 1:
        raise UsageError("the datasets differ in tuples(). Join them first, and call tuples() on the result.")
    return Dataset(_native.concat([part._native for part in parts]), (concat, (parts,)), parts[0]._layout)
