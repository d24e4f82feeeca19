"""The labels along one axis."""

from __future__ import annotations

import array
import contextlib
import difflib
import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common._errors import FieldError, UsageError
from .._common._report import listed

Positions = NDArray[np.uint32]


def plain(value: Any) -> Any:
    """Python's own value for one of NumPy's."""
    return value.item() if isinstance(value, np.generic) else value


def is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def unknown(what: str, wanted: Any, known: Iterable[Any]) -> FieldError:
    """The error for a name that is not among `known`, with the nearest of those."""
    some = list(itertools.islice(known, 20_000))
    texts = {str(name).casefold(): name for name in some}
    near = [texts[text] for text in difflib.get_close_matches(str(wanted).casefold(), texts, 5, 0.5)]
    hint = f"Did you mean {listed(map(repr, near))}? " if near else ""
    return FieldError(
        f"there is no {what} {plain(wanted)!r}. {hint}There are: {listed(map(repr, some), 12) or 'none'}."
    )


def one_of(what: str, wanted: Any, known: Iterable[str]) -> str:
    """`wanted`, if it is among `known`."""
    if not isinstance(wanted, str) or wanted not in list(known):
        raise unknown(what, wanted, known)
    return wanted


def _as_range(labels: Sequence[Any]) -> range | None:
    if not len(labels) or type(plain(labels[0])) is not int:
        return None
    counted = range(labels[0], labels[0] + len(labels))
    return counted if all(map(operator.eq, labels, counted)) else None


class Labels:
    """Distinct labels. A subset shares its parent's, and adds four bytes for each of its own."""

    def __init__(self, axis: str, labels: Iterable[Any]) -> None:
        if not is_several(labels) or isinstance(labels, set | frozenset):
            raise UsageError(f"the axis {axis!r} needs a list of labels, not {labels!r}. To count, use range().")
        given: Any = labels if isinstance(labels, range | list | np.ndarray) else list(labels)
        self.axis = axis
        self._all: Sequence[Any] = given if isinstance(given, range) else _as_range(given) or tuple(map(plain, given))
        self._places = None if isinstance(self._all, range) else dict(zip(self._all, itertools.count(), strict=False))
        self._chosen: Positions | None = None
        if self._places is not None and len(self._places) < len(self._all):
            repeated = listed(repr(label) for label, count in Counter(self._all).items() if count > 1)
            advice = "Put a subject's repeated sessions on an axis 'session'." if axis == "subject" else "Rename them."
            raise UsageError(f"the axis {axis!r} has {repeated} more than once. {advice}")

    def __len__(self) -> int:
        return len(self._all if self._chosen is None else self._chosen)

    def values(self) -> Sequence[Any]:
        """The labels: a range, or a tuple."""
        return self._all if self._chosen is None else tuple(map(self._all.__getitem__, self._chosen.tolist()))

    def subset(self, positions: Positions) -> Labels:
        subset = object.__new__(Labels)
        subset.__dict__.update(vars(self), _chosen=positions if self._chosen is None else self._chosen[positions])
        return subset

    def _place(self, label: Any) -> int:
        try:
            if isinstance(label, bool | np.bool_) and self._places is None:
                raise KeyError(label)
            return self._all.index(plain(label)) if self._places is None else self._places[label]
        except (KeyError, ValueError, TypeError):
            raise unknown(self.axis, label, self.values()) from None

    def _places_of(self, labels: Any) -> Positions:
        """As `_place` of each, but for the usual labels without a call for each."""
        with contextlib.suppress(KeyError, TypeError, OverflowError):
            if self._places is not None:
                return np.fromiter(map(self._places.__getitem__, labels), np.uint32, len(labels))
            if isinstance(self._all, range) and self._all.step == 1 and not isinstance(labels[0], bool | np.bool_):
                numbers = (
                    labels if isinstance(labels, np.ndarray) else np.frombuffer(array.array("I", labels), np.uint32)
                )
                is_whole = numbers.dtype.kind in "iu" and numbers.ndim == 1
                if is_whole and 0 <= self._all.start <= numbers.min() and numbers.max() < min(self._all.stop, 2**32):
                    return np.subtract(numbers, self._all.start, dtype=np.uint32, casting="unsafe")
        return np.fromiter(map(self._place, labels), np.uint32, len(labels))

    def find(self, wanted: Iterable[Any]) -> Positions:
        """The positions of some labels, in their order; or, given a truth value for each, of the true ones."""
        labels: Any = wanted if isinstance(wanted, Sequence | np.ndarray) else list(wanted)
        if not len(labels):
            raise UsageError(f"no {self.axis} is chosen. Give one label or more.")
        if isinstance(labels[0], bool | np.bool_) and not isinstance(self._all[0], bool) and len(labels) == len(self):
            return self.find(list(itertools.compress(self.values(), labels)))
        positions = self._places_of(labels)
        if self._chosen is not None:
            own = np.full(len(self._all), len(self), np.uint32)
            own[self._chosen] = np.arange(len(self), dtype=np.uint32)
            positions = own[positions]
            if positions.max() == len(self):
                raise unknown(self.axis, labels[int(positions.argmax())], self.values())
        is_chosen = np.zeros(len(self), np.bool_)
        is_chosen[positions] = True
        if np.count_nonzero(is_chosen) < len(positions):
            raise UsageError(f"the {self.axis} {plain(Counter(labels).most_common(1)[0][0])!r} is chosen twice.")
        return positions
