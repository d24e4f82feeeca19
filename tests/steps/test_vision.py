"""The steps, against Pillow and torchvision."""

import itertools

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from helpers import assert_close, assert_same, photo, save
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms as T
from torchvision.transforms import functional as F

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NOISE = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)


def copies(count, **fields):
    return fb.from_arrays(**{name: np.broadcast_to(value, (count, *value.shape)) for name, value in fields.items()})


def draws(pixels, *steps, count=1):
    ds = copies(count, image=pixels).map(*steps)
    batch = fb.DataLoader(ds, count).peek()["image"]
    assert (batch.dtype, batch.shape[1:]) == ds.schema["image"][1:]
    return batch


def apply(pixels, *steps):
    return draws(pixels, *steps)[0]


def coordinates(height, width):
    y, x = np.mgrid[:height, :width]
    return np.dstack([y, x, y * 0 + 255]).astype(np.uint8)


def assert_same_distribution(ours, theirs):
    for a, b in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert ks_2samp(a, b).pvalue > 1e-4


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"])
@pytest.mark.parametrize(
    "size", [(40, 50), (224, 224), (97, 30), (200, 131), (1, 1), (3, 400), (30, 400), (20, 100), (96, 130)]
)
@pytest.mark.parametrize("grey", [False, True])
def test_resize_is_pillows(name, size, grey):
    pixels = NOISE[..., 0] if grey else NOISE
    expected = Image.fromarray(pixels).resize(size[::-1], getattr(Image, name.upper()))
    assert_close(apply(pixels, V.Resize(size, name)), expected, 0 if name == "nearest" else 2)


@pytest.mark.parametrize("mode", [T.InterpolationMode.BILINEAR, T.InterpolationMode.BICUBIC])
@pytest.mark.parametrize("size", [(30, 41), (150, 200)])
def test_resize_without_antialiasing_is_torchs(mode, size):
    pixels = photo(97, 131) // 2 + 64
    expected = F.resize(torch.from_numpy(pixels).permute(2, 0, 1).float(), size, mode, antialias=False)
    assert_close(apply(pixels, V.Resize(size, mode, antialias=False)), expected.permute(1, 2, 0))


@pytest.mark.parametrize("shape", [(97, 131), (131, 97), (50, 50), (10, 333)])
@pytest.mark.parametrize("options", [{"size": 37}, {"size": [37]}, {"size": 37, "max_size": 45}])
def test_resize_by_the_shorter_side(shape, options):
    assert_close(apply(photo(*shape), V.Resize(**options)), T.Resize(**options)(Image.fromarray(photo(*shape))))


@pytest.mark.parametrize("size", [1, 32, 33, (94, 130), (100, 20), (120, 140)])
def test_center_crop(size):
    assert_same(apply(NOISE, V.CenterCrop(size)), T.CenterCrop(size)(Image.fromarray(NOISE)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_the_evaluation_recipe_is_torchvisions(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", photo(375, 500))
    ours = fb.open(path).map(V.Resize(256), V.CenterCrop(224), V.ToTensor(), V.Normalize(MEAN, STD))[0]["image"]
    theirs = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), T.Normalize(MEAN, STD)])(Image.open(path))
    assert_close(ours, theirs, 2 / 255 / min(STD))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_to_tensor_and_normalize_are_exact(dtype):
    expected = T.Normalize(MEAN, STD)(T.ToTensor()(NOISE)).to(getattr(torch, dtype))
    ours = apply(NOISE, V.ToTensor(dtype), V.Normalize(MEAN, STD))
    assert ours.dtype.name == dtype
    assert_same(ours.astype(np.float32), expected.float())
    assert_same(apply(NOISE, V.ToTensor(torch.uint8)), NOISE.transpose(2, 0, 1))
    assert_same(apply(NOISE[..., 0], V.ToTensor()), T.ToTensor()(NOISE[..., 0].copy()))


@pytest.mark.parametrize("width", [640, 648, 651])
def test_large_tensors_are_exact_too(width):
    """From 2 MiB on, aligned rows are written past the processor's caches."""
    pixels = np.random.default_rng(0).integers(0, 256, (3, 300, width, 3), np.uint8)
    ds = fb.from_arrays(image=pixels).map(V.RandomVerticalFlip(1), V.ToTensor(), V.Normalize(MEAN, STD))
    expected = [T.Normalize(MEAN, STD)(T.ToTensor()(image)).flip(1) for image in pixels]
    assert_same(next(iter(fb.DataLoader(ds, 3)))["image"], torch.stack(expected))


