"""Corners of the rules, worked on paper or against pycocotools."""

import math

import numpy as np
import pytest
from support.awkward import evaluate_awkward
from support.reference import assert_same_arrays, run_pycocotools
from support.scenes import random_scene, with_keypoints, with_masks

import deteval
from deteval import Detections, GroundTruth, InputError, Protocol
from deteval.protocols import COCO

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
BOX = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}


def truth_of(image=(), **annotation):
    images = [{"id": 1, **dict(image)}]
    return {"images": images, "annotations": [BOX | annotation], "categories": [{"id": 1}]}


def test_pooled_classes_need_not_be_listed():
    proposals = [BOX | {"category_id": 0, "score": 1}]
    result = deteval.evaluate(truth_of(), proposals, rules={"class_agnostic": True}, strict=True)
    assert result.mmap == pytest.approx(1)


def test_unlisted_classes_use_up_the_cap_of_an_image():
    found = [BOX | {"category_id": 9, "score": 0.9}, BOX | {"score": 0.5}]
    scores = [evaluate_awkward(truth_of(), found, "lvis", max_dets=cap).mmap for cap in (1, 2)]
    assert scores == pytest.approx([0, 1])


@pytest.mark.parametrize("listed", [[2.0, 99.0], [np.int64(2)], np.array([2]), ("2",)])
def test_an_images_class_lists_take_any_id(listed):
    truth = truth_of({"neg_category_ids": listed})
    truth["categories"].append({"id": 2})
    table = deteval.evaluate(truth, [BOX | {"category_id": 2, "score": 1}], "lvis").matches
    assert table.at(0.5).false_positive.tolist() == [True]


@pytest.mark.parametrize("listed", [5, [None], "12"])
def test_bad_class_lists_are_refused(listed):
    with pytest.raises(InputError, match="Image 1: neg_category_ids is"):
        deteval.evaluate(truth_of({"neg_category_ids": listed}), [BOX | {"score": 1}], "lvis")


def test_keypoints_bring_their_cap_by_every_way():
    posed = Protocol(iou_type="keypoints")
    assert (posed.max_dets, len(posed.area_ranges)) == ((20,), 3)
    assert COCO.derive(iou_type="keypoints") == posed
    assert posed.derive(iou_type="bbox") == COCO
    assert posed.derive(max_dets=[1, 10, 100]).derive(name="x").max_dets == (1, 10, 100)


def test_precision_and_recall_at_the_cut_need_iou_one_half():
    result = deteval.evaluate(truth_of(), [BOX | {"score": 1}], "ultralytics", iou=[0.95, 0.6])
    assert set(result.undefined) == {"P", "R", "mAP50"}


@pytest.mark.parametrize(
    ("flag", "counts"), [(2, 0), (-1, 0), ("Yes", 0), ("no", 1), (math.nan, 1)]
)
def test_flags_as_people_write_them(flag, counts):
    assert deteval.evaluate(truth_of(difficult=flag), [], "voc12").n_objects == counts


@pytest.mark.parametrize("iou_type", ["bbox", "keypoints"])
def test_a_mask_sizes_a_pose_that_has_no_box(iou_type):
    scene = with_masks(with_keypoints(random_scene(4), 1), 2)
    result = deteval.evaluate(*scene, iou_type=iou_type)
    assert_same_arrays(result, run_pycocotools(*scene, iou_type))


def test_masks_from_arrays():
    mask = np.zeros((1, 4, 4), np.uint8)
    mask[0, :2] = 255
    assert Detections.from_arrays([1], [1], None, [1], masks=mask).areas().tolist() == [8]
    mask[0, 3] = 3
    with pytest.raises(InputError, match="threshold it first"):
        GroundTruth.from_arrays([1], [1], masks=mask)


def test_labels_may_be_the_names():
    truth = GroundTruth.from_arrays([0], ["cat"], [[0, 0, 5, 5]], names=["dog", "cat"])
    assert deteval.evaluate(truth, []).n_objects.tolist() == [1, 0]
