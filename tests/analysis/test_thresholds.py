import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.awkward import evaluate_awkward
from support.scenes import random_scene
from support.strips import ranking, strips

import deteval
from deteval import InputError, InputWarning
from deteval._analysis.operating_points import lower_bound, printed_thresholds
from deteval.protocols import PROTOCOLS

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
GOALS = [{}, {"beta": 2}, {"precision": 0.25}, {"recall": 0.2}, {"precision": 0.2, "recall": 0.1}]


def counts(scene, protocol="coco", iou=0.5):
    """TP, FP and FN by class, from scoring afresh."""
    result = evaluate_awkward(*scene, protocol, iou=iou)
    matches, label = result.matches.at(iou), result.matches.detections.label
    tp, fp = (
        np.bincount(label[each], minlength=len(result.classes))
        for each in (matches.true_positive, matches.false_positive)
    )
    return np.array([tp, fp, result.n_objects - tp])


def applied(detections, rows, key="threshold"):
    cuts = {row["id"]: math.inf if row[key] is None else float(row[key]) for row in rows}
    return [each for each in detections if each["score"] >= cuts[each["category_id"]]]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name != "dota"])
@pytest.mark.parametrize("goal", GOALS)
def test_applying_the_thresholds_gives_what_was_stated(protocol, goal):
    truth, detections = random_scene(5, images=30, most_detections=12)
    chosen = deteval.thresholds(evaluate_awkward(truth, detections, protocol), iou=0.3, **goal)
    rows = chosen.per_class()
    kept = applied(detections, rows)
    assert kept == applied(detections, rows, "printed")
    reached = [row["status"] == "reached" for row in rows]
    assert any(reached)
    tp, fp, fn = counts((truth, kept), protocol, 0.3)[:, reached]
    stated = np.array([[row["precision"], row["recall"]] for row in rows if row["printed"]])
    np.testing.assert_array_equal(stated.T, [tp / (tp + fp), tp / (tp + fn)])
    assert (stated >= [goal.get("precision", 0), goal.get("recall", 0)]).all()
    kept = [each for each in detections if each["score"] >= chosen.threshold]
    (overall,) = chosen.overall.rows()
    total = counts((truth, kept), protocol, 0.3).sum(axis=1).tolist()
    assert [overall[name] for name in ("tp", "fp", "fn")] == total


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.sampled_from("TF"), st.integers(0, 5)), max_size=12),
    st.sampled_from(
        [*GOALS, {"precision": 0.6}, {"recall": 0.5}, {"precision": 0.5, "recall": 0.5}]
    ),
)
def test_no_other_cut_is_better(rows, goal):
    verdicts, scores = [each[0] for each in rows], [each[1] / 5 for each in rows]
    n_objects = verdicts.count("T") + 1
    merits = {}
    for cut in set(scores):
        kept = [verdict for verdict, score in zip(verdicts, scores, strict=True) if score >= cut]
        p, r, b = kept.count("T") / len(kept), kept.count("T") / n_objects, goal.get("beta", 1)
        if p and p >= goal.get("precision", 0) and r >= goal.get("recall", 0):
            one_floor = {("precision",): (r, p), ("recall",): (p, r)}
            merits[cut] = one_floor.get(tuple(goal), ((1 + b * b) * p * r / (b * b * p + r),))
    threshold = deteval.thresholds(ranking(verdicts, scores, n_objects), **goal).threshold
    if merits:
        assert merits[threshold] == pytest.approx(max(merits.values()))
    else:
        assert math.isnan(threshold)


def test_equal_scores_are_never_split_and_the_best_within_reach_is_told():
    result = ranking("TTFT", [0.9, 0.9, 0.9, 0.5], 4)
    (row,) = deteval.thresholds(result, precision=0.9).per_class()
    assert (row["threshold"], row["precision"], row["recall"]) == (None, None, None)
    assert (row["status"], row["highest_precision"]) == ("out-of-reach", 0.75)
    assert deteval.thresholds(result, precision=0.75).threshold == 0.5
    assert deteval.thresholds(result, recall=0.8).per_class()[0]["highest_recall"] == 0.75


def test_the_bound_equals_newcombes_examples():
    # Newcombe (1998), Statistics in Medicine 17:857, method 4. Two-sided 95% is one-sided 97.5%.
    bounds = lower_bound(np.array([81.0, 15, 0, 1]), np.array([263.0, 148, 20, 29]), 0.975)
    np.testing.assert_allclose(bounds, [0.2535, 0.0598, 0, 0.0018], atol=5e-5)


@pytest.mark.parametrize("n", [5, 30, 200])
@pytest.mark.parametrize("p", [0.5, 0.7, 0.9, 0.99])
def test_the_bound_holds_95_times_in_100(n, p):
    bounds = lower_bound(np.arange(n + 1.0), np.full(n + 1, n), 0.95)
    chance = np.array([math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])
    assert chance[bounds <= p].sum() >= 0.95


