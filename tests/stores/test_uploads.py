"""Writing to a store, and indexes that lie there."""

import itertools
import json
import shutil
import subprocess
import tarfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import forebay as fb
import numpy as np
import pytest
from forebay.cli import main
from helpers import everything, flat, npy, numbered, pack
from servers import error

ROWS = np.random.default_rng(0).integers(0, 256, (200, 100_000), np.uint8)
SMALL = fb.from_arrays(x=ROWS[:30, :50], y=np.arange(30))
BRIEFLY = {"retry_seconds": 0}


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("format", ["zip", "tar", "hdf5", "lmdb", "parquet", "tfrecord", "safetensors"])
@pytest.mark.parametrize("shard_size", [None, 12])
def test_convert_writes_what_it_writes_to_a_disk(server, tmp_path, format, shard_size):
    for destination in ("s3://b/a/out", tmp_path / "a/out"):
        fb.convert(SMALL, destination, format=format, shard_size=shard_size, verify=True)
    assert everything(fb.open("s3://b/a/out")) == everything(SMALL)
    assert names(server.bucket / "a") == [name for name in names(tmp_path / "a") if not name.endswith("lock.mdb")]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_large_shard_goes_in_parts_through_faults(server, scheme):
    count = itertools.count()
    server.fault = lambda request: error(503) if next(count) % 4 == 0 else None
    with fb.Writer(f"{scheme}://b/out.safetensors") as writer:
        writer.write(x=ROWS)
    assert (fb.open(server.bucket / "out.safetensors").array("x") == ROWS).all()
    assert len({request.query.get("partNumber") for request in server.requests}) > 3
    assert names(server.bucket) == ["out.safetensors"] and not server.parts


def test_what_is_there_is_replaced_only_if_asked_and_never_if_it_is_the_source(server):
    fb.convert(SMALL, "s3://b/out", format="tar", shard_size=7)
    with pytest.raises(FileExistsError):
        fb.convert(SMALL[:9], "s3://b/out", format="tar", shard_size=5)
    with pytest.raises(ValueError, match="being converted"):
        fb.convert("s3://b/out", "s3://b/out", format="zip", shard_size=5, overwrite=True)
    fb.convert(SMALL[:9], "s3://b/out", format="zip", shard_size=5, overwrite=True)
    assert len(names(server.bucket)) == 2 and everything(fb.open("s3://b/out")) == everything(SMALL[:9])
    (server.bucket / "out/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes.txt"):
        fb.convert(SMALL, "s3://b/out", format="zip", shard_size=5, overwrite=True)
    for destination in (f"{server.url}/b/x.tar", "hf://datasets/b/out/x.tar"):
        with pytest.raises(ValueError, match="writes only to"):
            fb.convert(SMALL, destination)


@pytest.mark.parametrize("replaces", [False, True])
def test_wherever_it_stops_the_destination_is_old_or_new_or_refused(server, replaces):
    old, options = SMALL[::-1], {"format": "parquet", "shard_size": 10, "overwrite": replaces}
    for stop in itertools.count():
        shutil.rmtree(server.bucket / "out", ignore_errors=True)
        if replaces:
            fb.convert(old, server.bucket / "out", **options)
        count = itertools.count()
        stops = lambda own, count=count, stop=stop: own.method not in ("GET", "HEAD") and next(count) >= stop  # noqa: E731
        server.fault = lambda request, stops=stops: error(500) if stops(request) else None
        try:
            fb.convert(SMALL, "s3://b/out", storage_options=BRIEFLY, **options)
            break
        except OSError:
            server.fault = lambda request: None
        for source in ("s3://b/out", "s3://b/out/*.parquet"):
            try:
                found = everything(fb.open(source))
            except (fb.ForebayError, FileNotFoundError):
                continue
            assert replaces and found == everything(old)
        fb.convert(SMALL, "s3://b/out", **options)
        assert everything(fb.open("s3://b/out")) == everything(SMALL) and len(names(server.bucket)) == 3
    assert stop > 8


def test_a_rerun_uploads_only_what_is_missing(server):
    server.fault = lambda request: error(500) if request.method == "PUT" and "part-00002" in request.path else None
    with pytest.raises(fb.UnavailableError):
        fb.convert(SMALL, "s3://b/out", format="tar", shard_size=10, storage_options={"retry_seconds": 0.5})
    server.fault = lambda request: None
    server.reset()
    fb.convert(SMALL, "s3://b/out", format="tar", shard_size=10)
    assert sum(own.method == "PUT" and "/finished/" in own.path for own in server.requests) == 1


