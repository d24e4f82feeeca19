"""Files of sound, against soundfile and FFmpeg."""

import io

import av
import forebay as fb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from forebay import audio as A
from helpers import cut, pack, tone

KINDS = [
    *(("wav", own) for own in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")),
    *(("wav", own) for own in ("IMA_ADPCM", "MS_ADPCM")),
    *(("aiff", own) for own in ("PCM_S8", "PCM_16", "PCM_24", "FLOAT", "ULAW")),
    *(("flac", own) for own in ("PCM_S8", "PCM_16", "PCM_24")),
    ("mp3", None),
    ("ogg", "VORBIS"),
]


def write(path, waves, rate, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waves.T, rate, subtype)
    return path


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0].T


def as_bytes(waves, rate, format="FLAC"):
    soundfile.write(file := io.BytesIO(), waves.T, rate, format=format)
    return file.getvalue()


def by_ffmpeg(path):
    with av.open(str(path)) as file:
        return np.concatenate([frame.to_ndarray() for frame in file.decode(audio=0)], axis=1)


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2)])
@pytest.mark.parametrize(("suffix", "subtype"), KINDS)
def test_values_lengths_and_crops(tmp_path, suffix, subtype, rate, channels):
    path = write(tmp_path / f"a.{suffix}", tone(3.01, rate, channels), rate, subtype)
    ds, expected, tolerance = fb.open(path), read(path), 2e-5 * (suffix in ("mp3", "ogg")) + 1e-7
    assert (ds.schema["audio"].kind, ds[0]["sample_rate"], ds[0]["audio"].dtype) == ("audio", rate, np.float32)
    np.testing.assert_allclose(whole := ds[0]["audio"], expected, atol=tolerance)
    for seconds in (0.01, 0.5, 2.9):
        length = round(seconds * rate)
        start = (whole.shape[1] - length) // 2
        np.testing.assert_array_equal(ds.map(A.CenterCrop(seconds))[0]["audio"], whole[:, start : start + length])


def test_real_files(samples):
    skipped = ("SOURCES.tsv", "unknown_length.flac", "datasets_48000.opus", "testcase.m4a")
    for path in (own for own in sorted((samples / "audio").iterdir()) if own.name not in skipped):
        np.testing.assert_allclose(fb.open(path)[0]["audio"], read(path), atol=3e-5, err_msg=path.name)
    streamed = samples / "audio/unknown_length.flac"
    np.testing.assert_array_equal(fb.open(streamed)[0]["audio"], by_ffmpeg(streamed) / 32768)
    ours, theirs = fb.open(samples / "audio/testcase.m4a")[0]["audio"], by_ffmpeg(samples / "audio/testcase.m4a")
    assert 0 <= theirs.shape[1] - ours.shape[1] < 1024
    assert np.abs(ours - theirs[:, : ours.shape[1]]).mean() < 0.01


@pytest.mark.parametrize("suffix", ["m4a", "aac"])
def test_aac(tmp_path, suffix):
    with av.open(str(path := tmp_path / f"a.{suffix}"), "w") as file:
        stream = file.add_stream("aac", 16000, layout="mono", options={"aac_pns": "0"})
        frame = av.AudioFrame.from_ndarray(tone(2, 16000), "fltp", "mono")
        frame.rate, frame.pts = 16000, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    ours = fb.open(path)[0]["audio"]
    assert ours.shape[1] == (32000 if suffix == "m4a" else by_ffmpeg(path).shape[1])
    np.testing.assert_allclose(ours, by_ffmpeg(path)[:, : ours.shape[1]], atol=1e-4)
    start = (ours.shape[1] - 8000) // 2
    np.testing.assert_allclose(fb.open(path).map(A.CenterCrop(0.5))[0]["audio"], ours[:, start:][:, :8000], atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "aiff"])
