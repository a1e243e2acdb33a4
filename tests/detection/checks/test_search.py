"""A misread side is told, with the score it would have; a weak model is not."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.detectors import SIZE, WEAK, found, simulate

from deteval._data.shapes.boxes import convert_boxes
from deteval._detection.pipeline import score_aligned
from deteval.protocols import COCO

COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
SHAPES = {
    "a few images": {"images": 10, "objects": 3, "classes": 3},
    "one large object": {"images": 100, "objects": 1, "classes": 2, "sides": (250, 450)},
    "crowded": {"images": 10, "objects": 60, "classes": 1, "sides": (20, 60)},
    "many classes": {"images": 200, "classes": 300},
    "sampled": {"images": 2500, "objects": 7, "classes": COCO_IDS},
}
FRACTION = np.tile(SIZE, 2)


@pytest.fixture(scope="module", params=SHAPES)
def scene(request):
    return simulate(1, **SHAPES[request.param])


def assert_told(result, code, advice, clean):
    message = found(result)[code].message
    assert advice in message
    estimate = float(re.search(r"mAP@0.5 is about (\d\.\d\d)", message)[1])
    assert estimate == pytest.approx(clean.evaluate().map_at(0.5), abs=0.04)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("xyxy", "xywh"),
        ("cxcywh", "xywh"),
        ("xywh", "xyxy"),
        ("xywh", "cxcywh"),
        ("cxcywh", "xyxy"),
    ],
)
def test_layout_of_detections(scene, written, read):
    result = scene.but(dt_boxes=convert_boxes(scene.dt_boxes, "xywh", written)).evaluate(
        layout=read
    )
    assert_told(result, "box-format", f'pass dt_box_format="{written}"', scene)


@pytest.mark.parametrize("written", ["xyxy", "cxcywh"])
def test_layout_of_ground_truth(scene, written):
    result = scene.but(boxes=convert_boxes(scene.boxes, "xywh", written)).evaluate()
    assert_told(result, "box-format", f'pass gt_box_format="{written}"', scene)


def test_both_sides_misread_alike():
    scene = simulate()
    corners = {
        name: convert_boxes(getattr(scene, name), "xywh", "xyxy") for name in ("boxes", "dt_boxes")
    }
    text = " ".join(each.message for each in scene.but(**corners).evaluate().warnings)
    assert 'gt_box_format="xyxy"' in text
    assert 'dt_box_format="xyxy"' in text


@pytest.mark.parametrize("misread", ["gt", "dt"])
def test_the_side_that_is_read_rightly_as_corners_is_not_blamed(misread):
    scene = simulate(jitter=0.1)
    sides = [
        replace(rows, boxes=convert_boxes(rows.boxes, "xywh", "xyxy"))
        if name == misread
        else rows.with_metadata(box_format="xyxy")
        for name, rows in zip(("gt", "dt"), scene.sides(), strict=True)
    ]
    assert_told(score_aligned(*sides, COCO), "box-format", f'{misread}_box_format="xyxy"', scene)


def test_y_before_x():
    scene = simulate()
    swapped = scene.but(dt_boxes=scene.dt_boxes[:, [1, 0, 3, 2]])
    assert_told(swapped.evaluate(), "box-format", "swap x and y", scene)


@pytest.mark.parametrize("side", ["boxes", "dt_boxes"])
def test_one_side_normalised(scene, side):
    spoiled = scene.but(**{side: getattr(scene, side) / FRACTION})
    assert_told(spoiled.evaluate(), "normalised-boxes", "multiply x", scene)
    assert "image_sizes=" in found(spoiled.evaluate(image_fields={}))["normalised-boxes"].message


def test_normalised_centres():
    scene = simulate()
    yolo = scene.but(dt_boxes=convert_boxes(scene.dt_boxes, "xywh", "cxcywh") / FRACTION)
    assert_told(yolo.evaluate(), "normalised-boxes", 'dt_box_format="cxcywh"', scene)


def test_both_sides_normalised_matters_only_if_taken_for_pixels():
    scene = simulate()
    scene = scene.but(boxes=scene.boxes / FRACTION, dt_boxes=scene.dt_boxes / FRACTION)
    assert list(found(scene.evaluate())) == ["normalised-boxes"]
    assert not scene.evaluate(COCO.derive(area_ranges={})).warnings
    known = (replace(side, normalised=True) for side in scene.sides())
    assert not score_aligned(*known, COCO).warnings


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("offset", [-1, 1, 1000])
def test_shifted_classes(scene, offset, listed):
    result = scene.but(dt_label=scene.dt_label + offset).evaluate(listed=listed)
    assert_told(result, "class-offset", f"pass dt_class_offset={offset}.", scene)
    assert found(result)["class-offset"].count == len(scene.score)


@pytest.mark.parametrize("first", [0, 1])
def test_eighty_classes_against_ninety_one_ids(first):
    scene = simulate(images=400, classes=COCO_IDS)
    result = scene.but(dt_label=np.searchsorted(COCO_IDS, scene.dt_label) + first).evaluate()
    assert_told(result, "class-mapping", f"list, from {first}", scene)


@pytest.mark.parametrize(
    "order", [[*range(20, 0, -1)], [1, 2, 4, 3, *range(5, 21)]], ids=["reversed", "two swapped"]
)
def test_another_order_of_classes(order):
    scene = simulate(images=400, classes=20)
    result = scene.but(dt_label=np.array([0, *order])[scene.dt_label]).evaluate()
    assert_told(result, "class-mapping", "class_map=", scene)


def test_one_class_under_another_name():
    scene = simulate()
    scene = scene.but(label=np.array(list("-abcdef"))[scene.label], class_ids=list("abcdef"))
    result = scene.but(dt_label=np.array(list("-axcdef"))[scene.dt_label]).evaluate(listed=False)
    assert "'x' lie on objects of category 'b'" in found(result)["class-mapping"].message


def test_two_mistakes_at_once():
    scene = simulate()
    result = scene.but(
        dt_boxes=convert_boxes(scene.dt_boxes, "xywh", "xyxy"), dt_label=scene.dt_label - 1
    ).evaluate(source="arrays")
    assert_told(result, "box-format", 'box_format="xyxy"', scene)
    assert_told(result, "class-offset", "add 1 to the detections' labels", scene)


def test_classes_do_not_matter_to_a_protocol_without_them():
    scene = simulate()
    shifted = scene.but(dt_label=scene.dt_label + 1)
    assert not shifted.evaluate(COCO.derive(class_agnostic=True), listed=False).warnings


@pytest.mark.parametrize("weakness", WEAK)
@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "sampled"])
def test_a_weak_model_raises_no_alarm(weakness, shape):
    for seed in range(2):
        result = simulate(seed, **SHAPES[shape], **WEAK[weakness]).evaluate(listed=seed)
        assert set(found(result)) <= ({"few-matches"} if weakness == "untrained" else set())


@pytest.mark.parametrize("kind", ["takes one class for another", "knows one class", "one answer"])
def test_a_model_with_blind_spots_raises_no_alarm(kind):
    scene = simulate(images=300)
    scene = {
        "takes one class for another": scene.but(dt_label=scene.dt_label + (scene.dt_label == 3)),
        "knows one class": scene.keep(scene.dt_label == 5),
        "one answer": scene.but(dt_label=np.full_like(scene.dt_label, 2)),
    }[kind]  # fmt: skip
    assert not scene.evaluate().warnings


def test_corners_on_both_sides_without_image_sizes():
    scene = simulate()
    sides = {name: getattr(scene, name) for name in ("boxes", "dt_boxes")}
    scene = scene.but(**{name: convert_boxes(each, "xywh", "xyxy") for name, each in sides.items()})
    (finding,) = scene.evaluate(image_fields={}, source="arrays").warnings
    assert finding.code == "box-format"
    assert finding.message.endswith('pass box_format="xyxy".')


def test_large_objects_without_image_sizes_are_no_corners():
    scene = simulate(images=100, objects=1, sides=(450, 470), false_alarms=0)
    assert not scene.evaluate(image_fields={}).warnings


@pytest.mark.parametrize("how", ["resized", "letterboxed"])
def test_boxes_left_at_the_input_size(how):
    scene = simulate()
    scale, shift = (416 / FRACTION, 0) if how == "resized" else (0.65, [0, 52, 0, 0])
    (finding,) = scene.but(dt_boxes=scene.dt_boxes * scale + shift).evaluate().warnings
    assert finding.code == "resized-boxes"
    assert f"{how} to 416 by 416" in finding.message


def test_detections_of_other_images():
    scene = simulate(images=200, sides=(16, 100))
    (finding,) = scene.but(dt_image=(scene.dt_image + 100) % 200).evaluate().warnings
    assert finding.code == "few-matches"
    assert "same split" in finding.message
