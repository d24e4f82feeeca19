"""Forebay's loader with tensors in its batches, and their way to a device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from .._common import _arrays
from .._common._errors import ShapeError, UsageError, warn
from .._common._steps import Step
from .._data import _open
from .._data._dataset import Dataset
from .._loading import _calling, _loader, _transport
from .._loading._calling import Fields
from .._loading._padding import Pad


def tensor(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.number | np.bool_):
        return value
    array = np.asarray(value)
    if array.dtype.isbuiltin != 1 and _arrays.is_extension(array.dtype.name):
        return torch.from_numpy(array.view(f"int{8 * array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def _is_of_arrays(value: Any) -> bool:
    """Whether it is a list, tuple or dict of arrays, such as several views of an image."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return len(items) > 0 and all(isinstance(own, np.ndarray | torch.Tensor) or _is_of_arrays(own) for own in items)


def _column(name: str, column: Any, is_listed: bool) -> Any:
    if not isinstance(column, list):
        return tensor(column)
    if is_listed or not any(map(_is_of_arrays, column)):
        return list(map(tensor, column))
    try:
        return default_collate(column)
    except (RuntimeError, TypeError, KeyError) as error:
        raise ShapeError(f"{name!r} cannot be stacked: {error}. Pass collate={{{name!r}: 'list'}}.") from None


def tensors(fields: Fields, listed: Sequence[str]) -> Fields:
    return {name: _column(name, column, name in listed) for name, column in fields.items()}


class Collate:
    """The `collate_fn` of a loader over one of Forebay's datasets. It joins samples as the engine does."""

    def __init__(self, collate: Mapping[str, str | Pad] | None, ds: Dataset, batch_steps: list[Step]) -> None:
        self._collate, self._ds, self._batch_steps = collate, ds, batch_steps

    def __call__(self, samples: Sequence[Any]) -> Any:
        if isinstance(samples, Collated):
            return samples.batch
        rows = list(samples)
        if is_tuple := not isinstance(rows[0], Mapping):
            names = [*(self._ds._layout or ()), *map(str, range(len(rows[0])))]
            rows = [dict(zip(names, row, strict=False)) for row in rows]
        ds = _open.from_arrays(row=np.arange(len(rows))).map(lambda sample: rows[sample["row"]], run="thread")
        listed = {name: "list" for name in self._ds._native.object_fields()[0] if name in rows[0]}
        options: dict[str, Any] = {"collate": listed | dict(self._collate or {}), "batch_steps": self._batch_steps}
        seed = int(torch.randint(2**62, ())) if self._batch_steps else 0
        return Engine(ds.tuples() if is_tuple else ds, len(rows), seed=seed, num_workers=0, **options).peek()


class Collated(Sequence[Any]):
    """Samples that the engine has joined already."""

    def __init__(self, batch: Any, count: int) -> None:
        self.batch, self._count = batch, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        if isinstance(self.batch, tuple):
            return tuple(column[row] for column in self.batch)
        return {name: column[row] for name, column in self.batch.items()}


class Engine(_loader.DataLoader):
    """
    Attributes:
        stands_for: The class of PyTorch's that the dataset was made from. A batch is then a list, as it would be there.
    """

    device: torch.device | None = None
    pins = False
    stands_for: str | None = None
    _gpu: tuple[_transport.Cuda, _transport.Pinned] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_gpu": None}

    def _data_id(self) -> str | None:
        return None if self.stands_for else super()._data_id()

    @property
    def _is_for_gpu(self) -> bool:
        return self.device is not None and self.device.type == "cuda"

    def _transport(self) -> tuple[_transport.Cuda, _transport.Pinned]:
        if self._gpu is None:
            cuda = _transport.Cuda(self.device if self._is_for_gpu else None)
            self._gpu = cuda, _transport.Pinned(self._native, cuda)
        return self._gpu

    def _epoch(self, *, preview: bool) -> Iterator[Any]:
        # Not before now, since a process that has asked CUDA anything can no longer fork its ranks.
        if (self._is_for_gpu or self.pins) and not torch.cuda.is_available():
            if self._is_for_gpu:
                raise UsageError(f"device={str(self.device)!r} needs a GPU, and PyTorch finds none. Leave out device=.")
            warn("pin_memory=True has no effect, since PyTorch finds no GPU.")
            self.pins = False
        if not self._is_for_gpu:
            return super()._epoch(preview=preview)
        return _transport.Ahead(self._batches(preview=preview), self._finish, self._transport()[0])

    def _convert(self, fields: Fields) -> Fields:
        return tensors(fields, self._arguments["listed"])

    def _assemble(self, fields: Fields) -> tuple[Any, Fields]:
        """The batch, and those of its fields that the engine could make in pinned memory."""
        batch = super()._finish(fields)
        stacked = {name: own for name, own in fields.items() if name not in self._arguments["padded"]}
        return list(batch) if self.stands_for else batch, {} if _calling.functions(self._dataset) else stacked

    def _finish(self, fields: Fields) -> Any:
        batch, stacked = self._assemble(fields)
        if self.pins:
            batch = self._transport()[1].take(stacked, batch, min(self.batch_size, len(self.dataset)))
        if self.device is None or self._is_for_gpu:
            return batch
        return _transport.each_tensor(lambda own: own.to(self.device), batch)

    def explain(self) -> str:
        lead = f"dataset: {self.stands_for}, on the native engine\n" if self.stands_for else ""
        return lead + super().explain()
