"""The loader for PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import GenericAlias
from typing import Any, Literal

import torch
from torch.utils import data

from ._common import _arguments
from ._common._errors import SampleError, UsageError
from ._data._dataset import Dataset
from ._loading import _mixing, _workers
from ._loading._padding import Pad
from ._torch import _braindecode, _ranks, _samplers
from ._torch._core import Attributes, Core
from ._torch._engine import Collate, Engine

__all__ = ["DataLoader", "braindecode"]


def braindecode(windows: Dataset, target: str = "label") -> _braindecode.Windows:
    """`windows` as a dataset for braindecode's `EEGClassifier` and `EEGRegressor`, with the field `target` as `y`."""
    return _braindecode.Windows(windows, target)


def _forebays(dataset: Any) -> Dataset | None:
    """The first of Forebay's datasets, if it is made of nothing else."""
    if type(dataset) is data.ConcatDataset:
        parts = list(map(_forebays, dataset.datasets))
        return None if None in parts else parts[0]
    return (
        _forebays(dataset.dataset)
        if type(dataset) is data.Subset
        else dataset
        if isinstance(dataset, Dataset)
        else None
    )


class _Iterator:
    def __init__(self, batches: Iterator[Any], length: Callable[[], int]) -> None:
        self._batches, self._length = batches, length

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return self._length()


