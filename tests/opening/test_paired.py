import pickle

import forebay as fb
import numpy as np
import pytest
from forebay import vision as V
from helpers import assert_same, encoded, flat, npy, numbers, pack, save
from PIL import Image


def plane(number, dtype=np.uint8):
    return encoded(np.full((4, 6), number, dtype))


def assert_paired(ds, count=3):
    assert (ds.schema["mask"].kind, numbers(ds)) == ("mask", list(range(count)))
    assert [int(sample["mask"][0, 0]) for sample in ds] == list(range(count))


# The names of an image and of its mask, and what is passed for each.
NAMINGS = {
    "VOC": ("JPEGImages/2007_{}.jpg", "SegmentationClass/2007_{}.png", "JPEGImages", "SegmentationClass"),
    "Cityscapes": (
        "left/train/c{0}/c{0}_00_leftImg8bit.png",
        "gt/train/c{0}/c{0}_00_gtFine_labelIds.png",
        "left/train",
        "gt/train/*/*_labelIds.png",
    ),
    "ADE20K": ("ade/ADE_{}.jpg", "ade/ADE_{}_seg.png", "ade/*.jpg", "ade/*_seg.png"),
    "within": ("all/{}.png", "all/{}_mask.png", "all/*.png", "all/*_mask.png"),
    "prefixes": ("a/img{}.PNG", "b/Mask-{}.png", "a", "b/"),
    "dots": ("a/scan.{}.png", "b/scan.{}.tif", "a", "b"),
}


@pytest.mark.parametrize("place", ["data/", "data.zip/", "data.tar::"])
@pytest.mark.parametrize("naming", NAMINGS)
def test_files_are_paired_by_what_varies(tmp_path, naming, place):
    image, mask, *paths = NAMINGS[naming]
    files = {"a/README.md": b"", "gt/train/c9/c9_00_gtFine_color.png": flat(9)}
    for number, name in enumerate([9, 10, 200]):
        files |= {image.format(name): flat(number), mask.format(name): plane(number)}
    pack(tmp_path / place.strip("/:"), files)
    ds = fb.open({name: f"{tmp_path}/{place}{path}" for name, path in zip(["image", "mask"], paths, strict=True)})
    assert_paired(pickle.loads(pickle.dumps(ds)))
    assert (list(ds.schema), ds.with_path()[0]["path"].endswith(image.format(9))) == (["image", "mask"], True)


def test_an_archive_for_each_field(tmp_path, mode):
    images = pack(tmp_path / "images.zip", {f"train/{i}.png": flat(i) for i in range(3)})
    masks = pack(tmp_path / "masks.tgz", {f"train_masks/{i}_mask.png": plane(i) for i in (2, 0, 1)})
    assert_paired(fb.open({"image": images, "mask": masks}, mode=mode))


@pytest.mark.parametrize(("lacking", "single"), [("b/1.png", r"a/1\.png"), ("a/1.png", r"b/1\.png")])
def test_a_file_without_a_partner_is_an_error(tmp_path, lacking, single):
    pack(tmp_path, {f"{folder}/{i}.png": plane(i) for folder in "ab" for i in range(3)})
    (tmp_path / lacking).unlink()
    with pytest.raises(fb.FormatError, match=f"{single}.*no partner"):
        fb.open({"image": tmp_path / "a", "mask": tmp_path / "b"})


def test_other_numbers_or_two_candidates_are_no_partners(tmp_path):
    pack(
        tmp_path, {name: plane(0) for name in ("a/11.png", "a/12.png", "b/21.png", "b/22.png", "c/11.png", "c/11.tif")}
    )
    with pytest.raises(fb.FormatError, match="no partner"):
        fb.open({"image": tmp_path / "a", "mask": tmp_path / "b"})
    with pytest.raises(fb.FormatError, match="same partner"):
        fb.open({"image": tmp_path / "a", "mask": tmp_path / "c"})


def test_a_list_picks_the_samples_and_a_table_labels_them(tmp_path):
    pack(tmp_path, {f"a/n{i}.png": flat(i) for i in range(4)} | {f"b/n{i}.png": plane(i) for i in range(2)})
    pack(tmp_path, {"train.txt": b"n0\nn1\n", "labels.csv": b"file,label\nn1,dog\nn0,emu\n"})
    fields = {"image": tmp_path / "a", "mask": tmp_path / "b"}
    assert_paired(fb.open(fields, labels=tmp_path / "train.txt"), 2)
    ds = fb.open(fields, labels=tmp_path / "labels.csv")
    assert (ds.classes, ds.array("label").tolist()) == (["dog", "emu"], [1, 0])


def test_depths_palettes_arrays_and_text_keep_their_values(tmp_path):
    indexed = Image.fromarray(np.full((4, 6), 3, np.uint8)).convert("P")
    indexed.putpalette([9] * 768)
    for i in range(2):
        save(tmp_path / f"parts/{i}.png", indexed)
        pack(tmp_path, {f"rgb/{i}.png": flat(i), f"depth/{i}.png": plane(40_001, np.uint16), f"caption/{i}.txt": b"hi"})
        pack(tmp_path, {f"flow/{i}.npy": npy(np.full((4, 6), 0.5, np.float32))})
    ds = fb.open({name: tmp_path / name for name in ("rgb", "depth", "parts", "flow", "caption")})
    sample = ds.with_kinds(depth="mask", parts="mask", flow="mask").map(V.Resize((2, 3)), V.ToTensor())[1]
    assert (sample["rgb"].shape, sample["caption"]) == ((3, 2, 3), "hi")
    for name, value in {"depth": np.uint16(40_001), "parts": np.uint8(3), "flow": np.float32(0.5)}.items():
        assert_same(sample[name], np.full((2, 3), value))
