"""COCO scenes as the dicts of a training loop."""

import numpy as np
from pycocotools import mask as coco_mask

CLASS_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


def samples_of(truth, detections, iou_type="bbox"):
    """One (prediction, target) an image, with boxes as xywh."""

    def sample(image, records, **keys):
        own = [each for each in records if each["image_id"] == image["id"]]
        keys |= {"labels": "category_id", "boxes": "bbox"}
        keys |= {"keypoints": "keypoints"} if iou_type == "keypoints" else {}
        columns = {
            name: np.array([each[key] for each in own])
            for name, key in keys.items()
            if all(key in each for each in own)
        }
        if iou_type == "segm":
            columns["masks"] = np.array([bitmap(each["segmentation"], image) for each in own])
        if iou_type == "obb":
            columns["polygons"] = [each["segmentation"][0] for each in own]
        return columns

    flags = {name: name for name in ("area", "iscrowd", "difficult", "ignore")}
    return [
        (
            sample(image, detections, scores="score"),
            sample(image, truth["annotations"], **flags)
            | {"image_id": image["id"]}
            | {key: image[key] for key in CLASS_LISTS if key in image},
        )
        for image in truth["images"]
    ]


def bitmap(segmentation, image):
    if isinstance(segmentation, list) or isinstance(segmentation["counts"], list):
        encoded = coco_mask.frPyObjects(segmentation, image["height"], image["width"])
        segmentation = coco_mask.merge(encoded) if isinstance(encoded, list) else encoded
    return coco_mask.decode(segmentation)


def feed(evaluator, samples, size=4):
    for start in range(0, len(samples), size):
        evaluator.update(*zip(*samples[start : start + size], strict=True))
    return evaluator


def flagged(scene, seed):
    """The scene with all that the other protocols read: flags, class lists and frequencies."""
    rng = np.random.default_rng(seed)
    truth, detections = scene
    classes = [each["id"] for each in truth["categories"]]
    for each in truth["annotations"]:
        each |= {"difficult": int(rng.random() < 0.2), "ignore": int(rng.random() < 0.1)}
    for image in truth["images"]:
        image |= {key: rng.choice(classes, 2).tolist() for key in CLASS_LISTS}
    for each in truth["categories"]:
        each["frequency"] = str(rng.choice(list("rcf")))
    return truth, detections


def scores_of(result):
    """Everything in a result but the remarks on its input."""
    scores = {k: v for k, v in result.to_dict().items() if k not in ("warnings", "notes")}
    return scores | {"ap": repr(result.ap.tolist()), "recall": repr(result.recall.tolist())}
