"""From precision-recall points to AP: the envelope, and each rule for reading it."""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray, OffsetArray
from deteval.curves import _sweep
from deteval.curves.points import Curves
from deteval.errors import InputError, short_repr
from deteval.protocols import INTERPOLATIONS

# As the references compute them. Some values lie just above i/100 or i/10, and a recall of
# exactly 7/10 does not reach them.
RECALL_GRIDS: dict[str, FloatArray] = {
    "coco101": np.linspace(0.0, 1.0, 101),
    "voc11": np.arange(0.0, 1.1, 0.1),
}


def precisions(tp: FloatArray, fp: FloatArray, interpolation: str = "all_points") -> FloatArray:
    """TP / (TP + FP); 0 where there is neither."""
    total = tp + fp
    if interpolation == "coco101":
        total += np.spacing(1)  # as pycocotools: one perfect detection has 0.9999999999999998
    else:
        np.maximum(total, np.finfo(np.float64).tiny, out=total)
    return np.divide(tp, total, out=total)


def raise_to_envelope(precision: FloatArray, starts: OffsetArray | None = None) -> FloatArray:
    """In place, make each precision the highest at its own or any later point of its curve."""
    _sweep.raise_to_envelope(np.array([0, len(precision)]) if starts is None else starts, precision)
    return precision


def sample(
    curves: Curves, values: FloatArray, recalls: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    """The value of the first point to reach each ascending recall, or 0: (curve, recall)."""
    samples = np.empty((len(curves.n_objects), len(recalls))) if out is None else out
    _sweep.sample_at_recalls(curves.starts, curves.tp, curves.n_objects, values, recalls, samples)
    return samples


def envelopes(curves: Curves, interpolation: str) -> FloatArray:
    """The envelope at each point."""
    return raise_to_envelope(precisions(curves.tp, curves.fp, interpolation), curves.starts)


def average_precisions(
    curves: Curves, interpolation: str, samples: FloatArray | None = None
) -> FloatArray:
    """Each curve's AP; NaN without objects. A rule with a recall grid fills `samples` too."""
    if interpolation in RECALL_GRIDS:
        grid = RECALL_GRIDS[interpolation]
        ap = sample(curves, envelopes(curves, interpolation), grid, samples).mean(axis=1)
    elif interpolation == "all_points":
        ap = curves.per_object(curves.total(curves.gains() * envelopes(curves, interpolation)))
    elif interpolation == "uninterpolated":
        ap = curves.per_object(curves.total(curves.gains() * precisions(curves.tp, curves.fp)))
    elif interpolation in INTERPOLATIONS:
        ap = _trapezoids(curves, to_one=interpolation.endswith("to_one"))
    else:
        raise InputError(
            f"Unknown interpolation {short_repr(interpolation)}: use {', '.join(INTERPOLATIONS)}."
        )
    return np.where(curves.n_objects > 0, ap, np.nan)


def _trapezoids(curves: Curves, to_one: bool) -> FloatArray:
    """The area under the envelope, read at 101 recalls and joined by straight lines.

    After the last point precision drops to 0 at once or, with `to_one`, in a line to recall 1.
    """
    grid = RECALL_GRIDS["coco101"]
    # At a point's own recall, the height is already that of the next point.
    heights = sample(curves, envelopes(curves, "trapezoid101"), np.nextafter(grid, 2))
    if to_one:
        found = np.append(0.0, curves.tp)[curves.starts[1:]] * (np.diff(curves.starts) > 0)
        reached = curves.per_object(found)[:, None]
        slope = precisions(found, curves.final_fp)[:, None] / np.maximum(1 - reached, 1e-300)
        heights = np.where(grid >= reached, slope * (1 - grid), heights)
    return (np.diff(grid) * (heights[:, 1:] + heights[:, :-1])).sum(axis=1) / 2
