#!/usr/bin/env python3
"""Write workloads of real detector output, by repeating public sets under new image ids.

usage: real_workloads.py DATA_DIR OUT_DIR

DATA_DIR has a folder for each set, with gt.json and dt.json. The sets are small, so they are
repeated until reading and scoring outweigh the start of a process.
"""

import argparse
import json
from pathlib import Path

SETS = {  # the folder, and the number of copies
    "real-boxes": ("coco_medical_waste", 400),
    "real-masks": ("coco_blood_cells_segm", 400),
    "real-keypoints": ("coco_keypoints_val2017_250", 240),
}


def write(source: Path, copies: int, out: Path) -> None:
    truth, results = (json.loads((source / f"{name}.json").read_text()) for name in ("gt", "dt"))
    stride = 1 + max(image["id"] for image in truth["images"])
    images, objects, detections = [], [], []
    for shift in range(1, copies * stride, stride):
        images += [image | {"id": image["id"] + shift} for image in truth["images"]]
        for rows, repeated in ((truth["annotations"], objects), (results, detections)):
            repeated += [row | {"image_id": row["image_id"] + shift} for row in rows]
    for number, row in enumerate(objects, 1):
        row["id"] = number
    tables = {
        "info": {},
        "images": images,
        "annotations": objects,
        "categories": truth["categories"],
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "gt.json").write_text(json.dumps(tables))
    (out / "dt.json").write_text(json.dumps(detections))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for name, (folder, copies) in SETS.items():
        write(args.data / folder, copies, args.out / name)
