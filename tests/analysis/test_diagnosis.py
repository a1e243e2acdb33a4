"""Worked examples of the measures besides error types, and their agreement with the mAP."""

import json
import math
import warnings

import numpy as np
import pytest
from support.awkward import evaluate_awkward
from support.scenes import random_scene, with_keypoints, with_masks
from support.strips import ranking, strips

import deteval
from deteval import InputError, plots
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture
def pets():
    objects = [(1, "cat", 0, 10), (1, "cat", 20, 30), (2, "dog", 0, 10), (2, "dog", 20, 30)]
    detections = [
        (1, "cat", 0, 10, 0.8),
        (1, "dog", 0, 10, 0.7),  # on a cat that was found with more confidence
        (1, "dog", 20, 30, 0.9),  # a cat, taken for a dog
        (1, "dog", 20, 29, 0.85),  # the same again
        (1, "cat", 20, 30, 0.2),  # the right class, at a low score
        (2, "dog", 0, 10, 0.5),
        (3, "cat", 0, 10, 0.95),  # on nothing
    ]
    return strips(objects, detections, images=[1, 2, 3, 4])


def test_counts_confusion_and_worst_images_at_a_score(pets):
    found = deteval.diagnose(pets, score=0.5, beta=2)
    assert found.confusion.matrix().tolist() == [[1, 1, 0], [0, 1, 1], [1, 2, 0]]
    assert found.confusion.mix_ups(5) == [("cat", "dog", 1)]
    assert found.overall.rows() == [
        pytest.approx(
            {"tp": 2, "fp": 4, "fn": 2, "precision": 1 / 3, "recall": 1 / 2, "f_beta": 10 / 22}
        )
    ]
    assert found.by_class.precision.tolist() == [1 / 2, 1 / 4]
    worst = [(row["image_id"], row["fp"], row["fn"]) for row in found.worst_image_rows()]
    assert worst == [(1, 3, 1), (3, 1, 0), (2, 0, 1)]


def test_label_errors_are_confident_and_listed_once():
    objects = [(image, "cat", 0, 10) for image in range(1, 41)] + [(41, "dog", 0, 10)]
    detections = [(image, "cat", 0, 10, 0.5 + image / 100) for image in range(3, 41)]
    detections += [
        (41, "dog", 0, 10, 0.9),
        (1, "dog", 0, 10, 0.9),  # on a label of another class
        (1, "dog", 0, 9, 0.85),  # the same again
        (2, "cat", 50, 60, 0.95),  # on no label
        (40, "dog", 0, 10, 0.6),  # on a cat that was found with more confidence
    ]
    result = strips(objects, detections)
    diagnosis = deteval.diagnose(result)
    assert diagnosis.label_errors.confident == 0.9
    rows = [
        (r["kind"], r["image_id"], r["class"], r["labelled"]) for r in diagnosis.label_error_rows()
    ]
    assert rows == [("unlabelled", 2, "cat", None), ("wrong-class", 1, "dog", "cat")]
    assert deteval.diagnose(result, confident=0.92).label_errors.detection.tolist() == [41]


def test_label_errors_are_the_likely_ones_of_the_audit(demo):
    result = deteval.evaluate(*demo)
    expected = [
        (suspect["image_id"], suspect["suggestion"]["bbox"])
        for suspect in deteval.audit(result).suspects
        if suspect["kind"] in ("missing", "wrong_class") and suspect["suspicion"] >= 0.5
    ]
    rows = deteval.diagnose(result).label_error_rows(1000)
    assert expected
    assert sorted((row["image_id"], row["bbox"]) for row in rows) == sorted(expected)


def test_the_default_score_has_the_best_f_beta():
    result = ranking("TTFFTF", [0.9, 0.8, 0.7, 0.6, 0.5, 0.4], 3)
    assert deteval.diagnose(result).score == 0.8  # F1 4/5, against 6/8
    assert deteval.diagnose(result, beta=2).score == 0.5  # F2 15/17, against 10/14


def test_optimal_lrp():
    objects = [(1, "cat", 20 * at, 20 * at + 10) for at in range(4)]
    objects += [(1, "dog", 100, 110), (1, "elk", 200, 210)]
    detections = [
        (1, "cat", 0, 9, 0.9),  # LRP (0.2 + 0 + 3) / 4 = 0.8
        (1, "cat", 500, 510, 0.8),  # (0.2 + 1 + 3) / 5
        (1, "cat", 20, 28, 0.7),  # (0.6 + 1 + 2) / 5 = 0.72
        (1, "cat", 600, 610, 0.6),  # (0.6 + 2 + 2) / 6
        (1, "cat", 40, 46, 0.5),  # (1.4 + 2 + 1) / 6 = 0.733
        (1, "elk", 200, 207, 0.4),  # 0.6
    ]
    lrp = deteval.diagnose(strips(objects, detections)).lrp
    cat, dog, _ = (list(row.values()) for row in lrp.rows())
    assert cat == pytest.approx([0.72, 0.15, 1 / 3, 0.5, 0.7])
    assert dog == [1, None, None, 1, None]
    assert list(lrp.means.values()) == pytest.approx([2.32 / 3, 0.45 / 2, 1 / 6, 0.5])


