"""Every tensor format, in every mode, against the library that wrote the file."""

import os
import pickle
import zipfile

import forebay as fb
import forebay.torch
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from helpers import assert_same


def write(path, kind, array):
    """Writes one array, and returns the options that open it and the name of its field."""
    with open(path, "wb") as file:
        match kind:
            case "npy":
                np.save(file, array)
            case "npz":
                np.savez(file, x=array)
            case "npz-deflated":
                np.savez_compressed(file, x=array)
            case "pt" | "pt-legacy":
                torch.save(torch.from_numpy(array.copy()), file, _use_new_zipfile_serialization=kind == "pt")
            case "safetensors":
                file.write(safetensors.numpy.save({"x": array}))
            case "bin":
                array.tofile(file)
    return "x" if kind.startswith(("npz", "safe")) else "data"


@pytest.fixture(params=["npy", "npz", "npz-deflated", "pt", "pt-legacy", "safetensors", "bin"])
def kind(request):
    return request.param


def named(stem, kind):
    return stem.with_suffix("." + kind.split("-")[0])


def described(kind, dtype, shape):
    return {"dtype": dtype, "shape": shape} if kind == "bin" else {}


def values(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("rows", [7, 5000])
def test_one_file_gives_its_rows(tmp_path, kind, mode, rows):
    array, path = values((rows, 3, 5)), named(tmp_path / "a", kind)
    field = write(path, kind, array)
    ds = fb.open(path, mode=mode, **described(kind, "float32", (3, 5)))
    assert ds.schema == {field: ("array", np.float32, (3, 5))}
    assert_same(ds[-1][field], array[-1])
    assert_same(ds.array(field), array)
    for batch in fb.DataLoader(ds.with_index(), 999, shuffle=True):
        assert_same(batch[field], array[batch["index"]])
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("shape", [(2, 3), (300, 300), (1200, 2000)], ids=["small", "medium", "split over threads"])
def test_a_folder_gives_a_sample_a_file_in_natural_order(tmp_path, kind, mode, shape):
    arrays = values((3, *shape))
    for name, array in zip(["2", "10", "11"], arrays, strict=True):
        field = write(named(tmp_path / name, kind), kind, array)
    ds = fb.open(tmp_path, mode=mode, **described(kind, "float32", shape))
    assert ds.schema[field].shape == shape
    assert_same(ds[1][field], arrays[1])
    assert_same(fb.DataLoader(ds, 3, num_workers=3).peek()[field], arrays)


@pytest.mark.parametrize("odd", [values((3, 2)), values((2, 3), "int32"), values((2, 4)), values((1, 3))], ids=repr)
def test_a_file_that_opening_did_not_look_at_is_read_by_its_own_header(tmp_path, kind, odd):
    if kind == "bin" and odd.size == 6:
        pytest.skip("it has no header")
    for i in range(200):
        field = write(named(tmp_path / str(i), kind), kind, odd if i == 1 else values((2, 3)))
    ds = fb.open(tmp_path, **described(kind, "float32", (2, 3)))
    assert ds.schema[field].shape == (2, 3)
    with pytest.raises(fb.ForebayError, match="sample 1"):
        fb.DataLoader(ds, 4).peek()
    if kind != "bin":
        assert_same(fb.DataLoader(ds[1:2]).peek()[field][0], odd)


def test_shards_give_rows_one_after_another(tmp_path, kind, mode):
    array = values((30, 4))
    for number, part in zip([8, 9, 10], np.split(array, [5, 22]), strict=True):
        field = write(named(tmp_path / f"part{number}", kind), kind, part)
    suffix = named(tmp_path / "a", kind).suffix
    for source in [tmp_path, f"{tmp_path}/part*", f"{tmp_path}/part{{8..10}}{suffix}"]:
        assert_same(fb.open(source, rows=True, mode=mode, **described(kind, "float32", 4)).array(field), array)


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"])
def test_every_common_type_is_kept(tmp_path, kind, dtype):
    array, path = values((4, 3), dtype), named(tmp_path / "a", kind)
    if kind == "pt-legacy" and dtype in ("u2", "u4", "u8"):
        pytest.skip("PyTorch cannot read these back itself")
    field = write(path, kind, array)
    assert_same(fb.open(path, **described(kind, dtype, 3)).array(field), array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_reach_numpy_and_torch(tmp_path, name):
    tensor = torch.arange(12.0).reshape(4, 3).to(getattr(torch, name))
    torch.save({"x": tensor}, tmp_path / "a.pt")
    safetensors.torch.save_file({"x": tensor}, tmp_path / "a.safetensors")
    tensor.view(torch.uint8).numpy().tofile(tmp_path / "a.bin")
    raw = fb.open(tmp_path / "a.bin", dtype=tensor.dtype, shape=3, fields={"x": "data"})
    for ds in [fb.open(tmp_path / "a.pt"), fb.open(tmp_path / "a.safetensors"), raw, fb.from_arrays(x=tensor)]:
        assert ds[1]["x"].dtype == getattr(ml_dtypes, name)
        assert ds[1]["x"].astype(float).tolist() == [3, 4, 5]
        batch = forebay.torch.DataLoader(ds, 4).peek()["x"]
        assert batch.dtype == tensor.dtype and torch.equal(batch.float(), tensor.float())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", ">c16", "<c16", "longdouble", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_npy_versions_orders_and_byte_orders(tmp_path, mode, version, dtype, order):
    array = np.asarray(values((5, 3, 4), dtype) * (1 + 2j if "c" in dtype else 1), dtype, order=order)
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(fb.open(tmp_path / "a.npy", mode=mode).array("data"), array)
    assert_same(fb.open(tmp_path, mode=mode)[0]["data"], array)


def test_rows_of_a_tall_fortran_array_are_read_element_by_element(tmp_path, mode):
    array = np.asfortranarray(values((20_000, 2, 3)))
    np.save(tmp_path / "a.npy", array)
    assert_same(fb.open(tmp_path / "a.npy", mode=mode)[::997].array("data"), array[::997])


def test_structured_arrays_and_strings_become_fields(tmp_path, mode):
    table = np.zeros(3, np.dtype([("n", "u1"), ("x", ">f8", (2,)), ("name", "U5"), ("tag", "S3")], align=True))
    table["n"], table["x"], table["name"], table["tag"] = (
        [1, 2, 3],
        values((3, 2)),
        ["a", "héé", ""],
        [b"x", b"yz", b""],
    )
    np.save(tmp_path / "a.npy", table)
    batch = fb.DataLoader(fb.open(tmp_path / "a.npy", mode=mode), 3).peek()
    assert (batch["n"].tolist(), batch["name"], batch["tag"]) == ([1, 2, 3], ["a", "héé", ""], [b"x", b"yz", b""])
    assert_same(batch["x"], table["x"])


def test_bfloat16_that_numpy_saved_without_its_type_needs_dtype(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 2), ml_dtypes.bfloat16))
    with pytest.raises(fb.FormatError, match='dtype="bfloat16"'):
        fb.open(tmp_path / "a.npy")
    assert fb.open(tmp_path / "a.npy", dtype="bfloat16")[0]["data"].astype(float).tolist() == [1, 1]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 2, 0)])
