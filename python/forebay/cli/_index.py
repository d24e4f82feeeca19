"""Writes an index beside each TAR or TFRecord file, with which anyone opens it without a pass over it."""

from __future__ import annotations

import argparse

from .. import _native
from .._common import _arguments, _stores
from ._common import Report


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(arguments: argparse.Namespace) -> Report:
    shards = _native.index(list(map(_arguments.place, arguments.data)), _stores.here([]))
    return Report({"indexed": shards}, f"Wrote an index beside {len(shards):,} file{'s' * (len(shards) > 1)}.")
