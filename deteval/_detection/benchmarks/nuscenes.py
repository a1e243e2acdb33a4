"""nuScenes' detection task: AP by the distance of centres, five errors of the matches, and NDS."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.geometry.base import TOUCHING
from deteval._data.ranking import group_rows, rank
from deteval._data.shapes.boxes3d import Boxes3D
from deteval._detection.benchmarks.base import (
    BenchmarkScorer,
    Inputs,
    MetricSet,
    TableRows,
    overlapping,
    take_in_turn,
)
from deteval._detection.matching.table import MatchTable
from deteval._io.formats.nuscenes.conventions import RANGES, matrices
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, take_ragged
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.text import fraction, pluralize
from deteval.aggregate import defined_mean

DISTANCES = (0.5, 1.0, 2.0, 4.0)  # in metres
ERRORS = ("ATE", "ASE", "AOE", "AVE", "AAE")
_ERROR_DISTANCE = DISTANCES.index(2.0)
_UNDEFINED = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}
_RECALLS = np.linspace(0, 1, 101)
_FIRST_RECALL, _LEAST_PRECISION = 11, 0.1
_WEIGHT_OF_AP = 5


def _boxes(rows: Annotations) -> Boxes3D:
    return cast(Boxes3D, rows.shapes)


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    """Leave out what is too far away, what no point lies in, and the cycles in racks."""
    fields = truth.images.fields
    has_boxes = all(isinstance(rows.shapes, Boxes3D) for rows in (truth, detections))
    if not (has_boxes and all("ego_x" in entry for entry in fields)):
        raise InputError(
            "The nuscenes protocol needs 3-D boxes from the data set's own tables, such as the "
            f"folder v1.0-trainval: got {truth.origin.name}.",
            "missing-field",
        )
    if unknown := sorted(set(truth.classes.names) - RANGES.keys()):
        message = f"nuScenes has no class {short_repr(unknown)}: use {', '.join(RANGES)}."
        raise InputError(message, "unknown-class")
    seen = Counter((entry["scene"], entry["scene_samples"]) for entry in fields)
    if absent := sum(whole - count for (_, whole), count in seen.items()):
        log.warn(
            "missing-results",
            f"The results lack {pluralize(absent, 'sample')} of their scenes, which were not "
            "scored. A split has whole scenes: give such a sample an empty list.",
            absent,
        )
    objects, kept = _filtered(truth), _filtered(detections)
    log.notes.append(
        f"Out of range, without points or in a bicycle rack: {len(truth) - len(objects):,} objects "
        f"and {pluralize(len(detections) - len(kept), 'detection')}."
    )
    return objects, kept


def _filtered(rows: Rows) -> Rows:
    sensors = np.array([(entry["ego_x"], entry["ego_y"]) for entry in rows.images.fields])
    away = _boxes(rows).centres[:, :2] - sensors.reshape(-1, 2)[rows.image]
    ranges = np.array([RANGES[name] for name in rows.classes.names])
    kept = np.sqrt(away[:, 0] ** 2 + away[:, 1] ** 2) < ranges[rows.label]
    return rows.take(kept & (rows.attributes.get("points", 1) != 0) & ~_in_racks(rows))


def _in_racks(rows: Annotations) -> BoolArray:
    """Flag the cycles in racks. A rack is a centre, three sides and a rotation."""
    listed = [entry.get("bicycle_racks", ()) for entry in rows.images.fields]
    racks = np.array([rack for of_image in listed for rack in of_image]).reshape(-1, 10)
    is_cycle = np.isin(rows.classes.names, ("bicycle", "motorcycle"))
    cycles = np.flatnonzero(is_cycle[rows.label])
    image = np.repeat(np.arange(len(listed), dtype=np.int32), list(map(len, listed)))
    rack, offsets = take_ragged(group_rows(image, len(listed))[1], rows.image[cycles])
    cycles = cycles.repeat(np.diff(offsets))
    away = _boxes(rows).centres[cycles] - racks[rack, :3]
    local = np.einsum("pij,pi->pj", matrices(racks[:, 6:])[rack], away)
    inside = np.zeros(len(rows), bool)
    inside[cycles[(np.abs(local) <= racks[rack, 3:6] / 2).all(axis=1)]] = True
    return inside


class NuScenes(BenchmarkScorer):
    headline = "NDS"
    why_undefined = "no class that has this error was scored"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        truth, detections, count = self.truth, self.detections, len(self.detections)
        actual, detected = (_boxes(rows).centres[:, :2] for rows in (truth, detections))
        side = DISTANCES[-1] * 1.01
        squares = [np.hstack([at, np.full_like(at, side)]) for at in (actual, detected)]
        pairs = overlapping(truth, detections, TOUCHING, boxes=(squares[0], squares[1]))
        distance = np.linalg.norm(detected[pairs.detection] - actual[pairs.object], axis=1)
        # Of equal scores, the last in the file comes first.
        ranking = rank(
            detections.score[::-1].copy(), detections.label[::-1].copy(), len(truth.classes)
        )
        self._order, self._starts = count - 1 - ranking.rows, ranking.starts
        matches, made = take_in_turn(
            self._order, count, pairs._replace(overlap=-distance), np.zeros(len(truth), np.uint8),
            np.nextafter(-np.array(DISTANCES), 0),
        )  # fmt: skip
        self._true = [matches.position[flags] for flags in made.T]  # places in the order
        objects = matches.object[made[:, _ERROR_DISTANCE]]
        self._errors = self._errors_of(self._order[self._true[_ERROR_DISTANCE]], objects)
        self._image, self._score = detections.image[self._order], detections.score[self._order]

    def numbers(self) -> dict[str, float]:
        return _means(self._by_class)

    def details(self) -> dict[str, float]:
        columns = ("AP", *(f"AP@{distance}" for distance in DISTANCES), *ERRORS)
        rows = np.column_stack([self._by_class[:, : len(DISTANCES)].mean(axis=1), self._by_class])
        return {
            f"{name}/{column}": value
            for name, row in zip(self.truth.classes.names, rows.tolist(), strict=True)
            for column, value in zip(columns, row, strict=True)
            if not math.isnan(value)
        }

    def resampled(self, copies: IndexArray) -> float:
        return _means(self._classes(copies))["NDS"]

    def tables(self, numbers: Mapping[str, float]) -> list[TableRows]:
        details, columns = self.details(), ("AP", *ERRORS)
        rows: TableRows = [["", *columns], ["mean", *(fraction(numbers[f"m{c}"]) for c in columns)]]
        for name in filter(self.truth.classes.names.__contains__, RANGES):
            rows.append([name, *(fraction(details.get(f"{name}/{c}", math.nan)) for c in columns)])
        return [rows]

    def _errors_of(self, rows: IndexArray, objects: IndexArray) -> FloatArray:
        """Return the five errors of each match, with NaN for one that is unknown."""
        truth, detections = self.truth, self.detections
        detected, actual = _boxes(detections).take(rows), _boxes(truth).take(objects)

        def both(name: str, absent: object) -> list[np.ndarray]:
            return [
                side.attributes[name][at] if name in side.attributes else np.full(len(at), absent)
                for side, at in ((detections, rows), (truth, objects))
            ]

        shared = np.minimum(detected.sizes, actual.sizes).prod(axis=1)
        union = actual.sizes.prod(axis=1) + detected.sizes.prod(axis=1) - shared
        is_barrier = np.array([name == "barrier" for name in truth.classes.names], bool)
        period = np.where(is_barrier[truth.label[objects]], np.pi, 2 * np.pi)
        speeds = [np.subtract(*both(f"velocity_{axis}", np.nan)) for axis in "xy"]
        predicted, labelled = both("attribute", "")
        return np.array([
            np.linalg.norm((detected.centres - actual.centres)[:, :2], axis=1),
            1 - shared / np.maximum(union, TOUCHING),
            np.abs((actual.yaws - detected.yaws + period / 2) % period - period / 2),
            np.linalg.norm(speeds, axis=0),
            np.where(labelled == "", np.nan, predicted != labelled),
        ])  # fmt: skip

    @cached_property
    def _by_class(self) -> FloatArray:
        return self._classes(self.once)

    def _classes(self, copies: IndexArray) -> FloatArray:
        """Return for each class the AP at each distance and then the five errors."""
        truth, n_distances = self.truth, len(DISTANCES)
        n_objects = np.bincount(truth.label, copies[truth.image], len(truth.classes))
        values = np.tile([0.0] * n_distances + [1.0] * len(ERRORS), (len(n_objects), 1))
        for label, name in enumerate(truth.classes.names):
            start, stop = self._starts[label : label + 2]
            weight = copies[self._image[start:stop]]
            ends, score = np.cumsum(weight), self._score[start:stop]
            for at, true in enumerate(self._true):
                of_class = np.arange(*np.searchsorted(true, (start, stop)))
                places = true[of_class] - start
                repeats = weight[places]
                if not repeats.any():
                    continue
                # Where each copy of a true positive stands among the copies of all detections.
                ranks = np.repeat(ends[places] - np.cumsum(repeats), repeats) + np.arange(
                    repeats.sum()
                )
                precision, confidence = _sampled(ranks, ends, score, n_objects[label])
                surplus = np.maximum(precision[_FIRST_RECALL:] - _LEAST_PRECISION, 0)
                values[label, at] = surplus.mean() / (1 - _LEAST_PRECISION)
                if at == _ERROR_DISTANCE:
                    scores, errors = (
                        score[places].repeat(repeats),
                        self._errors[:, of_class.repeat(repeats)],
                    )
                    values[label, n_distances:] = [
                        _mean_error(e, scores, confidence) for e in errors
                    ]
            values[label, n_distances:][np.isin(ERRORS, _UNDEFINED.get(name, ()))] = np.nan
        return values


def _sampled(
    ranks: IndexArray, ends: IndexArray, score: FloatArray, n_objects: float
) -> tuple[FloatArray, FloatArray]:
    """Return precision and score at each recall, from the points where recall changes."""
    points = np.append(np.column_stack([ranks - 1, ranks]), ends[-1] - 1)
    points = points[points >= 0]
    n_true = np.searchsorted(ranks, points, side="right")
    recall, scores = n_true / n_objects, score[np.searchsorted(ends, points, side="right")]
    return (
        np.interp(_RECALLS, recall, n_true / (points + 1), right=0),
        np.interp(_RECALLS, recall, scores, right=0),
    )


def _mean_error(errors: FloatArray, scores: FloatArray, confidence: FloatArray) -> float:
    """Return the running mean of one error, read at the score of each recall from 0.11 up."""
    is_known, last = ~np.isnan(errors), np.flatnonzero(confidence).max(initial=0)
    if last < _FIRST_RECALL or not is_known.any():
        return 1.0
    running = np.nancumsum(errors) / np.maximum(np.cumsum(is_known), 1)
    return float(
        np.interp(confidence[_FIRST_RECALL : last + 1], scores[::-1], running[::-1]).mean()
    )


def _means(by_class: FloatArray) -> dict[str, float]:
    mean_ap = defined_mean(by_class[:, : len(DISTANCES)])
    columns = zip(ERRORS, by_class[:, len(DISTANCES) :].T, strict=True)
    errors = {f"m{name}": defined_mean(column) for name, column in columns}
    merits = sum(1 - error for error in errors.values() if error < 1)
    score = (_WEIGHT_OF_AP * mean_ap + merits) / (_WEIGHT_OF_AP + len(ERRORS))
    return {"mAP": mean_ap, "NDS": score, **errors}


METRICS = MetricSet(
    scorer=NuScenes,
    prepare=prepare,
    changes=("gt", "dt"),
    diagnosed="the same boxes, matched by their 3-D IoU and not by the distance of their centres",
)
