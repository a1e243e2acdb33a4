"""``deteval check``: judge a model against the requirements of the settings file."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from deteval._analysis.intervals import Resampling
from deteval._analysis.requirements.result import Check
from deteval._analysis.short_paths import PathShortener
from deteval._api.check import by_task, check_detector, check_tracker, required
from deteval._api.result import DetectionResult
from deteval._api.trackers import is_for_trackers_only
from deteval._detection.pipeline import Options
from deteval._detection.scores import DetectionScores
from deteval._io.options import OPTIONS
from deteval._utils.display import as_lines
from deteval._utils.errors import InputError
from deteval._utils.files import is_pipe, is_saved_result
from deteval._utils.outputs import JUNIT, VERDICTS
from deteval.cli.inputs import add_inputs, complete_inputs
from deteval.cli.models import evaluate_each, named_paths
from deteval.cli.options import add_scoring_options, option_files, scoring_keywords
from deteval.cli.output import (
    GATE_STATUS,
    add_json_and_overwrite,
    emit,
    guard_outputs,
    write_output,
)
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.cli.trackers import RULES_OF_DETECTION, add_sequences_option, note_unused

EXAMPLES = """\
  deteval check gt.json dt.json
  deteval check new.json --baseline old.json --markdown comment.md

deteval.toml, with the ground truth and one table for each requirement:
  gt = "gt.json"
  [[require]]
  metric = "recall"
  class = "person"
  score = 0.4
  min = 0.8

It exits with 0 if all pass, with 1 if any fails, and else with 3."""
USUAL = "--baseline --markdown --junit --json --config"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--baseline",
        metavar="DT0",
        help="the model that max_drop compares with: detections or a saved result",
    )
    parser.add_argument("--slices", metavar="TABLE", help="a table of images and their groups")
    add_sequences_option(parser)
    parser.set_defaults(require=None, score_floor=None)  # only the settings state requirements
    output = parser.add_argument_group("output")
    output.add_argument(
        "--markdown",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write a comment for a pull request; without FILE, print only that",
    )
    output.add_argument("--junit", metavar="FILE", help="write the verdicts as JUnit XML")
    add_json_and_overwrite(output)
    add_resampling_options(parser)
    add_scoring_options(parser, has_score=True)


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    if arguments.baseline == "":  # as a variable that was never set gives
        raise InputError("--baseline is empty. Give the baseline's detections or saved result.")
    paths = [arguments.dt, *filter(None, [arguments.baseline])]
    inputs = [arguments.gt, *paths, arguments.slices, *option_files(arguments)]
    guard_outputs(arguments, inputs, markdown=VERDICTS, junit=JUNIT)
    of_detector, of_tracker = by_task(required(arguments.require))  # refused before any work
    if not of_detector:
        note_unused(arguments, RULES_OF_DETECTION, "detectors")
    if not of_tracker:
        note_unused(arguments, ["sequences"], "trackers")
    checked, results = judge_models(arguments, paths)
    others = [arguments.gt, *paths, *named_paths(arguments), *filter(None, [arguments.slices])]
    for target, text in (
        (arguments.markdown, checked._markdown),
        (arguments.junit, checked._junit),
    ):
        if target:
            emit(target, text(PathShortener(results, others)))
    is_replaced = "-" in (arguments.markdown, arguments.junit)
    write_output(
        arguments.json, checked.to_dict, () if is_replaced else as_lines(checked._blocks())
    )
    return GATE_STATUS[checked.gate]


def judge_models(
    arguments: argparse.Namespace, paths: list[str], results: Sequence[DetectionScores] = ()
) -> tuple[Check, Sequence[DetectionScores]]:
    """Judge the first model, with any second as its baseline. Score them unless `results` do."""
    of_detector, of_tracker = by_task(required(arguments.require))
    settings = Resampling(**resampling_keywords(arguments))
    if of_detector and of_tracker and any(map(is_pipe, [arguments.gt, *paths])):
        raise InputError("Detection and tracking each read the input. Give files, not pipes.")
    parts = []
    if of_detector:
        rules = None if is_for_trackers_only(arguments.protocol) else arguments.protocol
        of_detection = argparse.Namespace(**vars(arguments) | {"protocol": rules})
        results = results or _evaluate(of_detection, paths)
        running = Options(
            strict=arguments.strict, accept=arguments.accept, threads=arguments.threads
        )
        scoring = None, None, running
        parts.append(
            check_detector(of_detector, None, results, settings, arguments.slices, *scoring)
        )
    if of_tracker:
        keywords = scoring_keywords(arguments) | {"sequences": arguments.sequences}
        parts.append(
            check_tracker(of_tracker, arguments.gt, paths, settings, arguments.protocol, keywords)
        )
    return Check._joined(parts), results


def _evaluate(arguments: argparse.Namespace, paths: list[str]) -> list[DetectionResult]:
    """Score the models. The options for reading detections are not applied to a saved result."""
    stated = [name for name in OPTIONS if name.startswith("dt_") and getattr(arguments, name)]
    if not stated or len(set(map(is_saved_result, paths))) == 1:
        return evaluate_each(arguments, paths)
    for_saved = argparse.Namespace(**vars(arguments) | dict.fromkeys(stated))
    return [
        evaluate_each(for_saved if is_saved_result(path) else arguments, [path])[0]
        for path in paths
    ]
