"""What HDF5 files say beside their values: the layout of numbers, the flags of chunks, and links."""

import ctypes

import forebay as fb
import h5py
import numpy as np
import pytest
from h5py import h5t
from helpers import assert_same, listed

VALUES = np.array([[1.0, -2.5, 3.0], [0.5, 96.0, -7.0]], "float32")


def floats(sign, exponent, size, bias):
    kind = h5t.IEEE_F32LE.copy()
    kind.set_fields(sign, sign - exponent, exponent, 0, sign - exponent)
    kind.set_ebias(bias)
    kind.set_precision(sign + 1)
    kind.set_size(size)
    return kind


def nested(kind):
    compound = h5t.create(h5t.COMPOUND, 3 * kind.get_size() + 1)
    compound.insert(b"v", 1, h5t.array_create(kind, (3,)))
    return compound


def write(path, kind, libver):
    rows = np.zeros(2, [("pad", "u1"), ("v", "f4", 3)])
    rows["v"] = VALUES
    with h5py.File(path, "w", libver=libver) as file:
        dataset = h5py.h5d.create(file.id, b"x", nested(kind), h5py.h5s.create_simple((2,)))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, rows, nested(h5t.IEEE_F32LE))
        file["y"] = [0, 1]
    return path


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_bfloat16_deep_within_a_type(tmp_path, libver):
    found = fb.open(write(tmp_path / "a.h5", floats(15, 8, 2, 127), libver)).array("x/v")
    assert (found.dtype.name, found.astype("f4").tolist()) == ("bfloat16", VALUES.tolist())


def shifted():
    kind = h5t.STD_I32LE.copy()
    kind.set_precision(24)
    kind.set_offset(8)
    return kind


@pytest.mark.parametrize("kind", [floats(31, 8, 4, 100), floats(31, 10, 4, 511), floats(23, 8, 4, 127), shifted()])
def test_other_numbers_are_refused_by_name(tmp_path, kind):
    path = write(tmp_path / "a.h5", kind, "earliest")
    with pytest.raises(fb.FormatError, match=r"x/v.*unusual"):
        fb.open(path)
    assert len(fb.open(path, fields=["y"])) == 2


def test_complex_numbers(tmp_path):
    values = np.array([1 + 2j, 3 - 4j])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["big"] = values.astype(">c8")
        file["turned"] = np.array([(1, 2), (3, -4)], {"names": ["r", "i"], "formats": ["f4"] * 2, "offsets": [4, 0]})
    ds = fb.open(tmp_path / "a.h5")
    assert_same(ds.array("big"), values.astype("c8"))
    assert (ds.array("turned/r").tolist(), ds.array("turned/i").tolist()) == ([1, 3], [2, -4])


@pytest.mark.skipif(not hasattr(h5t, "COMPLEX_IEEE_F32LE"), reason="this HDF5 has no complex type")
def test_the_complex_type_of_hdf5_2_is_refused_by_name(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        h5py.h5d.create(file.id, b"z", h5t.COMPLEX_IEEE_F32LE, h5py.h5s.create_simple((2,)))
        file["y"] = [0, 1]
    with pytest.raises(fb.FormatError, match=r'"z".*complex'):
        fb.open(tmp_path / "a.h5")
    assert len(fb.open(tmp_path / "a.h5", fields=["y"])) == 2


def test_shards_must_name_the_numbers_of_an_enumeration_alike(tmp_path):
    for number, names in enumerate([{"ill": 0, "well": 1}, {"well": 1, "ill": 0}, {"well": 0, "ill": 1}]):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["state"] = np.array([0, 1], h5py.enum_dtype(names))
    assert len(fb.open(tmp_path / "{0..1}.h5")) == 4
    with pytest.raises(fb.ShapeError, match="well=0"):
        fb.open(tmp_path)


@pytest.mark.parametrize("chunks", [(4, 5), (5, 3), (3, 2), (10, 5)])
@pytest.mark.parametrize("filters", [["set_shuffle"], ["set_shuffle", "set_deflate", "set_fletcher32"]])
def test_unfiltered_edge_chunks(tmp_path, chunks, filters):
    values, settings = np.arange(50, dtype="i4").reshape(10, 5) * 999, h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk(chunks)
    for name in filters:
        getattr(settings, name)()
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(settings.id), 2) == 0
    with h5py.File(tmp_path / "a.h5", "w", libver="latest", userblock_size=512) as file:
        h5py.h5d.create(file.id, b"x", h5t.STD_I32LE, h5py.h5s.create_simple(values.shape), settings)
        file["x"][...] = values
    assert_same(fb.open(tmp_path / "a.h5").array("x"), values)


@pytest.mark.parametrize(("libver", "others"), [("earliest", 0), ("earliest", 40), ("latest", 0), ("latest", 40)])
def test_links(tmp_path, libver, others):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", libver=libver) as file:
        file.update({f"g/other{i}": [0, 0] for i in range(others)} | {"x": [0, 1], "g/x": [4, 5]})
        links = {"g/near": "./x", "g/far": "/x", "g/chain": "near", "g/up": "/", "alias": "g/.", "g/dead": "y"}
        file.update({name: h5py.SoftLink(target) for name, target in links.items()})
        file["out"], file["via"] = h5py.ExternalLink("b.h5", "/"), h5py.SoftLink("out/y")
    with pytest.warns(UserWarning) as told:
        sample = {name: listed(value) for name, value in fb.open(path)[1].items() if "other" not in name}
    inner = {"x": 5, "near": 5, "far": 1, "chain": 5}
    assert sample == {"x": 1} | {f"{group}/{name}": inner[name] for group in ("g", "alias") for name in inner}
    assert all(name in " ".join(str(own.message) for own in told) for name in ("g/dead", "out", "via"))
    for options in ({"fields": ["via"]}, {"fields": ["out/y"]}, {"root": "out"}):
        with pytest.raises(fb.FormatError, match=r"link to b\.h5"):
            fb.open(path, **options)


def test_links_that_multiply_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["40/x"] = [1]
        file.update({f"{level}/{name}": h5py.SoftLink(f"/{level + 1}") for level in range(40) for name in "ab"})
    with pytest.raises(fb.LimitError, match="links"):
        fb.open(tmp_path / "a.h5")