def test_empty_arrays(tmp_path, mode, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape, "f4"))
    assert fb.open(tmp_path / "a.npy", mode=mode).array("data").shape == shape


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pt_views_share_storage_and_nest(tmp_path, mode, zipped, protocol):
    base = torch.arange(240.0).reshape(6, 8, 5)
    views = {"t": base.permute(1, 2, 0)[1:7], "s": base[:, 2::3, 1], "e": base[0, :1].expand(6, 5)}
    saved = {"a": views, "p": torch.nn.Parameter(base), "n": np.arange(6, dtype=">i2"), "epoch": 3, "l": list("abcdef")}
    torch.save(saved, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    ds = fb.open(tmp_path / "a.pt", mode=mode)
    assert list(ds.schema) == ["a/t", "a/s", "a/e", "p", "n", "l"]
    for name, view in views.items():
        assert_same(ds.array(f"a/{name}"), view.numpy())
    assert (ds[4]["n"], ds[4]["l"]) == (4, "e")
    assert list(fb.open(tmp_path / "a.pt", root="a").schema) == ["t", "s", "e"]


def test_pt_samples_keep_their_python_values(tmp_path):
    for i in range(3):
        sample = {"x": torch.full((i + 1, 2), i), "label": -i, "w": i / 2, "caption": "é" * i, "tags": ["a", "bc"]}
        torch.save({**sample, "raw": b"\x00\xff\x00", "maybe": i or None, "np": np.float32(i)}, tmp_path / f"{i}.pt")
    ds = fb.open(tmp_path)
    assert ds.schema["x"].shape == (None, 2)
    sample = ds[2]
    assert [sample[name] for name in ("label", "w", "caption", "tags", "np")] == [-2, 1.0, "éé", ["a", "bc"], 2]
    assert (sample["raw"], ds[0]["maybe"], ds[1]["maybe"]) == (b"\x00\xff\x00", None, 1)


def test_a_conjugated_view_is_refused_rather_than_misread(tmp_path):
    torch.save(torch.tensor([1 + 2j]).conj(), tmp_path / "a.pt")
    with pytest.raises(fb.FormatError, match="resolve_conj"):
        fb.open(tmp_path / "a.pt")


def test_content_counts_for_more_than_the_name(tmp_path, kind):
    if kind == "bin":
        pytest.skip("it has no content to go by")
    for name in ["a.bin", "a.npy", "a.pt", "a"]:
        field = write(tmp_path / name, kind, values((2, 3)))
        ds = fb.open(tmp_path / name)
        assert_same(ds.array(field), values((2, 3)))


def test_views_are_read_only_and_outlive_the_dataset(tmp_path):
    np.save(tmp_path / "a.npy", values((4, 3)))
    for mode in ("mmap", "eager"):
        ds = fb.open(tmp_path / "a.npy", mode=mode)
        row, whole = ds[2]["data"], ds[1:].array("data")
        assert np.shares_memory(row, whole) and not row.flags.writeable
        with pytest.raises(ValueError):
            row.flags.writeable = True
        assert fb.DataLoader(ds, collate={"data": "list"}).peek()["data"][0].flags.writeable
        del ds, whole
        assert_same(row, values((4, 3))[2])
    assert fb.open(tmp_path / "a.npy", mode="lazy")[0]["data"].flags.writeable


def test_lengths_that_disagree_are_listed_with_the_fields_to_pass(tmp_path):
    np.savez(tmp_path / "a.npz", x=values((5, 9)), y=np.arange(5), names=np.array(["a", "b"]))
    with pytest.raises(fb.ShapeError, match=r'names \(2,\).*fields=\["x", "y"\]'):
        fb.open(tmp_path / "a.npz")
    assert list(fb.open(tmp_path / "a.npz", fields={"label": "y", "x": "x"})[0]) == ["label", "x"]
    assert fb.open(tmp_path / "a.npz", rows=False)[0]["names"] == ["a", "b"]
    with pytest.raises(KeyError, match=r'no field "z".*"names"'):
        fb.open(tmp_path / "a.npz", fields=["x", "z"])


def test_shards_that_disagree_name_the_shard(tmp_path):
    np.save(tmp_path / "0.npy", values((2, 3)))
    np.save(tmp_path / "1.npy", values((2, 3), "float64"))
    with pytest.raises(fb.ShapeError, match=r"1\.npy.*float64.*float32"):
        fb.open(tmp_path, rows=True)


def test_headerless_files_need_a_description_that_fits(tmp_path):
    values(12).tofile(tmp_path / "a.bin")
    with pytest.raises(fb.FormatError, match="dtype="):
        fb.open(tmp_path / "a.bin")
    with pytest.raises(fb.FormatError, match="48 bytes"):
        fb.open(tmp_path / "a.bin", dtype="float32", shape=5)
    assert len(fb.open(tmp_path / "a.bin", dtype="float32", shape=(-1, 3))) == 4
    values(6).tofile(tmp_path / "b.bin")
    assert fb.open(tmp_path, dtype="float32", shape=(3, -1)).schema["data"].shape == (3, None)
    with pytest.raises(fb.SampleError, match=r"a\.bin.*exactly 24"):
        fb.open(tmp_path, dtype="float32", shape=6)[0]


def test_a_cut_file_is_an_error_that_names_it(tmp_path, kind, mode):
    options = {"mode": mode, **described(kind, "float32", (50, 7))}
    for name in "abc":
        write(named(tmp_path / name, kind), kind, values((50, 7)))
    path = named(tmp_path / "a", kind)
    for size in [path.stat().st_size - 1, 700, 40, 5, 0]:
        os.truncate(path, size)
        with pytest.raises(fb.FormatError, match=path.name):
            fb.open(path, **options)
        ds = fb.open(tmp_path, **options)
        with pytest.raises(fb.SampleError) as raised:
            ds[0]
        assert (raised.value.path, raised.value.index) == (str(path), 0)
        assert len(ds[1]) == 1


def test_a_failed_checksum_is_noticed(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.full((3, 8), 77, np.uint8))
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(b"M" * 24, b"N" * 24))
    with pytest.raises(fb.FormatError, match="checksum"):
        fb.open(tmp_path / "a.npz")


