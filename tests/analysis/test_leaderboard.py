"""Ranking many models."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from support.reference import run_pycocotools

import deteval
from deteval import Detections, GroundTruth
from deteval._analysis.comparison.leaderboard import clearly_behind
from deteval._analysis.intervals import Resampling

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")


@pytest.fixture
def three(demo, fixtures, tmp_path):
    """The demo's two models, and the better one without its last image, as a table of names."""
    better = fixtures / "demo" / "dt_b.json"
    rows = deteval.evaluate(demo[0], better).matches.detections
    deteval.write(rows.take(rows.image < rows.image.max()), tmp_path / "near.csv", "csv")
    return [str(path) for path in (demo[1], tmp_path / "near.csv", better)]


def test_models_of_any_format_are_ranked_by_the_references_score(cli, demo, three):
    models = cli("compare", demo[0], *three, "--json", "-").json["models"]
    assert [model["name"] for model in models] == three[::-1]
    assert [model["verdict"] for model in models] == ["best", "inconclusive", "worse"]
    for model in models[::2]:
        files = (json.loads(open(path).read()) for path in (demo[0], model["name"]))  # noqa: SIM115
        assert model["mmAP"] == run_pycocotools(*files).stats[0]
        alone = deteval.intervals(deteval.evaluate(demo[0], model["name"])).mmap
        assert model["interval"] == list(alone)


def test_the_table_feeds_tradeoff_and_the_chart_is_drawn(cli, demo, three, tmp_path):
    table = tmp_path / "models.csv"
    run = cli("compare", demo[0], *three, "--csv", table, "--plots", tmp_path, "--markdown")
    assert "| 1 | `dt_b.json` | 0.5695 |" in run.out
    assert (tmp_path / "leaderboard.png").read_bytes().startswith(b"\x89PNG")
    with table.open(encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    costs = ["fps", 10, 30, 20]
    table.write_text(
        "".join(f"{','.join(row)},{cost}\n" for row, cost in zip(rows, costs, strict=True))
    )
    assert cli("tradeoff", table, "--json", "-").json["best"] == three[2]


def test_saved_results_need_no_ground_truth(cli, demo, three, tmp_path):
    saved = [tmp_path / f"{at}.deteval" for at in range(3)]
    for path, model in zip(saved, three, strict=True):
        deteval.evaluate(demo[0], model).save(path)
    models = cli("compare", *saved, "--json", "-").json["models"]
    assert [model["name"] for model in models] == list(map(str, saved[::-1]))


def test_a_copy_of_the_best_is_equal(demo):
    board = deteval.leaderboard(
        demo[0], {"a": demo[1], "b": deteval.evaluate(*demo)}, resamples=100
    )
    assert [(model.name, model.verdict) for model in board.models] == [
        ("a", "best"),
        ("b", "equal"),
    ]


def test_a_benchmarks_miss_rate_ranks_upwards():
    boxes = [[0, 0, 40, 100]] * 40
    person = {"category_id": 1, "bbox": boxes[0], "height": 100, "vis_ratio": 1}
    truth = {
        "images": [{"id": at} for at in range(40)],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [person | {"id": at + 1, "image_id": at} for at in range(40)],
    }
    models = {
        name: Detections.from_arrays(range(n), [1] * n, boxes[:n], [0.9] * n)
        for name, n in (("few", 10), ("most", 36))
    }
    board = deteval.leaderboard(truth, models, "citypersons", resamples=100, accept="few-images")
    assert [(m.name, m.headline, m.verdict) for m in board.models] == [
        ("most", pytest.approx(0.1), "best"),
        ("few", pytest.approx(0.75), "worse"),
    ]


def test_what_cannot_be_ranked_is_refused(cli, demo, three):
    assert "--max-drop is for two models" in cli("compare", demo[0], *three, "--max-drop", 0).err
    assert "given twice" in cli("compare", demo[0], *three, three[0]).err
    results = {"a": deteval.evaluate(*demo), "b": deteval.evaluate(*demo, "voc07")}
    with pytest.raises(deteval.InputError, match="With a as A and b as B"):
        deteval.leaderboard(None, results)


def test_of_many_equal_models_one_is_seldom_dropped():
    """Without an allowance for their number, a given one of 20 would be dropped far more often."""
    rng = np.random.default_rng(0)
    settings, no_rare_classes = Resampling(confidence=0.9), np.zeros((20, 0))
    trials = [
        clearly_behind(rng.normal(size=20), rng.normal(size=(200, 20)), settings, no_rare_classes)
        for _ in range(100)
    ]
    assert 0.01 < np.mean(trials) < 0.1


@pytest.mark.slow
def test_the_truly_best_model_stays_in_the_top_group():
    """Five models are equally good, which is the hardest case, and a sixth is clearly worse."""
    rng, dropped, kept_worst = np.random.default_rng(0), [], []
    for _ in range(40):
        image, label = np.repeat(np.arange(60), 3), rng.integers(3, size=180)
        boxes = np.c_[np.tile([0, 200, 400], 60), np.zeros(180), np.full((180, 2), 80)]
        truth = GroundTruth.from_arrays(image, label, boxes, box_format="xywh")
        exact = Detections.from_arrays(image, label, boxes, np.ones(180), box_format="xywh")
        models = {
            str(at): replace(
                exact, boxes=boxes + rng.normal(0, noise, (180, 4)), score=rng.random(180)
            )
            for at, noise in enumerate([5] * 5 + [10])
        }
        top = deteval.leaderboard(truth, models, resamples=200, confidence=0.9).top
        dropped += [str(at) not in top for at in range(5)]
        kept_worst.append("5" in top)
    assert np.mean(dropped) <= 0.1
    assert not any(kept_worst)
