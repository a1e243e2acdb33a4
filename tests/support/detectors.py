"""Simulated detectors, good and weak, on scenes shaped like real data sets."""

from dataclasses import dataclass, field, replace

import numpy as np

from deteval._data.annotations import Detections, GroundTruth
from deteval._data.id_tables import Images
from deteval._data.origin import ARRAYS
from deteval._detection.pipeline import score_aligned
from deteval._io.format import get_format
from deteval._io.join import align
from deteval.protocols import COCO

SIZE = np.array([640.0, 480.0])


@dataclass
class Scene:
    """Plain arrays that a test may spoil. Boxes are xywh."""

    n_images: int
    class_ids: list
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    dt_image: np.ndarray
    dt_label: np.ndarray
    dt_boxes: np.ndarray
    score: np.ndarray
    columns: dict = field(default_factory=dict)  # more columns of the ground truth

    def but(self, **changes):
        return replace(self, **changes)

    def keep(self, rows):
        names = ("dt_image", "dt_label", "dt_boxes", "score")
        return self.but(**{name: getattr(self, name)[rows] for name in names})

    def sides(self, layout="xywh", listed=True, source="coco", image_fields=None):
        truth = GroundTruth.from_arrays(
            self.image, self.label, self.boxes, box_format="xywh",
            names={each: f"class {each}" for each in self.class_ids} if listed else None,
        )  # fmt: skip
        entry = {"width": 640, "height": 480} if image_fields is None else image_fields
        images = Images.of((), dict.fromkeys(range(self.n_images), entry))
        truth = replace(truth.reindex(images, truth.classes), **self.columns)
        detections = Detections.from_arrays(
            self.dt_image, self.dt_label, self.dt_boxes, self.score, box_format=layout
        )
        conventions = ARRAYS if source == "arrays" else get_format(source).conventions
        return align(*(replace(rows, conventions=conventions) for rows in (truth, detections)))[:2]

    def evaluate(self, protocol=COCO, drop_invalid=False, **reading):
        return score_aligned(*self.sides(**reading), protocol, drop_invalid)


def found(result):
    return {finding.code: finding for finding in result.warnings}


def random_boxes(rng, count, sides):
    side = np.exp(rng.uniform(*np.log(sides), (count, 1)))
    size = np.minimum(side * np.exp(rng.normal(0, 0.25, (count, 2))), SIZE - 1)
    return np.hstack([rng.random((count, 2)) * (SIZE - size), size])


def simulate(
    seed=0, images=60, classes=6, objects=5.0, sides=(16, 300),
    recall=0.85, jitter=0.05, confusion=0.05, false_alarms=3.0, bias=(0, 0, 0, 0),
):  # fmt: skip
    """`classes` is a count, for ids from 1, or the ids. `jitter` and `bias` are in box sides."""
    rng = np.random.default_rng(seed)
    ids = np.arange(1, classes + 1) if np.isscalar(classes) else np.array(classes)
    prior = 1 / np.arange(1, len(ids) + 1)
    prior /= prior.sum()
    image = np.repeat(np.arange(images), 1 + rng.poisson(objects - 1, images))
    label, boxes = rng.choice(ids, len(image), p=prior), random_boxes(rng, len(image), sides)
    seen = np.flatnonzero(rng.random(len(image)) < recall)
    near = boxes[seen] + rng.normal(bias, jitter, (len(seen), 4)) * np.tile(boxes[seen, 2:], 2)
    near[:, 2:] = np.maximum(near[:, 2:], 1)
    said = np.where(rng.random(len(seen)) < confusion, rng.choice(ids, len(seen)), label[seen])
    extra = int(false_alarms * images)
    return Scene(
        images, ids.tolist(), image, label, boxes,
        np.r_[image[seen], rng.integers(0, images, extra)],
        np.r_[said, rng.choice(ids, extra, p=prior)],
        np.r_[near, random_boxes(rng, extra, sides)],
        np.r_[rng.beta(2, 1.5, len(seen)), rng.beta(1, 4, extra)],
    )  # fmt: skip


WEAK = {
    "untrained": {"recall": 0, "false_alarms": 30},
    "loose boxes": {"jitter": 0.3},
    "very loose boxes": {"jitter": 0.6},
    "boxes too large": {"bias": (-0.25, -0.25, 0.5, 0.5), "jitter": 0.1},
    "boxes too small": {"bias": (0.2, 0.2, -0.4, -0.4), "jitter": 0.1},
    "guesses classes": {"confusion": 1},
    "confuses classes": {"confusion": 0.7},
    "shy": {"recall": 0.15, "false_alarms": 0.1},
    "noisy": {"recall": 0.3, "jitter": 0.15, "confusion": 0.4, "false_alarms": 40},
}
