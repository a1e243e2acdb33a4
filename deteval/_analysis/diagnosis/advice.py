"""What to do first, for the terminal and the page, and the sentences that open a diagnosis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.suspects import LabelErrors
from deteval._analysis.diagnosis.error_types import NAMES, Errors, ErrorType
from deteval._analysis.diagnosis.measures import Calibration, Confusion
from deteval._analysis.diagnosis.slices import Slice
from deteval._analysis.operating_points import Counts, json_counts
from deteval._detection.benchmarks import metric_set_of
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import short_repr, suggest
from deteval._utils.text import amount, fraction, pluralize
from deteval.aggregate import defined_mean

# What the terminal and the page call each type. A "miss" is any object that was not found, so the
# type with the key "missed" needs another word.
TITLES = {name: name for name in NAMES} | {"both": "class and place", "missed": "undetected"}
MEANINGS = {
    "classification": "well placed, but the wrong class",
    "localisation": "the right class, but placed too loosely",
    "both": "the wrong class, and placed too loosely",
    "duplicate": "on an object that was already found",
    "background": "on no labelled object",
    "missed": "objects that no detection covers",
}
_REMEDIES = {
    "classification": "Check that these classes are labelled consistently, and add examples that "
    "tell them apart.",
    "localisation": "Check that objects are outlined consistently, and try a higher input "
    "resolution.",
    "both": "Look at crowded scenes, and at classes that look alike.",
    "duplicate": "Make non-maximum suppression stricter.",
    "background": "Check whether these are objects that nobody labelled; if not, train on such "
    "backgrounds.",
    "missed": "Export detections with a lower score threshold if you can, and add examples like "
    "these objects.",
}
_REMEDY_WITHOUT_SCORES = "Add examples like these objects."
NO_DETECTIONS = (
    "There are no detections at all. Check that the model ran, and that its output was saved."
)
FEW_HITS = 5  # a class with fewer may gain or lose half of them by chance
# A threshold hides a class if another would multiply its hits, and add to its F1, by this much.
_GAIN_IN_HITS, _GAIN_IN_F1 = 4, 0.25
_SMALL_COST = 0.0005  # a smaller cost would be printed as 0.000
_NOTABLE_GAP = 0.05
_FEW_OBJECTS = 30  # a slice with fewer is too noisy to name
_FEW_DETECTIONS = 30  # fewer are too noisy to judge calibration
_NOTABLE_SHARE = 0.1  # of the false positives
_MISS_REASONS = {
    ErrorType.NONE: "with a low score",
    ErrorType.LOCALISATION: "loosely placed",
    ErrorType.CLASSIFICATION: "in the wrong class",
    ErrorType.MISSED: TITLES["missed"],
}


class AtScore(NamedTuple):
    """The types of the errors that remain at a score threshold."""

    score: float
    false_positives: NDArray[np.int8]
    false_negatives: NDArray[np.int8]  # NONE for an object that a lower score would find


class HiddenClass(NamedTuple):
    """A class that the score threshold hides, with the counts at a threshold of its own."""

    position: int  # among the result's classes
    score: str  # that threshold, as it is printed
    outcome: str


class FirstSteps(NamedTuple):
    """The advice that applies to a model. The terminal and the page word it, and decide nothing."""

    lacks_detections: bool
    has_threshold: bool  # whether the score threshold can drop a detection
    is_limit_first: bool  # whether the limit on detections costs more than any type of error
    hidden: Sequence[HiddenClass]
    error_type: str | None  # the costliest
    remedy: str | None
    checks_labels: bool  # no detection is more confident than another if all scores are equal

    @classmethod
    def of(
        cls, errors: Errors, scores: FloatArray, score: float, hidden: Sequence[HiddenClass]
    ) -> FirstSteps:
        scores_differ = bool((scores != scores[:1]).any())
        first = next(iter(costly_types(errors)), None)
        remedy = first and _REMEDIES[first]
        if first == "missed" and not scores_differ:
            remedy = _REMEDY_WITHOUT_SCORES
        return cls(
            lacks_detections=not len(scores) and not np.isnan(errors.ap).all(),
            has_threshold=scores_differ or bool((scores < score).any()),
            is_limit_first=first is None or errors.past_cap_cost >= errors.costs[first],
            hidden=hidden,
            error_type=first,
            remedy=remedy,
            checks_labels=scores_differ,
        )


class Gap(NamedTuple):
    """The worst and the best slice of one field, with their values of a measure."""

    measure: str
    worst: Slice
    least: float
    best: Slice
    most: float


def costly_types(errors: Errors) -> list[str]:
    """Return the types of error that have a notable cost, from the costliest."""
    notable = (name for name in NAMES if errors.costs[name] >= _SMALL_COST)
    return sorted(notable, key=lambda name: -errors.costs[name])


def hidden_classes(now: Counts, printed: Sequence[str | None], best: Counts) -> list[HiddenClass]:
    """Return the classes that a threshold of their own would find far more often, by their gain.

    `printed` has those thresholds, and `best` the counts at them. AP does not depend on the
    threshold, so no cost in AP points to these classes.
    """
    finds_more = best.tp >= np.maximum(FEW_HITS, _GAIN_IN_HITS * now.tp)
    is_hidden = finds_more & (f1_of(best) - f1_of(now) >= _GAIN_IN_F1)
    order = np.argsort(now.tp - best.tp, kind="stable")
    return [
        HiddenClass(at, score, outcome(best, at))
        for at in order[is_hidden[order]].tolist()
        if (score := printed[at])
    ]


def weak_classes(by_class: Counts) -> list[int]:
    """Return the classes whose F1 is below that of all, from the weakest and then the largest."""
    f1, n_objects = f1_of(by_class), by_class.tp + by_class.fn
    is_weak = (n_objects > 0) & (f1_of(by_class.total()) - f1 >= _SMALL_COST)
    order = np.lexsort((-n_objects, f1))
    return list(order[is_weak[order]].tolist())


def f1_of(counts: Counts) -> FloatArray:
    """Return F1, whatever the beta of the counts."""
    return Counts(counts.tp, counts.fp, counts.fn, 1.0).f_beta


def outcome(counts: Counts, at: int = 0) -> str:
    """Word the hits and false alarms of one class or group."""
    values = np.array([counts.tp[at], counts.tp[at] + counts.fn[at], counts.fp[at]])
    hits, n_objects, n_alarms = (count or 0 for count in json_counts(values))
    found = f"{amount(hits)} of {amount(n_objects)} found" if n_objects else "no labels"
    return f"{found}, {pluralize(round(n_alarms), 'false alarm')}"


def unlabelled_classes(errors: Errors, by_class: Counts) -> list[int]:
    """Return the classes without labels, from the worst, if they cause many of the false alarms."""
    has_objects, false = ~np.isnan(errors.ap), by_class.fp
    unlabelled = np.flatnonzero(~has_objects & (false > 0))
    if not has_objects.any() or false[unlabelled].sum() < _NOTABLE_SHARE * false.sum():
        return []
    return sorted(unlabelled.tolist(), key=lambda at: -false[at])


def on_benchmark(result: DetectionScores) -> Iterator[str]:
    """Give a benchmark's headline, and say what the diagnosis is of instead."""
    if diagnosed := metric_set_of(result.protocol).diagnosed:
        name, value, lower_is_better = result.headline
        direction = ", and lower is better" if lower_is_better else ""
        yield (
            f"{name} is {fraction(value, 3)}{direction}. The "
            f"diagnosis is in mAP and not in {name}: it is of {diagnosed}."
        )


