import forebay as fb
import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import TESTS, assert_same, cut, everything, photo, run_python

FORMATS = ["zip", "tar", "hdf5", "lmdb", "parquet", "tfrecord", "safetensors"]


def batch(start, count):
    rows = np.arange(start, start + count)
    return {
        "latent": np.float16(rows[:, None, None] + np.arange(8).reshape(2, 4)),
        "label": rows % 3,
        "flag": rows % 2 == 0,
        "caption": [None if row == 6 else f"number {row}" for row in rows],
        "tokens": [np.arange(row % 4) for row in rows],
    }


def samples(*batches):
    return [dict(zip(own, row, strict=True)) for own in batches for row in zip(*own.values(), strict=True)]


def write(path, batches, **options):
    with fb.Writer(path, **options) as out:
        for own in batches:
            out.write(**own)
        assert options.get("overwrite") or not path.exists()
    return fb.open(path)


BATCHES = [batch(0, 1), batch(1, 0), batch(1, 7), batch(8, 3)]


@pytest.mark.parametrize("shard_size", [None, 4, "1KB"])
@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_opens(tmp_path, format, shard_size):
    ds = write(tmp_path / "out", BATCHES, format=format, shard_size=shard_size, classes=list("abc"), verify=True)
    assert (everything(ds), ds.classes) == (everything(samples(*BATCHES)), ["a", "b", "c"])
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_libraries_read_it(tmp_path):
    latents = torch.randn(5, 4, 3, requires_grad=True).to(torch.bfloat16).transpose(1, 2)
    write(tmp_path / "a.safetensors", [{"label": torch.arange(5), "latent": latents, "odd": np.ones(5, "u1")}] * 2)
    stored = safetensors.torch.load_file(tmp_path / "a.safetensors")
    assert torch.equal(stored["latent"][5:], latents) and stored["label"].tolist() == [*range(5)] * 2
    for compression in (None, "gzip"):
        write(tmp_path / "a.h5", BATCHES, compression=compression, overwrite=True)
        with h5py.File(tmp_path / "a.h5") as file:
            assert_same(file["latent"][:], batch(0, 11)["latent"])
            assert file["caption"][10] == b"number 10"


@pytest.mark.parametrize("format", FORMATS)
def test_a_buffer_may_be_used_again_and_shapes_may_turn_out_to_vary(tmp_path, format):
    buffer, expected = np.zeros((2, 3, 4), np.float32), []
    with fb.Writer(tmp_path / "out", format=format, encode="png") as out:
        for number, width in enumerate([4, 4, 2, 4]):
            buffer[:] = number
            out.write(**(own := {"image": np.stack([photo(5, width, number)] * 2), "x": buffer[:, 0, :width]}))
            expected += everything(samples(own))
    assert everything(fb.open(tmp_path / "out")) == expected


@pytest.mark.parametrize("shard_size", [None, 2])
def test_an_exception_leaves_what_was_there(tmp_path, shard_size):
    write(tmp_path / "out.tar", BATCHES[:1])
    with pytest.raises(FileExistsError), fb.Writer(tmp_path / "out.tar"):
        pass
    with pytest.raises(KeyError), fb.Writer(tmp_path / "out.tar", overwrite=True, shard_size=shard_size) as out:
        out.write(**batch(0, 9))
        raise KeyError
    assert ([path.name for path in tmp_path.iterdir()], len(fb.open(tmp_path / "out.tar"))) == (["out.tar"], 1)
    with pytest.raises(ValueError, match="not open"):
        out.write(**batch(0, 1))


def test_shards_of_a_killed_writer_do_not_come_back(tmp_path):
    script = """
        import os, sys, forebay as fb
        with fb.Writer(sys.argv[1], format="zip", shard_size=1) as out:
            out.write(x=range(5))
            os._exit(0)
    """
    run_python(script, tmp_path / "out")
    assert write(tmp_path / "out", [{"x": [7]}], format="zip", shard_size=1).array("x").tolist() == [7]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"x": np.ones((2, 3))}, r"this batch has \[x\]"),
        ({"x": np.ones((2, 3)), "y": [1]}, "2 samples.*has 1"),
        ({"x": np.ones((2, 3), "f4"), "y": [1, 2]}, "float32"),
        ({"x": np.ones((2, 3)), "y": [1, "a"]}, "text"),
        ({"x": np.ones((2, 3)), "y": np.int64(1)}, "one number"),
        ({"x": np.ones((2, 3)), "y": "ab"}, "a batch"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused_whole(tmp_path, fields, cause):
    with fb.Writer(tmp_path / "a.h5") as out:
        out.write(x=np.ones((1, 3)), y=[0])
        with pytest.raises(fb.ForebayError, match=cause):
            out.write(**fields)
        out.write(y=[1], x=np.ones((1, 3)))
    assert fb.open(tmp_path / "a.h5").array("y").tolist() == [0, 1]


def test_nothing_written_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="no sample"):
        write(tmp_path / "a.zip", [])
    assert not list(tmp_path.iterdir())


def test_a_missing_foreign_or_cut_shard_is_noticed(tmp_path):
    for name in "ab":
        write(tmp_path / name, BATCHES, format="tfrecord", shard_size=4)
    shard = tmp_path / "a/part-00002-of-00003.tfrecord"
    shard.unlink()
    with pytest.raises(fb.FormatError, match="missing: 2"):
        fb.open(tmp_path / "a")
    (tmp_path / "b" / shard.name).rename(shard)
    with pytest.raises(fb.FormatError, match="one conversion"):
        fb.open(tmp_path / "a")
    cut(shard, 16 + int.from_bytes(shard.read_bytes()[:8], "little"))
    with pytest.raises(fb.FormatError, match="cut short"):
        fb.open(shard)


@pytest.mark.parametrize("format", ["safetensors", "hdf5", "parquet"])
def test_memory_does_not_grow_with_the_data(tmp_path, format):
    script = """
        import re, sys, numpy as np, forebay as fb
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        latents = np.ones((256, 2048), np.float32)
        before = peak()
        with fb.Writer(sys.argv[1], format=sys.argv[2]) as out:
            for _ in range(150):
                out.write(latent=latents, label=np.arange(256))
        print((peak() - before) // 1024)
    """
    assert int(run_python(script, tmp_path / "out", format)) < 120


def test_shards_of_version_1_still_open():
    ds = fb.open(TESTS / "fixtures" / "written_v1")
    assert (everything(ds), ds.classes) == (everything(samples(*BATCHES)), ["a", "b", "c"])
