"""Frames and dicts as JSON, which the engine reads like any table. No library of frames is imported."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from .._common._errors import UsageError


def is_frame(value: object) -> bool:
    """Whether it has named columns, as the frames of pandas, Polars and Arrow do."""
    return hasattr(value, "columns")


def _columns(frame: Any) -> list[tuple[Any, Any]]:
    if hasattr(frame, "to_pydict"):
        return [(name, own.to_pylist()) for name, own in zip(frame.column_names, frame.columns, strict=True)]
    if not hasattr(frame, "index"):
        return [(own.name, own.to_list()) for own in frame.get_columns()]
    # An index of integers without a name only numbers the rows.
    if frame.index.dtype.kind not in "iu" or frame.index.name is not None:
        has_it = frame.index.name in frame.columns
        frame = frame if has_it else frame.reset_index(names=[name or "" for name in frame.index.names])
    return [(name, own.astype(object).where(own.notna(), None).tolist()) for name, own in frame.items()]


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    for method in ("isoformat", "tolist", "to_list", "to_pylist", "__float__"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise UsageError(f"a table cannot hold {type(value).__name__}. Use numbers, text, or lists of those.")


def to_json(table: Any) -> str:
    """A frame, a series, a dict of columns, a dict from names to labels, or a list of labels."""
    if hasattr(table, "to_frame"):
        table = table.to_frame(table.name or "label")
    if is_frame(table):
        columns = _columns(table)
        rows = list(zip(*(cells for _, cells in columns), strict=True))
        table = {"columns": [str(name) for name, _ in columns], "data": rows}
    elif isinstance(table, Mapping):
        table = {os.fsdecode(key) if isinstance(key, bytes) else str(key): own for key, own in table.items()}
    return json.dumps(table, default=_plain)
