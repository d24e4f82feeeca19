import json
import os
import subprocess
import sys

import forebay as fb
import numpy as np
import pytest
import soundfile
from eeg import write_edf
from forebay.cli import main
from helpers import megatron, numbered, pack, photo, save, tone
from PIL import Image


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
def images(tmp_path):
    return numbered(tmp_path / "data", [f"{name}/{i}.png" for name in ("cat", "dog") for i in range(3)])


def test_info(run, images):
    report = run("info", images, "--json")
    assert (report["format"], report["samples"], report["classes"]) == ("folder", 6, ["cat", "dog"])
    assert report["bytes"] == sum(path.stat().st_size for path in images.rglob("*.png"))
    assert report["fields"]["image"] == {"kind": "image", "dtype": "uint8", "shape": [None, None, 3]}
    assert "cat, dog" in run("info", images)


def test_show_draws_the_objects_after_the_steps(run, tmp_path):
    save(tmp_path / "data/images/a.png", np.zeros((160, 160, 3), np.uint8))
    pack(tmp_path / "data", {"labels/a.txt": b"0 0.125 0.25 0.375 0.25 0.375 0.75 0.125 0.75"})
    run("show", tmp_path / "data", "-o", tmp_path / "sheet.png", "--steps", "RandomHorizontalFlip(1), ToTensor()")
    red = np.asarray(Image.open(tmp_path / "sheet.png"))[4:164, 4:164, 0]
    assert (red[80, 100], red[80, 120], red[80, 40]) == (255, 127, 0)


def test_show_draws_a_sounds_spectrogram(run, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(8000) * np.pi / 4), 8000)
    for steps, row in [("none", 120), ("Resample(4000), CenterCrop(0.5), Spectrogram(), AmplitudeToDB()", 80)]:
        run("show", tmp_path / "a.wav", "-o", tmp_path / "sheet.png", "--steps", steps)
        assert abs(np.asarray(Image.open(tmp_path / "sheet.png"))[4:164, 84, 0].argmax() - row) <= 2


def test_bench_takes_sound_and_tokens(run, tmp_path):
    (tmp_path / "sounds").mkdir()
    for i in range(8):
        soundfile.write(tmp_path / f"sounds/{i}.flac", tone(1, 8000 * (1 + i % 2)).T, 8000 * (1 + i % 2))
    assert "A.MelSpectrogram(n_mels=80)" in run("bench", tmp_path / "sounds", "--seconds", 2)
    assert ".pack(16)" in run("bench", megatron(tmp_path / "a", [[1, 2, 3]] * 999), "--pack", 16, "--seconds", 2)
    assert run("info", tmp_path / "a.idx", "--sequences", 100, "--json")["samples"] == 29


def test_a_notebook_shows_the_schema_and_some_samples_as_text(images):
    page = fb.open(images).map(lambda sample: sample | {"<b>": "<script>"})._repr_html_()
    assert all(
        part in page for part in ("6 samples", "<td>dog</td>", "&lt;script&gt;", "&lt;b&gt;", "image/png;base64")
    )
    ds = fb.open(images)
    (images / "cat/0.png").write_bytes(b"")
    assert all(part in ds._repr_html_() for part in ("the file is empty", "<td>uint8</td>"))


def test_convert(run, images, tmp_path):
    out = tmp_path / "out"
    flags = "--format", "hdf5", "--encode", "raw", "--compression", "gzip", "--shard-size", "4", "--color", "gray"
    report = run("convert", images, out, *flags, "--verify", "--json")
    assert [report[key] for key in ("format", "samples", "shards", "verified")] == ["hdf5", 6, 2, True]
    assert report["bytes"] == sum(shard.stat().st_size for shard in out.iterdir())
    info = run("info", out, "--json")
    assert (info["classes"], info["fields"]["image"]["shape"]) == (["cat", "dog"], [4, 6])
    assert 'shuffle="blocks"' in info["random_access"]
    assert "overwrite" in run("convert", images, out, *flags, status=2)
    assert "6 samples" in run("convert", out, tmp_path / "a.tgz", "--input-format", "hdf5")
    assert "6 samples" in run("convert", images, tmp_path / "a.tgz", "--format", "folder", "--overwrite")
    assert "All 6 samples are fine" in run("check", tmp_path / "a.tgz")
    assert run("show", tmp_path / "a.tgz", "-o", tmp_path / "sheet.png", "--json")["field"] == "image"


def test_the_options_of_open_are_flags(run, tmp_path, images):
    np.zeros(24, "f2").tofile(tmp_path / "a.bin")
    report = run(
        "info", tmp_path / "a.bin", "--dtype", "float16", "--shape", "data=2,3", "--fields", "x=data", "--json"
    )
    assert (report["samples"], report["fields"]["x"]["shape"]) == (4, [2, 3])
    assert run("info", images, "--no-classes", "--no-decode", "--json")["fields"].keys() == {"image"}
    assert run("info", images, "--classes", "dog,cat", "--color", "gray", "--json")["classes"] == ["dog", "cat"]


def test_names_cannot_steer_the_terminal(run, tmp_path):
    assert "\x1b" not in run("info", numbered(tmp_path, ["\x1b[2J/0.png", "b/0.png"]))


