"""What every geometry provides, and the steps that several of them share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.regions import region_flags
from deteval._data.shapes.base import Shapes
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, is_missing
from deteval._utils.errors import Finding, InputError, suggest
from deteval._utils.text import pluralize

if TYPE_CHECKING:
    from deteval._data.shapes.masks import Masks

# The floor for search boxes that merely have to touch.
TOUCHING = float(np.finfo(np.float64).tiny)
GIVE_SIZES = suggest("Pass {} or {}.", "images", "image_sizes")
SCORE_BOXES = suggest("For boxes, pass {}.", iou_type="bbox")


class OverlapRules:
    """The fields of `deteval.Protocol` that geometries read."""

    name: str
    pixel_offset: float
    single_precision: bool
    obb_overlap: str
    boundary_ratio: float
    sigmas: tuple[float, ...]
    equal_sigmas: bool
    keypoint_scale: str
    ignore_unlabelled: bool
    detection_area: str
    crowds: str


class Overlap(NamedTuple):
    """How to find the pairs that can match: by cheap search boxes, and then an exact function.

    Every pair that can pass has search boxes that overlap by at least `box_floor`.
    """

    detection_boxes: FloatArray
    object_boxes: FloatArray
    box_floor: float
    offset: float = 0.0
    # The overlap of pairs of (detection, object), or None if that of the boxes is the answer.
    # It may give 0 for a pair that cannot reach the lowest threshold.
    exact: Callable[[IndexArray, IndexArray], FloatArray] | None = None


class Drawing(NamedTuple):
    """What a picture shows of some rows. Each list has one item per row."""

    boxes: FloatArray
    rings: list[list[FloatArray]] | None = None
    points: list[FloatArray] | None = None
    bones: list[FloatArray] | None = None  # lines between the points, of shape (line, end, 2)
    masks: Masks | None = None


class Geometry(ABC):
    """One kind of shape: how it is prepared, compared, stored and drawn."""

    noun: str  # in the plural, for messages
    overlap_name = "IoU"
    key: str  # the name of its argument in `from_arrays`, and of its key in an Evaluator's dicts
    shape_type: type[Shapes] | None = None  # a dataclass, whose fields an Evaluator stores by name
    specific_rules: tuple[
        str, ...
    ] = ()  # the fields of Protocol that matter for this geometry alone
    coco_rules: Mapping[str, Any] = {}  # where COCO's protocol differs for it
    recall_by_iou = False  # COCO's summary gives AR at IoU 0.5 and 0.75, not for each max_dets
    scales_by_area = False  # an object's area enters the overlap
    has_four_corners = False  # its shapes are boxes that may be turned, so a plain box is one
    in_pycocotools = True
    draws_polygons = False  # polygons are turned into pixels before they are compared
    lies_in_image = True  # if not, no check may take its coordinates for pixels

    @abstractmethod
    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        """Check the shapes that were read, and turn them into those that are compared.

        Absent boxes are filled in, and each repair gives a finding. Rows that cannot be scored
        raise `InvalidRowsError`.
        """

    def stated_rules(self, truth: GroundTruth, rules: OverlapRules) -> dict[str, Any]:
        """Return the changes to the rules that the ground truth itself asks for."""
        return {}

    def check_pair(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules
    ) -> GroundTruth:
        """Check that the prepared inputs fit each other, and return the ground truth to use."""
        return truth

    @abstractmethod
    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        """Say how to find the pairs of prepared rows that overlap by at least `floor`."""

    def needs_pixels(self, rules: OverlapRules) -> bool:
        """Whether normalised coordinates would give another overlap."""
        return True

    def ignored_objects(self, truth: GroundTruth, rules: OverlapRules) -> BoolArray:
        """Flag the objects that need not be found because of their shape."""
        return np.zeros(len(truth), bool)

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        return Drawing(cast(Shapes, rows.shapes).take(chosen).bounds())

    def require_pixels(self, truth: Annotations, rules: OverlapRules) -> None:
        if truth.normalised and self.needs_pixels(rules):
            raise InputError(
                f"The {rules.name} protocol measures {self.noun} in pixels, but "
                f"{truth.origin.name} is normalised and the images' sizes are unknown. "
                + GIVE_SIZES,
                "unknown-image-size",
            )


def crowd_flags(truth: GroundTruth, rules: OverlapRules) -> BoolArray:
    """Flag the objects that the protocol treats as regions that hold many."""
    return region_flags(truth) if rules.crowds == "object" else truth.crowd


def with_shapes(rows: Rows, shapes: Shapes, sized_by_shape: bool) -> Rows:
    """Give the rows these shapes. A row without a box gets the box around its shape."""
    boxes, has_no_box = rows.boxes, is_missing(rows.boxes[:, :1])
    if has_no_box.any():
        boxes = (
            shapes.bounds() if has_no_box.all() else np.where(has_no_box, shapes.bounds(), boxes)
        )
    return replace(rows, boxes=boxes, shapes=shapes, sized_by_shape=sized_by_shape)


def shapes_from_boxes(rows: Annotations, blank: BoolArray, what: str) -> list[Finding]:
    """Report the rows whose box stands in for a shape. If no detection has one, it is a refusal."""
    if isinstance(rows, Detections) and blank.all():
        return repaired(
            rows, blank, "shape-from-box", what, " No detection has one. " + SCORE_BOXES
        )
    findings = repaired(rows, blank, "shape-from-box", what)
    return [replace(finding, tolerated=True) for finding in findings]


def repaired(
    rows: Annotations, flagged: BoolArray, code: str, what: str, advice: str = ""
) -> list[Finding]:
    """Report what was done to the flagged rows, if there are any."""
    if not (count := int(flagged.sum())):
        return []
    message = (
        f"{rows.location(int(flagged.argmax()))}: {what} ({pluralize(count, rows.noun)} in all)."
    )
    return [Finding(code, message + advice, count)]
