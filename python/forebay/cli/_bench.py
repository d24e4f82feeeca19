"""Measures the ways to load the data here; without DATA, on a generated example."""

from __future__ import annotations

import argparse
import contextlib
import json
import tempfile
from functools import partial
from pathlib import Path

from .. import _report
from ._common import Report, open_options, positive, prepared, source


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("the time must be positive")
    return float(text)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch-size", type=positive, help="default: 64, or fewer if samples are large")
    parser.add_argument("--seconds", type=_seconds, default=10.0, help="the time to measure for, in all (default: 10)")
    parser.add_argument("--out", metavar="DIR", type=Path, help="also write the report to DIR/bench.json")


def run(arguments: argparse.Namespace) -> Report:
    from ..bench import _compare, _example

    with contextlib.ExitStack() as cleanup:
        if arguments.data:
            data = source(arguments)
        else:
            data = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="forebay-example-"))
            _example.write(Path(data))
        prepare = partial(prepared, arguments=arguments)
        report = _compare.compare(data, open_options(arguments), prepare, arguments.batch_size, arguments.seconds)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / "bench.json").write_text(json.dumps(report, indent=2) + "\n")

    rows = [
        [
            row["loader"],
            row["mode"] or "",
            str(row["workers"]),
            f"{row['samples_per_second']:,.0f}",
            f"{row['spread']:.0%}",
            f"{row['bytes_per_second'] / 1e6:,.0f}",
            "" if row["open_seconds"] is None else f"{row['open_seconds']:.3f}",
        ]
        for row in report["rows"]
    ]
    header = ["loader", "mode", "workers", "samples/s", "spread", "MB/s", "open (s)"]
    title = (
        f"{'' if arguments.data else 'A generated example: '}{report['samples']:,} samples ({report['format']}, "
        f"{_report.size(report['bytes'])}), shuffled, in batches of {report['batch_size']}; cores: {report['cores']}."
    )
    parts = [title, _report.table([header, *rows], right_from=2), "\n".join(report["notes"]), report["verdict"]]
    return Report(report, "\n\n".join(parts))
