"""From recordings to biomarkers to group statistics, without copying the data."""

from ._cohort import Cohort, open
from ._compute import compute
from ._result import Result

__all__ = ["Cohort", "Result", "compute", "open"]
