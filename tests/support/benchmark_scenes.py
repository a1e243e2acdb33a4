"""Seeded sets in each benchmark's files. fixtures/oracles has the scores of some of them."""

import json
import runpy
from pathlib import Path
from random import Random

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
WRITERS = runpy.run_path(str(BENCHMARKS / "protocol_workloads.py"))
SEEDS = range(6)


def write_nuscenes(folder, seed):
    """Odd seeds have scores of one decimal, so that most tie and many are 0."""
    samples = (4, 12, 80)[seed % 3]
    WRITERS["nuscenes"](folder, seed, samples, boxes=(0, 60), digits=1 if seed % 2 else 7)
    return folder / "v1.0-trainval", folder / "results.json"


def write_crowdpose(folder, seed):
    rng, images, people, poses = Random(seed), [], [], []
    for image in range(1, 41):
        index = rng.choice([0, 0.1, 0.2, 0.5, 0.8, 1.3])
        images.append({"id": image, "file_name": f"{image}.jpg", "crowdIndex": index})
        where = {"image_id": image, "category_id": 1}
        for _ in range(rng.randrange(6)):
            box = [
                rng.uniform(0, 60),
                rng.uniform(0, 60),
                rng.uniform(30, 90),
                rng.uniform(60, 200),
            ]
            points = [
                (box[0] + rng.random() * box[2], box[1] + rng.random() * box[3]) for _ in range(14)
            ]
            states = rng.choices(rng.choice([[0], [0, 1], [0, 1, 2], [2], [1, 2]]), k=14)
            numbers = [
                n
                for (x, y), v in zip(points, states, strict=True)
                for n in ((x, y, v) if v else (0, 0, 0))
            ]
            people.append(
                where | {"id": len(people) + 1, "bbox": box, "keypoints": numbers}
                | {"num_keypoints": states.count(2), "iscrowd": int(rng.random() < 0.05)}
            )  # fmt: skip
            for spread in rng.choices([0, 2, 6, 12, 40], k=rng.choice([0, 1, 2, 9])):
                moved = [
                    (x + rng.uniform(-spread, spread), y + rng.uniform(-spread, spread), 1)
                    for x, y in points
                ]
                flat = [
                    number * bool(spread) for point in moved for number in point
                ]  # or all absent
                poses.append(
                    where | {"keypoints": flat, "score": round(rng.random() / (1 + spread / 9), 2)}
                )
    truth = {"images": images, "annotations": people, "categories": [{"id": 1, "name": "person"}]}
    for name, content in (("gt.json", truth), ("dt.json", poses)):
        (folder / name).write_text(json.dumps(content))
    return folder / "gt.json", folder / "dt.json"


def write_kitti(folder, seed):
    WRITERS["kitti"](folder, frames=20, detections=300)
    return folder / "label_2", folder / "results"


def write_widerface(folder, seed):
    WRITERS["widerface"](folder, images=6, events=2)
    return folder / "ground_truth", folder / "pred"


def _people(seed):
    """For each of 12 images, rows of a class, a box, a detection near it and its score."""
    rng = Random(seed)

    def row(place):
        box = [100 * place + rng.randrange(9), rng.randrange(50), 40, rng.randrange(30, 140)]
        return 1 + place % 2, box, [side + rng.uniform(0, 12) for side in box], rng.random()

    return {image: [row(place) for place in range(6)] for image in range(1, 13)}


def _written(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)


def write_visdrone(folder, seed):
    """The first object of each image and its detection lie in an ignored region."""
    for image, rows in _people(seed).items():
        labels = [[0, 0, 90, 300, 0, 0, 0, 0], *([*box, 1, label, 0, 0] for label, box, *_ in rows)]
        results = [[*box, score, label, -1, -1] for label, _, box, score in rows]
        for side, lines in (("annotations", labels), ("results", results)):
            text = "".join(",".join(map(str, line)) + "\n" for line in lines)
            _written(folder, {f"{side}/{image}a.txt": text})
    return folder / "annotations", folder / "results"


def write_citypersons(folder, seed):
    scene, objects, detections = _people(seed), [], []
    for image, rows in scene.items():
        for label, box, detected, score in rows:
            where = {"image_id": image, "category_id": label}
            objects.append(where | {"bbox": box, "height": box[3], "vis_ratio": box[0] % 9 / 8})
            detections.append(where | {"bbox": detected, "score": score})
    truth = {
        "images": [{"id": image} for image in scene],
        "categories": [{"id": 1, "name": "pedestrian"}, {"id": 2, "name": "rider"}],
        "annotations": [row | {"id": at + 1} for at, row in enumerate(objects)],
    }
    _written(folder, {"gt.json": json.dumps(truth), "dt.json": json.dumps(detections)})
    return folder / "gt.json", folder / "dt.json"


def write_crowdhuman(folder, seed):
    lines = {"gt.odgt": "", "dt.odgt": ""}
    for image, rows in _people(seed).items():
        people = [
            {"tag": "person", "fbox": box, "extra": {"ignore": int(at == 0)}}
            for at, (_, box, *_) in enumerate(rows)
        ]
        boxes = [{"tag": 1, "box": box, "score": score} for *_, box, score in rows]
        where = {"ID": f"image{image}", "width": 640, "height": 480}
        lines["gt.odgt"] += json.dumps(where | {"gtboxes": people}) + "\n"
        lines["dt.odgt"] += json.dumps(where | {"dtboxes": boxes}) + "\n"
    _written(folder, lines)
    return folder / "gt.odgt", folder / "dt.odgt"
