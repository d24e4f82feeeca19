"""Every transform of torchvision against itself, and the recipes of timm and albumentations."""

import inspect
import random

import albumentations
import forebay as fb
import numpy as np
import pytest
import timm.data
import torch
from forebay import vision as V
from helpers import photo
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torchvision", "ignore::DeprecationWarning")

IMAGE = photo(30, 40)
MASK = np.random.default_rng(0).integers(1, 20, (30, 40), np.uint8)
MODES = v1.InterpolationMode
# Those with a native step get arguments that leave nothing to draw. The others draw as they do in torchvision.
ARGUMENTS = {
    "Resize": [
        (20,),
        ((12, 17), MODES.BICUBIC),
        (45, MODES.NEAREST),
        ((13, 16), MODES.NEAREST_EXACT),
        (20, MODES.BILINEAR, 24, False),
    ],
    "CenterCrop": [(21,), ((41, 9),)],
    "RandomCrop": [((36, 44), (1, 2, 3, 4), False, 9), ((34, 44), 2, False, 0, "reflect")],
    "RandomResizedCrop": [(16, (1, 1), (4 / 3, 4 / 3)), (17, (1, 1), (4 / 3, 4 / 3), MODES.NEAREST)],
    "Pad": [(3, 200), ((1, 2), 0, "symmetric"), (-2,), (2, (1, 2, 3))],
    "RandomHorizontalFlip": [(1,)],
    "RandomVerticalFlip": [(1,)],
    "RandomRotation": [((25, 25),), ((25, 25), MODES.BILINEAR, True), ((-40, -40), MODES.NEAREST, False, (5, 9), 77)],
    "RandomAffine": [((10, 10), None, (1.2, 1.2), (5, 5)), ((10, 10), None, None, None, MODES.BILINEAR, 99)],
    "ColorJitter": [((1.3, 1.3),), (0, (0.6, 0.6)), (0, 0, (1.5, 1.5)), (0, 0, 0, (0.1, 0.1))],
    "Grayscale": [(3,)],
    "RandomGrayscale": [(1,)],
    "GaussianBlur": [((3, 5), 1.5)],
    "Normalize": [([0.4, 0.5, 0.6], [0.9, 1, 1.1])],
    "RandomErasing": [(0,)],
    "RandAugment": [(0,)],
    "RandomApply": [([v1.RandomInvert(1)], 0.9)],
    "RandomChoice": [([v1.RandomInvert(1), v1.RandomAutocontrast(1)],)],
    "RandomEqualize": [(1,)],
    "GaussianNoise": [(0.1, 0)],
    "RandomOrder": [([v1.RandomInvert(1), v1.RandomSolarize(0.5, 1)],)],
    "Compose": [([v1.CenterCrop(9)],)],
    "ConvertImageDtype": [(torch.float32,), (torch.uint8,), (torch.float64,)],
    "ToDtype": [(torch.float32, True), (torch.float32,), ({tv_tensors.Image: torch.float16, "others": None}, True)],
    "FiveCrop": [(9,)],
    "TenCrop": [(9,)],
    "LinearTransformation": [(torch.eye(3600).roll(1, 0), torch.zeros(3600))],
    "RandomPosterize": [(3, 1)],
    "RandomSolarize": [(0.5, 1)],
    "RandomAdjustSharpness": [(2, 1)],
    "RandomShortestSize": [([20],)],
    "RandomResize": [(15, 16)],
    "RandomZoomOut": [(0, (1.0, 1.0), 1.0)],
    "RandomPhotometricDistort": [((1, 1), (1, 1), (1, 1), (0, 0), 0.0)],
    "ScaleJitter": [((20, 20), (0.9, 0.9))],
    "JPEG": [((20, 80),)],
    "UniformTemporalSubsample": [(2,)],
    "ConvertBoundingBoxFormat": [("XYWH",)],
    "SetClampingMode": [("soft",)],
}
# A lone Lambda is a plain callable; the distribution of TrivialAugmentWide is tested with the native steps.
LEFT_OUT = {"Transform", "Lambda", "TrivialAugmentWide"}
LEADS = {
    "pil": lambda T: [],
    "bytes": lambda T: [v2.ToImage() if T is v2 else v1.PILToTensor()],
    "floats": lambda T: [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)] if T is v2 else [v1.ToTensor()],
}


def public(T):
    classes = (own for name, own in vars(T).items() if inspect.isclass(own) and name not in LEFT_OUT and name[0] != "_")
    return [own for own in classes if "__call__" in dir(own)]


def made(kind):
    return [kind(*arguments) for arguments in ARGUMENTS.get(kind.__name__, [()])]


def assert_alike(ours, theirs, levels=3, odd=0.04):
    """Pixels within a few levels, but for some that lie on a border between two."""
    if isinstance(theirs, tuple):
        return [assert_alike(*pair, levels, odd) for pair in zip(ours, theirs, strict=True)]
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    level = 1 / 255 if theirs.dtype.kind == "f" and theirs.max() < 10 else 1
    assert (np.abs(ours.astype(float) - theirs) > levels * level).mean() <= odd


def check(transforms, T, levels=3, odd=0.04, **masks):
    """Gives what torchvision gives under the same seed, or fails where that does. Says which."""
    transform, image = T.Compose(transforms), Image.fromarray(IMAGE)
    ds = fb.from_arrays(image=IMAGE[None], **{name: own[None] for name, own in masks.items()})
    torch.manual_seed(1), random.seed(1)
    try:
        expected = transform({"image": image, "mask": tv_tensors.Mask(MASK)}) if masks else {"image": transform(image)}
    except Exception:
        return False
    ds = ds.map(transform)
    # Pillow shifts the hue in a space of 8 bits.
    levels += 6 * any(getattr(own, "hue", None) is not None for own in transforms)
    torch.manual_seed(1), random.seed(1)
    for name, own in ds[0].items():
        assert_alike(own, expected[name], levels * (name == "image"), odd)
    return True


