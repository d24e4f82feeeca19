"""Trains a small network on a folder of class folders.

    python examples/classifier.py [FOLDER]

Without a folder it makes up images of stripes, whose class is their direction.
"""

import sys
import tempfile
from pathlib import Path

import forebay as fb
import numpy as np
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from PIL import Image
from torch import nn


def make_stripes(folder: Path) -> None:
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:48, :64]
    for name, waves in {"across": [y], "down": [x], "checked": [x, y]}.items():
        (folder / name).mkdir()
        for i in range(200):
            pattern = np.prod([np.sin(wave * rng.uniform(0.4, 0.9) + rng.uniform(0, 6)) for wave in waves], axis=0)
            pixels = 128 + pattern[..., None] * rng.uniform(30, 90, 3) + rng.normal(0, 15, (48, 64, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name / f"{i}.jpg")


def train(folder: Path) -> None:
    torch.manual_seed(0)
    ds = fb.open(folder).tuples("image", "label")
    training, held_out = ds.split([0.8, 0.2])
    finish = V.ToTensor(), V.Normalize(0.5, 0.25)
    loader = DataLoader(
        training.map(V.RandomResizedCrop(32, (0.4, 1)), V.RandomHorizontalFlip(), *finish), 32, shuffle=True
    )
    test_loader = DataLoader(held_out.map(V.Resize(36), V.CenterCrop(32), *finish), 128)

    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, len(ds.classes or ()))),
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(6):
        for images, labels in loader:
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images), labels))
            optimiser.step()
        with torch.no_grad():
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in test_loader)
        print(f"epoch {epoch}: accuracy {right / len(held_out):.0%}")
    print(loader.stats()["advice"])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            make_stripes(Path(scratch))
            train(Path(scratch))
