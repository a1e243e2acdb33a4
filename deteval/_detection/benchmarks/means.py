"""The metric sets whose numbers are all means of AP or recall from the common matches."""

from __future__ import annotations

from deteval._detection.benchmarks.base import MetricSet
from deteval.aggregate import Metric
from deteval.protocols import Protocol

_AREA_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}


def _by_size(protocol: Protocol, prefix: str, quantity: str = "ap", tail: str = "") -> list[Metric]:
    ranges = list(enumerate(protocol.area_ranges))[1:]  # the first is the headline's
    return [
        Metric(prefix + _AREA_SUFFIXES.get(size.name, f"_{size.name}") + tail, quantity, area=area)
        for area, size in ranges
    ]


def _family(protocol: Protocol, prefix: str, quantity: str) -> list[Metric]:
    at_one_iou = [Metric(f"{prefix}{iou}", quantity, iou / 100) for iou in (50, 75)]
    return [Metric(prefix, quantity), *at_one_iou, *_by_size(protocol, prefix, quantity)]


def _coco(protocol: Protocol) -> list[Metric]:
    if protocol.geometry.recall_by_iou:
        return [*_family(protocol, "AP", "ap"), *_family(protocol, "AR", "recall")]
    by_limit = [
        Metric(f"AR{limit}", "recall", cap=at) for at, limit in enumerate(protocol.max_dets)
    ]
    recalls = [*(by_limit or [Metric("AR", "recall")]), *_by_size(protocol, "AR", "recall")]
    return [*_family(protocol, "AP", "ap"), *recalls]


def _lvis(protocol: Protocol) -> list[Metric]:
    limit = f"@{protocol.max_dets[-1]}" if protocol.max_dets else ""
    by_frequency = [Metric(f"AP{group}", frequency=group) for group in "rcf"]
    recalls = [Metric(f"AR{limit}", "recall"), *_by_size(protocol, "AR", "recall", limit)]
    return [*_family(protocol, "AP", "ap"), *by_frequency, *recalls]


def _ultralytics(protocol: Protocol) -> list[Metric]:
    at_best_f1 = [Metric("P", "precision_at_best_f1", 0.5), Metric("R", "recall_at_best_f1", 0.5)]
    return [*at_best_f1, Metric("mAP50", iou=0.5), Metric("mAP50-95"), *_by_size(protocol, "mAP")]


COCO, LVIS, ULTRALYTICS = MetricSet(_coco), MetricSet(_lvis), MetricSet(_ultralytics)
MAP = MetricSet(lambda protocol: [Metric("mAP"), *_by_size(protocol, "mAP")])
