"""Seeded COCO scenes, made to be awkward."""

import copy
import json

import numpy as np
from pycocotools import mask as coco_mask


def random_scene(seed, images=12, classes=4, most_objects=7, most_detections=25):
    """Ground truth and detections with ties of every kind, crowds, and empty images and classes.

    Boxes lie on a coarse grid, so overlaps tie and fall exactly on thresholds, and areas fall
    exactly on the bounds of the size ranges.
    """
    rng = np.random.default_rng(seed)
    step = int(rng.choice([4, 8, 16]))
    image_ids = (rng.permutation(1000)[:images] + 1).tolist()
    class_ids = (rng.permutation(50)[: classes + 2] + 1).tolist()  # the last two have no objects

    def box():
        return [*(rng.integers(0, 5, 2) * step).tolist(), *(rng.integers(0, 11, 2) * step).tolist()]

    annotations, detections = [], []
    for image_id in image_ids:
        own = []
        for _ in range(rng.integers(0, most_objects + 1)):
            twin = own and rng.random() < 0.2
            bbox = list(own[-1]["bbox"]) if twin else box()
            own.append(
                {
                    "image_id": image_id,
                    "category_id": own[-1]["category_id"]
                    if twin
                    else int(rng.choice(class_ids[:-2])),
                    "bbox": bbox,
                    "area": bbox[2] * bbox[3] * float(rng.choice([1, 1, 0.6])),
                    "iscrowd": int(rng.random() < 0.15),
                }
            )
        annotations += own
        for _ in range(rng.integers(0, most_detections + 1) * (rng.random() < 0.85)):
            bbox, label = box(), int(rng.choice(class_ids[:-1]))
            if own and rng.random() < 0.7:
                target = own[rng.integers(len(own))]
                shift = rng.integers(-1, 2, 4) * step * (rng.random(4) < 0.4)
                jitter = rng.normal(0, 1, 4) * (rng.random() < 0.3)
                bbox = np.abs(target["bbox"] + shift + jitter).tolist()
                label = target["category_id"] if rng.random() < 0.85 else label
            score = round(rng.random(), int(rng.choice([1, 1, 6])))
            detections.append(
                {"image_id": image_id, "category_id": label, "bbox": bbox, "score": score}
            )
    annotations = [
        annotations[row] | {"id": int(row) + 1} for row in rng.permutation(len(annotations))
    ]
    truth = {
        "info": {},
        "images": [
            {"id": each, "file_name": f"{each}.jpg", "width": 256, "height": 256}
            for each in image_ids
        ],
        "annotations": annotations,
        "categories": [{"id": each, "name": f"class {each}"} for each in class_ids],
    }
    return truth, [detections[row] for row in rng.permutation(len(detections))]


def with_masks(scene, seed, side=96):
    """The scene with polygons and RLEs of every kind. Odd seeds' detections keep their boxes."""
    rng = np.random.default_rng(seed)
    truth, detections = copy.deepcopy(scene)
    for image in truth["images"]:
        image |= {"width": side + 7, "height": side}

    def rings(box):
        x, y, w, h = box
        corners = np.array([x, y, x + w, y, x + w, y + h, x, y + h], float)
        corners += rng.normal(0, 2, 8) * (rng.random() < 0.5)
        scribble = rng.uniform(-10, side + 20, 2 * rng.integers(3, 7))
        return [corners.tolist(), *([scribble.tolist()] if rng.random() < 0.15 else [])]

    def rle(box):
        merged = coco_mask.merge(coco_mask.frPyObjects(rings(box), side, side + 7))
        return merged | {"counts": merged["counts"].decode()}

    for each in truth["annotations"]:
        each["segmentation"] = rings(each["bbox"]) if rng.random() < 0.8 else rle(each["bbox"])
        if each["iscrowd"]:
            pixels = coco_mask.decode(rle(each["bbox"])).ravel("F")
            edges = np.flatnonzero(np.diff(pixels, prepend=0, append=2))
            counts = np.diff(edges, prepend=0).tolist()
            each["segmentation"] = {"size": [side, side + 7], "counts": counts}
    for each in detections:
        each["segmentation"] = rle(each["bbox"] if seed % 2 else each.pop("bbox"))
    return truth, detections


def with_keypoints(scene, seed, count=17):
    """The scene with poses, some partly or wholly unlabelled. Odd seeds' detections keep boxes."""
    rng = np.random.default_rng(seed)
    truth, detections = copy.deepcopy(scene)
    pose = rng.random((count, 2))
    for each in truth["annotations"]:
        seen = rng.random((count, 1)) < rng.choice([0, 0.2, 0.7, 1])
        points = np.c_[each["bbox"][:2] + pose * each["bbox"][2:], rng.integers(1, 3, count)]
        each |= {"keypoints": (points * seen).ravel().tolist(), "num_keypoints": int(seen.sum())}
    for each in detections:
        box = each["bbox"] if seed % 2 else each.pop("bbox")
        noise = rng.normal(0, rng.choice([0, 0.5, 2]), (count, 2))
        each["keypoints"] = np.c_[box[:2] + pose * box[2:] + noise, np.ones(count)].ravel().tolist()
    return truth, detections


def write_scene(folder, truth, detections):
    paths = folder / "gt.json", folder / "dt.json"
    for path, content in zip(paths, (truth, detections), strict=True):
        path.write_text(json.dumps(content))
    return paths
