"""MOTChallenge's preparation of the rows, which holds for its labels under every protocol.

In each frame, detections are assigned to all labelled rows by IoU. Those that a distractor gets
are removed, so a distractor excuses one detection and is no ignore region.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.distractors import distractors, scored
from deteval._detection.benchmarks.base import Inputs, overlapping
from deteval._utils.arrays import BoolArray, IndexArray, offsets_of
from deteval._utils.errors import Log
from deteval._utils.text import pluralize

_MIN_IOU = 0.5 - float(np.finfo(float).eps)


def apply_rules(
    truth: GroundTruth, detections: Detections, log: Log, edition: str | None = None
) -> Inputs:
    """Remove the detections on distractors, and then all rows but those that are scored."""
    is_scored = scored(truth, edition)
    is_excused = _on_distractors(truth, detections, distractors(truth, edition))
    if not is_scored.all():
        log.notes.append(
            f"As in MOTChallenge, {pluralize(int((~is_scored).sum()), 'row')} with a flag of 0 or "
            f"of other classes, and {pluralize(int(is_excused.sum()), 'detection')} on "
            "distractors, were left out."
        )
        truth, detections = truth.take(is_scored), detections.take(~is_excused)
    return replace(truth, benchmark_class=None), detections


def _on_distractors(truth: GroundTruth, detections: Detections, flags: BoolArray) -> BoolArray:
    """Flag the detections that the best assignment of their frame gives to a flagged row."""
    is_excused = np.zeros(len(detections), bool)
    if not flags.any() or not len(detections):
        return is_excused
    from scipy.optimize import linear_sum_assignment

    pairs = overlapping(truth, detections, _MIN_IOU)
    image = truth.image[pairs.object]
    order = np.argsort(image, kind="stable")
    starts = offsets_of(np.bincount(image, minlength=len(truth.images)))
    (row, n_rows), (column, n_columns) = _places_in_frame(truth), _places_in_frame(detections)
    for frame in np.unique(image[flags[pairs.object]]).tolist():
        detection, labelled, overlap = pairs.where(order[starts[frame] : starts[frame + 1]])
        # Rows without a partner stay in the matrix, since they decide how ties are broken.
        costs = np.zeros((n_rows[frame], n_columns[frame]))
        costs[row[labelled], column[detection]] = -overlap
        rows, columns = linear_sum_assignment(costs)
        partner = np.full(len(costs), -1)
        partner[rows] = columns
        is_assigned = partner[row[labelled]] == column[detection]
        is_excused[detection[is_assigned & flags[labelled]]] = True
    return is_excused


def _places_in_frame(rows: Annotations) -> tuple[IndexArray, IndexArray]:
    """Return each row's place among the rows of its frame, and each frame's number of rows."""
    counts = rows._per_image.astype(np.int32)
    places = np.empty(len(rows), np.int32)
    places[np.argsort(rows.image, kind="stable")] = np.arange(len(rows))
    return (places - offsets_of(counts)[rows.image]).astype(np.int32), counts
