#!/usr/bin/env python3
"""Time scripts that evaluate batch by batch, unedited, on pycocotools and on `deteval.compat`.

usage: per_image.py WORKLOAD_DIR [--images 1000] [--batch 1]

torchvision's script calls `evaluate` for each batch, and DETR's calls the per-image methods itself.
Both then join the entries of `evalImgs` and call `accumulate`.
"""

import argparse
import contextlib
import copy
import io
import json
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from deteval import compat


def as_torchvision(run: Any) -> list:
    run.evaluate()
    return run.evalImgs


def as_detr(run: Any) -> list:
    params = run.params
    params.imgIds, params.catIds = list(np.unique(params.imgIds)), list(np.unique(params.catIds))
    run._prepare()
    run.ious = {cell: run.computeIoU(*cell) for cell in product(params.imgIds, params.catIds)}
    cells = product(params.catIds, params.areaRng, params.imgIds)
    entries = [run.evaluateImg(image, label, area, 100) for label, area, image in cells]
    run._paramsEval = copy.deepcopy(params)
    return entries


def timed(classes: tuple, evaluate: Any, gt: str, batches: list) -> tuple[float, float]:
    coco, cocoeval = classes
    with contextlib.redirect_stdout(io.StringIO()):
        truth = coco(gt)
        truth.loadAnns(truth.getAnnIds())
        start, blocks = time.perf_counter(), []
        run = cocoeval(truth, iouType="bbox")
        for images, records in batches:
            run.cocoDt = coco.loadRes(truth, list(map(dict, records))) if records else coco()
            run.params.imgIds = images
            blocks.append(np.asarray(evaluate(run)).reshape(-1, 4, len(images)))
        run.evalImgs = list(np.concatenate(blocks, axis=2).flatten())
        run.params.imgIds = [image for images, _ in batches for image in images]
        run._paramsEval = copy.deepcopy(run.params)
        run.accumulate()
        run.summarize()
    return time.perf_counter() - start, float(run.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=1)
    args = parser.parse_args()

    gt, found = args.workload / "gt.json", defaultdict(list)
    for record in json.loads((args.workload / "dt.json").read_text()):
        found[record["image_id"]].append(record)
    ids = sorted(image["id"] for image in json.loads(gt.read_text())["images"])[: args.images]
    groups = [ids[at : at + args.batch] for at in range(0, len(ids), args.batch)]
    batches = [(group, [record for key in group for record in found[key]]) for group in groups]
    del found
    for evaluate in (as_torchvision, as_detr):
        (ours, ap), (theirs, expected) = (
            timed(classes, evaluate, str(gt), batches)
            for classes in ((compat.COCO, compat.COCOeval), (COCO, COCOeval))
        )
        name, ratio = evaluate.__name__, theirs / ours
        print(f"{name:15} {ours:6.2f} s, pycocotools {theirs:6.2f} s: {ratio:.1f}x")
        if ap != expected:
            sys.exit("the tools disagree on AP")


if __name__ == "__main__":
    main()
