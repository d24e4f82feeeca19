"""ZIP, TAR and WebDataset."""

import gzip
import io
import json
import os
import struct
import subprocess
import tarfile
import zipfile
import zlib

import forebay as fb
import numpy as np
import pyarrow as pa
import pytest
import webdataset
from helpers import assert_same, cut, encoded, everything, flat, flip_byte, npy, numbers, pack, photo

CLASSES = {f"wrap/{name}/{i}.png": flat(10 * k + i) for k, name in [(1, "dog"), (0, "cat")] for i in (2, 0, 1)}
CONTAINERS = ["folder", "a.zip", "a.tar", "a.tgz"]


def captioned(count, start=0):
    for i in range(start, start + count):
        yield from [(f"{i:04}.png", flat(i)), (f"{i:04}.cls", b"%d" % (i % 3)), (f"{i:04}.txt", f"café {i}".encode())]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[
            ("a.zip", {"compression": method})
            for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
        ],
        *[("a.tar", {"format": kind}) for kind in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)],
        ("a.tgz", {}),
    ],
)
def test_an_archive_gives_the_samples_of_its_folder(tmp_path, name, options, mode):
    junk = {"__MACOSX/wrap/cat/._0.png": b"x", "wrap/.DS_Store": b"x", "README.md": b"x"}
    ds = fb.open(pack(tmp_path / name, CLASSES | junk, **options), mode=mode)
    assert (numbers(ds), ds.classes) == ([0, 1, 2, 10, 11, 12], ["cat", "dog"])
    assert everything(ds) == everything(fb.open(pack(tmp_path / "folder", CLASSES)))
    assert ds._native.path(4) == str(tmp_path / name / "wrap/dog/1.png")


def test_zstd_members(tmp_path):
    """Python writes these only from 3.14 on, so the members are compressed by Arrow and relabelled."""
    image = encoded(photo(20, 30), "BMP")
    packed = pa.compress(image, "zstd", asbytes=True)
    data = bytearray(pack(tmp_path / "a.zip", {"0.bmp": packed}).read_bytes())
    for method in (8, data.index(b"PK\x01\x02") + 10):
        struct.pack_into("<H", data, method, 93)
        struct.pack_into("<III", data, method + 6, zlib.crc32(image), len(packed), len(image))
    (tmp_path / "a.zip").write_bytes(data)
    assert_same(fb.open(tmp_path / "a.zip")[0]["image"], photo(20, 30))


def test_zip64_by_count_and_by_offset(tmp_path):
    pack(tmp_path / "many.zip", ((f"{i}.png", b"%d" % i) for i in range(66_000)))
    many = fb.open(tmp_path / "many.zip", decode=False)
    assert (len(many), many[-1]["image"]) == (66_000, b"65999")
    with (tmp_path / "far.zip").open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("0.png", flat(1))
        archive.start_dir = 5 << 30  # a hole, which takes no room
        archive.writestr("1.png", flat(2))
    assert numbers(fb.open(tmp_path / "far.zip")) == [1, 2]


def test_a_method_that_is_not_read_is_named(tmp_path):
    with pytest.raises(fb.FormatError, match=r"(?i)a\.zip.*2\.png.*bzip2"):
        fb.open(pack(tmp_path / "a.zip", CLASSES, compression=zipfile.ZIP_BZIP2))


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("labelled", [True, False])
def test_stylegans_folders_are_buckets(tmp_path, name, labelled):
    names = [f"{i // 2:05}/img{i:08}.png" for i in range(5)]
    note = {"labels": [[name, 7 - i] for i, name in enumerate(names)] if labelled else None, "shape": 72}
    members = {name: flat(i) for i, name in enumerate(names)} | {"dataset.json": json.dumps(note).encode()}
    ds = fb.open(pack(tmp_path / name, members))
    assert (numbers(ds), ds.classes) == ([0, 1, 2, 3, 4], None)
    assert [sample.get("label") for sample in ds] == ([7, 6, 5, 4, 3] if labelled else [None] * 5)


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_bare_pixels_under_an_images_name(tmp_path, name):
    path = pack(tmp_path / name, {f"{i}.png": photo(4, 5, i).tobytes() for i in range(3)})
    assert_same(fb.open(path, shape=(4, 5, 3))[2]["image"], photo(4, 5, 2))
    with pytest.raises(fb.SampleError, match="shape="):
        fb.open(path)[0]
    with pytest.raises(fb.FormatError, match="60 bytes"):
        fb.open(path, dtype="uint8", shape=(4, 4, 3))


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_splits_show_the_call_for_each_and_root_opens_one(tmp_path, name):
    members = {
        f"d/{split}/{c}/0.png": flat(i) for i, (split, c) in enumerate((s, c) for s in ("train", "val") for c in "ab")
    }
    path = pack(tmp_path / name, members | {"d/y.csv": b"name,label\na/0.png,5\nb/0.png,6\n"})
    with pytest.raises(fb.FormatError, match=r'(?s)root="d/train".*root="d/val"'):
        fb.open(path, labels=False)
    assert numbers(fb.open(path, root="d/val")) == numbers(fb.open(tmp_path, root="d/val/")) == [2, 3]
    with pytest.raises(ValueError, match="holds d"):
        fb.open(path, root="train")


