"""Windows in the form that braindecode's trainers take."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

import numpy as np
from torch.utils import data

from .._common._errors import UsageError
from .._common._extras import needed
from .._data._dataset import Dataset

Item = tuple[Any, Any, list[int]]


class Windows(data.Dataset[Item]):
    """Gives a window's signal, its target, and `[its number within its trial, start, stop]`.

    Attributes:
        y: All targets, which skorch takes as `y=` for a stratified split.
    """

    def __init__(self, windows: Dataset, target: str) -> None:
        self._windows = windows.tuples("signal")
        targets = windows.array(target)
        if targets.dtype.kind not in "biuf":
            raise UsageError(
                f"the target {target!r} must be a number for every window. Leave out those without one with where(), "
                "and turn text into numbers with map()."
            )
        self.y = targets.astype(np.float32 if targets.dtype.kind == "f" else np.int64)

    def __len__(self) -> int:
        return len(self._windows)

    def _place(self, index: int, length: int) -> list[int]:
        return list((self._windows._native.window(index) or (0, 0, 0, length))[1:])

    def __getitem__(self, index: SupportsIndex) -> Item:
        position = range(len(self))[operator.index(index)]
        signal = self._windows[position][0]
        return signal, self.y[position], self._place(position, signal.shape[-1])

    def get_metadata(self) -> Any:
        """A DataFrame with braindecode's columns, for its samplers and for predictions by trial."""
        length = self._windows.schema["signal"].shape[-1] or 0
        places = [self._place(index, length) for index in range(len(self))]
        columns = ["i_window_in_trial", "i_start_in_trial", "i_stop_in_trial"]
        return needed("pandas", "cohort").DataFrame(places, columns=columns).assign(target=list(self.y))
