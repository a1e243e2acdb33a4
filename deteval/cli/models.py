"""Scores several models against one ground truth, for `compare` and `report`."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from dataclasses import replace

from deteval._utils import parallel
from deteval._utils.files import is_saved_result
from deteval.cli.inputs import result_of
from deteval.cli.options import scoring_keywords
from deteval.errors import Finding, Hint, InputWarning, emit_warnings
from deteval.evaluation import evaluate
from deteval.formats.detect import read_source
from deteval.formats.options import SourceOptions
from deteval.protocols import resolve_protocol
from deteval.result import DetectionResult

_FLAG_IS_SHARED = (
    " Here that flag would apply to both models: pass it to deteval convert for this file alone, "
    "and compare the result."
)


def evaluate_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[DetectionResult]:
    """Score each model. A warning that they share, as of the ground truth, is given once."""
    with parallel.using(arguments.threads), warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        if is_saved_result(arguments.gt):
            # Each saved result brings its own objects, so that any difference in them is seen.
            truths = (path if is_saved_result(path) else arguments.gt for path in paths)
            results = [result_of(*pair, arguments) for pair in zip(truths, paths, strict=True)]
        else:
            keywords = scoring_keywords(arguments)
            rules = resolve_protocol(
                keywords["protocol"], arguments.iou_type, rules=keywords["rules"]
            )
            reading = SourceOptions.of("gt", rules.iou_type, keywords, arguments.drop_invalid)
            truth = read_source(arguments.gt, reading)
            keywords |= {"gt_box_format": None}  # the reader has applied it
            results = [evaluate(truth, path, **keywords) for path in paths]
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
