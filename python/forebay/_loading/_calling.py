"""An epoch of a dataset with callables: in worker processes, or in the caller."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Protocol

from .. import _native
from .._common._errors import WorkerError
from .._common._generators import Scope
from .._data._dataset import Dataset
from ._workers import Launch, Workers

Fields = dict[str, Any]


class Batches(Protocol):
    """One epoch, as the engine gives it."""

    def next(self) -> Fields | None: ...
    def next_early(self) -> Fields | None: ...
    def settle(self) -> None: ...


def functions(ds: Dataset) -> list[Callable[..., Any]]:
    """Those that are not to run on threads."""
    return [call.function for call in ds._calls if not call.is_thread_safe]


def _serve(ds: Dataset, seed: int, count: int, connection: Connection) -> None:
    with contextlib.suppress(Exception):  # each sample then fails in the same way
        _ = ds.schema  # its callables may import libraries with generators
    with Scope(*functions(ds), seeds_callables=True):
        _native.serve(ds._native, seed, count, os.dup(connection.fileno()))


class Pool(Workers):
    """Workers that the engine's threads hand their rows to."""

    def __init__(self, ds: Dataset, count: int, launch: Launch, seeds: tuple[int, int]) -> None:
        _ = ds.schema  # learnt once, and not in each worker
        launch = launch if launch.dataset is not None else launch._replace(dataset=ds)
        super().__init__(count, partial(_serve, ds, seeds[0], count), launch, seeds[1])
        ends = [
            (os.dup(own.fileno()), process.pid) for own, process in zip(self.connections, self.processes, strict=True)
        ]
        self.native = _native.Processes(ends, launch.timeout)


class Calling:
    """Begins when the first batch is asked for, so that the callables see the objects of that moment."""

    def __init__(self, begin: Callable[[], tuple[_native.Batches, Pool | Scope]], is_persistent: bool) -> None:
        self._begin, self._is_persistent, self._is_over = begin, is_persistent, False
        self._running: tuple[_native.Batches, Pool | Scope] | None = None

    def _take(self, take: Callable[[_native.Batches], Fields | None]) -> Fields | None:
        if self._running is None:
            return None
        batches, place = self._running
        if isinstance(place, Scope):
            with place:
                return take(batches)
        try:
            return take(batches)
        except WorkerError as error:
            self._running, self._is_over = None, True
            raise place.lost(str(error)) from None

    def next(self) -> Fields | None:
        if self._running is None and not self._is_over:
            self._running = self._begin()
        fields = self._take(_native.Batches.next)
        if fields is None and self._running is not None:
            place, self._running, self._is_over = self._running[1], None, True
            if isinstance(place, Pool) and not self._is_persistent:
                place.close()
        return fields

    def next_early(self) -> Fields | None:
        return self._take(_native.Batches.next_early)

    def settle(self) -> None:
        if self._running is not None:
            self._running[0].settle()
