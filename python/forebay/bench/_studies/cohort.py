"""The stage that reshapes per-subject biomarkers for a test: an eager copy, views, a pinned layout, or lazily."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import _native, cohort
from ..._common._errors import UsageError
from ...cohort import Cohort
from .. import _document, _plots, _watch
from .._charts import Chart
from .._document import Report, number, words
from .._harness import Harness, Row
from .._measure import Run, digest
from ._common import Data, check_room, having, ratio, report


class Size(NamedTuple):
    """`shape` is subjects, sessions and cells; `stages` how often the stage is timed."""

    shape: tuple[int, int, int]
    stages: int
    rounds: int


SIZES = {
    "tiny": Size((12, 2, 500), 4, 1),
    "default": Size((90, 3, 50_000), 20, 3),
    "full": Size((90, 3, 1_000_000), 100, 3),
}
EAGER = "eager, NumPy and SciPy"


class Question(NamedTuple):
    """A hypothesis of a sweep: the two groups among these subjects, in these cells."""

    subjects: list[int]
    cells: list[int]


def _copied(c: Cohort, question: Question) -> Any:
    values = c.to_numpy().take(question.subjects, 0).take(question.cells, -1)
    return values.mean(1, dtype=np.float64) if values.ndim == 3 else values


def _view(c: Cohort, question: Question) -> Cohort:
    return c.select(subject=question.subjects, cell=question.cells)


def _lazy(c: Cohort) -> Cohort:
    return c.reduce(session="mean") if len(c.shape) == 3 else c


def _wrapped(values: Any, question: Question) -> Cohort:
    return Cohort(
        values,
        {"subject": question.subjects, "cell": range(values.shape[1])},
        {"group": [own % 2 for own in question.subjects]},
    )


def _scipy(values: Any, question: Question) -> Any:
    from scipy import stats

    is_second, policy = np.array(question.subjects) % 2 == 1, "omit" if np.isnan(values).any() else "propagate"
    return stats.ttest_ind(values[~is_second], values[is_second], equal_var=False, nan_policy=policy).pvalue


def _welch(c: Cohort, _: Question) -> Any:
    return c.compare("group", test="welch").p


class Contender(NamedTuple):
    """What is done once, the stage, and the test."""

    prepare: Callable[[Cohort], Cohort]
    stage: Callable[[Cohort, Question], Any]
    test: Callable[[Any, Question], Any] = _welch
    needs: tuple[str, ...] = ()


CONTENDERS = {
    EAGER: Contender(lambda c: c, _copied, _scipy, ("scipy.stats",)),
    "eager, Forebay's test": Contender(lambda c: c, lambda c, question: _wrapped(_copied(c, question), question)),
    # With repeated sessions, views alone still have to store each subject's mean.
    "views": Contender(
        lambda c: c, lambda c, question: _lazy(_view(c, question)).pin() if len(c.shape) == 3 else _view(c, question)
    ),
    "pinned": Contender(lambda c: _lazy(c).pin(), _view),
    "lazy": Contender(lambda c: c, lambda c, question: _lazy(_view(c, question))),
}


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _measure(name: str, path: Path, has_sessions: bool, stages: int) -> Run:
    own, run, values = CONTENDERS[name], Run(), np.load(path, mmap_mode="r")
    values = np.array(values if has_sessions else values[:, 0])
    names = ["subject", *["session"] * has_sessions, "cell"]
    c = Cohort(values, dict(zip(names, map(range, values.shape), strict=True)), {"group": np.arange(len(values)) % 2})
    rng, (subjects, *_, cells) = np.random.default_rng(0), values.shape
    # Each leaves out one subject, and a tenth of the cells.
    questions = [
        Question(
            [one for one in range(subjects) if one != out], np.flatnonzero(rng.random(cells) < 0.9).tolist() or [0]
        )
        for out in range(2)
    ]
    sweep = list(itertools.islice(itertools.cycle(questions), stages))
    with run.timed():
        start = time.perf_counter()
        c = own.prepare(c)
        run.measures["setup_seconds"] = time.perf_counter() - start
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _watch.fields("/proc/self/status")["VmRSS"]
        times = [_seconds(own.stage, c, question) for question in sweep]
        run.measures["stage_bytes_peak"] = max(0, _watch.fields("/proc/self/status")["VmHWM"] - before)
        with ThreadPoolExecutor(_native.cores()) as pool:
            swept = _seconds(lambda: list(pool.map(partial(_seconds, own.stage, c), sweep)))
        whole = [
            _seconds(lambda question: own.test(own.stage(c, question), question), question) for question in sweep[:3]
        ]
    run.measures |= {
        "stage_seconds_median": float(np.median(times)),
        "stage_seconds_p99": float(np.quantile(times, 0.99)),
    }
    run.measures |= {"stages_per_second": stages / swept, "end_to_end_seconds": float(np.median(whole))}
    p = own.test(own.stage(c, questions[0]), questions[0])
    run.fingerprint = {"p": p[:256].tolist()}
    if name != EAGER:
        run.fingerprint["bits"] = digest(p)
    return run


def _users(data: Data) -> Any:
    """(subjects, sessions, cells) from a saved cohort, or from the power of recordings."""
    if data.paths[0].endswith(".safetensors"):
        c = cohort.open(data.paths[0])
    else:
        ds = data.open()
        c = cohort.compute(ds, "log_power", subject="subject" if "subject" in ds.schema else None)
    names = list(c.axes)
    if "subject" not in names or c.shape[names.index("subject")] < 6:
        raise UsageError(f"this study needs six subjects or more, and {data.paths[0]} has fewer.")
    outer = [names.index(name) for name in ("subject", "session") if name in names]
    values = np.moveaxis(c.to_numpy(), outer, range(len(outer)))
    values = values.reshape(len(values), values.shape[1] if "session" in names else 1, -1).astype(np.float64)
    # The eager mean of NumPy knows no missing value.
    return np.nan_to_num(values, nan=float(np.nanmean(values)))


def run(harness: Harness, data: Data | None, size: Size) -> Report:
    harness.prepare(["scipy.stats"])
    check_room(harness.folder, 0 if data else 8 * int(np.prod(size.shape)))
    values = _users(data) if data else np.random.default_rng(0).normal(size=size.shape)
    np.save(path := harness.folder / "values.npy", values)
    subjects, sessions, cells = values.shape
    del values
    rows = [
        Row(
            {"contender": name, "sessions": count},
            partial(_measure, name, path, count > 1, size.stages),
            own.needs,
            path,
            count,
            1e-9,
        )
        for count in sorted({1, sessions})
        for name, own in CONTENDERS.items()
    ]
    harness.in_turns(rows, size.rounds)

    def finding(count: int) -> str:
        own = having(rows, sessions=count)
        peaks = ", ".join(
            f"{row.about['contender']} {row.median('stage_bytes_peak') / 1e6:,.1f} MB" for row in own[:1] + own[-3:]
        )
        return (
            f"With {count} session{'s' * (count > 1)}, the stage's peak is: {peaks}. Lazily, a sweep is "
            f"{ratio(own, {'contender': 'lazy'}, {'contender': EAGER}, 'stages_per_second')} times as fast as "
            "eager; end to end "
            f"{ratio(own, {'contender': EAGER}, {'contender': 'lazy'}, 'end_to_end_seconds')} times, or with "
            "the same statistics on both "
            "sides "
            f"{ratio(own, {'contender': list(CONTENDERS)[1]}, {'contender': 'lazy'}, 'end_to_end_seconds')} times."
        )

    shown = [
        number("stage peak MB", "stage_bytes_peak", ",.1f", 1e-6),
        number("median ms", "stage_seconds_median", ",.1f", 1e3),
        number("p99 ms", "stage_seconds_p99", ",.1f", 1e3),
        number("stages/s", "stages_per_second"),
        number("end to end ms", "end_to_end_seconds", ",.1f", 1e3),
        number("set-up ms", "setup_seconds", ",.1f", 1e3),
    ]

    def bars(title: str, unit: str, measure: str, scale: float) -> Chart:
        found = _plots.series(
            having(rows),
            lambda about: f"sessions: {about['sessions']}",
            lambda row: [(row.about["contender"], row.median(measure) * scale)],
        )
        return Chart("bars", title, unit, "", found)

    return report(
        "cohort",
        f"{subjects} subjects x {sessions} sessions x {cells:,} cells. The stage leaves out a subject and a "
        "tenth of the cells, and "
        "averages the sessions; then Welch's t compares every other subject with the rest. A sweep has "
        f"{_native.cores()} threads.",
        rows,
        published=(
            "peak memory from gigabytes to near zero, 100 times less with repeated sessions, and up to "
            "4.4 times the sweep throughput, but only 1.3 times end to end."
        ),
        verdict=" ".join(map(finding, sorted({1, sessions}))),
        columns=[words("contender"), words("sessions"), *shown, _document.RATE[1]],
        charts=[
            bars("The stage's peak memory", "MB", "stage_bytes_peak", 1e-6),
            bars("The stage's median time", "ms", "stage_seconds_median", 1e3),
            bars("Throughput of a sweep", "stages/s", "stages_per_second", 1),
            bars("End to end", "ms", "end_to_end_seconds", 1e3),
        ],
        notes=["The baseline is our own eager version, not the published toolbox. Forebay's rows agree to the bit."],
        measure="end_to_end_seconds",
    )
