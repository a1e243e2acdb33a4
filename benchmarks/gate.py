#!/usr/bin/env python3
"""Simulate how often `compare` blames a class by chance, and check its estimates of images needed.

usage: gate.py [--runs 400]

The models' true difference is known, and their classes are of very unequal frequency.
"""

import argparse
import warnings

import numpy as np

import deteval
from deteval import DetectionResult, Detections, GroundTruth

_SIDE = 40  # of every box


def model_pair(
    seed: int, n_images: int, n_classes: int, skill: float = 0.0, first_class_skill: float = 0.0
) -> tuple[DetectionResult, DetectionResult]:
    """Score two models that share the difficulty of each object, and err independently.

    B is as good as A, plus `skill` on all classes and `first_class_skill` on the commonest.
    """
    rng = np.random.default_rng(seed)
    frequency = 1 / np.arange(1, n_classes + 1)
    classes = rng.choice(n_classes, (n_images, 2), p=frequency / frequency.sum())
    image, slot = np.nonzero(rng.random((n_images, 8)) < 0.5)
    label = classes[image, slot % 2]  # objects of one class come together
    boxes = np.column_stack([slot * 3.0 * _SIDE, 0 * slot, np.full((len(slot), 2), _SIDE)])
    truth = GroundTruth.from_arrays(image, label, boxes, box_format="xywh", images=range(n_images))
    ease = rng.normal(1, 1, len(image))

    def model(bonus: np.ndarray | float) -> DetectionResult:
        clarity = ease + bonus + rng.normal(0, 0.5, n_images)[image] + rng.normal(0, 0.5, len(ease))
        shifted = boxes + rng.normal(0, 2, boxes.shape) * [1, 1, 0, 0]
        is_found, is_false = clarity > 0, rng.random(len(image)) < 0.3
        rows = np.r_[np.flatnonzero(is_found), np.flatnonzero(is_false)]
        logits = np.r_[clarity[is_found], rng.normal(0, 1, is_false.sum())]
        placed = np.r_[shifted[is_found], shifted[is_false] + [0, 3 * _SIDE, 0, 0]]
        scores = 1 / (1 + np.exp(-logits))
        found = Detections.from_arrays(image[rows], label[rows], placed, scores, box_format="xywh")
        return deteval.evaluate(truth, found, accept="few-images")

    return model(0), model(skill + first_class_skill * (label == 0))


def blamed(
    runs: int, n_images: int, n_classes: int, first_class_skill: float = 0.0, resamples: int = 1000
) -> np.ndarray:
    """Return the share of runs that mark a class worse, name one, and find one halved."""
    outcomes = []
    for seed in range(runs):
        pair = model_pair(seed, n_images, n_classes, first_class_skill=first_class_skill)
        classes = deteval.compare(*pair, resamples=resamples, threads=1).classes
        flags = [
            (item.ap.verdict == "worse", item.clearly_worse, item.lost_half) for item in classes
        ]
        outcomes.append(np.any(flags, axis=0))
    return np.mean(outcomes, axis=0)


def decided(
    runs: int, n_images: int, n_classes: int, skill: float, max_drop: float, resamples: int = 1000
) -> tuple[int, float]:
    """Return the median estimate of the images needed, and the share of such sets that decide."""

    def compared(seed: int, size: int) -> deteval.Comparison:
        pair = model_pair(seed, size, n_classes, skill)
        return deteval.compare(*pair, max_drop=max_drop, resamples=resamples, threads=1)

    needed = [item for seed in range(runs) for item in compared(seed, n_images).needed]
    estimates = [item.if_as_measured if skill else item.if_equal for item in needed]
    size = int(np.median([estimate for estimate in estimates if estimate]))
    gates = [compared(runs + seed, size).gate for seed in range(runs)]
    return size, 1 - gates.count("inconclusive") / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", deteval.InputWarning)
    for case in [(40, 3, 0), (100, 20, 0), (500, 80, 0), (500, 80, -1), (500, 80, -2)]:
        n_runs = runs // 8 if case[2] else runs  # a rate near 5% takes more runs to measure
        print(
            "{} images, {} classes, skill in the commonest {:+}:".format(*case),
            "marked {:.1%}, named {:.1%}, halved {:.1%}".format(*blamed(n_runs, *case)),
        )
    for case in [(179, 18, 0, 0.02), (179, 80, 0, 0.02), (179, 18, -0.2, 0.02)]:
        print(
            "{} images, {} classes, skill {:+}, max_drop {}:".format(*case),
            "{:,} images needed, which decide in {:.0%}".format(*decided(runs // 8, *case)),
        )


if __name__ == "__main__":
    main()
