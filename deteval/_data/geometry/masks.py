"""Masks, compared by the IoU of their pixels."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.geometry.base import (
    GIVE_SIZES,
    SCORE_BOXES,
    TOUCHING,
    Drawing,
    Geometry,
    Overlap,
    OverlapRules,
    crowd_flags,
    shapes_from_boxes,
    with_shapes,
)
from deteval._data.geometry.outlines import (
    fill_with_boxes,
    require_size_limit,
    require_valid_masks,
    segmentations,
)
from deteval._data.invalid_rows import stop_at
from deteval._data.shapes.masks import MAX_SIDE, Masks
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray, is_missing
from deteval._utils.errors import Finding, InputError


class MaskGeometry(Geometry):
    noun, key, shape_type = "masks", "masks", Masks
    draws_polygons = True

    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        """Polygons are drawn at the size of their image, which is known only now."""
        outlines = segmentations(rows)
        masks, findings = outlines.masks, []
        height, width = masks.sizes.T
        undrawn = (height == 0) & (width == 0) & (masks.starts == masks.stops)
        if undrawn.any():
            blank = undrawn & ~outlines.polygons.drawn()
            if isinstance(rows, GroundTruth) and blank.all():
                message = f"{rows.origin.name} has no masks or polygons. "
                raise InputError(message + SCORE_BOXES, "missing-shape")
            what = "there is no mask or polygon of three points, so the whole box stands in for it"
            findings = shapes_from_boxes(rows, blank, what)
            polygons = fill_with_boxes(rows, outlines.polygons, blank)
            sizes = _image_sizes(rows, undrawn)
            sizes += masks.sizes
            masks = replace(masks.encoded(), sizes=sizes, polygons=polygons)
        lacks_boxes = bool(is_missing(rows.boxes[:, 0]).any())
        # Objects that need not be measured are drawn later, and only if a detection is near.
        if isinstance(rows, Detections) or lacks_boxes or _lacks_areas(rows):
            masks = masks.encoded()
        require_valid_masks(rows, masks)
        # As in pycocotools, detections that all come with boxes are sized by their boxes.
        by_shape = isinstance(rows, GroundTruth) or rules.detection_area == "shape"
        by_shape |= rows.sized_by_shape or lacks_boxes
        return with_shapes(rows, masks, by_shape), findings

    def check_pair(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules
    ) -> GroundTruth:
        """Require masks of their image's size or, if no object's mask has that, of the first."""
        expected = np.nan_to_num(truth.images.sizes[:, ::-1]).round()
        differs = _sizes_differ(truth, expected)
        if differs.any():
            unfitting = np.flatnonzero(~np.isin(truth.image, truth.image[~differs]))[::-1]
            expected[truth.image[unfitting]] = cast(Masks, truth.shapes).sizes[unfitting]
        if truth.images.declared is not None:
            expected[~truth.images.declared] = 0
        if differs.any():
            _require_sizes(truth, expected)
        _require_sizes(detections, expected)
        return truth

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        detected, labelled = cast(Masks, detections.shapes), cast(Masks, truth.shapes)
        crowd, lowest = crowd_flags(truth, rules), floor * (1 - 1e-6)

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            return detected.overlaps(rows, labelled, objects, crowd, lowest)

        boxes = detected.bounds(), labelled.estimates.boxes
        return Overlap(*boxes, min(floor, TOUCHING), exact=exact)

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        masks = cast(Masks, rows.shapes).take(chosen)
        return Drawing(masks.bounds(), masks=masks)


def _lacks_areas(rows: Annotations) -> bool:
    return rows.stated_area is None or bool(is_missing(rows.stated_area).any())


def _image_sizes(rows: Annotations, needed: BoolArray) -> OffsetArray:
    """Return the height and width for the `needed` rows, and zeros for the rest."""
    sizes = rows.images.sizes[:, ::-1].copy()
    if rows.images.declared is not None:
        sizes[~rows.images.declared] = 1  # validation reports such an image later
    if (sizeless := needed & np.isnan(sizes[:, 0] + sizes[:, 1]).take(rows.image)).any():
        raise InputError(
            f"{rows.location(int(sizeless.argmax()))}: drawing its polygon as a mask needs the "
            "image's width and height, which the ground truth does not give. " + GIVE_SIZES,
            "unknown-image-size",
        )
    whole = np.nan_to_num(sizes).clip(0, 2 * MAX_SIDE).round().astype(np.int64)
    by_row = whole.take(rows.image, axis=0)
    by_row[np.flatnonzero(~needed)] = 0
    require_size_limit(rows, by_row)
    return by_row


def _sizes_differ(rows: Annotations, expected: FloatArray) -> BoolArray:
    """Flag the masks whose height or width is not the one that is expected in their image."""
    differs = cast(Masks, rows.shapes).sizes != expected.take(rows.image, axis=0)
    return differs[:, 0] | differs[:, 1]


def _require_sizes(rows: Annotations, expected: FloatArray) -> None:
    sizes, is_known = cast(Masks, rows.shapes).sizes, (expected[:, 0] > 0) & (expected[:, 1] > 0)
    stop_at(
        rows, _sizes_differ(rows, expected) & is_known.take(rows.image), "mask-size",
        lambda row: f"the mask's height and width are {sizes[row].tolist()}, but the image's are "
        f"{expected[rows.image[row]].astype(int).tolist()}",
        "Resize masks to the original image.",
    )  # fmt: skip


GEOMETRY = MaskGeometry()
