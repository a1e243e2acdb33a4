"""A folder with every file that the examples of --help name, and awkwardly long names inside."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np

from deteval._analysis.audit.review_table import box_keys, image_key
from deteval.cli import main
from support.inputs import write_files

FIXTURES = Path(__file__).parents[2] / "fixtures"
LONG = "a_name_that_is_far_too_long_for_any_column_" * 3
COPIES = {
    "demo/dt.json": "dt.json old.json a.json raw.json model.json runs/a.json",
    "demo/dt_b.json": f"new.json b.json int8.json runs/b.json runs/{LONG}.json",
    "classification/screening_a.csv": "a.csv",
    "classification/screening_b.csv": f"b.csv {LONG}.csv",
    "cost/tiny.onnx": "model.onnx",
    "formats/cvat.xml": "first_labels.xml",
    "formats/voc": "Annotations",
    "segmentation/gt": "panoptic_gt",
    "segmentation/dt": "panoptic_dt",
    "segmentation/dt.json": "panoptic_dt.json",
    "segmentation/gt_labels": "masks",
    "segmentation/dt_labels": "predictions",
    "tracking/gt": "MOT17/train",
    "tracking/dt": "results old_tracks new_tracks",
    "tracking/gt/crossing/gt/gt.txt": "gt.txt",
    "tracking/dt/crossing.txt": "tracker.txt",
}
STEPS = [
    "convert gt.json yolo/labels --to yolo",
    "convert dt.json labels --to yolo --gt gt.json",
    "convert dt.json raw --to yolo --gt gt.json",
    "convert Annotations second_labels.json --to coco",
    "eval gt.json dt.json --save run.deteval",
    "eval gt.json old.json --save old.deteval",
    "eval gt.json new.json --save new.deteval",
    "tune gt.json raw.json -o settings.json",
]
MODEL = """
def build():
    one = {"boxes": [[0, 0, 4, 3]], "scores": [0.5], "labels": ["person"]}
    return lambda pictures: [one] * len(pictures)
"""


def with_long_names(fixture, *names):
    text = (FIXTURES / fixture).read_text("utf-8")
    for name in names:
        text = text.replace(name, f"{name}_{LONG}")
    return text


def write_workspace(folder):
    for source, targets in COPIES.items():
        for target in targets.split():
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (FIXTURES / source).is_dir() else shutil.copy
            copy(FIXTURES / source, folder / target)
    text = with_long_names("demo/gt.json", "car", "street", "night").replace("dog", "犬" * 60)
    truth = json.loads(text.replace('"light":', '"weather":'))
    names = [image["file_name"] for image in truth["images"]]
    classes = [category["name"] for category in truth["categories"]]
    rng = np.random.default_rng(0)
    np.savez(folder / "logits.npz", labels=np.arange(90) % 9, scores=rng.normal(size=(90, 9)))
    first = truth["annotations"][0]
    label = f"{image_key(first['image_id'])}:{box_keys(np.array([first['bbox']], float))[0]}"
    verdict = f"wrong label,label:{label}:{quote(classes[first['category_id'] - 1])}:label"
    files = {
        "gt.json": truth,
        "cameras.csv": "image,camera\n" + "".join(f"{n},{n[-5]}{LONG}\n" for n in names),
        "data.yaml": {"train": "val2017", "val": "yolo/images", "names": classes},
        "models.csv": with_long_names("cost/models.csv", "wren"),
        "my_model.py": MODEL,
        "names.txt": f"sky\ncar\n{LONG}\n",
        "panoptic_gt.json": with_long_names("segmentation/gt.json", "road"),
        "predictions.csv": with_long_names("classification/animals.csv", "fox", "owl"),
        "review.csv": f"verdict,key,data_set\n{verdict},pixels:{label}",
        "tracks_gt.csv": with_long_names("clips/gt.csv", "clip1", "person"),
        "tracks_dt.csv": with_long_names("clips/new.csv", "clip1", "person"),
    }
    write_files(folder, files | {f"val2017/{name}": (640, 480) for name in names})
    shutil.copytree(folder / "val2017", folder / "yolo" / "images")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        for command in STEPS:
            assert main(command.split()) == 0
