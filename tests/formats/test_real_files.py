"""Files that other programs wrote, against their reference readers."""

import forebay as fb
import numpy as np
import pytest
import safetensors.torch
import torch
from forebay._common import _arrays
from helpers import assert_close, assert_same
from PIL import Image, UnidentifiedImageError


@pytest.mark.filterwarnings("ignore:16-bit", "ignore:Palette images")
def test_images_are_pillows(samples):
    paths = [
        p
        for name in ("images", "photos", "tusimple")
        for p in (samples / name).rglob("*.*")
        if p.suffix not in (".tsv", ".txt", ".json")
    ]
    assert len(paths) > 150
    for path in paths:
        try:
            reference = Image.open(path)
        except UnidentifiedImageError:
            with pytest.raises(fb.SampleError, match="is not read"):
                fb.open(path)[0]
            continue
        if reference.mode.startswith("I;16"):
            reference = Image.fromarray((np.asarray(reference) >> 8).astype(np.uint8))
        try:
            assert_close(fb.open(path)[0]["image"], reference.convert("RGB"))
        except AssertionError as error:
            raise AssertionError(path) from error


def flat(thing, name=""):
    if not isinstance(thing, dict):
        return {name or "data": thing}
    return {k: v for key, value in thing.items() for k, v in flat(value, f"{name}/{key}".lstrip("/")).items()}


def test_tensor_files_are_their_libraries(samples, mode):
    readers = {".npy": np.load, ".npz": lambda path: dict(np.load(path)), ".safetensors": safetensors.torch.load_file}
    paths = [*(samples / "tensors").rglob("*.*"), samples / "odd/fortran.npy", samples / "odd/bfloat16.safetensors"]
    paths = [path for path in paths if not any(word in path.name for word in ("SOURCES", "objarr", "legacy"))]
    assert len(paths) > 25
    for path in paths:
        expected, sample = flat(readers.get(path.suffix, torch.load)(path)), fb.open(path, rows=False, mode=mode)[0]
        assert sample.keys() == expected.keys()
        for name, value in expected.items():
            assert_same(sample[name], _arrays.as_array(value))


def test_legacy_pt_files(samples):
    for path in (samples / "tensors").glob("*legacy*"):
        sample = fb.open(path, rows=False)[0]  # it has passed the allow-list, so unpickling it is safe
        for name, tensor in torch.load(path, weights_only=False).items():
            assert_same(sample[name], tensor)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("numpy_py3-objarr.npy", "object array"), ("burn_checkpoint.pt", "fields="), ("burn_scalar.pt", "first axis")],
)
def test_files_that_hold_no_rows(samples, name, cause):
    with pytest.raises(fb.ForebayError, match=cause):
        fb.open(samples / "tensors" / name)


def test_folders(samples):
    audio = fb.open(samples / "tensors/folder_audio")
    assert fb.DataLoader(audio, 5, collate={"data": "pad"}).peek()["data_length"].tolist() == [
        28960,
        35600,
        38240,
        67600,
        38240,
    ]
    cats = fb.open(samples / "images/folder_webp_lossy")
    assert (len(cats), list(cats.schema), len(fb.open(samples / "photos"))) == (11, ["image"], 25)


def test_faults_that_users_of_other_loaders_reported(samples):
    for name, colours in [
        ("png_named_jpeg", [(128, 128, 128), (10, 200, 30)]),
        ("cmyk_jpeg", [(255, 0, 0), (0, 127, 127)]),
    ]:
        batch = fb.DataLoader(fb.open(samples / "odd" / name), 2).peek()
        assert_close(batch["image"], np.broadcast_to(np.array(colours)[:, None, None], (2, 16, 24, 3)))
        assert batch["label"].tolist() == [0, 1]
    ds = fb.open(samples / "odd/truncated_jpeg")
    assert ds[0]["image"].shape == ds[2]["image"].shape == (64, 64, 3)
    with pytest.raises(fb.SampleError, match=r"a/1\.jpg"):
        ds[1]
