"""Python code in worker processes, for Forebay's datasets and for the user's own."""

import os
import random
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from helpers import counting, order, run_python


class Own(torch.utils.data.Dataset):
    def __init__(self, length, function):
        self.length, self.function = length, function

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return {"x": self.function(index)}


def mapped(length, function):
    return counting(length).map(lambda x: function(int(x)), on="x")


either = pytest.mark.parametrize("make", [mapped, Own])


def drawing():
    own = np.random.default_rng()
    return lambda index: np.array([random.random(), np.random.rand(), torch.rand(()).item(), own.random()])


@either
def test_draws_depend_on_the_position_alone(make):
    def loader(**options):
        return DataLoader(make(12, drawing()), options.pop("batch_size", 4), shuffle=True, seed=1, **options)

    def two_epochs(own):
        return order(own) + order(own)

    expected = two_epochs(loader(num_workers=0))
    assert len(np.unique(expected)) == 96
    assert two_epochs(loader(num_workers=3)) == two_epochs(loader(persistent_workers=True)) == expected
    halves = [list(loader(batch_size=2, rank=rank, world_size=2)) for rank in range(2)]
    assert order(batch for step in zip(*halves, strict=True) for batch in step) == expected[:12]
    next(iter(first := loader()))
    (resumed := loader(batch_size=3)).load_state_dict(first.state_dict())
    assert two_epochs(resumed) == expected[4:]


@either
def test_the_callers_generators_are_left_alone(make):
    loader = DataLoader(make(4, drawing()), 2, num_workers=0)
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    list(loader)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def test_two_callables_draw_apart_and_two_fields_alike():
    ds = fb.from_arrays(a=np.zeros(9), b=np.zeros(9)).map(
        lambda x: x + random.random(), lambda x: x - random.random(), on=["a", "b"]
    )
    (batch,) = fb.DataLoader(ds, 9)
    assert (batch["a"] == batch["b"]).all() and batch["a"].all()


def test_native_steps_within_a_users_dataset_follow_the_loader():
    inner = fb.from_arrays(image=np.arange(400, dtype=np.uint8).reshape(1, 20, 20)).map(V.RandomCrop(1))
    runs = [order(DataLoader(Own(9, lambda _: inner[0]["image"].item()), 3, seed=0, num_workers=own)) for own in (0, 2)]
    assert runs[0] == runs[1] and len(set(runs[0])) > 5


@either
def test_large_batches_lie_in_shared_memory_and_never_change(make):
    loader = DataLoader(make(80, lambda index: np.full((3, 9000), index, np.int32)), 4, num_workers=2)
    kept = [next(iter(loader))]
    for number, batch in enumerate(loader):
        assert (batch["x"] == torch.arange(4 * number, 4 * number + 4)[:, None, None]).all()
        kept += [batch] * (number in (9, 15))
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines() if "forebay-batch" in line]
    spans = [[int(end, 16) for end in line[0].split("-")] for line in maps]
    assert any(start <= kept[2]["x"].data_ptr() < end for start, end in spans)
    del loader
    assert [batch["x"].unique().tolist() for batch in kept] == [
        [first + row for row in range(4)] for first in (0, 36, 60)
    ]


@either
def test_a_batch_that_a_forked_child_holds_is_not_reused(make):
    reading, writing = os.pipe()
    for number, batch in enumerate(DataLoader(make(200, lambda index: np.full(9000, index)), 4, num_workers=2)):
        if number == 9 and (child := os.fork()) == 0:
            os.read(reading, 1)
            os._exit(int(set(batch["x"].numpy().flat) != {36, 37, 38, 39}))
    os.write(writing, b"1")
    assert os.waitpid(child, 0)[1] == 0


