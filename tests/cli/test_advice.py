"""Advice must help: the flags of a message, pasted as they stand, give the right score."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.advice import pasted_flags
from support.mistakes import generated, write_files
from support.reference import run_pycocotools

import deteval
from deteval._utils.codes import CODES
from deteval.cli.commands import _parse

CASES = {}
# Advice that no score of a command can judge, with the reason.
WITHOUT_SCORE = {
    "few-resamples": "It changes the precision of an interval.",
    "few-images-to-resample": "Its message has no flag; it is built beside few-resamples.",
    "size-mismatch": "Its message has no flag; it is built beside resized-boxes.",
    "extra-images": "Its message has no option; it is built beside missing-images.",
    "missing-images": "It is a keyword of Evaluator.compute.",
    "not-distributed": "It needs a cluster.",
    "not-converted": "It is about a conversion.",
    "output-exists": "It is about an output.",
    "input-shape": "It is about a model's cost.",
    "file": "Its message has no flag; it is built beside those on odd files.",
    "unknown-split": "It repeats the user's own flag.",
    "one-rank": "It is a keyword of Evaluator.compute.",
    "ambiguous-model": "It offers two formats, of which only the user knows the right one.",
    "ambiguous-join": "It offers two joins, of which only the user knows the right one.",
    "not-for-benchmark": "It offers another class or another protocol, and so another question.",
    "missing-results": "Its flag is of `track`, whose tests follow it.",
    "few-images": "Its flag is of `track`, whose tests follow it.",
    "unknown-group": "It changes what is resampled, and no score.",
    "missing-field": "It is about arrays in memory.",
}


def case(code):
    """Register a function that spoils a scene, and returns a command and its right score."""

    def register(function):
        CASES[function.__name__] = code, function
        return function

    return register


class Scene:
    """A sound pair of COCO files, and pycocotools' score for it."""

    def __init__(self, files, folder):
        paths = write_files(generated(0, True, images=30, classes=4), folder)
        self.files, (self.truth, self.rows) = files, (json.loads(p.read_text()) for p in paths)
        for number, one in enumerate(self.truth["annotations"], 1):
            one |= {"id": number, "iscrowd": 0, "area": one["bbox"][2] * one["bbox"][3]}
        for one, name in zip(self.truth["categories"], ["cat", "dog", "sofa", "tv"], strict=True):
            one["name"] = name
        self.truth["info"] = {}

    def score(self, iou_type="bbox"):
        return run_pycocotools(self.truth, self.rows, iou_type).stats[0]

    def command(self, change=lambda row: {}, extra=()):
        rows = [row | change(row) for row in self.rows] + list(extra)
        self.files({"gt.json": self.truth, "dt.json": rows})
        return ["eval", "gt.json", "dt.json"]

    def spoilt(self, change):
        return self.command(change), self.score()

    def name_of(self, row):
        return self.truth["categories"][row["category_id"] - 1]["name"]

    def table(self, name_of, boxes=lambda row: row["bbox"]):
        """Write the detections as CSV, without classes if `name_of` is None."""
        lines = [f"image_id,{'class,' if name_of else ''}left,top,width,height,score"]
        for row in self.rows:
            names = [name_of(row)] if name_of else []
            lines.append(",".join(map(str, [row["image_id"], *names, *boxes(row), row["score"]])))
        self.files({"gt.json": self.truth, "dt.csv": "\n".join(lines)})
        return ["eval", "gt.json", "dt.csv"]

    def with_poses(self):
        for one in self.truth["annotations"] + self.rows:
            x, y, width, height = one["bbox"]
            points = [[x + width * n / 17, y + height * n / 17, 2] for n in range(17)]
            one |= {"keypoints": np.ravel(points).tolist(), "num_keypoints": 17}
        for one in self.truth["annotations"]:
            one["area"] *= 0.53  # the share of its box that stands for a pose's area
        return self.score("keypoints")


def scaled(*factors):
    return lambda row: {"bbox": (np.array(row["bbox"]) * np.tile(factors, 2)).tolist()}


@case("box-format")
def centres(scene):
    def centred(x, y, width, height):
        return [x + width / 2, y + height / 2, width, height]

    return scene.spoilt(lambda row: {"bbox": centred(*row["bbox"])})


@case("normalised-boxes")
def fractions(scene):
    return scene.spoilt(scaled(1 / 640, 1 / 480))


@case("resized-boxes")
def resized(scene):
    return scene.spoilt(scaled(416 / 640, 416 / 480))


@case("image-offset")
def images_out_of_step(scene):
    scene.rows = [row for row in scene.rows if row["image_id"] < 29]
    return scene.spoilt(lambda row: {"image_id": row["image_id"] + 1})


@case("unknown-image")
def images_from_one(scene):
    return scene.spoilt(lambda row: {"image_id": row["image_id"] + 1})


