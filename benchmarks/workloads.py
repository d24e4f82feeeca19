"""The data that `loading.py` measures on, and the loaders that it compares."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import forebay as fb
import numpy as np
from forebay import vision as V
from measuring import Epoch
from numpy.typing import NDArray

LATENT = (4, 32, 32)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORES = len(os.sched_getaffinity(0))


class Workload(NamedTuple):
    write: Callable[[Path], None]
    loaders: dict[str, Callable[[Path], Epoch]]


def write_latents(count: int, rows: int, folder: Path) -> None:
    for i in range(count):
        np.save(folder / f"{i:05}.npy", np.random.default_rng(i).random((rows, *LATENT), np.float32).astype("f2"))


def write_rows(folder: Path) -> None:
    np.save(folder / "x.npy", np.random.default_rng(0).integers(0, 256, (50_000, 32, 32, 3), np.uint8))


def write_images(count: int, size: tuple[int, int], suffix: str, folder: Path) -> None:
    """Noise at several scales, which compresses about as photos do."""
    from PIL import Image

    rng = np.random.default_rng(0)
    for i in range(count):
        pixels = np.full((*size, 3), 128, np.float32)
        for cell, strength in ((64, 90), (8, 30), (2, 8)):
            coarse = Image.fromarray(rng.integers(0, 256, (size[0] // cell + 2, size[1] // cell + 2, 3), np.uint8))
            pixels += (np.asarray(coarse.resize(size[::-1], Image.Resampling.BILINEAR)) / 128 - 1) * strength
        (folder / str(i % 10)).mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / str(i % 10) / f"{i}{suffix}", quality=90)


def ours(batch_size: int, *steps: Any, name: str = "") -> Callable[[Path], Epoch]:
    def make(folder: Path) -> Epoch:
        ds = fb.open(folder / name, classes=False).map(*steps)
        loader = fb.DataLoader(ds.tuples(), batch_size, shuffle=True)
        return lambda: (batch for (batch,) in loader)

    return make


def files(folder: Path) -> list[str]:
    return sorted(str(path) for path in folder.rglob("*.*"))


def shuffled(length: int, batch_size: int) -> Iterator[NDArray[np.int64]]:
    order = np.random.permutation(length)
    return (np.sort(order[start : start + batch_size]) for start in range(0, length, batch_size))


def pytorch(batch_size: int, load: Callable[[str], Any]) -> Callable[[Path], Epoch]:
    """The usual: a dataset class, and a worker process on each core."""

    def make(folder: Path) -> Epoch:
        from torch.utils.data import DataLoader, Dataset

        paths = files(folder)

        class Files(Dataset[Any]):
            def __len__(self) -> int:
                return len(paths)

            def __getitem__(self, index: int) -> Any:
                return load(paths[index])

        loader = DataLoader(
            Files(), batch_size, True, num_workers=CORES, persistent_workers=True, multiprocessing_context="fork"
        )
        return lambda: (batch.numpy() for batch in loader)

    return make


def torchvision(batch_size: int, recipe: str) -> Callable[[Path], Epoch]:
    def make(folder: Path) -> Epoch:
        import torch
        from torchvision.io import decode_image
        from torchvision.transforms import v2

        floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
        steps = {
            "none": [v2.Identity()],
            "crop": [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()],
            "crop-float": [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *floats],
            "float": [v2.Resize((360, 800)), *floats],
        }
        transform = v2.Compose(steps[recipe])
        return pytorch(batch_size, lambda path: transform(decode_image(path, mode="RGB")))(folder)

    return make


def system_calls(folder: Path) -> Epoch:
    """Straight into the batch, trusting that every file has the same header."""
    paths = files(folder)

    def read(indices: NDArray[np.int64]) -> NDArray[Any]:
        batch = np.empty((len(indices), 1, *LATENT), np.float16)
        for row, index in zip(batch, indices.tolist(), strict=True):
            descriptor = os.open(paths[index], os.O_RDONLY)
            os.preadv(descriptor, [row.data], 128)
            os.close(descriptor)
        return batch

    return lambda: map(read, shuffled(len(paths), 192))


def numpy_load(folder: Path) -> Epoch:
    return lambda: (np.load(path)[None] for path in np.random.permutation(files(folder)))


def memmap(folder: Path) -> Epoch:
    rows = np.asarray(np.load(folder / "x.npy", mmap_mode="r"))
    return lambda: (rows[indices] for indices in shuffled(len(rows), 256))


WORKLOADS = {
    "latents": Workload(
        partial(write_latents, 20_000, 1),
        {"forebay": ours(192), "system calls": system_calls, "DataLoader, np.load": pytorch(192, np.load)},
    ),
    "large-latents": Workload(partial(write_latents, 8, 10_000), {"forebay": ours(1), "np.load": numpy_load}),
    "rows": Workload(write_rows, {"forebay": ours(256, name="x.npy"), "NumPy memmap": memmap}),
    "png": Workload(
        partial(write_images, 20_000, (32, 32), ".png"),
        {"forebay": ours(256), "DataLoader, torchvision": torchvision(256, "none")},
    ),
    "jpeg-crop": Workload(
        partial(write_images, 1000, (375, 500), ".jpg"),
        {
            "forebay": ours(64, V.RandomResizedCrop(224), V.RandomHorizontalFlip()),
            "DataLoader, torchvision": torchvision(64, "crop"),
        },
    ),
    "jpeg-crop-float": Workload(
        partial(write_images, 1024, (375, 500), ".jpg"),
        {
            "forebay": ours(
                64, V.RandomResizedCrop(224), V.RandomHorizontalFlip(), V.ToTensor(), V.Normalize(MEAN, STD)
            ),
            "DataLoader, torchvision": torchvision(64, "crop-float"),
        },
    ),
    "jpeg-float": Workload(
        partial(write_images, 256, (720, 1280), ".jpg"),
        {
            "forebay": ours(32, V.Resize((360, 800)), V.ToTensor(), V.Normalize(MEAN, STD)),
            "DataLoader, torchvision": torchvision(32, "float"),
        },
    ),
}
