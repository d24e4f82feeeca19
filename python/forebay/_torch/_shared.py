"""A batch's way from a worker process to the loader, through memory that they share."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._common import _transfer

Memory = NDArray[np.uint8]
# Smaller arrays travel with the message.
_LEAST = 16 << 10
_ALIGNMENT = 64


class Outbox:
    """A worker's room for one batch.

    Attributes:
        wanted: The bytes that the batch would take, whether or not there are as many.
    """

    def __init__(self, memory: Memory | None) -> None:
        self._memory, self._used, self.wanted = np.empty(0, np.uint8) if memory is None else memory, 0, 0

    def _take(self, size: int) -> Memory | None:
        if size < _LEAST or self._used + size > len(self._memory):
            return None
        start, self._used = self._used, self._used + size + -size % _ALIGNMENT
        return self._memory[start : start + size]

    def stack(self, batch: list[Any], **_: Any) -> Any:
        """As PyTorch collates tensors, but into this room, and never into `/dev/shm`."""
        first = batch[0]
        is_plain = all(
            type(own) is torch.Tensor and own.dtype == first.dtype and not own.requires_grad for own in batch
        )
        is_plain = is_plain and first.is_cpu and first.layout == torch.strided and not first.is_nested
        room = self._take(first.nbytes * len(batch)) if is_plain else None
        if room is None:
            return torch.stack(batch)
        return torch.stack(batch, out=torch.from_numpy(room).view(first.dtype).view(len(batch), *first.shape))

    def pack(self, batch: Any) -> tuple[bytes, list[tuple[int, int]]]:
        """The pickle, and where its large arrays lie."""
        spans, base = list[tuple[int, int]](), self._memory.ctypes.data

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            own = np.frombuffer(buffer.raw(), np.uint8)
            self.wanted += (len(own) + _ALIGNMENT) * (len(own) >= _LEAST)
            if not 0 <= own.ctypes.data - base < len(self._memory):
                if (room := self._take(len(own))) is None:
                    return True
                room[:], own = own, room
            spans.append((own.ctypes.data - base, len(own)))
            return False

        return _transfer.dumps(batch, is_in_band), spans


def unpack(pickled: bytes, spans: list[tuple[int, int]], memory: Any) -> Any:
    """A small part is copied out, or a loop that kept it would keep the whole."""
    parts = (memory[start : start + size] for start, size in spans)
    return _transfer.loads(pickled, buffers=[part.copy() if 8 * len(part) < len(memory) else part for part in parts])
