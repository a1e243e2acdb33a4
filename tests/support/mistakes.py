"""Usual mistakes, planted in real and generated sets, and what a message must say of each."""

import json
import os
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import deteval
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.join import align
from deteval._io.options import ReadOptions
from deteval._utils.codes import CODES, REFUSAL
from support.detectors import SIZE, WEAK, simulate

SEED = int(os.environ.get("DETEVAL_TEST_SEED", "0"))  # set it to try the checks on other scenes
REFUSALS = [name for name, code in CODES.items() if code.effect is REFUSAL]


@dataclass(frozen=True)
class Set:
    """Plain arrays. Images are numbered by their place in `sizes`, and boxes are xywh."""

    sizes: np.ndarray
    classes: list
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    dt_image: np.ndarray
    dt_label: np.ndarray
    dt_boxes: np.ndarray
    score: np.ndarray

    def keep(self, rows):
        names = ("dt_image", "dt_label", "dt_boxes", "score")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def first_images(self, count):
        kept = {
            name: getattr(self, name)[self.image < count] for name in ("image", "label", "boxes")
        }
        return replace(self.keep(self.dt_image < count), sizes=self.sizes[:count], **kept)

    def add(self, **columns):
        return replace(
            self, **{k: np.concatenate([getattr(self, k), v]) for k, v in columns.items()}
        )


def generated(seed, one_size=False, **shape):
    scene = simulate(seed, **shape)
    choices = np.array([[640, 480], [480, 640], [1280, 720], [500, 375], [800, 800], [1024, 683]])
    sizes = choices[np.random.default_rng(seed).integers(1 if one_size else 6, size=scene.n_images)]
    scale = np.tile(sizes / SIZE, 2)
    return Set(
        sizes, scene.class_ids, scene.image, scene.label, scene.boxes * scale[scene.image],
        scene.dt_image, scene.dt_label, scene.dt_boxes * scale[scene.dt_image], scene.score,
    )  # fmt: skip


GENERATED = {
    "10 images": {"images": 10, "objects": 4, "classes": 3},
    "10 images of one size": {"images": 10, "objects": 4, "classes": 3, "one_size": True},
    "300 images": {"images": 300, "classes": 12},
    "one object an image": {"images": 150, "objects": 1, "classes": 4, "one_size": True},
    "crowded": {"images": 20, "objects": 50, "classes": 2, "sides": (20, 60)},
    "dense and small": {"images": 8, "objects": 200, "classes": 12, "sides": (8, 16)},
    "10,000 images": {"images": 10_000, "objects": 3, "classes": 40, "false_alarms": 1},
}
EARLY = {"early": {"recall": 0.5, "jitter": 0.18, "confusion": 0.3, "false_alarms": 20}}
WEAK_MODELS = {name: model for name, model in WEAK.items() if name != "untrained"} | EARLY
BIASED_MODELS = {
    "to the right": {"bias": (0.35, 0, 0, 0)},
    "down and right": {"bias": (0.3, 0.3, 0, 0)},
    "up and left": {"bias": (-0.25, -0.25, 0, 0)},
    "too wide and high": {"bias": (0, 0, 0.6, 0.6)},
    "too narrow": {"bias": (0, 0, -0.55, 0)},
}
REAL = {
    "coco_val2014_100": ("gt.json", "dt_bbox.json", {}),
    "coco_medical_waste": ("gt.json", "dt.json", {}),
    "coco_blood_cells_segm": ("gt.json", "dt.json", {}),
    "voc_100_multiformat": ("gt/voc_xml", "dt/coco.json", {}),
    "yolo_teeth_51": ("data.yaml", "predictions.json", {"image_sizes": "image_sizes.csv"}),
}


