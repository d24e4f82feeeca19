"""Trains a keyword spotter on generated sound: a tone that rises, one that falls, and noise.

python examples/keywords.py
"""

import tempfile
import wave
from pathlib import Path

import forebay as fb
import numpy as np
import torch
from forebay import audio as A
from forebay.torch import DataLoader
from torch import nn


def make_sounds(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name, slope in {"up": 1, "down": -1, "silence": 0}.items():
        (folder / name).mkdir(parents=True)
        for number in range(100):
            rate = (16_000, 22_050)[number % 2]
            times = np.arange(int(rate * rng.uniform(0.8, 1.2))) / rate
            pitch = rng.uniform(1000, 2000) * 8 ** (slope * (times - 0.5))
            values = 0.3 * abs(slope) * np.sin(2 * np.pi * np.cumsum(pitch) / rate) + rng.normal(0, 0.05, len(times))
            with wave.open(str(folder / name / f"{number}.wav"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                file.writeframes((values * 32767).astype("<i2").tobytes())


def train(folder: Path) -> None:
    torch.manual_seed(0)
    training, held_out = fb.open(folder).map(A.Resample(16_000)).split([0.8, 0.2], stratify="label")
    mel = A.MelSpectrogram(n_mels=32, hop_length=800), A.AmplitudeToDB(top_db=30)
    training = training.map(A.RandomCrop(1.0), *mel, A.TimeMasking(3)).tuples("audio", "label")
    held_out = held_out.map(A.CenterCrop(1.0), *mel).tuples("audio", "label")
    layers = nn.BatchNorm2d(1), nn.Conv2d(1, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(16, 3)
    model, loader = nn.Sequential(*layers), DataLoader(training, 16, shuffle=True)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(5):
        for inputs, labels in loader:
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(inputs), labels))
            optimiser.step()
        inputs, labels = DataLoader(held_out, len(held_out)).peek()
        print(f"epoch {epoch}: accuracy {(model(inputs).argmax(1) == labels).float().mean():.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_sounds(Path(scratch))
        train(Path(scratch))
