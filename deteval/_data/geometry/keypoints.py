"""Poses, compared by object keypoint similarity (OKS)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.geometry.base import (
    SCORE_BOXES,
    TOUCHING,
    Drawing,
    Geometry,
    Overlap,
    OverlapRules,
    repaired,
    with_shapes,
)
from deteval._data.invalid_rows import stop_at
from deteval._data.shapes.boxes import box_areas
from deteval._data.shapes.keypoints import Keypoints, ObjectKeypoints
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, is_missing
from deteval._utils.errors import Finding, InputError, suggest

BOX_TO_BODY = 0.53  # the share of a person's box that stands in for their area
# In hundredths, then over ten, because pycocotools' division decides their last bit.
_COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10
)
_COCO_SKELETON = (
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
)  # fmt: skip


class KeypointGeometry(Geometry):
    noun, key, shape_type = "poses", "keypoints", Keypoints
    overlap_name = "OKS"
    specific_rules = ("keypoint_scale", "sigmas", "ignore_unlabelled")
    coco_rules: Mapping[str, Any] = {
        "max_dets": (20,),
        "area_ranges": (("all", 0, 1e10), ("medium", 32**2, 96**2), ("large", 96**2, 1e10)),
    }
    recall_by_iou = scales_by_area = True

    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        keypoints = checked_keypoints(rows)
        if not isinstance(rows, GroundTruth):
            return with_shapes(rows, keypoints, rules.detection_area == "shape"), []
        lacking = is_missing(rows.stated_area) & rows.conventions.states_areas
        lacking &= rules.keypoint_scale == "area"
        what = "there is no area, which scales the keypoint similarity, so its box's was used"
        advice = suggest(
            " That scores higher than COCO's areas of outlines. Give the areas, or pass {} to take "
            f"{BOX_TO_BODY} of those boxes.",
            rules={"keypoint_scale": "box" if lacking.all() else "area_or_box"},
        )
        findings = repaired(rows, lacking, "area-from-box", what, advice)
        return with_shapes(rows, keypoints, sized_by_shape=False), findings

    def stated_rules(self, truth: GroundTruth, rules: OverlapRules) -> dict[str, Any]:
        sigmas, shape = truth.metadata.sigmas, truth.metadata.keypoint_shape
        if not sigmas and rules.equal_sigmas and shape == (len(_COCO_SIGMAS), 2):
            sigmas = (1 / shape[0],) * shape[0]  # Ultralytics keeps COCO's for [17, 3]
        return {"sigmas": sigmas} if sigmas and not rules.sigmas else {}

    def check_pair(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules
    ) -> GroundTruth:
        n_detected = cast(Keypoints, detections.shapes).per_row
        if not len(truth):
            truth = replace(truth, shapes=Keypoints.of(np.empty((0, n_detected, 3))))
        n_labelled = cast(Keypoints, truth.shapes).per_row
        if len(detections) and n_detected != n_labelled:
            raise InputError(
                f"{detections.location(0)}: there are {n_detected} keypoints, but the ground "
                f"truth has {n_labelled} per object. Use one skeleton on both sides.",
                "keypoint-count",
            )
        sigmas_for(rules, n_labelled)  # an Evaluator refuses the first batch, not the whole epoch
        return truth

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        detected, labelled = cast(Keypoints, detections.shapes), cast(Keypoints, truth.shapes)
        areas = scale_areas(truth, rules)
        poses = ObjectKeypoints(labelled, truth.boxes, areas, sigmas_for(rules, labelled.per_row))
        unmatchable = labelled.unlabelled & (not rules.ignore_unlabelled)

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            near = poses.may_reach(objects, detected, rows, floor) & ~unmatchable[objects]
            similarity = np.zeros(len(rows))
            similarity[near] = poses.similarity(objects[near], detected, rows[near])
            return similarity

        extents = detected.bounds() + np.array([-1, -1, 2, 2])  # a single point would touch nothing
        reach = poses.reach_boxes(max(floor, TOUCHING))
        return Overlap(extents, reach, min(floor, TOUCHING), exact=exact)

    def ignored_objects(self, truth: GroundTruth, rules: OverlapRules) -> BoolArray:
        return cast(Keypoints, truth.shapes).unlabelled & rules.ignore_unlabelled

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        """Draw each row's stated box too, because it may have few points, or none."""
        poses = cast(Keypoints, rows.shapes).points[chosen]
        is_truth = isinstance(rows, GroundTruth)
        shown: Any = shown_points(poses, is_truth)
        points, bones = [], []
        for pose, is_shown, label in zip(poses[..., :2], shown, rows.label[chosen], strict=True):
            links = _skeleton(rows.classes.fields[label], len(pose))
            points.append(pose[is_shown])
            bones.append(pose[links[is_shown[links].all(axis=1)]])
        boxes = rows.boxes[chosen]
        for at in np.flatnonzero(shown.any(axis=1) & ~shown.all(axis=1) & (not is_truth)):
            if not boxes[at, :2].any():  # the extent of its points, with absent ones at 0, 0
                boxes[at] = *points[at].min(axis=0), *np.ptp(points[at], axis=0)
        return Drawing(boxes, points=points, bones=bones)


