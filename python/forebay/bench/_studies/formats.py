"""SURF's comparison of formats for images: size, write time, and the second epoch over worker counts."""

from __future__ import annotations

import functools
import io
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._data import _open
from ..._loading._loader import DataLoader
from .. import _document, _pages, _plots
from .._charts import Chart
from .._document import Report, words
from .._harness import Harness, Row, missing
from .._measure import Plan, Run, load, sketch
from ._common import Data, check_room, decoded, having, in_threads, ratio, report, require, write_images
from ._containers import BATCH_SIZE, CONTAINERS, Cells, Read


class Size(NamedTuple):
    """`counts` has the images of each set. The user's data gets as many as "imagenet"."""

    counts: dict[str, int]
    workers: tuple[int, ...]
    rounds: int


SIZES = {
    "tiny": Size({"cifar": 20, "imagenet": 4}, (0,), 1),
    "default": Size({"cifar": 1024, "imagenet": 64, "ffhq": 16}, (0, min(8, _native.cores())), 1),
    "full": Size({"cifar": 50_000, "imagenet": 10_000, "ffhq": 70_000}, (0, 1, 2, 4, 8, 16), 3),
}
# The sizes of each set's images, and their codec.
SETS = {
    "cifar": ([(32, 32)], "png"),
    "imagenet": ([(375, 500), (333, 500), (500, 375), (400, 400)], "jpeg"),
    "ffhq": ([(1024, 1024)], "png"),
}
USUAL = "usual library"
_MODULES = ("torch", "PIL.Image", "cv2", *(module for own in CONTAINERS.values() for module in own.needs))


class Job(NamedTuple):
    format: str
    path: Path
    samples: int
    is_raw: bool
    is_even: bool
    workers: int
    shuffle: bool = True


