"""`diff` against arithmetic and SciPy's assignment, in every format and geometry."""

import json
import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from support.format_samples import SAMPLES, write_sample
from support.inputs import write_files
from support.scenes import random_scene, with_keypoints, with_masks, write_scene

import deteval
from deteval import Detections, InputError

SIDE = 640


def record(x, score=0.9, label=1, image=1, size=(10, 10)):
    return {"image_id": image, "category_id": label, "bbox": [x, 0, *size], "score": score}


def scene(seed=0, n_images=30):
    """Return detections of three classes, which do not touch each other."""
    rng = np.random.default_rng(seed)
    return [
        {
            "image_id": image,
            "category_id": int(rng.integers(3)),
            "bbox": [*(rng.uniform(10, 70, 2) + 200 * np.array(cell)), *rng.uniform(30, 120, 2)],
            "score": rng.uniform(0.3, 1),
        }
        for image in range(1, n_images + 1)
        for cell in np.ndindex(3, 3)
        if rng.random() < 0.7
    ]


def with_boxes(records, change):
    return [one | {"bbox": change(*one["bbox"])} for one in records]


def saved(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return [folder / f"{name}.json" for name in files]


def test_counts_and_drift_by_arithmetic():
    a = [record(0), record(20, 0.8), record(40), record(60, image=2), record(80, label=2)]
    b = [record(0), record(22, 0.6), record(40, label=2), record(100), record(80, label=2)]
    result = deteval.diff(a, b)
    assert (result.kept, result.added) == (3 / 5, 1 / 5)
    assert (result.counts["n_lost"], result.counts["n_changed_class"]) == (1, 1)
    assert result.mean_iou == pytest.approx((1 + 80 / 120 + 1) / 3)
    assert result.max_score_change == pytest.approx(0.2)
    assert result.mean_score_change == pytest.approx(-0.2 / 3)
    assert result.mean_shift == pytest.approx((2 / 3, 0))
    assert result.class_changes == ({"from": "1", "to": "2", "count": 1},)
    assert [(one["id"], one["kept"]) for one in result.classes] == [(1, 0.5), (2, 1)]
    assert [(one["id"], one["n_lost"]) for one in result.worst_images] == [(1, 0), (2, 1)]
    assert result.to_pandas()["n_a"].tolist() == [4, 1]
    assert deteval.diff(a, b, rules={"class_agnostic": True}).kept == 4 / 5
    assert deteval.diff(a, b, iou=0.7).kept == 2 / 5


def test_crossing_the_threshold_is_drift_and_collapsing_is_a_loss():
    a = [record(0, 0.26), record(20, 0.24), record(40, 0.9), record(60, 0.002)]
    b = [record(0, 0.23), record(20, 0.27), record(40, 0.002), record(80, 0.2)]
    result = deteval.diff(a, b)
    assert result.counts == {
        "n_a": 2,
        "n_kept": 1,
        "n_lost": 1,
        "n_changed_class": 0,
        "n_fell_below": 1,
        "n_rose_above": 1,
        "n_b": 1,
        "n_added": 0,
    }
    assert result.max_score_change == pytest.approx(0.03)
    assert deteval.diff(a, b, score=0).kept == 3 / 4


def test_an_export_whose_scores_sank_fails_the_gate():
    a = [record(0, 0.99), record(20, 0.95), record(40, 0.7), record(60, 0.61)]
    for scores, kept in (
        ((0.99, 0.95, 0.7, 0.55), 1),
        ((0.99, 0.95, 0.53, 0.4), 0.5),
        ((0.59, 0.58, 0.57, 0.56), 0),
    ):
        b = [one | {"score": score} for one, score in zip(a, scores, strict=True)]
        result = deteval.diff(a, b, score=0.6, min_kept=0.99)
        assert (result.kept, result.gate) == (kept, "pass" if kept == 1 else "fail")


def test_a_box_takes_neither_its_neighbours_partner_nor_a_faint_duplicate():
    result = deteval.diff([record(0, 0.5), record(2, 0.9)], [record(0, 0.5)])
    assert (result.kept, result.mean_iou, result.max_score_change) == (0.5, 1, 0)
    result = deteval.diff([record(0)], [record(1), record(0, 0.15)])
    assert (result.kept, result.added, result.max_score_change) == (1, 0, 0)
    result = deteval.diff([record(0), record(2, 0.2)], [record(2, 0.2)])
    assert result.kept == 0


@pytest.mark.parametrize("seed", range(10))
def test_pairs_equal_scipys_assignment(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 200, (80, 2))
    boxes = np.hstack([corners, corners + rng.uniform(40, 80, (80, 2))])
    scores = rng.uniform(0.4, 0.9, 80)
    rows = rng.permutation(80)[:70]
    moved, rescored = (
        boxes[rows] + rng.normal(0, 0.3, (70, 4)),
        scores[rows] + rng.normal(0, 0.02, 70),
    )
    low, high = (
        np.maximum(boxes[:, None], moved)[..., :2],
        np.minimum(boxes[:, None], moved)[..., 2:],
    )
    shared = (high - low).clip(0).prod(axis=2)
    areas = [(side[:, 2:] - side[:, :2]).prod(axis=1) for side in (boxes, moved)]
    iou = shared / (areas[0][:, None] + areas[1] - shared)
    in_a, in_b = linear_sum_assignment(iou, maximize=True)
    result = deteval.diff(
        Detections.from_arrays([1] * 80, [1] * 80, boxes, scores),
        Detections.from_arrays([1] * 70, [1] * 70, moved, rescored),
    )
    assert (result.kept, result.added) == (70 / 80, 0)
    assert result.mean_iou == pytest.approx(iou[in_a, in_b].mean())
    assert result.max_score_change == pytest.approx(np.abs(rescored[in_b] - scores[in_a]).max())


def assert_same(result):
    assert (result.kept, result.added, result.mean_iou, result.worst_images) == (1, 0, 1, ())
    assert not result.max_score_change > 0


def test_copies_empty_boxes_and_crowded_images_are_kept():
    rows = [record(0, score) for score in (0.3, 0.9, 0.6)] + [record(50, size=(0, 10))]
    rows += [record(20 * at, image=2) for at in range(300)]
    assert_same(deteval.diff(rows, rows[::-1]))
    assert_same(deteval.diff([record(0, 0.01)], [record(0, 0.01)]))


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "boundary", "keypoints"])
@pytest.mark.parametrize("side", [0, 1], ids=["labels", "detections"])
def test_identical_files_in_each_geometry(iou_type, side, tmp_path):
    add_shapes = with_keypoints if iou_type == "keypoints" else with_masks
    path = write_scene(tmp_path, *add_shapes(random_scene(3), 3))[side]
    assert_same(deteval.diff(path, path, iou_type))


