"""The way from input to result: read, check, match, score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from deteval import parallel
from deteval.checks.validity import leave_out_unknown_classes, require_valid
from deteval.curves.classes import score_classes
from deteval.data.columns import Detections, GroundTruth
from deteval.data.tables import Classes
from deteval.errors import Finding, announce
from deteval.formats.load import DetectionSource, TruthSource, load
from deteval.matching.matcher import match_joined
from deteval.matching.selection import labels_of
from deteval.matching.table import MatchTable
from deteval.protocols import Protocol, resolve_protocol
from deteval.result import DetectionResult


def evaluate(
    gt: TruthSource,
    dt: DetectionSource,
    protocol: str | Protocol = "coco",
    iou_type: str | None = None,
    *,
    iou: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> DetectionResult:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt : path, COCO dict or list, or columns
        Neither is modified.
    protocol : str or Protocol, default "coco"
    iou_type : str, optional
        The geometry that is compared. By default the protocol's own, which is "bbox" for COCO.
    iou, max_dets : number or list, optional
        IoU thresholds and detection caps in place of the protocol's. The largest cap gives the
        headline.
    area_ranges : mapping, optional
        Size ranges in place of the protocol's, as ``{"tiny": (0, 256)}`` in square pixels.
    strict : bool, default False
        Refuse input that would get a warning.
    threads : int, optional
        By default, one a core. The result does not depend on it.

    Raises
    ------
    InputError
        For input that cannot be scored.

    Examples
    --------
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> evaluate(gt, dt)
    <DetectionResult coco bbox: mmAP 0.7000, mAP@0.5 1.0000, 1 image, 1 class>
    """
    rules = resolve_protocol(protocol, iou_type, iou=iou, max_dets=max_dets, area_ranges=area_ranges)
    with parallel.using(threads):
        result = evaluate_joined(*load(gt, dt, rules.iou_type), rules)
    announce(result.warnings, strict=strict)
    return result


def evaluate_joined(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> DetectionResult:
    """Check and score two sides that are on the same tables. Findings are not announced."""
    require_valid(truth, detections)
    truth, detections, findings = leave_out_unknown_classes(truth, detections)
    return summarise(match_joined(truth, detections, protocol), findings)


def summarise(table: MatchTable, findings: Sequence[Finding] = ()) -> DetectionResult:
    protocol, truth = table.protocol, table.truth
    classes = Classes.of(["all"]) if protocol.class_agnostic else truth.classes
    return DetectionResult(
        protocol=protocol,
        classes=classes,
        n_images=len(truth.images),
        n_objects=np.bincount(labels_of(truth, protocol)[table.counted[0]], minlength=len(classes)),
        n_detections=np.bincount(labels_of(table.detections, protocol), minlength=len(classes)),
        warnings=tuple(findings),
        _scores=score_classes(table.outcomes, protocol),
        _matches=table,
        _normalised=truth.normalised,
    )
