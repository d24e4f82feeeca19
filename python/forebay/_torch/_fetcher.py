"""Making one batch of a user's dataset, in a worker process or in the caller."""

from __future__ import annotations

import contextlib
import itertools
import pickle
import queue
import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
from torch.utils import data
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map

from .. import _native
from .._common import _transfer
from .._common._errors import LimitError, UnavailableError
from .._common._generators import Scope
from .._data._dataset import Dataset
from ._shared import Outbox

_SUBSTITUTES = 100
# The buffers that a worker keeps mapped.
_MOST_ATTACHED = 256


class Task(NamedTuple):
    """Keys, each with its seed. Of a stream, the next batch; `restarts` begins it anew."""

    keys: list[Any]
    seeds: list[int]
    restarts: bool = False


class Made(NamedTuple):
    """
    Attributes:
        samples: How many it has. A stream that has ended gives 0.
        skipped: The keys that substitutes stand in for, and why.
    """

    batch: Any
    samples: int
    skipped: list[tuple[Any, str]]
    seconds: float


def _fetches_batches(dataset: Any) -> bool:
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None)) and not isinstance(dataset, Dataset)


@dataclass
class Fetcher:
    """
    Attributes:
        batch_size: `None` if samples are not batched.
        shard: For a stream, this rank and the world size.
    """

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batch_size: int | None
    drop_last: bool
    skips: bool
    shard: tuple[int, int]
    _stream: Iterator[Any] | None = None

    def scope(self) -> Scope:
        return Scope(self.dataset, self.collate_fn, seeds_callables=False)

    def _sample(self, key: Any, seed: int, scope: Scope, skipped: list[tuple[Any, str]]) -> Any:
        substitutes = None
        for _ in range(_SUBSTITUTES + 1):
            scope.seed(seed)
            try:
                return self.dataset[key]
            except Exception as error:
                if not self.skips or isinstance(error, MemoryError | UnavailableError):
                    vars(error).setdefault("__notes__", []).append(f"In sample {key!r}")
                    raise
                skipped.append((key, f"{type(error).__name__}: {error}"))
            substitutes = substitutes or random.Random(~seed % 2**64)
            key = substitutes.randrange(len(self.dataset))
        raise LimitError(f"a sample and {_SUBSTITUTES} substitutes for it are all bad. The last: {skipped[-1][1]}")

    def _samples(self, task: Task, scope: Scope, skipped: list[tuple[Any, str]]) -> Any:
        if isinstance(self.dataset, data.IterableDataset):
            if task.restarts or self._stream is None:
                self._stream = itertools.islice(self.dataset, self.shard[0], None, self.shard[1])
            samples = list(itertools.islice(self._stream, self.batch_size or 1))
            return samples * (not self.drop_last or len(samples) == self.batch_size)
        if self.batch_size is not None and _fetches_batches(self.dataset) and not self.skips:
            scope.seed(task.seeds[0])
            return self.dataset.__getitems__(task.keys)
        return [self._sample(key, seed, scope, skipped) for key, seed in zip(task.keys, task.seeds, strict=True)]

    def make(self, task: Task, scope: Scope, collating: Any = contextlib.nullcontext) -> Made:
        start, skipped = time.perf_counter(), list[tuple[Any, str]]()
        try:
            samples = self._samples(task, scope, skipped)
            count = len(task.keys) or len(samples)
            with collating():
                batch = self.collate_fn(samples if self.batch_size is not None else samples[0]) if count else None
        except StopIteration as stop:  # it would end the epoch in silence
            raise RuntimeError("the dataset or collate_fn raised StopIteration") from stop
        return Made(batch, count, skipped, time.perf_counter() - start)

    def serve(self, connection: Connection) -> None:
        """A worker's life. Each request is a task and an address, and each reply a failure or a packed batch."""
        requests, attached, stacking = queue.SimpleQueue[Any](), dict[Any, Any](), [Outbox(None)]
        closed = threading.Event()

        def listen() -> None:
            """The loader may send while this process waits to."""
            with contextlib.suppress(EOFError, OSError):
                while True:
                    requests.put(connection.recv_bytes())
            closed.set()
            requests.put(b"")

        @contextlib.contextmanager
        def collating() -> Iterator[None]:
            """A function of the user's might keep what it stacks, so that lies in memory of its own."""
            stacking.append(outbox if self.collate_fn is data.default_collate else stacking[0])
            try:
                yield
            finally:
                stacking.pop()

        if default_collate_fn_map.get(torch.Tensor) is collate_tensor_fn:
            default_collate_fn_map[torch.Tensor] = lambda batch, **_: stacking[-1].stack(batch)
        threading.Thread(target=listen, daemon=True).start()
        with self.scope() as scope:
            while (request := requests.get()) and not closed.is_set():
                try:
                    task, address = _transfer.loads(request)
                    if len(attached) > _MOST_ATTACHED:
                        attached.clear()
                    if address is not None and address not in attached:
                        attached[address] = _native.attach(address)
                    outbox = Outbox(attached.get(address))
                    reply: Any = (*outbox.pack(self.make(task, scope, collating)), outbox.wanted)
                except Exception as error:
                    reply = _transfer.dump_error(error)
                connection.send_bytes(pickle.dumps(reply))
