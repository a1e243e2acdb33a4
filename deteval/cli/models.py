"""Scores several models against one ground truth, for the commands that take several."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from dataclasses import replace

from deteval._utils.files import is_saved_result
from deteval.cli.inputs import result_of
from deteval.cli.options import scoring_keywords
from deteval.errors import Finding, Hint, InputWarning, emit_warnings
from deteval.evaluation import evaluate_several
from deteval.result import DetectionResult

_FLAG_IS_SHARED = (
    " Here that flag would apply to every model: pass it to deteval convert for this file alone, "
    "and compare the result."
)


def model_paths(gt: str, given: Sequence[str]) -> list[str]:
    """Where saved results are all that is given, the first is one of the models too."""
    is_a_model = gt not in given and all(map(is_saved_result, [gt, *given]))
    return [gt, *given] if is_a_model else list(given)


def evaluate_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[DetectionResult]:
    """Score each model. A warning that they share, as of the ground truth, is given once."""
    if is_saved_result(arguments.gt):
        # Each saved result brings its own objects, so that any difference in them is seen.
        truths = (path if is_saved_result(path) else arguments.gt for path in paths)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)
            results = [result_of(*pair, arguments) for pair in zip(truths, paths, strict=True)]
    else:
        results = evaluate_several(arguments.gt, paths, **scoring_keywords(arguments))
    results = _with_advice_for_one(results)
    emit_warnings(dict.fromkeys(finding for result in results for finding in result.warnings))
    return results


def _with_advice_for_one(results: Sequence[DetectionResult]) -> list[DetectionResult]:
    """A flag applies to every model's file, so one that suits only some of them is no remedy."""

    def flags(findings: Sequence[Finding]) -> set[Hint]:
        hints = (hint for finding in findings for hint in finding.hints)
        return {hint for hint in hints if hint.option.startswith("dt_")}

    shared = set.intersection(*(flags(result.warnings) for result in results))

    def amended(finding: Finding) -> Finding:
        if flags([finding]) <= shared:
            return finding
        return replace(finding, message=finding.message + _FLAG_IS_SHARED)

    return [replace(result, warnings=tuple(map(amended, result.warnings))) for result in results]
