"""Running torchvision's transforms: as native steps where there is one, and else as callables."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .. import vision
from .._common._errors import UsageError, warn
from .._common._steps import Step

if TYPE_CHECKING:
    from ._dataset import Dataset, Field

# What torchvision would have by now. Forebay holds all but "floats" as uint8 (height, width, channels).
Form = Literal["pil", "array", "bytes", "floats"]
_CONVERTERS: dict[str, Form] = {"ToPILImage": "pil", "PILToTensor": "bytes", "ToImage": "bytes", "ToTensor": "floats"}
_IS_RANDOM = re.compile("Rand|Aug|Jitter|Elastic|Gaussian|JPEG")
_KEEPS_GEOMETRY = re.compile(
    "Color|Gray|Invert|Posterize|Solarize|Sharpness|Autocontrast|Equalize|Photometric|Channel|Gaussian|JPEG|RGB|Normalize|"
    "Dtype|Erasing|^To|Tensor$"
)


def _name(transform: Any) -> str | None:
    """Its class's, if that is torchvision's own."""
    return type(transform).__name__ if type(transform).__module__.startswith("torchvision.transforms") else None


def _flat(transform: Any) -> Iterator[Any]:
    if _name(transform) == "Compose":
        yield from (part for own in transform.transforms for part in _flat(own))
    else:
        yield transform


def is_known(transform: Any) -> bool:
    """A `Compose` of the user's own functions alone is a callable like any other."""
    return any(_name(own) not in (None, "Lambda") for own in _flat(transform))


def _twin(transform: Any, form: Form) -> Step | None:
    name, is_v2 = _name(transform), ".v2" in type(transform).__module__
    if name not in vision.__all__ or name == "ToTensor":
        return None
    make = getattr(vision, name)
    given = {own: getattr(transform, own) for own in inspect.signature(make).parameters if hasattr(transform, own)}
    if name == "RandomApply":
        given["transforms"] = [_twin(part, form) for own in transform.transforms for part in _flat(own)]
    if "antialias" in given:
        given["antialias"] = form == "pil" or bool(given["antialias"])
    if is_v2 and name == "RandomCrop" and given["padding"]:
        left, right, top, bottom = given["padding"]
        given["padding"] = left, top, right, bottom
    if is_v2 and name == "RandomErasing" and given["value"] is None:
        given["value"] = "random"
    try:
        return None if isinstance(given.get("fill"), dict) else make(**given)
    except (UsageError, TypeError):
        return None


def _native(transform: Any, form: Form) -> tuple[list[Step], Form] | None:
    """The steps that do the same, and the form after them."""
    name, dtype = _name(transform), str(getattr(transform, "dtype", "")).removeprefix("torch.")
    if name == "ToPureTensor" or (name == "ToImage" and form == "floats"):
        return [], form
    if name in _CONVERTERS and form != "floats" and getattr(transform, "mode", None) is None:
        return [vision.ToTensor()] if name == "ToTensor" else [], _CONVERTERS[name]
    if form == "bytes" and (name == "ConvertImageDtype" or (name == "ToDtype" and transform.scale)):
        is_float = dtype in ("float32", "float16", "bfloat16")
        return ([vision.ToTensor(dtype)], "floats") if is_float else ([], form) if dtype == "uint8" else None
    twin = _twin(transform, form)
    return None if twin is None else ([twin], form)


class _Transforms:
    """Some transforms as one callable on a field. `result` is the form that they were last seen to give."""

    def __init__(self, transforms: Sequence[Any], form: Form) -> None:
        self.transforms, self.form, self.result = list(transforms), form, form
        self.__name__ = "transform"

    def __repr__(self) -> str:
        return ", ".join(_name(own) or getattr(own, "__name__", type(own).__name__) for own in self.transforms)

    def _apply(self, array: Any) -> Any:
        import numpy as np
        import torch
        from PIL import Image

        value = array
        if self.form == "pil":
            value = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
        elif self.form != "array":
            value = torch.from_numpy(
                np.array(array if self.form == "floats" else np.atleast_3d(array).transpose(2, 0, 1), order="C")
            )
        for transform in self.transforms:
            value = transform(value)
        if not isinstance(value, torch.Tensor):
            self.result = "pil" if isinstance(value, Image.Image) else "array"
            return np.asarray(value) if self.result == "pil" else value
        self.result = "bytes" if value.dtype == torch.uint8 and value.ndim == 3 else "floats"
        return value.permute(1, 2, 0) if self.result == "bytes" else value

    def __call__(self, array: Any) -> Any:
        return self._apply(array)


