#!/usr/bin/env python3
"""Write a seeded, synthetic set in a benchmark's own files, at the size of its validation split.

usage: protocol_workloads.py kitti|nuscenes|widerface OUT
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np

# Each category, its class, its share, and its width, length and height.
CATEGORIES = [
    ("vehicle.car", "car", 30, (1.9, 4.6, 1.7)),
    ("vehicle.truck", "truck", 6, (2.5, 6.9, 2.8)),
    ("vehicle.bus.rigid", "bus", 3, (2.9, 11, 3.5)),
    ("vehicle.trailer", "trailer", 3, (2.9, 12, 3.9)),
    ("vehicle.construction", "construction_vehicle", 3, (2.7, 6.4, 3.2)),
    ("human.pedestrian.adult", "pedestrian", 18, (0.7, 0.7, 1.8)),
    ("vehicle.motorcycle", "motorcycle", 3, (0.8, 2.1, 1.5)),
    ("vehicle.bicycle", "bicycle", 4, (0.6, 1.7, 1.3)),
    ("movable_object.trafficcone", "traffic_cone", 8, (0.4, 0.4, 1.1)),
    ("movable_object.barrier", "barrier", 12, (2.5, 0.5, 1)),
    ("static_object.bicycle_rack", "bicycle", 2, (9, 14, 3)),
    ("animal", "pedestrian", 1, (0.4, 0.9, 0.6)),
]
ATTRIBUTES = ["vehicle.moving", "vehicle.parked", "cycle.with_rider", "pedestrian.standing"]


def nuscenes(out: Path, seed=0, samples=6019, boxes=(100, 500), digits=7) -> None:
    """Scenes of 40 samples, with a few long pauses. Scores have `digits` decimals."""
    rng, tables, results = Random(seed), defaultdict(list), {}

    def add(table: str, **fields) -> dict:
        tables[table].append({"token": f"{rng.getrandbits(128):032x}", **fields})
        return tables[table][-1]

    def near(values, spread: float) -> list[float]:
        return [round(value + rng.uniform(-spread, spread), 6) for value in values]

    def box(centre, size, yaw: float) -> dict:
        rotation = near([math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)], 0.01)
        sizes = [round(side * rng.uniform(0.85, 1.15), 6) for side in size]
        return {"translation": centre, "size": sizes, "rotation": rotation}

    def detect(sample: dict, name: str, placed: dict, velocity, score: float) -> None:
        results[sample["token"]].append(
            {"sample_token": sample["token"], **placed, "velocity": near(velocity, 0.6)}
            | {"detection_name": name, "detection_score": round(score, digits)}
            | {"attribute_name": rng.choice(["", *ATTRIBUTES])}
        )

    log = add("log", location="nowhere")
    add("map", filename="", log_tokens=[log["token"]])
    add("visibility", level="v80-100")
    attributes = [add("attribute", name=name)["token"] for name in ATTRIBUTES]
    categories = [(add("category", name=name)["token"], *rest) for name, *rest in CATEGORIES]
    shares = [share for _, _, share, _ in CATEGORIES]
    sensors = [
        add("calibrated_sensor", sensor_token=add("sensor", channel=name, modality="")["token"])
        for name in ("LIDAR_TOP", "CAM_FRONT")
    ]
    n_scenes = max(samples // 40, 1)
    for number in range(n_scenes):
        scene, start = (
            add("scene", name=f"scene-{number:04}", log_token=log["token"]),
            near([900, 900, 0], 600),
        )
        frames, time = [], 1533525598000000 + rng.getrandbits(36)
        for at in range(samples // n_scenes + (number < samples % n_scenes)):
            time += int(rng.uniform(0.45e6, 0.55e6)) * (4 if rng.random() < 0.05 else 1)
            sample = add("sample", timestamp=time, scene_token=scene["token"], prev="", next="")
            ego, results[sample["token"]] = [start[0] + at, start[1], 0], []
            for sensor, is_key in ((sensors[0], True), (sensors[0], False), (sensors[1], True)):
                place = ego if is_key and sensor is sensors[0] else near(ego, 3)
                add(
                    "sample_data", sample_token=sample["token"], is_key_frame=is_key,
                    ego_pose_token=add("ego_pose", translation=place)["token"],
                    calibrated_sensor_token=sensor["token"],
                )  # fmt: skip
            frames.append((sample, ego))
        scene |= {"first_sample_token": frames[0][0]["token"], "nbr_samples": len(frames)}
        for category, name, _, size in rng.choices(categories, shares, k=max(3 * len(frames), 40)):
            instance, first = add("instance", category_token=category), rng.randrange(len(frames))
            centre, velocity, yaw = near(frames[first][1], 42), near([0, 0], 2), rng.uniform(-4, 4)
            centre[2], before = 1, None
            for sample, _ in frames[first : first + rng.randrange(1, 26)]:
                centre = [centre[0] + velocity[0] / 2, centre[1] + velocity[1] / 2, 1]
                row = add(
                    "sample_annotation", sample_token=sample["token"],
                    **box(near(centre, 0.05), size, yaw), instance_token=instance["token"],
                    attribute_tokens=rng.sample(attributes, rng.random() < 0.8),
                    num_lidar_pts=rng.randrange(8), num_radar_pts=rng.randrange(2),
                    prev=before["token"] if before else "", next="",
                )  # fmt: skip
                if before:
                    before["next"] = row["token"]
                before = row
                for _ in range(rng.choice([0, 1, 1, 1, 2])):
                    spread = rng.choice([0.2, 0.5, 1, 3])
                    placed = box(near(centre, spread), size, yaw + rng.choice([0.1, -0.2, 3]))
                    detect(sample, name, placed, velocity, rng.uniform(0.3, 1) / (1 + spread / 3))
        for sample, ego in frames:
            for _ in range(rng.randint(*boxes) - len(results[sample["token"]])):
                _, name, _, size = rng.choice(categories)
                placed = box([*near(ego[:2], 42), 1], size, rng.uniform(-4, 4))
                detect(sample, name, placed, [0, 0], 0.6 * rng.random() ** 4)
    (out / "v1.0-trainval").mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        (out / "v1.0-trainval" / f"{name}.json").write_text(json.dumps(rows, indent=0))
    meta = {
        f"use_{name}": name == "lidar" for name in ("camera", "lidar", "radar", "map", "external")
    }
    (out / "results.json").write_text(json.dumps({"meta": meta, "results": results}))


def kitti(out: Path, frames=7481, detections=120_000) -> None:
    rng = np.random.default_rng(0)
    names = np.array(["Car", "Pedestrian", "Cyclist", "Van", "DontCare"])
    sizes = np.array([[1.5, 1.6, 3.9], [1.7, 0.6, 0.8], [1.7, 0.6, 1.8], [2.2, 1.9, 5], [1, 2, 3]])

    def scatter(count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, and its height, width, length, x, y, z and turn."""
        label = rng.choice(5, count, p=[0.55, 0.1, 0.05, 0.08, 0.22])
        return label, np.c_[
            sizes[label], rng.uniform([-15, 1.5, 6, -3], [15, 1.8, 60, 3], (count, 4))
        ]

    def text(label: np.ndarray, boxes: np.ndarray, levels: np.ndarray, *score: np.ndarray) -> str:
        height, width, length, x, y, z, turn = boxes.T
        half = (length * abs(np.cos(turn)) + width * abs(np.sin(turn))) / 2
        corners = (np.array([x - half, y - height, x + half, y]) * 720 / z).T + [1900, 180] * 2
        rows = np.c_[levels, turn, corners, boxes, *score].round(4)
        return "".join(
            f"{name} {' '.join(f'{v:.8g}' for v in row)}\n"
            for name, row in zip(names[label], rows.tolist(), strict=True)
        )

    for folder in ("label_2", "results"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    for frame in range(frames):
        label, boxes = scatter(1 + rng.poisson(6))
        levels = np.c_[rng.choice([0, 0, 0.2, 0.6], len(label)), rng.integers(0, 3, len(label))]
        (out / "label_2" / f"{frame:06}.txt").write_text(text(label, boxes, levels))
        seen = np.flatnonzero(label < 4).repeat(2)[: detections // frames]
        extra = scatter(detections // frames + (frame < detections % frames) - len(seen))
        found = np.r_[boxes[seen] + rng.normal(0, 0.06, (len(seen), 7)), extra[1]]
        score = rng.random(len(found)) ** np.where(np.arange(len(found)) < len(seen), 0.7, 4)
        said = np.r_[label[seen], extra[0]] % 3
        (out / "results" / f"{frame:06}.txt").write_text(
            text(said, found, np.full((len(found), 2), -1), score)
        )


def widerface(out: Path, images=3226, events=61) -> None:
    """A detector's output down to a low score, as is usual: about 170 boxes an image."""
    from scipy.io import savemat

    def cells(items: list) -> np.ndarray:
        column = np.empty((len(items), 1), object)
        for at, item in enumerate(items):
            column[at, 0] = item
        return column

    def faces(count: int) -> np.ndarray:
        side = rng.lognormal(3, 0.9, (count, 1)).clip(4, 400)
        return np.c_[rng.uniform(0, 900, (count, 2)), side, 1.25 * side]

    rng, names, boxes = np.random.default_rng(0), [], []
    for event, numbers in enumerate(np.array_split(np.arange(images), events)):
        (folder := out / "pred" / f"{event}--Event").mkdir(parents=True, exist_ok=True)
        names.append([f"{event}_Event_{number}" for number in numbers])
        boxes.append([faces(1 + int(rng.pareto(1.4) * 6) % 700).astype(np.int32) for _ in numbers])
        for name, own in zip(names[-1], boxes[-1], strict=True):
            found = np.r_[own + rng.normal(0, 0.08, own.shape) * own[:, 2:3], faces(160)]
            score = np.r_[rng.beta(3, 1, len(own)), rng.beta(1, 12, 160)]
            rows = np.c_[found, score][np.argsort(-score)].tolist()
            lines = (f"{x:.1f} {y:.1f} {w:.1f} {h:.1f} {s:.5f}\n" for x, y, w, h, s in rows)
            (folder / f"{name}.txt").write_text(f"{name}\n{len(rows)}\n{''.join(lines)}")
    (out / "ground_truth").mkdir(exist_ok=True)
    shared = {
        "file_list": cells(list(map(cells, names))),
        "face_bbx_list": cells(list(map(cells, boxes))),
    }
    for subset, height in (("easy", 50), ("medium", 30), ("hard", 10)):
        counted = [
            cells([np.argwhere(own[:, 3] > height) + 1.0 for own in event]) for event in boxes
        ]
        path = out / "ground_truth" / f"wider_{subset}_val.mat"
        savemat(path, shared | {"gt_list": cells(counted)}, do_compression=True)


if __name__ == "__main__":
    writers = {"kitti": kitti, "nuscenes": nuscenes, "widerface": widerface}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=writers)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    writers[args.name](args.out)
