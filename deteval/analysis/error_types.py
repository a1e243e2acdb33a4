"""TIDE's six kinds of error, and the AP that mending each would gain."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, json_number
from deteval.aggregate import defined_mean
from deteval.analysis.ranked_matches import MatchesAtIou, RankedMatches
from deteval.matching.pairs import find_pairs
from deteval.matching.roles import crowd_flags
from deteval.matching.table import Status


class ErrorType(IntEnum):
    """The first five are kinds of detection; the last is a kind of object."""

    NONE = -1
    CLASSIFICATION = 0
    LOCALISATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4
    MISSED = 5


KINDS = tuple(kind for kind in ErrorType if kind >= 0)
NAMES = tuple(kind.name.lower() for kind in KINDS)


@dataclass(frozen=True, eq=False)
class Nearest:
    """For each detection that is no hit, the object that it overlaps most."""

    object: IndexArray  # -1 if none reaches the background IoU
    overlap: FloatArray  # or NaN


@dataclass(frozen=True, eq=False)
class Errors:
    """Each error's type, and what each type costs. Types index arrays in the order of `NAMES`."""

    detection_type: NDArray[np.int8]  # (detection,): an ErrorType; NONE unless a false positive
    target: IndexArray  # (detection,): the object that a false positive is about, or -1
    overlap: FloatArray  # (detection,): with that object, or NaN
    object_type: NDArray[np.int8]  # (object,): why it was not found; NONE if it was, or is ignored
    class_counts: NDArray[np.int64]  # (type, class)
    ignored_counts: NDArray[np.int64]  # (type,): ignored detections that would be of the type
    ap: FloatArray  # (class,)
    class_costs: FloatArray  # (type, class): the gain in the class's own AP; NaN where undefined
    costs: dict[str, float]  # the gain in mAP; also of "false_positives" and "false_negatives"

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(NAMES, self.class_counts.sum(axis=1).tolist(), strict=True))

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "type": name,
                "count": count,
                "ignored": ignored,
                "cost": json_number(self.costs[name]),
            }
            for (name, count), ignored in zip(
                self.counts.items(), self.ignored_counts.tolist(), strict=True
            )
        ]


def nearest_objects(judged: MatchesAtIou, background_iou: float) -> tuple[Nearest, Nearest]:
    """Among objects of the detection's own class, and among those of the others."""
    table, status = judged.table, judged.matches.status
    truth, protocol = table.truth, table.protocol
    rows = np.flatnonzero((status == Status.FALSE_POSITIVE) | (status == Status.IGNORED))
    across = protocol.derive(class_agnostic=True)
    pairs = find_pairs(truth, table.detections, rows.astype(np.int32), across, background_iou)
    found = rows[pairs.position]
    single = (table.counted[0] & ~crowd_flags(truth, protocol))[pairs.object]
    same = judged.label[found] == judged.object_label[pairs.object]

    def nearest(eligible: BoolArray) -> Nearest:
        among = np.flatnonzero(eligible)
        best = among[np.diff(found[among], prepend=-1) != 0]
        objects, overlaps = np.full(len(status), -1, np.int32), np.full(len(status), np.nan)
        objects[found[best]], overlaps[found[best]] = pairs.object[best], pairs.overlap[best]
        return Nearest(objects, overlaps)

    return nearest(single & same), nearest(single & ~same)


def best_claimants(judged: MatchesAtIou, claims: BoolArray, target: IndexArray) -> NDArray[np.intp]:
    """Of the flagged detections, the one with the best score on each target."""
    rows = np.flatnonzero(claims)
    rows = rows[np.argsort(-judged.table.detections.score[rows], kind="stable")]
    return rows[np.unique(target[rows], return_index=True)[1]]