def test_log_average_miss_rate():
    # On 10 images, 1 false positive is allowed from the fifth reference and 3 from the seventh.
    result = ranking("TFTFFT", [0.9, 0.8, 0.7, 0.6, 0.5, 0.4], 4, images=range(10))
    expected = (0.75**4 * 0.5**2 * 0.25**3) ** (1 / 9)
    assert deteval.diagnose(result).log_average_miss_rate == pytest.approx(expected)
    assert deteval.diagnose(ranking("T", [1], 1)).log_average_miss_rate == pytest.approx(1e-10)


def test_calibration():
    found = deteval.diagnose(ranking("TTFTFF", [1, 0.9, 0.92, 0.3, 0.36, 0.0], 3), score=0.5)
    calibration = found.calibration
    assert calibration.count.tolist() == [1, 0, 0, 2, 0, 0, 0, 0, 0, 3]
    assert calibration.ece == pytest.approx((3 * (0.94 - 2 / 3) + 2 * (0.5 - 0.33)) / 6)
    assert calibration.bias == pytest.approx(3.48 / 6 - 0.5)
    assert found.kept_calibration.ece == pytest.approx(0.94 - 2 / 3)
    assert [bar.get_height() for bar in plots.reliability(found).patches] == [0, 0.5, 2 / 3]


def test_logits_have_no_calibration():
    found = deteval.diagnose(ranking("TF", [3.5, -2], 1))
    assert found.to_dict()["calibration"] is None
    with pytest.raises(InputError, match="scores from 0 to 1"):
        plots.reliability(found)


CASES = [(name, "bbox", {}) for name in PROTOCOLS if name != "dota"] + [
    ("coco", "segm", {}),
    ("coco", "keypoints", {}),
    ("coco", "bbox", {"class_agnostic": True}),
    ("openimages", "bbox", {"group_weight": 0.5}),
    ("lvis", "bbox", {"max_dets": 5}),
]


@pytest.mark.parametrize(("protocol", "iou_type", "rules"), CASES)
@pytest.mark.parametrize("seed", range(3))
def test_everything_agrees_with_the_headline(protocol, iou_type, rules, seed):
    scene = random_scene(seed)
    if iou_type != "bbox":
        scene = (with_masks if iou_type == "segm" else with_keypoints)(scene, seed)
    result = evaluate_awkward(*scene, protocol, iou_type, rules=rules)
    found, matches = deteval.diagnose(result, score=0), result.matches.at(0.5)
    assert found.map == pytest.approx(result.map_at(0.5), abs=1e-12)
    counts = found.errors.counts
    assert sum(counts.values()) - counts["missed"] == matches.false_positive.sum()
    np.testing.assert_array_equal(found.errors.object_type >= 0, matches.missed)
    np.testing.assert_allclose(found.by_class.recall, result.recall[:, 0])
    assert found.by_image.total().rows() == found.overall.rows()
    matrix = found.confusion.matrix()
    np.testing.assert_array_equal(matrix[:-1].sum(axis=1), result.n_objects)
    assert matrix.trace() == matches.true_positive.sum()
    assert matrix[:, :-1].sum() == (~matches.ignored).sum()
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["schema"] == 1


def test_oriented_boxes():
    upright, turned = [50, 50, 40, 10, 0], [50, 50, 40, 10, math.pi / 2]  # IoU 100 / 700
    truth = deteval.GroundTruth.from_arrays([1], ["ship"], polygons=[upright])
    found = deteval.Detections.from_arrays([1], ["ship"], None, [0.9], polygons=[turned])
    errors = deteval.diagnose(deteval.evaluate(truth, found, "dota")).errors
    assert (errors.counts["localisation"], errors.overlap[0]) == (1, pytest.approx(1 / 7))


def test_an_iou_that_was_not_scored(demo):
    found = deteval.diagnose(deteval.evaluate(*demo), iou=0.3)
    assert found.map == pytest.approx(deteval.evaluate(*demo, iou=0.3).mmap)


def test_very_many_classes_get_no_full_matrix():
    result = strips([(1, at, 20 * at, 20 * at + 10) for at in range(6000)], [(1, 5, 0, 10, 0.5)])
    confusion = deteval.diagnose(result).confusion
    assert confusion.mix_ups(3) == [("0", "5", 1)]
    assert confusion.to_dict()["matrix"] is None
    with pytest.raises(InputError, match="limited to 5,000 classes"):
        confusion.matrix()


@pytest.mark.parametrize(
    "options",
    [
        {"score": math.nan}, {"score": math.inf}, {"score": "high"}, {"iou": 50}, {"beta": 0},
        {"bins": 0}, {"bins": 10**9}, {"background_iou": 0.6}, {"background_iou": 0},
        {"confident": math.nan}, {"slices": 3},
    ],
)  # fmt: skip
def test_bad_options_are_refused_by_name(pets, options):
    with pytest.raises(InputError, match=next(iter(options))):
        deteval.diagnose(pets, **options)