def test_classes_are_numbered_over_all_shards(tmp_path):
    pack(tmp_path / "s-0.tar", {"b/0.png": flat(1), "c/0.png": flat(3)})
    pack(tmp_path / "s-1.tar", {"a/0.png": flat(0), "b/1.png": flat(2)})
    for source in (tmp_path, tmp_path / "s-{0..1}.tar", tmp_path / "*.tar"):
        ds = fb.open(source)
        assert (numbers(ds), ds.array("label").tolist(), ds.classes) == ([0, 1, 2, 3], [0, 1, 1, 2], ["a", "b", "c"])


@pytest.mark.parametrize("kind", ["gnu", "pax"])
def test_long_names_links_and_empty_folders_from_the_tar_program(tmp_path, kind):
    long = "é" * 90
    folder = pack(tmp_path / "d", {f"{long}/{long}.png": flat(1), "a/0.png": flat(2)})
    os.link(folder / long / f"{long}.png", folder / "a/1.png")
    (folder / "a/2.png").symlink_to("../a/0.png")
    (folder / "b").mkdir()
    subprocess.run(["tar", f"--format={kind}", "-cf", tmp_path / "a.tar", "-C", folder, "."], check=True)
    ds = fb.open(tmp_path / "a.tar")
    assert (numbers(ds), ds.classes) == ([2, 1, 2, 1], ["a", "b", long])
    (folder / "a/3.png").symlink_to("/nowhere.png")
    subprocess.run(["tar", f"--format={kind}", "-cf", tmp_path / "a.tar", "-C", folder, "."], check=True)
    with pytest.raises(fb.SampleError, match=r"a/3\.png.*link"):
        fb.open(tmp_path / "a.tar")[3]


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_tensor_files_in_an_archive(tmp_path, name):
    ds = fb.open(pack(tmp_path / name, {f"{c}/{i}.npy": npy(np.array([i, ord(c)])) for c in "ba" for i in range(2)}))
    assert [(*s["data"], s["label"]) for s in ds] == [(0, 97, 0), (1, 97, 0), (0, 98, 1), (1, 98, 1)]


def test_webdataset_shards_are_what_its_library_reads(tmp_path, mode):
    with webdataset.ShardWriter(str(tmp_path / "s-%02d.tar"), maxcount=4, verbose=0) as writer:
        for i in (5, 3, 9, 1, 0, 2, 8, 7, 6, 4):
            members = {
                "png": photo(5, 6, i),
                "cls": i,
                "txt": f"n° {i}",
                "json": {"a": [i, None]},
                "npy": np.eye(2) * i,
            }
            writer.write(
                {
                    "__key__": f"v1.0/k{i}",
                    "depth.npy": np.arange(i),
                    "seg.png": photo(5, 6),
                    "xyz": b"\0%d" % i,
                    **members,
                }
            )
    theirs = webdataset.WebDataset(str(tmp_path / "s-{00..02}.tar"), shardshuffle=False).decode("rgb8")
    ds = fb.open(tmp_path / "s-{00..02}.tar", mode=mode)
    assert list(ds.schema) == ["image", "seg", "depth.npy", "json", "label", "npy", "txt", "xyz"]
    assert (ds.schema["npy"].shape, ds.schema["depth.npy"].shape) == ((2, 2), (None,))
    names = {"image": "png", "seg": "seg.png", "label": "cls"}
    expected = [{name: s[names.get(name, name)] for name in ds.schema} | {"label": np.int64(s["cls"])} for s in theirs]
    assert everything(ds) == everything(expected)
    assert fb.open(tmp_path, decode=False, fields=["npy", "label"])[0] == {"npy": npy(np.eye(2) * 5), "label": 5}