def test_a_file_that_was_cut_short(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", tone(5, 16000), 16000)
    cut(path, path.stat().st_size * 2 // 3)
    with pytest.raises(fb.SampleError, match=f"a.{suffix}"):
        fb.open(path)[0]


def test_a_codec_that_is_not_read(tmp_path):
    soundfile.write(tmp_path / "a.opus", tone(1, 48000).T, 48000, "OPUS", format="OGG")
    with pytest.raises(fb.SampleError, match=r"Opus.*(?i:convert)"):
        fb.open(tmp_path)[0]


@pytest.mark.parametrize("place", ["folder", "set.zip", "set.tar", "table", "shard", "cells"])
def test_wherever_a_picture_can_be(tmp_path, place):
    files = [as_bytes(tone(0.2, 8000, seed=i), 8000) for i in range(4)]
    if place == "table":
        pack(tmp_path / "clips", {f"{i}.flac": own for i, own in enumerate(files)})
        (source := tmp_path / "t.csv").write_text(
            "path,label\n" + "".join(f"clips/{i}.flac,{i // 2}\n" for i in range(4))
        )
    elif place == "shard":
        members = ({f"{i}.flac": own, f"{i}.cls": b"%d" % (i // 2)} for i, own in enumerate(files))
        source = pack(tmp_path / "a.tar", {name: data for own in members for name, data in own.items()})
    elif place == "cells":
        cells = [{"bytes": own, "path": None} for own in files]
        pq.write_table(pa.table({"audio": cells, "label": [0, 0, 1, 1]}), source := tmp_path / "a.parquet")
    else:
        source = pack(tmp_path / place, {f"{'ab'[i // 2]}/{i}.flac": own for i, own in enumerate(files)})
    (batch,) = fb.DataLoader(fb.open(source), 4)
    np.testing.assert_array_equal(batch["audio"], [read(io.BytesIO(own)) for own in files])
    assert (batch["label"].tolist(), batch["sample_rate"].tolist()) == ([0, 0, 1, 1], [8000] * 4)


@pytest.mark.parametrize("suffix", ["tar", "zip", "parquet", "lmdb", "h5", "tfrecord", "safetensors"])
@pytest.mark.parametrize("steps", [[], [A.Resample(4000)]], ids=["encoded", "resampled"])
def test_converting(tmp_path, suffix, steps):
    for i in range(4):
        write(tmp_path / f"set/{i // 2}/{i}.flac", tone(0.3, 8000, seed=i), 8000)
    ds = fb.open(tmp_path / "set").map(*steps)
    fb.convert(ds, tmp_path / f"a.{suffix}")
    for ours, theirs in zip(
        fb.open(tmp_path / f"a.{suffix}").map(A.Resample(2000)), ds.map(A.Resample(2000)), strict=True
    ):
        np.testing.assert_allclose(ours["audio"], theirs["audio"], atol=1e-6)
        assert (ours["label"], ours["sample_rate"]) == (theirs["label"], 2000)


@pytest.fixture
def mixed(tmp_path):
    for i, rate in enumerate([8000] * 20 + [16000] * 2):
        write(tmp_path / f"{i:02}.wav", tone(4000 / rate, rate), rate)
    return fb.open(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds,
        lambda ds: ds.select("audio"),
        lambda ds: ds.map(A.MelSpectrogram(n_mels=8)).select("audio"),
        lambda ds: ds.cache(),
        lambda ds: ds.map(np.negative, on="audio", run="thread"),
    ],
)
@pytest.mark.parametrize("size", [2, 22])
def test_mixed_rates_are_never_a_batch(mixed, change, size):
    with pytest.raises(fb.ShapeError, match=r"differ in rate.*Resample"):
        list(fb.DataLoader(change(mixed), size, on_error="skip"))


def test_mixed_rates_may_be_resampled_or_listed(mixed):
    (batch,) = fb.DataLoader(mixed.map(A.Resample(8000), A.CenterCrop(0.4)), 22)
    assert (batch["audio"].shape, set(batch["sample_rate"])) == ((22, 1, 3200), {8000})
    assert set(fb.DataLoader(mixed, 22, collate={"audio": "list"}).peek()["sample_rate"]) == {8000, 16000}
    assert set(mixed.array("sample_rate")) == {8000, 16000}
