"""Native steps for sound, with torchaudio's arguments and values. The rate is taken from the sample.

A sound is float32 (channels, time), and a spectrogram (channels, frequencies, time).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._common import _arguments
from ._common._errors import UsageError
from ._common._steps import Step

__all__ = [
    "AmplitudeToDB",
    "CenterCrop",
    "FrequencyMasking",
    "MelSpectrogram",
    "Mono",
    "RandomCrop",
    "Resample",
    "Spectrogram",
    "TimeMasking",
]

_KAISER_BETA = 14.769656459379492


def _whole(name: str, value: Any, least: int = 0) -> int:
    """Rates are often typed as 16e3."""
    number = _arguments.count(name, int(value) if isinstance(value, float) and value.is_integer() else value, least)
    if number >= 2**31:
        raise UsageError(f"{name} must be below 2**31, not {number}.")
    return number


def _is_second(name: str, value: Any, first: Any, second: Any) -> bool:
    if value not in (first, second):
        raise UsageError(f"{name}={value!r} is unknown. Use {first!r} or {second!r}.")
    return bool(value == second)


class Resample(Step):
    """Changes the rate to `rate`, from whatever it is, and sets `sample_rate`."""

    def __init__(
        self,
        rate: int,
        *,
        resampling_method: str = "sinc_interp_hann",
        lowpass_filter_width: int = 6,
        rolloff: float = 0.99,
        beta: float | None = None,
    ) -> None:
        self.rate, self.resampling_method = rate, resampling_method
        self.lowpass_filter_width, self.rolloff, self.beta = lowpass_filter_width, rolloff, beta
        self._build()

    def _build(self) -> _native.Step:
        is_kaiser = _is_second("resampling_method", self.resampling_method, "sinc_interp_hann", "sinc_interp_kaiser")
        beta = (_KAISER_BETA if self.beta is None else self.beta) if is_kaiser else None
        width = _whole("lowpass_filter_width", self.lowpass_filter_width, 1)
        return _native.Audio.resample(_whole("rate", self.rate, 1), width, self.rolloff, beta)


class Mono(Step):
    """The mean of the channels, as (1, time)."""

    def _build(self) -> _native.Step:
        return _native.Audio.mono()


class CenterCrop(Step):
    """The `seconds` in the middle. A shorter sound is padded with zeros."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._build()

    def _build(self) -> _native.Step:
        return _native.Audio.crop(self.seconds, False)


class RandomCrop(Step):
    """The `seconds` from a random start. A shorter sound is padded with zeros."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._build()

    def _build(self) -> _native.Step:
        return _native.Audio.crop(self.seconds, True)


class Spectrogram(Step):
    """The short-time Fourier transform's magnitudes to the `power`; with `None`, its complex values.

    `window_fn`, such as `torch.hamming_window`, is called now with `win_length` and `wkwargs`. By default it is Hann's.
    """

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: Callable[..., Any] | None = None,
        power: float | None = 2.0,
        normalized: bool | str = False,
        wkwargs: Mapping[str, Any] | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool = True,
    ) -> None:
        if not onesided:
            raise UsageError("onesided=False is not supported. The other half mirrors this one.")
        self.n_fft, self.win_length, self.hop_length, self.pad = n_fft, win_length, hop_length, pad
        self.window_fn, self.power, self.normalized, self.wkwargs = window_fn, power, normalized, wkwargs
        self.center, self.pad_mode = center, pad_mode
        self._build()

    def _transform(self) -> dict[str, Any]:
        n_fft = _whole("n_fft", self.n_fft, 1)
        length = n_fft if self.win_length is None else _whole("win_length", self.win_length, 1)
        window = None if self.window_fn is None else list(map(float, self.window_fn(length, **self.wkwargs or {})))
        normalized = self.normalized if isinstance(self.normalized, str) else "window" if self.normalized else "no"
        return {
            "n_fft": n_fft,
            "win_length": length,
            "hop_length": length // 2 if self.hop_length is None else _whole("hop_length", self.hop_length, 1),
            "window": window,
            "pad": _whole("pad", self.pad),
            "power": self.power,
            "normalized": normalized,
            "center": bool(self.center),
            "pad_mode": self.pad_mode,
        }

    def _build(self) -> _native.Step:
        return _native.Audio.spectrogram(self._transform())


class MelSpectrogram(Spectrogram):
    """A spectrogram, summed into `n_mels` bands. If `sample_rate` is given, a sound at another rate is an error."""

    def __init__(
        self,
        sample_rate: int | None = None,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window_fn: Callable[..., Any] | None = None,
        power: float = 2.0,
        normalized: bool | str = False,
        wkwargs: Mapping[str, Any] | None = None,
        center: bool = True,
        pad_mode: str = "reflect",
        *,
        norm: str | None = None,
        mel_scale: str = "htk",
    ) -> None:
        self.sample_rate, self.f_min, self.f_max, self.n_mels = sample_rate, f_min, f_max, n_mels
        self.norm, self.mel_scale = norm, mel_scale
        super().__init__(n_fft, win_length, hop_length, pad, window_fn, power, normalized, wkwargs, center, pad_mode)

    def _build(self) -> _native.Step:
        rate = None if self.sample_rate is None else _whole("sample_rate", self.sample_rate, 1)
        slaney = _is_second("norm", self.norm, None, "slaney"), _is_second("mel_scale", self.mel_scale, "htk", "slaney")
        bands = _whole("n_mels", self.n_mels, 1)
        return _native.Audio.mel_spectrogram(self._transform(), rate, bands, (self.f_min, self.f_max), slaney)


class AmplitudeToDB(Step):
    """Decibels of a spectrogram of "power" or "magnitude", no more than `top_db` below the sample's highest."""

    def __init__(self, stype: str = "power", top_db: float | None = None) -> None:
        self.stype, self.top_db = stype, top_db
        self._build()

    def _build(self) -> _native.Step:
        is_power = self.stype != "amplitude" and _is_second("stype", self.stype, "magnitude", "power")
        return _native.Audio.amplitude_to_db(is_power, self.top_db)


class TimeMasking(Step):
    """Zeroes fewer than `time_mask_param` steps of a spectrogram, and at most the share `p` of them.

    With `iid_masks` each channel draws its own.
    """

    def __init__(self, time_mask_param: int, iid_masks: bool = False, p: float = 1.0) -> None:
        self.time_mask_param, self.iid_masks, self.p = time_mask_param, iid_masks, p
        self._build()

    def _build(self) -> _native.Step:
        return _native.Audio.time_masking(_whole("time_mask_param", self.time_mask_param), bool(self.iid_masks), self.p)


class FrequencyMasking(Step):
    """Zeroes fewer than `freq_mask_param` bands of a spectrogram. With `iid_masks` each channel draws its own."""

    def __init__(self, freq_mask_param: int, iid_masks: bool = False) -> None:
        self.freq_mask_param, self.iid_masks = freq_mask_param, iid_masks
        self._build()

    def _build(self) -> _native.Step:
        return _native.Audio.frequency_masking(_whole("freq_mask_param", self.freq_mask_param), bool(self.iid_masks))
