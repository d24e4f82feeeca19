"""Lists in a .pt, columns of structured arrays, keys of an LMDB and shards of conversions are read or named."""

import itertools
import pickle
import shutil

import forebay as fb
import lmdb
import numpy as np
import pytest
import torch
from helpers import assert_same, counting, flat, listed


def saved(path, content, **options):
    torch.save(content, path / "a.pt")
    return fb.open(path / "a.pt", **options)


def rows(ds):
    return [{name: listed(value) for name, value in sample.items()} for sample in ds]


@pytest.mark.parametrize(
    "values",
    [
        [None, 2, 0.5],
        [None] * 3,
        [True, None, False],
        ["a", None, "long"],
        [b"a\0", b"", b"bc"],
        [[1.5], [], [2, 3]],
        [["a"], [], ["b", "c"]],
        [np.float32(1), None, np.float32(3)],
        [torch.arange(4), torch.arange(1), torch.arange(2)],
        [torch.ones(2)] * 3,
    ],
)
def test_a_list_with_an_item_for_each_row_is_a_field(tmp_path, values):
    expected = [listed(own.numpy() if torch.is_tensor(own) else own) for own in values]
    for content, options in [
        ({"v": values, "x": torch.zeros(3)}, {}),
        ({"g": {"v": values}}, {"root": "g", "fields": ["v"]}),
    ]:
        assert [row["v"] for row in rows(saved(tmp_path, content, **options))] == expected


def test_a_list_of_samples(tmp_path):
    samples = [{"x": torch.full((2,), i), "about": {"name": str(i), "age": None if i else 3}} for i in range(2)]
    expected = [{"x": [i, i], "about/name": str(i), "about/age": None if i else 3} for i in range(2)]
    assert rows(saved(tmp_path, samples)) == expected
    assert next(iter(fb.DataLoader(saved(tmp_path, samples, fields=["x"]), 2)))["x"].tolist() == [[0, 0], [1, 1]]


def test_a_tuple_of_arrays_stays_fields(tmp_path):
    x = torch.arange(3)
    assert rows(saved(tmp_path, (x, x, x)))[2] == {"0": 2, "1": 2, "2": 2}
    assert rows(saved(tmp_path, (x, None)))[2] == rows(saved(tmp_path, (x, "note", 7)))[2] == {"0": 2}
    assert rows(saved(tmp_path, (x, [5, None, 6])))[2] == {"0": 2, "1": 6}


def test_a_list_of_unlike_items_is_an_error_if_it_is_as_long_as_the_rows(tmp_path):
    with pytest.raises(fb.FormatError, match=r'"v".*not alike'):
        saved(tmp_path, {"x": torch.zeros(2), "v": ["a", 1]})
    assert list(saved(tmp_path, {"x": torch.zeros(3), "v": ["a", 1]}).schema) == ["x"]


def test_the_columns_of_a_structured_array(tmp_path):
    kind = [("wait", "m8[25ms]"), (("A title", "it's\t\\é"), "i2"), ("points", [("x", "f4"), ("y", "u1")], (2,))]
    array = np.array([(1, 7, [(1, 2), (3, 4)])], kind)
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(fb.FormatError, match=r'"wait".*dates or times'):
        fb.open(tmp_path / "a.npy")
    expected = {"it's\t\\é": 7, "points/x": [1, 3], "points/y": [2, 4]}
    assert rows(fb.open(tmp_path / "a.npy", fields=list(expected))) == [expected]


def database(path, entries, **options):
    shutil.rmtree(path / "db", ignore_errors=True)
    with lmdb.open(str(path / "db")) as environment, environment.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return fb.open(path / "db", **options)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickled_arrays_in_every_order_of_axes(tmp_path, protocol):
    for axes in itertools.permutations(range(3)):
        array = np.arange(24).reshape(2, 3, 4).transpose(axes)
        assert_same(database(tmp_path, {"0": pickle.dumps({"x": array}, protocol)})[0]["x"], array)


@pytest.mark.parametrize(
    ("keys", "fields"),
    [
        (["left_0", "left_1", "right_0", "right_1", "length"], ["left", "right"]),
        (["img_0", "img_1", "label_0", "label_1"], ["img", "label"]),
        (["hr-000000001", "hr-000000002", "lr-000000001", "lr-000000002"], ["hr", "lr"]),
        (["cat-1", "cat-2", "dog-1", "dog-2"], ["key", "value"]),
        (["000_00000000", "000_00000001", "001_00000000", "001_00000001"], ["key", "value"]),
    ],
)
def test_numbered_keys_are_fields_only_with_evidence(tmp_path, keys, fields):
    ds = database(tmp_path, {key: b"2" if key == "length" else flat(0) for key in keys})
    assert (list(ds.schema), len(ds)) == (fields, 4 if "key" in fields else 2)


def test_keys_that_are_no_samples(tmp_path):
    names = ["__background__", "cat", "length"]
    ds = database(tmp_path, dict.fromkeys(names, b"5") | {"__len__": pickle.dumps(3)})
    assert [sample["key"].decode() for sample in ds] == names
    with pytest.warns(UserWarning, match="__mean__"):
        assert len(database(tmp_path, {"0": b"a", "1": b"b", "__mean__": b"c", "length": b"2"})) == 2
    with pytest.raises(fb.FormatError, match="two keys"):
        database(tmp_path, {"image-1": flat(0), "image-01": flat(1), "label-1": b"a"})


def test_the_planes_of_a_datum(tmp_path):
    def pixel(key, **options):
        return database(tmp_path, {key: bytes([8, 3, 16, 1, 24, 1, 34, 3, 1, 2, 3])}, **options)[0]["image"].tolist()

    assert pixel("00000000_cat/a.JPEG") == pixel("00000", planes="bgr") == [[[3, 2, 1]]]
    assert pixel("00000000_cat/a.JPEG", planes="rgb") == [[[1, 2, 3]]]
    with pytest.warns(UserWarning, match="planes="):
        assert pixel("00000") == [[[1, 2, 3]]]
    with pytest.raises(ValueError, match="planes="):
        database(tmp_path, {"a": b"b"}, planes="bgr")


@pytest.mark.parametrize("format", ["zip", "tar", "hdf5", "lmdb", "parquet", "tfrecord", "safetensors"])
def test_shards_of_two_conversions_are_not_one_dataset(tmp_path, format):
    for name, ds in [("a", counting(4)), ("b", counting(8)[4:])]:
        fb.convert(ds, tmp_path / name, format=format, shard_size=2)
    assert len(fb.open([tmp_path / "a", tmp_path / "b"])) == 8
    own, other = (sorted((tmp_path / name).glob("part-*"))[1] for name in "ab")
    own.rename(tmp_path / "aside")
    other.rename(own)
    with pytest.raises(fb.FormatError, match="conversion"):
        fb.open(tmp_path / "a")
