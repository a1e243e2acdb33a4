"""What models predict before they have learnt anything, on a `Set` of support.mistakes."""

from dataclasses import replace

import numpy as np

QUERIES = 20


def predicting(boxes, labels=None, scores=None):
    """A model with as many queries on each image. What is not given is random."""

    def model(given, rng):
        count = QUERIES * len(given.sizes)
        return replace(
            given,
            dt_image=np.arange(len(given.sizes)).repeat(QUERIES),
            dt_boxes=np.resize(np.asarray(boxes(rng, count), float), (count, 4)),
            dt_label=np.resize(labels or rng.choice(given.classes, count), count),
            score=np.resize(scores or rng.random(count), count),
        )

    return model


def anywhere(rng, count):
    return rng.uniform([0, 0, 5, 5], [500, 400, 200, 200], (count, 4))


UNTRAINED = {
    "detects nothing": lambda given, _: given.keep(given.score > 1),
    "random boxes": predicting(anywhere),
    "one class and one score": predicting(anywhere, [1], [0.5]),
    "a class without objects": predicting(anywhere, [77]),
    "collapsed queries": predicting(lambda *_: [160, 120, 320, 240], [1], [0.25]),
    "the same boxes everywhere": predicting(lambda rng, _: anywhere(rng, QUERIES)),
    "near the centre": predicting(lambda rng, n: rng.normal([160, 120, 320, 240], 3, (n, 4))),
    "clipped to the corner": predicting(lambda *_: [0, 0, 0, 0]),
    "huge boxes": predicting(lambda rng, n: anywhere(rng, n) * 1e6),
    "tiny boxes": predicting(lambda rng, n: anywhere(rng, n) * [1, 1, 1e-3, 1e-3]),
    "one stretch of images": lambda given, _: given.keep(given.dt_image < len(given.sizes) / 3),
    "always one class": lambda given, _: replace(given, dt_label=given.dt_label * 0 + 1),
    "boxes too large": lambda given, _: replace(given, dt_boxes=given.dt_boxes * [1, 1, 1.6, 1.6]),
}


def samples_by_image(given):
    """One prediction and one target for each image, with boxes as xywh."""
    samples = []
    for key in range(len(given.sizes)):
        rows, objects = given.dt_image == key, given.image == key
        prediction = {"boxes": given.dt_boxes[rows], "labels": given.dt_label[rows]}
        target = {"boxes": given.boxes[objects], "labels": given.label[objects], "image_id": key}
        samples.append((prediction | {"scores": given.score[rows]}, target))
    return samples


def coco_scene_of(given):
    """The same rows for pycocotools."""

    def records(*columns):
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [{"image_id": key, "category_id": label, "bbox": box} for key, label, box in rows]

    objects = records(given.image, given.label, given.boxes)
    for number, one in enumerate(objects, 1):
        one |= {"id": number, "area": one["bbox"][2] * one["bbox"][3], "iscrowd": 0}
    detections = records(given.dt_image, given.dt_label, given.dt_boxes)
    truth = {
        "info": {},
        "images": [{"id": key} for key in range(len(given.sizes))],
        "categories": [{"id": int(key)} for key in given.classes],
        "annotations": objects,
    }
    return truth, [one | {"score": s} for one, s in zip(detections, given.score, strict=True)]
