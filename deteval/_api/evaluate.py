"""`deteval.evaluate`, with the description of every option."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from deteval._api.result import DetectionResult
from deteval._detection.pipeline import Input, evaluate_quietly
from deteval._io.options import ReadKeywords
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import (
    Accept,
    emit_warnings,
)
from deteval.protocols import Protocol


def evaluate(
    gt: Input,
    dt: Input,
    protocol: ProtocolName | str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    iou: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
    sigmas: Sequence[float] | None = None,
    rules: Mapping[str, Any] | None = None,
    strict: bool = False,
    accept: Accept = None,
    drop_invalid: bool = False,
    threads: int | None = None,
    **reading: Unpack[ReadKeywords],
) -> DetectionResult:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt : path, or data in memory
        The ground truth and the detections. A path is a file or a folder, in any format of
        docs/formats.md. In memory, they may be COCO's dicts, lists or objects, data frames, what
        `read` gives, or a list, stream or mapping with a dict or a framework's object for
        each image: see docs/training.md. Neither input is modified.
    protocol : str or Protocol, optional
        The rules: "coco", "voc07", "voc12", "lvis", "lvis-fixed", "openimages", "dota",
        "ultralytics", or a release such as "ultralytics-8.3.0". See docs/protocols.md. For "kitti",
        "kitti-loose", "nuscenes", "crowdhuman", "citypersons", "widerface", "visdrone" and
        "crowdpose", see docs/benchmarks.md. By default COCO's, except for what the input states:
        an LVIS file gets LVIS's rules, for one. ``result.notes`` tells of each such change.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry that is compared. By default the protocol's own, which is "bbox" for COCO.
        If no protocol is named either, detections without boxes are scored by their shapes.
    iou, max_dets : number or list, optional
        IoU thresholds and detection caps in place of the protocol's. The largest cap gives the
        headline.
    area_ranges : mapping, optional
        Size ranges in place of the protocol's, as ``{"tiny": (0, 256)}`` in square pixels.
    sigmas : list, optional
        One tolerance per keypoint, in place of the protocol's.
    rules : mapping, optional
        Any other fields of `Protocol` to change, by name.
    strict : bool, default False
        Refuse input that would get a warning.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead: see docs/warnings.md.
    drop_invalid : bool, default False
        Leave out rows that cannot be scored, and count them in a warning, instead of refusing.
    threads : int, optional
        By default one per core, up to 16. The result does not depend on it.
    gt_format, dt_format : str, optional
        The name of a format. By default it is detected from the files, as the next three options
        are, and ``result.notes`` says how they were read.
    gt_box_format, dt_box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, optional
        What the four numbers of a box mean. Boxes that are converted already stay as they are.
    gt_coordinates, dt_coordinates : {"pixels", "normalised", "percent", "thousandths"}, optional
        Whether coordinates are pixels, or run to 1, 100 or 1000 across the image.
    dt_score_position : {"second", "last"}, optional
        Where the score stands in a line of text.
    gt_names, dt_names : path, list or mapping, optional
        The names of numbered classes. Classes are joined by name when both inputs have names.
    dt_class_offset, dt_image_offset : int, optional
        Subtracted from the detections' class ids, and from their image ids.
    dt_input_size : number or pair, optional
        The width and height of the network's input, if the boxes were never scaled back from it.
    dt_resize : {"stretch", "letterbox", "pad", "short-side"}, default "stretch"
        How each image was brought to that size: see docs/formats.md.
    images : path, optional
        The folder of images, whose sizes scale normalised boxes.
    image_sizes : path or mapping, optional
        The same sizes from a table of image, width and height.
    image_list : path or list, optional
        The images to score, including those without objects. All others are left out.
    image_labels : path, optional
        The image-level labels of Open Images.
    class_hierarchy : path or mapping, optional
        The class hierarchy of Open Images: objects also count for every class above their own.
    classes : list, optional
        The only classes to score, by name or id. They are chosen after `class_map`.
    class_map : mapping, optional
        New names for classes, on both sides. Classes that get one name are merged.
    split : str, optional
        The part of a data set to score, such as "test". By default, that of a data.yaml is "val".

    Returns
    -------
    DetectionResult
        The scores, the matches behind them, and any warnings and notes.

    Raises
    ------
    InputError
        For input that cannot be scored, or whose score is known to be wrong.

    Examples
    --------
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> evaluate(gt, dt)
    <DetectionResult coco bbox: mmAP 0.7000, mAP@0.5 1.0000, 1 image, 1 class>
    """
    result = evaluate_quietly(
        gt,
        dt,
        protocol,
        iou_type,
        iou=iou,
        max_dets=max_dets,
        area_ranges=area_ranges,
        sigmas=sigmas,
        rules=rules,
        drop_invalid=drop_invalid,
        threads=threads,
        **reading,
    )
    findings = emit_warnings(result.warnings, strict=strict, accept=accept)
    return replace(DetectionResult._of(result), warnings=findings)
