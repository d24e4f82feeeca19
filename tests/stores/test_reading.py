"""The same samples from a store as from a disk, for little more than their bytes."""

import json
import pickle

import forebay as fb
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import specimens
from eeg import quietly, write_edf
from helpers import everything, flat, npy, numbered, order, pack, photo, run_python, save
from safetensors.numpy import save_file

SPECIMENS = [(target, name) for target, names in specimens.SPECIMENS.items() for name in names]
ROWS = np.random.default_rng(0).integers(0, 256, (400, 50_000), np.uint8)


def url(server, path, scheme="s3"):
    return f"{scheme}://{path.relative_to(server.folder)}"


def batches(ds, **options):
    return everything(fb.DataLoader(ds, 3, shuffle=True, collate=dict.fromkeys(ds.schema, "list"), **options))


@pytest.mark.parametrize(("target", "name"), SPECIMENS)
def test_every_format_gives_the_batches_of_the_disk(server, target, name):
    (server.bucket / "data").mkdir()
    _, source = quietly(specimens.write, target, name, server.bucket / "data")
    if target == "labels":
        pack(source, {f"{i}.npy": npy(np.full(2, i)) for i in (1, 2, 10)})
    near, far = (quietly(fb.open, own) for own in (source, url(server, source)))
    assert (far.schema, far.classes) == (near.schema, near.classes)
    assert quietly(batches, far) == quietly(batches, near)


@pytest.mark.parametrize("scheme", ["s3", "gs", "hf"])
@pytest.mark.parametrize("source", ["", "/", "/*/*.png", "/{cat,dog}/1*.png"])
def test_folders_globs_and_braces(server, scheme, source, mode):
    server.page = 3
    numbered(server.bucket / "pets", [f"{kind}/{i} é+%.png" for kind in ("cat", "dog") for i in range(12)])
    far = fb.open({"hf": "hf://datasets/b/pets@v1"}.get(scheme, f"{scheme}://b/pets") + source, mode=mode)
    near = fb.open(f"{server.bucket}/pets{source}")
    assert (far.classes, batches(far)) == (near.classes, batches(near))


def test_a_web_server_has_no_folders_but_serves_lists_and_tables(server):
    for shard in range(3):
        pack(server.bucket / f"part-{shard}.tar", {f"{shard}{i}.png": flat(shard * 9 + i) for i in range(4)})
    expected = batches(fb.open(server.bucket / "part-{0..2}.tar"))
    assert batches(fb.open(f"{server.url}/b/part-{{0..2}}.tar")) == expected
    numbered(server.bucket / "images", ["a.png", "b.png"])
    (server.bucket / "t.csv").write_text("file,label\nb.png,x\na.png,y\n")
    ds = fb.open(f"{server.url}/b/t.csv", files=f"{server.url}/b/images/")
    assert [(sample["image"][0, 0, 0], sample["label"]) for sample in ds] == [(1, 0), (0, 1)]
    with pytest.raises(ValueError, match="does not list"):
        fb.open(f"{server.url}/b/images/")


def test_a_server_without_ranges_sends_the_file_once(server):
    np.save(server.bucket / "x.npy", ROWS[:40])
    server.fault = lambda request: server.respond(request._replace(headers={}))
    assert (fb.open(f"{server.url}/b/x.npy").array("data") == ROWS[:40]).all()
    assert sum(request.path == "/b/x.npy" for request in server.requests) == 2


def test_labels_and_files_may_lie_elsewhere_than_the_samples(server, tmp_path):
    for folder in (server.bucket, tmp_path):
        numbered(folder / "images", ["a.png", "b.png"])
        (folder / "t.csv").write_text("file,label\na.png,y\nb.png,x\n")
    for images, table in [("s3://b/images", tmp_path / "t.csv"), (tmp_path / "images", "s3://b/t.csv")]:
        assert fb.open(images, labels=table).array("label").tolist() == [1, 0]
        assert [sample["image"][0, 0, 0] for sample in fb.open(table, files=images)] == [0, 1]
    with pytest.raises(ValueError, match="both paths and URLs"):
        fb.open(["s3://b/images/a.png", tmp_path / "images/b.png"])


