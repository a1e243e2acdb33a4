"""The registry of metric sets, one for each value of a protocol's `summary`.

A metric set names the protocol's numbers and its headline, and is imported on first use.
"""

from __future__ import annotations

from importlib import import_module

from deteval._detection.benchmarks.base import MetricSet
from deteval.aggregate import Metric
from deteval.protocols import Protocol

METRIC_SETS = {
    "coco": "means:COCO",
    "lvis": "means:LVIS",
    "map": "means:MAP",
    "ultralytics": "means:ULTRALYTICS",
    "kitti": "kitti:METRICS",
    "kitti-loose": "kitti:LOOSE",
    "nuscenes": "nuscenes:METRICS",
    "crowdhuman": "crowdhuman:METRICS",
    "citypersons": "citypersons:METRICS",
    "widerface": "widerface:METRICS",
    "visdrone": "visdrone:METRICS",
    "crowdpose": "crowdpose:METRICS",
}


def metrics_of(protocol: Protocol) -> list[Metric]:
    """Return those of the protocol's numbers that are means of the common matches."""
    return metric_set_of(protocol).means(protocol)


def metric_set_of(protocol: Protocol) -> MetricSet:
    module, _, variable = METRIC_SETS[protocol.summary].partition(":")
    return getattr(import_module(f"deteval._detection.benchmarks.{module}"), variable)