@pytest.mark.parametrize("name", CONTAINERS)
class TestGrouping:
    def test_captions(self, tmp_path, name):
        path = pack(tmp_path / name, [*captioned(4), ("README.txt", b"hello")])
        ds = fb.open(path)
        assert [(s["label"], s["txt"]) for s in ds] == [(i % 3, f"café {i}") for i in range(4)]
        assert numbers(ds) == numbers(fb.open(path, format="folder")) == [0, 1, 2, 3]

    def test_members_need_not_be_adjacent_and_class_folders_still_label(self, tmp_path, name):
        members = [
            (f"{c}/{i}.{end}", flat(i) if end[0] == "P" else b"t")
            for end in ("txt", "PNG")
            for i, c in enumerate("aab")
        ]
        ds = fb.open(pack(tmp_path / name, members))
        assert (numbers(ds), ds.array("label").tolist(), ds.classes) == ([0, 1, 2], [0, 0, 1], ["a", "b"])

    def test_numbers_between_dots_are_no_fields(self, tmp_path, name):
        ds = fb.open(pack(tmp_path / name, {f"{c}.{i}.jpg": flat(i) for c in ("cat", "dog") for i in range(3)}))
        assert (list(ds.schema), len(ds)) == (["image"], 6)

    def test_keys_with_dots(self, tmp_path, name):
        keys = ["a", "b.v2", "c_jpg.rf.91ab"]
        ds = fb.open(
            pack(
                tmp_path / name,
                [m for i, k in enumerate(keys) for m in [(f"{k}.jpg", flat(i)), (f"{k}.txt", k.encode())]],
            )
        )
        assert (numbers(ds), [s["txt"] for s in ds]) == ([0, 1, 2], keys)

    def test_two_bare_images_go_by_their_extensions(self, tmp_path, name):
        members = {f"{i}.{end}": flat(i) if end != "txt" else b"" for i in range(3) for end in ("jpg", "png", "txt")}
        assert list(fb.open(pack(tmp_path / name, members)).schema) == ["jpg", "png", "txt"]

    @pytest.mark.parametrize("gone", ["0002.cls", "0002.png"])
    def test_a_missing_member_is_its_samples_error(self, tmp_path, name, gone):
        path = pack(tmp_path / name, [member for member in captioned(5) if member[0] != gone])
        ds = fb.open(path)
        assert (len(ds), len(list(fb.open(path, fields=["txt"])))) == (5, 5)
        with pytest.raises(fb.SampleError, match=rf"{name}/0002\..*sample 2.*missing"):
            list(ds)

    def test_a_rare_member_is_reported_or_asked_for(self, tmp_path, name):
        path = pack(tmp_path / name, [*captioned(5), ("0003.json", b'{"x": NaN}')])
        with pytest.warns(UserWarning, match=r"0003\.json"):
            assert "json" not in fb.open(path).schema
        assert [s["json"] is None for s in fb.open(path, format="webdataset")] == [True, True, True, False, True]

    @pytest.mark.parametrize(("end", "bad"), [("cls", b"cat"), ("txt", b"\xff"), ("json", b"{"), ("npy", b"\x93NUMPY")])
    def test_a_bad_member_is_named(self, tmp_path, name, end, bad):
        good = {"png": flat(0), "cls": b" 1\n", "txt": b"", "json": b"\xef\xbb\xbf1", "npy": npy(np.ones(2))}
        ds = fb.open(
            pack(tmp_path / name, {f"{i}.{e}": bad if (i, e) == (1, end) else good[e] for i in range(3) for e in good})
        )
        assert (ds[2]["label"], ds[2]["json"]) == (1, 1)
        with pytest.raises(fb.SampleError, match=rf"{name}/1\.{end}"):
            ds[1]


def test_shards_whose_fields_disagree(tmp_path):
    pack(tmp_path / "0.tar", captioned(3))
    pack(tmp_path / "1.tar", [member for member in captioned(3, 3) if "txt" not in member[0]])
    with pytest.raises(fb.FormatError, match=r'1\.tar.*"txt".*fields='):
        fb.open(tmp_path)
    assert numbers(fb.open(tmp_path, fields=["image", "label"])) == list(range(6))


