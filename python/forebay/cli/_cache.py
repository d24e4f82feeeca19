"""Shows or clears what has been fetched from object stores."""

from __future__ import annotations

import argparse

from .. import _native
from .._common import _report
from ._common import Report


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove all of it; jobs that are running fetch it again")


def run(arguments: argparse.Namespace) -> Report:
    folder, size, limit = _native.cache_contents(arguments.clear)
    rows = [["folder", folder], ["holds", _report.size(size)], ["limit", _report.size(limit)]]
    return Report({"folder": folder, "bytes": size, "limit": limit}, _report.table(rows))
