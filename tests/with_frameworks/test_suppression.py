"""Suppression beside torchvision's."""

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from deteval import Detections
from deteval._detection.matching.suppression import plain_overlap, survivors
from deteval.protocols import COCO


@pytest.mark.parametrize("across", [False, True])
def test_suppression_equals_torchvisions_on_random_boxes(across):
    rng, count = np.random.default_rng(0), 40_000  # more than one task's worth
    image, label, score = (
        rng.integers(100, size=count),
        rng.integers(3, size=count),
        rng.random(count),
    )
    corner = rng.uniform(0, 150, (count, 2))
    boxes = np.c_[corner, corner + rng.uniform(5, 100, (count, 2))]
    found, ious = Detections.from_arrays(image, label, boxes, score), [0.0, 0.3, 0.5, 0.7]
    tensors = list(map(torch.tensor, (boxes, score, image if across else image * 3 + label)))
    for iou, kept in zip(ious, survivors(found, plain_overlap(COCO, across), ious), strict=True):
        assert np.flatnonzero(kept).tolist() == sorted(batched_nms(*tensors, iou).tolist())
