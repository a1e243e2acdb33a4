#!/usr/bin/env python3
"""Show that work grows linearly: each input at its usual size, and at ten times that.

usage: growth.py [NAME...]

Each is measured in a new process, which first takes a small input so that its imports do not count.
Linear growth gives ratios of about 10, and quadratic growth about 100.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from growth_cases import CASES
from readers import WRITERS, make_scene

import deteval

USUAL = {**dict.fromkeys(WRITERS, 50_000), "saved-result": 500_000, "settings": 1_203}
USUAL |= {name: size for name, (_, size) in CASES.items()}
SCRIPT = r"""
import pathlib, re, sys, time, deteval
name, small, path, here = sys.argv[1:]
sys.path.insert(0, here)
from growth_cases import CASES
def prepared(path):
    if name in CASES:
        return CASES[name][0](pathlib.Path(path), int(pathlib.Path(path).name))
    return lambda: read(path)
def read(path):
    if name == "saved-result":
        return deteval.load(path)
    if name == "settings":
        return deteval.apply(path, deteval.Detections.from_arrays([1], [1], [[0, 0, 9, 9]], [1]))
    return deteval.read(path, name if name == "qwen3-vl" else None)
def kilobytes(field):
    return int(re.search(field + r":\s*(\d+)", open("/proc/self/status").read())[1])
prepared(small)()
work = prepared(path)
before, start = kilobytes("VmRSS"), time.perf_counter()
work()
print(time.perf_counter() - start, (kilobytes("VmHWM") - before) / 1024)
"""
scene = cache(make_scene)


def write_saved_result(path: Path, detections: int) -> None:
    rng = np.random.default_rng(0)
    image, label = np.arange(detections) // 100, rng.integers(0, 80, detections)
    boxes = rng.uniform(10, 300, (detections, 4))
    truth = deteval.GroundTruth.from_arrays(
        image[::10], label[::10], boxes[::10], box_format="xywh"
    )
    found = deteval.Detections.from_arrays(
        image, label, boxes, rng.random(detections), box_format="xywh"
    )
    deteval.evaluate(truth, found).save(path)


def write_settings(path: Path, classes: int) -> None:
    sample = Path(__file__).parents[1] / "fixtures" / "stored" / "settings-1.json"
    points = np.linspace(0, 1, 50).tolist()
    entry = {"cut": 0.5, "calibration": {"scores": points, "values": points}}
    listed = [entry | {"id": number, "name": str(number)} for number in range(classes)]
    path.write_text(json.dumps(json.loads(sample.read_text()) | {"classes": listed}))


def write_input(name: str, size: int, path: Path) -> Path:
    if name in CASES:  # it writes what it needs, and takes its size from the folder's name
        path.mkdir()
        return path
    if name not in WRITERS:
        (write_settings if name == "settings" else write_saved_result)(path, size)
        return path
    path.mkdir()
    files = WRITERS[name](scene(20, size))
    for file, text in files.items():
        (path / file).write_text(text)
    return path if len(files) > 1 else path / next(iter(files))


def measure(name: str, small: Path, path: Path) -> np.ndarray:
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT, name, str(small), str(path)]
    command.append(str(Path(__file__).parent))
    return np.min([list(map(float, subprocess.check_output(command).split())) for _ in "ab"], 0)


def main() -> None:
    warnings.simplefilter("ignore", deteval.InputWarning)
    for name in sys.argv[1:] or USUAL:
        with tempfile.TemporaryDirectory() as folder:
            sizes = (200, USUAL[name], 10 * USUAL[name])
            small, *paths = (write_input(name, size, Path(folder, str(size))) for size in sizes)
            usual, large = (measure(name, small, path) for path in paths)
        time, memory = large / usual
        print(
            f"{name:20} {large[0]:5.2f} s, {time:4.1f}x  {large[1]:5.0f} MiB, {memory:4.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
