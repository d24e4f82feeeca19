"""TFRecord, on files from the tfrecord package."""

import gzip
import struct
import zlib

import forebay as fb
import numpy as np
import pytest
from helpers import assert_same, cut, everything, flat, flip_byte, numbers
from tfrecord import TFRecordWriter, example_pb2


def write(path, records):
    """Each record is a dict of (value, kind), a pair of such, or a message."""
    with path.open("wb") as file:
        for record in records:
            if isinstance(record, dict):
                record = TFRecordWriter.serialize_tf_example(record)
            elif isinstance(record, tuple):
                record = TFRecordWriter.serialize_tf_sequence_example(*record)
            length = struct.pack("<Q", len(record))
            file.write(length + TFRecordWriter.masked_crc(length) + record + TFRecordWriter.masked_crc(record))
    return path


def images(count, start=0):
    return [{"image": (flat(i), "byte"), "label": (-i, "int")} for i in range(start, start + count)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_examples(tmp_path, compress, mode):
    writer = TFRecordWriter(str(tmp_path / "train"))
    for i in range(9):
        boxes = {"boxes": ([0.5] * (i % 3), "float"), "names": ([b"a", b"\xff"][: i % 3], "byte")}
        writer.write({**images(1, i)[0], "ids": ([2**62, i], "int"), "raw": (bytes([i, 0] * 2), "byte"), **boxes})
    writer.close()
    (tmp_path / "train").write_bytes(compress((tmp_path / "train").read_bytes()))
    ds = fb.open(tmp_path / "train", mode=mode, dtype={"raw": "uint16"})
    assert [field.shape for field in ds.schema.values()] == [(None,), (2,), (None, None, 3), (), (), (None,)]
    assert everything(ds) == everything(
        {
            "boxes": np.full(i % 3, 0.5, "f4"),
            "ids": np.array([2**62, i]),
            "image": np.full((4, 6, 3), i, "u1"),
            "label": np.int64(-i),
            "names": [b"a", b"\xff"][: i % 3],
            "raw": np.array([i, i], "u2"),
        }
        for i in range(9)
    )


def test_sequences(tmp_path):
    def record(steps):
        lists = {"one": ([[t] for t in range(steps)], "int"), "pairs": ([[t, 1] for t in range(steps)], "float")}
        return {"id": (steps, "int")}, lists | {
            "ragged": ([[1] * t for t in range(steps)], "int"),
            "words": ([[b"w"]] * steps, "byte"),
        }

    sample = fb.open(write(tmp_path / "a.tfrecord", map(record, [2, 3])))[1]
    assert_same(sample["one"], np.arange(3))
    assert_same(sample["pairs"], np.array([[0, 1], [1, 1], [2, 1]], "f4"))
    assert (sample["id"], sample["ragged"], sample["words"]) == (3, [[], [1], [1, 1]], [b"w"] * 3)


def test_features_without_a_value_are_missing(tmp_path):
    unset = example_pb2.Example(
        features={"feature": {"x": {}, "y": {"int64_list": {"value": [1]}}}}
    ).SerializeToString()
    ds = fb.open(write(tmp_path / "a.tfrecord", [{"x": (1.5, "float"), "y": (0, "int")}, unset, {"y": (2, "int")}]))
    assert list(ds.tuples()) == [(1.5, 0), (None, 1), (None, 2)]


def test_a_first_length_that_looks_like_compression(tmp_path):
    sizes = [
        size
        for size in range(0x9C78 - 40, 0x9C78)
        if len(TFRecordWriter.serialize_tf_example({"x": (bytes(size), "byte")})) == 0x9C78
    ]
    assert len(fb.open(write(tmp_path / "a", [{"x": (bytes(sizes[0]), "byte")}]))[0]["x"]) == sizes[0]


def test_large_records_that_indexing_passes_over_are_still_checked(tmp_path):
    records = [{"x": (bytes(40_000), "byte"), "n": ([i] * (1 + (i == 257)), "int")} for i in range(260)]
    records[258]["new"] = (1, "int")
    path = write(tmp_path / "a.tfrecord", records)
    assert fb.open(path)[257]["n"].tolist() == [257, 257]
    with pytest.raises(fb.SampleError, match=r'record 258.*"new"'):
        fb.open(path)[258]
    assert fb.open(path, fields=["n"])[258] == {"n": 258}


def test_shards_without_an_extension(tmp_path):
    paths = [write(tmp_path / f"train-0000{i}-of-00003", images(3, 3 * i)) for i in range(3)]
    (tmp_path / "data.index").write_text("0 10\n")
    assert numbers(fb.open(tmp_path)) == list(range(9))
    flip_byte(paths[1], 0)
    with pytest.raises(fb.FormatError, match=r"00001-of.*record 0.*checksum"):
        fb.open(tmp_path)
    write(paths[1], [{"image": (flat(0), "byte")}])
    with pytest.raises(fb.FormatError, match=r'00001-of.*"label"'):
        fb.open(tmp_path)
    write(paths[1], [{"image": (flat(0), "byte"), "label": (0.5, "float")}])
    with pytest.raises(fb.ShapeError, match=r"00001-of.*float32"):
        fb.open(tmp_path)
    cut(paths[1], 0)
    with pytest.warns(UserWarning, match="no record"):
        fb.open(tmp_path)
    paths[1].unlink()
    with pytest.warns(UserWarning, match="2 of the 3"):
        fb.open(tmp_path)


def test_a_record_that_fails_its_checksum(tmp_path, mode):
    path = write(tmp_path / "a.tfrecord", [{"x": (word, "byte")} for word in (b"one", b"two", b"six")])
    flip_byte(path, b"two")
    ds = fb.open(path, mode=mode)
    assert ds[2] == {"x": b"six"}
    with pytest.raises(fb.SampleError, match=r"a\.tfrecord \(sample 1\): record 1.*checksum"):
        ds[1]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_cut_file(tmp_path, compress):
    path = write(tmp_path / "a.tfrecord", images(1) * 2)
    whole = compress(path.read_bytes())
    for size in set(range(len(whole))) - {len(whole) // 2 if compress is bytes else None}:
        path.write_bytes(whole[:size])
        with pytest.raises(fb.FormatError, match=r"a\.tfrecord.*record"):
            fb.open(path)


def test_records_that_are_no_examples(tmp_path):
    with pytest.raises(fb.FormatError, match="not an Example"):
        fb.open(write(tmp_path / "a.tfrecord", [b"\xff plain text"]))
