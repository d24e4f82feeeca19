"""Running torchvision's transforms: natively where a step does the same, and else as they are."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import vision
from .._common._errors import UsageError
from . import _twins
from ._targets import Targets
from ._twins import Form, flat, is_v2, name_of

if TYPE_CHECKING:
    from ._dataset import Dataset

# Those that count among the random steps, by whose number the native steps after them draw.
_IS_RANDOM = re.compile("Rand|Aug|Jitter|Elastic|Gaussian|JPEG")
_KEEPS_GEOMETRY = re.compile(
    "Color|Gray|Invert|Posterize|Solarize|Sharpness|Autocontrast|Equalize|Photometric|Channel|Gaussian|JPEG|RGB|Normalize|"
    "Dtype|Erasing|Sanitize|BoundingBox|^To|Tensor$"
)
_TAKE_ARRAYS = ("ToPILImage", "ToImage", "ToTensor")
# Those that may be native although no step has their name.
_CONVERSIONS = (
    "PILToTensor",
    "ToPureTensor",
    "ToDtype",
    "ConvertImageDtype",
    "ConvertBoundingBoxFormat",
    "ClampBoundingBoxes",
)


def is_known(transform: Any) -> bool:
    """Whether it is written for torchvision's values. A `Compose` of the user's own functions alone is not."""

    def is_theirs(own: Any) -> bool:
        torch = sys.modules.get("torch")
        parts = own.modules() if torch and isinstance(own, torch.nn.Module) else [own]
        kinds = (kind for part in parts if name_of(part) != "Lambda" for kind in type(part).__mro__)
        return any(kind.__module__.startswith(("torchvision.transforms", "timm.data")) for kind in kinds)

    return any(map(is_theirs, flat(transform)))


def _keeps_geometry(transform: Any) -> bool:
    if name_of(transform) in ("Compose", "RandomApply", "RandomChoice", "RandomOrder"):
        return all(map(_keeps_geometry, transform.transforms))
    named = [kind.__name__ for kind in type(transform).__mro__ if kind.__module__.startswith("torchvision.transforms")]
    return bool(named and _KEEPS_GEOMETRY.search(named[0]))


class Transforms:
    """Some transforms as one callable: on an image, or, with `targets`, on a sample.

    Attributes:
        result: The form that they were last seen to give.
        is_followed: Whether native steps come next, which rely on that form.
        strands_positions: Whether fields of positions no longer hold after them.
    """

    def __init__(
        self, transforms: Sequence[Any], form: Form, images: list[str], targets: Targets | None, is_default: bool
    ) -> None:
        self.transforms, self.form, self.result, self.is_followed = list(transforms), form, form, False
        self.images, self.targets = images, targets
        self.is_random = any(_IS_RANDOM.search(name_of(own) or "") for own in transforms)
        self.strands_positions = is_default and not all(map(_keeps_geometry, transforms))
        self.__name__ = ", ".join(getattr(own, "__name__", type(own).__name__) for own in transforms)

    def _wrap(self, array: Any) -> Any:
        import numpy as np
        import torch
        from PIL import Image
        from torchvision import tv_tensors

        if array is None or self.form.holder == "array":
            return array
        if self.form.holder == "pil":
            return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
        array = np.ascontiguousarray(np.atleast_3d(array).transpose(2, 0, 1) if self.form.is_interleaved else array)
        bits = array.view(f"int{8 * array.itemsize}")
        tensor = torch.from_numpy(bits).view(getattr(torch, array.dtype.name))
        return tv_tensors.Image(tensor) if self.form.holder == "image" else tensor

    def _unwrap(self, value: Any) -> Any:
        import numpy as np
        import torch
        from PIL import Image
        from torchvision import tv_tensors

        form = Form("array" if isinstance(value, np.ndarray) else "other")
        if isinstance(value, Image.Image):
            form, value = Form("pil" if value.mode in ("RGB", "L") else "other"), np.asarray(value)
        elif isinstance(value, torch.Tensor) and value.ndim == 3:
            is_bytes = value.dtype == torch.uint8 and len(value) in (1, 3)
            form = Form("image" if isinstance(value, tv_tensors.Image) else "tensor", is_bytes)
        if self.is_followed and form != self.result:
            raise UsageError(
                f"{self.__name__} gave another kind of value here than for other samples. Have it give one kind."
            )
        self.result = form
        return value.permute(1, 2, 0) if self.is_followed and form.is_interleaved else value

    def __call__(self, given: Any) -> Any:
        if self.targets is None:
            if given is None:
                return None
            value = self._wrap(given)
            for transform in self.transforms:
                value = transform(value)
            return self._unwrap(value)
        values = {name: self._wrap(given[name]) for name in self.images}
        first = self.images[0]
        values |= self.targets.wrap(given, values[first])
        for own in self.transforms:
            values = self.targets.apply(own, values) if is_v2(own) else values | {first: own(values[first])}
        return given | self.targets.unwrap(values) | {name: self._unwrap(values[name]) for name in self.images}


class _Chain:
    """Adds transforms to a dataset, one after another."""

    def __init__(self, ds: Dataset, first: Any, on: list[str] | None, run: str) -> None:
        self.ds, self._on, self._run, self._waiting = ds, on, run, list[Any]()
        image, *others = on or ds._native.image_fields()
        self._images = [
            image,
            *(name for name in others if on and ds._native.image_layout(name) not in (None, "plane")),
        ]
        schema, (per_object, lanes) = ds.schema, ds._native.object_fields()
        rows = [
            name for name in per_object if schema[name].kind == "array" and name not in lanes and name in (on or schema)
        ]
        boxes, keypoints = ([name for name in others if schema[name].kind == kind] for kind in ("boxes", "keypoints"))
        masks = [name for name in others if name not in (*self._images, *boxes, *keypoints, *rows, *lanes)]
        self._targets = Targets(masks, boxes, keypoints, rows if boxes or keypoints else [])
        field, layout = schema[image], ds._native.image_layout(image)
        is_float = field.dtype is not None and field.dtype.kind in "fV"
        takes_array = name_of(first) == "ToPILImage" or (is_float and name_of(first) in _TAKE_ARRAYS)
        if layout == "planar" and not (field.kind == "array" and name_of(first) == "ToTensor"):
            self._form = Form("tensor")
        elif takes_array or layout == "planar" or (on and field.kind == "array" and not is_known(first)):
            self._form = Form("array")
        else:
            self._form = Form("tensor" if is_float else "pil")

    def _called(self, *, is_followed: bool) -> tuple[Dataset, Form]:
        """With the transforms that wait, as one callable."""
        if not self._waiting:
            return self.ds, self._form
        others = self._images[1:] + self._targets.moving
        for own in self._waiting if others else ():
            if not is_v2(own) and (self._on or not _keeps_geometry(own)):
                raise UsageError(
                    f"{getattr(own, '__name__', type(own).__name__)} is no transform of v2 and has no native step, so "
                    f"{others[0]!r} would not follow it. Map it by itself with on={self._images[0]!r} if it leaves the "
                    "geometry alone, or write a callable that changes both."
                )
        targets = self._targets if others and any(map(is_v2, self._waiting)) else None
        call = Transforms(self._waiting, self._form, self._images, targets, self._on is None)
        on = None if targets else self._images
        if is_followed:
            _ = self.ds._map(call, on).schema  # calls it, which shows its result
            call.is_followed = True
        return self.ds._map(call, on, self._run), call.result

    def add(self, transform: Any) -> None:
        may_be_native = name_of(transform) in (*vision.__all__, *_TAKE_ARRAYS, *_CONVERSIONS)
        if may_be_native and not any(map(_twins.changes_boxes, self._waiting)):
            ds, form = self._called(is_followed=True)
            field, layout = ds.schema[self._images[0]], ds._native.image_layout(self._images[0])
            is_bytes = field.dtype == "uint8" and layout != "planar" and field.shape[2:] in ((), (1,), (3,))
            fits = layout is not None and (layout == "planar") == (form.is_tensor and not form.is_interleaved)
            if fits and (found := _twins.steps(transform, form, is_bytes, bool(self._targets.masks))):
                try:
                    self.ds, self._form, self._waiting = ds.map(*found[0], on=self._on), found[1], []
                    return
                except UsageError:  # such as a colour step after ToTensor
                    pass
        self._waiting.append(transform)

    def finish(self) -> Dataset:
        if self._waiting:
            ds = self._called(is_followed=False)[0]
            changed = self._targets.boxes if any(map(_twins.changes_boxes, self._waiting)) else []
            return ds.with_kinds(**dict.fromkeys(changed, "objects"))
        return self.ds.map(vision.ToTensor("uint8"), on=self._on) if self._form.is_interleaved else self.ds


def apply(ds: Dataset, transform: Any, on: list[str] | None, run: str) -> Dataset:
    transforms = list(flat(transform))
    chain = _Chain(ds, transforms[0], on, run)
    for own in transforms:
        chain.add(own)
    return chain.finish()


def apply_natively(ds: Dataset, transform: Any) -> Dataset | str:
    """As `apply`, if every transform has a native step and the result is a tensor. Otherwise why not."""
    transforms = [] if transform is None else list(flat(transform))
    chain = _Chain(ds, None, None, "process")
    for own in transforms:
        chain.add(own)
        if chain._waiting:
            return f"{getattr(own, '__name__', type(own).__name__)} has no native step here"
    if chain._form.holder != "tensor" and chain._form.holder != "image":
        return "its transform gives no tensor"
    return chain.finish()
