#!/usr/bin/env python3
"""Time PQ, mIoU and boundary AP beside their peers: whole processes, taken in turn.

usage: segmentation.py WORKLOAD_DIR [--runs 5]

The workload has gt.json and dt.json with their folders of PNGs, gt_labels and dt_labels with 133
classes, and instances_gt.json and instances_dt.json. The floor is a process that only imports NumPy
and has Pillow decode the same PNGs, on as many threads. The last line is JSON.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pycocotools import mask

FLOOR = """
import glob, numpy, concurrent.futures as c, PIL.PngImagePlugin as p
paths = [path for folder in sys.argv[1:] for path in glob.glob(folder + "/*.png")]
with c.ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(lambda path: p.PngImageFile(path).load() and None, paths))
"""
# For each task: our command, its metric, the peer, the peer's script, and the folders of PNGs.
TASKS = {
    "PQ": ("panoptic gt.json dt.json", "PQ", "hotcoco", """
from hotcoco import panoptic
run = panoptic.PanopticEval("gt.json", "dt.json"); run.run(); print(run.results()["All"]["pq"])
""", ["gt", "dt"]),
    "mIoU": ("semantic gt_labels dt_labels --names 133", "mIoU", "hotcoco", """
from hotcoco import metrics, semantic
run = semantic.SemanticEval(133); run.update_folders("gt_labels", "dt_labels")
print(metrics.mean_iou(run.confusion())["mIoU"])
""", ["gt_labels", "dt_labels"]),
    "boundary AP": ("eval boxed_gt.json boxed_dt.json --iou-type boundary", "AP", "vernier", """
from vernier.instance import Boundary, CocoDataset, Evaluator
gt, dt = (open(f"boxed_{side}.json", "rb").read() for side in ("gt", "dt"))
run = Evaluator(iou=Boundary(), parity_mode="strict")
print(run.evaluate(CocoDataset.from_json(gt), dt, num_threads=os.cpu_count()).stats[0])
""", []),
}  # fmt: skip


def measure(*words: str) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *words], text=True)
    return time.perf_counter() - start, printed


def link_workload(workload: Path, folder: Path) -> None:
    """Link its files, and add copies of the instances with the boxes that vernier insists on."""
    for path in workload.resolve().iterdir():
        (folder / path.name).symlink_to(path)
    for side in ("gt", "dt"):
        content = json.loads((folder / f"instances_{side}.json").read_text())
        for record in content["annotations"] if side == "gt" else content:
            record.setdefault("bbox", mask.toBbox(record["segmentation"]).tolist())
        (folder / f"boxed_{side}.json").write_text(json.dumps(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        link_workload(args.workload, Path(folder))
        with contextlib.chdir(folder):
            print(json.dumps(time_tasks(args.runs)))


def time_tasks(runs: int) -> dict[str, float]:
    speedups = {}
    for task, (command, metric, peer, script, folders) in TASKS.items():
        tools = {"deteval": ["-m", "deteval", *command.split(), "--json", "-"]}
        tools[peer] = ["-c", f"import os\n{script}"]
        tools |= {"floor": ["-c", f"import os, sys\n{FLOOR}", *folders]} if folders else {}
        rounds = [{tool: measure(*words) for tool, words in tools.items()} for _ in range(runs + 1)]
        ours, theirs = (rounds[0][tool][1] for tool in ("deteval", peer))
        if abs(json.loads(ours)["metrics"][metric] - float(theirs.split()[-1])) > 1e-9:
            sys.exit(f"the tools disagree on {task}")
        seconds = {tool: statistics.median(each[tool][0] for each in rounds[1:]) for tool in tools}
        print(f"{task:12}", *(f"{tool} {value:.2f} s  " for tool, value in seconds.items()))
        speedups[task] = round(seconds[peer] / seconds["deteval"], 2)
    return speedups


if __name__ == "__main__":
    main()
