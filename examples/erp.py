"""An oddball study, from a BIDS dataset to a cluster test and topomaps of the P300.

    python examples/erp.py [FOLDER] [--plot p300.png]

FOLDER is a BIDS dataset with the events "standard" and "target". Without one it makes up a study, in which targets
raise a wave around Pz after 300 ms, and one subject has a broken electrode.
"""

import argparse
import tempfile
from pathlib import Path

import edfio
import forebay as fb
import numpy as np
from forebay import cohort
from forebay import signal as S

CHANNELS = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905
EVENTS, RATE = ["standard", "target"], 200


def make_study(folder: Path) -> None:
    rng, seconds = np.random.default_rng(0), np.arange(100 * RATE) / RATE
    reach = np.array([{"Pz": 1, "P3": 0.6, "P4": 0.6, "Cz": 0.6}.get(name, 0) for name in CHANNELS])
    for subject in range(1, 13):
        events = [(onset, EVENTS[int(rng.random() < 0.3)]) for onset in range(2, 98)]
        wave = sum(np.exp(-(((seconds - onset - 0.3) / 0.06) ** 2)) for onset, kind in events if kind == "target")
        values = rng.normal(8 * np.outer(reach, wave), 12)
        values[CHANNELS.index("C3")] *= 50 if subject == 1 else 1
        signals = [
            edfio.EdfSignal(row, RATE, label=name, physical_dimension="uV")
            for name, row in zip(CHANNELS, values, strict=True)
        ]
        stem = folder / f"sub-{subject:02}/eeg/sub-{subject:02}_task-oddball"
        stem.parent.mkdir(parents=True)
        edfio.Edf(signals).write(f"{stem}_eeg.edf")
        rows = "".join(f"{onset}\t0\t{kind}\n" for onset, kind in events)
        Path(f"{stem}_events.tsv").write_text(f"onset\tduration\ttrial_type\n{rows}")
        rows = "".join(f"{name}\tEEG\t{'bad' if (subject, name) == (1, 'C3') else 'good'}\n" for name in CHANNELS)
        Path(f"{stem}_channels.tsv").write_text(f"name\ttype\tstatus\n{rows}")


def analyse(folder: Path, plot: str | None) -> None:
    recordings = fb.open(folder).map(
        S.Pick(types="eeg"),
        S.SetChannels(montage="standard_1020"),
        S.Interpolate(),
        S.Reference(),
        S.Filter(0.5, 20),
        S.Resample(100),
    )
    epochs = recordings.epochs(EVENTS, tmin=-0.2, tmax=0.6, reject=150e-6)
    subjects = sorted(set(recordings.array("subject")))
    parts = [[epochs.where(subject=subject, label=event) for event in EVENTS] for subject in subjects]
    averages = [[part.array("signal").mean(0) if len(part) else None for part in own] for own in parts]
    milliseconds = range(-200, 601, 10)
    axes = {"subject": subjects, "session": EVENTS, "channel": recordings.recordings[0].channels}
    waves = cohort.Cohort(averages, {**axes, "time": milliseconds}).select(time=range(0, 601, 10))

    result = waves.paired("target", "standard", test="permutation", correction="cluster", permutations=999)
    channel, time = np.unravel_index(np.nanargmax(result.statistic), result.statistic.shape)
    peak = f"{result.axes['channel'][channel]} at {result.axes['time'][time]} ms"
    print(f"{len(epochs)} epochs. The peak is {peak}, in a cluster with p = {result.p_adjusted[channel, time]:.3f}.")
    if plot:
        result.plot(plot, kind="topomap")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.folder is None:
            make_study(Path(scratch))
        analyse(arguments.folder or Path(scratch), arguments.plot)