def test_a_writer_that_fails_leaves_nothing(server):
    with pytest.raises(KeyError), fb.Writer("s3://b/out", format="tar", shard_size=4) as writer:
        writer.write(x=ROWS[:9, :5])
        assert len(names(server.bucket)) > 1
        raise KeyError
    assert not names(server.bucket)


def test_other_processes_get_the_options(server, monkeypatch):
    import distributed

    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    options = {"key": "k", "secret": "s", "client_kwargs": {"endpoint_url": server.url}}
    fb.convert(SMALL, server.bucket / "in.h5")
    cluster = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    for name, make in [
        ("a", lambda: ProcessPoolExecutor(1, get_context("spawn"))),
        ("b", lambda: distributed.Client(**cluster)),
    ]:
        with make() as executor:
            how = {"format": "tar", "shard_size": 8, "executor": executor, "storage_options": options}
            fb.convert("s3://b/in.h5", f"s3://b/{name}", **how)
        assert everything(fb.open(server.bucket / name)) == everything(SMALL)


def test_other_programs_pass_over_the_index_in_a_converted_tar(server, tmp_path):
    path = server.bucket / "a.tar"
    fb.convert(fb.from_arrays(**{"long" * 30: ROWS[:9]}), path)
    listed = subprocess.run(["tar", "tf", path], capture_output=True, text=True, check=True)
    with tarfile.open(path) as archive:
        assert listed.stdout.split() == archive.getnames() and len(archive.getnames()) == 10 and not listed.stderr
    assert everything(fb.open("s3://b/a.tar")) == everything(fb.open(path))


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tfrecord"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_an_index_spares_others_the_scan(server, tmp_path, monkeypatch, name, is_remote):
    path = pack(server.bucket / "d/a.tar", {f"{i}.npy": npy(row) for i, row in enumerate(ROWS)})
    if name != "a.tar":
        fb.convert(fb.open(path), path.with_name(name))
        path.unlink()
    assert main(["index", "s3://b/d" if is_remote else str(path.parent)]) == 0
    monkeypatch.setenv("FOREBAY_CACHE_DIR", str(tmp_path / "elsewhere"))
    server.reset()
    ds = fb.open("s3://b/d")
    assert server.bytes < ROWS.nbytes / (2 if name == "a.tgz" else 10)
    assert (ds.array(next(iter(ds.schema))) == ROWS).all()


def test_an_index_that_no_longer_fits_never_gives_a_wrong_sample(tmp_path):
    members = {f"{'ab'[i % 2]}/{i:03}.png": flat(i) for i in range(200)}
    path = pack(tmp_path / "a.tar", members)
    assert main(["index", str(path)]) == 0
    pack(path, {name.replace("a/040", "b/040"): data for name, data in members.items()})
    with pytest.raises(ValueError, match="forebay index"):
        list(fb.open(path))
    assert main(["index", str(path)]) == 0
    assert sum(sample["label"] for sample in fb.open(path)) == 101
    assert len(fb.open(pack(path, list(members.items())[:50]))) == 50
    (tmp_path / ".a.tar.forebay-index").write_bytes(b"FBSHARD1" + bytes(99))
    assert len(fb.open(path)) == 50
    assert main(["index", str(numbered(tmp_path / "loose", ["a.png"]))]) == 2


def test_the_commands_take_urls(server, tmp_path, capsys):
    numbered(server.bucket / "pets", [f"{kind}/{i}.png" for kind in "ab" for i in range(20)])
    assert main(["info", "s3://b/pets"]) == main(["check", "s3://b/pets"]) == 0
    assert main(["show", "s3://b/pets", "-o", str(tmp_path / "s.png")]) == 0
    assert main(["convert", "s3://b/pets", "s3://b/pets.tar"]) == 0
    capsys.readouterr()
    signed = f"{server.url}/b/pets.tar?sig=hush"
    assert main(["bench", signed, "--seconds", "3", "--json", "--out", str(tmp_path / "report")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["store"]["bytes"] >= (server.bucket / "pets.tar").stat().st_size and report["store"]["requests"] > 1
    assert "requests" in report["verdict"]
    assert not any(b"hush" in path.read_bytes() for path in (tmp_path / "report").iterdir())
