"""The frameworks' own objects score as the same numbers do in pycocotools."""

from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv
import torch
from support import untrained
from support.reference import assert_same_arrays, run_pycocotools
from support.samples import samples_of
from support.scenes import random_scene, with_keypoints, with_masks
from transformers import Mask2FormerImageProcessor, Sam3ImageProcessor
from ultralytics import YOLO
from ultralytics.engine.results import Results

import deteval
from deteval.compat import COCO, CocoEvaluator

pytestmark = pytest.mark.filterwarnings("ignore")


def corners(boxes):
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def scene_of(iou_type):
    scene = random_scene(5)
    add = {"bbox": lambda given, _: given, "segm": with_masks, "keypoints": with_keypoints}
    truth, detections = add[iou_type](scene, 1)
    for image in truth["images"]:
        image["file_name"] = f"picture_{image['id']}.jpg"
    found = (prediction for prediction, _ in samples_of(truth, detections, iou_type))
    return truth, detections, list(zip(truth["images"], found, strict=True))


def as_results(image, found, names):
    rows = np.column_stack([corners(found["boxes"]), found["scores"], found["labels"]])
    shapes = {}
    if len(rows) and "masks" in found:
        shapes["masks"] = torch.tensor(found["masks"])
    if len(rows) and "keypoints" in found:
        shapes["keypoints"] = torch.tensor(found["keypoints"]).reshape(len(rows), -1, 3)
    pixels = np.zeros((image["height"], image["width"], 3), np.uint8)
    return Results(pixels, f"/data/{image['file_name']}", names, torch.tensor(rows), **shapes)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("container", [list, iter])
def test_ultralytics_results(iou_type, container):
    truth, detections, pairs = scene_of(iou_type)
    names = {each["id"]: each["name"] for each in truth["categories"]}
    results = container([as_results(*pair, names) for pair in pairs])
    result = deteval.evaluate(truth, results, iou_type=iou_type)
    assert_same_arrays(result, run_pycocotools(truth, detections, iou_type))


def test_ultralytics_oriented_boxes():
    """A box of 40 by 10 that is turned upright covers half of one that is 20 by 40."""
    turned = torch.tensor([[50, 50, 40, 10, np.pi / 2, 0.9, 0]], dtype=torch.float64)
    results = Results(np.zeros((100, 100, 3), np.uint8), "a.jpg", {0: "ship"}, obb=turned)
    targets = {"a.jpg": {"labels": ["ship"], "polygons": [[40, 30, 60, 30, 60, 70, 40, 70]]}}
    result = deteval.evaluate(targets, [results], iou_type="obb", iou=0.4)
    assert result.matches.at(0.4).overlap.tolist() == pytest.approx([0.5])


def test_masks_of_the_networks_size_are_put_on_the_image(tmp_path):
    """Ultralytics can do that itself, with `retina_masks`."""
    images = untrained.pictures(tmp_path / "images")
    model = YOLO(untrained.yolo(tmp_path, images, "-seg"))
    picture = images[0].resize((400, 130))
    (small,), (full,) = (
        model.predict(picture, conf=0.001, max_det=20, retina_masks=exact, verbose=False)
        for exact in (False, True)
    )
    assert small.masks.data.shape[1:] != full.masks.data.shape[1:]
    target = {"labels": full.boxes.cls, "masks": full.masks.data}
    overlaps = deteval.evaluate([target], [small], iou_type="segm").matches.at(0.5).overlap
    assert np.median(np.nan_to_num(overlaps)) > 0.75


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_supervision_detections(iou_type):
    truth, detections, pairs = scene_of(iou_type)
    found = {
        image["id"]: sv.Detections(
            corners(one["boxes"]),
            one["masks"].astype(bool) if "masks" in one else None,
            one["scores"].astype(float),
            one["labels"].astype(int),
        )
        if len(one["labels"])
        else sv.Detections.empty()
        for image, one in pairs
    }
    result = deteval.evaluate(truth, found, iou_type=iou_type)
    assert_same_arrays(result, run_pycocotools(truth, detections, iou_type))


def test_a_supervision_data_set():
    def detections(box, **more):
        return sv.Detections(np.array([box], float), class_id=np.array([1]), **more)

    paths = ["val/a.jpg", "val/b.jpg"]
    objects = dict(zip(paths, [detections([0, 0, 10, 10]), sv.Detections.empty()], strict=True))
    data_set = sv.DetectionDataset(["cat", "dog"], paths, objects)
    found = [detections([0, 0, 10, 8], confidence=np.array([0.9])), sv.Detections.empty()]
    for given in (found, dict(zip(paths, found, strict=True))):
        flat = deteval.evaluate(data_set, given).to_flat_dict()
        assert flat["AP/dog"] == pytest.approx(0.7)  # an overlap of 0.8 passes 7 of 10 thresholds


