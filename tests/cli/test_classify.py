import csv

import numpy as np
import pytest
from sklearn import metrics as sk

ROWS = ["{0},0.7,0.2,0.1", "{1},0.1,0.8,0.1", "{2},0.2,0.5,0.3", "{2},0.1,0.1,0.8"]
MATRIX = [[1, 0, 0], [0, 1, 0], [0, 1, 1]]


@pytest.fixture
def classify(cli, tmp_path):
    def run(lines, *options):
        (tmp_path / "in.csv").write_text("\n".join(lines), "utf-8")
        return cli("classify", tmp_path / "in.csv", "--json", "-", *options)

    return run


def test_the_report_of_a_file(cli, fixtures):
    path = fixtures / "classification" / "animals.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    labels, scores = [row[1] for row in rows], np.array([row[2:] for row in rows], float)
    report = cli("classify", path, "--top-k", 2, "--json", "-").json
    assert (report["schema"], report["task"]) == (1, "multi_class")
    top2 = sk.top_k_accuracy_score(labels, scores, k=2)
    assert report["metrics"]["top2"] == top2
    text = cli("classify", path, "--top-k", 2, "--per-class").out
    assert ["top2", f"{top2:.4f}"] in [line.split() for line in text.splitlines()]
    table = list(csv.DictReader(cli("classify", path, "--csv", "-").out.splitlines()))
    assert int(table[0]["samples"]) == labels.count("cat")


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("label,owl,cat,dog", ["owl", "cat", "dog"]),
        ("Label,OWL,Big_Cat,DOG", ["owl", "big cat", "dog"]),
        ("y_true,prob_owl,prob_cat,prob_dog", ["owl", "cat", "dog"]),
        ("label,prob_a,prob_s,prob_c", "asc"),
        ("label,p,q,r", "pqr"),
        ("label,P(owl),P(cat),P(dog)", ["owl", "cat", "dog"]),
        ("label,owl score,cat score,dog score", ["owl", "cat", "dog"]),
        ("label,score_猫,score_犬,score_鳥", "猫犬鳥"),
        ("label,score_owl,score_cat,score_dog", "012"),
        ("label,owl,cat,dog", "012"),
        ("label,0,1,2", ["0.0", "1.0", "2.0"]),
        ("target,p3,p10,p20", ["3", "10", "20"]),
        ("label,score_-1,score_0,score_1", ["-1", "0", "1"]),
    ],
)
def test_score_columns_as_people_name_them(classify, header, labels):
    rows = [f"{n},{n}.jpg,{row.format(*labels)},3{n}.5" for n, row in enumerate(ROWS)]
    extra = "age" if header != "label,owl,cat,dog" else "weight"
    report = classify([f"id,file,{header},{extra}", *rows]).json
    assert report["confusion_matrix"] == MATRIX
    assert report["warnings"] == []


def test_numbered_columns_in_another_order(classify):
    lines = ["label,score_1,score_0", "0,0.1,0.9", "1,0.8,0.2"]
    assert classify(lines).json["metrics"]["accuracy"] == 1
    assert classify(lines, "--classes", "x", "y").json["confusion_matrix"] == [[1, 0], [0, 1]]


def test_a_bare_column_of_an_absent_class(classify):
    report = classify(["label,a,b,c", *(row.format(*"abb") for row in ROWS)]).json
    assert report["confusion_matrix"] == [[1, 0, 0], [0, 2, 1], [0, 0, 0]]
    logits = ["label,a,b,age", "a,2.5,-1,30.5", "b,-1,0.5,41"]
    assert "score-columns" in classify(logits).err
    assert classify(logits, "--classes", "a", "b").json["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(
    "lines",
    [
        ["label,score", "0,0.2", "1,0.9"],
        ["Results", "", "LABEL;Probability", "FALSE;0,2", "TRUE;0,9"],
        ["label,prediction", "no,0.2", "yes,0.9"],
        ["label,prob_cat", "dog,0.2", "cat,0.9"],
        ["label,prediction,score", "0,0,0.1", "1,1,0.2"],
    ],
)
def test_one_score_column(classify, lines):
    run = classify(lines)
    assert (run.json["metrics"]["roc_auc"], run.json["metrics"]["accuracy"], run.err) == (1, 1, "")


