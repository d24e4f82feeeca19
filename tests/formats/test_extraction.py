"""An archive is the folder that extracting it would give."""

import io
import random
import shutil
import struct
import subprocess
import tarfile
import warnings
import zipfile
import zlib

import forebay as fb
import numpy as np
import pytest
from helpers import everything, flat, npy, numbers, pack

WORDS = ["ant", "Bär", "猫", "a b", "x" * 120, "v1.5", "line\nbreak", "50%", "_own"]


def by_tarfile(format):
    def write(folder, path, names):
        with tarfile.open(path, "a", format=format) as archive:
            for name in names:
                archive.add(folder / name, name)

    return write


def by_tar(*options):
    return lambda folder, path, names: subprocess.run(["tar", *options, "-rf", path, *names], cwd=folder, check=True)


def by_zip(*options):
    def write(folder, path, names):
        if not shutil.which("zip"):
            pytest.skip("zip is not installed")
        subprocess.run(["zip", "-qr", *options, path, *names], cwd=folder, check=True)

    return write


def by_zipfile(folder, path, names):
    with zipfile.ZipFile(path, "a") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for own in (own for name in names for own in [folder / name, *sorted((folder / name).rglob("*"))]):
            if own.is_symlink():
                member = zipfile.ZipInfo(str(own.relative_to(folder)))
                member.external_attr = 0o120777 << 16
                archive.writestr(member, str(own.readlink()))
            elif not any(above.is_symlink() for above in own.parents):
                archive.write(own, own.relative_to(folder))


PACKERS = {
    "gnu.tar": by_tar("--format=gnu"),
    "posix.tar": by_tar("--format=posix"),
    "tarfile-gnu.tar": by_tarfile(tarfile.GNU_FORMAT),
    "tarfile-pax.tar": by_tarfile(tarfile.PAX_FORMAT),
    "followed.zip": by_zip(),
    "links.zip": by_zip("-y"),
    "zipfile.zip": by_zipfile,
}


def grow(folder, rng):
    """Class folders with files, links of every kind, and things that are passed over. Returns the plain files."""
    suffix = rng.choice(["png", "npy"])
    content = flat if suffix == "png" else lambda number: npy(np.full(3, number))
    empty, linked, *classes = rng.sample(WORDS, 5)
    names = [f"{name}/{rng.choice(['', 'deep/'])}{word}.{suffix}" for name in classes for word in rng.sample(WORDS, 3)]
    pack(folder, {name: content(number) for number, name in enumerate(names)} | {f"{empty}/.keep": b""})
    (folder / linked).symlink_to(f"./{classes[0]}/")
    (folder / classes[1] / f"soft.{suffix}").symlink_to(f"../{linked}/{names[0].split('/', 1)[1]}")
    (folder / classes[1] / f"twice.{suffix}").symlink_to(f"soft.{suffix}")
    (folder / classes[2] / f"hard.{suffix}").hardlink_to(folder / names[4])
    return names, content


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", PACKERS)
def test_a_packed_and_updated_tree_equals_the_tree(tmp_path, name, seed):
    rng, folder = random.Random(seed), tmp_path / "tree"
    files, content = grow(folder, rng)
    PACKERS[name](folder, tmp_path / name, rng.sample(sorted(path.name for path in folder.iterdir()), 5))
    changed = [own for own in (files[4], files[7]) if "\n" not in own]
    for number, own in enumerate(changed):
        (folder / own).unlink()
        (folder / own).write_bytes(content(100 + number))
    if changed:
        PACKERS[name](folder, tmp_path / name, changed)
    packed, tree = fb.open(tmp_path / name), fb.open(folder)
    assert (packed.classes, everything(packed)) == (tree.classes, everything(tree))
    assert len(tree) == 15


def with_links(path, members):
    """A string stands for a symbolic link."""
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("target", ["../../a/0.png", "/a/0.png", "1.png", "nothing.png"])
def test_a_link_that_leads_to_no_member_is_an_error(tmp_path, target):
    ds = fb.open(with_links(tmp_path / "a.tar", {"a/0.png": flat(0), "a/1.png": target, "b/0.png": flat(1)}))
    with pytest.raises(fb.SampleError, match=r"1\.png.*link"):
        ds[1]


@pytest.mark.parametrize("target", ["/data/pool", ".", "../set"])
def test_a_class_that_is_only_a_dead_link_is_an_error(tmp_path, target):
    members = {"set/a/0.png": flat(0), "set/b": target, "set/c/0.png": flat(1), "set/LICENSE": "../../LICENSE"}
    with pytest.raises(fb.FormatError, match=r"set/b.*link"):
        fb.open(with_links(tmp_path / "a.tar", members))
    del members["set/b"]
    assert fb.open(with_links(tmp_path / "b.tar", members)).classes == ["a", "c"]


