"""`classes`, `class_map`, `split` and `subset`: each equals scoring inputs that were edited so."""

import numpy as np
import pytest
from support.reference import assert_same_arrays, run_pycocotools
from support.samples import feed, flagged, samples_of, scores_of
from support.scenes import random_scene, with_masks, write_scene

import deteval
from deteval import InputError
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def class_ids(truth):
    return sorted({each["category_id"] for each in truth["annotations"]})


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_classes_and_images_are_pycocotools_params(iou_type):
    scene = with_masks(random_scene(1), 1)
    classes, images = class_ids(scene[0])[1:3], [each["id"] for each in scene[0]["images"][::2]]
    names = [f"class {key}" for key in classes]
    whole = deteval.evaluate(*scene, iou_type=iou_type)
    oracle = run_pycocotools(*scene, iou_type, catIds=classes)
    for chosen in (classes, names, np.array(classes), ", ".join(names).upper()):
        assert_same_arrays(deteval.evaluate(*scene, iou_type=iou_type, classes=chosen), oracle)
        assert_same_arrays(whole.subset(classes=chosen), oracle)
    oracle = run_pycocotools(*scene, iou_type, catIds=classes, imgIds=images)
    assert_same_arrays(whole.subset(images, names), oracle)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_subset_equals_evaluating_only_those(protocol):
    scene = flagged(random_scene(2), 2)
    classes, images = class_ids(scene[0])[:2], [each["id"] for each in scene[0]["images"][2:]]
    options = {"max_dets": 5, "accept": ["shape-from-box", "no-negative-labels"]}
    subset = deteval.evaluate(*scene, protocol, **options).subset(images, classes)
    alone = deteval.evaluate(*scene, protocol, classes=classes, image_list=images, **options)
    # A subset keeps the warnings about the whole input, and so also this number.
    uncapped = {"mmAP_without_cap": None}
    assert scores_of(subset) | uncapped == scores_of(alone) | uncapped


def test_a_class_map_merges_on_both_sides(cli, tmp_path):
    truth, detections = scene = random_scene(3)
    first, second = class_ids(truth)[:2]

    def merged(rows):
        return [
            row | {"category_id": first} if row["category_id"] == second else row for row in rows
        ]

    stats = run_pycocotools(
        truth | {"annotations": merged(truth["annotations"])}, merged(detections)
    ).stats
    class_map = {f"class {first}": "vehicle", second: "vehicle"}
    result = deteval.evaluate(*scene, class_map=class_map)
    assert result.mmap == pytest.approx(stats[0], abs=1e-12)
    assert result.classes.names.count("vehicle") == 1
    words = [f"{old}={new}" for old, new in class_map.items()]
    run = cli("eval", *write_scene(tmp_path, *scene), "--class-map", *words, "--json", "-")
    assert run.json["mmAP"] == result.mmap
    evaluator = deteval.Evaluator(box_format="xywh", names=truth["categories"], class_map=class_map)
    assert feed(evaluator, samples_of(*scene)).compute().mmap == result.mmap
    only = deteval.evaluate(*scene, class_map=class_map, classes=["vehicle"])
    assert only.mmap == pytest.approx(result.to_flat_dict()["AP/vehicle"], abs=1e-12)


def test_a_class_map_joins_a_models_names_to_the_labels():
    targets = [{"boxes": [[0, 0, 9, 9], [20, 0, 29, 9]], "labels": ["vehicle"] * 2}]
    found = [targets[0] | {"labels": ["car", "truck"], "scores": [0.9, 0.8]}]
    result = deteval.evaluate(targets, found, class_map={"car": "vehicle", "Truck": "vehicle"})
    assert (result.classes.names, result.mmap) == (("vehicle",), pytest.approx(1))
    with pytest.raises(InputError, match=r"accept=..unused-option"):
        deteval.evaluate(targets, found, class_map={"lorry": "vehicle"})
    # A few images may well have no lorry.
    class_map = dict.fromkeys(["car", "truck", "lorry"], "vehicle")
    result = deteval.evaluate(targets, found, class_map=class_map)
    assert (result.mmap, result.warnings[0].code) == (pytest.approx(1), "unused-option")


@pytest.mark.parametrize(
    ("chosen", "code"),
    [({"classes": ["unicorn"]}, "unknown-class"), ({"images": ["z"]}, "unknown-image")],
)
def test_an_unknown_name_is_refused(chosen, code):
    with pytest.raises(InputError) as caught:
        deteval.evaluate(*random_scene(0), accept="copied-labels").subset(**chosen)
    assert caught.value.code == code


YOLO = {
    "data.yaml": "val: images/val\ntest: images/test\nnames: [cat]",
    "images/val/a.png": (100, 100), "labels/val/a.txt": "0 .5 .5 .2 .2",
    "images/test/b.png": (100, 100), "labels/test/b.txt": "0 .5 .5 .4 .4",
}  # fmt: skip
TABLE = {
    "gt.csv": "image,class,xmin,ymin,xmax,ymax,Split\n"
    "a,cat,40,40,60,60,valid\nb,cat,30,30,70,70,test"
}


@pytest.mark.parametrize(("content", "gt"), [(YOLO, "data.yaml"), (TABLE, "gt.csv")])
def test_a_split_is_chosen(content, gt, files, cli):
    files(content | {"dt.csv": "image,class,xmin,ymin,xmax,ymax,score\nb,cat,30,30,70,62,0.9"})
    run = cli("eval", gt, "dt.csv", "--split", "test", "--json", "-")
    assert (run.json["images"], run.json["mAP"]["0.75"], run.json["mAP"]["0.85"]) == (
        1,
        pytest.approx(1),
        0,
    )
    evaluator = deteval.Evaluator(truth=gt, split="val")
    assert len(evaluator.missing_images()) == 1
    with pytest.raises(InputError, match="train") as caught:
        deteval.evaluate(gt, "dt.csv", split="train")
    assert caught.value.code == "unknown-split"
