import json
import math
from typing import get_args

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import deteval
from deteval import InputWarning, classification
from deteval._utils.choices import Interpolation
from deteval.protocols import COCO

pytestmark = pytest.mark.filterwarnings(r"ignore:\[majority-baseline\]")

TOP_K = [[0.7, 0.1, 0.1, 0.1], [0.1, 0.3, 0.4, 0.2], [0.3, 0.4, 0.2, 0.1], [0, 0, 0.1, 0.9]]


def samples_of(matrix):
    return np.divmod(np.repeat(np.arange(np.size(matrix)), np.ravel(matrix)), len(matrix))


def test_a_binary_table():
    labels, predictions = samples_of([[38, 2], [10, 50]])
    report = classification.evaluate(labels, predictions, beta=2).to_dict()
    assert [report["classes"][1][cell] for cell in ("tp", "fn", "fp", "tn")] == [50, 10, 2, 38]
    expected = {
        "precision": 50 / 52, "recall": 50 / 60, "accuracy": 0.88, "specificity": 38 / 40,
        "false_positive_rate": 2 / 40, "miss_rate": 10 / 60,
    }  # fmt: skip
    for name, value in expected.items():
        assert report["metrics"][name] == value
        assert getattr(classification, name)(labels, predictions) == value
    assert report["metrics"]["f2"] == approx(250 / 292)
    assert report["metrics"]["roc_auc"] is None


def test_a_table_of_five_classes():
    rows = [[357, 7, 0, 0, 0], [3, 364, 3, 1, 0], [0, 6, 192, 4, 0], [0, 0, 0, 50, 4],
            [0, 0, 0, 0, 39]]  # fmt: skip
    report = classification.evaluate(*samples_of(rows)).to_dict()
    assert report["confusion_matrix"] == rows
    assert round(report["classes"][1]["precision"], 4) == 0.9655
    assert round(report["classes"][1]["recall"], 4) == 0.9811
    expected = {"kappa": 0.96134, "macro_f1": 0.95907, "macro_f1_of_means": 0.95955}
    for name, value in expected.items():
        assert round(report["metrics"][name], 5) == value
        assert round(getattr(classification, name)(*samples_of(rows)), 5) == value


def test_top_k_thresholds_are_strict():
    metrics = classification.evaluate(
        range(4), scores=TOP_K, top_k=(1, 2, 3, 9), top_k_thresholds=(0.1, 0.3, 0.5)
    ).metrics
    assert [metrics[f"top{k}"] for k in (1, 2, 3, 9)] == [0.5, 0.75, 1.0, 1.0]
    assert [metrics[f"top2@{level}"] for level in (0.1, 0.3, 0.5)] == [0.75, 0.5, 0.5]
    assert classification.top_k_accuracy(range(4), TOP_K, 2, threshold=0.3) == 0.5


@pytest.mark.parametrize("interpolation", get_args(Interpolation))
def test_one_box_per_image_gives_the_same_ap(interpolation):
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 200, p=[0.6, 0.25, 0.1, 0.05])
    scores = (rng.random((200, 4)) + 0.4 * np.eye(4)[labels]) / 1.4
    if interpolation != "uninterpolated":  # the only rule that merges equal scores
        scores = scores.round(1)
    box = {"bbox": [0, 0, 10, 10]}
    gt = [{"image_id": i, "category_id": label, **box} for i, label in enumerate(labels.tolist())]
    dt = [
        {"image_id": image, "category_id": label, "score": float(score), **box}
        for (image, label), score in np.ndenumerate(scores)
    ]
    detected = deteval.evaluate({"annotations": gt}, dt, COCO.derive(interpolation=interpolation))
    result = classification.evaluate(labels, scores=scores, interpolation=interpolation)
    assert result.class_metrics["average_precision"] == approx(detected.ap[:, 0], abs=1e-12)
    assert result.metrics["average_precision"] == approx(detected.mmap, abs=1e-12)


def test_operating_points_of_a_ranking():
    labels, scores = [1, 0, 1, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]
    assert classification.break_even(labels, scores) == 2 / 3
    assert classification.precision_at_k(labels, scores, 2) == 1 / 2
    assert classification.recall_at_k(labels, scores, 2) == 1 / 3
    assert classification.precision_at_k(labels, scores, 100) == 3 / 6
    curve = classification.score_curve(labels, scores)
    assert curve.at_specificity(0.9) == (0.9, 1 / 3, 1)
    assert curve.at_specificity(0.2) == (0.6, 1, 2 / 3)
    assert curve.at_sensitivity(0.5) == (0.6, 1, 2 / 3)
    metrics = classification.evaluate(
        labels, scores=scores, at_k=2, at_specificity=0.9, at_sensitivity=0.5
    ).metrics
    assert metrics["recall@2"] == metrics["sensitivity@specificity0.9"] == 1 / 3
    assert metrics["specificity@sensitivity0.5"] == 2 / 3


def test_a_specificity_that_is_met_exactly_counts():
    labels = [0] * 7 + [1] + [0] * 93  # 1 - 7 / 100 is less than 0.93
    assert classification.sensitivity_at_specificity(labels, -np.arange(101), 0.93) == 1
    assert classification.specificity_at_sensitivity(labels, -np.arange(101), 1) == 0.93


@pytest.mark.parametrize("labels", [[1, 1, 0, 0, 0], [1, 0, 0, 1, 0]])
def test_a_tie_is_a_diagonal_step_and_is_shared_out(labels):
    scores = [0.9, 0.5, 0.5, 0.5, 0.1]
    fpr, tpr, _ = classification.roc_curve(labels, scores)
    assert (fpr.tolist(), tpr.tolist()) == ([0, 0, 2 / 3, 1], [0, 0.5, 1, 1])
    assert classification.break_even(labels, scores) == approx((1 + 1 / 3) / 2)


def test_an_absent_class_is_undefined_and_left_out():
    scores = [[0.8, 0.1, 0.1], [0.3, 0.2, 0.5], [0.1, 0.8, 0.1], [0.2, 0.7, 0.1]]
    report = classification.evaluate([0, 0, 1, 1], scores=scores).to_dict()
    absent = report["classes"][2]
    assert [absent[name] for name in ("recall", "roc_auc", "average_precision")] == [None] * 3
    assert (report["metrics"]["macro_recall"], report["metrics"]["macro_precision"]) == (0.75, 1)
    assert report["metrics"]["roc_auc"] == 1
    assert report["metrics"]["micro_f1"] == 0.75
    json.dumps(report, allow_nan=False)


@pytest.mark.parametrize("label", [0, 1])
def test_labels_of_one_class_have_no_roc(label):
    result = classification.evaluate([label] * 2, scores=[0.2, 0.9], at_specificity=0.9)
    assert math.isnan(result.metrics["roc_auc"])
    assert math.isnan(result.metrics["sensitivity@specificity0.9"])
    assert result.metrics["accuracy"] == 0.5


def test_accuracy_no_better_than_the_commonest_class_gets_a_warning():
    with pytest.warns(InputWarning, match="commonest class, 'a', which gives 0.7500"):
        classification.evaluate(list("aaab"), list("aaaa"))
    assert classification.evaluate(list("aaab"), list("aaab")).warnings == ()
