"""Puts ground truth and detections on the same image and class tables."""

from __future__ import annotations

from collections.abc import Sequence

from deteval.data.annotations import Detections, GroundTruth
from deteval.data.ids import Id


def join(
    truth: GroundTruth,
    detections: Detections,
    image_ids: Sequence[Id] | None = None,
    class_ids: Sequence[Id] | None = None,
) -> tuple[GroundTruth, Detections]:
    """Both sides on the ground truth's tables, widened by what only the detections have.

    `image_ids` and `class_ids` give the ground truth's id for each entry of the detections'
    tables; by default it is the same id. No row is dropped or moved.
    """
    shared = detections.images is truth.images and detections.classes is truth.classes
    if shared and image_ids is None and class_ids is None:
        return truth, detections
    if image_ids is None:
        image_ids = [truth.images.resolve(each) for each in detections.images.ids]
    if class_ids is None:
        class_ids = [truth.classes.resolve(each) for each in detections.classes.ids]
    images = truth.images.with_ids([*truth.images.ids, *image_ids])
    classes = truth.classes.with_ids([*truth.classes.ids, *class_ids])
    return (
        truth.reindex(images, classes),
        detections.reindex(images, classes, image_ids, class_ids),
    )