def test_joined_archives_and_repeated_keys(tmp_path):
    one = pack(tmp_path / "one.tar", captioned(3)).read_bytes()
    (tmp_path / "two.tar").write_bytes(one * 2)
    (tmp_path / "two.tar.gz").write_bytes(gzip.compress(one) * 2)
    assert numbers(fb.open(tmp_path / "two.tar")) == numbers(fb.open(tmp_path / "two.tar.gz")) == [0, 1, 2] * 2
    with pytest.raises(fb.FormatError, match=r"0002\.cls.*both"):
        fb.open(pack(tmp_path / "twice.tar", [*captioned(3), ("0002.cls", b"1")]), format="webdataset")


@pytest.mark.parametrize("level", [0, 1, 9])
def test_a_long_gzip_stream_is_read_at_random(tmp_path, level, mode):
    rng = np.random.default_rng(0)
    cells = [
        rng.integers(0, 9, rng.choice([0, 3000, 70_000, 1_500_000], p=[0.1, 0.5, 0.38, 0.02]), np.uint8).tobytes()
        for _ in range(120)
    ]
    ds = fb.open(
        pack(tmp_path / "a.tgz", {f"{i}.x": cell for i, cell in enumerate(cells)}, compresslevel=level), mode=mode
    )
    for batch in fb.DataLoader(ds.with_index(), 16, shuffle=True):
        assert batch["x"] == [cells[i] for i in batch["index"]]


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_no_cut_loses_samples_in_silence(tmp_path, name):
    path = pack(tmp_path / name, captioned(3))
    whole = path.read_bytes()
    # A TAR is whole once the first block of its end marker is there.
    for size in [*range(0, 19 * 512, 256)] if name == "a.tar" else range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(fb.FormatError, match=name):
            fb.open(path)


def test_the_error_of_a_cut_or_damaged_tar_names_the_member(tmp_path):
    path = pack(tmp_path / "a.tar", captioned(3))
    flip_byte(path, b"0002.png")
    with pytest.raises(fb.FormatError, match=r"a\.tar.*0001\.txt.*checksum"):
        fb.open(path)
    cut(path, 3 * 1024 + 520)
    with pytest.raises(fb.FormatError, match=r"a\.tar.*0001\.png.*ends within"):
        fb.open(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_zip_member_that_fails_its_checksum(tmp_path, method, mode):
    path = pack(
        tmp_path / "a.zip", {f"{i}.bmp": encoded(photo(200, 200, i), "BMP") for i in range(3)}, compression=method
    )
    flip_byte(path, path.stat().st_size // 2)
    with pytest.raises(fb.SampleError, match=r"a\.zip/1\.bmp \(sample 1\)"):
        list(fb.open(path, mode=mode))


def test_a_gzip_stream_that_fails_its_checksum(tmp_path):
    path = pack(tmp_path / "a.tgz", captioned(3), compresslevel=0)
    flip_byte(path, "café 1".encode())
    with pytest.raises(fb.FormatError, match=r"a\.tgz.*checksum"):
        fb.open(path)


def test_compressions_without_random_access_are_named(tmp_path):
    with tarfile.open(tmp_path / "a.tar.xz", "w:xz") as archive:
        archive.addfile(tarfile.TarInfo("0.txt"), io.BytesIO())
    with pytest.raises(fb.FormatError, match="xz, which"):
        fb.open(tmp_path / "a.tar.xz")


def test_an_archive_among_images_needs_a_choice(tmp_path):
    pack(tmp_path / "old.zip", CLASSES)
    with pytest.raises(fb.FormatError, match=r'format="zip".*old\.zip'):
        fb.open(pack(tmp_path, {"1.png": flat(1), "2.png": flat(2)}))
    assert numbers(fb.open(tmp_path, format="folder")) == [1, 2]


def test_shards_of_two_splits_are_two_datasets(tmp_path):
    for split in ("train", "val"):
        pack(tmp_path / f"{split}-0.tar", captioned(2))
    with pytest.raises(fb.FormatError, match=r"(?s)train\*.*val\*"):
        fb.open(tmp_path)
    assert len(fb.open(tmp_path, classes=False)) == len(fb.open(tmp_path / "*.tar")) == 4
