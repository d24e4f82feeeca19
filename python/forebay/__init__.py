"""Forebay loads machine-learning data where it lies.

Importing it imports neither NumPy nor PyTorch; each is loaded when first needed.
"""

import atexit as _atexit
import importlib as _importlib
import warnings as _warnings
from types import ModuleType as _ModuleType

from . import _native, audio, signal, vision
from ._common._errors import (
    ForebayError,
    FormatError,
    LimitError,
    SampleError,
    ShapeError,
    UnavailableError,
    WorkerError,
)
from ._data._dataset import Dataset, Field
from ._data._mne import from_mne
from ._data._open import concat, from_arrays, mix, open
from ._loading._loader import DataLoader
from ._loading._padding import Pad
from ._writing._convert import convert
from ._writing._writer import Writer

__version__ = _native.VERSION
__all__ = [
    "DataLoader",
    "Dataset",
    "Field",
    "ForebayError",
    "FormatError",
    "LimitError",
    "Pad",
    "SampleError",
    "ShapeError",
    "UnavailableError",
    "WorkerError",
    "Writer",
    "audio",
    "concat",
    "convert",
    "from_arrays",
    "from_mne",
    "mix",
    "open",
    "signal",
    "vision",
]


def __getattr__(name: str) -> _ModuleType:
    if name in ("bench", "cohort"):
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_atexit.register(_native.stop_callables)
if _native.IS_DEBUG_BUILD:
    _warnings.warn("This is a debug build of Forebay, which is much slower.", RuntimeWarning, stacklevel=2)
