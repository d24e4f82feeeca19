"""`convert`: writing a dataset in a standard format."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import _native
from .._common import _arguments, _report, _stores
from .._data import _open, _randomness
from .._data._dataset import Dataset
from .._data._open import Path
from . import _executors
from ._executors import Executor


class Outcome(NamedTuple):
    format: str
    samples: int
    shards: int
    bytes: int
    resumed_shards: int


def convert(
    ds_or_source: Dataset | Path | Iterable[Path],
    destination: Path,
    *,
    format: str | None = None,
    encode: str = "keep",
    compression: str | None = None,
    shard_size: int | str | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    verify: bool = False,
    storage_options: _stores.Options | None = None,
) -> None:
    """Writes a dataset so that `open(destination)` gives the same fields, classes, order and values.

    The output appears whole or not at all. After a kill or a full disk, the same call carries on from the finished
    shards.

    Args:
        ds_or_source: A dataset without random steps, or what `open` takes.
        destination: The file to write; with `shard_size`, and for LMDB, the folder. It may be a URL of S3, Google
            Cloud Storage or Azure.
        format: "zip", "tar", "hdf5", "lmdb", "parquet", "tfrecord" or "safetensors". By default the extension's.
        encode: What images are stored as. "keep" is the files that they came from, unless a step has touched them;
            "raw" is pixels; the others are "png", "webp" (lossless) and "jpeg". Masks are never stored with a loss.
        compression: One of the format's own, such as "gzip", "deflate", "zstd" or "snappy".
        shard_size: The samples in each shard, or its size before compression, as in "1GB".
        overwrite: Whether an earlier output is replaced. The source never is.
        executor: Writes the shards, a task each. Its workers must see the same files.
        verify: Whether the output is read back and compared before it appears.
        storage_options: As for `open`. A source that is not open yet gets them unless the destination is a URL of
            another kind.
    """
    ds = ds_or_source if isinstance(ds_or_source, Dataset) else _source(ds_or_source, destination, storage_options)
    options = {"format": format, "encode": str(encode), "compression": compression, "overwrite": bool(overwrite)}
    run(ds, destination, options, shard_size=shard_size, executor=executor, verify=verify, storage=storage_options)


def _source(source: Any, destination: Path, options: _stores.Options | None) -> Dataset:
    """The keys for one kind of store must not reach another."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    places = [os.fsdecode(own) for own in (first, destination) if isinstance(own, str | bytes | os.PathLike)]
    kinds = {own.partition(":")[0].lower() for own in places if _native.is_url(own)}
    return _open.open(source, mode="lazy", storage_options=options if len(kinds) == 1 else None)


def shard_sizes(shard_size: int | str | None) -> dict[str, int | None]:
    """`shard_size` as the engine takes it."""
    sizes: dict[str, int | None] = {"shard_samples": None, "shard_bytes": None}
    if isinstance(shard_size, str) and not shard_size.strip().isdecimal():
        sizes["shard_bytes"] = _arguments.byte_size("shard_size", shard_size)
    elif shard_size is not None:
        sizes["shard_samples"] = _arguments.count(
            "shard_size", int(shard_size) if isinstance(shard_size, str) else shard_size, 1
        )
    return sizes


def run(
    ds: Dataset,
    destination: Path,
    options: dict[str, Any],
    *,
    shard_size: int | str | None,
    verify: bool,
    executor: Executor | None = None,
    storage: _stores.Options | None = None,
) -> Outcome:
    place, settings = _arguments.place(destination), _stores.settings(storage)
    options = options | shard_sizes(shard_size) | {"verify": bool(verify), "storage": _stores.here(settings)}
    _executors.check(executor)
    advice = "Convert the dataset before it, and map() it after; or have it seed its generator for each sample."
    _randomness.refuse(ds, advice)

    with contextlib.closing(_native.Conversion(ds._native, place, options)) as job:
        pending = job.pending()
        with _report.progress("converting", sum(samples for _, samples in pending), "samples") as bar:
            if executor is None:
                with _randomness.refusing(ds, advice):
                    job.write(bar.update)
            else:
                numbers = [shard for shard, _ in pending]
                with _executors.handed_out(
                    executor, _write_shard, (ds, job.task(), place, settings), numbers
                ) as written:
                    for _, (_, samples) in zip(written, pending, strict=True):
                        bar.update(samples)
        if verify:
            with _report.progress("verifying", len(ds), "samples") as bar:
                job.verify(bar.update)
        name, shards, size = job.finish()
    return Outcome(name, len(ds), shards, size, shards - len(pending))


def _write_shard(job: tuple[Dataset, tuple[str, str], str, _stores.Settings], shard: int) -> None:
    ds, task, destination, settings = job
    _native.write_shard(ds._native, task, (destination, _stores.here(settings)), shard)
