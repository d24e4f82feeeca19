"""Megatron's pairs and Mosaic's shards."""

import io
import json

import forebay as fb
import numpy as np
import pytest
from helpers import TESTS, cut, listed, megatron, photo
from PIL import Image

MDS = TESTS / "fixtures/mds"


def row(i):
    """What the fixtures hold. `python tests/formats/test_token_files.py` has Mosaic's library write them."""
    arrays = {"tokens": np.arange(i + 1, dtype="i4"), "any": np.full((2, i + 1), i, "f2"), "fixed": np.full(3, i, "u1")}
    return arrays | {"label": i, "small": np.int8(-i), "text": "é" * i, "meta": {"a": [i]}, "raw": b"\xff" * i}


COLUMNS = {"tokens": "ndarray:int32", "any": "ndarray", "fixed": "ndarray:uint8:3", "label": "int", "small": "int8"}
COLUMNS |= {"text": "str", "meta": "json", "raw": "bytes", "image": "png", "pixels": "pil", "pickled": "pkl"}


@pytest.mark.parametrize("name", ["plain", "zstd", "gz", "br", "bz2", "snappy"])
def test_mds(name, mode):
    ds = fb.open(MDS / name, mode=mode)
    assert len(ds) == 6
    for i, sample in enumerate(ds):
        expected = row(i) | {"image": photo(4, 5, i), "pixels": photo(4, 5, i), "pickled": np.arange(3) * i}
        assert {name: listed(own) for name, own in sample.items()} == {
            name: listed(own) for name, own in expected.items()
        }


def test_a_pickle_in_mds_runs_nothing():
    with pytest.raises(fb.ForebayError, match="StringIO"):
        fb.open(MDS / "code")[0]


def test_real_mds(samples):
    for folder in (own for own in (samples / "mds").iterdir() if own.is_dir()):
        shards = json.loads((folder / "index.json").read_text())["shards"]
        assert len(list(fb.open(folder))) == sum(own["samples"] for own in shards)
    assert fb.open(samples / "mds/id_and_ndarray").array("_id").tolist() == list(range(100))


@pytest.mark.parametrize("opened", ["a.idx", "a.bin", "a", ""])
def test_megatron_gives_documents(tmp_path, mode, opened):
    megatron(tmp_path / "a", [[1, 2], [3], [4, 5, 60000]], [0, 2, 3])
    assert [list(map(listed, own.values())) for own in fb.open(tmp_path / opened, mode=mode)] == [
        [[1, 2, 3]],
        [[4, 5, 60000]],
    ]


def test_tokens_that_were_cut_short(tmp_path):
    cut(megatron(tmp_path / "a", [[1, 2], [3]]).with_suffix(".bin"), 4)
    with pytest.raises(fb.ForebayError, match=r"a\.bin"):
        list(fb.open(tmp_path))


def test_real_megatron(samples):
    for path in (samples / "idx").glob("megatron_*/*.bin"):
        tokens = np.concatenate([own["tokens"] for own in fb.open(path)])
        assert tokens.tobytes() == path.read_bytes()


if __name__ == "__main__":
    from streaming import MDSWriter

    for name in ("plain", "zstd", "gz", "br", "bz2", "snappy"):
        options = {} if name == "plain" else {"compression": name, "size_limit": 2000}
        with MDSWriter(out=str(MDS / name), columns=COLUMNS, **options) as out:
            for i in range(6):
                image = Image.fromarray(photo(4, 5, i))
                out.write(row(i) | {"image": image, "pixels": image, "pickled": np.arange(3) * i})
    with MDSWriter(out=str(MDS / "code"), columns={"x": "pkl"}) as out:
        out.write({"x": io.StringIO()})
