"""Seeded sets in the files of nuScenes and CrowdPose, whose scores fixtures/oracles records."""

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