class DataLoader(data.DataLoader[Any]):
    """PyTorch's `DataLoader`, for Forebay's datasets and for any other.

    Forebay's datasets, `ImageFolder` and `TensorDataset` run on the native engine, and Python code in worker processes.
    The batches do not depend on the number of workers, nor on a resume. `explain()` says what runs where.

    The arguments up to `in_order` are PyTorch's, and the others those of `forebay.DataLoader`.

    Args:
        num_workers: By default this rank's share of the cores; for an `IterableDataset`, 0.
        pin_memory: By default whether `device` is a GPU.
        in_order: Has no effect: batches always come in order.
        seed: By default drawn from `generator` or PyTorch's own, and shared by rank 0 when the loader is first used.
        rank: For one of Forebay's datasets, by default that of `torch.distributed`, also if that is initialised later.
        world_size: Likewise.
        group: The process group over which the data is sharded, where other ranks share the model.
        device: Where the tensors are to be. For a GPU they are copied on a side stream, ahead of need.
    """

    # As for PyTorch's, which annotations write as `DataLoader[Tensor]`.
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | Literal["blocks", "shards"] | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool | None = None,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        device: torch.device | str | int | None = None,
        memory: int | str | None = None,
        collate: Mapping[str, str | Pad] | None = None,
        batch_steps: Sequence[Any] | None = None,
        weights: Any = None,
        even: bool = True,
        on_error: str = "raise",
        error_budget: int | None = None,
    ) -> None:
        is_stream, is_sampled = (
            isinstance(dataset, data.IterableDataset),
            sampler is not None or batch_sampler is not None,
        )
        if is_sampled and (shuffle or weights is not None):
            raise UsageError("a sampler decides the order by itself. Leave out shuffle= and weights=.")
        if is_stream and (weights is not None or on_error != "raise"):
            raise UsageError(
                "an IterableDataset has no indices to draw or to substitute. Leave out weights= and on_error=."
            )
        batch_size = None if batch_size is None else _arguments.count("batch_size", batch_size, 1)
        # Frameworks that rebuild a loader look for its arguments among its attributes.
        self.seed, self.rank, self.world_size, self.group, self.memory = seed, rank, world_size, group, memory
        self.collate, self.weights, self.even, self.on_error = collate, weights, even, on_error
        self.device, self.error_budget = None if device is None else torch.device(device), error_budget
        self.batch_steps = _mixing.steps(batch_steps, _forebays(dataset) or dataset)
        options = {name: own for name, own in vars(self).items() if not name.startswith("_")}
        size = batch_size if batch_sampler is None else getattr(batch_sampler, "batch_size", None) or 1
        self._core = Core(
            dataset, options | {"batch_size": size, "shuffle": shuffle, "drop_last": bool(drop_last)}, generator
        )
        if (
            collate_fn is None
            and (batch_size is not None or batch_sampler is not None)
            and (own := _forebays(dataset)) is not None
        ):
            collate_fn = Collate(collate, own, self.batch_steps)
        order = None if is_sampled or is_stream else _samplers.of(self._core)
        super().__init__(
            dataset,
            batch_size,
            bool(shuffle) if is_stream and shuffle is not None else None,
            sampler if order is None else order,
            batch_sampler,
            collate_fn=collate_fn,
            drop_last=bool(drop_last),
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            generator=generator,
        )
        self.pin_memory = bool(self.device and self.device.type == "cuda" if pin_memory is None else pin_memory)
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor
        self.multiprocessing_context, self.pin_memory_device, self.in_order = (
            multiprocessing_context,
            pin_memory_device,
            in_order,
        )
        vars(self)["persistent_workers"] = bool(persistent_workers)
        if batch_sampler is None and batch_size is not None and self._core.shards and not is_stream:
            vars(self)["batch_sampler"] = batches = _samplers.Batches(self.sampler, batch_size, self.drop_last)
            batches.core = self._core
        self._own: tuple[Any, Any] = order, self.batch_sampler if batch_sampler is None else None
        self._is_resuming = self._was_iterated = False
        self._engine()

    @property
    def num_workers(self) -> int:
        """As given, or else the processes that Python code would get."""
        given: int | None = vars(self).get("num_workers")
        if given is not None:
            return given
        has_none = isinstance(self.dataset, data.IterableDataset) or _workers.obstacle(_workers.Launch(), self.dataset)
        return 0 if has_none else _workers.default_count()

    @num_workers.setter
    def num_workers(self, count: int | None) -> None:
        vars(self)["num_workers"] = None if count is None else _arguments.count("num_workers", count)

    def _engine(self, purpose: str | None = None) -> Engine:
        """With a `purpose`, batches are about to be made."""
        order, batches = self._own
        is_batched = self.batch_sampler is not batches
        sampler = self.batch_sampler if is_batched else self.sampler if batches is None else batches.sampler
        sampler = None if sampler is order or isinstance(self.dataset, data.IterableDataset) else sampler
        launch = _workers.Launch(
            self.multiprocessing_context, self.worker_init_fn, self.timeout, self.persistent_workers, self.dataset
        )
        workers = vars(self)["num_workers"], self.prefetch_factor, self.pin_memory, launch
        if purpose is not None:
            self._core.agree(purpose)
        return self._core.refresh(
            Attributes(sampler, is_batched, self.collate_fn, *workers), looks_again=purpose is not None
        )

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """The batches of the next epoch, which is claimed when the first of them is delivered."""
        if isinstance(self._core.dataset, data.IterDataPipe):
            return super().__iter__()
        engine, self._is_resuming, self._was_iterated = self._engine("epochs"), False, True
        self._core.compare_samplers()
        done = len(self) - engine._batch_count(whole=False) if engine._native.upcoming()[1] and self._is_sized() else 0
        return _Iterator(engine._epoch(preview=False), lambda: engine._batch_count(whole=True) - done)

    def _is_sized(self) -> bool:
        sampling = self._core.engine._sampling
        return hasattr(self.dataset if sampling is None else sampling.sampler, "__len__")

    def __len__(self) -> int:
        """The batches of an epoch. From `load_state_dict` until the next `iter()`, those that are left."""
        engine = self._engine()
        # A script sizes its schedule by a loader that Accelerate has yet to shard.
        if (
            _ranks.is_under_accelerate()
            and not self._was_iterated
            and not self._is_resuming
            and self._own[0] is not None
        ):
            return len(self._own[0] if self.batch_sampler is None else self.batch_sampler)  # type: ignore[arg-type]
        return engine._batch_count(whole=not self._is_resuming)

    def __bool__(self) -> bool:
        return not self._is_sized() or isinstance(self.dataset, Dataset) or len(self) > 0

    @property
    def errors(self) -> list[SampleError]:
        """Why each sample that this rank skipped is bad, by index."""
        return self._core.engine.errors

    def peek(self) -> Any:
        """The batch that comes next, without claiming an epoch."""
        return self._engine("looks").peek()

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next, here and in a sampler that has `set_epoch`. A restored position in it is kept."""
        self._engine().set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is: small, and safe for JSON."""
        self._core.agree("looks")
        return self._engine().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from `state`, and with its seed unless `seed=` was given."""
        self._core.adopt(state)
        self._engine().load_state_dict(state)
        self._is_resuming = True

    def stats(self) -> dict[str, Any]:
        """How long the loop has waited, on which stage, and what to change."""
        return self._core.engine.stats()

    def explain(self) -> str:
        """What runs where and why, and what would be faster."""
        return self._engine().explain()
