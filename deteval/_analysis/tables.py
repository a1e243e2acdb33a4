"""A result as flat tables: one row for each class, image, detection or object."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.diagnosis import error_types
from deteval._analysis.operating_points import (
    Candidates,
    Counts,
    Goal,
    checked_score,
    counts_by_image,
    printed_thresholds,
)
from deteval._analysis.ranked_matches import MatchesAtIou, take_or_nan
from deteval._data import Annotations
from deteval._data.attributes import field_columns, flattened
from deteval._detection.matching.table import Status
from deteval._detection.scores import DetectionScores, as_deployed, require_scores, rescored
from deteval._io.join.sizes import with_sizes
from deteval._io.options import ReadOptions
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr

Columns = dict[str, NDArray[Any]]
TABLES = ("classes", "images", "detections", "objects")
_SCORES = ("AP", "AP50", "AP75", "AR")


class Tables:
    """The tables at one IoU. With a `score`, lower detections are left out before matching."""

    def __init__(
        self,
        result: DetectionScores,
        iou: float | None = None,
        score: float | None = None,
        background_iou: float | None = None,
    ) -> None:
        self._result, self._iou, self._background_iou = result, iou, background_iou
        self._score = None if score is None else checked_score(score)

    def get(self, name: str) -> Columns:
        if name not in TABLES:
            raise InputError(f"There is no table {short_repr(name)}: use {', '.join(TABLES)}.")
        columns: Columns = getattr(self, name)()
        return columns

    def classes(self) -> Columns:
        require_scores(self._result)
        columns = self.class_scores()
        if self._result.has_matches:
            columns |= _count_columns(self._class_counts[1])
            columns |= zip(error_types.NAMES, self._errors.class_counts, strict=True)
        return columns

    def class_scores(self) -> Columns:
        """Return the printed columns of the classes. A result from a cluster has no F1."""
        rows = self._result.per_class()
        columns = {name: _array([row[name] for row in rows]) for name in ("id", "name")}
        for name in ("objects", "detections", *_SCORES):
            columns[name] = np.array([row[name] for row in rows], float if name in _SCORES else int)
        if self._result.has_matches and not self._result._withheld:
            threshold, counts = self._class_counts
            columns |= {"threshold": threshold, **_ratio_columns(counts)}
        return columns

    def images(self) -> Columns:
        table = self._matched.table
        truth, counts = table.truth, counts_by_image(self._matched, -np.inf, 1.0)
        # Scoring measured only the pictures that have boxes.
        images = with_sizes(truth, ReadOptions(), truth.metadata.image_folders).images
        is_kept = table.detections.score >= (-np.inf if self._score is None else self._score)
        columns = {
            "image_id": _array(images.ids),
            "file_name": _array(images.file_names),
            "width": images.sizes[:, 0],
            "height": images.sizes[:, 1],
            "objects": np.bincount(table.truth.image[table.counted[0]], minlength=len(images)),
            "detections": np.bincount(table.detections.image[is_kept], minlength=len(images)),
            **_count_columns(counts),
            **_ratio_columns(counts),
        }
        fields = field_columns(images.fields, ("id", "file_name", "width", "height"))
        return _with_attributes(columns, fields)

    def detections(self) -> Columns:
        """List the detections. For a false positive, `iou` and `object` are of its target."""
        table, matches, errors = self._matched.table, self._matched.matches, self._errors
        is_false = matches.false_positive
        target = np.where(is_false, errors.target, matches.object)
        statuses = _array([status.name.lower() for status in sorted(Status)])
        specific = {
            "score": table.detections.score,
            "status": statuses[matches.status - min(Status)],
            "iou": np.where(is_false, errors.overlap, matches.overlap),
            "error": _or_none(error_types.NAMES, errors.detection_type),
            "object": target,
            "object_class": _or_none(table.truth.classes.names, _at(table.truth.label, target)),
        }
        return _row_columns(table.detections, specific)

    def objects(self) -> Columns:
        table, matches = self._matched.table, self._matched.matches
        truth = table.truth
        specific = {
            "missed": matches.missed,
            "ignored": ~table.counted[0],
            "score": self._matched.object_scores,
            "iou": take_or_nan(matches.overlap, matches.found_by),
            "error": _or_none(error_types.OBJECT_TYPES, self._errors.object_type),
            "detection": matches.found_by,
            "crowd": truth.crowd,
            "difficult": truth.difficult,
        }
        return _row_columns(
            truth, specific if truth.ids is None else specific | {"annotation_id": truth.ids}
        )

    @cached_property
    def _above_score(self) -> DetectionScores:
        """The result without the detections that score too low."""
        result, floor = self._result, self._result.protocol.score_floor
        if self._score is not None and (floor is None or floor < self._score):
            return rescored(result, protocol=result.protocol.derive(score_floor=self._score))
        return result

    @cached_property
    def _matched(self) -> MatchesAtIou:
        return MatchesAtIou.of(self._above_score, self._iou)

    @cached_property
    def _deployed(self) -> MatchesAtIou:
        """The matches without the cap on detections, which thresholds are chosen on."""
        deployed = as_deployed(self._above_score)
        is_same = deployed is self._above_score
        return self._matched if is_same else MatchesAtIou.of(deployed, self._iou)

    @cached_property
    def _errors(self) -> error_types.Errors:
        matched = self._matched
        background = error_types.checked_background_iou(self._background_iou, matched.iou)
        nearest = error_types.nearest_objects(matched, background)
        return error_types.find_errors(matched, *nearest, background, self._deployed)

    @cached_property
    def _class_counts(self) -> tuple[NDArray[np.float64], Counts]:
        """Each class's threshold and counts. Without true positives, all detections count."""
        matched, ranking = self._deployed, self._deployed.by_class
        threshold = np.full(len(ranking.n_objects), self._score, float)
        if self._score is None:
            best = Candidates.of(ranking, Goal()).choose()
            printed = printed_thresholds(best, matched.table.detections.score, matched.label)
            threshold = np.array(printed, float)
        kept = ranking.counts_at(np.where(np.isnan(threshold), -np.inf, threshold))
        return threshold, Counts.of(kept, 1.0)