def on_cap(errors: Errors, iou: float) -> Iterator[str]:
    """Count the objects that the cap on detections loses, which the detector has not missed."""
    if errors.past_cap:
        yield (
            f"Detections past the limit would find {pluralize(errors.past_cap, 'more object')}, "
            f"and add {errors.past_cap_cost:.3f} to mAP@{iou:g}. That is the protocol's doing and "
            + str(suggest("no error of the detector: to score them, raise {}.", "max_dets"))
        )


def on_hidden(hidden: Sequence[HiddenClass], names: Sequence[str]) -> Iterator[str]:
    """Name the class that gains most from a threshold of its own, and count the others."""
    for position, score, counts in hidden[:1]:
        others = pluralize(len(hidden) - 1, "more class", "more classes")
        yield (
            f"Lower the threshold of {short_repr(names[position])} to {score}: that gives {counts}."
            + (f" Do likewise for {others}." if hidden[1:] else "")
        )


def on_errors(
    errors: Errors, iou: float, confusion: Confusion, kept: AtScore, steps: FirstSteps
) -> Iterator[str]:
    """Name the costliest type of error, its remedy, where it occurs, and the next type."""
    mean_ap = defined_mean(errors.ap)
    if math.isnan(mean_ap):
        yield "There are no objects to find, so no error has a cost in AP."
        return
    if not (costly := costly_types(errors)):
        yield f"mAP@{iou:g} is {mean_ap:.3f}, and no one type of error costs as much as 0.001."
        return
    first = costly[0]
    yield (
        f"mAP@{iou:g} is {mean_ap:.3f}. Fix {_errors(errors, first)} "
        f"{'next' if steps.hidden else 'first'}: that would gain {errors.costs[first]:.3f}. "
        f"{_extent(errors, first, kept, steps.has_threshold)}{steps.remedy}"
    )
    by_class = np.nan_to_num(errors.class_costs[NAMES.index(first)])
    if first == "classification" and (mix_ups := confusion.mix_ups(1)):
        true, predicted, count = mix_ups[0]
        times = pluralize(count, "time")
        yield f"Most often, {short_repr(true)} is taken for {short_repr(predicted)} ({times})."
    elif np.count_nonzero(~np.isnan(errors.ap)) > 1 and by_class.any():
        name = short_repr(confusion.classes.names[int(by_class.argmax())])
        yield f"The class {name} would gain most: {by_class.max():.3f} in its own AP."
    for second in costly[1:2]:
        yield f"Next come {_errors(errors, second)}, which cost {errors.costs[second]:.3f}."


