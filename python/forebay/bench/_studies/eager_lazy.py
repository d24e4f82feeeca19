"""Braindecode's loading benchmark: training on windows that are held in memory, or read when needed."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._common._errors import UsageError
from ..._data import _open
from .. import _document, _plots
from .._charts import Chart
from .._document import Report, number, words
from .._harness import Harness, Row
from .._measure import Run, sketch
from ._common import Data, devices, having, ratio, report, require


class Size(NamedTuple):
    recordings: int
    seconds: int | None
    windows: tuple[int, ...]
    batches: tuple[int, ...]
    workers: tuple[int, ...]
    epochs: int
    rounds: int


SIZES = {
    "tiny": Size(2, 8, (2,), (4,), (0,), 1, 1),
    "default": Size(10, 52, (4,), (64,), (0, min(8, _native.cores())), 2, 2),
    "full": Size(10, None, (2, 4, 15), (64, 256), (0, 8), 2, 3),
}
MODELS = ("ShallowFBCSPNet", "Deep4Net")
STRIDE = 4
_NEEDS = ("braindecode.models", "braindecode.datasets", "braindecode.preprocessing", "torch._dynamo", "mne.io.edf")


class Job(NamedTuple):
    """`stop` is the samples of each recording that are used."""

    paths: list[str]
    sfreq: float
    stop: int
    is_eager: bool
    window: int
    batch_size: int
    workers: int


def _braindecode(job: Job) -> Callable[[bool], Iterable[Any]]:
    import mne
    from braindecode.datasets import BaseConcatDataset, RawDataset
    from braindecode.preprocessing import create_fixed_length_windows
    from torch.utils.data import DataLoader

    mne.set_log_level("ERROR")
    raws = [mne.io.read_raw(path) for path in job.paths]
    raws = [raw.crop(tmax=raw.times[min(job.stop, raw.n_times) - 1]) for raw in raws]
    parts = [RawDataset(raw.load_data() if job.is_eager else raw, {"y": i % 2}, "y") for i, raw in enumerate(raws)]
    size, stride = round(job.window * job.sfreq), round(STRIDE * job.sfreq)
    windows = create_fixed_length_windows(
        BaseConcatDataset(parts), 0, None, size, stride, on_last_window="drop", preload=job.is_eager
    )
    context = "fork" if job.workers else None
    return lambda shuffle: DataLoader(
        windows, job.batch_size, shuffle, num_workers=job.workers, multiprocessing_context=context
    )


def _forebay(job: Job) -> Callable[[bool], Iterable[Any]]:
    from ...torch import DataLoader

    recordings = _open.open(job.paths, mode="eager" if job.is_eager else "auto", labels=False, classes=False)
    size, stride = round(job.window * job.sfreq), round(STRIDE * job.sfreq)
    windows = recordings.windows(size, stride, unit="samples", stop=job.stop).tuples("signal", "recording")
    return lambda shuffle: DataLoader(windows, job.batch_size, shuffle=shuffle, num_workers=job.workers)


CONTENDERS = {"braindecode": _braindecode, "Forebay": _forebay}


def _train(contender: str, job: Job, model: str, device: str, epochs: int, channels: int) -> Run:
    import torch
    from braindecode import models

    run, samples, waited = Run(), 0, 0.0
    torch.manual_seed(0)
    with run.timed():
        start = time.perf_counter()
        make = CONTENDERS[contender](job)
        prepared = time.perf_counter()
        network = getattr(models, model)(n_chans=channels, n_outputs=2, n_times=round(job.window * job.sfreq)).to(
            device
        )
        optimizer, loader = torch.optim.Adam(network.parameters()), make(True)
        ready = asked = time.perf_counter()
        for signals, labels, *_ in itertools.chain.from_iterable([loader] * epochs):
            waited, samples = waited + time.perf_counter() - asked, samples + len(signals)
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(signals.to(device)), labels.to(device) % 2)
            torch.autograd.backward(loss)
            optimizer.step()
            loss.item()  # waits for the device
            asked = time.perf_counter()
    times = {
        "preparation_seconds": prepared - start,
        "setup_seconds": ready - prepared,
        "training_seconds": asked - ready,
    }
    run.measures |= times | {"waiting_seconds": waited, "samples_per_second": samples / (asked - ready)}
    run.fingerprint = sketch(next(iter(make(False)))[0][:4]) | {"samples": str(samples)}
    return run


def _generate(folder: Path, size: Size) -> list[Path]:
    """21 channels at 250 Hz, for 20 minutes at full size, as in TUH Abnormal."""
    require("eager-lazy", "edfio")
    import edfio

    for seed in range(size.recordings):
        rows = np.random.default_rng(seed).normal(0, 20, (21, 250 * (size.seconds or 1200)))
        signals = [edfio.EdfSignal(row, 250, label=f"EEG {i}", physical_dimension="uV") for i, row in enumerate(rows)]
        edfio.Edf(signals).write(folder / f"{seed}.edf")
    return sorted(folder.glob("*.edf"))


def run(harness: Harness, data: Data | None, size: Size) -> Report:
    harness.prepare(_NEEDS)
    ds = data.open() if data else _open.open(_generate(harness.folder, size))
    long = [own for own in ds.recordings if own.path and own.n_times >= max(size.windows) * own.sfreq]
    if not long:
        raise UsageError(f"this study needs files of recordings that are {max(size.windows)} s long or more.")
    (sfreq, channels), _ = Counter((own.sfreq, tuple(own.channels)) for own in long).most_common(1)[0]
    chosen = {own.path or "": own.n_times for own in long if (own.sfreq, tuple(own.channels)) == (sfreq, channels)}
    paths = list(chosen)[: size.recordings]
    stop = round(size.seconds * sfreq) if size.seconds else max(chosen.values())

    rows, problems = [], devices(harness)
    keys = "device", "window_seconds", "batch_size", "model", "workers", "loading", "contender"
    for values in itertools.product(
        problems, size.windows, size.batches, MODELS, size.workers, ("eager", "lazy"), CONTENDERS
    ):
        about: dict[str, Any] = dict(zip(keys, values, strict=True))
        job = Job(
            paths,
            sfreq,
            stop,
            about["loading"] == "eager",
            about["window_seconds"],
            about["batch_size"],
            about["workers"],
        )
        train = partial(_train, about["contender"], job, about["model"], about["device"], size.epochs, len(channels))
        rows.append(Row(about, train, _NEEDS, work=job.window, tolerance=1e-5, problem=problems[about["device"]]))
    harness.in_turns(rows, size.rounds)

    def lazy(workers: int, measure: str = "training_seconds") -> str:
        return ratio(
            rows, {"contender": "braindecode", "loading": "lazy", "workers": workers}, {"loading": "eager"}, measure
        )

    ours = partial(ratio, rows, {"contender": "Forebay", "loading": "lazy"})
    verdict = (
        "With braindecode, lazy training takes "
        f"{' and '.join(f'{lazy(own)} times as long as eager with {own} workers' for own in size.workers)}. "
        f"Forebay, lazy, takes {ours({'contender': 'braindecode', 'loading': 'eager'}, 'training_seconds')} "
        "times as long as braindecode, eager. "
        f"It waits for data {ours({'contender': 'braindecode'}, 'waiting_seconds')} times as long as braindecode, lazy."
    )
    charts = [
        Chart(
            "strip",
            f"Training time: {loading}, {device}",
            "seconds",
            "",
            _plots.series(
                having(rows, loading=loading, device=device),
                lambda about: f"{about['workers']} workers",
                lambda row: [
                    (f"{row.about['model']}, {row.about['contender']}", own) for own in row.values("training_seconds")
                ],
            ),
        )
        for device in problems
        for loading in ("eager", "lazy")
    ]
    times = [number(f"{name} s", f"{name}_seconds", ".3f") for name in ("preparation", "setup", "training", "waiting")]
    return report(
        "eager-lazy",
        f"{len(paths)} recordings of {len(channels)} channels at {sfreq:g} Hz, up to {stop / sfreq:g} s of "
        "each, in windows "
        f"at a stride of {STRIDE} s. Each model trains with Adam; epochs: {size.epochs}.",
        rows,
        published="lazy is slower, but competitive with workers; the full corpus, of over 1.5 TB, allows only lazy.",
        verdict=verdict,
        columns=[
            *map(words, ("contender", "loading", "model", "device", "workers")),
            words("window_seconds", "window"),
            words("batch_size", "batch"),
            *times,
            _document.RATE[1],
            *_document.USE,
        ],
        charts=charts,
        notes=[
            "Workers are processes for braindecode and threads for Forebay. The labels are made up: this only times."
        ],
        measure="training_seconds",
    )
