#!/usr/bin/env python3
"""Time `deteval eval` beside its peers on one workload: whole processes, taken in turn.

usage: versus.py WORKLOAD_DIR [--iou-type bbox] [--peers hotcoco ultrafast] [--runs 7] [--compat]

Run it in an environment that holds deteval and the peers (hotcoco, ultrafast-pycocotools,
faster-coco-eval, pycocotools; vernier for boxes only), installed by pip so that all have bytecode.
Every tool reads the same two files and must report the same AP. The last line is JSON:
`speedup` is the fastest peer's median wall time over deteval's, and `memory` is deteval's
peak resident memory over the leanest peer's. With --compat, deteval runs the peers' own script
through `deteval.compat`. `floor` is the time of a process that only imports NumPy and reads the
bytes, over deteval's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COCO_API = """
gt = COCO(sys.argv[1]); run = COCOeval(gt, gt.loadRes(sys.argv[2]), sys.argv[3])
run.evaluate(); run.accumulate(); run.summarize(); ap = run.stats[0]
"""
PEERS = {
    "hotcoco": "from hotcoco import COCO, COCOeval" + COCO_API,
    "ultrafast": "from ultrafast_pycocotools import COCO, COCOeval" + COCO_API,
    "faster": "from faster_coco_eval import COCO, COCOeval_faster as COCOeval" + COCO_API,
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval"
    + COCO_API,
    "vernier": """
from vernier.instance import Bbox, CocoDataset, Evaluator
gt, dt = (open(path, "rb").read() for path in sys.argv[1:3])
run = Evaluator(iou=Bbox(), parity_mode="strict")
ap = run.evaluate(CocoDataset.from_json(gt), dt, num_threads=os.cpu_count()).stats[0]
""",
}
SCRIPTS = {**PEERS, "compat": "from deteval.compat import COCO, COCOeval" + COCO_API}
SAVE = """\nopen(sys.argv[4], "w").write('{"mmAP": %r}' % float(ap))"""


FLOOR = """
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy
block, ap = bytearray(1 << 20), 0
for path in sys.argv[1:3]:
    with open(path, "rb") as file:
        while file.readinto(block):
            pass
"""


def command(tool: str, workload: Path, iou_type: str, out: Path) -> list[str]:
    gt, dt = str(workload / "gt.json"), str(workload / "dt.json")
    if tool == "deteval":
        program = str(Path(sys.executable).with_name("deteval"))
        return [program, "eval", gt, dt, "--iou-type", iou_type, "--json", str(out)]
    return [
        sys.executable,
        "-c",
        "import os, sys\n" + (FLOOR if tool == "floor" else SCRIPTS[tool]) + SAVE,
        gt,
        dt,
        iou_type,
        str(out),
    ]


def measure(tool: str, workload: Path, iou_type: str) -> tuple[float, float, float]:
    """Return wall seconds, peak MiB and AP of one run."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "result.json"
        start = time.perf_counter()
        process = subprocess.Popen(
            command(tool, workload, iou_type, out), stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{tool} failed on {workload}")
        return seconds, usage.ru_maxrss / 1024, json.loads(out.read_text())["mmAP"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--iou-type", default="bbox")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["hotcoco", "ultrafast"])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--compat", action="store_true", help="time deteval.compat instead")
    args = parser.parse_args()

    ours = "compat" if args.compat else "deteval"
    tools = [ours, *args.peers, "floor"]
    rounds = [
        [measure(t, args.workload, args.iou_type) for t in tools] for _ in range(args.runs + 1)
    ]
    timed = zip(*rounds[1:], strict=True)  # the first round only warms the file cache
    seconds, memory, ap = {}, {}, {}
    for tool, runs in zip(tools, timed, strict=True):
        seconds[tool], memory[tool], score = map(statistics.median, zip(*runs, strict=True))
        if tool != "floor":
            ap[tool] = score
        print(f"{tool:12} {seconds[tool]:8.3f} s {memory[tool]:7.0f} MiB   AP {ap.get(tool)!r}")
    if max(ap.values()) - min(ap.values()) > 1e-12:
        sys.exit("the tools disagree on AP")
    speedup = min(seconds[peer] for peer in args.peers) / seconds[ours]
    footprint = memory[ours] / min(memory[peer] for peer in args.peers)
    ratios = {"speedup": speedup, "memory": footprint, "floor": seconds["floor"] / seconds[ours]}
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