def test_links_that_multiply_are_refused(tmp_path):
    members = {f"{level}/{link}": f"../{level + 1}" for level in range(30) for link in "ab"} | {"30/0.png": flat(0)}
    with pytest.raises(fb.LimitError, match="links"):
        fb.open(with_links(tmp_path / "a.tar", members))


@pytest.mark.parametrize(("stored", "field"), [("cp437", False), ("utf-8", False), ("cp850", True)])
def test_zip_names_without_the_flag_for_utf8(tmp_path, stored, field):
    names = ["Ångström", "São" if field else "café"]
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for number, name in enumerate(names):
            own = f"{name}/0.png".encode(stored)
            member = zipfile.ZipInfo(str(number) * len(own))
            body = struct.pack("<BI", 1, zlib.crc32(own)) + f"{name}/0.png".encode()
            member.extra = struct.pack("<HH", 0x7075, len(body)) + body if field else b""
            archive.writestr(member, flat(number))
    for number, name in enumerate(names):
        own = f"{name}/0.png".encode(stored)
        path.write_bytes(path.read_bytes().replace(str(number).encode() * len(own), own))
    assert fb.open(path).classes == sorted(names)


KEYED = [(f"{i}.{suffix}", data) for i in range(3) for suffix, data in [("png", flat(i)), ("cls", b"0")]]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_a_corrected_member_of_a_key_replaces_the_old(tmp_path, name):
    assert fb.open(pack(tmp_path / name, [*KEYED, ("1.cls", b"7")])).array("label").tolist() == [0, 7, 0]


def test_a_whole_key_that_comes_again_needs_a_choice(tmp_path):
    path = pack(tmp_path / "a.tar", [*KEYED, ("0.png", flat(9)), ("0.cls", b"1")])
    with pytest.raises(fb.FormatError, match=r"(?s)more than once.*webdataset.*tar"):
        fb.open(path)
    assert numbers(fb.open(path, format="webdataset")) == [0, 1, 2, 9]
    assert numbers(fb.open(path, format="tar")) == [9, 1, 2]


@pytest.mark.parametrize("name", ["a.tar", "a.zip", "folder"])
def test_numbered_views_are_fields_and_numbered_files_are_samples(tmp_path, name):
    views = {f"{key}.{view}.png": flat(view) for key in ("cat", "dog") for view in range(3)}
    assert numbers(fb.open(pack(tmp_path / "plain" / name, views))) == [0, 1, 2] * 2
    ds = fb.open(pack(tmp_path / name, views | {"cat.cls": b"0", "dog.cls": b"1"}))
    assert (len(ds), list(ds.schema), int(ds[1]["2"][0, 0, 0])) == (2, ["0", "1", "2", "label"], 2)


def test_a_zip_of_arrays_is_a_folder_unless_numpy_wrote_it(tmp_path):
    arrays = {"x": np.arange(3), "y": np.ones(3, int)}
    path = pack(tmp_path / "a.zip", {f"{name}.npy": npy(array) for name, array in arrays.items()})
    assert fb.open(path).array("data").tolist() == [[0, 1, 2], [1, 1, 1]]
    assert list(fb.open(path, format="npz").schema) == ["x", "y"]
    with open(tmp_path / "b.zip", "wb") as file:
        np.savez(file, **arrays)
    assert list(fb.open(tmp_path / "b.zip").schema) == ["x", "y"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_array_that_is_added_to_an_npz_again_replaces_the_old(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 2], y=[3, 4])
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("x.npy", npy(np.array([5, 6])))
    assert fb.open(tmp_path / "a.npz").array("x").tolist() == np.load(tmp_path / "a.npz")["x"].tolist() == [5, 6]


def test_a_folder_with_a_data_pkl_is_no_pt_file(tmp_path):
    assert numbers(fb.open(pack(tmp_path / "a.zip", {"set/data.pkl": b"...", "set/0.png": flat(4)}))) == [4]


def test_an_incremental_tar_keeps_its_empty_class(tmp_path):
    folder = pack(tmp_path / "set", {"a/0.png": flat(0), "c/0.png": flat(1)})
    (folder / "b").mkdir()
    subprocess.run(["tar", "--format=gnu", "-g", "list", "-cf", "a.tar", "set"], cwd=tmp_path, check=True)
    assert fb.open(tmp_path / "a.tar").classes == ["a", "b", "c"]