@case("class-offset")
def classes_from_zero(scene):
    return scene.spoilt(lambda row: {"category_id": row["category_id"] - 1})


@case("class-mapping")
def classes_in_another_order(scene):
    return scene.spoilt(lambda row: {"category_id": [3, 4, 2, 1][row["category_id"] - 1]})


@case("class-mapping")
def classes_in_another_order_after_a_stated_offset(scene):
    words = scene.command(lambda row: {"category_id": [2, 3, 1, 0][row["category_id"] - 1]})
    return [*words, "--dt-class-offset", "-1"], scene.score()


@case("class-mapping")
def classes_named_otherwise(scene):
    other = {"sofa": "couch", "tv": "tv monitor"}
    return scene.table(lambda row: other.get(name := scene.name_of(row), name)), scene.score()


@case("class-mapping")
def no_name_is_shared(scene):
    return scene.table(lambda row: f"a {scene.name_of(row)}"), scene.score()


@case("class-names-differ")
def names_of_other_ids(scene):
    scene.rows = [row for row in scene.rows if row["category_id"] == 2][:2]  # too few to fit
    return scene.spoilt(lambda row: {"category_id": 3, "category_name": "dog"})


@case("missing-column")
def no_classes(scene):
    words = scene.table(None)
    for one in scene.truth["annotations"] + scene.rows:
        one["category_id"] = 1
    return words, scene.score()


@case("mixed-coordinates")
def a_stray_normalised_row(scene):
    scene.truth["images"].append({"id": 30, "width": 640, "height": 480})
    score = scene.score()
    scene.rows.append({"image_id": 30, "category_id": 1, "bbox": [0.1, 0.2, 0.3, 0.4], "score": 1})
    return scene.table(scene.name_of), score


@case("non-finite")
def a_box_of_nan(scene):
    return scene.command(extra=[scene.rows[0] | {"bbox": [np.nan] * 4}]), scene.score()


@case("duplicate-detection")
def repeated_images(scene):
    return scene.command(extra=[row for row in scene.rows if row["image_id"] < 9]), scene.score()


