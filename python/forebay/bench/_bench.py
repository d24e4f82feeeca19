"""`run`: measuring the ways to store and load one dataset, and reporting on them."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _native
from .._common import _arguments, _report
from .._common._errors import FormatError, UsageError
from .._data import _frames, _open
from .._data._dataset import Dataset
from .._loading._loader import DataLoader
from .._loading._padding import Pad
from . import _document, _plots, _traffic, _verdict
from ._charts import Chart
from ._document import Column, Report, words
from ._harness import Harness, Row, not_run
from ._pipeline import Pipeline
from ._search import Budget, Search

MODES = ["auto", "lazy", "mmap", "eager"]


def run(
    ds: Any,
    *,
    batch_size: int | None = None,
    step_ms: float = 0,
    seconds: float = 60,
    scratch: _open.Path | Iterable[_open.Path] = (),
    scratch_size: int | str = "2GB",
    memory: int | str | None = None,
    out: _open.Path | None = None,
) -> Report:
    """Measures the ways to store and load a dataset here, and says which to use.

    Args:
        ds: A dataset of Forebay's with the steps that training uses, what `forebay.open` takes, a dataset for
            PyTorch, or a loader over any of these.
        batch_size: By default the loader's, or else 64, or fewer if samples are large.
        step_ms: The time of a training step, for which the loop sleeps after each batch.
        seconds: The time to take in all. The rows that a verdict needs are measured however short it is.
        scratch: The folders to compare as places for the data. By default the temporary one.
        scratch_size: The most to write into them, together. All of it is removed again.
        memory: What the training job will have for its data. By default this process's share of the machine's.
        out: A folder for `Report.save`.
    """
    places = [scratch] if isinstance(scratch, str | os.PathLike) else list(scratch)
    report = of_anything(ds, places, budget(seconds, scratch_size, memory), batch_size, step_ms)
    if out is not None:
        report.save(out)
    return report


def _is_paths(source: Any) -> bool:
    paths = source if isinstance(source, list | tuple | set) else [source]
    return all(isinstance(path, str | bytes | os.PathLike) for path in paths) or isinstance(source, Iterator)


def of_anything(
    given: Any, places: list[Any], limits: Budget, batch_size: int | None, step_ms: float, name: str = ""
) -> Report:
    """`name` is the `module:name` that `given` was imported as."""
    if not 0 <= step_ms < math.inf:
        raise UsageError(f"step_ms must be 0 or more, not {step_ms}.")
    torch = sys.modules.get("torch")
    is_for_torch = torch is not None and isinstance(given, torch.utils.data.DataLoader)
    loader = given if is_for_torch or isinstance(given, DataLoader) else None
    dataset = given if loader is None else loader.dataset
    if loader is None and (_is_paths(given) or _frames.is_frame(given)):
        dataset = _open.open(given)
    if not isinstance(dataset, Dataset):
        from . import _own

        with Harness(places) as harness:
            return _own.measure(harness, given, name, limits.seconds, batch_size, step_ms)
    kept = {}
    if loader is not None:
        batch_size, arguments = batch_size or loader.batch_size, getattr(loader, "_arguments", {})
        padded = {name: Pad(*how) for name, how in arguments.get("padded", {}).items()}
        collate = {name: "pad" if how == Pad() else how for name, how in padded.items()} | dict.fromkeys(
            arguments.get("listed", ()), "list"
        )
        kept = {
            own: getattr(loader, own, usual)
            for own, usual in {"collate": collate, "drop_last": arguments.get("drop_last")}.items()
        }
    with Harness(places, Pipeline(dataset).sources) as harness:
        pasted = {name: own for name, own in kept.items() if own}, is_for_torch
        return measure(harness, dataset, MODES, limits, batch_size, step_ms, pasted=pasted)


def budget(seconds: float, scratch_size: int | str, memory: int | str | None) -> Budget:
    if not 0 < seconds < math.inf:
        raise UsageError(f"seconds must be positive, not {seconds}.")
    held = _native.memory_share() if memory is None else _arguments.byte_size("memory", memory)
    return Budget(seconds, _arguments.byte_size("scratch_size", scratch_size), held)


def _stored(about: dict[str, Any]) -> str:
    how = {"as it is": "as it is", "copied": "copied"}.get(about["stored"], about["encoding"])
    return f"{about['format']}, {how}" + ", after steps" * bool(about["after_steps"])


def _way(about: dict[str, Any]) -> str:
    return f"{'PyTorch' if about['loader'] == 'pytorch' else 'Forebay'}: {_stored(about)}" + ", cache()" * bool(
        about["cache"]
    )


def _charts(search: Search, today: Row, best: Row) -> list[Chart]:
    rows = [row for row in search.tried if row.runs]
    warm = [row for row in rows if row.about["page_cache"] == "warm"]
    usual = [
        row
        for row in warm
        if row.about["mode"] in (None, "auto", search.default.mode) and row.about["stored"] != "copied"
    ]
    plain = [row for row in usual if row.about["workers"] == search.cores and row.about["loader"] == "forebay"]
    rival = sorted(search.rows("pytorch"), key=Row.median)[-1:]
    bars = sorted(
        {_way(row.about): row for row in sorted(plain + rival, key=Row.median)}.values(), key=Row.median, reverse=True
    )
    speeds = _plots.series(
        bars,
        lambda about: _way(about).partition(":")[0],
        lambda row: (
            [(_way(row.about).partition(": ")[2], row.median())]
            if row not in rival
            else [(f"DataLoader, {row.about['workers']} workers", row.median())]
        ),
    )
    places = len(search.reading) > 1
    return [
        Chart("bars", "Speed from a warm cache", "samples/s", "", speeds),
        _plots.by_workers(
            "Throughput by workers",
            usual,
            lambda about: _way(about) + f" in {about['place']}" * bool(places and about["place"]),
        ),
        *_plots.over_time({_way(row.about) + ", best" * (row is best): row for row in [today, best, *rival]}),
        _plots.size_against_speed(
            "Size against speed",
            [row for row in plain if not row.about["cache"]],
            lambda about: about["format"] + " as it is" * (about["stored"] == "as it is"),
        ),
    ]


def _notes(search: Search, pipeline: Pipeline) -> list[str]:
    def rate(value: float | None) -> str:
        return "cannot be measured" if value is None else f"{_report.size(value)}/s"

    notes = [f"This machine copies memory at {rate(search.limits['copy_bytes_per_second'])}."]
    for place, own in search.reading.items():
        notes.append(
            f"One thread reads a file in {place}: warm {rate(own['warm_bytes_per_second'])}, cold "
            f"{rate(own['cold_bytes_per_second'])}."
        )
    notes += ["Warm rows of the data as it is read from the disk cache of fetched bytes."] * pipeline.is_remote
    notes += ["Shapes differ, so batches are lists."] * (not search.work.probe.stacks)
    notes += ["The dataset's own cache() is left out; the rows say where there is one."] * pipeline.had_cache
    if not search.work.probe.is_reproducible:
        notes.append(
            "A callable draws numbers of its own, so the rows were compared before the steps, and none caches."
        )
    if any(row.about["page_cache"] == "as found" for row in search.rows()):
        notes.append(
            '"As found" is the whole dataset, as far as the page cache happened to hold it. All else is the part.'
        )
    if spilled := [
        row
        for row in search.rows()
        if row.about["page_cache"] == "warm" and row.median("storage_bytes") > 0.1 * row.about["disk_bytes"] + 1e6
    ]:
        notes.append(f"The page cache did not hold the data of {_report.listed(_way(row.about) for row in spilled)}.")
    return notes + search.notes


def measure(
    harness: Harness,
    ds: Dataset,
    modes: list[str],
    limits: Budget,
    batch_size: int | None,
    step_ms: float,
    lead: str = "",
    pasted: tuple[dict[str, Any], bool] | None = None,
) -> Report:
    """`lead` comes first in the introduction. `pasted` is the options of the user's loader, and if it is PyTorch's."""
    if not len(ds):
        raise FormatError("there are no samples to load.")
    if not 0 <= step_ms < math.inf:
        raise UsageError(f"step_ms must be 0 or more, not {step_ms}.")
    pipeline, size = Pipeline(ds), None if batch_size is None else _arguments.count("batch_size", batch_size, 1)
    search = Search(harness, ds, pipeline, limits, size, step_ms / 1000)
    search.kept, search.is_for_torch = pasted or ({}, False)
    search.run(modes, _verdict.finalists)
    (today, best, tied), (verdict, advice) = _verdict.choose(search), _verdict.advise(search)
    verdict += f" {_traffic.in_words(search.traffic)}" if search.traffic else ""
    standing = dict.fromkeys(tied, "tie") | {today: "today", best: "today, best" if best is today else "best"}
    data = {
        "source": pipeline.shown,
        "store": search.traffic,
        "format": search.format,
        "samples": len(ds),
        "bytes": search.size,
        "classes": ds.classes,
        "part_samples": len(search.work.part),
        "batch_size": search.work.probe.batch_size,
        "step_ms": step_ms,
        "cores": search.cores,
        "machine": search.limits | {"memory_bytes": limits.memory_bytes, "places": search.reading},
        "rows": [row.summary() | {"standing": standing.get(row)} for row in search.tried if row.runs],
        "not_run": not_run(search.tried, lambda about: _way(about) + f" ({about['page_cache']})"),
        "notes": _notes(search, pipeline),
        "verdict": verdict,
        "advice": advice,
    }
    classes = f" Classes: {_report.listed(ds.classes)}." if ds.classes else ""
    intro = (
        f"{lead or _report.listed(pipeline.shown, 2) or 'In memory'}: {len(ds):,} samples ({search.format}, "
        f"{_report.size(search.size)}).{classes} Measured on {data['part_samples']:,} of them, shuffled, in batches of "
        f"{data['batch_size']}{f', with a step of {step_ms:g} ms' * bool(step_ms)}, on {search.cores} cores."
    )
    columns = [
        words("loader"),
        Column(
            "data",
            lambda row: _stored(row) + ", cache()" * row["cache"] + ", blocks" * (row["shuffle"] == "blocks"),
            False,
        ),
        *[words("place")] * (len(search.reading) > 1),
        *map(words, ("page_cache", "mode", "workers")),
        words("standing", " "),
    ]
    measures = [*_document.RATE, *_document.BATCH_TIME, *_document.USE, *_document.DISK]
    rows = [row for row in search.tried if row.runs]
    leading = [
        best,
        *sorted(tied, key=Row.median, reverse=True)[:3],
        today,
        *sorted(search.rows("pytorch"), key=Row.median)[-1:],
    ]
    return Report(
        "bench",
        intro,
        data,
        columns + measures,
        _charts(search, today, best),
        list(map(rows.index, dict.fromkeys(leading))),
    )
