"""`convert`, with each output read by its format's own library."""

import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import forebay as fb
import h5py
import lmdb
import ml_dtypes
import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import tfrecord
import webdataset
from forebay import vision
from helpers import TESTS, assert_close, assert_same, cut, everything, photo, run_python, save
from PIL import Image

FORMATS = ["zip", "tar", "h5", "lmdb", "parquet", "tfrecord", "safetensors"]
COMPRESSED = [
    *[("zip", name) for name in ("deflate", "lzma", "zstd")],
    ("tar", "gzip"),
    *[("h5", name) for name in ("gzip", "lzf")],
    *[("parquet", name) for name in ("snappy", "zstd", "gzip", "lz4", "brotli")],
    *[("tfrecord", name) for name in ("gzip", "zlib")],
]
PIXELS = np.stack([photo(20, 24, i) for i in range(23)])
LABELS = [i // 8 for i in range(23)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for i, pixels in enumerate(PIXELS):
        save(folder / "abc"[LABELS[i]] / f"{i:02}.png", pixels)
    return folder


@pytest.fixture(params=FORMATS)
def out(request, tmp_path):
    return tmp_path / f"out.{request.param}"


def by_its_library(path, compression=None):
    """The cells of `image`, and the labels."""
    match path.suffix:
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                assert archive.testzip() is None
                cells = [archive.read(name) for name in archive.namelist()[:-1]]
            return cells[::2], list(map(int, cells[1::2]))
        case ".tar":
            samples = list(webdataset.WebDataset(str(path), shardshuffle=False))
            return [s.get("png") or s["image.npy"] for s in samples], [int(s["cls"]) for s in samples]
        case ".h5":
            with h5py.File(path) as file:
                assert file["label"].compression == compression
                return list(file["image"]), file["label"][:].tolist()
        case ".lmdb":
            with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as entries:
                numbers = range(1, int(entries.get(b"num-samples")) + 1)
                return [entries.get(b"image-%09d" % i) for i in numbers], [
                    int(entries.get(b"label-%09d" % i)) for i in numbers
                ]
        case ".parquet":
            table = pq.read_table(path).to_pydict()
            return [cell["bytes"] if isinstance(cell, dict) else cell for cell in table["image"]], table["label"]
        case ".tfrecord":
            records = list(tfrecord.tfrecord_loader(str(path), None, compression_type=compression))
            return [record["image"] for record in records], [int(record["label"][0]) for record in records]
    tensors = safetensors.numpy.load_file(path)
    cells = (
        np.split(tensors["image"], tensors["image.offsets"][1:-1]) if "image.offsets" in tensors else tensors["image"]
    )
    return list(cells), tensors["label"].tolist()


def pixels_of(cell):
    cell = bytes(cell)
    if cell.startswith(b"\x89PNG"):
        return np.asarray(Image.open(io.BytesIO(cell)))
    return np.load(io.BytesIO(cell)) if cell.startswith(b"\x93NUMPY") else np.frombuffer(cell, "u1").reshape(20, 24, 3)


def epoch(ds, **options):
    steps = vision.RandomResizedCrop(9), vision.RandomHorizontalFlip(), vision.ColorJitter(0.3), vision.ToTensor()
    return everything(fb.DataLoader(ds.map(*steps), 5, shuffle=True, seed=3, **options))


@pytest.mark.parametrize("encode", ["keep", "raw", "png"])
@pytest.mark.parametrize(("extension", "compression"), [(extension, None) for extension in FORMATS] + COMPRESSED)
def test_every_output_is_standard_and_gives_the_same_epoch(images, tmp_path, extension, compression, encode):
    out = tmp_path / f"out.{extension}"
    fb.convert(images, out, encode=encode, compression=compression)
    assert list(tmp_path.iterdir()) == [out]
    for mode, threads in [("lazy", 3), ("mmap", 0), ("eager", 1)]:
        ds = fb.open(out, mode=mode)
        assert (ds.classes, ds.schema["image"].kind) == (["a", "b", "c"], "image")
        assert epoch(ds, num_workers=threads) == epoch(fb.open(images))
    if compression == "zlib" or ((extension, compression) == ("zip", "zstd") and sys.version_info < (3, 14)):
        return  # their libraries lack these
    cells, labels = by_its_library(out, compression)
    assert_same(np.stack(list(map(pixels_of, cells))), PIXELS)
    assert labels == LABELS
    if encode == "keep":
        assert bytes(cells[9]) == (images / "b/09.png").read_bytes() == fb.open(out, decode=False)[9]["image"]


def awkward(sample):
    i = int(sample["i"])
    return {
        **{
            name: np.array(-i).astype(name)[()]
            for name in ("bool", "int8", "uint16", "uint64", "float16", "float32", "float64")
        },
        "half": np.full((2, 3), i, ml_dtypes.bfloat16),
        "complex": np.array([i + 1j], "c8"),
        "a/b": np.arange(i % 4, dtype="i2"),
        "A.b": "é\0" * (i % 3),
        "a_b": bytes(i % 3),
        "empty": np.zeros((0, 2)),
        "late": np.zeros((1 + (i == 97), 2), "u1"),
        "label": None if i == 50 else np.int32(i),
        "rare": "x" if i % 9 == 0 else None,
        "rare.missing": None if i % 2 else np.ones(3),
        "never": None,
        "": {"k": [i, None, 0.5, b"\xff", True]},
        "cls": i,
    }


@pytest.mark.parametrize("shard_size", [None, 40])
@pytest.mark.parametrize(("extension", "compression"), [(extension, None) for extension in FORMATS] + [("h5", "gzip")])
def test_any_fields_come_back(tmp_path, extension, compression, shard_size):
    ds, out = fb.from_arrays(i=np.arange(100)).map(awkward), tmp_path / f"out.{extension}"
    fb.convert(ds, out, shard_size=shard_size, compression=compression, verify=True)
    back = fb.open(out)
    assert (list(back.schema), everything(back)) == (list(ds.schema), everything(ds))
    assert (back.schema["late"].shape, back.schema["half"].shape) == ((None, 2), (2, 3))
    assert fb.open(out, fields={"x": "A.b"})[1] == {"x": "é\0"}
    if shard_size is None and extension == "h5":
        with h5py.File(out) as file:
            assert_same(file["label.missing"][:], np.arange(100) == 50)
            assert [len(dataset[:]) for dataset in file.values()] == [100] * len(file)
            assert_same(file["float16"][:], -np.arange(100, dtype="f2"))
    if shard_size is None and extension == "safetensors":
        assert_same(safetensors.numpy.load_file(out)["uint16"], (-np.arange(100)).astype("u2"))
    if shard_size is None and extension == "parquet":
        assert pq.read_table(out).slice(50, 1).select(["int8", "label"]).to_pylist() == [{"int8": -50, "label": None}]


@pytest.mark.parametrize(
    ("extension", "compression"), [("h5", "gzip"), ("tar", "gzip"), ("parquet", None), ("lmdb", None)]
)
def test_more_than_one_buffer_and_one_node_hold(tmp_path, extension, compression):
    x = np.random.default_rng(0).integers(0, 4, (9000, 20, 24, 3), np.uint8).repeat(3, 1)
    out = tmp_path / f"out.{extension}"
    fb.convert(fb.from_arrays(image=x, label=np.arange(9000)), out, compression=compression, verify=True)
    cells, labels = by_its_library(out, compression)
    assert (labels, [bytes(cell)[-x[0].size :] for cell in cells]) == (list(range(9000)), list(map(bytes, x)))


@pytest.mark.parametrize("encode", ["png", "webp", "jpeg"])
@pytest.mark.parametrize("channels", [np.s_[...], np.s_[..., 0], np.s_[..., :1]])
def test_arrays_are_encoded_and_masks_stay_exact(tmp_path, encode, channels):
    ds = fb.from_arrays(image=PIXELS[channels], mask=PIXELS[..., 1] % 5)
    fb.convert(ds, tmp_path / "out.tar", encode=encode, verify=True)
    back = fb.open(tmp_path / "out.tar")
    assert back.schema == ds.schema
    assert_close(back.array("image"), PIXELS[channels], 25 if encode == "jpeg" else 0)
    assert_same(back.array("mask"), PIXELS[..., 1] % 5)
    assert Image.open(io.BytesIO(fb.open(tmp_path / "out.tar", decode=False)[0]["image"])).format == encode.upper()


def test_depth_alpha_and_the_colour_that_was_asked_for_are_kept(images, tmp_path):
    deep, alpha = PIXELS.astype("u2") * 251, np.concatenate([PIXELS, PIXELS[..., :1] % 2], -1)
    sources = [
        (fb.from_arrays(x=deep), "png"),
        (fb.from_arrays(x=alpha), "webp"),
        (fb.open(images, color="gray"), "keep"),
    ]
    for number, (ds, encode) in enumerate(
        [*sources, (fb.open(images).map(vision.Resize(7), vision.ToTensor()), "keep")]
    ):
        fb.convert(ds, tmp_path / f"{number}.zip", encode=encode)
        assert everything(fb.open(tmp_path / f"{number}.zip")) == everything(ds)


def test_shards(images, out):
    fb.convert(images, out, shard_size=10)
    shards = sorted(out.iterdir())
    assert [len(by_its_library(shard)[1]) for shard in shards] == [10, 10, 3]
    assert epoch(fb.open(out)) == epoch(fb.open(out / "part-*")) == epoch(fb.open(images))
    assert_same(fb.open(shards[1]).array("image"), PIXELS[10:20])
    shards[1].rename(out.parent / "away")
    with pytest.raises(fb.FormatError, match="missing: 1"):
        fb.open(out)


def test_a_shards_size_in_bytes(out):
    fb.convert(fb.from_arrays(x=np.zeros((1000, 10_000), "u1")), out, shard_size="2MB")
    sizes = [sum(file.stat().st_size for file in [shard, *shard.glob("*")]) for shard in sorted(out.iterdir())]
    assert all(1.8e6 < size < 2.2e6 for size in sizes[:-1])
    assert len(sizes) >= 5


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_cut_shard_is_an_error(images, out, share):
    fb.convert(images, out)
    file = out / "data.mdb" if out.is_dir() else out
    cut(file, int(file.stat().st_size * share))
    with pytest.raises(fb.FormatError, match=out.name):
        fb.open(out)


def test_a_tfrecord_that_ends_after_a_whole_record(images, tmp_path):
    fb.convert(images, tmp_path / "out.tfrecord")
    cut(tmp_path / "out.tfrecord", 16 + int.from_bytes((tmp_path / "out.tfrecord").read_bytes()[:8], "little"))
    with pytest.raises(fb.FormatError, match="record 1 is missing"):
        fb.open(tmp_path / "out.tfrecord")


@pytest.mark.parametrize(
    ("name", "change", "options", "cause"),
    [
        ("out.tar", vision.RandomHorizontalFlip(), {}, "random"),
        ("out.tar", vision.ToTensor(), {"encode": "png"}, "ToTensor"),
        ("out.tar", lambda s: {"x": object()}, {}, "cannot be stored"),
        ("out.tar", lambda s: {"x": 1}, {"encode": "png"}, "for images"),
        ("out.tar", lambda s: {"x": np.zeros((2, 2, 4), "u1")}, {"encode": "jpeg"}, "JPEG does not hold"),
        ("out.tar", None, {"compression": "snappy"}, '"gzip"'),
        ("out.lmdb", None, {"compression": "gzip"}, "no compression"),
        ("out.h5.gz", None, {}, "promises"),
        ("out.npy", None, {}, "not written"),
        ("out", None, {}, "format="),
        ("out.zip", None, {"encode": "gif"}, "unknown"),
        ("out.zip", None, {"shard_size": 0}, "shard_size"),
    ],
)
def test_refusals_write_nothing(images, tmp_path, name, change, options, cause):
    ds = fb.open(images).map(*[change] * (change is not None))
    with pytest.raises(fb.ForebayError, match=cause):
        fb.convert(ds, tmp_path / "new" / name, **options)
    assert not list(tmp_path.iterdir())


def test_data_is_replaced_only_when_told_and_the_source_never(images, out):
    fb.convert(fb.open(images)[:3], out)
    with pytest.raises(FileExistsError, match="overwrite"):
        fb.convert(images, out)
    for shard_size, length in [(2, 4), (3, 5), (None, 6), (None, 7)]:
        (out.parent / "link").symlink_to(out)
        for source in (out, fb.concat([fb.open(out.parent / "link")[:1]]).with_index()):
            with pytest.raises(fb.ForebayError, match="being converted"):
                fb.convert(source, out, overwrite=True)
        (out.parent / "link").unlink()
        fb.convert(fb.open(images)[:length], out, shard_size=shard_size, overwrite=True)
        assert (len(fb.open(out)), list(out.parent.iterdir())) == (length, [out])


def test_a_folder_of_other_things_is_never_replaced(images, tmp_path):
    with pytest.raises(fb.ForebayError, match="being converted"):
        fb.convert(images, images, format="zip", overwrite=True)
    fb.convert(images, tmp_path, format="zip")
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="thesis"):
        fb.convert(images, tmp_path, format="zip", overwrite=True)


