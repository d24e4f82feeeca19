"""LMDB, on files from py-lmdb."""

import os
import pickle

import forebay as fb
import lmdb
import numpy as np
import pytest
from helpers import assert_same, cut, encoded, everything, flat, numbers, photo


def write(path, entries, **options):
    with lmdb.open(str(path), map_size=1 << 28, **options) as environment, environment.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return path


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("subdir", [True, False])
def test_entries_are_those_of_the_library(tmp_path, version, subdir, mode):
    rng = np.random.default_rng(0)
    entries = {
        f"k{rng.integers(10**9)}" + "x" * (i % 90): rng.bytes(i * 7 % 9000 if i % 9 == 0 else i % 50)
        for i in range(3000)
    }
    path = write(tmp_path / "a.lmdb", entries, lib_version=version, subdir=subdir)
    with lmdb.open(str(path), subdir=subdir) as environment:
        with environment.begin(write=True) as transaction:
            for key in list(entries)[::3]:
                transaction.delete(key.encode())
        with environment.begin() as transaction:
            expected = list(transaction.cursor())
    assert list(fb.open(path, mode=mode).tuples("key", "value")) == expected
    assert len(fb.open(tmp_path)) == len(expected)


def test_opening_writes_no_lock_and_can_be_repeated(tmp_path):
    path = write(tmp_path / "db", {"0": bytes(range(6))}, lock=False)
    one, two = fb.open(path, dtype="uint16", shape=(3,)), fb.open(path / "data.mdb", shape={"value": (2, -1)})
    assert (one[0]["value"].tolist(), two[0]["value"].shape, os.listdir(path)) == (
        [256, 770, 1284],
        (2, 3),
        ["data.mdb"],
    )


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("raw", [True, False])
def test_pickled_pairs_in_the_order_of_their_numbers(tmp_path, protocol, raw, mode):
    pairs = [(photo(5, 7, i) if raw else encoded(photo(5, 7, i)), np.uint8(i) if raw else i) for i in range(12)]
    entries = {str(i): pickle.dumps(pair, protocol) for i, pair in enumerate(pairs)}
    ds = fb.open(write(tmp_path / "db", entries | {"__len__": pickle.dumps(12), "__keys__": b""}), mode=mode)
    assert everything(ds) == everything({"image": photo(5, 7, i), "label": np.int64(i)} for i in range(12))


def test_pickled_dicts(tmp_path):
    sample = {"x": np.eye(3, 2, order="F"), "name": "é", "tags": ["a", {"b": 1.5}], "none": None}
    ds = fb.open(
        write(tmp_path / "db", {"a": pickle.dumps(sample), "b": pickle.dumps(sample), "c": pickle.dumps({"x": 1})})
    )
    assert everything([ds[0]]) == everything([sample])
    with pytest.raises(fb.SampleError, match="record 2"):
        ds[2]


def test_a_pickle_never_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = write(tmp_path / "db", {"0": pickle.dumps((Trap(), 1))})
    with pytest.raises(fb.FormatError, match=r"mkdir.*fields="):
        fb.open(path)
    assert len(fb.open(path, fields=["value"])[0]["value"]) > 10
    assert not (tmp_path / "ran").exists()


def datum(label, data, shape=None):
    def field(number, value):
        out = bytearray([number << 3 | 2 * isinstance(value, bytes)])
        count = len(value) if isinstance(value, bytes) else value % 2**64
        while count > 127:
            out.append(count & 127 | 128)
            count >>= 7
        return bytes([*out, count]) + (value if isinstance(value, bytes) else b"")

    head = field(7, 1) if shape is None else b"".join(field(axis + 1, size) for axis, size in enumerate(shape))
    return head + field(4, data) + field(5, label)


def test_caffes_planes_become_rgb(tmp_path):
    planes = photo(5, 7)[..., ::-1].transpose(2, 0, 1)
    for name, value in {
        "raw": datum(-1, planes.tobytes(), planes.shape),
        "encoded": datum(-1, encoded(photo(5, 7))),
    }.items():
        sample = fb.open(write(tmp_path / name, {"00000000_a.png": value}))[0]
        assert_same(sample["image"], photo(5, 7))
        assert_same(sample["label"], np.int64(-1))


def test_pairs_of_entries(tmp_path):
    entries = {
        f"{name}-{i + 1:09}": value for i in range(4) for name, value in [("image", flat(i)), ("label", b"00%d" % i)]
    }
    ds = fb.open(write(tmp_path / "db", entries | {"num-samples": b"4"}))
    assert (numbers(ds), list(ds.array("label"))) == ([0, 1, 2, 3], ["000", "001", "002", "003"])
    del entries["label-000000002"]
    ds = fb.open(write(tmp_path / "gaps", entries | {"num-samples": b"5"}))
    for index, name in [(1, "label"), (4, "image")]:
        with pytest.raises(fb.SampleError, match=f'record {index}.*"{name}" is missing'):
            ds[index]


def test_named_databases(tmp_path):
    with lmdb.open(str(tmp_path), max_dbs=3) as environment:
        for name in (b"train", b"val", b"many"):
            with environment.begin(environment.open_db(name, dupsort=name == b"many"), write=True) as transaction:
                transaction.put(b"k", name)
    with pytest.raises(fb.FormatError, match='root="train", root="val"'):
        fb.open(tmp_path)
    assert fb.open(tmp_path, root="val")[0]["value"] == b"val"
    with pytest.raises(fb.FormatError, match="several values"):
        fb.open(tmp_path, root="many")


def test_a_later_transaction_is_seen(tmp_path):
    for count in (1, 2, 3):
        assert len(fb.open(write(tmp_path / "db", {str(count): b"x"}))) == count


def test_a_cut_file(tmp_path):
    path = write(tmp_path / "db", {str(i): bytes(5000) for i in range(20)}) / "data.mdb"
    for size in (path.stat().st_size - 4096, 20_000, 5000, 30):
        cut(path, size)
        with pytest.raises(fb.FormatError, match=r"data\.mdb"):
            fb.open(path.parent)
