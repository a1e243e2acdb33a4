"""Checks the detections for negative sizes, odd scores, and a `max_dets` that limits recall."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections
from deteval._detection.checks.coverage import check_coverage
from deteval._detection.checks.repeats import check_repeated_detections
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import negative_sizes
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize

_FEW = 5  # rows, which are too few to show a pattern
# Detectors are commonly exported with a threshold from 0.25 to 0.5, which earns only a note.
_NOTED_THRESHOLD, _USUAL_THRESHOLD, _HIGH_THRESHOLD = 0.2, 0.45, 0.55
_POOR_RECALL, _FAILED_RECALL = 0.35, 0.1  # of the confident detections: overall, and of one class
_NOTABLE_SHARE, _MANY = 0.02, 30  # of the objects, and as a count


def check_detections(table: MatchTable, as_read: Detections) -> Iterator[Finding]:
    """Run the checks. Unlike the table, `as_read` holds the detections of unlisted classes too."""
    if not len(as_read):
        return
    if negative := negative_sizes(as_read):
        message = f"{negative.message()} Such a box matches nothing. " + negative.advice
        yield Finding("negative-detection-size", message, int(negative.flagged.sum()))
    yield from check_repeated_detections(table, as_read)
    yield from check_coverage(table, as_read)
    yield from _odd_scores(table)
    yield from _limited_recall(table)


def score_threshold_notes(table: MatchTable) -> Iterator[str]:
    floor, scores = table.protocol.score_floor, table.detections.score
    if floor is not None and (n_below := int((scores < floor).sum())):
        yield (
            f"Left out for a score below {floor:g} (score_floor): {n_below:,} of "
            f"{pluralize(len(scores), 'detection')}."
        )
    lowest = _score_threshold(table)
    if lowest is not None and not _is_high_threshold(table, lowest):
        yield f"No score is below {lowest:.3g}: a lower score threshold usually raises AP."


def fits_poorly(table: MatchTable) -> bool:
    """Whether few of the confident detections match, or whole classes are almost never matched."""
    outcomes = table.outcomes
    n_objects, matched = outcomes.n_objects[0], _true_positives(table)
    edges = np.searchsorted(matched, outcomes.starts)
    confident = np.minimum(n_objects.astype(np.int64), np.diff(outcomes.starts))
    right = np.searchsorted(matched, outcomes.starts[:-1] + confident) - edges[:-1]
    if right.sum() <= _POOR_RECALL * n_objects.sum():
        return True
    failed = (n_objects >= 3) & (right <= _FAILED_RECALL * n_objects)
    # Among very many rare classes, a few fail by chance.
    n_failed = n_objects[failed]
    return bool(n_failed.sum() >= _NOTABLE_SHARE * n_objects.sum() or (n_failed >= _MANY).any())


def _odd_scores(table: MatchTable) -> Iterator[Finding]:
    detections = table.detections
    score, name = detections.score, detections.origin.name
    if not detections.metadata.has_scores:
        return  # the reader has reported it already
    if len(score) >= _FEW and score[0] == score[-1] and (score == score[0]).all():
        yield Finding(
            "equal-scores",
            f"{detections.location(0)}: the score is {score[0]:g}, and all {len(score):,} scores "
            "are equal. AP measures a ranking, which here is only the order of images and rows. "
            "Export the detector's confidences.",
            len(score),
        )
    elif (lowest := _score_threshold(table)) is not None and _is_high_threshold(table, lowest):
        yield Finding(
            "scores-cut-off",
            f"{detections.location(int(score.argmin()))}: its score, {lowest:.3g}, is the lowest "
            f"of the {len(score):,} in {name}, so they seem filtered by a high threshold. That "
            "truncates each precision-recall curve and lowers AP. Export with a threshold near "
            "0.001.",
            len(score),
        )


def _score_threshold(table: MatchTable) -> float | None:
    """Return the lowest score if it looks like a score threshold, and objects were missed."""
    score = table.detections.score
    if len(score) < _FEW or score[:1000].min() < _NOTED_THRESHOLD:
        return None
    lowest, highest = float(score.min()), float(score.max())
    if not _NOTED_THRESHOLD <= lowest < highest <= 1 or (1 - lowest) ** len(score) > 1e-3:
        return None
    n_objects = table.counted[0].sum()
    missed = n_objects - len(_true_positives(table))
    return lowest if missed >= max(_FEW, _NOTABLE_SHARE * n_objects) else None


def _is_high_threshold(table: MatchTable, lowest: float) -> bool:
    too_few = len(table.detections) < 0.75 * table.counted[0].sum()
    return lowest >= (_USUAL_THRESHOLD if too_few else _HIGH_THRESHOLD)


def _true_positives(table: MatchTable) -> NDArray[Any]:
    """Return the positions of the true positives at the protocol's lowest threshold."""
    outcomes = table.outcomes
    loosest = int(np.argmin(table.protocol.iou_thresholds))
    return outcomes.position[outcomes.flags(outcomes.true_positive, 0, loosest)]


def _limited_recall(table: MatchTable) -> Iterator[Finding]:
    """Warn where there are more objects than `max_dets`, and the detections reach that limit."""
    truth, protocol = table.truth, table.protocol
    if not protocol.max_dets or (limit := protocol.max_dets[-1]) >= len(truth):
        return

    def groups(rows: Annotations, chosen: NDArray[Any]) -> NDArray[Any]:
        image = rows.image[chosen] * (protocol.cap_scope != "class")
        label = labels_of(rows, protocol)[chosen] * (protocol.cap_scope != "image")
        return image.astype(np.int64) << 32 | label

    if protocol.cap_scope != "class" and truth._per_image.max() <= limit:
        return
    objects = np.flatnonzero(table.counted[0])
    group = groups(truth, objects)
    distinct, counts = np.unique(group, return_counts=True)
    if protocol.cap_scope == "image":  # a filter may have removed the last that the limit admitted
        full = np.flatnonzero(table.detections._per_image >= limit) << 32
    else:
        full = groups(table.detections, table.ranked[table.outcomes.rank_in_image == limit - 1])
    reached = np.isin(distinct, full, assume_unique=True)
    counts[(counts <= limit) | ~reached] = 0
    beyond = int((counts[counts > 0] - limit).sum())
    if beyond == 0 or beyond < min(_FEW, len(objects) / 1000):  # too few to move a score
        return
    row, most = objects[(group == distinct[counts.argmax()]).argmax()], int(counts.max())
    image, label = truth.images.ids[truth.image[row]], truth.classes.names[truth.label[row]]
    of_class = "" if protocol.class_agnostic else f" of class {short_repr(label)}"
    where = {
        "image_and_class": f"image {short_repr(image)} has {most:,} objects{of_class}",
        "image": f"image {short_repr(image)} has {most:,} objects",
        "class": f"there are {most:,} objects{of_class}",
    }[protocol.cap_scope]
    # Twice the objects, since false positives take places too.
    max_dets = [*protocol.max_dets[:-1], 100 * math.ceil(most / 50)]
    yield Finding(
        "cap-limits-recall",
        f"{truth.origin.name}: {where}, but at most {limit} detections are scored per "
        f"{protocol.cap_scope.replace('_', ' ')}, so {pluralize(beyond, 'object')} in all could "
        "not be found. " + suggest("Raise the limit, as with {}.", max_dets=max_dets),
        beyond,
    )