@pytest.mark.parametrize("lead", LEADS)
@pytest.mark.parametrize(
    ("T", "kind"), [(T, own) for T in (v1, v2) for own in public(T)], ids=lambda own: own.__name__.rpartition(".")[2]
)
def test_each_transform_alone(T, kind, lead):
    for transform in made(kind):
        # Only what torchvision itself refuses may go unchecked, and no more does for an image than for tensors.
        if not check([*LEADS[lead](T), transform], T):
            assert kind.__name__ not in ("Resize", "CenterCrop", "RandomRotation", "RandomPerspective")


@pytest.mark.parametrize("kind", public(v2), ids=lambda own: own.__name__)
def test_each_transform_of_v2_with_a_mask(kind):
    checked = [
        check([*LEADS[lead](v2), transform], v2, mask=MASK) for lead in ("pil", "bytes") for transform in made(kind)
    ]
    assert all(checked) or kind.__name__ not in ("Resize", "RandomPerspective", "RandomZoomOut")


@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
def test_random_chains(T):
    """Native steps draw nothing from PyTorch, so the chains have only transforms whose draws decide nothing."""
    names = [
        "Resize",
        "CenterCrop",
        "Pad",
        "RandomHorizontalFlip",
        "Grayscale",
        "GaussianBlur",
        "ToTensor",
        "PILToTensor",
    ]
    names += [
        "ToPILImage",
        "ConvertImageDtype",
        "Normalize",
        "RandomAdjustSharpness",
        *["ToImage", "ToDtype"] * (T is v2),
    ]
    pool, rng = [own for name in names for own in made(getattr(T, name))] + [T.RandomInvert(1)], random.Random(0)
    assert sum(check(rng.choices(pool, k=rng.randint(2, 5)), T, levels=6) for _ in range(300)) > 100


def test_only_the_exact_class_without_hooks_is_translated():
    class Twice(v2.RandomHorizontalFlip):
        def forward(self, image):
            return super().forward(super().forward(image))

    hooked = v2.CenterCrop(9)
    hooked.register_forward_hook(lambda *given: given[2].rotate(90))
    assert (
        check([Twice(1)], v2, 0, 0)
        and check([hooked], v2, 0, 0)
        and check([torch.nn.Sequential(Twice(1), v2.Pad(1))], v2, 0, 0)
    )


def test_a_value_that_native_steps_would_misread_is_an_error():
    def convert(image):
        return image.convert("RGB" if image.getpixel((0, 0))[0] else "HSV")

    ds = fb.from_arrays(image=np.stack([IMAGE | 1, IMAGE * 0])).map(v1.Compose([convert, v1.Grayscale()]))
    with pytest.raises(fb.ForebayError, match="another kind"):
        ds[1]


@pytest.mark.parametrize("step", [V.RandomHorizontalFlip(), v2.CenterCrop(9), v2.RandomPerspective()])
def test_boxes_that_stay_behind_cannot_be_read(step):
    ds = fb.from_arrays(image=IMAGE[None], bbox=np.ones((1, 4)), box_count=[1])
    with pytest.raises(fb.ForebayError, match='"bbox" has not moved'):
        fb.DataLoader(ds.map(step), on_error="skip", num_workers=0).peek()
    assert ds.map(step).select("image", "box_count")[0]["box_count"] == 1
    assert ds.map(step, on="image")[0]["bbox"].tolist() == [1] * 4


@pytest.mark.parametrize("mask", [MASK[None], np.stack([MASK] * 6).astype(bool), MASK / 20, MASK[..., None] / 20])
def test_a_mask_of_any_type_and_axes_follows(mask):
    sample = fb.from_arrays(image=IMAGE[None], mask=mask[None], attention_mask=MASK[None]).map(V.RandomVerticalFlip(1))[
        0
    ]
    np.testing.assert_array_equal(sample["mask"], np.flip(mask, mask.shape.index(30)))
    np.testing.assert_array_equal(sample["attention_mask"], MASK)


@pytest.mark.parametrize("options", [{}, {"crop_mode": "border"}, {"use_prefetcher": True}])
def test_timms_recipes_for_evaluation(options):
    transform = timm.data.create_transform(24, mean=(0.5,) * 3, std=(1,) * 3, **options)
    assert_alike(fb.from_arrays(image=IMAGE[None]).map(transform)[0]["image"], transform(Image.fromarray(IMAGE)))


def test_timms_recipe_for_training_draws_as_it_does_there():
    transform = timm.data.create_transform(24, is_training=True, auto_augment="rand-m9", hflip=0, std=(1,) * 3)
    ds = fb.from_arrays(image=IMAGE[None]).map(transform)
    assert ds.schema["image"].shape == (3, 24, 24)
    for seed in range(10):
        results = []
        for read in (lambda: ds[0]["image"], lambda: transform(Image.fromarray(IMAGE))):
            random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
            results.append(read())
        assert_alike(*results, 0.01, 0)


def test_albumentations_own_generators_follow_the_loader():
    def epochs(workers):
        steps = albumentations.Compose([albumentations.RandomCrop(9, 9), albumentations.RandomBrightnessContrast(p=1)])
        ds = fb.from_arrays(image=np.stack([IMAGE] * 8)).map(lambda image: steps(image=image)["image"], on="image")
        loader = fb.DataLoader(ds, 2, num_workers=workers)
        return [own.tobytes() for _ in range(2) for batch in loader for own in batch["image"]]

    assert len(set(alone := epochs(0))) == 16 and epochs(2) == alone
