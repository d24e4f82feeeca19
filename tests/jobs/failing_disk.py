"""Fails each system call of a piece of work in turn. Prints the number of calls, and that of the errors raised."""

import ctypes
import itertools
import os
import shutil
import sys
from pathlib import Path

import forebay as fb
import numpy as np

disk = ctypes.CDLL(os.environ["LD_PRELOAD"])
root, work, source, mode = Path(sys.argv[1]), *sys.argv[2:]
work = "convert" if work == "write" else work
os.environ["FOREBAY_CACHE_DIR"] = str(root / "kept")


def epoch(ds):
    ds = ds.windows(0.2) if "signal" in ds.schema else ds
    loader = fb.DataLoader(ds, 2, num_workers=0, on_error="skip", error_budget=100)
    batches = [{name: np.asarray(value).tolist() for name, value in batch.items()} for batch in loader]
    return ds.classes, batches, loader.errors


def read():
    ds = fb.open(root / source, mode=mode)
    return epoch(ds.cache(root / "kept/samples") if work == "cache" else ds)


def convert():
    if sys.argv[2] == "write":
        with fb.Writer(root / source, format=mode, shard_size=shards, overwrite=True) as out:
            return out.write(data=new, other=new)
    fb.convert(fb.open(root / "new.npy", mode="lazy"), root / source, format=mode, shard_size=shards, overwrite=True)


def restore():
    shutil.rmtree(root / "kept", ignore_errors=True)
    if work == "convert":
        fb.convert(fb.from_arrays(data=old), root / source, format=mode, shard_size=shards, overwrite=True)


old, new, shards = np.arange(3), np.arange(10, 14), None if "." in source else 2
np.save(root / "new.npy", new)
restore()
expected, raised = None if work == "convert" else read(), 0
# One failure is retried, and four in a row outlast the retries.
for burst in (1, 4):
    for first in itertools.count():
        restore()
        disk.fail(os.fsencode(root), ctypes.c_long(first), ctypes.c_long(burst))
        try:
            found, error = convert() if work == "convert" else read(), None
        except OSError as own:
            found, error = expected, own
        calls, raised = disk.mend(), raised + bool(error)
        assert found == expected, (first, burst, found)
        if work == "convert":
            found = fb.open(root / source).array("data").tolist()
            assert found in [new.tolist(), *[old.tolist()] * bool(error)], (first, burst, found)
        else:
            assert read() == expected, f"something wrong was kept after call {first}"
        if calls <= first:
            break
print(calls, raised)
