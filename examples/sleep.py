"""Trains a sleep stager on sequences of 30-second windows, and tests it on other subjects.

    python examples/sleep.py [FOLDER]

FOLDER has nights of Sleep-EDF with their hypnograms. Without one it makes up some, in which each stage has its rhythm.
"""

import sys
import tempfile
from pathlib import Path

import edfio
import forebay as fb
import numpy as np
import torch
from forebay import signal as S
from forebay.torch import DataLoader

STAGES = {f"Sleep stage {name}": label for name, label in zip("W1234R", [0, 1, 2, 3, 3, 4], strict=True)}
RATE = 100


def make_nights(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for night in range(8):
        stages = np.repeat(rng.integers(len(STAGES), size=20), 3)
        hertz = np.repeat(np.array([10, 6, 13, 2, 1, 20])[stages], 30 * RATE)
        values = rng.normal(20 * np.sin(2 * np.pi * hertz.cumsum() / RATE), 20)
        signal = edfio.EdfSignal(values, RATE, label="EEG Fpz-Cz", physical_dimension="uV")
        edfio.Edf([signal], data_record_duration=30).write(folder / f"SC40{night // 2}{night % 2 + 1}E0-PSG.edf")
        scored = [edfio.EdfAnnotation(30 * at, 30, list(STAGES)[stage]) for at, stage in enumerate(stages)]
        edfio.Edf([], annotations=scored).write(folder / f"SC40{night // 2}{night % 2 + 1}EC-Hypnogram.edf")


def train(folder: Path) -> None:
    torch.manual_seed(0)
    nights = fb.open(folder).map(S.Pick("Fpz-Cz"), S.Filter(0.5, 30), S.Scale(1e5))
    windows = nights.event_windows(STAGES, size=30, last="drop")
    training, held_out = (part.sequences(5).tuples("signal", "label") for part in windows.split([0.75, 0.25]))

    bands = torch.nn.Conv1d(1, 16, 50, stride=6)
    context = torch.nn.Sequential(torch.nn.BatchNorm1d(16), torch.nn.Conv1d(16, 5, 3, padding=1))

    def scores(signals: torch.Tensor) -> torch.Tensor:
        powers = bands(signals.flatten(0, 1)).square().mean(-1).log()
        return torch.as_tensor(context(powers.unflatten(0, signals.shape[:2]).mT))

    optimiser = torch.optim.Adam([*bands.parameters(), *context.parameters()], 0.01)
    loader = DataLoader(training, 8, shuffle=True)
    for epoch in range(8):
        context.train()
        for signals, labels in loader:
            optimiser.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(scores(signals), labels))
            optimiser.step()
        context.eval()
        with torch.no_grad():
            right = torch.cat([scores(signals).argmax(1) == labels for signals, labels in DataLoader(held_out, 64)])
        print(f"epoch {epoch}: accuracy {right.float().mean():.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) < 2:
            make_nights(Path(scratch))
        train(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
