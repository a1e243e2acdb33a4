"""One model's detections and objects as columns, and what became of each at every IoU."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.suspects import label_errors_of
from deteval._analysis.diagnosis.error_types import (
    ErrorType,
    ErrorTypes,
    Nearest,
    checked_background_iou,
    error_types,
    nearest_objects,
)
from deteval._analysis.diagnosis.groups import Group
from deteval._analysis.diagnosis.measures import mistaken_by
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Classes, Images
from deteval._data.ranking import rank
from deteval._detection.matching.matcher import match_subset
from deteval._detection.matching.table import Matches
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray

# A detection's outcome is the ErrorType of a false positive, or one of these.
TRUE_POSITIVE, IGNORED = len(ErrorType) - 1, len(ErrorType)
PAST_LIMIT = IGNORED + 1  # the reason for a miss that a detection past the protocol's limit finds

Patch = dict[str, dict[str, NDArray[Any]]]  # for each column, the rows that change and their values


class MatchLayer(NamedTuple):
    """The matches at one IoU threshold. Detections are given by their place in the page's order."""

    outcome: NDArray[np.int8]  # (detection,)
    finder: IndexArray  # (object,): the true positive that found it, or -1
    reason: NDArray[np.int8]  # (object,): the ErrorType of a missed one, or PAST_LIMIT
    mistaken: IndexArray  # (object,): see `mistaken_by`


