"""What a loader and its samplers share: the seed, the ranks, and the engine that fits the loader as it is now."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.utils import data

from .. import _native
from .._common import _arguments
from .._common._errors import UsageError
from .._data._dataset import Dataset
from .._loading import _loader
from .._loading._sampling import Sampling
from .._loading._workers import Launch
from . import _datasets, _ranks
from ._engine import Collate, Engine
from ._fetcher import Fetcher
from ._fetching import Fetching, positions


class Attributes(NamedTuple):
    """Those of the loader that may be changed after it is made. `sampler` is the user's, if there is one."""

    sampler: Any
    is_batched: bool
    collate_fn: Callable[[Any], Any] | None
    num_workers: int | None
    prefetch_factor: int | None
    pin_memory: bool
    launch: Launch

    def is_like(self, other: Attributes) -> bool:
        return self.sampler is other.sampler and self[1:-1] == other[1:-1] and self.launch[:-1] == other.launch[:-1]


@dataclass
class _Single:
    """For `batch_size=None`."""

    convert: Callable[[Any], Any]

    def __call__(self, samples: list[Any]) -> Any:
        return self.convert(samples[0])


class Core:
    """
    Attributes:
        options: The loader's arguments that never change.
        shards: Whether the loader divides the data among ranks, where there are several.
    """

    engine: Engine
    _sampled: Any = None

    def __init__(self, dataset: Any, options: dict[str, Any], generator: torch.Generator | None) -> None:
        self.dataset, self.options, self.generator = dataset, options, generator
        self.shuffles = bool(options["shuffle"]) or options["weights"] is not None
        self._is_told = any(options[name] is not None for name in ("rank", "world_size", "group"))
        self.shards = self._is_told or isinstance(dataset, Dataset)
        is_fixed = isinstance(dataset, Dataset) and not (dataset._native.is_random() or dataset._calls)
        self._is_drawn = options["seed"] is None and (
            self.shuffles or options["on_error"] == "skip" or not is_fixed or bool(options["batch_steps"])
        )
        self.seed = (
            _ranks.draw_seed(generator, shuffles=self.shuffles)
            if self._is_drawn
            else _arguments.seed(options["seed"] or 0)
        )
        self._agreed: set[str] = set()
        self._attributes: Attributes | None = None
        self._source: tuple[_datasets.Translation | None, Dataset, str] | None = None
        self._made_for: Any = None
        self._has_compared = False

    @property
    def _sampler(self) -> Any:
        return self._attributes and self._attributes.sampler

    @property
    def has_collate_fn(self) -> bool:
        own = self._attributes and self._attributes.collate_fn
        return not (own is None or isinstance(own, Collate))

    def _distributed_sampler(self) -> Any:
        own = (self._sampler, getattr(self._sampler, "sampler", None))
        return next((sampler for sampler in own if isinstance(sampler, data.DistributedSampler)), None)

    def place(self) -> tuple[int, int]:
        """This rank, and the world size. Under a sampler they only keep the ranks' draws apart."""
        own = self._distributed_sampler()
        if own is not None and not self.shards and _ranks.is_distributed():
            return own.rank, own.num_replicas
        told = (self.options[name] for name in ("rank", "world_size", "group"))
        return _ranks.place(*told, by_default=self.shards or self._sampler is not None)

    def agree(self, purpose: str, *, is_shared: bool = False) -> None:
        """Takes rank 0's seed. A look at a loader is counted apart from its epochs, as rank 0 may look alone."""
        if not (self._is_drawn and _ranks.is_distributed()) or self._agreed & {purpose, "epochs"}:
            return
        if (
            is_shared
            or self.options["group"] is not None
            or ((self.shards or self._distributed_sampler()) and self.place()[1] > 1)
        ):
            self._agreed.add(purpose)
            length = len(self.dataset) if self._sampler is None and isinstance(self.dataset, Sized) else "any"
            self.seed = _ranks.shared_seed(self.seed, f"{purpose}/{length}")

    def adopt(self, state: Mapping[str, Any]) -> None:
        """A loaded state brings its seed along, unless one was given."""
        if self.options["seed"] is None and isinstance(state, Mapping) and str(state.get("seed")).isdecimal():
            self.seed = _arguments.seed(int(state["seed"]))
            self._agreed.add("epochs")

    def compare_samplers(self) -> None:
        """The first time, refuses a sampler that gives all ranks the same samples of a dataset that shards itself."""
        sampling, world_size = self.engine._sampling, self.place()[1]
        if self._has_compared or sampling is None or world_size == 1 or not _ranks.is_distributed():
            return
        is_own = isinstance(self.dataset, Dataset) and self.options["world_size"] is None
        if is_own and self._distributed_sampler() is None and isinstance(sampling.sampler, Sized):
            items = sampling.items(resumes=False, preview=True)
            indices = itertools.chain.from_iterable(items) if sampling.is_batched else items
            _ranks.refuse_same_samples(indices, self.dataset._data_id(), world_size, self.options["group"])
        self._has_compared = True

    def _order(self) -> dict[str, Any]:
        rank, world_size = self.place()
        own = {name: self.options[name] for name in ("shuffle", "weights", "drop_last", "even")}
        return own | {
            "batch_size": self.options["batch_size"] or 1,
            "seed": self.seed,
            "rank": rank,
            "world_size": world_size,
        }

    def planner(self, **changes: Any) -> _loader.DataLoader:
        """A loader that is only asked for its order."""
        ds = self.engine.dataset if isinstance(self.options["shuffle"], str) else positions(len(self.dataset))
        return _loader.DataLoader(ds, **self._order() | changes)

    def _translate(self, attributes: Attributes) -> tuple[_datasets.Translation | None, Dataset, str]:
        try:
            translation = _datasets.translate(self.dataset)
            if not translation.is_forebays and attributes.collate_fn is not data.default_collate:
                raise _datasets.Unfit("it has a collate_fn" if self.options["batch_size"] else "it is not batched")
            if self._source is not None and self._source[0] == translation:
                return self._source
            return translation, _datasets.make(translation), ""
        except _datasets.Unfit as reason:
            is_counted = isinstance(self.dataset, Sized) and not isinstance(self.dataset, data.IterableDataset)
            length = len(self.dataset) if is_counted else 0
            is_same = self._source is not None and self._source[0] is None and len(self._source[1]) == length
            return self._source if is_same and self._source else (None, positions(length), str(reason))

    def refresh(self, attributes: Attributes, *, looks_again: bool) -> Engine:
        """Makes another engine if anything has changed. `looks_again` also looks into the dataset."""
        is_like = self._attributes is not None and self._attributes.is_like(attributes)
        self._attributes = attributes
        if _ranks.is_distributed():
            _native.set_world_size(dist.get_world_size())
        is_resized = self._source is not None and len(self._source[1]) not in (
            0,
            getattr(self.dataset, "__len__", int)(),
        )
        if self._source is None or looks_again or is_resized or not is_like:
            self._source = self._translate(attributes)
        if not is_like or self._made_for != (self._source[1], self.place(), self.seed):
            earlier, engine = vars(self).get("engine"), self._make(attributes, *self._source)
            if earlier is not None:
                engine._native.follow(earlier._native)
            self.engine, self._made_for = engine, (self._source[1], self.place(), self.seed)
        return self.engine

    def _make(
        self, attributes: Attributes, translation: _datasets.Translation | None, ds: Dataset, reason: str
    ) -> Engine:
        given, earlier = self.options, vars(self).get("engine")
        options = self._order() | {
            name: given[name] for name in ("memory", "collate", "batch_steps", "on_error", "error_budget")
        }
        options |= {"num_workers": attributes.num_workers, "prefetch_factor": attributes.prefetch_factor or None}
        if attributes.sampler is not None:
            sampling = earlier and earlier._sampling
            if not sampling or self._sampled is not attributes.sampler:
                sampling, self._sampled = (
                    Sampling(attributes.sampler, is_batched=attributes.is_batched),
                    attributes.sampler,
                )
            options |= {
                "sampler": sampling,
                "shuffle": False,
                "weights": None if attributes.is_batched else given["weights"],
            }
            options |= {"drop_last": False} if attributes.is_batched else {}
        is_single = given["batch_size"] is None and not attributes.is_batched
        is_forebays = translation is not None and translation.is_forebays
        if not is_forebays and (given["collate"] or given["shuffle"] in ("blocks", "shards")):
            raise UsageError(
                'collate=, "blocks" and "shards" are for Forebay\'s datasets. Use collate_fn= and shuffle=True.'
            )
        if translation is None and given["batch_steps"]:
            raise UsageError(f"batch_steps= needs the native engine, and {reason}. Mix the batch in collate_fn=.")
        if translation is None:
            engine: Engine = Fetching(ds, **options)
            size = None if is_single else options["batch_size"]
            collate_fn, skips = attributes.collate_fn or data.default_collate, given["on_error"] == "skip"
            fetcher = Fetcher(self.dataset, collate_fn, size, given["drop_last"], skips, self.place())
            engine.begin(fetcher, reason)  # type: ignore[attr-defined]
        else:
            own = attributes.collate_fn if is_forebays and self.has_collate_fn else None
            engine = Engine(ds, **options, collate_fn=_Single(own) if is_single and own else own)
            engine.stands_for = None if is_forebays else type(self.dataset).__name__
        engine.device, engine.pins, engine._launch = given["device"], attributes.pin_memory, attributes.launch
        return engine
