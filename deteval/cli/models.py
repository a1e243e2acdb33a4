"""Scores several models against one ground truth, for the commands that take several."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from deteval._analysis.comparable import checked_model, shared_hints, with_advice
from deteval._api.result import DetectionResult
from deteval._detection.pipeline import evaluate_several
from deteval._detection.scores import DetectionScores
from deteval._utils.errors import emit_warnings
from deteval._utils.files import is_saved_result
from deteval.cli.inputs import quiet_result_of
from deteval.cli.options import option_files, scoring_keywords

_FLAG_IS_SHARED = (
    " Here that flag would apply to every model: pass it to deteval eval for this file alone, "
    "with --save, and compare the saved result."
)
_IS_SAVED = " This is a saved result: pass that flag to deteval eval, and save it again."


def named_paths(arguments: argparse.Namespace) -> list[str]:
    """Return the files and folders that the reading flags name."""
    return [path for path in (*option_files(arguments), arguments.images) if path]


def model_paths(gt: str, paths: Sequence[str]) -> list[str]:
    """Return the models' paths. If all inputs are saved results, the first is a model too."""
    is_a_model = gt not in paths and all(map(is_saved_result, [gt, *paths]))
    return [gt, *paths] if is_a_model else list(paths)


def evaluate_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[DetectionResult]:
    """Score each model, or refuse. A warning that they share is given once."""
    scored: Sequence[DetectionScores]
    if is_saved_result(arguments.gt):
        # Each saved result brings its own objects, so that any difference in them is seen.
        truths = (path if is_saved_result(path) else arguments.gt for path in paths)
        scored = [quiet_result_of(*pair, arguments) for pair in zip(truths, paths, strict=True)]
    else:
        scored = evaluate_several(arguments.gt, paths, **scoring_keywords(arguments))
    shared, results = shared_hints(scored), []
    for path, result in zip(paths, scored, strict=True):
        advice, usable = (_IS_SAVED, set()) if is_saved_result(path) else (_FLAG_IS_SHARED, shared)
        results.append(checked_model(with_advice(result, advice, usable), path, arguments.accept))
    findings = dict.fromkeys(finding for result in results for finding in result.warnings)
    emit_warnings(findings, strict=arguments.strict, accept=arguments.accept)
    return list(map(DetectionResult._of, results))
