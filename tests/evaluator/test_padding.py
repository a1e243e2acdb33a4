"""Rows that only fill a batch are left out of arrays, on every route."""

import numpy as np
import pytest
from support.inputs import codes

import deteval
from deteval import Evaluator

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
OBJECT, DETECTION = [5, 5, 15, 15, 3], [5, 5, 15, 13, 0.9, 3]  # as corners, their IoU is 0.8


def as_dicts(batch, *keys):
    columns = [np.array(rows, float) for rows in batch]
    return [{"boxes": one[:, :4], **dict(zip(keys, one[:, 4:].T, strict=True))} for one in columns]


def by_evaluator(targets, predictions):
    evaluator = Evaluator()
    evaluator.update(np.array(predictions), np.array(targets))
    return evaluator.compute()


def by_dicts(targets, predictions):
    return deteval.evaluate(as_dicts(targets, "labels"), as_dicts(predictions, "scores", "labels"))


def by_arrays(targets, predictions):
    return deteval.evaluate(np.array(targets), np.array(predictions))


@pytest.mark.parametrize("route", [by_evaluator, by_dicts, by_arrays])
@pytest.mark.parametrize(
    ("box", "label"), [(0, -1), (0, 0), (-1, -1), (-100, -100), (np.nan, -1), (0, 3), (0, 80)]
)
def test_padding_is_left_out_with_a_note(route, box, label):
    targets = [[OBJECT, *[[box] * 4 + [label]] * 3]]
    result = route(targets, [[DETECTION, *[[box] * 4 + [0, label]] * 4]])
    assert (result.classes.ids, result.mmap, codes(result)) == ((3,), pytest.approx(0.7), [])
    assert [note for note in result.notes if "padding" in note] == [
        "Left out of the targets as padding: 3 rows with an empty box.",
        "Left out of the predictions as padding: 4 rows with an empty box.",
    ]


def test_padding_in_one_array_of_results():
    rows = np.array([[1, 5, 5, 10, 8, 0.9, 3], [1, 0, 0, 0, 0, 0, -1], [-1] * 7])
    result = deteval.evaluate({1: [OBJECT]}, rows)
    assert (result.classes.ids, result.mmap, codes(result)) == ((3,), pytest.approx(0.7), [])


def test_an_image_may_come_again_with_other_padding():
    evaluator = Evaluator()
    for count in (1, 5):
        evaluator.update({7: [DETECTION]}, {7: [OBJECT, *[[0, 0, 0, 0, -1]] * count]})
    assert evaluator.compute().mmap == pytest.approx(0.7)


def test_empty_masks_of_a_negative_class_are_padding():
    masks = np.zeros((2, 4, 4), bool)
    masks[0, :2] = True
    rows = {"masks": masks, "labels": [3, -1]}
    result = deteval.evaluate([rows], [rows | {"scores": [0.9, 0]}], iou_type="segm")
    assert (result.classes.ids, result.mmap) == ((3,), pytest.approx(1))


def test_real_rows_stay():
    clipped = by_arrays([[OBJECT]], [[DETECTION, *[[0, 0, 0, 0, 0.95, 3]]]])
    assert clipped.mmap == pytest.approx(0.7 / 2)
    faulty = by_arrays([[OBJECT, [0, 0, 0, 0, 3]]], [[DETECTION]])
    assert faulty.mmap == pytest.approx(0.7 * 51 / 101)
    negative = by_arrays([[OBJECT, [20, 20, 30, 30, -1]]], [[DETECTION]])
    assert negative.mmap == pytest.approx(0.7 / 2)


def test_padding_in_rows_from_arrays():
    truth = deteval.GroundTruth.from_arrays([1, 1], [3, -1], [OBJECT[:4], [0] * 4])
    detections = deteval.Detections.from_arrays([1, 1], [3, -1], [DETECTION[:4], [0] * 4], [0.9, 0])
    result = deteval.evaluate(truth, detections)
    assert (result.classes.ids, result.mmap, codes(result)) == ((3,), pytest.approx(0.7), [])
