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


def plain_ious(detected, labelled, crowd):
    union = detected | (labelled & ~crowd[:, None, None])
    return (detected & labelled).sum(axis=(1, 2)) / np.maximum(union.sum(axis=(1, 2)), 1)


def assert_like_bitmaps(masks, bitmaps):
    """Compare what the kernels say of masks of one size with what NumPy says of their pixels."""
    pixels = np.array(bitmaps, bool)
    areas, boxes = pixels.sum(axis=(1, 2)), np.array(list(map(plain_box, pixels)))
    least_areas, around = masks.estimates
    assert (least_areas <= areas).all()
    assert (around[:, :2] <= boxes[:, :2])[areas > 0].all()
    assert (around[:, :2] + around[:, 2:] >= boxes[:, :2] + boxes[:, 2:])[areas > 0].all()

    rows, others = np.indices((len(pixels), len(pixels)), np.int32).reshape(2, -1)
    shared = (pixels[rows] & pixels[others]).sum(axis=(1, 2))
    assert masks.shared_areas(rows, masks, others).tolist() == shared.tolist()

    crowd = np.arange(len(pixels)) % 4 == 3
    detected, masks = replace(masks).encoded(), replace(masks)  # the second is not drawn yet
    expected = plain_ious(pixels[rows], pixels[others], crowd[others])
    for floor in (0, 0.1, 0.5, 1):
        ious = detected.overlaps(rows, masks, others, crowd, floor)
        assert ((ious == expected) | ((ious == 0) & (expected < floor))).all()
    for ratio in (0.02, 0.1):
        rims = np.array([plain_rim(bitmap, ratio) for bitmap in pixels])
        ious = detected.overlaps(rows, masks, others, crowd, rim_ratio=ratio)
        assert ious.tolist() == plain_ious(rims[rows], rims[others], crowd[others]).tolist()
        assert masks.rims(ratio).areas().tolist() == rims.sum(axis=(1, 2)).tolist()
    assert masks.areas().tolist() == areas.tolist()
    assert masks.bounds().tolist() == boxes.tolist()
