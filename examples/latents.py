"""Encodes images once, and then trains on the latents. A pooling layer stands in for a real encoder.

python examples/latents.py
"""

import tempfile
from pathlib import Path

import forebay as fb
import numpy as np
import torch
from forebay import vision as V
from forebay.torch import DataLoader
from PIL import Image
from torch import nn


def make_images(folder: Path) -> None:
    rng, ramp = np.random.default_rng(0), np.linspace(-40, 40, 64)
    for name, light in {"left": -ramp[:, None], "right": ramp[:, None], "top": -ramp[:, None, None]}.items():
        (folder / name).mkdir(parents=True)
        for number in range(100):
            pixels = rng.normal(128, 50, (64, 64, 3)) + light
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name / f"{number}.jpg")


def encode(images: Path, latents: Path) -> None:
    ds, encoder = fb.open(images).map(V.ToTensor(), V.Normalize(0.5, 0.25)), nn.AvgPool2d(8)
    # Without even=False, several ranks would repeat samples to fill the last step.
    with fb.Writer(latents, format="safetensors", shard_size="1GB", classes=ds.classes) as out, torch.no_grad():
        for batch in DataLoader(ds, 64, even=False):
            out.write(latent=encoder(batch["image"]).half(), label=batch["label"])


def train(latents: Path) -> None:
    torch.manual_seed(0)
    ds = fb.open(latents).tuples("latent", "label")
    training, held_out = ds.split([0.8, 0.2])
    loader = DataLoader(training, 32, shuffle=True, batch_steps=[V.MixUp(0.2)])
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, len(ds.classes or ())))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(3):
        for inputs, labels in loader:
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(inputs.float()), labels))
            optimiser.step()
        inputs, labels = DataLoader(held_out, len(held_out)).peek()
        print(f"epoch {epoch}: accuracy {(model(inputs.float()).argmax(1) == labels).float().mean():.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_images(Path(scratch, "images"))
        encode(Path(scratch, "images"), Path(scratch, "latents"))
        train(Path(scratch, "latents"))