def finished(out):
    return {shard.name: shard.stat().st_mtime_ns for shard in out.parent.glob(".*.partial/finished/*")}


def test_a_rerun_after_a_kill_carries_on(out):
    np.save(out.parent / "x.npy", np.arange(4000))
    script = """
        import sys, time, forebay as fb
        ds = fb.open(sys.argv[1]).map(lambda x: time.sleep(100 * (x == 3001)) or x, on="data", run="thread")
        fb.convert(ds, sys.argv[2], shard_size=500)
    """
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script), out.parent / "x.npy", out]
    ) as process:
        while len(finished(out)) < 6 and process.poll() is None:
            pass
        with pytest.raises(FileExistsError, match="another conversion"):
            fb.convert(out.parent / "x.npy", out, shard_size=500)
        process.send_signal(signal.SIGKILL)
    before = finished(out)
    assert not out.exists()
    # One finished shard no longer has the dataset's values, and only that is written again.
    ds = fb.open(out.parent / "x.npy").map(lambda x: x + (x == 777), on="data")
    fb.convert(ds, out, shard_size=500)
    after = {shard.name: shard.stat().st_mtime_ns for shard in out.iterdir()}
    assert [name[:10] for name in before if after[name] != before[name]] == ["part-00001"]
    assert_same(fb.open(out).array("data"), ds.array("data"))
    assert not list(out.parent.glob(".*"))


