"""`Pad`: a way to collate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .._common import _arguments
from .._common._errors import UsageError


@dataclass(frozen=True)
class Pad:
    """In a loader's `collate`, as "pad" with choices. It too adds `<field>_length`.

    Attributes:
        value: What is added. The field's type must be able to hold it.
        multiple: The axes that vary grow to a multiple of this.
        side: Whether it is added at the end of an axis, or at its start.
    """

    value: float = 0
    multiple: int = 1
    side: Literal["right", "left"] = "right"

    def __post_init__(self) -> None:
        _arguments.count("multiple", self.multiple, 1)
        if self.side not in ("right", "left"):
            raise UsageError(f'side={self.side!r} is unknown. Use "right" or "left".')
        if self.value is None or (float(self.value) != self.value and isinstance(self.value, int | str)):
            raise UsageError(f"value must be a number that a float64 holds, not {self.value!r}.")
