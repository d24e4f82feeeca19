"""What the engine needs to know of NumPy's and PyTorch's types. Importing this module imports NumPy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UsageError


def is_extension(name: str) -> bool:
    """Whether a type comes from ml_dtypes."""
    return name.startswith(("bfloat", "float8"))


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The type of that name."""
    if is_extension(name):
        import ml_dtypes

        extension: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(extension)
    return np.dtype(name)


def dtype_name(dtype: Any) -> str:
    """The name of a type that is given as NumPy or PyTorch would take it."""
    name = str(dtype).removeprefix("torch.")
    try:
        found = numpy_dtype(name) if is_extension(name) or name != str(dtype) else np.dtype(dtype)
    except (TypeError, AttributeError):
        raise UsageError(f'dtype={dtype!r} is not a type. Use a name such as "float16".') from None
    return found.name if found.isnative else found.str


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(value: Any) -> NDArray[Any]:
    """`value` as a NumPy array, sharing its memory where possible."""
    # Looking for np.ma would import it, which takes long.
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise UsageError("a masked array would lose its mask. Pass array.filled(value), or the mask as a field.")
    if not _is_tensor(value):
        return np.asarray(value)
    tensor, name = value.detach().cpu().resolve_conj().resolve_neg(), str(value.dtype).removeprefix("torch.")
    if is_extension(name):
        bits = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
        return np.asarray(tensor.view(bits).numpy().view(numpy_dtype(name)))
    return np.asarray(tensor.numpy())


def plain(value: object) -> NDArray[Any] | None:
    """An array, NumPy scalar or tensor in C order and the machine's byte order; `None` for anything else."""
    if not isinstance(value, np.ndarray | np.generic) and not _is_tensor(value):
        return None
    array = as_array(value)
    return np.asarray(array, dtype=array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


def indices(values: Any, length: int) -> NDArray[np.int64]:
    """Integers, or a truth value for each of `length` samples, as indices of their own."""
    array = as_array(values if hasattr(values, "__getitem__") else list(values))
    if array.dtype == np.bool_ and array.shape == (length,):
        return np.flatnonzero(array).astype(np.int64)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise IndexError(f"indices must be a list of integers, or {length} truth values.")
    if array.size and array.max() >= length:
        raise IndexError(f"index {array.max()} is out of range for {length} samples.")
    return array.astype(np.int64)


def objects(values: list[Any]) -> NDArray[np.object_]:
    """An array with one axis, whatever the values are."""
    return np.fromiter(values, dtype=object, count=len(values))


def weights(values: Any) -> NDArray[np.float64]:
    """One float for each sample."""
    array = as_array(values).astype(np.float64)
    if array.ndim != 1:
        raise UsageError(f"weights has the shape {array.shape}. Give one number for each sample.")
    return array