def test_a_rerun_after_a_full_disk_carries_on(out):
    """A bound on the size of files fails a write as a full disk does."""
    for i in range(8):
        np.save(out.parent / f"{i}.npy", np.full(400_000 if i == 7 else 10, i))
    script = """
        import json, resource, signal, sys, forebay as fb
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        try:
            fb.convert(sys.argv[1], sys.argv[2], shard_size=1)
        except OSError as error:
            print(error)
    """
    assert "free space" in run_python(script, out.parent / "*.npy", out)
    before = finished(out)
    assert (out.exists(), len(before) > 0) == (False, True)
    fb.convert(out.parent / "*.npy", out, shard_size=1)
    assert before.items() <= {shard.name: shard.stat().st_mtime_ns for shard in out.iterdir()}.items()
    assert everything(fb.open(out)) == everything(fb.open(out.parent / "*.npy"))


def test_a_bad_sample_stops_it_and_leaves_nothing(tmp_path):
    for i in range(100):
        save(tmp_path / "in" / f"{i}.png", PIXELS[0])
    cut(tmp_path / "in/98.png", 300)
    for options in ({"encode": "raw"}, {"verify": True}):
        with pytest.raises(fb.SampleError, match=r"98\.png \(sample 98\)"):
            fb.convert(tmp_path / "in", tmp_path / "out.tar", **options)
        assert os.listdir(tmp_path) == ["in"]


