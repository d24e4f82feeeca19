"""The steps for sound, against torchaudio."""

import pickle

import forebay as fb
import numpy as np
import pytest
import soundfile
import torch
from forebay import audio as A
from helpers import tone
from torchaudio import transforms as T

RATE = 22050
WAVES = tone(1.3, RATE, 2)


@pytest.fixture
def ds(tmp_path):
    soundfile.write(tmp_path / "a.wav", WAVES.T, RATE, "FLOAT")
    return fb.open(tmp_path)


def assert_like(ds, *theirs, share=1e-4):
    expected, actual = torch.nn.Sequential(*theirs)(torch.from_numpy(WAVES)).numpy(), pickle.loads(pickle.dumps(ds))[0]
    assert (actual["audio"].shape, actual["audio"].dtype) == (expected.shape, expected.dtype)
    assert all(own in (None, size) for own, size in zip(ds.schema["audio"].shape, expected.shape, strict=True))
    np.testing.assert_allclose(actual["audio"], expected, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("rate", [7350, 8000, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize(
    "options", [{}, {"resampling_method": "sinc_interp_kaiser"}, {"lowpass_filter_width": 16, "rolloff": 0.85}]
)
def test_resample(ds, rate, options):
    assert_like(ds := ds.map(A.Resample(rate, **options)), T.Resample(RATE, rate, **options))
    assert ds[0]["sample_rate"] == ds.select("sample_rate")[0]["sample_rate"] == rate
    whole = ds[0]["audio"]
    start = (whole.shape[1] - rate // 2) // 2
    np.testing.assert_allclose(ds.map(A.CenterCrop(0.5))[0]["audio"], whole[:, start:][:, : rate // 2], atol=1e-6)


OPTIONS = [
    {},
    {"n_fft": 512, "win_length": 301, "hop_length": 77, "pad": 9},
    {"n_fft": 255, "center": False, "power": 1.0},
    {"normalized": True, "pad_mode": "constant", "power": 0.7},
    {"normalized": "frame_length", "pad_mode": "replicate", "window_fn": torch.hamming_window},
    {"pad_mode": "circular", "window_fn": torch.kaiser_window, "wkwargs": {"periodic": False}},
]


@pytest.mark.parametrize("options", [*OPTIONS, {"power": None}])
def test_spectrogram(ds, options):
    assert_like(ds.map(A.Spectrogram(**options)), T.Spectrogram(**options))


@pytest.mark.parametrize("options", [*OPTIONS, {"norm": "slaney", "mel_scale": "slaney", "f_min": 90, "f_max": 7000}])
def test_mel_spectrogram(ds, options):
    assert_like(ds.map(A.MelSpectrogram(n_mels=32, **options)), T.MelSpectrogram(RATE, n_mels=32, **options))


@pytest.mark.parametrize("arguments", [(), ("magnitude", 40.0), ("power", 20.0)])
def test_decibels(ds, arguments):
    ours = ds.map(A.MelSpectrogram(n_mels=32), A.AmplitudeToDB(*arguments))
    assert_like(ours, T.MelSpectrogram(RATE, n_mels=32), T.AmplitudeToDB(*arguments))


def test_a_given_rate_must_be_the_samples(ds):
    with pytest.raises((fb.ForebayError, ValueError), match="Resample"):
        ds.map(A.MelSpectrogram(16000))[0]


def test_mono_and_crops(ds):
    np.testing.assert_allclose(ds.map(A.Mono())[0]["audio"], WAVES.mean(0, keepdims=True), atol=1e-7)
    for crop in (A.CenterCrop, A.RandomCrop):
        padded = ds.map(crop(2))[0]["audio"]
        assert padded.shape == (2, 2 * RATE)
        np.testing.assert_array_equal(np.trim_zeros(padded[0]), WAVES[0])
    crops = fb.DataLoader(ds.take([0] * 30).map(A.RandomCrop(0.1)), 30).peek()["audio"]
    windows = np.lib.stride_tricks.sliding_window_view(WAVES[0], 4)
    starts = [np.flatnonzero((windows == own[0, :4]).all(1))[0] for own in crops]
    np.testing.assert_array_equal(crops, [WAVES[:, start:][:, :2205] for start in starts])
    assert len(set(starts)) > 25


@pytest.mark.parametrize(("step", "axis"), [(A.TimeMasking(20), 1), (A.FrequencyMasking(20), 2)])
def test_masking(ds, step, axis):
    plain = ds.take([0] * 200).map(A.Spectrogram())
    widths = set()
    for masked in fb.DataLoader(plain.map(step), 200).peek()["audio"]:
        zeroed = np.flatnonzero((masked == 0).all((0, axis)))
        np.testing.assert_array_equal(
            np.delete(masked, zeroed, 3 - axis), np.delete(plain[0]["audio"], zeroed, 3 - axis)
        )
        assert (np.diff(zeroed) == 1).all()
        widths.add(len(zeroed))
    assert widths == set(range(20))


def test_arrays_are_sounds_too():
    ds = fb.from_arrays(audio=WAVES[None], sample_rate=np.array([RATE]))
    assert_like(ds.map(A.Resample(8000)), T.Resample(RATE, 8000))
    with pytest.raises((fb.ForebayError, ValueError), match="sample_rate"):
        ds.select("audio").map(A.Resample(8000))[0]
