"""From precision-recall points to AP: the precision envelope and each interpolation rule."""

from __future__ import annotations

from typing import get_args

import numpy as np

from deteval._utils.arrays import FloatArray, OffsetArray
from deteval._utils.choices import Interpolation
from deteval._utils.params import check_choice
from deteval.curves import _sweep
from deteval.curves._points import Curves

# The grids are computed as in the reference implementations. Some values lie just above i/100 or
# i/10, so a recall of exactly 7/10 does not reach the grid's 0.7.
RECALL_GRIDS: dict[str, FloatArray] = {
    "coco101": np.linspace(0.0, 1.0, 101),
    "voc11": np.arange(0.0, 1.1, 0.1),
}


def precisions(tp: FloatArray, fp: FloatArray, interpolation: str = "all_points") -> FloatArray:
    """TP / (TP + FP), or 0 where both are 0."""
    total = tp + fp
    if interpolation == "coco101":
        total += np.spacing(1)  # as in pycocotools, where 1 / 1 gives 0.9999999999999998
    else:
        np.maximum(total, np.finfo(np.float64).tiny, out=total)
    return np.divide(tp, total, out=total)


def raise_to_envelope(precision: FloatArray, starts: OffsetArray | None = None) -> FloatArray:
    """Replace each precision, in place, by the maximum from that point to the end of its curve."""
    _sweep.raise_to_envelope(np.array([0, len(precision)]) if starts is None else starts, precision)
    return precision


def sample(
    curves: Curves, values: FloatArray, recalls: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    """Read `values`, which has one entry per point, at the first point that reaches each recall.

    `recalls` must be ascending. The result has shape (curve, recall), and is 0 where a curve does
    not reach the recall.
    """
    samples = np.empty((len(curves.n_objects), len(recalls))) if out is None else out
    _sweep.sample_at_recalls(curves.starts, curves.tp, curves.n_objects, values, recalls, samples)
    return samples


def envelopes(curves: Curves, interpolation: str) -> FloatArray:
    """The precision envelope at each point of each curve."""
    return raise_to_envelope(precisions(curves.tp, curves.fp, interpolation), curves.starts)


def average_precisions(
    curves: Curves, interpolation: str, samples: FloatArray | None = None
) -> FloatArray:
    """The AP of each curve, or NaN for a curve without ground truth.

    An interpolation with a recall grid also writes the sampled envelope to `samples`, if given.
    """
    check_choice(interpolation, "interpolation", get_args(Interpolation))
    if interpolation in RECALL_GRIDS:
        grid = RECALL_GRIDS[interpolation]
        ap = sample(curves, envelopes(curves, interpolation), grid, samples).mean(axis=1)
    elif interpolation == "all_points":
        ap = curves.per_object(curves.total(curves.gains() * envelopes(curves, interpolation)))
    elif interpolation == "uninterpolated":
        ap = curves.per_object(curves.total(curves.gains() * precisions(curves.tp, curves.fp)))
    else:
        ap = _trapezoids(curves, to_one=interpolation.endswith("to_one"))
    return np.where(curves.n_objects > 0, ap, np.nan)


def _trapezoids(curves: Curves, to_one: bool) -> FloatArray:
    """The area under the envelope, read at 101 recalls and joined by straight lines.

    After the last point, precision drops straight to 0. With `to_one`, it instead falls linearly
    and reaches 0 at recall 1.
    """
    grid = RECALL_GRIDS["coco101"]
    # Exactly at a point's recall, the height is already that of the next point.
    heights = sample(curves, envelopes(curves, "trapezoid101"), np.nextafter(grid, 2))
    if to_one:
        final_tp = np.append([0.0], curves.tp)[curves.starts[1:]] * (np.diff(curves.starts) > 0)
        reached = curves.per_object(final_tp)[:, None]
        slope = precisions(final_tp, curves.final_fp)[:, None] / np.maximum(1 - reached, 1e-300)
        heights = np.where(grid >= reached, slope * (1 - grid), heights)
    return (np.diff(grid) * (heights[:, 1:] + heights[:, :-1])).sum(axis=1) / 2
