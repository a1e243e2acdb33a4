import json

import numpy as np
import pytest
from support.strips import strips

import deteval
from deteval._analysis.diagnosis.error_types import NAMES, ErrorType
from deteval.curves._interpolation import RECALL_GRIDS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
ON_A_CROWDS_EDGE = 12  # a detection lies exactly half inside a crowd, which tidecv does not ignore
ON_THE_GRID = 23  # a recall after a fix is exactly 7/10, which reaches only tidecv's grid point


@pytest.fixture(scope="module")
def recorded(fixtures):
    scenes, tide = (
        json.loads((fixtures / "oracles" / f"{name}.json").read_text())
        for name in ("scenes", "tide")
    )

    def case(number):
        oracle = tide["results"][number]
        scene = scenes[oracle["scene"]]
        found = [each for each in scene["detections"] if each["category_id"] in oracle["classes"]]
        result = deteval.evaluate(scene["truth"], found, "coco", oracle["iou_type"])
        return deteval.diagnose(result, iou=oracle["iou"]), oracle

    return case


@pytest.mark.parametrize("number", [each for each in range(24) if each != ON_A_CROWDS_EDGE])
def test_types_counts_and_costs_equal_tidecv(recorded, number, monkeypatch):
    if number == ON_THE_GRID:
        monkeypatch.setitem(RECALL_GRIDS, "coco101", np.arange(101) / 100)
    ours, oracle = recorded(number)
    errors = ours.errors
    assert ours.map == pytest.approx(oracle["mAP"], abs=1e-12)
    assert errors.costs == pytest.approx(oracle["costs"], abs=1e-12)
    assert {row["type"]: row["count"] + row["ignored"] for row in errors.rows()} == oracle["counts"]
    assert "".join("." if t < 0 else str(t) for t in errors.detection_type) == oracle["types"]


def test_a_crowd_absorbs_at_exactly_the_threshold_unlike_in_tidecv(recorded):
    ours, oracle = recorded(ON_A_CROWDS_EDGE)
    theirs = np.array([letter != "." for letter in oracle["types"]])
    assert ours.matches.overlap[theirs != ours.matches.false_positive].tolist() == [0.5]


def test_one_error_of_each_type_on_paper():
    objects = [(1, "cat", 100 * at, 100 * at + 10) for at in range(4)] + [(1, "dog", 400, 410)]
    detections = [
        (1, "cat", 500, 510, 0.9),  # on nothing
        (1, "cat", 0, 10, 0.8),  # a true positive
        (1, "cat", 0, 9, 0.7),  # the same cat again
        (1, "cat", 100, 103, 0.6),  # IoU 0.3 with the second
        (1, "dog", 200, 210, 0.5),  # the third, as a dog
        (1, "dog", 300, 303, 0.4),  # IoU 0.3 with the fourth, as a dog
        (1, "dog", 400, 410, 0.3),  # a true positive
    ]
    found = deteval.diagnose(strips(objects, detections, rules={"interpolation": "all_points"}))
    errors = found.errors
    assert [ErrorType(each).name.lower() for each in errors.detection_type] == [
        "background", "none", "duplicate", "localisation", "classification", "both", "none",
    ]  # fmt: skip
    assert errors.target.tolist() == [-1, -1, 0, 1, 2, 3, -1]
    np.testing.assert_allclose(errors.overlap[2:6], [0.9, 0.3, 1, 0.3])
    assert [ErrorType(each).name.lower() for each in errors.object_type] == [
        "none", "localisation", "classification", "missed", "none",
    ]  # fmt: skip
    assert errors.counts == dict.fromkeys(NAMES, 1)
    cat, dog = 1 / 2 / 4, 1 / 3  # F T F F of 4 cats; F F T of 1 dog
    mended = {
        "classification": ((1 / 2 + 2 / 5) / 4, 1 / 2),
        "localisation": ((1 / 2 + 2 / 4) / 4, dog),
        "both": (cat, 1 / 2),
        "duplicate": (cat, dog),
        "background": (1 / 4, dog),
        "missed": (1 / 2 / 3, dog),
        "false_positives": (1 / 4, 1),
        "false_negatives": (1 / 2, dog),
    }
    gains = {name: np.subtract(ap, (cat, dog)) for name, ap in mended.items()}
    assert errors.costs == pytest.approx({name: each.mean() for name, each in gains.items()})
    np.testing.assert_allclose(errors.class_costs, [gains[name] for name in NAMES], atol=1e-15)
    assert "Fix the classification errors" in found.summary[0]


def test_only_the_best_claimant_of_either_type_mends_an_object():
    objects = [(1, "cat", 0, 10), (1, "dog", 50, 60)]
    detections = [(1, "cat", 0, 3, 0.5), (1, "dog", 0, 10, 0.6), (1, "dog", 50, 60, 0.9)]
    costs = deteval.diagnose(strips(objects, detections)).errors.costs
    assert (costs["classification"], costs["localisation"]) == pytest.approx((0.5, 0))


@pytest.mark.parametrize(
    ("label", "right", "floor", "expected"),
    [
        ("cat", 1, None, ErrorType.LOCALISATION),  # IoU exactly 0.1
        ("dog", 1, None, ErrorType.BACKGROUND),
        ("dog", 5, None, ErrorType.CLASSIFICATION),  # exactly 0.5
        ("cat", 2, 0.3, ErrorType.BACKGROUND),
    ],
)
def test_the_ends_of_the_ranges(label, right, floor, expected):
    result = strips([(1, "cat", 0, 10), (2, "dog", 0, 10)], [(1, label, 0, right, 0.5)])
    assert deteval.diagnose(result, background_iou=floor).errors.detection_type == [expected]


def test_without_detections_everything_is_missed():
    found = deteval.diagnose(strips([(1, "cat", 0, 10)], []))
    assert (found.errors.counts["missed"], found.errors.costs["missed"]) == (1, 1)
