"""TIDE's six types of error, and the AP that fixing each one would gain."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.ranked_matches import MatchesAtIou, RankedMatches
from deteval._data.geometry.base import crowd_flags
from deteval._detection.matching.pairs import find_pairs
from deteval._detection.matching.table import Status
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, json_number
from deteval._utils.errors import InputError
from deteval._utils.params import check_fraction
from deteval._utils.records import records
from deteval.aggregate import defined_mean


class ErrorType(IntEnum):
    """The first five types apply to false positives, and `MISSED` applies to objects."""

    NONE = -1
    CLASSIFICATION = 0
    LOCALISATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4
    MISSED = 5


_TYPES = tuple(kind for kind in ErrorType if kind >= 0)
NAMES = tuple(kind.name.lower() for kind in _TYPES)
# An object can also be lost to the cap on detections, which is no error of the detector.
OBJECT_TYPES, PAST_CAP = (*NAMES, "past_cap"), len(NAMES)
_BACKGROUND_IOU = 0.1


@dataclass(frozen=True, eq=False)
class Nearest:
    """The object that each false positive or ignored detection overlaps most."""

    object: IndexArray  # -1 if none reaches the background IoU
    overlap: FloatArray  # or NaN


class ErrorTypes(NamedTuple):
    kind: NDArray[np.int8]  # (detection,): the type that it has if it is a false positive
    target: IndexArray  # (detection,): the object that it then aims at, or -1
    fixers: NDArray[np.intp]  # the detections that would find a missed object once fixed
    object_type: NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Errors:
    """The type of each error and the cost of each type. Type axes follow the order of `NAMES`."""

    detection_type: NDArray[np.int8]  # (detection,): an ErrorType; NONE unless a false positive
    target: IndexArray  # (detection,): the object that a false positive aims at, or -1
    overlap: FloatArray  # (detection,): with that object, or NaN
    object_type: NDArray[np.int8]  # (object,): why it was not found; NONE if it was, or is ignored
    class_counts: NDArray[np.int64]  # (type, class)
    ignored_counts: NDArray[np.int64]  # (type,): ignored detections that would be of the type
    ap: FloatArray  # (class,)
    class_costs: FloatArray  # (type, class): the gain in the class's own AP; NaN where undefined
    costs: dict[str, float]  # the gain in mAP; also of "false_positives" and "false_negatives"
    past_cap_cost: float  # the gain in mAP from lifting the cap on detections

    @property
    def past_cap(self) -> int:
        """The number of objects that only a detection past the cap finds."""
        return int(np.count_nonzero(self.object_type == PAST_CAP))

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(NAMES, self.class_counts.sum(axis=1).tolist(), strict=True))

    def rows(self) -> list[dict[str, Any]]:
        counts, ignored = self.counts.values(), self.ignored_counts.tolist()
        costs = [json_number(self.costs[name]) for name in NAMES]
        return records({"type": NAMES, "count": counts, "ignored": ignored, "cost": costs})


def checked_background_iou(value: float | None, iou: float) -> float:
    if value is None:
        return min(_BACKGROUND_IOU, iou)
    if not 0 < (value := check_fraction(value, "background_iou")) <= iou:
        raise InputError(
            f"background_iou must be above 0 and at most the IoU threshold, {iou:g}: got {value:g}."
        )
    return value


def nearest_objects(
    matched: MatchesAtIou, background_iou: float, *, with_true_positives: bool = False
) -> tuple[Nearest, Nearest]:
    """Find the nearest objects of each detection's own class, and of the other classes.

    `with_true_positives` makes the answer hold at every IoU threshold.
    """
    table, status = matched.table, matched.matches.status
    truth, protocol = table.truth, table.protocol
    skipped = (status == Status.TRUE_POSITIVE) & (not with_true_positives)
    rows = np.flatnonzero((status != Status.LEFT_OUT) & ~skipped)
    any_class = protocol.derive(class_agnostic=True)
    pairs = find_pairs(truth, table.detections, rows.astype(np.int32), any_class, background_iou)
    detection = rows[pairs.position]
    is_target = (table.counted[0] & ~crowd_flags(truth, protocol))[pairs.object]
    same = matched.label[detection] == matched.object_label[pairs.object]

    def nearest(eligible: BoolArray) -> Nearest:
        indices = np.flatnonzero(eligible)
        best = indices[np.diff(detection[indices], prepend=-1) != 0]
        objects, overlaps = np.full(len(status), -1, np.int32), np.full(len(status), np.nan)
        objects[detection[best]], overlaps[detection[best]] = (
            pairs.object[best],
            pairs.overlap[best],
        )
        return Nearest(objects, overlaps)

    return nearest(is_target & same), nearest(is_target & ~same)


def best_per_target(
    matched: MatchesAtIou, candidates: BoolArray, target: IndexArray
) -> NDArray[np.intp]:
    """Return the candidate detection with the highest score for each target object."""
    rows = np.flatnonzero(candidates)
    rows = rows[np.argsort(-matched.table.detections.score[rows], kind="stable")]
    return rows[np.unique(target[rows], return_index=True)[1]]


def error_types(
    matched: MatchesAtIou, same: Nearest, other: Nearest, background_iou: float
) -> ErrorTypes:
    """Assign a type to each error.

    `same` and `other` are the nearest objects of the detection's class and of the other classes.
    """
    matches, iou = matched.matches, matched.iou
    rules = {  # the first that holds decides
        ErrorType.LOCALISATION: same.overlap <= iou,
        ErrorType.CLASSIFICATION: other.overlap >= iou,
        ErrorType.DUPLICATE: same.overlap > iou,
        ErrorType.BOTH: other.overlap > background_iou,
    }
    kind = np.select([*rules.values()], [*map(np.int8, rules)], np.int8(ErrorType.BACKGROUND))
    target = np.where(_aims_at_own_class(kind), same.object, other.object)
    # An ignored detection is not an error, but it could also find the object once fixed.
    fixable = (kind <= ErrorType.LOCALISATION) & np.append(matches.missed, False)[target]
    fixers = best_per_target(matched, fixable & ~matches.true_positive, target)
    object_type = np.where(matches.missed, ErrorType.MISSED, ErrorType.NONE).astype(np.int8)
    object_type[target[fixers]] = kind[fixers]
    return ErrorTypes(kind, target, fixers, object_type)


def _aims_at_own_class(kind: NDArray[np.int8]) -> BoolArray:
    return (kind == ErrorType.LOCALISATION) | (kind == ErrorType.DUPLICATE)


def find_errors(
    matched: MatchesAtIou,
    same: Nearest,
    other: Nearest,
    background_iou: float,
    uncapped: MatchesAtIou,
) -> Errors:
    """Assign a type to each error, and compute what each type costs.

    `uncapped` holds the matches without the cap on detections, and may be `matched` itself.
    """
    kind, target, fixers, object_type = error_types(matched, same, other, background_iou)
    object_type[matched.matches.missed & ~uncapped.matches.missed] = PAST_CAP
    matches, on_same = matched.matches, _aims_at_own_class(kind)
    false = matches.false_positive
    detection_type = np.where(false, kind, np.int8(ErrorType.NONE))
    n_classes = len(matched.by_class.n_objects)
    class_counts = [
        np.bincount(matched.label[detection_type == error_type], minlength=n_classes)
        for error_type in _TYPES[:-1]
    ]
    missed = object_type == ErrorType.MISSED
    class_counts.append(np.bincount(matched.object_label[missed], minlength=n_classes))
    has_target = false & (kind != ErrorType.BACKGROUND)
    ap, class_costs, costs = _costs(matched, kind, target, fixers, missed)
    without_cap = ap
    if uncapped is not matched:
        without_cap = uncapped.by_class.average_precisions(uncapped.table.protocol)
    return Errors(
        detection_type=detection_type,
        target=np.where(has_target, target, np.int32(-1)),
        overlap=np.where(has_target, np.where(on_same, same.overlap, other.overlap), np.nan),
        object_type=object_type,
        class_counts=np.array(class_counts),
        ignored_counts=np.bincount(kind[matches.status == Status.IGNORED], minlength=len(_TYPES)),
        ap=ap,
        class_costs=class_costs,
        costs=costs,
        past_cap_cost=max(defined_mean(without_cap) - defined_mean(ap), 0.0),
    )


def _costs(
    matched: MatchesAtIou,
    kind: NDArray[np.int8],
    target: IndexArray,
    fixers: NDArray[np.intp],
    missed: BoolArray,
) -> tuple[FloatArray, FloatArray, dict[str, float]]:
    """Return the AP per class, and what fixing each type gains per class and in mAP."""
    base, matches = matched.by_class, matched.matches

    def fixed(name: str) -> RankedMatches:
        if name in ("missed", "false_negatives"):
            return matched.with_objects(base, ~(missed if name == "missed" else matches.missed))
        if name == "false_positives":
            return base.keep(base.gain > 0)
        fixed_type = ErrorType[name.upper()]
        stays = matches.true_positive | (matches.false_positive & (kind != fixed_type))
        rows = fixers[kind[fixers] == fixed_type]
        if not len(rows):
            return base.keep(stays[base.rows])
        label, gain = matched.label.copy(), matched.gain.copy()
        stays[rows], label[rows], gain[rows] = True, matched.object_label[target[rows]], 1.0
        return matched.rerank(stays, label, gain, base.n_objects)

    def fixed_ap(name: str) -> FloatArray:
        ranking = fixed(name)
        after = ranking.average_precisions(matched.table.protocol)
        # A class that loses all its objects stays in the mean, at 0, while it has false positives.
        after[np.isnan(after) & ~np.isnan(ap) & (np.diff(ranking.starts) > 0)] = 0
        return after

    ap = base.average_precisions(matched.table.protocol)
    names = (*NAMES, "false_positives", "false_negatives")
    after = parallel.map_all(fixed_ap, names, "Pricing errors")
    # With no class left, no error is left, so the mAP counts as 1.
    means = np.nan_to_num([defined_mean(values) for values in after], nan=1.0)
    gains = np.maximum(means - defined_mean(ap), 0).tolist()
    return ap, np.maximum(after[: len(NAMES)] - ap, 0), dict(zip(names, gains, strict=True))
