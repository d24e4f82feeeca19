"""`DataLoader`: batches of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Literal, SupportsIndex

from .. import _native
from .._common import _arguments, _report
from .._common._errors import SampleError, UsageError
from .._common._generators import Scope
from .._common._steps import Step
from .._data._dataset import Dataset
from . import _calling, _mixing, _state, _workers
from ._calling import Batches, Fields
from ._padding import Pad
from ._sampling import Sampling


class DataLoader:
    """Batches of a dataset, made by threads, and by worker processes if it has callables.

    A step's samples and random draws, joined over the ranks, depend only on the samples, steps, weights, seed, epoch
    and global batch size: not on the format, mode, workers or world size. A batch is the caller's own, is writable,
    and never changes while it is held.

    Args:
        ds: The dataset.
        batch_size: The samples in one batch of this rank.
        shuffle: True makes each epoch a uniform permutation of the whole dataset. "blocks" shuffles storage blocks,
            and then samples within a window of them, for compressed or slow storage; that order depends on the files.
            "shards" is like it, and gives each rank its own stretches, so that it fetches only those from a store.
        seed: Decides every order and random draw.
        drop_last: Whether a last step that is not full is left out.
        num_workers: The threads or processes. `None` takes this rank's share of the cores, and more threads while
            reads are slow; 0 works on the caller's thread.
        persistent_workers: Whether worker processes last from epoch to epoch, and so miss changes to the callables.
        prefetch_factor: The batches that are fetched ahead, over all workers.
        memory: Bounds what is fetched ahead and cached, as in "1GB". One batch is always allowed.
        collate: For fields whose shapes differ: "pad" pads with zeros and adds `<field>_length`, and `Pad` has
            choices; "list" gives a list, as is the default for fields with a row for each object.
        batch_steps: `MixUp`, `CutMix` or a `RandomChoice` of those, for this rank's whole batch.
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
        shuffle: bool | Literal["blocks", "shards"] = False,
        seed: int = 0,
        drop_last: bool = False,
        num_workers: int | None = None,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        memory: int | str | None = None,
        collate: Mapping[str, str | Pad] | None = None,
        batch_steps: Sequence[Step] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        sampler: Iterable[SupportsIndex] | Sampling | None = None,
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
        if shuffle not in (True, False, None, "blocks", "shards"):
            raise UsageError(f'shuffle={shuffle!r} is unknown. Use True, False, "blocks" or "shards".')
        if on_error not in ("raise", "skip"):
            raise UsageError(f'on_error={on_error!r} is unknown. Use "raise" or "skip".')
        if sampler is not None and (shuffle or weights is not None):
            raise UsageError("a sampler decides the order by itself. Leave out shuffle= and weights=.")
        collate = {} if collate is None else collate
        if not isinstance(collate, Mapping) or not all(
            isinstance(how, Pad) or how in ("pad", "list") for how in collate.values()
        ):
            raise UsageError('collate= must map field names to "pad" or "list", or to fb.Pad(...).')
        padded = {name: how if isinstance(how, Pad) else Pad() for name, how in collate.items() if how != "list"}
        if collate and collate_fn is not None:
            raise UsageError("collate_fn makes the whole batch by itself. Leave out collate=.")

        def optional(name: str, value: int | None, least: int = 0) -> int | None:
            return None if value is None else _arguments.count(name, value, least)

        self._dataset, self._collate_fn, self._given_workers = ds, collate_fn, num_workers
        self._sampling = (
            sampler if sampler is None or isinstance(sampler, Sampling) else Sampling(sampler, is_batched=False)
        )
        self._launch = _workers.Launch(is_persistent=bool(persistent_workers))
        self._pool: Any = None
        self._arguments: dict[str, Any] = {
            "batch_size": _arguments.count("batch_size", batch_size, 1),
            "shuffle": bool(shuffle),
            "shuffle_blocks": shuffle == "blocks",
            "shuffle_shards": shuffle == "shards",
            "is_sampled": sampler is not None,
            "seed": _arguments.seed(seed),
            "drop_last": bool(drop_last),
            "num_workers": optional("num_workers", num_workers),
            "prefetch_factor": optional("prefetch_factor", prefetch_factor, 1),
            "memory": None if memory is None else _arguments.byte_size("memory", memory),
            "padded": {name: (how.value, how.multiple, how.side) for name, how in padded.items()},
            "listed": [name for name, how in collate.items() if how == "list"],
            "all_listed": collate_fn is not None,
            "weights": None if weights is None else _arrays.weights(weights),
            "rank": _arguments.count("rank", rank),
            "world_size": _arguments.count("world_size", world_size, 1),
            "even": bool(even),
            "skip_errors": on_error == "skip",
            "error_budget": optional("error_budget", error_budget),
        }
        self._batch_steps = _mixing.steps(batch_steps, ds)
        self._native = self._make_native()
        order = "shuffle" if shuffle else "stored"
        if sampler is not None or weights is not None:
            order = "weights" if self._sampling is None else "batches" if self._sampling.is_batched else "sampler"
        elif (layout := self._native.layout()) is not None:
            order = f"{shuffle}-{layout:016x}"
        ranks = None if sampler is None else self._arguments["world_size"]
        self._identity = _state.Identity(len(ds), self._arguments["seed"], order, ranks)

    def _make_native(self) -> _native.Loader:
        return _native.Loader(self._dataset._native, self._arguments, [step._build() for step in self._batch_steps])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": self._native.state(), "_pool": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = self._make_native()
        self._native.restore(state["_native"])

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
        if self._sampling is None:
            return self._native.batch_count(None, whole)
        if not isinstance(sampler := self._sampling.sampler, Sized):
            raise TypeError("the loader has no length, because its sampler has none.")
        if not self._sampling.is_batched:
            return self._native.batch_count(len(sampler), whole)
        _, position, finished = self._native.upcoming()
        done = len(sampler) if finished else position // (self._arguments["world_size"] * _native.BATCH_STRIDE)
        return int(max(0, len(sampler) - done * (not whole)))

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """The batches of the next epoch, which is claimed when the first of them is delivered."""
        return self._epoch(preview=False)

    def _epoch(self, *, preview: bool) -> Iterator[Any]:
        return _Epoch(self._batches(preview=preview), self._finish)

    def _items(self, *, preview: bool) -> Iterator[Any]:
        """The sampler's."""
        assert self._sampling is not None
        yield from self._sampling.items(resumes=self._native.upcoming()[1] > 0, preview=preview)

    def _batches(self, *, preview: bool) -> Batches:
        sampled = None if self._sampling is None else (self._items(preview=preview), self._sampling.is_batched)
        if not (functions := _calling.functions(self._dataset)):
            return self._native.batches(sampled, preview, None)

        def begin() -> tuple[_native.Batches, _calling.Pool | Scope]:
            count = self._process_count(*functions)
            if count != self._arguments["num_workers"]:
                self._arguments = self._arguments | {"num_workers": count}
                earlier, self._native = self._native, self._make_native()
                self._native.follow(earlier)
            if not count:
                _ = self._dataset.schema  # its callables may import libraries with generators
                return self._native.batches(sampled, preview, None), Scope(*functions, seeds_callables=True)
            pool = self._pool
            if pool is None or not pool.is_usable:
                pool = _calling.Pool(self._dataset, count, self._launch, (self._arguments["seed"], self._worker_seed()))
            self._pool = pool if self._launch.is_persistent else None
            return self._native.batches(sampled, preview, pool.native), pool

        return _calling.Calling(begin, self._launch.is_persistent)

    def _process_count(self, *code: object) -> int:
        if self._given_workers == 0 or _workers.obstacle(self._launch, *code):
            return 0
        return self._given_workers or min(_workers.default_count(), len(self._dataset))

    def _worker_seed(self) -> int:
        """From a position that no sample has."""
        return self._native.seeds(self._native.upcoming()[0], 2**63, 1)[0]

    def peek(self) -> Any:
        """The batch that comes next, without claiming an epoch."""
        for batch in self._epoch(preview=True):
            return batch
        raise IndexError("the next epoch has no batch.")

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next, here and in a sampler that has `set_epoch`. A restored position in it is kept."""
        self._native.set_epoch(_arguments.count("epoch", epoch))
        sampler = self._sampling and self._sampling.sampler
        for own in (sampler, getattr(sampler, "sampler", None)):
            if hasattr(own, "set_epoch"):
                return own.set_epoch(epoch)  # type: ignore[no-any-return, union-attr]

    def _data_id(self) -> str | None:
        return self._dataset._data_id()

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is: small, safe for JSON, and the same on every rank but for a sampler's generators."""
        position = _state.Position(*self._native.state())
        state = _state.dump(self._identity, position, self._data_id())
        generators = self._sampling and self._sampling.state(
            in_mid_epoch=position.position > 0 and not position.finished
        )
        return state | {"generators": generators} if generators else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from `state`, under any batch size or world size. A sampler is replayed, on the same world size."""
        position = _state.load(state, self._identity, self._data_id)
        if self._sampling is not None:
            self._sampling.restore(state.get("generators", {}))
        self._native.restore(tuple(position))  # type: ignore[arg-type]

    def _where(self, *code: object) -> str:
        """Where Python code runs."""
        if count := self._process_count(*code):
            lasting = "that last from epoch to epoch" if self._launch.is_persistent else "in each epoch"
            return f"in {count} worker process{'es' * (count > 1)}, started by {self._launch.method} {lasting}"
        return f"in this process, because {_workers.obstacle(self._launch, *code) or 'num_workers is 0'}"

    def explain(self) -> str:
        """What runs where, and what would be faster."""
        steps, ds = list[str](), self._dataset
        while isinstance(parent := ds._recipe[1][0], Dataset):
            if ds._recipe[0] is Dataset._map and isinstance(step := ds._recipe[1][1], Step):
                steps.insert(0, type(step).__name__)
            ds = parent
        functions, threads = _calling.functions(self._dataset), self.stats()["threads"]
        where = (
            self._where(*functions) if functions else f"on {threads} threads" if threads else "on the caller's thread"
        )
        mixing = (type(step).__name__ for step in self._batch_steps)
        lines = [f"native: {', '.join(['reading', 'decoding', *steps, 'batching', *mixing])}"]
        lines += [f"Python: {call!r}" + ", on threads as told" * call.is_thread_safe for call in self._dataset._calls]
        lines += ["Python: collate_fn, on the caller's thread"] * (self._collate_fn is not None)
        lines.append(f"runs: {where}")
        lines += ["faster: native steps in place of callables, or cache() after those that are not random"] * bool(
            functions
        )
        return _report.printable("\n".join(lines))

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


class _Epoch:
    """One epoch's batches. Dropping it cancels the work in flight."""

    def __init__(self, batches: Batches, finish: Callable[[Fields], Any]) -> None:
        self._batches, self._finish = batches, finish

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        fields = self._batches.next()
        if fields is None:
            raise StopIteration
        return self._finish(fields)
