"""Matching, curves and aggregation, each on plain arrays, against worked examples."""

import math

import numpy as np
import pytest

import deteval
from deteval import Detections, GroundTruth, InputError
from deteval.aggregate import map_per_threshold, mean_ap
from deteval.curves import average_precision, envelope, precision_recall_curve
from deteval.matching import Status, box_iou, match, match_boxes


@pytest.mark.parametrize(
    ("box_format", "first", "second"),
    [
        ("xyxy", [2, 2, 6, 6], [4, 4, 10, 8]),
        ("xywh", [2, 2, 4, 4], [4, 4, 6, 4]),
        ("cxcywh", [4, 4, 4, 4], [7, 6, 6, 4]),
    ],
)
def test_iou_in_each_box_format(box_format, first, second):
    assert box_iou([first], [second], box_format=box_format) == 4 / (16 + 24 - 4)
    assert box_iou([first], [second], box_format=box_format, crowd=[1]) == 4 / 16
    assert box_iou([], [second], box_format=box_format).shape == (0, 1)


def test_one_image_with_every_match_status():
    objects = [[0, 0, 10, 10], [100, 0, 200, 100], [50, 50, 60, 60]]
    boxes = [[0, 0, 10, 9], [0, 0, 10, 8], [110, 10, 120, 20], [50, 50, 60, 60]]
    table = match_boxes(boxes, [0.6, 0.9, 0.5, 0.1], objects, crowd=[0, 1, 0], max_dets=3)
    matches = table.at(0.5)
    assert matches.status.tolist() == [
        Status.FALSE_POSITIVE, Status.TRUE_POSITIVE, Status.IGNORED, Status.LEFT_OUT
    ]  # fmt: skip
    assert matches.object.tolist() == [-1, 0, 1, -1]
    np.testing.assert_array_equal(matches.overlap, [np.nan, 0.8, 1.0, np.nan])
    assert matches.found_by.tolist() == [1, -1, -1]
    assert matches.missed.tolist() == [False, False, True]
    assert table.at(0.85).found_by[0] == 0
    assert not table.at(0.5, "large").missed.any()


def test_columns_join_by_id_and_leave_the_input_alone():
    boxes = np.array([[0.0, 0, 10, 10], [0, 0, 10, 10]])
    truth = GroundTruth.from_arrays(["b", "a"], [7, 3], boxes)
    detections = Detections.from_arrays(["a", "c"], [3.0, 3.0], boxes, [0.5, 0.9])
    assert match(truth, detections).at(0.5).object.tolist() == [1, -1]
    result = deteval.evaluate(truth, detections)
    assert result.ap[:, 0].tolist() == [0.5, 0.0]
    assert result.curve(3).precision.tolist() == [0.0, 0.5]
    assert boxes.flags.writeable
    assert boxes[0].tolist() == [0, 0, 10, 10]


# Ranked: TP, FP, TP, FP, FP, TP; four objects. The envelope is 1, 2/3, 1/2.
SCORES, IS_MATCH = [0.4, 0.9, 0.8, 0.7, 0.6, 0.5], [1, 1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("coco101", (26 + 25 * 2 / 3 + 25 / 2) / 101),
        ("voc11", (3 + 3 * 2 / 3 + 2 / 2) / 11),
        ("all_points", (1 + 2 / 3 + 1 / 2) / 4),
        ("uninterpolated", (1 + 2 / 3 + 3 / 6) / 4),
    ],
)
def test_average_precision(interpolation, expected):
    ours = average_precision(SCORES, IS_MATCH, 4, interpolation=interpolation)
    assert ours == pytest.approx(expected, abs=1e-15)
    assert average_precision([], [], 3, interpolation=interpolation) == 0
    assert math.isnan(average_precision([0.5], [False], 0, interpolation=interpolation))


@pytest.mark.parametrize(
    ("rule", "half", "whole"),
    [("trapezoid101", 0.495, 0.995), ("trapezoid101_to_one", 0.75, 0.995)],
)
def test_trapezoids_give_the_published_values(rule, half, whole):
    ours = [average_precision([0.9], [True], objects, interpolation=rule) for objects in (2, 1)]
    assert ours == pytest.approx([half, whole])
    assert average_precision([0.9], [False], 1, interpolation=rule) == 0


def test_raw_points_and_envelope():
    curve = precision_recall_curve(SCORES, IS_MATCH, 4)
    assert curve.recall.tolist() == [0.25, 0.25, 0.5, 0.5, 0.5, 0.75]
    assert curve.precision.tolist() == [1, 1 / 2, 2 / 3, 2 / 4, 2 / 5, 3 / 6]
    assert envelope(curve.precision).tolist() == [1, 2 / 3, 2 / 3, 0.5, 0.5, 0.5]


def test_a_recall_of_seven_tenths_falls_short_of_the_grid_point():
    assert average_precision([1] * 7, [1] * 7, 10) == pytest.approx(70 / 101)
    assert average_precision([1] * 7, [1] * 7, 10, interpolation="voc11") == pytest.approx(7 / 11)


def test_a_class_curve_gives_the_class_ap(demo):
    result = deteval.evaluate(*demo)
    for row, name in enumerate(result.classes.names):
        assert result.curve(name, 0.75).average_precision() == result.ap[row, 5]


def test_dropped_detections_still_count_towards_a_lower_max_dets():
    box = [[0, 0, 10, 10]]
    truth = GroundTruth.from_arrays([1], [1], box)
    found = Detections.from_arrays([1] * 4, [1] * 4, [[0, 0, 0, 0]] * 3 + box, [4, 3, 2, 1])
    rules = {"empty_boxes": "drop_detections"}
    metrics = deteval.evaluate(truth, found, max_dets=[3, 4, 10**12], rules=rules).metrics
    assert (metrics["AR3"], metrics["AR4"]) == (0, 1)


def test_aggregation():
    ap = [[1.0, 0.5], [math.nan, math.nan], [0.5, 0.0]]
    assert map_per_threshold(ap).tolist() == [0.75, 0.25]
    assert mean_ap(ap) == 0.5
    assert math.isnan(mean_ap([[math.nan]]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: box_iou([[1, 2, 3]], []), r"shape \(n, 4\): got \(1, 3\)"),
        (lambda: box_iou([[1, 2, 3, math.nan]], []), "finite"),
        (lambda: box_iou([], [], box_format="ltrb"), "xyxy, xywh, cxcywh"),
        (lambda: box_iou([], [[0, 0, 1, 1]], crowd=[0, 1]), "crowd must have shape"),
        (lambda: match_boxes([[0, 0, 1, 1]], [1, 2], []), "score must have shape"),
        (lambda: match_boxes([[0, 0, 1, 1]], [math.nan], []), "NaN"),
        (lambda: match_boxes([], [], [], iou=50), "fractions from 0 to 1"),
        (lambda: match_boxes([], [], [], max_dets=0), "1 or more"),
        (lambda: match_boxes([], [], [], area_ranges={"a": (9, 1)}), "lowest and highest"),
        (lambda: match_boxes([], [], []).at(0.3), "0.3 was not scored"),
        (lambda: average_precision([1, 2], [1], 1), "is_match must have shape"),
        (lambda: average_precision([1, 2], [1, 1], 1), "at least the number of matches"),
        (lambda: average_precision([1], [-1], 1), "true or false"),
        (lambda: average_precision([math.nan], [1], 1), "NaN"),
        (lambda: average_precision([1], [1], 1, interpolation="x"), "coco101"),
        (lambda: mean_ap([0.5]), "classes, thresholds"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
