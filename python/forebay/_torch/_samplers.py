"""A loader's own order as PyTorch's samplers, for frameworks that look at it or rebuild the loader around it."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from torch.utils import data

from .._common._generators import Scope
from .._data._dataset import Dataset
from .._loading import _calling, _loader
from . import _ranks
from ._core import Core
from ._engine import Collated, Engine


class Order(data.Sampler[int]):
    """This rank's indices, each once. A first pass gives the loader's next epoch, and each further one the next."""

    replacement, generator = False, None
    _num_samples: int | None = None

    def __init__(self, core: Core) -> None:
        self.core, self.data_source, self.epoch, self._passes = core, core.dataset, 0, (0, 0)

    def set_epoch(self, epoch: int) -> None:
        self.core.engine.set_epoch(epoch)
        self._passes = epoch, 0

    def _planner(self, **changes: Any) -> _loader.DataLoader:
        whole = {"rank": 0, "world_size": 1} if _ranks.is_under_accelerate() else {}
        return self.core.planner(**changes, **whole)

    def batches(self, **changes: Any) -> Iterator[list[int]]:
        core, is_whole = self.core, _ranks.is_under_accelerate()
        core.agree("epochs", is_shared=is_whole)
        upcoming = core.engine._native.upcoming()[0]
        passes = self._passes[1] if self._passes[0] == upcoming else 0
        self.epoch, self._passes = upcoming + passes, (upcoming, passes + 1)
        # Accelerate's checkpoints lack the epoch, and in one process it relies on PyTorch's generator in its place.
        if is_whole and core.shuffles and core.options["seed"] is None and not _ranks.is_distributed():
            self.epoch = _ranks.draw(core.generator)
        for _, indices, _ in self._planner(**changes)._native.plan((self.epoch, 0, False))[0]:
            yield indices

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self.batches(even=False, drop_last=False))

    def __len__(self) -> int:
        return len(self._planner(even=False, drop_last=False, batch_size=1))


class Stored(Order, data.SequentialSampler):
    pass


class Shuffled(Order, data.RandomSampler):
    pass


class Sharded(Order, data.DistributedSampler[int]):
    """Being one keeps Lightning from sharding it again."""

    dataset = property(lambda self: self.data_source)
    rank = property(lambda self: self.core.place()[0])
    num_replicas = property(lambda self: self.core.place()[1])
    num_samples = property(len)
    total_size = property(lambda self: len(self.dataset))
    shuffle = property(lambda self: self.core.shuffles)
    seed = property(lambda self: self.core.seed)
    drop_last = False


class ShardedStored(Sharded, Stored):
    pass


class ShardedShuffled(Sharded, Shuffled):
    pass


def of(core: Core) -> Order:
    """Frameworks put their own in place of a `RandomSampler`, so an order by weights or blocks is none."""
    is_plain = core.options["weights"] is None and not isinstance(core.options["shuffle"], str)
    if not is_plain:
        return (Sharded if core.shards else Order)(core)
    return ((Stored, Shuffled), (ShardedStored, ShardedShuffled))[core.shards][core.shuffles](core)


@dataclass(frozen=True)
class _Batching:
    """What it takes to make a loader's batches without it."""

    seed: int
    collate: tuple[tuple[str, str], ...]
    on_error: str
    is_listed: bool
    # Pickled, so that two are equal if they are alike.
    batch_steps: bytes


_engines = WeakKeyDictionary[Dataset, tuple[_Batching, Engine, Scope]]()


class Drawn(int):
    """An index that knows its place in an epoch."""

    place: tuple[_Batching, int, int]

    def fetch(self, ds: Dataset, indices: Sequence[int]) -> Sequence[Any]:
        how, epoch, position = self.place
        if _engines.get(ds, (None,))[0] != how:
            # The engine must not refer to the key.
            copy = Dataset(ds._native, (len, ()), ds._layout, ds._calls)  # type: ignore[arg-type]
            options: dict[str, Any] = {"seed": how.seed, "collate": dict(how.collate), "on_error": how.on_error}
            options["batch_steps"] = pickle.loads(how.batch_steps)
            engine = Engine(copy, len(indices), num_workers=0, collate_fn=list if how.is_listed else None, **options)
            _engines[ds] = how, engine, Scope(*_calling.functions(ds), seeds_callables=True)
        _, engine, scope = _engines[ds]
        with scope:
            batch = engine._finish(engine._native.batch_at(epoch, position, indices) or {})
        return batch if how.is_listed else Collated(batch, len(indices))


class Batches(data.BatchSampler):
    """The loader's batches. Accelerate hands them to a loader of PyTorch's, which passes them to the dataset."""

    core: Core | None = None
    _passes = 0

    def _is_loaders(self) -> bool:
        return isinstance(self.sampler, Order) and self.sampler.core is self.core

    def __iter__(self) -> Iterator[list[int]]:
        batches = self.sampler.batches() if self._is_loaders() else super().__iter__()  # type: ignore[union-attr]
        if self.core is None or not isinstance(self.core.dataset, Dataset) or not _ranks.is_under_accelerate():
            yield from batches
            return
        self.core.agree("epochs", is_shared=True)
        options, position, self._passes = self.core.options, 0, self._passes + 1
        collate, steps = tuple((options["collate"] or {}).items()), pickle.dumps(options["batch_steps"])
        how = _Batching(self.core.seed, collate, options["on_error"], self.core.has_collate_fn, steps)
        epoch = self._passes - 1
        for batch in batches:
            epoch = epoch if position else getattr(self.sampler, "epoch", epoch)
            drawn: list[Any] = list(map(Drawn, batch))
            for row, index in enumerate(drawn):
                index.place = how, epoch, position + row
            position += len(drawn)
            yield drawn

    def __len__(self) -> int:
        return len(self.sampler._planner()) if self._is_loaders() else super().__len__()  # type: ignore[union-attr]
