"""Count the pixels of two label maps, by way of their runs of equal values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes.masks import Masks
from deteval._utils.arrays import OffsetArray, as_array, offsets_of
from deteval._utils.errors import InputError

_OFFSET = 1 << 31  # labels may be negative, as PyTorch's ignore value is


class PairCounts(NamedTuple):
    """How many pixels have each pair of values. Only pairs that occur are listed."""

    truth: OffsetArray
    predicted: OffsetArray
    pixels: OffsetArray


def count_pairs(truth: NDArray[Any], predicted: NDArray[Any], bits: int = -1) -> PairCounts:
    """Count the pixels of each pair of labels in two maps of the same shape.

    The labels must fit 32 bits. Only the bits that are set in `bits` are compared.
    """
    flat_truth, flat_predicted = truth.ravel(), predicted.ravel()
    is_start = np.ones(len(flat_truth), bool)
    np.not_equal(flat_truth[1:], flat_truth[:-1], out=is_start[1:])
    is_start[1:] |= flat_predicted[1:] != flat_predicted[:-1]
    starts = np.flatnonzero(is_start)
    first, second = (
        values[starts].astype(np.int64) & bits for values in (flat_truth, flat_predicted)
    )
    keys = first << 32 | second + _OFFSET
    order = np.argsort(keys)
    keys, lengths = keys[order], np.diff(starts, append=len(flat_truth))[order]
    heads = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
    pixels = np.add.reduceat(lengths, heads) if len(heads) else lengths
    return PairCounts(keys[heads] >> 32, (keys[heads] & 0xFFFFFFFF) - _OFFSET, pixels)


def masks_of(labels: NDArray[Any], selected: list[int], bits: int = -1) -> Masks:
    """Return the mask of each selected label, transposed, which changes no area or boundary."""
    flat = labels.ravel()
    edges = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1], True])
    values, runs = flat[edges[:-1]].astype(np.int64) & bits, []
    for value in selected:
        rows = np.flatnonzero(values == value)
        runs.append(np.diff(np.r_[0, np.c_[edges[rows], edges[rows + 1]].ravel(), len(flat)]))
    sizes = np.tile(labels.shape[::-1], (len(runs), 1))
    return Masks.from_runs(np.concatenate(runs), offsets_of(np.array(list(map(len, runs)))), sizes)


def as_labels(image: Any, name: str) -> NDArray[Any]:
    """Convert a user's array or tensor to whole numbers that fit 32 bits."""
    values = as_array(image, name)
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int32)
        values = whole if np.array_equal(whole, values) else values
    if values.dtype.kind not in "biu":
        raise InputError(
            f"{name} must hold whole numbers, one for each pixel: got {values.dtype} of shape "
            f"{values.shape}. If they are scores, take the argmax over the classes.",
            "bad-image",
        )
    if (
        values.itemsize >= 4
        and not -_OFFSET <= values.min(initial=0) <= values.max(initial=0) < _OFFSET
    ):
        raise InputError(f"{name} has a number that does not fit 32 bits.", "bad-image")
    return values


def require_same_size(truth: NDArray[Any], predicted: NDArray[Any], names: tuple[str, str]) -> None:
    if truth.shape != predicted.shape:
        true_size, predicted_size = (
            " by ".join(map(str, labels.shape[::-1])) for labels in (truth, predicted)
        )
        raise InputError(
            f"{names[0]} is {true_size} pixels, but {names[1]} is {predicted_size}. Resize the "
            "prediction to its ground truth, with the nearest neighbour.",
            "size-mismatch",
        )
