"""Arrow's files and Hugging Face's folders, against pyarrow and datasets."""

import io

import datasets
import forebay as fb
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import soundfile
from helpers import cut, encoded, everything, listed, photo, tone

TABLE = pa.table(
    {
        "i": pa.array(range(20), "int16"),
        "gaps": [0.5, None] * 10,
        "flag": [True, False, False, True] * 5,
        "text": pa.array(["é", None, "", "long enough not to be inline"] * 5, pa.large_string()),
        "kind": pa.array(list("abca") * 5).dictionary_encode(),
        "ids": pa.array([list(range(i % 4)) for i in range(20)], pa.list_(pa.int32())),
        "pair": pa.array([[i, -i] for i in range(20)], pa.list_(pa.float32(), 2)),
        "nested": [{"a": i, "b": ["x"] * (i % 3)} for i in range(20)],
        "grid": [[[i, 1], [2, 3]] for i in range(20)],
        "time": pa.array(range(20), pa.timestamp("ms")),
    }
)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_it_is_what_parquet_gives(tmp_path, mode, writer, compression):
    with writer(tmp_path / "a.arrow", TABLE.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        for start, length in [(0, 3), (3, 0), (3, 9), (12, 8)]:
            out.write_table(TABLE.slice(start, length))
    pq.write_table(TABLE, tmp_path / "a.parquet")
    ds = fb.open(tmp_path / "a.arrow", mode=mode)
    assert everything(ds) == everything(fb.open(tmp_path / "a.parquet"))
    assert [own["ids"].tolist() for own in ds] == TABLE["ids"].to_pylist()
    assert fb.DataLoader(ds.select("i")[::-1], 20).peek()["i"].tolist() == list(range(20))[::-1]


def test_a_file_that_was_cut_short(tmp_path):
    pyarrow.feather.write_feather(TABLE, path := tmp_path / "a.feather", chunksize=5)
    cut(path, path.stat().st_size // 2)
    with pytest.raises(fb.FormatError, match=r"a\.feather"):
        fb.open(path)


def test_save_to_disk(tmp_path):
    soundfile.write(sound := io.BytesIO(), tone(0.1, 8000).T, 8000, "FLOAT", format="WAV")
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["z", "a"]),
        "ids": datasets.List(datasets.Value("int32")),
        "grid": datasets.Array2D((2, 3), "float32"),
        "rows": datasets.Array2D((None, 2), "int8"),
    }
    columns = {
        "image": [{"bytes": encoded(photo(4, 5, i)), "path": None} for i in range(7)],
        "label": [1, 0, -1, 1, 0, 0, 1],
        "ids": [[i] * i for i in range(7)],
        "grid": np.arange(42.0).reshape(7, 2, 3).tolist(),
        "rows": [[[i, 1]] * (i + 1) for i in range(7)],
    }
    theirs = datasets.Dataset.from_dict(columns, datasets.Features(features))
    theirs = theirs.add_column("audio", [{"bytes": sound.getvalue(), "path": "a.wav"}] * 7)
    theirs.cast_column("audio", datasets.Audio(decode=False)).save_to_disk(tmp_path, num_shards=3)
    # What map() leaves behind is no part of the dataset.
    (tmp_path / "cache-1.arrow").write_bytes(next(tmp_path.glob("*.arrow")).read_bytes())
    ds = fb.open(tmp_path)
    assert (len(ds), ds.classes, ds.schema["grid"].shape) == (7, ["z", "a"], (2, 3))
    for i, sample in enumerate(ds):
        np.testing.assert_array_equal(sample["image"], photo(4, 5, i))
        np.testing.assert_array_equal(sample["audio"], tone(0.1, 8000))
        assert all(sample[name].tolist() == columns[name][i] for name in ("label", "ids", "grid", "rows"))


def test_splits_are_not_joined_unasked(tmp_path):
    parts = {name: datasets.Dataset.from_dict({"i": own}) for name, own in {"train": [1, 2], "test": [3]}.items()}
    datasets.DatasetDict(parts).save_to_disk(tmp_path)
    with pytest.raises(fb.FormatError, match="train"):
        fb.open(tmp_path)
    assert fb.open(tmp_path / "train").array("i").tolist() == [1, 2]


def test_real_files(samples):
    for path in (own for own in sorted((samples / "arrow").iterdir()) if own.is_file() and own.suffix != ".tsv"):
        table, ds = (
            (pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file)(path).read_all(),
            fb.open(path),
        )
        assert len(ds) == len(table), path
        for name in (own.name for own in table.schema if not pa.types.is_nested(own.type)):
            assert [listed(own[name]) for own in ds.select(name)] == table[name].to_pylist(), (path, name)
    for name in ("hf_trec", "hf_xturing", "hf_pusht"):
        theirs, ds = (
            datasets.load_from_disk(samples / "arrow" / name).with_format(None),
            fb.open(samples / "arrow" / name),
        )
        assert len(ds) == len(theirs)
        for field, value in theirs[-1].items():
            np.testing.assert_array_equal(ds[-1][field], np.asarray(value))
