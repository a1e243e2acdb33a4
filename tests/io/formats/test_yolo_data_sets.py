"""YOLO labels, data.yaml and saved predictions, as Ultralytics and its users lay them out."""

import json
import math
import os

import numpy as np
import pytest
from support.inputs import NEEDS_POSIX, codes

import deteval

pytestmark = pytest.mark.filterwarnings("ignore::deteval.InputWarning")
BOX, FOUND = "0 0.5 0.5 0.2 0.2\n", "0 0.5 0.5 0.2 0.2 0.9\n"
ONE_IMAGE = {"images/val/1.png": (100, 100), "labels/val/1.txt": BOX}


def under(folder, given):
    return {f"{folder}/{name}": content for name, content in given.items()}


def test_low_scores_and_a_box_over_the_edge_keep_yolos_order(files):
    boxes = [f"0 0.{n + 2} 0.4 0.1 0.1" for n in range(7)] + ["0 0.93 0.3 0.2 0.1"]
    found = "".join(f"{box} 0.1{n}\n" for n, box in enumerate(boxes))
    files({"gt/a.txt": "\n".join(boxes), "dt/a.txt": found})
    assert deteval.evaluate("gt", "dt", strict=True).mmap == pytest.approx(1)


def test_the_other_side_settles_where_the_score_stands(files):
    boxes = [f"0.{n + 2} 0.5 0.1 0.1" for n in range(6)]
    files({
        "gt/a.txt": "".join(f"0 {box}\n" for box in boxes),
        "dt/a.txt": "".join(f"0 0.{n + 3}5 {box}\n" for n, box in enumerate(boxes)),
    })  # fmt: skip
    result = deteval.evaluate("gt", "dt", strict=True)
    assert result.mmap == pytest.approx(1)
    assert any('dt_score_position="second"' in note for note in result.notes)


def test_boxes_that_start_near_the_top_left_are_yolos(files):
    rows = [
        f"0 {side / 2 + 0.01} {side / 2 + 0.02} {side} {side}" for side in np.arange(2, 19) / 20
    ]
    files({f"gt/{n}.txt": row for n, row in enumerate(rows)})
    assert deteval.read("gt").boxes[:, :2] == pytest.approx(np.tile([0.01, 0.02], (17, 1)))


@pytest.mark.parametrize("home", ["sets", "sets/datasets", "elsewhere"])
def test_a_relative_path_is_found_where_ultralytics_looks(files, tmp_path, monkeypatch, home):
    files(under(f"{home}/toy", ONE_IMAGE) | {
        "sets/config/data.yaml": "path: toy\nval: images/val\nnc: 2", "sets/dt/1.txt": FOUND,
        "Ultralytics/settings.json": {"datasets_dir": str(tmp_path / "elsewhere")},
    })  # fmt: skip
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir("sets")
    result = deteval.evaluate("config/data.yaml", "dt", strict=True)
    assert (result.mmap, len(result.classes)) == (pytest.approx(1), 2)


@pytest.mark.parametrize("line", ["./images/val/1.png", "toy/images/val/1.png"])
def test_a_list_of_images(files, line):
    yaml = {"data.yaml": "val: val.txt\nnames: [cat]", "val.txt": line}
    files(under("toy", ONE_IMAGE | yaml) | {"dt/1.txt": FOUND})
    assert deteval.evaluate("toy/data.yaml", "dt", strict=True).metrics["APs"] == pytest.approx(1)


def test_an_empty_list_of_images_is_named(files):
    files(ONE_IMAGE | {"dt/1.txt": FOUND, "list.txt": "\n"})
    with pytest.raises(deteval.InputError, match=r"No image is named in list\.txt"):
        deteval.evaluate("labels/val", "dt", image_list="list.txt")


def test_a_moved_test_split_is_not_taken_for_val(files):
    files(ONE_IMAGE | {"data.yaml": "val: /gone/test/images\nnames: [cat]", "dt/1.txt": FOUND})
    with pytest.raises(deteval.InputError, match="is not there"):
        deteval.evaluate("data.yaml", "dt")


