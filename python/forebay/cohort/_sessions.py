"""Which samples of a dataset belong to which subject and session."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._common._errors import FieldError, UsageError, warn
from .._common._report import listed
from .._data._dataset import Dataset
from . import _subjects
from ._labels import unknown
from ._layout import Places

Fields = str | Sequence[str] | None
# They differ from window to window, or say nothing of a subject.
_NOT_OF_SUBJECTS = ("signal", "recording", "start", "stop", "subject")


class Session(NamedTuple):
    """One recording, or the windows or epochs of one.

    Attributes:
        name: For messages.
        channels: The position in its signal of each of the cohort's channels.
    """

    subject: Any
    session: Any
    name: str
    indices: list[int]
    channels: list[int]
    sfreq: float


def _values(ds: Dataset, field: str) -> list[Any]:
    values = list(map(_subjects.cell, ds.array(field).tolist()))
    classes = ds.classes if field == "label" else None
    return [classes[value] for value in values] if classes else values


def _keys(ds: Dataset, what: str, fields: str | Sequence[str]) -> list[Any]:
    """Each sample's value of one field, or those of several as one text."""
    names = [fields] if isinstance(fields, str) else list(fields)
    for name in names:
        if name not in ds.schema or name == "signal":
            advice = "Give fb.open a table as labels=, or pass subject=None to take each file for a subject."
            raise FieldError(f"{unknown('field', name, ds.schema)} {advice}")
    rows = list(zip(*(_values(ds, name) for name in names), strict=True))
    for index, row in enumerate(rows):
        if all(value is None for value in row):
            raise UsageError(f"{_name(ds, index)} has no {what}. Add it to the table, or leave it out with where().")
    return [row[0] if len(row) == 1 else "_".join(str(own) for own in row if own is not None) for row in rows]


def _name(ds: Dataset, index: int) -> str:
    return ds._native.path(index) or f"recording {index}"


def _origins(ds: Dataset, paths: list[str | None]) -> Sequence[Any]:
    """What tells recordings apart. Windows and epochs of one are measured together, and two never are, unasked."""
    windows = [ds._native.window(index) for index in range(len(ds))]
    if None not in windows:
        return [window[0] for window in windows if window]
    return range(len(ds)) if "event" not in ds.schema and None in paths else paths


def _owners(ds: Dataset, subject: Fields, session: Fields, origins: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The subject and the session of each sample."""
    if subject is None:
        paths = [ds._native.path(index) for index in range(len(ds))]
        stems = [path and os.path.splitext(os.path.basename(path.removesuffix(".gz")))[0] for path in paths]
        subjects = [stem or origin for stem, origin in zip(stems, origins, strict=True)]
    else:
        subjects = _keys(ds, "subject", subject)
    has_sessions = session is not None and (session != "session" or session in ds.schema)
    sessions = _keys(ds, "session", session) if session is not None and has_sessions else [None] * len(ds)
    return list(zip(subjects, sessions, strict=True))


def _grouped(ds: Dataset, subject: Fields, session: Fields) -> dict[tuple[Any, Any], list[int]]:
    origins = _origins(ds, [ds._native.path(index) for index in range(len(ds))])
    groups: dict[tuple[Any, Any], list[int]] = {}
    for index, key in enumerate(_owners(ds, subject, session, origins)):
        (members := groups.setdefault(key, [])).append(index)
        if origins[members[0]] != origins[index]:
            place = f"the subject {key[0]!r}" + ("" if key[1] is None else f" in the session {key[1]!r}")
            raise UsageError(
                f"{_name(ds, members[0])} and {_name(ds, index)} are both of {place}. Name the fields that tell them "
                'apart, as in session=["session", "run"], or choose with where().'
            )
    return groups


def emptied(
    ds: Dataset, subject: Fields, session: Fields, recorded: Sequence[Session]
) -> tuple[Dataset, list[Session]]:
    """For windows: the recordings of which none is left, and their sessions, unless another recording has those."""
    found = ds._native.emptied()
    if found is None or not found[1]:
        return ds, []
    recordings = Dataset(found[0], (Dataset.take, ()))
    named = [name for own in (subject, session) if own for name in ([own] if isinstance(own, str) else own)]
    names = [_name(recordings, index) for index in range(len(recordings))]
    if any(name in ds.schema and name not in recordings.schema for name in named):
        warn(f"{listed(names, 3)}: no window is left, and only windows have {named}, so the cohort lacks them.")
        return ds, []
    known, keys = {visit[:2] for visit in recorded}, _owners(recordings, subject, session, found[1])
    if recorded[0].session is None:
        keys = [(own, None) for own, _ in keys]
    absent = [Session(*key, names[index], [index], [], 0) for index, key in enumerate(keys) if key not in known]
    if absent:
        warn(f"{listed([visit.name for visit in absent], 3)}: no window is left, so all values are NaN.")
    return recordings, absent


def find(ds: Dataset, subject: Fields, session: Fields) -> tuple[list[str], Places, list[Session], list[list[int]]]:
    """The channels and their mean positions, the sessions, and for each of those the channels that are bad."""
    names, recorded, bad, points = list[str](), list[Session](), [], dict[str, list[list[float]]]()
    for key, indices in _grouped(ds, subject, session).items():
        channels, sfreq = _native.measured_channels(ds._native, indices[0])
        own, name = {channel: (row, is_bad) for channel, row, is_bad, _ in channels}, _name(ds, indices[0])
        for channel, _, _, point in channels:
            points.setdefault(channel, []).extend([point] if point else [])
        names = names or list(own)
        if not own:
            raise UsageError(f"{name} has only trigger channels. Leave it out.")
        if differing := [channel for channel in [*names, *own] if (channel in own) != (channel in names)]:
            raise UsageError(
                f"{name} and {recorded[0].name} differ in the channels {listed(map(repr, differing))}. Choose those "
                "that all have, with ds.map(forebay.signal.Pick([...]))."
            )
        recorded.append(Session(*key, name, indices, [own[channel][0] for channel in names], sfreq))
        bad.append([number for number, channel in enumerate(names) if own[channel][1]])
    if marked := [visit.name for visit, own in zip(recorded, bad, strict=True) if own]:
        warn(f"channels that are marked as bad are NaN, in {listed(marked, 3)}.")
    return names, {name: np.mean(own, 0).tolist() for name, own in points.items() if own}, recorded, bad


def describe(*sets: tuple[Dataset, Sequence[Session]]) -> dict[str, dict[Any, Any]]:
    """The fields of the first dataset that have one value for each subject. The others may lack some."""
    table = {}
    for field, kind in sets[0][0].schema.items():
        if field in _NOT_OF_SUBJECTS or kind.shape or kind.kind not in ("array", "text"):
            continue
        found = {visit.subject: set[Any]() for _, visits in sets for visit in visits}
        for ds, visits in sets:
            values = _values(ds, field) if visits and field in ds.schema else None
            for visit in visits:
                found[visit.subject].update(values[index] for index in visit.indices if values)
        if all(len(own) <= 1 for own in found.values()):
            table[field] = {subject: next(iter(own), None) for subject, own in found.items()}
    return table
