"""The entry point: from files or objects to a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from deteval import parallel
from deteval.errors import announce
from deteval.formats.load import DetectionSource, TruthSource, load
from deteval.protocols import Protocol, resolve_protocol
from deteval.result import DetectionResult
from deteval.scoring import evaluate_joined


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
    drop_invalid: bool = False,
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
    drop_invalid : bool, default False
        Leave out rows that cannot be scored, and count them in a warning, instead of refusing.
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
    rules = resolve_protocol(
        protocol, iou_type, iou=iou, max_dets=max_dets, area_ranges=area_ranges
    )
    with parallel.using(threads):
        result = evaluate_joined(*load(gt, dt, rules.iou_type), rules, drop_invalid)
    announce(result.warnings, strict=strict)
    return result
