#!/usr/bin/env python3
"""Time inputs of an extreme shape: one image with all the objects, or a class for each object.

usage: extremes.py [--objects 200000] [--classes 100000]

Each line also gives the time over that of as many rows in an ordinary shape.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import deteval


def scene(n_objects: int, n_images: int, n_classes: int, seed: int = 0) -> tuple[Any, Any]:
    """Objects of 20 pixels that cover a tenth of each image, and two detections for each."""
    rng = np.random.default_rng(0)
    corner = rng.random((n_objects, 2)) * (4000 * n_objects / n_images) ** 0.5
    boxes = np.hstack([corner, corner + 20])
    image, label = rng.integers(n_images, size=n_objects), np.arange(n_objects) % n_classes
    rng = np.random.default_rng(seed + 1)
    moved = np.tile(boxes, (2, 1)) + np.tile(rng.normal(0, 2, (2 * n_objects, 2)), 2)
    return deteval.GroundTruth.from_arrays(image, label, boxes), deteval.Detections.from_arrays(
        np.tile(image, 2), np.tile(label, 2), moved, rng.random(len(moved))
    )


def jobs(n_objects: int, n_images: int, n_classes: int) -> dict[str, Callable[[], Any]]:
    inputs, cap = scene(n_objects, n_images, n_classes), {"max_dets": 2 * n_objects}
    a, b = (deteval.evaluate(*scene(n_objects, n_images, n_classes, s), **cap) for s in (0, 1))
    return {
        "evaluate": lambda: deteval.evaluate(*inputs, **cap),
        "explain": lambda: deteval.explain(*inputs, **cap),
        "diagnose": lambda: deteval.diagnose(a),
        "compare": lambda: deteval.compare(a, b),
        "report": lambda: deteval.write_report(None, a),
    }


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    outcome = job()
    return time.perf_counter() - start, outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, default=200_000)
    parser.add_argument("--classes", type=int, default=100_000)
    args = parser.parse_args()
    warnings.simplefilter("ignore", deteval.InputWarning)

    for title, shape, names in (
        ("one image", (args.objects, 1, 1), ("evaluate", "explain", "diagnose")),
        ("many classes", (args.classes, 5000, args.classes), ("compare", "report")),
    ):
        extreme, ordinary = jobs(*shape), jobs(shape[0], 5000, 80)
        for name in names:
            seconds, outcome = timed(extreme[name])
            ratio = seconds / timed(ordinary[name])[0]
            size = f"  {len(outcome.html) / 1e6:.1f} MB" if name == "report" else ""
            print(f"{title:13} {name:9} {seconds:6.2f} s {ratio:5.1f}x{size}", flush=True)


if __name__ == "__main__":
    main()
