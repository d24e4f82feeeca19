"""The cache of fetched bytes: shared, bounded, private, and never the source of a wrong value."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import forebay as fb
import numpy as np
import pytest
from forebay.cli import main
from helpers import run_python

ROWS = np.random.default_rng(0).integers(0, 256, (8000, 3000), np.uint8)
EPOCH = """
import forebay as fb, numpy as np, sys
rows = np.load(sys.argv[1], mmap_mode="r")
for batch in fb.DataLoader(fb.open("s3://b/x.npy").with_index(), 64, shuffle=True, seed=int(sys.argv[2])):
    assert (batch["data"] == rows[batch["index"]]).all()
"""


@pytest.fixture
def rows(server):
    np.save(server.bucket / "x.npy", ROWS)
    return server.bucket / "x.npy"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def size(folder):
    return sum(path.stat().st_size for path in files(folder))


def check_epoch(source="s3://b/x.npy", rows=ROWS, **options):
    seen = 0
    for batch in fb.DataLoader(fb.open(source).with_index(), 64, **options):
        assert (batch["data"] == rows[batch["index"]]).all()
        seen += len(batch["index"])
    assert seen == len(rows)


def test_processes_fetch_it_once_between_them(server, rows):
    server.delay = 0.2
    jobs = [subprocess.Popen([sys.executable, "-c", EPOCH, rows, str(seed)]) for seed in range(3)]
    assert [job.wait() for job in jobs] == [0] * 3
    assert server.bytes < 1.15 * ROWS.nbytes


def test_only_its_user_can_enter_it(rows, cache_folder):
    fb.convert(fb.from_arrays(x=ROWS[:9]), rows.with_name("a.tar"))
    fb.open("s3://b/a.tar")[0]
    check_epoch()
    assert {path.stat().st_mode & 0o077 for path in cache_folder.rglob("*")} == {0}


def test_a_folder_that_others_can_enter_is_not_used(rows, cache_folder):
    (cache_folder / f"objects-{os.getuid()}").mkdir()
    (cache_folder / f"objects-{os.getuid()}").chmod(0o777)
    check_epoch()
    assert not files(cache_folder)


@pytest.mark.parametrize("limit", ["0", "3MB", "12000000"])
def test_more_than_it_holds_streams_through(server, rows, cache_folder, monkeypatch, limit):
    monkeypatch.setenv("FOREBAY_CACHE_BYTES", limit)
    check_epoch()
    assert size(cache_folder) <= float(limit.replace("MB", "e6")) and server.bytes < 1.1 * ROWS.nbytes
    with pytest.warns(UserWarning, match=r'\d times the data.*shuffle="shards"') as caught:
        check_epoch(shuffle=True)
    assert len(caught) == 1
    check_epoch(shuffle="shards")


def test_memory_and_the_cache_stay_bounded_on_much_more_data(server, cache_folder, monkeypatch):
    np.lib.format.open_memmap(server.bucket / "x.npy", "w+", np.uint8, (6000, 100_000)).flush()
    monkeypatch.setenv("FOREBAY_CACHE_BYTES", "80MB")
    script = """
        import forebay as fb
        print(sum(len(batch["data"]) for batch in fb.DataLoader(fb.open("s3://b/x.npy"), 16, shuffle=True)))
        print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
    """
    samples, kilobytes = map(int, run_python(script).split())
    assert (samples, kilobytes < 250_000, size(cache_folder) <= 80e6, server.bytes < 700e6) == (6000, True, True, True)


def test_a_limit_that_is_no_size_is_refused(rows, monkeypatch):
    monkeypatch.setenv("FOREBAY_CACHE_BYTES", "plenty")
    with pytest.raises(ValueError, match="FOREBAY_CACHE_BYTES"):
        fb.open("s3://b/x.npy")


def test_it_outlasts_kills_and_damage(server, rows, cache_folder):
    for requests in (5, 20, 10):
        server.reset()
        job = subprocess.Popen([sys.executable, "-c", EPOCH, rows, "0"])
        while len(server.requests) < requests and job.poll() is None:
            time.sleep(0.001)
        job.send_signal(signal.SIGKILL)
        job.wait()
    check_epoch(shuffle=True)
    rng = random.Random(0)
    for number, path in enumerate(sorted(files(cache_folder))):
        data = path.read_bytes()
        at = rng.randrange(len(data) + 1)
        path.write_bytes([data[:at], data[:at] + rng.randbytes(9) + data[at + 9 :], bytes(len(data))][number % 3])
    check_epoch(shuffle=True)


def test_a_full_disk_costs_no_sample(server, rows):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))"
    run_python(limit + EPOCH, rows, 0)
    assert server.bytes < 2 * ROWS.nbytes


def test_a_replaced_object_is_never_mixed_with_its_old_bytes(server, rows):
    old = fb.open("s3://b/x.npy")
    assert (old[0]["data"] == ROWS[0]).all()
    np.save(rows, ~ROWS)
    with pytest.raises(fb.ForebayError, match=r"x.npy.*has changed"):
        old[4000]
    check_epoch(rows=~ROWS)


def test_the_command_shows_and_clears_it(rows, cache_folder, capsys):
    check_epoch()
    time.sleep(0.2)
    assert main(["cache", "--json"]) == 0
    assert ROWS.nbytes < json.loads(capsys.readouterr().out)["bytes"] <= size(cache_folder)
    assert main(["cache", "--clear"]) == 0 and size(cache_folder) < 100
    check_epoch()
