"""The objects that a user's dataset, sampler or function can reach."""

from __future__ import annotations

import gc
import itertools
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# A long list or dict holds data, and is known by its first items.
_MOST_ITEMS = 256
_MOST_OBJECTS = 50_000
_LIBRARIES = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _is_users(function: object) -> bool:
    return isinstance(function, FunctionType) and not function.__code__.co_filename.startswith(_LIBRARIES)


def _held(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is FunctionType:
        names = _names(value.__code__) if _is_users(value) else ()
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, *map(value.__globals__.get, names)]
    if issubclass(kind, type):
        attributes = vars(value).values()
        return [*(attributes if any(map(_is_users, attributes)) else ()), *getattr(value, "__bases__", ())]
    if issubclass(kind, ModuleType | FrameType | CodeType | set | frozenset):
        return ()
    if kind in (dict, list, tuple):
        return itertools.islice(value.values() if kind is dict else value, _MOST_ITEMS)
    return gc.get_referents(value)[:_MOST_ITEMS]


def reachable(*roots: object) -> Iterator[Any]:
    """Attributes, items, closures, and the globals that the user's own code names: the nearest first."""
    seen, waiting = dict[int, object](), deque(roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(value := waiting.popleft()) not in seen and type(value) not in (str, int, float, bytes):
            seen[id(value)] = value
            yield value
            waiting.extend(_held(value))
