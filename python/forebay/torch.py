"""The loader for PyTorch."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, SupportsIndex

import numpy as np
import torch
import torch.distributed as dist

from . import _native
from ._common import _arrays
from ._common._errors import UsageError, warn
from ._data._dataset import Dataset
from ._loading import _loader, _transport

__all__ = ["DataLoader"]

# How many loaders of each length have joined a process group that began after they were made.
_joined = Counter[int]()


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


class _Epochs:
    """Stands where scripts and Lightning look for a `DistributedSampler`."""

    def __init__(self, loader: DataLoader) -> None:
        self.set_epoch = loader.set_epoch


class DataLoader(_loader.DataLoader):
    """As `forebay.DataLoader`, but it yields tensors, without a copy.

    Args:
        seed: By default that of rank 0's `torch.manual_seed`. Under `torch.distributed` it is then broadcast, so every
            rank must make the loader, unless nothing in it is random.
        rank: By default that of `torch.distributed`, also if that is initialised after the loader is made.
        world_size: Likewise.
        device: Where the tensors are to be. For a GPU they are copied on a side stream, ahead of need.
        pin_memory: Whether batches are made in pinned memory. By default they are if `device` is a GPU.
        persistent_workers: Has no effect: the threads always last as long as the loader.
        options: Those of `forebay.DataLoader`. `collate_fn` gets the samples as `ds[i]` gives them.
    """

    def __init__(
        self,
        ds: Dataset,
        batch_size: int = 1,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
        pin_memory: bool | None = None,
        persistent_workers: bool = True,
        **options: Any,
    ) -> None:
        self._gpu: tuple[_transport.Cuda, _transport.Pinned] | None = None
        self._follows_seed = self._has_whole_length = False
        distributed = _is_distributed()
        self._follows_group = not distributed and rank is None and world_size is None
        if world_size is None:
            world_size = dist.get_world_size() if distributed else 1
        if rank is None:
            if world_size > 1 and not distributed:
                raise UsageError("torch.distributed is not initialised, so world_size= needs rank= too.")
            rank = dist.get_rank() if world_size > 1 else 0
        if seed is None:
            draws = options.get("shuffle") or options.get("weights") is not None or options.get("on_error") == "skip"
            seeds = [torch.initial_seed() if draws or (isinstance(ds, Dataset) and ds._native.is_random()) else None]
            if seeds[0] is not None and distributed and world_size > 1:
                dist.broadcast_object_list(seeds, src=0)
            seed, self._follows_seed = seeds[0] or 0, seeds[0] is not None
        super().__init__(ds, batch_size, seed=seed, rank=rank, world_size=world_size, **options)
        self._device = None if device is None else torch.device(device)
        self._pins = self._is_for_gpu if pin_memory is None else bool(pin_memory)
        if self._is_for_gpu and not torch.cuda.is_available():
            raise UsageError(f"device={device!r} needs a GPU, and PyTorch finds none. Leave out device=.")
        if self._pins and not torch.cuda.is_available():
            warn("pin_memory=True has no effect, since PyTorch finds no GPU.")
            self._pins = False

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_gpu": None}

    @property
    def _is_for_gpu(self) -> bool:
        return self._device is not None and self._device.type == "cuda"

    @property
    def sampler(self) -> Any:
        """The sampler that was given, or else something whose `set_epoch` is the loader's."""
        return _Epochs(self) if self._sampler is None else self._sampler

    def _engine(self) -> _native.Loader:
        if self._follows_group and _is_distributed():
            self._follows_group, self._gpu = False, None
            seed = self._arguments["seed"]
            if self._follows_seed and dist.get_world_size() > 1:
                # Through the store, since a broadcast would hang a loader that only rank 0 uses.
                _joined[length := len(self.dataset)] += 1
                store, key = dist.distributed_c10d._get_default_store(), f"forebay/seed/{length}/{_joined[length]}"
                if dist.get_rank() == 0:
                    store.set(key, str(seed))
                seed = int(store.get(key))
            self._remake(seed=seed, rank=dist.get_rank(), world_size=dist.get_world_size())
        return self._native

    def __len__(self) -> int:
        return self._batch_count(whole=self._has_whole_length)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        # Lightning subtracts the batches that are done by itself, and takes this length for all later epochs.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        self._has_whole_length = caller.partition(".")[0] in ("lightning", "pytorch_lightning")

    def _transport(self) -> tuple[_transport.Cuda, _transport.Pinned]:
        if self._gpu is None:
            cuda = _transport.Cuda(self._device if self._is_for_gpu else None)
            self._gpu = cuda, _transport.Pinned(self._native, cuda)
        return self._gpu

    def _epoch(self, indices: Iterator[SupportsIndex] | None, *, preview: bool) -> Iterator[Any]:
        if not self._is_for_gpu:
            return super()._epoch(indices, preview=preview)
        return _transport.Ahead(self._engine().batches(indices, preview), self._finish, self._transport()[0])

    def _finish(self, fields: dict[str, Any]) -> Any:
        batch = super()._finish(fields)
        if self._pins:
            stacked = {name: own for name, own in fields.items() if name not in self._arguments["padded"]}
            batch = self._transport()[1].take(stacked, batch, min(self.batch_size, len(self.dataset)))
        if self._device is None or self._is_for_gpu:
            return batch
        return _transport.each_tensor(lambda tensor: tensor.to(self._device), batch)

    def _convert(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: list(map(_tensor, v)) if isinstance(v, list) else _tensor(v) for name, v in fields.items()}


def _tensor(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.number | np.bool_):
        return value
    array = np.asarray(value)
    if array.dtype.isbuiltin != 1 and _arrays.is_extension(array.dtype.name):
        return torch.from_numpy(array.view(f"int{8 * array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
