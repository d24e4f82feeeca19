"""Masks, boxes and keypoints in the types that torchvision's v2 takes, for transforms that have no native step."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._common._errors import UsageError
from ._twins import name_of

# The key of a field's visibilities, which v2's keypoints lack.
_VISIBILITY = "{} visibility"


class Targets(NamedTuple):
    """The fields that go with an image. `rows` have one for each object, and do not move."""

    masks: list[str]
    boxes: list[str]
    keypoints: list[str]
    rows: list[str]

    @property
    def moving(self) -> list[str]:
        return self.masks + self.boxes + self.keypoints

    def wrap(self, sample: dict[str, Any], image: Any) -> dict[str, Any]:
        import torch
        from torchvision import tv_tensors
        from torchvision.transforms.v2.functional import get_size

        values = {name: tv_tensors.Mask(sample[name]) for name in self.masks if sample[name] is not None}
        size = get_size(image) if self.boxes or self.keypoints else None
        values |= {name: tv_tensors.BoundingBoxes(sample[name], format="XYXY", canvas_size=size) for name in self.boxes}
        for name in self.keypoints:
            values[name] = tv_tensors.KeyPoints(sample[name][..., :2].copy(), canvas_size=size)
            values[_VISIBILITY.format(name)] = torch.from_numpy(sample[name][..., 2:])
        return values | {name: torch.from_numpy(sample[name]) for name in self.rows if sample[name] is not None}

    def apply(self, transform: Any, values: dict[str, Any]) -> dict[str, Any]:
        """Where v2 would remove objects from the labels alone, they go from every field."""
        from torchvision import tv_tensors

        if name_of(transform) != "SanitizeBoundingBoxes":
            return dict(transform(values))
        names = [
            name for name in (*self.rows, *self.keypoints, *map(_VISIBILITY.format, self.keypoints)) if name in values
        ]
        kept = type(transform)(transform.min_size, transform.min_area, lambda own: [own[name] for name in names])(
            values
        )
        return dict(kept) | {name: tv_tensors.wrap(kept[name], like=values[name]) for name in self.keypoints}

    def unwrap(self, values: dict[str, Any]) -> dict[str, Any]:
        import torch

        if len({len(values[name]) for name in (*self.boxes, *self.keypoints, *self.rows) if name in values}) > 1:
            raise UsageError("objects were removed from only some fields. Put SanitizeBoundingBoxes by itself.")
        for name in self.keypoints:
            points, (height, width) = values[name].as_subclass(torch.Tensor), values[name].canvas_size
            is_inside = ((points >= 0) & (points < torch.tensor([width, height]))).all(-1, keepdim=True)
            values[name] = torch.cat([points, values.pop(_VISIBILITY.format(name)) * is_inside], -1)
        return values
