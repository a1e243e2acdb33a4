"""AP on a bootstrap resample of the images, without matching again.

A *run* is a group of detections with the same class, image and score. The copies of a resampled
image are adjacent in the order of images, so the ranking of a resample is the original ranking
with each run repeated. Weighting the detections would repeat each one instead, which gives a
different order when a run has both true and false positives.

Most runs match nothing at any IoU threshold. Their false positives, called *unmatched* here, only
need to be counted. The detections of all other runs are the *steps*, which are visited one by one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._data.outcomes import Outcomes
from deteval._utils.arrays import FloatArray, IndexArray, offsets_of
from deteval.curves import _resample
from deteval.curves._interpolation import RECALL_GRIDS, average_precisions
from deteval.curves._points import Curves


class ResampledRanking:
    """The ranked detections of the first area range, prepared for scoring many resamples.

    `image` holds the index of the image of each ranked detection in `outcomes`.
    """

    def __init__(self, outcomes: Outcomes, image: IndexArray, interpolation: str) -> None:
        self._interpolation = interpolation
        starts_run = np.ones(len(image) + 1, bool)
        starts_run[1:-1] = (outcomes.score[1:] != outcomes.score[:-1]) | (image[1:] != image[:-1])
        starts_run[outcomes.starts] = True
        starts_run = starts_run[:-1]
        run = np.cumsum(starts_run) - 1
        run_has_match = np.zeros(len(image), bool)
        run_has_match[run[outcomes.position[outcomes.matched[0].any(axis=0)]]] = True
        is_step, counted = run_has_match[run], ~outcomes.ignore_if_unmatched[0]
        steps, unmatched = np.flatnonzero(is_step), np.flatnonzero(counted & ~is_step)
        runs = np.flatnonzero(is_step & starts_run)
        self._step_image = image[steps]
        self._layout = (  # the inputs of repeat_steps, in its order
            np.searchsorted(runs, outcomes.starts),
            np.append(np.searchsorted(steps, runs), [len(steps)]),
            image[runs],
            np.searchsorted(unmatched, runs),
            np.searchsorted(unmatched, outcomes.starts),
            image[unmatched],
        )
        step_of_pair = offsets_of(is_step)[outcomes.position]
        self._gain = np.zeros((outcomes.n_thresholds, len(steps)))
        self._is_fp = np.tile(counted[steps].view(np.uint8), (outcomes.n_thresholds, 1))
        for threshold, (gain, is_fp) in enumerate(zip(self._gain, self._is_fp, strict=True)):
            is_fp[step_of_pair[outcomes.flags(outcomes.matched, 0, threshold)]] = 0
            is_tp = outcomes.flags(outcomes.true_positive, 0, threshold)
            gain[step_of_pair[is_tp]] = 1 if outcomes.credit is None else outcomes.credit[is_tp]
        is_plain = outcomes.credit is None and interpolation in RECALL_GRIDS
        self._is_tp = self._gain.astype(np.uint8) if is_plain else None

    def average_precisions(self, copies: IndexArray, n_objects: FloatArray) -> FloatArray:
        """AP of shape (threshold, class) for one resample. It is NaN for a class without objects.

        `copies` says how often each image was drawn, and `n_objects` is the resulting number of
        ground-truth objects per class.
        """
        n_steps, n_classes = int(copies.take(self._step_image).sum()), len(n_objects)
        repeated: Any = (  # the outputs of repeat_steps, in its order
            np.empty(n_classes + 1, np.int64),
            np.empty(n_steps + _resample.SPARE, np.int32),
            np.empty(n_steps + _resample.SPARE, np.int64),
            np.empty(n_classes, np.int64),
        )
        _resample.repeat_steps(copies, *self._layout, *repeated)
        if self._is_tp is None:
            curves = self._trace(repeated, n_objects)
            return (
                average_precisions(curves, self._interpolation)
                .reshape(n_classes, len(self._gain))
                .T
            )
        ap, grid = np.empty((len(self._gain), n_classes)), RECALL_GRIDS[self._interpolation]
        starts, step, above, _ = repeated
        _resample.grid_precisions(
            starts, step, above, self._is_tp, self._is_fp, n_objects, grid, ap
        )
        ap += np.where(n_objects > 0, 0, np.nan)
        return ap

    def _trace(self, repeated: tuple[Any, Any, Any, Any], n_objects: FloatArray) -> Curves:
        n_steps, n_classes = len(repeated[1]), len(n_objects)
        objects = n_objects.repeat(len(self._gain))
        starts, final_fp = np.empty(len(objects) + 1, np.int64), np.empty(len(objects))
        tp, fp = np.empty((2, (n_steps + n_classes) * len(self._gain)))
        keep_all = self._interpolation == "uninterpolated"  # other rules need only the envelope
        _resample.trace_steps(
            *repeated, self._gain, self._is_fp, keep_all, starts, tp, fp, final_fp
        )
        no_positions = np.empty(0, np.int32)
        return Curves(starts, tp[: starts[-1]], fp[: starts[-1]], no_positions, objects, final_fp)
