#!/usr/bin/env python3
"""Time `deteval track` beside its peers on one workload: whole processes, taken in turn.

usage: tracking.py WORKLOAD_DIR [--python PYTHON] [--peers boxmot] [--jobs 2] [--runs 5]

tracking_workload.py writes the workload, and tracking_peers.py says how to install the peers, in
the environment of PYTHON. All must agree on HOTA, MOTA and IDF1. Memory is measured in a run of its
own, on Linux: `largest` is the peak of a tool's largest process, and `together` the peak of all its
processes, with shared pages counted once. The last line is JSON: the fastest peer's median time
over deteval's, and deteval's memory over the leanest peer's.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

METRICS = ("HOTA", "MOTA", "IDF1")


def commands(args: argparse.Namespace) -> dict[str, list[str]]:
    (truth,) = args.workload.glob("gt/MOT*-train")
    results = args.workload / "trackers" / truth.name / "synthetic" / "data"
    ours = [str(Path(sys.executable).with_name("deteval")), "track", str(truth), str(results)]
    script = str(Path(__file__).with_name("tracking_peers.py"))
    return {"deteval": [*ours, "--protocol", truth.name[:5], "--json", "-"]} | {
        peer: [args.python, script, peer, str(args.workload), "--jobs", str(args.jobs)]
        for peer in args.peers
    }


def measure(command: list[str]) -> tuple[float, float, float, str]:
    """Return the wall seconds, the CPU seconds, the largest process's MiB and the output."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"{' '.join(command)} failed")
        output.seek(0)
        return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read()


def memory_of_tree(pid: int) -> float:
    """Return the proportional set size of a process and its descendants, in MiB."""
    with suppress(OSError):  # it may have ended
        sizes = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
        return sum(map(int, sizes)) / 1024 + sum(map(memory_of_tree, children))
    return 0


def peak_memory(command: list[str]) -> float:
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0.0
    while process.poll() is None:
        peak = max(peak, memory_of_tree(process.pid))
        time.sleep(0.005)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--python", default=sys.executable, help="that which has the peers")
    parser.add_argument("--peers", nargs="+", default=["boxmot"])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    tools = commands(args)
    printed = {tool: measure(command)[3] for tool, command in tools.items()}  # warms the caches
    ours = [json.loads(printed["deteval"])["metrics"][name] for name in METRICS]
    for peer in args.peers:
        theirs = map(float, printed[peer].split()[-len(METRICS) :])
        if not all(abs(one - other) < 1e-9 for one, other in zip(ours, theirs, strict=True)):
            sys.exit(f"deteval and {peer} disagree")
    rounds = [{tool: measure(words) for tool, words in tools.items()} for _ in range(args.runs)]
    figures = {}
    for tool, command in tools.items():
        wall, cpu, largest = (statistics.median(one[tool][n] for one in rounds) for n in range(3))
        figures[tool] = wall, cpu, largest, (together := peak_memory(command))
        memory = f"{largest:6.0f} MiB largest {together:6.0f} MiB together"
        print(f"{tool:12} {wall:7.2f} s {cpu:7.2f} s of CPU {memory}")
    best = map(min, zip(*(figures[peer] for peer in args.peers), strict=True))
    wall, cpu, largest, together = (a / b for a, b in zip(figures["deteval"], best, strict=True))
    ratios = {"speedup": 1 / wall, "cpu_speedup": 1 / cpu, "largest": largest, "together": together}
    print(json.dumps({name: round(ratio, 2) for name, ratio in ratios.items()}))


if __name__ == "__main__":
    main()
