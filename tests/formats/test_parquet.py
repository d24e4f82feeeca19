"""Parquet, against pyarrow."""

import io
import json
from decimal import Decimal

import forebay as fb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, cut, encoded, flat, flip_byte, listed, npy, numbers, photo
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ROWS = 700
SETTINGS = [
    {},
    {"compression": "none", "use_dictionary": False},
    {"compression": "none", "use_dictionary": False, "data_page_version": "2.0", "write_page_checksum": True},
    {"compression": "none", "dictionary_pagesize_limit": 300},
    {"compression": "zstd", "data_page_version": "2.0"},
    {"compression": "gzip", "use_dictionary": False},
    {"compression": "lz4"},
    {"compression": "brotli"},
    {
        "use_dictionary": False,
        "column_encoding": {"int64": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "float32": "BYTE_STREAM_SPLIT"},
    },
]


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), path, **options)
    return path


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("options", SETTINGS)
def test_columns(tmp_path, options, nulls, mode):
    rng = np.random.default_rng(0)
    mask = (rng.random(ROWS) < 0.3) & (np.arange(ROWS) > 200) & nulls
    types = [
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]
    columns = {name: pa.array(rng.integers(-90, 90, ROWS).astype(name), mask=mask) for name in types}
    columns["text"] = pa.array(["é" * (i % 9) for i in range(ROWS)], mask=mask)
    columns["bytes"] = pa.array([rng.bytes(i % 20) for i in range(ROWS)], mask=mask)
    columns["fixed"] = pa.array([rng.bytes(5) for _ in range(ROWS)], pa.binary(5), mask=mask)
    columns["list"] = pa.array([list(range(i % 4)) for i in range(ROWS)], pa.list_(pa.int16()), mask=mask)
    small = {"row_group_size": 300, "data_page_size": 200, "write_batch_size": 37}
    ds = fb.open(write(tmp_path / "a.parquet", columns, **small, **options), mode=mode)
    assert [ds.schema[name].dtype for name in types] == types
    assert [{name: listed(value) for name, value in sample.items()} for sample in ds] == pa.table(columns).to_pylist()


def lists_of(values, depth):
    return values if depth == 0 else st.none() | st.lists(lists_of(values, depth - 1), max_size=3)


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.data(),
    st.integers(1, 3),
    st.sampled_from([(pa.int32(), 7), (pa.float64(), 0.5), (pa.string(), "a"), (pa.binary(), b"\xff")]),
)
def test_lists_however_ragged_and_null(tmp_path, data, depth, kind):
    dtype, value = kind
    for _ in range(depth):
        dtype = pa.list_(dtype)
    values = st.sampled_from([value, value * 2, value * 3] + [None] * data.draw(st.booleans()))
    rows = data.draw(st.lists(lists_of(values, depth), min_size=1, max_size=6))
    ds = fb.open(write(tmp_path / "a.parquet", {"x": pa.array(rows, dtype)}), mode="eager")
    assert [listed(sample["x"]) for sample in ds] == rows


def test_lists_of_one_shape_are_arrays(tmp_path):
    x = np.arange(120, dtype="f4").reshape(10, 3, 4)
    columns = {
        "deep": pa.array(x.tolist(), pa.list_(pa.list_(pa.float32()))),
        "flat": pa.FixedSizeListArray.from_arrays(x.ravel(), 12),
    }
    ds = fb.open(write(tmp_path / "a.parquet", columns | {"ragged": [[1], [1, 2, 3]] * 5}))
    assert [field.shape for field in ds.schema.values()] == [(3, 4), (12,), (None,)]
    batch = fb.DataLoader(ds, 10, collate={"ragged": "pad"}).peek()
    assert_same(batch["deep"], x)
    assert batch["ragged_length"].tolist() == [1, 3] * 5


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_large_row_group_of_lists_is_read_in_parts(tmp_path, version):
    lengths = np.random.default_rng(0).integers(0, 3000, 2000)
    lengths[700] = 400_000
    offsets = np.concatenate([[0], lengths.cumsum()])
    column = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1]))
    ds = fb.open(write(tmp_path / "a.parquet", {"x": column}, data_page_version=version, use_dictionary=False))
    for row, sample in enumerate(ds):
        assert_same(sample["x"], np.arange(offsets[row], offsets[row + 1]))


