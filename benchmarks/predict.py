#!/usr/bin/env python3
"""Time `deteval predict` beside the maker's plain loop: whole processes, taken in turn.

usage: predict.py [MODEL] [--images DIR] [--count 100] [--runs 3] [--input-size N] [--device cpu]

Run it with the Python of .venv/frameworks. MODEL is ultralytics:FILE or hf:NAME; the default is an
untrained YOLO11n, which gives 300 boxes a picture. Without --images, the pictures are JPEG files of
640 by 480 pixels. Both sides write the same number of detections as JSON. Memory is then measured
on four times as many pictures. The last line is JSON: deteval's median time over the loop's, and
the KiB that each further picture adds to the peak of each.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

UNTRAINED = """
import sys, torch
from ultralytics import YOLO
torch.manual_seed(0)
network = YOLO("yolo11n.yaml").model
for branch in network.model[-1].cv3:
    branch[-1].bias.data[:] = -20
network.model[-1].cv3[-1][-1].bias.data[:3] = -2
for branch in network.model[-1].cv2:
    branch[-1].bias.data.view(4, -1)[:, 1] = 9  # small boxes, which suppression keeps
torch.save({"model": network, "train_args": {}}, sys.argv[1])
"""
LOOPS = {
    "ultralytics": """
from ultralytics import YOLO
options = {"imgsz": int(size)} if size else {}
results = YOLO(model).predict(
    folder, conf=0.001, device=device, stream=True, verbose=False, **options
)
for result in results:
    add(result.path, result.boxes.xyxy, result.boxes.conf, result.boxes.cls)
""",
    "hf": """
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection
processor = AutoImageProcessor.from_pretrained(model)
if size:
    edges = {"shortest_edge": int(size), "longest_edge": round(int(size) * 1333 / 800)}
    processor = AutoImageProcessor.from_pretrained(model, size=edges)
network = AutoModelForObjectDetection.from_pretrained(model).to(device)
for path in sorted(Path(folder).iterdir()):
    picture = Image.open(path).convert("RGB")
    with torch.no_grad():
        outputs = network(**processor(images=picture, return_tensors="pt").to(device))
    (one,) = processor.post_process_object_detection(outputs, 0, [picture.size[::-1]])
    add(path, one["boxes"], one["scores"], one["labels"])
""",
}
FRAME = """
import json, sys
from pathlib import Path
model, folder, output, device, size = sys.argv[1:]
records = []
def add(path, *columns):
    name = Path(path).stem
    for (x, y, right, bottom), score, label in zip(*(column.tolist() for column in columns)):
        box = [x, y, right - x, bottom - y]
        records.append(dict(image_id=name, category_id=int(label), bbox=box, score=score))
{loop}
Path(output).write_text(json.dumps(dict(annotations=records)))
"""


def picture_folder(folder: Path, count: int, images: Path | None) -> Path:
    """Fill a folder with links to the first of these pictures, or to painted ones."""
    if images is None:
        import numpy as np
        from PIL import Image

        (images := folder.with_suffix(".painted")).mkdir()
        for number in range(10):
            blocks = np.random.default_rng(number).integers(0, 256, (60, 80, 3), np.uint8)
            Image.fromarray(blocks).resize((640, 480)).save(images / f"{number}.jpg", quality=90)
    folder.mkdir()
    for number, path in zip(range(count), cycle(sorted(images.glob("*.jpg")))):
        (folder / f"{number:06d}.jpg").symlink_to(path.resolve())
    return folder


def commands(args: argparse.Namespace, folder: Path, work: Path) -> dict[str, list[str]]:
    maker, _, model = args.model.partition(":")
    ours = [Path(sys.executable).with_name("deteval"), "predict", args.model, folder]
    ours += ["-o", work / "deteval.json", "--device", args.device]
    ours += ["--input-size", args.input_size] if args.input_size else []
    loop = [sys.executable, "-c", FRAME.format(loop=LOOPS[maker]), model, folder]
    loop += [work / "loop.json", args.device, args.input_size]
    return {"deteval": list(map(str, ours)), "loop": list(map(str, loop))}


def measure(command: list[str]) -> tuple[float, float, float]:
    """Return the wall seconds, the CPU seconds and the peak MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(args: argparse.Namespace, work: Path) -> None:
    if args.model is None:
        subprocess.run([sys.executable, "-c", UNTRAINED, work / "untrained.pt"], check=True)
        args.model = f"ultralytics:{work / 'untrained.pt'}"
    few = commands(args, picture_folder(work / "few", args.count, args.images), work)
    runs = [{name: measure(command) for name, command in few.items()} for _ in range(args.runs)]
    counts = {len(json.loads((work / f"{name}.json").read_text())["annotations"]) for name in few}
    if len(counts) > 1:
        sys.exit(f"the numbers of detections differ: {counts}")
    print(f"{args.count} pictures, {counts.pop():,} detections")
    many = commands(args, picture_folder(work / "many", 4 * args.count, args.images), work)
    walls, growth = {}, {}
    for name in few:
        walls[name], cpu, peak = map(
            statistics.median, zip(*(run[name] for run in runs), strict=True)
        )
        later = measure(many[name])[2]
        growth[name] = round((later - peak) * 1024 / (3 * args.count), 1)
        print(f"{name:8} {walls[name]:6.1f} s, CPU {cpu:6.1f} s, {peak:.0f} MiB, then {later:.0f}")
    ratio = round(walls["deteval"] / walls["loop"], 3)
    print(json.dumps({"time_over_loop": ratio, "kib_per_picture": growth}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?")
    parser.add_argument("--images", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--input-size", default="")
    parser.add_argument("--device", default="cpu")
    os.environ["YOLO_OFFLINE"] = "true"
    with tempfile.TemporaryDirectory() as work:
        compare(parser.parse_args(), Path(work))
