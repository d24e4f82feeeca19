import pickle

import forebay as fb
import numpy as np
import pytest
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from helpers import assert_close, assert_same, everything, photo, save
from scipy import stats
from torchvision import datasets
from torchvision.transforms import v2


@pytest.fixture
def ds(tmp_path):
    for number in range(6):
        save(tmp_path / f"{'abc'[number // 2]}/{number}.png", photo(40, 50, number))
    return fb.open(tmp_path)


def recipe(module, size, scale):
    return [
        module.RandomResizedCrop(size, scale),
        module.RandomHorizontalFlip(),
        module.RandomApply([module.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        module.RandomGrayscale(0.2),
        module.RandomApply([module.GaussianBlur(5)], 0.5),
        module.RandomSolarize(128, 0.2),
    ]


@pytest.mark.parametrize("module", [V, v2])
def test_multi_crop_runs_natively_with_draws_for_each_view(ds, module):
    views = {f"global{i}": recipe(module, 32, (0.4, 1)) for i in range(2)}
    views |= {f"local{i}": [*recipe(module, 16, (0.05, 0.4)), V.ToTensor()] for i in range(3)}
    ds = pickle.loads(pickle.dumps(ds.views(**views)))
    batch = fb.DataLoader(ds, 6).peek()
    assert (list(batch), ds._calls) == ([*views, "label"], ())
    assert (batch["global0"].shape, batch["local2"].shape) == ((6, 32, 32, 3), (6, 3, 16, 16))
    assert (batch["global0"] != batch["global1"]).any((1, 2, 3)).all()
    assert everything([batch]) == everything(fb.DataLoader(ds, 6, num_workers=0))
    assert_same(fb.DataLoader(ds.select("local1"), 6).peek()["local1"], batch["local1"])


def test_a_view_does_not_change_another(ds):
    def blacken(image):
        image[:] = 0
        return image

    views = ds.tuples("image", "label").views(dark=blacken, inverse=[V.RandomSolarize(0, 1)], plain=[])
    for (dark, inverse, plain, label), sample in zip(views, ds, strict=True):
        assert (dark.any(), label) == (False, sample["label"])
        assert_same(plain, sample["image"])
        assert_same(inverse, ~sample["image"])


def test_each_view_has_its_own_masks_and_boxes():
    pixels = photo(8, 10)[None]
    ds = fb.from_arrays(image=pixels, mask=pixels[..., 0], boxes=[[[0, 0, 2, 2], [4, 3, 7, 5]]], labels=[[5, 6]])
    views = {"a": V.RandomHorizontalFlip(1), "b": [V.CenterCrop(4), V.SanitizeBoundingBoxes(), V.ToTensor()]}
    sample = ds.with_kinds(boxes="xyxy").views(**views)[0]
    assert_same(sample["a_mask"], sample["a"][..., 0])
    assert sample["a_boxes"].tolist() == [[8, 0, 10, 2], [3, 3, 6, 5]]
    assert (sample["b_boxes"].tolist(), sample["b_labels"].tolist()) == ([[1, 1, 4, 3]], [6])


@pytest.mark.parametrize("finish", [[V.ToTensor()], [V.ToTensor("float16")], []])
@pytest.mark.parametrize("step", [V.MixUp(), V.CutMix(), v2.MixUp(), v2.RandomChoice([v2.CutMix(), v2.MixUp()])])
def test_images_are_mixed_as_their_labels_say(ds, step, finish):
    ds = ds.take([0, 2, 4]).map(*finish)
    plain, loader = fb.DataLoader(ds, 3).peek()["image"].astype(float), fb.DataLoader(ds, 3, batch_steps=[step])
    for batch in (batch for _ in range(8) for batch in loader):
        share, before = batch["label"][0, 0], np.roll(plain, 1, 0)
        assert_close(batch["label"], share * np.eye(3) + (1 - share) * np.roll(np.eye(3), 1, 0), 1e-6)
        is_own, is_other = (
            np.moveaxis(batch["image"] == own, 1 if finish else 3, 0).all((0, 1)) for own in (plain, before)
        )
        if (is_own | is_other).all():
            assert is_own.mean() == pytest.approx(share, abs=0.003)
            assert is_other.sum() == is_other.any(0).sum() * is_other.any(1).sum()
        else:
            assert_close(batch["image"], share * plain + (1 - share) * before, 1e-3 if finish else 0.51)


@pytest.mark.parametrize("alpha", [0.2, 1.0, 8.0])
def test_the_shares_are_distributed_as_torchvisions(alpha):
    torch.manual_seed(0)
    ds = fb.from_arrays(image=np.zeros((4000, 3, 12, 16), np.float32), label=np.arange(4000) % 2)
    for name in ("MixUp", "CutMix"):
        ours = [batch["label"][0, 0] for batch in fb.DataLoader(ds, 2, batch_steps=getattr(V, name)(alpha, 2))]
        step = getattr(v2, name)(alpha=alpha, num_classes=2)
        theirs = [step(torch.zeros(2, 3, 12, 16), torch.arange(2))[1][0, 0] for _ in ours]
        assert stats.ks_2samp(np.round(ours, 3), np.round(theirs, 3)).pvalue > 1e-3


def test_the_recipe_of_deit_is_the_same_for_any_workers_and_after_a_resume(ds):
    steps = V.RandomResizedCrop(16), V.RandAugment(), V.ToTensor(), V.Normalize(0.5, 0.2), V.RandomErasing(0.25)
    mixing = [V.RandomChoice([V.MixUp(0.8), V.CutMix(1.0)])]
    loaders = [fb.DataLoader(ds.map(*steps), 2, shuffle=True, batch_steps=mixing, num_workers=own) for own in (0, 3, 1)]
    expected = everything(loaders[0])
    next(iter(loaders[1]))
    loaders[2].load_state_dict(loaders[1].state_dict())
    assert everything(pickle.loads(pickle.dumps(loaders[2]))) == expected[1:]


def test_pytorchs_loader_mixes_an_image_folder_and_its_collate_fn_does_too(ds, tmp_path):
    folder = datasets.ImageFolder(tmp_path, v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]))
    assert DataLoader(folder, 4, batch_steps=[V.MixUp()]).peek()[1].shape == (4, 3)
    assert DataLoader(ds, 4, batch_steps=[V.CutMix()]).collate_fn(list(ds))["label"].shape == (6, 3)
    with pytest.raises(ValueError, match="collate_fn"):
        DataLoader([(0, 0)], batch_steps=[V.MixUp()])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda ds: ds.map(V.MixUp()), "batch_steps="),
        (lambda ds: fb.DataLoader(ds, batch_steps=[V.ToTensor()]), r"map\(\)"),
        (lambda ds: fb.DataLoader(ds, 6, batch_steps=[V.MixUp(1, 2)]).peek(), "label 2 is none of 2"),
        (lambda ds: fb.DataLoader(ds, batch_steps=[V.MixUp()], collate_fn=list), "stacked"),
        (
            lambda _: fb.DataLoader(fb.from_arrays(image=photo(4, 4)[None], label=[0]), batch_steps=V.MixUp()),
            "num_classes",
        ),
        (
            lambda ds: fb.DataLoader(ds.map(lambda own: own | {"mask": own["image"][..., 0]}), batch_steps=V.CutMix()),
            "mask",
        ),
    ],
)
def test_what_cannot_be_mixed_is_refused(ds, make, cause):
    with pytest.raises(ValueError, match=cause):
        make(ds)
