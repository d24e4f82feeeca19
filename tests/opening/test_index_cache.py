"""Indexes in the user's cache folder."""

import os
import random
import subprocess
import sys
import time
import warnings

import forebay as fb
import pytest
from helpers import flat, flip_byte, numbers, pack

COUNT = 5000


def members(shift=0):
    return [(f"{i % 7}/{i:05}.png", IMAGES[(i + shift) % 5]) for i in range(COUNT)]


IMAGES = [flat(i) for i in range(5)]


@pytest.fixture
def archive(tmp_path):
    return pack(tmp_path / "data" / "a.tar", members())


def kept(folder):
    return {path: (path.stat().st_ino, path.stat().st_size) for path in folder.rglob("*") if path.is_file()}


def glance(ds):
    return len(ds), numbers(ds[::97]), ds.array("label").tolist(), ds.classes


def test_it_is_small_reused_and_not_beside_the_data(archive, cache_folder):
    first, files = glance(fb.open(archive)), kept(cache_folder)
    assert 0 < sum(size for _, size in files.values()) < 64 * COUNT
    assert (glance(fb.open(archive, mode="lazy")), kept(cache_folder)) == (first, files)
    assert list(archive.parent.iterdir()) == [archive]


def test_options_that_change_it_are_heard(archive):
    fb.open(archive)
    assert "label" not in fb.open(archive, classes=False).schema
    assert fb.open(archive, classes=list("6543210"))[0]["label"] == 6
    assert len(fb.open(archive, root="3")) == COUNT // 7


def test_a_rewrite_of_the_same_size_and_time_is_noticed(archive, cache_folder):
    fb.open(archive)
    before, count = archive.stat(), len(kept(cache_folder))
    changed = members()
    changed[2500], changed[2501] = changed[2501], changed[2500]
    pack(archive, changed)
    os.utime(archive, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert numbers(fb.open(archive)) == [i % 5 for c in range(7) for i in range(c, COUNT, 7)]
    assert len(kept(cache_folder)) == count


@pytest.mark.parametrize("where", [0, 0.001, 0.5, 0.999])
def test_a_damaged_index_is_rebuilt(archive, cache_folder, where):
    first = glance(fb.open(archive))
    for path, (_, size) in kept(cache_folder).items():
        flip_byte(path, int(size * where))
    assert glance(fb.open(archive)) == first
    for path, (_, size) in kept(cache_folder).items():
        os.truncate(path, int(size * where))
    assert glance(fb.open(archive)) == first


def test_no_change_to_an_index_changes_a_value(archive, cache_folder):
    first, rng = glance(fb.open(archive)), random.Random(0)
    for path, (_, size) in kept(cache_folder).items():
        for _ in range(20):
            flip_byte(path, int(size ** rng.random()) - 1)
            assert glance(fb.open(archive)) == first


def test_no_cache_folder_is_needed(archive, monkeypatch):
    monkeypatch.setenv("FOREBAY_CACHE_DIR", str(archive / "below a file"))
    assert len(fb.open(archive)) == COUNT


def test_processes_that_start_together_agree(archive, cache_folder):
    script = "import forebay, sys; print(forebay.open(sys.argv[1]).array('label').sum())"
    ranks = [
        subprocess.Popen([sys.executable, "-W", "ignore", "-c", script, archive], stdout=subprocess.PIPE)
        for _ in range(4)
    ]
    assert {int(rank.communicate()[0]) for rank in ranks} == {sum(i % 7 for i in range(COUNT))}
    assert [path.suffix for path in kept(cache_folder)] == ["", ""]


def test_a_large_folder_is_remembered_until_a_name_or_a_label_changes(tmp_path, cache_folder):
    names = [f"{'ab'[i % 2]}/{i:05}.png" for i in range(50_000)]
    pack(tmp_path, {"a/00000.png": flat(1), "b/00001.png": flat(2), "labels.txt": b""})
    for i, name in enumerate(names[2:]):
        os.link(tmp_path / names[i % 2], tmp_path / name)
    fb.open(tmp_path)
    assert not kept(cache_folder), "a folder that has only just changed may change again, unseen"
    changes = [
        (lambda: (tmp_path / "labels.txt").write_text("".join(f"{name} 7\n" for name in names)), (50_000, 7)),
        (lambda: (tmp_path / "labels.txt").write_text(""), (50_000, 0)),
        (lambda: (tmp_path / names[5]).unlink(), (49_999, 0)),
    ]
    for change, expected in changes:
        time.sleep(4)
        first, files = glance(fb.open(tmp_path)), kept(cache_folder)
        assert (glance(fb.open(tmp_path)), kept(cache_folder), len(files)) == (first, files, 1)
        change()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert (len(ds := fb.open(tmp_path)), ds[0]["label"]) == expected
