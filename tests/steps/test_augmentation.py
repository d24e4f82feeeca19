"""Warps, blur and policies against torchvision, and its `Compose` under `map`."""

import pickle
from collections import Counter

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from helpers import photo
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

FROZEN = [128247658, 123216194, 138325953, 134956524, 126123887, 127350742, 102568778]
IMAGE = np.asarray(photo(37, 50))
MODES = {name: v1.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")}


def ours(*steps, image=IMAGE):
    return fb.from_arrays(image=image[None]).map(*steps)[0]["image"]


def drawn(count, *steps, **arrays):
    ds = fb.from_arrays(**{name: own[None] for name, own in (arrays or {"image": IMAGE}).items()}).take([0] * count)
    return fb.DataLoader(ds.map(*steps), count).peek()


def theirs(transform, image=IMAGE):
    return np.asarray(transform(Image.fromarray(image)))


def differing(a, b, most=1):
    assert a.shape == b.shape
    return (np.abs(a.astype(float) - b) > most).mean()


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, (1, 4), (1, 2, 3, 0)])
def test_pad(padding, mode):
    np.testing.assert_array_equal(ours(V.Pad(padding, (1, 2, 3), mode)), theirs(v1.Pad(padding, (1, 2, 3), mode)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("angle", [0, 17.3, -90, 180, 200.5])
@pytest.mark.parametrize("options", [{}, {"expand": True}, {"center": (10, 30), "fill": (9, 8, 7)}])
def test_rotation_is_pillows(angle, mode, options):
    expected = theirs(v1.RandomRotation((angle, angle), MODES[mode], **options))
    assert differing(ours(V.RandomRotation((angle, angle), mode, **options)), expected) < 0.003


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0]], ids=["rgb", "gray"])
def test_an_affine_change_is_pillows(mode, image):
    options = {"degrees": (20, 20), "scale": (0.7, 0.7), "shear": (11, 11, -6, -6), "fill": 99, "center": (20, 11)}
    expected = theirs(v1.RandomAffine(interpolation=MODES[mode], **options), image)
    assert differing(ours(V.RandomAffine(interpolation=mode, **options), image=image), expected) < 0.003
    floats = ours(V.ToTensor(), V.RandomAffine(interpolation=mode, **options | {"fill": 99 / 255}), image=image)
    assert differing(np.moveaxis(floats.clip(0, 1) * 255, 0, -1).squeeze(), expected, 1.5) < 0.003


def test_shifts_are_whole_pixels_up_to_their_share_and_masks_follow():
    image = np.zeros((20, 40, 3), np.uint8)
    image[10, 20] = 255
    batch = drawn(400, V.RandomAffine(0, (0.2, 0.1), interpolation="bilinear"), image=image, mask=image[..., 0] // 51)
    _, rows, columns = np.nonzero(batch["image"][..., 0] == 255)
    assert (len(rows), set(rows - 10), set(columns - 20)) == (400, set(range(-2, 3)), set(range(-8, 9)))
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0] // 51)
    for step in (V.RandomRotation(90, fill=0), V.Pad(2), V.RandomApply([V.RandomRotation(45)])):
        batch = drawn(20, step, image=IMAGE, mask=IMAGE[..., 1].astype(np.int64))
        np.testing.assert_array_equal(batch["mask"], batch["image"][..., 1])


@pytest.mark.parametrize(("size", "sigma"), [(3, 0.1), (5, 1.0), ((9, 3), 2.5), (23, 2.0)])
def test_gaussian_blur(size, sigma):
    assert differing(ours(V.GaussianBlur(size, sigma)), theirs(v1.GaussianBlur(size, sigma)), 0) < 0.002
    expected = theirs(v1.Compose([v1.ToTensor(), v1.GaussianBlur(size, sigma)]))
    np.testing.assert_allclose(ours(V.ToTensor(), V.GaussianBlur(size, sigma)), expected, atol=1e-6)


