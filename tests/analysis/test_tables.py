"""The tables, texts and pictures of a result, on a scene that can be worked on paper."""

import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from support.reference import run_pycocotools
from support.scenes import random_scene, with_keypoints, with_masks
from support.strips import strips

import deteval
from deteval import InputError
from deteval._analysis.tables import TABLES
from deteval._report.palette import PALETTE

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
OBJECTS = [("a", "cat", 0, 10), ("a", "cat", 20, 30), ("b", "dog", 0, 10), ("b", "cat", 40, 50)]
DETECTIONS = [
    ("a", "cat", 0, 8, 0.9),  # found, at 0.8
    ("a", "cat", 0, 7, 0.8),  # once more
    ("a", "cat", 20, 24, 0.7),  # too loosely
    ("b", "cat", 0, 10, 0.6),  # a dog
    ("b", "cat", 40, 50, 0.2),  # found
    ("b", "dog", 70, 80, 0.5),  # nothing
]


@pytest.fixture(scope="module")
def result():
    return strips(OBJECTS, DETECTIONS, images=["a", "b", "c"])


def rows(frame, *columns):
    return frame[list(columns)].astype(object).where(frame.notna(), None).values.tolist()


def test_detections(result):
    frame = result.to_pandas("detections")
    assert rows(frame, "image_id", "status", "iou", "error", "object_class") == [
        ["a", "true_positive", 0.8, None, "cat"],
        ["a", "false_positive", 0.7, "duplicate", "cat"],
        ["a", "false_positive", 0.4, "localisation", "cat"],
        ["b", "false_positive", 1, "classification", "dog"],
        ["b", "true_positive", 1, None, "cat"],
        ["b", "false_positive", None, "background", None],
    ]
    assert rows(frame, "class_name", "score", "left", "width")[2] == ["cat", 0.7, 20, 4]
    assert result.to_pandas("detections", iou=0.3).status[2] == "true_positive"
    assert result.to_pandas("detections", score=0.5).status[4] == "left_out"


def test_objects_images_and_classes(result):
    assert rows(result.to_pandas("objects"), "missed", "error", "score", "detection") == [
        [False, None, 0.9, 0],
        [True, "localisation", None, -1],
        [True, "classification", None, -1],
        [False, None, 0.2, 4],
    ]
    assert result.to_pandas("objects", score=0.5).missed.tolist() == [False, True, True, True]
    assert rows(result.to_pandas("images"), "image_id", "tp", "fp", "fn", "f1") == [
        ["a", 1, 2, 1, 0.4], ["b", 1, 2, 1, 0.4], ["c", 0, 0, 0, None]
    ]  # fmt: skip
    # From 0.7, the cats have 1 of 3 detections right, and 1 of 3 objects found.
    at_score = rows(result.to_pandas(score=0.7), "name", "precision", "recall", "f1")
    assert at_score == [["cat", 1 / 3, 1 / 3, 1 / 3], ["dog", None, 0, 0]]
    best = result.to_pandas("classes")
    assert rows(best, "f1", "duplicate", "background") == [[0.5, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("seed", range(3))
def test_statuses_are_those_of_pycocotools(seed):
    scene = random_scene(seed)
    expected = ["left_out"] * len(scene[1])
    for cell in filter(None, run_pycocotools(*scene, maxDets=[3]).evalImgs):
        if cell["aRng"] == [0, 1e10]:
            for key, match, ignored in zip(
                cell["dtIds"], cell["dtMatches"][0], cell["dtIgnore"][0], strict=True
            ):
                expected[key - 1] = "ignored" if ignored else f"{str(match > 0).lower()}_positive"
    known = {each["id"] for each in scene[0]["categories"]}
    expected = [s for s, one in zip(expected, scene[1], strict=True) if one["category_id"] in known]
    assert deteval.evaluate(*scene, max_dets=3).to_pandas("detections").status.tolist() == expected


def test_without_rows_or_pandas(result, monkeypatch):
    empty = deteval.evaluate([{"boxes": [[0, 0, 9, 9]], "labels": [1]}], [])
    assert [len(empty.to_pandas(name)) for name in TABLES] == [1, 1, 0, 1]
    with pytest.raises(InputError, match="use classes, images"):
        result.to_pandas("boxes")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match="needs the pandas extra"):
        result.to_pandas()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_diagnose_writes_the_same_tables(kind, cli, demo, tmp_path):
    flags = "--tables", tmp_path / "new", "--table-format", kind, "--score", 0.3
    assert cli("diagnose", *demo, *flags).status == 0
    for name in TABLES:
        written = getattr(pd, f"read_{kind}")(tmp_path / "new" / f"{name}.{kind}")
        expected = deteval.evaluate(*demo).to_pandas(name, score=0.3)
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)


