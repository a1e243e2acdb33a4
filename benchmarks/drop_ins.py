#!/usr/bin/env python3
"""Time the drop-ins beside the classes that they replace, in one run.

usage: drop_ins.py WORKLOAD_DIR [--batch 16] [--runs 3]

It needs torchmetrics and torchvision, which `make test-frameworks` installs. Every tool gets
float32 tensors, as a model gives them. The originals run once, and deteval's median is taken.
"""

import argparse
import contextlib
import copy
import io
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchmetrics.detection
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from streaming import as_tensors, read
from torchvision.ops import box_convert

from deteval.compat import CocoEvaluator
from deteval.integrations.torchmetrics import MeanAveragePrecision


class OnPycocotools:
    """The calls that `CocoEvaluator` makes to pycocotools in torchvision's scripts, for boxes."""

    def __init__(self, truth: COCO, iou_types: list[str]) -> None:
        self.run = COCOeval(copy.deepcopy(truth), iouType="bbox")
        self.coco_eval, self.cells = {"bbox": self.run}, {}

    def update(self, predictions: dict) -> None:
        ((image_id, found),) = predictions.items()
        columns = box_convert(found["boxes"], "xyxy", "xywh"), found["scores"], found["labels"]
        records = [
            {"image_id": image_id, "bbox": box, "score": score, "category_id": label}
            for box, score, label in zip(*(column.tolist() for column in columns), strict=True)
        ]
        self.run.cocoDt = self.run.cocoGt.loadRes(records) if records else COCO()
        self.run.params.imgIds = [image_id]
        self.run.evaluate()
        self.cells[image_id] = np.array(self.run.evalImgs, object)

    def synchronize_between_processes(self) -> None:
        self.run.params.imgIds = ids = sorted(self.cells)
        self.run.evalImgs = np.column_stack([self.cells[key] for key in ids]).ravel().tolist()
        self.run._paramsEval = copy.deepcopy(self.run.params)

    def accumulate(self) -> None:
        self.run.accumulate()

    def summarize(self) -> None:
        self.run.summarize()


def through_metric(kind: type, batches: list) -> float:
    metric = kind()
    for predictions, targets in batches:
        metric.update(predictions, targets)
    return float(metric.compute()["map"])


def through_evaluator(kind: type, truth: COCO, batches: list) -> float:
    evaluator = kind(truth, ["bbox"])
    for predictions, targets in batches:
        for found, target in zip(predictions, targets, strict=True):
            evaluator.update({int(target["image_id"]): found})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return float(evaluator.coco_eval["bbox"].stats[0])


def timed(run: Callable[[], float], runs: int) -> tuple[float, float]:
    times = []
    for _ in range(runs):
        with contextlib.redirect_stdout(io.StringIO()):
            start = time.perf_counter()
            ap = run()
            times.append(time.perf_counter() - start)
    return statistics.median(times), ap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--batch", type=int, default=16, help="of the metric; the evaluator's is 1")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    _, images = read(args.workload)
    batches = as_tensors([images[at : at + args.batch] for at in range(0, len(images), args.batch)])
    for sample in (sample for batch in batches for side in batch for sample in side):
        sample["boxes"] = box_convert(sample["boxes"], "xywh", "xyxy")
        sample |= {k: v.float() for k, v in sample.items() if v.dtype == torch.float64}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(args.workload / "gt.json")
    metric = partial(through_metric, batches=batches)
    evaluator = partial(through_evaluator, truth=truth, batches=batches)
    for run, ours, theirs, tolerance in (
        (metric, MeanAveragePrecision, torchmetrics.detection.MeanAveragePrecision, 1e-3),
        (evaluator, CocoEvaluator, OnPycocotools, 0),
    ):
        seconds, ap = timed(partial(run, ours), args.runs)
        original, expected = timed(partial(run, theirs), 1)
        print(
            f"{ours.__name__:21} {seconds:6.2f} s, the original {original:6.1f} s: "
            f"{original / seconds:5.1f}x   AP {ap!r}, {expected!r}"
        )
        if abs(ap - expected) > tolerance:
            sys.exit(f"{ours.__name__} disagrees on AP")


if __name__ == "__main__":
    main()
