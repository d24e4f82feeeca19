"""Which part of the data is this rank's, and the seed that the ranks share. None of it is a collective."""

from __future__ import annotations

import hashlib
import itertools
import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .._common._errors import UsageError

# How long a rank waits to learn whether the others have its sampler. One that comes later still learns it.
_PATIENCE = 5
_COMPARED = 1 << 21
# For loaders that shuffle, and for others: `initial_seed()`, and the draw of the first loader under it.
_firsts: dict[bool, tuple[int, int]] = {}


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def is_under_accelerate() -> bool:
    """Whether there is an `Accelerator`. It takes a loader for that of all ranks, and shards it."""
    state = sys.modules.get("accelerate.state")
    return state is not None and bool(state.is_initialized())


def draw(generator: torch.Generator | None) -> int:
    return int(
        torch.empty((), dtype=torch.int64, device=generator.device if generator else "cpu").random_(generator=generator)
    )


def draw_seed(generator: torch.Generator | None, *, shuffles: bool) -> int:
    """The first loader after `torch.manual_seed(n)` has the seed n, and each later one a draw."""
    drawn, initial = draw(generator), torch.initial_seed()
    known, first = _firsts.get(shuffles, (None, None))
    if generator is None and (known != initial or drawn in (first, draw(torch.Generator().manual_seed(initial)))):
        _firsts[shuffles] = initial, drawn
        return initial
    return drawn


def place(rank: int | None, world_size: int | None, group: Any, *, by_default: bool) -> tuple[int, int]:
    """The rank and the world size. Those of `torch.distributed` count if any was told, or `by_default`."""
    if group is not None:
        if rank is not None or world_size is not None:
            raise UsageError("group= gives the rank and the world size. Leave out rank= and world_size=.")
        if dist.get_rank(group) < 0:
            raise UsageError("this process is not in group=. Pass the group of its own that shares the data.")
        return dist.get_rank(group), dist.get_world_size(group)
    if world_size is None:
        world_size = dist.get_world_size() if is_distributed() and (by_default or rank is not None) else 1
    if rank is None and world_size > 1 and not is_distributed():
        raise UsageError("torch.distributed is not initialised, so world_size= needs rank= too.")
    return rank if rank is not None else dist.get_rank() if world_size > 1 else 0, world_size


def _meeting(name: str) -> tuple[Any, str]:
    """The job's store, and the key that each rank gets when it asks for `name` for the same time."""
    store = dist.distributed_c10d._get_default_store()
    return store, f"forebay/{name}/{store.add(f'forebay/{name}/rank{dist.get_rank()}', 1)}"


def shared_seed(seed: int, name: str) -> int:
    """That of rank 0, which waits for nobody. So ranks that share a model agree too."""
    store, key = _meeting(name)
    if dist.get_rank() == 0:
        store.set(key, str(seed))
    return int(store.get(key))


def refuse_same_samples(indices: Iterable[Any], data: str, world_size: int, group: Any) -> None:
    """Fails if all ranks are about to load the same samples of the same data."""
    own = np.sort(np.fromiter(itertools.islice(indices, _COMPARED), np.int64))
    ranks = "all" if group is None else dist.get_process_group_ranks(group)
    (store, key), digest = _meeting(f"samplers/{ranks}"), hashlib.sha256(data.encode() + own.tobytes()).hexdigest()
    store.add(f"{key}/{digest}", 1), store.add(key, 1)
    end = time.monotonic() + _PATIENCE
    while len(own) and store.add(key, 0) <= (alike := store.add(f"{key}/{digest}", 0)) and time.monotonic() < end:
        if alike == world_size:
            raise UsageError(
                "the sampler gives every rank the same samples, and what a sampler gives is not sharded. Use shuffle=, "
                "weights= or a DistributedSampler; or pass world_size=1 if that is meant."
            )
        time.sleep(0.01)
