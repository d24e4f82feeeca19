"""`Dataset.recordings`: what describes each recording."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex, overload

from .. import _native

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Annotation(NamedTuple):
    """A note on a stretch of a recording, in seconds from its first sample. Gaps take no time."""

    onset: float
    duration: float
    description: str


class Segment(NamedTuple):
    """The samples from `start` to `stop`, between gaps. `onset` is the clock's seconds, if the file has them."""

    start: int
    stop: int
    onset: float | None


class Recording:
    """One recording, as the steps so far leave it.

    Attributes:
        path: Its file, if it has one.
        channels: The names of the rows of its signal.
        sfreq: Its samples in a second.
        n_times: Its samples in all.
    """

    def __init__(self, native: _native.Recording) -> None:
        self._native = native
        self.path, self.channels, self.sfreq, self.n_times = native.header()

    @property
    def channel_types(self) -> list[str]:
        """MNE's name for what each channel measures, such as "eeg", "eog" or "stim"."""
        return [kind for kind, _, _ in self._native.sensors()]

    @property
    def bads(self) -> list[str]:
        """The channels that are marked as bad."""
        return [name for name, (_, is_bad, _) in zip(self.channels, self._native.sensors(), strict=True) if is_bad]

    @property
    def positions(self) -> NDArray[np.float64]:
        """(channels, 3): metres to the right, to the front and up. NaN where that is not known."""
        import numpy as np

        return np.array([position or [np.nan] * 3 for _, _, position in self._native.sensors()]).reshape(-1, 3)

    @property
    def annotations(self) -> list[Annotation]:
        """Its annotations in order. For EDF+, the first call takes a pass over the file."""
        return [Annotation(*note) for note in self._native.annotations()]

    @property
    def segments(self) -> list[Segment]:
        """The stretches between its gaps: one, if it has none."""
        return [Segment(*segment) for segment in self._native.segments()]

    def __repr__(self) -> str:
        place = f": {self.path}" if self.path else ""
        return f"<Recording of {len(self.channels)} channels, {self.n_times} samples at {self.sfreq:g} Hz{place}>"


class Recordings(Sequence[Recording]):
    """A dataset's recordings. Each is looked at when it is asked for."""

    def __init__(self, native: _native.Dataset) -> None:
        self._native = native

    def __len__(self) -> int:
        return self._native.count()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Recording: ...
    @overload
    def __getitem__(self, index: slice) -> list[Recording]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Recording | list[Recording]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return Recording(_native.Recording(self._native, operator.index(index)))

    def __repr__(self) -> str:
        return f"<{len(self)} recordings>"
