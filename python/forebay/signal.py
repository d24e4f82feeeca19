"""Steps for recordings and their windows, with the results of MNE and braindecode.

Before `windows` a step treats the whole recording, yet only what a window depends on is read. After it, a step treats
each window by itself. All leave the values of trigger channels alone.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import _native
from ._common import _arguments
from ._common._errors import UsageError
from ._common._steps import Step

__all__ = [
    "Clip",
    "Filter",
    "MovingStandardize",
    "Notch",
    "Pick",
    "Reference",
    "Resample",
    "Scale",
    "Standardize",
]


def _names(channels: str | Iterable[str]) -> list[str]:
    names: list[Any] = [channels] if isinstance(channels, str) else list(channels)
    if isinstance(channels, set | frozenset) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"channels must be a list of names, not {channels!r}.")
    return [str(name) for name in names]


class Pick(Step):
    """Keeps these channels, in this order and under these names. The others are not read.

    A name need not have the stored one's case, type, padding dots or common reference: `Fp1` finds `EEG FP1-REF`.
    """

    def __init__(self, channels: str | Iterable[str]) -> None:
        self.channels = _names(channels)
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.pick(self.channels)


class Reference(Step):
    """Subtracts from each EEG channel that is not marked as bad the mean of them all, or of the channels named."""

    def __init__(self, channels: str | Iterable[str] = "average") -> None:
        self.channels = channels if isinstance(channels, str) else _names(channels)
        self._build()

    def _build(self) -> _native.Step:
        if not self.channels:
            raise UsageError('Reference takes "average", or one or more channels.')
        return _native.Step.reference([] if self.channels == "average" else _names(self.channels))


class Filter(Step):
    """Passes from `low` to `high` hertz, as MNE's `raw.filter` does. With `None` for one, it is a low- or high-pass."""

    def __init__(self, low: float | None = None, high: float | None = None) -> None:
        self.low, self.high = low, high
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.filter(self.low or None, self.high)


class Notch(Step):
    """Takes out a narrow band around each frequency, as MNE's `raw.notch_filter` does."""

    def __init__(self, freqs: float | Iterable[float]) -> None:
        self.freqs = _arguments.floats(freqs)
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.notch(self.freqs)


class Resample(Step):
    """Changes the rate to `sfreq` hertz, as MNE's `raw.resample(sfreq, method="polyphase")` does."""

    def __init__(self, sfreq: float) -> None:
        self.sfreq = sfreq
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.resample(self.sfreq)


class Scale(Step):
    """Multiplies. A factor of 1e6 gives microvolts."""

    def __init__(self, factor: float) -> None:
        self.factor = factor
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.scale(self.factor)


class Clip(Step):
    """Bounds the values. `None` leaves a side open."""

    def __init__(self, low: float | None = None, high: float | None = None) -> None:
        self.low, self.high = low, high
        self._build()

    def _build(self) -> _native.Step:
        unbounded = float("inf")
        return _native.Step.clip(
            -unbounded if self.low is None else self.low, unbounded if self.high is None else self.high
        )


class Standardize(Step):
    """Gives each channel mean 0 and standard deviation 1. A constant channel becomes 0."""

    def _build(self) -> _native.Step:
        return _native.Step.standardize()


class MovingStandardize(Step):
    """Braindecode's `exponential_moving_standardize`.

    Args:
        factor: The weight of each new sample.
        init_block_size: This many samples at the start are standardised by their own mean and deviation.
        eps: The least deviation that is divided by. Braindecode's 1e-4 suits microvolts; this default also suits volts.
    """

    def __init__(self, factor: float = 0.001, *, init_block_size: int | None = None, eps: float = 1e-12) -> None:
        self.factor, self.init_block_size, self.eps = factor, init_block_size, eps
        self._build()

    def _build(self) -> _native.Step:
        block = _arguments.count("init_block_size", self.init_block_size or 0)
        return _native.Step.moving_standardize(self.factor, block, self.eps)
