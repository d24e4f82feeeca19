"""A loader over a user's dataset. The engine gives the order and keeps the state, and Python makes each batch whole."""

from __future__ import annotations

import itertools
import operator
import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from .. import _native
from .._common import _report, _transfer
from .._common._errors import LimitError, SampleError, UsageError, warn
from .._data import _open
from .._data._dataset import Dataset
from .._loading._calling import Batches, Fields
from .._loading._workers import Launch, Workers
from . import _shared
from ._engine import Engine
from ._fetcher import Fetcher, Made, Task

Position = tuple[int, int, bool]


def positions(length: int) -> Dataset:
    """A dataset that has only a length."""
    return _open.from_arrays(nothing=np.broadcast_to(np.uint8(0), (length,)))


class Pool(Workers):
    """Workers that answer in the order in which each was asked."""

    def __init__(self, count: int, fetcher: Fetcher, launch: Launch, seed: int) -> None:
        # Declared first, so that the memory that a worker may write to outlasts it.
        self.lent: list[deque[Any]] = [deque() for _ in range(count)]
        super().__init__(count, fetcher.serve, launch, seed)

    def ask(self, number: int, task: Task, memory: Any, address: list[int] | None) -> None:
        request = _transfer.dumps((task, address and tuple(address)))
        self.lent[number].append(memory)
        try:
            self.connections[number].send_bytes(request)
        except OSError:
            raise self.lost("a worker process ended.") from None

    def answer(self, number: int) -> tuple[Any, Any]:
        """The reply, and the memory that it may lie in."""
        return pickle.loads(self.receive(number)), self.lent[number].popleft()


class _Asked(NamedTuple):
    worker: int
    task: Task | Exception
    after: Position


