"""HDF5, against h5py."""

import forebay as fb
import h5py
import numpy as np
import pytest
from forebay import vision
from helpers import assert_same, cut, encoded, flip_byte, photo

X = np.random.default_rng(0).integers(0, 50, (37, 5, 6, 3))
LAYOUTS = [
    {},
    {"chunks": (1, 5, 6, 3)},
    {"chunks": (8, 5, 6, 3)},
    {"chunks": (8, 2, 4, 1)},
    {"chunks": (37, 5, 6, 3), "compression": "gzip"},
    {"chunks": (37, 5, 6, 3)},
    {"chunks": (1, 3, 6, 3), "compression": "gzip", "shuffle": True},
    {"chunks": (10, 5, 4, 3), "compression": "lzf", "shuffle": True, "fletcher32": True},
    {"chunks": (3, 5, 6, 3), "fletcher32": True},
    {"chunks": (3, 5, 6, 3), "shuffle": True},
    {"chunks": (64, 8, 8, 2), "maxshape": (None, 8, 8, 3), "compression": "gzip"},
    {"chunks": (4, 2, 6, 3), "maxshape": (None, None, 6, 3), "compression": "gzip"},
    {"chunks": (4, 2, 6, 3), "maxshape": (37, None, 6, 3)},
    {"chunks": (4, 2, 4, 3), "maxshape": (50, 9, 12, 3), "compression": "gzip"},
]


def write(path, libver="earliest", **datasets):
    with h5py.File(path, "w", libver=libver) as file:
        for name, values in datasets.items():
            file.create_dataset(name, **(values if isinstance(values, dict) else {"data": values}))
    return path


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, libver, mode):
    arrays = {name: X.astype(dtype) for name, dtype in {"a": "u1", "b": ">i2", "c": "<f4", "d": ">f8"}.items()}
    ds = fb.open(
        write(tmp_path / "a.h5", libver, **{name: {"data": x, **layout} for name, x in arrays.items()}), mode=mode
    )
    for name, x in arrays.items():
        assert_same(ds.array(name), x)
        assert_same(ds[36][name], x[36])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("options", [{}, {"maxshape": (None,)}, {"compression": "gzip"}])
def test_indexes_of_many_chunks(tmp_path, libver, options):
    x = np.arange(9001)
    assert_same(fb.open(write(tmp_path / "a.h5", libver, x={"data": x, "chunks": (2,), **options})).array("x"), x)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", ">u4", "u8", "f2", "c8", ">c16", h5py.enum_dtype({"a": 0, "b": 1}, ">i2")]
)
def test_types(tmp_path, dtype):
    x = (X % 2).astype(dtype)
    assert_same(fb.open(write(tmp_path / "a.h5", x=x)).array("x"), x)


def test_numbers_that_only_look_usual_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        odd = h5py.h5t.STD_I16LE.copy()
        odd.set_precision(12)
        h5py.h5d.create(file.id, b"x", odd, h5py.h5s.create_simple((3,)))
        file["refs"] = np.array([file.ref] * 3, h5py.ref_dtype)
    for name in ("x", "refs"):
        with pytest.raises(fb.FormatError, match=f'"{name}" holds .* not read'):
            fb.open(tmp_path / "a.h5", fields=[name])


def test_what_was_never_written_is_the_fill_value(tmp_path, mode):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("none", (9, 4), ">i4", fillvalue=7)
        file.create_dataset("rows", (9, 4), "f4", fillvalue=-1, chunks=(2, 4))[3] = 5
        file.create_dataset("parts", (9, 4), "i2", fillvalue=3, chunks=(2, 3), compression="gzip")[4:7, 3] = 5
        expected = {name: dataset[:] for name, dataset in file.items()}
    for name, values in expected.items():
        assert_same(fb.open(tmp_path / "a.h5", mode=mode).array(name), values)


def test_compact_data_after_a_user_block(tmp_path, mode):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("small", data=X[:, 0, 0], dcpl=settings)
        file.create_dataset("packed", data=X, compression="gzip")
        file["plain"], file["text"] = X, [f"t{i}" for i in range(37)]
    sample = fb.open(tmp_path / "a.mat", mode=mode)[30]
    assert sample["text"] == "t30"
    for name, expected in {"small": X[30, 0, 0], "packed": X[30], "plain": X[30]}.items():
        assert_same(sample[name], expected)


