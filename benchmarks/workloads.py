#!/usr/bin/env python3
"""Write a seeded, synthetic COCO-format workload: OUT/gt.json and OUT/dt.json.

usage: workloads.py NAME OUT [--seed N]        (needs numpy and pycocotools)

The shapes follow real evaluations: a skewed class distribution, polygons and crowd
regions in the ground truth, and a detector that emits hits, near-duplicates, class
confusions and background boxes, with float32 values printed in full.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

WIDTH, HEIGHT = 640, 480


@dataclass(frozen=True)
class Shape:
    images: int
    classes: int
    objects_per_image: float
    detections_per_image: int
    largest_side: float = 400.0
    iou_type: str = "bbox"


SHAPES = {
    "tiny": Shape(200, 20, 7.4, 50),
    "coco": Shape(5_000, 80, 7.4, 100),  # the size of COCO val2017
    "coco10": Shape(50_000, 80, 7.4, 100),
    "longtail": Shape(5_000, 1_203, 12.0, 300),  # LVIS's vocabulary and cap
    "dense": Shape(1_000, 1, 150.0, 300, largest_side=60.0),  # shelves, crowds
    "masks": Shape(2_500, 80, 7.4, 100, iou_type="segm"),
    "keypoints": Shape(5_000, 1, 2.2, 20, iou_type="keypoints"),
}
JOINTS = np.random.default_rng(17).uniform(0.1, 0.9, (17, 2))  # one pose, in box units


def random_boxes(rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
    side = np.exp(rng.uniform(np.log(8), np.log(shape.largest_side), (count, 1)))
    size = np.minimum(side * np.exp(rng.normal(0, 0.3, (count, 2))), (WIDTH - 1, HEIGHT - 1))
    return np.hstack([rng.uniform(0, 1, (count, 2)) * ((WIDTH, HEIGHT) - size), size])


def ellipse(box: np.ndarray, corners: int) -> list[float]:
    angle = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    outline = box[:2] + box[2:] / 2 * (1 + np.c_[np.cos(angle), np.sin(angle)])
    return outline.round(2).ravel().tolist()


def annotation(rng: np.random.Generator, box: np.ndarray, crowd: bool, shape: Shape) -> dict:
    fields = {
        "segmentation": [ellipse(box, int(rng.integers(8, 40)))],
        "area": float(box[2] * box[3] * np.pi / 4),
        "iscrowd": int(crowd),
        "bbox": box.tolist(),
    }
    if shape.iou_type == "keypoints":
        seen = rng.random((17, 1)) < 0.7
        points = np.c_[(box[:2] + JOINTS * box[2:]).round(), np.full(17, 2)] * seen
        fields |= {
            "keypoints": points.astype(int).ravel().tolist(),
            "num_keypoints": int(seen.sum()),
        }
    return fields


def geometry(box: list[float], shape: Shape) -> dict:
    if shape.iou_type == "segm":
        (mask,) = rle.frPyObjects([ellipse(np.array(box), 16)], HEIGHT, WIDTH)
        return {"segmentation": {"size": mask["size"], "counts": mask["counts"].decode()}}
    if shape.iou_type == "keypoints":
        points = np.c_[box[:2] + JOINTS * box[2:], np.ones(17)].astype(np.float32)
        return {"keypoints": points.ravel().tolist()}
    return {"bbox": box}


def detect(rng, boxes, labels, prior, shape):
    """Return boxes, labels and scores of one image's detections, best first."""
    total = shape.detections_per_image
    near = min(int(0.7 * total), 6 * len(boxes))
    source = rng.integers(0, max(len(boxes), 1), near)
    error = np.exp(rng.uniform(np.log(0.015), np.log(0.35), (near, 1)))
    found = boxes[source] + rng.normal(0, 1, (near, 4)) * error * np.tile(boxes[source, 2:], 2)
    found[:, 2:] = np.maximum(found[:, 2:], 1)
    named = rng.choice(shape.classes, total, p=prior)
    named[:near] = np.where(rng.random(near) < 0.75, labels[source], named[:near])
    logit = np.r_[-3.5 - 1.3 * np.log(error[:, 0]), np.full(total - near, -3.0)]
    scores = 1 / (1 + np.exp(-logit - rng.normal(0, 1, total)))
    order = np.argsort(-scores)
    found = np.vstack([found, random_boxes(rng, total - near, shape)])
    return found[order].astype(np.float32), named[order], scores[order].astype(np.float32)


def write(shape: Shape, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    prior = 1 / np.arange(1, shape.classes + 1) ** 1.1
    prior /= prior.sum()
    image_ids = rng.choice(20 * shape.images, shape.images, replace=False) + 1
    annotations = []
    out.mkdir(parents=True, exist_ok=True)
    with open(out / "dt.json", "w") as results:
        for position, image_id in enumerate(image_ids.tolist()):
            count = int(rng.negative_binomial(2, 2 / (2 + shape.objects_per_image)))
            boxes = random_boxes(rng, count, shape).round(2)
            labels = rng.choice(rng.choice(shape.classes, 4, p=prior), count)
            for box, label in zip(boxes, labels.tolist(), strict=True):
                ids = {"image_id": image_id, "category_id": label + 1, "id": len(annotations) + 1}
                annotations.append(annotation(rng, box, rng.random() < 0.012, shape) | ids)
            columns = (column.tolist() for column in detect(rng, boxes, labels, prior, shape))
            rows = [
                {
                    "image_id": image_id,
                    "category_id": label + 1,
                    **geometry(box, shape),
                    "score": score,
                }
                for box, label, score in zip(*columns, strict=True)
            ]
            results.write(("[" if position == 0 else ", ") + json.dumps(rows)[1:-1])
        results.write("]")
    truth = {
        "info": {"description": "synthetic"},
        "images": [
            {"id": i, "file_name": f"{i:012d}.jpg", "width": WIDTH, "height": HEIGHT}
            for i in image_ids.tolist()
        ],
        "annotations": annotations,
        "categories": [{"id": c + 1, "name": f"class{c + 1}"} for c in range(shape.classes)],
    }
    (out / "gt.json").write_text(json.dumps(truth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    write(SHAPES[args.name], args.out, args.seed)