@pytest.mark.slow
def test_the_command(cli, demo, tmp_path):
    run = cli("diagnose", *demo, "--per-class", "--plots", tmp_path, "--json", tmp_path / "d.json")
    saved = json.loads((tmp_path / "d.json").read_text())
    assert saved == deteval.diagnose(deteval.evaluate(*demo)).to_dict()
    assert " ".join(run.out.split()).startswith(" ".join(saved["summary"]))
    assert (run.status, run.err, len(list(tmp_path.glob("*.png")))) == (0, "", 3)
    other = cli("diagnose", *demo, "--iou", 0.3, "--score", 0.25, "--top", 2, "--json", "-").json
    assert (other["iou"], other["at_score"]["score"], len(other["worst_images"])) == (0.3, 0.25, 2)


@pytest.mark.parametrize("command", ["diagnose", "thresholds"])
@pytest.mark.parametrize("case", ["empty-results", "gt-without-annotations"])
def test_the_commands_on_an_empty_side(cli, fixtures, command, case, tmp_path):
    files = [fixtures / "cases" / case / name for name in ("gt.json", "dt.json")]
    run = cli(command, *files, "--json", tmp_path / "out.json")
    assert run.status == cli("eval", *files).status


def test_names_cannot_steer_the_terminal(cli, demo, tmp_path):
    truth = json.loads(demo[0].read_text())
    for each in truth["categories"]:
        each["name"] += "\x1b[2J"
    for each in truth["images"]:
        each |= {"file_name": f"\x1b[2J{each['id']}", "light": "\x1b[2J"}
    (path := tmp_path / "gt.json").write_text(json.dumps(truth))
    out = cli("diagnose", path, demo[1], "--per-class", "--slice-by", "light").out
    out += cli("thresholds", path, demo[1]).out
    assert "\\x1b[2J" in out
    assert "\x1b" not in out


def test_the_advice_counts_what_matters_at_the_threshold():
    # Ten cats and ten dogs, each on an image of its own. Of the cats, four are found, two are found
    # only at 0.1, three get a loose box and one nothing. Every loose box has 50 faint copies.
    box, loose = [0, 0, 100, 100], [0, 0, 100, 30]
    rows = [(at, "cat", box, 0.9 if at < 4 else 0.1) for at in range(6)]
    rows += [
        (at, "cat", loose, score)
        for at in (6, 7, 8)
        for score in [0.95 if at == 6 else 0.2] + [0.01] * 50
    ]
    rows += [(at, "dog", box, 0.9) for at in range(10, 20)]
    rows += [(at, "fox", [200, 200, 300, 300], 0.8) for at in range(3)]
    truth = deteval.GroundTruth.from_arrays(range(20), ["cat"] * 10 + ["dog"] * 10, [box] * 20)
    with warnings.catch_warnings(action="ignore"):
        result = deteval.evaluate(truth, deteval.Detections.from_arrays(*zip(*rows, strict=True)))
    advice = " ".join(deteval.diagnose(result, score=0.5).summary)
    assert "153" not in advice
    assert (
        "They lose 3 objects, and make 1 of the 4 false alarms at scores of 0.5 or more" in advice
    )
    assert "6 misses: 2 with a low score, 3 loosely placed, 1 undetected" in advice
    assert "The class 'fox' has no labels at all, and causes 3 of the 4 false alarms" in advice
    assert "The weakest class is 'cat'" in advice


def cats_and_dogs(scores):
    """Ten cats and ten dogs, of which the first ones are found with the scores of their class."""
    objects = [(at, name, x, x + 10) for name, x in (("cat", 0), ("dog", 20)) for at in range(10)]
    detections = [(*row, scores[row[1]][row[0]]) for row in objects if row[0] < len(scores[row[1]])]
    return strips(objects, detections, accept="copied-labels")


def test_a_class_that_the_threshold_hides_comes_first():
    result = cats_and_dogs({"cat": [0.9] * 6, "dog": [0.2] * 10})
    first, second, *_ = deteval.diagnose(result, score=0.5).summary
    assert first == (
        "Lower the threshold of 'dog' to 0.200: that gives 10 of 10 found, 0 false alarms."
    )
    assert "Fix the 4 undetected objects next" in second
    assert "Fix the 4 undetected objects first" in deteval.diagnose(result, score=0.2).summary[0]


def test_a_model_without_detections_is_told_only_that(demo):
    (advice,) = deteval.diagnose(deteval.evaluate(demo[0], [])).summary
    assert advice.startswith("There are no detections at all. ")


@pytest.mark.parametrize("score", [-1, 1])
def test_equal_scores_get_no_advice_about_scores(score):
    advice = deteval.diagnose(cats_and_dogs({"cat": [score] * 6, "dog": [score] * 9})).summary
    assert advice[0].endswith("Add examples like these objects.")
    assert "The detections give precision 1.000 and recall 0.750." in advice
    assert not any(word in " ".join(advice).lower() for word in ("score", "threshold"))
