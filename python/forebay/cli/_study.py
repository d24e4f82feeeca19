"""Reruns a published comparison, with Forebay beside its contenders; without DATA, on generated data."""

from __future__ import annotations

import argparse

from .._common import _arguments
from .._data import _open
from . import _measuring
from ._common import Report, open_options, prepared, source

NAMES = ("eager-lazy", "strategies", "formats", "latents", "cohort")


def add_flags(parser: argparse.ArgumentParser) -> None:
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--full", dest="size", action="store_const", const="full", help="the published sizes")
    sizes.add_argument(
        "--tiny", dest="size", action="store_const", const="tiny", help="just enough to see that it runs"
    )
    _measuring.add_flags(parser)


def run(arguments: argparse.Namespace) -> Report:
    from ..bench import _studies
    from ..bench._harness import Harness

    paths = list(map(_arguments.absolute, arguments.data))
    given = _studies.Data(
        paths, lambda **own: prepared(_open.open(source(arguments), **open_options(arguments) | own), arguments)
    )
    with _measuring.tidy(arguments), Harness(arguments.scratch, paths) as harness:
        report = _studies.run(arguments.name, harness, given if paths else None, arguments.size or "default")
    return _measuring.finish(report, arguments)
