"""The steps that detectors and segmenters are trained with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._common import _arguments
from .._common._steps import Step
from . import _options
from ._options import Numbers, Size


class SanitizeBoundingBoxes(Step):
    """Removes the objects whose boxes are too small or reach outside the image, from each field of the objects."""

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0) -> None:
        self.min_size, self.min_area = min_size, min_area
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.sanitize_bounding_boxes(self.min_size, self.min_area)


class RandomIoUCrop(Step):
    """Cuts a random part whose overlap with some box is at least one of `sampler_options`; from 1 up, nothing.

    Boxes whose centre it leaves out become zero, so put `SanitizeBoundingBoxes` after it.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        self.min_scale, self.max_scale = min_scale, max_scale
        self.min_aspect_ratio, self.max_aspect_ratio = min_aspect_ratio, max_aspect_ratio
        self.sampler_options, self.trials = sampler_options, trials
        self._build()

    def _build(self) -> _native.Step:
        scale, ratio = (self.min_scale, self.max_scale), (self.min_aspect_ratio, self.max_aspect_ratio)
        options = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if self.sampler_options is None else self.sampler_options
        trials = _arguments.count("trials", self.trials, 1)
        return _native.Step.random_iou_crop(scale, ratio, _arguments.floats(options), trials)


class RandomZoomOut(Step):
    """With probability `p`, puts the image somewhere on a canvas whose sides are longer by a factor in `side_range`."""

    def __init__(
        self,
        fill: Numbers | None = 0,
        side_range: Sequence[float] = (1.0, 4.0),
        p: float = 0.5,
        *,
        mask_fill: float = 0,
    ) -> None:
        self.fill, self.side_range, self.p, self.mask_fill = fill, side_range, p, mask_fill
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.random_zoom_out(_options.fill(self), _options.span("side_range", self.side_range), self.p)


class ScaleJitter(Step):
    """Resizes by a factor in `scale_range` of what would fit `target_size`, which is (width, height) as in v2."""

    def __init__(
        self,
        target_size: Size,
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        mask_corners: bool = False,
    ) -> None:
        self.target_size, self.scale_range = target_size, scale_range
        self.interpolation, self.antialias, self.mask_corners = interpolation, antialias, mask_corners
        self._build()

    def _build(self) -> _native.Step:
        factors = _options.span("scale_range", self.scale_range)
        return _native.Step.scale_jitter(_options.size(self.target_size), factors, _options.resampling(self))


class RandomResize(Step):
    """Resizes so that the shorter side has a length from `min_size` to below `max_size`. See `Resize`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        mask_corners: bool = False,
    ) -> None:
        self.min_size, self.max_size = min_size, max_size
        self.interpolation, self.antialias, self.mask_corners = interpolation, antialias, mask_corners
        self._build()

    def _build(self) -> _native.Step:
        least, most = (_arguments.count(name, getattr(self, name), 1) for name in ("min_size", "max_size"))
        return _native.Step.random_resize(least, most, _options.resampling(self))


class RandomShortestSize(Step):
    """Resizes so that the shorter side is one of `min_size`, or less if the longer would pass `max_size`."""

    def __init__(
        self,
        min_size: Size,
        max_size: int | None = None,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        *,
        mask_corners: bool = False,
    ) -> None:
        self.min_size, self.max_size = min_size, max_size
        self.interpolation, self.antialias, self.mask_corners = interpolation, antialias, mask_corners
        self._build()

    def _build(self) -> _native.Step:
        sides = [_arguments.count("min_size", side, 1) for side in _arguments.items(self.min_size)]
        most = None if self.max_size is None else _arguments.count("max_size", self.max_size, 1)
        return _native.Step.random_shortest_size(sides, most, _options.resampling(self))


class Letterbox(Step):
    """Resizes to fit (height, width), and centres the image between bars of `fill`. It goes before `ToTensor`."""

    def __init__(
        self,
        size: Size,
        fill: Numbers = 114,
        *,
        mask_fill: float = 0,
        interpolation: Any = "bilinear",
        antialias: bool | None = True,
        mask_corners: bool = False,
    ) -> None:
        self.size, self.fill, self.mask_fill = size, fill, mask_fill
        self.interpolation, self.antialias, self.mask_corners = interpolation, antialias, mask_corners
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.letterbox(_options.size(self.size), _options.fill(self), _options.resampling(self))
