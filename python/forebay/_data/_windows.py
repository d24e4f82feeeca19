"""The arguments of `windows`, `event_windows` and `epochs`, in the plain form that the engine takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from .._common import _arguments
from .._common._errors import UsageError


def _is_second(name: str, value: str, first: str, second: str) -> bool:
    if value not in (first, second):
        raise UsageError(f'{name}={value!r} is unknown. Use "{first}" or "{second}".')
    return value == second


def arguments(
    size: float | None, stride: float | None, unit: str, last: str, reject: float | None, skip_bad: bool
) -> dict[str, Any]:
    """Those that all have, and defaults for the others."""
    if isinstance(reject, Mapping):
        raise TypeError("reject takes one value from peak to peak, for the EEG channels, such as 200e-6.")
    return {
        "size": size,
        "stride": stride,
        "in_samples": _is_second("unit", unit, "seconds", "samples"),
        "overlap_last": _is_second("last", last, "drop", "overlap"),
        "reject": reject,
        "skip_bad": bool(skip_bad),
        "start": 0,
        "stop": None,
        "events": None,
        "epochs": None,
        "label_from": [],
        "background": 0,
    }


def labels(name: str, given: Mapping[Any, int] | Iterable[Any], first: int = 0) -> list[tuple[str, int]]:
    """The label of each text. Texts that come without are numbered from `first`."""
    if not isinstance(given, Mapping):
        texts = [given] if isinstance(given, str) else sorted(given) if isinstance(given, set | frozenset) else given
        given = {text: label for label, text in enumerate(dict.fromkeys(texts), first)}
    if not all(isinstance(text, str) and hasattr(given[text], "__index__") for text in given):
        raise TypeError(f"{name} must map the texts of annotations to integers, not {given!r}.")
    return [(text, operator.index(label)) for text, label in given.items()]


def coverage(given: Mapping[str, int] | Iterable[str] | None, background: int) -> dict[str, Any]:
    """Those with which `windows` gives labels."""
    label_from = [] if given is None else labels("label_from", given, operator.index(background) + 1)
    if given is not None and not label_from:
        raise UsageError('label_from= names no annotation. Write it as in {"seiz": 1}.')
    return {"label_from": label_from, "background": operator.index(background)}


def codes(given: Mapping[Any, int] | Iterable[Any] | int) -> Mapping[str, int] | list[str]:
    """The events of a trigger channel, whose texts are its codes. Where names stand for codes, those are the labels."""
    if not isinstance(given, Mapping):
        return [
            str(code) for code in (sorted(given) if isinstance(given, set | frozenset) else _arguments.items(given))
        ]
    return {str(key if str(key).isdigit() else value): value for key, value in given.items()}


def events(
    given: Mapping[str, int] | Iterable[str] | None, start_offset: float, stop_offset: float, overlapping: str
) -> dict[str, Any]:
    """Those that place windows at events."""
    return {
        "labels": None if given is None else labels("events", given),
        "start_offset": start_offset,
        "stop_offset": stop_offset,
        "keep_overlapping": _is_second("overlapping", overlapping, "raise", "keep"),
    }
