"""What ``deteval eval`` computes and prints."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from deteval._api.result import DetectionResult, class_table
from deteval._utils.display import as_lines
from deteval._utils.errors import InputError
from deteval._utils.files import PathLike, is_saved_result
from deteval._utils.records import records
from deteval.cli.inputs import quiet_result_of, reported, result_of
from deteval.cli.options import reading_keywords, scoring_keywords
from deteval.cli.output import emit_csv, write_output
from deteval.cli.resampling import resampling_keywords


def print_scores(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> int:
    result = _evaluate(gt, dt, arguments)
    lines = list(as_lines(result._blocks()))
    if arguments.per_class:
        lines += ["", *as_lines(class_table(result, arguments.score_floor))]
    extra: dict[str, Any] = {}
    if arguments.interval or resampling_keywords(arguments):
        from deteval._analysis.intervals import intervals

        keywords = resampling_keywords(arguments)
        bounds = intervals(result, strict=arguments.strict, threads=arguments.threads, **keywords)
        extra["intervals"] = bounds._json() | {"warnings": bounds.to_dict()["warnings"]}
        lines += ["", *as_lines(bounds._blocks(arguments.per_class))]
    if arguments.verify:
        from deteval.compat._verification import verify

        options = [*reading_keywords(arguments).values(), arguments.drop_invalid or None]
        is_read_plainly = all(option is None for option in options) and arguments.gt != arguments.dt
        verification = verify(result, (arguments.gt, arguments.dt) if is_read_plainly else None)
        lines += ["", *verification.lines()]
        extra["verify"] = verification.to_dict()
    if arguments.csv:
        from deteval._analysis.tables import class_columns

        emit_csv(arguments.csv, records(class_columns(result, arguments.score_floor)))
    if arguments.save:
        result.save(arguments.save, overwrite=arguments.overwrite)
    if arguments.plots:
        from deteval.cli.plots import write_detection_plots

        lines += ["", write_detection_plots(arguments.plots, result, arguments.overwrite)]
    write_output(
        arguments.json, lambda: result.to_dict() | extra, [] if arguments.csv == "-" else lines
    )
    return 1 if arguments.verify and not extra["verify"]["agrees"] else 0


def _evaluate(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> DetectionResult:
    if arguments.scheduler is None:
        return (_literal_result if arguments.verify else result_of)(gt, dt, arguments)
    needs_matches = arguments.verify or arguments.plots or arguments.save or arguments.interval
    if needs_matches or resampling_keywords(arguments):
        raise InputError(
            "--verify, --plots, --save and --interval need every match in one process. Leave them "
            "out, or leave out --scheduler.",
            "not-distributed",
        )
    from deteval import distributed

    return distributed.evaluate(
        gt, dt, scheduler=arguments.scheduler, **scoring_keywords(arguments)
    )


def _literal_result(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> DetectionResult:
    """Score as pycocotools would: by COCO's rules, and with warnings in place of refusals."""
    if arguments.protocol is None and not is_saved_result(arguments.gt):
        arguments = argparse.Namespace(**vars(arguments) | {"protocol": "coco"})
    result = quiet_result_of(gt, dt, arguments)
    findings = tuple(replace(finding, tolerated=True) for finding in result.warnings)
    return reported(replace(result, warnings=findings), arguments)
