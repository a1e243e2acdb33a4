"""Suppression, calibration and cuts: choosing them, storing them and applying them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from support.awkward import evaluate_awkward
from support.scenes import random_scene, with_masks

import deteval
from deteval import Detections, GroundTruth
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.tuning.isotonic import ScoreMap, Targets, calibrated
from deteval._detection.scores import rescored

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


def suppressing(iou, across=False, iou_type="bbox", classes=range(10)):
    return {
        "kind": "deteval post-processing",
        "schema": 1,
        "geometry": {"iou_type": iou_type},
        "suppression": {"iou": iou, "across_classes": across},
        "default_cut": None,
        "classes": [
            {"id": key, "name": str(key), "cut": None, "calibration": None} for key in classes
        ],
    }


def detector(seed, copies=1, images=200, bend=lambda score: score):
    """Boxes on a grid that are exact with the chance that their score says, or else astray."""
    rng, count = np.random.default_rng(seed), 4 * images
    image, label = np.repeat(np.arange(images), 4), rng.integers(1, 4, count)
    boxes = np.c_[np.tile([0, 200, 400, 600], images), np.zeros(count), np.full((count, 2), 100)]
    truth = GroundTruth.from_arrays(image, label, boxes, box_format="xywh")
    score = rng.uniform(0.05, 1, count)
    boxes[rng.random(count) > score, 1] = 300
    shifts = np.repeat(np.arange(copies), count)
    found = Detections.from_arrays(
        np.tile(image, copies), np.tile(label, copies),
        np.tile(boxes, (copies, 1)) + np.outer(shifts, [5, 0, 0, 0]),
        bend(np.tile(score, copies) * 0.98**shifts), box_format="xywh",
    )  # fmt: skip
    return truth, found


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize(("iou", "across"), [(0.0, False), (0.5, False), (0.25, True)])
def test_suppression_equals_a_plain_loop(iou_type, iou, across):
    _, found = with_masks(random_scene(3), 1)
    shape = "bbox" if iou_type == "bbox" else "segmentation"
    kept = []
    for at in sorted(range(len(found)), key=lambda at: -found[at]["score"]):
        keys = ["image_id"] + ["category_id"] * (not across)
        rivals = [
            found[k][shape] for k in kept if all(found[k][key] == found[at][key] for key in keys)
        ]
        if (
            not rivals
            or np.nan_to_num(coco_mask.iou([found[at][shape]], rivals, [0] * len(rivals))).max()
            <= iou
        ):
            kept.append(at)
    classes = {each["category_id"] for each in found}
    ours = deteval.apply(suppressing(iou, across, iou_type, classes), found)
    assert len(kept) < len(found)
    assert ours.boxes.tolist() == [found[at]["bbox"] for at in sorted(kept)]


def test_poses_and_turned_boxes_are_suppressed_by_their_own_overlap():
    # All three of each kind have the same upright box, and only the first two have the same shape.
    rising = np.linspace(0, 100, 17)
    poses = [np.c_[rising, rising], np.c_[rising, rising], np.c_[rising[::-1], rising]]
    turned = [[50, 50, 100, 10, angle] for angle in (0.78, 0.78, -0.78)]
    for iou_type, shapes in (("keypoints", {"keypoints": poses}), ("obb", {"polygons": turned})):
        found = Detections.from_arrays([1] * 3, [1] * 3, None, [0.8, 0.9, 0.7], **shapes)
        assert deteval.apply(suppressing(0.5, iou_type=iou_type), found).score.tolist() == [
            0.9,
            0.7,
        ]


@pytest.mark.parametrize("name", ["edges", "coco_val2014_100"])
def test_calibration_gives_the_references_values(data, name):
    expected = json.loads((data / f"lrp_calibration_{name}" / "expected.json").read_text())
    folder = data / ("lrp_calibration_edges" if name == "edges" else name)
    inputs = expected.get("inputs", {"gt": "gt.json", "dt": "dt.json"})
    result = deteval.evaluate(folder / inputs["gt"], folder / inputs["dt"])
    ids = result.matches.truth.images.ids
    fitted, tried = (MatchesAtIou.of(result.subset(images=ids[at::2]), None) for at in (0, 1))
    maps = Targets.of(fitted, "iou").fit(fitted.table.detections.score)
    raw = tried.table.detections
    mapped = replace(raw, score=calibrated(raw.score, tried.label, maps))
    again = rescored(result.subset(images=ids[1::2]), detections=mapped)
    ours = {
        "iou=0/LaECE": Targets.of(MatchesAtIou.of(result, None), "iou").error(
            result.matches.detections.score
        ),
        "isotonic/LaECE_before": Targets.of(tried, "iou").error(raw.score),
        "isotonic/LaECE_after": Targets.of(MatchesAtIou.of(again, None), "iou").error(mapped.score),
        "isotonic/mean_score_after": mapped.score.mean(),
    }
    assert ours == pytest.approx({key: expected["metrics"][key] for key in ours}, abs=1e-9)


def test_a_stored_map_keeps_the_order_of_scores():
    # The middle two violate the order, and are pooled to 1 / 2.
    fitted = ScoreMap.fit(np.array([0.2, 0.4, 0.6, 0.8]), np.array([0.0, 1, 0, 1]))
    scores = np.linspace(0, 1, 11)
    assert fitted(scores) == pytest.approx([0, 0, 0, 0.25, 0.5, 0.5, 0.5, 0.75, 1, 1, 1])
    assert fitted.tilted()(scores) == pytest.approx(fitted(scores), abs=1e-4)
    assert (np.diff(fitted.tilted()(scores)) > 0).all()


@pytest.mark.parametrize("calibrate", ["iou", "precision"])
def test_what_is_mended_stays_mended_on_new_images(calibrate):
    def bend(score):
        return score**0.2

    tuning = deteval.tune(evaluate_awkward(*detector(0, 3, bend=bend)), calibrate=calibrate)
    assert {change.verdict for change in tuning.changes.values()} == {"better"}
    assert tuning.after["ece"] < tuning.before["ece"] / 2
    truth, raw = detector(1, 3, bend=bend)
    kept = deteval.apply(tuning.settings, raw, cuts=False)
    once = deteval.evaluate(*detector(1))
    assert (len(kept), deteval.evaluate(truth, kept).mmap) == (
        800,
        pytest.approx(once.mmap, abs=0.005),
    )
    assert kept.score.mean() == pytest.approx(0.525, abs=0.05)


@pytest.mark.slow
def test_no_gain_is_claimed_where_there_is_none():
    """The scores are true chances, in every class alike, and nothing overlaps."""
    tunings = [
        deteval.tune(deteval.evaluate(*detector(seed, images=80)), seed=seed) for seed in range(12)
    ]
    assert [tuning.helps for tuning in tunings] == [False] * 12
    assert tunings[0].conclusion.startswith("Nothing helps")


def test_cuts_follow_the_goal_and_say_when_it_is_out_of_reach():
    truth, found = detector(0, images=1500)
    tuning = deteval.tune(deteval.evaluate(truth, found), precision=0.8, calibrate="none")
    # Above a cut c, the precision is (1 + c) / 2.
    assert [entry["cut"] for entry in tuning.settings["classes"]] == pytest.approx(
        [0.6] * 3, abs=0.08
    )
    assert tuning.after["precision"] == pytest.approx(0.8, abs=0.03)
    hopeless = deteval.tune(deteval.evaluate(*detector(0)), recall=0.9)
    assert "goal-out-of-reach" in [finding.code for finding in hopeless.warnings]


def test_settings_hold_the_detectors_own_class_ids():
    truth, found = detector(0)
    rows = [
        {
            "image_id": int(image),
            "category_id": int(label),
            "bbox": box.tolist(),
            "score": float(score),
        }
        for image, label, box, score in zip(
            found.image, found.label, found.boxes, found.score, strict=True
        )
    ]
    shifted = deteval.tune(
        deteval.evaluate(truth, rows, dt_class_offset=-1), precision=0.8
    ).settings
    plain = deteval.tune(deteval.evaluate(truth, found), precision=0.8).settings
    assert [entry["id"] for entry in shifted["classes"]] == [0, 1, 2]
    assert deteval.apply(shifted, rows).score.tolist() == deteval.apply(plain, found).score.tolist()
    with pytest.raises(deteval.InputError, match=r"untuned-class|settings are for"):
        deteval.apply(plain, rows, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "name"),
    [("coco", "x.json"), ("csv", "x.csv"), ("yolo", "x"), ("parquet", "x.parquet")],
)
def test_apply_writes_the_format_that_it_read(cli, demo, tmp_path, format, name):
    raw, out, settings = tmp_path / name, tmp_path / f"out_{name}", tmp_path / "settings.json"
    cli("convert", demo[1], raw, "--to", format, "--gt", demo[0])
    assert cli("tune", demo[0], raw, "-o", settings).status == 0
    assert cli("apply", settings, raw, out, "--json", "-").json["format"] == format
    wanted = deteval.apply(deteval.tune(deteval.evaluate(*demo)).settings, demo[1])
    assert deteval.evaluate(demo[0], out).mmap == pytest.approx(
        deteval.evaluate(demo[0], wanted).mmap
    )
    assert "an input" in cli("apply", settings, raw, raw).err


def test_the_stored_settings_open(fixtures):
    # Suppression takes the second. The map halves the cats' scores, so the cut takes the third.
    boxes = [[0, 0, 10, 10], [0, 0, 10, 9], [20, 0, 30, 10], [40, 0, 50, 10]]
    found = Detections.from_arrays([1] * 4, [1, 1, 1, 2], boxes, [0.8, 0.7, 0.5, 0.5])
    kept = deteval.apply(fixtures / "stored" / "settings-1.json", found)
    assert kept.score.tolist() == [0.4, 0.5]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"schema": 1', '"schema": 3', "Upgrade deteval"),
        ('"iou": 0.5', '"iou": 50', "suppression.iou is 50"),
        ('"cut": 0.3', '"cut": "0,3"', "classes[0].cut"),
        ('"cut": 0.3', '"cut": NaN', "classes[0].cut"),
        ('"cut": 0.3', '"cutt": 0.3', "cutt"),
        ('"id": 2', '"id": 1', "free of repeats"),
        ("[0.0, 1.0]", "[1.0, 0.0]", "rising"),
        ("[0.0, 1.0]", "[0.0]", "as many numbers"),
        ('"bbox"', '"cube"', "cube"),
        ('"iou_type"', '"colour"', "colour"),
        ("deteval post-processing", "other", "Give what deteval tune wrote"),
        ("{", "{{", "JSON"),
    ],
)
def test_edited_settings_get_one_clear_error(cli, demo, fixtures, tmp_path, old, new, words):
    text = (fixtures / "stored" / "settings-1.json").read_text()
    (tmp_path / "s.json").write_text(text.replace(old, new, 1))
    run = cli("apply", tmp_path / "s.json", demo[1], tmp_path / "out.json")
    assert (run.status, words in run.err, "s.json" in run.err) == (2, True, True), run.err
    assert not (tmp_path / "out.json").exists()


def test_the_conclusion_says_when_held_out_images_miss_the_goal(demo):
    result = deteval.evaluate(*demo)
    tunings = [deteval.tune(result, precision=0.9, seed=seed) for seed in range(6)]
    is_short = [tuning.after["precision"] < 0.9 for tuning in tunings]
    assert set(is_short) == {False, True}
    assert ["short of 0.9." in tuning.conclusion for tuning in tunings] == is_short
