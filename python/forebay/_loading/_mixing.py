"""The steps that a loader takes as `batch_steps=`."""

from __future__ import annotations

from typing import Any

from .. import vision
from .._common import _arguments
from .._common._errors import UsageError
from .._common._steps import Step
from .._data._twins import flat, name_of
from ..vision._batches import Mixing


def _native(step: Any, classes: int | None) -> Step:
    """Also for torchvision's of the same names."""
    if isinstance(step, Mixing) or name_of(step) in ("MixUp", "CutMix"):
        is_cut = isinstance(step, vision.CutMix) or name_of(step) == "CutMix"
        return (vision.CutMix if is_cut else vision.MixUp)(step.alpha, step.num_classes or classes)
    if isinstance(step, vision.RandomChoice) or name_of(step) == "RandomChoice":
        return vision.RandomChoice([_native(own, classes) for own in step.transforms], step.p)
    raise UsageError(f"batch_steps= takes MixUp, CutMix or a RandomChoice of those, not {step!r}. Pass that to map().")


def steps(given: Any, dataset: Any) -> list[Step]:
    """With the number of the dataset's classes, where they were not told one."""
    if given is None:
        return []
    classes = getattr(dataset, "classes", None)
    return [_native(own, len(classes) if classes else None) for step in _arguments.items(given) for own in flat(step)]
