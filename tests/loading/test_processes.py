"""Forks, signals, exits and bounds. Each runs in an interpreter of its own."""

import os

import numpy as np
import pytest
from helpers import photo, run_python, save

PRELUDE = """
import gc, os, signal, sys, threading, time
import numpy as np
import forebay as fb
from forebay import vision as V

def private_mb():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssAnon")) / 1000
"""


def run(script, *arguments, **options):
    return run_python(PRELUDE + "if True:" + script, *arguments, **options)


def test_import_loads_neither_numpy_nor_torch():
    assert run_python("import sys, forebay.vision; print({'numpy', 'torch', 'tqdm'} & set(sys.modules))") == "set()"


def test_a_child_goes_on_with_an_epoch_that_is_under_way(tmp_path, mode):
    np.save(tmp_path / "a.npy", np.arange(400).repeat(9000).reshape(400, -1))
    script = """
    ds = fb.open(sys.argv[1], mode=sys.argv[2])
    loader = fb.DataLoader(ds, 4, num_workers=3)
    epoch, good = iter(loader), 0
    for step in range(20):
        held = next(epoch)
        if not (child := os.fork()):
            rest = [x for batch in epoch for x in batch["data"][:, -1]]
            fine = rest == list(range(4 * step + 4, 400)) and len(list(loader)) == 100 and ds[7]["data"][0] == 7
            del held, epoch, loader, ds
            os._exit(not fine)
        good += os.waitpid(child, 0)[1] == 0
    print(good, len(list(epoch)))
    """
    assert run(script, tmp_path / "a.npy", mode) == "20 80"


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_processes_start_while_a_loader_runs(tmp_path, method):
    np.save(tmp_path / "a.npy", np.arange(400).repeat(9000).reshape(400, -1))
    script = """
    import multiprocessing, operator
    ds = fb.open(sys.argv[1]).cache()
    epoch = iter(fb.DataLoader(ds, 4, num_workers=3, prefetch_factor=50))
    next(epoch)
    with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
        batches = pool.map(operator.methodcaller("array", "data"), [ds[i : i + 100] for i in range(0, 400, 100)])
    print(np.concatenate(batches)[:, -1].tolist() == list(range(400)), sum(len(batch["data"]) for batch in epoch))
    """
    assert run(script, tmp_path / "a.npy", method) == "True 396"


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_is_heard_while_waiting_and_never_skipped(workers):
    script = """
    ds = fb.from_arrays(x=np.arange(10**5)).map(lambda x: time.sleep(0.05) or x, on="x")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        next(iter(fb.DataLoader(ds, 10**5, num_workers=int(sys.argv[1]), on_error="skip")))
    except KeyboardInterrupt:
        print("heard")
    """
    assert run(script, workers) == "heard"


def test_exit_with_callables_in_flight_is_quiet():
    script = """
    ds = fb.from_arrays(x=np.arange(10**4)).map(lambda x: time.sleep(0.002) or x, on="x")
    epoch = iter(fb.DataLoader(ds, 50, num_workers=6))
    print(len(next(epoch)["x"]))
    """
    assert run(script) == "50"


def test_dropping_a_loader_ends_its_work_threads_and_files(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(10**4))
    script = """
    def held():
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    before, calls = held(), []
    for _ in range(30):
        ds = fb.open(sys.argv[1], mode="lazy").map(lambda x: calls.append(time.sleep(0.001)) or x, on="data")
        next(iter(fb.DataLoader(ds, 2, num_workers=4, prefetch_factor=5000)))
    del ds
    deadline = time.monotonic() + 30
    # A fork ends the threads of NumPy's BLAS.
    is_back = lambda: all(now <= then for now, then in zip(held(), before))
    while not is_back() and time.monotonic() < deadline:
        time.sleep(0.01)
    print(is_back(), len(calls) < 100_000)
    """
    assert run(script, tmp_path / "a.npy") == "True True"


@pytest.mark.parametrize(
    "turn",
    [
        "for _ in range(5): next(iter(loader))",
        "for _ in range(5): next(iter(fb.DataLoader(ds, 20, shuffle=True)))",
        "for _ in loader: pass",
        "with contextlib.suppress(ZeroDivisionError): list(failing)",
    ],
    ids=["1,000 abandoned iterators", "1,000 abandoned loaders", "200 epochs", "200 exceptions in a callable"],
)
def test_memory_threads_and_descriptors_stay_flat(tmp_path, turn):
    save(tmp_path / "a.jpg", photo(48, 64))
    script = f"""
    import contextlib
    ds = fb.open(sys.argv[1]).take([0] * 100).map(V.RandomResizedCrop(64), V.ToTensor())
    loader = fb.DataLoader(ds, 20, shuffle=True, num_workers=3)
    failing = fb.DataLoader(ds.with_index().map(lambda i: 1 // (int(i) - 50), on="index"), 20, num_workers=3)

    def held_after(turns):
        for _ in range(turns):
            {turn}
        gc.collect()
        time.sleep(0.3)
        return np.array([private_mb(), len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))])

    before = held_after(20)
    print(*held_after(200) - before)
    """
    megabytes, threads, descriptors = map(float, run(script, tmp_path).split())
    # Each shared buffer has a descriptor, and how many the pool has kept depends on what was in flight.
    pooled = 4 if "failing" in turn else 0
    assert (megabytes < 20, threads <= 0, descriptors <= pooled) == (True, True, True), megabytes


def test_more_shards_than_descriptors(tmp_path, mode):
    for i in range(300):
        np.save(tmp_path / f"{i}.npy", np.full((2, 5000), i))
    script = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    for rows in (True, False):
        loader = fb.DataLoader(fb.open(sys.argv[1], rows=rows, mode=sys.argv[2]), 50, shuffle=True, num_workers=8)
        print(sum(int(batch["data"].sum()) for batch in loader))
    """
    assert run(script, tmp_path, mode).split() == [str(sum(range(300)) * 10_000)] * 2


def test_a_billion_rows_shuffle_and_resume_in_no_memory(tmp_path):
    with open(tmp_path / "a.bin", "wb") as file:
        file.truncate(10**9)
    script = """
    before = private_mb()
    train, _ = fb.open(sys.argv[1], dtype="uint8", mode="lazy").with_index().split([0.9, 0.1])
    loader = fb.DataLoader(train, 1000, shuffle=True)
    loader.load_state_dict({**loader.state_dict(), "position": len(train) - 2000})
    indices = np.concatenate([batch["index"] for batch in loader])
    print(len(set(indices)), indices.max() > 0.99e9, private_mb() - before < 10)
    """
    assert run(script, tmp_path / "a.bin") == "2000 True True"


def test_memory_does_not_grow_with_threads_or_epochs(tmp_path):
    save(tmp_path / "a.jpg", photo(720, 1280), quality=50)
    script = """
    ds = fb.open(sys.argv[1]).take([0] * 192).map(V.RandomResizedCrop(64), V.ToTensor())
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    before, loader = private_mb(), fb.DataLoader(ds, 64, num_workers=96, prefetch_factor=2)
    print(max(private_mb() for _ in range(3) for _ in loader) - before - 4 * 64 * 3 * 64 * 64 * 4 / 1e6)
    """
    # Each thread holds a file of 144 KB. With a decoded image each, they would take 265 MB.
    assert float(run(script, tmp_path)) < 60


def test_ranks_on_one_host_share_its_cores():
    script = "\n    print(fb.DataLoader(fb.from_arrays(x=[0])).stats()['threads'])"
    assert run(script, env={**os.environ, "LOCAL_WORLD_SIZE": "4096"}) == "1"
