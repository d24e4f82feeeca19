"""What `Dataset.map` takes: native steps and callables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .. import _native
from ._errors import UsageError


class Step:
    """A native step. Its public attributes are the arguments that it was made with."""

    def _build(self) -> _native.Step:
        """The engine's step. Making it checks the arguments."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Call:
    """A user's callable, in the form that the engine calls."""

    def __init__(self, function: Callable[..., Any], *, whole_sample: bool) -> None:
        import inspect

        self._function, self._whole_sample = function, whole_sample
        try:
            self.takes_rng = "rng" in inspect.signature(function).parameters
        except (TypeError, ValueError):  # built-ins may have no signature
            self.takes_rng = False

    def __call__(self, value: Any, seed: tuple[int, int]) -> Any:
        try:
            if self.takes_rng:
                import numpy as np

                result = self._function(value, rng=np.random.Generator(np.random.PCG64(seed)))
            else:
                result = self._function(value)
        except StopIteration as stop:  # it would end the epoch in silence
            raise RuntimeError(f"{self._function!r} raised StopIteration") from stop
        if not self._whole_sample:
            return result
        if not isinstance(result, Mapping):
            raise UsageError(
                f"{self._function!r} returned {type(result).__name__}. Return the sample as a dict, "
                "or name the field that it works on with on=."
            )
        return dict(result)