def test_shapes_that_differ_from_the_first_and_objects_cross_over():
    class Local:
        def __init__(self, x):
            self.x = x

    ds = counting(8).map(
        lambda own: {"x": np.full(9000 + own["x"] // 4, own["x"]), "object": Local(own["x"]), "text": "é"}
    )
    batches = list(fb.DataLoader(ds, 4, num_workers=2))
    assert [(own["x"].shape, own["x"][:, -1].tolist()) for own in batches] == [
        ((4, 9000), [0, 1, 2, 3]),
        ((4, 9001), [4, 5, 6, 7]),
    ]
    assert [(type(own), own.x) for own in batches[1]["object"]] == [(Local, x) for x in range(4, 8)]


@either
def test_an_exception_keeps_its_type_its_attributes_and_its_traceback(make):
    class Torn(Exception):
        def __init__(self, page, book):
            super().__init__(f"page {page} of {book}")
            self.page = page

    def tearing(index):
        if index == 5:
            raise Torn(index, "mine")
        return index

    batches = iter(DataLoader(make(8, tearing), 2, num_workers=2))
    assert order([next(batches), next(batches)]) == [0, 1, 2, 3]
    with pytest.raises(Torn, match="page 5 of mine") as raised:
        next(batches)
    assert raised.value.page == 5 and "in tearing" in "".join(traceback.format_exception(raised.value))
    assert order(batches) == [6, 7]


@either
def test_bad_samples_are_skipped_alike_under_any_workers(make):
    loaders = [
        DataLoader(make(20, lambda i: i // (i % 9 != 4)), 4, seed=0, num_workers=own, on_error="skip") for own in (0, 2)
    ]
    with pytest.warns(UserWarning, match="Skipped"):
        alone, spread = map(order, loaders)
    assert alone == spread and len(alone) == 20 and [error.index for error in loaders[1].errors] == [4, 13]


@either
@pytest.mark.parametrize(
    ("end", "said"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: os._exit(3), "status was 3"),
        (lambda: time.sleep(60), "timed out"),
    ],
)
def test_a_lost_worker_is_an_error_and_the_next_epoch_has_new_ones(make, end, said, tmp_path):
    ds = make(8, lambda index: end() if index == 5 and not (tmp_path / "mended").exists() else index)
    loader = DataLoader(
        ds, 2, num_workers=2, timeout=2 * (said == "timed out"), persistent_workers=True, on_error="skip"
    )
    with pytest.raises(fb.WorkerError, match=said):
        list(loader)
    (tmp_path / "mended").touch()
    assert order(loader) == list(range(8))


@either
@pytest.mark.parametrize("is_persistent", [False, True])
def test_workers_see_changes_unless_they_persist_and_an_epoch_can_be_dropped(make, is_persistent):
    offset = [0]
    loader = DataLoader(make(40, lambda index: index + offset[0]), 2, num_workers=2, persistent_workers=is_persistent)
    next(iter(loader))
    offset[0] = 100
    assert order(loader) == [index + 100 * (not is_persistent) for index in range(40)]


@either
def test_workers_do_not_share_the_position_of_an_open_file(make, tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(40)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        ds = make(40, lambda index: (file.seek(index), time.sleep(0.001), file.read(1)[0])[2])
        assert order(DataLoader(ds, 4, num_workers=3)) == list(range(40))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_what_a_notebook_defines_runs_without_a_fork(method):
    script = """
        import sys, numpy as np, torch, forebay as fb
        from forebay.torch import DataLoader
        class Odd(Exception): pass
        def noisy(x):
            if x == 7: raise Odd()
            return np.full(9000, x + np.random.rand())
        class Own:
            def __len__(self): return 8
            def __getitem__(self, index): return {"x": noisy(index)}
        def run(ds, **options):
            seen = []
            try:
                for batch in DataLoader(ds, 2, seed=0, **options):
                    seen += batch["x"][:, -1].tolist()
            except Odd:
                return seen
        for ds in (Own(), fb.from_arrays(x=np.arange(8)).map(noisy, on="x")):
            own = run(ds, num_workers=1, multiprocessing_context=sys.argv[1])
            print(len(own), own == run(ds, num_workers=0))
    """
    assert run_python(script, method, env=os.environ | {"PYTHONWARNINGS": "ignore"}) == "6 True\n6 True"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_busy_worker_does_not_outlive_a_parent_that_is_killed():
    script = """
import os, numpy as np, forebay as fb
main = os.getpid()
def spin(x):
    return x if os.getpid() == main else (os.write(1, b"%d\\n" % os.getpid()), sum(range(10**12)))
list(fb.DataLoader(fb.from_arrays(x=np.arange(9)).map(spin, on="x"), 9, num_workers=2))
"""
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", script], stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
        deadline = time.monotonic() + 20
        while any(map(is_running, workers)) and time.monotonic() < deadline:
            time.sleep(0.05)
    assert not any(map(is_running, workers))


def test_nothing_is_put_into_dev_shm():
    def mapped_there(_):
        return np.full(50_000, "/dev/shm" in Path("/proc/self/maps").read_text().replace("/dev/shm/sem.", ""))

    before = mapped_there(0)[0]
    for collate_fn in (None, lambda samples: torch.utils.data.default_collate(samples)):
        for batch in DataLoader(Own(16, mapped_there), 2, num_workers=1, collate_fn=collate_fn):
            assert not batch["x"].is_shared() and batch["x"][0, 0] == mapped_there(0)[0] == before


RANDOM = {
    "seldom": lambda x: x + (random.random() < 1e-9),
    "a fresh generator": lambda x: x + np.random.default_rng().random(),
    "a generator that it holds": lambda x, own=random.Random(0): x + (own.random() < 1e-9),  # noqa: B008
    "for one sample": lambda x: x + (x == 13 and np.random.rand() < 2),
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_callable_is_never_frozen(name, tmp_path):
    ds = counting(40).map(RANDOM[name], on="x")
    for keep in (lambda: list(fb.DataLoader(ds.cache(), 8)), lambda: fb.convert(ds, tmp_path / "a.h5")):
        with pytest.raises(fb.ForebayError, match="random"):
            keep()
    assert not (tmp_path / "a.h5").exists()


def test_a_callable_that_seeds_itself_is_kept_by_workers_for_all(tmp_path):
    def noise(x):
        np.random.seed(x)
        with open(tmp_path / "calls", "ab") as calls:
            calls.write(b".")
        return np.random.rand()

    ds = counting(9).map(noise, on="x")
    fb.convert(ds, tmp_path / "a.h5")
    loader = fb.DataLoader(ds.cache(), 2, num_workers=2)
    assert order(loader) == fb.open(tmp_path / "a.h5").array("x").tolist()
    (tmp_path / "calls").unlink()
    assert len(order(loader)) == 9 and not (tmp_path / "calls").exists()
