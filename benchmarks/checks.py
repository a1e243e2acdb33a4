#!/usr/bin/env python3
"""Time the checks that follow matching, as a share of a clean run on one workload.

usage: checks.py WORKLOAD_DIR [--iou-type bbox] [--runs 15]

The last line is JSON: the checks' time over that of a whole process, and over that of a call to
`evaluate` in a program that is already running. The checks are timed alone, on a fresh result,
although a real run does them on one thread while another works out the curves.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import deteval
from deteval._detection.checks import review


def timed(call, *arguments, **keywords):
    start = time.perf_counter()
    output = call(*arguments, **keywords)
    return time.perf_counter() - start, output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--iou-type", default="bbox")
    parser.add_argument("--runs", type=int, default=15)
    arguments = parser.parse_args()
    files = arguments.workload / "gt.json", arguments.workload / "dt.json"
    command = [sys.executable, "-m", "deteval", "eval", *files, "--iou-type", arguments.iou_type]
    warnings.simplefilter("ignore", deteval.InputWarning)
    times = {"process": [], "call": [], "checks": []}
    for _ in range(arguments.runs):
        times["process"].append(timed(subprocess.run, command, capture_output=True, check=True)[0])
        seconds, result = timed(deteval.evaluate, *files, iou_type=arguments.iou_type)
        times["call"].append(seconds)
        table = result.matches
        truth = replace(table.truth, images=replace(table.truth.images))  # without cached sizes
        times["checks"].append(timed(review, table, truth, table.detections)[0])
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, seconds in medians.items():
        print(f"{name:8} {seconds:.3f} s")
    shares = {name: round(medians["checks"] / medians[name], 3) for name in ("process", "call")}
    print(json.dumps(shares))


if __name__ == "__main__":
    main()
