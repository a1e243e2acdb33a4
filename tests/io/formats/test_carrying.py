"""`convert` and `write` carry all that the target holds, and count the rest."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from support.benchmark_scenes import write_nuscenes

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

PERSON = {
    "id": 40,
    "image_id": 3,
    "category_id": 1,
    "bbox": [8, 8, 16, 8],
    "area": 128,
    "iscrowd": 0,
    "segmentation": [[8, 8, 24, 8, 24, 16, 8, 16]],
    "keypoints": [10, 10, 2, 12, 12, 1],
    "num_keypoints": 2,
    "track_id": 7,
    "attributes": {"occluded": True, "colour": "Dark red", "width": 1.5},
}
CROWD = {
    "id": 50,
    "image_id": 3,
    "category_id": 1,
    "bbox": [0, 0, 2, 32],
    "area": 64,
    "iscrowd": 1,
    "segmentation": {"size": [32, 64], "counts": [0, 64, 1984]},
}
DATASET = {
    "info": {"year": 2020},
    "licenses": [{"id": 2, "name": "CC BY"}],
    "videos": [{"id": 1}],
    "images": [{"id": 3, "file_name": "a.jpg", "width": 64, "height": 32, "license": 2}],
    "annotations": [PERSON, CROWD],
    "categories": [{"id": 1, "name": "cat", "supercategory": "pet", "keypoints": ["l", "r"]}],
}
KITTI = "Car 0 0 -1.5 {0}10 10 {0}90 90 1.5 2 4 {1} 1.5 20 0 {2}\n"


def load(path):
    return json.loads(Path(path).read_text())


def convert(cli, *words):
    run = cli("convert", *words, "--json", "-")
    assert run.status == 0, run.err
    return [warning["message"] for warning in run.json["warnings"]]


@pytest.mark.parametrize("flags", [(), ("--iou-type", "keypoints")])
def test_coco_comes_back_whole(flags, files, cli):
    files({"gt.json": DATASET})
    convert(cli, "gt.json", "out.json", "--to", "coco", "--strict", *flags)
    written = load("out.json")
    assert written | {"annotations": []} == DATASET | {"annotations": []}
    assert written["annotations"][0] == PERSON
    assert written["annotations"][1].items() >= CROWD.items()


def test_write_carries_what_the_rows_were_not_read_for(files):
    files({"gt.json": DATASET})
    for name, source in (("a.json", "gt.json"), ("b.json", DATASET)):
        deteval.write(deteval.read(source).take([0]), name, "coco", strict=True)
        assert load(name) == DATASET | {"annotations": [PERSON]}
    deteval.write(deteval.read("gt.json", iou_type="segm"), "c.json", "coco", strict=True)
    assert load("c.json")["annotations"][0] == PERSON


def test_bbox_asks_for_boxes_alone(files, cli):
    files({"gt.json": DATASET})
    convert(cli, "gt.json", "out.json", "--to", "coco", "--iou-type", "bbox", "--strict")
    left_out = PERSON.keys() - load("out.json")["annotations"][0].keys()
    assert left_out == {"segmentation", "keypoints", "num_keypoints"}


def test_annotation_ids_that_repeat_are_replaced_and_counted(files, cli):
    files({"gt.json": DATASET | {"annotations": [PERSON, CROWD | {"id": 40}]}})
    assert "ids are not distinct" in convert(cli, "gt.json", "out.json", "--to", "coco")[-1]
    assert [record["id"] for record in load("out.json")["annotations"]] == [1, 2]


@pytest.mark.parametrize(
    "target", ["out.csv", "out.parquet", "cvat.xml", "voc", "label-studio.json"]
)
def test_attributes_come_back(target, files, cli):
    files({"gt.json": DATASET})
    name = target.removeprefix("out.").split(".")[0]
    lost = " ".join(convert(cli, "gt.json", target, "--to", name, "--iou-type", "bbox"))
    assert ("'licenses'" in lost, "['license']" in lost, "attributes" in lost) == (1, 1, 0)
    back = {name: cells.tolist()[0] for name, cells in deteval.read(target).attributes.items()}
    expected = {"track_id": 7, "annotation_id": 40, "colour": "Dark red", "width": 1.5}
    assert back.items() >= expected.items()
    assert str(back["occluded"]).lower() in ("1", "true")


def test_parquet_holds_masks_beside_keypoints(files, cli):
    files({"gt.json": DATASET})
    convert(cli, "gt.json", "a.parquet", "--to", "parquet")
    convert(cli, "a.parquet", "out.json", "--to", "coco", "--strict")
    written = load("out.json")
    for key in ("segmentation", "keypoints", "track_id"):
        assert written["annotations"][0][key] == PERSON[key]
    assert written["annotations"][1]["segmentation"]["size"] == [32, 64]
    assert written["categories"] == DATASET["categories"]


def test_yolo_leaves_out_a_crowd_and_counts_each_loss(files, cli):
    files({"gt.json": DATASET})
    assert cli("convert", "gt.json", "out", "--to", "yolo", "--strict").status == 2
    lost = " ".join(convert(cli, "gt.json", "out", "--to", "yolo"))
    assert Path("out/a.txt").read_text() == "0 0.25 0.375 0.25 0.25\n"
    for words in ("1 crowd", "keypoints of 1", "polygons of 2", "track_id", "annotation ids"):
        assert words in lost


def test_normalised_polygons_are_carried_in_pixels(files, cli):
    labels = "0 0.25 0.25 0.5 0.25 0.5 0.5\n0 0 0 0.5 0 0.5 0.5 0 0.5\n"
    files({"labels/a.txt": labels, "sizes.csv": "image,width,height\na,64,32\n"})
    convert(cli, "labels", "out.json", "--to", "coco", "--image-sizes", "sizes.csv", "--strict")
    assert load("out.json")["annotations"][0]["segmentation"] == [[16, 8, 32, 8, 32, 16]]


def test_corners_are_not_taken_for_a_pose(files, cli):
    files({"labels/a.txt": "0 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5\n"})
    convert(cli, "labels", "out.parquet", "--to", "parquet", "--gt-format", "yolo-segment")
    assert len(deteval.read("out.parquet", iou_type="obb").shapes.polygons.points) == 4
    with pytest.raises(deteval.InputError, match="has no keypoints"):
        deteval.read("out.parquet", iou_type="keypoints")


@pytest.mark.parametrize("target", ["cvat.xml", "label-studio.json"])
@pytest.mark.parametrize("field", ["segmentation", "keypoints"])
def test_labelling_tools_carry_a_shape_unasked(target, field, files, cli):
    other = {"segmentation": None, "keypoints": None} | {field: PERSON[field]}
    files({"gt.json": DATASET | {"annotations": [PERSON | other]}})
    convert(cli, "gt.json", target, "--to", target.split(".")[0])
    convert(cli, target, "out.json", "--to", "coco")
    assert load("out.json")["annotations"][0][field] == PERSON[field]


@pytest.mark.parametrize("target", ["coco", "parquet"])
def test_boxes_in_space_score_the_same(target, files, cli):
    """A box of length 4 that is off by 1.1 has an IoU of 2.9 / 5.1, and counts at 0.5 and 0.55."""
    files({"gt/000001.txt": KITTI.format(1, 0, ""), "dt/000001.txt": KITTI.format(1, 1.1, 0.9)})
    gt, dt = (f"{side}.{'json' if target == 'coco' else target}" for side in ("gt", "dt"))
    convert(cli, "gt", gt, "--to", target, "--strict")
    convert(cli, "dt", dt, "--to", target, "--gt", "gt", "--strict")
    result = deteval.evaluate(gt, dt, "coco", iou_type="box3d")
    assert result.mmap == pytest.approx(0.2)
    expected = deteval.evaluate("gt", "dt", "kitti").metrics
    assert deteval.evaluate(gt, dt, "kitti").metrics == pytest.approx(expected, nan_ok=True)
    result.save("run.deteval")
    again = deteval.evaluate("run.deteval", "run.deteval", "coco", iou_type="box3d")
    assert again.mmap == pytest.approx(0.2)
    assert "3-D boxes of 1" in convert(cli, "gt", "gt.csv", "--to", "csv")[0]


def test_results_of_nuscenes_are_filtered_and_converted(files, cli, fixtures, tmp_path):
    results = write_nuscenes(tmp_path, 0)[1]
    given = load(results)
    settings = load(fixtures / "stored" / "settings-1.json")
    settings["geometry"] = {"iou_type": "box3d"}
    settings["suppression"]["iou"], settings["default_cut"] = None, 0.5
    settings["classes"] = [{"id": "car", "name": "car", "cut": 0.5, "calibration": None}]
    files({"settings.json": settings})
    assert cli("apply", "settings.json", results, "kept.json").status == 0
    kept = {
        sample: [box for box in boxes if box["detection_score"] >= 0.5]
        for sample, boxes in given["results"].items()
    }
    assert load("kept.json") == given | {"results": kept}
    convert(cli, "kept.json", "kept.parquet", "--to", "parquet")
    centres = [box["translation"] for boxes in kept.values() for box in boxes]
    assert deteval.read("kept.parquet", iou_type="box3d").shapes.centres.tolist() == centres


def test_stored_parquet_with_attributes_opens(fixtures):
    rows = deteval.read(fixtures / "stored" / "boxes3d-3.parquet", iou_type="box3d")
    assert rows.shapes.values.tolist() == [[0, 20, -0.75, 4, 2, 1.5, 0]]
    assert (rows.boxes.tolist(), rows.attributes["width"].tolist()) == ([[110, 10, 80, 80]], [2])


@pytest.mark.parametrize("flags", [(), ("--iou-type", "obb")])
def test_the_rotation_of_cvat_is_applied(flags, files, cli):
    turned = PERSON | {"segmentation": [], "attributes": {"rotation": 90.0}}
    files({"gt.json": DATASET | {"annotations": [turned]}})
    convert(cli, "gt.json", "out.json", "--to", "coco", "--strict", *flags)
    (written,) = load("out.json")["annotations"]
    np.testing.assert_allclose(written["bbox"], [12, 4, 8, 16])
    np.testing.assert_allclose(written["segmentation"], [[20, 4, 20, 20, 12, 20, 12, 4]])
    assert written["attributes"] == {"rotation": 0}


def test_an_assumed_layout_is_refused(files, cli):
    files({"gt/a.txt": "cat 50 50 20 20\ncat 80 90 10 30\n"})
    words = "convert", "gt", "out.json", "--to", "coco"
    run = cli(*words)
    assert (run.status, "--accept assumed-layout" in run.err) == (2, True)
    assert not os.path.exists("out.json")
    assert cli(*words, "--accept", "assumed-layout").status == 0
    with pytest.raises(deteval.InputError, match="assumed-layout"):
        deteval.write(deteval.read("gt"), "other.json", "coco")


def test_masks_are_not_carried_beside_boxes_that_were_scaled(files, cli):
    files({"gt.json": DATASET, "dt.json": [PERSON | {"score": 0.5}]})
    flags = "--to", "coco", "--gt", "gt.json", "--dt-input-size", "32"
    assert "only boxes are written" in convert(cli, "dt.json", "out.json", *flags)[-1]
    (written,) = load("out.json")
    assert (written["bbox"], "segmentation" in written) == ([16, 8, 32, 8], False)


def test_misread_detections_are_refused_before_they_are_written(files, cli, demo):
    records = load(demo[1])
    for record in records:
        left, top, width, height = record["bbox"]
        record["bbox"] = [left, top, left + width, top + height]
    files({"dt.json": records})
    words = "convert", "dt.json", "out.json", "--to", "coco", "--gt", demo[0]
    run = cli(*words)
    assert (run.status, "--dt-box-format xyxy" in run.err) == (2, True)
    assert not os.path.exists("out.json")
    assert cli(*words, "--accept", "box-format").status == 0
