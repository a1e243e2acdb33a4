"""The entry point: from files or objects to a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from deteval._utils import parallel
from deteval.findings import emit_warnings
from deteval.formats.load import DetectionSource, TruthSource, load
from deteval.formats.options import ReadOptions
from deteval.protocols import Protocol, resolve_protocol
from deteval.result import DetectionResult
from deteval.scoring import evaluate_joined


class Options(ReadOptions, total=False):
    """The keywords of :func:`evaluate`, for a function that passes them on."""

    iou: float | Sequence[float] | None
    max_dets: int | Sequence[int] | None
    area_ranges: Mapping[str, tuple[float, float]] | None
    sigmas: Sequence[float] | None
    rules: Mapping[str, Any] | None
    strict: bool
    drop_invalid: bool
    threads: int | None


def evaluate(
    gt: TruthSource,
    dt: DetectionSource,
    protocol: str | Protocol = "coco",
    iou_type: str | None = None,
    *,
    iou: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
    sigmas: Sequence[float] | None = None,
    rules: Mapping[str, Any] | None = None,
    strict: bool = False,
    drop_invalid: bool = False,
    threads: int | None = None,
    **reading: Unpack[ReadOptions],
) -> DetectionResult:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt : path, COCO dict, list or object, data frame, or columns
        A path is a file or a folder, in any format of docs/formats.md. Neither is modified.
    protocol : str or Protocol, default "coco"
    iou_type : str, optional
        The geometry that is compared. By default the protocol's own, which is "bbox" for COCO.
    iou, max_dets : number or list, optional
        IoU thresholds and detection caps in place of the protocol's. The largest cap gives the
        headline.
    area_ranges : mapping, optional
        Size ranges in place of the protocol's, as ``{"tiny": (0, 256)}`` in square pixels.
    sigmas : list, optional
        One tolerance a keypoint, in place of the protocol's.
    rules : mapping, optional
        Any other fields of :class:`Protocol` to change, by name.
    strict : bool, default False
        Refuse input that would get a warning.
    drop_invalid : bool, default False
        Leave out rows that cannot be scored, and count them in a warning, instead of refusing.
    threads : int, optional
        By default, one a core. The result does not depend on it.
    gt_format, dt_format : str, optional
        By default told from the files, as are the next three. ``result.notes`` says how.
    gt_box_format, dt_box_format : {"xyxy", "xywh", "cxcywh"}, optional
    gt_coordinates, dt_coordinates : {"pixels", "normalised"}, optional
    dt_score_position : {"second", "last"}, optional
        Where the score stands in a line of text.
    gt_names, dt_names : path, list or mapping, optional
        The names of numbered classes. Classes are joined by name when both sides have names.
    dt_class_offset : int, optional
        Subtracted from the detections' class ids.
    images : path, optional
        The folder of images, whose sizes scale normalised boxes.
    image_sizes : path or mapping, optional
        The same sizes from a table of image, width and height.
    image_list : path or list, optional
        The images to score, those without objects too. All others are left out.
    image_labels : path, optional
        The image-level labels of Open Images.
    class_hierarchy : path or mapping, optional
        The class hierarchy of Open Images: objects also count for every class above their own.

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
    chosen = resolve_protocol(
        protocol,
        iou_type,
        iou=iou,
        max_dets=max_dets,
        area_ranges=area_ranges,
        sigmas=sigmas,
        rules=rules,
    )
    with parallel.using(threads):
        loaded = load(gt, dt, chosen.iou_type, **reading)
        result = evaluate_joined(loaded.truth, loaded.detections, chosen, drop_invalid)
    unscored = any(finding.code == "no-scores" for finding in loaded.findings)
    found = [each for each in result.warnings if not (unscored and each.code == "equal-scores")]
    result = replace(result, notes=loaded.notes + result.notes, warnings=(*loaded.findings, *found))
    emit_warnings(result.warnings, strict=strict)
    return result
