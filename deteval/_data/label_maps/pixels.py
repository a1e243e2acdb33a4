"""Hold label maps as runs of equal values, and count their pixels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data.label_maps import _runs
from deteval._utils.arrays import IndexArray, OffsetArray, as_array, offsets_of
from deteval._utils.errors import InputError

if TYPE_CHECKING:
    from deteval._data.shapes.masks import Masks


class LabelMap(NamedTuple):
    """An image's labels, row after row, as runs. Neighbouring runs may have the same value."""

    shape: tuple[int, ...]  # height and width
    ends: OffsetArray  # the number of pixels up to the end of each run
    values: IndexArray

    @classmethod
    def of(cls, image: NDArray[Any], name: str) -> LabelMap:
        """Convert whole numbers of shape (height, width)."""
        return cls(image.shape, *runs_of(image, name))

    def with_values(self, values: NDArray[Any]) -> LabelMap:
        return LabelMap(self.shape, self.ends, values.astype(np.int32, copy=False))

    def to_array(self) -> IndexArray:
        return np.repeat(self.values, np.diff(self.ends, prepend=0)).reshape(self.shape)


def runs_of(image: NDArray[Any], name: str) -> tuple[OffsetArray, IndexArray]:
    """Return the end and the value of each run of whole numbers. A pixel may have channels."""
    height, width, *channels = image.shape
    pixels = np.ascontiguousarray(image).reshape(height * width, *channels)
    packed = _runs.array_runs(pixels.ravel().view(np.uint8), pixels[:1].nbytes or 1)
    ends = np.frombuffer(packed, np.int64)
    values = pixels[ends - 1]
    labels = values.astype(np.int32)  # they may be negative, as PyTorch's ignore value is
    if values.itemsize >= 4 and (labels != values).any():
        raise InputError(f"{name} has a number that does not fit 32 bits.", "bad-image")
    return ends, labels


def count_pairs(
    truth: LabelMap, predicted: LabelMap, names: tuple[str, str]
) -> dict[tuple[int, int], int]:
    """Count the pixels of each pair of labels that occurs, in ascending order of the pairs."""
    if truth.shape != predicted.shape:
        true_size, predicted_size = (
            " by ".join(map(str, labels.shape[::-1])) for labels in (truth, predicted)
        )
        raise InputError(
            f"{names[0]} is {true_size} pixels, but {names[1]} is {predicted_size}. Resize the "
            "prediction to its ground truth, with the nearest neighbour.",
            "size-mismatch",
        )
    return _runs.count_pairs(truth.ends, truth.values, predicted.ends, predicted.values)


def masks_of(labels: LabelMap, selected: list[int]) -> Masks:
    """Return the mask of each selected label, transposed, which changes no area or boundary."""
    from deteval._data.shapes.masks import Masks

    is_last = np.r_[labels.values[1:] != labels.values[:-1], True]
    edges, values, runs = np.r_[0, labels.ends[is_last]], labels.values[is_last], []
    for value in selected:
        rows = np.flatnonzero(values == value)
        bounds = np.column_stack([edges[rows], edges[rows + 1]]).ravel()
        runs.append(np.diff(bounds, prepend=0, append=edges[-1]))
    sizes = np.tile(labels.shape[::-1], (len(runs), 1))
    return Masks.from_runs(np.concatenate(runs), offsets_of(np.array(list(map(len, runs)))), sizes)


def as_labels(image: Any, name: str) -> NDArray[Any]:
    """Convert a user's array or tensor to whole numbers."""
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
    return values
