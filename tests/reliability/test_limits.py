"""Files that are made to exhaust memory or the stack. Each is read under a cap on memory and time."""

import json
import os
import struct
import zipfile
import zlib

import forebay as fb
import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import flat, npy, pack, photo, run_python, save

SCRIPT = """
    import resource, sys, forebay as fb
    for limit, most in ((resource.RLIMIT_DATA, 1500 << 20), (resource.RLIMIT_CPU, 30)):
        resource.setrlimit(limit, (most, most))
    try:
        fb.DataLoader(fb.open(sys.argv[1]), 1, num_workers=1).peek()
        print("read")
    except fb.LimitError as error:
        print(error)
"""
LARGE = 280 << 20


def outcome(path, **variables):
    return run_python(SCRIPT, path, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables)


def assert_refused(path, variable):
    message = outcome(path)
    assert path.name in message and f"environment variable FOREBAY_MAX_{variable}" in message


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
def test_pixels(tmp_path, suffix):
    data, side = save(path := tmp_path / f"a.{suffix}", photo(61, 83)).read_bytes(), 60_000
    if suffix == "png":
        data = data[:8] + chunk(b"IHDR", struct.pack(">II", side, side) + data[24:29]) + data[33:]
    elif suffix == "tif":
        for tag, length in ((256, 83), (257, 61), (278, 61)):
            data = data.replace(struct.pack("<HHII", tag, 4, 1, length), struct.pack("<HHII", tag, 4, 1, side))
    else:
        layout, size = (">HH", (61, 83)) if suffix == "jpg" else ("<II", (83, 61))
        data = data.replace(struct.pack(layout, *size), struct.pack(layout, side, side), 1)
    path.write_bytes(data)
    assert_refused(path, "PIXELS")


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 30)), ("a.safetensors", struct.pack("<Q", 1 << 30) + b"{")],
    ids=["npy", "safetensors"],
)
def test_a_header(tmp_path, name, start):
    (tmp_path / name).write_bytes(start)
    os.truncate(tmp_path / name, 2 << 30)
    assert_refused(tmp_path / name, "HEADER_BYTES")


def test_a_sample_that_is_larger_than_the_memory(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u1", (1, 3 << 30))
    assert_refused(tmp_path / "a.npy", "BUFFER_BYTES")


def nested(path, depth):
    lists, pickled = "[" * depth + "1" + "]" * depth, b"\x80\2" + b"]" * depth + b"a" * (depth - 1) + b"."
    match path.suffix:
        case ".npy":
            descr = "[('a', " * depth + "'u1'" + ")]" * depth
            header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': (1,)}}\n".encode()
            path.write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header + b"\1")
        case ".safetensors":
            header = f'{{"__metadata__": {lists}}}'.encode()
            path.write_bytes(struct.pack("<Q", len(header)) + header)
        case ".pt":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a/data.pkl", pickled)
        case ".tar":
            pack(path, {"1.png": flat(1), "1.json": lists.encode()})
        case ".labels":
            pack(path, {"1.png": flat(1), "labels.json": f'{{"1.png": {{"label": 1, "more": {lists}}}}}'.encode()})
        case ".lmdb":
            with lmdb.open(str(path), map_size=1 << 22) as environment, environment.begin(write=True) as entries:
                entries.put(b"0", b"\x80\2}X\1\0\0\0x" + pickled[2:-1] + b"s.")
        case ".h5":
            with h5py.File(path, "w") as file:
                file["g/" * min(depth, 1000) + "x"] = [1]
        case ".parquet":
            array = pa.array([1])
            for _ in range(min(depth, 1000)):
                array = pa.StructArray.from_arrays([array], ["s"])
            pq.write_table(pa.table({"x": array}), path, store_schema=False)
    return path


@pytest.mark.parametrize("suffix", ["npy", "safetensors", "pt", "tar", "labels", "lmdb", "h5", "parquet"])
def test_nesting(tmp_path, suffix):
    assert_refused(nested(tmp_path / f"a.{suffix}", 100_000), "NESTING")


@pytest.mark.parametrize("suffix", ["tar", "labels", "lmdb", "h5", "parquet"])
def test_nesting_can_be_raised_as_far_as_stacks_hold(tmp_path, suffix):
    assert outcome(nested(tmp_path / f"a.{suffix}", 790), FOREBAY_MAX_NESTING="5000") == "read"


def bomb(path):
    zeros = np.zeros((1, LARGE), "u1")
    match path.suffix:
        case ".zip":
            pack(path, {"1.npy": npy(zeros)}, compression=zipfile.ZIP_DEFLATED)
        case ".npz":
            np.savez_compressed(path, x=zeros)
        case ".tgz":
            pack(path, {"1.npy": npy(zeros)})
        case ".h5":
            with h5py.File(path, "w") as file:
                file.create_dataset("x", data=zeros, chunks=zeros.shape, compression=6)
        case ".parquet":
            pq.write_table(pa.table({"x": [zeros.tobytes()]}), path, compression="zstd", write_statistics=False)
    return path


@pytest.mark.parametrize("suffix", ["zip", "npz", "tgz", "h5", "parquet"])
def test_the_ratio_of_unpacking(tmp_path, suffix):
    assert_refused(bomb(path := tmp_path / f"a.{suffix}"), "RATIO")
    if suffix == "npz":
        assert outcome(path, FOREBAY_MAX_RATIO="2000") == "read"


@pytest.mark.filterwarnings("ignore:.*not among the samples")
@pytest.mark.parametrize("source", ["in.zip", "in.tar"])
@pytest.mark.parametrize("name", ["out.tar", "out.zip", "out.lmdb", "out.h5"])
def test_no_stored_name_leads_out_of_the_destination(tmp_path, source, name):
    work = tmp_path / "a/b/c"
    names = ["../../1.png", f"{tmp_path}/2.png", "..\\..\\3.png", "x/4.png"]
    rows = [{"file": name, "label": "../../class", "../../field": 1, f"{tmp_path}/field": 2} for name in names]
    pack(work / source, {name: flat(1) for name in names})
    (work / "labels.json").write_text(json.dumps(rows))
    before = set(tmp_path.rglob("*"))
    ds = fb.open(work / source, labels=work / "labels.json")
    ds.cache(work / "cache", key="../../key")[0]
    try:
        fb.convert(ds, work / name, shard_size=1)
    except fb.ForebayError as error:
        assert "field" in str(error)
    assert {path.relative_to(work).parts[0] for path in set(tmp_path.rglob("*")) - before} <= {"cache", name}
