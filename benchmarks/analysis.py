#!/usr/bin/env python3
"""Time the commands that follow a score, in runs of `deteval eval`: whole processes, taken in turn.

usage: analysis.py WORKLOAD_DIR [--only NAME...] [--runs 1]

Model B is the workload's detector with jittered scores and a tenth of its detections dropped. The
pictures are 250 JPEGs of noise, the hardest kind to compress, shared by the images. hotcoco's
1,000 resamples would take minutes, so their time is extrapolated from --peer-resamples; it counts
the resampling alone, and is set against deteval's whole command. The last line is JSON.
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

import numpy as np
from PIL import Image

RESAMPLES = 1000
HOTCOCO = """
import sys, time
from hotcoco import COCO, COCOeval, compare
gt = COCO(sys.argv[1])
runs = [COCOeval(gt, gt.loadRes(path), "bbox") for path in sys.argv[2:4]]
for run in runs:
    run.evaluate()
seconds = []
for resamples in (0, int(sys.argv[4])):
    start = time.perf_counter()
    compare(*runs, n_bootstrap=resamples)
    seconds.append(time.perf_counter() - start)
print((seconds[1] - seconds[0]) / int(sys.argv[4]))
"""
COMMANDS = {
    "eval": "eval {gt} {a}",
    "interval": f"eval {{gt}} {{a}} --resamples {RESAMPLES}",
    "compare": f"compare {{gt}} {{a}} {{b}} --resamples {RESAMPLES}",
    "check": "check {gt} {b} --baseline {a} --config {settings}",
    "ten_models": "compare {gt} " + " ".join(f"{{model{at}}}" for at in range(10)),
    "tune": "tune {gt} {a} -o {out}/settings.json",
    "apply": "apply {out}/settings.json {a} {out}/applied.json --no-cuts --overwrite",
    "thresholds": "thresholds {gt} {a}",
    "explain": "explain {gt} {a}",
    "diff": "diff {a} {b}",
    "save": "eval {gt} {a} --save {out}/run.deteval",
    "to_csv": "convert {a} {out}/dt.csv --overwrite",
    "to_parquet": "convert {a} {out}/dt.parquet --overwrite",
    "audit": "audit {gt} {a}",
    "diagnose": "diagnose {gt} {a}",
    "report": "report {gt} {a} -o {page}",
    "report_pictures": "report {gt} {a} --images {pictures} -o {page}",
    "report_two": "report {gt} {a} {b} --images {pictures} -o {page}",
}


def requirements(truth: dict, scratch: Path) -> str:
    """Return settings with 20 requirements, 13 of them with an interval, and write the slices."""
    rows = (
        f"{one['id']},{'day' if at % 4 else 'night'}\n" for at, one in enumerate(truth["images"])
    )
    (scratch / "slices.csv").write_text("image_id,light\n" + "".join(rows))
    first, second, third = (f"class = {one['id']}" for one in truth["categories"][:3])
    night, at_score = 'slice = "light=night"', "score = 0.4"
    floor, bound, drop = "min = 0.01", "by_bound = true", "max_drop = 0.2"
    tables = [
        ("mmAP", floor),
        ("mmAP", drop),
        ("AP50", floor, bound),
        ("AP75", drop),
        ("APs", floor),
        ("AR100", floor),
        ("mmAP", 'class = "each"', "min = 0"),
        ("mmAP", first, drop),
        ("AP50", second, drop),
        ("AP50", third, floor, bound),
        ("mmAP", night, floor),
        ("mmAP", night, third, drop),
        ("precision", at_score, floor, bound),
        ("recall", at_score, drop),
        ("recall", at_score, first, night, drop),
        ("recall", at_score, second, floor, bound),
        ("f1", at_score, drop),
        ("f1", at_score, night, floor),
        ("false_alarms_per_image", at_score, "max = 100", bound),
        ("count_error", at_score, "max = 100"),
    ]
    text = "".join(
        f'[[require]]\nmetric = "{name}"\n' + "\n".join(keys) + "\n" for name, *keys in tables
    )
    return 'slices = "slices.csv"\n' + text


def prepare(workload: Path, scratch: Path) -> dict[str, Path]:
    paths = {"gt": workload / "gt.json", "a": workload / "dt.json", "b": scratch / "b.json"}
    paths |= {"pictures": scratch / "pictures", "page": scratch / "report.html", "out": scratch}
    rng, found = np.random.default_rng(0), json.loads(paths["a"].read_text())
    changes = zip(found, rng.random(len(found)), rng.uniform(0.9, 1, len(found)), strict=True)
    kept = [each | {"score": each["score"] * by} for each, luck, by in changes if luck < 0.9]
    paths["b"].write_text(text := json.dumps(kept))
    for at in range(10):
        # Each further model lacks one more of B's first detections.
        paths[f"model{at}"] = scratch / f"model{at}.json"
        paths[f"model{at}"].write_text("[" + text[len(json.dumps(kept[:at])) if at else 1 :])
    for at in range(250):
        Image.fromarray(rng.integers(0, 256, (480, 640, 3), np.uint8)).save(scratch / f"{at}.jpg")
    paths["pictures"].mkdir()
    truth, paths["settings"] = json.loads(paths["gt"].read_text()), scratch / "deteval.toml"
    paths["settings"].write_text(requirements(truth, scratch))
    for at, image in enumerate(truth["images"]):
        os.link(scratch / f"{at % 250}.jpg", paths["pictures"] / image["file_name"])
    return paths


def measure(name: str, paths: dict[str, Path]) -> tuple[float, float, float]:
    """Return wall seconds, CPU seconds, and the megabytes of the page if one was written."""
    words = [word.format(**paths) for word in COMMANDS[name].split()]
    start, before = time.perf_counter(), os.times()
    run = subprocess.run(
        [sys.executable, "-m", "deteval", *words], capture_output=True, check=False
    )
    seconds, after = time.perf_counter() - start, os.times()
    if run.returncode not in ((0, 3) if name == "check" else (0,)):
        sys.exit(f"{name} failed: {run.stderr.decode()}")
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return seconds, cpu, paths["page"].stat().st_size / 1e6 if words[0] == "report" else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    choices = [*list(COMMANDS)[1:], "hotcoco"]
    parser.add_argument("workload", type=Path)
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--peer-resamples", type=int, default=20)
    args = parser.parse_args()

    wanted = {"eval", *args.only, *(["compare"] if {"hotcoco", "check"} & {*args.only} else [])}
    wanted |= {"tune"} if "apply" in wanted else set()
    cpu = {}
    names, seconds, ratios = [name for name in COMMANDS if name in wanted], {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        paths = prepare(args.workload, Path(scratch))
        # The unit is short, and so is measured more often. The first run warms the file cache.
        evals = [measure("eval", paths) for _ in range(6)][1:]
        rounds = [[measure(name, paths) for name in names] for _ in range(args.runs)]
        for name, runs in zip(names, zip(*rounds, strict=True), strict=True):
            timed = [*runs, *evals] if name == "eval" else runs
            seconds[name], cpu[name], size = map(statistics.median, zip(*timed, strict=True))
            ratios[name] = round(seconds[name] / seconds["eval"], 1)
            page = f" {size:6.2f} MB" if size else ""
            print(f"{name:16} {seconds[name]:7.2f} s {ratios[name]:6.1f} runs of eval{page}")
        if "check" in args.only:
            ratios["check_over_compare_cpu"] = round(cpu["check"] / cpu["compare"], 2)
        if "hotcoco" in args.only:
            words = [*(paths[each] for each in ("gt", "a", "b")), str(args.peer_resamples)]
            output = subprocess.check_output([sys.executable, "-c", HOTCOCO, *words], text=True)
            peer = RESAMPLES * float(output.split()[-1])
            ratios["speedup_over_hotcoco"] = round(peer / seconds["compare"], 1)
            print(f"{'hotcoco':16} {peer:7.2f} s, extrapolated")
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
