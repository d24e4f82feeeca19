"""Steps for images, with torchvision's names, arguments and distributions.

They apply to encoded images and to uint8 (height, width, channels) arrays, and run fused: a crop, a resize, flips,
`ToTensor` and `Normalize` are one pass from the file's bytes into the batch. Masks follow the geometry by nearest
neighbour, and all other steps leave them alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _native
from ._common import _arguments
from ._common._errors import UsageError
from ._common._steps import Step

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "TrivialAugmentWide",
]

_Size = int | Sequence[int]
_Numbers = float | Sequence[float]
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def _counts(name: str, value: _Size, lengths: tuple[int, ...], least: int) -> list[int]:
    counts = [_arguments.count(name, item, least) for item in _arguments.items(value)]
    if len(counts) not in lengths:
        raise UsageError(f"{name} takes {' or '.join(map(str, lengths))} integers, not {value!r}.")
    return counts


def _size(size: _Size) -> tuple[int, int]:
    sides = _counts("size", size, (1, 2), 1)
    return sides[0], sides[-1]


def _range(name: str, value: _Numbers) -> tuple[float, float]:
    ends = _arguments.floats(value)
    if len(ends) != 2:
        raise UsageError(f"{name} must be (low, high), not {value!r}.")
    return ends[0], ends[1]


def _filter(interpolation: Any) -> str:
    """Takes a name, torchvision's `InterpolationMode`, or Pillow's number."""
    value = getattr(interpolation, "value", interpolation)
    return _PILLOW_FILTERS.get(value, str(value).lower().replace("_", "-"))


def _sides(padding: _Size) -> list[int]:
    return (_counts("padding", padding, (1, 2, 4), 0) * 4)[:4]


def _optional(name: str, value: _Numbers | None) -> tuple[float, float] | None:
    return None if value is None else _range(name, value)


def _angles(name: str, value: _Numbers) -> tuple[float, float]:
    ends = _arguments.floats(value)
    return (-ends[0], ends[0]) if len(ends) == 1 else _range(name, ends)


def _sampling(interpolation: Any, fill: _Numbers | None) -> tuple[str, list[float]]:
    return _filter(interpolation), _arguments.floats(0 if fill is None else fill)


class Resize(Step):
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    `interpolation` is "nearest", "bilinear", "bicubic", "box", "hamming" or "lanczos". With `antialias` the pixels
    are Pillow's, and without it those of torchvision's tensors. With `mask_corners`, masks take the pixel at each new
    one's corner, as in torchvision's v2, and not that at its centre.
    """

    def __init__(
        self,
        size: _Size,
        interpolation: Any = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
        *,
        mask_corners: bool = False,
    ) -> None:
        self.size, self.interpolation, self.max_size, self.antialias = size, interpolation, max_size, antialias
        self.mask_corners = mask_corners
        self._build()

    def _build(self) -> _native.Step:
        most = None if self.max_size is None else _arguments.count("max_size", self.max_size, 1)
        size = _counts("size", self.size, (1, 2), 1)
        return _native.Step.resize(
            size, most, _filter(self.interpolation), self.antialias is not False, bool(self.mask_corners)
        )