def test_fusing_changes_no_value(tmp_path):
    """Each order of three steps, against the same with a callable between them, which forces each to finish."""
    source = fb.open(save(tmp_path / "a.jpg", photo(61, 83)))
    steps = [V.RandomCrop(20, 3), V.RandomCrop(18, pad_if_needed=True), V.Resize((33, 27)), V.Resize(40, "nearest")]
    steps += [V.RandomResizedCrop(24), V.RandomHorizontalFlip(1), V.RandomVerticalFlip(1), V.RandomErasing(1, value=9)]
    for chain in itertools.permutations(steps, 3):
        fused, apart = source.map(*chain, V.ToTensor()), source
        for step in (*chain, V.ToTensor()):
            apart = apart.map(step).map(lambda image: image, on="image")
        assert_same(*(fb.DataLoader(ds, num_workers=0).peek()["image"] for ds in (fused, apart)))


@pytest.mark.parametrize(
    "step",
    [V.RandomCrop(50, 9), V.RandomHorizontalFlip(1), V.Resize(40), V.RandomErasing(1, value=0.25), V.Normalize(0.5, 2)],
    ids=repr,
)
def test_steps_also_take_float_arrays_with_channels_first(step):
    tensor = T.ToTensor()(photo(61, 83)).numpy()
    assert_close(apply(tensor, step), apply(photo(61, 83), V.ToTensor(), step), 1.1 / 255)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_random_crop_reaches_every_window_of_the_padded_image_equally(mode):
    pixels, padding = NOISE[:6, :7], (3, 1, 2, 2)
    padded = np.asarray(F.pad(Image.fromarray(pixels), padding, (1, 2, 3), mode))
    windows = {padded[y : y + 7, x : x + 9].tobytes() for y in range(3) for x in range(4)}
    crops = [
        crop.tobytes() for crop in draws(pixels, V.RandomCrop((7, 9), padding, False, (1, 2, 3), mode), count=2400)
    ]
    assert set(crops) == windows
    assert all(140 < crops.count(window) < 260 for window in windows)


def test_random_crop_of_a_small_image():
    with pytest.raises(fb.SampleError, match="pad_if_needed"):
        apply(NOISE, V.RandomCrop(100))
    rows = {
        crop[:, 0].any(axis=1).argmax() for crop in draws(NOISE | 1, V.RandomCrop(100, pad_if_needed=True), count=99)
    }
    assert rows == {0, 1, 2, 3}


@pytest.mark.parametrize(("shape", "scale"), [((120, 160), (0.08, 1)), ((30, 250), (0.3, 1)), ((250, 30), (0.9, 1))])
def test_random_resized_crop_draws_as_torchvision(shape, scale):
    crops = draws(coordinates(*shape), V.RandomResizedCrop(130, scale, interpolation="nearest"), count=1500).astype(int)
    ours = np.hstack([crops[:, 0, 0, :2], crops[:, -1, -1, :2] - crops[:, 0, 0, :2] + 1])
    torch.manual_seed(0)
    theirs = [T.RandomResizedCrop.get_params(torch.empty(3, *shape), scale, (3 / 4, 4 / 3)) for _ in range(1500)]
    assert_same_distribution(ours, theirs)


def test_random_resized_crop_is_pillows_crop_and_resize(tmp_path):
    path = save(tmp_path / "a.jpg", photo(120, 160))
    boxes = draws(coordinates(120, 160), V.RandomResizedCrop(170, interpolation="nearest"), count=20).astype(int)
    crops = fb.DataLoader(fb.open(path).take([0] * 20).map(V.RandomResizedCrop(64)), 20).peek()["image"]
    for box, crop in zip(boxes, crops, strict=True):
        (top, left, _), (bottom, right, _) = box[0, 0], box[-1, -1] + 1
        assert_close(crop, Image.open(path).crop((left, top, right, bottom)).resize((64, 64), Image.BILINEAR))


@pytest.mark.parametrize(("step", "axis"), [(V.RandomHorizontalFlip, 1), (V.RandomVerticalFlip, 0)])
def test_flips(step, axis):
    assert_same(apply(NOISE, step(1)), np.flip(NOISE, axis))
    flipped = [not np.array_equal(x, NOISE[:4, :4]) for x in draws(NOISE[:4, :4], step(0.25), count=2000)]
    assert 0.21 < np.mean(flipped) < 0.29


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
@pytest.mark.parametrize("factor", [0, 0.6, 1.7])
def test_color_jitter_is_pillows(name, factor):
    expected = getattr(F, f"adjust_{name}")(Image.fromarray(NOISE), factor)
    assert_close(apply(NOISE, V.ColorJitter(**{name: (factor, factor)})), expected, 1)


@pytest.mark.parametrize("shift", [-0.5, -0.1, 0.03, 0.4])
def test_hue_is_torchvisions(shift):
    expected = F.adjust_hue(T.ToTensor()(NOISE), shift).permute(1, 2, 0) * 255
    assert_close(apply(NOISE, V.ColorJitter(hue=(shift, shift))), expected, 0.51)


