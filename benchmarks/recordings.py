"""Measures EEG, and prints a table for each part.

    python benchmarks/recordings.py [windows] [corpus] [--data FOLDER]

windows: shuffled windows of 4 s from ten recordings of 21 channels and 20 minutes at 250 Hz, in batches of 64.
corpus: opening 3,000 recordings in the layout of TUH Abnormal, and cutting them into windows.

Each run is a fresh process with a warm page cache, as in loading.py. The data takes 1 GB.
"""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import forebay as fb
import numpy as np
from forebay import signal as S
from measuring import Epoch, chosen, in_fresh_process, in_turns, prepared, private_megabytes

CHANNELS = "FP1 FP2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T3 T4 T5 T6 A1 A2 FZ CZ PZ".split()  # noqa: SIM905
RATE, BATCH = 250, 64


def edf(seconds: int, seed: int) -> bytes:
    import datetime

    import edfio

    values = np.random.default_rng(seed).normal(0, 20, (len(CHANNELS), seconds * RATE))
    signals = [
        edfio.EdfSignal(row, RATE, label=f"EEG {name}-REF", physical_dimension="uV", physical_range=(-5000, 5000))
        for name, row in zip(CHANNELS, values, strict=True)
    ]
    recording = edfio.Recording(startdate=datetime.date(2013, 1, 1))
    return bytes(
        edfio.Edf(signals, patient=edfio.Patient(sex="F", additional=["Age:40"]), recording=recording).to_bytes()
    )


def place(folder: Path, number: int) -> Path:
    subject = "".join(chr(97 + int(digit)) for digit in f"{number:08}")
    path = folder / "v3.0.1/edf/train" / ("normal", "abnormal")[number % 2] / "01_tcp_ar" / f"{subject}_s001_t000.edf"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_recordings(folder: Path) -> None:
    import mne

    for number in range(10):
        place(folder, number).write_bytes(edf(1200, number))
        raw = mne.io.read_raw_edf(place(folder, number), verbose="error")
        for kind in ("single", "short"):
            (folder / kind).mkdir(exist_ok=True)
            data = raw.get_data() * (1e6 if kind == "short" else 1)
            mne.io.RawArray(data, raw.info, verbose="error").save(
                folder / kind / f"{number}_raw.fif", fmt=kind, verbose="error"
            )
    np.save(folder / "windows.npy", fb.open(folder / "v3.0.1").windows(4.0).array("signal"))


def ours(path: Path, *steps: Any) -> Epoch:
    loader = fb.DataLoader(fb.open(path).map(*steps).windows(4.0), BATCH, shuffle=True)
    return lambda: (batch["signal"] for batch in loader)


def memmap(path: Path) -> Epoch:
    array = np.load(path, mmap_mode="r")
    return lambda: (
        array[part] for part in np.split(np.random.permutation(len(array)), range(BATCH, len(array), BATCH))
    )


def braindecode(folder: Path, *, preload: bool, workers: int) -> Epoch:
    warnings.simplefilter("ignore")
    import mne
    from braindecode.datasets import TUHAbnormal
    from braindecode.preprocessing import create_fixed_length_windows
    from torch import multiprocessing
    from torch.utils.data import DataLoader

    mne.set_log_level("ERROR")
    recordings = TUHAbnormal(str(folder), preload=preload, on_missing_files="warn")
    cut = create_fixed_length_windows(recordings, window_size_samples=4 * RATE, preload=preload)
    context = multiprocessing.get_context("fork") if workers else None
    loader = DataLoader(
        cut, BATCH, True, num_workers=workers, persistent_workers=bool(workers), multiprocessing_context=context
    )
    return lambda: (batch[0].numpy() for batch in loader)


def windows(data: Path) -> Iterator[str]:
    folder = prepared(data / "recordings", write_recordings)
    loaders = {
        "Forebay, EDF": partial(ours, folder / "v3.0.1"),
        "Forebay, FIF of `float32`": partial(ours, folder / "single"),
        "Forebay, FIF of `int16`": partial(ours, folder / "short"),
        "Forebay, EDF, 1 to 40 Hz, to 100 Hz": partial(ours, folder / "v3.0.1", S.Filter(1, 40), S.Resample(100)),
        "NumPy memmap, converted beforehand": partial(memmap, folder / "windows.npy"),
        "braindecode, eager": partial(braindecode, folder, preload=True, workers=0),
        "braindecode, lazy": partial(braindecode, folder, preload=False, workers=0),
        "braindecode, lazy, 2 workers": partial(braindecode, folder, preload=False, workers=2),
    }
    runs = in_turns(list(loaders.values()))
    lazy = max(run.samples_per_second for run in runs[-2:])
    yield "| | windows/s | beside braindecode's faster lazy row | private memory |\n" + "|---" * 4 + "|"
    for name, run in zip(loaders, runs, strict=True):
        # That of braindecode would include importing PyTorch, and leave out its workers.
        memory = "" if name.startswith("braindecode") else f"{run.private_megabytes:.0f} MB"
        yield f"| {name} | {run.samples_per_second:,.0f} | {run.samples_per_second / lazy:.1f}x | {memory} |"


def write_corpus(folder: Path) -> None:
    content = edf(10, 0)
    for number in range(3000):
        place(folder, number).write_bytes(content)


def open_once(folder: Path) -> tuple[float, float, float]:
    before, start = private_megabytes(), time.perf_counter()
    ds = fb.open(folder)
    opened = time.perf_counter() - start
    cut = ds.windows(4.0)
    return opened, time.perf_counter() - start - opened, private_megabytes() - before if len(cut) else 0


def corpus(data: Path) -> Iterator[str]:
    folder = prepared(data / "corpus", write_corpus)
    opened, cut, memory = map(
        statistics.median, zip(*(in_fresh_process(open_once, folder) for _ in range(5)), strict=True)
    )
    yield f"3,000 recordings open in {opened:.3f} s and are cut into windows in {cut:.3f} s, in {memory:.0f} MB."


def main() -> None:
    parts = {part.__name__: part for part in (windows, corpus)}
    for name, data in chosen(__doc__, parts):
        print(*parts[name](data), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
