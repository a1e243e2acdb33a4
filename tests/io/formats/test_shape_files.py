"""Shapes in DOTA and YOLO text, polygons worked on paper, and the class hierarchy."""

import json
import math

import numpy as np
import pytest
from support.reference import run_pycocotools
from support.scenes import random_scene, with_keypoints

import deteval
from deteval import Detections, GroundTruth, InputError

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
SQUARE, DIAMOND = [0, 0, 20, 0, 20, 20, 0, 20], [10, 0, 20, 10, 10, 20, 0, 10]


def folder_of(root, name, files):
    (root / name).mkdir()
    for stem, rows in files.items():
        lines = (" ".join(map(str, row)) + "\n" for row in rows)
        (root / name / f"{stem}.txt").write_text("".join(lines))
    return root / name


def overlap(truth, found, **options):
    result = deteval.evaluate(
        GroundTruth.from_arrays([1], [1], polygons=[truth]),
        Detections.from_arrays([1], [1], None, [1], polygons=[found]),
        iou_type="obb", iou=0, **options,
    )  # fmt: skip
    return result.matches.at(0).overlap[0], [finding.code for finding in result.warnings]


def test_polygon_overlaps_on_paper():
    assert overlap(SQUARE, DIAMOND) == (0.5, [])
    assert overlap(SQUARE, [0, 0, 0, 20, 20, 0]) == (0.5, [])  # either way round
    assert overlap(SQUARE, [0, 0, 20, 0, 20, 10, 10, 10, 10, 20, 0, 20]) == (0.75, [])
    assert overlap(SQUARE, [10, 10, 20, 20, math.pi / 4])[0] == pytest.approx(math.sqrt(0.5))
    assert overlap(SQUARE, [0, 0, 20, 20, 20, 0, 0, 20]) == (0.5, ["polygon-repaired"])
    assert overlap([0, 0, 5, 5, 9, 9], [0, 0, 5, 5, 9, 9])[0] == 0


def test_prob_iou_on_paper():
    # Equal variances of 400 / 12, six pixels apart: B = 36 / (8 * 400 / 12).
    expected = 1 - math.sqrt(1 - math.exp(-36 * 12 / 3200))
    shifted = np.add(SQUARE, [6, 0] * 4)
    assert overlap(SQUARE, shifted, protocol="ultralytics")[0] == pytest.approx(expected, abs=1e-6)
    assert overlap(SQUARE, [0, 0, 5, 5, 9, 9], protocol="ultralytics")[0] == 0


@pytest.mark.parametrize("stem", ["Task1_small ship", "small ship"])
def test_dota_text(tmp_path, stem):
    header = [["imagesource:GoogleEarth"], ["gsd:0.11"]]
    far = np.add(SQUARE, 100)
    labels = {"P1": [*header, [*SQUARE, "small ship"], [*far, "small ship", 2]], "P2": header}
    found = {
        stem: [["P1", 0.9, *far], ["P2", 0.8, *SQUARE], ["P1", 0.7, *DIAMOND], ["P1", 0.6, *SQUARE]]
    }
    paths = folder_of(tmp_path, "labelTxt", labels), folder_of(tmp_path, "found", found)
    result = deteval.evaluate(*paths, "dota", strict=True)
    assert result.matches.at(0.5).status.tolist() == [-1, 0, 0, 1]  # 0.5 does not exceed 0.5
    assert result.metrics == pytest.approx({"mAP": 1 / 3})
    upright = deteval.evaluate(*paths, "voc12")
    assert upright.matches.at(0.5).status.tolist() == [-1, 0, 1, 0]
    assert 'protocol="dota"' in upright.notes[2]
    (paths[1] / f"{stem}.txt").write_text("P1 0.9 1 2 3 4 5 6 7\n")
    with pytest.raises(InputError, match=r"line 1: .*image score x1"):
        deteval.evaluate(*paths, "dota", dt_format="dota")


@pytest.mark.parametrize("iou_type", ["obb", "segm"])
def test_yolo_polygons(tmp_path, iou_type):
    scale = [200, 100] * 4
    half = [0, 0, 20, 0, 20, 12, 0, 12]
    labels = {"a": [[0, *np.divide(SQUARE, scale)], [0, 0.5, 0.5, 0.1, 0.2]], "b": []}
    found = {"a": [[0, *np.divide(half, scale), 0.9], [0, 0.5, 0.5, 0.1, 0.2, 0.8]]}
    paths = folder_of(tmp_path, "labels", labels), folder_of(tmp_path, "found", found)
    result = deteval.evaluate(*paths, iou_type=iou_type, image_sizes={"a": (200, 100)})
    assert result.matches.at(0.5).overlap == pytest.approx([0.6, 1])
    assert result.matches.truth.area == pytest.approx([400, 400])
    assert result.matches.detections.areas() == pytest.approx([240, 400])
    if iou_type == "obb":  # the IoU of polygons does not depend on the scale
        assert deteval.evaluate(*paths, iou_type="obb").map_at(0.5) == pytest.approx(1)
    else:
        with pytest.raises(InputError, match="image_sizes="):
            deteval.evaluate(*paths, iou_type="segm")


