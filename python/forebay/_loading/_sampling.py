"""A user's sampler, and what it takes to have it draw the same epoch again."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from .._common import _generators
from .._common._errors import UsageError

_END: Any = object()


class Sampling:
    """
    Attributes:
        is_batched: Whether the sampler gives lists of indices.
    """

    def __init__(self, sampler: Iterable[Any], *, is_batched: bool) -> None:
        self.sampler, self.is_batched = sampler, is_batched
        # The states, when the epoch began, of the generators that it drew from.
        self._begun: dict[str, str] = {}
        self._is_restored = False

    def _held(self) -> dict[str, _generators.Generator]:
        return {str(number): own for number, own in enumerate(_generators.held_by(self.sampler))}

    def items(self, *, resumes: bool, preview: bool) -> Iterator[Any]:
        """One epoch. Samplers may draw their order in `__iter__`, which waits until an item is asked for."""
        shared = _generators.global_ones()
        every = shared | self._held()
        before = {name: own.dump() for name, own in every.items()}
        replayed = {name: self._begun[name] for name in shared if name in self._begun and resumes and self._is_restored}
        for name, state in replayed.items():
            every[name].load(state)
        try:
            items = iter(self.sampler)
            if preview and items is self.sampler and not isinstance(items, Sized):  # it can be read only once
                items, self.sampler = itertools.tee(items)
            item = next(items, _END)
            used = {name: state for name, state in (before | replayed).items() if every[name].dump() != state}
        finally:
            for name in replayed:
                every[name].load(before[name])
        if preview:
            for name in used:
                every[name].load(before[name])
        else:
            self._begun, self._is_restored = used, False
        # A loop would call `iter` again, which starts some samplers anew.
        while item is not _END:
            if not self.is_batched or (item := list(item)):
                yield item
            item = next(items, _END)

    def state(self, *, in_mid_epoch: bool) -> dict[str, str]:
        """Between epochs, the global generators are the user's to save."""
        if in_mid_epoch:
            return dict(self._begun)
        return {name: own.dump() for name, own in (self._held() if self._begun else {}).items() if name in self._begun}

    def restore(self, states: Mapping[str, str]) -> None:
        try:
            for name, own in self._held().items():
                own.load(states[name]) if name in states else None
            self._begun, self._is_restored = dict(states), True
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            raise UsageError(
                f"the state does not fit this sampler's generators ({error}). Use the same sampler."
            ) from error
