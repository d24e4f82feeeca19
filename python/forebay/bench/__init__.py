"""Measuring how best to store and load a dataset on this machine."""

from ._bench import run
from ._document import Report

__all__ = ["Report", "run"]
