#!/usr/bin/env python3
"""Time how soon `deteval view` is ready, and how soon its page follows a change of selection.

usage: explorer.py WORKLOAD_DIR [--runs 5]        (needs playwright, and chromium on PATH)

The server is ready when it has sent the data of the first screen. A change is timed in the page,
from the new address to the first frame that shows it, and again until every card, table and chart
is drawn. That is done with the pictures in view, and with the table of classes. The models
and pictures are those of analysis.py. The last line is JSON.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from analysis import measure, prepare
from playwright.sync_api import sync_playwright

CHANGES = (
    "score=0.3", "score=0.01", "class=class1", "class=class1&kind=misses", "iou=0.75",
    "layout=images", "size=small", "size=large&score=0.01", "model=A", "kind=alarms&score=0",
)  # fmt: skip
FOLLOW = """async ([hash, section]) => {
    const nextFrame = () => new Promise((done) => requestAnimationFrame(() => {
        const channel = new MessageChannel();  // its message comes right after the painting
        channel.port1.onmessage = done;
        channel.port2.postMessage(0);
    }));
    document.getElementById(section).scrollIntoView();
    await nextFrame();
    await nextFrame();
    const changed = new Promise((done) => addEventListener("hashchange", done, { once: true }));
    const start = performance.now();
    location.hash = hash;
    await changed;
    await nextFrame();
    const drawn = performance.now() - start;
    while (document.body.ariaBusy === "true") await nextFrame();
    return [drawn, performance.now() - start];
}"""
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def serving(paths: dict[str, Path], models: str):
    files = [paths["gt"], *(paths[model] for model in models), "--images", paths["pictures"]]
    command = [sys.executable, "-m", "deteval", "view", *files, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def seconds_until_ready(paths: dict[str, Path]) -> tuple[float, float]:
    """Until the first screen's data, and until all the rest."""
    start, times = time.perf_counter(), []
    with serving(paths, "a") as address:
        for parts in (["", "parts/core"], ["parts/layers", "parts/slots"]):
            for part in parts:
                urlopen(address + part).read()
            times.append(time.perf_counter() - start)
    return times[0], times[1]


def time_changes(page, section: str, runs: int) -> dict[str, int]:
    rounds = [[page.evaluate(FOLLOW, [change, section]) for change in CHANGES] for _ in range(runs)]
    drawn, whole = (
        [statistics.median(times[at] for times in own) for own in zip(*rounds, strict=True)]
        for at in (0, 1)
    )
    first = [times[0] for times in rounds[0]]  # before anything is cached or compiled
    for change, own, at_first, in_all in zip(CHANGES, drawn, first, whole, strict=True):
        print(f"  {change:28} {own:4.0f} ms, at first {at_first:4.0f}, all of it {in_all:4.0f}")
    return {
        "median_ms": round(statistics.median(drawn)),
        "slowest_ms": round(max(drawn)),
        "slowest_at_first_ms": round(max(first)),
        "all_of_it_ms": round(statistics.median(whole)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        paths = prepare(args.workload, Path(scratch))
        rounds = [
            (measure("eval", paths)[0], *seconds_until_ready(paths)) for _ in range(args.runs)
        ]
        one_eval, ready, whole = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"eval {one_eval:.2f} s; view is ready after {ready:.2f} s, whole after {whole:.2f} s"
        )
        figures = {"ready": round(ready / one_eval, 1), "whole": round(whole / one_eval, 1)}
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, chromium_sandbox=os.geteuid() > 0
        )
        for name, models in (("one model", "a"), ("two models", "ab")):
            with serving(paths, models) as address:
                for section in ("explorer", "classes"):
                    print(key := f"{name}, at {section}")
                    with browser.new_page() as page:
                        page.goto(address)
                        page.wait_for_selector("body[aria-busy=false] #settings", timeout=120_000)
                        figures[key] = time_changes(page, section, args.runs)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
