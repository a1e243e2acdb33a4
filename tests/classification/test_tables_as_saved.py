"""Tables whose columns or numbering are not the plainest ones."""

import pytest

from deteval import InputError, classification


@pytest.fixture
def classify(cli, tmp_path):
    def run(*lines):
        (tmp_path / "a.csv").write_text("\n".join(lines))
        return cli("classify", tmp_path / "a.csv", "--json", "-")

    return run


def test_classes_by_both_name_and_index(classify):
    header = "true_class_index,true_class_name,pred_class_index,pred_class_name"
    run = classify(header, "0,rust,0,rust", "1,mould,1,mould", "2,spot,2,spot", "2,spot,0,rust")
    assert run.json["metrics"]["accuracy"] == 3 / 4


@pytest.mark.parametrize(("predictions", "roc_auc"), [("1010", 3 / 4), ("1100", None)])
def test_a_probability_that_is_named_after_what_1_means(classify, predictions, roc_auc):
    rows = map(",".join, zip("1100", predictions, ["0.9", "0.3", "0.6", "0.1"], strict=True))
    run = classify("Actual,Predicted,Probability_Cracked", *rows)
    assert run.json["metrics"]["roc_auc"] == roc_auc


def test_predictions_that_are_off_by_one_are_refused(classify):
    run = classify("label,prediction", *["1,0", "2,1", "3,2"] * 10)
    assert (run.status, "Add 1 to the predictions" in run.err) == (2, True)
    with pytest.raises(InputError, match="Subtract 1"):
        classification.evaluate([0, 1, 2] * 10, [1, 2, 3] * 10)


def test_a_good_model_may_predict_a_class_without_samples():
    result = classification.evaluate([1, 2, 3] * 10, [1, 2, 0] * 10, strict=True)
    assert result.metrics["accuracy"] == 2 / 3
