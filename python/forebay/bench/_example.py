"""A dataset to try Forebay on."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import _native
from .._common import _report


def write(folder: Path, count: int = 600, size: tuple[int, int] = (375, 500), classes: int = 4) -> Path:
    """Writes made-up photos into class folders."""

    def write_one(index: int) -> None:
        path = folder / f"class{index % classes}" / f"{index:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_native.example_jpeg(size, index % classes, index))

    with ThreadPoolExecutor(_native.cores()) as pool, _report.progress("generating", count, "images") as bar:
        for _ in pool.map(write_one, range(count)):
            bar.update()
    return folder
