"""`Writer`: writing batches as a model makes them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any

from .. import _native
from .._common import _arguments, _stores
from .._common._errors import UsageError
from .._data._open import Path
from ._convert import shard_sizes
from ._meeting import Meeting


def _column(name: str, batch: Any) -> Any:
    from .._common import _arrays

    if isinstance(batch, list | tuple | range):
        return list(batch)
    array = _arrays.plain(batch)
    if array is None and hasattr(batch, "__array__"):
        array = _arrays.plain(_arrays.as_array(batch))
    if array is None:
        raise UsageError(f"{name!r} is {type(batch).__name__}. Pass a batch: an array, a tensor or a list.")
    return array.tolist() if array.dtype.kind in "OUST" and array.ndim else array


class Writer:
    """Writes batches so that `open(destination)` gives their samples, in a `with` block.

    The destination appears, whole, when the block ends without an exception. Under `torch.distributed` every rank
    enters the block, and the destination is a folder with the shards of one rank after those of another.

    The arguments are those of `convert`, and:

    Args:
        classes: The names that the numbers in `label` stand for.
        alone: Whether this process writes by itself, also under `torch.distributed`.
    """

    __module__ = "forebay"

    def __init__(
        self,
        destination: Path,
        *,
        format: str | None = None,
        encode: str = "keep",
        compression: str | None = None,
        shard_size: int | str | None = None,
        overwrite: bool = False,
        verify: bool = False,
        classes: Sequence[str] | None = None,
        alone: bool = False,
        storage_options: _stores.Options | None = None,
    ) -> None:
        if isinstance(classes, str):
            raise UsageError("classes= must be a list of names.")
        self._destination, self._alone = _arguments.place(destination), alone
        self._classes = None if classes is None else [str(name) for name in classes]
        storage = _stores.here(_stores.settings(storage_options))
        self._options = {"format": format, "encode": str(encode), "compression": compression, "storage": storage}
        self._flags = {"overwrite": bool(overwrite), "verify": bool(verify)} | shard_sizes(shard_size)
        self._native: _native.Writer | None = None

    @contextlib.contextmanager
    def _reporting(self, topic: str) -> Iterator[None]:
        """Tells the other ranks of a failure, and discards what was written."""
        try:
            yield
        except BaseException as error:
            self._close()
            self._meeting.say(topic, failure=error)
            raise

    def _close(self) -> None:
        native, self._native = self._native, None
        if native is not None:
            native.close()

    def __enter__(self) -> Writer:
        if self._native is not None:
            raise UsageError("this writer is open already. Make another for another destination.")
        meeting = self._meeting = Meeting(alone=self._alone)
        self._process = os.getpid()
        with self._reporting("open"):
            shared = os.urandom(8).hex() if meeting.rank == 0 else meeting.hear("open", [0])[0]
            part = meeting.rank, meeting.ranks, shared
            self._native = _native.Writer(self._destination, self._options | self._flags, self._classes, part)
        with self._reporting("flushed"):
            meeting.say("open", shared)
            meeting.hear("open", range(meeting.ranks))
        return self

    def write(self, /, **batch: Any) -> None:
        """Adds samples. Each field is an array or a tensor on any device, or a list, with a row for each sample."""
        if self._native is None or self._process != os.getpid():
            raise UsageError("the writer is not open here. Write within its `with` block, in that process.")
        self._native.write([(name, _column(name, own)) for name, own in batch.items()])

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        meeting, native = self._meeting, self._native
        if native is None or self._process != os.getpid():
            return
        # Rank 0 says only whether all went well.
        topic = "published" if meeting.rank == 0 else "flushed"
        if error is not None:
            self._close()
            meeting.say(topic, failure=error)
            return
        with self._reporting(topic):
            meeting.say("flushed", native.flush())
            if meeting.rank == 0:
                native.publish([tuple(own) for own in meeting.hear("flushed", range(meeting.ranks))])
                meeting.say("published")
        self._close()
        meeting.hear("published", [0])
        # The store may end with rank 0.
        meeting.say("left")
        meeting.hear("left", range(meeting.ranks if meeting.rank == 0 else 0))
