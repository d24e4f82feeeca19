"""Steps for recordings and their windows, with the results of MNE and braindecode.

Before `windows` a step treats the whole recording, yet only what a window depends on is read. After it, a step treats
each window by itself. All leave the values of trigger channels alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _native
from ._common import _arguments
from ._common._errors import UsageError
from ._common._steps import Step

__all__ = [
    "Bipolar",
    "Clip",
    "Filter",
    "Interpolate",
    "MovingStandardize",
    "Notch",
    "Pick",
    "Reference",
    "Resample",
    "Scale",
    "SetChannels",
    "Standardize",
]

_MONTAGES = ("standard_1020", "standard_1005", "colin27_1020", "colin27_1005")


def _names(channels: str | Iterable[str]) -> list[str]:
    names: list[Any] = [channels] if isinstance(channels, str) else list(channels)
    if isinstance(channels, set | frozenset) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"channels must be a list of names, not {channels!r}.")
    return [str(name) for name in names]


class SetChannels(Step):
    """Says what the files do not of their channels, for the steps and measures that follow. It changes no value.

    Names are found as `Pick` finds them. A recording may lack some, but each must be in one at least.

    Args:
        types: MNE's name of the type, such as "eog", "ecg", "emg", "stim" or "misc", by channel.
        bads: Channels that are bad, besides those that are marked so already.
        rename: The new name, by the present one. The other arguments may use either.
        montage: "standard_1020" or "standard_1005"; or, by channel, metres to the right, to the front and up.
    """

    def __init__(
        self,
        types: Mapping[str, str] | None = None,
        bads: str | Iterable[str] = (),
        rename: Mapping[str, str] | None = None,
        montage: str | Mapping[str, Iterable[float]] | None = None,
    ) -> None:
        self.types, self.rename = dict(types or {}), dict(rename or {})
        self.bads = _names(sorted(bads) if isinstance(bads, set | frozenset) else bads)
        self.montage = _positions(montage) if isinstance(montage, Mapping) else montage
        self._build()

    def _build(self) -> _native.Step:
        given = list(self.montage.items()) if isinstance(self.montage, dict) else None
        if given is None and self.montage not in (None, *_MONTAGES):
            raise UsageError(
                f"montage={self.montage!r} is unknown. Use one of {', '.join(_MONTAGES)}, or a dict of positions, such "
                'as raw.get_montage().get_positions()["ch_pos"] of MNE.'
            )
        montage = isinstance(self.montage, str), given
        return _native.Step.set_channels(list(self.types.items()), self.bads, list(self.rename.items()), montage)


def _positions(montage: Mapping[str, Iterable[float]]) -> dict[str, list[float]]:
    positions = {name: _arguments.floats(position) for name, position in montage.items()}
    for name, position in positions.items():
        if len(position) != 3:
            raise UsageError(f"the position of {name!r} is {position}. Give three numbers, in metres.")
    return positions


class Pick(Step):
    """Keeps these channels, in this order and under these names; or those of some types. The others are not read.

    Args:
        channels: A name need not have the stored one's case, type, padding dots or common reference: `Fp1` finds
            `EEG FP1-REF`.
        types: Such as "eeg" or ["eeg", "eog"], in place of names. Bad channels stay.
        missing: "zeros" makes up a channel that a recording lacks, and marks it as bad.
    """

    def __init__(
        self,
        channels: str | Iterable[str] | None = None,
        *,
        types: str | Iterable[str] | None = None,
        missing: Literal["raise", "zeros"] = "raise",
    ) -> None:
        if (channels is None) == (types is None) or missing not in (
            ("raise",) if channels is None else ("raise", "zeros")
        ):
            raise UsageError('Pick takes either types=, or names and perhaps missing="zeros".')
        self.channels = None if channels is None else _names(channels)
        self.types, self.missing = None if types is None else _names(types), missing
        self._build()

    def _build(self) -> _native.Step:
        if self.types is None:
            return _native.Step.pick(self.channels or [], self.missing == "zeros")
        return _native.Step.pick_types(
            [own for kind in self.types for own in (("mag", "grad") if kind == "meg" else [kind])]
        )


class Interpolate(Step):
    """Replaces the bad EEG channels by splines through the good ones, as MNE's `interpolate_bads` does.

    They are then good. It needs positions, from the files or from `SetChannels`.
    """

    def _build(self) -> _native.Step:
        return _native.Step.interpolate()


class Bipolar(Step):
    """Gives the first channel of each pair less the second, as in `Fp1-F7`, after the channels that are in no pair."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.pairs = [_names(pair) for pair in pairs]
        if any(len(pair) != 2 for pair in self.pairs):
            raise UsageError(f'Bipolar takes pairs of channels, as in [("Fp1", "F7"), ("F7", "T7")], not {self.pairs}.')
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.bipolar([(first, second) for first, second in self.pairs])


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
