"""The one path from input to result: read, align, validate, match and score."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from deteval._api.result import DetectionResult, advises_higher_cap, require_scores, without_scores
from deteval._data import Annotations, Classes, Detections, GroundTruth, Id
from deteval._data.geometry import get_geometry
from deteval._detection.benchmarks import summary_of
from deteval._detection.checks import review
from deteval._detection.checks.stated import obey_options
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import validate
from deteval._detection.validation.rows import check_has_objects, leave_out_unknown_classes
from deteval._io.inference import Aligned, hold_pipes, load_pair, read_if_settled
from deteval._io.join.selection import chosen_classes, chosen_images
from deteval._io.options import ReadOptions
from deteval._utils import parallel
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import (
    Accept,
    InputError,
    Log,
    emit_warnings,
    pluralize,
    suggest,
    traits_of,
)
from deteval._utils.files import PathLike, hold_if_pipe
from deteval.curves._classes import score_classes
from deteval.protocols import Protocol, resolve_protocol
from deteval.protocols._published import BENCHMARKS
from deteval.protocols._stated import (
    has_shapes_for,
    held_geometry,
    is_upright_as_obb,
    stated_protocol,
)

_RULE_OPTIONS = ("iou", "max_dets", "area_ranges", "sigmas", "rules")


class Frame(typing.Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class CocoObject(typing.Protocol):
    dataset: Any


Input = PathLike | Mapping[Any, Any] | Iterable[Any] | CocoObject | Frame | Annotations


class Options(ReadOptions, total=False):
    """The keywords of `evaluate`, for a function that passes them on."""

    iou: float | Sequence[float] | None
    max_dets: int | Sequence[int] | None
    area_ranges: Mapping[str, tuple[float, float]] | None
    sigmas: Sequence[float] | None
    rules: Mapping[str, Any] | None
    strict: bool
    accept: Accept
    drop_invalid: bool
    threads: int | None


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
    **reading: Unpack[ReadOptions],
) -> DetectionResult:
    """Score detections against ground truth.

    Parameters
    ----------
    gt, dt : path, or data in memory
        The ground truth and the detections. A path is a file or a folder, in any format of
        docs/formats.md. In memory, they may be COCO's dicts, lists or objects, data frames, what
        `read` gives, or a list, stream or mapping with a dict or a framework's object for
        each image: see docs/frameworks.md. Neither input is modified.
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
    return replace(result, warnings=emit_warnings(result.warnings, strict=strict, accept=accept))


def evaluate_several(
    gt: Any,
    models: Sequence[Any],
    protocol: str | Protocol | None,
    iou_type: IouType | None,
    **options: Unpack[Options],
) -> list[DetectionResult]:
    """Score each model as `evaluate_quietly` does, on ground truth that is read once."""
    rules = resolve_protocol(protocol, iou_type, rules=options.get("rules"))
    with parallel.using(options.get("threads")):
        gt = hold_if_pipe(gt)
        read = read_if_settled(gt, rules.iou_type, options, options.get("drop_invalid", False))
    truth = read if isinstance(read, GroundTruth) else None
    return [evaluate_quietly(gt, dt, protocol, iou_type, truth, **options) for dt in models]


def evaluate_quietly(
    gt: Any,
    dt: Any,
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    truth: GroundTruth | None = None,
    /,
    **options: Unpack[Options],
) -> DetectionResult:
    """Score as `evaluate` does, but neither warn nor refuse: the caller emits the findings.

    `truth` is `gt` as it has been read already. `strict` and `accept` are left to the caller.
    """
    reading: Any = {key: value for key, value in options.items() if key not in ("strict", "accept")}
    changes = {key: reading.pop(key, None) for key in _RULE_OPTIONS}
    drop_invalid, named = reading.pop("drop_invalid", False), changes["rules"] or {}
    chosen = resolve_protocol(protocol, iou_type, **changes)
    with parallel.using(reading.pop("threads", None)):
        # A benchmark's rules for one class may look at the objects of another.
        classes = reading.pop("classes", None) if summary_of(chosen).scorer else None
        gt, dt = hold_pipes(gt, dt)
        if truth is None:
            aligned = load_pair(gt, dt, chosen.iou_type, reading, drop_invalid)
        else:  # its reader has applied the box format
            remaining = reading | {"gt_box_format": None}
            aligned = load_pair(truth, dt, chosen.iou_type, remaining, drop_invalid)
        if protocol is None:
            if iou_type is None and "iou_type" not in named:
                iou_type, aligned = _with_held_shapes(gt, dt, aligned, reading, drop_invalid)
            chosen = stated_protocol(aligned[0], iou_type, changes, aligned[2].notes)
        result = score_aligned(*aligned[:2], chosen, drop_invalid, aligned[2], classes)
    # Class thresholds change which detections a cap on the whole image admits, so a protocol's
    # name alone does not keep such a cap.
    keeps_cap = protocol is not None and chosen.cap_scope != "image"
    keeps_cap |= changes["max_dets"] is not None or "max_dets" in named
    findings = tuple(obey_options(result.warnings, reading))
    return replace(result, warnings=findings, _keeps_cap=keeps_cap)


