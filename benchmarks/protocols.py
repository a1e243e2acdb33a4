#!/usr/bin/env python3
"""Time the benchmarks' own protocols as whole processes, in runs of `deteval eval` on `coco`.

usage: protocols.py WORKLOADS_DIR [--devkit PYTHON] [--runs 5]

WORKLOADS_DIR has the folder coco from workloads.py, and kitti, widerface and nuscenes from
protocol_workloads.py. With --devkit, the Python of an environment that holds nuscenes-devkit, that
runs once too, and must give the same numbers. The last line is JSON.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

INPUTS = {
    "coco": ("gt.json", "dt.json"),
    "kitti": ("label_2", "results"),
    "widerface": ("ground_truth", "pred"),
    "nuscenes": ("v1.0-trainval", "results.json"),
}


def measure(*command: object) -> tuple[float, float, dict[str, float]]:
    """Return wall seconds, peak MiB and the numbers of one run."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)
    printed = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024, json.loads(printed)["metrics"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--devkit", metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    def run(name: str) -> tuple[float, float, dict[str, float]]:
        paths = (args.workloads / name / part for part in INPUTS[name])
        flags = "--protocol", name, "--json", "-"
        return measure(sys.executable, "-m", "deteval", "eval", *paths, *flags)

    rounds = [{name: run(name) for name in INPUTS} for _ in range(args.runs + 1)][1:]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in INPUTS}
    ratios = {name: round(seconds[name] / seconds["coco"], 1) for name in INPUTS}
    for name, ratio in ratios.items():
        print(
            f"{name:10} {seconds[name]:7.2f} s {rounds[0][name][1]:6.0f} MiB {ratio:5} runs of eval"
        )
    if args.devkit:
        script = Path(__file__).with_name("nuscenes_devkit.py")
        peer, memory, expected = measure(args.devkit, script, args.workloads / "nuscenes")
        print(f"{'devkit':10} {peer:7.2f} s {memory:6.0f} MiB")
        if any(
            abs(rounds[0]["nuscenes"][2][key] - value) > 1e-9 for key, value in expected.items()
        ):
            sys.exit("the tools disagree")
        ratios["speedup_over_devkit"] = round(peer / seconds["nuscenes"], 1)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
