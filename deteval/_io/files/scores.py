"""Checks, after reading a file of any format, that scores stand on the side where they belong."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from deteval._data import Annotations, Detections, Rows
from deteval._io.format import SCORE_WORDS, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import has_real_scores
from deteval._io.parsers.unscored import with_equal_scores
from deteval._utils.arrays import is_missing
from deteval._utils.errors import Finding, InputError, Log, short_repr

SCORED_TRUTH = "The ground truth has scores, which are not used."
_SHARES_OF_AN_OBJECT = ("trunc", "occl", "visib")  # fractions that labels have
# Labels that a model proposed may keep their scores, but nobody accepts many that are this low.
_LOW_SCORE, _LOW_SHARE = 0.1, 0.02


def check_truth_scores(rows: Rows, source: Source, reread: Callable[[], Annotations]) -> Rows:
    """Report ground truth that has a model's scores. `reread` reads the source as detections."""
    try:
        scored = reread()
    except InputError:
        return rows
    assert isinstance(scored, Detections)
    # Some exports hold a model's detections beside the labels.
    if not np.array_equal(scored.boxes, rows.boxes) or not has_real_scores(scored.score):
        return rows
    log, low = Log([SCORED_TRUTH], []), (scored.score > 0) & (scored.score < _LOW_SCORE)
    if low.mean() >= _LOW_SHARE:
        message = (
            f"{source.name} is the output of a model, and not ground truth: its boxes have scores "
            f"down to {scored.score[low].min():.2g}, and each would count as an object. Give the "
            "ground truth first and the detections second. To compare two outputs, use "
            "deteval diff."
        )
        log.findings.append(Finding("model-as-truth", message, int(low.sum())))
    return rows.with_log(log)


def rank_equally_if_unscored(rows: Detections, options: SourceOptions) -> Detections:
    """Give equal scores to detections of which none has a score.

    If the ground truth has scores, the inputs were swapped. The scores then stay missing, which
    validation refuses.
    """
    if not is_missing(rows.score).all():
        return rows
    truth = options.truth() if options.truth else None
    if truth is not None and SCORED_TRUTH in truth.metadata.notes:
        return rows
    for name in rows.attributes:
        if _look_like_scores(name, rows.attributes[name]) and not (
            truth is not None and name in truth.attributes
        ):
            raise InputError(
                f"{rows.origin.name} has no field or column named score, but {short_repr(name)} "
                "may hold the scores. If it does, rename it to score; if not, remove it.",
                "missing-score",
            )
    return with_equal_scores(rows, rows.location(0))


def _look_like_scores(name: str, values: Any) -> bool:
    """Whether a field holds varied numbers, and these are fractions or are named like scores."""
    if name.lower().startswith(_SHARES_OF_AN_OBJECT):
        return False
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return False
    is_named = any(word.decode() in name.lower() for word in SCORE_WORDS)
    are_fractions = bool(np.all((numbers >= 0) & (numbers <= 1)))
    return numbers.ndim == 1 and has_real_scores(numbers) and (is_named or are_fractions)
