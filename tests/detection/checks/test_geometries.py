"""The checks under masks, keypoints and polygons, whose boxes are derived."""

from dataclasses import replace

import numpy as np
import pytest
from support.detectors import found, simulate

from deteval._data.annotations import Detections, GroundTruth
from deteval._data.shapes.boxes import convert_boxes
from deteval._detection.pipeline import score_aligned
from deteval._io.join import align
from deteval.protocols import resolve_protocol

LOWER = np.tri(9, dtype=bool)
UPPER = LOWER.T  # the same box and area
POSE = np.random.default_rng(0).random((17, 2)) * 100
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@pytest.mark.parametrize(
    ("iou_type", "keyword", "one", "other"),
    [
        ("segm", "masks", LOWER, UPPER),
        ("keypoints", "keypoints", POSE, POSE[::-1]),
        ("obb", "polygons", [[2, 0], [9, 2], [7, 9], [0, 7]], [[7, 0], [9, 7], [2, 9], [0, 2]]),
    ],
)
def test_shapes_that_share_a_box_are_copies_only_if_equal(iou_type, keyword, one, other):
    truth = GroundTruth.from_arrays([1], [1], area=[50], **{keyword: np.array([one])})

    def codes(*shapes):
        both = Detections.from_arrays(
            [1, 1], [1, 1], None, [0.5, 0.5], **{keyword: np.array(shapes)}
        )
        return list(
            found(score_aligned(*align(truth, both)[:2], resolve_protocol("coco", iou_type)))
        )

    assert codes(one, one) == ["duplicate-detection"]
    assert codes(one, other) == []


def as_polygons(scene):
    def corners(boxes):
        return boxes[:, None, :2] + SQUARE * boxes[:, None, 2:]

    truth = GroundTruth.from_arrays(scene.image, scene.label, polygons=corners(scene.boxes))
    detections = Detections.from_arrays(
        scene.dt_image, scene.dt_label, None, scene.score, polygons=corners(scene.dt_boxes)
    )
    return score_aligned(*align(truth, detections)[:2], resolve_protocol("dota"))


def test_shapes_get_advice_on_classes_but_not_on_box_layouts():
    scene = simulate()
    assert not as_polygons(
        replace(scene, dt_boxes=convert_boxes(scene.dt_boxes, "xywh", "xyxy"))
    ).warnings
    shifted = found(as_polygons(replace(scene, dt_label=scene.dt_label + 1)))
    assert f"about {as_polygons(scene).map_at(0.5):.2f}" in shifted["class-offset"].message
