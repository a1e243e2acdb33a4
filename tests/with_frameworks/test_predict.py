"""`predict` and then `eval` give what each maker's own loop gives, scored by pycocotools.

The objects are model-labelled: some of the detections of that loop, moved a little.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as codec
from support import untrained
from support.reference import run_pycocotools, with_nan

import deteval
from deteval._models.names import parse_model
from deteval._models.runner import RunOptions

DETR = "facebook/detr-resnet-50"
SIZES = {"a.png": (128, 64), "b.png": (72, 96), "c.png": (128, 64)}  # a batch would pad them


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name, size in SIZES.items():
        blocks = Image.fromarray(rng.integers(0, 256, (4, 6, 3), np.uint8))
        blocks.resize(size, Image.Resampling.BICUBIC).save(folder / name)
    return [folder / name for name in SIZES]


def records_of(image_id, boxes, scores, labels, masks=None, keypoints=None):
    """Write one picture's detections as COCO's results, with an offset on the model's labels."""
    records = []
    for row, (left, top, right, bottom) in enumerate(boxes.tolist()):
        record = {"image_id": image_id, "category_id": int(labels[row]) + 100}
        record |= {"bbox": [left, top, right - left, bottom - top], "score": float(scores[row])}
        if masks is not None:
            rle = codec.encode(np.asfortranarray(masks[row].numpy().astype(np.uint8)))
            record["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
        if keypoints is not None:
            record["keypoints"] = keypoints[row].flatten().tolist()
        records.append(record)
    return records


def labels_near(per_image, names):
    """Label every other one of the best detections, under other ids than `predict` would give."""
    objects = []
    for records in per_image:
        for record in sorted(records, key=lambda record: -record["score"])[:12:2]:
            left, top, width, height = record["bbox"]
            # No overlap lies on a threshold, where a batch's rounding would decide.
            one = {"bbox": [left + width * len(objects) / 61, top, width, height]}
            one |= {"id": len(objects) + 1, "area": width * height, "iscrowd": 0}
            if "keypoints" in record:
                points = np.reshape(record["keypoints"], (-1, 3)) * [1, 1, 0]
                points += [len(objects) / 10, 0, 2]
                one |= {"keypoints": points.ravel().tolist(), "num_keypoints": len(points)}
            objects.append({key: record[key] for key in record if key != "score"} | one)
    used = {one["category_id"] for one in objects}
    return {
        "info": {},
        "images": [
            {"id": 10 + at, "file_name": name, "width": width, "height": height}
            for at, (name, (width, height)) in enumerate(SIZES.items())
        ],
        "annotations": objects,
        "categories": [{"id": key, "name": names[key - 100]} for key in sorted(used)],
    }


@pytest.fixture
def check(cli, paths, tmp_path):
    def check(model, per_image, names, iou_type, *flags):
        truth, gt, dt = labels_near(per_image, names), tmp_path / "gt.json", tmp_path / "dt.json"
        gt.write_text(json.dumps(truth))
        run = cli("predict", model, paths[0].parent, "-o", dt, *flags)
        assert run.status == 0, run.err
        records = [record for records in per_image for record in records]
        assert len(json.loads(dt.read_text())["annotations"]) == len(records)
        for kind in {"bbox", iou_type}:
            expected = with_nan(run_pycocotools(truth, records, kind).stats)
            assert 0.02 < expected[0] < 0.98
            run = cli("eval", gt, dt, "--iou-type", kind, "--json", "-")
            assert run.status == 0, run.err
            scores = np.array(list(run.json["metrics"].values()), float)
            np.testing.assert_allclose(scores[: len(expected)], expected, atol=1e-9)

    return check


def test_detr(check, paths):
    from transformers import AutoImageProcessor, DetrForObjectDetection

    size = {"shortest_edge": 96, "longest_edge": 160}
    processor = AutoImageProcessor.from_pretrained(DETR, size=size)
    model, per_image = DetrForObjectDetection.from_pretrained(DETR), []
    for image_id, path in enumerate(paths, 10):
        picture = Image.open(path)
        with torch.no_grad():
            outputs = model(**processor(images=picture, return_tensors="pt"))
        (one,) = processor.post_process_object_detection(outputs, 0, [picture.size[::-1]])
        per_image.append(records_of(image_id, **one))
    check(f"hf:{DETR}", per_image, model.config.id2label, "bbox", "--input-size", 96, "--batch", 3)


@pytest.fixture
def small_detr(tmp_path):
    for part in untrained.detr():
        part.save_pretrained(tmp_path / "detr")
    return tmp_path / "detr"


def test_code_beside_a_checkpoint_is_not_run(small_detr, paths, tmp_path):
    (small_detr / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModelForObjectDetection": "custom.Model"}
    config = {"model_type": "custom", "auto_map": classes}
    (small_detr / "config.json").write_text(json.dumps(config))
    with pytest.raises(deteval.InputError, match="custom code"):
        deteval.predict(f"hf:{small_detr}", paths[0])
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_without_a_detection_head_is_refused(small_detr, paths):
    untrained.detr()[0].model.save_pretrained(small_detr)
    with pytest.raises(deteval.InputError, match="lacks the weights"):
        deteval.predict(f"hf:{small_detr}", paths[0])


def yolo(folder, paths, kind):
    squares = [Image.open(path).resize((128, 128)) for path in paths]
    return untrained.yolo(folder, squares, kind)


@pytest.mark.parametrize("is_exported", [False, True], ids=["weights", "onnx"])
@pytest.mark.parametrize(
    ("kind", "iou_type"), [("", "bbox"), ("-seg", "segm"), ("-pose", "keypoints")]
)
def test_ultralytics(check, paths, tmp_path, kind, iou_type, is_exported):
    from ultralytics import YOLO

    file = yolo(tmp_path, paths, kind)
    if is_exported:
        file = YOLO(file).export(format="onnx", imgsz=96, simplify=False)
    model, per_image = YOLO(file), []
    results = model.predict(paths[0].parent, conf=0.001, imgsz=96, retina_masks=True)
    for image_id, result in enumerate(results, 10):
        boxes = result.boxes
        shapes = [None if part is None else part.data for part in (result.masks, result.keypoints)]
        per_image.append(records_of(image_id, boxes.xyxy, boxes.conf, boxes.cls, *shapes))
    flags = ["--batch", 2] if is_exported else ["--batch", 2, "--input-size", 96]
    check(f"ultralytics:{file}", per_image, model.names, iou_type, *flags)


@pytest.mark.parametrize(("output", "to"), [("dt.json", None), ("dt", "dota")])
def test_oriented_boxes(paths, tmp_path, output, to):
    from ultralytics import YOLO

    file = yolo(tmp_path, paths, "-obb")
    (result,) = YOLO(file).predict(paths[0], conf=0.001, imgsz=96)
    deteval.predict(f"ultralytics:{file}", paths[0], tmp_path / output, to=to, input_size=96)
    written = deteval.read(tmp_path / output, iou_type="obb")
    corners = result.obb.xyxyxyxy.numpy()
    assert len(corners) > 10
    points = getattr(written.shapes, "polygons", written.shapes).points
    np.testing.assert_allclose(np.sort(points, None), np.sort(corners, None))


def test_an_export_of_a_fixed_size_refuses_another(paths, tmp_path):
    from ultralytics import YOLO

    file = YOLO(yolo(tmp_path, paths, "")).export(format="onnx", imgsz=64, batch=2, simplify=False)
    assert len(deteval.predict(f"ultralytics:{file}", paths[0].parent, input_size=64).images) == 3
    with pytest.raises(deteval.InputError, match="64 by 64"):
        deteval.predict(f"ultralytics:{file}", paths[0], input_size=96)


def test_ultralytics_installs_nothing_and_sends_nothing(paths, tmp_path):
    """It runs in a process of its own, without the variables that the tests set."""
    program = f"""
import socket, subprocess, sys
import deteval
def forbidden(*args, **kwargs):
    print("FORBIDDEN", args)
    raise OSError
socket.getaddrinfo = socket.socket.connect = forbidden
deteval.predict("ultralytics:{yolo(tmp_path, paths, "")}", "{paths[0]}", input_size=64)
from ultralytics.utils import checks, events
subprocess.check_output = forbidden
assert not checks.check_requirements("numpy<1") and not events.events.enabled
"""
    variables = {key: value for key, value in os.environ.items() if not key.startswith("YOLO_")}
    run = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True)
    assert (run.returncode, b"FORBIDDEN" in run.stdout) == (0, False), run


@pytest.mark.parametrize(
    ("name", "classes", "iou_type"),
    [
        ("ssdlite320_mobilenet_v3_large", 4, "bbox"),
        ("maskrcnn_resnet50_fpn", 91, "segm"),
        ("keypointrcnn_resnet50_fpn", 2, "keypoints"),
    ],
)
def test_torchvision(check, paths, tmp_path, monkeypatch, name, classes, iou_type):
    from torchvision import models

    # Fewer proposals make the second stage quick, in both loops.
    monkeypatch.setattr(models.detection.rpn.RegionProposalNetwork, "post_nms_top_n", lambda _: 5)
    torch.manual_seed(0)
    settings = {"min_size": 96, "max_size": 160, "box_score_thresh": 0.001}
    settings = {} if name.startswith("ssd") else settings
    model = models.get_model(name, weights_backbone=None, num_classes=classes, **settings)
    untrained.settle_norms(model.backbone, [Image.open(path).resize((320, 320)) for path in paths])
    if iou_type == "keypoints":  # or it takes everything for background
        model.roi_heads.box_predictor.cls_score.weight.data *= 0.001
        model.roi_heads.box_predictor.bbox_pred.weight.data *= 0.001
    checkpoint = {"model": model.state_dict(), "args": argparse.Namespace()}  # as its scripts save
    torch.save(checkpoint, file := tmp_path / "weights.pth")
    weights, per_image = models.get_model_weights(name).DEFAULT, []
    for image_id, path in enumerate(paths, 10):
        with torch.no_grad():
            (one,) = model.eval()([weights.transforms()(Image.open(path))])
        if "masks" in one:
            one["masks"] = one["masks"][:, 0] > 0.5
        one.pop("keypoints_scores", None)
        per_image.append(records_of(image_id, **one))
    names, flags = weights.meta["categories"], ["--input-size", 96]
    if classes != len(names):
        per_image = [
            [one | {"category_id": one["category_id"] - 100} for one in records]
            for records in per_image
        ]
        names, flags = {key - 100: f"class {key}" for key in range(classes)}, []
    check(f"torchvision:{name}:{file}", per_image, names, iou_type, "--batch", 2, *flags)


def test_a_pickled_model_is_not_taken_for_a_state_dict(paths, tmp_path):
    torch.save(torch.nn.Linear(1, 1), file := tmp_path / "whole.pth")
    with pytest.raises(deteval.InputError, match="no state dict"):
        deteval.predict(f"torchvision:ssdlite320_mobilenet_v3_large:{file}", paths[0])


def test_published_weights_of_torchvision_are_asked_for_by_name(paths, monkeypatch):
    from torchvision import models

    name, asked = "fasterrcnn_mobilenet_v3_large_320_fpn", []
    state = models.get_model(name, weights_backbone=None).state_dict()
    state = {key: value for key, value in state.items() if "num_batches" not in key}
    monkeypatch.setattr(
        models.WeightsEnum, "get_state_dict", lambda self, **_: asked.append(self.name) or state
    )
    detections = deteval.predict(f"torchvision:{name}", paths[0], input_size=64)
    assert (asked, detections.classes.names[:2]) == (["COCO_V1"], ("__background__", "person"))


def test_the_network_runs_on_its_input(paths, tmp_path, small_detr):
    picture = Image.open(paths[0]).convert("RGB")
    for model in (f"hf:{small_detr}", f"ultralytics:{yolo(tmp_path, paths, '')}"):
        runner = parse_model(model).load(RunOptions("cpu", 64))
        args, kwargs = runner.network_input(picture)
        assert 64 in (*args, *kwargs.values())[0].shape[-2:]
        runner.network(*args, **kwargs)
        runner([picture])
        assert runner.network_seconds > 0


def film(path, rotation=0):
    """Write five frames, in which a patch moves to the right. The first two are black."""
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("png", rate=10, width=64, height=48, pix_fmt="rgb24")
        stream.set_display_rotation(rotation)
        for number in range(5):
            picture = Image.new("RGB", (64, 48))
            picture.paste("white" if number > 1 else "black", (8 * number, 4, 8 * number + 8, 20))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


@pytest.fixture
def patch_finder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text("""
def build():
    def detect(picture):
        boxes = list(filter(None, [picture.getbbox()]))
        return {"boxes": boxes, "scores": [0.9] * len(boxes), "labels": ["pedestrian"] * len(boxes)}
    return lambda pictures: list(map(detect, pictures))
""")
    return "model.py:build"


@pytest.mark.parametrize("output", ["dt.json", "dt.csv", None])
def test_the_frames_of_a_video_join_labels_that_count_from_one(patch_finder, output):
    film("clip.mov")
    lines = [f"{number + 1},1,{8 * number},4,8,16,1,1,1\n" for number in range(2, 5)]
    Path("gt.txt").write_text("".join(lines))
    detections = deteval.predict(patch_finder, "clip.mov", output, batch=2)
    assert detections.images.frame.tolist() == [0, 1, 2, 3, 4]
    result = deteval.evaluate("gt.txt", output or detections, gt_format="mot")
    assert result.mmap == pytest.approx(1)


def test_a_video_is_turned_as_it_is_shown(patch_finder):
    film("clip.mov", rotation=90)  # anticlockwise
    detections = deteval.predict(patch_finder, "clip.mov")
    assert detections.boxes[0].tolist() == [4, 64 - 24, 16, 8]


def test_a_damaged_video_is_named(patch_finder):
    Path("clip.mp4").write_bytes(b"no video")
    with pytest.raises(deteval.InputError, match=r"Cannot read the video .*clip\.mp4"):
        deteval.predict(patch_finder, "clip.mp4")
