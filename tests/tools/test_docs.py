"""The examples in the docs run."""

import datetime
import json
import re
import shlex
import subprocess
import sys

import edfio
import forebay as fb
import numpy as np
import pytest
import soundfile
from eeg import NAMES, write_edf
from helpers import TESTS, counting, pack, photo, save, tone

ROOT = TESTS.parent
BLOCKS = [
    (page.name, language, code)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)
]
EXAMPLES = [pytest.param(code, id=page) for page, language, code in BLOCKS if language != "sh"]
# The other lines of shell install Forebay or run these tests.
COMMANDS = [
    line
    for _, language, code in BLOCKS
    for line in code.replace("\\\n", "").splitlines()
    if language == "sh" and line.startswith("forebay ")
]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, server):
    for shard in range(128):
        pack(server.folder / f"bucket/imagenet/train-{shard:03}.tar", {f"{shard}.txt": b"a", f"{shard}.cls": b"0"})
    (server.folder / "owner/name/data").mkdir(parents=True)
    fb.convert(counting(3), server.folder / "owner/name/data/train-0.parquet")
    (server.folder / "bucket/latents").mkdir()
    np.save(server.folder / "bucket/latents/0.npy", np.zeros((4, 8, 8), np.float16))
    module = "import forebay as fb\ntrain_loader = fb.DataLoader(fb.open('imagenet/train'))"
    (tmp_path / "my_data.py").write_text(module)
    (tmp_path / "nvme").mkdir()
    for name in ("cat", "dog"):
        save(tmp_path / "imagenet/train" / name / "0.jpg", photo(60, 80))
        (sounds := tmp_path / "speech_commands" / name).mkdir(parents=True)
        soundfile.write(sounds / "0.wav", tone(1.2, 8000, 2).T, 8000)
        save(tmp_path / f"aptos/train_images/{name}.png", photo(60, 80))
    (tmp_path / "aptos/train.csv").write_text("id_code,age,diagnosis\ncat,61,0\ndog,47,2\n")
    save(tmp_path / "coco/train2017/a.jpg", photo(60, 80))
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [9, 9, 30, 30]}
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [annotation]}
    (tmp_path / "coco/instances.json").write_text(json.dumps(coco))
    for seed, folder in enumerate(["train/normal", "train/abnormal", "eval/normal"]):
        path = tmp_path / "data/tuh/tuab/v3.0.1/edf" / folder / f"01_tcp_ar/aaaaaaa{'abc'[seed]}_s001_t000.edf"
        names, start = ["EEG C3-REF", "EEG C4-REF", "EEG CZ-REF"], datetime.date(2013, 1, 1)
        write_edf(path, names, 20, 250, seed, recording=edfio.Recording(startdate=start))
    for seed in range(8):
        write_edf(tmp_path / f"study/S{seed // 2}_{('rest', 'task')[seed % 2]}.edf", NAMES, seed=seed)
    (tmp_path / "study/participants.tsv").write_text("subject\tgroup\nS0\ta\nS1\ta\nS2\tb\nS3\tb\n")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code):
    exec(code, {})


@pytest.mark.parametrize("line", COMMANDS)
def test_command(line):
    arguments = [*shlex.split(line, comments=True), "--seconds", "1"]
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "samples/s" in done.stdout, done.stderr


def test_the_two_eeg_scripts_give_the_same_windows():
    theirs, ours = {}, {}
    for example, names in zip((own for own in EXAMPLES if own.id == "eeg.md"), (theirs, ours), strict=True):
        exec(example.values[0], names)
    assert len(ours["windows"]) == len(theirs["windows"]) == 10
    for (signal, label), (expected, target, _) in zip(ours["windows"], theirs["windows"], strict=True):
        np.testing.assert_allclose(signal, expected, atol=1e-10)
        assert label == target
