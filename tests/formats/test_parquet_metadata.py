"""What Parquet files say beside their values: levels, units, the notes of Arrow and pandas, and Delta's log."""

import json
from datetime import date, datetime, time, timedelta

import fastparquet
import forebay as fb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from helpers import assert_same, listed, pack


def column(ds, name="v"):
    return [listed(sample[name]) for sample in ds]


def shards(folder, *columns, **options):
    for number, values in enumerate(columns):
        pq.write_table(pa.table({"v": values}), folder / f"{number}.parquet", **options)
    return folder


@pytest.mark.parametrize("dtype", ["Int32", "Int64", "float32", "float64", "object"])
@pytest.mark.parametrize("nulls", [[], [0], [17], [3, 4]])
def test_padded_pages(tmp_path, dtype, nulls):
    values = [None if i in nulls else str(i) if dtype == "object" else i for i in range(20)]
    fastparquet.write(str(tmp_path / "a.parquet"), pd.DataFrame({"v": pd.Series(values, dtype=dtype)}))
    assert column(fb.open(tmp_path / "a.parquet")) == values


@pytest.mark.parametrize(
    ("value", "kinds", "number"),
    [
        (datetime(1970, 1, 2), [pa.timestamp(unit) for unit in ("s", "ns", "us")], 86_400 * 10**9),
        (timedelta(seconds=3), [pa.duration(unit) for unit in ("s", "us", "ms")], 3 * 10**6),
        (time(0, 0, 2), [pa.time32("ms"), pa.time64("us")], 2 * 10**6),
        ([timedelta(seconds=3)], [pa.list_(pa.duration(unit)) for unit in ("ms", "s")], [3000]),
    ],
)
def test_times_of_all_shards_take_the_finest_unit(tmp_path, value, kinds, number):
    folder = shards(tmp_path, *(pa.array([value, None], kind) for kind in kinds), compression="none")
    assert column(fb.open(folder)) == [number, None] * len(kinds)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("ms", "UTC")), "time zone"),
        (pa.array([date(2020, 1, 1)]), pa.array([1], pa.int32()), "dates"),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.duration("ms")), "durations"),
    ],
)
def test_shards_whose_numbers_mean_different_things_are_refused(tmp_path, first, second, cause):
    with pytest.raises(fb.ShapeError, match=cause):
        fb.open(shards(tmp_path, first, second))


def test_a_time_beyond_its_unit_is_an_error(tmp_path):
    late = pa.array([datetime(9999, 1, 1)], pa.timestamp("ms"))
    with pytest.raises(fb.SampleError, match="does not fit"):
        fb.open(shards(tmp_path, late, pa.array([1], pa.timestamp("ns"))))[0]
    with pytest.raises(fb.SampleError, match="does not fit"):
        fb.open(shards(tmp_path, late, late, use_deprecated_int96_timestamps=True))[0]


def test_class_names_within_lists_and_structs_must_agree(tmp_path):
    for number, names in enumerate([["a", "b"], ["b", "c"]]):
        classes = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": names}}
        note = {"huggingface": json.dumps({"info": {"features": {"objects": {"kind": classes}}}})}
        pq.write_table(pa.table({"objects": [{"kind": [0]}]}, metadata=note), tmp_path / f"{number}.parquet")
    with pytest.raises(fb.ShapeError, match=r"objects/kind.*classes"):
        fb.open(tmp_path)


@pytest.mark.parametrize(
    "parts",
    [
        [[None], ["a", None]],
        [[[1.5, 2.5]], [None], [[]]],
        [[[]], [["a"]]],
        [pa.array([None], pa.float64()), ["a"]],
        [[None], [b"\xff"]],
    ],
)
def test_a_shard_without_a_value_takes_the_type_of_the_others(tmp_path, parts):
    expected = [value for part in parts for value in pa.array(part).to_pylist()]
    assert column(fb.open(shards(tmp_path, *parts))) == expected


def test_a_shard_without_a_struct_takes_its_parts(tmp_path):
    assert list(fb.open(shards(tmp_path, [None], [{"a": "x", "b": 2}])).tuples()) == [(None, None), ("x", 2)]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 0, 1)])
