"""The loader for PyTorch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from . import _arrays, _loader
from ._dataset import Dataset
from ._errors import UsageError

__all__ = ["DataLoader"]


class DataLoader(_loader.DataLoader):
    """As `forebay.DataLoader`, but it yields tensors, without a copy.

    Args:
        seed: By default that of rank 0's `torch.manual_seed`. Under `torch.distributed` it is then broadcast, so every
            rank must make the loader, unless nothing in it is random.
        rank: By default that of `torch.distributed`.
        world_size: By default that of `torch.distributed`.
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
        persistent_workers: bool = True,
        **options: Any,
    ) -> None:
        distributed = dist.is_available() and dist.is_initialized()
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
            seed = seeds[0] or 0
        super().__init__(ds, batch_size, seed=seed, rank=rank, world_size=world_size, **options)

    def _convert(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: list(map(_tensor, v)) if isinstance(v, list) else _tensor(v) for name, v in fields.items()}


def _tensor(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.number | np.bool_):
        return value
    array = np.asarray(value)
    if array.dtype.isbuiltin != 1 and _arrays.is_extension(array.dtype.name):
        return torch.from_numpy(array.view(f"int{8 * array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
