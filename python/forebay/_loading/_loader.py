"""`DataLoader`: batches of NumPy arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, Literal, SupportsIndex

from .. import _native
from .._common import _arguments
from .._common._errors import SampleError, UsageError
from .._data._dataset import Dataset
from . import _state


class DataLoader:
    """Batches of a dataset, made by threads.

    A step's samples and random draws, joined over the ranks, depend only on the samples, steps, weights, seed, epoch
    and global batch size: not on the format, mode, threads or world size. A batch is the caller's own, is writable,
    and never changes while it is held.

    Args:
        ds: The dataset.
        batch_size: The samples in one batch of this rank.
        shuffle: True makes each epoch a uniform permutation of the whole dataset. "blocks" shuffles storage blocks,
            and then samples within a window of them, for compressed or slow storage; that order depends on the files.
        seed: Decides every order and random draw.
        drop_last: Whether a last step that is not full is left out.
        num_workers: The threads. `None` takes this rank's share of the cores, and more while reads are slow; 0 works
            on the caller's thread.
        prefetch_factor: The batches that are fetched ahead, over all threads.
        memory: Bounds what is fetched ahead and cached, as in "1GB". One batch is always allowed.
        collate: For fields whose shapes differ: "pad" pads with zeros and adds `<field>_length`; "list" gives a list.
        collate_fn: Makes the batch from the list of samples, on the caller's thread.
        sampler: Yields this rank's indices, which are not sharded again.
        weights: One for each sample, to draw `len(ds)` samples by, with replacement.
        rank: This process's number among `world_size`.
        world_size: The number of processes that share each step.
        even: Whether samples are repeated where the last step has fewer than there are ranks.
        on_error: "skip" puts a substitute in a bad sample's place, warns, and lists it in `errors`.
        error_budget: The most bad samples to skip. By default a tenth of all or 100, whichever is more, and at most
            half.
    """

    __module__ = "forebay"

    def __init__(
        self,
        ds: Dataset,
        batch_size: int = 1,
        *,
        shuffle: bool | Literal["blocks"] = False,
        seed: int = 0,
        drop_last: bool = False,
        num_workers: int | None = None,
        prefetch_factor: int | None = None,
        memory: int | str | None = None,
        collate: Mapping[str, str] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        sampler: Iterable[SupportsIndex] | None = None,
        weights: Any = None,
        rank: int = 0,
        world_size: int = 1,
        even: bool = True,
        on_error: str = "raise",
        error_budget: int | None = None,
    ) -> None:
        from .._common import _arrays

        if not isinstance(ds, Dataset):
            raise TypeError(f"{type(ds).__name__} is not a Forebay dataset. Make one with open() or from_arrays().")
        if shuffle not in (True, False, None, "blocks"):
            raise UsageError(f'shuffle={shuffle!r} is unknown. Use True, False or "blocks".')
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error={on_error!r} is unknown. Use "raise" or "skip".')
        if sampler is not None and (shuffle or weights is not None):
            raise UsageError("a sampler decides the order by itself. Leave out shuffle= and weights=.")
        collate = {} if collate is None else collate
        if not isinstance(collate, Mapping) or not set(collate.values()) <= {"pad", "list"}:
            raise UsageError('collate= must map field names to "pad" or "list".')
        if collate and collate_fn is not None:
            raise UsageError("collate_fn makes the whole batch by itself. Leave out collate=.")

        def optional(name: str, value: int | None, least: int = 0) -> int | None:
            return None if value is None else _arguments.count(name, value, least)

        self._dataset, self._sampler, self._collate_fn = ds, sampler, collate_fn
        self._arguments: dict[str, Any] = {
            "batch_size": _arguments.count("batch_size", batch_size, 1),
            "shuffle": bool(shuffle),
            "shuffle_blocks": shuffle == "blocks",
            "is_sampled": sampler is not None,
            "seed": _arguments.seed(seed),
            "drop_last": bool(drop_last),
            "num_workers": optional("num_workers", num_workers),
            "prefetch_factor": optional("prefetch_factor", prefetch_factor, 1),
            "memory": None if memory is None else _arguments.byte_size("memory", memory),
            "padded": [name for name, how in collate.items() if how == "pad"],
            "listed": [name for name, how in collate.items() if how == "list"],
            "all_listed": collate_fn is not None,
            "weights": None if weights is None else _arrays.weights(weights),
            "rank": _arguments.count("rank", rank),
            "world_size": _arguments.count("world_size", world_size, 1),
            "even": bool(even),
            "skip_errors": on_error == "skip",
            "error_budget": optional("error_budget", error_budget),
        }
        self._native = _native.Loader(ds._native, self._arguments)
        order = "shuffle" if shuffle else "stored"
        if sampler is not None or weights is not None:
            order = "weights" if sampler is None else "sampler"
        elif (layout := self._native.layout()) is not None:
            order = f"blocks-{layout:016x}"
        ranks = None if sampler is None else self._arguments["world_size"]
        self._identity = _state.Identity(len(ds), self._arguments["seed"], order, ranks)

    def _engine(self) -> _native.Loader:
        """The engine's loader, as it is to be used now."""
        return self._native

    def _remake(self, *, seed: int, rank: int, world_size: int) -> None:
        """Becomes one of several ranks, with the same epoch to come."""
        self._arguments = self._arguments | {"seed": seed, "rank": rank, "world_size": world_size}
        earlier, self._native = self._native, _native.Loader(self._dataset._native, self._arguments)
        self._native.follow(earlier)
        self._identity = self._identity._replace(
            seed=seed, sampler_world_size=None if self._sampler is None else world_size
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": self._native.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Loader(self._dataset._native, self._arguments)
        self._native.restore(*state["_native"])

    @property
    def dataset(self) -> Dataset:
        """The dataset."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """The samples in one batch of this rank."""
        return int(self._arguments["batch_size"])

    @property
    def errors(self) -> list[SampleError]:
        """Why each sample that this rank skipped is bad, by index."""
        return self._native.errors()

    def __len__(self) -> int:
        """The batches that the next iteration yields; after `load_state_dict`, those that are left."""
        return self._batch_count(whole=False)

    def _batch_count(self, *, whole: bool) -> int:
        if self._sampler is None:
            return self._engine().batch_count(None, whole)
        if not isinstance(self._sampler, Sized):
            raise TypeError("the loader has no length, because its sampler has none.")
        return self._engine().batch_count(len(self._sampler), whole)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """The batches of the next epoch, which is claimed when the first of them is delivered."""
        return self._epoch(None if self._sampler is None else _lazily(self._sampler), preview=False)

    def _epoch(self, indices: Iterator[SupportsIndex] | None, *, preview: bool) -> Iterator[Any]:
        return _Epoch(self, indices, preview=preview)

    def peek(self) -> Any:
        """The batch that comes next, without claiming an epoch."""
        indices = None if self._sampler is None else iter(self._sampler)
        if indices is not None and indices is self._sampler:  # it can be read only once
            indices, self._sampler = itertools.tee(indices)
        for batch in self._epoch(indices, preview=True):
            return batch
        raise IndexError("the next epoch has no batch.")

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next, here and in a sampler that has `set_epoch`. A restored position in it is kept."""
        self._engine().set_epoch(_arguments.count("epoch", epoch))
        if (forward := getattr(self._sampler, "set_epoch", None)) is not None:
            forward(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is: small, safe for JSON, and the same on every rank."""
        position = _state.Position(*self._engine().state())
        return _state.dump(self._identity, position, self._dataset._data_id())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from `state`, under any batch size or world size. A sampler is replayed, on the same world size."""
        self._engine().restore(*_state.load(state, self._identity, self._dataset._data_id))

    def stats(self) -> dict[str, Any]:
        """How long the loop has waited, on which stage, and what to change."""
        return self._native.stats()

    def _convert(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The batch in the framework's types."""
        return fields

    def _finish(self, fields: dict[str, Any]) -> Any:
        present = self._dataset._present
        if self._collate_fn is None:
            return present(self._convert(fields))
        samples = [present(dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]
        try:
            return self._collate_fn(samples)
        except StopIteration as stop:  # it would end the epoch in silence
            raise RuntimeError("collate_fn raised StopIteration") from stop


def _lazily(sampler: Iterable[SupportsIndex]) -> Iterator[SupportsIndex]:
    """Samplers may draw their order in `__iter__`, which must wait until a batch is asked for."""
    for index in sampler:  # noqa: UP028 (`yield from` would close a generator that the user still holds)
        yield index


class _Epoch:
    """One epoch's batches. Dropping it cancels the work in flight."""

    def __init__(self, loader: DataLoader, indices: Iterator[SupportsIndex] | None, *, preview: bool) -> None:
        self._batches = loader._engine().batches(indices, preview)
        self._loader = loader

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        fields = self._batches.next()
        if fields is None:
            raise StopIteration
        return self._loader._finish(fields)
