"""The rules of a protocol in groups, and a change to each group in plain words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval.protocols import Protocol

# The groups are changed in this order, which is that of scoring: overlap, match, count, average.
RULES: dict[str, tuple[str, ...]] = {
    "geometry": (
        "iou_type", "obb_overlap", "boundary_ratio", "sigmas", "equal_sigmas", "keypoint_scale",
    ),
    "matcher": ("matcher", "equal_overlaps", "class_agnostic"),
    "pixel offset": ("pixel_offset",),
    "comparison": ("comparison", "single_precision"),
    "ignored objects": (
        "crowds", "group_weight", "ignore_difficult", "ignore_flagged", "ignore_unlabelled",
        "area_ranges", "by_size", "detection_area", "zero_area", "repeated_labels",
    ),
    "ignored detections": ("verified_only", "excuse_not_exhaustive", "empty_boxes", "score_floor"),
    "cap": ("max_dets", "cap_scope", "cap_follows_objects"),
    "interpolation": ("interpolation",),
    "averaging": ("iou_thresholds", "summary"),
}  # fmt: skip

_WORDS: dict[str, dict[Any, str]] = {
    "obb_overlap": {
        "polygon": "oriented boxes overlap by their exact IoU",
        "probiou": "oriented boxes overlap by ProbIoU",
    },
    "keypoint_scale": {
        "area": "OKS is scaled by the object's area",
        "box": "OKS is scaled by 0.53 of the box",
        "area_or_box": "OKS is scaled by 0.53 of the box where no area is stated",
    },
    "matcher": {
        "best_free": "a detection whose best object is taken may take another",
        "argmax": "a detection whose best object is taken gets no second choice",
    },
    "equal_overlaps": {side: f"of equal overlaps the {side} wins" for side in ("first", "last")},
    "class_agnostic": {True: "classes are pooled", False: "each class is matched alone"},
    "comparison": {
        ">=": "an overlap equal to the threshold matches",
        ">": "an overlap must exceed the threshold",
    },
    "single_precision": {True: "overlaps are float32", False: "overlaps are float64"},
    "crowds": {
        "ignore": "crowd regions are ignored, with the detections inside them",
        "group": "a group counts as one object, and absorbs the detections inside it",
        "object": "crowd regions count as ordinary objects",
    },
    "ignore_difficult": {
        True: "difficult objects are ignored, with their detections",
        False: "difficult objects count",
    },
    "ignore_flagged": {True: "the ignore flag is honoured", False: "the ignore flag is not read"},
    "ignore_unlabelled": {
        True: "objects without keypoints are ignored",
        False: "objects without keypoints count",
    },
    "verified_only": {
        True: "a class is scored only in images that were checked for it",
        False: "every class is scored in every image",
    },
    "excuse_not_exhaustive": {
        True: "a partly labelled class has no false positives in that image",
        False: "partly labelled classes have false positives too",
    },
    "repeated_labels": {
        "keep": "a repeated row of labels is another object",
        "drop": "repeated rows of labels are dropped",
    },
    "empty_boxes": {
        "keep": "boxes without area count",
        "drop": "boxes without area are dropped",
        "drop_detections": "detections without area are dropped",
    },
    "interpolation": {
        "coco101": "the envelope is read at 101 recalls",
        "voc11": "the envelope is read at 11 recalls",
        "all_points": "AP is the exact area under the envelope",
        "uninterpolated": "AP sums raw precisions, with no envelope",
        "trapezoid101": "AP sums trapezoids under the envelope, which ends at its last point",
        "trapezoid101_to_one": "AP sums trapezoids under the envelope, drawn on to recall 1",
    },
}


def _cap(protocol: Protocol) -> str:
    if not protocol.max_dets:
        return "there is no cap on detections"
    scope = protocol.cap_scope.replace("_", " ")
    return f"the best {protocol.max_dets[-1]:,} detections per {scope} are kept"


def _range(protocol: Protocol) -> str:
    _, low, high = protocol.area_ranges[0]
    return "" if low <= 0 and high >= 1e10 else f"only areas of {low:g} to {high:g} px^2 count"


def _averaging(protocol: Protocol) -> str:
    count = len(protocol.iou_thresholds)
    over = f"averages {count} IoU thresholds" if count > 1 else "takes one IoU threshold"
    return f"the headline {over}, which mAP@0.5 does not depend on"


_PHRASES: dict[str, Callable[[Protocol], str]] = {
    "iou_type": lambda protocol: f"{protocol.geometry.noun} are compared",
    "boundary_ratio": lambda protocol: f"rims are {protocol.boundary_ratio:g} of the diagonal deep",
    "sigmas": lambda protocol: "keypoints have other sigmas",
    "pixel_offset": lambda protocol: (
        f"every box is {protocol.pixel_offset:g} pixel wider and taller"
        if protocol.pixel_offset
        else "no pixel is added to widths and heights"
    ),
    "group_weight": lambda protocol: f"a group has weight {protocol.group_weight:g}",
    "area_ranges": _range,
    "max_dets": _cap,
    "cap_scope": _cap,
    "iou_thresholds": _averaging,
}


def describe_change(before: Protocol, after: Protocol) -> str:
    """Describe the rules of `after` that differ from `before`. Minor ones give no text."""
    of_other_geometries = {
        rule for name in GEOMETRIES for rule in get_geometry(name).specific_rules
    }
    of_other_geometries -= set(after.geometry.specific_rules)
    phrases = [
        _WORDS[rule][value] if rule in _WORDS else _PHRASES[rule](after)
        for rules in RULES.values()
        for rule in rules
        if (value := getattr(after, rule)) != getattr(before, rule)
        and (rule in _WORDS or rule in _PHRASES)
        and rule not in of_other_geometries
    ]
    return "; ".join(filter(None, dict.fromkeys(phrases)))