def class_columns(result: DetectionScores, score: float | None = None) -> Columns:
    return Tables(result, score=score).class_scores()


def _row_columns(rows: Annotations, specific: Columns) -> Columns:
    columns = {
        "image_id": _array(rows.images.ids)[rows.image],
        "file_name": _array(rows.images.file_names)[rows.image],
        "class_id": _array(rows.classes.ids)[rows.label],
        "class_name": _array(rows.classes.names)[rows.label],
        **specific,
        **dict(zip(("left", "top", "width", "height"), rows.boxes.T, strict=True)),
        "area": rows.areas(),
    }
    attributes = flattened(rows.attributes.readable(lost := list[Finding]()))
    emit_warnings(lost)
    return _with_attributes(columns, attributes)


def _with_attributes(columns: Columns, attributes: Columns) -> Columns:
    names = (f"attributes.{name}" if name in columns else str(name) for name in attributes)
    return columns | dict(zip(names, attributes.values(), strict=True))


def _ratio_columns(counts: Counts) -> Columns:
    return {"precision": counts.precision, "recall": counts.recall, "f1": counts.f_beta}


def _count_columns(counts: Counts) -> Columns:
    """Return the counts as integers, unless a protocol's weights make them fractional."""
    columns = {"tp": counts.tp, "fp": counts.fp, "fn": counts.fn}
    return {name: n if (n % 1).any() else n.astype(np.int64) for name, n in columns.items()}


def _array(values: Sequence[Any]) -> NDArray[Any]:
    are_integers = all(type(value) is int and abs(value) < 2**63 for value in values)
    return np.fromiter(values, np.int64 if are_integers else object, len(values))


def _or_none(names: Sequence[str], indices: NDArray[Any]) -> NDArray[Any]:
    return _array([*names, None])[indices]


def _at(values: IndexArray, indices: NDArray[Any]) -> NDArray[Any]:
    """Return the values at these indices, and -1 for -1."""
    return np.append(values, [-1])[indices]