def test_users_text_stays_text(cli, tmp_path):
    name = "=<b>\x1b$x$"
    odd = strips([("a", name, 0, 10)], [("a", name, 0, 4, 0.9), ("a", name, 0, 9, 0.5)])
    for shown in (odd, deteval.diagnose(odd), deteval.compare(odd, odd, resamples=100)):
        assert "<table>" in shown._repr_html_()
        assert "=&lt;b&gt;" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
        assert "\x1b" not in str(shown) + shown._repr_html_()
    odd.save(tmp_path / "run")
    assert cli("diagnose", tmp_path / "run", "--tables", tmp_path).status == 0
    assert ",=" not in (tmp_path / "objects.csv").read_text()


def test_a_result_prints_what_the_command_prints(cli, demo):
    assert str(deteval.evaluate(*demo)) + "\n" == cli("eval", *demo).out


def test_the_plot_by_score_passes_through_each_threshold(result):
    lines = deteval.plots.f1_by_score(result, label="cat").get_lines()
    assert lines[0].get_xdata().tolist() == [0.9, 0.8, 0.7, 0.6, 0.2]
    assert lines[0].get_ydata().tolist() == [1, 1 / 2, 1 / 3, 1 / 4, 2 / 5]
    assert lines[2].get_ydata().tolist() == [2 / 4, 2 / 5, 2 / 6, 2 / 7, 4 / 8]


def has_colour(picture, colour, left, top, right, bottom):
    pixels = np.asarray(picture)[top:bottom, left:right]
    return bool((pixels == np.round(np.multiply(to_rgb(colour), 255))).all(axis=2).any())


def test_a_picture_shows_each_kind_in_its_place(tmp_path):
    Image.new("RGB", (800, 400), "yellow").save(tmp_path / "a.png")
    found, missed, false = ([left, 100, left + 100, 200] for left in (100, 350, 600))
    targets = {"a.png": {"boxes": [found, missed], "labels": [1, 1]}}
    detections = {"a.png": {"boxes": [found, false], "labels": [1, 1], "scores": [0.9, 0.5]}}
    result = deteval.evaluate(targets, detections)
    picture = result.show("a.png", images=tmp_path, score=0.5)
    assert picture.getpixel((20, 20)) == (255, 255, 0)
    for box, colour in ((found, PALETTE[2]), (missed, PALETTE[0]), (false, PALETTE[1])):
        seen = [has_colour(picture, one, box[0] - 2, 140, box[0] + 3, 160) for one in PALETTE[:3]]
        assert seen == [one == colour for one in PALETTE[:3]]
    assert not has_colour(
        result.show("a", tmp_path), PALETTE[1], 0, 0, 800, 400
    )  # F1 is best at 0.9
    with pytest.raises(InputError, match="no image 'b'"):
        result.show("b")
    (tmp_path / "a.png").unlink()
    with pytest.raises(InputError, match="no picture"):
        result.show("a.png", tmp_path)


@pytest.mark.parametrize("iou_type", ["segm", "obb", "keypoints"])
def test_a_picture_follows_the_shape_and_not_its_box(iou_type):
    y, x = np.mgrid[:600, :600]
    shapes = {
        "masks": [(x >= 100) & (y >= 100) & (x + y < 600)],
        "polygons": [[100, 100, 500, 100, 100, 500]],
        "keypoints": [[[500, 100, 2], [100, 500, 2], *[[0, 0, 0]] * 15]],
    }
    target = shapes | {"labels": [1], "boxes": [[100, 100, 500, 500]], "width": 600, "height": 600}
    picture = deteval.evaluate([target], [], iou_type=iou_type).show(0)
    assert has_colour(picture, PALETTE[0], 295, 295, 305, 305)
    assert not has_colour(picture, PALETTE[0], 380, 380, 490, 490)


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints", "obb"])
def test_every_image_of_an_odd_scene_is_drawn(iou_type):
    scene = (with_keypoints if iou_type == "keypoints" else with_masks)(random_scene(1), 1)
    result = deteval.evaluate(*scene, iou_type=iou_type, drop_invalid=True, accept="shape-from-box")
    assert all(result.show(image["id"], score=0).width >= 300 for image in scene[0]["images"])