def test_show_draws_the_samples_and_never_over_one(run, images, tmp_path):
    report = run("show", images, "-o", tmp_path / "sheet.png", "--json")
    assert [sample["label"] for sample in report["samples"]] == ["cat"] * 3 + ["dog"] * 3
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet[84::164, 84::164, 0].ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert "one of the samples" in run("show", images, "-o", images / "cat/0.png", status=2)


@pytest.mark.parametrize("shape", [(50,), (9, 9), (1, 4, 32, 32)])
def test_show_draws_arrays(run, tmp_path, shape):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(2, *shape)).astype("f2"))
    run("show", tmp_path / "a.npy", "-o", tmp_path / "sheet.png")
    assert np.asarray(Image.open(tmp_path / "sheet.png"))[4:164, 4:164].std() > 20


def test_check_lists_every_bad_sample(run, images):
    assert "All 6" in run("check", images)
    for name in ("cat/1.png", "dog/2.png"):
        os.truncate(images / name, 50)
    bad = run("check", images, "--json", status=1)["bad"]
    assert [(entry["index"], entry["path"]) for entry in bad] == [
        (1, f"{images}/cat/1.png"),
        (5, f"{images}/dog/2.png"),
    ]


def test_exit_statuses(run, tmp_path, images):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\x01")
    assert "a.npy" in run("info", tmp_path / "a.npy", status=1)
    assert "nothing" in run("check", tmp_path / "nothing", "--json", status=1)["error"]
    assert "format=" in run("info", images, "--format", "gif", status=2)
    assert subprocess.run([sys.executable, "-m", "forebay", "info"], capture_output=True).returncode == 2


@pytest.mark.parametrize("kind", ["photos", "ragged"])
def test_bench_measures_modes_threads_and_pytorch(run, tmp_path, kind):
    (tmp_path / "data").mkdir()
    for i in range(6):
        if kind == "photos":
            save(tmp_path / "data" / f"{i}.jpg", photo(40 + i, 50))
        else:
            np.save(tmp_path / "data" / f"{i}.npy", np.zeros(i + 1))
    report = run("bench", tmp_path / "data", "--seconds", "0.1", "--out", tmp_path / "out", "--json")
    assert {row["mode"] for row in report["rows"]} == {"auto", "lazy", "mmap", "eager", None}
    assert len({row["workers"] for row in report["rows"] if row["mode"] == "auto"}) >= 3
    assert all(row["samples_per_second"] > 0 for row in report["rows"]) and "PyTorch" in report["verdict"]
    assert json.loads((tmp_path / "out/bench.json").read_text()) == report
    assert len(os.listdir(tmp_path / "data")) == 6


def test_bench_without_data_or_torch_leaves_nothing_behind(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    text = run("bench", "--seconds", "0.1", "--mode", "lazy", "--batch-size", "2")
    assert "samples/s" in text and "PyTorch is not installed" in text and not os.listdir(tmp_path)


@pytest.fixture
def recordings(tmp_path):
    write_edf(tmp_path / "eeg/a.edf", ["EEG C3-REF", "EEG C4-REF", "EKG"], 20, 200)
    write_edf(tmp_path / "eeg/b.edf", ["EEG C4-REF", "EEG C3-REF"], 10, 100)
    return tmp_path / "eeg"


WINDOWS = "--pick", "C3,C4", "--filter", "1,40", "--resample", "100", "--window", "2", "--stride", "1"


def test_info_and_check_on_recordings_and_windows(run, recordings):
    report = run("info", recordings, "--json")
    assert (report["format"], report["samples"]) == ("edf", 2)
    assert report["recordings"] == {
        "count": 2,
        "seconds": 30,
        "rates": [200, 100],
        "channel_counts": [3, 2],
        "common_channels": ["EEG C3-REF", "EEG C4-REF"],
    }
    assert run("info", recordings, *WINDOWS, "--json")["fields"]["signal"]["shape"] == [2, 200]
    assert "Resample" in run("info", recordings, "--window", "2", status=1)
    assert run("check", recordings, *WINDOWS, "--json") == {"samples": 28, "bad": []}
    assert run("check", recordings, "--json") == {"samples": 2, "bad": []}


@pytest.mark.parametrize("flags", [(), WINDOWS])
def test_show_draws_traces(run, recordings, tmp_path, flags):
    report = run("show", recordings, *flags, "-o", tmp_path / "sheet.png", "--json")
    assert len(report["samples"]) == (24 if flags else 2)
    assert 0.02 < (np.asarray(Image.open(tmp_path / "sheet.png").convert("L")) < 128).mean() < 0.7


@pytest.mark.parametrize("flags", [(), WINDOWS])
@pytest.mark.parametrize("extension", ["h5", "safetensors", "parquet", "tar"])
def test_convert_recordings_and_windows(run, recordings, tmp_path, flags, extension):
    out = tmp_path / f"out.{extension}"
    assert run("convert", recordings, out, *flags, "--verify", "--json")["verified"]
    ds, S = fb.open(recordings), fb.signal
    ds = ds.map(S.Pick(["C3", "C4"]), S.Filter(1, 40), S.Resample(100)).windows(2, 1) if flags else ds
    np.testing.assert_equal(list(fb.open(out)), list(ds))


@pytest.mark.parametrize("flags", [(), WINDOWS])
def test_bench_on_recordings_and_windows(run, recordings, flags):
    report = run("bench", recordings, *flags, "--seconds", "0.5", "--json")
    assert report["samples"] == (28 if flags else 2)
    assert all(row["samples_per_second"] > 0 for row in report["rows"])