def real(data, name):
    gt, dt, files = REAL[name]
    options = {key: data / name / file for key, file in files.items()}
    truth, found, _ = align(
        deteval.read(data / name / gt), deteval.read(data / name / dt), ReadOptions(**options)
    )
    truth = truth.take(~truth.crowd)
    return Set(
        truth.images.sizes, list(range(1, len(truth.classes) + 1)),
        truth.image, truth.label + 1, truth.boxes,
        found.image, found.label + 1, found.boxes, found.score,
    )  # fmt: skip


def moved(scale, offset=lambda size: 0 * size):
    """Detections under a scale and an offset, each a function of the images' sizes."""

    def plant(given):
        size = given.sizes[given.dt_image].astype(float)
        factor, boxes = scale(size) + 0 * size, given.dt_boxes
        corners = (
            boxes[:, :2] * factor + offset(size),
            (boxes[:, :2] + boxes[:, 2:]) * factor + offset(size),
        )
        return replace(
            given, dt_boxes=np.hstack([np.minimum(*corners), abs(corners[1] - corners[0])])
        )

    return plant


def written(side, box_format):
    def plant(given):
        return replace(given, **{side: convert_boxes(getattr(given, side), "xywh", box_format)})

    return plant


def longest(size):
    return size.max(axis=1, keepdims=True)


def permuted(given):
    classes = np.unique(np.r_[given.label, given.dt_label])
    return replace(given, dt_label=classes[::-1][np.searchsorted(classes, given.dt_label)])


def labels_copied(given):
    return given.add(
        dt_image=given.image, dt_label=given.label, dt_boxes=given.boxes,
        score=np.ones(len(given.image)),
    )  # fmt: skip


def padded(label):
    def plant(given):
        image = np.arange(len(given.sizes)).repeat(3)
        return given.add(
            image=image, label=np.full(len(image), label(given)), boxes=np.zeros((len(image), 4))
        )

    return plant


def out_of_step(step):
    return lambda given: replace(given, dt_image=(given.dt_image + step) % len(given.sizes))


