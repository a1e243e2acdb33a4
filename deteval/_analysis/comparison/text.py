"""The sentences and tables of a comparison."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from deteval._analysis.comparison.compare import ClassDifference, Comparison, Difference
from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS
from deteval._detection.benchmarks import summary_of
from deteval._utils.display import Block, Table
from deteval._utils.text import fraction, pluralize, span

MAX_CLASSES = 20
_MAX_OBJECTS = 5


def overview(
    comparison: Comparison, most: int | None = MAX_CLASSES, models: Sequence[str] = ()
) -> Iterator[Block]:
    """`most` is the number of classes to list, and `models` are lines that name A and B."""
    classes = most_changed(comparison, most)
    yield from (*opening(comparison), "")
    yield Table(score_rows(comparison), (0, 5))
    yield ""
    yield Table(class_rows(comparison, classes), (0, 8))
    yield from (*class_notes(comparison, classes), "", changes(comparison))
    if examples := object_rows(comparison):
        yield Table(examples, (0, 1, 2, 3))
    yield from ("", *models, method(comparison), *comparison.notes)


def opening(comparison: Comparison) -> Iterator[str]:
    yield comparison.conclusion
    if comparison.gate:
        drop = f"{comparison.max_drop:g}"
        yield {
            "pass": f"Gate passed: B loses no more than {drop}.",
            "fail": f"Gate failed: B loses more than {drop}.",
            "inconclusive": f"Gate inconclusive: B may or may not lose more than {drop}. "
            "More images would narrow the interval.",
        }[comparison.gate]


def _cells(item: Difference) -> list[str]:
    delta = "n/a" if math.isnan(item.delta) else f"{item.delta:+.4f}"
    return [fraction(item.a), fraction(item.b), delta, span(item.interval, "+.4f")]


def _flag(item: Difference) -> str:
    return item.verdict if item.verdict in ("better", "worse") else ""


def _headings(comparison: Comparison) -> list[str]:
    return ["A", "B", "B - A", f"{comparison.resampling.level} interval"]


def score_rows(comparison: Comparison) -> list[list[str]]:
    scores = {comparison.a.headline.name: comparison.headline, "mmAP": comparison.mmap}
    if comparison.a.protocol.find_threshold(0.5) is not None:
        scores["mAP@0.5"] = comparison.map50
    rows = [[name, *_cells(item), _flag(item)] for name, item in scores.items()]
    return [["", *_headings(comparison), ""], *rows]


def most_changed(comparison: Comparison, most: int | None) -> list[ClassDifference]:
    """From the worst loss to the best gain. Clear changes are chosen before large ones."""
    by_weight = sorted(
        comparison.classes, key=lambda item: (not _flag(item.ap), -abs(item.ap.delta))
    )
    return sorted(by_weight[:most], key=lambda item: item.ap.delta)


def class_rows(comparison: Comparison, classes: Sequence[ClassDifference]) -> list[list[str]]:
    rows = [
        [
            item.name, f"{item.objects:,}", *_cells(item.ap),
            f"{item.newly_found:,}", f"{item.newly_lost:,}", _flag(item.ap),
        ]
        for item in classes
    ]  # fmt: skip
    return [["class", "objects", *_headings(comparison), "found", "lost", ""], *rows]


def class_notes(comparison: Comparison, classes: Sequence[ClassDifference]) -> Iterator[str]:
    if diagnosed := summary_of(comparison.a.protocol).diagnosed:
        name = comparison.a.headline.name
        yield f"Only {name} is the benchmark's own number. The others are of {diagnosed}."
    if len(classes) < len(comparison.classes):
        yield f"These {len(classes)} of {len(comparison.classes):,} changed most."
    if any(math.isnan(item.ap.interval.low) for item in classes):
        yield f"A class on fewer than {MIN_IMAGES_OF_CLASS} images gets no interval."
    if len(classes) > 1 and any(_flag(item.ap) for item in classes):
        chance = f"{(1 - comparison.resampling.confidence) * 100:g}%"
        yield f"By chance alone, about {chance} of unchanged classes are marked better or worse."


def changes(comparison: Comparison) -> str:
    score = "any score" if comparison.min_score is None else f"scores from {comparison.min_score:g}"
    return (
        f"B newly finds {pluralize(len(comparison.newly_found), 'object')} and newly loses "
        f"{len(comparison.newly_lost):,}, at IoU {comparison.iou:g} with {score}."
    )


def object_rows(comparison: Comparison) -> list[list[str]]:
    rows = [
        [
            change, str(item["file_name"] or item["image_id"]), item["class"],
            " ".join("n/a" if side is None else f"{side:.5g}" for side in item["bbox"]),
            f"{item['score']:.3f}",
        ]
        for change, objects in (("lost", comparison.newly_lost), ("found", comparison.newly_found))
        for item in objects.to_list()[:_MAX_OBJECTS]
    ]  # fmt: skip
    return rows and [["most confident", "image", "class", "x y width height", "score"], *rows]


def method(comparison: Comparison) -> str:
    protocol, settings = comparison.a.protocol, comparison.resampling
    return (
        f"{protocol.name} protocol, {protocol.iou_type}: {settings.resamples:,} paired resamples "
        f"of {pluralize(comparison.n_images, 'image')}, seed {settings.seed}"
    )
