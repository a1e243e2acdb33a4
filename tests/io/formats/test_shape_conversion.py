"""`convert --iou-type` carries shapes, so that the converted files score as pycocotools does."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as codec
from support.reference import run_pycocotools

import deteval
from deteval._data.geometry.outlines import segmentations
from deteval._data.shapes.tracing import single_ring
from deteval._io.format import get_format

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
WIDTH, HEIGHT = 128, 64
TARGETS = ["coco", "yolo", "parquet", "cvat", "label-studio"]


def scene(iou_type):
    """Objects with one or two polygons or a mask with a hole, and detections near them."""
    rng = np.random.default_rng(0)
    annotations, results = [], []
    for number in range(18):
        centre, angle = rng.uniform(22, (WIDTH - 22, HEIGHT - 22)), rng.uniform(0, 3)
        turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        corners = centre + np.array([[-14, -8], [14, -8], [14, 8], [-14, 8]]) @ turn
        pose = np.column_stack([centre + rng.uniform(-12, 12, (17, 2)), rng.integers(0, 3, 17)])
        pose[pose[:, 2] == 0] = 0
        for records, noise in ((annotations, 0), (results, 1.5)):
            moved = corners + rng.normal(0, noise, 2)
            record = {"image_id": number % 5 + 1, "category_id": number % 2 + 1}
            record["bbox"] = [*moved.min(axis=0), *np.ptp(moved, axis=0)]
            if iou_type == "keypoints":
                jitter = rng.normal(0, noise / 2, (17, 3)) * [1, 1, 0]
                points = pose + jitter + ([0, 0, 1] if noise else 0)
                record |= {"keypoints": points.ravel().tolist(), "num_keypoints": 9}
                # As Ultralytics takes it, so that formats without areas score the same.
                record["area"] = 0.53 * record["bbox"][2] * record["bbox"][3]
            else:
                record["segmentation"] = rings = [moved.ravel().tolist()]
            if iou_type == "segm":
                rings += [[1, 1, 6, 1, 6, 6]] * (number % 3 == 0)
                bitmap = codec.decode(codec.merge(codec.frPyObjects(rings, HEIGHT, WIDTH)))
                if noise or number % 3 == 1:
                    bitmap[int(centre[1]), int(centre[0])] = 0
                    rle = codec.encode(bitmap)
                    record["segmentation"] = rle | {"counts": rle["counts"].decode()}
                record["area"] = int(bitmap.sum())
            records.append(
                record | ({"score": rng.random()} if noise else {"id": number + 1, "iscrowd": 0})
            )
    images = [
        {"id": n, "file_name": f"i{n}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(1, 7)
    ]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "small dog"}]
    return {"images": images, "annotations": annotations, "categories": categories}, results


@pytest.mark.slow
@pytest.mark.parametrize(
    ("iou_type", "target"),
    [*((kind, name) for kind in ("segm", "keypoints", "obb") for name in TARGETS), ("obb", "dota")],
)
def test_there_and_back(files, cli, iou_type, target):
    truth, results = scene(iou_type)
    sizes = "image,width,height\n" + "".join(f"i{n},{WIDTH},{HEIGHT}\n" for n in range(1, 7))
    files({"gt.json": truth, "dt.json": results, "sizes.csv": sizes})
    if iou_type == "obb":
        expected = deteval.evaluate("gt.json", "dt.json", iou_type="obb").mmap
    else:
        expected = run_pycocotools(truth, results, iou_type).stats[0]
    assert 0.2 < expected < 0.95
    extension = get_format(target).writer.extension
    gt, dt = (f"out/{side}" + f".{extension}" * bool(extension) for side in ("gt", "dt"))
    flags = "--iou-type", iou_type, "--image-sizes", "sizes.csv"
    for words in (
        ("gt.json", gt, "--to", target),
        ("dt.json", dt, "--to", target, "--gt", "gt.json"),
        (gt, "gt2.json", "--to", "coco"),
        (dt, "dt2.json", "--to", "coco", "--gt", "gt2.json"),
    ):
        run = cli("convert", *words, *flags)
        assert run.status == 0, run.err
    for pair in ((gt, dt), ("gt2.json", "dt2.json")):
        result = cli("eval", *pair, *flags, "--json", "-").json
        assert result["mmAP"] == pytest.approx(expected, abs=1e-12)
    if iou_type == "segm":
        with open("gt2.json") as file:
            areas = sorted(record["area"] for record in json.load(file)["annotations"])
        assert areas == sorted(record["area"] for record in truth["annotations"])


@given(arrays(bool, (6, 7)).filter(np.any))
def test_a_traced_mask_covers_the_same_pixels(bitmap):
    rows = deteval.GroundTruth.from_arrays([1], [1], masks=[bitmap])
    ring = single_ring(segmentations(rows), 0, np.zeros(4)).ravel().tolist()
    assert (codec.decode(codec.merge(codec.frPyObjects([ring], 6, 7))) == bitmap).all()


def test_an_outline_of_more_corners_becomes_the_smallest_turned_box(files, cli):
    truth, _ = scene("obb")
    truth["annotations"] = [
        truth["annotations"][0] | {"segmentation": [[10, 0, 20, 10, 15, 15, 10, 20, 0, 10]]}
    ]
    files({"gt.json": truth})
    assert "1 other outline" in cli("convert", "gt.json", "out", "--to", "dota").err
    corners = deteval.read("out", iou_type="obb").shapes.points.round(9).tolist()
    assert sorted(corners) == [[0, 10], [10, 0], [10, 20], [20, 10]]


def test_shapes_that_are_left_out_or_lacking_are_named(files, cli, demo):
    files({"gt.json": scene("segm")[0]})
    assert "--iou-type segm" in cli("convert", "gt.json", "labels", "--to", "yolo").err
    boxes = cli("convert", "gt.json", "a.parquet", "--to", "parquet", "--iou-type", "bbox")
    assert (boxes.status, boxes.err) == (0, "")
    assert (
        "cannot hold the masks"
        in cli("convert", "gt.json", "a.csv", "--to", "csv", "--iou-type", "segm").err
    )
    for source in ("a.parquet", demo[0]):
        run = cli("convert", source, "out", "--to", "yolo", "--iou-type", "segm")
        assert (run.status, "has no" in run.err) == (2, True)
