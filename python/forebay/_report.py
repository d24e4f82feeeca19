"""Tables, sizes and progress bars for people."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def size(count: float) -> str:
    """Bytes, as in "1.5 GB"."""
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1000**power:
            return f"{count / 1000**power:.1f} {unit}"
    return f"{count:.0f} bytes"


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