class CenterCrop(Step):
    """Cuts out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: _Size) -> None:
        self.size = size
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.center_crop(_size(self.size))


class RandomCrop(Step):
    """Cuts at a random place, after padding.

    `padding` is for all sides, (left and right, top and bottom), or (left, top, right, bottom). `padding_mode` is
    "constant", "edge", "reflect" or "symmetric". Constant padding of a mask is 0, whatever `fill` is.
    """

    def __init__(
        self,
        size: _Size,
        padding: _Size | None = None,
        pad_if_needed: bool = False,
        fill: _Numbers = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size, self.padding, self.pad_if_needed = size, padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode
        self._build()

    def _build(self) -> _native.Step:
        sides = _sides(0 if self.padding is None else self.padding)
        return _native.Step.random_crop(
            _size(self.size), sides, bool(self.pad_if_needed), _arguments.floats(self.fill), self.padding_mode
        )


class RandomResizedCrop(Step):
    """Cuts a part with a share of the area in `scale` and a width over height in `ratio`, and resizes it."""

    def __init__(
        self,
        size: _Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        mask_corners: bool = False,
    ) -> None:
        self.size, self.scale, self.ratio = size, scale, ratio
        self.interpolation, self.antialias, self.mask_corners = interpolation, antialias, mask_corners
        self._build()

    def _build(self) -> _native.Step:
        scale, ratio, antialias = _range("scale", self.scale), _range("ratio", self.ratio), self.antialias is not False
        return _native.Step.random_resized_crop(
            _size(self.size), scale, ratio, _filter(self.interpolation), antialias, bool(self.mask_corners)
        )


class RandomHorizontalFlip(Step):
    """Swaps left and right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.flip(True, self.p)


class RandomVerticalFlip(Step):
    """Swaps top and bottom with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.flip(False, self.p)


class ColorJitter(Step):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is (low, high), or a distance: from 1 for the three factors, and from 0 for the hue's shift, which is at most
    0.5. It goes before `ToTensor`.
    """

    def __init__(
        self,
        brightness: _Numbers | None = 0,
        contrast: _Numbers | None = 0,
        saturation: _Numbers | None = 0,
        hue: _Numbers | None = 0,
    ) -> None:
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._build()

    def _range(self, name: str, centre: float) -> tuple[float, float] | None:
        given = _arguments.floats(0 if getattr(self, name) is None else getattr(self, name))
        if len(given) == 1:
            given = [max(centre - given[0], 0) if centre else -given[0], centre + given[0]]
        return None if given == [centre, centre] else _range(name, given)

    def _build(self) -> _native.Step:
        brightness, contrast, saturation = (self._range(name, 1) for name in ("brightness", "contrast", "saturation"))
        return _native.Step.color_jitter(brightness, contrast, saturation, self._range("hue", 0))


class Grayscale(Step):
    """Removes colour, leaving (height, width, `num_output_channels`). It goes before `ToTensor`."""

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = num_output_channels
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.grayscale(_arguments.count("num_output_channels", self.num_output_channels))