def test_verify_notices_a_difference(tmp_path):
    ds = fb.from_arrays(x=np.arange(3)).map(lambda _: len(list(tmp_path.glob(".out.h5.partial/finished/*"))), on="x")
    with pytest.raises(fb.FormatError, match='"x" of sample 0 differs'):
        fb.convert(ds, tmp_path / "out.h5", verify=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_an_executor_writes_the_same_bytes(images, tmp_path, kind):
    ds = fb.open(images).map(vision.Resize(8))
    pool = ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    with pool:
        fb.convert(ds, tmp_path / "there.tar", shard_size=5, executor=pool)
    fb.convert(ds, tmp_path / "here.tar", shard_size=5)
    here, there = (
        {shard.name: shard.read_bytes() for shard in (tmp_path / name).iterdir()} for name in ("here.tar", "there.tar")
    )
    assert (here, len(here)) == (there, 5)


def test_memory_does_not_grow_with_the_data(out):
    script = """
        import resource, sys, numpy as np, forebay as fb
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        ds = fb.from_arrays(i=np.arange(3000)).map(lambda s: {"x": np.zeros(100_000 + s["i"], "u1")})
        before = peak()
        fb.convert(ds, sys.argv[1])
        print(peak() - before)
    """
    assert int(run_python(script, out)) < 130


def fixture_samples():
    def sample(s):
        i = int(s["label"])
        varying = {"tokens": np.arange(i, dtype="i2"), "half": np.full(2, i, ml_dtypes.bfloat16), "more": [i, b"x"]}
        return s | varying | {"text": None if i == 1 else "é" * i, "weight": np.float32(i / 2)}

    return fb.from_arrays(image=np.arange(36, dtype="u1").reshape(3, 2, 2, 3), label=np.arange(3)).map(sample)


@pytest.mark.parametrize("extension", FORMATS)
def test_files_of_version_1_still_open(extension):
    ds = fb.open(TESTS / "fixtures" / "converted_v1" / f"data.{extension}")
    assert (everything(ds), ds.classes) == (everything(fixture_samples()), ["a", "b", "c"])


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    note = json.dumps({"version": 99})
    safetensors.numpy.save_file({"x": np.ones(2)}, tmp_path / "a.safetensors", {"__forebay__": note})
    with pytest.raises(fb.FormatError, match="Upgrade"):
        fb.open(tmp_path / "a.safetensors")
