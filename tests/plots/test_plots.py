from itertools import combinations

import numpy as np
import pytest

import deteval
from deteval import InputError, plots
from deteval.classification import evaluate
from deteval.plots._style import new_axes

LABELS, SCORES = [1, 0, 1, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.3, 0.2]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_show_the_points_of_the_ranking():
    result, given = evaluate(LABELS, scores=SCORES), new_axes()
    assert plots.roc({"a": result, "b": result}, given) is given
    assert (given.lines[0].get_ydata() * 3).tolist() == [0, 1, 1, 2, 3, 3, 3]
    assert legend(given) == ["a (AUC 0.778)", "b (AUC 0.778)", "chance"]
    raw, envelope, break_even = plots.precision_recall(result).lines[:3]
    assert raw.get_ydata().tolist() == [1, 1, 1 / 2, 2 / 3, 3 / 4, 3 / 5, 3 / 6]
    assert envelope.get_ydata().tolist() == [1, 1, 3 / 4, 3 / 4, 3 / 4, 3 / 5, 3 / 6]
    assert break_even.get_xydata().tolist() == [[2 / 3, 2 / 3]]


def test_the_matrix_has_truth_in_rows():
    ax = plots.confusion_matrix(evaluate(LABELS, scores=SCORES), normalise="truth")
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "0.67", (1, 0): "0.33", (0, 1): "0.00", (1, 1): "1.00",
    }  # fmt: skip


def test_a_large_matrix_shows_the_most_confused_classes():
    result = evaluate([*range(100), 70, 70, 70], [*range(100), 30, 30, 5])
    ax = plots.confusion_matrix(result, most=2)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["70", "30", "(98 others)"]
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert (cells[1, 0], cells[2, 0], cells[0, 1]) == ("2", "1", "0")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "n_classes", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (20, 1000))]
)
def test_long_names_stay_apart_and_on_the_page(n_classes):
    names = [f"_$a long name$ with number {index} deep inside of it" for index in range(n_classes)]
    labels = np.arange(2000) % n_classes
    scores = np.random.default_rng(0).random((2000, n_classes)) + 0.6 * np.eye(n_classes)[labels]
    result = evaluate(labels, scores=scores, classes=names)
    for chart in (plots.confusion_matrix, plots.class_ap, plots.precision_recall):
        ax = chart(result)
        ax.figure.draw_without_rendering()
        ticks = ax.get_yticklabels()
        assert len({tick.get_text() for tick in ticks}) == len(ticks) <= 41
        boxes = [tick.get_window_extent() for tick in ticks]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert ax.figure.bbox.padded(2).count_contains(ax.get_tightbbox().corners()) == 4


def test_detection_charts(demo):
    result = deteval.evaluate(*demo)
    line = plots.map_by_iou(result).lines[0]
    assert line.get_xydata()[5].tolist() == [0.75, result.metrics["AP75"]]
    bars = [bar.get_width() for bar in plots.class_ap(result, iou=0.5).patches]
    assert bars == sorted(result.ap[:, 0], reverse=True)
    dog = result.ap[result.classes.names.index("dog"), 5]
    assert legend(plots.precision_recall(result, label="dog", iou=0.75))[0] == f"dog (AP {dog:.3f})"


def test_what_cannot_be_drawn():
    with pytest.raises(InputError, match="needs scores"):
        plots.roc(evaluate(LABELS, LABELS))
    with pytest.raises(InputError, match="draws a DetectionResult"):
        plots.map_by_iou(evaluate(LABELS, LABELS))


@pytest.mark.slow
def test_both_commands_write_plots(cli, demo, fixtures, tmp_path):
    a, b = (fixtures / "classification" / f"screening_{name}.csv" for name in "ab")
    assert cli("classify", a, "--against", b, "--plots", tmp_path / "c").status == 0
    (tmp_path / "none.json").write_text("[]")
    assert cli("eval", demo[0], tmp_path / "none.json", "--plots", tmp_path / "e").status == 0
    assert sorted(f"{png.parent.name}/{png.stem}" for png in tmp_path.rglob("*.png")) == [
        "c/class_ap", "c/confusion_matrix", "c/precision_recall", "c/roc",
        "e/class_ap", "e/map_by_iou", "e/precision_recall",
    ]  # fmt: skip
    assert "is a file" in cli("classify", a, "--plots", tmp_path / "none.json").err
