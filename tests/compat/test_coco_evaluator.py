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
