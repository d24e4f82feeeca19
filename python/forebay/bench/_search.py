"""Which rows `bench` measures: the likeliest first, and then around the best, while time and room last."""

from __future__ import annotations

import dataclasses
import math
import os
import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .. import _native, vision
from .._common import _report
from .._common._errors import ForebayError
from .._data._dataset import Dataset
from . import _machine, _traffic, _work
from ._harness import Harness, Row, missing
from ._measure import Run
from ._pipeline import Pipeline, is_on
from ._work import EXTENSIONS, Setting, Store, Work

# Each row runs twice within this share of the budget. The rest is for telling the leaders apart.
_SCREENING = 0.6
# A run is timed for this share of the budget, and an epoch of the part takes up to twice as long.
_SLICE = 1 / 250
_TORCH = ("torch", "forebay.bench._pytorch")


class Budget(NamedTuple):
    seconds: float
    scratch_bytes: int
    memory_bytes: int


def _pytorch_run(work: Work, store: Store, setting: Setting, reader: str | None) -> Run:
    from . import _pytorch

    return _pytorch.run(work, store, setting, reader)


def _fits_copying(sources: list[str], most: float) -> bool:
    """Whether the sources are few and small enough to copy whole, with all that lies in their folders."""
    size = count = 0
    for source in sources:
        for folder, folders, names in os.walk(source) if os.path.isdir(source) else [("", [], [source])]:
            paths = [os.path.join(folder, name) for name in names]
            if not all(map(os.path.isfile, paths)) or any(os.path.islink(os.path.join(folder, own)) for own in folders):
                return False
            size, count = size + sum(map(os.path.getsize, paths)), count + len(paths)
            if size > most or count > 2000:
                return False
    return len({os.path.basename(source.rstrip("/")) for source in sources}) == len(sources) > 0