def test_a_table_in_a_store_cannot_name_local_files(server, tmp_path):
    numbered(tmp_path, ["private.png"])
    (server.bucket / "t.csv").write_text(f"file,label\n{tmp_path}/private.png,1\n")
    with pytest.warns(UserWarning, match="stays text"):
        assert "image" not in fb.open("s3://b/t.csv").schema


def test_annotations_and_paired_folders(server):
    for name, text in specimens.ANNOTATIONS.items():
        folder = server.bucket / name.replace("/", "-").replace(".", "-")
        name = {"yolo.txt": "labels/a.txt", "voc.xml": "Annotations/a.xml"}.get(name, name)
        save(folder / "images/a.png", photo(4, 6))
        pack(folder, {name: text.encode()})
        source = folder if "/" in name else folder / name
        assert everything(fb.open(url(server, source))) == everything(fb.open(source))
    for field in ("noisy", "clean"):
        numbered(server.bucket / field, ["a.png", "b.png"])
    far = fb.open({field: f"s3://b/{field}" for field in ("noisy", "clean")})
    assert everything(far) == everything(fb.open({field: server.bucket / field for field in ("noisy", "clean")}))


def by_h5py(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=ROWS, **options)


def by_pyarrow(path, **options):
    table = pa.table({"x": [row.tobytes() for row in ROWS]})
    pq.write_table(table, path, write_batch_size=1, use_dictionary=False, **options)


LARGE = {
    "plain.h5": by_h5py,
    "gzip.h5": lambda path: by_h5py(path, chunks=(4, 50_000), compression="gzip"),
    "a.safetensors": lambda path: save_file({"x": ROWS}, path),
    "pages.parquet": by_pyarrow,
    "groups.parquet": lambda path: by_pyarrow(path, row_group_size=10),
    "indexed.parquet": lambda path: by_pyarrow(path, write_page_index=True, data_page_size=100_000),
    **{
        f"own.{kind}": lambda path: fb.convert(fb.from_arrays(x=ROWS), path) for kind in ("parquet", "tar", "zip", "h5")
    },
}


@pytest.mark.parametrize("name", LARGE)
def test_one_sample_fetches_little_and_an_epoch_all_once(server, name):
    LARGE[name](server.bucket / name)
    ds = fb.open(f"s3://b/{name}")
    assert bytes(ds[333]["x"]) == ROWS[333].tobytes()
    assert server.bytes < ROWS.nbytes / (4 if name in ("pages.parquet", "groups.parquet") else 12)
    loader = fb.DataLoader(ds.with_index(), 16, shuffle=True)
    for batch in loader:
        assert [bytes(row) for row in batch["x"]] == [ROWS[index].tobytes() for index in batch["index"]]
    assert server.bytes <= 1.05 * (server.bucket / name).stat().st_size
    server.reset()
    assert sum(len(batch["index"]) for batch in loader) == 400 and not server.requests


@pytest.mark.parametrize("name", ["loose", "a.tar", "a.tgz", "a.zip", "a.h5", "a.lmdb", "a.parquet", "a.safetensors"])
def test_many_requests_are_in_flight_for_one_thread(server, name):
    folder = pack(server.bucket / "loose", {f"{i}.bin.npy": npy(row[: 49_000 + i]) for i, row in enumerate(ROWS)})
    if name != "loose":
        fb.convert(folder, server.bucket / name)
    if name == "a.tgz":
        fb._native.index([str(server.bucket / name)], ([], []))
    ds = fb.open(f"s3://b/{name}")
    server.reset()
    server.delay = 0.1
    loader = fb.DataLoader(ds, 8, shuffle=True, num_workers=1, collate={"data": "list"})
    assert sum(len(batch["data"]) for batch in loader) == 400
    assert server.most_busy >= (4 if name == "a.tgz" else 12)


