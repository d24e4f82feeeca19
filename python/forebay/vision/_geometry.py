"""Steps that move pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._common import _arguments
from .._common._steps import Step
from . import _options
from ._options import Numbers, Size


class Resize(Step):
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    `interpolation` is "nearest", "bilinear", "bicubic", "box", "hamming" or "lanczos". With `antialias` the pixels
    are Pillow's, and without it those of torchvision's tensors. With `mask_corners`, masks take the pixel at each new
    one's corner, as in torchvision's v2, and not that at its centre.
    """

    def __init__(
        self,
        size: Size,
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
        size = _options.counts("size", self.size, (1, 2), 1)
        return _native.Step.resize(
            size, most, _options.interpolation(self.interpolation), self.antialias is not False, bool(self.mask_corners)
        )


class CenterCrop(Step):
    """Cuts out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.center_crop(_options.size(self.size))


class RandomCrop(Step):
    """Cuts at a random place, after padding.

    `padding` is for all sides, (left and right, top and bottom), or (left, top, right, bottom). `padding_mode` is
    "constant", "edge", "reflect" or "symmetric". Constant padding is `fill`, and for a mask `mask_fill`.
    """

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Numbers = 0,
        padding_mode: str = "constant",
        *,
        mask_fill: float = 0,
    ) -> None:
        self.size, self.padding, self.pad_if_needed = size, padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        sides = _options.sides(0 if self.padding is None else self.padding)
        return _native.Step.random_crop(
            _options.size(self.size), sides, bool(self.pad_if_needed), _options.fill(self), self.padding_mode
        )


class RandomResizedCrop(Step):
    """Cuts a part with a share of the area in `scale` and a width over height in `ratio`, and resizes it."""

    def __init__(
        self,
        size: Size,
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
        scale, ratio, antialias = (
            _options.span("scale", self.scale),
            _options.span("ratio", self.ratio),
            self.antialias is not False,
        )
        return _native.Step.random_resized_crop(
            _options.size(self.size),
            scale,
            ratio,
            _options.interpolation(self.interpolation),
            antialias,
            bool(self.mask_corners),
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


class Pad(Step):
    """Adds a border. The arguments are those of `RandomCrop`."""

    def __init__(
        self, padding: Size, fill: Numbers = 0, padding_mode: str = "constant", *, mask_fill: float = 0
    ) -> None:
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.pad(_options.sides(self.padding), _options.fill(self), self.padding_mode)


class RandomRotation(Step):
    """Turns counter-clockwise by an angle in `degrees`: (low, high), or a distance from 0.

    `interpolation` is "nearest", "bilinear" or "bicubic". `center` is (x, y). With `expand` the result grows to hold
    the whole image. Outside the image is `fill`, and for a mask `mask_fill`.
    """

    def __init__(
        self,
        degrees: Numbers,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Numbers | None = 0,
        *,
        mask_fill: float = 0,
    ) -> None:
        self.degrees, self.interpolation, self.expand, self.center, self.fill = (
            degrees,
            interpolation,
            expand,
            center,
            fill,
        )
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        degrees, sampling = _options.angles("degrees", self.degrees), _options.sampling(self)
        return _native.Step.random_rotation(
            degrees, bool(self.expand), _options.optional("center", self.center), sampling
        )


class RandomAffine(Step):
    """Turns clockwise, shifts, scales and shears by random amounts. See `RandomRotation`.

    `translate` is the largest shift as shares of (width, height), and `scale` is (low, high). `shear` is angles along
    x, or four numbers for x and y.
    """

    def __init__(
        self,
        degrees: Numbers,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Numbers | None = None,
        interpolation: Any = "nearest",
        fill: Numbers | None = 0,
        center: Sequence[float] | None = None,
        *,
        mask_fill: float = 0,
    ) -> None:
        self.degrees, self.translate, self.scale, self.shear = degrees, translate, scale, shear
        self.interpolation, self.fill, self.center = interpolation, fill, center
        self.mask_fill = mask_fill
        self._build()

    def _build(self) -> _native.Step:
        shear = _arguments.floats(0 if self.shear is None else self.shear)
        return _native.Step.random_affine(
            _options.angles("degrees", self.degrees),
            _options.optional("translate", self.translate) or (0, 0),
            _options.optional("scale", self.scale),
            [_options.angles("shear", shear[:2]), _options.span("shear along y", shear[2:] or (0, 0))],
            _options.optional("center", self.center),
            _options.sampling(self),
        )
