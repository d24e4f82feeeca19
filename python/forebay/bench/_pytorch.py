"""The baseline: the dataset class that one would write for PyTorch's own DataLoader. It imports PyTorch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from .. import vision
from .._common._errors import ForebayError
from .._data._dataset import Dataset
from ..vision import _options
from ._measure import Plan, Run, load, sketch
from ._pipeline import apply
from ._work import Setting, Store, Work

_Read = Callable[[int], dict[str, Any]]


class Samples(torch.utils.data.Dataset[Any]):
    def __init__(self, read: Callable[[Any], Any], length: int) -> None:
        self._read, self._length = read, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._read(index)


def loader(samples: Samples, workers: int, **options: Any) -> Iterable[Any]:
    tuned = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    settings: dict[str, Any] = tuned | options
    return torch.utils.data.DataLoader(samples, num_workers=workers, **settings)


def _portable(value: Any) -> Any:
    """Types that NumPy or PyTorch lacks travel as their bytes."""
    if isinstance(value, torch.Tensor):
        return value.detach().contiguous().reshape(-1).view(torch.uint8)
    if isinstance(value, np.ndarray | np.generic):
        return torch.from_numpy(np.require(np.asarray(value), requirements=["C", "W"]).reshape(-1).view(np.uint8))
    return float("nan") if value is None else value


def _twin(step: Any) -> Any:
    """torchvision's own step."""
    from torchvision.transforms import v2

    if isinstance(step, vision.ToTensor):
        return v2.Compose([v2.PILToTensor(), v2.ToDtype(getattr(torch, str(step.dtype)), scale=True)])
    options = {name: own for name, own in vars(step).items() if not name.startswith("mask_")}
    if "transforms" in options:
        options["transforms"] = list(map(_twin, options["transforms"]))
    if "interpolation" in options:
        options["interpolation"] = v2.InterpolationMode(_options.interpolation(options["interpolation"]))
    return getattr(v2, type(step).__name__)(**options)


def _usual(reader: str, ds: Dataset, work: Work) -> tuple[str, Callable[[int], Any]]:
    """The field that the usual library reads, and how."""
    paths = [ds._native.path(index) or "" for index in range(len(ds))]
    if reader == "Pillow and torchvision":
        from PIL import Image

        return "image", lambda index: Image.open(paths[index]).convert("RGB")
    if reader == "a NumPy memmap":
        rows = np.load(paths[0], mmap_mode="r")
        return "data", lambda index: rows[work.part[index]]
    if reader == "torch.load":
        return "data", lambda index: torch.load(paths[index], weights_only=True, map_location="cpu")
    return "data", lambda index: np.load(paths[index])


def _reading(reader: str | None, work: Work, store: Store) -> _Read:
    stored, links = work.stored(store, None), work.links(store, cache=False)
    if reader is None:
        return apply(stored, links).__getitem__
    field, read = _usual(reader, stored, work)
    steps = [_twin(link.step) for link in links if link.step is not None]
    others = {name: stored.array(name) for name in apply(stored, links).schema if name != field}

    def sample(index: int) -> dict[str, Any]:
        value = read(index)
        for step in steps:
            value = step(value)
        values = value if isinstance(value, torch.Tensor) else np.asarray(value)
        return {field: values} | {name: column[index] for name, column in others.items()}

    return sample


def _check(reader: str, work: Work, store: Store) -> None:
    """Its random draws are its own, so the stored values are compared, and the size of what the steps make."""
    stored = work.stored(store, None)
    (field, read), some = _usual(reader, stored, work), range(min(4, len(stored)))
    ours = [stored[index][field] for index in some]
    theirs = [_portable(own if field == "data" else np.asarray(own)).numpy() for own in map(read, some)]
    moments: list[Any] = [sketch(own)["moments"] for own in (theirs, [_portable(own).numpy() for own in ours])]
    made, expected = _reading(reader, work, store)(0)[field], apply(stored, work.links(store, False))[0][field]
    if not np.allclose(moments[0], moments[1], atol=1) or (
        work.probe.stacks and _portable(made).nbytes != expected.nbytes
    ):
        raise ForebayError(f"{reader} delivered other data than Forebay")


def _lists(samples: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def run(work: Work, store: Store, setting: Setting, reader: str | None) -> Run:
    length, size = len(work.part), work.probe.batch_size

    def batches() -> Iterator[list[int]]:
        """Epoch after epoch without a restart, which would weigh more on a small part than on the whole."""
        for epoch in itertools.count():
            order = np.random.default_rng(epoch).permutation(length).tolist()
            yield from (order[start : start + size] for start in range(0, length, size))

    def make() -> Iterable[Any]:
        read = _reading(reader, work, store)
        samples = Samples(lambda index: {name: _portable(own) for name, own in read(index).items()}, length)
        is_plain = work.probe.stacks and all(
            own.kind not in ("json", "object") for own in work.stored(store, None).schema.values()
        )
        return loader(samples, setting.workers, batch_sampler=batches(), collate_fn=None if is_plain else _lists)

    # Its workers deliver together, so whole turns of them are timed.
    turn = max(1, setting.workers)
    result = load(make, Plan(turn, 2 * turn, work.seconds, work.step, warm_up_seconds=work.seconds))
    if reader is not None:
        _check(reader, work, store)
    return result
