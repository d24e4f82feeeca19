import re
from xml.etree import ElementTree

import forebay as fb
import numpy as np
import pytest
from forebay import vision as V
from forebay.cli import main
from helpers import assert_same, encoded, everything, pack, photo, save
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks

IMAGE = encoded(photo(20, 40))
LINES = b"1 0.5 0.5 0.25 0.5\n0 0.25 0.25 0.5 0.1\n"
BOXES = [[15, 5, 25, 15], [0, 4, 20, 6]]
YAML = "path: .\ntrain: images/train\nval: images/val\nnames:\n  0: no\n  1: dog\n"


def yolo(yaml=YAML, **more):
    files = {f"images/{name}.png": IMAGE for name in ("train/a.v1", "train/a.v2", "train/b", "val/c")}
    labels = {"labels/train/a.v1.txt": LINES, "labels/train/b.txt": b"", "labels/val/c.txt": LINES}
    return files | labels | ({"data.yaml": yaml.encode()} if yaml else {}) | more


def assert_is_training_split(ds, classes=("no", "dog")):
    assert (ds.classes, list(ds.schema)) == (list(classes), ["image", "boxes", "labels"])
    assert [sample["boxes"].tolist() for sample in ds] == [BOXES, [], []]
    assert_same(ds.select("labels")[0]["labels"], [1, 0])


@pytest.mark.parametrize("name", ["data", "data.zip", "data.tar"])
def test_yolo_in_a_folder_or_an_archive(tmp_path, name, mode):
    path = pack(tmp_path / name, yolo())
    assert_is_training_split(fb.open(path, root="train", mode=mode))
    with pytest.raises(fb.FormatError, match="several splits") as error:
        fb.open(path)
    assert [len(eval(call)) for call in re.findall(r"fb\.open\(.*?\)", str(error.value))] == [3, 1, 4]


@pytest.mark.parametrize(
    "yaml",
    [
        YAML,
        "\ufeff# remark\r\ntrain: ./images/train/  # 3 images\r\nval:\r\nnc: 2\r\nnames: ['no', \"dog\"]\r\n",
        "path: ../datasets/other\ntrain: images/train\ntest: null\nnames:\n- no\n- dog\ndownload: |\n  import os\n",
        "train: ../images/train\nnames: {1: dog, 0: no}\n",
        "train: /content/drive/data/images/train\nnames: [no, dog]\n",
        "train: C:\\Users\\me\\data\\images\\train\nnames: [no, dog]\n",
        "Train: [images/train]\nNames: [no, dog]\n",
        "train: train.txt\nnames: [no, dog]\n",
    ],
    ids=range(8),
)
def test_ways_to_write_the_yaml(tmp_path, yaml):
    listed = b"./images/train/a.v1.png\r\n\r\ndata/images/train/a.v2.png\nimages/train/b.png"
    assert_is_training_split(fb.open(pack(tmp_path, yolo(yaml, **{"train.txt": listed})) / "data.yaml", root="train"))


def test_a_split_above_the_images(tmp_path):
    files = {
        re.sub(r"(\w+)/(\w+)/", r"\2/\1/", name).replace("val/", "valid/"): own for name, own in yolo(None).items()
    }
    path = pack(
        tmp_path / "data", files | {"data.yaml": b"train: ../train/images\nval: ../valid/images\nnames: [no, dog]"}
    )
    for ds in (fb.open(path / "data.yaml", root="train"), fb.open(path, root="train"), fb.open(path / "train")):
        assert_is_training_split(ds)
    assert len(fb.open(path / "data.yaml", root="valid")) == len(fb.open(path, root="val")) == 1
    with pytest.raises(fb.FormatError, match=r'root="train"\)\n.*root="val"'):
        fb.open(path / "data.yaml")


