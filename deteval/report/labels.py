"""Place a label beside each bubble of a chart, clear of the bubbles and of the other labels.

Everything is in points. A box is (left, bottom, right, top).
"""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray

_GAPS = np.array([3.0, 9, 16, 25, 36, 50, 68, 90, 120, 160, 210])  # from a bubble's edge
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_ROUNDS = 4
# In points of gap that are worth going to avoid each fault.
_OVER_LABEL, _OVER_BUBBLE, _THROUGH_LABEL, _ACROSS_LINE = 5000, 1000, 150, 40


def place_labels(
    bubbles: FloatArray, owners: list[int], sizes: FloatArray, frame: FloatArray, rules: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each label's box, and the point of that box where a line to its bubble would start.

    `bubbles` has rows of (x, y, radius). Label i has the size `sizes[i]` and belongs to
    `bubbles[owners[i]]`. Each label in turn takes its best spot, given the others, for some rounds.
    `rules` are the chart's own lines, of shape (line, end, 2).
    """
    centres = bubbles[owners, :2]
    boxes, anchors = np.full((len(owners), 4), np.nan), np.full((len(owners), 2), np.nan)
    on_rules = _points_along(rules[:, 0], rules[:, 1], 100)
    # A line that passes another bubble's centre seems to end there.
    cores = np.hstack([bubbles[:, :2] - 5, bubbles[:, :2] + 5])
    crowding = (np.linalg.norm(centres[:, None] - bubbles[:, :2], axis=2) < 60).sum(axis=1)
    for label in np.tile(np.argsort(-crowding, kind="stable"), _ROUNDS):
        boxes[label] = anchors[label] = np.nan
        spots, starts, price = _spots(bubbles[owners[label]], sizes[label])
        outside = ((spots[:, :2] < frame[:2]) | (spots[:, 2:] > frame[2:])).any(axis=1)
        price += 10 * _OVER_LABEL * outside + _OVER_LABEL * _overlaps(spots, boxes).sum(axis=1)
        nearest = np.clip(bubbles[:, :2], spots[:, None, :2], spots[:, None, 2:])
        clearance = np.linalg.norm(nearest - bubbles[:, :2], axis=2) - bubbles[:, 2]
        price += _OVER_BUBBLE * (clearance < 1).sum(axis=1)
        own, others = _points_along(centres[label], starts), _points_along(centres, anchors)
        price += _THROUGH_LABEL * _pierces(own, boxes).sum(axis=1)
        price += _THROUGH_LABEL * _pierces(others, spots).sum(axis=0)
        price += _ACROSS_LINE * _crosses(centres[label], starts, centres, anchors).sum(axis=1)
        price += _ACROSS_LINE * _pierces(on_rules, spots).any(axis=0)
        price += _ACROSS_LINE * _pierces(own, cores).sum(axis=1)
        best = price.argmin()
        boxes[label], anchors[label] = spots[best], starts[best]
    return boxes, anchors


def _spots(bubble: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Boxes all round a bubble, the point of each that faces it, and how far off each is."""
    gaps, angles = (grid.ravel() for grid in np.meshgrid(_GAPS, _ANGLES))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    starts = bubble[:2] + directions * (bubble[2] + gaps)[:, None]
    # A line meets the middle of a side, since a corner could be the next label's too.
    sides = np.sign(directions.round(3))
    sides[sides[:, 0] != 0, 1] = 0
    middles = starts + sides * size / 2
    # Straight to the right reads best, and straight up, down or left next.
    awkward = (1 - directions[:, 0]) + 3 * np.abs(np.sin(2 * angles))
    return np.hstack([middles - size / 2, middles + size / 2]), starts, gaps + awkward


def _overlaps(a: FloatArray, b: FloatArray) -> BoolArray:
    meets = (a[:, None, :2] < b[:, 2:]) & (a[:, None, 2:] > b[:, :2])
    return meets[..., 0] & meets[..., 1]


def _points_along(starts: FloatArray, ends: FloatArray, count: int = 24) -> FloatArray:
    """Shape (point, line, 2)."""
    return starts + np.linspace(0.02, 0.98, count)[:, None, None] * (ends - starts)


def _pierces(lines: FloatArray, boxes: FloatArray) -> BoolArray:
    """Shape (line, box)."""
    x, y = lines[..., :1], lines[..., 1:]
    left, bottom, right, top = boxes.T
    return ((x > left) & (x < right) & (y > bottom) & (y < top)).any(axis=0)


def _crosses(
    start: FloatArray, ends: FloatArray, other_starts: FloatArray, other_ends: FloatArray
) -> BoolArray:
    """Whether each line from `start` crosses each other line."""

    def side(a: FloatArray, b: FloatArray, point: FloatArray) -> FloatArray:
        along, towards = b - a, point - a
        return along[..., 0] * towards[..., 1] - along[..., 1] * towards[..., 0]

    ends = ends[:, None]
    return (side(start, ends, other_starts) * side(start, ends, other_ends) < 0) & (
        side(other_starts, other_ends, start) * side(other_starts, other_ends, ends) < 0
    )
