"""What HOTA, CLEAR and Identity count in one sequence and class. Counts can be added up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import IndexArray
from deteval.tracking._events import Matches
from deteval.tracking._overlaps import EPSILON, MATCH_IOU, Overlaps, assign

ALPHAS = 0.05 + np.arange(19) * 0.05  # HOTA's IoU thresholds, rounded as in TrackEval
_MOSTLY_TRACKED, _MOSTLY_LOST = 0.8, 0.2  # shares of a true track's frames
_TOTALS = "GT_Dets Dets GT_IDs IDs CLR_TP IDSW Frag MT ML CLR_Frames MOTP_sum IDTP"
# At each alpha: the true positives, and the sums over them of which HOTA's parts are the means.
# `best_AssA` is what the same true positives would give if every id were right.
_PER_ALPHA = "HOTA_TP AssA AssRe AssPr LocA best_AssA"
COUNTS = np.dtype(
    [(name, np.float64) for name in _TOTALS.split()]
    + [(name, np.float64, len(ALPHAS)) for name in _PER_ALPHA.split()]
)
Counts = NDArray[Any]  # of the type COUNTS


def count(overlaps: Overlaps, matches: Matches, n_frames: int) -> Counts:
    """Count one sequence and class, of which `matches` are CLEAR's."""
    truth, tracker, counts = overlaps.truth, overlaps.tracker, np.zeros((), COUNTS)
    tracked = np.bincount(matches.track, minlength=len(truth.lengths)) / truth.lengths
    totals = {
        "GT_Dets": len(truth),
        "Dets": len(tracker),
        "GT_IDs": len(truth.lengths),
        "IDs": len(tracker.lengths),
        "CLR_TP": len(matches.track),
        "IDSW": matches.is_switch.sum(),
        "Frag": matches.is_fragment.sum(),
        "MT": (tracked > _MOSTLY_TRACKED).sum(),
        "ML": (tracked < _MOSTLY_LOST).sum(),
        "CLR_Frames": n_frames if len(truth) and len(tracker) else 0,
        "MOTP_sum": matches.pairs.iou.sum(),
        "IDTP": _identity_matches(overlaps),
    }
    for name, value in (totals | _hota_sums(overlaps)).items():
        counts[name] = value
    return counts


def total(counts: Counts, copies: NDArray[Any] | None = None) -> Counts:
    """Add up counts, each of which is taken as often as the last axis of `copies` says."""
    table = np.ascontiguousarray(counts).view(np.float64).reshape(-1, COUNTS.itemsize // 8)
    sums = table.sum(axis=0) if copies is None else copies @ table
    return np.ascontiguousarray(sums).view(COUNTS)[..., 0]


def _hota_sums(overlaps: Overlaps) -> dict[str, Any]:
    pairs = overlaps.assigned(overlaps.alignment_weights())
    followed, followers, link = pairs.links()
    n_passed = np.searchsorted(ALPHAS - EPSILON, pairs.iou, side="right")
    n_levels = len(ALPHAS) + 1

    def at_each_alpha(by_level: NDArray[Any]) -> NDArray[Any]:
        return np.cumsum(by_level[..., :0:-1], axis=-1)[..., ::-1]

    def true_positives(group: IndexArray, n_groups: int) -> NDArray[Any]:
        cells = np.bincount(group * np.int64(n_levels) + n_passed, minlength=n_groups * n_levels)
        return at_each_alpha(cells.reshape(-1, n_levels))

    shared = true_positives(link, len(followed))
    of_object = true_positives(followed[link], len(pairs.truth.lengths))
    true_length = pairs.truth.lengths[followed, None]
    tracker_length = pairs.tracker.lengths[followers, None]
    return {
        "HOTA_TP": shared.sum(axis=0),
        "AssA": (shared**2 / (true_length + tracker_length - shared)).sum(axis=0),
        "AssRe": (shared**2 / true_length).sum(axis=0),
        "AssPr": (shared**2 / tracker_length).sum(axis=0),
        "best_AssA": (of_object**2 / pairs.truth.lengths[:, None]).sum(axis=0),
        "LocA": at_each_alpha(np.bincount(n_passed, pairs.iou, n_levels)),
    }


def _identity_matches(overlaps: Overlaps) -> float:
    """Pair whole tracks one to one, and count the frames in which the pairs overlap."""
    followed, followers, link = overlaps.where(overlaps.iou >= MATCH_IOU).links()
    n_frames = np.bincount(link).astype(np.float64)
    rows, columns = (
        np.array([0, len(side.lengths)]) for side in (overlaps.truth, overlaps.tracker)
    )
    return float(n_frames[assign(rows, columns, followed, followers, n_frames)].sum())
