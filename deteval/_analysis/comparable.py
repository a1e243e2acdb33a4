"""Checks that results can be used together: none is misread, and all share rules and objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from deteval._data import Classes, Images
from deteval._data.regions import region_flags
from deteval._detection.scores import DetectionScores, require_scores
from deteval._utils.arrays import FloatArray, OffsetArray
from deteval._utils.errors import (
    Accept,
    Finding,
    Hint,
    InputError,
    check_accept,
    enforce,
    short_repr,
    traits_of,
)
from deteval._utils.text import pluralize

_HIGHEST_LOGIT = 20  # a model whose scores go higher gives percentages


def require_same_headline(a: DetectionScores, b: DetectionScores) -> None:
    if (name := a.headline.name) != (other := b.headline.name):
        raise InputError(
            f"A is ranked by {name}, and B by {other}. Give both the same classes and fields.",
            "not-comparable",
        )


def require_same_protocol(a: DetectionScores, b: DetectionScores) -> None:
    if not isinstance(a, DetectionScores) or not isinstance(b, DetectionScores):
        raise InputError(
            f"Two results of deteval.evaluate are needed: got {short_repr(a)} and {short_repr(b)}."
        )
    of_a, of_b = a.protocol.to_dict(), b.protocol.to_dict()
    for rule in of_a:
        # An Evaluator has its own rules for areas, and those move only the size ranges.
        if rule not in ("name", "zero_area", "detection_area") and of_a[rule] != of_b[rule]:
            raise InputError(
                f"A was scored with {rule} {short_repr(of_a[rule])}, and B with "
                f"{short_repr(of_b[rule])}. Score both under one protocol.",
                "not-comparable",
            )


def joined_images(results: Mapping[str, DetectionScores]) -> Images:
    """Join the images of several named results, which must share their rules and ground truth."""
    (first_name, first), *others = results.items()
    images = Images.of(key for one in results.values() for key in one.matches.truth.images.ids)
    for name, other in others:
        try:
            require_same_protocol(first, other)
            require_same_headline(first, other)
            pair_objects(first, other, images)
        except InputError as error:
            raise InputError(
                f"With {first_name} as A and {name} as B: {error}", error.code
            ) from None
    return images


def pair_objects(a: DetectionScores, b: DetectionScores, images: Images) -> OffsetArray:
    """For each row of A's ground truth, return the row of the same object in B's."""
    classes = Classes.of([*a.matches.truth.classes.ids, *b.matches.truth.classes.ids])

    def describe(result: DetectionScores) -> FloatArray:
        truth = result.matches.truth
        image = images.positions(truth.images.ids)[truth.image]
        label = classes.positions(truth.classes.ids)[truth.label]
        boxes = truth.boxes.T[::-1]  # sort by corner first: rounding changes the size more
        described = np.vstack([boxes, result.matches.counted[0], truth.crowd, label, image])
        return described[:, ~region_flags(truth)]  # they are repeated for each model's classes

    of_a, of_b = describe(a), describe(b)
    rows_a, rows_b = (np.flatnonzero(~region_flags(result.matches.truth)) for result in (a, b))
    paired = np.zeros(len(a.matches.truth), np.int64)  # a region has no partner
    if _are_alike(of_a, of_b):
        paired[rows_a] = rows_b
        return paired
    order_a, order_b = np.lexsort(of_a), np.lexsort(of_b)
    if not _are_alike(of_a[:, order_a], of_b[:, order_b]):
        raise InputError(
            f"A and B were scored on different ground truth: {pluralize(of_a.shape[1], 'object')} "
            f"and {of_b.shape[1]:,}, whose images, classes, boxes or flags are not all the same. "
            "Score both on the same annotations, with the same image ids.",
            "not-comparable",
        )
    paired[rows_a[order_a]] = rows_b[order_b]
    return paired


def _are_alike(of_a: FloatArray, of_b: FloatArray) -> bool:
    """Test for equality, allowing for float32 rounding of the boxes in the first four rows."""
    tolerance = 1e-6 * np.abs(of_a[:4]).max(initial=0)
    return np.array_equal(of_a[4:], of_b[4:]) and np.allclose(of_a[:4], of_b[:4], 0, tolerance)


def checked_model(
    result: DetectionScores, name: str, accept: Accept, *, is_gates_baseline: bool = False
) -> DetectionScores:
    """Return the result with the accepted refusals as warnings, or raise the first other one."""
    accepted, findings = check_accept(accept), result.warnings
    if is_gates_baseline:
        n_rows = len(result.matches.detections)
        findings = checked_baseline(findings, name, accepted, n_rows, "detections")
    try:
        require_scores(result)
        findings = enforce(findings, accepted)
    except InputError as error:
        raise InputError(f"Cannot use {name}. " + error.message, error.code) from None
    return result if findings == result.warnings else replace(result, warnings=findings)


def checked_baseline(
    findings: Sequence[Finding], name: str, accept: Accept, n_rows: int, noun: str
) -> tuple[Finding, ...]:
    """Refuse a gate's baseline that is empty or misread, since any model would pass against it.

    A sign that its boxes, classes or image ids were misread refuses even if it was only a warning
    when the baseline was scored. Returns the findings, with the accepted refusals as warnings.
    """
    opening = f"The gate cannot rest on {name}. "
    strict = (
        replace(one, tolerated=False) if traits_of(one.code).is_misreading else one
        for one in findings
    )
    try:
        checked = enforce(strict, accept)
    except InputError as error:
        raise InputError(opening + error.message, error.code) from None
    if not n_rows:
        raise InputError(f"{opening}It has no {noun}, so any model would pass. Export them again.")
    return checked


def require_score_on_scale(score: float, result: DetectionScores, name: str) -> None:
    """Refuse a threshold on another scale than the scores, as all or none would reach it."""
    scores = result.matches.detections.score
    if not len(scores) or scores.min() < 0:  # logits have no bounds
        return
    highest = float(scores.max())
    if highest <= 1 and not 0 <= score <= 1:
        scale = "fractions from 0 to 1"
    elif _HIGHEST_LOGIT < highest <= 100 and not (score == 0 or 1 <= score <= 100):
        scale = f"percentages, up to {highest:.3g}"
    else:
        return
    raise InputError(
        f"score is {score:g}, but the scores of {name} are {scale}. Give both on one scale."
    )


def detection_hints(*findings: Finding) -> set[Hint]:
    """Return the options for reading the detections that the findings recommend."""
    return {hint for one in findings for hint in one.hints if hint.option.startswith("dt_")}


def shared_hints(results: Sequence[DetectionScores]) -> set[Hint]:
    """Return the options that every model needs. No other helps, as options apply to all models."""
    hints = [detection_hints(*result.warnings) for result in results]
    return set.intersection(*hints) if hints else set()


def with_advice(result: DetectionScores, advice: str, usable: set[Hint]) -> DetectionScores:
    """Add a sentence to each finding that recommends a reading option which is not `usable`."""
    findings = (
        one if detection_hints(one) <= usable else replace(one, message=one.message + advice)
        for one in result.warnings
    )
    return replace(result, warnings=tuple(findings))
