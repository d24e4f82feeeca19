"""`bench` for a user's own dataset or loader: PyTorch's loader beside Forebay's. It imports PyTorch."""

from __future__ import annotations

import math
import pickle
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import cloudpickle
import torch
from torch.utils import data

from .. import _native
from .._common import _arguments, _report
from .._common._errors import FormatError, UsageError
from .._loading._transport import each_tensor
from ..torch import DataLoader
from . import _document, _plots, _server, _verdict
from ._document import Report, words
from ._harness import Harness, Row, is_tie, not_run, undecided
from ._measure import Plan, Run, digest, load, read_all
from ._named import Named
from ._pytorch import _portable

_NEEDS = ("torch", "forebay.bench._own")
# A run is timed for this share of the budget.
_SLICE = 1 / 60
_CARRIED = ("collate_fn", "worker_init_fn", "persistent_workers", "prefetch_factor", "multiprocessing_context")


def _parts(given: Any, batch_size: int | None) -> tuple[Any, dict[str, Any]]:
    """The dataset, and the arguments of its loader that say what the batches are."""
    if not isinstance(given, data.DataLoader):
        return given, {"batch_size": batch_size or 64} | (
            {} if isinstance(given, data.IterableDataset) else {"shuffle": True}
        )
    options = {name: getattr(given, name) for name in _CARRIED}
    if given.batch_size is None and given.batch_sampler is not None:
        options["batch_sampler"] = given.batch_sampler
    else:
        options |= {"batch_size": batch_size or given.batch_size, "drop_last": given.drop_last}
        if (
            isinstance(given.sampler, data.RandomSampler)
            and not given.sampler.replacement
            and given.sampler._num_samples is None
        ):
            options["shuffle"] = True
        elif not isinstance(given.sampler, data.SequentialSampler) and not isinstance(
            given.dataset, data.IterableDataset
        ):
            options["sampler"] = given.sampler
    usual = (None, False, data.default_collate, data.default_convert)
    return given.dataset, {
        name: own for name, own in options.items() if name == "batch_size" or not any(own is other for other in usual)
    }


def _with_workers(options: dict[str, Any], workers: int | None) -> dict[str, Any]:
    if workers == 0:
        return {name: own for name, own in options.items() if name not in _CARRIED[2:]} | {"num_workers": 0}
    return options if workers is None else options | {"num_workers": workers}


def _outline(batch: Any) -> Any:
    """The containers and types. Values and sizes may be drawn."""
    if isinstance(batch, Mapping):
        return type(batch).__name__, {str(name): _outline(own) for name, own in batch.items()}
    if isinstance(batch, list | tuple):
        return type(batch).__name__, [_outline(own) for own in batch[:1]]
    return type(batch).__name__, str(getattr(batch, "dtype", "")), getattr(batch, "ndim", None)


def _consume(batch: Any) -> int:
    return read_all(each_tensor(_portable, batch["batch"]))


def _run(name: str, batch_size: int | None, kind: str, workers: int | None, seconds: float, step: float) -> Run:
    dataset, options = _parts(_server.shared[name], batch_size)
    loader = (DataLoader if kind == "forebay" else data.DataLoader)(dataset, **_with_workers(options, workers))
    outlines: list[Any] = []

    class Counted:
        def __iter__(self) -> Iterator[Any]:
            for batch in loader:
                outlines[:] = outlines or [_outline(batch)]
                lengths: list[int] = []
                each_tensor(lambda own: lengths.extend(own.shape[:1]) or own, batch)  # type: ignore[func-returns-value] # noqa: B023
                size = loader.batch_size or (1 if loader.batch_sampler is None else next(iter(lengths), 1))
                # The last batch may be short.
                yield {
                    "rows": range(min(size, lengths[0]) if len(set(lengths)) == 1 and loader.batch_size else size),
                    "batch": batch,
                }

    # Workers deliver together, so whole turns of them are timed.
    turn = max(1, loader.num_workers)
    run = load(Counted, Plan(turn, 2 * turn, seconds, step, 4 * seconds + 4 * step), _consume)
    run.fingerprint = {"batch": digest(outlines)}
    return run


def _explain(name: str, batch_size: int | None) -> str:
    dataset, options = _parts(_server.shared[name], batch_size)
    return DataLoader(dataset, **options).explain()


def _code(given: Any, name: str, batch_size: int | None, best: Row) -> str:
    module, _, own = name.partition(":")
    is_loader = isinstance(given, data.DataLoader)
    source = own + "()" * Named(name).is_called() if name else "loader" if is_loader else "dataset"
    options = _with_workers(_parts(given, batch_size)[1], best.about["workers"])
    shown = (
        f"{key}={value!r}" if isinstance(value, int | None) else f"{key}=loader.{key}" for key, value in options.items()
    )
    lines = [f"loader = {source}"] * (is_loader and bool(name))
    lines.append(f"loader = DataLoader({'loader.dataset' if is_loader else source}, {', '.join(shown)})")
    home = "forebay.torch" if best.about["loader"] == "forebay" else "torch.utils.data"
    return _verdict.with_imports(
        lines, [f"from {home} import DataLoader", *[f"from {module} import {own}"] * bool(name)]
    )


