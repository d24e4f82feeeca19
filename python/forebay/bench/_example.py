"""A dataset to try Forebay on."""

from __future__ import annotations

import contextlib
import tempfile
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


def kept() -> Path:
    """The example in Forebay's cache folder, where the code that `bench` gives can find it afterwards."""
    folder = Path(_native.cache_folder() or tempfile.gettempdir()) / "example-photos"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as own:
            made = write(Path(own) / "photos")
            with contextlib.suppress(OSError):  # another run was quicker
                made.rename(folder)
    return folder