def test_classes_from_a_list_from_the_user_or_from_the_numbers(tmp_path):
    path = pack(tmp_path, yolo(None))
    assert_is_training_split(fb.open(path, root="train"), "01")
    assert_is_training_split(fb.open(path, root="train", classes=["a", "b"]), "ab")
    pack(path, {"labels/train/classes.txt": b"no\r\ndog\r\n"})
    assert_is_training_split(fb.open(path, root="train"))
    assert fb.open(path, root="train", classes=["dog", "no"])[0]["labels"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "lines",
    [
        b"\xef\xbb\xbf\r\n1.0\t0.5  .5 2.5e-1 0.5 \r\n\r\n0 0.25 0.25 0.5 0.1",
        LINES.replace(b" ", b","),
        LINES.replace(b" ", b", "),
        LINES.replace(b".", b","),
        LINES.decode().encode("utf-16"),
    ],
    ids=range(5),
)
def test_ways_to_write_the_lines(tmp_path, lines):
    assert_is_training_split(fb.open(pack(tmp_path, yolo(**{"labels/train/a.v1.txt": lines})), root="train"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_polygons_and_keypoints(tmp_path):
    sample = fb.open(pack(tmp_path / "a", yolo(**{"labels/val/c.txt": b"1 0.1 0.1 0.9 0.3 0.4 0.8"})), root="val")[0]
    assert_same(sample["boxes"], np.float32([[4, 2, 36, 16]]))
    assert_same(sample["masks"][0], coco_masks.decode(coco_masks.frPyObjects([[4, 2, 36, 6, 16, 16]], 20, 40))[..., 0])
    pose = yolo(YAML + "kpt_shape: [2, 3]", **{"labels/val/c.txt": b"1 0.5 0.5 0.25 0.5 0.5 0.25 2 0 0 0"})
    assert fb.open(pack(tmp_path / "b", pose), root="val")[0]["keypoints"].tolist() == [[[20, 5, 2], [0, 0, 0]]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_of_a_photo_that_exif_turns_fit_its_pixels(tmp_path, orientation):
    pixels, exif = np.zeros((32, 48, 3), np.uint8), Image.Exif()
    pixels[8:16, :16], exif[274] = 255, orientation
    upright = np.asarray(ImageOps.exif_transpose(Image.open(save(tmp_path / "images/a.jpg", pixels, exif=exif))))
    (y1, x1), (y2, x2) = (np.argwhere(upright[..., 0] > 128)[[0, -1]] + [[0], [1]]) / upright.shape[:2]
    sample = fb.open(pack(tmp_path, {"labels/a.txt": f"0 {x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2}".encode()}))[0]
    np.testing.assert_allclose(sample["boxes"], [[0, 8, 16, 16]], atol=1e-4)
    assert_same(sample["masks"][0] > 0, sample["image"][..., 0] > 128)


def test_check_lists_every_bad_line(tmp_path, capsys):
    bad = {"labels/train/b.txt": b"2 .5 .5 .1 .1\n\n0 120 80 30 30\n0 .5 .5 .1\ncat", "labels/train/gone.txt": LINES}
    assert main(["check", str(pack(tmp_path, yolo(**bad)) / "data.yaml"), "--root", "train"]) == 1
    faults = r"b\.txt.*line 1 names the class 2.*4 has 3 coord.*5 is not.*3 lies outside.*\n.*gone\.txt.*no image"
    assert re.search(faults, capsys.readouterr().out)


def test_captions_in_a_folder_of_labels_are_no_objects(tmp_path):
    ds = fb.open(pack(tmp_path, {"a.png": IMAGE, "a.txt": LINES, "b.png": IMAGE, "b.txt": LINES}))
    assert "boxes" not in ds.schema
    assert fb.open(tmp_path, format="yolo")[1]["boxes"].tolist() == BOXES


def test_splits_below_a_root_are_not_mixed_either(tmp_path):
    path = pack(tmp_path / "a.zip", {f"set/{name}": own for name, own in yolo().items()})
    assert_is_training_split(fb.open(path, root="train"))
    with pytest.raises(fb.FormatError, match="several splits"):
        fb.open(path, root="set")


def test_a_split_without_any_label_file_is_reported(tmp_path):
    (pack(tmp_path, yolo()) / "labels/val/c.txt").unlink()
    with pytest.warns(UserWarning, match="No image has an annotation file"):
        assert len(fb.open(tmp_path / "data.yaml", root="val")) == 1


def test_real_yolo_files(samples):
    folder = samples / "annotations"
    for ds in (fb.open(folder / "yolo_v8/data.yaml"), fb.open(folder / "yolo_images_labels", root="val")):
        np.testing.assert_allclose(ds[0]["boxes"], [[0, 2, 4, 4], [3, 3, 5, 6]], atol=1e-4)
        assert [ds.classes[label] for label in ds[0]["labels"]] == ["label_2", "label_4"]
    assert fb.open(folder / "yolo_v8_polygons")[0]["masks"].any((1, 2)).all()


def xml(*objects, size=(40, 20)):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    each = "".join(
        f"<object><name>{name}</name><bndbox>{sides.format(*box)}</bndbox></object>" for name, box in objects
    )
    return "<annotation><size><width>{}</width><height>{}</height></size>{}</annotation>".format(*size, each).encode()


def voc(**more):
    numbered = np.zeros((20, 40), np.uint8)
    numbered[5:15, 15:25], numbered[4:6, :20], numbered[0] = 1, 2, 255
    return (
        {f"JPEGImages/{name}.jpg": IMAGE for name in "abc"}
        | {
            "Annotations/a.xml": xml(("dog", BOXES[0]), ("cat &amp; co", BOXES[1])),
            "Annotations/b.xml": xml(("emu", BOXES[0])).replace(b"<name>", b"<difficult>1</difficult><name>"),
            "ImageSets/Main/train.txt": b"c\r\nb\r\n",
            "ImageSets/Main/emu_train.txt": b"c -1\nb  1\n",
            "ImageSets/Segmentation/train.txt": b"a\n",
            "SegmentationObject/a.png": encoded(numbered),
            "SegmentationClass/a.png": encoded(numbered),
        }
        | more
    )


@pytest.mark.parametrize("name", ["data", "data.zip"])
def test_voc(tmp_path, name):
    ds = fb.open(path := pack(tmp_path / name, voc()))
    assert ds.classes == ["cat & co", "dog", "emu"]
    batch = fb.DataLoader(ds.map(V.RandomHorizontalFlip(0), V.SanitizeBoundingBoxes()), 3).peek()
    assert [own.tolist() for own in batch["boxes"]] == [BOXES, BOXES[:1], []]
    assert [own.tolist() for own in batch["labels"] + batch["difficult"]] == [[1, 0], [2], [], [0, 0], [1], []]
    assert (batch["masks"][0].sum((1, 2)).tolist(), batch["masks"][1:]) == ([95, 40], [None, None])
    assert everything(fb.open(path, root="train").select("labels")) == everything(ds.take([2, 1]).select("labels"))
    assert len(fb.open(path, root="emu_train")) == 1
    assert np.unique(fb.open(path, root="Segmentation/train")[0]["mask"]).tolist() == [0, 1, 2, 255]


def test_objects_in_the_colours_of_vocs_palette(tmp_path):
    colors = np.zeros((20, 40, 3), np.uint8)
    colors[0], colors[1:3], colors[5:8] = (224, 224, 192), (128, 0, 0), (0, 128, 0)
    files = voc(**{f"Segmentation{kind}/a.png": encoded(colors) for kind in ("Object", "Class")})
    ds = fb.open(pack(tmp_path, files), root="Segmentation/train")
    assert (ds[0]["masks"].sum((1, 2)).tolist(), "store colours" in ds.explain()) == ([80, 120], True)


def test_check_lists_every_bad_object(tmp_path, capsys):
    bad = {
        "Annotations/a.xml": xml(("dog", [50, 1, 60, 5]), ("", BOXES[0]), ("dog", [1, 2, "x", 4])),
        "Annotations/b.xml": xml()[:-5],
        "Annotations/c.xml": xml(size=(80, 40)),
        "Annotations/d.xml": xml(),
    }
    assert main(["check", str(pack(tmp_path, voc(**bad)))]) == 1
    faults = [
        r"a\.xml.*2 has no name.*3 has no bndbox.*1 lies outside",
        r"b\.xml.*not valid XML",
        r"c\.xml.*80x40",
        r"d\.xml.*no image",
    ]
    assert re.search(".*\n.*".join(faults), capsys.readouterr().out)


def test_xml_that_nests_without_end_or_has_entities_is_refused(tmp_path):
    for text in (b"<annotation>" + b"<a>" * 1_000_000, b'<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'):
        with pytest.raises(fb.ForebayError, match=r"b\.xml"):
            fb.open(pack(tmp_path, voc(**{"Annotations/b.xml": text})))[1]


@pytest.mark.parametrize("name", ["voc_real", "voc_datumaro"])
def test_real_voc_files(samples, name):
    ds = fb.open(folder := samples / "annotations" / name)
    for sample, path in zip(ds, sorted(folder.glob("Annotations/*.xml")), strict=False):
        objects = ElementTree.parse(path).findall("object")
        assert [ds.classes[label] for label in sample["labels"]] == [own.findtext("name") for own in objects]
        sides = [[own.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")] for own in objects]
        assert_same(sample["boxes"], np.float32(sides))
