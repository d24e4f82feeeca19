import json
import pickle

import forebay as fb
import numpy as np
import pytest
from forebay import vision as V
from forebay.cli import main
from helpers import assert_same, everything, photo, save
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
HEIGHT, WIDTH = 30, 40


def document(**changes):
    images = [{"id": id, "file_name": f"{id}.png", "height": HEIGHT, "width": WIDTH} for id in (40, 7, 19)]
    annotations = [
        {"id": 1, "image_id": 19, "category_id": 90, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 4, 2, 4, 6]]},
        {"id": 2, "image_id": 40, "category_id": 3, "bbox": [5.5, 6, 7, 8], "iscrowd": 1, "area": 9},
        {"id": 3, "image_id": 19, "category_id": 3, "bbox": [30, 20, 15, 5], "segmentation": []},
    ]
    categories = [{"id": 90, "name": "ant"}, {"id": 3, "name": "zebra"}]
    return {"images": images, "annotations": annotations, "categories": categories} | changes


@pytest.fixture
def write(tmp_path):
    for id in (40, 7, 19):
        save(tmp_path / f"images/{id}.png", photo(HEIGHT, WIDTH, id))

    def write(content, name="instances.json"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


def test_each_image_has_its_objects(write, mode):
    ds = fb.open(write(document()), mode=mode)
    assert (ds.classes, ds.array("image_id").tolist()) == (["zebra", "ant"], [40, 7, 19])
    assert [ds.schema[name].kind for name in ("image", "boxes", "masks")] == ["image", "boxes", "mask"]
    first, empty, last = pickle.loads(pickle.dumps(ds))
    assert_same(last["image"], photo(HEIGHT, WIDTH, 19))
    assert_same(last["boxes"], np.float32([[1, 2, 4, 6], [30, 20, 45, 25]]))
    assert_same(last["labels"], [1, 0])
    assert_same(last["category_id"], [90, 3])
    assert (first["iscrowd"].tolist(), first["area"].tolist(), last["area"].tolist()) == ([1], [9], [12, 75])
    assert [empty[name].shape for name in ("boxes", "labels", "masks")] == [(0, 4), (0,), (0, HEIGHT, WIDTH)]
    assert last["masks"].any((1, 2)).tolist() == [True, False]


def assert_like_pycocotools(path, **options):
    ds, theirs = fb.open(path, **options), COCO(path)
    assert len(ds) == len(theirs.imgs)
    for sample in ds:
        own = theirs.imgToAnns[sample["image_id"]]
        boxes = np.reshape([annotation["bbox"] for annotation in own], (-1, 4))
        assert_same(sample["boxes"], np.float32(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])))
        assert [ds.classes[label] for label in sample["labels"]] == [theirs.cats[a["category_id"]]["name"] for a in own]
        for row, annotation in enumerate(own):
            if annotation["segmentation"]:
                assert_same(sample["masks"][row], theirs.annToMask(annotation))
            if "keypoints" in annotation:
                assert_same(sample["keypoints"][row], np.float32(annotation["keypoints"]).reshape(-1, 3))


@pytest.mark.parametrize(
    "name",
    [
        "coco_instances/annotations.json",
        "coco_keypoints/test_coco.json",
        "coco_datumaro/annotations/instances_val.json",
    ],
)
def test_real_files(samples, name):
    assert_like_pycocotools(samples / "annotations" / name)


def test_masks_are_those_of_pycocotools(write):
    rng, shapes = np.random.default_rng(0), []
    for number in range(600):
        polygons = [rng.uniform(-15, 55, 2 * rng.integers(3, 9)).round(number % 3) for _ in range(1 + number % 2)]
        shapes.append([np.r_[polygon, polygon[-2:]].tolist() for polygon in polygons])
    for density in (0, 0.02, 0.5, 1):
        pixels = np.asfortranarray(rng.random((HEIGHT, WIDTH)) < density, np.uint8)
        runs = np.diff(np.r_[0, np.flatnonzero(np.diff(np.r_[0, pixels.ravel("F")])), pixels.size]).tolist()
        shapes += [
            {"size": pixels.shape, "counts": own} for own in (runs, coco_masks.encode(pixels)["counts"].decode())
        ]
    usual = {"image_id": 7, "category_id": 3, "bbox": [0, 0, 5, 5]}
    annotations = [usual | {"id": id, "segmentation": shape} for id, shape in enumerate(shapes)]
    assert_like_pycocotools(write(document(annotations=annotations)))


