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
        "voc_100_multiformat gt/voc_xml dt/coco.json",
        "voc_100_multiformat gt/voc_xml dt/coco.json --protocol voc07",
        "voc_100_multiformat gt/coco_v2.json dt/abs_xyxy --dt-names dt/classes.txt",
        "voc_100_multiformat gt/cvat.xml dt/abs_xywh --dt-names dt/classes.txt"
        " --dt-box-format xywh",
        "voc_100_multiformat gt/labelme dt/rel_cxcywh --dt-names dt/classes.txt",
        "voc_100_multiformat gt/yolo dt/rel_cxcywh --gt-names gt/yolo_classes.txt"
        " --dt-names dt/classes.txt",
        "voc_indoor_85 gt dt --protocol voc12",
        "voc_toy_7 gt dt --gt-box-format xywh --dt-box-format xywh --protocol voc12 --iou 0.3",
        "voc_yolox_2151 gt.csv dt --protocol voc12",
        "yolo_teeth_51 labels predictions.json --gt-names data.yaml --image-sizes image_sizes.csv",
        "openimages_1000 boxes.csv dt_synthetic.csv --protocol openimages"
        " --image-labels image_labels.csv",
        "openimages_1000 boxes.csv dt_synthetic.csv",
        "openimages_unit_3 boxes.csv dt.csv --protocol openimages --image-labels image_labels.csv",
    ],
)
def test_public_sets(cli, data, monkeypatch, line):
    folder, *words = line.split()
    monkeypatch.chdir(data / folder)
    run = cli("eval", *words, "--strict")
    assert (run.status, run.err) == (0, "")
