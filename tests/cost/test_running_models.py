"""`tradeoff GT MODEL...`, with factories whose scores follow from what they miss."""

import json
import shlex
from pathlib import Path

import pytest
from PIL import Image
from support.painted import enter_set

import deteval
from deteval.cost import tradeoff
from deteval.plots._tradeoff import plot_tradeoff

QUICK = ("--runs", 2, "--warmup", 0, "--resamples", 200)
THREE = ("finders:half", "finders:perfect", "finders:nearly")
# A class has 20 objects. AP is the share of the 101 recall levels that its detections reach.
MMAP = {"finders:perfect": 1, "finders:nearly": (1 + 96 / 101) / 2, "finders:half": 51 / 101}


@pytest.fixture(autouse=True)
def painted(tmp_path, monkeypatch):
    enter_set(tmp_path, monkeypatch)


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


@pytest.mark.parametrize("gt", ["gt.json", "data.yaml", "labels"])
def test_models_are_scored_and_told_apart(cli, gt):
    report = cli("tradeoff", gt, *QUICK, *THREE, "--json", "-").json
    models = report["models"]
    assert [model["name"] for model in models] == list(MMAP)
    assert [model["accuracy"] for model in models] == pytest.approx(list(MMAP.values()), abs=0.005)
    assert [model["verdict"] for model in models] == ["best", "inconclusive", "worse"]
    low, high = models[2]["interval"]
    assert 0.25 < low < 0.45 < 0.55 < high < 0.75  # a share of 40 has a standard error of 0.08
    assert report["cost"] == "latency"
    for model in models:
        assert model["fps"] == pytest.approx(1000 / model["latency_ms"])
        assert (model["flops"], model["parameters"]) == (None, None)


def test_a_model_is_freed_before_the_next_is_loaded(cli):
    assert cli("tradeoff", "gt.json", *THREE, *QUICK).status == 0
    assert lines("loads.txt") == ["0", "0", "0"]


def test_timed_batches_are_full_and_hold_untouched_pictures(cli):
    flags = "--batch", 8, "--warmup", 1, "--runs", 4, "--json", "-"
    report = cli("tradeoff", "gt.json", "finders:perfect", *flags).json
    assert lines("calls.txt")[-5:] == [" ".join(["64"] * 8)] * 5
    (model,) = report["models"]
    assert model["fps"] == pytest.approx(8000 / model["latency_ms"])
    assert (report["timing"]["batch"], report["timing"]["pictures"]) == (8, 20)


def test_a_picture_without_a_file_of_labels_is_run_too(cli):
    Image.new("RGB", (64, 48)).save("images/empty.png")
    report = cli("tradeoff", "labels", "finders:perfect", *QUICK, "--json", "-").json
    # The most confident dog is false, so the dogs' precision reaches at most 20 of 21.
    assert report["models"][0]["accuracy"] == pytest.approx((1 + 20 / 21) / 2)


def test_other_names_of_classes_are_refused_before_the_next_model_runs(cli):
    words = "tradeoff", "gt.json", "finders:renamed", "finders:perfect", *QUICK
    run = cli(*words)
    assert (run.status, run.out, len(lines("loads.txt"))) == (2, "", 1)
    assert "finders:renamed" in run.err
    assert "--class-map" in run.err
    report = cli(*words, "--class-map", "feline=cat", "canine=dog", "--json", "-").json
    assert [model["accuracy"] for model in report["models"]] == pytest.approx([1, 1])
    assert [model["verdict"] for model in report["models"]] == ["best", "equal"]
    run = cli(*words, "--class-map", "feline=cat", "canine=dog", "bovine=cow")
    assert (run.status, run.out) == (2, "")
    assert "renames ['bovine']" in run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o chart.gif", "end the name with"),
        ("-o images/p1.png", "exists already"),
        ("-o images/p1.png --overwrite", "is an input"),
        ("-o gt.json/chart.png", "is no folder"),
        ("--json gt.json --overwrite", "is an input"),
        ("--json labels", "it is a folder"),
        ("--save gt.json", "is no folder"),
        ("--save .", "models.csv exists already"),
        ("--max-flops many", "The budget for FLOPs"),
        ("--resamples 1", "resamples must be"),
        ("--batch 0", "batch must be"),
        ("--images labels", "holds no images"),
        ("best.pt", "ultralytics:best.pt"),
        ("ultralytics:absent.pt", "does not exist"),
        ("absent.py:build", "does not exist"),
    ],
)
def test_mistakes_are_refused_before_any_model_is_loaded(cli, words, message):
    Path("models.csv").write_text("model,AP\nours,0.4\n")
    run = cli("tradeoff", "gt.json", "finders:perfect", *shlex.split(words))
    assert (run.status, lines("loads.txt")) == (2, [])
    assert message in run.err


