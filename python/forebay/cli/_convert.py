"""Writes the data as ZIP, TAR, HDF5, LMDB, Parquet, TFRecord or safetensors."""

from __future__ import annotations

import argparse
import contextlib
import time
from collections.abc import Iterator

from .. import _native
from .._common import _report
from .._common._errors import UsageError
from .._common._extras import needed
from .._writing import _convert
from .._writing._executors import Executor
from ._common import Report, open_data

# These can only be meant for DATA, as in the other commands.
_ONLY_READ = (
    "folder",
    "npy",
    "npz",
    "pt",
    "bin",
    "tusimple",
    "edf",
    "fif",
    "brainvision",
    "tuh",
    "coco",
    "yolo",
    "voc",
    "arrow",
    "jsonl",
    "csv",
    "mds",
    "megatron",
    "zarr",
    "audio",
)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the file to write; with --shard-size, and for LMDB, the folder")
    parser.add_argument("--format", dest="to", metavar="FORMAT", help="the format of OUT, if not its extension's")
    parser.add_argument("--encode", choices=["keep", "raw", "png", "webp", "jpeg"], default="keep", help="for images")
    parser.add_argument("--compression", metavar="NAME", help="one of the format's own, such as gzip or zstd")
    parser.add_argument("--shard-size", metavar="SIZE", help="the samples in a shard, or its size, as in 1GB")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier OUT")
    parser.add_argument("--verify", action="store_true", help="read OUT back and compare it before it appears")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers write a shard each")


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        client = needed("distributed", "dask").Client(address, timeout=10, set_as_default=False)
    except (ImportError, OSError, ValueError) as error:
        raise UsageError(
            f"--scheduler {address} cannot be used: {error}. Check the address, and that it runs."
        ) from error
    with client:
        yield client


def run(arguments: argparse.Namespace) -> Report:
    if arguments.to in _ONLY_READ and arguments.format is None:
        arguments.format, arguments.to = arguments.to, None
    start, ds = time.perf_counter(), open_data(arguments, mode="lazy")
    options = {"format": arguments.to} | {
        name: getattr(arguments, name) for name in ("encode", "compression", "overwrite")
    }
    with _cluster(arguments.scheduler) as executor:
        how = {"shard_size": arguments.shard_size, "verify": arguments.verify, "executor": executor}
        done = _convert.run(ds, arguments.out, options, **how)
    seconds, out = time.perf_counter() - start, _native.without_secrets(arguments.out)
    resumed = f", {done.resumed_shards:,} of them from an earlier run" * bool(done.resumed_shards)
    shards = f" in {done.shards:,} shards{resumed}" * (done.shards > 1)
    text = (
        f"Wrote {done.samples:,} samples to {out} as {done.format}: {_report.size(done.bytes)}{shards}, "
        f"in {seconds:.1f} s.{' All were read back, and are the same.' * arguments.verify}"
    )
    return Report({"path": out, **done._asdict(), "verified": arguments.verify, "seconds": seconds}, text)
