"""PyTorch's common datasets as Forebay's, where that gives the same batches."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import data

from .. import _native
from .._common._errors import ForebayError
from .._data import _open, _torchvision
from .._data._dataset import Dataset


class Unfit(Exception):
    """Says why a dataset runs as it is."""


@dataclass
class Translation:
    """Equal to another if it makes the same dataset.

    Attributes:
        is_forebays: Whether its samples are those of Forebay's datasets. Otherwise a batch is a list of tensors.
    """

    signature: Any
    make: Callable[[], Dataset] = field(compare=False)
    is_forebays: bool


def _recode(path: str) -> bytes:
    """For a file that Pillow reads in another way than the engine, or not at all."""
    sys.modules["torchvision.datasets.folder"].pil_loader(path).save(file := io.BytesIO(), "PPM")
    return file.getvalue()


def _steps(ds: Dataset) -> list[Any]:
    return [*_steps(ds._recipe[1][0]), ds._recipe[1][1]] if ds._recipe[0] is Dataset._map else []


def _images(samples: list[tuple[Any, int]], steps: list[Any]) -> Dataset:
    own, recoded = _native.image_files([(os.fspath(path), label) for path, label in samples], _recode)
    for step in steps:
        own, recoded = (ds.map_step(step._build(), None) for ds in (own, recoded))
    return Dataset(own.or_else(recoded), (_images, (samples, steps)), ("image", "label"))


def _image_folder(folder: Any) -> Translation:
    import torchvision

    loaders = torchvision.datasets.folder.default_loader, torchvision.datasets.folder.pil_loader
    if folder.loader not in loaders or torchvision.get_image_backend() != "PIL":
        raise Unfit("it has a loader of its own")
    if folder.target_transform is not None:
        raise Unfit("it has a target_transform")
    if isinstance(mapped := _torchvision.apply_natively(_images([], []), folder.transform), str):
        raise Unfit(mapped)
    samples, steps = list(folder.samples), _steps(mapped)
    if any(type(label) is not int for _, label in samples):
        raise Unfit("its labels are not all integers")
    return Translation((samples, repr(steps)), partial(_images, samples, steps), False)


def _of_tensors(tensors: tuple[Any, ...]) -> Dataset:
    return _open.from_arrays(**{str(number): own for number, own in enumerate(tensors)}).tuples()


def _same(ds: Dataset) -> Dataset:
    return ds


def _taken(whole: Translation, indices: Any) -> Dataset:
    return whole.make().take(indices)


def _joined(parts: list[Translation]) -> Dataset:
    return _open.concat(part.make() for part in parts)


def translate(dataset: Any) -> Translation:
    """Only for exactly these classes: a subclass may do anything."""
    kind, folders = type(dataset), sys.modules.get("torchvision.datasets.folder")
    if isinstance(dataset, Dataset):
        return Translation(dataset, partial(_same, dataset), True)
    if folders is not None and kind is folders.ImageFolder:
        return _image_folder(dataset)
    if kind is data.TensorDataset:
        tensors = dataset.tensors
        if not all(type(own) is torch.Tensor and own.is_cpu and own.layout == torch.strided for own in tensors):
            raise Unfit("its tensors are not all plain ones on the CPU")
        if any(own.requires_grad or own.is_conj() or own.is_neg() for own in tensors):
            raise Unfit("a tensor of it requires a gradient, or is a conjugate view")
        signature = [(own.data_ptr(), own.shape, own.stride(), own.dtype) for own in tensors]
        return Translation(signature, partial(_of_tensors, tensors), False)
    if kind is data.Subset:
        whole, indices = translate(dataset.dataset), np.asarray(dataset.indices).copy()
        if indices.ndim != 1 or indices.dtype.kind not in "iu":
            raise Unfit("its indices are no integers")
        return Translation(
            (whole, indices.astype(np.int64).tobytes()), partial(_taken, whole, indices), whole.is_forebays
        )
    if kind is data.ConcatDataset:
        parts = list(map(translate, dataset.datasets))
        if len({part.is_forebays for part in parts}) > 1:
            raise Unfit("it joins Forebay's datasets with others")
        return Translation(parts, partial(_joined, parts), parts[0].is_forebays)
    raise Unfit(f"{kind.__name__} has no native counterpart")


def make(translation: Translation) -> Dataset:
    try:
        return translation.make()
    except (ForebayError, IndexError, TypeError) as error:
        raise Unfit(str(error).rstrip(".")) from error
