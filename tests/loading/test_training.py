"""Real jobs: torchrun, Lightning, Accelerate, JAX and a Dask cluster, all on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import forebay as fb
import numpy as np
import pytest
from distributed import Client, LocalCluster
from eeg import write_edf
from forebay import cohort
from forebay import vision as V
from forebay.cli import main
from helpers import TESTS, photo, save

HERE = TESTS


def torchrun(ranks, job, *arguments, fails=False):
    """The ranks meet through files, since PyTorch's TCP store would listen on every interface."""
    with tempfile.TemporaryDirectory() as folder:
        meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={folder}/agent", "--rdzv-conf=store_type=file"]
        launch = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1", *meeting]
        command = [sys.executable, *(launch if ranks else []), HERE / "jobs" / job, *map(str, arguments)]
        env = {
            "GLOO_SOCKET_IFNAME": "lo",
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            "MEETING": f"file://{folder}/ranks",
        }
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=240)
    assert bool(done.returncode) == fails, done.stderr[-3000:]


def test_a_killed_ddp_job_resumes_on_more_ranks_with_the_same_global_batches(tmp_path):
    for i in range(19):
        save(tmp_path / "images" / f"{i}.png", photo(8 + i, 8))
    fb.convert(tmp_path / "images", data := tmp_path / "data.tar")
    torchrun(2, "ddp.py", data, tmp_path, 2, fails=True)
    assert len((tmp_path / "log").read_text().splitlines()) == 2
    torchrun(3, "ddp.py", data, tmp_path, 0)
    steps = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    alone = fb.DataLoader(
        fb.open(data).map(V.Resize(4), V.RandomCrop(2), V.ToTensor()).with_index(), 6, shuffle=True, seed=5
    )
    for (indices, draws), batch in zip(steps, [*alone, *alone], strict=True):
        # The last step has one sample for three ranks, which all get it or another.
        count = len(batch["index"])
        assert len(indices) == max(count, 3)
        assert (indices[:count], draws[:count]) == (batch["index"].tolist(), batch["image"].reshape(count, -1).tolist())
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_all_ranks_write_one_destination_or_none_does(tmp_path):
    torchrun(3, "writer.py", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["alone.h5", "whole"]
    assert len(list((tmp_path / "out/whole").iterdir())) == 3


@pytest.mark.parametrize("ranks", [0, 2], ids=["one process", "two"])
def test_frameworks_shard_once_shuffle_anew_and_resume(tmp_path, ranks):
    torchrun(ranks, "frameworks.py", tmp_path)
    logs = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks or 1)]
    seen = {
        name: [
            [step[0][0], [x for _, own in step for x in own]] for step in zip(*(log[name] for log in logs), strict=True)
        ]
        for name in logs[0]
    }
    alone = fb.DataLoader(fb.from_arrays(x=np.arange(24)), 4, shuffle=True, seed=3)
    expected = [[epoch, batch["x"].tolist()] for epoch in range(3) for batch in alone]
    assert seen["forebay whole"] == seen["forebay accelerate"] == expected
    for kind in ("forebay", "own"):
        for job in ("whole", "accelerate", "fabric", "trainer"):
            epochs = [[x for _, own in seen[f"{kind} {job}"][start : start + 6] for x in own] for start in (0, 6, 12)]
            assert [sorted(own) for own in epochs] == [list(range(24))] * 3 and epochs[0] != epochs[1], (kind, job)
        for step in (2, 6, 8):
            assert seen[f"{kind} from {step}"] == seen[f"{kind} whole"][step:], (kind, step)
        for job in ("accelerate", "trainer"):
            assert seen[f"{kind} {job} from 8"] == seen[f"{kind} {job}"][8:], (kind, job)
        for job in ("validated", "predicted", "gathered"):
            assert sorted(x for _, own in seen[f"{kind} {job}"] for x in own) == list(range(14)), (kind, job)


def test_the_jax_example_learns():
    done = subprocess.run(
        [sys.executable, HERE.parent / "examples/with_jax.py"], capture_output=True, text=True, check=True
    )
    assert float(done.stdout.split()[-1].rstrip("%")) > 90


