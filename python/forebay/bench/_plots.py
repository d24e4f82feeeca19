"""Plots that `bench` and the studies share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._charts import Chart
from ._harness import Row, cpu_over_time

Name = Callable[[dict[str, Any]], str]
Series = dict[str, list[tuple[Any, float]]]


def series(rows: Iterable[Row], colour: Name, points: Callable[[Row], Iterable[tuple[Any, float]]]) -> Series:
    found: Series = {}
    for row in rows:
        found.setdefault(colour(row.about), []).extend(points(row))
    return found


def by_workers(title: str, rows: Iterable[Row], colour: Name) -> Chart:
    """Only what was tried with several numbers of workers."""
    lines = series(rows, colour, lambda row: [(row.about["workers"], row.median())])
    return Chart(
        "lines", title, "workers", "samples/s", {name: sorted(own) for name, own in lines.items() if len(own) > 1}
    )


def size_against_speed(title: str, rows: Iterable[Row], colour: Name) -> Chart:
    dots = series(rows, colour, lambda row: [(row.about["disk_bytes"] / 1e6, row.median())])
    return Chart("dots", title, "MB on disk", "samples/s", dots, is_log=True)


def over_time(rows: Mapping[str, Row]) -> list[Chart]:
    runs = {name: row.typical() for name, row in rows.items()}
    memory = {
        name: [(look.time - run.looks[0].time, look.memory.private / 1e6) for look in run.looks]
        for name, run in runs.items()
    }
    return [
        Chart("lines", "Memory over time", "seconds into the run", "private MB, all processes", memory),
        Chart(
            "lines",
            "CPU over time",
            "seconds into the run",
            "cores in use",
            {name: cpu_over_time(run) for name, run in runs.items()},
        ),
    ]
