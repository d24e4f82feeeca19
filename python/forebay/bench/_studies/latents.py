"""Four file formats for diffusion latents, a file for each sample, read to the device with a mean over each batch."""

from __future__ import annotations

import itertools
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._common._errors import UsageError
from ..._data import _open
from .. import _document, _pages, _plots
from .._charts import Chart
from .._document import Report, number, words
from .._harness import Harness, Row, missing
from .._measure import Plan, Run, load, sketch
from ._common import Data, check_room, devices, having, ratio, report, require, spread_over


class Set(NamedTuple):
    """Files of `rows` latents each."""

    rows: int
    files: int
    batch_size: int


class Size(NamedTuple):
    sets: tuple[Set, ...]
    rounds: int


SIZES = {
    "tiny": Size((Set(1, 8, 4), Set(20, 2, 1)), 1),
    "default": Size((Set(1, 3072, 192), Set(200, 64, 16), Set(8000, 2, 1)), 3),
    "full": Size((Set(1, 100_000, 192), Set(10_000, 1000, 16), Set(1_000_000, 10, 1)), 10),
}
LATENT = 4, 32, 32
USUAL = "usual library"


class Job(NamedTuple):
    format: str
    folder: Path
    dtype: str
    shape: tuple[int, ...]
    batch_size: int
    shuffle: bool = True


def _libraries(job: Job) -> dict[str, tuple[Callable[[Any, Path], Any], Callable[[Path], Any]]]:
    """How each format's tensor is saved and loaded."""
    import torch

    def safetensors() -> Any:
        import safetensors.torch

        return safetensors.torch

    return {
        "bin": (
            lambda x, path: x.numpy().tofile(path),
            lambda path: torch.from_numpy(np.fromfile(path, job.dtype).reshape(job.shape)),
        ),
        "npy": (lambda x, path: np.save(path, x.numpy()), lambda path: torch.from_numpy(np.load(path))),
        "pt": (torch.save, partial(torch.load, weights_only=True)),
        "safetensors": (
            lambda x, path: safetensors().save_file({"data": x}, path),
            lambda path: safetensors().load_file(path)["data"],
        ),
    }


FORMATS = {"bin": ("torch",), "npy": ("torch",), "pt": ("torch",), "safetensors": ("torch", "safetensors.torch")}


def _usual(job: Job) -> Iterable[Any]:
    import torch

    paths, read = sorted(job.folder.iterdir()), _libraries(job)[job.format][1]
    order = np.random.permutation(len(paths)) if job.shuffle else range(len(paths))
    for start in range(0, len(paths), job.batch_size):
        tensors = [read(paths[index]) for index in order[start : start + job.batch_size]]
        yield torch.stack(tensors) if len(tensors) > 1 else tensors[0][None]


def _forebay(job: Job) -> Iterable[Any]:
    from ...torch import DataLoader

    described: dict[str, Any] = {"dtype": job.dtype, "shape": job.shape} if job.format == "bin" else {}
    return DataLoader(_open.open(job.folder, rows=False, **described), job.batch_size, shuffle=job.shuffle)


class _Again:
    """Makes a generator something that can be iterated for each epoch."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __iter__(self) -> Iterator[Any]:
        return iter(_usual(self._job))


CONTENDERS: dict[str, Callable[[Job], Iterable[Any]]] = {USUAL: _Again, "Forebay": _forebay}


def _measure(contender: str, job: Job, files: int, device: str, is_cold: bool) -> Run:
    import torch

    def tensor(batch: Any) -> Any:
        return batch["data"] if isinstance(batch, dict) else batch

    def consume(batch: Any) -> int:
        values = tensor(batch).to(device)
        (values if values.is_floating_point() else values.float()).mean().item()
        return int(values.nbytes)

    torch.zeros(1, device=device).mean()  # starts the device
    epoch = -(-files // job.batch_size)
    run = load(partial(CONTENDERS[contender], job), Plan(0 if is_cold else epoch, epoch), consume)
    run.measures["read_seconds"] = run.measures["seconds"]
    run.fingerprint = sketch(
        tensor(next(iter(CONTENDERS[contender](job._replace(shuffle=False, batch_size=1))))).flatten(1)[:, :4096]
    )
    return run


def _generated(shape: tuple[int, ...], index: int) -> NDArray[Any]:
    return np.resize(
        np.random.default_rng(index).standard_normal((min(shape[0], 64), *shape[1:]), np.float32).astype("f2"), shape
    )


def _write(job: Job, sample: Callable[[int], NDArray[Any]], indices: list[int]) -> dict[str, Any]:
    import torch

    job.folder.mkdir(parents=True)
    save, seconds = _libraries(job)[job.format][0], 0.0
    for index in indices:
        values, start = torch.from_numpy(np.require(sample(index), requirements=["C", "W"])), time.perf_counter()
        save(values, job.folder / f"{index:09}.{job.format}")
        seconds += time.perf_counter() - start
    start = time.perf_counter()
    _pages.flush(job.folder)
    return {"write_seconds": seconds + time.perf_counter() - start, **_pages.disk(job.folder)}


def _users(data: Data, size: Size) -> tuple[Callable[[int], NDArray[Any]], list[int], int]:
    """The user's samples, as many bytes of them as the first set has, and their batch size."""
    ds, first = data.open(), size.sets[0]
    field = next((name for name, own in ds.schema.items() if own.shape and None not in own.shape), None)
    if field is None or not len(ds):
        raise UsageError(f"this study needs arrays of one shape, and {data.paths[0]} has none.")
    scale = ds[0][field].nbytes / 8192
    indices = spread_over(len(ds), max(2, min(first.files, int(4 * first.files / scale))))

    def sample(index: int) -> NDArray[Any]:
        values: NDArray[Any] = ds[index][field]
        return values if values.dtype.isbuiltin == 1 else values.astype(np.float16)  # npy cannot name bfloat16

    return sample, indices, max(1, min(first.batch_size, int(16 * first.batch_size / scale)))


