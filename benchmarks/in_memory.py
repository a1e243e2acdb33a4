#!/usr/bin/env python3
"""Time `deteval.compat` as frameworks call it: on a list of results, beside the peers.

usage: in_memory.py WORKLOAD_DIR [--iou-type bbox] [--runs 5]

The annotations have been read, as by a data loader, before the clock starts. It then runs from
`loadRes` to `summarize`, in a new process each time. Memory is that process's peak.
"""

import argparse
import json
import statistics
import subprocess
import sys

MODULES = {"deteval": "deteval.compat", "hotcoco": "hotcoco", "ultrafast": "ultrafast_pycocotools"}
SCRIPT = """
import importlib, json, resource, sys, time
module, folder, iou_type = sys.argv[1:]
api = importlib.import_module(module)
truth = api.COCO(f"{folder}/gt.json")
truth.loadAnns(truth.getAnnIds())
with open(f"{folder}/dt.json") as file:
    results = json.load(file)
start = time.perf_counter()
run = api.COCOeval(truth, truth.loadRes(results), iou_type)
for step in (run.evaluate, run.accumulate, run.summarize):
    step()
seconds = time.perf_counter() - start
print(json.dumps([seconds, resource.getrusage(0).ru_maxrss / 1024, float(run.stats[0])]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload")
    parser.add_argument("--iou-type", default="bbox")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    runs: dict[str, list] = {tool: [] for tool in MODULES}
    for _ in range(args.runs):
        for tool, module in MODULES.items():
            command = [sys.executable, "-c", SCRIPT, module, args.workload, args.iou_type]
            runs[tool].append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    medians = {
        tool: list(map(statistics.median, zip(*own, strict=True))) for tool, own in runs.items()
    }
    for tool, (seconds, memory, ap) in medians.items():
        print(f"{tool:12} {seconds:8.3f} s {memory:7.0f} MiB   AP {ap!r}")
    ours, *peers = medians.values()
    if any(abs(peer[2] - ours[2]) > 1e-12 for peer in peers):
        sys.exit("the tools disagree on AP")
    fastest, leanest, _ = map(min, zip(*peers, strict=True))
    print(
        json.dumps({"speedup": round(fastest / ours[0], 2), "memory": round(ours[1] / leanest, 2)})
    )


if __name__ == "__main__":
    main()
