"""KITTI's object benchmark: image boxes, the view from above, 3-D boxes and orientation.

Its matcher is unlike the others: the objects choose, in the order of the file.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry.base import TOUCHING
from deteval._data.regions import region_flags
from deteval._detection.benchmarks.base import (
    BenchmarkScorer,
    Inputs,
    MetricSet,
    TableRows,
    overlapping,
    take_in_turn,
    with_attributes,
)
from deteval._detection.matching.pairs import Candidates
from deteval._detection.matching.table import MatchTable
from deteval._io.formats.kitti import NO_ALPHA, NO_PLACE, boxes_in_space
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Log
from deteval._utils.text import fraction
from deteval.curves._interpolation import raise_to_envelope


class Difficulty(NamedTuple):
    height: float  # of the image box, in pixels
    occlusion: int
    truncation: float


DIFFICULTIES = {
    "easy": Difficulty(40, 0, 0.15),
    "moderate": Difficulty(25, 1, 0.3),
    "hard": Difficulty(25, 2, 0.5),
}
OVERLAPS = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}  # each must be exceeded
LOOSE_OVERLAPS = {"Car": 0.5, "Pedestrian": 0.25, "Cyclist": 0.25}  # from above and in 3-D
_NEIGHBOURS = {"Van": "Car", "Person_sitting": "Pedestrian"}
_PLACES = 41


def _of_class(rows: Annotations, *names: str) -> BoolArray:
    lowered = set(map(str.lower, names))
    return np.array([name.lower() in lowered for name in rows.classes.names], bool)[rows.label]


def _fits(truth: GroundTruth, level: Difficulty) -> BoolArray:
    fields = truth.attributes
    is_clear = (fields["occluded"] <= level.occlusion) & (fields["truncated"] <= level.truncation)
    return is_clear & (truth.boxes[:, 3] > level.height) & ~truth.difficult & ~region_flags(truth)


def _is_small(detections: Detections, level: Difficulty) -> BoolArray:
    return np.abs(detections.boxes[:, 3]) < level.height


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    """A van becomes a car that is marked difficult, and a sitting person a pedestrian."""
    advice = "Give KITTI's own label files or, in a training loop, that key in each target."
    truth = with_attributes(truth, ("occluded", "truncated"), advice)
    label, is_neighbour = truth.label.copy(), truth.difficult.copy()
    names, is_region = [name.lower() for name in truth.classes.names], region_flags(truth)
    for neighbour, name in _NEIGHBOURS.items():
        if name.lower() in names:
            rows = _of_class(truth, neighbour) & ~is_region
            label[rows], is_neighbour[rows] = names.index(name.lower()), True
    truth = replace(truth, label=label, difficult=is_neighbour)
    truth = truth.take(_of_class(truth, *OVERLAPS) | is_region)
    level, is_other = DIFFICULTIES["moderate"], ~_of_class(detections, *OVERLAPS)
    if is_other.any():
        log.notes.append(
            f"KITTI scores only {', '.join(OVERLAPS)}; {int(is_other.sum()):,} detections are of "
            "other classes."
        )
    return (
        replace(truth, ignore=~_fits(truth, level)),
        replace(detections, never_false=is_other | _is_small(detections, level)),
    )


class _Case:
    """One class, kind of overlap and difficulty."""

    def __init__(
        self, scorer: Kitti, name: str, pairs: Candidates, level: Difficulty, never_false: BoolArray
    ) -> None:
        truth, detections = self._truth, self._detections = scorer.truth, scorer.detections
        is_small, is_of_class = _is_small(detections, level), _of_class(truth, name)
        is_regular = _of_class(detections, name) & ~is_small
        self._counted, self._may_be_false = (
            is_of_class & _fits(truth, level),
            is_regular & ~never_false,
        )
        self._alphas = scorer.alphas
        pairs = pairs.where(is_of_class[pairs.object] & (is_regular | is_small)[pairs.detection])
        # The roles are swapped: each object takes a detection.
        self._choices = Candidates(pairs.object, pairs.detection, pairs.overlap)
        first = self._choices._replace(overlap=detections.score[pairs.detection])
        objects, rows, made = self._match(first, np.array([-np.inf]))
        noted = rows[made[:, 0] & self._counted[objects] & is_regular[rows]]
        self._noted = noted[np.argsort(-detections.score[noted], kind="stable")]
        self._choices = self._choices.where(is_regular[pairs.detection])

    def curves(self, copies: IndexArray) -> FloatArray:
        """Return the envelopes of precision and of orientation similarity, at 41 places."""
        detections, curves = self._detections, np.zeros((2, _PLACES))
        weight = copies[detections.image].astype(float)
        scores = np.repeat(detections.score[self._noted], copies[detections.image[self._noted]])
        thresholds = _thresholds(scores, int(copies[self._truth.image[self._counted]].sum()))
        if not len(thresholds):
            return curves
        objects, rows, made = self._match(self._choices, thresholds)
        true = weight[rows] * self._counted[objects]
        similar = (1 + np.cos(self._alphas[0][objects] - self._alphas[1][rows])) / 2
        columns = np.array([true, true * similar, weight[rows] * self._may_be_false[rows]])
        n_true, similarity, n_used = np.einsum("cp,pt->ct", columns, made)
        reached = np.searchsorted(-thresholds, -detections.score[self._may_be_false])
        n_kept = np.bincount(reached, weight[self._may_be_false], len(thresholds) + 1).cumsum()
        n_all = np.maximum(n_true + n_kept[:-1] - n_used, 1)
        curves[:, : len(thresholds)] = n_true / n_all, similarity / n_all
        return np.array([raise_to_envelope(curve) for curve in curves])

    def _match(
        self, choices: Candidates, thresholds: FloatArray
    ) -> tuple[IndexArray, IndexArray, BoolArray]:
        score, n_objects = self._detections.score, len(self._truth)
        pairs, made = take_in_turn(
            np.arange(n_objects, dtype=np.int32), n_objects, choices,
            np.zeros(len(score), np.uint8), thresholds, tested=lambda pairs: score[pairs.object],
        )  # fmt: skip
        return pairs.position, pairs.object, made


def _thresholds(scores: FloatArray, n_objects: int) -> FloatArray:
    """Choose the falling scores nearest to recalls of 0, 1/40 and so on, as KITTI rounds them."""
    chosen: list[int] = []
    target, start = 0.0, 0

    def is_nearest(at: int) -> bool:
        return not (at + 2) / n_objects - target < target - (at + 1) / n_objects

    while start < len(scores) and len(chosen) < _PLACES:
        chosen.append(bisect_left(range(len(scores) - 1), True, start, key=is_nearest))
        target, start = target + 1 / (_PLACES - 1), chosen[-1] + 1
    return scores[chosen]


class Kitti(BenchmarkScorer):
    why_undefined = "there are no detections of a car, a pedestrian or a cyclist"

    def __init__(self, table: MatchTable, in_space: Mapping[str, float] = OVERLAPS) -> None:
        super().__init__(table)
        self._overlaps = {"bbox": OVERLAPS, "bev": in_space, "3d": in_space}
        both = self.truth, self.detections
        self.alphas = [rows.attributes.get("alpha", np.full(len(rows), NO_ALPHA)) for rows in both]
        self._boxes = [boxes_in_space(rows.attributes, len(rows)) for rows in both]
        self._kinds = {name: self._kinds_of(name) for name in OVERLAPS}
        name, kinds = next((item for item in self._kinds.items() if item[1]), ("Car", ["bbox"]))
        self._ranked_by = name, kinds[-1], "moderate"
        self.headline = f"{'/'.join(self._ranked_by)}/R40"

    def numbers(self) -> dict[str, float]:
        cases = [(name, kind) for name, kinds in self._kinds.items() for kind in kinds]
        keys = [(*case, level) for case, level in product(cases, DIFFICULTIES)]
        self._pairs  # noqa: B018  # computed once, before the threads ask for them
        curves = parallel.map_all(lambda key: self._case(*key).curves(self.once), keys)
        has_alphas = not (self.alphas[1] == NO_ALPHA).any()
        numbers = {}
        for (name, kind, level), (precision, similarity) in zip(keys, curves, strict=True):
            named = {kind: precision} | (
                {"aos": similarity} if kind == "bbox" and has_alphas else {}
            )
            for title, curve in named.items():
                numbers[f"{name}/{title}/{level}/R11"] = float(curve[::4].mean())
                numbers[f"{name}/{title}/{level}/R40"] = float(curve[1:].mean())
        return numbers or {self.headline: math.nan}

    def resampled(self, copies: IndexArray) -> float:
        return float(self._headline_case.curves(copies)[0, 1:].mean())

    def tables(self, numbers: Mapping[str, float]) -> list[TableRows]:
        rows: TableRows = [
            ["", "IoU", "R40: easy", "moderate", "hard", "R11: easy", "moderate", "hard"]
        ]
        for name, kind in product(OVERLAPS, ("bbox", "bev", "3d", "aos")):
            keys = [f"{name}/{kind}/{level}/R{n}" for n in (40, 11) for level in DIFFICULTIES]
            if keys[0] in numbers:
                overlap = self._overlaps.get(kind, OVERLAPS)[name]
                rows.append(
                    [f"{name} {kind}", f"{overlap:.2f}", *(fraction(numbers[k]) for k in keys)]
                )
        return [rows] if len(rows) > 1 else []

    def _kinds_of(self, name: str) -> list[str]:
        """Return the kinds of overlap for which any detection of a class has the fields."""
        is_of_class, boxes = _of_class(self.detections, name), self._boxes[1]
        has_footprint = (boxes.centres[:, :2] != NO_PLACE).all(1) & (boxes.sizes[:, :2] > 0).all(1)
        has_height = boxes.sizes[:, 2] > 0
        has_height &= self.detections.attributes.get("y", NO_PLACE) != NO_PLACE
        fit = {"bbox": self.detections.boxes[:, 0] >= 0, "bev": has_footprint}
        fit["3d"] = has_footprint & has_height
        return [kind for kind, flags in fit.items() if (flags & is_of_class).any()]

    @cached_property
    def _headline_case(self) -> _Case:
        return self._case(*self._ranked_by)

    def _case(self, name: str, kind: str, level: str) -> _Case:
        pairs = self._pairs[kind]
        pairs = pairs.where(pairs.overlap > self._overlaps[kind][name])
        is_region = region_flags(self.truth)[pairs.object]
        never_false = np.zeros(len(self.detections), bool)
        never_false[pairs.detection[is_region]] = True
        return _Case(self, name, pairs.where(~is_region), DIFFICULTIES[level], never_false)

    @cached_property
    def _pairs(self) -> dict[str, Candidates]:
        """The pairs of any classes, sorted by object. A region has a box only in the image."""
        truth, detections, (labelled, detected) = self.truth, self.detections, self._boxes
        in_image = overlapping(
            truth, detections, min(OVERLAPS.values()), regions=region_flags(truth), by_class=False
        )
        near = overlapping(
            truth,
            detections,
            TOUCHING,
            boxes=(labelled.bounds(), detected.bounds()),
            by_class=False,
        )
        in_image, near = (p.where(np.argsort(p.object, kind="stable")) for p in (in_image, near))
        above, in_space = detected.overlaps(near.detection, labelled, near.object)
        return {
            "bbox": in_image,
            "bev": near._replace(overlap=above),
            "3d": near._replace(overlap=in_space),
        }


METRICS = MetricSet(
    scorer=Kitti,
    prepare=prepare,
    changes=("gt",),
    neighbours=tuple(_NEIGHBOURS),
    diagnosed="the moderate objects, matched by falling score, at one IoU for all classes",
)
LOOSE = METRICS._replace(scorer=partial(Kitti, in_space=LOOSE_OVERLAPS))
