"""Rows that cannot be scored are refused or, on request, left out and counted."""

import numpy as np
import pytest
from support.detectors import found, simulate

import deteval
from deteval._data.annotations import Detections, GroundTruth
from deteval._utils.missing import MISSING

SCENE = simulate()
ROWS = [7, 40, 41]


def spoiled(name, value, column=None):
    values = getattr(SCENE, name).copy()
    values[ROWS if column is None else (ROWS, column)] = value
    return SCENE.but(**{name: values})


def without(name):
    if name == "boxes":
        names = ("image", "label", "boxes")
        return SCENE.but(**{each: np.delete(getattr(SCENE, each), ROWS, 0) for each in names})
    return SCENE.keep(np.delete(np.arange(len(SCENE.score)), ROWS))


@pytest.mark.parametrize(
    ("code", "name", "value", "column"),
    [
        ("non-finite", "score", np.nan, None),
        ("non-finite", "score", -np.inf, None),
        ("non-finite", "dt_boxes", np.inf, 0),
        ("non-finite", "boxes", np.nan, 2),
        ("non-finite", "boxes", -np.inf, 3),  # also negative, and counted once
        ("missing-score", "score", MISSING, None),
        ("missing-bbox", "dt_boxes", MISSING, None),
        ("negative-size", "boxes", -1, 2),
        ("negative-size", "boxes", -0.01, 3),
        ("unknown-image", "dt_image", 9000, None),
    ],
)
def test_refused_or_left_out(code, name, value, column):
    scene = spoiled(name, value, column)
    with pytest.raises(deteval.InputError, match=r"row 8 .*\(3 \w+ in all\).*drop_inv") as error:
        scene.evaluate()
    assert error.value.code == code
    result, clean = scene.evaluate(drop_invalid=True), without(name).evaluate()
    assert [(each.code, each.count) for each in result.warnings] == [(code, 3)]
    assert result.metrics == clean.metrics
    assert result.n_images == SCENE.n_images


def test_later_warnings_keep_the_row_numbers_of_the_input():
    scene = spoiled("score", np.nan)
    scene.dt_boxes = scene.dt_boxes.copy()
    scene.dt_boxes[99, 2] = -4
    assert "row 100 " in found(scene.evaluate(drop_invalid=True))["negative-detection-size"].message


def test_the_flag_reaches_the_checks(cli, fixtures):
    case = fixtures / "cases" / "unknown-image-id"
    run = cli("eval", case / "gt.json", case / "dt.json", "--drop-invalid", "--json", "-")
    assert [(each["code"], each["count"]) for each in run.json["warnings"]] == [
        ("unknown-image", 5)
    ]
    assert run.json["images"] == 8


@pytest.mark.parametrize("drop_invalid", [False, True])
def test_an_empty_list_of_annotations_is_refused(drop_invalid):
    truth = {"images": [{"id": 1}], "annotations": [], "categories": [{"id": 1}]}
    with pytest.raises(deteval.InputError, match="no annotations") as error:
        deteval.evaluate(truth, [], drop_invalid=drop_invalid)
    assert error.value.code == "no-annotations"


def test_arrays_of_background_images_get_a_warning():
    truth = GroundTruth.from_arrays([], [], [], images=[1])
    with pytest.warns(deteval.InputWarning, match="no-annotations"):
        result = deteval.evaluate(truth, Detections.from_arrays([1], [1], [[0, 0, 9, 9]], [0.5]))
    assert np.isnan(result.mmap)


def test_sizes_read_as_corners_name_the_keyword():
    truth = GroundTruth.from_arrays([1], [1], [[50, 60, 10, 10]])
    with pytest.raises(deteval.InputError, match=r'\[50.0, 60.0, 10.0, 10.0\].*box_format="xywh"'):
        deteval.evaluate(truth, [])


@pytest.mark.parametrize("drop_invalid", [False, True])
def test_no_score_at_all_points_to_swapped_sides(drop_invalid):
    scene = SCENE.but(score=np.full_like(SCENE.score, MISSING))
    with pytest.raises(deteval.InputError, match="give the ground truth first") as error:
        scene.evaluate(drop_invalid=drop_invalid)
    assert "drop_invalid" not in str(error.value)