@pytest.mark.parametrize("options", [{}, {"chunks": True, "compression": "gzip"}])
def test_strings_rows_of_varying_length_and_images(tmp_path, options, mode):
    words, rows = ["", "é" * 3000, *map(str, range(298))], [np.arange(i % 5) for i in range(300)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("text", data=words, dtype=h5py.string_dtype(), **options)
        file.create_dataset("fixed", data=np.array([word[:2].encode() for word in words]), **options)
        file.create_dataset("pairs", data=[[word, "x"] for word in words], dtype=h5py.string_dtype(), **options)
        for name, dtype in {"floats": "f4", "octets": "u1", "image": "u1"}.items():
            dataset = file.create_dataset(name, (300,), h5py.vlen_dtype(dtype), **options)
            for i, row in enumerate(rows):
                dataset[i] = np.frombuffer(encoded(photo(3 + i % 40, 40, i)), "u1") if name == "image" else row
    ds = fb.open(tmp_path / "a.h5", mode=mode)
    for i, sample in enumerate(ds):
        assert (sample["text"], sample["fixed"], sample["pairs"]) == (words[i], words[i][:2], [words[i], "x"])
        assert_same(sample["floats"], rows[i].astype("f4"))
        assert_same(sample["octets"], rows[i].astype("u1"))
        assert_same(sample["image"], photo(3 + i % 40, 40, i))
    assert fb.open(tmp_path / "a.h5", decode=False)[1]["image"] == encoded(photo(4, 40, 1))
    assert ds.map(vision.Resize((2, 2)))[0]["image"].shape == (2, 2, 3)


@pytest.mark.parametrize("options", [{}, {"chunks": (2,), "compression": "gzip", "shuffle": True}])
def test_each_part_of_a_compound_is_a_field(tmp_path, options):
    table = np.zeros(5, [("id", ">i4"), ("name", "S4"), ("box", "f4", (2, 2)), ("at", [("x", "u1"), ("y", "f8")])])
    table["id"], table["name"], table["box"], table["at"]["y"] = range(5), b"ab", X[:5, :2, :2, 0], 0.5
    ds = fb.open(write(tmp_path / "a.h5", t={"data": table, **options}))
    assert (list(ds.schema), ds[4]["t/name"]) == (["t/at/x", "t/at/y", "t/box", "t/id", "t/name"], "ab")
    for name, expected in {"t/id": table["id"], "t/box": table["box"], "t/at/y": table["at"]["y"]}.items():
        assert_same(ds.array(name), expected)


def test_groups_links_and_lone_values(tmp_path):
    path = write(tmp_path / "a.h5", **{"train/x": X, "train/y": X[:, 0, 0, 0], "test/x": X[:3], "version": 2})
    with h5py.File(path, "a") as file:
        file["train/up"], file["train/z"] = file["train"], h5py.SoftLink("/train/y")
    with pytest.raises(fb.ShapeError, match=r'test/x \(3, 5, 6, 3\).*fields=\["train/x", "train/y", "train/z"\]'):
        fb.open(path)
    assert list(fb.open(path, root="/train").schema) == ["x", "y", "z"]
    assert_same(fb.open(path, fields={"image": "test/x"}).array("image"), X[:3])
    with pytest.raises(ValueError, match="train"):
        fb.open(path, root="val")
    with h5py.File(path, "a") as file:
        file["test/far"] = h5py.ExternalLink("b.h5", "/x")
    with pytest.warns(UserWarning, match=r"b\.h5"):
        fb.open(path, root="test")


def test_a_virtual_dataset_is_named_and_can_be_left_out(tmp_path):
    path = write(tmp_path / "a.h5", **{"g/y": np.arange(4)})
    with h5py.File(path, "a") as file:
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource(".", "g/y", (4,))
        file.create_virtual_dataset("v", layout)
    with pytest.raises(fb.FormatError, match=r'"v".*virtual.*fields='):
        fb.open(path)
    assert fb.open(path, fields=["g/y"])[3] == {"g/y": 3}


def test_a_mapped_dataset_is_lent_as_a_view(tmp_path):
    ds = fb.open(write(tmp_path / "a.h5", x=X), mode="mmap")
    assert np.shares_memory(ds.array("x"), ds[3]["x"])


def test_shards(tmp_path):
    for number, part in zip([9, 10, 11], np.split(X, [0, 20]), strict=True):
        write(tmp_path / f"part{number}.h5", x=part, y=part[:, 0, 0, 0])
    assert_same(fb.open(tmp_path).array("x"), X)
    write(tmp_path / "part12.h5", x=X)
    with pytest.raises(fb.FormatError, match=r"part12\.h5.*\[x\].*\[x, y\]"):
        fb.open(tmp_path)
    write(tmp_path / "part12.h5", x=X.astype("f4"))
    with pytest.raises(fb.ShapeError, match=r"part12\.h5.*float32"):
        fb.open(tmp_path, fields=["x"])


def test_a_filter_that_is_lacking_is_named(tmp_path):
    path = write(tmp_path / "a.h5", x={"data": X, "scaleoffset": 0}, y=X)
    with pytest.raises(fb.FormatError, match=r'"x".*scale-offset'):
        fb.open(path)
    assert len(fb.open(path, fields=["y"])) == 37


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_chunk_that_fails_its_checksum(tmp_path, options):
    path = write(tmp_path / "a.h5", x={"data": X, "chunks": (10, 5, 6, 3), **options})
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(2)
    flip_byte(path, chunk.byte_offset + chunk.size // 2)
    with pytest.raises(fb.SampleError, match=r'a\.h5 \(sample 20\): row 20 of "x".*checksum'):
        list(fb.open(path))


def test_a_cut_file(tmp_path):
    path = write(tmp_path / "a.h5", x=X)
    for size in (path.stat().st_size - 1, 1000, 50, 4):
        cut(path, size)
        with pytest.raises(fb.FormatError, match=r"a\.h5"):
            fb.open(path)
