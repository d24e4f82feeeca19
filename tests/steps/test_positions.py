"""Boxes, keypoints and masks follow the image."""

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from helpers import assert_close, assert_same, everything, photo
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

HEIGHT, WIDTH = 60, 90
BOXES = np.float32([[5, 8, 29, 26], [40, 30, 62, 54], [70, 4, 88, 24]])


def scene(count=1):
    """Three rectangles, each in a channel of its own, with a keypoint in the middle."""
    masks = np.zeros((3, HEIGHT, WIDTH), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, BOXES.astype(int), strict=True):
        mask[y1:y2, x1:x2] = 1
    points = np.c_[(BOXES[:, :2] + BOXES[:, 2:]) / 2, [2, 2, 2]][:, None]
    fields = {
        "image": masks.transpose(1, 2, 0) * 255,
        "masks": masks,
        "boxes": BOXES,
        "points": points,
        "labels": np.arange(3),
    }
    ds = fb.from_arrays(**{name: np.broadcast_to(own, (count, *own.shape)) for name, own in fields.items()})
    return ds.with_kinds(boxes="xyxy", points="keypoints")


def in_torchvision(transform, sample):
    size = sample["image"].shape[:2]
    return transform(
        {
            "image": tv_tensors.Image(sample["image"].transpose(2, 0, 1).copy()),
            "masks": tv_tensors.Mask(sample["masks"].copy()),
            "boxes": tv_tensors.BoundingBoxes(sample["boxes"].copy(), format="XYXY", canvas_size=size),
            "points": tv_tensors.KeyPoints(sample["points"][..., :2].copy(), canvas_size=size),
            "labels": torch.tensor(sample["labels"]),
        }
    )


def around(pixels):
    rows, columns = np.nonzero(pixels)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def drawn(ds, seed=0):
    return fb.DataLoader(ds, len(ds), seed=seed, collate_fn=list).peek()


FIXED = [
    v2.RandomHorizontalFlip(1),
    v2.RandomVerticalFlip(1),
    v2.Resize((45, 100)),
    v2.Resize(31),
    v2.CenterCrop((40, 51)),
    v2.CenterCrop(72),
    v2.Pad([1, 2, 3, 4], fill={tv_tensors.Mask: 7, "others": 9}),
    v2.RandomRotation((30, 30)),
    v2.RandomAffine((20, 20), scale=(1.3, 1.3), shear=(10, 10)),
    v2.RandomResizedCrop(32, (9, 9), (1, 1)),
    v2.ScaleJitter((120, 50), (0.75, 0.75)),
    v2.RandomResize(40, 41),
    v2.RandomShortestSize([50], 70),
    v2.Compose([v2.CenterCrop((60, 40)), v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes(5)]),
]


@pytest.mark.parametrize("transform", FIXED, ids=lambda own: type(own).__name__)
def test_the_values_are_torchvisions(transform):
    ds = scene().map(v2.Compose([v2.ToImage(), transform]))
    sample, expected = ds[0], in_torchvision(transform, scene()[0])
    assert not ds._calls
    assert_close(sample["boxes"], expected["boxes"], 1e-3)
    assert_same(sample["labels"], expected["labels"])
    assert_close(sample["points"][..., :2], expected["points"][sample["labels"]], 1e-3)
    assert (sample["masks"] != expected["masks"].numpy()).mean() <= 0.001 * hasattr(transform, "degrees")


UPRIGHT = [
    V.RandomHorizontalFlip(),
    V.RandomVerticalFlip(),
    V.Resize(70),
    V.CenterCrop((50, 100)),
    V.RandomCrop(55, 5, pad_if_needed=True),
    V.RandomResizedCrop(80, (0.5, 1)),
    V.Pad([3, 0, 9, 5]),
    V.RandomZoomOut(side_range=(1, 2)),
    V.RandomIoUCrop(0.6),
    V.ScaleJitter((90, 90), (0.8, 1.4)),
    V.RandomResize(60, 90),
    V.Letterbox((100, 80), 0),
    V.RandomAffine(0, (0.2, 0.2), (0.8, 1.2)),
    V.RandomApply([V.RandomRotation((90, 90), expand=True)]),
    V.RandomChoice([V.RandomHorizontalFlip(1), V.Pad(4)]),
]


