"""Puts the joined images in order: each is a frame of a sequence."""

from __future__ import annotations

import re
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import GroundTruth, Images
from deteval._utils.arrays import BoolArray, IndexArray, offsets_of
from deteval._utils.errors import InputError, short_repr
from deteval.tracking._files import Batch

_UNNAMED = "video"
_NUMBERED = re.compile(r"(.*?)[ _./-]*([0-9]{1,18})(\.[A-Za-z]\w*)?")


class Sequences(NamedTuple):
    names: tuple[str, ...]
    # For each image:
    sequence: IndexArray  # an index into `names`
    position: IndexArray  # among the frames of its sequence
    frame: NDArray[np.int64]
    # For each sequence:
    frames: list[NDArray[np.int64]]  # their numbers, in order
    first: NDArray[np.int64]  # the range of frames of the ground truth; empty if it has none
    last: NDArray[np.int64]
    lengths: list[int]
    has_stated_range: bool  # if not, the video may go on after its last object

    @classmethod
    def of(cls, truth: GroundTruth, labelled: Images, batch: Batch) -> Self:
        """Sort the joined images. `labelled` are the ground truth's before the join."""
        images, start = truth.images, truth.metadata.first_frame
        stated, frame = stated_places(images)
        names, index = _encode_names([batch.name] * len(images) if batch.name else stated)
        names = names or (batch.name or _UNNAMED,)
        order = np.lexsort((frame, index))
        if (is_repeat := (np.diff(index[order]) == 0) & (np.diff(frame[order]) == 0)).any():
            one, other = order[is_repeat.argmax() :][:2].tolist()
            raise InputError(
                f"The images {short_repr(images.names[one])} and {short_repr(images.names[other])} "
                f"are both frame {frame[one]} of {short_repr(names[index[one]])}. Give each image "
                "its own `sequence` and `frame`, and both inputs the same images.",
                "duplicate-image",
            )
        starts = offsets_of(np.bincount(index, minlength=len(names)))
        position = np.empty(len(images), np.int32)
        position[order] = np.arange(len(images)) - starts[index[order]]
        is_labelled: BoolArray = labelled.positions(images.ids) >= 0
        is_labelled |= not is_labelled.any() and bool(len(labelled))  # the join has renamed them
        first, last = np.full(len(names), np.iinfo(np.int64).max - 1), np.full(len(names), -1)
        np.minimum.at(first, index[is_labelled], frame[is_labelled])
        np.maximum.at(last, index[is_labelled], frame[is_labelled])
        frames = np.split(frame[order], starts[1:-1])
        lengths = list(map(len, frames))
        has_range = any(path.endswith("seqinfo.ini") for path in truth.metadata.paths)
        if start is not None:  # frames without any box are not among the images
            first = np.minimum(first, start)
            last = last if batch.length is None else np.maximum(last, batch.length - 1)
            has_range |= batch.length is not None
            ends = last if has_range else np.maximum(last, [one.max(initial=0) for one in frames])
            lengths = (ends - first + 1).tolist()
        return cls(names, index, position, frame, frames, first, last, lengths, has_range)

    def is_outside(self) -> BoolArray:
        """Flag the images before the first or after the last frame of the ground truth."""
        return (self.frame < self.first[self.sequence]) | (self.frame > self.last[self.sequence])

    def neighbours(self, step: int) -> IndexArray:
        """Return for each image that of the next (1) or the previous (-1) frame, or -1."""
        order = np.lexsort((self.frame, self.sequence))[::step]
        follows = (np.diff(self.sequence[order]) == 0) & (np.diff(self.frame[order]) == step)
        neighbour = np.full(len(order), -1, np.int32)
        neighbour[order[:-1][follows]] = order[1:][follows]
        return neighbour


def _encode_names(names: list[str]) -> tuple[tuple[str, ...], IndexArray]:
    distinct = {name: at for at, name in enumerate(sorted(set(names)))}
    return tuple(distinct), np.fromiter(map(distinct.__getitem__, names), np.int32, len(names))


def stated_places(images: Images) -> tuple[list[str], NDArray[np.int64]]:
    """Return each image's sequence and frame. Where no field says, its name does: clip_012.jpg."""
    names, frame = list(images.sequence), images.frame.copy()
    for at in np.flatnonzero(frame < 0).tolist():
        if not (parts := _NUMBERED.fullmatch(images.names[at])):
            raise InputError(
                f"Nothing says which frame the image {short_repr(images.names[at])} is. Give each "
                "image a `frame` and, for several videos, a `sequence`, or end its name with the "
                "frame's number.",
                "missing-field",
            )
        names[at], frame[at] = names[at] or parts[1], int(parts[2])
    return [name or _UNNAMED for name in names], frame
