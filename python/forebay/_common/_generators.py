"""The random generators that a user's code draws from, and seeding them for each sample."""

from __future__ import annotations

import base64
import json
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ._reach import reachable

_GAMMA = 0x9E3779B97F4A7C15


class Generator(NamedTuple):
    """Any library's. A seed has 64 bits, and a state is made of what JSON holds, and of arrays."""

    seed: Callable[[int], object]
    get: Callable[[], Any]
    set: Callable[[Any], object]
    draw: Callable[[], float]

    def dump(self) -> str:
        return json.dumps(self.get(), default=lambda array: array.tolist())

    def load(self, text: str) -> None:
        self.set(json.loads(text))


def _of_python(own: Any) -> Generator:
    return Generator(
        own.seed, own.getstate, lambda state: own.setstate((state[0], tuple(state[1]), state[2])), own.random
    )


def _of_old_numpy(own: Any) -> Generator:
    # PyTorch has the same algorithm, and takes the other half of the seed.
    return Generator(lambda seed: own.seed(seed >> 32), lambda: own.get_state(legacy=False), own.set_state, own.random)


def _of_numpy(own: Any) -> Generator:
    def put(state: Any) -> None:
        own.bit_generator.state = state

    return Generator(
        lambda seed: put(type(own.bit_generator)(seed).state), lambda: own.bit_generator.state, put, own.random
    )


def _of_torch(own: Any) -> Generator:
    torch = sys.modules["torch"]
    return Generator(
        own.manual_seed,
        lambda: base64.b64encode(own.get_state().numpy()).decode(),
        lambda state: own.set_state(torch.frombuffer(bytearray(base64.b64decode(state)), dtype=torch.uint8)),
        lambda: float(torch.rand((), generator=own, dtype=torch.float64, device="cpu")),
    )


def global_ones() -> dict[str, Generator]:
    import numpy as np

    found = {"random": _of_python(random), "numpy": _of_old_numpy(np.random)}
    return found | {"torch": _of_torch(sys.modules["torch"].default_generator)} if sys.modules.get("torch") else found


def held_by(*roots: object) -> Iterator[Generator]:
    """The other generators that `roots` can reach, such as those inside albumentations' `Compose`."""
    import numpy as np

    torch = sys.modules.get("torch")
    shared = [getattr(own, "__self__", None) for own in (random.random, np.random.get_state)]
    for own in reachable(*roots):
        if any(own is other for other in shared):
            continue
        if type(own) is random.Random:
            yield _of_python(own)
        elif type(own) is np.random.RandomState:
            yield _of_old_numpy(own)
        elif type(own) is np.random.Generator:
            yield _of_numpy(own)
        elif torch and type(own) is torch.Generator and own is not torch.default_generator and own.device.type == "cpu":
            yield _of_torch(own)


class _Local(threading.local):
    scope: Scope | None = None


local = _Local()


class Scope:
    """Within it, this thread seeds the generators. Afterwards they are as they were before the first seed.

    Attributes:
        seeds_callables: Whether the engine's calls are each to be seeded. Those within a call are not.
    """

    def __init__(self, *roots: object, seeds_callables: bool) -> None:
        self.seeds_callables, self._unused = seeds_callables, list[float]()
        self._seed = 0
        self._saved: list[Any] | None = None
        self._streams: list[tuple[Generator, int]] = [(own, 0) for own in global_ones().values()]
        # Generators that were seeded alike are meant to draw alike, as for an image and its mask.
        numbers: dict[str, int] = {}
        self._streams += [
            (own, numbers.setdefault(own.dump(), len(numbers) + 1) * _GAMMA % 2**64) for own in held_by(*roots)
        ]

    def __enter__(self) -> Scope:
        self._outer, local.scope = local.scope, self
        return self

    def __exit__(self, *raised: object) -> None:
        local.scope, saved, self._saved = self._outer, self._saved, None
        for (own, _), state in zip(self._streams, saved or (), strict=False):
            own.set(state)

    def states(self) -> list[str]:
        return [own.dump() for own, _ in self._streams]

    def seed(self, seed: int) -> None:
        if self._saved is None:
            self._saved = [own.get() for own, _ in self._streams]
        self._seed = seed
        for own, stream in self._streams:
            own.seed(seed ^ stream)

    def next_seed(self) -> int:
        """For the native steps of a dataset that the user's code reads from."""
        self._seed = (self._seed + _GAMMA) % 2**64
        return self._seed

    def draws(self) -> list[float]:
        return [own.draw() for own, _ in self._streams]

    def watch(self) -> None:
        """Seeds the generators so that `were_used` can tell."""
        if not self._unused:
            self.seed(0)
            self._unused = self.draws()
        self.seed(0)

    def were_used(self) -> bool:
        return self.draws() != self._unused
