"""Trains braindecode's EEGClassifier to detect seizures, and tests it on patients whom it has not seen.

    python examples/seizures.py [FOLDER]

FOLDER is the TUH Seizure corpus, or a part of it. Without one it makes up recordings in that layout, in which a seizure
is a rhythm of 3 Hz on the left.
"""

import sys
import tempfile
from pathlib import Path

import edfio
import forebay as fb
import forebay.torch
import numpy as np
import torch
from braindecode import EEGClassifier
from braindecode.models import ShallowFBCSPNet
from forebay import signal as S

PAIRS = [("Fp1", "F7"), ("F7", "T3"), ("Fp2", "F8"), ("F8", "T4")]
RATE = 250


def make_recordings(folder: Path) -> None:
    rng, seconds = np.random.default_rng(0), np.arange(90 * RATE) / RATE
    for number in range(16):
        start = rng.uniform(10, 50)
        seizure = 40 * np.sin(2 * np.pi * 3 * seconds) * ((start < seconds) & (seconds < start + 30))
        signals = [
            edfio.EdfSignal(
                rng.normal(seizure * (name == "F7"), 20), RATE, label=f"EEG {name}-REF", physical_dimension="uV"
            )
            for name in ("FP1", "F7", "T3", "FP2", "F8", "T4", "EKG1")
        ]
        path = folder / f"aaaaaaa{chr(97 + number // 2)}_s001_t00{number % 2}.edf"
        edfio.Edf(signals).write(path)
        path.with_suffix(".csv_bi").write_text(
            f"channel,start_time,stop_time,label,confidence\nTERM,{start:.4f},{start + 30:.4f},seiz,1\n"
        )


def train(folder: Path) -> None:
    torch.manual_seed(0)
    steps = S.Bipolar(PAIRS), S.Pick([f"{a}-{b}" for a, b in PAIRS]), S.Filter(1, 40), S.Resample(100), S.Scale(1e5)
    windows = fb.open(folder).map(*steps).windows(4.0, label_from={"seiz": 1})
    training, held_out = windows.split([0.75, 0.25])
    print("held out:", *sorted(set(held_out.array("subject"))))

    model = ShallowFBCSPNet(n_chans=len(PAIRS), n_outputs=2, n_times=400)
    net = EEGClassifier(model, optimizer=torch.optim.Adam, lr=0.001, batch_size=32, max_epochs=5, train_split=None)
    net.fit(forebay.torch.braindecode(training), y=None)
    found, truth = net.predict(forebay.torch.braindecode(held_out)), held_out.array("label")
    print(f"sensitivity {found[truth == 1].mean():.0%}, accuracy {(found == truth).mean():.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) < 2:
            make_recordings(Path(scratch))
        train(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