class _RandomTransforms(_Transforms):
    """Its `rng` only says that it is random, so that no cache keeps its results. Torchvision draws by itself."""

    def __call__(self, array: Any, rng: object = None) -> Any:
        return self._apply(array)


def _call(ds: Dataset, transforms: list[Any], form: Form, on: list[str] | None) -> tuple[Dataset, Form]:
    field, *others = on or ds._native.image_fields()
    kind = _RandomTransforms if any(_IS_RANDOM.search(_name(own) or "") for own in transforms) else _Transforms
    call = kind(transforms, form)
    if others and (on or not all(_KEEPS_GEOMETRY.search(_name(own) or "") for own in transforms)):
        raise UsageError(
            f"{call!r} has no native step, so {others[0]!r} would not follow it. Map it by itself with "
            f"on={field!r} if it "
            "leaves the geometry alone, or write a callable that changes both."
        )
    return _probed(ds._map(call, [field])), call.result


def _probed(ds: Dataset) -> Dataset:
    _ = ds.schema  # calls its callables
    return ds


def apply(ds: Dataset, transform: Any, on: list[str] | None) -> Dataset:
    transforms = list(_flat(transform))
    if _name(transforms[0]) not in (None, "Lambda"):
        return _chain(ds, transforms, on, None)
    # The user's own function comes first. It may be written for a Pillow image, or for what a callable gets.
    try:
        return _chain(ds, transforms, on, "array" if on else None)
    except Exception:
        with contextlib.suppress(Exception):
            return _chain(ds, transforms, on, None) if on else _probed(ds._map(transform, None))
        raise


def _field(ds: Dataset, on: list[str] | None) -> Field | None:
    try:
        return ds.schema.get((on or ds._native.image_fields())[0])
    except UsageError:
        return None


def _chain(ds: Dataset, transforms: list[Any], on: list[str] | None, given: Form | None) -> Dataset:
    first = _field(ds, on)
    is_float = first is not None and first.dtype is not None and first.dtype.kind in "fV"
    takes_array = _name(transforms[0]) == "ToPILImage" or (is_float and _name(transforms[0]) in _CONVERTERS)
    form: Form = given or ("array" if takes_array else "floats" if is_float else "pil")
    waiting, slow, fast = list[Any](), list[Any](), list[Any]()
    for own in transforms:
        called, known = _call(ds, waiting, form, on) if waiting and _name(own) not in (None, "Lambda") else (ds, form)
        field = _field(called, on)
        # Torchvision converts arrays of other types in ways of its own.
        is_odd = known == "array" and (field is None or field.dtype != "uint8")
        found = None if is_odd else _native(own, known)
        try:
            mapped = None if found is None else called.map(*found[0], on=on)
        except UsageError:  # such as a colour step after ToTensor
            mapped = None
        (slow if mapped is None else fast).append(own)
        if found is None or mapped is None:
            waiting.append(own)
        else:
            ds, form, waiting = mapped, found[1], []
    ds, form = _call(ds, waiting, form, on) if waiting else (ds, form)
    if slow:
        warn(
            f"These run as Python callables, which hold the GIL and do not follow the loader's seed: "
            f"{_Transforms(slow, form)!r}. These run natively: {repr(_Transforms(fast, form)) or 'none'}."
        )
    return ds.map(vision.ToTensor("uint8"), on=on) if form == "bytes" else ds
