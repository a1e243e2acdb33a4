"""Work that would grow quadratically if it were done in the plain way.

Each function prepares its input in a folder, and returns the call to measure.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import deteval


def dense_tuning(folder: Path, objects: int) -> Callable[[], object]:
    """Tune on four images, each with this many objects that do not overlap."""
    place, image = np.tile(np.arange(objects), 4), np.repeat(np.arange(4), objects)
    corner, rng = np.c_[place % 100, place // 100] * 50.0, np.random.default_rng(0)
    boxes, label = np.c_[corner, corner + 40], np.zeros_like(image)
    truth = deteval.GroundTruth.from_arrays(image, label, boxes)
    moved, score = boxes + rng.normal(0, 2, boxes.shape), rng.random(len(boxes))
    detections = deteval.Detections.from_arrays(image, label, moved, score)
    result = deteval.evaluate(truth, detections, max_dets=objects)
    return partial(deteval.tune, result, suppress="none")


def regions_and_free_labels(folder: Path, frames: int) -> Callable[[], object]:
    """Score answers with a new label on each frame, against labels with ignore regions."""
    car = "Car 0.00 0 -1.3 25 25 75 80 1.5 1.6 3.9 2.1 1.5 21.4 -1.2\n"
    region = "DontCare -1 -1 -10 100 100 150 150 -1 -1 -1 -1000 -1000 -1000 -10\n"
    answers = {}
    for frame in range(frames):
        (folder / f"{frame:06}.txt").write_text(car + region)
        boxes = {"Car": [25, 25, 80, 75], f"sign {frame}": [110, 110, 120, 120]}
        answers[f"{frame:06}"] = json.dumps([{"box_2d": b, "label": k} for k, b in boxes.items()])
    sizes = dict.fromkeys(answers, (1000, 1000))
    return partial(deteval.evaluate, folder, answers, dt_format="gemini", image_sizes=sizes)


def numbered_classes(folder: Path, classes: int) -> Callable[[], object]:
    """Apply settings to detections of this many classes without names."""
    sample = Path(__file__).parents[1] / "fixtures" / "stored" / "settings-2.json"
    listed = [{"id": n, "name": str(n), "cut": 0.5, "calibration": None} for n in range(classes)]
    ids, boxes = np.arange(classes), np.tile([0, 0, 9, 9], (classes, 1))
    detections = deteval.Detections.from_arrays(ids, ids, boxes, np.full(classes, 0.9))
    return partial(deteval.apply, json.loads(sample.read_text()) | {"classes": listed}, detections)


def loose_points(folder: Path, objects: int) -> Callable[[], object]:
    """Read a LabelMe image with this many boxes, and an ungrouped keypoint in each."""
    shapes = []
    for x, y in (np.c_[np.arange(objects) % 100, np.arange(objects) // 100] * 50).tolist():
        box = {"label": "ant", "shape_type": "rectangle", "points": [[x, y], [x + 40, y + 40]]}
        shapes += [box, {"label": "head", "shape_type": "point", "points": [[x + 9, y + 9]]}]
    image = {"imagePath": "a.jpg", "imageWidth": 5000, "imageHeight": objects, "shapes": shapes}
    (folder / "a.json").write_text(json.dumps(image))
    return partial(deteval.read, folder / "a.json", iou_type="keypoints")


# Each case, with its usual size.
CASES = {
    "dense-tuning": (dense_tuning, 2_000),
    "regions-and-free-labels": (regions_and_free_labels, 2_000),
    "numbered-classes": (numbered_classes, 8_000),
    "loose-points": (loose_points, 2_000),
}
