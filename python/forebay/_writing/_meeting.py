"""How the ranks that write one destination tell each other how far they are."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import Any

from .._common._errors import WorkerError


class Meeting:
    """Messages by the job's store. Collectives would get mixed up with the model's as soon as one rank fails."""

    def __init__(self, *, alone: bool) -> None:
        dist = sys.modules.get("torch.distributed")
        self.rank, self.ranks, self._said = 0, 1, dict[str, Any]()
        if not alone and dist is not None and dist.is_available() and dist.is_initialized():
            self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
            self._store = dist.distributed_c10d._get_default_store()
            self._lead = f"forebay/writer/{self._store.add(f'forebay/writer/rank{self.rank}', 1)}"

    def say(self, topic: str, message: Any = None, *, failure: BaseException | None = None) -> None:
        self._said[topic] = message
        if self.ranks > 1:
            cause = failure and f"{type(failure).__name__}: {failure}"
            self._store.set(f"{self._lead}/{topic}/{self.rank}", json.dumps([message, cause]))

    def hear(self, topic: str, ranks: Iterable[int]) -> list[Any]:
        """Waits for as long as the process group would."""
        return [self._said[topic] if rank == self.rank else self._message(topic, rank) for rank in ranks]

    def _message(self, topic: str, rank: int) -> Any:
        try:
            message, cause = json.loads(self._store.get(f"{self._lead}/{topic}/{rank}"))
        except RuntimeError as error:
            advice = "Every rank must enter the block; for a writer on only one, pass alone=True."
            raise WorkerError(f"rank {rank} did not answer the writer. {advice}") from error
        if cause:
            raise WorkerError(f"nothing was written, because rank {rank} failed: {cause}")
        return message
