#!/usr/bin/env python3
"""Time `deteval eval` on the same boxes in each format: whole processes, in a shuffled order.

usage: formats.py FOLDER [--runs 51] [--no-globox]

FOLDER gets 5,000 images with 500,000 predictions as COCO JSON, CSV, Parquet and YOLO text, unless
it has them already. The last line is JSON: `csv` and `parquet` are their median wall times over
that of JSON, `csv_call` and `parquet_call` the same for `evaluate` in a program that is already
running, and `yolo_speedup` is globox's time for the YOLO files over deteval's.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import deteval
from deteval import Detections, GroundTruth, evaluate

IMAGES, OBJECTS, PREDICTIONS, CLASSES, SIDE = 5000, 7, 100, 80, 640
SIDES = {
    "json": ["gt.json", "dt.json"],
    "csv": ["gt.csv", "dt.csv"],
    "parquet": ["gt.parquet", "dt.parquet"],
    "yolo": ["gt", "dt", "--image-sizes", "sizes.csv"],
}
# globox opens each image for its size unless it is given one, so it is: that is its fastest way.
GLOBOX = f"""
import json
from pathlib import Path
from globox import Annotation, AnnotationSet, COCOEvaluator
truth, found = (
    AnnotationSet(
        Annotation.from_yolo_v5(path, image_size=({SIDE}, {SIDE}))
        for path in sorted(Path(folder).glob("*.txt"))
    )
    for folder in ("gt", "dt")
)
print(json.dumps({{"mmAP": COCOEvaluator(ground_truths=truth, predictions=found).ap()}}))
"""


def write_workload(folder: Path) -> None:
    rng = np.random.default_rng(0)
    image = np.repeat(np.arange(1, IMAGES + 1), OBJECTS)
    label = rng.integers(0, CLASSES, len(image))
    size = rng.uniform(8, 200, (len(image), 2))
    boxes = np.hstack([rng.uniform(0, SIDE - size), size])
    truth = GroundTruth.from_arrays(image, label, boxes.round(2), box_format="xywh")
    near = np.repeat(np.arange(IMAGES) * OBJECTS, PREDICTIONS)
    near += rng.integers(0, OBJECTS, len(near))
    score = rng.random(len(near)) ** 4
    noise = (
        rng.normal(0, 1, (len(near), 4)) * np.tile(size[near], 2) * (0.3 - 0.27 * score[:, None])
    )
    labels = np.where(rng.random(len(near)) < 0.5, label[near], rng.integers(0, CLASSES, len(near)))
    found = np.abs(boxes[near] + noise).astype(np.float32)  # as a model gives them
    detections = Detections.from_arrays(
        image[near], labels, found, score.astype(np.float32), box_format="xywh"
    )
    for name, rows in (("gt", truth), ("dt", detections)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for format, extension in (("coco", "json"), ("csv", "csv"), ("parquet", "parquet")):
            deteval.write(rows, folder / f"{name}.{extension}", format)
        centred = np.hstack([rows.boxes[:, :2] + rows.boxes[:, 2:] / 2, rows.boxes[:, 2:]]) / SIDE
        lines = np.column_stack([rows.label, centred, *([rows.score] if name == "dt" else [])])
        for number, own in enumerate(np.split(lines, IMAGES), 1):
            np.savetxt(folder / name / f"{number:06}.txt", own, "%g")
    sizes = "".join(f"{number:06},{SIDE},{SIDE}\n" for number in range(1, IMAGES + 1))
    (folder / "sizes.csv").write_text(f"image,width,height\n{sizes}")


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Wall seconds and mmAP of one run."""
    start = time.perf_counter()
    run = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, json.loads(run.stdout)["mmAP"]


def measure_call(paths: list[str], folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    result = evaluate(folder / paths[0], folder / paths[1])
    return time.perf_counter() - start, result.mmap


def in_rounds(
    jobs: dict[str, Callable[[], tuple[float, float]]], runs: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Median seconds, and mmAP. The order changes, since a run is slowed by the one before it."""
    ap = {name: job()[1] for name, job in jobs.items()}  # which also warms the file cache
    order = random.Random(0)
    rounds = [
        {name: jobs[name]()[0] for name in order.sample(list(jobs), len(jobs))} for _ in range(runs)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in jobs}, ap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=51)
    parser.add_argument("--no-globox", action="store_true", help="it takes by far the longest")
    args = parser.parse_args()
    if not (args.folder / "sizes.csv").exists():
        write_workload(args.folder)

    program = [sys.executable, "-m", "deteval", "eval", "--json", "-"]
    jobs = {name: partial(measure, program + words, args.folder) for name, words in SIDES.items()}
    tables = ("csv", "parquet")
    for name in ("json", *tables):
        jobs[f"{name}_call"] = partial(measure_call, SIDES[name], args.folder)
    seconds, ap = in_rounds(jobs, args.runs)
    ratios = {
        name + how: seconds[name + how] / seconds["json" + how]
        for how in ("", "_call")
        for name in tables
    }
    if not args.no_globox:
        seconds["globox"], ap["globox"] = measure([sys.executable, "-c", GLOBOX], args.folder)
        ratios["yolo_speedup"] = seconds["globox"] / seconds["yolo"]
    for name in seconds:
        print(f"{name:12} {seconds[name]:8.3f} s   mmAP {ap[name]:.6f}")
    if max(ap.values()) - min(ap.values()) > 1e-3:  # YOLO text is rounded
        sys.exit("the formats disagree on mmAP")
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
