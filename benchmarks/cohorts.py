"""Measures cohorts, and prints a table for each part.

    python benchmarks/cohorts.py [statistics] [power] [epochs] [clusters] [--data FOLDER]

statistics: 90 subjects x 3 sessions x 200,000 cells of float64, beside eager NumPy with SciPy or MNE. It needs 6 GB.
power: five bands of the ten recordings of recordings.py, from their files.
epochs: 20 recordings of 32 channels and 10 minutes at 500 Hz, filtered to 0.1 to 40 Hz, with an event each 1.5 s.
clusters: two groups of 30 subjects x 64 channels x 200 times, under 1,000 permutations.

Each contender has a fresh process, in which it runs once for its peak of memory, and then for its median time.
"""

from __future__ import annotations

import statistics as averages
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import forebay as fb
import numpy as np
from forebay import cohort
from forebay import signal as S
from measuring import chosen, in_fresh_process, prepared, status
from recordings import write_recordings

SHAPE = 90, 3, 200_000
BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (30, 45)}
Work = Callable[[], Any]


def measure(make: Callable[[], Work]) -> tuple[float, float, Any]:
    """Seconds, extra megabytes at the peak, and the result."""
    work = make()
    Path("/proc/self/clear_refs").write_text("5")
    before, result, times = status("VmRSS"), work(), list[float]()
    peak = status("VmHWM") - before
    while len(times) < 3 or (len(times) < 15 and sum(times) < 2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return averages.median(times), peak, result if isinstance(result, np.ndarray) else None


def row(name: str, rival: str, ours: Callable[[], Work], theirs: Callable[[], Work], *, atol: float = 0) -> str:
    (seconds, memory, result), (other, others_memory, expected) = (
        in_fresh_process(measure, make) for make in (ours, theirs)
    )
    if expected is not None:
        np.testing.assert_allclose(result, expected, rtol=1e-8, atol=atol)
    beside = f"{rival} | {other:.3f} s | {others_memory:,.0f} MB | {other / seconds:.1f}x"
    return f"| {name} | {seconds:.3f} s | {memory:.1f} MB | {beside} |"


HEAD = "| work | time | extra memory | beside | its time | its memory | speed |\n" + "|---" * 7 + "|"


def work(name: str, *, is_ours: bool) -> Work:
    from mne.stats import permutation_t_test
    from scipy import stats

    values, is_patient = np.random.default_rng(0).normal(size=SHAPE), np.arange(SHAPE[0]) % 2 == 1
    axes = dict(zip(("subject", "session", "cell"), map(range, SHAPE), strict=True))
    c = cohort.Cohort(values, axes, {"patient": is_patient})
    cells = np.random.default_rng(1).choice(SHAPE[2], SHAPE[2] // 2).tolist()
    cells = list(dict.fromkeys(cells))

    def eager(test: Callable[..., Any]) -> Any:
        means = values.mean(1)
        return test(means[~is_patient], means[is_patient]).pvalue

    works: dict[str, tuple[Work, Work]] = {
        "views": (
            lambda: c.select(cell=cells).where(patient=True).reduce(session="mean"),
            lambda: values[is_patient][..., cells].mean(1).shape,
        ),
        "welch": (
            lambda: c.reduce(session="mean").compare("patient").p,
            lambda: eager(partial(stats.ttest_ind, equal_var=False)),
        ),
        "mannwhitney": (
            lambda: c.reduce(session="mean").compare("patient", test="mannwhitney").p,
            lambda: eager(stats.mannwhitneyu),
        ),
        "maxt": (
            lambda: c.paired(0, 1, test="permutation", correction="maxt", permutations=1000).p_adjusted,
            lambda: permutation_t_test(values[:, 0] - values[:, 1], 1000, verbose=False)[1],
        ),
    }
    return works[name][0 if is_ours else 1]


def statistics(_: Path) -> Iterator[str]:
    yield HEAD
    for key, name, rival in (
        ("views", "`select` 79,000 cells, `where`, `reduce`", "NumPy"),
        ("welch", "`reduce` and Welch's t", "NumPy, SciPy"),
        ("mannwhitney", "`reduce` and Mann-Whitney", "NumPy, SciPy"),
        ("maxt", "1,000 permutations of pairs, `maxt`", "MNE"),
    ):
        sides = (partial(work, key, is_ours=is_ours) for is_ours in (True, False))
        yield row(name, rival, *sides, atol=0.1 if key == "maxt" else 0)


def our_power(folder: Path) -> Work:
    return lambda: cohort.compute(fb.open(folder), "power", bands=BANDS, session=None).to_numpy()[:, 0]


def their_power(folder: Path) -> Work:
    import mne

    def one(path: Path) -> Any:
        raw = mne.io.read_raw_edf(path, preload=True, verbose="error")
        density, hertz = mne.time_frequency.psd_array_welch(
            raw.get_data(), 250, n_fft=500, n_overlap=250, verbose="error"
        )
        return [density[:, (low <= hertz) & (hertz < high)].sum(1) * hertz[1] for low, high in BANDS.values()]

    return lambda: np.array([one(path) for path in sorted(folder.rglob("*.edf"), key=lambda path: path.name)])


def power(data: Path) -> Iterator[str]:
    folder = prepared(data / "recordings", write_recordings) / "v3.0.1"
    yield HEAD
    yield row("`power` of ten recordings", "MNE", partial(our_power, folder), partial(their_power, folder))


def write_oddballs(folder: Path) -> None:
    import edfio

    rng = np.random.default_rng(0)
    for number in range(20):
        rows = enumerate(rng.normal(0, 20, (32, 600 * 500)))
        signals = [edfio.EdfSignal(row, 500, label=f"E{place}", physical_dimension="uV") for place, row in rows]
        events = [
            edfio.EdfAnnotation(onset, 0, str(rng.choice(["standard", "target"]))) for onset in np.arange(2, 598, 1.5)
        ]
        edfio.Edf(signals, annotations=events).write(folder / f"{number:02}.edf")


def our_epochs(folder: Path, low: float) -> Work:
    # Mapped files would count as memory.
    return lambda: fb.open(folder, mode="lazy").map(S.Filter(low, 40)).epochs().array("signal")


def their_epochs(folder: Path, low: float) -> Work:
    import mne

    def one(path: Path) -> Any:
        raw = mne.io.read_raw_edf(path, preload=True).filter(low, 40)
        return mne.Epochs(raw, mne.events_from_annotations(raw)[0], preload=True).get_data(copy=False)

    mne.set_log_level("ERROR")
    return lambda: np.concatenate([one(path) for path in sorted(folder.iterdir())])


def epochs(data: Path) -> Iterator[str]:
    folder = prepared(data / "oddballs", write_oddballs)
    yield HEAD
    for low in (0.1, 1):
        sides = (partial(side, folder, low) for side in (our_epochs, their_epochs))
        yield row(f"epochs of 20 recordings, {low} to 40 Hz", "MNE", *sides, atol=1e-11)


def cluster_test(*, is_ours: bool) -> Work:
    import mne
    from scipy import ndimage

    mne.set_log_level("ERROR")
    info = mne.create_info(mne.channels.make_standard_montage("biosemi64").ch_names, 250, "eeg").set_montage(
        "biosemi64"
    )
    adjacency = mne.channels.find_ch_adjacency(info, "eeg")[0]
    values = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=(60, 200, 64)), 3, 1)
    values[:30, 80:120, 28:32] += 0.25
    c = cohort.Cohort(
        values, {"subject": range(60), "time": range(200), "channel": info.ch_names}, {"group": np.arange(60) // 30}
    )

    def theirs() -> Any:
        found = mne.stats.spatio_temporal_cluster_test(
            [values[:30], values[30:]],
            2.0,
            1000,
            adjacency=adjacency,
            seed=0,
            stat_fun=lambda a, b: abs(mne.stats.ttest_ind_no_p(a, b)),
        )
        ps = np.ones(values.shape[1:])
        for cluster, p in zip(found[1], found[2], strict=True):
            ps[cluster] = p
        return ps

    options: dict[str, Any] = {"correction": "cluster", "adjacency": adjacency, "threshold": 2.0, "permutations": 1000}
    return (lambda: c.compare("group", test="permutation", **options).p_adjusted) if is_ours else theirs


def clusters(_: Path) -> Iterator[str]:
    yield HEAD
    sides = (partial(cluster_test, is_ours=is_ours) for is_ours in (True, False))
    yield row("1,000 permutations of two groups, `cluster`", "MNE", *sides, atol=0.1)


def main() -> None:
    parts = {part.__name__: part for part in (statistics, power, epochs, clusters)}
    for name, data in chosen(__doc__, parts):
        print(*parts[name](data), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
