"""Writers that meet, caches whose files change, forks, and sizes beyond the memory."""

import json
import os
import pickle
import resource
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import forebay as fb
import numpy as np
import pytest
from helpers import TESTS, counting, flat, npy, order, pack, run_python, save
from PIL import Image


@pytest.mark.parametrize("shard_size", [None, 1])
def test_conversions_to_one_destination_leave_one_whole_output(tmp_path, shard_size):
    def convert(value):
        for _ in range(25):
            try:
                fb.convert(
                    fb.from_arrays(x=np.full(3, value)), out, format="zip", shard_size=shard_size, overwrite=True
                )
            except fb.ForebayError as error:
                assert "another" in str(error)

    out = tmp_path / ("out" if shard_size else "out.zip")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(convert, range(4)))
    assert fb.open(out).array("x").tolist() in [[value] * 3 for value in range(4)]
    assert list(tmp_path.iterdir()) == [out]


def test_overwriting_keeps_the_permissions_of_a_folder_and_its_shards(tmp_path):
    out = tmp_path / "out"
    fb.convert(counting(2), out, format="tar", shard_size=1)
    for path in [*out.iterdir(), out]:
        path.chmod(0o750 if path == out else 0o640)
    fb.convert(counting(3), out, format="tar", shard_size=1, overwrite=True)
    assert [stat.S_IMODE(path.stat().st_mode) for path in [out, *out.iterdir()]] == [0o750, *[0o640] * 3]


@pytest.mark.parametrize("url", ["s3://bucket/x.h5", "GS://bucket/x.h5", Path("https://127.0.0.1:1/x.h5")])
def test_a_url_is_never_taken_for_a_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="URL"):
        counting(2).cache(url)
    with pytest.raises((ValueError, fb.UnavailableError), match=r"writes only to|cannot be reached"):
        fb.convert(counting(2), url, storage_options={"retry_seconds": 0})
    assert not os.listdir()


@pytest.mark.parametrize("mode", ["lazy", "mmap", "eager"])
def test_a_cache_is_not_filled_from_files_that_have_changed(tmp_path, mode):
    folder = pack(tmp_path / "data", {f"{i}.npy": npy(np.array(i)) for i in range(3)})
    cached = fb.open(folder, mode=mode).cache(tmp_path / "cache")
    cached[0]
    time.sleep(0.05)
    np.save(folder / "2.npy", np.array(7))
    try:
        cached[2]
    except fb.ForebayError as error:
        assert "changed" in str(error)
    assert fb.open(folder, mode=mode).cache(tmp_path / "cache").array("data").tolist() == [0, 1, 7]


@pytest.mark.parametrize("share", [0, 0.3, 0.999])
def test_a_cache_that_is_cut_short_in_use_gives_no_wrong_value(tmp_path, share):
    np.save(tmp_path / "a.npy", np.arange(1, 40_001).reshape(100, 400))
    script = """
        import os, pathlib, sys
        import forebay as fb, numpy as np

        folder, share = pathlib.Path(sys.argv[1]), float(sys.argv[2])
        ds, expected = fb.open(folder / "a.npy").cache(folder / "cache"), np.load(folder / "a.npy")
        held = list(ds)
        file = max((folder / "cache").iterdir(), key=os.path.getsize)
        os.truncate(file, int(share * file.stat().st_size))
        for index in range(100):
            assert (held[index]["data"] == expected[index]).all()
            try:
                assert (ds[index]["data"] == expected[index]).all()
            except fb.ForebayError:
                pass
        print((fb.open(folder / "a.npy").cache(folder / "cache").array("data") == expected).all())
    """
    assert run_python(script, tmp_path, share) == "True"


def test_a_child_never_waits_for_a_thread_of_its_parent(tmp_path):
    pack(tmp_path / "data", {f"{i}.png": flat(i) if i else b"bad" for i in range(40)})
    script = """
        import os, signal, sys, threading
        import forebay as fb

        ds = fb.open(sys.argv[1] + "/data").cache(sys.argv[1] + "/cache")
        loader, is_over = fb.DataLoader(ds, 4, num_workers=2, on_error="skip", error_budget=40), False

        def work():
            while not is_over:
                list(loader), loader.state_dict(), loader.stats(), ds[1]

        threading.Thread(target=work).start()
        statuses = set()
        for _ in range(60):
            if not (child := os.fork()):
                signal.alarm(20)
                loader.state_dict(), loader.errors, loader.stats(), ds[2], loader.set_epoch(999)
                os._exit(sum(len(batch["image"]) for batch in loader) < 39)
            statuses.add(os.waitpid(child, 0)[1])
        is_over = True
        print(statuses)
    """
    assert run_python(script, tmp_path) == "{0}"


