#!/usr/bin/env python3
"""Time PQ, mIoU and boundary AP beside their peers: whole processes, taken in turn.

usage: segmentation.py WORKLOAD_DIR [--runs 5] [--only PQ|mIoU|boundary]

panoptic_workload.py writes the workload. Each tool's time and peak memory are printed, and the last
line is JSON.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# vernier insists on boxes. Another process adds them, since a child inherits its parent's peak.
ADD_BOXES = """
import json, pathlib, pycocotools.mask as mask
for side in ("gt", "dt"):
    content = json.loads(pathlib.Path(f"instances_{side}.json").read_text())
    for record in content["annotations"] if side == "gt" else content:
        record.setdefault("bbox", mask.toBbox(record["segmentation"]).tolist())
    pathlib.Path(f"boxed_{side}.json").write_text(json.dumps(content))
"""
# For each task: our command, its metric, the peer, and the peer's script.
TASKS = {
    "PQ": ("panoptic gt.json dt.json", "PQ", "hotcoco", """
from hotcoco import panoptic
run = panoptic.PanopticEval("gt.json", "dt.json"); run.run(); print(run.results()["All"]["pq"])
"""),
    "mIoU": ("semantic gt_labels dt_labels --names 133", "mIoU", "hotcoco", """
from hotcoco import metrics, semantic
run = semantic.SemanticEval(133); run.update_folders("gt_labels", "dt_labels")
print(metrics.mean_iou(run.confusion())["mIoU"])
"""),
    "boundary": ("eval boxed_gt.json boxed_dt.json --iou-type boundary", "AP", "vernier", """
from vernier.instance import Boundary, CocoDataset, Evaluator
gt, dt = (open(f"boxed_{side}.json", "rb").read() for side in ("gt", "dt"))
run = Evaluator(iou=Boundary(), parity_mode="strict")
print(run.evaluate(CocoDataset.from_json(gt), dt, num_threads=os.cpu_count()).stats[0])
"""),
}  # fmt: skip


def measure(*words: str) -> tuple[float, float, str]:
    """Return the wall seconds, the peak MiB and the output of one run of Python."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(words)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    args = parser.parse_args()

    tasks = [args.only] if args.only else list(TASKS)
    with tempfile.TemporaryDirectory() as folder:
        for path in args.workload.resolve().iterdir():
            Path(folder, path.name).symlink_to(path)
        with contextlib.chdir(folder):
            if "boundary" in tasks:
                measure("-c", ADD_BOXES)
            print(json.dumps({task: compare(task, args.runs) for task in tasks}))


def compare(task: str, runs: int) -> dict[str, float]:
    """Print both tools' medians, and return our speed-up and our share of the peer's memory."""
    command, metric, peer, script = TASKS[task]
    tools = {
        "deteval": ["-m", "deteval", *command.split(), "--json", "-"],
        peer: ["-c", f"import os\n{script}"],
    }
    first, *rounds = [
        {tool: measure(*words) for tool, words in tools.items()} for _ in range(runs + 1)
    ]
    ours, theirs = (first[tool][2] for tool in tools)
    if abs(json.loads(ours)["metrics"][metric] - float(theirs.split()[-1])) > 1e-9:
        sys.exit(f"the tools disagree on {task}")
    seconds, memory = (
        {tool: statistics.median(each[tool][field] for each in rounds) for tool in tools}
        for field in (0, 1)
    )
    print(
        f"{task:9}", *(f"{tool} {seconds[tool]:.2f} s {memory[tool]:.0f} MiB  " for tool in tools)
    )
    return {
        "speedup": round(seconds[peer] / seconds["deteval"], 2),
        "memory": round(memory["deteval"] / memory[peer], 2),
    }


if __name__ == "__main__":
    main()
