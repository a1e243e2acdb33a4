"""A command's ground truth and detections, for both of which a saved result can stand."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from deteval._utils import parallel
from deteval._utils.errors import InputError, emit_warnings, enforce
from deteval._utils.files import PathLike, hold_if_pipe, is_saved_result
from deteval.cli.options import scoring_keywords

if TYPE_CHECKING:
    from deteval._api.result import DetectionResult

_CHANGE_NO_SCORE = ("strict", "accept", "threads", "drop_invalid", "images")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gt", metavar="GT", help="the ground truth (a file or folder), or a saved result"
    )
    parser.add_argument(
        "dt", metavar="DT", nargs="?", help="the detections, unless GT is a saved result"
    )


def complete_inputs(arguments: argparse.Namespace) -> None:
    if arguments.dt is None:
        arguments.gt = hold_if_pipe(arguments.gt)
        require_saved(arguments.gt, "DT")
        arguments.dt = arguments.gt


def require_saved(path: str, absent: str) -> None:
    if not is_saved_result(path):
        reason = "is no saved result" if os.path.exists(path) else "is not there"
        raise InputError(
            f"The argument {absent} is required, as {path} {reason}. Give the ground truth, "
            "and then the detections."
        )


def keywords_for(gt: PathLike, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the flags as keywords. A saved result's protocol and classes are their defaults."""
    keywords = scoring_keywords(arguments)
    if is_saved_result(os.fspath(gt)):
        from deteval._detection.saving import saved_choices

        protocol, classes = saved_choices(os.fspath(gt))
        keywords["protocol"] = arguments.protocol or protocol
        if not keywords.get("classes") and not keywords.get("class_map"):
            keywords["classes"] = classes
    return keywords


def result_of(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> DetectionResult:
    """Score or load a result, and then refuse it or warn, as the flags say."""
    return reported(quiet_result_of(gt, dt, arguments), arguments)


def reported(result: DetectionResult, arguments: argparse.Namespace) -> DetectionResult:
    """Raise a result's first refusal that is not accepted, or else emit its warnings."""
    findings = emit_warnings(result.warnings, strict=arguments.strict, accept=arguments.accept)
    return replace(result, warnings=findings)


def quiet_result_of(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> DetectionResult:
    """Score the inputs, or load a saved result that no flag changes. Nothing is emitted."""
    flags = scoring_keywords(arguments)
    changes = [name for name, value in flags.items() if value is not None and value != {}]
    if gt == dt and is_saved_result(os.fspath(gt)) and set(changes) <= set(_CHANGE_NO_SCORE):
        from deteval._api.saving import load

        with parallel.using(arguments.threads):
            return load(dt)
    from deteval._api.result import DetectionResult
    from deteval._detection.pipeline import evaluate_quietly

    result = DetectionResult._of(evaluate_quietly(gt, dt, **keywords_for(gt, arguments)))
    if {"protocol", "max_dets"}.isdisjoint(changes) and "max_dets" not in flags["rules"]:
        return replace(result, _keeps_cap=False)  # nobody chose a saved result's protocol here
    return result


def deployed_result_of(arguments: argparse.Namespace) -> DetectionResult:
    """Do as `result_of`, but lift a `max_dets` that the user did not choose."""
    from deteval._detection.scores import as_deployed

    result = quiet_result_of(arguments.gt, arguments.dt, arguments)
    enforce(result.warnings, arguments.accept)
    with parallel.using(arguments.threads):
        return reported(as_deployed(result), arguments)