def test_the_next_epoch_is_begun_while_training_ends_this_one_and_changes_nothing(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(40))
    slow, quick = (fb.DataLoader(fb.open(tmp_path / "x.npy", mode="lazy"), 10, shuffle=True) for _ in range(2))

    def epoch(loader, pause):
        return [(batch["data"].tolist(), loader.state_dict(), time.sleep(pause)) for batch in loader]

    for number in (None, None, 2, 7, 0):
        for loader in (slow, quick) if number is not None else ():
            loader.set_epoch(number)
        assert slow.peek()["data"].tolist() == quick.peek()["data"].tolist()
        assert epoch(slow, 0.01) == epoch(quick, 0)
    time.sleep(0.2)
    os.truncate(tmp_path / "x.npy", 0)
    assert len(next(iter(slow))["data"]) == 10


def test_arrays_that_are_changed_between_epochs_are_read_anew():
    values = np.zeros(8)
    loader = fb.DataLoader(fb.concat([fb.from_arrays(x=values)]), 2)
    for epoch in range(3):
        assert {(time.sleep(0.01), *batch["x"]) for batch in loader} == {(None, epoch, epoch)}
        values += 1


def test_threads_are_added_while_reads_are_slow_unless_their_number_is_given():
    def slowly(value):
        time.sleep(0.004)
        return value

    def threads(workers):
        loader = fb.DataLoader(
            fb.from_arrays(x=np.arange(512)).map(slowly, on="x", run="thread"), 64, num_workers=workers
        )
        assert [x for batch in loader for x in batch["x"]] == list(range(512))
        return loader.stats()["threads"]

    # None are added while other programs have the cores.
    assert any(threads(None) >= 32 for _ in range(10)) and threads(4) == 4


def test_added_threads_end_when_reads_are_quick_again():
    pause = [0.004]
    loader = fb.DataLoader(
        fb.from_arrays(x=np.arange(512)).map(lambda x: time.sleep(pause[0]) or x, on="x", run="thread"), 64
    )
    usual = loader.stats()["threads"]
    assert len(list(loader)) == 8 and loader.stats()["threads"] > usual
    most, pause[0] = len(os.listdir("/proc/self/task")), 0
    assert len(list(loader)) == 8
    time.sleep(0.2)
    assert len(os.listdir("/proc/self/task")) < most


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as own:
        yield own


class Fatal:
    """Passes values on, but kills the first other process that gives it its third."""

    def __init__(self, mark):
        self.mark, self.home, self.calls = mark, os.getpid(), 0

    def __call__(self, value):
        self.calls += os.getpid() != self.home
        if self.calls >= 3 and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return value


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_cluster_converts_as_threads_do_though_a_worker_is_killed(client, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((100, 50)))
    ds = fb.open(tmp_path / "x.npy").map(Fatal(tmp_path / "killed"), on="data")
    for name, executor in (("local", None), ("cluster", client)):
        fb.convert(ds, tmp_path / name, format="tar", shard_size=15, executor=executor, verify=True)
    assert (tmp_path / "killed").exists() and contents(tmp_path / "cluster") == contents(tmp_path / "local")
    flags = ["--format", "tar", "--shard-size", "15", "--scheduler", client.scheduler.address]
    assert main(["convert", str(tmp_path / "x.npy"), str(tmp_path / "command"), *flags]) == 0
    np.testing.assert_array_equal(fb.open(tmp_path / "command").array("data"), np.load(tmp_path / "x.npy"))
    assert main(["convert", str(tmp_path / "x.npy"), str(tmp_path / "no.tar"), "--scheduler", "nonsense://"]) == 2


def test_a_cluster_computes_the_same_cohort_though_a_worker_is_killed(client, tmp_path):
    for seed in range(8):
        write_edf(tmp_path / f"eeg/{seed}.edf", seed=seed)
    fatal = Fatal(tmp_path / "killed")
    arguments = fb.open(tmp_path / "eeg"), {"power": "power", "spread": lambda signal: fatal(signal).std(-1)}
    local, spread = (cohort.compute(*arguments, subject=None, executor=own).to_numpy() for own in (None, client))
    assert (tmp_path / "killed").exists() and local.tobytes() == spread.tobytes()
    with pytest.raises(fb.ForebayError, match="reaches above"):
        cohort.compute(*arguments, subject=None, bands={"high": (1, 90)}, executor=client)
