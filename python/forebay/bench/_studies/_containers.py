"""Each format through its usual Python library: writing cells of bytes, and reading a batch of them."""

from __future__ import annotations

import io
import itertools
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BATCH_SIZE = 16
Read = Callable[[Sequence[int]], list[Any]]


class Cells:
    """The name and the content of each of some files."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        return ((path.name, path.read_bytes()) for path in self._paths)


class Container(NamedTuple):
    """`write` gets the shape of the images, if they are raw and all have one."""

    extension: str
    needs: tuple[str, ...]
    write: Callable[[Path, Cells, tuple[int, ...] | None], None]
    open: Callable[[Path], Read]


def _write_files(path: Path, cells: Cells, _: object) -> None:
    path.mkdir()
    for name, cell in cells:
        (path / name).write_bytes(cell)


def _open_files(path: Path) -> Read:
    paths = sorted(path.iterdir())
    return lambda indices: [paths[index].read_bytes() for index in indices]


def _write_zip(method: int, path: Path, cells: Cells, _: object) -> None:
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, cell in cells:
            archive.writestr(name, cell)


def _open_zip(path: Path) -> Read:
    members = (archive := zipfile.ZipFile(path)).infolist()
    return lambda indices: [archive.read(members[index]) for index in indices]


def _write_tar(path: Path, cells: Cells, _: object) -> None:
    with tarfile.open(path, "w") as archive:
        for name, cell in cells:
            (member := tarfile.TarInfo(name)).size = len(cell)
            archive.addfile(member, io.BytesIO(cell))


def _open_tar(path: Path) -> Read:
    members = (archive := tarfile.TarFile(path)).getmembers()
    return lambda indices: [(archive.extractfile(members[index]) or io.BytesIO()).read() for index in indices]


def _write_hdf5(path: Path, cells: Cells, shape: tuple[int, ...] | None) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        rows = file.create_dataset(
            "image", (len(cells), *(shape or ())), np.uint8 if shape else h5py.vlen_dtype(np.uint8)
        )
        for index, (_, cell) in enumerate(cells):
            rows[index] = np.load(io.BytesIO(cell)) if shape else np.frombuffer(cell, np.uint8)


def _open_hdf5(path: Path) -> Read:
    import h5py

    rows = h5py.File(path)["image"]
    return lambda indices: [rows[index] for index in indices]


def _write_lmdb(path: Path, cells: Cells, _: object) -> None:
    import lmdb

    with lmdb.open(str(path), map_size=1 << 42) as database:
        for group in _groups(enumerate(cells), 256):
            with database.begin(write=True) as transaction:
                for index, (_, cell) in group:
                    transaction.put(b"%09d" % index, cell, append=True)


def _open_lmdb(path: Path) -> Read:
    import lmdb

    transaction = lmdb.open(str(path), readonly=True, lock=False).begin()
    return lambda indices: [transaction.get(b"%09d" % index) for index in indices]


def _groups(items: Iterable[Any], size: int) -> Iterable[list[Any]]:
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, size)), [])


def _write_parquet(path: Path, cells: Cells, _: object) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    with parquet.ParquetWriter(
        path, pa.schema({"image": pa.binary()}), compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        for group in _groups(cells, BATCH_SIZE):
            writer.write_table(pa.table({"image": [cell for _, cell in group]}))


def _open_parquet(path: Path) -> Read:
    """A batch is a row group."""
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    return lambda indices: list(file.read_row_group(indices[0] // BATCH_SIZE, use_threads=False)["image"].to_pylist())


def _write_tfrecord(path: Path, cells: Cells, _: object) -> None:
    from tfrecord import TFRecordWriter

    writer = TFRecordWriter(str(path))
    for _, cell in cells:
        writer.write({"image": (cell, "byte")})
    writer.close()


def _open_tfrecord(path: Path) -> Read:
    """The library reads in order only, so this finds the records, and lets it parse them."""
    from tfrecord import example_pb2

    file, places = path.open("rb"), []
    while head := file.read(12):
        places.append((file.tell(), size := int.from_bytes(head[:8], "little")))
        file.seek(size + 4, 1)

    def cell(index: int) -> Any:
        file.seek(places[index][0])
        return example_pb2.Example.FromString(file.read(places[index][1])).features.feature["image"].bytes_list.value[0]

    return lambda indices: list(map(cell, indices))


CONTAINERS = {
    "files": Container("", (), _write_files, _open_files),
    "zip": Container(".zip", (), partial(_write_zip, zipfile.ZIP_STORED), _open_zip),
    "zip, deflated": Container(".zip", (), partial(_write_zip, zipfile.ZIP_DEFLATED), _open_zip),
    "tar": Container(".tar", (), _write_tar, _open_tar),
    "hdf5": Container(".h5", ("h5py",), _write_hdf5, _open_hdf5),
    "lmdb": Container(".lmdb", ("lmdb",), _write_lmdb, _open_lmdb),
    "parquet": Container(".parquet", ("pyarrow.parquet",), _write_parquet, _open_parquet),
    "tfrecord": Container(".tfrecord", ("tfrecord",), _write_tfrecord, _open_tfrecord),
}
