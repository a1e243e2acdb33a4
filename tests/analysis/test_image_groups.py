"""Images that belong together are resampled and held out together."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import deteval
from deteval._analysis.image_groups import Groups, student_quantile
from deteval._analysis.intervals import Resampling
from deteval._analysis.operating_points import ResampledCounts
from deteval._analysis.ranked_matches import MatchesAtIou

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "error_rates.py"))
CASES, Case, Scene, rates = (SIMULATION[name] for name in ("CASES", "Case", "Scene", "rates"))


def still_clips(n_clips, n_frames, field="video_id"):
    """Clips of equal frames with one object each. Every fourth clip has its detection misplaced."""
    keys = range(n_clips * n_frames)
    box = {"category_id": 1, "bbox": [0, 0, 50, 50]}
    truth = {
        "images": [{"id": key, field: key // n_frames} for key in keys],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [box | {"id": key + 1, "image_id": key} for key in keys],
    }
    detections = [
        box
        | {"image_id": key, "score": 0.9 - key // n_frames / 1000}
        | ({"bbox": [90, 90, 50, 50]} if key // n_frames % 4 == 1 else {})
        for key in keys
    ]
    return truth, detections


def drawn(result, group_by=None):
    return Resampling(group_by=group_by).over([result], result.matches.truth.images)


@pytest.mark.parametrize(
    ("level", "degrees", "tabulated"),
    [
        (0.975, 2, 4.303),
        (0.975, 19, 2.093),
        (0.95, 4, 2.132),
        (0.9995, 5, 6.869),
        (0.975, 1e6, 1.96),
    ],
)
def test_students_quantiles_are_those_of_the_tables(level, degrees, tabulated):
    assert student_quantile(level, degrees) == pytest.approx(tabulated, abs=1e-3)


def test_copies_of_a_frame_add_no_certainty():
    """Twenty clips are worth twenty images, but for the correction for few groups."""
    images, clips = (deteval.evaluate(*still_clips(20, frames)) for frames in (1, 10))
    width = np.diff(deteval.intervals(images).mmap)[0]
    grouped = deteval.intervals(clips)
    assert np.diff(grouped.mmap)[0] == pytest.approx(width * 2.093 / 1.96 * (20 / 19) ** 0.5, 0.05)
    assert np.diff(deteval.intervals(clips, group_by="none").mmap)[0] < width / 2
    assert grouped.to_dict()["groups"] == 20
    assert "resamples of 20 sequences" in str(grouped)


def test_any_field_groups_and_an_unknown_one_lists_them(cli, tmp_path):
    files = tmp_path / "gt.json", tmp_path / "dt.json"
    for path, data in zip(files, still_clips(12, 3, "patient"), strict=True):
        path.write_text(json.dumps(data))
    for command in ("thresholds", "tune"):
        assert cli(command, *files, "--json", "-").json["groups"] == 36
        assert cli(command, *files, "--group-by", "Patient", "--json", "-").json["groups"] == 12
    scores = cli("eval", *files, "--group-by", "patient", "--json", "-").json
    assert scores["intervals"]["groups"] == 12
    refused = cli("eval", *files, "--group-by", "ward").err
    assert "'patient'" in refused
    assert "--group-by none" in refused


def test_an_image_without_a_value_stands_alone():
    truth, detections = still_clips(10, 3, "patient")
    for image, value in zip(truth["images"], [0.0, "0", 0, None, "", float("nan")], strict=False):
        image["patient"] = value
    assert drawn(deteval.evaluate(truth, detections), "patient").groups.count == 1 + 3 + 8


def test_too_few_groups_decide_nothing():
    truth, detections = still_clips(4, 10, "patient")
    shifted = [row | {"bbox": [10, 0, 50, 50]} for row in detections]
    good, poor = (deteval.evaluate(truth, rows) for rows in (detections, shifted))
    compared = deteval.compare(good, poor, group_by="patient")
    assert compared.mmap.verdict == "inconclusive"
    assert "few-groups" in [finding.code for finding in compared.warnings]
    assert len(deteval.leaderboard(None, {"a": good, "b": poor}, group_by="patient").top) == 2
    chosen = deteval.thresholds(good, recall=0.1, by_bound=True, group_by="patient")
    assert not chosen.is_reached
    assert "too few" in str(deteval.thresholds(good, recall=0.1, group_by="patient"))
    assert deteval.tune(good, group_by="patient").conclusion.startswith("Inconclusive")


def test_one_group_is_tuned_on_its_first_half():
    tuning = deteval.tune(deteval.evaluate(*still_clips(1, 10, "patient")), group_by="patient")
    assert (tuning.n_tuned, tuning.n_held_out, tuning.helps) == (5, 5, False)


def test_a_class_in_few_groups_has_no_interval():
    truth, detections = still_clips(20, 10)
    truth["categories"].append({"id": 2, "name": "bus"})
    for row in (*truth["annotations"][:20], *detections[:20]):
        row["category_id"] = 2
    classes = deteval.intervals(deteval.evaluate(truth, detections), resamples=100).classes
    assert np.isnan(classes[2]).all()
    assert not np.isnan(classes[1]).any()


def test_blocks_follow_the_frames_and_how_long_errors_last():
    counts = []
    for correlation in (0, 0.97):
        scene = Scene(Case(1, 600, correlation, track_length=200), np.random.default_rng(0))
        truth = scene.truth()
        for image in truth["images"]:
            image["frame_id"] = 599 - image["id"]
        results = [deteval.evaluate(truth, scene.detections(), accept="few-images") for _ in "ab"]
        groups = Resampling().over(results, results[0].matches.truth.images).groups
        assert set(np.diff(groups.of_image)) == {0, -1}
        counts.append(groups.count)
    assert counts[0] == 20
    assert counts[1] < 8


def test_the_design_effect_of_equal_frames_is_their_number():
    groups, image = Groups(np.arange(200) // 10, "sequence"), np.arange(200)
    for is_success in (image < 150, image >= 0):
        assert groups.design_effects(image, 0 * image, is_success, 1) == pytest.approx(10)


def test_bounds_and_folds_count_clips_and_not_frames():
    images, clips = (
        deteval.thresholds(deteval.evaluate(*still_clips(20, frames))).overall for frames in (1, 10)
    )
    assert clips.held_out.tp == 10 * images.held_out.tp
    assert images.recall_bound - 0.03 < clips.recall_bound < images.recall_bound


def test_tuning_holds_out_whole_clips():
    tuning = deteval.tune(deteval.evaluate(*still_clips(11, 10)))
    assert (tuning.n_tuned, tuning.n_held_out) == (50, 60)


def test_the_report_groups_as_it_is_told():
    result = deteval.evaluate(*still_clips(12, 3, "patient"))
    report = deteval.write_report(None, result, result, group_by="patient", resamples=100)
    assert report.to_dict()["compare"]["groups"] == report.thresholds[0].groups.count == 12


def test_counts_follow_the_copies_of_each_image():
    result = deteval.evaluate(*still_clips(4, 1))  # a hit, a miss, a hit, and a hit below the score
    counter = ResampledCounts(MatchesAtIou.of(result, None), result.matches.truth.images, 0.8975)
    counts = counter.counts(np.array([1, 2, 4, 8]))
    assert (counts.tp, counts.fp, counts.fn) == (5, 2, 10)


@pytest.mark.parametrize("command", ["thresholds", "tune"])
def test_a_goal_out_of_reach_has_status_1(cli, demo, command):
    missed = cli(command, *demo, "--precision", 0.95, "--recall", 0.9, "--json", "-")
    assert (missed.status, missed.json["reached"]) == (1, False)
    assert cli(command, *demo, "--precision", 0.8).status == 0


@pytest.mark.parametrize("name", ["independent", "clips", "video"])
def test_equal_models_are_seldom_told_apart_and_a_better_one_is(name):
    """At a true rate of 5%, more than 3 false verdicts in 20 have a chance of 1.6%."""
    false, power, _ = rates(CASES[name], 20)
    assert false <= 3 / 20
    assert power >= 0.3


def test_single_frames_would_tell_equal_models_apart():
    assert rates(CASES["clips"], 10, "none")[0] > 0.3


def test_rare_classes_seldom_drop_a_best_model():
    false, power, _ = rates(CASES["rare-classes"], 4)
    assert false <= 0.07
    assert power > 0.3
