from dataclasses import fields
from itertools import permutations

import pytest
from support.awkward import AWKWARD, evaluate_awkward
from support.reference import run_pycocotools
from support.scenes import random_scene, with_keypoints, write_scene

import deteval
from deteval._analysis.explanation import RULES
from deteval._detection.matching import pairs
from deteval.protocols import PROTOCOLS, Protocol

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def test_every_switch_belongs_to_one_rule():
    switches = [switch for group in RULES.values() for switch in group]
    assert sorted([*switches, "name"]) == sorted(field.name for field in fields(Protocol))


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), list(permutations(PROTOCOLS, 2))[::3])
def test_the_steps_sum_to_the_gap_between_the_two_scores(first, second):
    scene = random_scene(5)
    explanation = deteval.explain(*scene, first, against=second, accept=AWKWARD)
    start, end = (evaluate_awkward(*scene, name).map_at(0.5) for name in (first, second))
    assert (explanation.start, explanation.end) == (start, end)
    assert sum(step.delta for step in explanation.steps) == pytest.approx(end - start, abs=1e-15)


def test_keypoints_walk_too():
    scene = with_keypoints(random_scene(5), 5)
    explanation = deteval.explain(*scene, iou_type="keypoints", against="ultralytics")
    assert explanation.start == run_pycocotools(*scene, "keypoints").stats[1]
    assert explanation.end == deteval.evaluate(*scene, "ultralytics", "keypoints").map_at(0.5)
    assert "0.53 of the box" in explanation.steps[0].change


def test_each_rule_is_priced_as_on_paper(cli, tmp_path):
    def box(image, bbox, **more):
        return {"image_id": image, "category_id": 1, "bbox": bbox, **more}

    objects = [
        box(1, [0, 0, 100, 100]), box(1, [20, 0, 100, 100]),
        box(2, [0, 0, 10, 10]), box(3, [0, 0, 50, 50], difficult=1),
    ]  # fmt: skip
    detections = [
        box(1, [0, 0, 100, 100], score=0.9),
        box(1, [5, 0, 100, 100], score=0.8),  # a hit only by its second choice
        box(2, [0, 0, 10, 4.8], score=0.7),  # 0.48, or 5.8 / 11 with the extra pixel
    ]
    paths = write_scene(tmp_path, {"annotations": objects}, detections)
    result = cli("explain", *paths, "--against", "voc12", "--json", "-").json
    assert result["start"] == pytest.approx(51 / 101)
    assert {step["rule"]: step["value"] for step in result["steps"]} == pytest.approx(
        {
            "matcher": 26 / 101,
            "pixel offset": (26 + 25 * 2 / 3) / 101,
            "ignored objects": (34 + 33 * 2 / 3) / 101,
            "cap": (34 + 33 * 2 / 3) / 101,
            "interpolation": (1 + 2 / 3) / 3,
            "averaging": (1 + 2 / 3) / 3,
        }
    )
    text = cli("explain", *paths, "--against", "voc12").out
    assert "no second choice" in text
    assert "depends on their order" in text


def test_only_protocols_that_apply_are_scored(cli, demo):
    result = cli("explain", *demo, "--json", "-").json
    assert [each["name"] for each in result["protocols"]] == [
        "coco",
        "voc07",
        "voc12",
        "ultralytics",
    ]
    assert set(result["not_applicable"]) == {"lvis", "lvis-fixed", "openimages", "dota"}
    for each in result["protocols"]:
        assert each["mmAP"] == deteval.evaluate(*demo, each["name"]).mmap
    assert cli("explain", *demo, "--against", "voc").status == 2


def test_pairs_are_found_once_for_each_way_to_measure_an_overlap(demo, monkeypatch):
    searched, search = [], pairs._candidates

    def watched(truth, detections, ranked, discarded, rules, floor):
        searched.append(
            (rules.pixel_offset, rules.single_precision, rules.crowds == "object", floor)
        )
        return search(truth, detections, ranked, discarded, rules, floor)

    monkeypatch.setattr(pairs, "_candidates", watched)
    deteval.explain(*demo, against="voc07")
    assert len(searched) == len(set(searched)) > 2
