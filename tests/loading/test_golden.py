"""What a seed gives, in every release and on every processor. It needs only NumPy and Pillow beside pytest."""

import hashlib
import json

import forebay as fb
import numpy as np
import pytest
from forebay import vision as V
from helpers import TESTS, counting, order

FIXTURES = TESTS / "fixtures"


def digest(loader, field):
    return hashlib.sha256(b"".join(batch[field].tobytes() for batch in loader)).hexdigest()[:16]


def frozen():
    """Everything that a seed decides."""

    def head(length, epoch=0, **options):
        ds = fb.from_arrays(x=np.broadcast_to(0, length)).with_index()
        loader = fb.DataLoader(ds, 8, **options)
        loader.set_epoch(epoch)
        return loader.peek()["index"].tolist()

    grid = np.dstack([*np.mgrid[:40, :50] * 5, np.full((40, 50), 99)]).astype(np.uint8)
    images = fb.from_arrays(image=np.broadcast_to(grid, (16, 40, 50, 3)))
    steps = [
        [V.RandomCrop(20, 4)],
        [V.RandomResizedCrop(20, interpolation="nearest")],
        [V.RandomHorizontalFlip(), V.CenterCrop(9), V.RandomVerticalFlip()],
        [V.ColorJitter(0.4, 0.4, 0.4, 0.1)],
        [V.RandomErasing(value="random")],
    ]
    failing = counting(9).map(lambda x: x + 0 // (int(x) % 3), on="x")
    return {
        "shuffle": [head(n, epoch, shuffle=True, seed=7) for n in (8, 4096, 4097, 10**9) for epoch in (0, 1)],
        "weights": head(50, weights=np.arange(50)),
        "split": [counting(n).split([0.5, 0.5], seed=3)[1][:5].array("x").tolist() for n in (10, 5000)],
        "groups": fb.from_arrays(x=np.arange(10)).split([0.5, 0.5], by="x")[0].array("x").tolist(),
        "substitutes": order(fb.DataLoader(failing, 9, on_error="skip")),
        "rng": order(fb.DataLoader(counting(3).map(lambda x, rng: rng.bit_generator.random_raw() % 1000, on="x"))),
        "steps": [digest(fb.DataLoader(images.map(*chain), 16, seed=1), "image") for chain in steps],
    }


@pytest.mark.filterwarnings("ignore:Skipped")
def test_orders_and_draws_are_frozen():
    assert frozen() == json.loads((FIXTURES / "frozen.json").read_text())


def pixels(folder):
    """The bytes of batches that go through the vector kernels, over two epochs."""
    chains = {
        "whole": [V.CenterCrop((150, 203))],
        "crop": [V.RandomCrop((50, 70)), V.RandomHorizontalFlip()],
        "resize": [V.RandomResizedCrop(64)],
        "float": [V.Resize((40, 330), "bicubic"), V.ToTensor(), V.Normalize([0.485, 0.456, 0.406], [0.229] * 3)],
    }
    loaders = {name: fb.DataLoader(fb.open(folder).map(*own), 3, shuffle=True) for name, own in chains.items()}
    return {name: [digest(loader, "image") for _ in range(2)] for name, loader in loaders.items()}


def test_pixels_are_the_same_on_every_processor():
    assert pixels(FIXTURES / "jpeg") == json.loads((FIXTURES / "pixels.json").read_text())
