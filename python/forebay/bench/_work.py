"""The work that `bench` measures, and the jobs that do it in fresh processes."""

from __future__ import annotations

import math
import shutil
import statistics
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common._errors import ShapeError
from .._data import _open
from .._data._dataset import Dataset
from .._loading._loader import DataLoader
from .._writing import _convert
from . import _pages, _server
from ._measure import Plan, Run, digest, load, read_all
from ._pipeline import CACHE, Link, Pipeline, apply

_BATCH_BYTES = 128 << 20
EXTENSIONS = {name: name for name in ("tar", "safetensors", "lmdb", "hdf5", "zip", "parquet", "tfrecord")} | {
    "hdf5": "h5"
}


class Probe(NamedTuple):
    """A first look at the work.

    Attributes:
        stored_bytes: Of a sample as it is decoded; `fixed_bytes` after the steps that a cache would keep.
        can_convert: Whether the stored samples are the same each time.
        thrashes: Whether an exact shuffle of the whole unpacks its blocks over and over.
    """

    batch_size: int
    has_images: bool
    stacks: bool
    is_reproducible: bool
    can_convert: bool
    thrashes: bool
    samples_per_second: float
    stored_bytes: float
    fixed_bytes: float


@dataclass(frozen=True)
class Store:
    """Where the part lies: in the user's files, in a copy of them, or converted.

    Attributes:
        baked: The links that are already done in it.
        is_whole: Whether a copy has all the files, and not only those of the part.
    """

    kind: Literal["as it is", "copied", "converted"]
    format: str
    encoding: str | None = None
    place: str | None = None
    path: Path | None = None
    baked: int = 0
    is_whole: bool = False
    cost: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def options(self) -> dict[str, str]:
        """For `convert`."""
        return {"encode" if self.encoding in ("raw", "keep", "png") else "compression": str(self.encoding)}


class Setting(NamedTuple):
    mode: str | None
    workers: int
    cache: bool = False
    page_cache: Literal["warm", "cold", "as found"] = "warm"
    shuffle: Literal[True, "blocks"] = True


