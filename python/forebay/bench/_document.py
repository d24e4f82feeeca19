"""`Report`: one set of findings as text, JSON, CSV and a page."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._common import _arguments, _report
from ._charts import Chart, svg, text

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 1180px; margin: auto; padding: 16px }
h1 { font-size: 24px } h2 { font-size: 18px; margin-top: 28px } p, li { max-width: 900px; overflow-wrap: anywhere }
#verdict { border-left: 4px solid #0072b2; background: #eef6fb; padding: 12px 16px }
pre { background: #f5f5f5; padding: 12px 16px; overflow-x: auto }
#plots { display: flex; flex-wrap: wrap; gap: 16px; align-items: flex-start }
svg { max-width: 100%; height: auto; border: 1px solid #e5e5e5 }
#rows { overflow-x: auto } table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 7px; text-align: left; border-bottom: 1px solid #e5e5e5 } td { white-space: nowrap }
th { vertical-align: bottom } .number { text-align: right } tbody tr:hover { background: #f5f5f5 }
"""


class Column(NamedTuple):
    """One of the table. Those that are no `is_brief` are left off the terminal."""

    head: str
    cell: Callable[[dict[str, Any]], str]
    is_number: bool = True
    is_brief: bool = True


def words(key: str, head: str = "") -> Column:
    return Column(head or key.replace("_", " "), lambda row: "" if row.get(key) is None else str(row[key]), False)


def number(head: str, key: str, form: str = ",.0f", scale: float = 1, *, is_brief: bool = True) -> Column:
    return Column(head, lambda row: "" if row.get(key) is None else format(row[key] * scale, form), True, is_brief)


RATE = [
    number("samples/s", "samples_per_second"),
    number("spread", "spread", ".0%"),
    number("MB/s", "bytes_per_second", scale=1e-6),
]
BATCH_TIME = [
    number("batch ms", "batch_seconds_mean", ",.1f", 1e3),
    number("± ms", "batch_seconds_deviation", ",.1f", 1e3, is_brief=False),
    number("p99 ms", "batch_seconds_p99", ",.1f", 1e3, is_brief=False),
    number("first ms", "first_batch_seconds", scale=1e3, is_brief=False),
]
USE = [
    number("mean private MB", "private_bytes_mean", scale=1e-6, is_brief=False),
    number("peak MB", "private_bytes_peak", scale=1e-6),
    number("mean PSS MB", "proportional_bytes_mean", scale=1e-6, is_brief=False),
    number("peak PSS MB", "proportional_bytes_peak", scale=1e-6, is_brief=False),
    number("cores", "cores_used", ".1f"),
]
DISK = [
    number("disk MB", "disk_bytes", ",.1f", 1e-6),
    number("files", "files", is_brief=False),
    number("write s", "write_seconds", ".2f", is_brief=False),
]


class Report:
    """What was measured. `print` shows it as the command does.

    Attributes:
        data: What `--json` prints.
    """

    __module__ = "forebay.bench"

    def __init__(
        self,
        name: str,
        intro: str,
        data: dict[str, Any],
        columns: Sequence[Column],
        charts: Sequence[Chart],
        leading: Sequence[int] | None = None,
    ) -> None:
        self._leading = leading
        self._name, self._intro, self.data = name, intro, data
        self._columns = [column for column in columns if any(map(column.cell, self.rows))]
        self._charts = [chart for chart in charts if any(chart.series.values())]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each way that was measured."""
        return list(self.data["rows"])

    @property
    def verdict(self) -> str:
        """The conclusion, in words."""
        return str(self.data["verdict"])

    def _notes(self) -> list[str]:
        absent = (f"Not run, since {own['reason']}: {_report.listed(own['rows'], 4)}." for own in self.data["not_run"])
        return [*self.data["notes"], *absent]

    def _code(self) -> str:
        return str(self.data.get("advice", {}).get("code", ""))

    def __repr__(self) -> str:
        columns = [column for column in self._columns if column.is_brief]
        rows = self.rows if self._leading is None else [self.rows[number] for number in self._leading]
        cells = [[column.head for column in columns], *([column.cell(row) for column in columns] for row in rows)]
        table = _report.table(cells, right_from=sum(not column.is_number for column in columns))
        notes = "\n".join(
            textwrap.fill(note, 118, subsequent_indent="  ", break_long_words=False) for note in self._notes()
        )
        intro, verdict = (textwrap.fill(own, 118, break_long_words=False) for own in (self._intro, self.verdict))
        table += f"\n{len(self.rows) - len(rows)} more rows are in the report that --out writes." * (
            len(rows) < len(self.rows)
        )
        return "\n\n".join(filter(None, [verdict, self._code(), intro, table, notes]))

    def _page(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            kinds = (' class="number"' * column.is_number for column in self._columns)
            marked = (f"<{tag}{kind}>{text(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
            return f"<tr>{''.join(marked)}</tr>"

        rows = "\n".join(line("td", [column.cell(row) for column in self._columns]) for row in self.rows)
        title = text(f"forebay {'' if self._name == 'bench' else 'study '}{self._name}")
        return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style>
<h1>{title}</h1><p id="verdict">{text(self.verdict)}</p>
{self._code() and f"<pre>{text(self._code())}</pre>"}<p id="intro">{text(self._intro)}</p>
<h2>Plots</h2><div id="plots">{"".join(map(svg, self._charts))}</div>
<h2>Rows</h2><div id="rows"><table><thead>{line("th", [column.head for column in self._columns])}</thead>
<tbody>{rows}</tbody></table></div>
<h2>Notes</h2><ul>{"".join(f"<li>{text(note)}</li>" for note in self._notes())}</ul></html>
"""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the report into `folder` as JSON, its rows as CSV, and one page with its plots."""
        stem = Path(_arguments.local(folder)) / self._name
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".json").write_text(json.dumps(self.data, indent=2) + "\n")
        stem.with_suffix(".html").write_text(self._page(), encoding="utf-8")
        keys = list(
            dict.fromkeys(key for row in self.rows for key, value in row.items() if not isinstance(value, list))
        )
        _report.write_csv(stem.with_suffix(".csv"), keys, ([row.get(key) for key in keys] for row in self.rows))