def on_threshold(
    kept: Counts, score: float, calibration: Calibration | None, has_threshold: bool
) -> Iterator[str]:
    """Give precision and recall at the score threshold, and any notable miscalibration."""
    precision, recall = kept.precision[0], kept.recall[0]
    if math.isnan(precision + recall):
        return
    if not has_threshold:
        yield f"The detections give precision {precision:.3f} and recall {recall:.3f}."
        return
    text = f"Scores of {score} or more give precision {precision:.3f} and recall {recall:.3f}."
    bias = calibration.bias if calibration and calibration.count.sum() >= _FEW_DETECTIONS else 0
    if abs(bias) >= _NOTABLE_GAP:
        text += (
            f" Those scores average {precision + bias:.3f}, so as probabilities they are too "
            f"{'high' if bias > 0 else 'low'}."
        )
    yield text


def on_misses(kept: AtScore, has_threshold: bool) -> Iterator[str]:
    """Say why there are more false negatives than objects of the type "missed"."""
    types = kept.false_negatives
    counts = {reason: int((types == kind).sum()) for kind, reason in _MISS_REASONS.items()}
    if counts[TITLES["missed"]] < len(types):
        parts = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
        subject = "That threshold leaves" if has_threshold else "They leave"
        yield f"{subject} {pluralize(len(types), 'miss', 'misses')}: {parts}."


def on_classes(errors: Errors, by_class: Counts, names: Sequence[str]) -> Iterator[str]:
    """Name the classes that have false positives but no labels, and the weakest class."""
    if unlabelled := unlabelled_classes(errors, by_class):
        false, first = by_class.fp, short_repr(names[unlabelled[0]])
        who = f"The class {first} has no labels at all, and causes"
        if len(unlabelled) > 1:
            who = f"{len(unlabelled):,} classes, {first} above all, have no labels, and cause"
        yield (
            f"{who} {int(false[unlabelled].sum()):,} of the "
            f"{pluralize(int(false.sum()), 'false alarm')}. mAP leaves such a class out; label it, "
            "or drop its detections."
        )
    for weakest in weak_classes(by_class)[:1]:
        yield f"The weakest class is {short_repr(names[weakest])}: {outcome(by_class, weakest)}."


def weakest_slices(slices: Sequence[Slice]) -> Iterator[Gap]:
    """Yield the worst and the best slice of up to three fields, if they differ notably."""
    by_field: dict[str, list[Slice]] = {}
    for group in slices:
        if group.n_objects >= _FEW_OBJECTS and group.value is not None:
            by_field.setdefault(group.by, []).append(group)
    for groups in list(by_field.values())[:3]:
        # Groups of objects can share their false positives, so a smaller one has the lower AP.
        name = "mAP" if groups[0].of == "images" else "recall"
        values = [group.map if name == "mAP" else float(group.kept.recall[0]) for group in groups]
        ranked = sorted(zip(values, groups, strict=True), key=lambda pair: pair[0])
        (least, worst), (most, best) = ranked[0], ranked[-1]
        if most - least >= _NOTABLE_GAP:
            yield Gap(name, worst, least, best, most)


def on_slices(slices: Sequence[Slice]) -> Iterator[str]:
    """Name the slices that differ notably."""
    for name, worst, least, best, most in weakest_slices(slices):
        yield (
            f"By {short_repr(worst.by)}, {name} is lowest for {short_repr(worst.value)} "
            f"({least:.3f}, on {pluralize(worst.n_objects, 'object')}) and highest for "
            f"{short_repr(best.value)} ({most:.3f})."
        )


def on_labels(label_errors: LabelErrors) -> Iterator[str]:
    """Count the likely label errors."""
    if len(label_errors):
        on_objects = int((label_errors.object >= 0).sum())
        places = {
            "no object": len(label_errors) - on_objects,
            "an object of another class": on_objects,
        }
        where = ", and ".join(f"{count:,} on {place}" for place, count in places.items() if count)
        detections = pluralize(len(label_errors), "confident detection")
        yield f"Check the labels under {detections}: {where}."


def _errors(errors: Errors, name: str) -> str:
    """Name a type of error. False positives are not counted, as most have very low scores."""
    if name == "missed":
        return f"the {pluralize(errors.counts[name], 'undetected object')}"
    return f"the {TITLES[name].replace(' ', '-')} errors ({MEANINGS[name]})"


def _extent(errors: Errors, name: str, kept: AtScore, has_threshold: bool) -> str:
    """Say how many objects a type of false positive loses, and how many reach the threshold."""
    if (kind := ErrorType[name.upper()]) == ErrorType.MISSED:
        return ""
    lost = int((errors.object_type == kind).sum())
    loses = f"lose {pluralize(lost, 'object')}, and " if lost else ""
    scope = f" at scores of {kept.score} or more" if has_threshold else ""
    return (
        f"They {loses}make {int((kept.false_positives == kind).sum()):,} of the "
        f"{pluralize(len(kept.false_positives), 'false alarm')}{scope}. "
    )