class PageModel:
    """One model's objects, and up to `limit` of its matched detections by descending score."""

    def __init__(
        self, result: DetectionScores, images: Images, classes: Classes, limit: int | None
    ) -> None:
        self.result, self.table = result, result.matches
        self.matched = MatchesAtIou.of(result, None)
        self._unlimited = as_deployed(result)
        is_same = self._unlimited is result
        self.deployed = self.matched if is_same else MatchesAtIou.of(self._unlimited, None)
        truth, detections = self.table.truth, self.table.detections
        # Equal scores keep the order that AP gives them.
        self.rows = self.table.ranked[rank(self.table.outcomes.score).rows][:limit]
        self.places = np.full(len(detections) + 1, -1, np.int32)  # the last stands for "none"
        self.places[self.rows] = np.arange(len(self.rows))
        self.image_places = images.positions(truth.images.ids).astype(np.int32)
        labels = classes.positions(result.classes.ids).astype(np.int32)
        self.score = detections.score[self.rows]
        # MOTChallenge's files have -1 in the place of a score.
        self.has_scores = bool(detections.metadata.has_scores and (self.score != -1).any())
        self.image = self.image_places[detections.image[self.rows]]
        self.label = labels[self.matched.label[self.rows]]
        self.object_image = self.image_places[truth.image]
        self.object_label = labels[self.matched.object_label]
        with np.errstate(over="ignore"):
            self.largest_first = np.argsort(-truth.boxes[:, 2:].prod(axis=1), kind="stable")
        self._nearest: dict[float, tuple[Nearest, Nearest]] = {}
        self.types = self._types(self.matched)
        self.first_layer = self._layer(self.matched, self.types)

    def columns(self) -> dict[str, Any]:
        return {
            "detections": {"score": self.score, "image": self.image, "label": self.label},
            "objects": {
                "image": self.object_image,
                "label": self.object_label,
                "weight": self.matched.weight.astype(np.float64),
                "largestFirst": self.largest_first,
            },
            "hasScores": self.has_scores,
            "firstLayer": self.first_layer._asdict(),
            "matchedCount": len(self.table.ranked),
            "pastLimitCount": len(self.deployed.table.ranked) - len(self.table.ranked),
        }

    def layers(self, groups: Sequence[Group | None]) -> dict[str, Any]:
        """Return each IoU threshold as a change from the one before, and each group's members."""
        thresholds = self.table.protocol.iou_thresholds

        def members(group: Group | None) -> dict[str, Any]:
            return self._members(group, layers, kinds)

        def layer_at(iou: float) -> tuple[MatchLayer, NDArray[np.int8]]:
            types = self._types(matched := MatchesAtIou.at(self.table, iou))
            return self._layer(matched, types), types.kind

        layers, kinds = zip(*parallel.map_all(layer_at, thresholds), strict=True)
        return {
            "layers": [_patch(*pair) for pair in pairwise([self.first_layer, *layers])],
            "groups": parallel.map_all(members, groups),
            "doubts": self._doubts(),
        }

    def layer_of(self, matched: MatchesAtIou) -> MatchLayer:
        """Return the layer of this model's matches at any IoU threshold."""
        is_first = matched.iou == self.matched.iou
        return self.first_layer if is_first else self._layer(matched, self._types(matched))

    def unlimited_at(self, iou: float) -> Matches:
        """Return the matches that there are without a limit on detections."""
        return MatchesAtIou.of(self._unlimited, iou).matches

    def nearest(self, iou: float) -> tuple[Nearest, Nearest]:
        floor = checked_background_iou(None, iou)
        if floor not in self._nearest:
            self._nearest[floor] = nearest_objects(self.matched, floor, with_true_positives=True)
        return self._nearest[floor]

    def _doubts(self) -> dict[str, IndexArray]:
        """Return the confident detections that the advice counts, and the label under each."""
        doubts = label_errors_of(self.deployed, self._unlimited, None)
        row = self.places[doubts.detection]
        return {"row": row[row >= 0], "object": doubts.object[row >= 0].astype(np.int32)}

    def _types(self, matched: MatchesAtIou) -> ErrorTypes:
        iou = matched.iou
        return error_types(matched, *self.nearest(iou), checked_background_iou(None, iou))

    def _layer(self, matched: MatchesAtIou, types: ErrorTypes) -> MatchLayer:
        mistaken = self.places[mistaken_by(matched, self.nearest(matched.iou)[1])]
        reason = types.object_type
        if self.deployed is not self.matched:
            is_past = matched.matches.missed & ~self.unlimited_at(matched.iou).missed
            reason = np.where(is_past, np.int8(PAST_LIMIT), reason)
        return MatchLayer(*self._outcomes(matched.matches, types.kind), reason, mistaken)

    def _outcomes(
        self, matches: Matches, kind: NDArray[np.int8]
    ) -> tuple[NDArray[np.int8], IndexArray]:
        outcome = np.where(matches.false_positive, kind, np.int8(IGNORED))
        outcome[matches.true_positive] = TRUE_POSITIVE
        return outcome[self.rows], self.places[matches.found_by]

    def _members(
        self, group: Group | None, layers: Sequence[MatchLayer], kinds: Sequence[NDArray[np.int8]]
    ) -> dict[str, Any]:
        """Return a group's members and, for objects, the outcomes that rematching them changes."""
        if group is None:
            return {"images": np.empty(0, np.int32)}
        if group.of == "images":
            return {"images": self.image_places[group.rows]}
        objects = np.zeros(len(self.table.truth), bool)
        objects[group.rows] = True
        detections = None if group.detections is None else group.detections[self.rows]
        table, patches = match_subset(self.table, objects, group.detections), []
        for iou, layer, kind in zip(table.protocol.iou_thresholds, layers, kinds, strict=True):
            # What `narrow` in web/outcomes.js makes of the layer.
            outcome, finder = layer.outcome.copy(), np.where(objects, layer.finder, -1)
            if detections is not None:
                outcome[~detections & (outcome != TRUE_POSITIVE)] = IGNORED
            outcome[layer.finder[~objects & (layer.finder >= 0)]] = IGNORED
            rematched = MatchLayer(*self._outcomes(table.at(iou), kind), *layer[2:])
            patches.append(_patch(MatchLayer(outcome, finder, *layer[2:]), rematched))
        return {"objects": objects, "detections": detections, "patches": patches}


def _patch(old: MatchLayer, new: MatchLayer) -> Patch:
    patch = {}
    for name, after in new._asdict().items():
        if len(rows := np.flatnonzero(getattr(old, name) != after)):
            patch[name] = {"steps": np.diff(rows, prepend=0), "values": after[rows]}
    return patch
