"""A row whose shape is at fault is refused or, on request, left out like any other invalid row."""

import math

import numpy as np
import pytest

import deteval

SQUARE = {"bbox": [2, 2, 4, 4], "segmentation": [[2, 2, 6, 2, 6, 6, 2, 6]]}
POSE = {"keypoints": [value for at in range(17) for value in (at, at % 5, 2)], "num_keypoints": 17}
CORRUPT = {"segmentation": {"size": [20, 20], "counts": [3, 4]}}
SMALL = {"segmentation": {"size": [5, 5], "counts": [3, 22]}}
HUGE = {"segmentation": {"size": [2**21, 2], "counts": [2**22]}}
WILD = {"segmentation": [[2, 2, 1e9, 2, 6, 6]]}
LOST = {"keypoints": [math.nan, 1, 2, *POSE["keypoints"][3:]]}


def scored(iou_type, odd_objects=(), odd_detections=(), **options):
    """One object and its exact detection, each after the odd rows, which would halve the score."""
    sound = {"image_id": 1, "category_id": 1, "area": 16, **SQUARE}
    sound |= POSE if iou_type == "keypoints" else {}
    objects = [sound | odd | {"id": at} for at, odd in enumerate([*odd_objects, {}], 1)]
    images, classes = [{"id": 1, "width": 20, "height": 20}], [{"id": 1, "name": "cat"}]
    found = [sound | odd | {"score": 0.9} for odd in odd_detections] + [sound | {"score": 0.5}]
    truth = {"images": images, "categories": classes, "annotations": objects}
    return deteval.evaluate(truth, found, iou_type=iou_type, **options)


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("side", ["odd_objects", "odd_detections"])
@pytest.mark.parametrize(
    ("iou_type", "odd", "code"),
    [
        ("segm", CORRUPT, "invalid-mask"),
        ("segm", SMALL, "mask-size"),
        ("segm", HUGE, "mask-size"),
        ("segm", WILD, "invalid-polygon"),
        ("segm", {"segmentation": [], "bbox": None}, "missing-shape"),
        ("obb", WILD, "invalid-polygon"),
        ("keypoints", LOST, "non-finite"),
    ],
)
def test_refused_or_left_out(side, iou_type, odd, code):
    with pytest.raises(deteval.InputError, match=r" 1 .*\(2 \w+ in all\).*drop_invalid") as error:
        scored(iou_type, **{side: [odd, odd]})
    assert error.value.code == code
    result = scored(iou_type, **{side: [odd, odd]}, drop_invalid=True)
    assert [(each.code, each.count) for each in result.warnings] == [(code, 2)]
    assert result.metrics["AP"] == pytest.approx(1)


def test_several_kinds_are_each_counted_at_their_own_row():
    with pytest.warns(deteval.InputWarning):
        result = scored("segm", [], [SMALL, CORRUPT, WILD, {"image_id": 2}], drop_invalid=True)
    places = {each.code: each.message.split(" (")[0][-8:] for each in result.warnings}
    assert places == {
        "mask-size": "record 1",
        "invalid-mask": "record 2",
        "invalid-polygon": "record 3",
        "unknown-image": "record 4",
    }
    assert result.metrics["AP"] == pytest.approx(1)


def test_a_training_loop_leaves_out_faulty_keypoints():
    pose = np.reshape(POSE["keypoints"], (1, 17, 3)).astype(float)
    evaluator = deteval.Evaluator(iou_type="keypoints", drop_invalid=True)
    found = {"keypoints": [pose[0] * np.nan, pose[0]], "scores": [0.9, 0.5], "labels": [1, 1]}
    evaluator.update([found], [{"keypoints": pose, "labels": [1], "area": [50]}])
    with pytest.warns(deteval.InputWarning, match="Left out: 1 detection"):
        assert evaluator.compute().metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(("scale", "codes"), [("area", ["area-from-box"]), ("box", [])])
@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_pose_without_an_area_is_warned_of_where_the_area_counts(scale, codes):
    result = scored(
        "keypoints", [{"area": None, "bbox": [2, 2, 5, 5]}], rules={"keypoint_scale": scale}
    )
    assert [(each.code, each.count) for each in result.warnings] == [(code, 1) for code in codes]


def test_a_polygon_is_not_taken_for_a_mask():
    with pytest.raises(deteval.InputError, match="looks like a polygon"):
        deteval.GroundTruth.from_arrays([1], [1], masks=[[[2, 2, 6, 2, 6, 7]]])
