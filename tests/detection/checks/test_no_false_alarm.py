"""A model that is merely bad gets its low score, and public data passes --strict.

With -s, these tests print their counts. DETEVAL_TEST_SEED chooses other scenes.
"""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.detectors import WEAK
from support.mistakes import (
    BIASED_MODELS,
    GENERATED,
    SEED,
    WEAK_MODELS,
    generated,
    through_evaluator,
    through_files,
)
from support.weak_models import UNTRAINED

import deteval

ROUTES = pytest.mark.parametrize("route", [through_files, through_evaluator])
SCENES = {name: shape for name, shape in GENERATED.items() if shape["images"] < 1000} | {
    "one large object": {"images": 60, "objects": 1, "classes": 2, "sides": (250, 450)}
}
SHAPES = pytest.mark.parametrize("shape", SCENES)


@ROUTES
@SHAPES
def test_weak_biased_and_single_class_models_draw_no_warning(tmp_path, shape, route):
    kinds = WEAK_MODELS | BIASED_MODELS
    if SCENES[shape].get("objects", 0) < 100:  # or the cap on detections earns its warning
        kinds |= {"one class in all": {"classes": 1}}
    models = {name: generated(SEED, **SCENES[shape] | kind) for name, kind in kinds.items()}
    good = models["good"] = generated(SEED, **SCENES[shape])
    models["knows one class"] = good.keep(good.dt_label == 2)
    print(f"sound {len(models)}")
    outcomes = {name: route(model, tmp_path) for name, model in models.items()}
    assert not any(outcome.is_withheld for outcome in outcomes.values())
    if "about what chance gives" in outcomes["noisy"].said:  # on ten images, that can be true
        del outcomes["noisy"]
    assert {name: outcome.said for name, outcome in outcomes.items() if outcome.said} == {}


@ROUTES
@SHAPES
def test_untrained_and_odd_models_get_their_score(tmp_path, shape, route):
    good, rng = generated(SEED, **SCENES[shape]), np.random.default_rng(SEED)
    models = {name: model(good, rng) for name, model in UNTRAINED.items()}
    del models["one stretch of images"]  # from files, that is a run that stopped
    del models["a class without objects"]  # and that is a refusal of the join
    models["untrained"] = generated(SEED, **SCENES[shape] | WEAK["untrained"])
    models["always another class"] = replace(good, dt_label=np.full_like(good.dt_label, 2))
    models["moved by pixels"] = replace(good, dt_boxes=good.dt_boxes + np.r_[3, 3, 0, 0])
    models["random scores"] = replace(good, score=rng.random(len(good.score)))
    models["sparse"] = good.keep((rng.random(len(good.sizes)) < 0.4)[good.dt_image])
    ones = np.ones(len(good.label))
    labels = {"dt_image": good.image, "dt_label": good.label, "dt_boxes": good.boxes}
    models["the labels"] = replace(good, **labels, score=ones)
    print(f"sound {len(models)}")
    outcomes = {name: route(model, tmp_path) for name, model in models.items()}
    assert {name: outcome.said for name, outcome in outcomes.items() if outcome.is_withheld} == {}


@ROUTES
@pytest.mark.parametrize("sides", [(12, 12), (8, 18)])
@pytest.mark.parametrize("shift", [(3, 3), (0, 5), (-4, 4)])
def test_small_boxes_that_are_all_moved_a_little(tmp_path, route, sides, shift):
    given = generated(SEED, True, images=3, objects=100, sides=sides, jitter=0)
    outcome = route(replace(given, dt_boxes=given.dt_boxes + np.r_[shift, 0, 0]), tmp_path)
    assert not outcome.is_withheld
    assert "letterboxed" not in outcome.said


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


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("name", ["coco_val2014_100", "coco_medical_waste", "lvis_val_100"])
def test_public_labels_against_themselves(data, name):
    truth = json.loads((data / name / "gt.json").read_text())
    fields = ("image_id", "category_id", "bbox")
    labels = [{key: one[key] for key in fields} | {"score": 1} for one in truth["annotations"]]
    assert deteval.evaluate(truth, labels, "coco").mmap == pytest.approx(1)
