"""Masks and keypoints, where they are in a form that the engine and pycocotools read alike."""

from __future__ import annotations

from typing import Any

from deteval._utils.arrays import FloatArray, is_missing
from deteval.compat.reference import require
from deteval.formats.coco import _scan
from deteval.formats.coco.records import from_objects
from deteval.formats.coco.shapes import Columns, keypoints_of, segmentations_of
from deteval.shapes.base import Shapes
from deteval.shapes.masks import Segmentations


def shapes_of(columns: Columns, iou_type: str) -> Shapes:
    if iou_type == "keypoints":
        counts, is_truth = columns["n_keypoints"], "score" not in columns
        require(counts.all(), "a record has no keypoints")
        require(not (is_truth and is_missing(columns["num_keypoints"]).any()), "no num_keypoints")
        return keypoints_of(columns, str, may_be_absent=is_truth)
    require((columns["outline"] != _scan.NO_OUTLINE).all(), "a record has no segmentation")
    is_polygon = (columns["outline"] == _scan.POLYGONS).repeat(columns["n_rings"])
    require((columns["ring_lengths"][is_polygon] >= 6).all(), "a polygon has under three corners")
    return segmentations_of(columns, str)


def measure_masks(shapes: Shapes) -> tuple[FloatArray, FloatArray]:
    """The areas and boxes of results that are all RLEs."""
    assert isinstance(shapes, Segmentations)
    masks = shapes.masks
    require(masks.sizes.all() and (masks.areas() >= 0).all(), "an RLE is corrupt")
    return masks.areas(), masks.bounds()


def outlines_of(segmentations: list[Any]) -> Shapes:
    """From the `segmentation` fields of annotations in memory."""
    for each in segmentations:
        if type(each) is list:
            is_usual = all(type(ring) is list for ring in each)
        else:
            is_usual = type(each) is dict and type(each["counts"]) in (str, bytes, list)
        require(is_usual, "a segmentation is neither polygons nor an RLE")
    blank = {"image_id": 0, "category_id": 0, "bbox": [0, 0, 0, 0]}
    records = [{**blank, "segmentation": each} for each in segmentations]
    return shapes_of(from_objects(records, _scan.SEGMENTATION, str).columns, "segm")
