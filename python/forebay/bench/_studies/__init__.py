"""Five published comparisons. Each module has its sizes, a table of contenders, and `run`."""

from __future__ import annotations

import importlib

from .._document import Report
from .._harness import Harness
from ._common import Data

__all__ = ["Data", "run"]


def run(name: str, harness: Harness, data: Data | None, size: str) -> Report:
    study = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    report: Report = study.run(harness, data, study.SIZES[size])
    report.data = {"study": name, "size": size, **report.data}
    return report
