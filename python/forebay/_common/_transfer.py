"""Objects and exceptions on their way between a loader and its worker processes."""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from ._errors import UsageError

# Set in a worker that was forked, whose classes are those of its parent, at the same addresses.
is_forked = False
loads = pickle.loads
_classes = WeakValueDictionary[tuple[int, str], type]()


def _class_at(address: int, name: str) -> type:
    waiting, seen = [object] * ((address, name) not in _classes), set[int]()
    while waiting:
        if id(own := waiting.pop()) not in seen:
            seen.add(id(own))
            _classes[id(own), own.__qualname__] = own
            waiting += type.__subclasses__(own)
    if (address, name) not in _classes:
        raise UsageError(f"the class {name} was made in a worker process. Define it outside the function.")
    return _classes[address, name]


def _tensor(array: Any, dtype: Any) -> Any:
    return sys.modules["torch"].from_numpy(array).view(dtype)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes what a notebook or a function defines. A tensor goes without the rest of its storage."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.Tensor:
            is_plain = value.is_cpu and value.layout == torch.strided and not (value.is_nested or value.is_quantized)
            if is_plain and not (value.requires_grad or value.is_complex() or vars(value)):
                return _tensor, (
                    value.resolve_neg().view(getattr(torch, f"int{8 * value.element_size()}")).numpy(),
                    value.dtype,
                )
        elif isinstance(value, type | FunctionType):
            main, name = sys.modules.get(value.__module__), value.__qualname__
            if is_forked and isinstance(value, type) and (value.__module__ == "__main__" or "<locals>" in name):
                return _class_at, (id(value), name)
            if getattr(main, name, None) is value and (is_forked or hasattr(main, "__file__")):
                return NotImplemented
        return super().reducer_override(value)


def dumps(value: Any, in_band: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    Pickler(file := io.BytesIO(), 5, buffer_callback=in_band).dump(value)
    return file.getvalue()


class WorkerTraceback(Exception):
    """Where an exception was raised in a worker process."""


def _remade(kind: type[BaseException], arguments: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error


class _Bare:
    """Unpickles to an exception whose `__init__` is not called, since that may want other arguments than it keeps."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return _remade, self._parts


def dump_error(error: BaseException) -> bytes:
    """In several forms, the most faithful first."""
    kind, forms = type(error), []
    has_own_init = isinstance(kind.__init__, FunctionType) and not isinstance(kind.__reduce__, FunctionType)
    for form in (_Bare(kind, error.args, vars(error)) if has_own_init else error, _Bare(kind, (str(error),), {})):
        with contextlib.suppress(Exception):
            forms.append(dumps(form))
    return pickle.dumps((forms, f"{kind.__name__}: {error}", "".join(traceback.format_exception(error))))


def load_error(dumped: bytes) -> BaseException:
    forms, message, trace = loads(dumped)
    error: BaseException = RuntimeError(message)
    for form in forms:
        with contextlib.suppress(Exception):
            error = loads(form)
            break
    error.__cause__ = WorkerTraceback(f"\n{trace}")
    return error