def _sample_bytes(ds: Dataset) -> float:
    return statistics.fmean(read_all(ds[index]) for index in {i * len(ds) // 8 for i in range(8)})


def probe(name: str, batch_size: int | None, seconds: float) -> Probe:
    pipeline: Pipeline = _server.shared[name]
    stored = apply(pipeline.source("lazy"), pipeline.links[: pipeline.stored])
    fixed = apply(stored, pipeline.links[pipeline.stored : pipeline.fixed])
    ds = apply(fixed, pipeline.links[pipeline.fixed :])
    batch_size = batch_size or max(1, min(64, int(_BATCH_BYTES // (_sample_bytes(ds) + 1))))
    varying = {name for name, own in ds.schema.items() if None in own.shape and own.kind not in ("image", "mask")}
    stacks = varying <= set(ds._native.object_fields()[0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            DataLoader(ds, batch_size, shuffle=True).peek()
        except ShapeError:
            stacks = False
        loader = DataLoader(ds, batch_size, shuffle=True, collate=None if stacks else dict.fromkeys(ds.schema, "list"))
        is_reproducible = digest(loader.peek()) == digest(loader.peek())
        rate = load(lambda: loader, Plan(1, 2, seconds)).measures["samples_per_second"]
    can_convert = not pipeline.is_random_at_source and digest(stored[0]) == digest(stored[0])
    thrashes = any('shuffle="blocks"' in str(warning.message) for warning in caught)
    has_images, sizes = (
        any(own.kind == "image" for own in stored.schema.values()),
        map(_sample_bytes, (stored, fixed)),
    )
    return Probe(batch_size, has_images, stacks, is_reproducible, can_convert, thrashes, rate, *sizes)


@dataclass(frozen=True)
class Work:
    """
    Attributes:
        name: Of the shared pipeline.
        part: The indices of the samples that stand for all.
        seconds: The least that a run is timed for.
    """

    name: str
    probe: Probe
    part: NDArray[np.int64]
    seconds: float
    step: float

    @property
    def pipeline(self) -> Pipeline:
        pipeline: Pipeline = _server.shared[self.name]
        return pipeline

    def links(self, store: Store, cache: bool) -> list[Link]:
        """Those that come after the stored samples."""
        links, fixed = self.pipeline.links, self.pipeline.fixed
        return links[max(store.baked, self.pipeline.stored) : fixed] + [CACHE] * cache + links[fixed:]

    def stored(self, store: Store, mode: str | None, *, whole: bool = False) -> Dataset:
        pipeline = self.pipeline
        if store.path is None:
            source = pipeline.source(mode)
        elif store.kind == "converted":
            return _open.open(store.path, mode=mode or "auto")
        elif store.is_whole:
            source = pipeline.reopen([str(store.path / Path(own).name) for own in pipeline.sources], mode)
        else:
            unlabelled: dict[str, Any] = dict.fromkeys(["frame", "label", "matching", "label_separator", "files"])
            unlabelled |= {"labels": False, "classes": False}
            return pipeline.reopen([str(store.path)], mode, **unlabelled, rows=pipeline.options["rows"], root=None)
        ds = apply(source, pipeline.links[: pipeline.stored])
        return ds if whole or len(ds) == len(self.part) else ds.take(self.part)

    def loader(self, ds: Dataset, **options: Any) -> DataLoader:
        collate = None if self.probe.stacks else dict.fromkeys(ds.schema, "list")
        options = {"shuffle": True, "collate": collate} | options
        return DataLoader(ds, self.probe.batch_size, **options)

    def plan(self, setting: Setting) -> Plan:
        epoch = math.ceil(len(self.part) / self.probe.batch_size)
        most = 4 * self.seconds + 4 * self.step
        if setting.page_cache == "cold":
            return Plan(0, epoch, 0, self.step, most)
        return Plan(epoch if setting.page_cache == "warm" else 1, 4, self.seconds, self.step)

    def run(self, store: Store, setting: Setting) -> Run:
        is_whole, made = setting.page_cache == "as found", list[tuple[Dataset, DataLoader]]()

        def make() -> DataLoader:
            stored = self.stored(store, setting.mode, whole=is_whole)
            # Each run over the whole gets other samples, or it would find those of the last in the page cache.
            options = {"num_workers": setting.workers, "shuffle": setting.shuffle, "seed": time.time_ns() * is_whole}
            made.append((stored, self.loader(apply(stored, self.links(store, setting.cache)), **options)))
            return made[0][1]

        run = load(make, self.plan(setting))
        stored, loader = made.pop()
        stages = loader.stats()["stage_seconds"]
        run.measures |= {f"{stage}_share": own / (sum(stages.values()) or 1) for stage, own in stages.items()}
        if not is_whole and (self.probe.is_reproducible or self.probe.can_convert):
            again = self.loader(loader.dataset) if self.probe.is_reproducible else None
            batch = (
                again.peek() if again else DataLoader(stored, 8, collate=dict.fromkeys(stored.schema, "list")).peek()
            )
            run.fingerprint = {name: digest(values) for name, values in batch.items()}
        return run

    def write(self, store: Store) -> dict[str, Any]:
        """Makes `store`, and says what that cost."""
        assert store.path is not None
        pipeline, ds = self.pipeline, self.stored(Store("as it is", store.format), "lazy")
        start = time.perf_counter()
        if store.kind == "converted":
            options: dict[str, Any] = store.options
            _convert.convert(apply(ds, pipeline.links[pipeline.stored : store.baked]), store.path, **options)
        else:
            store.path.mkdir()
            paths = pipeline.sources if store.is_whole else [ds._native.path(index) or "" for index in range(len(ds))]
            for number, path in enumerate(map(Path, paths)):
                target = store.path / (path.name if store.is_whole else f"{number:09}{path.suffix}")
                _copy(path, target)
            _pages.flush(store.path)
        return {"write_seconds": time.perf_counter() - start, **_pages.disk(store.path)}


def _copy(source: Path, target: Path) -> None:
    """Without the permissions, which could keep the copy from being removed."""
    if not source.is_dir():
        shutil.copyfile(source, target)
        return
    target.mkdir()
    for member in source.iterdir():
        _copy(member, target / member.name)