# For each mistake: how it is planted, and the words of which a warning must have one.
MISTAKES = {
    "corners": (written("dt_boxes", "xyxy"), "like xyxy"),
    "centres": (written("dt_boxes", "cxcywh"), "like cxcywh"),
    "corners in the labels": (written("boxes", "xyxy"), "like xyxy"),
    "centres in the labels": (written("boxes", "cxcywh"), "like cxcywh"),
    "y before x": (written("dt_boxes", "yxhw"), "y before x"),
    "corners with y before x": (written("dt_boxes", "yxyx"), "y before x"),
    "fractions": (moved(lambda size: 1 / size), "normalised"),
    "percent": (moved(lambda size: 100 / size), "percent"),
    "percent in the labels": (
        lambda s: replace(s, boxes=s.boxes * np.tile(100 / s.sizes[s.image], 2)), "percent"
    ),
    "a grid of 1000": (moved(lambda size: 1000 / size), "1000"),
    "a box's sides swapped": (
        lambda s: replace(s, dt_boxes=s.dt_boxes[:, [0, 1, 3, 2]]), "swapped"
    ),
    "an image's sides swapped": (moved(lambda size: size[:, ::-1] / size), "swapped"),
    "resized": (moved(lambda size: 416 / size), "resized"),
    # Without the images' sizes, this is a letterbox without padding, and has the same remedy.
    "short side resized": (
        moved(lambda size: 600 / size.min(axis=1, keepdims=True)), "resized|letterboxed"
    ),
    "letterboxed": (
        moved(lambda s: 640 / longest(s), lambda s: (640 - s * 640 / longest(s)) / 2), "letterbox"
    ),
    "mirrored": (moved(lambda size: [-1, 1], lambda size: size * [1, 0]), "mirrored"),
    "upside down": (moved(lambda size: [1, -1], lambda size: size * [0, 1]), "mirrored"),
    "images one late": (out_of_step(1), "out of step"),
    "images one early": (out_of_step(-1), "out of step"),
    "classes shifted": (lambda s: replace(s, dt_label=s.dt_label - 1), "too low"),
    "classes permuted": (permuted, "ordered differently|numbered"),
    "scores reversed": (lambda s: replace(s, score=1 - s.score), "reversed"),
    "labels copied": (labels_copied, "labels seem to have been copied"),
    "labels repeated": (
        lambda s: s.add(image=s.image[::3], label=s.label[::3], boxes=s.boxes[::3]), "duplicate"
    ),
    "padding of class -1": (padded(lambda s: -1), "padding"),
    "padding of the first class": (padded(lambda s: s.label.min()), "padding"),
    "a run stopped halfway": (lambda s: s.keep(s.dt_image < len(s.sizes) // 2), "stop"),
    "a run stopped late": (lambda s: s.keep(s.dt_image < len(s.sizes) * 0.7), "stop"),
    "one rank's share": (lambda s: s.keep(s.dt_image % 2 == 0), "rank"),
}  # fmt: skip


def write_files(given, folder):
    def records(image, label, boxes):
        rows = zip(image.tolist(), label.tolist(), boxes.tolist(), strict=True)
        return [{"image_id": a, "category_id": b, "bbox": box} for a, b, box in rows]

    truth = {
        "images": [
            {"id": n, "width": w, "height": h} for n, (w, h) in enumerate(given.sizes.tolist())
        ],
        "annotations": records(given.image, given.label, given.boxes),
        "categories": [{"id": n} for n in given.classes],
    }
    found = records(given.dt_image, given.dt_label, given.dt_boxes)
    found = [row | {"score": score} for row, score in zip(found, given.score.tolist(), strict=True)]
    for name, content in (("gt.json", truth), ("dt.json", found)):
        (folder / name).write_text(json.dumps(content))
    return folder / "gt.json", folder / "dt.json"


class Outcome(NamedTuple):
    """What a run gives by default, and the literal scores if every refusal is accepted."""

    is_withheld: bool  # refused or, in a loop, undefined
    said: str
    mmap: float
    at_half: float


def through_files(given, folder):
    paths = write_files(given, folder)
    with warnings.catch_warnings(action="ignore"):
        try:
            return _outcome(deteval.evaluate(*paths), False)
        except deteval.InputError:
            return _outcome(deteval.evaluate(*paths, accept=REFUSALS), True)


def _outcome(result, is_withheld):
    said = " ".join(finding.message for finding in result.warnings)
    return Outcome(is_withheld, said, result.mmap, result.map_at(0.5))


def through_evaluator(given, folder=None):
    """An Evaluator is not told the images' sizes."""

    def by_image(image, **columns):
        order = np.argsort(image, kind="stable")
        cuts = np.searchsorted(image[order], np.arange(1, len(given.sizes)))
        parts = zip(*(np.split(column[order], cuts) for column in columns.values()), strict=True)
        return [dict(zip(columns, part, strict=True)) for part in parts]

    def compute(accept):
        evaluator = deteval.Evaluator(box_format="xywh", accept=accept)
        evaluator.update(
            by_image(
                given.dt_image, boxes=given.dt_boxes, labels=given.dt_label, scores=given.score
            ),
            by_image(given.image, boxes=given.boxes, labels=given.label),
        )
        with warnings.catch_warnings(action="ignore"):
            return evaluator.compute()

    result = compute(None)
    is_undefined = bool(np.isnan(result.mmap))
    return _outcome(compute(REFUSALS) if is_undefined else result, is_undefined)


def planted(given, route, folder):
    """The clean outcome, and that of each mistake that moves mmAP by a tenth of its value."""
    clean = route(given, folder)
    outcomes = {name: route(plant(given), folder) for name, (plant, _) in MISTAKES.items()}
    matter = (name for name, one in outcomes.items() if abs(one.mmap / clean.mmap - 1) >= 0.1)
    return clean, {name: outcomes[name] for name in matter}