class Search:
    """
    Attributes:
        tried: Each row, with where its data lies and how it is loaded. The first is the user's own way.
        size: The bytes of the whole source.
        traffic: What an epoch costs, if the source lies in a store.
        kept: Options of the user's loader, for the code to paste.
    """

    kept: Mapping[str, Any] = MappingProxyType({})
    is_for_torch = False

    def __init__(
        self, harness: Harness, ds: Dataset, pipeline: Pipeline, budget: Budget, batch_size: int | None, step: float
    ) -> None:
        self._harness, self.budget, self._start = harness, budget, harness.start
        self.format, self._files, self.size, _ = ds._native.summary() or ("memory", 0, 0, "")
        self.samples, self.cores, self._ds = len(ds), _native.cores(), ds
        self.tried: dict[Row, tuple[Store, Setting]] = {}
        self.notes: list[str] = []
        self._skipped: set[str] = set()
        self._written = 0
        self._reader = self._usual_reader(pipeline)
        harness.prepare(
            [*_TORCH, "torchvision"][: 2 + (self._reader == "Pillow and torchvision")] * (not missing(_TORCH))
        )
        name = harness.share(pipeline)
        probe = harness.call(partial(_work.probe, name, batch_size, budget.seconds * _SLICE), on_own_files=False)
        self._room = min(budget.scratch_bytes / 9, self.cores * (128 << 20))
        by_time = max(4 * probe.batch_size, 2 * probe.samples_per_second * budget.seconds * _SLICE)
        count = int(min(by_time, max(probe.batch_size, self._room / max(probe.stored_bytes, probe.fixed_bytes, 1))))
        count = min(self.samples, count - count % probe.batch_size)
        part = np.sort(np.random.default_rng(0).choice(self.samples, count, replace=False))
        self.work = Work(name, probe, part, budget.seconds * _SLICE, step)
        cost = {"disk_bytes": round(self.size * count / self.samples), "write_seconds": 0}
        self.as_it_is = Store("as it is", self.format, cost=cost | {"files": min(self._files, count)})
        self.default = Setting(pipeline.mode, self.cores)
        limits = (budget.seconds / 6, budget.scratch_bytes / 2)
        first = partial(_traffic.first_epoch, self.work, harness.scratch[harness.places[0]], self.size, limits)
        self.traffic = harness.call(first, on_own_files=False) if pipeline.is_remote else None

    def _usual_reader(self, pipeline: Pipeline) -> str | None:
        """The format's usual library, where it is installed and the same work can be said in a line."""
        schema, options = self._ds.schema, pipeline.options
        steps = [link for link in pipeline.links if link.step is not None]
        arrays = [name for name, own in schema.items() if own.shape]
        if not options or options["fields"] or options["color"] or options["dtype"] or not options["decode"]:
            return None
        if pipeline.is_remote or any(link.method in (Dataset.with_index, Dataset.with_path) for link in pipeline.links):
            return None
        if self.format == "folder" and arrays == ["image"] and all(is_on(link, vision) for link in steps):
            is_baked = any(link.step is not None for link in pipeline.links[: pipeline.stored])
            return None if is_baked or missing(["torchvision"]) else "Pillow and torchvision"
        if steps or arrays != ["data"] or self.format not in ("npy", "pt"):
            return None
        if self._files == 1:
            return "a NumPy memmap" if self.format == "npy" and not pipeline.stored and self.samples > 1 else None
        return (
            {"npy": "numpy.load", "pt": "torch.load"}[self.format]
            if self._files == len(pipeline.source("lazy"))
            else None
        )

    def rows(self, loader: str = "forebay") -> list[Row]:
        return [row for row in self.tried if row.runs and row.about["loader"] == loader]

    def _has_time(self, what: str) -> bool:
        """Whether one more row can run twice, beside the others' second run."""
        costs = [row.seconds for row in self.tried if row.runs]
        owed = sum(costs) + 2 * statistics.median(costs)
        if time.monotonic() + owed > self._deadline - (1 - _SCREENING) * self.budget.seconds:
            self._skipped.add(what)
            return False
        return True

    def _try(self, store: Store | None, setting: Setting, *, optional: str = "", loader: str = "forebay") -> None:
        is_new = all(own != (store, setting) or row.about["loader"] != loader for row, own in self.tried.items())
        if store is None or not is_new or (optional and not self._has_time(optional)):
            return
        about: dict[str, Any] = {
            "loader": loader,
            "stored": store.kind,
            "format": store.format,
            "encoding": store.encoding,
        }
        about |= (
            {"after_steps": store.baked > self.work.pipeline.stored, "place": store.place}
            | setting._asdict()
            | store.cost
        )
        about |= {"disk_bytes": self.size, "files": self._files} if setting.page_cache == "as found" else {}
        job = partial(self.work.run, store, setting)
        if loader == "pytorch":
            job = partial(_pytorch_run, self.work, store, setting, self._reader)
        row = Row(about, job, _TORCH if loader == "pytorch" else (), store.path)
        self.tried[row] = store, setting
        self._measure(row)

    def _measure(self, row: Row) -> None:
        self._harness.run(row, strict=row is next(iter(self.tried)))
        self._bar.update(min(self._bar.total or 0, round(time.monotonic() - self._start)) - self._bar.n)

    def _make(self, store: Store, size: float, what: str, *, always: bool = False) -> Store | None:
        """Writes `store`, which will take about `size` bytes, if there is time and room."""
        folder = self._harness.scratch[place := store.place or self._harness.places[0]]
        for made, _ in self.tried.values():
            if dataclasses.replace(made, path=None) == dataclasses.replace(store, place=place, path=None):
                return made
        if self._written + 2 * size > self.budget.scratch_bytes or 4 * size > shutil.disk_usage(folder).free:
            self._skipped.add(what)
            return None
        if not always and not self._has_time(what):
            return None
        name = f"{len(os.listdir(folder))}" + (f".{EXTENSIONS[store.format]}" if store.kind == "converted" else "")
        store = dataclasses.replace(store, place=place, path=folder / name)
        try:
            cost = self._harness.call(partial(self.work.write, store), on_own_files=False)
        except (ForebayError, OSError) as error:
            note = f"Not {store.kind} to {store.format}: {str(error).replace(str(folder), place)}"
            self.notes += [note] * (note not in self.notes)
            return None
        self._written += cost["disk_bytes"]
        return dataclasses.replace(store, cost=cost)

    def _pack(self, name: str, encoding: str, *, baked: bool = False, always: bool = False) -> Store | None:
        pipeline, probe = self.work.pipeline, self.work.probe
        if not probe.can_convert or (baked and not probe.is_reproducible):
            return None
        store = Store("converted", name, encoding, baked=pipeline.fixed if baked else pipeline.stored)
        size = len(self.work.part) * ((probe.fixed_bytes if baked else probe.stored_bytes) + 1024)
        made = self._make(store, size, "other formats", always=always)
        self._try(made, Setting("auto", self.cores))
        return made

    def _copy(self, place: str) -> Store | None:
        """The source's own files in scratch, where they can be evicted."""
        pipeline = self.work.pipeline
        if not pipeline.options or pipeline.is_remote:
            return None
        if _fits_copying(pipeline.sources, self._room):
            return self._make(Store("copied", self.format, place=place, is_whole=True), self.size, "a copy")
        is_plain = all(link.chooses for link in pipeline.links[: pipeline.stored])
        if (
            is_plain
            and self._files >= self.samples
            and self.format in ("folder", "npy", "npz", "pt", "safetensors", "bin")
        ):
            return self._make(Store("copied", self.format, place=place), self.as_it_is.cost["disk_bytes"], "a copy")
        return None

    def _best_store(self, page_cache: str) -> Store | None:
        packed = [
            row for row in self.rows() if row.about["stored"] == "converted" and row.about["page_cache"] == page_cache
        ]
        return self.tried[max(packed, key=Row.median)][0] if packed else None

    def _around(self, store: Store | None, setting: Setting, modes: list[str], optional: str = "") -> None:
        cores = self.cores
        for mode in modes:
            self._try(store, setting._replace(mode=mode), optional=optional)
        for workers in sorted({0, 2 * cores, *(4**power for power in range(1, math.ceil(math.log(cores, 4))))}):
            self._try(store, setting._replace(workers=workers), optional=optional)
        if self.work.probe.is_reproducible and not self.work.pipeline.is_random_at_source:
            self._try(store, setting._replace(cache=True), optional=optional)

    def _as_it_is(self, modes: list[str]) -> None:
        if len(self.work.part) < self.samples:
            found = self.default._replace(page_cache="as found")
            self._try(self.as_it_is, found)
            if self.size > self.budget.memory_bytes / 2:
                self._try(self.as_it_is, found._replace(workers=max(16, 4 * self.cores)))
            if self.work.probe.thrashes:
                self._try(self.as_it_is, found._replace(shuffle="blocks"))
        can_hold = self.size <= min(self.budget.memory_bytes / 4, self.budget.seconds * 10e6 + 50e6)
        if "eager" in modes and self.default.mode and not can_hold:
            self.notes.append('The source is too large to try mode="eager" on within the budget.')
        own = [mode for mode in modes if self.default.mode and (mode != "eager" or can_hold)]
        self._around(self.as_it_is, self.default, own)
        for workers in (self.cores, 0):
            self._try(self.as_it_is, Setting(None, workers), loader="pytorch")
        if self.rows("pytorch"):
            self.notes.append(f"PyTorch's DataLoader reads with {self._reader or 'the ds[i] of Forebay'}.")

    def _elsewhere(self, modes: list[str]) -> None:
        pipeline, places = self.work.pipeline, self._harness.places
        warm, cold = Setting("auto", self.cores), Setting("auto", self.cores, page_cache="cold")
        raw = self._pack("safetensors", "raw", always=True)
        encodings, packs = ["raw"], [raw]
        if self.work.probe.has_images:
            packs.append(kept := self._pack("tar", "keep", always=True))
            is_encoded = (
                kept is not None and raw is not None and self.size < 0.95 * self.samples * self.work.probe.stored_bytes
            )
            encodings.insert(0, "keep" if is_encoded else "png")
        if any(link.step is not None for link in pipeline.links[pipeline.stored : pipeline.fixed]):
            packs.append(self._pack("safetensors", "raw", baked=True, always=True))
        for place in places:
            self._try(copy := self._copy(place), self.default._replace(page_cache="cold"))
            if len(places) > 1:
                self._try(copy, self.default)
                if (best := self._best_store("warm")) is not None:
                    packs.append(
                        moved := self._make(
                            dataclasses.replace(best, place=place), best.cost["disk_bytes"], "other places", always=True
                        )
                    )
                    self._try(moved, warm)
        is_large = self.samples * self.work.probe.stored_bytes > self.budget.memory_bytes / 2
        for store in packs:
            self._try(store, cold, optional="" if store is raw or is_large else "a cold cache")
        # Every format comes once before any comes in its second encoding.
        for turn in range(len(encodings)):
            for number, name in enumerate(EXTENSIONS):
                self._pack(name, encodings[(number + turn) % len(encodings)])
            if turn == 0:
                self._try(self.as_it_is, Setting(None, 2 * self.cores), optional="PyTorch", loader="pytorch")
        for name, compression in [("zip", "deflate"), ("parquet", "zstd")] if encodings == ["raw"] else []:
            self._pack(name, compression)
        self._try(self._best_store("warm"), cold, optional="a cold cache")
        self._try(self._best_store("cold"), cold._replace(workers=max(16, 4 * self.cores)), optional="a cold cache")
        self._around(self._best_store("warm"), warm, modes, "other settings of the best format")

    def run(self, modes: list[str], finalists: Callable[[Search], list[Row]]) -> None:
        """`finalists` gives the rows on which the verdict still hangs."""
        harness, seconds = self._harness, self.budget.seconds
        if not missing(_TORCH):
            harness.call(int, _TORCH)  # so that nothing is measured while PyTorch is imported
        size = int(min(self._room / 2, max(1 << 20, seconds * (1 << 20))))
        self.limits = {"copy_bytes_per_second": harness.call(partial(_machine.copying, max(size, 8 << 20)))}
        self.reading = {
            place: harness.call(partial(_machine.reading, own, size)) for place, own in harness.scratch.items()
        }
        self._deadline = max(self._start + seconds, time.monotonic() + 0.6 * seconds)
        with _report.progress("measuring", math.ceil(seconds), "s") as self._bar:
            self._try(self.as_it_is, self.default)
            self._as_it_is(modes)
            self._elsewhere(modes)
            for row in self.rows() + self.rows("pytorch"):
                self._measure(row)
            harness.settle(
                partial(finalists, self),
                max(self._deadline, time.monotonic() + (1 - _SCREENING) * seconds),
                self._measure,
            )
        if self._skipped:
            self.notes.append(
                f"The budget of time or scratch did not reach to all rows for: {', '.join(sorted(self._skipped))}."
            )
