"""What `bench` and `study` share."""

from __future__ import annotations

import argparse
import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .._common import _arguments
from ._common import Report

if TYPE_CHECKING:
    from .. import bench


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scratch", metavar="DIR", action="append", default=[], help="a place for copies; repeat it to compare places"
    )
    parser.add_argument("--out", metavar="DIR", help="also write the report there as JSON, CSV and HTML")


@contextlib.contextmanager
def tidy(arguments: argparse.Namespace) -> Iterator[None]:
    """Fails early if the report cannot be written, and takes a scheduler's or a terminal's end for Ctrl-C."""
    if arguments.out:
        Path(_arguments.local(arguments.out)).mkdir(parents=True, exist_ok=True)
    ends = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    usual = [end for end in ends if signal.getsignal(end) == signal.SIG_DFL]
    try:
        for end in usual:
            signal.signal(end, signal.default_int_handler)
        yield
    finally:
        for end in usual:
            signal.signal(end, signal.SIG_DFL)


def finish(report: bench.Report, arguments: argparse.Namespace) -> Report:
    if arguments.out:
        report.save(arguments.out)
    return Report(report.data, str(report))
