"""Putting our own files into the page cache and out of it, and checking that it worked."""

from __future__ import annotations

import ctypes
import mmap
import os
from pathlib import Path

import numpy as np

from .._common._errors import ForebayError


def files(path: Path) -> list[Path]:
    return [own for own in path.rglob("*") if own.is_file()] if path.is_dir() else [path]


def disk(path: Path) -> dict[str, int]:
    """The room that a file or folder takes, in whole blocks."""
    own = files(path)
    return {
        "disk_bytes": sum(min(stat.st_blocks * 512, stat.st_size + 4095) or stat.st_size for stat in map(os.stat, own)),
        "files": len(own),
    }


def _resident(path: Path) -> tuple[int, int]:
    """The file's pages that are in memory, and all of them."""
    if not (size := path.stat().st_size):
        return 0, 0
    flags = np.zeros(-(-size // mmap.PAGESIZE), np.uint8)
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as mapping:
        address = np.frombuffer(mapping, np.uint8).ctypes.data
        failed = _libc.mincore(ctypes.c_void_p(address), ctypes.c_size_t(size), ctypes.c_void_p(flags.ctypes.data))
    return len(flags) if failed else int((flags & 1).sum()), len(flags)


_libc = ctypes.CDLL(None)


def resident_share(path: Path) -> float:
    """Of some of the files, if there are many."""
    own = files(path)
    counts = [_resident(file) for file in own[:: len(own) // 200 + 1]]
    return sum(resident for resident, _ in counts) / max(1, sum(pages for _, pages in counts))


def _drop(path: Path, *, sync: bool) -> None:
    for file in files(path):
        descriptor = os.open(file, os.O_RDONLY)
        try:
            if sync:
                os.fdatasync(descriptor)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)


def flush(path: Path) -> None:
    """Has the filesystem of `path` write out what it holds back, which would else be written during a measurement."""
    descriptor = os.open(path, os.O_RDONLY)
    _libc.syncfs(descriptor)
    os.close(descriptor)


def evict(path: Path) -> None:
    for sync in (False, True):
        _drop(path, sync=sync)
        if resident_share(path) < 0.02:
            return
    raise ForebayError("this filesystem keeps its files in memory, so it has no cold cache")


def read(path: Path) -> int:
    """Reads the files from start to end, and counts their bytes."""
    buffer, count = bytearray(1 << 20), 0
    for own in files(path):
        with own.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                count += size
    return count


def warm(path: Path) -> None:
    if resident_share(path) < 1:
        read(path)
