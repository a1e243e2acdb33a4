"""The kernels against dense matrices and SciPy's assignment, on scenes that are full of ties."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from deteval.tracking._overlaps import Overlaps, Tracks, assign

N_FRAMES = 12


def random_tracks(rng, n_tracks, step):
    """Boxes on a grid, which has many equal overlaps if its step is coarse."""
    present = rng.random((N_FRAMES, n_tracks)) < rng.choice([0, 0.5, 0.9], (N_FRAMES, 1))
    frame, track = np.nonzero(present)
    boxes = rng.uniform([0, 0, 30, 30], [40, 20, 50, 50], (len(frame), 4)) // step * step
    return Tracks(frame.astype(np.int32), rng.permutation(n_tracks)[track], boxes, frame)


def plain_iou(objects, boxes):
    a, b = (np.hstack([side[:, :2], side[:, :2] + side[:, 2:]]) for side in (objects, boxes))
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=2)
    object_area, box_area = ((side[:, 2:] - side[:, :2]).prod(axis=1) for side in (a, b))
    return shared / (object_area[:, None] + box_area - shared)


def dense(overlaps, values):
    matrix = np.zeros((len(overlaps.truth), len(overlaps.tracker)))
    matrix[overlaps.object, overlaps.box] = values
    return matrix


@pytest.fixture(params=range(40))
def scene(request):
    rng, step = np.random.default_rng(request.param), (10, 0.37)[request.param % 2]
    truth, tracker = (random_tracks(rng, rng.integers(3, 15), step) for _ in range(2))
    iou = plain_iou(truth.boxes, tracker.boxes) * (truth.frame[:, None] == tracker.frame)
    return Overlaps.find(truth, tracker), iou


@pytest.mark.parametrize("seed", range(8))
def test_the_assignment_is_scipys_even_in_ties(seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        shape = rng.integers(1, 14, 2)
        weights = rng.integers(1, 4, shape) / rng.choice([1, 3, 10])
        weights = (weights + 1000 * (rng.random(shape) < 0.05)) * (rng.random(shape) < rng.random())
        columns, rows = (axis.astype(np.int32) for axis in np.nonzero(weights.T))
        starts = (np.array([0, length]) for length in shape)
        chosen = assign(*starts, rows, columns, weights[rows, columns])
        expected = zip(*linear_sum_assignment(-weights), strict=True)
        assert set(zip(rows[chosen], columns[chosen], strict=True)) == {
            cell for cell in expected if weights[cell]
        }


def test_overlaps_are_those_of_the_corners_to_the_last_bit(scene):
    overlaps, iou = scene
    np.testing.assert_array_equal(dense(overlaps, overlaps.iou), iou)


def test_alignment_weights(scene):
    overlaps, iou = scene
    truth, tracker = overlaps.truth, overlaps.tracker
    shares = iou / np.maximum(iou.sum(axis=0) + iou.sum(axis=1)[:, None] - iou, 1e-30)
    summed = np.zeros((len(truth.lengths), len(tracker.lengths)))
    np.add.at(summed, np.ix_(truth.track, tracker.track), shares)
    alignment = summed / (truth.lengths[:, None] + tracker.lengths - summed)
    expected = alignment[np.ix_(truth.track, tracker.track)] * iou
    np.testing.assert_allclose(dense(overlaps, overlaps.alignment_weights()), expected, atol=1e-14)


def test_a_pair_of_the_last_frame_is_preferred(scene):
    overlaps, iou = scene
    truth, tracker, expected, last = overlaps.truth, overlaps.tracker, set(), set()
    for frame in range(N_FRAMES):
        rows, columns = (np.flatnonzero(side.frame == frame) for side in (truth, tracker))
        if len(rows) and len(columns):
            overlap = iou[np.ix_(rows, columns)]
            kept = np.array([[(truth.id[r], tracker.id[c]) in last for c in columns] for r in rows])
            weights = (overlap + 1000 * kept) * (overlap >= 0.5 - 2**-52)
            cells = zip(*linear_sum_assignment(-weights), strict=True)
            pairs = {(rows[r], columns[c]) for r, c in cells if weights[r, c]}
            expected |= pairs
            last = {(truth.id[r], tracker.id[c]) for r, c in pairs}
    matched = overlaps.matched(prefers_last_frame=True)
    assert set(zip(matched.object, matched.box, strict=True)) == expected
