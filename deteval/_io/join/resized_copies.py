"""Scales back detections that state another size for their images than the ground truth does."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Attributes, Detections, GroundTruth
from deteval._data.shapes.keypoints import Keypoints
from deteval._io.box_sample import BoxSample
from deteval._io.join.sizes import as_text, disagree
from deteval._utils.arrays import FloatArray, is_missing
from deteval._utils.errors import Log, short_repr, suggest
from deteval._utils.text import pluralize


def at_size_of_truth(
    truth: GroundTruth, detections: Detections, stated: FloatArray, may_scale: bool, log: Log
) -> Detections:
    """Scale the detections by the ratio of the two sizes, if their boxes then fit better.

    The inputs share their images, and `stated` has the detections' size for each.
    """
    if truth.normalised or detections.normalised:
        return detections
    sizes = truth.images.sizes
    differs = disagree(sizes, stated)
    differing = np.flatnonzero(differs)
    first = differing[0]
    message = (
        f"The image {short_repr(truth.images.names[first])} is {as_text(sizes[first])} in "
        f"{truth.origin.name} and {as_text(stated[first])} in {detections.origin.name} "
        f"({pluralize(len(differing), 'such image')}). "
    )
    factors = np.where(differs[:, None], sizes / stated, 1)
    sample = BoxSample.of(truth, detections, among=differing)
    if sample.total_overlap(None, factors) <= sample.total_overlap():
        message += "Scaling does not make the boxes fit better, so they were compared as they are."
        log.warn("size-mismatch", message, len(differing))
        return detections
    # COCO files get pycocotools' number or none, and a mask cannot be scaled without loss.
    is_coco_pair = _is_coco(truth) and _is_coco(detections)
    if may_scale and not is_coco_pair and isinstance(detections.shapes, Keypoints | None):
        log.notes.append(message + "The detections were scaled to the ground truth's sizes.")
        return _scaled(detections, factors[detections.image])
    advice: str = "scale them back."
    is_one_size = (stated[np.unique(detections.image)] == stated[first]).all()
    if is_one_size and detections.shapes is None:
        advice = suggest("pass {}.", dt_input_size=[round(length) for length in stated[first]])
    message += "The detections fit better at the ground truth's sizes: "
    log.warn("resized-boxes", message + advice, len(differing))
    return detections


def _is_coco(rows: Annotations) -> bool:
    return rows.conventions.image_key == rows.conventions.class_key == "id"


def _scaled(rows: Detections, factors: FloatArray) -> Detections:
    """Multiply each row's x and y by its two factors. Its area then follows from the box."""
    with np.errstate(invalid="ignore", over="ignore"):  # validation reports such rows
        boxes = np.where(is_missing(rows.boxes), rows.boxes, rows.boxes * np.tile(factors, 2))
    shapes = None if rows.shapes is None else rows.shapes.scaled(factors)
    return replace(rows, boxes=boxes, shapes=shapes, stated_area=None, unread=Attributes())
