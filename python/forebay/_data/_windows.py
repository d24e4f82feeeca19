"""The arguments of `windows` and `event_windows`, in the plain form that the engine takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from .._common._errors import UsageError


def _is_second(name: str, value: str, first: str, second: str) -> bool:
    if value not in (first, second):
        raise UsageError(f'{name}={value!r} is unknown. Use "{first}" or "{second}".')
    return value == second


def arguments(
    size: float | None, stride: float | None, unit: str, last: str, reject: float | None, skip_bad: bool
) -> dict[str, Any]:
    """Those that both have, and defaults for the others."""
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
    }


def events(
    given: Mapping[str, int] | Iterable[str] | None, start_offset: float, stop_offset: float, overlapping: str
) -> dict[str, Any]:
    """Those that only `event_windows` has."""
    if given is not None and not isinstance(given, Mapping):
        texts = [given] if isinstance(given, str) else sorted(given) if isinstance(given, set | frozenset) else given
        given = {text: label for label, text in enumerate(dict.fromkeys(texts))}
    if given is not None and not all(isinstance(text, str) and hasattr(given[text], "__index__") for text in given):
        raise TypeError(f"events must map the texts of annotations to integers, not {given!r}.")
    return {
        "labels": None if given is None else [(text, operator.index(label)) for text, label in given.items()],
        "start_offset": start_offset,
        "stop_offset": stop_offset,
        "keep_overlapping": _is_second("overlapping", overlapping, "raise", "keep"),
    }