def scale_areas(truth: GroundTruth, rules: OverlapRules) -> FloatArray:
    """Return the area that scales each object's keypoint similarity."""
    by_box = is_missing(truth.stated_area) & (rules.keypoint_scale == "area_or_box")
    by_box |= rules.keypoint_scale == "box"
    return np.where(by_box, box_areas(truth.boxes) * BOX_TO_BODY, truth.area)


def shown_points(poses: FloatArray, is_truth: bool) -> BoolArray:
    """Flag the keypoints that are labelled or, of a detection, that do not lie at 0, 0."""
    return np.asarray(poses[..., 2] > 0 if is_truth else poses[..., :2].any(axis=2))


def _skeleton(category: Mapping[str, Any], n_keypoints: int) -> IndexArray:
    """Return the pairs of keypoints to link. COCO counts them from 1, and some tools from 0."""
    default = _COCO_SKELETON if n_keypoints == len(_COCO_SIGMAS) else ()
    try:
        links = np.array(category.get("skeleton") or default, np.int32).reshape(-1, 2)
    except (ValueError, TypeError, OverflowError):  # a bad skeleton changes no score
        links = np.empty((0, 2), np.int32)
    links -= links.min(initial=1) > 0
    return links[((links >= 0) & (links < n_keypoints)).all(axis=1)]


def checked_keypoints(rows: Annotations) -> Keypoints:
    keypoints = rows.shapes if isinstance(rows.shapes, Keypoints) else Keypoints.from_user([])
    if len(rows) and not keypoints.per_row:
        raise InputError(f"{rows.origin.name} has no keypoints. " + SCORE_BOXES, "missing-shape")
    if not np.isfinite(keypoints.bounds()).all():
        stop_at(
            rows, ~np.all(np.isfinite(keypoints.points[..., :2]), axis=(1, 2)), "non-finite",
            lambda row: "a keypoint is NaN or infinite",
            "Write 0, 0, 0 for one that is absent.",
        )  # fmt: skip
    return keypoints


def sigmas_for(rules: OverlapRules, n_keypoints: int) -> FloatArray:
    """Return the tolerance of each keypoint."""
    sigmas = np.array(rules.sigmas) if rules.sigmas else _COCO_SIGMAS
    if n_keypoints in (0, len(sigmas)):
        return sigmas[:n_keypoints]
    if rules.equal_sigmas and not rules.sigmas:
        return np.full(n_keypoints, 1 / n_keypoints)
    raise InputError(
        f"Objects have {n_keypoints} keypoints, but {'there are' if rules.sigmas else 'COCO has'} "
        f"{len(sigmas)} sigmas. " + suggest("Give one per keypoint with {}.", "sigmas"),
        "keypoint-count",
    )


GEOMETRY = KeypointGeometry()
