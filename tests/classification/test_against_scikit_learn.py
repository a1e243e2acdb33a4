import numpy as np
import pytest
from sklearn import metrics as sk

from deteval import classification

pytestmark = [
    pytest.mark.filterwarnings("ignore::deteval.InputWarning"),
    pytest.mark.parametrize("seed", range(4)),
]
AVERAGES = ("macro", "micro", "weighted")


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def problem(seed, n_classes):
    """Imbalanced labels, and probabilities in twentieths, so that many are tied."""
    rng = np.random.default_rng(seed)
    shares = 0.6 ** np.arange(n_classes)
    labels = np.r_[np.arange(n_classes), rng.choice(n_classes, 400, p=shares / shares.sum())]
    chances = 0.9 / n_classes + 0.1 * np.eye(n_classes)[labels]
    return labels, rng.multinomial(20, chances) / 20


def check_rates(result, labels, predictions):
    for average in AVERAGES:
        for beta in (0.5, 1, 2):
            expected = sk.precision_recall_fscore_support(
                labels, predictions, beta=beta, average=average, zero_division=0
            )[:3]
            names = ("precision", "recall", f"f{beta}")
            same([result.metrics[f"{average}_{name}"] for name in names], expected)
            same(classification.f_beta(labels, predictions, beta, average=average), expected[2])
    per_class = sk.precision_recall_fscore_support(
        labels, predictions, average=None, zero_division=np.nan
    )
    same([result.class_metrics[name] for name in ("precision", "recall", "f1")], per_class[:3])
    counts = result.counts
    cells = sk.multilabel_confusion_matrix(labels, predictions).reshape(-1, 4).T
    same([counts.tn, counts.fp, counts.fn, counts.tp], cells)
    same(result.metrics["accuracy"], sk.accuracy_score(labels, predictions))


def check_rankings(result, labels, indicators, scores):
    for name in ("roc_auc", "average_precision"):
        oracle = getattr(sk, f"{name}_score")
        same(result.class_metrics[name], oracle(indicators, scores, average=None))
        same(result.metrics[name], oracle(indicators, scores))
        same(result.metrics[f"weighted_{name}"], oracle(indicators, scores, average="weighted"))
        for average in AVERAGES:
            found = getattr(classification, name)(labels, scores, average=average)
            same(found, oracle(indicators, scores, average=average))


def test_binary(seed):
    labels, both = problem(seed, 2)
    scores, predictions = both[:, 1], both[:, 1] >= 0.5
    result = classification.evaluate(labels, scores=scores, beta=(0.5, 2))
    check_rates(result, labels, predictions)
    same(result.metrics["f1"], sk.f1_score(labels, predictions))
    for given in (scores, both):
        metrics = classification.evaluate(labels, scores=given).metrics
        same(metrics["roc_auc"], sk.roc_auc_score(labels, scores))
        same(metrics["average_precision"], sk.average_precision_score(labels, scores))
    same(
        result.class_metrics["average_precision"][0],
        sk.average_precision_score(labels, -scores, pos_label=0),
    )
    same(result.curve().roc, sk.roc_curve(labels, scores, drop_intermediate=False))
    precision, recall, thresholds = sk.precision_recall_curve(labels, scores)
    curve = classification.precision_recall_curve(labels, scores)
    same([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])
    same(curve.scores, thresholds[::-1])


@pytest.mark.parametrize("n_classes", [3, pytest.param(19, marks=pytest.mark.slow)])
def test_multi_class(seed, n_classes):
    labels, scores = problem(seed, n_classes)
    predictions = scores.argmax(axis=1)
    result = classification.evaluate(labels, scores=scores, top_k=(1, 2), beta=(0.5, 2))
    check_rates(result, labels, predictions)
    check_rankings(result, labels, np.eye(n_classes)[labels], scores)
    same(result.metrics["roc_auc"], sk.roc_auc_score(labels, scores, multi_class="ovr"))
    same(result.metrics["kappa"], sk.cohen_kappa_score(labels, predictions))
    same(
        classification.kappa(labels, predictions, subset=[0, 2]),
        sk.cohen_kappa_score(labels, predictions, labels=[0, 2]),
    )
    for k in (1, 2):
        same(result.metrics[f"top{k}"], sk.top_k_accuracy_score(labels, scores, k=k))
    for ours, theirs in {None: None, "truth": "true", "prediction": "pred", "all": "all"}.items():
        matrix = classification.confusion_matrix(labels, predictions, normalise=ours)
        same(np.nan_to_num(matrix), sk.confusion_matrix(labels, predictions, normalize=theirs))


def test_multi_label(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random((300, 5)) < [0.6, 0.3, 0.2, 0.1, 0.05]
    scores = (0.7 * rng.random((300, 5)) + 0.3 * labels).round(1)
    result = classification.evaluate(labels, scores=scores, beta=(0.5, 2))
    assert result.task == "multi_label"
    check_rates(result, labels, scores >= 0.5)
    check_rankings(result, labels, labels, scores)


def test_a_class_that_is_never_predicted(seed):
    labels, scores = problem(seed, 4)
    predictions = scores[:, :3].argmax(axis=1)
    check_rates(classification.evaluate(labels, predictions, beta=(0.5, 2)), labels, predictions)
