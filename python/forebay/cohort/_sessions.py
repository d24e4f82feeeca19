"""Which samples of a dataset belong to which subject and session."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _native
from .._common._errors import FieldError, UsageError, warn
from .._common._report import listed
from .._data._dataset import Dataset
from . import _subjects
from ._labels import unknown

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


def _grouped(ds: Dataset, subject: Fields, session: Fields) -> dict[tuple[Any, Any], list[int]]:
    paths = [ds._native.path(index) for index in range(len(ds))]
    # Windows and epochs of one recording are measured together. Two recordings never are, unasked.
    origins: Sequence[Any] = paths
    if "recording" in ds.schema:
        origins = _values(ds, "recording")
    elif "event" not in ds.schema and None in paths:
        origins = range(len(ds))
    if subject is None:
        stems = [path and os.path.splitext(os.path.basename(path.removesuffix(".gz")))[0] for path in paths]
        subjects = [stem or origin for stem, origin in zip(stems, origins, strict=True)]
    else:
        subjects = _keys(ds, "subject", subject)
    has_sessions = session is not None and (session != "session" or session in ds.schema)
    sessions = _keys(ds, "session", session) if session is not None and has_sessions else [None] * len(ds)
    groups: dict[tuple[Any, Any], list[int]] = {}
    for index, key in enumerate(zip(subjects, sessions, strict=True)):
        (members := groups.setdefault(key, [])).append(index)
        if origins[members[0]] != origins[index]:
            place = f"the subject {key[0]!r}" + (f" in the session {key[1]!r}" if has_sessions else "")
            raise UsageError(
                f"{_name(ds, members[0])} and {_name(ds, index)} are both of {place}. Name the fields that tell them "
                'apart, as in session=["session", "run"], or choose with where().'
            )
    return groups


def find(ds: Dataset, subject: Fields, session: Fields) -> tuple[list[str], list[Session], list[list[int]]]:
    """The channels, the sessions, and for each of those the channels that are marked as bad."""
    names, recorded, bad = list[str](), list[Session](), []
    for key, indices in _grouped(ds, subject, session).items():
        channels, sfreq = _native.measured_channels(ds._native, indices[0])
        own, name = {channel: (position, is_bad) for channel, position, is_bad in channels}, _name(ds, indices[0])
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
    return names, recorded, bad


def describe(ds: Dataset, recorded: Sequence[Session]) -> dict[str, dict[Any, Any]]:
    """The fields that have one value for each subject."""
    table = {}
    for field, kind in ds.schema.items():
        if field in _NOT_OF_SUBJECTS or kind.shape or kind.kind not in ("array", "text"):
            continue
        values, found = _values(ds, field), dict[Any, set[Any]]()
        for visit in recorded:
            found.setdefault(visit.subject, set()).update(values[index] for index in visit.indices)
        if all(len(own) == 1 for own in found.values()):
            table[field] = {subject: own.pop() for subject, own in found.items()}
    return table
