"""Input that leaves something open gets the right number, an undefined one, or a refusal."""

import numpy as np
import pytest
from sklearn import metrics as sk

from deteval import InputError, InputWarning, classification
from deteval.classification import evaluate

pytestmark = pytest.mark.filterwarnings(r"ignore:\[majority-baseline\]")

TRUTH = np.array([1, 1, 1, 0, 0, 0, 0])
SCORES = np.array([0.9, 0.8, 0.4, 0.45, 0.3, 0.2, 0.1])
NAMED = np.where(TRUTH, "cancer", "normal")
AUC = pytest.approx(sk.roc_auc_score(TRUTH, SCORES))


@pytest.fixture
def table(tmp_path):
    def write(**columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = tmp_path / "in.csv"
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
        return path

    return write


@pytest.mark.parametrize(
    "function",
    [
        lambda labels, scores, **options: evaluate(labels, scores=scores, **options),
        lambda labels, scores, **options: classification.compare(labels, scores, scores, **options),
        lambda *arrays, **options: classification.roc_auc(*arrays, average="macro", **options),
        lambda *arrays, **options: classification.recall_at_k(*arrays, 2, **options),
        classification.top_k_accuracy,
        classification.average_precision,
        classification.roc_curve,
    ],
)
def test_one_score_column_needs_its_class(function):
    with pytest.raises(InputError, match='positive="cancer" or positive="normal"'):
        function(NAMED, SCORES)
    function(NAMED, SCORES, positive="cancer")
    with pytest.warns(InputWarning, match="positive-class"):
        function(NAMED, SCORES, accept="positive-class")


def test_ways_to_state_the_class_of_a_score_column(table, cli):
    path = table(label=NAMED, score=SCORES)
    run = cli("classify", path, "--against", path)
    assert (run.status, run.out, "--positive cancer" in run.err) == (2, "", True)
    assert cli("classify", path, "--accept", "positive-class").status == 0
    for columns, flags in (
        ({"label": NAMED, "score": SCORES}, ["--positive", "cancer"]),
        ({"label": NAMED, "score_cancer": SCORES}, []),
        ({"label": NAMED, "score_cancer": SCORES}, ["--positive", "Cancer"]),
        ({"label": TRUTH, "score": SCORES}, ["--classes", "normal", "cancer"]),
    ):
        report = cli("classify", table(**columns), *flags, "--strict", "--json", "-").json
        assert (report["positive"], report["metrics"]["roc_auc"]) == ("cancer", AUC)


def test_without_a_positive_class_the_headline_is_the_macro_mean(table, cli):
    predicted = ["cancer"] + ["normal"] * 6
    expected = pytest.approx(sk.recall_score(NAMED, predicted, average="macro"))
    assert classification.recall(NAMED, predicted) == expected
    report = cli("classify", table(label=NAMED, prediction=predicted), "--json", "-").json
    assert (report["positive"], report["metrics"]["recall"]) == (None, expected)
    both = np.c_[SCORES, 1 - SCORES]
    mean_ap = sk.average_precision_score(np.c_[TRUTH, 1 - TRUTH], both)
    assert classification.average_precision(NAMED, both) == pytest.approx(mean_ap)


def test_percentages_give_curves_and_no_counts(table, cli, tmp_path):
    with pytest.warns(InputWarning, match="score-range"):
        result = evaluate(TRUTH, scores=100 * SCORES)
    assert result.metrics["roc_auc"] == AUC
    assert np.isnan([result.metrics[key] for key in ("accuracy", "top1", "kappa", "f1")]).all()
    with pytest.raises(InputError, match="threshold="):
        result.confusion_matrix()
    with pytest.warns(InputWarning, match="score-range"):
        assert np.isnan(classification.top_k_accuracy(TRUTH, 100 * SCORES))
    with pytest.warns(InputWarning, match="score-range"):
        tags = evaluate(np.c_[TRUTH, TRUTH], scores=100 * np.c_[SCORES, SCORES])
    assert (tags.metrics["roc_auc"], np.isnan(tags.metrics["micro_f1"])) == (AUC, True)
    path = table(label=TRUTH, score=100 * SCORES)
    report = cli("classify", path, "--json", "-").json
    undefined = (
        report["metrics"]["accuracy"],
        report["confusion_matrix"],
        report["classes"][0]["tp"],
    )
    assert undefined == (None, None, None)
    run = cli("classify", path, "--per-class", "--against", path, "--csv", tmp_path / "out.csv")
    assert (run.status, "roc_auc" in run.out) == (0, True)
    report = cli("classify", path, "--threshold", 50, "--strict", "--json", "-").json
    assert report["metrics"]["accuracy"] == sk.accuracy_score(TRUTH, SCORES >= 0.5)


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        ([-1e-9, 0.4, 0.6, 1], 0.5),
        ([-0.03, 0.4, 0.6, 1.04], 0.5),
        ([-3, -0.1, 0.1, 40], 0),
        ([-0.05, -0.01, 0.01, 0.05], 0),
    ],
)
def test_scores_are_logits_only_if_they_are_clearly_negative(table, cli, scores, threshold):
    assert evaluate([0, 0, 1, 1], scores=scores, strict=True).metrics["accuracy"] == 1
    report = cli("classify", table(label=[0, 0, 1, 1], score=scores), "--json", "-").json
    assert (report["threshold"], report["metrics"]["accuracy"]) == (threshold, 1)


