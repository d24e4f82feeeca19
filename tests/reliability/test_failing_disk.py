"""Whichever system call fails, the result is right or there is an OSError, and nothing wrong is kept."""

import os
import subprocess

import forebay as fb
import numpy as np
import pyarrow as pa
import pytest
import torch
from deltalake import write_deltalake
from eeg import quietly, raw, write_edf
from helpers import TESTS, flat, npy, pack, run_python
from specimens import ANNOTATIONS

JOBS = TESTS / "jobs"
WRITTEN = ["zip", "tar", "hdf5", "lmdb", "parquet", "tfrecord", "safetensors"]
X = np.arange(12).reshape(4, 3)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, JOBS / "failing_disk.c", "-ldl"], check=True)

    def run(*arguments):
        env = os.environ | {"LD_PRELOAD": str(library)}
        calls, raised = map(int, run_python((JOBS / "failing_disk.py").read_text(), *arguments, env=env).split())
        assert calls > 5 and raised > 0

    return run


def classes(path):
    pack(path, {"ant/0.png": flat(0), "ant/scan": flat(1), "cat/0.png": flat(2), "../pool/0.png": flat(3)})
    (path / "bee").symlink_to("../pool")


def delta(path):
    write_deltalake(path, pa.table({"x": [0, 1]}))
    write_deltalake(path, pa.table({"x": [2, 3]}), mode="overwrite")


def bids(path):
    folder = pack(path, {"dataset_description.json": b"{}", "participants.tsv": b"participant_id\tage\nsub-1\t30\n"})
    pack(folder, {"sub-1/eeg/sub-1_task-a_channels.tsv": b"name\ttype\tstatus\nC3\tEEG\tgood\nC4\tEOG\tbad\n"})
    write_edf(folder / "sub-1/eeg/sub-1_task-a_eeg.edf", ["C3", "C4"], 1, [20, 20])


def tusimple(path):
    line = b'{"raw_file": "clips/0.png", "lanes": [[1, 2]], "h_samples": [0, 3]}\n'
    pack(path, {"clips/0.png": flat(0), "label_data_1.json": line, "label_data_2.json": line})


def shards(format):
    return lambda path: fb.convert(fb.from_arrays(x=X), path, format=format, shard_size=2)


SOURCES = {
    "classes": classes,
    "labelled": lambda path: pack(
        path, {"0.png": flat(0), "1.png": flat(1), "labels.csv": b"file,label\n0.png,4\n1.png,5"}
    ),
    "keyed": lambda path: pack(path, {"0.png": flat(0), "0.txt": b"a", "1.png": flat(1), "1.txt": b"b"}),
    "arrays": lambda path: pack(path, {f"{i}.npy": npy(X[i]) for i in range(3)}),
    "a.npy": lambda path: np.save(path, X),
    "a.npz": lambda path: np.savez_compressed(path, x=X),
    "a.pt": lambda path: torch.save({"x": torch.from_numpy(X)}, path),
    "a.tgz": lambda path: pack(path, {"ant/0.png": flat(0), "bee/0.png": flat(1)}),
    "a_raw.fif": lambda path: raw(2, 60).save(path, verbose=False),
    "a.vhdr": lambda path: quietly(raw(2, 60).export, path),
    "bids": bids,
    "delta": delta,
    "tusimple": tusimple,
    "yolo": lambda path: pack(path, {"images/0.png": flat(0), "labels/0.txt": b"0 .5 .5 1 1", "a.names": b"ant"}),
    "voc": lambda path: pack(path, {"JPEGImages/0.png": flat(0), "Annotations/0.xml": ANNOTATIONS["voc.xml"].encode()}),
    "coco.json": lambda path: pack(path.parent, {"images/a.png": flat(0), path.name: ANNOTATIONS[path.name].encode()}),
    **{format: shards(format) for format in WRITTEN},
}


@pytest.mark.parametrize("name", SOURCES)
def test_opening_and_an_epoch(sweep, tmp_path, name):
    SOURCES[name](tmp_path / name)
    sweep(tmp_path, "read", name, "lazy")


@pytest.mark.parametrize("mode", ["mmap", "eager"])
@pytest.mark.parametrize("name", ["arrays", "tar"])
def test_the_other_modes(sweep, tmp_path, name, mode):
    SOURCES[name](tmp_path / name)
    sweep(tmp_path, "read", name, mode)


def test_a_glob(sweep, tmp_path):
    pack(tmp_path, {f"{name}/a.npy": npy(row) for name, row in zip(["bat", "cat", "rat"], X, strict=False)})
    sweep(tmp_path, "read", "?at/a.npy", "lazy")


def test_a_cache_on_disk(sweep, tmp_path):
    SOURCES["arrays"](tmp_path / "arrays")
    sweep(tmp_path, "cache", "arrays", "lazy")


@pytest.mark.parametrize(("name", "format"), [("out.h5", "hdf5"), *(("out", format) for format in WRITTEN)])
def test_a_conversion_leaves_the_old_output_or_the_new(sweep, tmp_path, name, format):
    sweep(tmp_path, "convert", name, format)


@pytest.mark.parametrize(("name", "format"), [("out.h5", "hdf5"), ("out", "safetensors")])
def test_a_writer_leaves_the_old_output_or_the_new(sweep, tmp_path, name, format):
    sweep(tmp_path, "write", name, format)
