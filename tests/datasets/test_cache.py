"""`Dataset.cache`."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap

import forebay as fb
import numpy as np
import pytest
from forebay import vision
from helpers import TESTS, assert_same, everything, flip_byte, numbered, numbers, photo, run_python, save


class Counted:
    """Samples of 1,000 bytes, and a list of those that were worked out."""

    def __init__(self, length=40):
        self.calls = []
        self.ds = fb.from_arrays(x=np.arange(length), label=np.arange(length) % 3).map(self, on="x", run="thread")

    def cache(self, *arguments, **options):
        """Without the calls that learn the fields and look for randomness."""
        before, cached = len(self.calls), self.ds.cache(*arguments, **options)
        del self.calls[before:]
        return cached

    def __call__(self, x):
        self.calls.append(int(x))
        return np.full(125, x)


@pytest.fixture(params=["memory", "disk"])
def place(request, tmp_path):
    return {} if request.param == "memory" else {"path": tmp_path / "cache", "key": "v1"}


def read(ds):
    return sorted(x for batch in fb.DataLoader(ds, 7, shuffle=True) for x in batch["x"][:, -1].tolist())


def test_each_sample_is_worked_out_once_and_only_when_read(place):
    counted = Counted()
    cached = counted.cache(**place)
    assert (cached.array("label").sum(), cached[3]["x"][0], counted.calls) == (39, 3, [3])
    assert read(cached) == read(cached) == sorted(counted.calls) == list(range(40))


def test_a_partial_cache_keeps_what_fits(place, tmp_path):
    counted = Counted()
    cached = counted.cache(max_bytes="12kB", **place)
    assert read(cached) == read(cached) == list(range(40))
    assert len(counted.calls) == 80 - 10
    assert all(file.stat().st_size < 13_000 for file in tmp_path.glob("cache/*"))


@pytest.mark.parametrize("max_bytes", [None, 20_000, 0])
def test_batches_are_those_without_it(tmp_path, place, max_bytes):
    for i in range(12):
        save(tmp_path / "in" / str(i % 2) / f"{i}.jpg", photo(40 + i, 50, i))
    resized = fb.open(tmp_path / "in").map(vision.Resize(30))
    steps = vision.RandomCrop(20), vision.RandomHorizontalFlip(), vision.ToTensor(), vision.Normalize([0.5], [0.2])
    plain, cached = (
        fb.DataLoader(ds.map(*steps), 5, shuffle=True) for ds in (resized, resized.cache(max_bytes=max_bytes, **place))
    )
    for _ in range(3):
        assert everything(cached) == everything(plain)


def test_every_kind_of_value_and_what_users_do_to_it(place):
    def varied(s):
        return {"x": np.arange(s["x"]), "t": "é", "b": b"\0", "none": None, "list": ["a", {"k": 1.5}], "flag": True}

    ds = fb.from_arrays(x=np.arange(4)).map(varied)
    cached = ds.cache(**place)
    for _ in range(2):
        assert everything(cached) == everything(ds)
        cached[3]["x"][:] = 9
        cached[3]["list"].clear()


def test_refusals(tmp_path):
    ds = fb.from_arrays(x=np.zeros((2, 4, 4, 3), "u1"))
    for random in (ds.map(vision.RandomCrop(2)), ds.map(lambda s, rng: s)):
        with pytest.raises(ValueError, match="random"):
            random.cache()
    with pytest.raises(ValueError, match="key="):
        ds.map(lambda s: s).cache(tmp_path / "cache")
    assert not list(tmp_path.iterdir())
    with pytest.raises(fb.ForebayError, match="cannot be stored"):
        ds.map(lambda s: {"x": {1, 2}}).cache()[0]


def test_a_file_is_reused_until_its_key_changes(tmp_path):
    counted = Counted()
    for key, calls in [("v1", 40), ("v1", 40), ("v2", 80), ("v1", 80)]:
        assert (read(counted.cache(tmp_path, key=key)), len(counted.calls)) == (list(range(40)), calls)


def test_a_change_of_the_source_or_the_steps_rebuilds_it(tmp_path):
    folder, cache = numbered(tmp_path / "in", ["0.png", "1.png", "2.png"]), tmp_path / "cache"
    (folder / "labels.csv").write_text("file,label\n0.png,1\n1.png,2\n2.png,3\n")
    views = [
        lambda: fb.open(folder),
        lambda: fb.open(folder, color="gray"),
        lambda: fb.open(folder).take([2, 1, 0]),
        lambda: fb.open(folder).take([1, 2, 0]),
        lambda: fb.open(folder).map(vision.Resize(2)),
        lambda: fb.open(folder).map(vision.Resize(3)),
        lambda: fb.from_arrays(x=fb.open(folder).array("image")),
    ]
    changes = [
        lambda: None,
        lambda: save(folder / "1.png", np.full((4, 6, 3), 7, np.uint8)),
        lambda: (folder / "labels.csv").write_text("file,label\n0.png,1\n1.png,5\n2.png,3\n"),
    ]
    for change in changes:
        change()
        for view in views:
            assert everything(view().cache(cache)) == everything(view())
        assert len(list(cache.iterdir())) == len(views)
    assert numbers(pickle.loads(pickle.dumps(fb.open(folder).cache(cache)))) == [0, 7, 2]


@pytest.mark.parametrize("harm", ["flip", "cut", "zero"])
@pytest.mark.parametrize("where", [3, 34, 70, 200, 5000, 30_000])
def test_a_damaged_file_gives_no_wrong_value(tmp_path, harm, where):
    ds = Counted().ds
    read(ds.cache(tmp_path, key="v1"))
    (file,) = tmp_path.iterdir()
    data = file.read_bytes()
    if harm == "flip":
        flip_byte(file, where)
    else:
        file.write_bytes(data[:where] + (bytes(len(data) - where) if harm == "zero" else b""))
    for _ in range(2):
        assert everything(ds.cache(tmp_path, key="v1")) == everything(ds)


FILL = """
    import sys, numpy as np, forebay as fb
    calls = []
    ds = fb.from_arrays(x=np.arange(3000)).map(lambda x: calls.append(x) or np.full(3000, x), on="x", run="thread")
    rank, world_size = map(int, sys.argv[2:])
    loader = fb.DataLoader(ds.cache(sys.argv[1], key="k"), 10, shuffle=True, rank=rank, world_size=world_size)
    calls.clear()
    for batch in loader:
        assert (batch["x"] == batch["x"][:, :1]).all()
        print(*batch["x"][:, 0], flush=True)
    print(len(calls))
