"""Decoding, against Pillow."""

import io

import forebay as fb
import numpy as np
import pytest
import tifffile
from forebay import vision as V
from helpers import assert_close, assert_same, photo, save
from PIL import Image

RGB = Image.fromarray(photo(61, 83))
KINDS = [
    *(("jpg", "RGB", {"subsampling": s, "progressive": p}) for s in (0, 1, 2) for p in (False, True)),
    ("jpg", "RGB", {"keep_rgb": True}),
    ("jpg", "RGB", {"restart_marker_blocks": 3, "optimize": True}),
    *(("jpg", mode, {"progressive": p}) for mode in ("L", "CMYK") for p in (False, True)),
    *(("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    ("png", "P", {"transparency": 3}),
    *(("webp", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)),
    *(("tif", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
    *(("tif", "RGB", {"compression": c}) for c in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")),
    ("tif", "P", {"big_tiff": True}),
    ("tif", "1", {"compression": "group4"}),
    *(("bmp", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
    ("ppm", "RGB", {}),
    ("pgm", "L", {}),
]


def converted(mode):
    image = RGB.convert(mode)
    if mode.endswith("A"):
        image.putalpha(RGB.getchannel("G").transpose(Image.FLIP_LEFT_RIGHT))
    return image


def one(path, **options):
    return fb.open(path, **options)[0]["image"]


@pytest.mark.parametrize(("suffix", "stored", "options"), KINDS, ids=str)
def test_pixels_are_pillows(tmp_path, suffix, stored, options):
    path = save(tmp_path / f"a.{suffix}", converted(stored), **options)
    reference, levels = Image.open(path), 2 if "jpeg" in options.values() else 0
    assert_close(one(path), reference.convert("RGB"), levels)
    assert_close(one(path, color="gray"), reference.convert("RGB").convert("L"), levels)
    if stored != "1" and suffix != "bmp":
        assert_close(one(path, color="keep"), reference, levels)
    assert one(path, decode=False) == path.read_bytes()
    cropped = fb.open(path).map(V.CenterCrop((21, 33)))[0]["image"]
    assert_same(cropped, one(path)[20:41, 25:58])


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (3, 2), (8, 8), (5, 17), (17, 5), (33, 16), (300, 301)])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_jpegs_of_awkward_sizes(tmp_path, size, subsampling):
    path = save(tmp_path / "a.jpg", photo(*size), subsampling=subsampling)
    assert_close(one(path), Image.open(path))


@pytest.mark.parametrize("size", [(1, 1), (32, 32), (400, 300)])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_small_and_large_pngs(tmp_path, size, channels):
    pixels = np.dstack([photo(*size), photo(*size, seed=1)])[..., :channels]
    path = save(tmp_path / "a.png", pixels[..., 0] if channels == 1 else pixels)
    assert_same(one(path), Image.open(path).convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bits_keep_their_high_byte_with_a_warning(tmp_path, suffix):
    deep = np.random.default_rng(0).integers(0, 65536, (9, 7), np.uint16)
    path = save(tmp_path / f"a.{suffix}", deep)
    with pytest.warns(UserWarning, match="high byte"):
        assert_same(one(path), np.dstack([deep >> 8] * 3).astype(np.uint8))
    with pytest.warns(UserWarning, match="high byte"):
        fb.DataLoader(fb.open(path)).peek()
    assert_same(one(path, color="keep"), deep)
    assert fb.open(path, color="keep").schema["image"] == ("image", np.uint16, (None, None))
    assert_close(fb.open(path, color="keep").map(V.ToTensor())[0]["image"], deep[None] / 65535, 1e-7)


@pytest.mark.parametrize(("suffix", "options"), [("png", {}), ("png", {"bits": 4}), ("tif", {}), ("bmp", {})])
def test_masks_keep_their_indices(tmp_path, suffix, options):
    indices = (photo(9, 7)[..., 0] % 5).astype(np.uint8)
    mask = Image.fromarray(indices)
    mask.putpalette(range(200, 215))
    assert_same(one(save(tmp_path / f"a.{suffix}", mask, **options), color="mask"), indices)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_tiff_of_measurements_is_kept_but_not_shown_as_colours(tmp_path, dtype):
    depths = np.linspace(-5, 1e6, 12).reshape(3, 4).astype(dtype)
    assert_same(one(save(tmp_path / "a.tif", depths), color="keep"), depths)
    with pytest.raises(fb.SampleError, match='color="keep"'):
        one(tmp_path / "a.tif")


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("chunks", [{"tile": (16, 32)}, {"rowsperstrip": 7}], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f4"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiles_strips_and_planes(tmp_path, planes, chunks, dtype, compression):
    pixels = (photo(37, 45) * np.uint16(1 if dtype == "u1" else 251)).astype(dtype)
    stored = pixels.transpose(2, 0, 1) if planes == "separate" else pixels
    tifffile.imwrite(
        tmp_path / "a.tif", stored, photometric="rgb", planarconfig=planes, compression=compression, **chunks
    )
    assert_same(one(tmp_path / "a.tif", color="keep"), pixels)


def test_a_mask_of_colours_is_refused(tmp_path):
    with pytest.raises(fb.SampleError, match="colours, not indices"):
        one(save(tmp_path / "a.png", RGB), color="mask")


@pytest.mark.parametrize("stored", ["PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_the_decoder_is_chosen_by_content(tmp_path, stored):
    path = save(tmp_path / "a.JPEG", RGB, format=stored)
    assert_same(one(tmp_path), Image.open(path).convert("RGB"))


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("jpg", {}),
        ("jpg", {"progressive": True}),
        ("png", {}),
        ("webp", {}),
        ("webp", {"lossless": True}),
        ("tif", {}),
        ("bmp", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("share", [0, 0.001, 0.05, 0.6, 0.97])
def test_a_cut_image_is_an_error_also_where_the_crop_is_whole(tmp_path, suffix, options, share):
    path = save(tmp_path / f"a.{suffix}", photo(200, 120), **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    for ds in (fb.open(tmp_path), fb.open(tmp_path).map(V.CenterCrop(4))):
        with pytest.raises(fb.SampleError, match=path.name):
            ds[0]


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(20_000)], ids=["closed", "zero-filled"])
def test_a_cut_jpeg_that_was_patched_up_is_never_half_grey(tmp_path, progressive, ending):
    path = save(tmp_path / "a.jpg", photo(200, 120), progressive=progressive)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5] + ending)
    with pytest.raises(fb.SampleError):
        one(path)


def test_the_end_of_an_embedded_thumbnail_does_not_hide_a_cut(tmp_path):
    thumbnail = io.BytesIO()
    RGB.save(thumbnail, "JPEG")
    path = save(tmp_path / "a.jpg", photo(200, 120), comment=thumbnail.getvalue())
    assert one(path).shape == (200, 120, 3)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(fb.SampleError, match="cut short"):
        fb.open(path).map(V.CenterCrop(4))[0]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.replace(b"\xff\xdb", b"\x00\x11\x22\xff\xdb", 1),
        lambda file: file.replace(b"\xff\xda", b"\xff\xff\xff\xda", 1),
        lambda file: file + b"trailing bytes",
        lambda file: file[:-2] + b"\x01\x02" * 20 + file[-2:],
        lambda file: file.replace(b"\xff\xdb", b"\xff\xe1\x00\x08Exif\x00\x00\xff\xe2\x00\x02\xff\xdb", 1),
    ],
    ids=["in the header", "fill bytes", "after the end", "before the end", "empty metadata"],
)
def test_stray_bytes_that_pillow_accepts_are_accepted(tmp_path, options, change):
    path = save(tmp_path / "a.jpg", RGB, **options)
    path.write_bytes(change(path.read_bytes()))
    assert_same(one(path), Image.open(path))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp"])
def test_changed_bytes_give_an_error_or_pixels_and_never_a_crash(tmp_path, suffix, monkeypatch):
    good, rng = np.fromfile(save(tmp_path / f"0.{suffix}", photo(20, 24)), np.uint8), np.random.default_rng(0)
    for number in range(1, 300):
        changed = good.copy()
        changed[rng.integers(min(len(good), 700), size=2)] = rng.integers(256, size=2)
        changed.tofile(tmp_path / f"{number}.{suffix}")
    errors = fb.open(tmp_path)._native.check(0, 300)
    assert errors and all(error.index > 0 and suffix in error.path for error in errors)


def test_too_many_pixels_are_refused_with_the_way_to_allow_them(tmp_path):
    path = save(tmp_path / "a.jpg", RGB)
    path.write_bytes(path.read_bytes().replace(bytes([8, 0, 61, 0, 83]), bytes([8, 255, 0, 255, 0])))
    with pytest.raises(fb.LimitError, match=r"a\.jpg.*FOREBAY_MAX_PIXELS"):
        one(path)


def test_any_crop_of_a_real_jpeg_is_that_crop_of_the_whole(samples):
    rng, compared = np.random.default_rng(0), 0
    for path in sorted(samples.rglob("*.jp*g")):
        try:
            whole = (ds := fb.open(path, labels=False).select("image"))[0]["image"]
        except fb.ForebayError:
            continue
        for _ in range(4):
            top, left = (int(rng.integers(side)) for side in whole.shape[:2])
            height, width = int(rng.integers(whole.shape[0] - top)) + 1, int(rng.integers(whole.shape[1] - left)) + 1
            # A centre crop of the image, once that is padded so as to have the rectangle in its middle.
            spare = [whole.shape[1] - width - 2 * left, whole.shape[0] - height - 2 * top]
            padding = [max(own, 0) for own in spare] + [max(-own, 0) for own in spare]
            crop = ds.map(fb.vision.Pad(padding), fb.vision.CenterCrop((height, width)))[0]["image"]
            np.testing.assert_array_equal(crop, whole[top : top + height, left : left + width], err_msg=str(path))
            compared += 1
    assert compared > 40