class Fetching(Engine):
    """
    Attributes:
        reason: Why the dataset does not run natively.
    """

    def begin(self, fetcher: Fetcher, reason: str) -> None:
        self._fetcher, self.reason, self.stands_for = fetcher, reason, type(fetcher.dataset).__name__
        self.is_stream = isinstance(fetcher.dataset, data.IterableDataset)
        self._identity = self._identity._replace(order="stream") if self.is_stream else self._identity
        self._skipped: dict[Any, SampleError] = {}
        self._totals: Any = Counter()
        self._memory: Any = None
        self._room = 0

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_memory": None}

    def _batch_count(self, *, whole: bool) -> int:
        if not self.is_stream:
            return super()._batch_count(whole=whole)
        samples = len(range(self._arguments["rank"], len(self._fetcher.dataset), self._arguments["world_size"]))
        count = (samples + (self.batch_size - 1) * (not self._arguments["drop_last"])) // self.batch_size
        return int(max(0, count - self._native.upcoming()[1] * (not whole)))

    def _process_count(self, *_: object) -> int:
        if self._given_workers is not None and (self.is_stream or not self._given_workers):
            return self._given_workers
        # A stream that does not share itself among workers would come once from each.
        if self.is_stream or not (count := super()._process_count(self._fetcher.dataset, self._fetcher.collate_fn)):
            return 0
        return count if self._given_workers or self._sampling else min(count, max(1, self._batch_count(whole=True)))

    def _plan(self, start: Position, *, preview: bool) -> Iterator[tuple[Task, Position]]:
        """Each batch's task, and the state after it."""
        epoch, position, finished = start
        if self.is_stream:
            yield from ((Task([], []), start) for _ in itertools.repeat(None, *[0] * finished))
            return
        if self._sampling is None:
            for first, indices, after in self._native.plan(start)[0]:
                yield Task(indices, self._native.seeds(epoch, first, len(indices))), after
            return
        rank, world, size = (self._arguments[name] for name in ("rank", "world_size", "batch_size"))
        items, is_batched = iter(()) if finished else self._items(preview=preview), self._sampling.is_batched
        items = itertools.islice(items, position // world // (_native.BATCH_STRIDE if is_batched else 1), None)
        batches = items if is_batched else iter(lambda: list(itertools.islice(items, size)), [])
        batches = (keys for keys in batches if len(keys) == size or not self._arguments["drop_last"])
        keys = next(batches, None)
        while keys is not None:
            stride, following = _native.BATCH_STRIDE if is_batched else len(keys), next(batches, None)
            task = Task(keys, self._native.seeds(epoch, position + rank * stride, len(keys)))
            position, keys = position + world * stride, following
            yield task, (epoch, position, keys is None)

    def _batches(self, *, preview: bool) -> Batches:
        return _Epoch(self, preview)

    def _assemble(self, fields: Fields) -> tuple[Any, Fields]:
        return fields["batch"], {}

    def _note(self, made: Made) -> None:
        for key, why in made.skipped:
            if key not in self._skipped:
                self._skipped[key] = error = SampleError(f"sample {key!r}: {why}")
                error.index = operator.index(key) if hasattr(key, "__index__") else None
                warn(f"Skipped {error}")
        length, budget = len(self._dataset), self._arguments["error_budget"]
        if len(self._skipped) > (budget := min(max(length // 10, 100), -(-length // 2)) if budget is None else budget):
            raise LimitError(
                f"{len(self._skipped)} samples are bad, over the budget of {budget}. Raise error_budget=. "
                f"The first: {self.errors[0]}"
            )

    @property
    def errors(self) -> list[SampleError]:
        return sorted(self._skipped.values(), key=lambda error: error.index or 0)

    def stats(self) -> dict[str, Any]:
        totals, stats = self._totals, super().stats()
        share = totals["waited"] / ((totals["waited"] + totals["away"]) or 1)
        advice = (
            f"The loop waited {share:.0%} of its time for the dataset's own code. Raise num_workers, or see explain()."
        )
        return stats | {
            "batches": totals["batches"],
            "samples": totals["samples"],
            "threads": self._process_count(),
            "waited_seconds": float(totals["waited"]),
            "waited_fraction": share,
            "stage_seconds": stats["stage_seconds"] | {"callable": float(totals["seconds"])},
            "bottleneck": "callable" if share >= 0.05 else None,
            "advice": advice if share >= 0.05 else "The loader keeps up." if totals["batches"] else stats["advice"],
        }

    def explain(self) -> str:
        where = self._where(self._fetcher.dataset, self._fetcher.collate_fn)
        if self.is_stream and self._given_workers is None:
            where = "in this process, because a stream gets workers only when num_workers= is given"
        lines = [
            f"dataset: {self.stands_for}, as it is, because {self.reason}",
            f"Python: {'__iter__' if self.is_stream else '__getitem__'} and collate_fn",
            f"runs: {where}",
            "faster: forebay.open() on its files, with native steps; `forebay bench module:name` measures the ways",
        ]
        return _report.printable("\n".join(lines))


class _Epoch:
    """Batches go to the workers in turn, as in PyTorch, and come back in order."""

    def __init__(self, loader: Fetching, preview: bool) -> None:
        self._loader, self._preview, self._asked = loader, preview, deque[_Asked]()
        self._pool: Pool | None = None
        self._claim: int | None = None
        self._owed: Position | None = None
        self._left: float | None = None
        self._has_begun = False

    def _begin(self) -> None:
        loader, self._pid = self._loader, os.getpid()
        self._state = start = loader._native.upcoming()
        self._plan, count = loader._plan(start, preview=self._preview), loader._process_count()
        # The first batches are planned before the workers start, since a sampler may change the dataset.
        self._plan = itertools.chain(list(itertools.islice(self._plan, 1)), self._plan)
        self._turns, self._fresh, self._to_skip = (
            deque(range(count or 1)),
            set(range(count or 1)),
            start[1] * loader.is_stream,
        )
        self._has_begun = True
        if not count:
            self._fetcher = Fetcher(**vars(loader._fetcher))
            self._scope = self._fetcher.scope()
            return
        # An iterator has its workers to itself, and a second one starts others.
        pool, loader._pool = loader._pool, None
        if pool is None or not pool.is_usable or len(pool.lent) != count:
            pool = Pool(count, loader._fetcher, loader._launch, loader._worker_seed())
        for number, lent in enumerate(pool.lent):
            while lent:
                pool.answer(number)
        self._pool, loader._memory = pool, loader._memory or _native.SharedMemory()

    def _depth(self) -> int:
        arguments, count = self._loader._arguments, len(self._turns)
        if self._pool is None or self._preview:
            return 1
        most = (arguments["memory"] or _native.memory_share() // 4) // max(1, self._loader._room)
        return int(max(1, min(count * (arguments["prefetch_factor"] or 2), most)))

    def _ask(self) -> None:
        while self._turns and len(self._asked) < self._depth():
            try:
                task, after = next(self._plan)
            except StopIteration:
                return
            except Exception as error:  # it is raised when its batch is due
                self._asked.append(_Asked(0, error, self._state))
                return
            worker, loader = self._turns[0], self._loader
            task = task._replace(restarts=worker in self._fresh)
            self._turns.rotate(-1), self._fresh.discard(worker)  # type: ignore[func-returns-value]
            if self._pool is not None:
                room = loader._memory.take(loader._room, self._depth() + 2) if loader._room else (None, None)
                self._pool.ask(worker, task, *room)
            self._asked.append(_Asked(worker, task, after))

    def _made(self, asked: _Asked) -> Made:
        if isinstance(asked.task, Exception):
            self._asked.popleft()
            raise asked.task
        if self._pool is None:
            self._asked.popleft()
            with self._scope:
                return self._fetcher.make(asked.task, self._scope)
        try:
            reply, memory = self._pool.answer(asked.worker)
        except BaseException:
            # Even Ctrl-C may have come in the middle of a message.
            self._pool.close()
            self._asked.clear(), self._turns.clear()  # type: ignore[func-returns-value]
            self._state = None  # type: ignore[assignment]
            raise
        self._asked.popleft()
        if isinstance(reply, bytes):
            raise _transfer.load_error(reply)
        pickled, spans, wanted = reply
        if wanted > self._loader._room:
            self._loader._room = max(wanted + wanted // 8, 1 << 17)
        made: Made = _shared.unpack(pickled, spans, memory)
        return made

    def _take(self) -> Fields | None:
        if not self._has_begun:
            self._begin()
        if self._pool is not None and self._pid != os.getpid():
            raise UsageError("this iterator's workers belong to the parent process. Iterate over the loader anew.")
        while self._ask() or self._asked:  # type: ignore[func-returns-value]
            made = self._made(asked := self._asked[0])
            if not made.samples:
                self._turns = deque(worker for worker in self._turns if worker != asked.worker)
            elif self._to_skip:
                self._to_skip -= 1
            else:
                self._loader._note(made)
                self._count((self._state[0], self._state[1] + 1, False) if self._loader.is_stream else asked.after)
                self._loader._totals.update(
                    {} if self._preview else {"batches": 1, "samples": made.samples, "seconds": made.seconds}
                )
                if self._pool is not None and not self._preview:
                    self._ask()
                return {"batch": made.batch}
        if self._state is not None:
            self._count((*self._state[:2], True))
        self._release()
        return None

    def _count(self, state: Position) -> None:
        self._state = state
        if not self._preview:
            self._claim, self._owed = self._claim or self._loader._native.claim(state[0]), state

    def next(self) -> Fields | None:
        arrived, totals = time.perf_counter(), self._loader._totals
        fields = self._take()
        self.settle()
        totals["away"] += arrived - (self._left or arrived)
        self._left = time.perf_counter()
        totals["waited"] += (self._left - arrived) * (not self._preview)
        return fields

    def next_early(self) -> Fields | None:
        is_ready = self._pool is not None and self._asked and self._pool.connections[self._asked[0].worker].poll()
        return self._take() if is_ready and not self._loader.is_stream else None

    def settle(self) -> None:
        if self._claim is not None and self._owed is not None:
            self._loader._native.advance(self._claim, self._owed)
        self._owed = None

    def _release(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None and self._loader._launch.is_persistent and self._loader._pool is None:
            self._loader._pool = pool
        elif pool is not None:
            pool.close()

    def __del__(self) -> None:
        self._release()
