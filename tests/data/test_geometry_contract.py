"""What every entry of the registry of geometries must do."""

import pickle
from typing import get_args

import numpy as np
import pytest

import deteval
from deteval import Detections, GroundTruth, InputError, Protocol
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._data.shapes.keypoints import Keypoints
from deteval._utils.choices import IouType, ProtocolName
from deteval.protocols import PROTOCOLS
from deteval.protocols._published import BENCHMARKS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def mask(x):
    pixels = np.zeros((40, 400), bool)
    pixels[:20, x : x + 20] = True
    return pixels


# For each geometry, a shape that fills the square of 20 pixels whose left edge is at x.
SAMPLES = {
    "bbox": lambda x: [x, 0, x + 20, 20],
    "segm": mask,
    "keypoints": lambda x: np.c_[np.linspace(x, x + 20, 17), np.linspace(0, 20, 17), [2] * 17],
    "obb": lambda x: [x, 0, x + 20, 0, x + 20, 20, x, 20],
    "box3d": lambda x: [x + 10, 10, 0, 20, 20, 5, 0],
    "boundary": mask,
}
each_geometry = pytest.mark.parametrize("iou_type", GEOMETRIES)


def shapes_at(iou_type, *places):
    return {get_geometry(iou_type).key: [SAMPLES[iou_type](x) for x in places]}


def scene(iou_type):
    """Two objects. The first detection is exact, the second near, and the third far from both."""
    truth = GroundTruth.from_arrays([1, 1], [1, 1], **shapes_at(iou_type, 0, 100))
    found = {"boxes": None} | shapes_at(iou_type, 0, 101, 300)
    return truth, Detections.from_arrays([1] * 3, [1] * 3, scores=[0.9, 0.8, 0.7], **found)


def test_the_typed_choices_are_those_of_the_registries():
    assert list(get_args(IouType)) == list(GEOMETRIES)
    assert set(get_args(ProtocolName)) == {*PROTOCOLS, *BENCHMARKS}


@each_geometry
def test_its_rules_are_fields_of_the_protocol(iou_type):
    geometry = get_geometry(iou_type)
    assert {*geometry.specific_rules, *geometry.coco_rules} <= Protocol.__dataclass_fields__.keys()


@each_geometry
def test_overlap_is_one_for_the_same_shape_and_falls_with_distance(iou_type):
    matches = deteval.evaluate(*scene(iou_type), iou_type=iou_type).matches.at(0.5)
    assert matches.object.tolist() == [0, 1, -1]
    assert matches.overlap[0] == pytest.approx(1)
    assert 0.5 < matches.overlap[1] < 1


@each_geometry
def test_it_gives_boxes_areas_and_a_drawing(iou_type):
    truth = deteval.evaluate(*scene(iou_type), iou_type=iou_type).matches.truth
    assert truth.boxes.tolist() == [[0, 0, 20, 20], [100, 0, 20, 20]]
    assert truth.area.tolist() == [400, 400]
    (drawn,) = get_geometry(iou_type).draw(truth, np.array([1])).boxes.tolist()
    assert drawn == (
        [100, 0, 20, 20] if get_geometry(iou_type).lies_in_image else [2160, 720, 240, 240]
    )


@each_geometry
def test_it_scores_no_detections_as_zero(iou_type):
    truth, detections = scene(iou_type)
    assert deteval.evaluate(truth, detections.take([]), iou_type=iou_type).mmap == 0


@each_geometry
def test_an_evaluator_stores_it(iou_type):
    evaluator = deteval.Evaluator(iou_type=iou_type)
    evaluator.update(
        [{"labels": [1, 1], "scores": [0.9, 0.8], **shapes_at(iou_type, 300, 0)}],
        [{"labels": [1], **shapes_at(iou_type, 0)}],
    )
    assert pickle.loads(pickle.dumps(evaluator)).compute().mmap == pytest.approx(0.5)


@pytest.mark.parametrize("iou_type", [name for name in GEOMETRIES if get_geometry(name).shape_type])
def test_it_refuses_input_that_has_only_boxes(iou_type, fixtures):
    with pytest.raises(InputError) as caught:
        deteval.evaluate(
            fixtures / "formats/gt.csv", fixtures / "formats/dt.csv", iou_type=iou_type
        )
    assert caught.value.code == "missing-shape"
    assert ("iou_type", "bbox") in caught.value.hints


@each_geometry
def test_concatenated_rows_keep_their_shapes_and_their_places(iou_type):
    _, detections = scene(iou_type)
    joined = Detections.concatenate([detections.take(rows) for rows in ([2], [], [0, 1])])
    assert joined.score.tolist() == [0.7, 0.9, 0.8]
    assert joined.location(0) == "detections, row 3 (image 1)"
    boxes = joined.boxes if joined.shapes is None else joined.shapes.compacted().bounds()
    assert boxes[:, 0].tolist() == [300, 0, 101]


def test_poses_are_padded_where_a_whole_part_has_no_keypoints():
    parts = [Keypoints.of(np.empty((2, 0, 3))), Keypoints.from_user([SAMPLES["keypoints"](0)])]
    poses = Keypoints.concatenate(parts)
    assert (poses.points.shape, poses.unlabelled.tolist()) == ((3, 17, 3), [True, True, False])