def find_errors(
    judged: MatchesAtIou, own: Nearest, other: Nearest, background_iou: float
) -> Errors:
    matches, iou = judged.matches, judged.iou
    tests = {  # the first that holds decides
        ErrorType.LOCALISATION: own.overlap <= iou,
        ErrorType.CLASSIFICATION: other.overlap >= iou,
        ErrorType.DUPLICATE: own.overlap > iou,
        ErrorType.BOTH: other.overlap > background_iou,
    }
    kind = np.select([*tests.values()], [*map(np.int8, tests)], np.int8(ErrorType.BACKGROUND))
    on_own = (kind == ErrorType.LOCALISATION) | (kind == ErrorType.DUPLICATE)
    target = np.where(on_own, own.object, other.object)
    # An ignored detection is no error, but it too would find the object if it were mended.
    mendable = (kind <= ErrorType.LOCALISATION) & np.append(matches.missed, False)[target]
    menders = best_claimants(judged, mendable, target)
    object_type = np.where(matches.missed, ErrorType.MISSED, ErrorType.NONE).astype(np.int8)
    object_type[target[menders]] = kind[menders]

    false = matches.false_positive
    detection_type = np.where(false, kind, np.int8(ErrorType.NONE))
    n_classes = len(judged.by_class.n_objects)
    class_counts = [
        np.bincount(judged.label[detection_type == each], minlength=n_classes)
        for each in KINDS[:-1]
    ]
    missed = object_type == ErrorType.MISSED
    class_counts.append(np.bincount(judged.object_label[missed], minlength=n_classes))
    about = false & (kind != ErrorType.BACKGROUND)
    ap, class_costs, costs = _costs(judged, kind, target, menders, missed)
    return Errors(
        detection_type=detection_type,
        target=np.where(about, target, np.int32(-1)),
        overlap=np.where(about, np.where(on_own, own.overlap, other.overlap), np.nan),
        object_type=object_type,
        class_counts=np.array(class_counts),
        ignored_counts=np.bincount(kind[matches.status == Status.IGNORED], minlength=len(KINDS)),
        ap=ap,
        class_costs=class_costs,
        costs=costs,
    )


def _costs(
    judged: MatchesAtIou,
    kind: NDArray[np.int8],
    target: IndexArray,
    menders: NDArray[np.intp],
    missed: BoolArray,
) -> tuple[FloatArray, FloatArray, dict[str, float]]:
    base, matches = judged.by_class, judged.matches

    def without(objects: BoolArray) -> RankedMatches:
        n_objects = np.bincount(judged.object_label, judged.weight * ~objects, len(base.n_objects))
        return replace(base, n_objects=n_objects.astype(np.float64))

    def mended(name: str) -> RankedMatches:
        if name in ("missed", "false_negatives"):
            return without(missed if name == "missed" else matches.missed)
        if name == "false_positives":
            return base.keep(base.gain > 0)
        which = ErrorType[name.upper()]
        stays = matches.true_positive | (matches.false_positive & (kind != which))
        hits = menders[kind[menders] == which]
        if not len(hits):
            return base.keep(stays[base.rows])
        label, gain = judged.label.copy(), judged.gain.copy()
        stays[hits], label[hits], gain[hits] = True, judged.object_label[target[hits]], 1.0
        return judged.ranked(stays, label, gain, base.n_objects)

    def mended_ap(name: str) -> FloatArray:
        verdicts = mended(name)
        after = verdicts.average_precisions(judged.table.protocol)
        # A class that loses all its objects stays in the mean, at 0, while it has false alarms.
        after[np.isnan(after) & ~np.isnan(ap) & (np.diff(verdicts.starts) > 0)] = 0
        return after

    ap = base.average_precisions(judged.table.protocol)
    names = (*NAMES, "false_positives", "false_negatives")
    after = parallel.map_all(mended_ap, names, "Pricing errors")
    # With no class left, nothing is left to get wrong.
    means = np.nan_to_num([defined_mean(each) for each in after], nan=1.0)
    gains = np.maximum(means - defined_mean(ap), 0).tolist()
    return ap, np.maximum(after[: len(NAMES)] - ap, 0), dict(zip(names, gains, strict=True))