def test_fixed_shape_tensors(tmp_path, axes):
    stored = np.arange(48, dtype="int16").reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int16(), (2, 3, 4), permutation=axes)
    tensors = pa.ExtensionArray.from_storage(kind, pa.array(stored.reshape(2, -1).tolist(), kind.storage_type))
    ds, expected = fb.open(shards(tmp_path, tensors)), np.stack([own.transpose(axes) for own in stored])
    assert ds.schema["v"].shape == expected.shape[1:]
    assert_same(next(iter(fb.DataLoader(ds, 2)))["v"], expected)


def test_booleans_of_eight_bits(tmp_path):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, -3], pa.int8()))
    ds = fb.open(shards(tmp_path, flags, compression="none", use_dictionary=False))
    assert ds.array("v").view("u1").tolist() == [0, 1, 1]


def test_the_index_of_pandas(tmp_path):
    frame, path = pd.DataFrame({"v": [5, 6, 7]}), tmp_path / "a.parquet"
    frame.iloc[[2, 0, 1]].to_parquet(path)
    assert list(fb.open(path).schema) == ["v"]
    assert column(fb.open(path, fields={"row": "__index_level_0__"}), "row") == [2, 0, 1]
    frame.set_axis(pd.RangeIndex(9, 0, -3, name="subject")).to_parquet(path)
    assert column(fb.open(path), "subject") == [9, 6, 3]


def test_files_with_a_leading_underscore_are_left_out_with_a_warning(tmp_path):
    for name in ("_old", "_day=1"):
        (tmp_path / name).mkdir()
        shards(tmp_path / name, [len(name)])
    with pytest.warns(UserWarning, match="_old"):
        assert column(fb.open(tmp_path)) == [6]
    assert column(fb.open(tmp_path / "_old")) == [4]


@pytest.fixture
def table(tmp_path):
    write_deltalake(tmp_path, pa.table({"v": [0, 1, 2], "site": ["a b", "a b", "c%"]}), partition_by="site")
    write_deltalake(tmp_path, pa.table({"v": [3], "site": ["c%"]}), mode="append")
    DeltaTable(tmp_path).delete("v = 1")
    return tmp_path


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_delta_table_gives_its_present_rows(table, checkpoint):
    if checkpoint:
        DeltaTable(table).create_checkpoint()
        for commit in sorted(table.glob("_delta_log/*.json"))[:-1]:
            commit.unlink()
    DeltaTable(table).update({"v": "9"}, predicate="v = 3")
    assert sorted(fb.open(table).tuples()) == [(0, "a b"), (2, "c%"), (9, "c%")]
    assert sorted(column(fb.open(table / "*/*.parquet"))) == [0, 2, 9]
    assert column(fb.open(next(table.glob("site=a*")))) == [0]


@pytest.mark.parametrize(
    ("version", "action", "cause"),
    [
        (3, {"add": {"path": "x=1/a.parquet", "deletionVector": {"storageType": "u"}}}, "deletion vectors"),
        (3, {"add": {"path": "site=d/a.parquet"}}, "not there"),
        (3, {"add": {"path": "s3://bucket/a.parquet"}}, "another table"),
        (3, {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        (3, {"protocol": {"readerFeatures": ["variantShredding"]}}, "variantShredding"),
        (4, {}, "lacks version 3"),
    ],
)
def test_what_is_not_read_of_a_delta_table_is_named(table, version, action, cause):
    (table / f"_delta_log/{version:020}.json").write_text(json.dumps(action))
    with pytest.raises(fb.FormatError, match=cause):
        fb.open(table)


@pytest.mark.parametrize(("log", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a.commit", "Hudi")])
def test_other_table_formats_are_refused_by_name(tmp_path, log, name):
    (pack(tmp_path, {log: b"{}"}) / "data").mkdir()
    shards(tmp_path / "data", [1])
    with pytest.raises(fb.FormatError, match=name):
        fb.open(tmp_path)
    assert column(fb.open([tmp_path / "data/0.parquet"])) == [1]
