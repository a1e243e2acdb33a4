"""The objects and the tracker's boxes of one sequence and class, and the pairs that overlap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data.id_tables import encode_integers
from deteval._data.shapes.boxes import BoxIndex
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray, offsets_of
from deteval.tracking import _pairing

EPSILON = 2.0**-52  # TrackEval's tolerance
MATCH_IOU = 0.5
_ANY_OVERLAP = 1e-300
_NO_TRACKS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Tracks:
    """Boxes in the order of their frames, and within a frame in the order of their source."""

    frame: IndexArray  # a position among the sequence's frames
    id: NDArray[np.int64]
    boxes: FloatArray  # left, top, width and height
    row: NDArray[np.int64]  # of the source

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, kept: BoolArray) -> Tracks:
        if kept.all():
            return self
        columns = self.frame, self.id, self.boxes, self.row
        return Tracks(*(column.compress(kept, axis=0) for column in columns))

    @cached_property
    def track(self) -> IndexArray:
        """Each box's track, counted from 0 in the order of the ids."""
        return encode_integers(self.id)[1]

    @cached_property
    def by_track(self) -> NDArray[np.int64]:
        """The boxes in the order of their tracks, and then of their frames."""
        return stable_order(self.track)

    @cached_property
    def lengths(self) -> OffsetArray:
        """The number of boxes of each track."""
        return np.bincount(self.track)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Pairs of an object and a tracker's box in one frame, in the order of the boxes."""

    truth: Tracks
    tracker: Tracks
    object: IndexArray
    box: IndexArray
    iou: FloatArray

    @classmethod
    def find(
        cls,
        truth: Tracks,
        tracker: Tracks,
        floor: float = _ANY_OVERLAP,
        *,
        are_regions: bool = False,
    ) -> Self:
        """Find the pairs with an IoU of about `floor` or more, which by default is any overlap.

        For regions, `iou` is then the share of the box that lies inside.
        """
        objects, boxes = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        if len(truth) and len(tracker):
            one_class = np.zeros(max(len(truth), len(tracker)), np.int32)
            n_frames = max(truth.frame[-1], tracker.frame[-1]) + 1
            labels, no_crowds = one_class[: len(truth)], np.zeros(len(truth), bool)
            index = BoxIndex(truth.boxes, truth.frame, labels, no_crowds, n_frames)
            searched = tracker.boxes, tracker.frame, one_class
            for box, partner, _ in index.pairs(*searched, (0, len(tracker)), floor):
                boxes.append(box)
                objects.append(partner)
        pairs = np.concatenate(objects), np.concatenate(boxes)
        del objects, boxes
        iou = np.empty(len(pairs[0]))  # the search rounds as pycocotools does, not as TrackEval
        _pairing.corner_overlaps(truth.boxes, tracker.boxes, *pairs, are_regions, iou)
        return cls(truth, tracker, *pairs, iou)

    def where(self, kept: BoolArray) -> Self:
        """Keep some of the pairs."""
        at = np.flatnonzero(kept)
        return replace(self, object=self.object[at], box=self.box[at], iou=self.iou[at])

    def assigned(self, weights: FloatArray, *, prefers_last_frame: bool = False) -> Self:
        """Keep the one-to-one pairs of the greatest total weight in each frame."""
        truth, tracker = self.truth, self.tracker
        if not len(weights):
            return self
        frames = np.arange(max(truth.frame[-1], tracker.frame[-1]) + 2, dtype=np.int32)
        starts = np.searchsorted(truth.frame, frames), np.searchsorted(tracker.frame, frames)
        tracks = (truth.track, tracker.track) if prefers_last_frame else None
        return self.where(assign(*starts, self.object, self.box, weights, tracks))

    def matched(self, *, prefers_last_frame: bool = False) -> Self:
        """Keep the best one-to-one pairs among those with an IoU of 0.5 or more."""
        close = self.where(self.iou >= MATCH_IOU - EPSILON)
        return close.assigned(close.iou, prefers_last_frame=prefers_last_frame)

    def alignment_weights(self) -> FloatArray:
        """Multiply each IoU by HOTA's global alignment of the pair's two tracks."""
        truth, tracker, weights = self.truth, self.tracker, np.empty_like(self.iou)
        _pairing.alignment_weights(
            np.searchsorted(self.box, np.arange(len(tracker) + 1, dtype=np.int32)),
            self.object,
            self.iou,
            truth.track,
            truth.lengths,
            tracker.by_track,
            offsets_of(tracker.lengths),
            weights,
        )
        return weights

    def links(self) -> tuple[IndexArray, IndexArray, IndexArray]:
        """Return the distinct pairs of a true track and a tracker's, and each pair's among them.

        They are sorted by the tracker's track.
        """
        n_true = max(1, len(self.truth.lengths))
        keys = self.tracker.track[self.box].astype(np.int64) * n_true
        distinct, link = encode_integers(keys + self.truth.track[self.object])
        followers, followed = np.divmod(distinct, n_true)
        return followed.astype(np.int32), followers.astype(np.int32), link


def assign(
    row_starts: NDArray[Any],
    column_starts: NDArray[Any],
    rows: IndexArray,
    columns: IndexArray,
    weights: FloatArray,
    tracks: tuple[IndexArray, IndexArray] | None = None,
) -> BoolArray:
    """Flag the cells that SciPy would choose in each of some sparse matrices of weights.

    Rows and columns are numbered through all the matrices, and the cells are sorted by column.
    With the `tracks` of the rows and of the columns, CLEAR's bonus applies.
    """
    chosen = np.zeros(len(weights), np.uint8)
    starts = row_starts, column_starts, np.searchsorted(columns, column_starts.astype(np.int32))
    _pairing.assign(*starts, rows, columns, weights, *(tracks or (_NO_TRACKS, _NO_TRACKS)), chosen)
    return chosen.view(bool)


def stable_order(keys: NDArray[Any]) -> NDArray[np.int64]:
    """Sort whole numbers in their smallest type, since NumPy has a radix sort for 16 bits."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
