"""`forebay bench`: its rows, its honesty, its verdict and its page."""

import csv
import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import forebay as fb
import numpy as np
import pytest
from eeg import write_edf
from forebay import bench
from forebay import signal as S
from forebay import vision as V
from forebay.bench import _example, _pages
from forebay.bench._harness import Harness, Row, compare
from forebay.bench._measure import Run
from forebay.cli import main
from helpers import everything, photo, save

NAMES = ["=1+1", "<img src=x onerror=document.title=1>"]


def tree(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("bench")
    data, places = root / "<b>data", [root / "=first", root / "second"]
    for i in range(40):
        save(data / NAMES[i % 2] / f"{i}.png", photo(300 + i, 300))
    before, flags = tree(data), [f"--scratch={place}" for place in places if not place.mkdir()]
    steps = "Resize(40), V.RandomCrop(32), RandomHorizontalFlip"
    assert (
        main(
            [
                "bench",
                str(data),
                "--steps",
                steps,
                "--batch-size",
                "4",
                "--seconds",
                "4",
                "--out",
                str(root / "out"),
                *flags,
            ]
        )
        == 0
    )
    assert tree(data) == before and not any(map(os.listdir, places))
    return root / "out", json.loads((root / "out/bench.json").read_text())


def test_rows_span_formats_modes_threads_caches_and_places(photos):
    report = photos[1]
    rows = report["rows"]

    def values(key):
        return {row[key] for row in rows}

    assert values("mode") == {"auto", "lazy", "mmap", "eager", None} and values("loader") == {"forebay", "pytorch"}
    assert values("format") >= {"folder", "safetensors", "tar"} and values("encoding") >= {"raw", "keep"}
    assert len(values("workers")) >= 3 and len(values("place") - {None}) == 2 and values("cache") == {False, True}
    for row in rows:
        assert len(row["runs"]) >= 2 and min(row["runs"]) <= row["samples_per_second"] <= max(row["runs"])
        assert row["bytes_per_second"] / row["samples_per_second"] == pytest.approx(32 * 32 * 3 + 8, rel=0.01)
        assert 0 < row["private_bytes_mean"] <= row["private_bytes_peak"] <= row["proportional_bytes_peak"]
        assert row["batch_seconds_mean"] > 0 < row["cores_used"] and row["disk_bytes"] > 0 < row["first_batch_seconds"]
    assert report["machine"]["copy_bytes_per_second"] > 0 and "Pillow and torchvision" in str(report["notes"])
    assert all("keeps its files in memory" in own["reason"] for own in report["not_run"])


def test_the_verdicts_lines_run_and_give_the_same_samples(photos, tmp_path, monkeypatch):
    report = photos[1]
    advice = report["advice"]
    best, today = (report["rows"][advice[own]] for own in ("best", "today"))
    assert advice["bottleneck"] == "decode" and (best["cache"] or best["stored"] == "converted")
    assert (
        advice["speedup"] == best["samples_per_second"] / today["samples_per_second"] and advice["epochs_to_pay"] >= 1
    )
    monkeypatch.chdir(tmp_path)
    exec(advice["code"], names := {})
    ds = fb.open(report["source"]).map(V.Resize(40), V.RandomCrop(32), V.RandomHorizontalFlip())
    np.testing.assert_array_equal(names["loader"].peek()["image"], fb.DataLoader(ds, 4, shuffle=True).peek()["image"])


def test_the_csv_has_the_rows(photos):
    with open(photos[0] / "bench.csv", encoding="utf-8-sig", newline="") as file:
        rates = [float(row["samples_per_second"]) for row in csv.DictReader(file)]
    assert rates == [row["samples_per_second"] for row in photos[1]["rows"]]


def test_the_page_in_a_browser_needs_nothing_else_and_keeps_names_as_text(photos):
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium")
    with sync_playwright() as playwright:
        page, requests = (
            playwright.chromium.launch(executable_path=path).new_page(viewport={"width": 420, "height": 800}),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (photos[0] / "bench.html").as_uri())
        assert requests == [address] and page.title() == "forebay bench" and not page.locator("img, b, script").count()
        assert all(name in page.inner_text("#intro") for name in [*NAMES, "<b>data"])
        assert page.inner_text("#verdict") == photos[1]["verdict"]
        assert page.locator("tbody tr").count() == len(photos[1]["rows"])
        for title in ("Throughput by workers", "Memory over time", "CPU over time", "Size against speed"):
            plot = page.get_by_role("img", name=title)
            assert plot.bounding_box()["height"] > 150 and plot.locator("circle, polyline").count() > 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_a_slow_training_step_means_leave_it(tmp_path, no_torch):
    report = bench.run(
        fb.from_arrays(x=np.zeros((64, 100))).tuples(), batch_size=8, step_ms=25, seconds=0.5, scratch=tmp_path
    )
    assert (report.data["advice"]["action"], report.data["advice"]["bottleneck"]) == ("leave", "training")
    assert "Leave it as it is" in report.verdict and "PyTorch is not installed" in str(report)
    assert all(row["samples_per_second"] <= 8 / 0.025 for row in report.rows)


def test_a_part_in_memory_does_not_speak_for_data_that_is_not(tmp_path, no_torch):
    (tmp_path / "data").mkdir()
    for i in range(300):
        np.save(tmp_path / f"data/{i}.npy", np.random.default_rng(i).random(4000))
    report = bench.run(tmp_path / "data", batch_size=8, seconds=1, memory="1MB", scratch_size="12MB")
    advice, rows = report.data["advice"], report.rows
    assert report.data["part_samples"] < 300 and "would not stay in memory" in report.verdict
    assert all(rows[own]["page_cache"] != "warm" for own in [advice["today"], advice["best"], *advice["ties"]])
    assert all(row["storage_bytes"] > 0 for row in rows if row["page_cache"] == "cold")


def test_windows_callables_and_uneven_shapes(tmp_path, no_torch):
    for seed in range(3):
        write_edf(tmp_path / f"eeg/{seed}.edf", seconds=10 + seed, seed=seed)
    recordings = fb.open(tmp_path / "eeg").map(S.Filter(1, 30))
    noisy = recordings.windows(2, 1).map(lambda signal: signal + np.random.default_rng().random(1, "f4"), on="signal")
    for ds, note in ((noisy[::2], "draws numbers of its own"), (recordings, "batches are lists")):
        report = bench.run(ds, seconds=0.2, batch_size=2)
        assert note in str(report) and any(row["stored"] == "converted" for row in report.rows)
        assert "other data" not in str(report.data["not_run"])


def delivering(value):
    run = Run(fingerprint={"x": value})
    with run.timed():
        run.measures["pid"] = os.getpid()
    return run


def holding(path):
    """Three processes share 64 MB of heap and 64 MB of a file."""
    run, heap = Run(), np.ones(1 << 23)
    with open(path, "rb") as file:
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    reading, writing = os.pipe()
    for _ in range(2):
        if not os.fork():
            os.write(writing, b"1" * bool(mapped.max()))
            time.sleep(60)
        os.read(reading, 1)
    with run.timed():
        mapped.max() + heap.max()
    return run


def test_rows_run_in_fresh_processes_and_must_deliver_the_same(tmp_path):
    rows = [Row({}, partial(delivering, own)) for own in ("a", "a", "b")] + [Row({}, partial(os._exit, 3))]
    with Harness([tmp_path]) as harness:
        harness.in_turns(rows, 2)
    assert len({pid for row in rows for pid in row.values("pid")} - {os.getpid()}) == 4
    assert [row.problem for row in rows[:3]] == [None, None, "it delivered other data than the first row"]
    assert "status 3" in rows[3].problem


def test_memory_is_that_of_all_processes_and_no_page_counts_twice(tmp_path):
    np.ones(1 << 26, np.uint8).tofile(tmp_path / "mapped")
    with Harness([]) as harness:
        harness.run(row := Row({}, partial(holding, tmp_path / "mapped")), strict=True)
    # The last look is a full count, made while no process is forking.
    private, proportional = (own / 2**26 for own in row.runs[0].looks[-1].memory)
    assert row.median("proportional_bytes_peak") >= proportional * 2**26
    assert 0.95 < private < 1.7 and 0.9 < proportional - private < 1.3


def test_a_cache_that_cannot_be_emptied_is_noticed():
    with Harness(["/dev/shm"]) as harness, pytest.raises(fb.ForebayError, match="no cold cache"):
        (harness.folder / "a").write_bytes(bytes(1 << 20))
        _pages.evict(harness.folder)


def test_ties():
    def row(*rates):
        return Row({}, Run, runs=[Run({"samples_per_second": rate}) for rate in rates])

    assert compare(row(100, 101), row(108, 109)) == "tie"
    assert compare(row(95, 100, 105), row(115, 120, 125)) == compare(row(50, 90), row(140, 300)) == "apart"
    assert compare(row(70, 100, 140), row(125, 130)) == compare(row(70, 100, 140), row(80, 101, 130)) == "open"
    assert compare(row(*[70, 100, 140] * 20), row(*[80, 101, 130] * 20)) == "tie"


def test_the_verdict_comes_first_and_the_long_table_stays_in_the_report(no_torch, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_example, "write", partial(_example.write, count=16, size=(40, 50)))
    assert main(["bench", "--seconds=1", "--batch-size=4", "--out=out"]) == 0
    report, printed = json.loads(Path("out/bench.json").read_text()), capsys.readouterr().out
    assert " ".join(printed.split()).startswith(report["verdict"]) and printed.count("\nforebay ") <= 6 < len(
        report["rows"]
    )
    exec(report["advice"]["code"], names := {})
    assert len(names["loader"].peek()["image"]) == 4


def test_the_code_keeps_a_subset_its_tuples_its_function_and_its_loaders_options(tmp_path, monkeypatch, no_torch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", x=np.arange(40).reshape(20, 2), y=np.arange(20))
    ds = fb.open("a.npz").take([17, 3, 4, 11, 8]).map(np.negative, on="y").tuples("y", "x")
    loader = fb.DataLoader(ds, 2, shuffle=True, drop_last=True, collate={"x": "pad"})
    exec(bench.run(loader, seconds=0.1).data["advice"]["code"], names := {})
    assert everything(names["loader"]) == everything(loader)


OWN = """
import time, torch

class Slow(torch.utils.data.Dataset):
    def __init__(self):
        self.file = open(__file__)
    def __len__(self):
        return 4000
    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.full((3,), index), index

loader = torch.utils.data.DataLoader(Slow(), 4, collate_fn=lambda samples: torch.stack([x for x, _ in samples]))
"""


def test_a_users_own_loader_by_its_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_data.py").write_text(OWN)
    assert main(["bench", "my_data:loader", "--seconds=4", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert {row["loader"] for row in report["rows"]} == {"pytorch", "forebay"} and not report["not_run"]
    assert report["rows"][0]["workers"] == 0 and report["rows"][0]["samples_per_second"] < 500
    exec(report["advice"]["code"], names := {})
    theirs = sys.modules.pop("my_data").loader
    assert next(iter(names["loader"])).tolist() == next(iter(theirs)).tolist()
    with pytest.raises(fb.ForebayError, match="module:name"):
        bench.run([open(os.devnull, "w")])  # noqa: SIM115
    assert main(["bench", "my_data:nothing"]) == main(["bench", "os:sep", "--mode=lazy"]) == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_scratch_and_no_process(tmp_path, how):
    script = "import sys; sys.modules['torch'] = None; from forebay.cli import main; sys.exit(main())"
    process = subprocess.Popen(
        [sys.executable, "-c", script, "bench", "--seconds=3"], env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    while not any(tmp_path.glob("*/*.safetensors")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(how)
    assert process.wait(20) == 130 and not os.listdir(tmp_path)
    commands = subprocess.run(["sh", "-c", "cat /proc/[0-9]*/cmdline"], capture_output=True).stdout
    assert os.fsencode(tmp_path) not in commands


@pytest.mark.parametrize(
    "flags",
    [
        ["--steps", "__import__('os')"],
        ["--steps", "Resize(x)"],
        ["--scratch", "."],
        ["--scratch", "none"],
        ["--step-ms", "-1"],
    ],
)
def test_wrong_usage(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.zeros((4, 4)))
    assert main(["bench", "x.npy", *flags]) == 2 and os.listdir() == ["x.npy"]


def test_the_default_scratch_is_not_beside_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert Path(Harness([], [str(tmp_path / "x.npy")]).places[0]) != tmp_path
