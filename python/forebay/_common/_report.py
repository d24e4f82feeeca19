"""Tables, sizes and progress bars for people."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def size(count: float) -> str:
    """Bytes, as in "1.5 GB"."""
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1000**power:
            return f"{count / 1000**power:.1f} {unit}"
    return f"{count:.0f} bytes"


def duration(seconds: float) -> str:
    """As in "3.5 min"."""
    scale, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{seconds / scale:.{1 if seconds >= 1 else 2}f} {unit}"


def printable(text: str, *, lines: bool = True) -> str:
    """Escapes what names from files could use to steer a terminal, and bytes that are not text."""
    return "".join(c if c.isprintable() or (lines and c == "\n") else ascii(c)[1:-1] for c in text)


def listed(items: Iterable[str], most: int = 5) -> str:
    """The first `most` items for a message, and the number of the others."""
    items = iter(items)
    shown, rest = ", ".join(itertools.islice(items, most)), sum(1 for _ in items)
    return f"{shown} and {rest} more" if rest else shown


def write_csv(path: str | os.PathLike[str], heads: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Writes a table for spreadsheets, which then find its encoding, and take no text for a formula."""
    import csv

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value if value == value else None
        return f"'{value}" if str(value).lstrip().startswith(tuple("=+-@")) or str(value)[:1] in ("\t", "\r") else value

    with open(os.path.expanduser(path), "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            map(cell, row) for row in itertools.chain([heads], rows)
        )


def table(rows: Sequence[Sequence[str]], *, right_from: int | None = None) -> str:
    """Rows as aligned columns. Those from `right_from` on are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def cell(column: int, text: str) -> str:
        return text.ljust(widths[column]) if right_from is None or column < right_from else text.rjust(widths[column])

    return "\n".join("  ".join(cell(column, text) for column, text in enumerate(row)).rstrip() for row in rows)


def progress(what: str, total: int, unit: str) -> tqdm[NoReturn]:
    """A bar on standard error, shown only on a terminal and only once the work has taken a moment."""
    from tqdm import tqdm

    return tqdm(desc=what, total=total, unit=f" {unit}", file=sys.stderr, disable=None, leave=False, delay=0.3)