def test_the_output_of_a_hugging_face_pipeline(tmp_path):
    import transformers

    torch.manual_seed(0)
    config = transformers.YolosConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
        num_detection_tokens=12, id2label={0: "0", 1: "1"}, initializer_range=0.3,
    )  # fmt: skip
    detect = transformers.pipeline(
        "object-detection",
        transformers.YolosForObjectDetection(config).eval(),
        image_processor=transformers.YolosImageProcessor(size={"height": 64, "width": 128}),
    )
    outputs = detect(untrained.pictures(tmp_path / "images"), threshold=0)
    found = untrained.records(
        {
            "boxes": np.array([list(one["box"].values()) for one in output]),
            "scores": np.array([one["score"] for one in output]),
            "labels": np.array([one["label"] for one in output]),
        }
        for output in outputs
    )
    truth = untrained.labelled_from(found)
    result = deteval.evaluate(truth, dict(zip(untrained.IDS, outputs, strict=True)))
    assert result.mmap == run_pycocotools(truth, found).stats[0] > 0


PICTURE = np.zeros((100, 200, 3), np.uint8)
CAT = [{"boxes": [[10, 20, 50, 60]], "labels": [0]}]


def cat_results(path="a.jpg", **shapes):
    shapes = shapes or {"boxes": torch.tensor([[10, 20, 50, 60, 0.9, 0]])}
    return Results(PICTURE, path, {0: "cat"}, **shapes)


@pytest.mark.parametrize("path", ["a.mp4", "a.ts", "a.asf", "a.gif", "0", "rtsp___10.0.0.2_live"])
def test_every_frame_of_a_video_or_a_camera_is_an_image(path):
    result = deteval.evaluate(CAT * 3, [cat_results(path)] * 3)
    assert (result.n_images, result.mmap) == (3, pytest.approx(1))


@pytest.mark.parametrize("part", [lambda one: one.boxes, lambda one: one.summary()])
def test_the_parts_of_results(part):
    empty = cat_results(boxes=torch.empty(0, 6))
    result = deteval.evaluate(CAT * 2, [part(cat_results()), part(empty)])
    assert result.mmap == pytest.approx(51 / 101)


@pytest.mark.parametrize("part", [lambda one: one.obb, lambda one: one.summary()])
def test_the_parts_of_oriented_results(part):
    turned = [50, 50, 60, 10, 0.7]
    results = cat_results(obb=torch.tensor([[*turned, 0.9, 0]]))
    targets = [{"polygons": [turned], "labels": [0]}]
    assert deteval.evaluate(targets, [part(results)], iou_type="obb").mmap == pytest.approx(1)


@pytest.mark.parametrize("convert", [sv.KeyPoints.from_ultralytics, lambda one: one.summary()])
def test_poses_taken_from_results(convert):
    points = torch.cat([torch.linspace(20, 50, 34).reshape(1, 17, 2), torch.ones(1, 17, 1)], 2)
    results = cat_results(boxes=torch.tensor([[10, 20, 50, 60, 0.9, 0]]), keypoints=points)
    targets = [CAT[0] | {"keypoints": points}] * 2
    predictions = [convert(results), sv.KeyPoints.empty()]
    result = deteval.evaluate(targets, predictions, iou_type="keypoints")
    assert result.mmap == pytest.approx(51 / 101)


def test_a_language_models_detections_have_no_confidence():
    answer = "<loc0205><loc0051><loc0614><loc0256> cat"
    found = sv.Detections.from_vlm("paligemma", answer, resolution_wh=(200, 100), classes=["cat"])
    result = deteval.evaluate(CAT * 2, [found, sv.Detections.empty()])
    assert result.unranked["f1"] == pytest.approx(2 / 3)


HALVES = torch.tensor([[9.0, -9], [-9, 9]]).repeat_interleave(4, 1)[:, None].repeat(1, 8, 1)


def test_lists_of_runs_are_refused_by_their_keyword():
    classes = torch.tensor([[[9.0, -9, -9], [-9, 9, -9]]])
    outputs = SimpleNamespace(masks_queries_logits=HALVES[None], class_queries_logits=classes)
    found = Mask2FormerImageProcessor().post_process_instance_segmentation(
        outputs, target_sizes=[(8, 8)], return_coco_annotation=True
    )
    with pytest.raises(deteval.InputError, match="without return_coco_annotation"):
        deteval.evaluate([{"masks": HALVES > 0, "labels": [0, 1]}], found, iou_type="segm")


def test_the_results_of_sam_3_have_no_labels():
    outputs = SimpleNamespace(
        pred_logits=torch.tensor([[3.0, 2]]),
        pred_boxes=torch.tensor([[[0, 0, 0.5, 1], [0.5, 0, 1, 1]]]),
        pred_masks=HALVES[None],
        presence_logits=None,
    )
    found = Sam3ImageProcessor().post_process_instance_segmentation(outputs, target_sizes=[(8, 8)])
    targets = [{"masks": HALVES > 0, "labels": [3, 3]}]
    assert deteval.evaluate(targets, found, iou_type="segm").mmap == pytest.approx(1)


def test_coco_evaluator_takes_sizes_in_the_tensors_precision():
    """In float32, 50.1 - 0.1 is 50, which makes the IoU exactly 0.5."""
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 40], "area": 4000}
    coco = COCO()
    coco.dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "info": {}}
    coco.dataset["annotations"] = [box | {"iscrowd": 0}]
    coco.createIndex()
    evaluator = CocoEvaluator(coco, ["bbox"])
    boxes = torch.tensor([[0.1, 0, 50.1, 40]])
    evaluator.update({1: {"boxes": boxes, "labels": torch.tensor([1]), "scores": torch.ones(1)}})
    evaluator.accumulate()
    assert evaluator.coco_eval["bbox"].eval["recall"][0, 0, 0, -1] == 1
