"""Trains braindecode's ShallowFBCSPNet on windows that are read, filtered and resampled as they are needed.

    python examples/eeg.py [FOLDER]

FOLDER is the TUH Abnormal corpus, or a part of it. Without one it makes up recordings in that layout, in which the
pathological ones have a slower rhythm.
"""

import sys
import tempfile
from pathlib import Path

import edfio
import forebay as fb
import numpy as np
import torch
from braindecode.models import ShallowFBCSPNet
from forebay import signal as S
from forebay.torch import DataLoader

CHANNELS = ["Fp1", "Fp2", "C3", "C4", "O1", "O2"]


def make_recordings(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(16):
        kind, hertz = [("normal", 10), ("abnormal", 5)][number % 2]
        rate = [250, 256, 512][number % 3]
        rhythm = 15 * np.sin(2 * np.pi * (hertz + rng.uniform(-1, 1)) * np.arange(60 * rate) / rate)
        signals = [
            edfio.EdfSignal(rng.normal(rhythm, 20), rate, label=f"EEG {name.upper()}-REF", physical_dimension="uV")
            for name in CHANNELS
        ]
        place = folder / "edf" / ("train" if number < 12 else "eval") / kind / "01_tcp_ar"
        place.mkdir(parents=True, exist_ok=True)
        edfio.Edf(signals).write(place / f"aaaaaaa{chr(97 + number)}_s001_t000.edf")


def train(folder: Path) -> None:
    torch.manual_seed(0)
    recordings = fb.open(folder).map(
        S.Pick(CHANNELS), S.Filter(1, 40), S.Resample(100), S.Scale(1e6), S.Clip(-800, 800)
    )
    training, held_out = (
        recordings.where(train=train).windows(4.0).tuples("signal", "pathological") for train in (True, False)
    )
    loader = DataLoader(training, 32, shuffle=True)

    model = ShallowFBCSPNet(n_chans=len(CHANNELS), n_outputs=2, n_times=400)
    optimiser = torch.optim.Adam(model.parameters(), 0.001)
    for epoch in range(6):
        model.train()
        for signals, labels in loader:
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(model(signals), labels.long()))
            optimiser.step()
        model.eval()
        with torch.no_grad():
            right = sum(int((model(signals).argmax(1) == labels).sum()) for signals, labels in DataLoader(held_out, 64))
        print(f"epoch {epoch}: accuracy {right / len(held_out):.0%}")
    print(loader.stats()["advice"])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            make_recordings(Path(scratch))
            train(Path(scratch))