def test_structs_maps_decimals_and_times(tmp_path):
    columns = {
        "s": [{"a": 1, "b": {"c": "x"}}, None],
        "boxes": [[{"x": 1.0}, {"x": 2.0}], []],
        "m": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "price": pa.array([Decimal("-1.10"), Decimal("0.07")], pa.decimal128(9, 2)),
        "exact": pa.array([Decimal("-12345678901234567890.05"), Decimal("0.01")], pa.decimal128(30, 2)),
        "time": pa.array([5, 6], pa.timestamp("us")),
    }
    first, second = (
        {name: listed(value) for name, value in s.items()} for s in fb.open(write(tmp_path / "a.pq", columns))
    )
    assert first == {
        "s/a": 1,
        "s/b/c": "x",
        "boxes/x": [1.0, 2.0],
        "m/key": ["k"],
        "m/value": [1],
        "price": -1.1,
        "exact": "-12345678901234567890.05",
        "time": 5,
    }
    assert list(second.values()) == [None, None, [], [], [], 0.07, "0.01", 6]


def test_hugging_faces_images_and_classes(tmp_path):
    cells = [
        {"bytes": flat(1), "path": None},
        {"bytes": flat(2), "path": "b.png"},
        None,
        {"bytes": None, "path": "c.png"},
    ]
    features = {"img": {"_type": "Image"}, "fine": {"_type": "ClassLabel", "names": ["p", "q"]}}
    table = pa.table(
        {"img": cells, "fine": [1, 0, -1, 0]}, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    path = write(tmp_path / "data/train-00000-of-00001.parquet", table)
    ds = fb.open(tmp_path, fields={"image": "img", "label": "fine"})
    assert (numbers(ds[:2]), ds[2]["image"], ds.classes, len(ds.select("label").where(label="q"))) == (
        [1, 2],
        None,
        ["p", "q"],
        1,
    )
    assert (list(fb.open(path).schema), fb.open(path, fields=["img/path"])[1]) == (
        ["img", "fine"],
        {"img/path": "b.png"},
    )
    with pytest.raises(fb.SampleError, match="only the path"):
        ds[3]
    write(tmp_path / "data/test-00000-of-00001.parquet", table)
    with pytest.raises(fb.FormatError, match=r"data/train\*"):
        fb.open(tmp_path)


def test_cells_say_what_they_are(tmp_path, mode):
    packed = io.BytesIO()
    np.savez_compressed(packed, arr=np.eye(3))
    columns = {
        "png": [encoded(photo(4, 5))],
        "npy": [npy(np.eye(3))],
        "npz": [packed.getvalue()],
        "raw": [photo(4, 5).tobytes()],
        "id": [b"x"],
    }
    path = write(tmp_path / "a.parquet", columns, compression="none", use_dictionary=False)
    sample = fb.open(path, mode=mode, dtype={"raw": "uint8"}, shape={"raw": (4, 5, 3)})[0]
    for name, expected in {"png": photo(4, 5), "npy": np.eye(3), "npz": np.eye(3), "raw": photo(4, 5)}.items():
        assert_same(sample[name], expected)
    assert fb.open(path, decode=False)[0] == {name: cells[0] for name, cells in columns.items()}


def test_hive_partitions_become_fields(tmp_path):
    table = pa.table({"x": range(4), "year": [2, 10, 2, 10], "split": ["train", "a b/c", None, "test"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "split"])
    (tmp_path / "_SUCCESS").touch()
    pq.write_metadata(table.schema, tmp_path / "_common_metadata")
    assert sorted(fb.open(tmp_path), key=lambda sample: sample["x"]) == table.to_pylist()


def test_only_the_columns_asked_for_are_read(tmp_path):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    for more in ({}, {"compression": "snappy"}):
        path = write(
            tmp_path / "a.parquet", {"x": [b"one", b"marked"], "y": [1, 2]}, row_group_size=1, **options | more
        )
        flip_byte(path, b"marked")
        assert fb.open(path, fields=["y"]).array("y").tolist() == fb.open(path).array("y").tolist() == [1, 2]
        with pytest.raises(fb.SampleError, match=r'(?i)a\.parquet \(sample 1\): row 1 of "x".*checksum'):
            list(fb.open(path))


def test_shards_may_differ_in_order_but_not_in_type(tmp_path):
    write(tmp_path / "0.parquet", {"a": [1], "b": [2]})
    write(tmp_path / "1.parquet", {"b": pa.array([], pa.int64()), "a": pa.array([], pa.int64())})
    write(tmp_path / "2.parquet", {"b": [4], "a": [3]})
    assert list(fb.open(tmp_path).tuples()) == [(1, 2), (3, 4)]
    write(tmp_path / "3.parquet", {"a": ["x"], "b": [1]})
    with pytest.raises(fb.ShapeError, match=r"3\.parquet.*text"):
        fb.open(tmp_path)
    cut(tmp_path / "3.parquet", 100)
    with pytest.raises(fb.FormatError, match=r"3\.parquet.*footer"):
        fb.open(tmp_path)
