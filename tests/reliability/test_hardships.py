"""Few descriptors, folders that cannot be written, kills, full disks, and names that are not UTF-8."""

import json
import os
import pickle
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import forebay as fb
import numpy as np
import pytest
from eeg import write_edf
from helpers import flat, numbered, numbers, pack, run_python

FORMATS = ["safetensors", "h5", "parquet", "tfrecord", "lmdb", "tar", "zip"]
ODD = os.fsdecode(b"caf\xe9")
STRICT = {"PYTHONIOENCODING": "utf-8:strict"}


def test_256_descriptors_do_for_more_shards_of_every_format(tmp_path):
    script = """
        import resource, sys, numpy as np, forebay as fb
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        loaders = []
        for suffix in sys.argv[2:]:
            fb.convert(fb.from_arrays(x=np.arange(600)), path := f"{sys.argv[1]}/a.{suffix}", shard_size=2)
            for mode in ("lazy", "mmap"):
                loaders.append(fb.DataLoader(fb.open(path, mode=mode), 50, shuffle=True, num_workers=16))
        print(sum(int(batch["x"].sum()) for batches in zip(*loaders) for batch in batches))
    """
    assert int(run_python(script, tmp_path, *FORMATS)) == sum(range(600)) * 2 * len(FORMATS)


def test_data_and_home_may_be_read_only():
    script = """
        import os, sys, forebay as fb, forebay._writing._convert
        fb.DataLoader(fb.from_arrays(x=[1]), 1).peek()
        if os.getuid() == 0:
            os.setuid(65534)
        assert not os.access(sys.argv[1], os.W_OK)
        datasets = [fb.open(f"{sys.argv[1]}/a.{suffix}").cache() for suffix in sys.argv[2:]]
        print({int(fb.DataLoader(ds, len(ds)).peek()["x"].sum()) for ds in datasets})
        for write in (fb.convert, fb.Dataset.cache):
            try:
                write(fb.open(f"{sys.argv[1]}/a.tar"), f"{sys.argv[1]}/b.tar")
            except OSError as error:
                print("b.tar" in str(error))
    """
    # Only its owner may enter pytest's own folder.
    with tempfile.TemporaryDirectory() as folder:
        for suffix in FORMATS:
            fb.convert(fb.from_arrays(x=np.arange(5000)), f"{folder}/a.{suffix}")
        for path in [Path(folder), *Path(folder).rglob("*")]:
            path.chmod(0o555)
        said = run_python(script, folder, *FORMATS, env={"HOME": folder})
    assert said.split() == [str({sum(range(5000))}), "True", "True"]


def many_members(path):
    image = flat(1)
    return pack(path, [(f"{i % 7}/{i}.png", image) for i in range(6000)])


def test_a_full_disk_only_keeps_an_index_from_being_kept(tmp_path, cache_folder):
    script = """
        import resource, sys, forebay as fb
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        print(fb.open(sys.argv[1]).array("label").sum())
    """
    assert int(run_python(script, many_members(tmp_path / "a.tar"))) == sum(i % 7 for i in range(6000))
    assert not [path for path in cache_folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_kill_at_any_point_of_indexing_caching_or_converting(tmp_path, cache_folder, suffix):
    source, out = many_members(tmp_path / "a.tar"), tmp_path / f"out.{suffix}"
    script = """if True:
        import os, random, shutil, sys, time, forebay as fb
        source, out, cache = sys.argv[1:]
        def work():
            fb.convert(fb.open(source).cache(cache), out, shard_size=1000, overwrite=True)
        start = time.monotonic()
        work()
        span, whole = time.monotonic() - start, fb.open(source).array("label")
        for share in (0.02, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9):
            for folder in (cache, os.environ["FOREBAY_CACHE_DIR"]):
                shutil.rmtree(folder, ignore_errors=True) if share < 0.4 else None
            if not (child := os.fork()):
                work()
                os._exit(0)
            time.sleep(span * share)
            os.kill(child, 9)
            os.waitpid(child, 0)
            assert not os.path.exists(out) or (fb.open(out).array("label") == whole).all()
        work()
    """
    run_python(script, source, out, tmp_path / "cache")
    batch = fb.DataLoader(fb.open(out), 6000).peek()
    assert (batch["image"] == 1).all() and batch["label"].tolist() == sorted(i % 7 for i in range(6000))
    assert sorted(os.listdir(tmp_path)) == ["a.tar", "cache", out.name]


@pytest.mark.parametrize("container", ["folder", "a.tar"])
def test_classes_whose_names_differ_only_in_bytes_that_are_not_utf8(tmp_path, container):
    other = os.fsdecode(b"caf\xe8")
    path = pack(tmp_path / ODD / container, {f"{other}/{ODD}.png": flat(0), f"{ODD}/{ODD}.png": flat(1)})
    ds = fb.open(path)
    assert (numbers(ds), ds.array("label").tolist(), ds.classes) == ([0, 1], [0, 1], [r"caf\xe8", r"caf\xe9"])
    assert numbers(pickle.loads(pickle.dumps(ds)).cache(tmp_path / ODD / "cache")) == [0, 1]


def test_patterns_match_names_that_are_not_utf8(tmp_path):
    folder = numbered(tmp_path / ODD, ["a.png", f"{ODD}1.png", f"{ODD}2.png"])
    assert numbers(fb.open(tmp_path / "*/*.png", classes=False)) == [0, 1, 2]
    assert numbers(fb.open(folder / f"{ODD}{{1..2}}.png")) == [1, 2]


@pytest.mark.parametrize("suffix", FORMATS)
def test_converting_from_and_to_names_that_are_not_utf8(tmp_path, suffix):
    source, out = numbered(tmp_path / ODD, [f"{ODD}/1.png", "b/1.png"]), tmp_path / f"{ODD}.{suffix}"
    for command in (["convert", source, out, "--verify"], ["check", out], ["info", out, "--json"]):
        done = subprocess.run([sys.executable, "-m", "forebay", *command], capture_output=True, env=STRICT | os.environ)
        assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["samples"], numbers(fb.open(out))) == (2, [1, 0])


def test_an_error_and_a_recording_keep_a_path_that_is_not_utf8(tmp_path):
    path = write_edf(tmp_path / f"{ODD}.edf")
    assert os.path.samefile(fb.open(tmp_path).recordings[0].path, path)
    pack(tmp_path / "images", {"a.png": flat(1), f"{ODD}.png": flat(1)[:40]})
    with pytest.raises(fb.SampleError) as raised:
        fb.open(tmp_path / "images")[1]
    assert os.path.exists(raised.value.path)


def test_a_forked_child_reuses_its_buffers():
    loader = fb.DataLoader(fb.from_arrays(x=np.broadcast_to(np.ones(1 << 20, np.uint8), (100, 1 << 20))), num_workers=2)
    assert sum(1 for _ in loader) == 100
    if (child := os.fork()) == 0:
        try:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            batches = sum(1 for _ in loader)
            # Fresh memory for each batch would take 25,600 faults.
            os._exit(batches != 100 or resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before > 10_000)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
