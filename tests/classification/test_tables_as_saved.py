"""Tables whose columns or numbering are not the plainest ones."""

import shlex

import pytest

from deteval import InputError, classification


@pytest.fixture
def classify(cli, tmp_path):
    def run(*lines, flags=""):
        (tmp_path / "a.csv").write_text("\n".join(lines))
        return cli("classify", tmp_path / "a.csv", "--json", "-", *shlex.split(flags))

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


# Of the four pairs of a positive and a negative, the scores rank three rightly.
TRUE, PREDICTED, SCORE, OTHER = "1100", "1000", [".9", ".3", ".4", ".1"], [".2", ".7", ".6", ".3"]
FEATURE = ["31.5", "60", "44", "52"]


def lines_of(header, *columns):
    return [header, *map(",".join, zip(*columns, strict=True))]


def headline(run):
    return run.json["metrics"]["accuracy"], run.json["metrics"]["roc_auc"]


@pytest.mark.parametrize(
    "header",
    [
        "actual_disease,prediction,score,age,bmi",
        "y_test,y_hat,predicted_probability,age,bmi",
        "Actual Label,PredictedLabels,pred_score,age,bmi",
        "gold,svm_pred,svm_prob,age,bmi",
        "disease_label,Pred_SVM,Prob_SVM,age,bmi",
        "label,prediction,score,rule_score,tree_score",
        "label,prediction,svm_score,rule_score,tree_score",
        "label,svm_prediction,score,risk_score,age",
    ],
)
def test_the_one_output_is_found_among_other_columns(classify, header):
    run = classify(*lines_of(header, TRUE, PREDICTED, SCORE, OTHER, FEATURE))
    assert (headline(run), run.err) == ((3 / 4, 3 / 4), "")


def test_each_of_several_models_is_offered(classify):
    header = "actual_disease,Pred_SVM,Prob_SVM,Pred Tree,Prob Tree"
    lines = lines_of(header, TRUE, PREDICTED, SCORE, "0110", OTHER)
    run = classify(*lines)
    offers = run.err.partition("pass ")[2].split("; or ")
    assert run.status == 2
    assert [headline(classify(*lines, flags=flags)) for flags in offers] == [
        (3 / 4, 3 / 4),
        (1 / 2, 1 / 2),
    ]


@pytest.mark.parametrize(
    ("header", "advice", "flags"),
    [
        ("label,svm_score,tree_score", "--score-column", "--score-column svm_score"),
        ("label,svm,tree", "--score-column", "--score-column svm"),
        ("label,score_1,score_2", "--score-column", "--score-column score_1"),
        ("survived,score,age", "--label-column", "--label-column Survived"),
    ],
)
def test_columns_in_doubt_can_be_named(classify, header, advice, flags):
    lines = lines_of(header, TRUE, SCORE, [".4", ".3", ".6", ".3"])
    run = classify(*lines)
    assert (run.status, advice in run.err) == (2, True)
    assert headline(classify(*lines, flags=flags)) == (3 / 4, 3 / 4)


def test_label_beside_true_label_is_not_taken_for_the_truth(classify):
    lines = lines_of("true_label,label,score", TRUE, PREDICTED, SCORE)
    assert "--label-column true_label" in classify(*lines).err
    flags = "--label-column true_label --prediction-column label --score-column score"
    assert headline(classify(*lines, flags=flags)) == (3 / 4, 3 / 4)
    assert headline(classify(*lines_of("true_label,label,score", TRUE, TRUE, SCORE)))[1] == 3 / 4


@pytest.mark.parametrize("flags", ["svm_dog svm_cat", "right left --classes dog cat"])
def test_a_column_for_each_class_can_be_named(classify, flags):
    labels, dog = ["cat", "cat", "dog", "dog"], [".1", ".7", ".6", ".9"]
    lines = lines_of("label,svm_cat,svm_dog,left,right", labels, SCORE, dog, SCORE, dog)
    assert headline(classify(*lines, flags=f"--score-column {flags}")) == (3 / 4, 3 / 4)


PAIRS = [(0, 0), (0, 0), (1, 1), (1, 0)] * 2


@pytest.mark.parametrize("header", ["spam,predicted_spam", "Churn,ChurnPred", "ill,pred_ill_label"])
def test_the_labels_are_the_column_that_the_predictions_are_named_after(classify, header):
    run = classify(f"category,{header}", *(f"1,{true},{predicted}" for true, predicted in PAIRS))
    assert run.json["metrics"]["accuracy"] == 3 / 4


def test_of_two_label_columns_the_one_with_the_values_of_the_predictions_is_read(classify):
    rows = [f"{['well', 'ill'][true]},{true},{predicted}" for true, predicted in PAIRS]
    assert classify("Label,label_numeric,prediction", *rows).json["metrics"]["accuracy"] == 3 / 4
    assert "--label-column" in classify("Label,sick,prediction", *rows).err
    run = classify("Label,sick,prediction", *rows, flags="--label-column sick")
    assert run.json["metrics"]["accuracy"] == 3 / 4


def test_answers_in_other_words_than_the_labels_are_translated(classify):
    for no, yes in (("False", "True"), (0, 1), ("negative", "positive")):
        rows = [f"yes,{yes},0.9", f"no,{no},0.4", f"yes,{no},0.3", f"no,{no},0.1"]
        metrics = classify("label,prediction,score", *rows).json["metrics"]
        assert (metrics["accuracy"], metrics["recall"], metrics["roc_auc"]) == (3 / 4, 1 / 2, 3 / 4)


def test_a_message_about_a_wide_table_shows_the_likely_columns(classify):
    run = classify("guess_pred,a,b,c,d,e,f,g,h,i,outcome", "1," * 10 + "1")
    assert all(word in run.err for word in ("'guess_pred'", "'outcome'", "--label-column"))


def test_labels_that_share_no_class_with_the_predictions_are_refused(classify):
    lines = ["label,prediction", *["test,cat", "test,dog"] * 3]
    assert "--accept no-shared-classes" in classify(*lines).err
    assert classify(*lines, flags="--classes cat dog test").json["metrics"]["accuracy"] == 0
    assert classify("label,prediction", *["1,0"] * 9).json["metrics"]["accuracy"] == 0