def test_a_missing_box_is_that_around_the_shape(write):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[3:9, 5:7] = 1
    runs = {"size": pixels.shape, "counts": coco_masks.encode(pixels)["counts"].decode()}
    shapes = [
        {"segmentation": runs},
        {"segmentation": [1, 2, 8, 2, 4, 6], "bbox": []},
        {"keypoints": [0, 0, 0, 4, 5, 2]},
    ]
    sample = fb.open(write(document(annotations=[{"image_id": 40, "category_id": 3} | own for own in shapes])))[0]
    assert sample["boxes"].tolist() == [[5, 3, 7, 9], [1, 2, 8, 6], [4, 5, 4, 5]]
    assert sample["keypoints"].shape == (3, 2, 3)


def test_captions(write):
    captions = [{"id": 1, "image_id": 7, "caption": 'A "cat".'}, {"id": 2, "image_id": 7, "caption": "Zwei Bären"}]
    ds = fb.open(write({"images": document()["images"], "annotations": captions}))
    assert list(ds.schema) == ["image", "captions", "image_id"]
    assert fb.DataLoader(ds, 3).peek()["captions"] == [[], ['A "cat".', "Zwei Bären"], []]


TEXT = json.dumps(document())


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(dict(reversed(document().items())), indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace('"image_id": 19', '"image_id": "19"').replace('"id": 90', '"id": 90.0').encode(),
        TEXT.replace('"iscrowd": 1', '"iscrowd": true').replace("5.5", '"5.5"').encode(),
        TEXT.replace('"file_name": "', '"file_name": "images\\\\').encode(),
        TEXT.replace('"file_name": "', '"file_name": "/home/other/upload/').encode(),
        TEXT.replace('"file_name": "', '"coco_url": "http://127.0.0.1/images/').encode(),
        TEXT.replace(', "height": 30, "width": 40', "").encode(),
        json.dumps({"licenses": [{"text": "x" * 3_000_000}, *range(400_000)]} | document()).encode(),
    ],
    ids=range(9),
)
def test_ways_to_write_the_file(write, content):
    assert everything(fb.open(write(content, "other.json"))) == everything(fb.open(write(document())))


def test_the_images_are_found_or_asked_for(write, tmp_path):
    path = write(document(), "annotations/instances_val2017.json")
    assert len(fb.open(path)[0]["boxes"]) == 1
    (tmp_path / "images").rename(tmp_path / "val2017")
    assert len(fb.open(path)[0]["boxes"]) == 1
    (tmp_path / "val2017").rename(tmp_path / "elsewhere")
    with pytest.raises(fb.FormatError, match=r"40\.png.*files="):
        fb.open(path)
    assert len(fb.open(path, files=tmp_path / "elsewhere")[0]["boxes"]) == 1
    assert len(fb.open(path, fields=["boxes"])[0]["boxes"]) == 1


def test_classes_can_be_numbered_otherwise(write):
    assert fb.open(write(document()), classes=["", "ant", "zebra"])[2]["labels"].tolist() == [1, 2]
    with pytest.raises(fb.SampleError, match="annotation 3 names the category 3, which classes= lacks"):
        fb.open(write(document()), classes=["ant"])[2]
    with pytest.raises(fb.ShapeError, match="classes"):
        fb.concat([fb.open(write(document())), fb.open(write(document(), "b.json"), classes=["ant", "zebra"])])


FAULTS = {
    "names the category 4, which is not listed": {"category_id": 4},
    "names the image 8, which is not listed": {"image_id": 8},
    "lies outside its image of 40x30": {"bbox": [40, 2, 3, 4]},
    "has a box of no possible size": {"bbox": [4, 2, -3, 4]},
    "has a bbox that is not four numbers": {"bbox": [4, 2, 3]},
    "has a polygon far outside": {"segmentation": [[0, 0, 1e12, 0, 5, 5]]},
    "has a mask of 2x3": {"segmentation": {"size": [3, 2], "counts": [6]}},
    "has a segmentation that is neither": {"segmentation": {"size": [30, 40], "counts": "0~"}},
}