def test_color_jitter_draws_as_torchvision():
    pixels, options = photo(8, 8), (0.5, 0.4, 0.6, 0.2)
    torch.manual_seed(0)
    theirs = np.stack([T.ColorJitter(*options)(Image.fromarray(pixels)) for _ in range(1500)])
    assert_same_distribution(draws(pixels, V.ColorJitter(*options), count=1500)[:, 2, 2], theirs[:, 2, 2])


@pytest.mark.parametrize("channels", [1, 3])
def test_grayscale(channels):
    assert_same(apply(NOISE, V.Grayscale(channels)), np.atleast_3d(T.Grayscale(channels)(Image.fromarray(NOISE))))


def test_random_erasing_draws_as_torchvision():
    def box(image):
        rows, columns = (np.asarray(image[0] == 0).any(axis) for axis in (1, 0))
        return rows.argmax(), columns.argmax(), rows.sum(), columns.sum()

    white = np.full((40, 60, 3), 255, np.uint8)
    torch.manual_seed(0)
    theirs = [box(T.RandomErasing(0.7)(torch.ones(3, 40, 60))) for _ in range(1500)]
    assert_same_distribution([box(x) for x in draws(white, V.ToTensor(), V.RandomErasing(0.7), count=1500)], theirs)
    noise = draws(white, V.ToTensor(), V.RandomErasing(1, value="random"), count=50)
    assert abs(noise[noise != 1].mean()) < 0.03 and abs(noise[noise != 1].std() - 1) < 0.03


@pytest.mark.parametrize(("name", "on"), [("mask", None), ("parts", None), ("parts", ("image", "parts"))])
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_masks_follow_the_geometry_and_nothing_else(name, on, dtype):
    blocks = np.random.default_rng(0).integers(1, 5, (6, 8)).repeat(16, 0).repeat(16, 1) * 50
    ds = copies(30, image=np.dstack([blocks] * 3).astype(np.uint8), **{name: blocks.astype(dtype)})
    steps = [
        V.RandomResizedCrop(80),
        V.RandomHorizontalFlip(),
        V.RandomCrop(80, 4),
        V.ToTensor(),
        V.Normalize(0, 1 / 255),
    ]
    batch = fb.DataLoader(ds.map(*steps, on=on), 30).peek()
    assert (batch[name].dtype, batch[name].shape) == (dtype, (30, 80, 80))
    assert set(np.unique(batch[name])) == {0, 50, 100, 150, 200}
    assert (np.abs(batch["image"][:, 0] - batch[name]) < 1).mean(axis=(1, 2)).min() > 0.75
    resized = ds.map(V.Resize((37, 51)), V.ColorJitter(0.9), V.RandomErasing(1), on=on)[0][name]
    assert_same(resized, np.asarray(Image.fromarray(blocks.astype(np.uint8)).resize((51, 37), Image.NEAREST), dtype))


def test_several_images_need_on_and_then_share_their_draws():
    ds = copies(8, left=NOISE, right=NOISE)
    with pytest.raises(ValueError, match=r'on=\["left", "right"\]'):
        ds.map(V.RandomCrop(9))
    steps = V.RandomCrop(30), V.ColorJitter(0.5), V.RandomErasing(value="random")
    batch = fb.DataLoader(ds.map(*steps, on=["left", "right"]), 8).peek()
    assert_same(batch["left"], batch["right"])
    assert_same(ds.map(*steps, on="left")[0]["right"], NOISE)
    with pytest.raises(fb.SampleError, match="one size"):
        copies(1, image=NOISE, mask=np.zeros((9, 9), int)).map(V.RandomCrop(5))[0]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([V.Normalize(MEAN, STD)], "ToTensor"),
        ([V.ToTensor(), V.Normalize([0, 0], 1)], "each channel"),
        ([V.ToTensor(), V.ToTensor()], "already"),
        ([V.ToTensor(), V.ColorJitter(0.1)], "before ToTensor"),
    ],
    ids=str,
)
def test_steps_that_do_not_fit_are_refused_by_map(steps, cause):
    with pytest.raises(ValueError, match=cause):
        copies(1, image=NOISE).map(*steps)


@pytest.mark.parametrize(
    ("step", "arguments", "cause"),
    [
        (V.Normalize, (0, 0), "std"),
        (V.ToTensor, ("int32",), "dtype"),
        (V.Resize, (0,), "size"),
        (V.Resize, (9, "cubic"), "bicubic"),
        (V.Resize, (9, "bicubic", 9), "max_size"),
        (V.RandomHorizontalFlip, (2,), "p must"),
        (V.ColorJitter, (0, 0, 0, 0.7), "hue"),
        (V.ColorJitter, (-0.1,), "brightness"),
        (V.RandomResizedCrop, (9, (1, 0.5)), "scale"),
        (V.RandomCrop, (9, 1, False, 0, "wrap"), "reflect"),
        (V.RandomErasing, (0.5, (0, 2)), "scale"),
        (V.Grayscale, (2,), "1 or 3"),
    ],
)
def test_wrong_arguments_are_refused_at_once(step, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        step(*arguments)