def test_an_image_without_its_picture_is_not_scored_as_missed(cli):
    Path("images/p7.png").unlink()
    run = cli("tradeoff", "gt.json", "finders:perfect")
    assert (run.status, lines("loads.txt")) == (2, [])
    assert "1 of the 40 images of gt.json: ['p7.png']" in run.err
    Path("some.txt").write_text("p1.png\np2.png\n")
    words = "finders:perfect", "--image-list", "some.txt", "--runs", 0, "--json", "-"
    assert cli("tradeoff", "gt.json", *words).json["models"][0]["accuracy"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.yaml", "data.yaml is no CSV table"),
        ("finders:perfect finders:half", "Give the ground truth first"),
        ("models.csv --classes cat", "--classes does not apply to a table"),
        ("models.csv --save runs", "--save does not apply to a table"),
    ],
)
def test_a_table_and_a_run_are_not_confused(cli, words, message):
    Path("models.csv").write_text("model,AP,GFLOPs\nours,0.4,1\n")
    assert message in cli("tradeoff", *words.split()).err


def test_saved_results_give_the_same_ranking_without_a_run(cli):
    words = "tradeoff", "gt.json", *THREE, *QUICK, "--save", "runs", "--json", "-"
    cli(*words)
    ran = cli(*words).json  # a second run may replace the files of the first
    assert deteval.load("runs/finders-half.deteval").mmap == pytest.approx(51 / 101)
    read = cli("tradeoff", "runs/models.csv", "--resamples", 200, "--json", "-").json
    keys = "name", "accuracy", "interval", "verdict", "on_frontier"
    for before, after in zip(ran["models"], read["models"], strict=True):
        assert [after[key] for key in keys] == [before[key] for key in keys]
        assert after["latency_ms"] == pytest.approx(before["latency_ms"])


def test_a_model_that_fails_does_not_lose_those_before_it(cli):
    run = cli("tradeoff", "gt.json", "finders:half", "finders:absent", *QUICK, "--save", "runs")
    assert run.status == 2
    assert [model.name for model in tradeoff("runs/models.csv").models] == ["finders:half"]


def test_a_table_of_saved_results_and_typed_scores(cli):
    for name, flags in {"both": (), "cats": ("--classes", "cat")}.items():
        cli("tradeoff", "gt.json", "finders:half", *QUICK, *flags, "--save", name)
    Path("both/finders-half.deteval").rename("ours")
    Path("models.csv").write_text("model,mmAP,GFLOPs\nours!,ours,1\npaper,0.9,2\n")
    paper, ours = tradeoff("models.csv").models
    assert ours.interval.low < 51 / 101 == pytest.approx(ours.accuracy)
    assert (paper.verdict, ours.verdict) == (None, None)  # the best model has no resamples
    Path("models.csv").write_text("model,mmAP,GFLOPs\na,ours,1\nb,cats/finders-half.deteval,2\n")
    assert "'a' was scored on 2 classes and 'b' on 1" in cli("tradeoff", "models.csv").err


def test_another_metric_has_no_interval_of_mmap():
    gt = json.loads(Path("gt.json").read_text())
    result = tradeoff(gt, "finders:half", images="images", accuracy="AR100", runs=1)
    (model,) = result.to_dict()["models"]
    assert (result.metric, model["accuracy"], model["interval"]) == ("AR100", 0.5, [None, None])


def test_the_text_and_the_chart_mark_intervals_and_rivals():
    result = tradeoff("gt.json", THREE, runs=1, resamples=200)
    marked = [line.split()[1] for line in str(result).splitlines()[1:4] if "~" in line]
    assert marked == ["finders:nearly"]
    ax = plot_tradeoff(result)
    bars = [tuple(line.get_ydata()) for line in ax.lines if line.get_marker() == "_"]
    assert bars == [model.interval for model in result.models]
    assert ax.collections[2].get_offsets()[:, 1].tolist() == [result.models[1].accuracy]
    assert all(text.get_text().endswith("FPS") for text in ax.texts)


def test_the_settings_apply_to_models_and_not_to_a_table(cli):
    Path("deteval.toml").write_text(
        'gt = "gt.json"\nclass_map = { feline = "cat", canine = "dog" }'
    )
    (model,) = cli("tradeoff", "finders:renamed", *QUICK, "--json", "-").json["models"]
    assert model["accuracy"] == pytest.approx(1)
    Path("models.csv").write_text("model,mmAP,latency_ms\na,0.4,5\nb,0.5,9\n")
    run = cli("tradeoff", "models.csv")
    assert run.status == 0
    assert "deteval.toml" not in run.err
