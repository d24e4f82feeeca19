"""Each study at its tiny size, on generated data and on the user's."""

import json
import sys

import numpy as np
import pytest
from eeg import write_edf
from forebay.cli import main
from forebay.cohort import Cohort
from helpers import photo, save


@pytest.fixture
def study(tmp_path_factory, capsys):
    def study(name, *data):
        scratch, out = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("out")
        assert main(["study", name, *map(str, data), "--tiny", "--json", f"--scratch={scratch}", f"--out={out}"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert not any(scratch.iterdir()) and "<svg" in (out / f"{name}.html").read_text()
        assert len((out / f"{name}.csv").read_text().splitlines()) == len(report["rows"]) + 1
        for own in report["not_run"]:
            assert any(words in own["reason"] for words in ("no GPU", "is not installed", "no cold cache")), own
        return report

    return study


def cells(report, *keys):
    return {tuple(row[key] for key in keys) for row in report["rows"]}


def test_eager_lazy_trains_both_models_on_the_users_recordings(study, tmp_path):
    for seed in range(3):
        write_edf(tmp_path / f"{seed}.edf", seconds=12, rates=250 if seed else 100, seed=seed)
    report = study("eager-lazy", tmp_path)
    assert len(cells(report, "contender", "loading", "model")) == 8
    assert cells(report, "model") == {("ShallowFBCSPNet",), ("Deep4Net",)}
    for row in report["rows"]:
        assert row["samples_per_second"] * row["training_seconds"] == pytest.approx(4)
        assert row["preparation_seconds"] > 0 < row["setup_seconds"] and row["private_bytes_peak"] > 0
    assert ("cuda",) in cells(report, "device") or "no GPU" in str(report["not_run"])


def test_contenders_that_are_missing_are_listed(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "braindecode", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(["study", "eager-lazy", "--tiny", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert not report["rows"] and "PyTorch is not installed" in str(report["not_run"])


def test_strategies_all_do_the_same_work(study):
    report = study("strategies")
    assert cells(report, "contender") >= {
        (own,) for own in ("plain DataLoader", "tuned DataLoader", "Dask", "memmap", "Forebay")
    }
    assert {("tuned DataLoader", 1), ("tuned DataLoader", 2)} <= cells(report, "contender", "workers")
    for row in report["rows"]:
        size = 2 if "float16" in row["contender"] else 4
        assert row["bytes_per_second"] / row["samples_per_second"] == pytest.approx(3 * 360 * 800 * size)


def test_formats_are_each_written_and_read_by_their_library_and_by_forebay(study):
    report = study("formats")
    assert len(cells(report, "format")) == 8 and len(cells(report, "dataset", "format", "encoding", "contender")) >= 62
    rows = {(row["format"], row["encoding"]): row for row in report["rows"] if row["dataset"] == "cifar"}
    assert (rows["files", "raw"]["files"], rows["zip", "raw"]["files"]) == (20, 1)
    assert (
        rows["lmdb", "raw"]["disk_bytes"]
        > rows["zip", "raw"]["disk_bytes"]
        > rows["zip, deflated", "raw"]["disk_bytes"]
    )


def test_formats_on_the_users_images(study, tmp_path, monkeypatch):
    for module in ("torch", "tfrecord"):
        monkeypatch.setitem(sys.modules, module, None)
    for i in range(3):
        save(tmp_path / f"{i}.{('png', 'jpg')[i % 2]}", photo(20 + i, 30))
    assert cells(study("formats", tmp_path), "dataset", "contender") == {("yours", "Forebay")}


@pytest.mark.parametrize("is_own", [False, True])
def test_latents_in_four_formats(study, tmp_path, is_own):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((5, 2, 8), np.float32))
    report = study("latents", *[tmp_path / "x.npy"] * is_own)
    assert len(cells(report, "set", "format", "contender")) == (8 if is_own else 16)
    assert cells(report, "format") == {("bin",), ("npy",), ("pt",), ("safetensors",)}
    assert all(row["read_seconds"] > 0 < row["disk_bytes"] for row in report["rows"])


@pytest.mark.parametrize("is_own", [False, True])
def test_cohort_strategies_give_the_same_statistics(study, tmp_path, is_own):
    axes = {"channel": range(9), "subject": range(8), "session": ["a", "b"]}
    Cohort(np.random.default_rng(0).random((9, 8, 2)), axes).save(tmp_path / "c.safetensors")
    report = study("cohort", *[tmp_path / "c.safetensors"] * is_own)
    assert len(cells(report, "contender", "sessions")) == 10 and not report["not_run"]
    assert all(0 < row["stage_seconds_median"] <= row["stage_seconds_p99"] for row in report["rows"])


@pytest.mark.parametrize("name", ["eager-lazy", "strategies", "cohort"])
def test_data_of_another_kind_is_refused(tmp_path, name, monkeypatch):
    monkeypatch.setitem(sys.modules, "braindecode", None)
    np.save(tmp_path / "x.npy", np.zeros((4, 4)))
    assert main(["study", name, str(tmp_path / "x.npy"), "--tiny"]) == 2
