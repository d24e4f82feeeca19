"""TuSimple."""

import json

import forebay as fb
import numpy as np
import pytest
from forebay import vision
from helpers import assert_same, photo, save

ROWS = [10, 20, 30, 40]
FRAMES = [
    {"lanes": [[-2, 20, 30, 40], [70, 70, 70, -2]], "h_samples": ROWS, "raw_file": "clips/1/20.jpg"},
    {"raw_file": "clips/2/20.jpg", "h_samples": ROWS, "lanes": [[-2] * 4, [-2, 50, -2, -2], [5] * 4], "classes": "1 2"},
    {"raw_file": "clips/3/20.jpg", "h_samples": ROWS, "lanes": []},
]
LINES = "\n".join(map(json.dumps, FRAMES))


@pytest.fixture
def root(tmp_path):
    for number in (1, 2, 3):
        save(tmp_path / f"clips/{number}/19.jpg", photo(48, 80))
        save(tmp_path / f"clips/{number}/20.jpg", photo(48, 80, number))
    return tmp_path


def test_lanes_are_drawn_and_given(root, mode):
    (root / "label_data_0313.json").write_text(LINES)
    ds = fb.open(root, mode=mode)
    assert (len(ds), list(ds.schema), ds.schema["mask"].kind) == (3, ["image", "mask", "lanes", "h_samples"], "mask")
    first, second, third = ds
    assert_same(first["lanes"], FRAMES[0]["lanes"])
    assert_same(first["h_samples"], ROWS)
    assert_same(first["image"], fb.open(root / "clips/1/20.jpg")[0]["image"])
    assert first["mask"][15].tolist() == [0] * 68 + [2] * 5 + [0] * 7
    assert (first["mask"][25, 25], first["mask"][10, 0], first["mask"][40, 70]) == (1, 0, 0)
    assert (second["mask"][20, 50], np.unique(second["mask"]).tolist()) == (2, [0, 2, 3])
    assert (third["mask"].shape, third["mask"].any(), third["lanes"].shape) == ((48, 80), False, (0, 4))
    assert_same(ds.select("mask")[0]["mask"], first["mask"])


def test_the_mask_and_the_lanes_follow_the_image(root):
    (root / "label_data_0313.json").write_text(LINES)
    fb.convert(root, root / "out.zip")
    for ds in (fb.open(root), fb.open(root / "out.zip"), fb.open(root).cache()):
        flipped = ds.map(vision.RandomHorizontalFlip(1))[0]
        assert_same(flipped["lanes"], np.where(ds[0]["lanes"] < 0, -2, 79 - ds[0]["lanes"]))
        assert_same(flipped["mask"], ds[0]["mask"][:, ::-1])
        assert "lanes" in ds.map(vision.ToTensor())[0]
        assert fb.DataLoader(ds.map(vision.Resize((24, 40))), 3).peek()["mask"].shape == (3, 24, 40)


@pytest.mark.parametrize(
    "step",
    [
        vision.RandomResizedCrop(64, (0.5, 1)),
        vision.RandomRotation(20),
        vision.RandomVerticalFlip(),
        vision.Letterbox(96),
    ],
)
def test_the_points_of_a_lane_stay_on_its_line(root, step):
    (root / "label_data_0313.json").write_text(LINES)
    batch, found = fb.DataLoader(fb.open(root).take([0, 1, 2] * 10).map(step), 30).peek(), []
    for mask, lanes, rows in zip(batch["mask"], batch["lanes"], batch["h_samples"], strict=True):
        found += [
            mask[min(rows[row], len(mask) - 1), lanes[lane, row]] == lane + 1 for lane, row in np.argwhere(lanes >= 0)
        ]
    assert len(found) > 20 and all(found)


@pytest.mark.parametrize(
    "content",
    [
        (LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(FRAMES, indent=2).encode(),
        LINES.replace("clips/", "/clips/").encode(),
        LINES.replace("/", "\\\\").encode(),
        LINES.replace("70", "70.0").encode(),
    ],
)
def test_ways_to_write_the_labels(root, content):
    (root / "labels").mkdir()
    (root / "labels/mine.json").write_bytes(content)
    for ds in (fb.open(root / "labels/mine.json"), fb.open(root, labels=root / "labels/mine.json")):
        assert (len(ds), ds[0]["mask"][15, 70], ds[0]["lanes"].dtype) == (3, 2, np.int64)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"lanes": [[1]], "h_samples": [1, 2], "raw_file": "a.jpg"}', "record 4: a lane has 1 points"),
        ('{"lanes": [], "h_samples": []}', "record 4.*raw_file"),
        ('{"lanes": [[1', "line 4"),
    ],
)
def test_a_bad_line(root, line, cause):
    (root / "label_data.json").write_text(f"{LINES}\n{line}")
    with pytest.raises(fb.FormatError, match=rf"label_data\.json.*{cause}"):
        fb.open(root)


def test_several_files_and_splits(root):
    for name in ("label_data_0313.json", "label_data_0531.json", "test_tasks_0627.json"):
        (root / name).write_text(LINES)
    assert len(fb.open(root)) == len(fb.open(root / "label_*.json")) == 6
    assert len(fb.open(root, format="folder", labels=False)) == 6
    (root / "test_label.json").write_text(LINES)
    with pytest.raises(fb.FormatError, match=r"(?s)splits.*test_label"):
        fb.open(root)


def test_a_missing_frame_is_its_samples_error(root, tmp_path_factory):
    labels = tmp_path_factory.mktemp("labels") / "label_data.json"
    labels.write_text(LINES)
    with pytest.warns(UserWarning, match="root="):
        assert fb.open(labels).select("mask")[0]["mask"].shape == (720, 1280)
    (root / "clips/2/20.jpg").unlink()
    with pytest.raises(fb.SampleError, match=r"clips/2/20\.jpg \(sample 1\)"):
        list(fb.open(labels, root=str(root)))


@pytest.mark.parametrize(
    "line", ["/clips/{0}/20.jpg /seg label/{0}.png 0 1 1\n", "clips/{0}/20.jpg\tseg label/{0}.png\t0\t1\t1 \r\n\r\n"]
)
def test_lists_of_images_and_masks(root, line):
    for number in (1, 2):
        save(root / f"seg label/{number}.png", np.full((48, 80, 3), number, np.uint8))
    (root / "seg_label/list").mkdir(parents=True)
    (root / "seg_label/list/train_val_gt.txt").write_text(line.format(2) + line.format(1))
    (root / "seg_label/list/val_gt.txt").write_text(line.format(1))
    for source in (root, root / "seg_label/list/train_val_gt.txt"):
        ds = fb.open(source)
        assert_same(ds.array("mask"), np.broadcast_to(np.array([2, 1], np.uint8)[:, None, None], (2, 48, 80)))
        assert ds[0]["exists"].tolist() == [0, 1, 1]
    (root / "seg_label/list/val_gt.txt").write_text(line.format(1) + "clips/1/20.jpg\n")
    with pytest.raises(fb.FormatError, match=r"val_gt\.txt: line"):
        fb.open(root / "seg_label/list/val_gt.txt")
