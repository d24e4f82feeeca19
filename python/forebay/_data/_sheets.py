"""Looking at samples: a contact sheet, and the summary that a notebook shows."""

from __future__ import annotations

import base64
from html import escape
from typing import TYPE_CHECKING, Any

from .. import _native, audio
from .._common._errors import UsageError

if TYPE_CHECKING:
    from ._dataset import Dataset

_CELL = 160
_SHOWN = 4
_MOST_CHARACTERS = 60
_SOUNDS = ("audio", "spectrogram")
_LAYERS = ("mask", "boxes", "keypoints")


def spread(ds: Dataset, count: int) -> list[int]:
    """Up to `count` indices from all over `ds`."""
    count = min(count, len(ds))
    return [number * len(ds) // count for number in range(count)]


def main_field(ds: Dataset) -> str:
    name, field = max(
        ds.schema.items(), key=lambda item: (item[1].kind == "image", item[1].kind in _SOUNDS, len(item[1].shape))
    )
    if not field.shape:
        raise UsageError(f"no field has an axis to draw: {', '.join(ds.schema)}.")
    return name


def marks(ds: Dataset, image: str) -> list[str]:
    """The fields to draw over `image`, from the lowest up. Masks of floats or of depths have no classes to colour."""
    schema = ds.schema
    if schema[image].kind in _LAYERS:
        return []
    names = [name for kind in _LAYERS for name, own in schema.items() if own.kind == kind and "depth" not in name]
    names = [name for name in names if schema[name].kind != "mask" or "float" not in str(schema[name].dtype)]
    return [name for name in names if name.startswith(f"{image}_")] or names


def _as_picture(spectrogram: Any) -> Any:
    """Square, with low frequencies at the bottom. Powers are drawn as 80 decibels."""
    import numpy as np

    values = np.abs(spectrogram) if np.iscomplexobj(spectrogram) else np.nan_to_num(spectrogram)
    values = values.mean(0)[::-1]
    if values.min() >= 0:
        values = np.log10(np.maximum(values, max(values.max() * 1e-8, 1e-30)))
    rows, columns = (np.arange(_CELL) * size // _CELL for size in values.shape)
    return np.interp(values[rows][:, columns], (values.min(), values.max()), (0, 255)).astype(np.uint8)


def contact_sheet(ds: Dataset, field: str, indices: list[int], columns: int) -> bytes:
    """A PNG of `field`, with the masks, boxes and keypoints. A sound is drawn as its spectrogram."""
    if (kind := ds.schema[field].kind) in _SOUNDS:
        steps = [audio.Mono(), audio.Spectrogram(512, pad_mode="constant")] if kind == "audio" else []
        ds = ds.map(*steps, on=field).select(field).map(_as_picture, on=field, run="thread")
    return _native.contact_sheet(ds.select(field, *marks(ds, field))._native, indices, columns, _CELL)


def _cell(ds: Dataset, name: str, value: Any) -> str:
    if getattr(value, "size", 1) > 8:
        return f"{value.dtype} {value.shape}"
    value = value.tolist() if hasattr(value, "tolist") else value
    if name in ("label", "labels") and (classes := ds.classes):

        def named(number: Any) -> Any:
            return classes[number] if isinstance(number, int) and 0 <= number < len(classes) else number

        value = list(map(named, value)) if isinstance(value, list) else named(value)
    text = f"{len(value)} bytes" if isinstance(value, bytes) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."


def _row(tag: str, cells: list[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"


def html(ds: Dataset) -> str:
    """A row for each field, with its values in a few samples; and their images."""
    parts = [f"<p><b>forebay.Dataset</b> of {len(ds):,} samples</p>"]
    try:
        # A whole recording can be gigabytes.
        is_long = hasattr(ds, "recordings") and "start" not in ds.schema
        schema, indices = ds.schema, spread(ds, 0 if is_long else _SHOWN)
        rows = [_row("th", ["field", "kind", "type", "shape", *(f"sample {index}" for index in indices)])]
        try:
            samples = [ds._native.get(index, 0) for index in indices]
        except Exception as error:  # the schema is still worth showing
            samples, indices = [], []
            parts.append(f"<p>{escape(str(error))}</p>")
        for place, (name, own) in enumerate(schema.items()):
            form = ["", ""] if own.dtype is None else [own.dtype, own.shape]
            rows.append(_row("td", [name, own.kind, *form, *(_cell(ds, name, sample[place]) for sample in samples)]))
        parts.append(f"<table>{''.join(rows)}</table>")
        if indices and any(own.kind == "image" for own in schema.values()):
            sheet = base64.b64encode(contact_sheet(ds, main_field(ds), indices, _SHOWN)).decode()
            parts.append(f'<img alt="the images of these samples" src="data:image/png;base64,{sheet}">')
    except Exception as error:  # a notebook would print it as a traceback at every look
        parts.append(f"<p>{escape(str(error))}</p>")
    # Notebooks would take the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