@pytest.mark.parametrize("seed", range(60))
def test_shapes_are_found_where_the_boxes_say(seed):
    steps = np.random.default_rng(seed).choice(UPRIGHT, 3)
    samples = drawn(scene(8).map(*steps, V.SanitizeBoundingBoxes(5)), seed)
    assert sum(len(sample["boxes"]) for sample in samples)
    for sample in samples:
        for label, box, mask, [(x, y, is_seen)] in zip(
            *map(sample.get, ["labels", "boxes", "masks", "points"]), strict=True
        ):
            assert_close(box, around(sample["image"][..., label] > 127), 2.5)
            assert_close(box, around(mask), 2.5)
            assert not is_seen or mask[max(int(y) - 2, 0) : int(y) + 3, max(int(x) - 2, 0) : int(x) + 3].any()


def test_turned_shapes_touch_their_boxes():
    for sample in drawn(scene(30).map(V.RandomRotation(180, expand=True))):
        for box, mask, [(x, y, _)] in zip(sample["boxes"], sample["masks"], sample["points"], strict=True):
            assert_close(box, around(mask), 1.5)
            assert mask[int(y), int(x)]


def test_a_keypoint_that_leaves_the_image_is_not_visible():
    assert scene().map(V.CenterCrop(30), V.Pad(50))[0]["points"][:, 0, 2].tolist() == [0, 2, 0]


@pytest.mark.parametrize("seed", range(40))
def test_fused_borders_and_masks_are_the_same_as_step_by_step(seed):
    rng = np.random.default_rng(seed)
    choices = [
        *UPRIGHT[:7],
        V.Pad(3, (1, 2, 3), mask_fill=255),
        V.RandomZoomOut(40, p=1, mask_fill=3),
        V.RandomCrop(9, 30, fill=(1, 2, 3)),
        V.Pad(2, padding_mode="edge"),
    ]
    fused = single = fb.from_arrays(image=photo(30, 40)[None], mask=photo(30, 40, 1)[None, ..., 0]).take([0] * 4)
    for step in [*rng.choice(choices, 5), V.ToTensor()]:
        fused, single = fused.map(step), single.map(step).map(lambda sample: sample, run="thread")
    for ours, theirs in zip(drawn(fused), drawn(single), strict=True):
        assert_close(ours["image"], theirs["image"], 1.01 / 255)
        assert_same(ours["mask"], theirs["mask"])


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_mask_fill(dtype):
    ds = fb.from_arrays(image=photo(8, 8)[None], mask=np.ones((1, 8, 8), dtype))
    for step in (
        V.Pad(2, mask_fill=255),
        V.RandomRotation((45, 45), mask_fill=255),
        V.Letterbox((8, 16), mask_fill=255),
    ):
        mask = ds.map(step)[0]["mask"]
        assert (mask.dtype, mask[0, 0], np.unique(mask).tolist()) == (dtype, 255, [1, 255])
    if dtype == "uint8":
        with pytest.raises(ValueError, match="mask_fill=-1"):
            ds.map(V.Pad(1, mask_fill=-1))[0]


def test_letterbox():
    sample = scene().map(V.Letterbox(45))[0]
    assert_close(sample["boxes"], BOXES / 2 + [0, 7, 0, 7], 1e-4)
    assert (
        (sample["image"][:7] == 114).all() and (sample["image"][37:] == 114).all() and not sample["image"][7, 0].any()
    )


@pytest.mark.parametrize("name", ["RandomIoUCrop", "RandomZoomOut", "RandomPhotometricDistort"])
def test_the_draws_are_distributed_as_torchvisions(name):
    def measures(image, boxes):
        return [*image.shape[1:], *np.ravel(boxes[1]), *np.asarray(image[:, 30::99, 20::9], float).sum((1, 2))]

    torch.manual_seed(0)
    ds = scene(800).map(lambda _: photo(HEIGHT, WIDTH), on="image", run="thread")
    sample, transform = ds[0], getattr(v2, name)()
    theirs = [measures(own["image"], own["boxes"]) for own in (in_torchvision(transform, sample) for _ in range(800))]
    ours = [measures(own["image"], own["boxes"]) for own in drawn(ds.map(getattr(V, name)(), V.ToTensor("uint8")))]
    # Rounding differs by a level or two.
    assert stats.ks_2samp(np.round(ours, -1), np.round(theirs, -1)).pvalue.min() > 1e-3


def test_solarize():
    pixels = photo(9, 9)
    assert_same(
        fb.from_arrays(image=pixels[None]).map(V.RandomSolarize(128, 1))[0]["image"],
        np.where(pixels < 128, pixels, ~pixels),
    )