def test_no_pickle_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", bad=np.array([Trap()]), good=np.zeros(1))
    torch.save({"x": torch.zeros(1), "y": Trap()}, tmp_path / "a.pt")
    torch.save(Trap(), tmp_path / "b.pt", _use_new_zipfile_serialization=False)
    for name, cause in [("a.npy", "object array"), ("a.npz", "object array"), ("a.pt", "mkdir"), ("b.pt", "mkdir")]:
        with pytest.raises(fb.FormatError, match=cause):
            fb.open(tmp_path / name)
    assert len(fb.open(tmp_path / "a.npz", fields=["good"])) == 1
    assert not (tmp_path / "ran").exists()


def test_a_pickle_that_holds_or_repeats_itself_is_refused(tmp_path):
    loop, bomb = {}, [None, 1]
    loop["self"] = loop
    for _ in range(50):
        bomb = [bomb, bomb]
    for thing in (loop, bomb):
        with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
            archive.writestr("a/data.pkl", pickle.dumps(thing, 2))
        with pytest.raises(fb.LimitError):
            fb.open(tmp_path / "a.pt")


def test_runs_of_small_files_are_read_as_each_is_now(tmp_path):
    """From the second batch on, a run of files is read in one call."""
    rows = np.random.default_rng(0).integers(0, 1000, (600, 4, 8), np.int16)
    for number, row in enumerate(rows):
        np.save(tmp_path / f"{number}.npy", row)
    loader = fb.DataLoader(fb.open(tmp_path).with_index(), 100, shuffle=True, num_workers=2)

    def check():
        for batch in loader:
            np.testing.assert_array_equal(batch["data"], rows[batch["index"]])

    for _ in range(20):
        check()
    np.save(tmp_path / "7.npy", rows[7].astype(">i2"))
    np.save(tmp_path / "301.npy", np.asfortranarray(rows[301]))
    check()
    (tmp_path / "500.npy").write_bytes((tmp_path / "500.npy").read_bytes()[:-1])
    with pytest.raises(fb.SampleError, match=r"500\.npy"):
        for _ in range(2):
            check()
