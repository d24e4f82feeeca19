"""What a group of processes takes of the machine, from Linux's accounts."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

_COUNTING_SHARE = 0.03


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


class Gauge:
    """The memory of a server and a process group, often and at little cost.

    A full count walks every page table. It is made as often as fits in a small share of one core, and in between it is
    carried forward by how much each heap has grown.
    """

    def __init__(self, server: int, group: int, idle: Memory) -> None:
        self._server, self._group, self._counted, self._due = server, group, idle, time.monotonic() + 0.1
        self._heaps = {group: self._heap(server)}

    @staticmethod
    def _heap(pid: int) -> int:
        return fields(f"/proc/{pid}/status").get("RssAnon", 0)

    def read(self) -> Memory:
        heaps = {pid: self._heap(pid) for pid in members(self._group)}
        if time.monotonic() >= self._due:
            start = time.thread_time()
            self._counted, self._heaps = memory([self._server, *heaps]), heaps
            self._due = time.monotonic() + (time.thread_time() - start) / _COUNTING_SHARE
        grown = sum(heap - self._heaps.setdefault(pid, heap) for pid, heap in heaps.items() if heap)
        return Memory(*(counted + grown for counted in self._counted))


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