@case("cap-limits-recall")
def more_objects_than_detections_are_scored(scene):
    boxes = [[n % 15 * 40, n // 15 * 40, 30, 30] for n in range(150)]
    rows = [{"image_id": 0, "category_id": 1, "bbox": box} for box in boxes]
    scene.truth["annotations"] = rows
    scene.rows = [row | {"score": 1 - n / 151} for n, row in enumerate(rows)]
    return scene.command(), 1


@case("ignore-flag")
def an_ignored_object(scene):
    score = scene.score()
    missed = {"image_id": 0, "category_id": 1, "bbox": [0, 0, 2, 2], "id": 9999, "ignore": 1}
    scene.truth["annotations"].append(missed)
    return scene.command(), score


@case("crowd-flag")
def a_crowd(scene):
    scene.truth["annotations"][0]["iscrowd"] = 1
    return [*scene.command(), "--protocol", "ultralytics"], scene.score()


@case("no-negative-labels")
def open_images_without_its_labels(scene):
    return [*scene.command(), "--protocol", "openimages"], scene.score()


@case("missing-shape")
def masks_asked_of_boxes(scene):
    return [*scene.command(), "--iou-type", "segm"], scene.score()


@case("box-from-shape")
def poses_without_boxes(scene):
    score = scene.with_poses()
    for one in scene.truth["annotations"] + scene.rows:
        del one["bbox"]
    return [*scene.command(), "--iou-type", "bbox"], score


def poses_with_area(scene, change):
    scene.with_poses()
    score = scene.score("keypoints")
    for one in scene.truth["annotations"]:
        change(one)
    return [*scene.command(), "--iou-type", "keypoints", "--protocol", "coco"], score


@case("area-from-box")
def poses_without_areas(scene):
    return poses_with_area(scene, lambda one: one["id"] % 2 or one.pop("area"))


@case("placeholder-area")
def poses_with_an_area_of_one(scene):
    return poses_with_area(scene, lambda one: one.update(area=1))


def yolo_set(scene, labels, detections, splits="val: val/images\ntest: test/images"):
    """Write a data set with one object in each image, and exact detections for some images."""
    files = {"data.yaml": f"{splits}\nnames: [cat]"}
    for name in labels:
        files[name.format("images") + ".png"] = 100, 100
        files[name.format("labels") + ".txt"] = "0 0.5 0.5 0.2 0.2"
    row = {"category_id": 0, "bbox": [40, 40, 20, 20], "score": 0.1}
    scene.files(files | {"dt.json": [row | {"image_id": name} for name in detections]})
    return ["eval", "data.yaml", "dt.json"], 1


@case("no-shared-images")
def another_split(scene):
    return yolo_set(scene, ["val/{}/a", "test/{}/b", "test/{}/c"], "bc")


@case("few-shared-images")
def another_split_with_a_name_in_common(scene):
    labels = [*(f"val/{{}}/{name}" for name in "abc"), *(f"test/{{}}/{name}" for name in "cde")]
    return yolo_set(scene, labels, "cde")


@case("no-label-files")
def only_another_split_is_there(scene):
    return yolo_set(scene, ["test/{}/b", "test/{}/c"], "bc")


@case("unread-files")
def labels_in_a_file_that_is_not_read(scene):
    labels, detections = "cat 10 10 50 50", "cat 0.1 10 10 50 50"
    files = {f"gt/{name}": labels for name in ("a.txt", "b.txt", "c.txt~")}
    scene.files(files | {f"dt/{name}.txt": detections for name in "abc"})
    return ["eval", "gt", "dt", "--gt-box-format", "xyxy", "--dt-box-format", "xyxy"], 1


def label_maps(truth_of, predictions_of, n_labels):
    """Write maps of random blocks, with other labels on each side, that agree where they count."""
    for folder, labels in (("gt", truth_of), ("dt", predictions_of)):
        Path(folder).mkdir()
        blocks = np.random.default_rng(0).integers(n_labels, size=(12, 8, 8))
        for number, image in enumerate(np.array(labels, np.uint8)[blocks]):
            Image.fromarray(image.repeat(4, 0).repeat(4, 1)).save(f"{folder}/{number}.png")
    return ["semantic", "gt", "dt"], 1


@case("label-offset")
def zero_is_no_class(scene):
    return label_maps([0, 1, 2, 3, 4], [0, 0, 1, 2, 3], 5)


@case("class-mapping")
def label_maps_in_another_numbering(scene):
    return label_maps([0, 1, 2, 3, 4], [3, 0, 4, 2, 1], 5)


@case("binary-masks")
def white_marks_the_pixels_to_leave_out(scene):
    return label_maps([0, 255], [0, 7], 2)


@case("oriented-as-masks")
def oriented_boxes_of_ultralytics(scene):
    def corners(left, top, width, height):
        return [left, top, left + width, top, left + width, top + height, left, top + height]

    expected = scene.score()  # the polygons are their upright boxes
    for one in scene.truth["annotations"]:
        one["segmentation"] = [corners(*one["bbox"])]
    for row in scene.rows:
        x, y, width, height = box = row.pop("bbox")
        row |= {"rbox": [x + width / 2, y + height / 2, width, height, 0], "poly": corners(*box)}
    return scene.command(), expected


@case("positive-class")
def either_class_may_be_positive(scene):
    scene.files({"scores.csv": "label,score\ncat,0.9\ncat,0.8\ndog,0.2\ndog,0.1"})
    return ["classify", "scores.csv"], 1


@pytest.mark.parametrize("name", CASES)
def test_the_pasted_flags_give_the_right_score(cli, files, tmp_path, name):
    words, expected = CASES[name][1](Scene(files, tmp_path))
    message = cli(*words).err
    run = cli(*words, *pasted_flags(message), "--json", "-")
    assert run.status == 0, (message, run.err)
    metric = {"eval": "mmAP", "semantic": "mIoU", "classify": "accuracy"}[words[0]]
    assert (run.json.get("metrics", {}) | run.json)[metric] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_each_case_provokes_its_code(files, tmp_path, name):
    code, spoil = CASES[name]
    arguments = _parse([*spoil(Scene(files, tmp_path))[0], "--strict"], False)
    with pytest.raises(deteval.InputError) as refusal:
        arguments.run(arguments)
    assert refusal.value.code == code


def gives_a_value(node):
    name = getattr(node.func, "id", None) if isinstance(node, ast.Call) else None
    return (name == "suggest" and bool(node.keywords)) or (name == "Hint" and len(node.args) > 1)


def test_every_code_with_such_advice_has_a_case():
    """A code counts if a function names it, and recommends an option with a value."""
    codes = set()
    for path in Path(deteval.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text("utf-8"))):
            nodes = list(ast.walk(function)) if isinstance(function, ast.FunctionDef) else []
            if any(map(gives_a_value, nodes)):
                codes |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    covered = {code for code, _ in CASES.values()}
    assert sorted(codes & CODES.keys() - covered - WITHOUT_SCORE.keys()) == []
    assert covered.isdisjoint(WITHOUT_SCORE)


def test_no_command_prints_the_help(cli):
    assert (run := cli()).status == 0
    assert run.out == cli("--help").out != ""


@pytest.mark.parametrize(("word", "nearest"), [("evaluate", "eval"), ("Comapre", "compare")])
def test_a_mistyped_command_gets_the_nearest(cli, word, nearest):
    assert f"The nearest is {nearest}." in cli(word, "gt.json").err
