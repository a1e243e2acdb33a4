"""AP on a resample of the images, from the outcomes of matching them once.

A *run* is the detections of one class and image that have one score. Copies of an image stand side
by side in the order of images, so a resample's ranking is the old one with each run repeated.
Weights would repeat each detection instead, which is another order if a run has hits and misses.

Most runs are false *alarms* at every threshold, and are only counted. The detections of the other
runs are the *steps*.
"""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray, IndexArray, offsets_of
from deteval.curves import _resample
from deteval.curves.interpolation import average_precisions
from deteval.curves.points import Curves
from deteval.data.outcomes import Outcomes


class ResampledRanking:
    """The headline area range of `outcomes`, whose positions lie on the images `image`."""

    def __init__(self, outcomes: Outcomes, image: IndexArray, interpolation: str) -> None:
        self._interpolation = interpolation
        opens = np.ones(len(image) + 1, bool)
        opens[1:-1] = (outcomes.score[1:] != outcomes.score[:-1]) | (image[1:] != image[:-1])
        opens[outcomes.starts] = True
        opens = opens[:-1]
        run = np.cumsum(opens) - 1
        claims = np.zeros(len(image), bool)
        claims[run[outcomes.position[outcomes.matched[0].any(axis=0)]]] = True
        is_step, blamed = claims[run], ~outcomes.ignore_if_unmatched[0]
        steps, alarms = np.flatnonzero(is_step), np.flatnonzero(blamed & ~is_step)
        runs = np.flatnonzero(is_step & opens)
        self._step_image = image[steps]
        self._layout = (
            np.searchsorted(runs, outcomes.starts),
            np.append(np.searchsorted(steps, runs), len(steps)),
            image[runs],
            np.searchsorted(alarms, runs),
            np.searchsorted(alarms, outcomes.starts),
            image[alarms],
        )
        step_of_pair = offsets_of(is_step)[outcomes.position]
        self._gain = np.zeros((outcomes.n_thresholds, len(steps)))
        self._wrong = np.tile(blamed[steps].view(np.uint8), (outcomes.n_thresholds, 1))
        for threshold, (gain, wrong) in enumerate(zip(self._gain, self._wrong, strict=True)):
            wrong[step_of_pair[outcomes.flags(outcomes.matched, 0, threshold)]] = 0
            hit = outcomes.flags(outcomes.true_positive, 0, threshold)
            gain[step_of_pair[hit]] = 1 if outcomes.credit is None else outcomes.credit[hit]

    def average_precisions(self, copies: IndexArray, n_objects: FloatArray) -> FloatArray:
        """AP by class and threshold, given each image's `copies` and each class's objects."""
        ap = average_precisions(self._trace(copies, n_objects), self._interpolation)
        return ap.reshape(len(n_objects), len(self._gain))

    def _trace(self, copies: IndexArray, n_objects: FloatArray) -> Curves:
        n_steps, n_classes = int(copies.take(self._step_image).sum()), len(n_objects)
        repeated = (
            np.empty(n_classes + 1, np.int64),
            np.empty(n_steps, np.int32),
            np.empty(n_steps, np.int64),
            np.empty(n_classes, np.int64),
        )
        _resample.repeat_steps(copies, *self._layout, *repeated)
        objects = n_objects.repeat(len(self._gain))
        starts, final_fp = np.empty(len(objects) + 1, np.int64), np.empty(len(objects))
        tp, fp = np.empty((2, (n_steps + n_classes) * len(self._gain)))
        every_hit = self._interpolation == "uninterpolated"  # the others read only the envelope
        _resample.trace_steps(
            *repeated, self._gain, self._wrong, every_hit, starts, tp, fp, final_fp
        )
        no_positions = np.empty(0, np.int32)
        return Curves(starts, tp[: starts[-1]], fp[: starts[-1]], no_positions, objects, final_fp)
