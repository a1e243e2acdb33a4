#!/usr/bin/env python3
"""Time `update` plus `compute` beside the peers' streaming evaluators, taken in turn.

usage: streaming.py WORKLOAD_DIR [--batch 16] [--peers hotcoco supervision torchmetrics] [--runs 7]

Every tool gets its batches ready made, in the form that it takes fastest, and only its own calls
are timed. deteval is timed from NumPy arrays and, if torch is installed, from tensors. The slow
peers run once. The last line is JSON: `speedup` is hotcoco's median time over deteval's.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import statistics
import sys
import time
import types
from collections import defaultdict
from pathlib import Path

import numpy as np

import deteval

SLOW = ("supervision", "torchmetrics")  # which also round to float32


def read(workload: Path) -> tuple[list[dict], list[tuple]]:
    """The categories, and for each image its entry, objects, prediction and target."""
    truth = json.loads((workload / "gt.json").read_text())
    objects, found = defaultdict(list), defaultdict(list)
    for each in truth["annotations"]:
        objects[each["image_id"]].append({k: v for k, v in each.items() if k != "segmentation"})
    for each in json.loads((workload / "dt.json").read_text()):
        found[each["image_id"]].append(each)

    def columns(rows: list[dict], **keys: tuple[str, type]) -> dict:
        keys |= {"boxes": ("bbox", float), "labels": ("category_id", int)}
        arrays = {
            name: np.array([r[key] for r in rows], kind) for name, (key, kind) in keys.items()
        }
        return arrays | {"boxes": arrays["boxes"].reshape(-1, 4)}

    return truth["categories"], [
        (
            image,
            objects[image["id"]],
            columns(found[image["id"]], scores=("score", float)),
            columns(objects[image["id"]], area=("area", float), iscrowd=("iscrowd", int))
            | {"image_id": image["id"]},
        )
        for image in sorted(truth["images"], key=lambda image: image["id"])
    ]


def as_tensors(batches: list) -> list:
    import torch

    def tensors(sample: dict) -> dict:
        return {key: torch.as_tensor(value) for key, value in sample.items()}

    return [[[tensors(image[side]) for image in batch] for side in (2, 3)] for batch in batches]


def with_deteval(categories: list, batches: list, tensors: bool = False):
    pairs = [[[image[side] for image in batch] for side in (2, 3)] for batch in batches]
    pairs = as_tensors(batches) if tensors else pairs

    def run() -> float:
        evaluator = deteval.Evaluator(box_format="xywh", names=categories)
        for predictions, targets in pairs:
            evaluator.update(predictions, targets)
        return evaluator.compute().metrics["AP"]

    return run


def with_hotcoco(categories: list, batches: list):
    from hotcoco import StreamingEval

    def rows(image: dict, found: dict) -> np.ndarray:
        ids = np.full(len(found["scores"]), image["id"])
        return np.column_stack([ids, found["boxes"], found["scores"], found["labels"]])

    calls = [
        (
            [image[0] for image in batch],
            [each for image in batch for each in image[1]],
            np.vstack([rows(image[0], image[2]) for image in batch]),
        )
        for batch in batches
    ]

    def run() -> float:
        evaluator = StreamingEval(categories)
        for call in calls:
            evaluator.update(*call)
        final = evaluator.finalize()
        final.accumulate()
        final.summarize()
        return final.stats[0]

    return run


def with_supervision(categories: list, batches: list):
    from supervision import Detections, xywh_to_xyxy
    from supervision.metrics import MeanAveragePrecision

    def detections(sample: dict) -> Detections:
        return Detections(
            xywh_to_xyxy(sample["boxes"]),
            confidence=sample.get("scores"),
            class_id=sample["labels"],
            data={key: sample[key] for key in ("area", "iscrowd") if key in sample},
        )

    pairs = [[[detections(image[side]) for image in batch] for side in (2, 3)] for batch in batches]

    def run() -> float:
        metric = MeanAveragePrecision()
        for predictions, targets in pairs:
            metric.update(predictions, targets)
        return metric.compute().map50_95

    return run


def with_torchmetrics(categories: list, batches: list):
    from torchmetrics.detection import mean_ap

    if not mean_ap._TORCHVISION_AVAILABLE:
        # It needs torchvision only to turn boxes into xywh, which these already are.
        mean_ap._TORCHVISION_AVAILABLE = True
        sys.modules["torchvision.ops"] = types.SimpleNamespace(box_convert=lambda boxes, **_: boxes)
    pairs = as_tensors(batches)

    def run() -> float:
        metric = mean_ap.MeanAveragePrecision(box_format="xywh")
        for predictions, targets in pairs:
            metric.update(predictions, targets)
        return float(metric.compute()["map"])

    return run


PEERS = {
    "hotcoco": with_hotcoco,
    "supervision": with_supervision,
    "torchmetrics": with_torchmetrics,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()

    categories, images = read(args.workload)
    batches = [images[start : start + args.batch] for start in range(0, len(images), args.batch)]
    tools = {"deteval": with_deteval(categories, batches)}
    if importlib.util.find_spec("torch"):
        tools["deteval, tensors"] = with_deteval(categories, batches, tensors=True)
    tools |= {peer: PEERS[peer](categories, batches) for peer in args.peers}

    times, ap = defaultdict(list), {}
    for turn in range(args.runs):
        for tool, run in tools.items():
            if tool not in SLOW or turn == args.runs - 1:
                with contextlib.redirect_stdout(io.StringIO()):
                    start = time.perf_counter()
                    ap[tool] = float(run())
                    times[tool].append(time.perf_counter() - start)
    seconds = {tool: statistics.median(each) for tool, each in times.items()}
    for tool in tools:
        ratio = seconds[tool] / seconds["deteval"]
        print(f"{tool:18} {seconds[tool]:8.3f} s {ratio:7.1f}x   AP {ap[tool]!r}")
        if abs(ap[tool] - ap["deteval"]) > (1e-3 if tool in SLOW else 1e-12):
            sys.exit(f"{tool} disagrees on AP")
    if "hotcoco" in seconds:
        print(json.dumps({"speedup": round(seconds["hotcoco"] / seconds["deteval"], 2)}))


if __name__ == "__main__":
    main()
