"""Steps that change the values of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _native
from .._common import _arguments
from .._common._errors import UsageError
from .._common._steps import Step
from . import _options
from ._options import Numbers, Size


class ColorJitter(Step):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is (low, high), or a distance: from 1 for the three factors, and from 0 for the hue's shift, which is at most
    0.5. It goes before `ToTensor`.
    """

    def __init__(
        self,
        brightness: Numbers | None = 0,
        contrast: Numbers | None = 0,
        saturation: Numbers | None = 0,
        hue: Numbers | None = 0,
    ) -> None:
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._build()

    def _range(self, name: str, centre: float) -> tuple[float, float] | None:
        given = _arguments.floats(0 if getattr(self, name) is None else getattr(self, name))
        if len(given) == 1:
            given = [max(centre - given[0], 0) if centre else -given[0], centre + given[0]]
        return None if given == [centre, centre] else _options.span(name, given)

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


class RandomGrayscale(Step):
    """Removes colour with probability `p`, and keeps the number of channels. It goes before `ToTensor`."""

    def __init__(self, p: float = 0.1) -> None:
        self.p = p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.random_grayscale(self.p)


class GaussianBlur(Step):
    """Blurs with an odd `kernel_size`, or one for (x, y), and a deviation that is `sigma` or is drawn from it."""

    def __init__(self, kernel_size: Size, sigma: Numbers = (0.1, 2.0)) -> None:
        self.kernel_size, self.sigma = kernel_size, sigma
        self._build()

    def _build(self) -> _native.Step:
        sigma = _arguments.floats(self.sigma)
        return _native.Step.gaussian_blur(
            _options.size(self.kernel_size), _options.span("sigma", sigma * 2 if len(sigma) == 1 else sigma)
        )


class RandomErasing(Step):
    """With probability `p`, paints a rectangle with a share of the area in `scale` and a height over width in `ratio`.

    `value` is one number, one for each channel, or "random" for noise. `inplace` has no effect.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Numbers | str = 0,
        inplace: bool = False,
    ) -> None:
        self.p, self.scale, self.ratio, self.value, self.inplace = p, scale, ratio, value, inplace
        self._build()

    def _build(self) -> _native.Step:
        if isinstance(self.value, str) and self.value != "random":
            raise UsageError(f'value={self.value!r} is unknown. Use numbers or "random".')
        value = None if isinstance(self.value, str) else _arguments.floats(self.value)
        return _native.Step.random_erasing(
            self.p, _options.span("scale", self.scale), _options.span("ratio", self.ratio), value
        )


class ToTensor(Step):
    """Gives (channels, height, width) from 0 to 1, as "float32", "float16" or "bfloat16"; or unscaled as "uint8"."""

    def __init__(self, dtype: Any = "float32") -> None:
        self.dtype = dtype
        self._build()

    def _build(self) -> _native.Step:
        from .._common import _arrays

        return _native.Step.to_tensor(_arrays.dtype_name(self.dtype))


class Normalize(Step):
    """Subtracts `mean` and divides by `std`, channel by channel. It goes after `ToTensor`; `inplace` has no effect."""

    def __init__(self, mean: Numbers, std: Numbers, inplace: bool = False) -> None:
        self.mean, self.std, self.inplace = mean, std, inplace
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.normalize(_arguments.floats(self.mean), _arguments.floats(self.std))


class RandomSolarize(Step):
    """With probability `p`, inverts the values from `threshold` up, of 0 to 255. It goes before `ToTensor`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold, self.p = threshold, p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Step.random_solarize(self.threshold, self.p)


class RandomPhotometricDistort(Step):
    """Makes each change of `ColorJitter`, and shuffles the channels, each with probability `p`."""

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        self.brightness, self.contrast, self.saturation, self.hue, self.p = brightness, contrast, saturation, hue, p
        self._build()

    def _build(self) -> _native.Step:
        ranges = [_options.span(name, getattr(self, name)) for name in ("brightness", "contrast", "saturation", "hue")]
        return _native.Step.random_photometric_distort(ranges, self.p)


class MasksToInt64(Step):
    """What v2's `ToDtype` does for masks."""

    def _build(self) -> _native.Step:
        return _native.Step.masks_to_int64()
