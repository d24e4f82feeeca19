"""Which files are samples, in what order, and in which classes."""

import os

import forebay as fb
import numpy as np
import pytest
from helpers import numbered, numbers
from torchvision.datasets import ImageFolder

TREE = [
    "b/2.png",
    "b/10.png",
    "b/sub/1.png",
    "b/sub-x/1.png",
    "b/sub/deep/0.png",
    "a b/x.PNG",
    "B/é.jpg",
    "a/z.bmp",
    "10/a.png",
    "9/a.png",
]


def test_order_and_numbering_are_image_folders(tmp_path, mode):
    reference, ds = ImageFolder(numbered(tmp_path, TREE)), fb.open(tmp_path, mode=mode)
    assert ds.classes == reference.classes
    assert ds.schema == {"image": ("image", np.uint8, (None, None, 3)), "label": ("array", np.int64, ())}
    assert numbers(ds) == [image.getpixel((0, 0))[0] for image, _ in reference]
    assert ds.array("label").tolist() == reference.targets


def test_wrappers_hidden_files_and_notes_are_passed_over(tmp_path):
    numbered(
        tmp_path, ["x/y/cat/0.png", "x/y/dog/1.png", "x/y/dog/._1.png", "__MACOSX/x/y/cat/0.png", "x/y/.cache/2.png"]
    )
    for name in ["README.txt", "x/y/cat/Thumbs.db", "x/y/labels.txt", "x/.DS_Store"]:
        (tmp_path / name).write_text("cat\ndog\nbird\n" if name == "README.txt" else "x")
    ds = fb.open(tmp_path)
    assert (numbers(ds), ds.classes) == ([0, 1], ["cat", "dog"])


def test_an_empty_class_keeps_its_number(tmp_path):
    (numbered(tmp_path, ["a/0.png", "c/0.png"]) / "b").mkdir()
    assert fb.open(tmp_path).array("label").tolist() == [0, 2]


def test_a_flat_folder_has_no_labels_and_natural_order(tmp_path):
    ds = fb.open(numbered(tmp_path, ["x1.png", "x2.png", "x10.png", "y"]))
    assert (numbers(ds), list(ds.schema), ds.classes) == ([0, 1, 2, 3], ["image"], None)


def test_classes_fix_the_numbering_or_are_switched_off(tmp_path):
    numbered(tmp_path, ["cat/0.png", "dog/0.png"])
    assert fb.open(tmp_path, classes=["dog", "bird", "cat"]).array("label").tolist() == [2, 0]
    assert fb.open(tmp_path / "dog", classes=["cat", "dog"]).array("label").tolist() == [1]
    assert list(fb.open(tmp_path, classes=False).schema) == ["image"]
    with pytest.raises(ValueError, match='"cat" is not in classes='):
        fb.open(tmp_path, classes=["dog"])


def test_splits_are_not_classes_but_a_train_can_be(tmp_path):
    numbered(tmp_path / "s", ["train/cat/0.png", "train/dog/0.png", "Val/cat/0.png"])
    with pytest.raises(fb.FormatError) as raised:
        fb.open(tmp_path / "s")
    assert all(f'fb.open("{tmp_path}/s/{split}")' in str(raised.value) for split in ("train", "Val"))
    assert fb.open(tmp_path / "s", root="train").classes == ["cat", "dog"]
    assert fb.open(numbered(tmp_path / "v", ["train/0.png", "tram/0.png"])).classes == ["train", "tram"]


def test_images_beside_class_folders_are_never_dropped_in_silence(tmp_path):
    numbered(tmp_path, ["a/0.png", "b/0.png", "cover.png"])
    with pytest.raises(fb.FormatError, match=r"(?s)cover\.png.*classes=False.*classes=True"):
        fb.open(tmp_path)
    with pytest.warns(UserWarning, match=r"cover\.png"):
        assert numbers(fb.open(tmp_path, classes=True)) == [0, 1]


def test_globs_braces_and_lists(tmp_path):
    root = numbered(tmp_path / "run [1]", ["s0/cat/0.png", "s1/cat/1.png", "s1/dog/2.png", "s1/dog/3.jpg"])
    for source in [f"{root}/s*", f"{root}/s{{0..1}}", [root / "s0", root / "s1"]]:
        ds = fb.open(source)
        assert (numbers(ds), ds.array("label").tolist()) == ([0, 1, 2, 3], [0, 0, 1, 1])
    assert fb.open(f"{root}/s1/*").classes == fb.open(f"{root}/s1/*/*.png").classes == ["cat", "dog"]
    assert numbers(fb.open(f"{root}/s1/**/*")) == [1, 2, 3]
    assert numbers(fb.open([root / "s1/dog/3.jpg", root / "s1/dog/2.png"])) == [3, 2]


@pytest.mark.parametrize("name", ["nothing", "*.npy", "{0..1}.png"])
def test_what_is_missing_is_a_file_not_found_error(tmp_path, name):
    numbered(tmp_path, ["0.png"])
    with pytest.raises(FileNotFoundError, match=str(tmp_path)):
        fb.open(tmp_path / name)


def test_two_readings_are_an_error_that_shows_both_calls(tmp_path):
    np.save(numbered(tmp_path, ["0.png", "1.png"]) / "mean.npy", np.zeros(3))
    with pytest.raises(fb.FormatError, match=r'(?s)format="folder".*format="npy"'):
        fb.open(tmp_path)
    assert (len(fb.open(tmp_path, format="folder")), len(fb.open(tmp_path, format="npy"))) == (2, 1)


def test_tensor_files_take_labels_from_folders_too(tmp_path):
    for name in ("b", "a"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "0.npy", np.array([ord(name)]))
    assert [(s["data"][0], s["label"]) for s in fb.open(tmp_path)] == [(97, 0), (98, 1)]
    np.save(tmp_path / "a" / "1.npy", np.array([1, 2]))
    rows = fb.open(tmp_path, rows=True)
    assert (list(rows.tuples()), rows.classes) == ([(97, 0), (1, 0), (2, 0), (98, 1)], ["a", "b"])


def test_classes_name_stored_labels_and_idle_options_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros((2, 6)), y=[1, 0])
    assert len(fb.open(tmp_path / "a.npz", fields={"label": "y"}, classes=["p", "q"]).where(label="q")) == 1
    for options in [{"classes": ["p"]}, {"shape": {"x": (2, 3)}}, {"dtype": "int8"}, {"color": "gray"}, {"root": "z"}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            fb.open(tmp_path / "a.npz", **options)


def test_empty_and_unknown_sources(tmp_path):
    with pytest.raises(fb.FormatError, match="no files"):
        fb.open(tmp_path)
    (tmp_path / "notes.xyz").write_text("hello")
    for source in (tmp_path, tmp_path / "notes.xyz"):
        with pytest.raises(fb.FormatError, match=r"notes\.xyz"):
            fb.open(source)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fb.FormatError, match="pipe"):
        fb.open(tmp_path / "pipe")


def test_links_are_followed_and_a_loop_is_an_error(tmp_path, mode):
    numbered(tmp_path, ["elsewhere/0.png", "data/a/0.png"])
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/broken.png").symlink_to(tmp_path / "gone")
    ds = fb.open(tmp_path / "data", mode=mode)
    assert numbers(ds.take([0, 2])) == [1, 0]
    with pytest.raises(fb.SampleError, match=r"broken\.png"):
        ds[1]
    (tmp_path / "data/a/up").symlink_to(tmp_path / "data")
    with pytest.raises(fb.FormatError, match="leads back"):
        fb.open(tmp_path / "data")
