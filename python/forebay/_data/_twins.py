"""The native steps that do what one of torchvision's transforms does, where there are such."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .. import vision
from .._common._errors import UsageError
from .._common._steps import Step
from ..vision import _options
from ..vision._values import MasksToInt64


class Form(NamedTuple):
    """What torchvision would have by now.

    Attributes:
        holder: A Pillow image, an array, a tensor, v2's `Image`, or something that only Python can go on with.
        is_interleaved: Whether it is a tensor of bytes that the engine still holds as (height, width, channels).
    """

    holder: Literal["pil", "array", "tensor", "image", "other"]
    is_interleaved: bool = False

    @property
    def is_tensor(self) -> bool:
        return self.holder in ("tensor", "image")


def name_of(transform: Any) -> str | None:
    """Its class's, if that is exactly one of torchvision's."""
    return type(transform).__name__ if type(transform).__module__.startswith("torchvision.transforms") else None


def is_v2(transform: Any) -> bool:
    v2 = sys.modules.get("torchvision.transforms.v2")
    return v2 is not None and isinstance(transform, v2.Transform)


def changes_boxes(transform: Any) -> bool:
    """Whether it gives boxes in another format than the engine's."""
    is_conversion = name_of(transform) == "ConvertBoundingBoxFormat"
    return is_conversion and str(getattr(transform.format, "value", transform.format)).upper() != "XYXY"


def flat(transform: Any) -> Iterator[Any]:
    torch = sys.modules.get("torch")
    is_sequence = name_of(transform) == "Compose" or (torch and type(transform) is torch.nn.Sequential)
    if is_sequence and not _is_altered(transform):
        yield from (part for own in getattr(transform, "transforms", transform) for part in flat(own))
    else:
        yield transform


def _is_altered(transform: Any) -> bool:
    """Whether it has hooks, or methods that are not its class's."""
    own = vars(transform)
    return any(
        own.get(name)
        for name in ("_forward_hooks", "_forward_pre_hooks", "forward", "transform", "get_params", "make_params")
    )


def _by_type(setting: Any, form: Form) -> tuple[Any, Any]:
    """What one of v2's settings by type says for the image, and for masks. `...` where it says nothing."""
    import torch
    from PIL import Image
    from torchvision import tv_tensors

    def of(kind: type) -> Any:
        return setting.get(kind, setting.get("others", ...)) if isinstance(setting, dict) else setting

    return of({"pil": Image.Image, "image": tv_tensors.Image}.get(form.holder, torch.Tensor)), of(tv_tensors.Mask)


def _conversion(dtypes: dict[Any, Any], form: Form, has_masks: bool) -> tuple[str, list[Step]]:
    """The type that `ToDtype` gives the image, and the steps for its masks. No type if it does more than those."""
    import torch
    from torchvision import tv_tensors

    image, mask = _by_type(dtypes, form)
    others = [own for kind, own in dtypes.items() if kind not in (tv_tensors.Image, tv_tensors.Mask)]
    if any(own is not None for own in others) or (has_masks and mask not in (None, torch.int64)):
        return "", []
    return str(image).removeprefix("torch."), [MasksToInt64()] * (has_masks and mask is not None)


def _twin(transform: Any, form: Form, has_masks: bool) -> Step | None:
    name, is_new = name_of(transform), is_v2(transform)
    if name == "Compose":
        parts = [_twin(own, form, has_masks) for own in flat(transform) if own is not transform]
        return vision.RandomApply([own for own in parts if own], 1) if parts and all(parts) else None
    if name not in vision.__all__ or name == "ToTensor" or _is_altered(transform):
        return None
    make = getattr(vision, name)
    given = {own: getattr(transform, own) for own in inspect.signature(make).parameters if hasattr(transform, own)}
    given = {own: value.tolist() if hasattr(value, "tolist") else value for own, value in given.items()}
    if name == "RandomApply":
        given["transforms"] = [_twin(part, form, has_masks) for own in transform.transforms for part in flat(own)]
    if name == "RandomChoice":
        given["transforms"] = [_twin(own, form, has_masks) for own in transform.transforms]
    if name == "RandomIoUCrop":
        given["sampler_options"] = transform.options
    if "interpolation" in given:
        given["interpolation"] = _options.interpolation(given["interpolation"])
        # Tensors are resized by another nearest than Pillow's, and blend with the fill when they are turned.
        alike = ("bilinear", "bicubic") if "antialias" in given else ("nearest",)
        if form.is_tensor and given["interpolation"] not in alike:
            return None
    if "antialias" in given:
        given["antialias"] = not form.is_tensor or bool(given["antialias"])
        given["mask_corners"] = is_new and has_masks
        if given["mask_corners"] and given["interpolation"] == "nearest-exact":
            return None
    if is_new and "fill" in given:
        given["fill"], mask_fill = _by_type(transform.fill, form)
        given["mask_fill"] = (mask_fill or 0) if has_masks else 0
    if is_new and name == "RandomCrop" and given["padding"]:
        left, right, top, bottom = given["padding"]
        given["padding"] = left, top, right, bottom
    if name == "RandomErasing":
        given["value"] = "random" if given["value"] is None else given["value"]
        if not form.is_tensor or (form.is_interleaved and given["value"] == "random"):
            return None
    try:
        step: Step = make(**given)
    except (UsageError, TypeError):
        return None
    return step


def steps(transform: Any, form: Form, is_bytes: bool, has_masks: bool) -> tuple[list[Step], Form] | None:
    """The steps, and the form after them. `is_bytes` says that the engine holds grey or RGB bytes, channels last."""
    name, dtype = name_of(transform), str(getattr(transform, "dtype", "")).removeprefix("torch.")
    if name is None or form.holder == "other" or _is_altered(transform) or not (is_bytes or form.is_tensor):
        return None
    # Only v2 keeps the type of its `Image`.
    after = form._replace(holder="tensor") if form.holder == "image" and not is_v2(transform) else form
    for_masks: list[Step] = []
    if name == "ToDtype" and isinstance(transform.dtype, dict):
        dtype, for_masks = _conversion(transform.dtype, form, has_masks)
    match name:
        case "ConvertBoundingBoxFormat":
            return None if changes_boxes(transform) else ([], after)
        case "ClampBoundingBoxes" if getattr(transform, "clamping_mode", "auto") is not None:
            return [vision.Pad(0)], after
        case "ToPureTensor":
            return [], form._replace(holder="tensor") if form.is_tensor else form
        case "ToImage":
            return [], Form("image", form.is_interleaved or not form.is_tensor)
        case "PILToTensor" if form.holder == "pil":
            return [], Form("tensor", True)
        case "ToTensor" if not form.is_tensor:
            return [vision.ToTensor()], Form("tensor")
        case "ToPILImage" if is_bytes and transform.mode is None:
            return [], Form("pil")
        case "ConvertImageDtype" if has_masks and is_v2(transform):  # it converts them too
            return None
        case "ConvertImageDtype" | "ToDtype" if form.is_interleaved and getattr(transform, "scale", True):
            if dtype in ("float32", "float16", "bfloat16"):
                return [vision.ToTensor(dtype), *for_masks], after._replace(is_interleaved=False)
            return (for_masks, after) if dtype == "uint8" else None
    twin = None if form.holder == "array" and is_v2(transform) else _twin(transform, form, has_masks)
    return None if twin is None else ([twin], after)
