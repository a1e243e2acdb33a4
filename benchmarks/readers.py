#!/usr/bin/env python3
"""Time `deteval.read` on 500,000 boxes in the formats of other tools, beside a bare parse.

usage: readers.py FOLDER [--runs 3] [--per-image 20] [FORMAT ...]

The bare parse is `json.load` of each file, or `json.loads` of each line, or reading the lines and
splitting each into its fields. For a model's answers, it parses or splits each answer as well. Each
is run in a process of its own, after the imports, and the fastest run counts.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import deteval

BOXES, WIDTH, HEIGHT = 500_000, 1280, 720
NAMES = ("car", "person", "truck", "bicycle", "bus", "dog", "sign", "light")


class Box(NamedTuple):
    label: int
    score: float
    x: float
    y: float
    w: float
    h: float

    @property
    def name(self) -> str:
        return NAMES[self.label]

    @property
    def corners(self) -> tuple[float, ...]:
        return self.x, self.y, round(self.x + self.w, 2), round(self.y + self.h, 2)

    def on_grid(self, side: int) -> list[int]:
        return [
            int(n / length * side)
            for n, length in zip(self.corners, (WIDTH, HEIGHT) * 2, strict=True)
        ]


Scene = dict[str, list[Box]]
Files = dict[str, str]


def make_scene(per_image: int, count: int = BOXES) -> Scene:
    rng = np.random.default_rng(0)
    size = rng.uniform(8, 200, (count, 2))
    numbers = np.hstack([rng.uniform(0, (WIDTH, HEIGHT) - size), size]).round(2).tolist()
    labels, scores = (
        rng.integers(0, len(NAMES), count).tolist(),
        rng.random(count).round(4).tolist(),
    )
    boxes = [Box(*about, *box) for *about, box in zip(labels, scores, numbers, strict=True)]
    starts = range(0, count, per_image)
    return {f"img_{n:06d}": boxes[start : start + per_image] for n, start in enumerate(starts)}


def named(keys: str, *values: Any) -> dict[str, Any]:
    return dict(zip(keys.split(), values, strict=True))


def one_list(record: Callable[[str, list[Box]], Any]) -> Callable[[Scene], Files]:
    return lambda scene: {
        "a.json": json.dumps([record(f"{n}.jpg", boxes) for n, boxes in scene.items()])
    }


def json_lines(record: Callable[[str, list[Box]], Any]) -> Callable[[Scene], Files]:
    return lambda scene: {
        "a.jsonl": "\n".join(json.dumps(record(f"{n}.jpg", boxes)) for n, boxes in scene.items())
    }


def json_files(document: Callable[[list[Box]], Any]) -> Callable[[Scene], Files]:
    return lambda scene: {
        f"{name}.json": json.dumps(document(boxes)) for name, boxes in scene.items()
    }


def text_files(line: Callable[[Box], str]) -> Callable[[Scene], Files]:
    return lambda scene: {
        f"{name}.txt": "\n".join(map(line, boxes)) for name, boxes in scene.items()
    }


def answers(text: Callable[[list[Box]], str]) -> Callable[[Scene], Files]:
    return json_lines(lambda image, boxes: {"image": image, "answer": text(boxes)})


def every_box(scene: Scene) -> Iterator[tuple[int, str, Box]]:
    return (
        (n, f"{name}.jpg", box) for n, (name, boxes) in enumerate(scene.items(), 1) for box in boxes
    )


def joined(separator: str, *values: Any) -> str:
    return separator.join(map(str, values))


def label_studio(image: str, boxes: list[Box]) -> Any:
    def region(number: int, b: Box) -> Any:
        percent = b.x / WIDTH * 100, b.y / HEIGHT * 100, b.w / WIDTH * 100, b.h / HEIGHT * 100
        value = named("x y width height rotation rectanglelabels", *percent, 0, [b.name])
        about = f"r{number}", "rectanglelabels", "label", "image", WIDTH, HEIGHT, value
        return named("id type from_name to_name original_width original_height value", *about)

    return {
        "data": {"image": image},
        "annotations": [{"result": [region(*one) for one in enumerate(boxes)]}],
    }


def via(scene: Scene) -> Files:
    def region(b: Box) -> Any:
        shape = named("name x y width height", "rect", *map(round, b[2:]))
        return {"shape_attributes": shape, "region_attributes": {"class": b.name}}

    keys = "filename size regions file_attributes"
    images = {
        name: named(keys, f"{name}.jpg", 1, list(map(region, boxes)), {})
        for name, boxes in scene.items()
    }
    return {"a.json": json.dumps(images)}


def supervisely(boxes: list[Box]) -> Any:
    def drawn(b: Box) -> Any:
        points = {"exterior": np.reshape(b.corners, (2, 2)).astype(int).tolist(), "interior": []}
        return named("geometryType classTitle tags points", "rectangle", b.name, [], points)

    return {
        "size": {"width": WIDTH, "height": HEIGHT},
        "tags": [],
        "objects": list(map(drawn, boxes)),
    }


def darknet(image: str, boxes: list[Box]) -> Any:
    def found(b: Box) -> Any:
        box = named("center_x center_y width height", *(round(n / WIDTH, 6) for n in b[2:]))
        return named("class_id name relative_coordinates confidence", b.label, b.name, box, b.score)

    return {"filename": image, "objects": list(map(found, boxes))}


def fenced(key: str) -> Callable[[list[Box]], str]:
    return lambda boxes: (
        f"```json\n{json.dumps([{key: b.on_grid(1000), 'label': b.name} for b in boxes])}\n```"
    )


WRITERS: dict[str, Callable[[Scene], Files]] = {
    "label-studio": one_list(label_studio),
    "via": via,
    "supervisely": json_files(supervisely),
    "createml": one_list(
        lambda image, boxes: {
            "image": image,
            "annotations": [
                {"label": b.name, "coordinates": named("x y width height", *b[2:])} for b in boxes
            ],
        }
    ),
    "huggingface": json_lines(
        lambda image, boxes: {
            "file_name": image,
            "objects": {"bbox": [b[2:] for b in boxes], "categories": [b.label for b in boxes]},
        }
    ),
    "crowdhuman": json_lines(
        lambda image, boxes: {
            "ID": image,
            "gtboxes": [
                named("tag fbox vbox hbox extra", "person", *[b[2:]] * 3, {"occ": 1}) for b in boxes
            ],
        }
    ),
    "bdd100k": one_list(
        lambda image, boxes: {
            "name": image,
            "labels": [
                named(
                    "category attributes box2d",
                    b.name,
                    {"occluded": False},
                    named("x1 y1 x2 y2", *b.corners),
                )
                for b in boxes
            ],
        }
    ),
    "darknet-json": one_list(darknet),
    "roboflow": json_files(
        lambda boxes: {
            "image": {"width": WIDTH, "height": HEIGHT},
            "predictions": [
                named("class confidence x y width height", b.name, *b[1:]) for b in boxes
            ],
        }
    ),
    "ultralytics-results": json_files(
        lambda boxes: [
            named("name class confidence box", b.name, *b[:2], named("x1 y1 x2 y2", *b.corners))
            for b in boxes
        ]
    ),
    "records": lambda scene: {
        "a.json": json.dumps(
            [
                named(
                    "file_name class_name confidence x_min y_min x_max y_max",
                    image,
                    b.name,
                    b.score,
                    *b.corners,
                )
                for _, image, b in every_box(scene)
            ]
        )
    },
    "kitti": text_files(
        lambda b: joined(
            " ", b.name, "0.00 0 -1.31", *b.corners, "1.52 1.63 3.91 2.10 1.55 21.40 -1.22"
        )
    ),
    "visdrone": text_files(lambda b: joined(",", *map(round, b[2:]), 1, b.label + 1, 0, 0)),
    "mot": lambda scene: {
        "det.txt": "\n".join(
            joined(",", frame, -1, *b[2:], b.score, -1, -1, -1) for frame, _, b in every_box(scene)
        )
    },
    "retinanet": lambda scene: {
        "a.csv": "\n".join(
            joined(",", image, *b.corners, b.name) for _, image, b in every_box(scene)
        )
    },
    "kaggle": lambda scene: {
        "a.csv": "ImageId,PredictionString\n"
        + "\n".join(
            name + "," + " ".join(joined(" ", b.name, b.score, *b.corners) for b in boxes)
            for name, boxes in scene.items()
        )
    },
    "gemini": answers(fenced("box_2d")),
    "qwen3-vl": answers(fenced("bbox_2d")),
    "qwen2-vl": answers(
        lambda boxes: "".join(
            "<|object_ref_start|>{}<|object_ref_end|><|box_start|>({},{}),({},{})<|box_end|>".format(
                b.name, *b.on_grid(1000)
            )
            for b in boxes
        )
    ),
    "paligemma": answers(
        lambda boxes: " ; ".join(
            "".join(f"<loc{n:04d}>" for n in b.on_grid(1024)) + f" {b.name}" for b in boxes
        )
    ),
    "florence-2": answers(
        lambda boxes: "".join(
            b.name + "".join(f"<loc_{n}>" for n in b.on_grid(1000)) for b in boxes
        )
    ),
}


def parse_bare(folder: Path) -> list[Any]:
    parsed = []
    for path in sorted(folder.iterdir()):
        with path.open() as file:
            if path.suffix == ".json":
                parsed.append(json.load(file))
            elif path.suffix == ".jsonl":
                parsed.append([with_answer_parsed(json.loads(line)) for line in file])
            else:
                parsed.append([line.replace(",", " ").split() for line in file])
    return parsed


def with_answer_parsed(record: dict[str, Any]) -> Any:
    if (text := record.get("answer")) is None:
        return record
    return json.loads(text[7:-3]) if text.startswith("```") else re.split("[<>(),]+", text)


def time_one(what: str, folder: Path) -> float:
    name = folder.name
    paths = [path for path, _ in zip(folder.iterdir(), range(2), strict=False)]
    start = time.perf_counter()
    if what == "bare":
        kept: Any = parse_bare(folder)
    else:
        kept = deteval.read(
            folder if len(paths) > 1 else paths[0], name if name == "qwen3-vl" else None
        )
        assert len(kept) == BOXES
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("formats", nargs="*", default=list(WRITERS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--per-image", type=int, default=20)
    parser.add_argument("--time", choices=("bare", "deteval"), help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if arguments.time:
        deteval.read  # noqa: B018  (it is imported on first use)
        print(time_one(arguments.time, arguments.folder))
        return
    scene = make_scene(arguments.per_image)
    for name in arguments.formats:
        folder = arguments.folder / str(arguments.per_image) / name
        if not folder.exists():
            folder.mkdir(parents=True)
            for file, text in WRITERS[name](scene).items():
                (folder / file).write_text(text)
        command = [sys.executable, "-W", "ignore", __file__, str(folder), "--time"]
        runs = [
            [float(subprocess.check_output([*command, what])) for what in ("bare", "deteval")]
            for _ in range(arguments.runs)
        ]
        bare, ours = np.min(runs, axis=0)
        print(f"{name:20} {bare:5.2f} s bare {ours:5.2f} s read {ours / bare:4.1f}x", flush=True)


if __name__ == "__main__":
    main()