def test_small_rows_come_in_blocks_and_windows_ahead_of_their_turn(server):
    np.save(server.bucket / "x.npy", ROWS.reshape(-1, 1000))
    assert sum(len(batch["data"]) for batch in fb.DataLoader(fb.open("s3://b/x.npy"), 64, shuffle=True)) == 20_000
    assert len(server.requests) < 200
    write_edf(server.bucket / "a.edf", seconds=6000, rates=250)
    far, near = (fb.open(own).windows(30) for own in ("s3://b/a.edf", server.bucket / "a.edf"))
    server.reset()
    server.delay = 0.1
    assert batches(far, num_workers=1) == batches(near) and server.most_busy >= 8


def test_a_large_folder_is_listed_in_parallel_and_shards_are_opened_so(server):
    pack(server.bucket / "many", {f"{i:05}.npy": npy(np.full(1, i)) for i in range(1200)})
    server.page, server.delay = 20, 0.05
    assert len(fb.open("s3://b/many")) == 1200 and server.most_busy >= 8
    fb.convert(fb.from_arrays(x=np.arange(400)), server.bucket / "shards", format="parquet", shard_size=10)
    server.reset()
    assert len(fb.open("s3://b/shards")) == 400 and server.most_busy >= 16


def test_what_is_not_there_is_named(server):
    for source in (
        "s3://b/none.h5",
        "s3://nobucket/x",
        "gs://b/no*.tar",
        "hf://datasets/b/no",
        f"{server.url}/b/no.h5",
    ):
        with pytest.raises(FileNotFoundError, match=source.rpartition("/")[2].replace("*", ".")):
            fb.open(source)
    with pytest.raises(ValueError, match="s3://, gs://"):
        fb.open("ftp://127.0.0.1/a")
    with pytest.raises(ValueError, match="regoin"):
        fb.open("s3://b/x", storage_options={"regoin": "x"})


def test_a_state_and_a_pickle_travel_between_a_disk_and_a_store(server):
    np.savez(server.bucket / "a.npz", x=np.arange(50))
    near = fb.DataLoader(fb.open(server.bucket / "a.npz"), 5, shuffle=True)
    expected = order(near)
    near.set_epoch(0)
    next(iter(near))
    far = fb.DataLoader(pickle.loads(pickle.dumps(fb.open("s3://b/a.npz"))), 5, shuffle=True)
    far.load_state_dict(json.loads(json.dumps(near.state_dict())))
    assert order(far) == expected[5:]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_worker_processes(server, tmp_path, method):
    np.save(server.bucket / "x.npy", ROWS)
    (tmp_path / "job.py").write_text(f"""
import forebay as fb, forebay.torch, torch
def total(sample):
    return {{"sum": int(sample["data"].sum())}}
if __name__ == "__main__":
    ds, how = fb.open("s3://b/x.npy"), dict(num_workers=2, multiprocessing_context={method!r})
    busy = iter(fb.DataLoader(ds[:100], 4))
    next(busy)
    print(sum(int(batch["sum"].sum()) for batch in fb.torch.DataLoader(ds[100:250].map(total), 16, **how)), end=" ")
    print(sum(int(batch["data"].sum()) for batch in torch.utils.data.DataLoader(ds[250:], 16, **how)))
""")
    script = "import subprocess, sys; subprocess.run([sys.executable, '-Wignore', sys.argv[1]], check=True)"
    assert run_python(script, tmp_path / "job.py") == f"{ROWS[100:250].sum()} {ROWS[250:].sum()}"


def test_local_data_starts_no_runtime_and_makes_no_cache(tmp_path, cache_folder):
    np.save(tmp_path / "x.npy", np.arange(99))
    script = """
        import forebay as fb, glob, sys
        loader = fb.DataLoader(fb.open(sys.argv[1]), 9, num_workers=1)
        list(loader)
        print(*(open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
    """
    threads = run_python(script, tmp_path / "x.npy")
    assert "forebay-0" in threads and "remote" not in threads and not list(cache_folder.iterdir())
