"""What a reviewer needs of a scene: the keys that `audit` reads, and why a mark is ignored."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np

from deteval._analysis.audit.review_table import box_keys, data_set_key
from deteval._data.regions import region_flags
from deteval._detection.matching.selection import discarded_objects, listed_in_image
from deteval._report.explorer.model import PageModel
from deteval._utils.arrays import IndexArray


def review_keys(models: Sequence[PageModel], names: Sequence[str]) -> dict[str, str]:
    """Return the key of the data set, and one of all the data, under which verdicts are stored."""
    digest = sha256(ascii(list(names)).encode())
    for table in (model.table for model in models):
        truth = table.truth
        for column in (truth.boxes, truth.image, truth.label, table.detections.score, table.ranked):
            digest.update(column.tobytes())
    return {"dataSet": data_set_key(models[0].table.truth), "storage": digest.hexdigest()[:24]}


class ReviewNotes:
    """Adds to one model's shapes each label's `key`, and the `reason` of those that are ignored."""

    def __init__(self, model: PageModel) -> None:
        self._model = model
        truth, detections, protocol = (
            model.table.truth,
            model.table.detections,
            model.table.protocol,
        )
        no_shape = protocol.geometry.ignored_objects(truth, protocol)
        # The first that applies is given.
        self._of_objects = {
            "it is a region to ignore": region_flags(truth),
            "it is a crowd": truth.crowd,
            "it is flagged as difficult": truth.difficult & protocol.ignore_difficult,
            "it has no labelled keypoints": np.broadcast_to(no_shape, len(truth)),
            "it has no area, or repeats another": discarded_objects(truth, protocol),
            "its file or the benchmark excludes it": truth.ignore & protocol.ignore_flagged,
            "the protocol does not count it": np.ones(len(truth), bool),
        }
        is_excused = np.zeros(len(detections), bool)
        is_excused[model.table.ranked] = model.table.outcomes.ignore_if_unmatched[0]
        self._of_detections = {}
        if protocol.excuse_not_exhaustive:
            is_partial = listed_in_image(detections, "not_exhaustive_category_ids")
            self._of_detections["its class is only partly labelled on this image"] = is_partial
        self._of_detections["the protocol ignores a detection of its size or place"] = is_excused

    def add(self, shapes: list[dict[str, Any]], chosen: IndexArray, is_truth: bool) -> None:
        model = self._model
        if is_truth:
            for shape, key in zip(shapes, box_keys(model.table.truth.boxes[chosen]), strict=True):
                shape["key"] = key
        rows = chosen if is_truth else model.rows[chosen]
        may_apply = model.matched.weight[rows] == 0 if is_truth else True
        for reason, flags in (self._of_objects if is_truth else self._of_detections).items():
            for at in np.flatnonzero(flags[rows] & may_apply).tolist():
                shapes[at].setdefault("reason", reason)
