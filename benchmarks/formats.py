"""Measures packed formats, and prints a table for each part.

    python benchmarks/formats.py [choice] [blocks] [index] [--data FOLDER]

choice: the same samples in every format that Forebay writes, under an exact shuffle.
blocks: compressed files larger than `memory` under shuffle="blocks", beside their own libraries reading in order.
index: opening a TAR of a million members.

Each run is a fresh process with a warm page cache, as in loading.py. The data takes 3.5 GB.
"""

from __future__ import annotations

import io
import os
import shutil
import statistics
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import forebay as fb
import numpy as np
from forebay import vision as V
from measuring import Epoch, chosen, in_fresh_process, in_turns, prepared, private_megabytes
from numpy.typing import NDArray
from workloads import write_images

# An extension and a compression.
PLAIN = [(extension, None) for extension in ("safetensors", "h5", "parquet", "lmdb", "tfrecord", "tar", "zip")]
COMPRESSED = [("h5", "gzip"), ("parquet", "zstd"), ("zip", "deflate")]
SMALL, ROWS, MEMORY = (32, 32, 3), 200_000, "128MB"


def ours(path: Path, batch_size: int, *steps: Any, opening: dict[str, Any] | None = None, **options: Any) -> Epoch:
    loader = fb.DataLoader(fb.open(path, **opening or {}).map(*steps), batch_size, **options)
    return partial(images, loader)


def images(batches: Iterable[dict[str, Any]]) -> Iterator[NDArray[Any]]:
    return (batch["image"] for batch in batches)


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def choice(data: Path) -> Iterator[str]:
    small = prepared(data / "png", partial(write_images, 20_000, SMALL[:2], ".png"))
    photos = prepared(data / "jpeg-crop", partial(write_images, 1000, (375, 500), ".jpg"))
    yield "| format | 32x32 raw: samples/s | MB | 32x32 PNG: samples/s | MB | JPEG, cropped to 224: samples/s | MB |"
    yield "|---" * 7 + "|"
    for extension, compression in PLAIN + COMPRESSED:
        cells = []
        for source, encode, batch_size in [(small, "raw", 256), (small, "keep", 256), (photos, "keep", 64)]:
            if compression and encode == "keep":
                cells += ["", ""]
                continue
            path = data / f"{source.name}-{encode}-{compression}.{extension}"
            fb.convert(source, path, encode=encode, compression=compression, overwrite=True)
            steps = [V.RandomResizedCrop(224)] * (source == photos)
            (run,) = in_turns([partial(ours, path, batch_size, *steps, shuffle=True)])
            cells += [f"{run.samples_per_second:,.0f}", f"{size(path) / 1e6:.0f}"]
        yield f"| {' '.join(filter(None, [extension, compression]))} | {' | '.join(cells)} |"


def write_compressed(folder: Path) -> None:
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq

    write_images(2000, SMALL[:2], ".png", folder)
    rng = np.random.default_rng(0)
    # Every row differs, and compresses about as a small photo does.
    rows = fb.open(folder).array("image")[rng.integers(0, 2000, ROWS)] // 8 * 8 + rng.integers(
        0, 8, (ROWS, 1, 1, 3), np.uint8
    )
    labels = np.arange(ROWS) % 10
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("image", data=rows, chunks=(256, *SMALL), compression="gzip")
        file["label"] = labels
    column = pa.FixedSizeBinaryArray.from_buffers(pa.binary(rows[0].size), ROWS, [None, pa.py_buffer(rows)])
    pq.write_table(pa.table({"image": column, "label": labels}), folder / "a.parquet", row_group_size=8192)


def h5py_in_order(path: Path) -> Epoch:
    import h5py

    file = h5py.File(path)
    image, label = file["image"], file["label"]
    return lambda: ((image[i : i + 256], label[i : i + 256])[0] for i in range(0, ROWS, 256))


def pyarrow_in_order(path: Path, *, by_group: bool) -> Epoch:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)

    def epoch() -> Iterator[NDArray[Any]]:
        groups = (batch for group in range(file.num_row_groups) for batch in file.read_row_group(group).to_batches())
        for batch in groups if by_group else file.iter_batches(256):
            yield np.frombuffer(batch["image"].buffers()[1], np.uint8)[: len(batch) * 3072].reshape(-1, *SMALL)

    return epoch


def blocks(data: Path) -> Iterator[str]:
    folder = prepared(data / "compressed", write_compressed)
    h5, parquet = folder / "a.h5", folder / "a.parquet"
    cases: list[tuple[str, Path, dict[str, Any], str, list[Callable[[], Epoch]]]] = [
        ("HDF5, gzip", h5, {}, "h5py", [partial(h5py_in_order, h5)]),
        (
            "Parquet, snappy",
            parquet,
            {"shape": {"image": SMALL}},
            "pyarrow",
            [partial(pyarrow_in_order, parquet, by_group=by_group) for by_group in (False, True)],
        ),
    ]
    yield f'| {ROWS * 3072 / 1e6:.0f} MB unpacked, `memory="{MEMORY}"` | file | samples/s | beside | private memory |'
    yield "|---" * 5 + "|"
    for name, path, opening, library, rivals in cases:
        run, *others = in_turns([partial(ours, path, 256, opening=opening, shuffle="blocks", memory=MEMORY), *rivals])
        ratio = run.samples_per_second / max(other.samples_per_second for other in others)
        figures = f"{size(path) / 1e6:.0f} MB | {run.samples_per_second:,.0f} | {ratio:.1f}x {library} in order"
        yield f"| {name} | {figures} | {run.private_megabytes:.0f} MB |"


def write_million(folder: Path) -> None:
    from PIL import Image

    image = io.BytesIO()
    Image.new("RGB", (8, 8)).save(image, "PNG")
    layouts = {
        "classes": ((f"train/n{i % 1000:08}/n{i % 1000:08}_{i}.png", image.getvalue()) for i in range(10**6)),
        "webdataset": ((f"{i // 2:09}.{('png', 'cls')[i % 2]}", (image.getvalue(), b"7")[i % 2]) for i in range(10**6)),
    }
    for layout, members in layouts.items():
        with (folder / f"{layout}.tar").open("wb") as file:
            for name, content in members:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                file.write(member.tobuf(tarfile.USTAR_FORMAT) + content.ljust(512, b"\0"))
            file.write(bytes(1024))


def open_once(path: Path) -> tuple[float, float, int]:
    """The seconds until the last sample is read, the growth of private memory, and the samples."""
    before, start = private_megabytes(), time.perf_counter()
    ds = fb.open(path)
    ds[-1]
    return time.perf_counter() - start, private_megabytes() - before, len(ds)


def index(data: Path) -> Iterator[str]:
    folder, cache = prepared(data / "million", write_million), Path(os.environ["FOREBAY_CACHE_DIR"])
    yield "| a TAR of a million members | first open | reopening | kept index | private memory |\n" + "|---" * 5 + "|"
    for layout in ("classes", "webdataset"):
        shutil.rmtree(cache, ignore_errors=True)
        (first, _, samples), *again = (in_fresh_process(open_once, folder / f"{layout}.tar") for _ in range(6))
        seconds, megabytes = (statistics.median(run[column] for run in again) for column in (0, 1))
        kept = f"{size(cache) / samples:.0f} bytes a sample"
        yield f"| {layout} | {first:.1f} s | {seconds:.3f} s | {kept} | {megabytes:.0f} MB |"


def main() -> None:
    parts = {part.__name__: part for part in (choice, blocks, index)}
    for name, data in chosen(__doc__, parts):
        print(*parts[name](data), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
