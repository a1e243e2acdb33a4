"""Seeded COCO scenes, made to be awkward."""

import json

import numpy as np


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


def write_scene(folder, truth, detections):
    paths = folder / "gt.json", folder / "dt.json"
    for path, content in zip(paths, (truth, detections), strict=True):
        path.write_text(json.dumps(content))
    return paths
