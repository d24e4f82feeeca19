"""A user's dataset or loader, by its `module:name`."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from typing import Any

from .._common._errors import UsageError


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", text)) and not os.path.lexists(text)


class Named:
    """Unpickles to the object, which the other process imports for itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _make, (self._name,)

    def _imported(self) -> Any:
        module, _, name = self._name.partition(":")
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        try:
            return getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError) as error:
            raise UsageError(f"{self._name} cannot be imported: {error}. Run this in the module's folder.") from error

    def is_called(self) -> bool:
        """Whether it names a function or a class, which makes the object."""
        return inspect.isroutine(found := self._imported()) or inspect.isclass(found)

    def make(self) -> Any:
        if not self.is_called():
            return self._imported()
        try:
            inspect.signature(self._imported()).bind()
        except TypeError as error:
            raise UsageError(
                f"{self._name} cannot be called ({error}). Name a dataset, a loader or a function without arguments."
            ) from None
        return self._imported()()


def _make(name: str) -> Any:
    return Named(name).make()
