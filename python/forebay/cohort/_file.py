"""A saved cohort: safetensors with one tensor, "values", and the labels as JSON in its metadata."""

from __future__ import annotations

import contextlib
import json
import math
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._common import _arguments
from .._common._errors import ForebayError, FormatError, StorageError, UsageError
from .._data import _open
from ._layout import Places, places
from ._parts import Floats
from ._subjects import Table

KEY = "forebay.cohort"
VERSION = 1
# The safetensors library refuses a longer header.
_MOST_HEADER_BYTES = 100_000_000


def _storable(what: str, values: Sequence[Any]) -> Any:
    if isinstance(values, range):
        return {"range": [values.start, values.stop, values.step]}
    for value in values:
        if not isinstance(value, str | int | float | None):
            raise UsageError(f"{what!r} has {value!r}, and a file holds only text and numbers. Convert it with str().")
    return list(values)


def _header(dtype: str, axes: Mapping[str, Sequence[Any]], table: Table, positions: Places) -> bytes:
    note = {
        "version": VERSION,
        "axes": {name: _storable(name, labels) for name, labels in axes.items()},
        "subjects": {name: _storable(name, column) for name, column in table.items()},
    } | ({"positions": positions} if positions else {})
    shape, size = [len(labels) for labels in axes.values()], np.dtype(dtype).itemsize
    values = {"dtype": f"F{8 * size}", "shape": shape, "data_offsets": [0, size * math.prod(shape)]}
    text = json.dumps({"__metadata__": {KEY: json.dumps(note)}, "values": values}).encode()
    if len(text) > _MOST_HEADER_BYTES:
        raise UsageError("the labels take more than the 100 MB that safetensors allows. Use range() for long axes.")
    text += b" " * (-(8 + len(text)) % 64)
    return len(text).to_bytes(8, "little") + text


def write(
    path: _open.Path, values: _native.Values, axes: Mapping[str, Sequence[Any]], table: Table, positions: Places
) -> None:
    header, target = _header(values.dtype(), axes, table, positions), os.path.realpath(_arguments.absolute(path))
    draft = os.path.join(os.path.dirname(target), f".{uuid.uuid4().hex}.partial")
    try:
        with open(draft, "xb") as file:
            file.write(header)
        _native.copy_permissions(target, draft)
        values.write(draft, len(header))
        os.replace(draft, target)
    except OSError as error:
        cause = error.strerror or str(error).removeprefix(f"{draft}: cannot be written: ").partition(". ")[0]
        advice = "Check the folder, its permissions and its free space."
        raise StorageError(f"{target}: cannot be written: {cause}. {advice}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _refusal(path: str, why: str) -> ForebayError:
    error = FormatError(f"{path}: {why}")
    error.path = path
    return error


def read(given: _open.Path) -> tuple[Floats, Mapping[str, Sequence[Any]], Table, Places]:
    path = _arguments.absolute(given)
    if os.path.isdir(path):
        raise _refusal(path, "this is a folder. Open a file from Cohort.save(), or use cohort.compute on recordings.")
    tensors = _open.open(path, format="safetensors", rows=False, mode="mmap", labels=False, classes=False)
    with open(path, "rb") as file:
        metadata = json.loads(file.read(int.from_bytes(file.read(8), "little"))).get("__metadata__") or {}
    if KEY not in metadata:
        raise _refusal(path, "this is no saved cohort. Read it with fb.open, and give its values to Cohort().")
    try:
        note = json.loads(metadata[KEY])
        if note["version"] > VERSION:
            raise _refusal(path, f"this cohort has version {note['version']}, from a later Forebay. Upgrade Forebay.")
        axes = {name: own if isinstance(own, list) else range(*own["range"]) for name, own in note["axes"].items()}
        values, table = np.asarray(tensors[0]["values"]), dict(note["subjects"])
        positions = places(note.get("positions"))
        if values.shape != tuple(map(len, axes.values())):
            raise ValueError("they do not fit its shape")
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise _refusal(path, f"its labels are damaged ({error}). Restore the file from its source.") from error
    return values, axes, table, positions
