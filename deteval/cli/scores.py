"""What ``deteval eval`` computes and prints."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from deteval._utils.files import PathLike
from deteval.aggregate import Metric, metrics_of
from deteval.cli.footer import footer_lines
from deteval.cli.options import reading_keywords, scoring_keywords
from deteval.cli.output import emit_csv, write_output
from deteval.cli.resampling import resampling_keywords, span
from deteval.cli.terminal import fraction, table
from deteval.errors import InputError, pluralize
from deteval.evaluation import evaluate
from deteval.protocols import Protocol
from deteval.result import DetectionResult
from deteval.unranked import UNRANKED_IOU

_FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}


def print_scores(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> int:
    result = _evaluate(gt, dt, arguments)
    lines = list(summary(result))
    if arguments.per_class:
        lines += ["", *class_table(result)]
    extra: dict[str, Any] = {}
    if arguments.interval or resampling_keywords(arguments):
        extra["intervals"], described = _intervals(result, arguments)
        lines += ["", *described]
    if arguments.verify:
        from deteval.cli.verify import verify

        options = [*reading_keywords(arguments).values(), arguments.drop_invalid or None]
        as_given = all(option is None for option in options)
        verification = verify(result, (arguments.gt, arguments.dt) if as_given else None)
        lines += ["", *verification.lines()]
        extra["verify"] = verification.to_dict()
    if arguments.csv:
        emit_csv(arguments.csv, result.per_class())
    if arguments.plots:
        from deteval.cli.plots import write_detection_plots

        lines += ["", write_detection_plots(arguments.plots, result, [arguments.gt, arguments.dt])]
    write_output(
        arguments.json, lambda: result.to_dict() | extra, [] if arguments.csv == "-" else lines
    )
    return 1 if arguments.verify and not extra["verify"]["agrees"] else 0


def _evaluate(gt: PathLike, dt: PathLike, arguments: argparse.Namespace) -> DetectionResult:
    keywords = scoring_keywords(arguments)
    if arguments.scheduler is None:
        return evaluate(gt, dt, **keywords)
    if arguments.verify or arguments.plots or arguments.interval or resampling_keywords(arguments):
        raise InputError(
            "--verify, --plots and --interval need every match in one process. Leave them out, "
            "or leave out --scheduler.",
            "not-distributed",
        )
    from deteval import distributed

    return distributed.evaluate(gt, dt, scheduler=arguments.scheduler, **keywords)


def _intervals(
    result: DetectionResult, arguments: argparse.Namespace
) -> tuple[dict[str, Any], list[str]]:
    """Compute the intervals of one model, and return them as JSON and as lines of text."""
    from deteval.analysis.bootstrap import intervals

    found = intervals(
        result, strict=arguments.strict, threads=arguments.threads, **resampling_keywords(arguments)
    )
    rows = [["mmAP", span(found.mmap)]]
    if result.protocol.find_threshold(0.5) is not None:
        rows.append(["mAP@0.5", span(found.map50)])
    if arguments.per_class:
        names = dict(zip(result.classes.ids, result.classes.names, strict=True))
        rows += [[f"AP of {names[key]}", span(ap)] for key, ap in found.classes.items()]
    settings = found.resampling
    title = (
        f"{settings.level} intervals, from {settings.resamples:,} resamples of the images "
        f"(seed {settings.seed}):"
    )
    return found.to_dict(), [title, *table(rows)]


def summary(result: DetectionResult) -> Iterator[str]:
    protocol = result.protocol
    if result.unranked:
        yield from _unranked(result.unranked)
    headline = [["mmAP", fraction(result.mmap), _thresholds(protocol)]]
    if protocol.find_threshold(0.5) is not None:
        headline.append(["mAP@0.5", fraction(result.map_at(0.5)), ""])
    meanings = {metric.name: _meaning(metric, protocol) for metric in metrics_of(protocol)}
    meanings |= result.undefined
    rows = [[name, fraction(value), meanings[name]] for name, value in result.metrics.items()]
    if len(rows) == 1 and not result.undefined:  # the headline once more
        rows = []
    lines = table([*headline, *rows], left=(0, 2))
    for block in filter(None, (lines[: len(headline)], lines[len(headline) :])):
        yield from (*block, "")
    yield from footer_lines(result)


def _unranked(scores: dict[str, float]) -> list[str]:
    tp, fp, fn = (int(scores[name]) for name in ("tp", "fp", "fn"))
    rows = [
        ["F1", fraction(scores["f1"]), f"IoU {UNRANKED_IOU:.2f}, all classes together"],
        [
            "precision",
            fraction(scores["precision"]),
            f"{tp:,} of {pluralize(tp + fp, 'detection')}",
        ],
        ["recall", fraction(scores["recall"]), f"{tp:,} of {pluralize(tp + fn, 'object')}"],
    ]
    caution = "No scores rank these detections, so AP depends on the order of images and boxes:"
    return [*table(rows, left=(0, 2)), "", caution]


def class_table(result: DetectionResult) -> list[str]:
    scores = ("AP", "AP50", "AP75", "AR")
    rows = [
        [
            str(row["id"]), row["name"], f"{row['objects']:,}", f"{row['detections']:,}",
            *(fraction(row[name]) for name in scores),
        ]
        for row in result.per_class()
    ]  # fmt: skip
    lines = table([["id", "class", "objects", "detections", *scores], *rows], left=(1,))
    if not result.n_objects.all():
        lines.append("A class without objects has no AP, and is left out of the means.")
    return lines


def _thresholds(protocol: Protocol) -> str:
    names = sorted(protocol.threshold_names)
    if len(names) <= 3:
        return f"IoU {', '.join(names)}"
    return f"IoU {names[0]} to {names[-1]}, {len(names)} thresholds"


def _meaning(metric: Metric, protocol: Protocol) -> str:
    if metric.quantity.endswith("at_cut"):
        return f"{metric.quantity.partition('_')[0]} at the score with the best mean F1"
    if metric.iou is not None:
        return f"IoU {metric.iou:.2f}"
    if metric.area:
        return f"{protocol.area_ranges[metric.area].name} objects"
    if metric.frequency:
        return f"{_FREQUENCIES[metric.frequency]} classes"
    if metric.quantity == "recall" and protocol.max_dets:
        scope = protocol.cap_scope.replace("_", " ")
        return f"recall with {pluralize(protocol.max_dets[metric.cap], 'detection')} per {scope}"
    return "all objects"
