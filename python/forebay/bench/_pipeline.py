"""A dataset as the calls that make it, so that it can be made again in other ways, and written down as code."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .. import _native, audio, signal, vision
from .._common._steps import Step
from .._data import _open
from .._data._dataset import Dataset

# A longer list of indices is left for the user to fill in.
_MOST_WRITTEN = 2000
_DEFAULTS = {
    "run": "process",
    "mode": "auto",
    "decode": True,
    "unit": "seconds",
    "start": 0,
    "start_offset": 0,
    "stop_offset": 0,
}
_CUTTERS = (Dataset._cut, Dataset.sequences, Dataset._token_sequences, Dataset._pack)
_CHOOSERS = (Dataset.take, Dataset.__getitem__, Dataset._where, Dataset._part)


class Link(NamedTuple):
    """A method of `Dataset`, and its arguments."""

    method: Callable[..., Dataset]
    arguments: tuple[Any, ...]

    @property
    def step(self) -> Any:
        return self.arguments[0] if self.method in (Dataset._map, Dataset._map_transform) else None

    @property
    def chooses(self) -> bool:
        """Whether it only picks samples."""
        return self.method in _CHOOSERS

    def imports(self) -> str | None:
        """The line that imports its function, if one can."""
        module, name = (getattr(self.step, own, "") for own in ("__module__", "__name__"))
        is_found = (
            self.step is not None and module != "__main__" and getattr(sys.modules.get(module), name, None) is self.step
        )
        return f"from {module} import {name}" if is_found else None

    def code(self) -> str:
        first: Any = self.arguments[0] if self.arguments else None
        if self.step is not None:
            step = _call_code(first)
            return f".map({step}{_keywords(dict(zip(('on', 'run'), self.arguments[1:], strict=False)), ', ')})"
        if self.method is Dataset.take and len(first) <= _MOST_WRITTEN:
            return f".take({first.tolist()})"
        if self.method is Dataset._cut:
            return _windows_code(first)
        if self.method is Dataset._with_kinds:
            return f".with_kinds(**{dict(first)!r})"
        if self.method is Dataset._views:
            views = {name: ", ".join(map(_call_code, steps)) for name, steps in first.items()}
            return f".views({', '.join(f'{name}=[{steps}]' for name, steps in views.items())})"
        if self.method is Dataset._token_sequences:
            return f".sequences({first}{_keywords({'on': self.arguments[1]}, ', ')})"
        if self.method is Dataset._pack:
            return f".pack({first}{_keywords({'on': self.arguments[1], 'pad': self.arguments[2] or None}, ', ')})"
        if self.method is Dataset._where:
            return f".where(**{dict(first)!r})"
        if self.method is Dataset._part:
            shares, by, stratify, seed = first.arguments
            keywords = _keywords({"by": by, "stratify": stratify, "seed": seed}, ", ")
            return f".split({shares!r}{keywords})[{self.arguments[1]}]"
        if self.method is Dataset.__getitem__:
            return f"[{first!r}]"
        if self.method is Dataset._cache:
            return ".cache()"
        return f".{self.method.__name__}({'indices' if self.chooses else ', '.join(map(repr, self.arguments))})"


CACHE = Link(Dataset._cache, (None, None, False, None))


def _keywords(given: dict[str, Any], lead: str = "") -> str:
    shown = [f"{name}={own!r}" for name, own in given.items() if own is not None and own != _DEFAULTS.get(name)]
    return lead + ", ".join(shown) if shown else ""


def _call_code(step: Any) -> str:
    """A step or a function, as an argument of `map`."""
    if isinstance(step, Step):
        return {vision.__name__: "V.", signal.__name__: "S.", audio.__name__: "A."}.get(
            type(step).__module__, ""
        ) + _step_code(step)
    name: str = getattr(step, "__name__", "transform")
    return name if name.isidentifier() else "function"


def _step_code(step: Step) -> str:
    """Without the arguments that have their default."""
    usual = {name: own.default for name, own in inspect.signature(type(step)).parameters.items()}

    def shown(value: Any) -> str:
        if isinstance(value, list | tuple):
            items = ", ".join(map(shown, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        value = value.tolist() if hasattr(value, "tolist") else value
        return f"V.{_step_code(value)}" if isinstance(value, Step) else repr(getattr(value, "value", value))

    given = (f"{name}={shown(own)}" for name, own in vars(step).items() if shown(own) != repr(usual.get(name)))
    return f"{type(step).__name__}({', '.join(given)})"


def _windows_code(given: dict[str, Any]) -> str:
    events, shown = given["events"], {name: given[name] for name in ("size", "stride", "start", "stop", "reject")}
    if given["epochs"]:
        own = {"events": events["labels"] and dict(events["labels"]), "reject": given["reject"]}
        named = given["epochs"] | {"skip_bad": given["skip_bad"]}
        return f".epochs({', '.join(f'{name}={value!r}' for name, value in named.items())}{_keywords(own, ', ')})"
    shown |= {"label_from": dict(given["label_from"]) or None, "background": given["background"] or None}
    shown |= {"unit": "samples" if given["in_samples"] else None, "skip_bad": given["skip_bad"] or None}
    if given["overlap_last"] != bool(events):
        shown["last"] = "drop" if events else "overlap"
    if events:
        shown |= {name: events[name] for name in ("start_offset", "stop_offset")}
        shown |= {
            "events": events["labels"] and dict(events["labels"]),
            "overlapping": "keep" * events["keep_overlapping"] or None,
        }
    return f".{'event_' * bool(events)}windows({_keywords(shown)})"


def apply(ds: Dataset, links: Iterable[Link]) -> Dataset:
    for method, arguments in links:
        ds = method(ds, *arguments)
    return ds


def is_on(link: Link, module: Any) -> bool:
    return bool(type(link.step).__module__ == module.__name__)


class Pipeline:
    """
    Attributes:
        links: The calls after the source. The user's caches are left out, and tuples are dicts.
        stored: How many of them say what the samples are, and are done once by converting.
        fixed: How many come before anything random, or anything that turns bytes into floats.
    """

    def __init__(self, ds: Dataset) -> None:
        chain, self.had_cache, self.layout = [], False, ds._layout
        while isinstance(parent := (recipe := ds._as_written or ds._recipe)[1][0], Dataset):
            method, (_, *arguments) = recipe
            link = Link(Dataset.select if method is Dataset.tuples else method, tuple(arguments))
            self.had_cache |= method is Dataset._cache
            chain += [(link, ds._native.is_random())] * (method is not Dataset._cache)
            ds = parent
        self._make, self._arguments = ds._recipe
        self._parts = [Pipeline(part) for part in self._arguments[0]] if self._make is _open.concat else []
        self._arguments = () if self._parts else self._arguments
        chain.reverse()
        floats = (vision.ToTensor, vision.Normalize)
        ends = (at for at, (link, is_random) in enumerate(chain) if is_random or isinstance(link.step, floats))
        end, links = next(ends, len(chain)), [link for link, _ in chain]
        # Choosing samples after those steps gives the same work as choosing them before.
        head = links[:end] + [link for link in links[end:] if link.chooses]
        for at in range(1, len(head)):
            # So does choosing them by position before any step, which then need not be stored.
            while at and head[at].method in (Dataset.take, Dataset.__getitem__) and head[at - 1].step is not None:
                head[at - 1], head[at], at = head[at], head[at - 1], at - 1
        self.links = head + [link for link in links[end:] if not link.chooses]
        is_stored = (link.chooses or link.method in _CUTTERS or is_on(link, signal) for link in head)
        self.fixed, self.stored = len(head), max((at + 1 for at, own in enumerate(is_stored) if own), default=0)
        # The random steps of joined datasets cannot be taken apart from them.
        self.is_random_at_source = ds._native.is_random()

    @property
    def sources(self) -> list[str]:
        own = self._arguments[0][0] if self.options else []
        return [*own, *(source for part in self._parts for source in part.sources)]

    @property
    def shown(self) -> list[str]:
        """The sources, without what is secret in a URL."""
        return list(map(_native.without_secrets, self.sources))

    @property
    def is_remote(self) -> bool:
        files = self.options.get("files") or ""
        return any(map(_native.is_url, [*self.sources, files])) or any(part.is_remote for part in self._parts)

    @property
    def options(self) -> dict[str, Any]:
        """The engine's arguments, if the source is one call of `open` on files."""
        return self._arguments[1] if self._make is _open._open and not isinstance(self._arguments[0], str) else {}

    @property
    def mode(self) -> str | None:
        return self.options.get("mode") or next((part.mode for part in self._parts if part.mode), None)

    def source(self, mode: str | None = None) -> Dataset:
        if self._parts:
            return _open.concat(apply(part.source(mode), part.links) for part in self._parts)
        return self.reopen(self.sources, mode) if self.options else self._make(*self._arguments)

    def reopen(self, sources: list[str], mode: str | None, **changes: Any) -> Dataset:
        """Other files, opened as the source was."""
        return _open._open((sources, self._arguments[0][1]), self.options | {"mode": mode or self.mode} | changes)

    def source_code(self, mode: str | None, folder: str | None = None) -> str:
        """The call that opens the source, or its copy in `folder`."""
        if self._parts:
            return f"fb.concat([{', '.join(own.source_code(mode) + code(own.links) for own in self._parts)}])"
        if not (given := self.options):
            return "source"
        paths = [os.path.join(folder, os.path.basename(own.rstrip("/"))) if folder else own for own in self.shown]
        shown = {
            name: given[name] for name in ("format", "root", "planes", "label", "label_separator", "classes", "files")
        }
        shown |= {"mode": mode, "rows": "names" if given["by_name"] else given["rows"], "match": given["matching"]}
        shown |= {name: dict(given[name]).get(None, dict(given[name]) or None) for name in ("dtype", "shape", "color")}
        shown["decode"] = "scaled" if given.get("scaled") else given["decode"]
        shown["fields"] = given["fields"] and dict(given["fields"])
        shown["labels"] = None if given["labels"] is True else given["labels"]
        shown |= {
            name: _native.without_secrets(own) for name in ("labels", "files") if isinstance(own := shown[name], str)
        }
        frame = ", labels=labels" * bool(given["frame"]) + ", storage_options=storage_options" * bool(given["storage"])
        return f"fb.open({paths if self._arguments[0][1] else paths[0]!r}{_keywords(shown, ', ')}{frame})"


def open_code(path: str, mode: str | None) -> str:
    return f"fb.open({path!r}{_keywords({'mode': mode}, ', ')})"


def code(links: Sequence[Link]) -> str:
    return "".join(link.code() for link in links)
