"""The baseline: the dataset class that one would write for PyTorch's own DataLoader."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from .._dataset import Dataset

_Read = Callable[[int], dict[str, Any]]


class _Samples(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(self, read: _Read, length: int) -> None:
        self._read, self._length = read, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: _portable(value) for name, value in self._read(index).items()}


def _portable(value: Any) -> Any:
    """Types that NumPy or PyTorch lacks travel as their bytes."""
    if isinstance(value, torch.Tensor):
        return value.detach().contiguous().reshape(-1).view(torch.uint8)
    if isinstance(value, np.ndarray | np.generic):
        return torch.from_numpy(np.require(np.asarray(value), requirements=["C", "W"]).reshape(-1).view(np.uint8))
    return value


def _usual_reader(ds: Dataset, name: str, crop: int | None, options: Mapping[str, Any]) -> tuple[str, _Read] | None:
    """The format's usual library, where it is installed and the same work can be said in a line."""
    files = (ds._native.summary() or ("", 0))[1]
    if set(options) - {"mode", "format", "classes", "labels"}:
        return None

    def path(index: int) -> str:
        return ds._native.path(index) or ""

    if name == "folder" and importlib.util.find_spec("torchvision"):
        from PIL import Image
        from torchvision import transforms

        cut = [] if crop is None else [transforms.RandomResizedCrop(crop), transforms.RandomHorizontalFlip()]
        steps = transforms.Compose([*cut, transforms.PILToTensor()])
        return "Pillow and torchvision", lambda index: {"image": steps(Image.open(path(index)).convert("RGB"))}
    if name == "npy" and "data" in ds.schema and files == len(ds) > 1:
        return "numpy.load", lambda index: {"data": np.load(path(index))}
    if name == "npy" and list(ds.schema) == ["data"] and files == 1:
        rows = np.load(path(0), mmap_mode="r")
        return "a NumPy memmap", lambda index: {"data": rows[index]}
    if name == "pt" and "data" in ds.schema and files == len(ds) > 1:
        return "torch.load", lambda index: {"data": torch.load(path(index), weights_only=True, map_location="cpu")}
    return None


def _lists(samples: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def baseline(
    ds: Dataset, name: str, crop: int | None, options: Mapping[str, Any], batch_size: int, *, stack: bool
) -> tuple[str, Callable[[int], Iterable[Mapping[str, Any]]]]:
    """What the baseline reads with, and a function from a number of workers to its loader."""
    reader, read = _usual_reader(ds, name, crop, options) or ("Forebay's ds[i]", ds.__getitem__)

    def loader(workers: int) -> Iterable[Mapping[str, Any]]:
        return torch.utils.data.DataLoader(
            _Samples(read, len(ds)),
            batch_size,
            shuffle=True,
            num_workers=workers,
            collate_fn=None if stack else _lists,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers else None,
        )

    return reader, loader
