"""Array types, and the one conversion from what users pass to NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING_BITS

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.int32]
OffsetArray = NDArray[np.int64]  # group g owns the items offsets[g]:offsets[g + 1]


def is_missing(values: FloatArray) -> BoolArray:
    return np.asarray(values).view(np.uint64) == MISSING_BITS


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def as_array(values: Any, name: str) -> NDArray[Any]:
    """An array from an array, a list or a tensor on any device. It may share their memory."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(tensor, name) for tensor in values]
    elif hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    try:
        array = np.asarray(values)
        nested = array.dtype == object and array.size and np.ndim(array.flat[0]) > 0
        return np.asarray(array.tolist()) if nested else array  # a frame's column of lists
    except ValueError as error:
        raise InputError(
            f"{name} must have rows of equal length: got {short_repr(values)}."
        ) from error


def as_floats(values: Any, name: str) -> FloatArray:
    array = as_array(values, name)
    try:
        if array.dtype.kind == "c":
            raise TypeError("complex values")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: got {short_repr(values)}.") from error


def as_booleans(values: Any, name: str) -> BoolArray:
    """Values that must be exactly true or false, unlike the flags of an annotation."""
    array = as_array(values, name)
    if array.dtype == np.bool_:
        return array
    numbers = as_floats(array, name)
    odd = (numbers != 0) & (numbers != 1)
    if odd.any():
        raise InputError(f"{name} must be true or false (1 or 0): got {numbers[odd][0]}.")
    return numbers == 1


def check_column(column: NDArray[Any], name: str, length: int) -> None:
    if column.shape != (length,):
        raise InputError(
            f"{name} must have shape ({length},), one value per row: got {column.shape}."
        )


def has_form(array: NDArray[Any], dtype: type, *shape: int) -> bool:
    """Whether an array has this type and shape, in which -1 stands for any length."""
    fits = array.ndim == len(shape) and all(
        n in (-1, m) for n, m in zip(shape, array.shape, strict=True)
    )
    return fits and array.dtype == dtype


def offsets_of(counts: NDArray[Any]) -> OffsetArray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def take_ragged(offsets: OffsetArray, groups: NDArray[Any]) -> tuple[OffsetArray, OffsetArray]:
    """The item indices of the given groups, and the offsets of the groups among them."""
    starts = offsets[:-1][groups]
    counts = offsets[1:][groups] - starts
    taken = offsets_of(counts)
    return np.repeat(starts - taken[:-1], counts) + np.arange(taken[-1]), taken


def json_number(value: float) -> float | None:
    """JSON has no NaN or infinity: both are written as null."""
    return float(value) if math.isfinite(value) else None
