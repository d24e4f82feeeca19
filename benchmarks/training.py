"""Measures the loader as training meets it, and prints a line for each part.

    python benchmarks/training.py [waiting] [latency] [threads] [recipe] [--data FOLDER]

waiting: the loop sleeps 1.25 times as long as the loader needs for a batch of jpeg-crop, over ten epochs.
latency: each read of a TAR takes 2 ms longer, through a small library that is compiled with cc and preloaded.
threads: each read takes 40 ms, on 128 threads, over five epochs of 1,000 samples. Ideally all always sleep.
recipe: torchvision's ImageNet recipe with TrivialAugmentWide, given to Forebay and to PyTorch's DataLoader.
"""

from __future__ import annotations

import itertools
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import forebay as fb
import numpy as np
from forebay import vision as V
from measuring import Epoch, T, chosen, in_fresh_process, in_turns, prepared
from workloads import MEAN, STD, WORKLOADS, pytorch

SLOW_READS = r"""
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pread64(int file, void *to, size_t size, off64_t at) {
    const char *delay = getenv("READ_MICROSECONDS");
    if (delay) usleep(atoi(delay));
    return syscall(SYS_pread64, file, to, size, at);
}
"""


def photos(data: Path) -> Path:
    return prepared(data / "jpeg-crop", WORKLOADS["jpeg-crop"].write)


def waited(folder: Path) -> float:
    """The share of the time, from the first batch on."""
    ds = fb.open(folder).map(V.RandomResizedCrop(224), V.RandomHorizontalFlip())
    loader, start = fb.DataLoader(ds, 64, shuffle=True), time.perf_counter()
    batches = sum(len(batch["image"]) for _ in range(4) for batch in loader) / 64
    step, waiting = 1.25 * (time.perf_counter() - start) / batches, 0.0
    epochs = itertools.chain.from_iterable([loader] * 10)
    next(epochs)
    time.sleep(step)
    start = left = time.perf_counter()
    for _ in epochs:
        waiting += time.perf_counter() - left
        time.sleep(step)
        left = time.perf_counter()
    return waiting / (left - start)


def waiting(data: Path) -> str:
    shares = [in_fresh_process(waited, photos(data)) for _ in range(5)]
    return f"The loop waits {statistics.median(shares):.2%} of the time ({min(shares):.2%} to {max(shares):.2%})."


def slowly(workers: int | None, folder: Path) -> tuple[float, int]:
    """Samples a second from the start of the first epoch, and the threads."""
    loader = fb.DataLoader(fb.open(folder / "latents.tar", mode="lazy"), 64, shuffle=True, num_workers=workers)
    os.environ["READ_MICROSECONDS"] = "2000"
    start, samples = time.perf_counter(), 0
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        samples += len(batch["data"])
        if (elapsed := time.perf_counter() - start) > 2:
            break
    return samples / elapsed, loader.stats()["threads"]


def write_slow(data: Path, folder: Path) -> None:
    fb.convert(prepared(data / "latents", WORKLOADS["latents"].write), folder / "latents.tar")
    np.save(folder / "rows.npy", np.ones((1000, 8192), np.uint8))
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "slow.so"], input=SLOW_READS.encode(), check=True
    )


def with_slow_reads(data: Path, work: Callable[[Path], T]) -> T:
    folder = prepared(data / "slow", partial(write_slow, data))
    with mock.patch.dict(os.environ, LD_PRELOAD=str(folder / "slow.so")):
        return in_fresh_process(work, folder)


def slept(folder: Path) -> float:
    """The share of the threads' time that goes to the reads."""
    loader = fb.DataLoader(fb.open(folder / "rows.npy", mode="lazy"), 64, shuffle=True, num_workers=128)
    loader.peek()
    os.environ["READ_MICROSECONDS"], start = "40000", time.perf_counter()
    samples = sum(len(batch["data"]) for _ in range(5) for batch in loader)
    return samples * 0.04 / 128 / (time.perf_counter() - start)


def threads(data: Path) -> str:
    return f"128 threads reach {statistics.median(with_slow_reads(data, slept) for _ in range(3)):.1%} of the ideal."


def latency(data: Path) -> str:
    (one, _), (rate, threads) = (with_slow_reads(data, partial(slowly, workers)) for workers in (1, None))
    return f"One thread reads {one:,.0f} samples/s, and the defaults {rate:,.0f} with {threads}: {rate / one:.0f}x."


def transform() -> Any:
    import torch
    from torchvision.transforms import v2

    policy = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD), v2.RandomErasing(0.1)]
    return v2.Compose([v2.RandomResizedCrop(176), v2.RandomHorizontalFlip(), policy, *floats, v2.ToPureTensor()])


def ours(folder: Path) -> Epoch:
    loader = fb.DataLoader(fb.open(folder).map(transform()), 64, shuffle=True)
    return lambda: (batch["image"] for batch in loader)


def theirs(folder: Path, *, as_tensors: bool) -> Epoch:
    from PIL import Image
    from torchvision.io import decode_image

    steps, decode = transform(), partial(decode_image, mode="RGB") if as_tensors else Image.open
    return pytorch(64, lambda path: steps(decode(path)))(folder)


def recipe(data: Path) -> str:
    folder = photos(data)
    loaders = [partial(ours, folder), *(partial(theirs, folder, as_tensors=own) for own in (False, True))]
    rate, pillow, tensors = (run.samples_per_second for run in in_turns(loaders))
    return (
        f"{rate:,.0f} samples/s: {rate / pillow:.1f}x torchvision on Pillow's images, {rate / tensors:.1f}x on tensors."
    )


def main() -> None:
    parts = {part.__name__: part for part in (waiting, latency, threads, recipe)}
    for name, data in chosen(__doc__, parts):
        print(f"{name}: {parts[name](data)}", flush=True)


if __name__ == "__main__":
    main()