@pytest.mark.parametrize(
    ("iou_type", "key", "shape"),
    [
        ("obb", "polygons", lambda x: [[x, 0, x + 10, 0, x + 10, 10, x, 10]]),
        ("box3d", "boxes3d", lambda x: [[x, 0, 0, 10, 4, 2, 0]]),
        ("segm", "masks", lambda x: [np.roll(np.arange(30) < 10, x) & np.ones((5, 1), bool)]),
        (None, "masks", lambda x: [np.roll(np.arange(30) < 10, x) & np.ones((5, 1), bool)]),
    ],
)
def test_a_shape_moved_by_a_fifth_overlaps_by_two_thirds(iou_type, key, shape):
    a, b = (Detections.from_arrays([1], [1], None, [0.9], **{key: shape(x)}) for x in (0, 2))
    result = deteval.diff(a, b, iou_type)
    assert (result.mean_iou, result.iou_type) == (pytest.approx(2 / 3), iou_type or "segm")


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_may_be_either_side(name, tmp_path):
    path, _ = write_sample(tmp_path, name, SAMPLES[name][2])
    sizes = dict.fromkeys(("a", 1), (100, 100))
    options = {"gt_format": name, "dt_format": name, "image_sizes": sizes}
    if name in ("text", "kaggle"):  # their four numbers may be corners too
        with pytest.raises(InputError, match='gt_box_format="xywh"'):
            deteval.diff(path, path, **options)
        options |= {"gt_box_format": "xywh", "dt_box_format": "xywh"}
    assert_same(deteval.diff(path, path, **options))


def test_two_labellings_in_two_formats(fixtures):
    voc, cvat = (fixtures / "formats" / name for name in ("voc", "cvat.xml"))
    for a, b in ((voc, cvat), (cvat, voc)):
        result = deteval.diff(a, b)
        assert (result.kept, result.added, result.score, result.warnings) == (1, 0, None, ())
        assert math.isnan(result.max_score_change)


def test_images_are_joined_across_formats_either_way(tmp_path):
    records, files = scene(), {}
    table = "file_name,class,x,y,width,height,score\n"
    for one in records:
        (x, y, w, h), name, label = one["bbox"], f"pic_{one['image_id']}", one["category_id"]
        line = [label, *(np.array([x + w / 2, y + h / 2, w, h]) / SIDE), one["score"]]
        key = f"yolo/{name}.txt"
        files[key] = files.get(key, "") + " ".join(map(str, line)) + "\n"
        table += f"val/{name}.jpg,{label},{x},{y},{w},{h},{one['score']}\n"
    write_files(tmp_path, files | {"table.csv": table})
    sides = tmp_path / "yolo", tmp_path / "table.csv"
    sizes = {f"pic_{image}": (SIDE, SIDE) for image in range(1, 31)}
    for (a, b), flag in ((sides, "dt_box_format"), (sides[::-1], "gt_box_format")):
        assert_same(deteval.diff(a, b, image_sizes=sizes, **{flag: "xywh"}))
        assert_same(deteval.diff(a, b, image_sizes=sizes))
    with pytest.raises(InputError, match="image_sizes"):
        deteval.diff(*sides)


