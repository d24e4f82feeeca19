"""Steps that draw other steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._common import _arguments
from .._common._errors import UsageError
from .._common._steps import Step
from . import _options
from ._options import Numbers


class RandomApply(Step):
    """Applies all of `transforms`, which are steps of this module, with probability `p`."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        self.transforms, self.p = _arguments.items(transforms), p
        self._build()

    def _build(self) -> _native.Step:
        if not all(isinstance(step, Step) for step in self.transforms):
            raise UsageError("RandomApply takes native steps. A callable can toss the coin itself, with its `rng`.")
        return _native.Step.random_apply([step._build() for step in self.transforms], self.p)


class RandAugment(Step):
    """Applies `num_ops` of fourteen operations at one `magnitude`. It goes before `ToTensor`."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Numbers | None = None,
        *,
        mask_fill: float = 0,
    ) -> None:
        self.num_ops, self.magnitude, self.num_magnitude_bins = num_ops, magnitude, num_magnitude_bins
        self.interpolation, self.fill = interpolation, fill
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        ops, magnitude, bins = (
            _arguments.count(own, getattr(self, own)) for own in ("num_ops", "magnitude", "num_magnitude_bins")
        )
        return _native.Step.rand_augment(ops, magnitude, bins, _options.sampling(self))


class TrivialAugmentWide(Step):
    """Applies one of fourteen operations at a random magnitude. It goes before `ToTensor`."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Numbers | None = None,
        *,
        mask_fill: float = 0,
    ) -> None:
        self.num_magnitude_bins, self.interpolation, self.fill = num_magnitude_bins, interpolation, fill
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        bins = _arguments.count("num_magnitude_bins", self.num_magnitude_bins)
        return _native.Step.trivial_augment_wide(bins, _options.sampling(self))


class RandomChoice(Step):
    """Applies one of `transforms`, drawn in proportion to `p`. They are all steps for images, or all for batches."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        self.transforms, self.p = _arguments.items(transforms), p
        self._build()

    def _build(self) -> _native.Step:
        if not all(isinstance(step, Step) for step in self.transforms):
            raise UsageError("RandomChoice takes native steps. A callable can make the choice itself, with its `rng`.")
        weights = [1.0] * len(self.transforms) if self.p is None else _arguments.floats(self.p)
        return _native.Step.random_choice([step._build() for step in self.transforms], weights)