def test_confidence_beside_predictions_of_many_classes_is_not_ranked(classify):
    report = classify(["label,prediction,confidence", "a,a,.9", "b,b,.8", "c,b,.4"]).json
    assert (report["metrics"]["accuracy"], report["metrics"]["roc_auc"]) == (2 / 3, None)


def test_two_models_columns_read_as_classes_get_a_warning(classify):
    assert "score-columns" in classify(["label,score_old,score_new", "0,.1,.2", "1,.8,.9"]).err


def test_accents_match_however_they_are_stored(classify):
    report = classify(["label,prediction", "caf\u00e9,cafe\u0301", "tea,tea"]).json
    assert report["metrics"]["accuracy"] == 1


def test_multi_label_columns(classify):
    report = classify(["label_a,label_b,score_b,score_a", "1,1,.9,.8", "0,1,.7,.6"]).json
    assert [(row["tp"], row["fp"]) for row in report["classes"]] == [(1, 1), (2, 0)]
    report = classify(["true_a,true_b,pred_a,pred_b", "1,1,1,1", "0,1,1,1"]).json
    assert (report["task"], report["metrics"]["accuracy"]) == ("multi_label", 0.5)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["label,score", "0,0.1", "1,nan"], "line 3: score is empty or NaN"),
        (["label,score", "0,0.1", "1"], "line 3: score is empty or NaN"),
        (["label,score", "0,0.1", ",0.3"], "line 3: label is empty"),
        (["label,prediction", "0,1", "1,NA"], "line 3: prediction is 'NA'"),
        (["label,score_a,score_b", "a,1,0", "c,0,1"], "line 3: label is 'c', an unknown label"),
        (["label,score_a,score_b", "a,1,0", "c,0,1"], "score columns with --classes."),
        (["label,score", "a,.1", "b,.2", "c,.3"], "name both classes with --classes."),
        (["label,score_a,prob_a,score_b", "a,1,1,0"], "both about class 'a'"),
        (["label,colour", "a,red"], "needs a column named prediction"),
        (["kind,score", "a,1"], "no column named label"),
        (["label,score"], "no samples"),
    ],
)
def test_bad_tables(classify, lines, message):
    run = classify(lines)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_archives(cli, tmp_path):
    path = tmp_path / "in.npz"
    np.savez(path, labels=[0, 1, 1], logits=[[2, 1], [0, 3], [4, 1]], classes=["owl", "cat"])
    report = cli("classify", path, "--json", "-").json
    assert (report["confusion_matrix"], report["positive"]) == ([[1, 0], [1, 1]], None)
    path.write_bytes(path.read_bytes()[:200])
    assert "no archive" in cli("classify", path).err
    np.savez(path, labels=np.array(["a", None]), predictions=[0, 1])
    assert "not of object" in cli("classify", path).err
    np.savez(path, [0, 1], [0, 1])
    assert "it has ['arr_0', 'arr_1']" in cli("classify", path).err


def test_two_models(classify, tmp_path):
    other = tmp_path / "b.csv"
    other.write_text("label,score\n1,.9\n1,.8\n0,.2\n")
    report = classify(["label,score", "1,.9", "1,.1", "0,.2"], "--against", other).json
    assert report["against"]["classes"][0]["verdict"] == "b_encloses_a"
    assert "same samples" in classify(["label,score", "1,.9", "0,.2"], "--against", other).err


def test_the_input_is_not_overwritten(classify, tmp_path):
    run = classify(["label,score", "0,0.2"], "--csv", tmp_path / "in.csv")
    assert (run.status, (tmp_path / "in.csv").read_text()) == (2, "label,score\n0,0.2")


def test_free_text_with_the_names_of_columns_is_no_header(cli, files):
    prose = "the label and the score of p y prediction"
    files({"t.csv": f"text,y_true,y_pred\n{prose},0,0\nshort,1,1\n{prose},1,0\nother,0,0\n"})
    assert cli("classify", "t.csv", "--json", "-").json["metrics"]["accuracy"] == 3 / 4
