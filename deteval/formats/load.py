"""Reads the two sides, whatever they are, and joins them."""

from __future__ import annotations

from deteval import parallel
from deteval.data.columns import Detections, GroundTruth
from deteval.data.join import join
from deteval.formats.coco import reader as coco
from deteval.formats.coco.document import CocoSource

TruthSource = CocoSource | GroundTruth
DetectionSource = CocoSource | Detections


def load(gt: TruthSource, dt: DetectionSource, iou_type: str) -> tuple[GroundTruth, Detections]:
    truth, detections = parallel.both(
        lambda: gt if isinstance(gt, GroundTruth) else coco.read_ground_truth(gt, iou_type),
        lambda: dt if isinstance(dt, Detections) else coco.read_detections(dt, iou_type),
    )
    return join(truth, detections)
