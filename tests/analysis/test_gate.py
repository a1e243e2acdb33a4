"""What `compare` says beside its verdict, and what its gate requires beside the headline."""

import json
import math
import runpy

import numpy as np
import pytest
from support.benchmark_scenes import BENCHMARKS

import deteval
from deteval._analysis.comparison.difference import Difference, clearly_negative
from deteval._analysis.comparison.gate import DataNeeded, Sample
from deteval._analysis.image_groups import Groups
from deteval._analysis.intervals import Interval, Resampling

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
SIMULATION = runpy.run_path(str(BENCHMARKS / "gate.py"))
BOX, ELSEWHERE = [0, 0, 10, 10], [50, 50, 10, 10]


def ground_truth(sizes, **fields):
    """Give each image one object, with `sizes[name]` of each class. A field is a function of id."""
    labels = np.repeat(np.arange(len(sizes)), list(sizes.values())).tolist()
    ids = range(len(labels))
    return {
        "images": [{"id": at} | {key: of(at) for key, of in fields.items()} for at in ids],
        "categories": [{"id": at, "name": name} for at, name in enumerate(sizes)],
        "annotations": [
            {"id": at + 1, "image_id": at, "category_id": labels[at], "bbox": BOX} for at in ids
        ],
    }


def hits(truth, images, score=0.9, box=BOX):
    labels = [row["category_id"] for row in truth["annotations"]]
    return [
        {"image_id": at, "category_id": labels[at], "bbox": box, "score": score - at / 1e5}
        for at in images
    ]


def compared(truth, a, b, **options):
    results = (deteval.evaluate(truth, rows, "voc12", accept="few-images") for rows in (a, b))
    return deteval.compare(*results, resamples=200, **options)


def test_a_model_that_detects_no_person_fails_on_coco(cli, data, files):
    gt, dt = (data / "coco_val2014_100" / name for name in ("gt.json", "dt_bbox.json"))
    rows = [row for row in json.loads(dt.read_text()) if row["category_id"] != 1]
    files({"b.json": json.dumps(rows)})
    run = cli("compare", gt, dt, "b.json", "--max-drop", 0.01, "--markdown", "comment.md")
    assert run.status == 1
    assert "Gate failed: B loses over half of the AP of person (0.533 to 0.000)." in run.out


def test_a_lost_class_fails_the_gate_and_stands_beside_the_verdict(cli, files):
    name = "<b>@all"
    truth = ground_truth({name: 20} | {f"class {at}": 10 for at in range(24)})
    contents = {"gt": truth, "a": hits(truth, range(260)), "b": hits(truth, range(20, 260))}
    files({f"{stem}.json": json.dumps(content) for stem, content in contents.items()})
    words = "gt.json", "a.json", "b.json", "--resamples", 100, "--accept", "few-images"
    gate = "compare", *words, "--max-drop", 0.05  # mmAP falls by 1 / 25
    run = cli(*gate, "--json", "-")
    assert (run.status, run.json["worse_classes"], run.json["needed"]) == (1, [name], [])
    outcomes = {item["name"]: item["outcome"] for item in run.json["conditions"]}
    assert outcomes == {"headline": "pass", "classes": "fail"}
    unfolded = cli(*gate, "--markdown").out.split("<details>")[0]
    assert f"Gate failed: B loses over half of the AP of `{name}` (1.000 to 0.000)" in unfolded
    assert unfolded.count(name) == unfolded.count(f"`{name}`")
    run = cli("compare", *words)
    assert (run.status, f"number of classes: {name} (1.000" in run.out) == (0, True)
    results = [deteval.evaluate(truth, contents[stem], accept="few-images") for stem in "ab"]
    deteval.write_report("report.html", *results, resamples=100)
    with open("report.html", encoding="utf-8") as page:
        assert "number of classes: &lt;b&gt;@all (1.000" in page.read()


@pytest.mark.parametrize(("kept", "gate"), [(70, "pass"), (45, "pass"), (20, "fail")])
def test_a_class_must_clearly_lose_half(kept, gate):
    # Without false positives, AP is recall. That of 45 in 100 has a standard error of 0.05.
    truth = ground_truth({"cat": 100, "dog": 100})
    result = compared(truth, hits(truth, range(200)), hits(truth, range(100 + kept)), max_drop=0.6)
    assert ([item.name for item in result.worse_classes], result.gate) == (["dog"], gate)


@pytest.mark.parametrize(("size", "gate"), [(2, "pass"), (8, "inconclusive"), (12, "fail")])
def test_a_rare_class_that_is_never_predicted(size, gate):
    truth = ground_truth({"cat": 50, "dog": size})
    result = compared(truth, hits(truth, range(50 + size)), hits(truth, range(50)), max_drop=0.6)
    outcome = {one["name"]: one["outcome"] for one in result.to_dict()["conditions"]}["classes"]
    assert (outcome, str(result).count("B has no detection of dog")) == (gate, size == 8)