def _opencv(cell: bytes) -> Any:
    import cv2

    cv2.setNumThreads(0)
    return cv2.imdecode(np.frombuffer(cell, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def _pixels(cell: Any, decode: Callable[[bytes], Any], is_raw: bool) -> Any:
    if getattr(cell, "ndim", 0) == 3:
        return cell
    return np.load(io.BytesIO(cell)) if is_raw else decode(bytes(cell))


def _batches(job: Job) -> Iterator[list[int]]:
    """Epoch after epoch, since workers would idle at each end of one so short. Parquet's batches are its row groups."""
    while True:
        is_mixed = job.shuffle and job.format != "parquet"
        order = np.random.permutation(job.samples) if is_mixed else np.arange(job.samples)
        groups = np.split(order, range(BATCH_SIZE, job.samples, BATCH_SIZE))
        yield from (groups[own].tolist() for own in (np.random.permutation if job.shuffle else range)(len(groups)))


@functools.cache
def _opened(name: str, path: Path) -> Read:
    """Once in each worker, after its fork."""
    return CONTAINERS[name].open(path)


def _usual(job: Job, decode: Callable[[bytes], Any] = decoded) -> Iterable[Any]:
    import torch

    from .._pytorch import Samples, loader

    def batch(indices: Sequence[int]) -> Any:
        images = [_pixels(cell, decode, job.is_raw) for cell in _opened(job.format, job.path)(indices)]
        return (
            torch.from_numpy(np.stack(images))
            if job.is_even
            else [torch.from_numpy(np.require(own, requirements="W")) for own in images]
        )

    return loader(Samples(batch, job.samples), job.workers, sampler=_batches(job), batch_size=None)


def _petastorm(job: Job) -> Iterable[Any]:
    from petastorm import make_batch_reader

    pool = {"workers_count": job.workers} if job.workers and job.shuffle else {"reader_pool_type": "dummy"}
    with make_batch_reader(job.path.as_uri(), num_epochs=None, shuffle_row_groups=job.shuffle, **pool) as reader:
        for group in reader:
            images = [_pixels(cell, decoded, job.is_raw) for cell in group.image]
            yield np.stack(images) if job.is_even else images


def _forebay(job: Job) -> Iterable[Any]:
    ds = _open.open(job.path, classes=False, rows=False if job.format == "files" and job.is_raw else None)
    field = next(name for name, own in ds.schema.items() if own.shape)
    collate = None if job.is_even else {field: "list"}
    return DataLoader(ds.select(field), BATCH_SIZE, shuffle=job.shuffle, num_workers=job.workers, collate=collate)


# How each loads, what it needs, and whether it is run on a format and encoding.
CONTENDERS: dict[str, tuple[Callable[[Job], Iterable[Any]], tuple[str, ...], Callable[[str, bool], bool]]] = {
    USUAL: (_usual, ("torch",), lambda *_: True),
    "OpenCV decoder": (
        partial(_usual, decode=_opencv),
        ("torch", "cv2"),
        lambda name, is_raw: name == "files" and not is_raw,
    ),
    "Petastorm": (_petastorm, ("petastorm",), lambda name, _: name == "parquet"),
    "Forebay": (_forebay, (), lambda *_: True),
}


def _measure(contender: str, job: Job) -> Run:
    # Workers deliver together, so whole turns of them are timed.
    make, turn = CONTENDERS[contender][0], max(1, job.workers)
    epoch = -(-job.samples // (BATCH_SIZE * turn)) * turn
    run = load(partial(make, job), Plan(epoch, epoch, 0.05))
    first = next(iter(make(job._replace(shuffle=False, workers=0))))
    run.fingerprint = sketch((next(iter(first.values())) if isinstance(first, dict) else first)[:4])
    return run


def _as_npy(path: Path) -> tuple[int, ...]:
    np.save(path.with_name("raw") / f"{path.stem}.npy", pixels := decoded(path.read_bytes()))
    return tuple(pixels.shape)


def _write(name: str, target: Path, sources: list[Path], shape: tuple[int, ...] | None) -> dict[str, Any]:
    start = time.perf_counter()
    CONTAINERS[name].write(target, Cells(sources), shape)
    _pages.flush(target)
    return {"write_seconds": time.perf_counter() - start, **_pages.disk(target)}


def _rows(harness: Harness, dataset: str, paths: list[Path], workers: Sequence[int]) -> Iterator[Row]:
    (raw := paths[0].with_name("raw")).mkdir()
    shapes = set(in_threads(_as_npy, paths))
    shape = shapes.pop() if len(shapes) == 1 else None
    _pages.flush(raw)
    for place, folder in harness.scratch.items():
        check_room(folder, len(CONTAINERS) * _pages.disk(raw.parent)["disk_bytes"])
        (folder := folder / dataset).mkdir()
        for is_raw, sources in ((True, sorted(raw.iterdir())), (False, paths)):
            for number, (name, container) in enumerate(CONTAINERS.items()):
                if name == "zip, deflated" and not is_raw:
                    continue
                target, problem = folder / f"{is_raw}{number}{container.extension}", missing(container.needs)
                about = {"dataset": dataset, "format": name, "encoding": "raw" if is_raw else "encoded", "place": place}
                if not problem:
                    about |= harness.call(
                        partial(_write, name, target, sources, shape if is_raw else None), container.needs
                    )
                for contender, (_, needs, applies) in CONTENDERS.items():
                    for count in workers if applies(name, is_raw) else ():
                        job = partial(
                            _measure, contender, Job(name, target, len(paths), is_raw, shape is not None, count)
                        )
                        yield Row(
                            about | {"contender": contender, "workers": count},
                            job,
                            needs,
                            target,
                            dataset,
                            problem=problem,
                        )


def run(harness: Harness, data: Data | None, size: Size) -> Report:
    require("formats", "PIL")
    harness.prepare(_MODULES)
    rows: list[Row] = []
    counts = {"yours": size.counts["imagenet"]} if data else size.counts
    for dataset, count in counts.items():
        paths = write_images(harness.folder / "source", data, count, *SETS.get(dataset, SETS["imagenet"]))
        counts = counts | {dataset: len(paths)}
        rows += (own := list(_rows(harness, dataset, paths, size.workers)))
        harness.in_turns(own, size.rounds, dataset)
        for folder in (harness.folder / "source", *(scratch / dataset for scratch in harness.scratch.values())):
            shutil.rmtree(folder)

    findings, charts = [], list[Chart]()
    for dataset in counts:
        theirs = partial(ratio, having(rows, dataset=dataset))
        fastest = max(having(rows, dataset=dataset, contender=USUAL), key=Row.median, default=None)
        findings += (
            [
                f"{dataset}: through the usual libraries, {fastest.about['format']} "
                f"({fastest.about['encoding']}) is fastest, and raw is "
                f"{theirs({'contender': USUAL, 'encoding': 'raw'}, {'encoding': 'encoded'})} times encoded. "
                "On the same files, "
                f"Forebay is {theirs({'contender': 'Forebay'}, {'contender': USUAL})} times the usual library."
            ]
            if fastest
            else []
        )
        first = having(rows, dataset=dataset, place=harness.places[0])
        most = having(first, workers=size.workers[-1])
        speeds = _plots.series(
            most,
            lambda about: about["contender"],
            lambda row: [(f"{row.about['format']}, {row.about['encoding']}", row.median())],
        )
        charts += [
            Chart("strip", f"{dataset}: {size.workers[-1]} workers", "samples/s", "", speeds, is_log=True),
            _plots.size_against_speed(
                f"{dataset}: size against speed, usual libraries",
                having(most, contender=USUAL),
                lambda about: about["format"],
            ),
            _plots.by_workers(
                f"{dataset}: encoded, by workers, usual libraries",
                having(first, contender=USUAL, encoding="encoded"),
                lambda about: about["format"],
            ),
        ]
    keys = ["dataset", "format", "encoding", *["place"] * (len(harness.places) > 1), "contender", "workers"]
    return report(
        "formats",
        f"Images: {', '.join(f'{count:,} of {name}' for name, count in counts.items())}; after one epoch, "
        f"shuffled, in batches of {BATCH_SIZE}.",
        rows,
        published=(
            "HDF5 for arrays; LMDB above 100 GB and 4 KB a sample; plain TAR or ZIP in general; loose "
            "files only for small sets. Encoding costs up to 5 times in speed."
        ),
        verdict=" ".join(findings) or "None of the usual libraries ran, so there are only Forebay's rows.",
        columns=[*map(words, keys), *_document.RATE, *_document.BATCH_TIME, *_document.USE, *_document.DISK],
        charts=charts,
        notes=[
            "The usual libraries write the files, and read them under PyTorch's DataLoader, with Pillow as "
            "the decoder.",
            "Parquet is read with pyarrow, and shuffled by row groups of one batch. A raw cell is an npy "
            "file, or a row in HDF5.",
        ],
    )