def _with_held_shapes(
    gt: Any, dt: Any, aligned: Aligned, reading: ReadOptions, drop_invalid: bool
) -> tuple[IouType | None, Aligned]:
    """Read the inputs again if the detections have only shapes, and the ground truth has such."""
    held = held_geometry(*aligned[:2])
    if held is None or isinstance(gt, Iterator) or isinstance(dt, Iterator):  # these are used up
        return None, aligned
    try:
        truth, detections, log = load_pair(gt, dt, held, reading, drop_invalid)
    except InputError as error:
        if error.code != "missing-shape":
            raise
        return None, aligned
    if detections.shapes is None or not has_shapes_for(truth, held):
        return None, aligned
    log.notes.append(
        f"The detections are {get_geometry(held).noun} without boxes, and were scored as such. "
        + suggest("{} scores the upright boxes around them.", iou_type="bbox")
    )
    return held, (truth, detections, log)


def score_aligned(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    drop_invalid: bool = False,
    log: Log | None = None,
    classes: Sequence[Id] | None = None,
) -> DetectionResult:
    """Validate, match and score. The result holds the warnings, but none is emitted."""
    protocol = protocol.for_truth(truth)
    is_upright = is_upright_as_obb(truth, protocol)
    truth, detections, repairs = validate(truth, detections, protocol, drop_invalid)
    repairs = [replace(finding, tolerated=True) for finding in repairs] if is_upright else repairs
    objects, found, unknown = leave_out_unknown_classes(truth, detections, protocol)
    repairs += check_has_objects(truth)
    log = log or Log([], [])
    objects, found = summary_of(protocol).prepare(objects, found, log)
    if classes is not None:
        tables = objects.images, chosen_classes(objects.classes, classes, log.notes)
        objects, found = objects.reindex(*tables), found.reindex(*tables)
    log.notes.extend(_on_changed_rules(protocol))
    table = match_joined(objects, found, protocol)
    reviewed, result = parallel.run_both(
        lambda: review(table, truth, detections, repairs + unknown), lambda: summarise(table)
    )
    findings, notes = reviewed
    # A misreading may explain what went wrong in reading and joining, and has the better advice.
    misread = [finding for finding in findings if traits_of(finding.code).is_misreading]
    others = [finding for finding in findings if finding not in misread]
    return replace(result, warnings=(*misread, *log.findings, *others), notes=(*log.notes, *notes))


def _on_changed_rules(protocol: Protocol) -> list[str]:
    if (own := BENCHMARKS.get(protocol.summary)) is None or own == protocol:
        return []
    return [f"The numbers of {own.name} follow its own rules; those that were changed serve mmAP."]


def subset_of(result: DetectionResult, images: Any, classes: Any) -> DetectionResult:
    """Match again, because a cap on detections may reach across classes or images."""
    truth, detections, notes = result.matches.truth, result.matches.detections, list(result.notes)
    kept_images, kept_classes = truth.images, truth.classes
    if images is not None:
        kept_images = truth.images.with_ids(chosen_images(truth, images))
        notes.append(f"Only {len(kept_images):,} of {len(truth.images):,} images were scored.")
    if classes is not None:
        kept_classes = chosen_classes(truth.classes, classes, notes)
    truth = truth.reindex(kept_images, kept_classes)
    subset = rescored(result, truth, detections.reindex(kept_images, kept_classes))
    return replace(subset, warnings=result.warnings, notes=tuple(notes))


def rescored(
    result: DetectionResult,
    truth: GroundTruth | None = None,
    detections: Detections | None = None,
    protocol: Protocol | None = None,
) -> DetectionResult:
    """Match again with other rows or rules. The new result has no warnings or notes."""
    table = match_joined(
        result.matches.truth if truth is None else truth,
        result.matches.detections if detections is None else detections,
        protocol or result.protocol,
    )
    again = replace(summarise(table), _keeps_cap=result._keeps_cap)
    return without_scores(again, result._withheld) if result._withheld else again


def as_deployed(result: DetectionResult) -> DetectionResult:
    """Return the result without its cap on detections, since a deployed detector has none.

    It is the same result if the caller chose the cap, or if the cap left nothing out.
    """
    require_scores(result)
    table, protocol = result.matches, result.protocol
    is_kept = result._keeps_cap or not protocol.max_dets or summary_of(protocol).scorer
    if is_kept or len(table.ranked) == len(table.detections):
        return result
    uncapped = rescored(result, protocol=protocol.derive(max_dets=()))
    if not (count := len(uncapped.matches.ranked) - len(table.ranked)):
        return result
    note = (
        f"Counted too, as a deployed detector has no cap: {pluralize(count, 'detection')} past "
        "that of the protocol. " + suggest("{} keeps the cap.", max_dets=list(protocol.max_dets))
    )
    findings = tuple(finding for finding in result.warnings if not advises_higher_cap(finding))
    return replace(uncapped, warnings=findings, notes=(*result.notes, note))


def summarise(table: MatchTable) -> DetectionResult:
    protocol, truth = table.protocol, table.truth
    classes = Classes.of(["all"]) if protocol.class_agnostic else truth.classes
    return DetectionResult(
        protocol=protocol,
        classes=classes,
        n_images=len(truth.images),
        n_objects=np.bincount(labels_of(truth, protocol)[table.counted[0]], minlength=len(classes)),
        n_detections=np.bincount(labels_of(table.detections, protocol), minlength=len(classes)),
        _scores=score_classes(table.outcomes, protocol),
        _matches=table,
        _normalised=truth.normalised,
    )
