"""The scores of a result, and its table of classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from deteval._detection.benchmarks import metrics_of, summary_of
from deteval._detection.benchmarks.base import Scorer
from deteval._detection.scores import DetectionScores
from deteval._detection.unranked import UNRANKED_IOU
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.records import records
from deteval._utils.text import fraction, pluralize, printable
from deteval.aggregate import Metric
from deteval.protocols import Protocol

_FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}
_MAX_SHOWN_CLASSES = 30


def summary(result: DetectionScores) -> Iterator[Block]:
    protocol = result.protocol
    if result.scorer is not None:
        yield from (*_of_benchmark(result, result.scorer), "", *footer_lines(result))
        return
    if result.unranked:
        yield from _unranked(result.unranked)
    headline = [["mmAP", fraction(result.mmap), _thresholds(protocol)]]
    if (uncapped := result.mmap_without_cap) is not None:
        cap = f"{protocol.max_dets[-1]:,} detections per {protocol.cap_scope.replace('_', ' ')}"
        headline.append(["without cap", fraction(uncapped), f"mmAP without the cap of {cap}"])
    if protocol.find_threshold(0.5) is not None:
        headline.append(["mAP@0.5", fraction(result.map_at(0.5)), ""])
    meanings = {metric.name: _meaning(metric, protocol) for metric in metrics_of(protocol)}
    meanings |= result.undefined
    rows = [[name, fraction(value), meanings[name]] for name, value in result.metrics.items()]
    if len(rows) == 1 and not result.undefined:  # the headline once more
        rows = []
    yield Table([*headline, "", *rows] if rows else headline, (0, 2), has_header=False)
    yield from ("", *footer_lines(result))


def _of_benchmark(result: DetectionScores, scorer: Scorer) -> Iterator[Block]:
    name, value, lower_is_better = result.headline
    yield f"{name}  {fraction(value)}" + ("  lower is better" if lower_is_better else "")
    for rows in scorer.tables(result.metrics):
        yield from ("", Table(rows, () if rows[0][0] else (0,)))
    yield from (f"{name} is undefined: {why}." for name, why in result.undefined.items())


def with_warnings(blocks: Iterable[Block], warnings: Iterable[Finding]) -> list[Block]:
    """For a result that is shown after its warnings have scrolled away, or were filtered."""
    return [*blocks, *(f"warning: {finding.message}" for finding in warnings)]


def overview(result: DetectionScores) -> list[Block]:
    """The summary and, unless they are too many to scroll past, the classes."""
    classes: list[Block] = [f'For the {len(result.classes):,} classes, call to_pandas("classes").']
    if len(result.classes) <= _MAX_SHOWN_CLASSES:
        classes = list(class_table(result))
    return [*with_warnings(summary(result), result.warnings), *classes]


def footer_lines(result: DetectionScores) -> Iterator[str]:
    """What was scored, and how it was read."""
    protocol = result.protocol
    yield (
        f"{printable(protocol.name)} protocol, {protocol.iou_type}: "
        f"{pluralize(result.n_images, 'image')}, "
        f"{pluralize(int(result.n_objects.sum()), 'object')} in "
        f"{pluralize(int((result.n_objects > 0).sum()), 'class', 'classes')}, "
        f"{pluralize(int(result.n_detections.sum()), 'detection')}"
    )
    yield from map(printable, result.notes)


def _unranked(scores: dict[str, float]) -> list[Block]:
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
    return [Table(rows, (0, 2), has_header=False), "", caution]


def class_table(result: DetectionScores, score: float | None = None) -> Iterator[Block]:
    """Precision and recall are at `score`, or else at each class's best threshold."""
    from deteval._analysis.tables import class_columns  # which a plain summary can do without

    columns, scores = class_columns(result, score), ("AP", "AP50", "AP75", "AR")
    at_best = {"threshold": "score", "precision": "precision", "recall": "recall", "f1": "F1"}
    at_best = at_best if "f1" in columns else {}
    rows = [
        [
            str(row["id"]), row["name"], f"{row['objects']:,}", f"{row['detections']:,}",
            *(fraction(row[name]) for name in scores),
            *(fraction(row[name], 3) for name in at_best),
        ]
        for row in records(columns)
    ]  # fmt: skip
    yield Table([["id", "class", "objects", "detections", *scores, *at_best.values()], *rows], (1,))
    if at_best:
        iou = result.protocol.threshold_names[result.protocol.find_threshold(0.5) or 0]
        lowest = "the score with the class's best F1" if score is None else f"the score {score:g}"
        yield f"Precision, recall and F1 are at IoU {iou}, from {lowest}."
    if diagnosed := summary_of(result.protocol).diagnosed:
        yield f"These are not the benchmark's own numbers. They are of {diagnosed}."
    if not result.n_objects.all():
        yield "A class without objects has no AP, and is left out of the means."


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
