"""Sound data passes --strict."""

import pytest

import deteval


@pytest.mark.parametrize("name", ["dt.json", "dt_b.json"])
def test_demo(demo, name):
    assert not deteval.evaluate(demo[0], demo[1].with_name(name)).warnings


@pytest.mark.parametrize(
    "line",
    [
        "coco_blood_cells_segm gt.json dt.json",
        "coco_blood_cells_segm gt.json dt.json --iou-type segm",
        "coco_keypoints_val2017_250 gt.json dt.json --iou-type keypoints",
        "coco_medical_waste gt.json dt.json",
        "coco_medical_waste gt.json dt.json --protocol voc12",
        "coco_medical_waste gt.json dt.json --protocol ultralytics",
        "coco_val2014_100 gt.json dt_bbox.json",
        "coco_val2014_100 gt.json dt_segm.json --iou-type segm",
        "keypoints_small coco_gt.json coco_dt.json --iou-type keypoints",
        "lvis_val_100 gt.json dt_bbox_synthetic.json",
        "lvis_val_100 gt.json dt_bbox_synthetic.json --protocol lvis",
        "lvis_val_100 gt.json dt_segm_synthetic.json --protocol lvis --iou-type segm",
    ],
)
def test_public_sets(cli, data, monkeypatch, line):
    folder, *words = line.split()
    monkeypatch.chdir(data / folder)
    run = cli("eval", *words, "--strict")
    assert (run.status, run.err) == (0, "")