def test_threads_that_iterate_one_loader_never_share_an_epoch():
    loader, start = (
        fb.DataLoader(counting(30).map(lambda x: time.sleep(0.002) or x, on="x"), 5, shuffle=True),
        threading.Barrier(3),
    )

    def epoch(_):
        start.wait()
        return tuple(order(loader))

    with ThreadPoolExecutor(3) as pool:
        epochs = set(pool.map(epoch, range(3)))
    assert [sorted(own) for own in epochs] == [list(range(30))] * 3


@pytest.mark.parametrize(
    "work",
    [
        "thin.map(V.Resize(8))[0]",
        "thin.map(V.ToTensor()).map(V.Resize(8))[0]",
        "thin.map(V.Resize((2**29, 1), interpolation='nearest'))[0]",
        "thin.map(V.RandomCrop((2**29, 1), pad_if_needed=True))[0]",
        "fb.concat([fb.from_arrays(x=np.ones(10**6))] * 2000).array('x')",
        "vast.split([0.5, 0.5])",
        "vast.cache()[0]",
        "next(iter(fb.DataLoader(vast, 2**36)))",
    ],
)
def test_work_beyond_the_memory_ends_well_or_in_a_limit_error(tmp_path, work):
    script = f"""
        import sys
        import forebay as fb, numpy as np
        from forebay import vision as V

        thin, vast = fb.open(sys.argv[1], color="gray"), fb.from_arrays(x=np.broadcast_to(7, 2**40))
        try:
            {work}
        except fb.LimitError:
            pass
        print("alive")
    """
    path = save(tmp_path / "thin.png", Image.new("L", (1, 3_000_000)))
    assert (
        run_python(script, path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9,) * 2)) == "alive"
    )


def test_memory_holds_when_later_batches_are_larger(tmp_path):
    folder = pack(tmp_path, {"0.npy": npy(np.ones(4, "u1")), "1.npy": npy(np.ones(16 << 20, "u1"))})
    script = """
        import resource, sys, time
        import forebay as fb, numpy

        ds = fb.open(sys.argv[1], mode="lazy").take([0] + [1] * 40)
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        before, batches = peak(), iter(fb.DataLoader(ds, memory="48MB", num_workers=4, prefetch_factor=8))
        next(batches), time.sleep(1)
        print(peak() - before, sum(1 for _ in batches))
    """
    grown, rest = map(int, run_python(script, folder).split())
    assert grown < 100 and rest == 40


def test_a_pickle_of_many_splits_deals_the_samples_out_once():
    parts = pickle.loads(pickle.dumps(counting(600).split([2] * 300)))
    assert len({id(part._recipe[1][1]) for part in parts}) == 1
    assert sorted(int(sample["x"]) for part in parts for sample in part) == list(range(600))


def test_no_control_character_of_a_name_reaches_a_message(tmp_path):
    odd = "\x1b]0;x\x07\r\n\x9b\u202e"
    folder = pack(tmp_path / odd, {"0.png": flat(0), f"1{odd}.png": b"bad", f"2{odd}.gif": b"", "3.png": flat(1)})
    with pytest.warns(UserWarning) as told:
        list(loader := fb.DataLoader(fb.open(folder), 2, on_error="skip", error_budget=3))
    with pytest.raises(FileNotFoundError) as absent:
        fb.open(folder / "absent")
    messages = [str(own.message) for own in told] + [str(loader.errors[0]), str(absent.value)]
    assert len(messages) == 4 and all(message.isprintable() for message in messages)


def state_of(ds):
    loader = fb.DataLoader(ds, 4, shuffle=True)
    next(iter(loader))
    return json.loads(json.dumps(loader.state_dict()))


def resumed(state, ds):
    loader = fb.DataLoader(ds, 4, shuffle=True)
    loader.load_state_dict(state)
    return order(loader)


@pytest.mark.parametrize("format", ["zip", "hdf5", "lmdb", "parquet", "tfrecord", "safetensors"])
def test_a_state_resumes_on_its_data_in_any_form_and_on_no_other(tmp_path, format):
    train, other = counting(40).split([20, 20])
    state, rest = state_of(train), resumed(state_of(train), train)
    fb.convert(train, tmp_path / "part", format=format, shard_size=7)
    fb.convert(counting(40), tmp_path / "all", format=format, shard_size=7)
    for same in (fb.open(tmp_path / "part"), fb.open(tmp_path / "all").split([20, 20])[0], train.map(abs, on="x")):
        assert resumed(state, same) == rest
    for different in (other, train[::-1], counting(20)):
        with pytest.raises(ValueError, match="other data"):
            resumed(state, different)


def test_a_saved_state_with_the_fingerprint_of_its_data_resumes():
    state = json.loads((TESTS / "fixtures/loader_state_with_data.json").read_text())
    ds = fb.from_arrays(x=np.arange(50), name=list(map(str, range(50))), v=np.ones((50, 2), "f4"))[10:]
    assert state == state_of(ds) and len(resumed(state, ds)) == 36
