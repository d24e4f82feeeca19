"""What a group of processes takes of the machine, from Linux's accounts."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple


class Memory(NamedTuple):
    """Bytes, with each page divided among the processes that share it.

    Attributes:
        private: The pages that no file stands behind: the heap, and shared memory.
        proportional: Those, and the pages of mapped files.
    """

    private: int
    proportional: int


def fields(path: str) -> dict[str, int]:
    """The lines "name: number" of a file under /proc, in bytes. Nothing, if its process is gone."""
    try:
        with open(path) as file:
            lines = [line.split() for line in file]
    except OSError:
        return {}
    numbered = (words for words in lines if len(words) > 1 and words[1].isdecimal())
    return {words[0].rstrip(":"): int(words[1]) * (1024 if words[-1] == "kB" else 1) for words in numbered}


def members(group: int) -> list[int]:
    """The processes of a process group."""
    found = []
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            found += [pid] * (os.getpgid(pid) == group)
    return found


def memory(pids: Iterable[int]) -> Memory:
    accounts = [fields(f"/proc/{pid}/smaps_rollup") for pid in pids]
    private = sum(own.get("Pss_Anon", own.get("Private_Dirty", 0)) + own.get("Pss_Shmem", 0) for own in accounts)
    return Memory(private, sum(own.get("Pss", 0) for own in accounts))


class Meter:
    """The processor time and the reads from storage of a process group, those of members that have ended included."""

    def __init__(self, group: int) -> None:
        self._group = group
        self._seconds: dict[int, float] = {}
        self._bytes: dict[int, int] = {}

    def read(self) -> tuple[float, int]:
        for pid in members(self._group):
            with contextlib.suppress(OSError):
                self._seconds[pid] = time.clock_gettime(~pid << 3 | 2)  # Linux's number for that process's clock
                self._bytes[pid] = fields(f"/proc/{pid}/io").get("read_bytes", self._bytes.get(pid, 0))
        return sum(self._seconds.values()), sum(self._bytes.values())