def test_ultralytics_oriented_predictions(tmp_path):
    labels = folder_of(tmp_path, "labels", {"a": [[0, *np.divide(SQUARE, 100)]]})
    found = {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "score": 0.9, "poly": DIAMOND}
    (tmp_path / "predictions.json").write_text(json.dumps([found]))
    result = deteval.evaluate(
        labels, tmp_path / "predictions.json", iou_type="obb", image_sizes={"a": (100, 100)}
    )
    assert result.matches.at(0.5).overlap.tolist() == [0.5]


@pytest.mark.parametrize("size", [2, 3])
def test_yolo_poses_equal_pycocotools(tmp_path, size):
    truth, detections = with_keypoints(random_scene(3, classes=1), 3)
    detections = [each for each in detections if min(each["keypoints"]) >= 0]
    for each in truth["annotations"]:
        each |= {"iscrowd": 0, "area": 0.53 * each["bbox"][2] * each["bbox"][3]}
    files = [{f"{image['id']:04}": [] for image in truth["images"]} for _ in range(2)]
    for side, records in zip(files, (truth["annotations"], detections), strict=True):
        for each in records:
            x, y, width, height = np.divide(each["bbox"], 256)
            points = np.reshape(each["keypoints"], (-1, 3)) / [256, 256, 1]
            points = points if size == 3 else np.where(points[:, 2:] > 0, points[:, :2], -1)
            row = [each["category_id"], x + width / 2, y + height / 2, width, height, *points.flat]
            side[f"{each['image_id']:04}"].append([*row, each["score"]] if "score" in each else row)
    paths = folder_of(tmp_path, "labels", files[0]), folder_of(tmp_path, "found", files[1])
    sizes = dict.fromkeys(files[0], (256, 256))
    result = deteval.evaluate(*paths, iou_type="keypoints", image_sizes=sizes)
    assert result.mmap == pytest.approx(run_pycocotools(truth, detections, "keypoints").stats[0])
    assert result.mmap > 0.02

    (paths[1] / "extra.txt").write_text("1 .5 .5 .1 .1 .2 .2 1 .9\n")
    with pytest.raises(InputError, match=r"extra\.txt, line 1.*as the other rows have"):
        deteval.evaluate(*paths, iou_type="keypoints", image_sizes=sizes)


def test_class_hierarchy(tmp_path, cli):
    def node(label, *children):
        return {"LabelName": label, "Subcategory": list(children)}

    tree = node(
        "thing",
        node("animal", node("pet", node("cat")), node("cat"), node("dog")),
        node("toy", node("dog")),
    )
    files = {
        "tree.json": json.dumps(tree),
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,cat,0,.5,0,.5,0\nb,dog,0,.5,0,.5,0",
        "labels.csv": "ImageID,LabelName,Confidence\na,cat,1\nc,animal,0",
        "dt.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\n"
        "c,cat,.9,0,.5,0,.5\na,cat,.8,0,.5,0,.5\na,animal,.7,0,.5,0,.5\n"
        "c,toy,.9,0,.5,0,.5\nb,toy,.1,0,.5,0,.5",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    words = "eval", tmp_path / "boxes.csv", tmp_path / "dt.csv", "--protocol", "openimages"
    words += "--image-labels", tmp_path / "labels.csv", "--class-hierarchy", tmp_path / "tree.json"
    classes = cli(*words, "--json", "-").json["classes"]
    # Image c has no animal, hence no cat; it was not checked for toys.
    assert {row["name"]: (row["objects"], row["AP"]) for row in classes} == {
        "animal": (2, 0.5), "cat": (1, 0.5), "dog": (1, 0), "pet": (1, 0), "toy": (1, 1)
    }  # fmt: skip
    (tmp_path / "tree.json").write_text(json.dumps(node("thing", node("/m/01yrx"))))
    assert "none of the ground truth's classes" in cli(*words).err


def test_derived_rules_from_the_command_line(cli, demo):
    truth, detections = (json.loads(path.read_text()) for path in demo)
    for each in (*truth["annotations"], *detections):
        each["category_id"] = 1
    result = cli("eval", *demo, "--rule", "class-agnostic=True", "--json", "-").json
    assert result["mmAP"] == run_pycocotools(truth, detections).stats[0]
    assert (
        cli("eval", *demo, "--rule", "comparison=>", "--json", "-").json["protocol"]["comparison"]
        == ">"
    )
    for rule, message in (
        ("matcher=best", "best_free"),
        ("cap=3", "max_dets"),
        ("ignore_difficult=no", "true or false"),
    ):
        assert message in cli("eval", *demo, "--rule", rule).err
