"""`decode="scaled"`, against Pillow and exact decoding."""

import io
import random
import struct

import forebay as fb
import numpy as np
import pytest
from forebay import vision as V
from helpers import photo, save
from PIL import Image

SMOOTH = Image.fromarray(photo(50, 70)).resize((611, 453), Image.BICUBIC)
GRAINY = Image.fromarray((SMOOTH + np.random.default_rng(0).normal(0, 9, (453, 611, 1))).clip(0, 255).astype(np.uint8))
BASELINE = [
    *(("RGB", {"subsampling": subsampling}) for subsampling in (0, 1, 2)),
    ("L", {}),
    ("L", {"subsampling": 2}),
    # Long codes, and blocks that use their last coefficient.
    ("RGB", {"quality": 100}),
    ("RGB", {"quality": 98, "optimize": True}),
    ("RGB", {"restart_marker_blocks": 5}),
    ("RGB", {"qtables": [[3] * 32 + [300] * 32] * 2}),
]


def error(path, *steps):
    exact, scaled = (fb.open(path, decode=how).take([0] * 8).map(*steps) for how in (True, "scaled"))
    exact, scaled = (fb.DataLoader(ds, 8).peek()["image"].astype(int) for ds in (exact, scaled))
    return np.abs(exact - scaled).mean()


@pytest.mark.parametrize(("mode", "options"), BASELINE)
@pytest.mark.parametrize("side", [180, 90, 45])
def test_a_baseline_file_is_close_to_exact(tmp_path, mode, options, side):
    path = save(tmp_path / "a.jpg", GRAINY.convert(mode), **options)
    assert 0 < error(path, V.Resize(side)) < 2
    assert 0 < error(path, V.Resize(side), V.RandomCrop(9), V.RandomHorizontalFlip()) < 2
    assert 0 < error(path, V.RandomResizedCrop(side // 2, scale=(0.3, 0.5))) < 2


@pytest.mark.parametrize("side", [180, 90, 45])
def test_chroma_that_is_halved_only_downwards(tmp_path, side):
    # Pillow does not write this kind, but the blocks of its opposite make one, of another image.
    path = save(tmp_path / "a.jpg", SMOOTH, subsampling=1)
    frame = struct.Struct(">HHBBB").pack
    turned = path.read_bytes().replace(frame(453, 611, 3, 1, 0x21), frame(611, 453, 3, 1, 0x12))
    path.write_bytes(turned)
    assert Image.open(io.BytesIO(turned)).size == (453, 611)
    assert 0 < error(path, V.Resize(side)) < 4


def test_an_eighth_is_what_pillow_drafts(tmp_path):
    path = save(tmp_path / "a.jpg", GRAINY.crop((0, 0, 608, 448)), subsampling=0, quality=95)
    with Image.open(path) as drafted:
        drafted.draft("RGB", (76, 56))
        expected = np.asarray(drafted, int)
    assert np.abs(fb.open(path, decode="scaled").map(V.Resize((56, 76)))[0]["image"] - expected).max() <= 2


def test_what_would_gain_nothing_is_exact(tmp_path):
    path = save(tmp_path / "a.jpg", SMOOTH)
    for steps in ([], [V.Resize(230)], [V.CenterCrop(50)], [V.Resize(50, interpolation="nearest")]):
        assert error(path, *steps) == 0
    assert error(save(tmp_path / "small.jpg", photo(199, 200)), V.Resize(20)) == 0
    assert error(save(tmp_path / "cmyk.jpg", SMOOTH.convert("CMYK")), V.Resize(45)) == 0
    assert error(save(tmp_path / "rgb.jpg", SMOOTH, keep_rgb=True), V.Resize(45)) == 0


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_progressive_file_is_reduced_only_by_eight(tmp_path, mode):
    path = save(tmp_path / "a.jpg", SMOOTH.convert(mode), progressive=True, subsampling=0)
    assert error(path, V.Resize(90)) == 0 < error(path, V.Resize(45)) < 2
    for steps in ([V.Resize(50), V.CenterCrop(32)], [V.RandomResizedCrop(20, scale=(0.7, 1))]):
        assert 0 < error(path, *steps, V.RandomHorizontalFlip()) < 2
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(fb.SampleError, match=r"a\.jpg.*cut short"):
        fb.open(path, decode="scaled").map(V.Resize(45))[0]


def test_real_files_are_close_to_exact(samples):
    compared = 0
    for path in sorted(samples.rglob("*.jp*g")):
        try:
            side = min(fb.open(path)[0]["image"].shape[:2])
        except fb.ForebayError:
            continue
        for factor in (3, 6, 12) if side >= 100 else ():
            assert error(path, V.Resize(side // factor)) < 5, (path, factor)
            compared += 1
    assert compared > 50


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("end", [b"", b"\xff\xd9", bytes(5000)], ids=["open", "closed", "zeros"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, options, end):
    path = save(tmp_path / "a.jpg", GRAINY, **options)
    path.write_bytes(path.read_bytes()[:-5000] + end)
    with pytest.raises(fb.SampleError, match=r"a\.jpg.*cut short"):
        fb.open(path, decode="scaled").map(V.Resize(45))[0]


def test_changed_bytes_give_an_error_or_data(tmp_path):
    path = save(tmp_path / "a.jpg", SMOOTH.resize((200, 201)), quality=10, optimize=True, restart_marker_blocks=40)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(3000):
        changed = bytearray(whole)
        changed[rng.randrange(len(whole))] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(changed)
        try:
            fb.open(path, decode="scaled").map(V.Resize(rng.choice([20, 40, 80])))[0]
        except fb.ForebayError as error:
            assert "structure is not valid" not in str(error), "a panic was caught"
            refused += 1
    assert 300 < refused < 2700


@pytest.mark.parametrize("side", [80, 20])
def test_damaged_pixels_are_refused_where_exact_decoding_refuses_them(tmp_path, side):
    path = save(tmp_path / "a.jpg", GRAINY.crop((0, 0, 200, 200)), quality=95)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        changed = bytearray(whole)
        changed[rng.randrange(1000, len(whole))] = rng.randrange(255)
        path.write_bytes(changed)
        try:
            fb.open(path).map(V.Resize(side))[0]
        except fb.SampleError:
            refused += 1
            with pytest.raises(fb.SampleError, match=r"a\.jpg"):
                fb.open(path, decode="scaled").map(V.Resize(side))[0]
    assert refused > 30
