"""Finding label errors that were planted."""

import copy
import json

import numpy as np
import pytest
from support.awkward import evaluate_awkward
from support.scenes import random_scene, with_keypoints, with_masks

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
# The image and the box of each planted error.
PLANTED = {
    "missing": (0, [10, 10, 100, 100]),
    "wrong_class": (1, [10, 10, 100, 100]),
    "loose_box": (2, [40, 30, 100, 100]),
    "spurious": (3, [10, 300, 100, 100]),
    "duplicate": (4, [11, 10, 100, 100]),
}


@pytest.fixture
def scene():
    """Forty images of three objects, a detector that finds them all, and one error of each kind."""
    rng = np.random.default_rng(0)
    objects = [
        {"image_id": image, "category_id": at + 1, "bbox": [10 + 200 * at, 10, 100, 100]}
        for image in range(40)
        for at in range(3)
    ]
    found = [copy.deepcopy(each) | {"score": rng.uniform(0.6, 1)} for each in objects]
    found += [each | {"bbox": [300, 300, 50, 50], "score": rng.uniform(0, 0.2)} for each in objects]
    objects[3]["category_id"], objects[6]["bbox"] = 2, PLANTED["loose_box"][1]
    for image, box in (PLANTED["spurious"], PLANTED["duplicate"]):
        objects.append({"image_id": image, "category_id": 1, "bbox": box})
    truth = {
        "images": [
            {"id": at, "file_name": f"{at}.jpg", "width": 640, "height": 480} for at in range(40)
        ],
        "categories": [
            {"id": at, "name": name} for at, name in enumerate(["cat", "dog", "cow", "yak"], 1)
        ],
        "annotations": [each | {"id": at} for at, each in enumerate(objects) if at],
    }
    return truth, found


def likely(audit):
    return {s["kind"]: (s["image_id"], s["bbox"]) for s in audit.suspects if s["suspicion"] >= 0.5}


def test_each_kind_is_found_and_nothing_else(scene):
    audit = deteval.audit(deteval.evaluate(*scene))
    assert (likely(audit), len(audit.suspects)) == (PLANTED, 5)
    assert {row["image_id"] for row in audit.images[:5]} == set(range(5))
    assert {row["quality"] for row in audit.images[5:]} == {1}
    (wrong,) = (each for each in audit.suspects if each["kind"] == "wrong_class")
    assert (wrong["id"], wrong["class"], wrong["suggestion"]["class"]) == (3, "dog", "cat")
    assert audit.models[0]["mmAP"] < audit.models[0]["mmAP_without_suspects"] == pytest.approx(1)


def test_what_models_agree_on_ranks_above_what_one_says(scene):
    truth, found = scene
    dreamer = [*found, {"image_id": 9, "category_id": 1, "bbox": [400, 200, 90, 90], "score": 1.0}]
    logits = [each | {"score": 20 * each["score"] - 10} for each in reversed(found)]
    results = [deteval.evaluate(truth, each) for each in (dreamer, found, logits)]
    assert 9 in [s["image_id"] for s in deteval.audit(results[0]).suspects if s["suspicion"] > 0.5]
    together = deteval.audit(results)
    assert likely(together) == PLANTED
    assert [each["image_id"] for each in together.suspects[5:]] == [9]


def test_a_detection_in_a_crowd_is_no_missing_label(scene):
    truth, found = scene
    truth["annotations"].append(
        {"image_id": 0, "category_id": 2, "bbox": [0, 0, 150, 150], "iscrowd": 1}
    )
    assert "missing" not in likely(deteval.audit(deteval.evaluate(truth, found)))


@pytest.mark.parametrize(("name", "format"), [("task.xml", "cvat"), ("task.json", "label-studio")])
def test_the_task_has_the_suspect_images_with_a_flag_on_each(
    cli, scene, files, tmp_path, name, format
):
    texts = dict(zip(("gt.json", "dt.json"), map(json.dumps, scene), strict=True))
    files(texts)
    assert "5 of them likely" in cli("audit", *texts, "--export", name).out
    task = deteval.read(name, format)
    flags = {
        task.classes.names[label].removeprefix("CHECK "): (
            int(task.images.names[image][0]),
            box.round(6).tolist(),
        )
        for image, label, box in zip(task.image, task.label, task.boxes, strict=True)
        if task.classes.names[label].startswith("CHECK")
    }
    assert (flags, len(task.images), len(task)) == (PLANTED, 5, 15 - 1 + 2 + 5)
    assert {path: (tmp_path / path).read_text() for path in texts} == texts
    assert "is an input" in cli("audit", *texts, "--export", "gt.json").err


def test_ground_truth_alone_is_checked_and_described(cli, scene, files):
    truth, _ = scene
    odd = [[5, 5, 0, 20], [600, 5, 200, 20], [5, 5, float("nan"), 20]]
    truth["annotations"] += [{"image_id": 20, "category_id": 4, "bbox": box} for box in odd]
    files({"gt.json": json.dumps(truth)})
    shown = cli("audit", "gt.json", "--json", "-").json
    assert [(each["kind"], each["image_id"]) for each in shown["suspects"]] == [("duplicate", 4)]
    assert [box["problem"] for box in shown["impossible"]] == [
        "not_finite",
        "no_area",
        "outside_image",
    ]
    assert [row["image_id"] for row in shown["images"] if row["quality"] < 1] == [4, 20]
    counts = [
        (row["objects"], row["images"], row["large"], row["rare"]) for row in shown["classes"]
    ]
    assert counts == [
        (40, 38, 40, False),
        (41, 40, 41, False),
        (40, 40, 40, False),
        (3, 1, 0, True),
    ]
    assert "3 boxes cannot be right" in cli("audit", "gt.json").out


@pytest.mark.parametrize(
    ("iou_type", "shape"), [("segm", with_masks), ("keypoints", with_keypoints)]
)
def test_other_geometries_find_a_repeated_label(iou_type, shape):
    truth, found = shape(random_scene(2), 1)
    original = next(
        each for each in truth["annotations"]
        if not each["iscrowd"] and each["area"] > 500 and each.get("num_keypoints", 9) > 5
    )  # fmt: skip
    truth["annotations"].append(original | {"id": 9999})
    suspects = deteval.audit(deteval.evaluate(truth, found, iou_type=iou_type)).suspects
    assert {9999, original["id"]} & {each["id"] for each in suspects if each["kind"] == "duplicate"}


@pytest.mark.parametrize("protocol", ["coco", "voc07", "openimages", "ultralytics"])
def test_no_detections_and_any_protocol(scene, protocol):
    audit = deteval.audit(evaluate_awkward(scene[0], [], protocol))
    assert likely(audit) == {"duplicate": PLANTED["duplicate"]}
    # Open Images leaves out the detections of a class that the image has no label for.
    unchecked = ("missing", "wrong_class") if protocol == "openimages" else ()
    expected = {kind: place for kind, place in PLANTED.items() if kind not in unchecked}
    assert likely(deteval.audit(evaluate_awkward(*scene, protocol))) == expected