"""


def start(*arguments):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(FILL), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_ranks_fill_one_file(tmp_path):
    assert [rank.communicate()[0].split()[-1] for rank in [start(tmp_path, rank, 3) for rank in range(3)]] == [
        b"1000"
    ] * 3
    *values, calls = map(int, run_python(FILL, tmp_path, 0, 1).split())
    assert (sorted(values), calls, len(os.listdir(tmp_path))) == (list(range(3000)), 0, 1)


def test_a_kill_loses_little_and_spoils_nothing(tmp_path):
    for batches in (5, 50, 120):
        with start(tmp_path, 0, 1) as process:
            for _ in range(batches):
                process.stdout.readline()
            process.send_signal(signal.SIGKILL)
    *values, calls = map(int, run_python(FILL, tmp_path, 0, 1).split())
    assert (sorted(values), calls <= 1800) == (list(range(3000)), True)


def test_forked_workers_share_the_cache_in_memory():
    counted = Counted()
    cached = counted.cache()
    if (child := os.fork()) == 0:
        os._exit(read(cached) != list(range(40)))
    assert os.waitpid(child, 0)[1] == 0
    assert (read(cached), counted.calls) == (list(range(40)), [])


def test_a_full_disk_is_a_warning(tmp_path):
    script = """
        import resource, signal, sys, warnings, numpy as np, forebay as fb
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        x = np.arange(100_000).reshape(100, 1000)
        ds = fb.from_arrays(x=x).cache(sys.argv[1])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(all((fb.DataLoader(ds, 100).peek()["x"] == x).all() for _ in range(2)),
                  *[warning.message for warning in caught])
    """
    said = run_python(script, tmp_path)
    assert (said.startswith("True The cache"), said.count("cannot grow")) == (True, 1)


def test_records_beyond_the_first_mapping(place):
    x = np.arange(8, dtype="u1")[:, None].repeat(13_000_000, 1)
    cached = fb.from_arrays(x=x).cache(**place)
    for _ in range(2):
        assert_same(cached.array("x"), x)


@pytest.mark.parametrize(("key", "calls"), [("v1", 0), (None, 40)])
def test_ranks_share_the_memory_if_they_can_tell_that_it_is_theirs(monkeypatch, key, calls):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    other_rank = f"""
        import sys
        sys.path.extend({[str(TESTS), os.path.dirname(__file__)]!r})
        from test_cache import Counted, read
        counted = Counted()
        assert read(counted.cache(key={key!r})) == list(range(40))
        print(len(counted.calls))
    """
    cached = Counted().ds.cache(key=key)
    read(cached)
    assert int(run_python(other_rank)) == calls
    # Once all who held it are gone, so is the cache.
    del cached
    assert int(run_python(other_rank)) == 40
