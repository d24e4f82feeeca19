"""Files that shrink, vanish or are replaced while they are open."""

import os
import signal
import subprocess
import sys

import forebay as fb
import numpy as np
import pytest
from eeg import write_edf
from helpers import cut, run_python

ROWS = np.arange(1, 601, dtype="i4").repeat(500).reshape(600, -1)


def replace(path):
    path.with_suffix(".new").write_bytes(bytes(path.stat().st_size))
    path.with_suffix(".new").replace(path)


def rewrite(path):
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))


@pytest.fixture(params=["shrinks", "loses a few bytes", "vanishes", "is replaced", "is rewritten"])
def change(request):
    return {
        "shrinks": lambda path: os.truncate(path, 1000),
        "loses a few bytes": lambda path: os.truncate(path, path.stat().st_size - 9),
        "vanishes": os.unlink,
        "is replaced": replace,
        "is rewritten": rewrite,
    }[request.param]


def aged(path):
    """A file's time has ticks of some milliseconds, and a change within the tick of its writing would not show."""
    file = path / "data.mdb" if path.is_dir() else path
    os.utime(file, (1e9, 1e9))
    return file


def stored(path, rows=ROWS):
    if path.suffix == ".npy":
        np.save(path, rows)
    else:
        fb.convert(fb.from_arrays(data=rows), path)
    return aged(path)


@pytest.mark.parametrize("mode", ["lazy", "mmap"])
@pytest.mark.parametrize("suffix", ["npy", "safetensors", "h5", "parquet", "tfrecord", "lmdb", "tar", "zip"])
def test_an_epoch_ends_with_an_error_and_has_no_wrong_value(tmp_path, suffix, mode, change):
    file = stored(path := tmp_path / f"a.{suffix}")
    ds = fb.open(path, mode=mode).with_index()
    epoch = iter(fb.DataLoader(ds, 10, shuffle=True))
    next(epoch)
    change(file)
    with pytest.raises(fb.SampleError, match=rf"a\.{suffix}.*has changed since"):
        for batch in epoch:
            assert (batch["data"] == ROWS[batch["index"]]).all()
    with pytest.raises(fb.SampleError, match="has changed since"):
        ds[0]


@pytest.mark.parametrize("mode", ["lazy", "mmap"])
def test_a_recording(tmp_path, mode, change):
    path = aged(write_edf(tmp_path / "a.edf", seconds=300))
    epoch = iter(fb.DataLoader(fb.open(path, mode=mode).map(fb.signal.Resample(50)).windows(1), 4, shuffle=True))
    next(epoch)
    change(path)
    with pytest.raises(fb.SampleError, match=r"a\.edf.*has changed since"):
        list(epoch)


def test_eager_data_is_not_affected(tmp_path, change):
    ds = fb.open(path := stored(tmp_path / "a.npy"), mode="eager")
    change(path)
    assert (fb.DataLoader(ds, 600).peek()["data"] == ROWS).all()


def test_skipping_goes_on_with_the_other_shards(tmp_path, change):
    shards = [stored(tmp_path / f"{i}.npy", rows) for i, rows in enumerate(np.split(ROWS, 6))]
    ds = fb.open(shards, rows=True, mode="mmap").with_index()
    loader = fb.DataLoader(ds, 20, shuffle=True, on_error="skip", error_budget=200)
    change(shards[2])
    with pytest.warns(match="has changed since"):
        batches = list(loader)
    assert all((batch["data"] == ROWS[batch["index"]]).all() for batch in batches)
    assert {error.index for error in loader.errors} == set(range(200, 300))


@pytest.mark.parametrize("mode", ["lazy", "mmap"])
def test_a_file_of_one_sample_is_read_as_it_is_now(tmp_path, mode):
    files = [stored(tmp_path / f"{i}.npy") for i in range(3)]
    ds = fb.open(tmp_path, mode=mode)
    assert all((sample["data"] == ROWS).all() for sample in ds)
    cut(files[0], 5000)
    files[1].unlink()
    np.save(files[2], -ROWS)
    for index in (0, 1):
        with pytest.raises(fb.SampleError, match=rf"{index}\.npy"):
            ds[index]
    assert (fb.DataLoader(ds[2:], 1).peek()["data"] == -ROWS).all()


@pytest.mark.parametrize("use", ["cache", "convert", "array"])
def test_nothing_is_kept_of_a_changed_file(tmp_path, use):
    ds = fb.open(path := stored(tmp_path / "a.npy"), mode="mmap")
    cached = ds.cache(tmp_path / "cache")
    rewrite(path)
    with pytest.raises(fb.ForebayError, match="has changed since"):
        {"cache": lambda: cached[5], "convert": lambda: fb.convert(ds, tmp_path / "b.h5")}.get(
            use, lambda: ds[::-1].array("data")
        )()
    assert not (tmp_path / "b.h5").exists()


def test_a_file_that_shrinks_again_and_again_under_busy_threads(tmp_path):
    script = """
        import faulthandler, os, sys, threading, numpy as np, forebay as fb
        rows, errors = np.arange(1, 2001, dtype="i4").repeat(2000).reshape(2000, -1), 0
        for attempt in range(40):
            np.save(sys.argv[1], rows)
            loader = fb.DataLoader(fb.open(sys.argv[1], mode="mmap").with_index(), 100, shuffle=True, num_workers=4)
            # It displaces the handler, as PyTorch's workers do.
            faulthandler.enable() if attempt % 2 else faulthandler.disable()
            loader.peek()
            (timer := threading.Timer(attempt / 4000, os.truncate, (sys.argv[1], attempt * 99_991))).start()
            try:
                while True:
                    assert all((batch["data"][:, ::500].T == batch["index"] + 1).all() for batch in loader)
            except fb.SampleError:
                errors += 1
            timer.join()
        print(errors)
    """
    assert run_python(script, tmp_path / "a.npy") == "40"


def test_a_view_that_has_lost_its_file_ends_the_process_and_is_never_zeros(tmp_path):
    script = """if True:
        import os, resource, sys, forebay as fb
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ds = fb.open(sys.argv[1], mode="mmap")
        view = ds[599]["data"]
        os.truncate(sys.argv[1], 1000)
        try:
            fb.DataLoader(ds, 600).peek()
        except fb.SampleError:
            print("an error", flush=True)
        print(view.sum())
    """
    done = subprocess.run([sys.executable, "-c", script, stored(tmp_path / "a.npy")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-signal.SIGBUS, "an error\n")
    assert "a view was used after its file had been shortened" in done.stderr
