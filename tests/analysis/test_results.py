"""What every result has in common, and that verdicts follow a benchmark's headline."""

import json
import re

import pytest

import deteval
from deteval import Detections, GroundTruth
from deteval._utils.display import Table, as_html, as_lines

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")

MARKUP = "<b>car</b>"
# For each result: how to get it from two scored models, and a column of its table.
RESULTS = {
    "DetectionResult": (lambda a, b: a, "AP50"),
    "Diagnosis": (lambda a, b: deteval.diagnose(a), "AP_at_iou"),
    "Thresholds": (lambda a, b: deteval.thresholds(a, precision=0.9), "threshold"),
    "Intervals": (lambda a, b: deteval.intervals(a, resamples=20), "low"),
    "Comparison": (lambda a, b: deteval.compare(a, b, resamples=20), "delta"),
    "Leaderboard": (
        lambda a, b: deteval.leaderboard(None, {MARKUP: a, "b": b}, resamples=20),
        "verdict",
    ),
    "Explanation": (lambda a, b: deteval.explain(a.matches.truth, a.matches.detections), "mAP50"),
    "Tuning": (lambda a, b: deteval.tune(a), "after"),
    "Audit": (lambda a, b: deteval.audit([a, b]), "suspicion"),
}


@pytest.fixture(scope="module")
def models(demo):
    paths = demo[1], demo[1].with_name("dt_b.json")
    return [deteval.evaluate(demo[0], path, class_map={"car": MARKUP}) for path in paths]


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_prints_and_gives_html_a_dict_and_a_table(name, models):
    make, column = RESULTS[name]
    result = make(*models)
    assert type(result) is getattr(deteval, name)
    assert repr(result).startswith(f"<{name}")
    text, html = str(result), result._repr_html_()
    assert len(text.splitlines()) > 3
    assert not re.search(r"--[a-z]", text)  # Python's users are told of keywords, not flags
    assert "<table>" in html
    assert MARKUP not in html
    assert all(number in html for number in re.findall(r"\d\.\d+", text))
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["version"] == deteval.__version__
    assert document["notes"] == list(map(str, result.notes))
    assert [item["code"] for item in document["warnings"]] == [w.code for w in result.warnings]
    assert all(f"warning: {finding.message}" in text for finding in result.warnings)
    pytest.importorskip("pandas")
    assert result.to_pandas()[column].notna().any()


def test_a_leaderboard_of_files_holds_public_results(demo):
    paths = {"a": demo[1], "b": demo[1].with_name("dt_b.json")}
    board = deteval.leaderboard(demo[0], paths, resamples=20)
    assert {type(result) for result in board.results.values()} == {deteval.DetectionResult}


def test_a_remark_runs_over_the_remaining_columns():
    table = Table([["class", "TP", "FP"], ["a", "no objects at all"]])
    assert list(as_lines([table])) == ["class  TP  FP", "a  no objects at all"]
    assert '<td colspan="2" style="text-align:left">no objects at all</td>' in as_html([table])


def test_verdicts_follow_the_headline_where_mmap_disagrees():
    # CrowdHuman's headline is a miss rate at IoU 0.5. A finds 20 of 40 people exactly, and B finds
    # 36 with an IoU of 0.52, which counts at only one of mmAP's ten thresholds.
    truth = GroundTruth.from_arrays(list(range(40)), ["person"] * 40, [[0, 0, 100, 100]] * 40)
    protocol = deteval.protocols.resolve_protocol("crowdhuman")
    protocol = protocol.derive(iou_thresholds=deteval.protocols.COCO.iou_thresholds)

    def model(count, height):
        boxes, scores = [[0, 0, 100, height]] * count, [1 - at / 100 for at in range(count)]
        detections = Detections.from_arrays(list(range(count)), ["person"] * count, boxes, scores)
        return deteval.evaluate(truth, detections, protocol, accept="few-images")

    a, b = model(20, 100), model(36, 52)
    comparison = deteval.compare(a, b, resamples=200, max_drop=0)
    assert comparison.mmap.verdict == "worse"
    assert comparison.delta == pytest.approx(4 / 40 - 20 / 40)
    assert comparison.interval.low < comparison.delta < comparison.interval.high < 0
    assert (comparison.verdict, comparison.gate) == ("better", "pass")
    assert comparison.conclusion.startswith("B is better")
    assert comparison.to_dict()["verdict"] == "better"
    assert deteval.leaderboard(None, {"a": a, "b": b}, resamples=200).top == ("b",)

    intervals = deteval.intervals(b, resamples=200)
    low, high = intervals.headline
    assert low < 4 / 40 < high
    assert f"{b.headline.name} {low:.4f} to {high:.4f}" in repr(intervals)
