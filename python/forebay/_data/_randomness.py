"""Noticing a random callable before its results are kept."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .._common._errors import UnavailableError, UsageError
from .._common._generators import Scope

if TYPE_CHECKING:
    from ._dataset import Dataset

_SAMPLES = 8
_SECONDS = 1


def _differ(one: Any, other: Any) -> bool:
    """A GPU may round otherwise from call to call."""
    import numpy as np

    if isinstance(one, np.ndarray | np.generic) and isinstance(other, np.ndarray | np.generic):
        if one.shape != other.shape or one.dtype.kind not in "fV":
            return one.shape != other.shape or one.tobytes() != other.tobytes()
        first, second = (np.nan_to_num(own.astype(np.float64)) for own in (one, other))
        return not np.allclose(first, second, 0, 1e-3 * np.abs(first).max(initial=0))
    return isinstance(one, str | bytes) and one != other


def _try(ds: Dataset, indices: Iterable[int], advice: str) -> None:
    """Reads each sample under two seeds. A callable that seeds the generators leaves them alike under both."""
    with Scope(*(call.function for call in ds._calls), seeds_callables=False) as scope:
        unused = [scope.seed(seed << 32 | seed) or scope.draws() for seed in (1, 2)]  # type: ignore[func-returns-value]
        for index in indices:
            values, after = [], []
            try:
                for seed in (1, 2):
                    scope.seed(seed << 32 | seed)
                    values.append(ds._native.get(index, seed))
                    after.append(scope.draws())
            except UnavailableError:
                raise
            except Exception:  # a bad sample fails when it is read in earnest
                continue
            used = [one != other for one, other, before in zip(*after, unused[0], strict=True) if one != before]
            if any(used) or any(map(_differ, *values)):
                names = " or ".join(map(repr, ds._calls))
                raise UsageError(f"{names} is random, and would be frozen at one draw. {advice}")
            for call in ds._calls if used else ():
                call.seeds_itself = True


def refuse(ds: Dataset, advice: str) -> None:
    """Fails if the callables of `ds` are random on a few of its samples."""
    if ds._calls and len(ds) and not ds._native.is_random():
        end = time.monotonic() + _SECONDS
        some = dict.fromkeys(number * len(ds) // _SAMPLES for number in range(_SAMPLES))
        _try(ds, (index for index in some if not index or time.monotonic() < end), advice)


@contextlib.contextmanager
def refusing(ds: Dataset, advice: str) -> Iterator[None]:
    """For a pass over all of `ds`: also fails if a callable draws for only some samples."""
    if not ds._calls or any(call.seeds_itself for call in ds._calls):
        yield
        return
    scope = Scope(*(call.function for call in ds._calls), seeds_callables=False)
    before = scope.states()
    yield
    if scope.states() != before:  # another thread may have drawn
        _try(ds, range(len(ds)), advice)