def _way(about: dict[str, Any]) -> str:
    workers = "" if about["workers"] is None else f" with num_workers={about['workers']}"
    return f"{'Forebay' if about['loader'] == 'forebay' else 'PyTorch'}'s loader{workers}"


def _rows(given: Any, job: Any) -> list[Row]:
    """In the order of the least to do. The first is the user's own way, if they have a loader."""
    cores, is_loader = _native.cores(), isinstance(given, data.DataLoader)
    ways: list[tuple[str, int | None]] = []
    if is_loader:
        ways += [("forebay" if isinstance(given, DataLoader) else "pytorch", vars(given)["num_workers"])]
    if isinstance(given.dataset if is_loader else given, data.IterableDataset):
        # Other numbers of workers could change what a stream gives.
        ways += [(kind, ways[0][1] or 0 if ways else 0) for kind in ("pytorch", "forebay")]
    else:
        ways += [("pytorch", count) for count in (cores, 2 * cores, 0)] + [
            ("forebay", count) for count in (None, 2 * cores, 0)
        ]
    return [
        Row({"loader": kind, "workers": count}, partial(job, kind, count), _NEEDS)
        for kind, count in dict.fromkeys(ways)
    ]


def measure(harness: Harness, given: Any, name: str, seconds: float, batch_size: int | None, step_ms: float) -> Report:
    """`name` is the `module:name` of `given`, if it has one."""
    batch_size = None if batch_size is None else _arguments.count("batch_size", batch_size, 1)
    dataset, options = _parts(given, batch_size)
    if not isinstance(dataset, data.IterableDataset) and not (
        hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    ):
        raise UsageError(
            f"a {type(dataset).__name__} is no dataset. Pass a dataset, a loader, or the path of some data."
        )
    if (samples := len(dataset) if hasattr(dataset, "__len__") else None) == 0:
        raise FormatError("there are no samples to load.")
    try:
        cloudpickle.dumps(shared := Named(name) if name else given)
    except (pickle.PickleError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise UsageError(
            f"each row runs in a fresh process, and this cannot be pickled ({error}). Use: forebay bench module:name"
        ) from error
    harness.prepare([*_NEEDS, "torchvision"])
    key = harness.share(shared)
    explanation = harness.call(partial(_explain, key, batch_size), _NEEDS, on_own_files=False)
    tried = _rows(given, partial(_run, key, batch_size, seconds=seconds * _SLICE, step=step_ms / 1000))
    deadline = max(harness.start + seconds, time.monotonic() + 0.6 * seconds)

    def standings() -> tuple[list[Row], Row, list[Row]]:
        rows = [row for row in tried if row.runs]
        tied = [row for row in rows if is_tie(row, max(rows, key=Row.median))]
        return rows, tied[0], [row for row in undecided(rows) if rows.index(row) <= rows.index(tied[0])]

    def finalists() -> list[Row]:
        rows, best, doubts = standings()
        quoted = dict.fromkeys([rows[0], best, max(rows, key=Row.median), *doubts])
        return [row for row in quoted if doubts or len(row.runs) < 5]

    with _report.progress("measuring", math.ceil(seconds), "s") as bar:

        def once(row: Row) -> None:
            harness.run(row, strict=row is tried[0])
            bar.update(min(bar.total or 0, round(time.monotonic() - harness.start)) - bar.n)

        for row in tried * 2:
            once(row)
        harness.settle(finalists, deadline, once)
    rows, best, doubts = standings()
    today, tied = rows[0], [row for row in rows if is_tie(row, max(rows, key=Row.median))]
    gain = best.median() / today.median()
    verdict = f"Use {_way(best.about)}: {best.median():,.0f} samples/s, {gain:.1f} times {_way(today.about)}."
    if best is today:
        verdict = f"Stay with {_way(today.about)}: {today.median():,.0f} samples/s, and nothing else is clearly faster."
    verdict += f" {_verdict.UNSETTLED}" * bool(doubts)
    advice = {"action": "leave" if best is today else "settings", "speedup": gain, "is_settled": not doubts}
    found = {
        "source": [name] * bool(name),
        "samples": samples,
        "batch_size": options.get("batch_size"),
        "step_ms": step_ms,
        "cores": _native.cores(),
        "rows": [
            row.summary()
            | {
                "standing": ", ".join(["today"] * (row is today) + ["best"] * (row is best))
                or ("tie" if row in tied else None)
            }
            for row in rows
        ],
        "not_run": not_run(tried, _way),
        "notes": [f"Under Forebay's loader, {line}." for line in explanation.splitlines()],
        "verdict": verdict,
        "advice": advice
        | {
            "today": 0,
            "best": rows.index(best),
            "ties": list(map(rows.index, tied)),
            "code": _code(given, name, batch_size, best),
        },
    }
    intro = f"{name or type(dataset).__name__}, as it lies, on {found['cores']} cores and PyTorch {torch.__version__}."
    columns = [
        words("loader"),
        words("workers"),
        words("standing", " "),
        *_document.RATE,
        *_document.BATCH_TIME,
        *_document.USE,
    ]
    return Report("bench", intro, found, columns, _plots.over_time({_way(row.about): row for row in (today, best)}))
