"""The way of a batch into pinned memory and onto a GPU. Importing this module imports PyTorch."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from .. import _native
from ._calling import Batches


def each_tensor(
    change: Callable[[torch.Tensor], Any], value: Any, other: Callable[[Any], Any] = lambda own: own
) -> Any:
    """`value` with its tensors changed. `other` gets the objects that are not looked into."""

    def inner(own: Any) -> Any:
        return each_tensor(change, own, other)

    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, PackedSequence):
        return PackedSequence(inner(value.data), value.batch_sizes, *map(inner, value[2:]))
    if isinstance(value, Mapping):
        items = {name: inner(own) for name, own in value.items()}
        if not isinstance(value, MutableMapping):
            return type(value)(items)  # type: ignore[call-arg]
        changed = copy.copy(value)
        for name, own in items.items():
            changed[name] = own
        return changed
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        copied = copy.copy(value)
        for name in {*(field.name for field in dataclasses.fields(value)), *getattr(value, "__dict__", ())}:
            if hasattr(value, name):
                object.__setattr__(copied, name, inner(getattr(value, name)))
        return copied
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))(list(map(inner, value)))
    return other(value)


class Cuda:
    """All that is asked of CUDA. The rest of this module is tested against a stand-in for it."""

    def __init__(self, device: torch.device | None) -> None:
        self._device = device
        self._stream: Any = None if device is None else torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def allocate(self, size: int) -> torch.Tensor:
        """PyTorch reuses this memory, and only once each copy from it has ended, on whichever stream."""
        return torch.empty(size, dtype=torch.uint8, pin_memory=True)

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if tensor.is_cuda or tensor.is_pinned() else tensor.pin_memory()

    def copy(self, batch: Any) -> tuple[Any, Any]:
        """Starts to copy on the side stream. Returns the batch on the device, and an event for the copy's end."""
        with torch.cuda.stream(self._stream):
            moved = each_tensor(lambda tensor: tensor.to(self._device, non_blocking=True), batch)
        return moved, self._stream.record_event()

    def hand_over(self, batch: Any, event: Any) -> None:
        """Has the caller's stream wait for the copy, and keeps the side stream from reusing the batch's memory."""
        stream = torch.cuda.current_stream(self._stream.device)
        stream.wait_event(event)

        def record(tensor: torch.Tensor) -> torch.Tensor:
            tensor.record_stream(stream)
            return tensor

        each_tensor(record, batch)


class Pinned:
    """Lends the engine pinned memory to make its batches in."""

    def __init__(self, loader: _native.Loader, cuda: Cuda) -> None:
        self._loader, self._cuda = loader, cuda
        # By address, for as long as the engine or a batch's array has it.
        self._lent: dict[int, torch.Tensor] = {}
        self._wanted = Counter[int]()

    def _stock(self, fields: Mapping[str, Any], rows: int) -> None:
        """Enough for the batches that may be in flight, if they are like this one."""
        arrays = [own for own in fields.values() if isinstance(own, np.ndarray) and own.size]
        sizes = Counter(own.nbytes // len(own) * rows for own in arrays)
        # Sizes that change from batch to batch are not worth a stock.
        steady, self._wanted = sizes & self._wanted, sizes
        have = Counter(map(len, list(self._lent.values())))
        for size, count in steady.items():
            for _ in range(count * (self._loader.depth() + 2) - have[size]):
                array = (memory := self._cuda.allocate(size)).numpy()
                self._lent[memory.data_ptr()] = memory
                weakref.finalize(array, self._lent.pop, memory.data_ptr(), None)
                self._loader.lend(array)

    def _own(self, tensor: torch.Tensor) -> torch.Tensor:
        """As a view of PyTorch's own allocation, or PyTorch would not know whose copies to wait for."""
        memory = self._lent.get(tensor.data_ptr())
        if memory is None or not tensor.is_contiguous():
            return self._cuda.pin(tensor)
        return memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)

    def take(self, fields: Mapping[str, Any], batch: Any, rows: int) -> Any:
        """`batch`, which was made of `fields`, in pinned memory."""
        self._stock(fields, rows)
        return each_tensor(self._own, batch, lambda own: own.pin_memory() if hasattr(own, "pin_memory") else own)


class Ahead:
    """One epoch's batches on the device. Each is copied while the one before it is in use, if it is ready by then."""

    def __init__(self, batches: Batches, finish: Callable[[dict[str, Any]], Any], cuda: Cuda) -> None:
        self._batches, self._finish, self._cuda = batches, finish, cuda
        self._early: tuple[Any, Any] | Exception | None = None
        # The sources of copies that may still run, with their events.
        self._sources: deque[tuple[Any, Any]] = deque()

    def __iter__(self) -> Iterator[Any]:
        return self

    def _start(self, fields: dict[str, Any] | None) -> tuple[Any, Any] | None:
        if fields is None:
            return None
        moved, event = self._cuda.copy(source := self._finish(fields))
        self._sources.append((source, event))
        return moved, event

    def __next__(self) -> Any:
        while self._sources and self._sources[0][1].query():
            self._sources.popleft()
        early, self._early = self._early, None
        self._batches.settle()
        if isinstance(early, Exception):
            raise early
        started = early or self._start(self._batches.next())
        if started is None:
            self.close()
            raise StopIteration
        self._cuda.hand_over(*started)
        try:
            self._early = self._start(self._batches.next_early())
        except Exception as error:  # it is raised when that batch is due
            self._early = error
        return started[0]

    def close(self) -> None:
        while self._sources:
            self._sources[0][1].synchronize()
            self._sources.popleft()

    def __del__(self) -> None:
        with contextlib.suppress(RuntimeError):
            self.close()
