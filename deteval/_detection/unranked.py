"""Precision, recall and F1 of detections that have no ranking, for which AP says little."""

from __future__ import annotations

import math

from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.table import MatchTable

UNRANKED_IOU = 0.5
_FEW = 5  # so few detections may have equal scores by chance


def unranked_scores(table: MatchTable) -> dict[str, float] | None:
    """The counts and ratios, pooled over the classes. None if the scores rank the detections."""
    truth, detections, protocol = table.truth, table.detections, table.protocol
    score = detections.score
    are_equal = len(score) >= _FEW and score[0] == score[-1] and (score == score[0]).all()
    if detections.metadata.has_scores and not are_equal:
        return None
    if protocol.find_threshold(UNRANKED_IOU) is None:
        table = match_joined(truth, detections, protocol.derive(iou_thresholds=(UNRANKED_IOU,)))
    matches = table.at(UNRANKED_IOU)
    flags = matches.true_positive, matches.false_positive, matches.missed
    tp, fp, fn = (int(flagged.sum()) for flagged in flags)
    ratios = {"precision": (tp, tp + fp), "recall": (tp, tp + fn), "f1": (2 * tp, 2 * tp + fp + fn)}
    return {"tp": tp, "fp": fp, "fn": fn} | {
        name: part / whole if whole else math.nan for name, (part, whole) in ratios.items()
    }
