"""Masks for the tests of their kernels."""

from dataclasses import replace

import numpy as np

from deteval._data.shapes.masks import Masks
from support.label_maps import plain_rim


def undrawn_masks(polygons, sizes):
    """Masks that hold only polygons, as those of prepared ground truth do."""
    return replace(Masks.from_text(b"", np.zeros(len(polygons), int), sizes), polygons=polygons)


def plain_box(bitmap):
    y, x = np.nonzero(bitmap)
    return [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1] if len(x) else [0, 0, 0, 0]


def assert_like_bitmaps(masks, bitmaps):
    """Compare what the kernels say of masks of one size with what NumPy says of their pixels."""
    pixels = np.array(bitmaps, bool)
    areas, boxes = pixels.sum(axis=(1, 2)), np.array(list(map(plain_box, pixels)))
    assert masks.areas().tolist() == areas.tolist()
    assert masks.bounds().tolist() == boxes.tolist()

    least_areas, around = masks.estimates
    assert (least_areas <= areas).all()
    assert (around[:, :2] <= boxes[:, :2])[areas > 0].all()
    assert (around[:, :2] + around[:, 2:] >= boxes[:, :2] + boxes[:, 2:])[areas > 0].all()

    rows, others = np.indices((len(pixels), len(pixels))).reshape(2, -1)
    shared = (pixels[rows] & pixels[others]).sum(axis=(1, 2))
    assert masks.shared_areas(rows, masks, others).tolist() == shared.tolist()
    limits = areas[rows].astype(float)
    limited, _, other_areas = masks.intersect(rows, masks, others, limits)
    assert limited.tolist() == np.where(areas[others] <= limits, shared, 0).tolist()
    assert other_areas.tolist() == areas[others].tolist()

    for ratio in (0.02, 0.1):
        rims = np.array([plain_rim(bitmap, ratio) for bitmap in pixels])
        sides = rims[rows] & rims[others], rims[rows], rims[others]
        counts = masks.intersect(rows, masks, others, rim_ratio=ratio)
        assert counts.tolist() == np.sum(sides, axis=(2, 3)).tolist()
