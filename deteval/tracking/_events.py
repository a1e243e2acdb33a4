"""Follows each true track through CLEAR's matches: who had it when, and where that changed."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, IndexArray
from deteval.tracking._overlaps import Overlaps, stable_order

KINDS = ("switch", "fragment", "transfer")
Columns = dict[str, NDArray[Any]]


class Matches(NamedTuple):
    """CLEAR's matches in the order of their frames, each with those that came before it."""

    pairs: Overlaps
    track: IndexArray  # the true track
    last_of_object: NDArray[np.int64]  # the true track's previous match; the match itself if none
    last_of_id: NDArray[np.int64]  # likewise for the tracker's id
    is_switch: BoolArray  # the object had another id before
    is_fragment: BoolArray  # the object is picked up again
    is_transfer: BoolArray  # the id followed another object before

    @classmethod
    def of(cls, overlaps: Overlaps) -> Self:
        pairs, truth, tracker = (
            overlaps.matched(prefers_last_frame=True),
            overlaps.truth,
            overlaps.tracker,
        )
        track, follower = truth.track[pairs.object], tracker.track[pairs.box]
        last_of_object, last_of_id = _previous(track), _previous(follower)
        # A frame in which either side has no box interrupts nothing.
        n_frames = max(truth.frame.max(initial=0), tracker.frame.max(initial=0)) + 1
        has_objects, has_boxes = (
            np.bincount(side.frame, minlength=n_frames) > 0 for side in (truth, tracker)
        )
        step = np.cumsum(has_objects & has_boxes)[truth.frame[pairs.object]]
        is_switch, is_transfer = follower != follower[last_of_object], track != track[last_of_id]
        is_fragment = np.greater(step - step[last_of_object], 1)
        return cls(pairs, track, last_of_object, last_of_id, is_switch, is_fragment, is_transfer)


def _previous(track: IndexArray) -> NDArray[np.int64]:
    """Return for each entry the one before it with the same track, or else the entry itself."""
    order, previous = stable_order(track), np.arange(len(track))
    continues = np.diff(track[order]) == 0
    previous[order[1:][continues]] = order[:-1][continues]
    return previous


def list_events(matches: Matches, frame_numbers: NDArray[Any]) -> Columns:
    """List the events by frame. `kind` is an index into `KINDS`."""
    pairs = matches.pairs
    flags = np.column_stack([matches.is_switch, matches.is_fragment, matches.is_transfer])
    match, kind = np.nonzero(flags)
    is_transfer = kind == KINDS.index("transfer")
    before = np.where(is_transfer, matches.last_of_id[match], matches.last_of_object[match])
    columns = {"kind": kind}
    for prefix, at in (("", match), ("previous_", before)):
        columns[f"{prefix}frame"] = frame_numbers[pairs.truth.frame[pairs.object[at]]]
        columns[f"{prefix}gt_id"] = pairs.truth.id[pairs.object[at]]
        columns[f"{prefix}dt_id"] = pairs.tracker.id[pairs.box[at]]
    return columns


def list_spans(matches: Matches, frame_numbers: NDArray[Any]) -> Columns:
    """Cut the true tracks into runs of frames with one follower, or with none."""
    pairs, truth = matches.pairs, matches.pairs.truth
    is_matched, follower = np.zeros(len(truth), bool), np.zeros(len(truth), np.int64)
    is_matched[pairs.object], follower[pairs.object] = True, pairs.tracker.id[pairs.box]
    order = truth.by_track
    is_first = np.zeros(len(truth), bool)
    is_first[:1] = True
    for column in (truth.track, is_matched, follower):
        is_first[1:] |= np.diff(column[order]) != 0
    is_first[1:] |= np.diff(truth.frame[order]) > 1
    first, last = order[is_first], order[np.roll(is_first, -1)]
    return {
        "gt_id": truth.id[first],
        "first_frame": frame_numbers[truth.frame[first]],
        "last_frame": frame_numbers[truth.frame[last]],
        "dt_id": follower[first],
        "is_matched": is_matched[first],
    }
