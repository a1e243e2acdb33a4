"""`CocoEvaluator` gives what pycocotools gives for the records that the original makes."""

import copy

import numpy as np
import pytest
from pycocotools.coco import COCO
from support.reference import run_pycocotools
from support.samples import samples_of
from support.scenes import random_scene, with_keypoints, with_masks

from deteval import InputError
from deteval.compat import CocoEvaluator

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def indexed(truth):
    coco = COCO()
    coco.dataset = copy.deepcopy(truth)
    coco.createIndex()
    return coco


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_boxes_and_shapes_of_some_images(iou_type, capsys):
    truth, detections = (with_masks if iou_type == "segm" else with_keypoints)(random_scene(1), 1)
    coco, arrived = indexed(truth), []
    evaluator = CocoEvaluator(coco, ["bbox", iou_type])
    for found, target in samples_of(truth, detections, iou_type)[1:]:
        boxes = np.reshape(found["boxes"], (-1, 4))
        found["boxes"] = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        if "masks" in found:
            found["masks"] = found["masks"][:, None] * 0.2 + 0.4
        evaluator.update({target["image_id"]: found})
        evaluator.update({target["image_id"]: {}})  # the first arrival counts
        arrived.append(target["image_id"])
    capsys.readouterr()
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    printed = capsys.readouterr().out
    for name, run in evaluator.coco_eval.items():
        fields = ("image_id", "category_id", "score", name.replace("segm", "segmentation"))
        records = [{key: one[key] for key in fields} for one in detections]
        oracle = run_pycocotools(truth, records, name, imgIds=arrived)
        oracle.summarize()
        assert f"IoU metric: {name}\n{capsys.readouterr().out}" in printed
        np.testing.assert_array_equal(run.stats, oracle.stats)
        np.testing.assert_array_equal(run.eval["precision"], oracle.eval["precision"])
        assert run._gts  # pycocotools' own code, which writes into annotations
    assert coco.dataset == truth


def test_without_any_detection_the_score_is_0():
    truth, _ = random_scene(1)
    evaluator = CocoEvaluator(indexed(truth), ["bbox"])
    evaluator.update({image["id"]: {} for image in truth["images"]})
    evaluator.accumulate()
    evaluator.summarize()
    assert evaluator.coco_eval["bbox"].stats[0] == 0


def test_bad_input_is_refused_at_once():
    truth, _ = random_scene(1)
    with pytest.raises(InputError, match="must be a list"):
        CocoEvaluator(indexed(truth), "bbox")
    evaluator = CocoEvaluator(indexed(truth), ["bbox"])
    with pytest.raises(InputError, match="no image -5"):
        evaluator.update({-5: {}})
    with pytest.raises(InputError, match="'boxes': None"):
        evaluator.update({truth["images"][0]["id"]: {"labels": [1], "scores": [1]}})


def evaluated(evaluator, predictions):
    evaluator.cleanup()
    evaluator.update(predictions)
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.coco_eval["bbox"]


def row_of_objects(count):
    """Return the ground truth of one image, and a perfect prediction."""
    boxes = [[20 * at, 0, 10, 10] for at in range(count)]
    common = {"image_id": 1, "category_id": 7, "area": 100, "iscrowd": 0}
    objects = [common | {"id": at, "bbox": box} for at, box in enumerate(boxes, 1)]
    truth = {"images": [{"id": 1}], "categories": [{"id": 7}], "annotations": objects, "info": {}}
    corners = [[x, 0, x + 10, 10] for x, *_ in boxes]
    prediction = {"boxes": corners, "labels": [7] * count, "scores": np.linspace(1, 0.1, count)}
    return indexed(truth), prediction


def test_cleanup_forgets_the_earlier_epoch():
    coco, prediction = row_of_objects(2)
    evaluator = CocoEvaluator(coco, ["bbox"])
    assert evaluated(evaluator, {1: {}}).stats[0] == 0
    assert evaluated(evaluator, {1: prediction}).stats[0] == pytest.approx(1)


@pytest.mark.parametrize(("max_dets", "ap"), [(50, 26 / 101), (100, 51 / 101), (500, 1)])
def test_ap_is_taken_at_max_dets_as_in_rf_detr(max_dets, ap, capsys):
    coco, prediction = row_of_objects(200)
    run = evaluated(CocoEvaluator(coco, ("bbox",), max_dets), {1: prediction})
    assert run.stats[:3] == pytest.approx([ap] * 3)
    assert f"0.50:0.95 | area=   all | maxDets={max_dets:3} ] = {ap:.3f}" in capsys.readouterr().out
    assert len(run.evalImgs[0]["dtScores"]) == min(max_dets, 200)


def test_rf_detrs_labels_become_category_ids():
    coco, prediction = row_of_objects(2)
    coco.label2cat = {0: 7}
    run = evaluated(CocoEvaluator(coco, ["bbox"]), {1: prediction | {"labels": [0, 0]}})
    assert run.stats[0] == pytest.approx(1)
