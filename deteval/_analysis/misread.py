"""Keeps a model whose score is known to be wrong out of comparisons and reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from deteval._detection.scores import DetectionScores, require_scores
from deteval._utils.errors import (
    Accept,
    Finding,
    Hint,
    InputError,
    check_accept,
    enforce,
    traits_of,
)


def checked_model(
    result: DetectionScores, name: str, accept: Accept, *, is_gates_baseline: bool = False
) -> DetectionScores:
    """Return the result with the accepted refusals as warnings, or raise the first of the others.

    Any model passes a gate against a misread baseline. So there, a sign of misreading refuses
    even if it was only a warning when the baseline was scored.
    """
    accepted = check_accept(accept)
    findings = tuple(
        replace(one, tolerated=False)
        if is_gates_baseline and traits_of(one.code).is_misreading
        else one
        for one in result.warnings
    )
    try:
        require_scores(result)
        findings = enforce(findings, accepted)
    except InputError as error:
        opening = "The gate cannot rest on" if is_gates_baseline else "Cannot use"
        raise InputError(f"{opening} {name}. " + error.message, error.code) from None
    return result if findings == result.warnings else replace(result, warnings=findings)


def detection_hints(*findings: Finding) -> set[Hint]:
    """The options for reading the detections that the findings recommend."""
    return {hint for one in findings for hint in one.hints if hint.option.startswith("dt_")}


def shared_hints(results: Sequence[DetectionScores]) -> set[Hint]:
    """Those that suit every model. Any other is no remedy, as an option applies to them all."""
    hints = [detection_hints(*result.warnings) for result in results]
    return set.intersection(*hints) if hints else set()


def with_advice(result: DetectionScores, advice: str, usable: set[Hint]) -> DetectionScores:
    """Add a sentence to each finding that recommends a reading option which is not `usable`."""
    findings = (
        one if detection_hints(one) <= usable else replace(one, message=one.message + advice)
        for one in result.warnings
    )
    return replace(result, warnings=tuple(findings))