SSD = [
    v2.ToImage(),
    v2.RandomPhotometricDistort(),
    v2.RandomZoomOut(fill={tv_tensors.Image: (123, 117, 104), "others": 0}),
    v2.RandomIoUCrop(),
    v2.RandomHorizontalFlip(),
    v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, scale=True),
    v2.ConvertBoundingBoxFormat("XYXY"),
    v2.SanitizeBoundingBoxes(),
    v2.ToPureTensor(),
]


def test_a_compose_for_detection_runs_natively_and_objects_come_as_lists():
    loader = DataLoader(scene(8).map(v2.Compose(SSD)), 8, collate={"image": "list"}, seed=0)
    batch = loader.peek()
    assert "Python" not in loader.explain()
    assert [batch[name][0].dtype for name in ("image", "masks", "labels")] == [torch.float32, torch.int64, torch.int64]
    assert len({tuple(map(len, batch[name])) for name in ("masks", "boxes", "points", "labels")}) == 1
    assert everything([own.numpy() for own in loader.collate_fn(list(scene(2)))["boxes"]]) == everything([BOXES] * 2)
    padded = fb.DataLoader(
        scene(8).map(V.RandomCrop(30), V.SanitizeBoundingBoxes()), 8, collate={"boxes": "pad"}
    ).peek()
    assert padded["boxes_length"].tolist() == list(map(len, padded["labels"]))


def test_they_also_follow_transforms_that_run_in_python():
    class Crop(v2.CenterCrop):
        pass

    class Clean(v2.Transform):
        def transform(self, value, _):
            return value

    steps = [Crop((60, 40)), v2.RandomHorizontalFlip(1), v2.SanitizeBoundingBoxes(5)]
    expected = scene().map(V.CenterCrop((60, 40)), V.RandomHorizontalFlip(1), V.SanitizeBoundingBoxes(5))[0]
    assert everything(scene().map(v2.Compose(steps))) == everything([expected])
    ds = scene().map(v2.Compose([v2.ConvertBoundingBoxFormat("XYWH"), Clean(), *steps]))
    assert ds[0]["boxes"].tolist() == [[3, 30, 22, 24]]
    assert everything([ds.select("points", "labels")[0]]) == everything(
        [{name: expected[name] for name in ("points", "labels")}]
    )
    with pytest.raises(ValueError, match="boxes"):
        ds.map(V.Resize(9))[0]


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        ("xywh", np.int16([[1, 2, 4, 6]])),
        ("cxcywh", np.float64([3, 5, 4, 6])),
        ("xyxy", "[1, 2, 5, 8]"),
        ("xyxy", "1 2 5 8"),
        ("xywh", [[1, 2, 4, 6.0]]),
    ],
)
def test_boxes_can_be_declared_in_any_format(kind, stored):
    ds = fb.from_arrays(image=photo(9, 9)[None]).map(lambda sample: sample | {"bbox": stored}).with_kinds(bbox=kind)
    assert ds.schema["bbox"] == ("boxes", np.float32, (None, 4))
    assert_same(ds.map(V.RandomHorizontalFlip(1))[0]["bbox"], np.float32([[4, 2, 8, 8]]))


def test_a_field_can_be_left_alone(tmp_path):
    edges = photo(8, 9)[None, ..., 0]
    ds = fb.from_arrays(image=photo(8, 9)[None], edges=edges, bbox=BOXES[None]).with_kinds(edges=None, bbox=None)
    fb.convert(ds, tmp_path / "a.h5")
    for own in (ds, fb.open(tmp_path / "a.h5")):
        sample = own.map(V.Resize(4), V.ToTensor())[0]
        assert_same(sample["edges"], edges[0])
        assert_same(sample["bbox"], BOXES)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: scene().with_kinds(boxes="ltrb"), "unknown"),
        (lambda: scene().with_kinds(labels="xyxy"), r"not \(4,\)"),
        (lambda: scene().select("image").map(V.RandomIoUCrop()), "needs boxes"),
        (lambda: scene().map(V.Resize(9), on="boxes"), "needs the image"),
        (lambda: scene().map(V.Pad(9, padding_mode="reflect"))[0], "mirrored"),
        (lambda: scene().map(lambda own: own[:2], on="labels").map(V.SanitizeBoundingBoxes())[0], "for 3 boxes"),
    ],
)
def test_what_cannot_work_is_refused(make, cause):
    with pytest.raises(fb.ForebayError, match=cause):
        make()