def test_choosing_by_the_bound():
    # The bound is 0.915 for 40 of 40, 0.883 for 41 of 42, and 0.840 for 20 of 20.
    scores = np.linspace(1, 0.5, 42)
    result = ranking("T" * 40 + "FT", scores, 50)
    assert deteval.thresholds(result, precision=0.9).threshold == scores[-1]
    assert deteval.thresholds(result, precision=0.9, by_bound=True).threshold == scores[39]
    few = ranking("T" * 20, scores[:20], 20)
    assert math.isnan(deteval.thresholds(few, precision=0.9, by_bound=True).threshold)


@pytest.mark.slow
@pytest.mark.parametrize("goal", GOALS)
def test_cross_validation_equals_really_holding_each_image_out(goal):
    truth, detections = random_scene(1, images=6)
    chosen = deteval.thresholds(deteval.evaluate(truth, detections), folds=10, **goal)
    assert chosen.folds == 6

    def part(wanted):
        objects = [each for each in truth["annotations"] if wanted(each["image_id"])]
        return truth | {"annotations": objects}, [d for d in detections if wanted(d["image_id"])]

    by_class = overall = 0
    for image in truth["images"]:
        trained = deteval.thresholds(deteval.evaluate(*part(image["id"].__ne__)), folds=0, **goal)
        objects, found = part(image["id"].__eq__)
        by_class += counts((objects, applied(found, trained.per_class())))
        overall += counts((objects, [d for d in found if d["score"] >= trained.threshold]))
    for choices, expected in (
        (chosen.by_class, by_class),
        (chosen.overall, overall.sum(1)[:, None]),
    ):
        held_out, expected = (
            choices.held_out,
            np.where(np.isnan(choices.threshold), np.nan, expected),
        )
        np.testing.assert_array_equal([held_out.tp, held_out.fp, held_out.fn], expected)


def test_the_seed_decides_the_folds_and_not_the_thresholds(demo):
    result = deteval.evaluate(*demo)
    first, again, other = (deteval.thresholds(result, seed=seed) for seed in (0, 0, 1))
    assert first.to_dict() == again.to_dict()
    assert first.by_class.printed == other.by_class.printed
    assert first.by_class.held_out.rows() != other.by_class.held_out.rows()


@pytest.mark.slow
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_a_printed_threshold_keeps_the_same_scores(values):
    with np.errstate(over="ignore"):
        scores = np.r_[values, np.nextafter(values[1:], -np.inf)]
    for threshold in values:
        (text,) = printed_thresholds(np.array([threshold]), scores, np.zeros(len(scores), int))
        np.testing.assert_array_equal(scores >= float(text), scores >= threshold)


def test_a_printed_threshold_is_short():
    scores = np.array([0.45678, 0.3, 0.45678, 0.4561, 0.29])
    printed = printed_thresholds(scores[[0, 2, 4]], scores, np.array([0, 0, 1, 1, 2]))
    assert printed == ("0.456", "0.4567", "0.290")


def test_a_shared_cap_that_hides_kept_detections_is_told():
    objects = [(1, "cat", 0, 10), (1, "dog", 20, 30), (2, "dog", 0, 10)]
    detections = [
        (1, "cat", 0, 10, 0.9), (1, "cat", 50, 60, 0.8), (1, "dog", 20, 30, 0.7),
        (2, "dog", 0, 10, 0.6),
    ]  # fmt: skip
    result = strips(objects, detections, protocol="ultralytics", max_dets=2)
    with pytest.warns(InputWarning, match="cap-limits-recall.*keep 1 detection"):
        deteval.thresholds(result)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--precision", 90], "fraction from 0 to 1"),
        (["--recall", "nan"], "recall must be"),
        (["--by-bound"], "needs a wanted precision or recall"),
        (["--confidence", 95], "confidence must"),
        (["--folds", 1], "folds must"),
        (["--seed", -1], "seed must"),
    ],
)
def test_bad_flags(cli, demo, flags, message):
    run = cli("thresholds", *demo, *flags)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_it_needs_a_result(demo):
    with pytest.raises(InputError, match="needs the result of"):
        deteval.thresholds(demo[0])


def test_the_command(cli, demo):
    saved = cli("thresholds", *demo, "--precision", 0.9, "--iou", 0.3, "--json", "-").json
    expected = deteval.thresholds(deteval.evaluate(*demo), precision=0.9, iou=0.3)
    assert (saved["iou"], saved["classes"]) == (0.3, expected.per_class())
    assert {"id", "name", "threshold", "precision", "recall"} <= saved["classes"][0].keys()
    assert "out of reach: recall peaks at" in cli("thresholds", *demo, "--recall", 1).out


def test_the_threshold_as_a_score_floor_keeps_the_stated_detections(demo):
    chosen = deteval.thresholds(deteval.evaluate(*demo))
    cut = deteval.evaluate(*demo, rules={"score_floor": chosen.threshold}).matches.at(0.5)
    assert [cut.true_positive.sum()] == chosen.overall.tp.tolist()
    assert [cut.false_positive.sum()] == chosen.overall.fp.tolist()
    for key in chosen.to_dict()["overall"]:
        assert hasattr(chosen.overall, "n_objects" if key == "objects" else key)
