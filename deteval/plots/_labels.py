"""Place a label beside each bubble of a chart, clear of the bubbles and of the other labels.

All lengths are in points. A box is (left, bottom, right, top).
"""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray

_GAPS = np.array([3.0, 9, 16, 25, 36, 50, 68, 90, 120, 160, 210])  # from a bubble's edge
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_ROUNDS = 4
# The penalty for each kind of collision, as the extra gap that is acceptable to avoid it.
_OVER_LABEL, _OVER_BUBBLE, _THROUGH_LABEL, _ACROSS_LINE = 5000, 1000, 150, 40


def place_labels(
    bubbles: FloatArray, owners: list[int], sizes: FloatArray, frame: FloatArray, lines: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each label's box, and the point on it where the line to its bubble starts.

    `bubbles` has rows of (x, y, radius). Label i has the size `sizes[i]` and belongs to
    `bubbles[owners[i]]`. `frame` is the box of the axes, and `lines` holds the segments that
    are already drawn, with shape (n_segments, 2, 2).

    The search is greedy: for a few rounds, each label in turn moves to the candidate position with
    the lowest penalty, given where the others are.
    """
    centres = bubbles[owners, :2]
    boxes, anchors = np.full((len(owners), 4), np.nan), np.full((len(owners), 2), np.nan)
    on_lines = _points_along(lines[:, 0], lines[:, 1], 100)
    is_bar = lines[:, 0, 0] == lines[:, 1, 0]  # an interval or a budget, which must stay in view
    # A line that passes another bubble's centre, or the end of a bar, seems to end there.
    marks = np.unique(np.vstack([bubbles[:, :2], lines.reshape(-1, 2)]).round(3), axis=0)
    cores = np.hstack([marks - 5, marks + 5])
    crowding = (np.linalg.norm(centres[:, None] - bubbles[:, :2], axis=2) < 60).sum(axis=1)
    for label in np.tile(np.argsort(-crowding, kind="stable"), _ROUNDS):
        boxes[label] = anchors[label] = np.nan
        spots, starts, penalty = _candidates(bubbles[owners[label]], sizes[label])
        outside = ((spots[:, :2] < frame[:2]) | (spots[:, 2:] > frame[2:])).any(axis=1)
        penalty += 10 * _OVER_LABEL * outside + _OVER_LABEL * _overlaps(spots, boxes).sum(axis=1)
        nearest = np.clip(bubbles[:, :2], spots[:, None, :2], spots[:, None, 2:])
        clearance = np.linalg.norm(nearest - bubbles[:, :2], axis=2) - bubbles[:, 2]
        penalty += _OVER_BUBBLE * (clearance < 1).sum(axis=1)
        penalty += _OVER_BUBBLE * _pierces(on_lines[:, is_bar], spots).any(axis=0)
        leaders, placed = _points_along(centres[label], starts), _points_along(centres, anchors)
        penalty += _THROUGH_LABEL * _pierces(leaders, boxes).sum(axis=1)
        penalty += _THROUGH_LABEL * _pierces(placed, spots).sum(axis=0)
        penalty += _ACROSS_LINE * _crosses(centres[label], starts, centres, anchors).sum(axis=1)
        penalty += _ACROSS_LINE * _pierces(on_lines, spots).any(axis=0)
        penalty += _ACROSS_LINE * _pierces(leaders, cores).sum(axis=1)
        best = penalty.argmin()
        boxes[label], anchors[label] = spots[best], starts[best]
    return boxes, anchors


def _candidates(bubble: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return boxes all around a bubble, the point of each that faces it, and their penalties."""
    gaps, angles = (grid.ravel() for grid in np.meshgrid(_GAPS, _ANGLES))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    starts = bubble[:2] + directions * (bubble[2] + gaps)[:, None]
    # A line ends at the middle of an edge, because a corner could belong to the next label too.
    sides = np.sign(directions.round(3))
    sides[sides[:, 0] != 0, 1] = 0
    middles = starts + sides * size / 2
    # A label directly to the right is easiest to read, followed by above, below and left.
    awkward = (1 - directions[:, 0]) + 3 * np.abs(np.sin(2 * angles))
    return np.hstack([middles - size / 2, middles + size / 2]), starts, gaps + awkward


def _overlaps(a: FloatArray, b: FloatArray) -> BoolArray:
    """Return whether each box of `a` overlaps each box of `b`."""
    meets = (a[:, None, :2] < b[:, 2:]) & (a[:, None, 2:] > b[:, :2])
    return meets[..., 0] & meets[..., 1]


def _points_along(starts: FloatArray, ends: FloatArray, count: int = 24) -> FloatArray:
    """Sample points along each line. The result has the shape (count, n_lines, 2)."""
    return starts + np.linspace(0.02, 0.98, count)[:, None, None] * (ends - starts)


def _pierces(lines: FloatArray, boxes: FloatArray) -> BoolArray:
    """Return whether each sampled line enters each box, with shape (n_lines, n_boxes)."""
    x, y = lines[..., :1], lines[..., 1:]
    left, bottom, right, top = boxes.T
    return ((x > left) & (x < right) & (y > bottom) & (y < top)).any(axis=0)


def _crosses(
    start: FloatArray, ends: FloatArray, other_starts: FloatArray, other_ends: FloatArray
) -> BoolArray:
    """Return whether each line from `start` crosses each of the other lines."""

    def side(a: FloatArray, b: FloatArray, point: FloatArray) -> FloatArray:
        along, towards = b - a, point - a
        return along[..., 0] * towards[..., 1] - along[..., 1] * towards[..., 0]

    ends = ends[:, None]
    splits_others = side(start, ends, other_starts) * side(start, ends, other_ends) < 0
    is_split = side(other_starts, other_ends, start) * side(other_starts, other_ends, ends) < 0
    return splits_others & is_split