def run(harness: Harness, data: Data | None, size: Size) -> Report:
    require("latents", "torch")
    harness.prepare(["torch", "safetensors.torch", "forebay.torch"])
    sets = (
        [_users(data, size)]
        if data
        else [(partial(_generated, (own.rows, *LATENT)), list(range(own.files)), own.batch_size) for own in size.sets]
    )
    rows, problems = list[Row](), devices(harness)
    for sample, indices, batch_size in sets:
        example, own = sample(indices[0]), list[Row]()
        name, dtype, shape, nbytes = (
            f"{len(indices):,} x {example.shape}",
            example.dtype.name,
            example.shape,
            example.nbytes,
        )
        del example
        for (place, folder), (form, needs) in itertools.product(harness.scratch.items(), FORMATS.items()):
            check_room(folder, len(indices) * (nbytes + 4096))
            job, about = (
                Job(form, folder / "set" / form, dtype, shape, batch_size),
                {"set": name, "format": form, "place": place},
            )
            about |= {} if missing(needs) else harness.call(partial(_write, job, sample, indices), needs)
            for device, cache, contender in itertools.product(problems, ("warm", "cold"), CONTENDERS):
                measure = partial(_measure, contender, job, len(indices), device, cache == "cold")
                more = {"device": device, "page_cache": cache, "contender": contender}
                own.append(Row(about | more, measure, needs, job.folder, name, tolerance=0, problem=problems[device]))
        harness.in_turns(own, size.rounds, name)
        rows += own
        for folder in harness.scratch.values():
            shutil.rmtree(folder / "set")

    findings, charts = [], []
    for name, cache in itertools.product(dict.fromkeys(row.about["set"] for row in rows), ("warm", "cold")):
        own = having(rows, set=name, page_cache=cache)
        first = sorted(
            having(own, contender=USUAL, place=harness.places[0], device="cpu"), key=Row.median, reverse=True
        )
        if first:
            times = ", ".join(f"{row.about['format']} {row.median('read_seconds'):.3f} s" for row in first)
            findings.append(
                f"{name}, {cache}: {times}; Forebay is "
                f"{ratio(own, {'contender': 'Forebay'}, {'contender': USUAL})} times as fast."
            )
        bars = _plots.series(
            own,
            lambda about: (
                f"{about['contender']}, {about['device']}" + f", {about['place']}" * (len(harness.places) > 1)
            ),
            lambda row: [(row.about["format"], row.median("read_seconds"))],
        )
        charts.append(Chart("bars", f"Read time: {name}, {cache}", "seconds", "", bars))
    disk = _plots.series(
        having(rows, contender=USUAL, page_cache="warm", device="cpu", place=harness.places[0]),
        lambda about: about["format"],
        lambda row: [(row.about["set"], row.about["disk_bytes"] / 1e6)],
    )
    keys = ["set", "format", *["place"] * (len(harness.places) > 1), "device", "page_cache", "contender"]
    return report(
        "latents",
        "A file for each sample, read once in shuffled batches to the device, with a mean over each batch.",
        rows,
        published=(
            "bin wins on small files (3.0 s against 6.8 to 12.6 on NVMe), and safetensors by 2 times on large ones."
        ),
        verdict=" ".join(findings),
        columns=[
            *map(words, keys),
            number("read s", "read_seconds", ".3f"),
            *_document.RATE[1:],
            *_document.USE,
            *_document.DISK,
        ],
        charts=[*charts, Chart("bars", "Disk use", "MB", "", disk)],
        notes=["Repeat --scratch to compare places, such as a hard disk, an NVMe drive and /dev/shm."],
        measure="read_seconds",
    )
