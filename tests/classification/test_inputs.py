import numpy as np
import pytest

from deteval import InputError
from deteval.classification import evaluate

pytestmark = pytest.mark.filterwarnings(r"ignore:\[majority-baseline\]")

LABELS = np.array([0, 1, 2, 2])
SCORES = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]])
MATRIX = [[1, 0, 0], [0, 1, 0], [0, 1, 1]]


class Tensor:
    """As much of a torch tensor as is needed to convert one."""

    def __init__(self, values):
        self.detach = self.cpu = self.double = lambda: self
        self.is_floating_point = lambda: values.dtype.kind == "f"
        self.numpy = lambda: values


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS.astype(np.float16), None),
        (LABELS.astype(np.uint64), None),
        (LABELS[:, None], None),
        (LABELS + 1, None),
        (np.eye(3)[LABELS], None),
        (Tensor(LABELS), None),
        (list("abcc"), None),
        (np.array(list("abcc"), "S"), None),
        (list("zyxx"), list("zyx")),
        (LABELS, ["owl", "cat", "dog"]),
    ],
)
def test_labels_in_any_form(labels, classes):
    assert evaluate(labels, scores=SCORES, classes=classes).confusion_matrix().tolist() == MATRIX


@pytest.mark.parametrize(
    "scores", [SCORES.tolist(), Tensor(SCORES), np.asfortranarray(SCORES, np.float32), SCORES - 9]
)
def test_scores_in_any_form(scores):
    result = evaluate(LABELS, scores=scores)
    assert result.confusion_matrix().tolist() == MATRIX
    assert result.metrics["roc_auc"] == 1


def test_a_data_frame_names_its_columns():
    frame = pytest.importorskip("pandas").DataFrame(SCORES, columns=list("zyx"))
    assert evaluate(list("zyxx"), scores=frame).confusion_matrix().tolist() == MATRIX


def test_data_frames_in_different_orders_are_refused():
    frame = pytest.importorskip("pandas").DataFrame({"b": [1, 1, 0], "a": [1, 0, 1]})
    assert evaluate(frame, frame).classes == ("b", "a")
    with pytest.raises(InputError, match="Put them in one order"):
        evaluate(frame, scores=frame[["a", "b"]])


def test_softmax_undoes_a_shift_of_each_row_and_changes_no_input():
    logits = np.log(SCORES) + np.array([[900], [0], [-5], [3]])
    logits.flags.writeable = False
    assert evaluate(LABELS, scores=logits).metrics["roc_auc"] < 1
    assert evaluate(LABELS, scores=logits, softmax=True).metrics["roc_auc"] == 1


@pytest.mark.parametrize(
    "labels",
    [[False, True], np.array([False, True], object), [-1, 1], [1, 2], ["no", "Yes"], ["z", "pos"]],
)
def test_the_positive_class_where_it_is_obvious(labels):
    result = evaluate(labels, scores=[0.1, 0.9], strict=True)
    assert (result.positive, result.metrics["roc_auc"]) == (labels[1], 1)


def test_the_threshold_of_one_score_column():
    assert evaluate([0, 1], scores=[0.4, 0.5]).metrics["accuracy"] == 1
    assert evaluate([0, 1], scores=[-np.inf, 0.2]).metrics["accuracy"] == 1
    assert evaluate([0, 1], scores=[20, 70], threshold=50).metrics["accuracy"] == 1


def test_one_hot_labels_can_be_declared_multi_label():
    result = evaluate(np.eye(3)[LABELS], scores=SCORES, multi_label=True, threshold=0.25)
    assert (result.counts.fn.sum(), result.counts.fp.sum()) == (0, 1)
    assert result.to_dict()["confusion_matrix"] is None


def test_very_many_classes_need_no_matrix():
    report = evaluate(np.arange(6000), np.arange(6000)).to_dict()
    assert (report["metrics"]["kappa"], report["confusion_matrix"]) == (1, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [0, 1]}, "4 labels, but 2 rows of predictions"),
        ({"scores": SCORES.T}, "4 labels, but 3 rows of scores"),
        ({"scores": np.where(SCORES == 0.5, np.nan, SCORES)}, r"scores\[2, 1\] is NaN"),
        ({"scores": SCORES[:, :2]}, r"labels\[2\] is 2, an unknown label"),
        ({"labels": [0, 1, 7, 7], "scores": SCORES}, r"labels\[2\] is 7, an unknown label"),
        ({"labels": [0, 1, -1, 1], "scores": SCORES}, r"labels\[2\] is -1, an unknown label"),
        ({"predictions": [0, 1, 2, 3], "classes": [0, 1, 2]}, r"predictions\[3\] is 3, an unk"),
        ({"labels": list("aabb"), "scores": SCORES}, "3 columns but 2 distinct labels"),
        ({"predictions": list("0122")}, "text and numbers never match"),
        ({"labels": ["a", np.nan], "predictions": ["a", "b"]}, r"labels\[1\] is nan"),
        ({"labels": [0, None], "predictions": [0, 1]}, r"labels\[1\] is None"),
        ({"predictions": SCORES}, "give them as scores"),
        ({"predictions": SCORES[:, 0]}, "give them as scores"),
        ({"scores": SCORES[:, 0]}, "needs two classes"),
        ({"scores": SCORES, "classes": list("ab")}, "3 in scores, 2 in classes"),
        ({"scores": SCORES, "classes": list("aab")}, "name each class once"),
        ({"scores": SCORES, "positive": "x"}, "positive has 'x', an unknown label"),
        ({"scores": SCORES, "threshold": 0.3}, "the best score decides"),
        ({"scores": SCORES, "top_k": 0}, "top_k must be whole"),
        ({"scores": SCORES, "beta": -1}, "beta must be"),
        ({"scores": SCORES, "at_specificity": 95}, "fraction from 0 to 1"),
        ({"scores": SCORES, "interpolation": "x"}, "Unknown interpolation"),
        ({"predictions": LABELS, "at_k": 2}, "needs scores"),
        ({"labels": [], "predictions": []}, "labels is empty"),
        ({}, "Give predictions, scores or both"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"labels": LABELS} | arguments)


def test_advice_names_the_python_keyword():
    with pytest.raises(InputError, match=r"in order, with classes=\.$") as refusal:
        evaluate(list("aabb"), scores=SCORES)
    assert [hint.option for hint in refusal.value.hints] == ["classes"]
