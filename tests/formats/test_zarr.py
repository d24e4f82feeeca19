"""Zarr, against its library."""

import forebay as fb
import numcodecs
import numpy as np
import pytest
import zarr
from helpers import flip_byte
from zarr import codecs

VALUES = (np.random.default_rng(0).integers(0, 50, (23, 10, 70)) * 3).astype("i4")
V2 = [
    {"compressors": None, "order": "F"},
    {"compressors": numcodecs.Zlib(), "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    *({"compressors": own} for own in (numcodecs.GZip(), numcodecs.Zstd(), numcodecs.LZ4())),
    *(
        {"compressors": numcodecs.Blosc(name, 5, shuffle)}
        for name in ("lz4", "lz4hc", "zstd", "zlib", "blosclz")
        for shuffle in range(3)
    ),
]
V3 = [
    {},
    {"compressors": None, "serializer": codecs.BytesCodec(endian="big")},
    {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()], "filters": codecs.TransposeCodec(order=(2, 0, 1))},
    {
        "compressors": codecs.BloscCodec(shuffle="bitshuffle"),
        "chunk_key_encoding": {"name": "default", "separator": "."},
    },
    {"shards": (10, 8, 64)},
    {"shards": {"shape": (5, 12, 128), "index_location": "start"}, "compressors": None},
]


@pytest.mark.parametrize("options", [*({"zarr_format": 2} | own for own in V2), *V3], ids=str)
def test_codecs_and_chunks_that_were_never_written(tmp_path, options):
    theirs = zarr.create_array(tmp_path, shape=VALUES.shape, dtype="i4", chunks=(5, 4, 64), fill_value=7, **options)
    theirs[:5], theirs[20:, :4] = VALUES[:5], VALUES[20:, :4]
    np.testing.assert_array_equal(fb.open(tmp_path).array("data"), theirs[:])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "fill"), [("f2", np.nan), ("f8", -np.inf), ("?", True), ("u8", 2**64 - 1), ("c8", 1 + 2j)]
)
def test_types_and_fill_values(tmp_path, version, dtype, fill):
    theirs = zarr.create_array(tmp_path, shape=(6, 3), dtype=dtype, chunks=(2, 2), fill_value=fill, zarr_format=version)
    theirs[:2] = 0
    np.testing.assert_array_equal(fb.open(tmp_path).array("data"), theirs[:], strict=True)


@pytest.mark.parametrize("version", [2, 3])
def test_a_group(tmp_path, version):
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=version)
    group.create_array("x", data=VALUES, chunks=(4, 10, 70))
    group.create_array("label", data=np.arange(23))
    group.create_array("name", shape=(23,), dtype=str, chunks=(5,))[:] = [f"é{i}" for i in range(23)]
    sample = fb.open(tmp_path / "a.zarr")[21]
    assert (sample["x"].tolist(), sample["label"], sample["name"]) == (VALUES[21].tolist(), 21, "é21")


def test_damage_and_unknown_codecs_are_errors(tmp_path):
    zarr.create_array(tmp_path / "a", data=VALUES, chunks=VALUES.shape, compressors=codecs.Crc32cCodec())
    flip_byte(tmp_path / "a/c/0/0/0", 100)
    with pytest.raises(fb.SampleError, match="checksum"):
        fb.open(tmp_path / "a")[0]
    zarr.create_array(tmp_path / "b", data=VALUES, zarr_format=2, filters=numcodecs.Quantize(1, "f4"))
    with pytest.raises(fb.FormatError, match="quantize"):
        fb.open(tmp_path / "b")


def test_real_files(samples):
    for path in sorted((samples / "zarr").glob("*.zarr")):
        inner = {"v3_sharded_group.zarr": "group/array", "v3_consolidated.zarr": "2d.contiguous.i2"}.get(path.name, "")
        ds = fb.open(path / inner)
        assert ds.array(*ds.schema).tolist() == zarr.open_array(path / inner, mode="r")[:].tolist(), path