def test_grayscale_and_whole_groups_of_steps_come_with_their_probability():
    gray = theirs(v1.RandomGrayscale(1))
    for step, changed in (
        (V.RandomGrayscale(0.3), gray),
        (V.RandomApply([V.Grayscale(3), V.RandomVerticalFlip(1)], 0.3), gray[::-1]),
    ):
        images = drawn(1000, step)["image"]
        counts = [(images == own).all((1, 2, 3)).sum() for own in (changed, IMAGE)]
        assert sum(counts) == 1000 and 250 < counts[0] < 350
    assert fb.from_arrays(image=IMAGE[None]).map(V.RandomApply([V.Pad((1, 0))])).schema["image"].shape == (
        37,
        None,
        3,
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("policy", ["RandAugment", "TrivialAugmentWide"])
def test_a_policy_gives_torchvisions_images_as_often_as_it_does(policy, mode):
    options = {"num_magnitude_bins": 8, "fill": [5, 6, 7]} | (
        {"num_ops": 1, "magnitude": 5} if policy == "RandAugment" else {}
    )
    transform, image = getattr(v1, policy)(interpolation=MODES[mode], **options), IMAGE // 4 * 3 + 20
    torch.manual_seed(0)
    expected = Counter(theirs(transform, image).tobytes() for _ in range(3000))
    actual = Counter(
        own.tobytes() for own in drawn(3000, getattr(V, policy)(interpolation=mode, **options), image=image)["image"]
    )
    known, matched = np.array([np.frombuffer(own, np.uint8) for own in expected], int), Counter()
    for own, count in actual.items():
        gaps = np.abs(known - np.frombuffer(own, np.uint8))
        nearest = gaps.mean(1).argmin()
        # A few pixels lie on a border between two, which Pillow rounds in its own way.
        assert (gaps[nearest] > 1).mean() < 0.03
        matched[nearest] += count
    for number, count in enumerate(expected.values()):
        assert abs(matched[number] - count) < 5 * np.sqrt(matched[number] + count)


def test_the_draws_of_a_seed_are_frozen():
    ramp = np.arange(12 * 16 * 3, dtype=np.uint8).reshape(12, 16, 3)
    steps = [
        V.RandomRotation(30),
        V.RandomAffine(9, (0.2, 0.2), (0.5, 2), 9),
        V.GaussianBlur(3),
        V.RandomGrayscale(0.5),
    ]
    steps += [V.RandomApply([V.Pad(0), V.RandomRotation(50)]), V.RandAugment(), V.TrivialAugmentWide()]
    weights = np.arange(16 * ramp.size) % 251
    assert [int(drawn(16, step, image=ramp)["image"].ravel() @ weights) for step in steps] == FROZEN


@pytest.mark.parametrize(
    "make",
    [
        lambda: V.Pad(-1),
        lambda: V.RandomRotation(-5),
        lambda: V.RandomRotation(5, "lanczos"),
        lambda: V.RandomAffine(0, (2, 0)),
        lambda: V.RandomAffine(0, scale=(0, 1)),
        lambda: V.RandomAffine(0, shear=(1, 2, 3)),
        lambda: V.GaussianBlur(4),
        lambda: V.GaussianBlur(3, 0),
        lambda: V.RandomApply([print]),
        lambda: V.RandAugment(magnitude=31),
        lambda: V.TrivialAugmentWide(1),
        lambda: ours(V.RandomApply([V.ToTensor()])),
        lambda: ours(V.ToTensor(), V.RandAugment()),
    ],
)
def test_arguments_that_make_no_sense_are_refused(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize("image", [IMAGE[:1, :1], IMAGE[:2, :9], IMAGE[:5, :1, 0]])
def test_the_smallest_images(image):
    steps = V.RandAugment(6, 30, interpolation="bicubic"), V.GaussianBlur(7), V.RandomAffine(180, shear=90)
    assert drawn(100, *steps, image=image)["image"].shape == (100, *image.shape)


def floats(T):
    return [T.ToTensor()] if T is v1 else [T.ToImage(), T.ToDtype(torch.float32, scale=True)]


@pytest.mark.parametrize("T", [v1, v2])
def test_a_compose_runs_natively_and_gives_torchvisions_tensor(T, recwarn):
    steps = [
        T.Resize(30),
        T.Pad([1, 2, 3, 4]),
        T.RandomCrop((39, 46), (1, 0, 1, 3)),
        T.Compose([T.CenterCrop(24), T.RandomHorizontalFlip(1)]),
    ]
    transform = T.Compose(
        [*steps, T.RandomApply([T.GaussianBlur(3, 1)], 1), *floats(T), T.Normalize([0.5] * 3, [0.25] * 3)]
    )
    loader = fb.DataLoader(fb.from_arrays(image=IMAGE[None], label=[3]).map(transform))
    (batch,) = loader
    np.testing.assert_allclose(batch["image"][0], theirs(transform), atol=2.1 / 255 / 0.25)
    assert loader.stats()["stage_seconds"]["callable"] == 0 and not recwarn


@pytest.mark.parametrize("T", [v1, v2])
def test_the_random_recipes_are_forebays_own(T):
    def recipe(M):
        return [
            M.RandomResizedCrop(20),
            M.TrivialAugmentWide(),
            M.RandAugment(),
            M.RandomAffine(5, shear=3),
            M.RandomRotation(9),
            M.ColorJitter(0.4, hue=0.1),
            M.RandomGrayscale(0.5),
        ]

    transform = T.Compose([*recipe(T), *floats(T), T.RandomErasing(value="random")])
    expected = drawn(30, *recipe(V), V.ToTensor(), V.RandomErasing(value="random"))
    np.testing.assert_array_equal(drawn(30, transform)["image"], expected["image"])


def mirrored(image):
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


@pytest.mark.parametrize(
    ("steps", "slow"),
    [
        ([v1.CenterCrop(20), mirrored, v1.RandomInvert(1), v1.ToTensor()], "mirrored, RandomInvert"),
        ([v1.ToTensor(), v1.Grayscale(), v1.Normalize(0.5, 2)], "Grayscale"),
        ([v2.ToImage(), v2.RandomPosterize(3, 1), v2.RandomVerticalFlip(1)], "RandomPosterize"),
        ([v2.PILToTensor(), v2.ToDtype(torch.float32), v2.CenterCrop(9)], "ToDtype"),
        ([v1.FiveCrop(9), v1.Lambda(lambda crops: torch.stack(list(map(v1.ToTensor(), crops))))], "FiveCrop, Lambda"),
    ],
)
def test_the_rest_runs_as_it_is(steps, slow):
    explanation = fb.DataLoader(fb.from_arrays(image=IMAGE[None]).map(v1.Compose(steps))).explain()
    result = ours(v1.Compose(steps))
    assert f"Python: {slow}\n" in explanation and result.dtype == theirs(v1.Compose(steps)).dtype
    np.testing.assert_allclose(result, theirs(v1.Compose(steps)), atol=1e-6)


def test_a_compose_that_took_arrays_still_does_and_all_can_be_pickled():
    ds = fb.from_arrays(image=IMAGE[None])
    for steps in ([np.flipud, np.copy, v1.ToTensor()], [v1.ToPILImage(), mirrored, v1.PILToTensor()], [np.flipud]):
        mapped = pickle.loads(pickle.dumps(ds.map(v1.Compose(steps), on="image")))
        np.testing.assert_allclose(mapped[0]["image"], v1.Compose(steps)(IMAGE.copy()), atol=1e-7)
    assert list(ds.map(v1.Compose([lambda sample: {"x": sample["image"].sum()}])).schema) == ["x"]


def test_a_first_function_gets_an_image_unless_a_field_of_arrays_is_named(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "0.png")
    arrays, crop = fb.from_arrays(image=IMAGE[None]), v2.CenterCrop(9)
    for ds, on in ((arrays, None), (fb.open(tmp_path), "image")):
        np.testing.assert_array_equal(ds.map(v2.Compose([Image.Image.copy, crop]), on=on)[0]["image"], theirs(crop))
    np.testing.assert_array_equal(arrays.map(v2.Compose([Image.fromarray, crop]), on="image")[0]["image"], theirs(crop))
    deep = np.random.default_rng(0).random((3, 6, 7))
    np.testing.assert_array_equal(fb.from_arrays(x=deep[None]).map(v1.ToTensor(), on="x")[0]["x"], v1.ToTensor()(deep))


def test_a_mask_is_never_left_behind_and_no_cache_keeps_a_draw():
    ds = fb.from_arrays(image=IMAGE[None], mask=IMAGE[None, ..., 0])
    with pytest.raises(ValueError, match="'mask' would not follow"):
        ds.map(v1.Compose([v1.RandomPerspective()]))
    with pytest.raises(ValueError, match="random"):
        ds.map(v1.Compose([v1.RandomInvert()])).cache()
