"""The results of the tasks beside detection print, show in a notebook, and give a table."""

import json
import sys
import warnings

import pytest

import deteval
from deteval import classification, cost, panoptic, plots, semantic

LABELS, SCORES = [1, 1, 0, 0], [0.9, 0.6, 0.4, 0.1]


def detection_result():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}
    return deteval.evaluate({"annotations": [box]}, [box | {"score": 0.9}])


def tradeoff(folder):
    (folder / "models.csv").write_text("model,accuracy,GFLOPs\n<i>small,0.3,2\nlarge,0.5,9\n")
    return cost.tradeoff(folder / "models.csv")


def profile(_):
    layer = cost.Layer("conv", "Conv", calls=1, macs=1000)
    return cost.Profile("net", (), 1, (layer,), 0, None, ())


def panoptic_result(_):
    return panoptic.evaluate([[[[7, 1]]]], [[[[7, 1]]]], categories={7: True})


# How to make each result, a part of its text, and a column of its table with the values.
CASES = {
    "classification": (
        lambda _: classification.evaluate(LABELS, scores=SCORES),
        "binary: 4 samples",
        ("tp", [2, 2]),
    ),
    "curves": (
        # Model A ranks its positives first and last, and model B second and third.
        lambda _: classification.compare(LABELS, [4, 1, 3, 2], [3, 2, 4, 1]),
        "B takes the lead at sensitivity 0.5000",
        ("leader", ["b"]),
    ),
    "semantic": (
        lambda _: semantic.evaluate([[0, 0, 1, 1]], [[0, 1, 1, 1]]),
        "semantic segmentation: 1 image",
        ("tp", [1, 2]),
    ),
    "panoptic": (panoptic_result, "panoptic segmentation: 1 image", ("PQ", [1.0])),
    "profile": (profile, "1,000 multiply-accumulates", ("flops", [2000])),
    "tradeoff": (tradeoff, "9.00 GFLOPs", ("name", ["large", "<i>small"])),
    "report": (
        lambda _: deteval.write_report(None, detection_result(), names=["exact"]),
        "1.000",
        ("model", ["exact"]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_result_gives_text_html_json_and_a_table(name, tmp_path):
    make, text, (column, values) = CASES[name]
    with warnings.catch_warnings(action="ignore", category=deteval.InputWarning):
        result = make(tmp_path)
    assert text in str(result)
    assert text in result._repr_html_()
    assert "<i>" not in result._repr_html_()
    json.dumps(result.to_dict(), allow_nan=False)
    pytest.importorskip("pandas")
    assert result.to_pandas()[column].tolist() == values


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_a_report_and_a_chart_leave_the_warning_filters_alone(monkeypatch):
    # The filters are shared by all threads, so even a change that is undone can outlive the call.
    callers, catch_warnings = [], warnings.catch_warnings

    def recording(**options):
        callers.append(sys._getframe(1).f_globals["__name__"])
        return catch_warnings(**options)

    monkeypatch.setattr(warnings, "catch_warnings", recording)
    report = deteval.write_report(None, detection_result())
    plots.detection_confusion(report.diagnoses[0])
    assert not [name for name in callers if name.startswith("deteval")]