@NEEDS_POSIX
def test_linked_subfolders_are_followed_but_not_round_a_loop(files, tmp_path):
    files(ONE_IMAGE | under("more", ONE_IMAGE) | {"data.yaml": "val: images/val\nnames: [cat]"})
    for kind in ("images", "labels"):
        os.symlink(tmp_path / "more" / kind / "val", f"{kind}/val/b")
        os.symlink(tmp_path / kind / "val", f"{kind}/val/loop")
    files({"dt/1.txt": FOUND, "dt/b_1.txt": FOUND})
    result = deteval.evaluate("data.yaml", "dt")
    assert (result.n_images, result.n_objects.sum(), result.mmap) == (2, 2, pytest.approx(1))


def test_labels_without_an_image_are_left_out_with_a_word(files):
    more = {"images/val/2.png": (9, 9), "labels/val/2.txt": BOX, "labels/val/3.txt": BOX}
    files(ONE_IMAGE | more | {"data.yaml": "val: images/val\nnames: [cat]", "dt/1.txt": FOUND})
    result = deteval.evaluate("data.yaml", "dt")
    assert (result.n_objects.sum(), codes(result)) == (2, ["unread-files"])


@pytest.mark.parametrize("dt", ["dt", "predictions.json"])
def test_images_with_two_extensions(files, dt):
    record = {"image_id": "a.png", "file_name": "a.png.jpg", "category_id": 0, "score": 0.9}
    files({
        "images/val/a.png.jpg": (100, 100), "labels/val/a.png.txt": BOX, "dt/a.png.txt": FOUND,
        "data.yaml": "val: images/val\nnames: [cat]",
        "predictions.json": [record | {"bbox": [40, 40, 20, 20]}],
    })  # fmt: skip
    result = deteval.evaluate("data.yaml", dt, strict=True)
    assert (result.n_images, result.mmap) == (1, pytest.approx(1))


def test_repeated_rows_are_dropped_under_ultralytics_and_named_otherwise(files):
    files({"gt/1.txt": BOX * 2, "dt/1.txt": FOUND})
    dropped, kept = (deteval.evaluate("gt", "dt", name) for name in ("ultralytics", "coco"))
    assert (dropped.n_objects.sum(), codes(dropped)) == (1, [])
    assert (kept.mmap, codes(kept)) == (pytest.approx(51 / 101), ["duplicate-object"])


def pose(count, size, x=0.5):
    return "0 0.5 0.5 0.2 0.2" + (f" {x} 0.5" + " 2" * (size == 3)) * count


@pytest.mark.parametrize(
    ("count", "size", "stated", "sigma"),
    [(4, 3, "", 1 / 4), (4, 3, "kpt_oks_sigmas: [0.1, 0.1, 0.1, 0.1]", 0.1), (17, 2, "", 1 / 17)],
)
def test_the_sigmas_of_a_data_set(files, count, size, stated, sigma):
    files(ONE_IMAGE | {
        "labels/val/1.txt": pose(count, size), "dt/1.txt": pose(count, size, 0.51) + " 0.9",
        "data.yaml": f"val: images/val\nnames: [cat]\nkpt_shape: [{count}, {size}]\n{stated}",
    })  # fmt: skip
    similarity = math.exp(-1 / (2 * 0.53 * 400 * (2 * sigma) ** 2))  # each point is a pixel off
    for gt in ("data.yaml", "labels/val"):
        matches = deteval.evaluate(gt, "dt", "ultralytics", "keypoints").matches
        assert matches.at(0.5).overlap == pytest.approx([similarity], abs=1e-6)