def test_images_and_classes_of_one_side_count(demo):
    truth = json.loads(demo[0].read_text())
    extra = [record(0, image=9999, label=77)]
    labels = [one | {"score": 0.9} for one in truth["annotations"]]
    result = deteval.diff(truth, labels + extra)
    assert (result.kept, result.counts["n_added"]) == (1, 1)
    assert deteval.diff(labels + extra, truth).counts["n_lost"] == 1
    few = [one for one in scene() if one["image_id"] < 5]
    assert deteval.diff(few, scene()).kept == 1
    assert deteval.diff(scene(), few).kept == len(few) / len(scene())
    assert_same(deteval.diff(scene(), few, image_list=[1, 2, 3, 4]))


def test_other_images_are_refused():
    other = [one | {"image_id": one["image_id"] + 1000} for one in scene()]
    with pytest.raises(InputError, match="0 images in common"):
        deteval.diff(scene(), other)
    with pytest.warns(deteval.InputWarning):
        assert deteval.diff(scene(), other, accept="few-shared-images").kept == 0


def test_a_split_is_chosen_from_the_labels_on_either_side(tmp_path):
    header, box = "image,class,xmin,ymin,xmax,ymax", "cat,0,0,9,9"
    files = {
        "labels.csv": f"{header},split\na,{box},val\nb,{box},train\n",
        "model.csv": f"{header},score\na,{box},0.9\n",
    }
    write_files(tmp_path, files)
    sides = [tmp_path / name for name in files]
    assert_same(deteval.diff(*sides, split="val"))
    assert_same(deteval.diff(*sides[::-1], split="val"))


@pytest.mark.parametrize("prefix", ["gt", "dt"])
@pytest.mark.parametrize(
    ("flag", "value", "change"),
    [
        ("box-format", "xyxy", lambda x, y, w, h: [x, y, x + w, y + h]),
        ("box-format", "cxcywh", lambda x, y, w, h: [x + w / 2, y + h / 2, w, h]),
        ("coordinates", "normalised", lambda *box: [number / SIDE for number in box]),
    ],
)
def test_a_misread_side_is_refused_with_its_flag(prefix, flag, value, change, cli, tmp_path):
    paths = saved(tmp_path, right=scene(), wrong=with_boxes(scene(), change))
    paths = paths if prefix == "dt" else paths[::-1]
    run = cli("diff", *paths)
    assert run.status == 2
    assert f"--{prefix}-{flag} {value}" in run.err
    sizes = tmp_path / "sizes.csv"
    sizes.write_text("image,width,height\n" + "".join(f"{n},{SIDE},{SIDE}\n" for n in range(1, 31)))
    run = cli("diff", *paths, f"--{prefix}-{flag}", value, "--image-sizes", sizes, "--json", "-")
    assert (run.json["kept"], run.json["mean_iou"]) == (1, 1)


def test_a_models_output_as_a_data_set_keeps_its_scores(demo, tmp_path):
    truth, records = (json.loads(path.read_text()) for path in demo)
    rows = [one | {"id": at + 1} for at, one in enumerate(records)]
    (path,) = saved(tmp_path, a=truth | {"annotations": rows})
    result = deteval.diff(path, demo[1], strict=True)
    assert (result.kept, result.max_score_change) == (1, 0)
    assert result.counts["n_a"] == sum(one["score"] >= 0.25 for one in records)


def test_records_without_scores_may_be_either_side():
    bare = [{key: value for key, value in one.items() if key != "score"} for one in scene()]
    assert_same(deteval.diff(scene(), bare))
    assert_same(deteval.diff(bare, scene()))


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
def test_invalid_rows_are_treated_alike_on_both_sides():
    broken = [*scene(), record(0, math.nan)]
    for sides, name in (((broken, scene()), "A"), ((scene(), broken), "B")):
        with pytest.raises(InputError, match=f"{name}, record {len(broken)}.*score"):
            deteval.diff(*sides)
    for rows in (broken, scene() * 2, [*scene(), record(0, size=(-1, 5))]):
        assert_same(deteval.diff(rows, rows, drop_invalid=True))


def test_a_higher_threshold_of_export_is_noted():
    notes = deteval.diff(scene(), [one for one in scene() if one["score"] >= 0.6]).notes
    assert any("B has no score below 0.6" in note for note in notes)


def test_the_gate_and_the_guard(cli, tmp_path):
    rows = [record(20 * at) for at in range(4)]
    a, b, empty = saved(tmp_path, a=rows, b=rows[:3], empty=[])
    assert cli("diff", a, b).status == cli("diff", a, b, "--min-kept", 0.75).status == 0
    run = cli("diff", a, b, "--min-kept", 0.76, "--json", "-")
    assert (run.status, run.json["gate"], run.json["kept"]) == (1, "fail", 0.75)
    assert cli("diff", a, empty, "--json", "-").json["kept"] == 0
    run = cli("diff", empty, b, "--min-kept", 0, "--json", "-")
    assert (run.status, run.json["kept"], run.json["added"]) == (1, None, 1)
    for flags in (["--min-kept", 98], ["--iou", 0], ["--json", a], ["--rule", "max_dets=1"]):
        assert cli("diff", a, b, *flags).status == 2
    assert json.loads(a.read_text()) == rows
