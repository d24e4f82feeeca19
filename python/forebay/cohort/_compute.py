"""`compute`: from recordings to a cohort of biomarkers."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._common import _arguments, _report
from .._common._errors import ShapeError, UsageError, warn
from .._data import _open
from .._data._dataset import Dataset
from .._writing import _executors
from . import _sessions
from ._cohort import Cohort
from ._labels import Labels, is_several, one_of
from ._sessions import Fields, Session

Band = tuple[float, float] | None
Biomarker = str | Callable[..., Any]

_BUILT_IN = ("power", "log_power", "relative_power", "peak_frequency", "amplitude", "dfa")
_BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (30, 45)}


def compute(
    recordings: Dataset | _open.Path | Iterable[_open.Path],
    biomarkers: Biomarker | Iterable[Biomarker] | Mapping[str, Biomarker],
    *,
    bands: Mapping[str, Band] | None = None,
    subject: Fields = "subject",
    session: Fields = "session",
    welch_seconds: float = 2,
    dfa_seconds: tuple[float, float] = (2, 30),
    num_workers: int | None = None,
    executor: _executors.Executor | None = None,
) -> Cohort:
    """Measures each recording, and returns a cohort with the axes subject, session, biomarker, band and channel.

    It has the EEG channels, and nothing that is annotated as bad. Its subject table has the fields that are the
    same in all of a subject's recordings.

    Args:
        recordings: Recordings, or what `forebay.open` takes. Windows or epochs of one recording are measured together.
        biomarkers: "power", "log_power", "relative_power", "peak_frequency", "amplitude", "dfa", or functions; as a
            dict, under its keys. A function gets the band's signal as (channels, times), and `sfreq` and `band` if it
            has such parameters, and returns a number for each channel.
        bands: Hertz from and up to, by name. `None` as a band is the unfiltered signal. By default delta to gamma.
        subject: The field, or fields, that say whose recording it is. `None` takes each file for a subject.
        session: The same for the session. Without such a field, or with `None`, the cohort has no such axis.
        welch_seconds: The length of a segment of the spectrum.
        dfa_seconds: The shortest and the longest window of the fit.
        num_workers: The threads, and so the recordings in flight.
        executor: Does the work instead, a task for each recording. Its workers must see the same files.
    """
    ds = recordings if isinstance(recordings, Dataset) else _open.open(recordings)
    _executors.check(executor)
    if not len(ds):
        raise UsageError("there are no recordings to measure.")
    _native.measured_channels(ds._native, 0)
    job = _Job(ds, _named(biomarkers), _checked(_BANDS if bands is None else bands), welch_seconds, dfa_seconds)
    channels, places, recorded, bad = _sessions.find(ds, subject, session)
    emptied, absent = _sessions.emptied(ds, subject, session, recorded)
    subjects, sessions = (_in_order(keys) for keys in list(zip(*recorded, *absent, strict=True))[:2])
    values = np.full((len(subjects), len(sessions), len(job.biomarkers), len(job.bands), len(channels)), np.nan)
    troubles: dict[str, list[str]] = {}
    threads = _native.cores() if num_workers is None else max(1, _arguments.count("num_workers", num_workers))
    with (
        ThreadPoolExecutor(threads) if executor is None else contextlib.nullcontext(executor) as workers,
        _executors.handed_out(workers, _Job.measure, job, recorded) as results,
        _report.progress("measuring", len(recorded), "recordings") as bar,
    ):
        for visit, marked, (own, unfit, notes) in zip(recorded, bad, results, strict=True):
            own[..., marked + unfit] = np.nan
            values[subjects[visit.subject], sessions[visit.session]] = own
            if flat := [repr(channels[number]) for number in unfit if number not in marked]:
                notes.append(f"channels that are flat or not finite are NaN: {_report.listed(flat)}.")
            for note in notes:
                troubles.setdefault(note, []).append(visit.name)
            bar.update()
    for note, names in troubles.items():
        warn(f"{_report.listed(names, 3)}: {note}")
    axes: dict[str, Any] = {"subject": subjects, "session": sessions, "biomarker": job.biomarkers, "band": job.bands}
    if None in sessions:
        del axes["session"]
    table = _sessions.describe((ds, recorded), (emptied, absent))
    return Cohort(values[:, 0] if None in sessions else values, axes | {"channel": channels}, table, places)


def _in_order(keys: Iterable[Any]) -> dict[Any, int]:
    return {key: position for position, key in enumerate(sorted(set(keys)))}


def _named(given: Any) -> dict[str, Biomarker]:
    if isinstance(given, Mapping):
        named = dict(given)
    else:
        listed = list(given) if is_several(given) else [given]
        names = [own if isinstance(own, str) else getattr(own, "__name__", type(own).__name__) for own in listed]
        named = dict(zip(Labels("biomarker", names).values(), listed, strict=True))
    if not named:
        raise UsageError(f"name one or more biomarkers: {_report.listed(_BUILT_IN, 6)}, or functions.")
    return {name: own if callable(own) else one_of("biomarker", own, _BUILT_IN) for name, own in named.items()}


def _span(what: str, given: Any) -> tuple[float, float]:
    with contextlib.suppress(TypeError, ValueError):
        low, high = map(float, given)
        if 0 <= low < high < math.inf and not isinstance(given, str):
            return low, high
    raise UsageError(f"{what} is {given!r}. Give two numbers from 0 up, the lower first.")


def _checked(bands: Any) -> dict[str, Band]:
    if not isinstance(bands, Mapping) or not bands:
        raise UsageError(f'bands= is a dict such as {{"alpha": (8, 13)}}, not {bands!r}.')
    return {name: None if band is None else _span(f"the band {name!r}", band) for name, band in bands.items()}


class _Job:
    """What is the same for every recording."""

    def __init__(
        self, ds: Dataset, biomarkers: dict[str, Biomarker], bands: dict[str, Band], welch: float, dfa: Any
    ) -> None:
        self.ds, self.biomarkers, self.bands = ds, biomarkers, bands
        self._seconds = float(welch), _span("dfa_seconds", dfa)
        built_in = [own for own in biomarkers.values() if isinstance(own, str)]
        self._native = _native.Biomarkers(built_in, list(bands.values()), *self._seconds)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self.ds, self.biomarkers, self.bands, *self._seconds)

    def measure(self, visit: Session) -> tuple[NDArray[np.float64], list[int], list[str]]:
        """(biomarkers, bands, channels), the channels that are flat or not finite, and warnings."""
        values = np.zeros((len(self.biomarkers), len(self.bands), len(visit.channels)))
        measured, is_unfit, notes = self._native.measure(self.ds._native, visit.indices, visit.channels)
        values[[isinstance(own, str) for own in self.biomarkers.values()]] = measured.reshape(-1, *values.shape[1:])
        functions = {row: own for row, own in enumerate(self.biomarkers.values()) if callable(own)}
        for number, band in enumerate(self.bands.values() if functions else []):
            count = 0
            for index in visit.indices:
                signal = self._native.filtered(self.ds._native, index, number, visit.channels)
                signal.flags.writeable, count = False, count + bool(signal.size)
                for row, function in functions.items() if signal.size else []:
                    values[row, number] += _call(function, signal.reshape(len(visit.channels), -1), visit, band)
            values[list(functions), number] /= count or math.nan
        return values, np.flatnonzero(is_unfit).tolist(), notes


def _call(function: Callable[..., Any], signal: NDArray[np.float64], visit: Session, band: Band) -> NDArray[Any]:
    extras = {}
    with contextlib.suppress(TypeError, ValueError):  # built-ins may have no signature
        parameters = inspect.signature(function).parameters
        extras = {name: value for name, value in (("sfreq", visit.sfreq), ("band", band)) if name in parameters}
    try:
        values = np.asarray(function(signal, **extras))
    except Exception as error:
        vars(error).setdefault("__notes__", []).append(f"In {visit.name}")
        raise
    if values.shape != signal.shape[:1] or values.dtype.kind not in "biuf":
        raise ShapeError(
            f"{visit.name}: {function!r} returned {values.dtype} of the shape {values.shape}. Return a real "
            f"number for each of the {len(signal)} channels, as np.std(signal, axis=-1) does."
        )
    return values
