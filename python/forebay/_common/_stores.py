"""`storage_options=`, as the engine takes it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from . import _aws_profile
from ._errors import UsageError

Options = Mapping[str, Any]
Settings = list[tuple[str, str]]


def _flat(options: Options, lead: str) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{lead}{name}.")
        elif isinstance(value, str | os.PathLike):
            yield f"{lead}{name}", os.fspath(value)
        elif isinstance(value, int | float):
            yield f"{lead}{name}", str(value).lower()
        elif value is not None:
            raise UsageError(f"{name!r} in storage_options= is {type(value).__name__}. Pass text, a number or a flag.")


def settings(options: Options | None) -> Settings:
    """They mean the same in another process."""
    if not isinstance(options, Mapping | None):
        raise TypeError("storage_options= must be a dict.")
    return list(_flat(options or {}, ""))


def here(own: Settings) -> tuple[Settings, list[str]]:
    """With the command that reads an AWS profile on this machine, if there may be one."""
    is_named = "profile" in dict(own) or _aws_profile.named() is not None
    may_have_profile = is_named or any(map(os.path.exists, _aws_profile.files()))
    return own, [sys.executable, _aws_profile.__file__] * may_have_profile
