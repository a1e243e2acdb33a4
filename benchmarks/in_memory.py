#!/usr/bin/env python3
"""Time `deteval.compat` and `deteval.evaluate` on a list of results, beside the peers.

usage: in_memory.py WORKLOAD_DIR [--iou-type bbox] [--runs 5]

The annotations have been read, as by a data loader, before the clock starts. It then runs from
`loadRes` to `summarize`, in a new process each time. Memory is that process's peak. `evaluate` gets
the parsed data set and the list, and `files` is `evaluate` on the two files, for comparison.
"""

import argparse
import json
import statistics
import subprocess
import sys

SCRIPT = """
import json, resource, sys, time
from pathlib import Path
gt, dt, iou_type = sys.argv[1:]
def parsed(path):
    return json.loads(Path(path).read_text())
{}
start = time.perf_counter()
{}
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(0).ru_maxrss / 1024, float(ap)]))
"""
LOAD = """
from {} import COCO, COCOeval
truth = COCO(gt); truth.loadAnns(truth.getAnnIds()); results = parsed(dt)
"""
COCO_API = """
run = COCOeval(truth, truth.loadRes(results), iou_type)
run.evaluate(); run.accumulate(); run.summarize(); ap = run.stats[0]
"""
EVALUATE = "ap = evaluate(gt, dt, iou_type=iou_type).mmap"
SCRIPTS = {
    "compat": SCRIPT.format(LOAD.format("deteval.compat"), COCO_API),
    "evaluate": SCRIPT.format(
        "from deteval import evaluate; gt, dt = parsed(gt), parsed(dt)", EVALUATE
    ),
    "files": SCRIPT.format("from deteval import evaluate", EVALUATE),
    "hotcoco": SCRIPT.format(LOAD.format("hotcoco"), COCO_API),
    "ultrafast": SCRIPT.format(LOAD.format("ultrafast_pycocotools"), COCO_API),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload")
    parser.add_argument("--iou-type", default="bbox")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    files = [f"{args.workload}/{name}.json" for name in ("gt", "dt")]
    runs: dict[str, list] = {tool: [] for tool in SCRIPTS}
    for _ in range(args.runs):
        for tool, script in SCRIPTS.items():
            command = [sys.executable, "-c", script, *files, args.iou_type]
            runs[tool].append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    medians = {
        tool: list(map(statistics.median, zip(*own, strict=True))) for tool, own in runs.items()
    }
    for tool, (seconds, memory, ap) in medians.items():
        print(f"{tool:12} {seconds:8.3f} s {memory:7.0f} MiB   AP {ap!r}")
    aps = [ap for _, _, ap in medians.values()]
    if max(aps) - min(aps) > 1e-12:
        sys.exit("the tools disagree on AP")
    compat, evaluate, files, *peers = medians.values()
    fastest, leanest, _ = map(min, zip(*peers, strict=True))
    ratios = {
        "speedup": fastest / compat[0],
        "memory": compat[1] / leanest,
        "evaluate_speedup": fastest / evaluate[0],
        "lists_over_files": evaluate[0] / files[0],
    }
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
