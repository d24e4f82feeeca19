"""Steps for whole batches, which a loader takes as `batch_steps=`."""

from __future__ import annotations

from .. import _native
from .._common import _arguments
from .._common._errors import UsageError
from .._common._steps import Step


class Mixing(Step):
    """A step that mixes each sample with the one before it."""

    _cuts: bool

    def __init__(self, alpha: float = 1.0, num_classes: int | None = None) -> None:
        self.alpha, self.num_classes = alpha, num_classes
        self._build()

    def _build(self) -> _native.Step:
        if not self.alpha > 0:
            raise UsageError(f"{type(self).__name__}: alpha must be above 0.")
        classes = None if self.num_classes is None else _arguments.count("num_classes", self.num_classes, 1)
        return _native.Step.mix(self._cuts, self.alpha, classes)


class MixUp(Mixing):
    """Blends each image with the one before it, by one share for the batch from Beta(`alpha`, `alpha`).

    `label` becomes a float32 share for each of `num_classes`, which is by default the number of `ds.classes`.
    """

    _cuts = False


class CutMix(Mixing):
    """Gives each image a rectangle of the one before it, and blends the labels by its area. See `MixUp`."""

    _cuts = True
