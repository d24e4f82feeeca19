"""Plots as SVG, so that a report is one file and needs no plotting library."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from .._common._report import printable

# Okabe and Ito's, which the colour-blind can tell apart too, and some more.
_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#7f7f7f",
    "#6a3d9a",
    "#8c510a",
)
_WIDTH, _TOP, _RIGHT, _LETTER = 560, 34, 24, 6.6
_Scale = Callable[[float], float]


@dataclass
class Chart:
    """
    Attributes:
        kind: For "strip" and "bars", a point is a name and a value, and the names run down the side.
        series: The points of each colour.
        is_log: Whether the numbered axes are logarithmic.
    """

    kind: Literal["lines", "dots", "strip", "bars"]
    title: str
    x_label: str
    y_label: str
    series: Mapping[str, Sequence[tuple[float | str, float]]]
    is_log: bool = False


def text(content: str) -> str:
    return escape(printable(content))


def _label(x: float, y: float, content: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{extra}>{text(content)}</text>'


def _short(number: float) -> str:
    power = max((power for power in (6, 3) if number >= 10**power), default=0)
    return f"{number / 10**power:.3g}{ {6: 'M', 3: 'k', 0: ''}[power] }"


def _axis(values: Sequence[float], start: float, end: float, is_log: bool) -> tuple[list[float], _Scale]:
    """Round ticks that span `values`, and the place of a value."""
    positive = [value for value in values if value > 0] or [1]
    if is_log:
        low, high = math.floor(math.log10(min(positive))), math.floor(math.log10(max(positive))) + 1
        ticks = [
            digit * 10.0**power for power in range(low, high + 1) for digit in ((1, 2, 5) if high - low < 4 else (1,))
        ]
        ticks = ticks[sum(own <= min(positive) for own in ticks) - 1 : sum(own <= max(positive) for own in ticks) + 1]
        reach = math.log(ticks[-1] / ticks[0])
        return ticks, lambda value: start + (end - start) * math.log(max(value / ticks[0], 1)) / reach
    unit = 10.0 ** math.floor(math.log10(max(positive) / 5))
    step = next(digit * unit for digit in (1, 2, 5, 10) if max(positive) <= 6 * digit * unit)
    ticks = [i * step for i in range(math.ceil(max(positive) / step) + 1)]
    return ticks, lambda value: start + (end - start) * value / ticks[-1]


def _dot(x: float, y: float, colour: str, tip: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}" opacity=".8"><title>{text(tip)}</title></circle>'


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#ddd"/>'


def _across(ticks: list[float], x: _Scale, bottom: float) -> list[str]:
    return [_rule(x(tick), _TOP, x(tick), bottom) + _label(x(tick), bottom + 16, _short(tick)) for tick in ticks]


def _numbered(chart: Chart) -> tuple[list[str], float, float]:
    """The marks, and the left and lower edge of the plot."""
    left, bottom, points = 62, _TOP + 220, [point for own in chart.series.values() for point in own]
    x_ticks, x = _axis([float(own) for own, _ in points], left, _WIDTH - _RIGHT, chart.is_log)
    y_ticks, y = _axis([own for _, own in points], bottom, _TOP, chart.is_log)
    marks = [
        _rule(left, y(tick), _WIDTH - _RIGHT, y(tick)) + _label(left - 6, y(tick) + 4, _short(tick), "end")
        for tick in y_ticks
    ]
    marks += [
        *_across(x_ticks, x, bottom),
        _label(-(_TOP + bottom) / 2, 16, chart.y_label, extra=' transform="rotate(-90)"'),
    ]
    for number, (name, own) in enumerate(chart.series.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        if chart.kind == "lines":
            path = " ".join(f"{x(float(across)):.1f},{y(up):.1f}" for across, up in own)
            marks.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        if chart.kind == "dots" or len(own) < 9:
            marks += [
                _dot(x(float(across)), y(up), colour, f"{name}: {float(across):.4g}, {up:,.4g}") for across, up in own
            ]
    return marks, left, bottom


def _named(chart: Chart) -> tuple[list[str], float, float]:
    points = [point for own in chart.series.values() for point in own]
    names, count = list(dict.fromkeys(str(name) for name, _ in points)), len(chart.series)
    is_apart = len({(name, key) for key, own in chart.series.items() for name, _ in own}) > len(names)
    pitch = 10 + (7 * count if is_apart else 12)
    left, bottom = min(270, 16 + _LETTER * max(map(len, names))), _TOP + pitch * len(names)
    ticks, x = _axis([own for _, own in points], left, _WIDTH - _RIGHT - 30 * (chart.kind == "bars"), chart.is_log)
    marks = _across(ticks, x, bottom)
    for row, name in enumerate(names):
        marks.append(
            _label(left - 8, _TOP + pitch * (row + 0.5) + 4, name if len(name) < 41 else f"{name[:39]}…", "end")
        )
        marks += [_rule(left, _TOP + pitch * (row + 1), x(ticks[-1]), _TOP + pitch * (row + 1))] * (
            chart.kind == "strip"
        )
    for number, (key, own) in enumerate(chart.series.items()):
        colour, height = _COLOURS[number % len(_COLOURS)], 6 if is_apart else 14
        for label, value in own:
            y = _TOP + pitch * (names.index(str(label)) + 0.5) + 7 * (number - (count - 1) / 2) * is_apart
            tip = f"{label}, {key}: {value:,.4g}"
            size = f'width="{x(value) - left:.1f}" height="{height}"'
            bar = f'<rect x="{left}" y="{y - height / 2:.1f}" {size} fill="{colour}">'
            marks.append(
                _dot(x(value), y, colour, tip) if chart.kind == "strip" else f"{bar}<title>{text(tip)}</title></rect>"
            )
            marks += [_label(x(value) + 4, y + 4, _short(value), "start")] * (chart.kind == "bars" and not is_apart)
    return marks, left, bottom


def svg(chart: Chart) -> str:
    marks, left, bottom = _numbered(chart) if chart.kind in ("lines", "dots") else _named(chart)
    marks += [_label(12, 20, chart.title, "start", ' font-size="14" font-weight="600"')]
    marks += [_label((left + _WIDTH - _RIGHT) / 2, bottom + 34, chart.x_label)]
    x, y = 16.0, bottom + 56
    for number, name in enumerate(chart.series):
        if x > 16 and x + 12 + _LETTER * len(name) > _WIDTH:
            x, y = 16, y + 18
        marks.append(_dot(x, y - 4, _COLOURS[number % len(_COLOURS)], name) + _label(x + 9, y, name[:80], "start"))
        x += 34 + _LETTER * len(name)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 12:.0f}" width="{_WIDTH}" role="img" '
        f'aria-label="{text(chart.title)}" font-family="Arial, Helvetica, sans-serif" font-size="12" fill="#222">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(marks)}</svg>'
    )
