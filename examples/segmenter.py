"""Trains a small segmenter on a folder of images and a folder of masks, which it makes up.

python examples/segmenter.py
"""

import tempfile
from pathlib import Path

import forebay as fb
import numpy as np
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from PIL import Image, ImageDraw
from torch import nn

COLORS = np.array([(90, 90, 90), (170, 80, 70), (70, 110, 170)])
# The class of the pixels that a step fills in, which the loss ignores.
IGNORED = 255


def make_shapes(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number in range(200):
        mask = Image.new("L", (80, 60))
        for label, (x, y) in enumerate(rng.integers(0, 45, (2, 2)), 1):
            ImageDraw.Draw(mask).ellipse((x, y, x + 30, y + 20), label)
        pixels = COLORS[np.asarray(mask)] + rng.normal(0, 30, (60, 80, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"images/{number}.jpg")
        mask.save(folder / f"masks/{number}_mask.png")


def train(folder: Path) -> None:
    torch.manual_seed(0)
    ds = fb.open({"image": folder / "images", "mask": folder / "masks"}).tuples("image", "mask")
    training, held_out = ds.split([0.8, 0.2])
    geometry = V.RandomResize(40, 80), V.RandomCrop(48, pad_if_needed=True, mask_fill=IGNORED), V.RandomHorizontalFlip()
    finish = V.ToTensor(), V.Normalize(0.4, 0.2)
    loader = DataLoader(training.map(*geometry, *finish), 16, shuffle=True)

    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, len(COLORS), 3, padding=1))
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for epoch in range(5):
        for images, masks in loader:
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images), masks.long(), ignore_index=IGNORED))
            optimiser.step()
        images, masks = DataLoader(held_out.map(*finish), len(held_out)).peek()
        found = model(images).argmax(1)
        overlap = ((found == masks) & (masks > 0)).sum() / ((found > 0) | (masks > 0)).sum()
        print(f"epoch {epoch}: overlap with the shapes {overlap:.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_shapes(Path(scratch))
        train(Path(scratch))