def test_lower_scores_fail_the_gate_at_the_working_threshold():
    truth = ground_truth({"cat": 100})
    a = [
        *hits(truth, range(30), 0.95),
        *hits(truth, range(30, 80), 0.6),
        *hits(truth, range(20), 0.7, ELSEWHERE),
        *hits(truth, range(100), 0.1, ELSEWHERE),
    ]
    b = [row | {"score": row["score"] * 0.4} for row in a]
    result = compared(truth, a, b, max_drop=0.01, score=0.368)
    assert (result.verdict, result.gate) == ("equal", "fail")
    assert "Gate failed: B loses more than 0.01 in F1 at score 0.368." in str(result)
    assert "score the same" not in str(result)
    point = result.to_dict()["at_score"]
    rates = [point[rate][model] for rate in ("precision", "recall", "f1") for model in "ab"]
    assert rates == pytest.approx([80 / 100, 1, 0.8, 0.3, 0.8, 60 / 130])
    assert compared(truth, a, a, max_drop=0, score=0.368).gate == "pass"
    # Without a score, the gate does not judge F1, but the loss is shown.
    result = compared(truth, a, b, max_drop=0.01)
    assert (result.gate, result.at_score.best_for) == ("pass", "A")
    assert "precision goes from 0.800 to n/a and recall from 0.800 to 0.000" in str(result)


def test_an_undecided_f1_does_not_pass():
    truth = ground_truth({"cat": 100})
    a = hits(truth, range(90)) + hits(truth, range(90, 100), 0.2)
    b = hits(truth, range(10), 0.2) + hits(truth, range(10, 100))
    result = compared(truth, a, b, max_drop=0.02, score=0.5)
    assert (result.verdict, result.gate) == ("equal", "inconclusive")
    assert [item.score for item in result.needed] == ["F1"]


def test_a_baseline_that_finds_nothing_does_not_choose_the_threshold():
    truth = ground_truth({"cat": 40})
    b = hits(truth, range(30)) + hits(truth, range(30), 0.1, ELSEWHERE)
    point = compared(truth, [], b).at_score
    assert (point.best_for, point.precision.b, point.recall.b) == ("B", 1, 0.75)


def test_the_limit_for_a_class_is_students_and_rises_with_their_number():
    # With 20 images, Student's t is 2.093 for one estimate and 3.174 for ten (tails 0.025, 0.0025).
    noise = np.random.default_rng(0).normal(size=1000)
    noise *= math.sqrt(19 / 20) / noise.std(ddof=1)
    settings = Resampling(groups=Groups.independent(20))
    for count, limit in ((1, 2.093), (10, 3.174)):
        for t in (limit - 0.01, limit + 0.01):
            counts = np.full(count, 20.0), np.full(count, np.inf)
            draws = np.tile(noise[:, None], count)
            assert all(clearly_negative(np.full(count, -t), draws, *counts, settings)) == (
                t > limit
            )


@pytest.mark.slow
def test_equal_models_seldom_get_a_class_named_and_a_loss_is_found():
    marked, named, halved = SIMULATION["blamed"](60, 300, 40, resamples=200)
    assert (marked > 0.2, named <= 0.05, halved) == (True, True, 0)
    assert SIMULATION["blamed"](3, 300, 40, -3).tolist() == [1, 1, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_images_needed_follow_the_textbook(sign):
    # A standard error of 0.01 on 200 images; power 0.8 takes 200 * (2.8 * 0.01 / distance) ** 2.
    def needed(gain, max_drop):
        interval = Interval(sign * gain - 0.0196, sign * gain + 0.0196)
        change = Difference(0.5, 0.5 + sign * gain, interval, lower_is_better=sign < 0)
        return DataNeeded.of("mmAP", change, max_drop, Sample(200, "images", 0.95))

    assert (needed(-0.005, 0.01).if_as_measured, needed(-0.005, 0.01).if_equal) == (6300, 1600)
    assert (needed(-0.025, 0.01).if_as_measured, needed(-0.025, 0.01).if_equal) == (700, None)
    assert "About 1,600 images" in needed(0.01, 0).describe("0")
    assert "and then no number would" in needed(0.01, 0).describe("0")
    assert needed(-0.01, 0.01).describe("the limit") == (
        "The change in mmAP lies so near the limit that no number of images may decide. "
        "If the models are equally good, about 1,600 images in all would."
    )


@pytest.mark.slow
def test_the_images_needed_do_decide():
    size, share = SIMULATION["decided"](40, 179, 5, 0, 0.025, resamples=200)
    assert (size > 300, 0.65 <= share <= 0.95) == (True, True)


def test_sequences_are_resampled_and_counted_whole():
    truth = ground_truth({"cat": 400}, video_id=lambda at: at // 20, site=lambda at: at // 200)
    a, b = hits(truth, range(60, 400)), hits(truth, range(380))  # B gains 3 clips, and loses 1
    result = compared(truth, a, b)
    assert (result.verdict, result.to_dict()["groups"]) == ("inconclusive", 20)
    assert "sequences in all would decide" in str(result)
    assert "resamples of 20 sequences" in str(result)
    assert compared(truth, a, b, group_by="none").verdict == "better"
    result = compared(truth, b, hits(truth, range(20)), group_by="site", max_drop=0.01, score=0.5)
    assert (result.verdict, result.gate) == ("inconclusive", "inconclusive")
    assert (result.worse_classes, result.needed) == ((), ())
    assert result.conclusion.startswith("Too little is independent")
