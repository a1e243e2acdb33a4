"""COCO input in every accepted form, from memory and from a file."""

import copy
import json
import math

import numpy as np
import pytest
from support.reference import run_pycocotools
from support.scenes import random_scene, write_scene

import deteval
from deteval import InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture(params=["memory", "file"])
def evaluate(request, tmp_path):
    if request.param == "memory":
        return deteval.evaluate
    return lambda *scene: deteval.evaluate(*write_scene(tmp_path, *scene))


@pytest.fixture(scope="module")
def expected():
    return run_pycocotools(*random_scene(3)).stats[0]


@pytest.mark.parametrize(
    "spell",
    [float, "{:04}".format, "é{:04}".format, lambda n: n - 500, lambda n: n + 2**53,
     lambda n: n + 10**30, lambda n: n - 2**63],
)  # fmt: skip
def test_ids_of_any_kind(evaluate, expected, spell):
    truth, detections = random_scene(3)
    for record in [*truth["images"], *truth["categories"], *truth["annotations"], *detections]:
        for key in {"id", "image_id", "category_id"} & record.keys():
            record[key] = spell(record[key])
    assert evaluate(truth, detections).mmap == expected


def test_optional_and_unknown_fields(evaluate, expected):
    truth, detections = random_scene(3)
    for row, annotation in enumerate(truth["annotations"]):
        annotation |= {"id": None, "segmentation": None, "attributes": [{"a": 1}, {"bbox": "}"}]}
        annotation["iscrowd"] = bool(annotation["iscrowd"]) or [None, 0.0, False][row % 3]
    detections = [dict(reversed(each.items())) | {"area": None} for each in detections]
    backwards = {"licenses": None, **dict(reversed(truth.items()))}
    assert evaluate(backwards, detections).mmap == expected
    assert evaluate({"annotations": truth["annotations"]}, detections).mmap == expected


def test_numpy_values_and_untouched_input(expected):
    truth, detections = random_scene(3)
    for each in detections:
        each["image_id"], each["category_id"] = (
            np.int64(each["image_id"]),
            np.uint8(each["category_id"]),
        )
        each["bbox"], each["score"] = np.array(each["bbox"]), np.float32(each["score"])
    for each in truth["annotations"]:
        each["iscrowd"], each["bbox"] = np.bool_(each["iscrowd"]), tuple(np.float32(each["bbox"]))
    before = repr(copy.deepcopy((truth, detections)))
    assert deteval.evaluate(truth, detections).mmap == expected
    assert repr((truth, detections)) == before


def test_no_detections_score_zero(evaluate):
    assert set(evaluate(random_scene(3)[0], []).metrics.values()) == {0.0}


def test_a_match_to_annotation_id_zero_counts(evaluate):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}
    result = evaluate({"annotations": [box | {"id": 0}]}, [box | {"score": 1}])
    assert result.mmap == pytest.approx(1)
    assert math.isnan(result.metrics["APl"])
    assert "no large objects" in result.undefined["APl"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": None}, r"record 5 \(image \d+\): there is no score"),
        ({"score": math.nan}, r"record 5 \(image \d+\): the score is NaN"),
        ({"score": "high"}, r"record 5 \(image \d+\): score is 'high'"),
        ({"score": True}, "record 5 .* score is True"),
        ({"bbox": None}, "record 5 .* no bbox"),
        ({"bbox": [1, 2, 3]}, r"record 5 .* \[1, 2, 3\]; it must be four numbers"),
        ({"bbox": [1, 2, math.inf, 4]}, r"record 5 .* \[1.0, 2.0, inf, 4.0\]"),
        ({"bbox": [1, 2, None, 4]}, "record 5 .*(NaN|None)"),
        ({"image_id": 4242}, r"record 5 \(image 4242\).* not among"),
        ({"image_id": None}, "record 5: there is no image_id"),
        ({"category_id": 1.5}, "record 5 .* category_id is 1.5"),
    ],
)
def test_errors_name_the_place_and_the_value(evaluate, change, message):
    truth, detections = random_scene(3)
    detections[4] |= change
    with pytest.raises(InputError, match=rf"^(detections|.*dt\.json), {message}"):
        evaluate(truth, detections)


def test_malformed_json_names_line_and_column(tmp_path):
    gt, dt = write_scene(tmp_path, *random_scene(3))
    dt.write_text('[\n{"image_id": 1,\n  "bbox": [1, 2 3, 4]}]')
    with pytest.raises(InputError, match=r"dt\.json, line 3, column 17: .*comma.*'3, 4\]"):
        deteval.evaluate(gt, dt)
    dt.write_text(json.dumps([]), encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        deteval.evaluate(gt, dt)
