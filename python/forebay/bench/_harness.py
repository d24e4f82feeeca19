"""The harness of `bench` and of the studies: rows, each run in fresh processes, in turns, and checked."""

from __future__ import annotations

import contextlib
import importlib.util
import math
import os
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from .._common import _report
from .._common._errors import ForebayError, UsageError
from . import _pages, _server
from ._measure import Fingerprint, Run
from ._watch import Memory

T = TypeVar("T")
_IMPORTED_AS = {"PIL": "Pillow", "cv2": "OpenCV", "torch": "PyTorch"}


@dataclass(eq=False)
class Row:
    """One way to do the work.

    Attributes:
        about: What the report says of it besides its measures. "page_cache" is what `files` are brought to.
        needs: The modules that it imports.
        files: Our own files that it reads.
        work: Rows with the same must deliver the same data as the first of them did, within `tolerance`.
        problem: Why it has no figures.
    """

    about: dict[str, Any]
    job: Callable[[], Run]
    needs: Sequence[str] = ()
    files: Path | None = None
    work: Hashable = None
    tolerance: float = 0.01
    problem: str | None = None
    runs: list[Run] = field(default_factory=list)
    seconds: float = 0

    def values(self, measure: str = "samples_per_second") -> list[float]:
        return [run.measures[measure] for run in self.runs]

    def median(self, measure: str = "samples_per_second") -> float:
        return statistics.median(self.values(measure))

    def typical(self, measure: str = "samples_per_second") -> Run:
        """The run in the middle."""
        return sorted(self.runs, key=lambda run: run.measures[measure])[len(self.runs) // 2]

    def summary(self, measure: str = "samples_per_second") -> dict[str, Any]:
        """The medians, and the runs and spread of the main measure."""
        runs, medians = self.values(measure), {name: self.median(name) for name in self.runs[0].measures}
        spread = (max(runs) - min(runs)) / medians[measure] if len(runs) > 1 else None
        return self.about | medians | {"spread": spread, "runs": runs}


def compare(a: Row, b: Row, measure: str = "samples_per_second") -> Literal["apart", "tie", "open"]:
    """By the 95% interval of their ratio: whether one is surely better and by over a tenth, or neither by a fifth."""
    low, high = sorted(
        ([math.log(max(own, 1e-300)) for own in row.values(measure)] for row in (a, b)), key=statistics.median
    )
    gap = statistics.median(high) - statistics.median(low)
    if min(len(low), len(high)) < 2 or min(high) - max(low) > math.log(1.5):
        return "apart" if gap > math.log(1.1) else "tie"
    freedom = len(low) + len(high) - 2
    student = 1.96 + 2.3 / freedom + 4.7 / freedom**2
    margin = student * math.sqrt(sum(statistics.variance(own) / len(own) for own in (low, high)))
    if gap > math.log(1.1):
        return "apart" if gap > margin else "open"
    return "tie" if gap + margin < math.log(1.2) else "open"


def is_tie(a: Row, b: Row, measure: str = "samples_per_second") -> bool:
    """Whether the runs so far do not tell them apart."""
    return a is b or compare(a, b, measure) != "apart"


def undecided(rows: Sequence[Row]) -> list[Row]:
    """Those of `rows` that are not yet known to tie with the fastest, or to be slower."""
    fastest = max(rows, key=Row.median)
    return [row for row in rows if row is not fastest and compare(row, fastest) == "open"]


def missing(modules: Iterable[str]) -> str | None:
    """Why something that imports `modules` cannot run."""
    absent = [
        top for top in dict.fromkeys(name.partition(".")[0] for name in modules) if not importlib.util.find_spec(top)
    ]
    return f"{_IMPORTED_AS.get(absent[0], absent[0])} is not installed" if absent else None


def _agree(own: Fingerprint, first: Fingerprint, tolerance: float) -> bool:
    def is_close(a: Any, b: Any) -> bool:
        if isinstance(a, str) or len(a) != len(b):
            return bool(a == b)
        return bool(np.allclose(a, b, 0, tolerance * np.nanmax(np.abs([0, *b])), equal_nan=True))

    return all(is_close(own[name], first[name]) for name in own.keys() & first.keys())


def _with_indexes_in(folder: str, job: Callable[[], T]) -> T:
    os.environ["FOREBAY_CACHE_DIR"] = folder
    return job()


def _usable(place: str | os.PathLike[str], data: Sequence[str]) -> bool:
    """Whether files made there would be neither among the data nor beside it."""
    own = Path(place).resolve()
    sources = [Path(source).resolve() for source in data if os.path.isabs(source)]
    return not any(own.is_relative_to(source) if source.is_dir() else own == source.parent for source in sources)


class Harness:
    """Owns the processes and the scratch folders, and removes both however it is left."""

    def __init__(self, places: Sequence[str | os.PathLike[str]], data: Sequence[str] = ()) -> None:
        spare = [
            own for own in (tempfile.gettempdir(), "/var/tmp", "/tmp") if os.access(own, os.W_OK) and _usable(own, data)
        ]
        if not spare:
            raise UsageError("the temporary folders lie among the data. Set TMPDIR to another.")
        self.places = list(dict.fromkeys(os.path.abspath(os.path.expanduser(place)) for place in places)) or spare[:1]
        for place in self.places:
            if not os.path.isdir(place) or not os.access(place, os.W_OK):
                raise UsageError(f"{place} is no folder that can be written. Make it, or choose another for scratch.")
            if not _usable(place, data):
                raise UsageError(f"{place} holds the data, which is never written beside. Choose another for scratch.")
        self._temporary, self._cleanup = spare[0], contextlib.ExitStack()
        self._servers: dict[bool, _server.Server] = {}
        self.start = time.monotonic()
        self._modules: list[str] = []
        self._firsts: dict[Hashable, Fingerprint] = {}

    def __enter__(self) -> Harness:
        if sys.platform != "linux":
            raise ForebayError("measuring needs Linux's counts of memory and reads. Run it where you will train.")
        with contextlib.ExitStack() as cleanup:
            made = (
                tempfile.TemporaryDirectory(prefix="forebay-bench-", dir=own) for own in [self._temporary, *self.places]
            )
            self._own, *folders = (Path(cleanup.enter_context(folder)) for folder in made)
            self.scratch = dict(zip(self.places, folders, strict=True))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def folder(self) -> Path:
        """The scratch folder in the first place."""
        return self.scratch[self.places[0]]

    def share(self, value: Any) -> str:
        """Has each server hold `value`, rather than each job unpickle it. Jobs find it in `_server.shared`."""
        _server.shared[name := uuid.uuid4().hex] = value
        self._cleanup.callback(_server.shared.pop, name)
        return name

    def prepare(self, modules: Iterable[str]) -> None:
        """Starts importing those of `modules` that are installed, for the jobs that need any."""
        self._modules = [module for module in modules if not missing([module])]
        self._server(self._modules)

    def _server(self, needs: Sequence[str]) -> _server.Server:
        if bool(needs) not in self._servers:
            self._servers[bool(needs)] = server = _server.Server(self._modules if needs else [], self._own)
            self._cleanup.callback(server.close)
        return self._servers[bool(needs)]

    def _in_scratch(self, job: Callable[[], T]) -> Callable[[], T]:
        return partial(_with_indexes_in, str(self._own / "indexes"), job)

    def call(self, job: Callable[[], T], needs: Sequence[str] = (), *, on_own_files: bool = True) -> T:
        """Does `job` in a fresh process."""
        return self._server(needs).run(self._in_scratch(job) if on_own_files else job)[0]

    def run(self, row: Row, *, strict: bool = False) -> None:
        """Adds a run to `row`, or notes its problem."""
        row.problem, start = row.problem or missing(row.needs), time.monotonic()
        if row.problem:
            return
        try:
            if row.files is not None:
                (_pages.evict if row.about.get("page_cache") == "cold" else _pages.warm)(row.files)
            server = self._server(row.needs)
            run, looks = server.run(row.job if row.files is None else self._in_scratch(row.job))
            first = self._firsts[row.work] = run.fingerprint | self._firsts.get(row.work, {})
            if not _agree(run.fingerprint, first, row.tolerance):
                raise ForebayError("it delivered other data than the first row")
        except (ForebayError, OSError) as error:
            if strict:
                raise
            row.problem, row.runs = str(error).rstrip("."), []
            return
        _add_memory(run, looks, server.idle)
        row.runs.append(run)
        row.seconds = time.monotonic() - start

    def settle(self, finalists: Callable[[], list[Row]], deadline: float, measure: Callable[[Row], None]) -> None:
        """Runs the `finalists` in turns, until there are none or a turn would end after the deadline."""
        while (rows := finalists()) and time.monotonic() + sum(row.seconds for row in rows) < deadline:
            for row in rows:
                measure(row)

    def in_turns(self, rows: Sequence[Row], rounds: int, what: str = "measuring") -> None:
        with _report.progress(what, rounds * len(rows), "runs") as bar:
            for row in list(rows) * rounds:
                self.run(row)
                bar.update()


def _add_memory(run: Run, looks: list[_server.Look], idle: Memory) -> None:
    """Means are over the timed part, and peaks over all before its end."""
    start, end = run.span
    looks = [look for look in looks if look.time < end] + run.looks
    beyond_idle = (Memory(*(max(0, own - base) for own, base in zip(look.memory, idle, strict=True))) for look in looks)
    run.looks = [look._replace(memory=memory) for look, memory in zip(looks, beyond_idle, strict=True)]
    for kind in Memory._fields:
        timed = [getattr(look.memory, kind) for look in run.looks if look.time >= start]
        run.measures[f"{kind}_bytes_mean"] = statistics.fmean(timed)
        run.measures[f"{kind}_bytes_peak"] = max(getattr(look.memory, kind) for look in run.looks)
    run.measures["cores_used_peak"] = max([run.measures["cores_used"], *(cores for _, cores in cpu_over_time(run))])


def cpu_over_time(run: Run) -> list[tuple[float, float]]:
    """Cores in use against seconds since the first look, over stretches of at least a twentieth of a second."""
    points, earlier = [], run.looks[0]
    for look in run.looks[1:-1]:
        if (passed := look.time - earlier.time) >= 0.05:
            points.append((look.time - run.looks[0].time, (look.cpu_seconds - earlier.cpu_seconds) / passed))
            earlier = look
    return points or [(run.span[1] - run.looks[0].time, run.measures["cores_used"])]


def not_run(rows: Iterable[Row], name: Callable[[dict[str, Any]], str]) -> list[dict[str, Any]]:
    """The rows without figures, by reason."""
    reasons: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.problem:
            reasons.setdefault(row.problem, {})[name(row.about)] = None
    return [{"rows": list(names), "reason": reason} for reason, names in reasons.items()]