@pytest.mark.parametrize("scale", [1, 100])
def test_confidence_in_each_prediction_becomes_the_positive_score(table, cli, scale):
    predicted, confidence = (SCORES >= 0.5).astype(int), scale * np.maximum(SCORES, 1 - SCORES)
    result = evaluate(TRUTH, predicted, confidence, strict=True)
    assert (result.metrics["roc_auc"], f"{scale} - score" in result.notes[0]) == (AUC, True)
    literal = pytest.approx(sk.roc_auc_score(TRUTH, confidence))
    assert classification.roc_auc(TRUTH, confidence) == literal
    for column, expected in (("confidence", AUC), ("score_1", literal)):
        path = table(label=TRUTH, prediction=predicted, **{column: confidence})
        assert cli("classify", path, "--json", "-").json["metrics"]["roc_auc"] == expected


def test_high_scores_that_a_threshold_explains_stay_as_they_are():
    scores = 0.5 + SCORES / 2
    assert evaluate(TRUTH, scores >= 0.8, scores).metrics["roc_auc"] == AUC


@pytest.mark.parametrize(
    ("labels", "predictions", "classes", "accuracy"),
    [
        (["cat", "dog"], ["Cat", "DOG."], None, 1),
        (["Big Cat", "big cat", "dog"], ["big_cat", "big-cat", "dog"], None, 1),
        (["cat", "dog"], ["Cat", "dog"], ["CAT", "DOG"], 1),
        (["A", "B"], ["a", "b"], None, 1),
        (["cat", "dog"], ["Cat", "dog"], ["cat", "Cat", "dog"], 1 / 2),
        (["A", "a"], ["A", "A"], None, 1 / 2),
        (["her2", "none"], ["her2-", "none"], None, 1 / 2),
    ],
)
def test_spellings_of_a_name_are_one_class(table, cli, labels, predictions, classes, accuracy):
    assert evaluate(labels, predictions, classes=classes).metrics["accuracy"] == accuracy
    flags = ["--classes", *classes] if classes else []
    run = cli("classify", table(label=labels, prediction=predictions), *flags, "--json", "-")
    assert run.json["metrics"]["accuracy"] == accuracy
    if not classes:
        assert classification.accuracy(labels, predictions) == accuracy


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"score_cancer": SCORES, "score_normal": 1 - SCORES}, []),
        ({"Cancer": SCORES, "Normal": 1 - SCORES}, ["--classes", "cancer", "normal"]),
        ({"score": SCORES}, ["--positive", "cancer"]),
    ],
)
def test_scores_are_used_beside_another_spelling(table, cli, columns, flags):
    path = table(label=NAMED, prediction=np.char.title(NAMED), **columns)
    metrics = cli("classify", path, *flags, "--json", "-").json["metrics"]
    assert (metrics["accuracy"], metrics["roc_auc"]) == (1, AUC)


@pytest.mark.parametrize(
    "columns",
    [
        {"label": TRUTH, "forest": SCORES, "boosting": SCORES**2},
        {"label": NAMED, "cancer": SCORES - 0.5, "normal": 0.5 - SCORES, "age": 50.5 + SCORES},
    ],
)
def test_columns_that_cannot_be_classes_are_refused(table, cli, columns):
    run = cli("classify", table(**columns))
    assert (run.status, "--accept score-columns" in run.err) == (2, True)


def test_logits_of_named_classes_are_scored_against_numbered_labels(table, cli):
    path = table(label=TRUTH, normal=0.5 - SCORES, cancer=SCORES - 0.5)
    assert cli("classify", path, "--json", "-").json["metrics"]["roc_auc"] == AUC
