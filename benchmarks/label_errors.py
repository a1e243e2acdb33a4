#!/usr/bin/env python3
"""Plant label errors in real sets, and see how many `audit` and cleanlab put in their top tenth.

usage: label_errors.py DATA_DIR [--seed 0] [--images 1000]

The labels and detections are real, and the errors are planted: one each in a tenth of the images,
of the five kinds in turn. A small set is damaged several times, to reach `--images` in all. The
sets' own errors count against both tools. Times are of calls in a running program, from arrays to
each image's quality, and include deteval's matching. The last line is JSON.
"""

import argparse
import contextlib
import io
import json
import time
import warnings
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from cleanlab.object_detection.rank import get_label_quality_scores

import deteval

KINDS = ("missing", "wrong_class", "loose_box", "spurious", "duplicate")
SETS = {
    "voc_yolox_2151": ("gt.csv", "dt"),
    "yolo_teeth_51": ("labels", "predictions.json"),
    "coco_medical_waste": ("gt.json", "dt.json"),
    "voc_indoor_85": ("gt", "dt"),
}
Rows = list[tuple[int, int, Any]]  # image, class, and left, top, width, height


def load(folder: Path) -> tuple[deteval.GroundTruth, deteval.Detections]:
    sizes = folder / "image_sizes.csv"
    paths = [folder / name for name in SETS[folder.name]]
    result = deteval.evaluate(*paths, image_sizes=sizes if sizes.exists() else None)
    return result.matches.truth, result.matches.detections


def plant(truth: deteval.GroundTruth, rng: Any, kinds: Any) -> tuple[Rows, dict[int, str]]:
    """The damaged labels, and the kind of error in each damaged image."""
    rows: list[Any] = list(
        zip(truth.image.tolist(), truth.label.tolist(), truth.boxes, strict=True)
    )
    chosen = rng.permutation(np.unique(truth.image))[: round(len(truth.images) / 10)]
    damaged = dict(zip(chosen.tolist(), kinds, strict=False))
    for image, kind in damaged.items():
        own = np.flatnonzero(truth.image == image)
        _, label, box = rows[row := rng.choice(own)]
        size, other = box[2:], rng.choice(truth.label[truth.label != label])
        if kind == "missing":
            rows[row] = None
        elif kind == "wrong_class":
            rows[row] = image, other, box
        elif kind == "loose_box":
            shift = rng.uniform(0.15, 0.3, 2) * rng.choice([-1, 1], 2) * size
            rows[row] = image, label, np.r_[box[:2] + shift, size * rng.uniform(0.8, 1.25, 2)]
        elif kind == "duplicate":
            rows.append((image, label, box + rng.normal(0, 0.015, 4) * np.tile(size, 2)))
        else:  # another object's class and size, anywhere
            model = rng.integers(len(truth))
            size, frame = truth.boxes[model, 2:], np.median(truth.boxes[:, :2], axis=0) * 2
            rows.append((image, truth.label[model], np.r_[rng.uniform(0, frame), size]))
    return list(filter(None, rows)), damaged


def by_deteval(rows: Rows, found: deteval.Detections) -> tuple[float, Any]:
    images, labels, boxes = map(np.array, zip(*rows, strict=True))
    start, every = time.perf_counter(), range(len(found.images))
    truth = deteval.GroundTruth.from_arrays(images, labels, boxes, box_format="xywh", images=every)
    said = deteval.Detections.from_arrays(
        found.image, found.label, found.boxes, found.score, box_format="xywh"
    )
    listed = deteval.audit(deteval.evaluate(truth, said)).images
    seconds = time.perf_counter() - start
    return seconds, [each["quality"] for each in sorted(listed, key=lambda row: row["image_id"])]


def by_cleanlab(rows: Rows, found: deteval.Detections) -> tuple[float, Any]:
    def corners(boxes: Any) -> Any:
        return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]

    images, classes, boxes = map(np.array, zip(*rows, strict=True))
    scored, labels, predictions = np.c_[corners(found.boxes), found.score], [], []
    for image in range(len(found.images)):
        labels.append(
            {"bboxes": corners(boxes[images == image]), "labels": classes[images == image]}
        )
        own, by_class = np.flatnonzero(found.image == image), np.empty(len(found.classes), object)
        for label in range(len(by_class)):
            by_class[label] = scored[own[found.label[own] == label]]
        predictions.append(by_class)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        quality = get_label_quality_scores(labels, predictions, verbose=False)
    return time.perf_counter() - start, quality


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--images", type=int, default=1000)
    args = parser.parse_args()

    warnings.simplefilter("ignore", deteval.InputWarning)
    tools, summary = {"deteval": by_deteval, "cleanlab": by_cleanlab}, {}
    for name in SETS:
        truth, found = load(args.data / name)
        rng, kinds, planted = np.random.default_rng(args.seed), cycle(KINDS), 0
        caught, seconds = {tool: Counter[str]() for tool in tools}, dict.fromkeys(tools, 0.0)
        by_deteval(plant(truth, rng, kinds)[0], found)  # which imports what it needs
        for _ in range(max(args.images // len(truth.images), 1)):
            rows, damaged = plant(truth, rng, kinds)
            planted, ties = planted + len(damaged), rng.random(len(truth.images))
            for tool, rank in tools.items():
                took, quality = rank(rows, found)
                top = np.lexsort([ties, quality])[: len(damaged)].tolist()
                caught[tool].update(damaged[image] for image in top if image in damaged)
                seconds[tool] += took
        for tool in tools:
            by_kind = " ".join(f"{kind} {caught[tool][kind]}" for kind in KINDS)
            print(
                f"{name:19} {tool:9} {caught[tool].total():3} of {planted}",
                f"{seconds[tool]:6.2f} s ",
                by_kind,
            )
        shares = {tool: round(caught[tool].total() / planted, 3) for tool in tools}
        summary[name] = shares | {"speedup": round(seconds["cleanlab"] / seconds["deteval"], 1)}
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