@pytest.mark.filterwarnings("ignore:Annotations name")
def test_check_lists_every_bad_entry(write, capsys, tmp_path):
    usual = {"image_id": 7, "category_id": 3, "bbox": [1, 1, 2, 2]}
    bad = [usual | {"id": 100 + number} | change for number, change in enumerate(FAULTS.values())]
    path = write(document(annotations=document()["annotations"] + bad))
    (tmp_path / "images/40.png").unlink()
    assert main(["check", str(path)]) == 1
    report = capsys.readouterr().out
    assert all(f"annotation {100 + number} {fault}" in report for number, fault in enumerate(FAULTS))
    assert ("40.png" in report, report.count("instances.json"), "3 of 4 samples" in report) == (True, 3, True)
    with pytest.warns(UserWarning, match="Annotations name"):
        ds = fb.open(path)
    assert len(ds[2]["boxes"]) == 2
    with pytest.raises(fb.SampleError, match="annotation 100"):
        ds.select("labels")[1]


def test_an_image_of_another_size_is_refused(write, tmp_path):
    save(tmp_path / "images/40.png", photo(15, 20))
    with pytest.raises(fb.SampleError, match="size 40x30 to an image of 20x15"):
        fb.open(write(document()))[0]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_objects_that_were_marked_on_a_turned_photo_fit_its_pixels(write, tmp_path, orientation):
    pixels, exif = np.zeros((WIDTH, HEIGHT, 3), np.uint8), Image.Exif()
    pixels[8:24, :8], exif[274] = 255, orientation
    upright = np.asarray(
        ImageOps.exif_transpose(Image.open(save(tmp_path / "images/7.png", pixels, format="JPEG", exif=exif)))
    )
    runs = coco_masks.encode(np.asfortranarray(upright[..., 0] > 128, np.uint8))
    marked = {"bbox": coco_masks.toBbox(runs).tolist(), "segmentation": runs | {"counts": runs["counts"].decode()}}
    sample = fb.open(write(document(annotations=[{"image_id": 7, "category_id": 3} | marked])))[1]
    assert sample["boxes"].tolist() == [[0, 8, 8, 24]]
    assert_same(sample["masks"][0] > 0, sample["image"][..., 0] > 128)


def test_masks_are_not_looked_at_unless_asked_for(write):
    broken = document()["annotations"][0] | {"segmentation": {"size": [1, 1], "counts": "?"}}
    ds = fb.open(write(document(annotations=[broken]))).map(V.RandomRotation(9), V.SanitizeBoundingBoxes())
    assert len(ds.select("image", "boxes")[2]["boxes"]) == 1
    with pytest.raises(fb.SampleError, match="segmentation"):
        ds[2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-90].encode(), "JSON at byte"),
        (document(images=document()["images"] * 2), "two images have the id 40"),
        (document(categories=[{"id": 3, "name": "a"}, {"id": 3, "name": "b"}]), "two categories"),
    ],
)
def test_a_bad_file(write, content, cause):
    with pytest.raises(fb.FormatError, match=rf"instances\.json.*{cause}"):
        fb.open(write(content))


def test_the_index_of_a_large_file_is_kept_until_it_changes(write, cache_folder):
    many = [document()["annotations"][0] | {"id": id} for id in range(12_000)]
    path = write(document(annotations=many))
    assert [len(fb.open(path, fields=["labels"])[2]["labels"]) for _ in range(2)] == [12_000] * 2
    assert len(list((cache_folder / "indexes").iterdir())) == 1
    assert len(fb.open(write(document(annotations=many[1:])), fields=["labels"])[2]["labels"]) == 11_999


@pytest.mark.parametrize("name", ["a.tar", "a.parquet", "a.h5", "a.safetensors", "a.tfrecord", "cache"])
def test_kinds_are_kept(write, tmp_path, name):
    ds = fb.open(write(document()))
    if name != "cache":
        fb.convert(ds, tmp_path / name, verify=True)
    copy = ds.cache(tmp_path / name) if name == "cache" else fb.open(tmp_path / name)
    steps = V.RandomHorizontalFlip(1), V.CenterCrop(20), V.SanitizeBoundingBoxes()
    assert everything(fb.DataLoader(copy.map(*steps), 3)) == everything(fb.DataLoader(ds.map(*steps), 3))
    assert copy.classes == ds.classes
