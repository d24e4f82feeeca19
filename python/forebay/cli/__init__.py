"""The `forebay` command. Its flags, exit statuses and JSON keys are public; this package is not."""

from __future__ import annotations

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from .._common._errors import ForebayError, UsageError
from .._common._report import printable
from . import _bench, _cache, _check, _convert, _index, _info, _show, _study
from ._common import Report, add_cutting_flags, add_open_flags

_COMMANDS = {
    "info": _info,
    "show": _show,
    "check": _check,
    "convert": _convert,
    "bench": _bench,
    "study": _study,
    "index": _index,
    "cache": _cache,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="forebay", description="Looks at, checks, converts and measures a dataset.")
    parser.add_argument("--version", action="version", version=f"forebay {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        if module is _study:
            command.add_argument("name", metavar="NAME", choices=_study.NAMES, help=", ".join(_study.NAMES))
        if module is not _cache:
            data = "a file, folder, glob or brace range, or a URL of one"
            command.add_argument("data", metavar="DATA", nargs="*" if module in (_bench, _study) else "+", help=data)
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        module.add_flags(command)
        if module not in (_cache, _index):
            add_open_flags(command, "--input-format" if module is _convert else "--format")
            add_cutting_flags(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. Returns 0 if all is well, 1 for bad data and 2 for wrong usage."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(printable(f"warning: {message}"), file=sys.stderr)
            report: Report = _COMMANDS[arguments.command].run(arguments)
        print(json.dumps(report.data, indent=2) if arguments.json else printable(report.text), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush, and fail, again
        return 141
    except (ForebayError, OSError) as error:
        if arguments.json:
            print(json.dumps({"error": str(error)}))
        print(printable(f"forebay: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return report.status