@pytest.mark.parametrize("iou_type", ["bbox", "keypoints"])
@pytest.mark.parametrize(("count", "size"), [(17, 3), (4, 3), (6, 2)])
@pytest.mark.parametrize(
    ("endings", "scores"),
    [
        (("", ""), [1, 1]), ((" 0.9", " 0.8"), [0.9, 0.8]), ((" 0.9 7", " 0.8 1"), [0.9, 0.8]),
        ((" 0.9 1", " 0.8 1"), [0.9, 0.8]), ((" 0.9 7", " 0.8"), [0.9, 0.8]),
        ((" 7", " 3"), [1, 1]),
    ],
)  # fmt: skip
def test_poses_with_or_without_scores_and_track_ids(files, iou_type, count, size, endings, scores):
    found = pose(count, size).replace(" 2", " 0.7")
    files({"data.yaml": f"val: images/val\nnames: [cat]\nkpt_shape: [{count}, {size}]"})
    for n, ending in enumerate(endings):
        files({
            f"images/val/{n}.png": (100, 100), f"labels/val/{n}.txt": pose(count, size),
            f"dt/{n}.txt": found + ending,
        })  # fmt: skip
    result = deteval.evaluate("data.yaml", "dt", "ultralytics", iou_type)
    assert result.matches.detections.score.tolist() == scores
    assert result.mmap == pytest.approx(0.995)
    assert ("no-scores" in codes(result)) == (scores == [1, 1])


@pytest.mark.parametrize("iou_type", ["bbox", "obb", "segm"])
@pytest.mark.parametrize("ids", [(" 7", " 1"), (" 1", " 1"), ("", " 12"), ("", "")])
def test_outlines_with_track_ids(files, iou_type, ids):
    square = "0 0.2 0.2 0.6 0.2 0.6 0.6 0.2 0.6"
    files({"data.yaml": "val: images/val\nnames: [cat]"})
    for n, track in enumerate(ids):
        files({
            f"images/val/{n}.png": (100, 100), f"labels/val/{n}.txt": square,
            f"dt/{n}.txt": f"{square} 0.{9 - n}{track}",
        })  # fmt: skip
    result = deteval.evaluate("data.yaml", "dt", iou_type=iou_type)
    assert result.matches.detections.score.tolist() == [0.9, 0.8]
    assert result.mmap == pytest.approx(1)


@pytest.mark.parametrize("count", [4, 6])
def test_results_of_a_model_without_visibilities(files, count):
    record = {"image_id": 1, "category_id": 0, "bbox": [40, 40, 20, 20], "score": 0.9}
    files(ONE_IMAGE | {
        "labels/val/1.txt": pose(count, 2), "dt.json": [record | {"keypoints": [50, 50] * count}],
        "data.yaml": f"val: images/val\nnames: [cat]\nkpt_shape: [{count}, 2]",
    })  # fmt: skip
    result = deteval.evaluate("data.yaml", "dt.json", "ultralytics", "keypoints")
    assert result.mmap == pytest.approx(0.995)


@pytest.mark.parametrize(
    ("name", "iou_type", "suffix"),
    [
        ("boxes", "bbox", "B"), ("poses", "bbox", "B"), ("poses", "keypoints", "P"),
        ("flat_poses", "bbox", "B"), ("flat_poses", "keypoints", "P"), ("oriented", "obb", "B"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("saved", ["labels", "predictions.json"])
def test_the_numbers_of_the_validator(files, fixtures, name, iou_type, suffix, saved):
    recording = json.loads((fixtures / "oracles" / f"validator-{name}.json").read_text())
    files(recording["files"] | recording["images"])
    if (name, saved) == ("boxes", "predictions.json"):  # it calls both a/1.png and b/1.png 1
        with pytest.raises(deteval.InputError, match="may be"):
            deteval.evaluate("data.yaml", f"saved/{saved}", "ultralytics")
        return
    result = deteval.evaluate("data.yaml", f"saved/{saved}", "ultralytics", iou_type, strict=True)
    names = {"P": "precision", "R": "recall", "mAP50": "mAP50", "mAP50-95": "mAP50-95"}
    printed = {
        ours: recording["metrics"][f"metrics/{key}({suffix})"] for ours, key in names.items()
    }
    assert result.metrics == pytest.approx(printed, abs=1e-4)