class RandomErasing(Step):
    """With probability `p`, paints a rectangle with a share of the area in `scale` and a height over width in `ratio`.

    `value` is one number, one for each channel, or "random" for noise. `inplace` has no effect.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: _Numbers | str = 0,
        inplace: bool = False,
    ) -> None:
        self.p, self.scale, self.ratio, self.value, self.inplace = p, scale, ratio, value, inplace
        self._build()

    def _build(self) -> _native.Step:
        if isinstance(self.value, str) and self.value != "random":
            raise UsageError(f'value={self.value!r} is unknown. Use numbers or "random".')
        value = None if isinstance(self.value, str) else _arguments.floats(self.value)
        return _native.Step.random_erasing(self.p, _range("scale", self.scale), _range("ratio", self.ratio), value)


class ToTensor(Step):
    """Gives (channels, height, width) from 0 to 1, as "float32", "float16" or "bfloat16"; or unscaled as "uint8"."""

    def __init__(self, dtype: Any = "float32") -> None:
        self.dtype = dtype
        self._build()

    def _build(self) -> _native.Step:
        from ._common import _arrays

        return _native.Step.to_tensor(_arrays.dtype_name(self.dtype))


class Normalize(Step):
    """Subtracts `mean` and divides by `std`, channel by channel. It goes after `ToTensor`; `inplace` has no effect."""

    def __init__(self, mean: _Numbers, std: _Numbers, inplace: bool = False) -> None:
        self.mean, self.std, self.inplace = mean, std, inplace
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.normalize(_arguments.floats(self.mean), _arguments.floats(self.std))


class Pad(Step):
    """Adds a border. The arguments are those of `RandomCrop`."""

    def __init__(self, padding: _Size, fill: _Numbers = 0, padding_mode: str = "constant") -> None:
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.pad(_sides(self.padding), _arguments.floats(self.fill), self.padding_mode)


class RandomRotation(Step):
    """Turns counter-clockwise by an angle in `degrees`: (low, high), or a distance from 0.

    `interpolation` is "nearest", "bilinear" or "bicubic". `center` is (x, y). With `expand` the result grows to hold
    the whole image. Outside the image is `fill`, and for a mask 0.
    """

    def __init__(
        self,
        degrees: _Numbers,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: _Numbers | None = 0,
    ) -> None:
        self.degrees, self.interpolation, self.expand, self.center, self.fill = (
            degrees,
            interpolation,
            expand,
            center,
            fill,
        )
        self._build()

    def _build(self) -> _native.Step:
        degrees, sampling = _angles("degrees", self.degrees), _sampling(self.interpolation, self.fill)
        return _native.Step.random_rotation(degrees, bool(self.expand), _optional("center", self.center), sampling)


class RandomAffine(Step):
    """Turns clockwise, shifts, scales and shears by random amounts. See `RandomRotation`.

    `translate` is the largest shift as shares of (width, height), and `scale` is (low, high). `shear` is angles along
    x, or four numbers for x and y.
    """

    def __init__(
        self,
        degrees: _Numbers,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: _Numbers | None = None,
        interpolation: Any = "nearest",
        fill: _Numbers | None = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        self.degrees, self.translate, self.scale, self.shear = degrees, translate, scale, shear
        self.interpolation, self.fill, self.center = interpolation, fill, center
        self._build()

    def _build(self) -> _native.Step:
        shear = _arguments.floats(0 if self.shear is None else self.shear)
        return _native.Step.random_affine(
            _angles("degrees", self.degrees),
            _optional("translate", self.translate) or (0, 0),
            _optional("scale", self.scale),
            [_angles("shear", shear[:2]), _range("shear along y", shear[2:] or (0, 0))],
            _optional("center", self.center),
            _sampling(self.interpolation, self.fill),
        )


class GaussianBlur(Step):
    """Blurs with an odd `kernel_size`, or one for (x, y), and a deviation that is `sigma` or is drawn from it."""

    def __init__(self, kernel_size: _Size, sigma: _Numbers = (0.1, 2.0)) -> None:
        self.kernel_size, self.sigma = kernel_size, sigma
        self._build()

    def _build(self) -> _native.Step:
        sigma = _arguments.floats(self.sigma)
        return _native.Step.gaussian_blur(
            _size(self.kernel_size), _range("sigma", sigma * 2 if len(sigma) == 1 else sigma)
        )


class RandomGrayscale(Step):
    """Removes colour with probability `p`, and keeps the number of channels. It goes before `ToTensor`."""

    def __init__(self, p: float = 0.1) -> None:
        self.p = p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.random_grayscale(self.p)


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
        fill: _Numbers | None = None,
    ) -> None:
        self.num_ops, self.magnitude, self.num_magnitude_bins = num_ops, magnitude, num_magnitude_bins
        self.interpolation, self.fill = interpolation, fill
        self._build()

    def _build(self) -> _native.Step:
        ops, magnitude, bins = (
            _arguments.count(own, getattr(self, own)) for own in ("num_ops", "magnitude", "num_magnitude_bins")
        )
        return _native.Step.rand_augment(ops, magnitude, bins, _sampling(self.interpolation, self.fill))


class TrivialAugmentWide(Step):
    """Applies one of fourteen operations at a random magnitude. It goes before `ToTensor`."""

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Any = "nearest", fill: _Numbers | None = None
    ) -> None:
        self.num_magnitude_bins, self.interpolation, self.fill = num_magnitude_bins, interpolation, fill
        self._build()

    def _build(self) -> _native.Step:
        bins = _arguments.count("num_magnitude_bins", self.num_magnitude_bins)
        return _native.Step.trivial_augment_wide(bins, _sampling(self.interpolation, self.fill))
