"""What `Dataset.map` takes: native steps and callables."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from .. import _native
from . import _generators
from ._errors import UsageError

# The engine's reasons to read a sample, besides delivering it.
_EXAMPLE, _CACHE = 1, 2


class Step:
    """A native step. Its public attributes are the arguments that it was made with."""

    def _build(self) -> _native.Step:
        """The engine's step. Making it checks the arguments."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Call:
    """A user's callable, in the form that the engine calls.

    Attributes:
        seeds_itself: Whether it is known to use the generators and yet to give the same result each time.
    """

    def __init__(self, function: Callable[..., Any], *, whole_sample: bool, is_thread_safe: bool) -> None:
        import inspect

        self.function, self._whole_sample, self.is_thread_safe = function, whole_sample, is_thread_safe
        self.seeds_itself = False
        self._locks: dict[int, threading.RLock] = {}
        try:
            self.takes_rng = "rng" in inspect.signature(function).parameters
        except (TypeError, ValueError):  # built-ins may have no signature
            self.takes_rng = False

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or type(self.function).__name__

    def __call__(self, value: Any, seeds: tuple[int, int, int, int]) -> Any:
        own, seed, reason, scope = seeds[:2], seeds[2], seeds[3], _generators.local.scope
        if self.is_thread_safe:
            return self._call(value, own)
        if reason == _EXAMPLE:
            with self._lock(), _generators.Scope(self.function, seeds_callables=False) as scope:
                scope.seed(seed)
                return self._call(value, own)
        if scope is None or not scope.seeds_callables:
            with self._lock():
                return self._call(value, own)
        is_watched = reason == _CACHE and not self.seeds_itself
        scope.watch() if is_watched else scope.seed(seed)
        scope.seeds_callables = False
        try:
            result = self._call(value, own)
        finally:
            scope.seeds_callables = True
        if is_watched and scope.were_used():
            raise UsageError(
                f"{self!r} draws random numbers, which a cache would repeat for ever. Put cache() before it."
            )
        return result

    def _lock(self) -> threading.RLock:
        """A forked child must not wait for a thread of its parent."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _call(self, value: Any, seed: tuple[int, int]) -> Any:
        try:
            if self.takes_rng:
                import numpy as np

                result = self.function(value, rng=np.random.Generator(np.random.PCG64(seed)))
            else:
                result = self.function(value)
        except StopIteration as stop:  # it would end the epoch in silence
            raise RuntimeError(f"{self.function!r} raised StopIteration") from stop
        if not self._whole_sample:
            return result
        if not isinstance(result, Mapping):
            raise UsageError(
                f"{self.function!r} returned {type(result).__name__}. Return the sample as a dict, "
                "or name the field that it works on with on=."
            )
        return dict(result)
