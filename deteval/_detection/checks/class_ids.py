"""Finds how detections number their classes, from the objects that their boxes lie on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deteval._data import Classes, Detections, GroundTruth
from deteval._io.box_sample import far_more
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, Hint, pass_together, short_repr, suggest
from deteval._utils.text import pluralize

_MAJORITY = 0.6  # the share of both classes' votes that a pair of classes needs
_FEW_VOTES, _SOME_VOTES, _MANY_VOTES = 2, 5, 8  # objects on which two classes meet
_PURE = 0.8  # the share of them that leaves no room for a confusion
_RULE_PREFERENCE = 0.95  # a rule needs only this share of the gain of a table
_SHUFFLED = 0.3  # if this share of the classes moves, no single move needs further evidence
_MIN_EVIDENCE = 7.0  # a log likelihood ratio against labels given at random


@dataclass(frozen=True, eq=False)
class Renumbering:
    """A hypothesis on which classes the detections' labels stand for."""

    labels: IndexArray  # for each class of the detections, the one it stands for; -1 for none
    example: int  # a class that moves
    looks: str
    advice: str
    code: str = "class-mapping"
    may_be_confusion: bool = False  # a model that has not learnt its classes could do the same

    def finding(self, detections: Detections, outcome: str, *, tolerated: bool) -> Finding:
        classes = detections.classes
        count = int((self.labels[detections.label] != detections.label).sum())
        row = int((detections.label == self.example).argmax())
        return Finding(
            self.code,
            f"{detections.location(row)}: detections of category {_named(classes, self.example)} "
            f"lie on objects of category {_named(classes, self.labels[self.example])}. The classes "
            f"of {pluralize(count, 'detection')} look {self.looks}; {outcome}: "
            + (self.advice + "."),
            count,
            tolerated or self.may_be_confusion,
        )


def find_renumbering(
    truth: GroundTruth, detections: Detections, predicted: IndexArray, actual: IndexArray
) -> Renumbering | None:
    """Find the renumbering that best explains the pairs of `BoxSample.class_pairs`, if any does."""
    if not (predicted != actual).any():
        return None
    learned = _learned(truth, detections, predicted, actual)
    as_read = int((predicted == actual).sum())
    # A rule is simpler than a table, and also covers the classes that the sample lacks.
    n_learned = as_read if learned is None else (learned.labels[predicted] == actual).sum()
    to_beat = _RULE_PREFERENCE * (n_learned - as_read)
    best = learned
    # A rule must not undo what the table has right, as one that fits only the commonest class does.
    explained = (predicted if learned is None else learned.labels[predicted]) == actual
    for labels, looks, advice, code in _rules(truth, detections, predicted, actual):
        moved = labels[predicted] != predicted
        right = moved & (labels[predicted] == actual)
        after, before = int(right.sum()), int((moved & (predicted == actual)).sum())
        if far_more(after, before) and after >= 0.5 * moved.sum() and after - before > to_beat:
            # A rule that rests on one class must not be what a lone confusion also explains.
            if len(np.unique(predicted[right])) == 1 and as_read > 0.1 * after:
                continue
            if learned and _contradicts(labels, predicted[explained], actual[explained]):
                continue
            to_beat = after - before
            votes = np.bincount(predicted[right], minlength=len(labels))
            # A wrong numbering moves many classes alike, or gives a number that no object has.
            is_foreign = np.bincount(truth.label, minlength=len(labels)) == 0
            is_foreign &= votes >= _PURE * np.bincount(predicted, minlength=len(labels))
            is_numbering = np.count_nonzero(votes >= _FEW_VOTES) >= 3 or votes[is_foreign].any()
            is_numbering |= learned is not None
            best = Renumbering(labels, int(votes.argmax()), looks, advice, code, not is_numbering)
    return best


def _contradicts(labels: IndexArray, predicted: IndexArray, actual: IndexArray) -> bool:
    """Whether a rule gets a good part of the classes in these pairs wrong."""
    n_wrong = len(np.unique(predicted[labels[predicted] != actual]))
    return n_wrong > (1 - _PURE) * len(np.unique(predicted))


def _rules(
    truth: GroundTruth, detections: Detections, predicted: IndexArray, actual: IndexArray
) -> Iterator[tuple[IndexArray, str, str, str]]:
    """Yield constant offsets, and counting through a list whose ids have gaps, as COCO's do."""
    classes = truth.classes
    ids, in_memory = classes.ids, detections.conventions.from_arrays
    pairs = (
        (ids[one], ids[other])
        for one, other in zip(predicted.tolist(), actual.tolist(), strict=True)
    )
    offsets = Counter(
        a - b for a, b in pairs if isinstance(a, int) and isinstance(b, int) and a != b
    )
    for offset, _ in offsets.most_common(2):
        shifted = [value - offset if isinstance(value, int) else value for value in ids]
        advice: str = suggest("pass {}", dt_class_offset=_applied_offset(detections) + offset)
        if in_memory:
            advice = f"{'subtract' if offset > 0 else 'add'} {abs(offset)} "
            advice += f"{'from' if offset > 0 else 'to'} the detections' labels"
        looks = f"numbered {abs(offset)} too {'high' if offset > 0 else 'low'}"
        yield classes.positions(shifted), looks, advice, "class-offset"
    listed = (
        np.unique(truth.label) if classes.declared is None else np.flatnonzero(classes.declared)
    )
    for first in (0, 1):
        by_place = dict(enumerate(listed.tolist(), first))
        labels = np.array([by_place.get(value, -1) for value in ids], np.int32)  # type: ignore[arg-type]
        looks = f"numbered by their place in the ground truth's list, from {first}, not by its ids"
        yield labels, looks, _table_advice(detections, labels), "class-mapping"


def _learned(
    truth: GroundTruth, detections: Detections, predicted: IndexArray, actual: IndexArray
) -> Renumbering | None:
    """Learn a one-to-one table from classes that mostly meet each other, and seldom themselves."""
    n_classes = len(truth.classes)
    n_predicted, n_actual = (
        np.bincount(value, minlength=n_classes) for value in (predicted, actual)
    )
    n_right = np.bincount(predicted[predicted == actual], minlength=n_classes)
    cells, votes = np.unique(predicted.astype(np.int64) * n_classes + actual, return_counts=True)
    source, target = np.divmod(cells, n_classes)
    table = _one_to_one(source, target, votes, n_classes)
    moves = (source != target) & (votes >= _FEW_VOTES)
    moves &= votes >= _MAJORITY * np.maximum(n_predicted[source], n_actual[target])
    moves &= 2 * np.maximum(n_right[source], n_right[target]) <= votes
    # If a common class is swapped with a rare one, the way back has few votes, but none against.
    is_strong = moves & (votes >= _MANY_VOTES)
    moves |= np.isin(cells, (target * n_classes + source)[is_strong]) & (n_right[target] == 0)
    moves &= table[source] == target
    source, target, votes = source[moves], target[moves], votes[moves]
    # Names that each side has to itself, as "tv" and "tvmonitor", cannot be a model's confusion.
    foreign = np.bincount(truth.label, minlength=n_classes)[source] == 0
    foreign &= np.bincount(detections.label, minlength=n_classes)[target] == 0
    # A model that gives everything one label is no evidence, unless the objects are alike too.
    has_choice = np.ptp(detections.label) > 0
    is_pure = votes >= _PURE * np.maximum(n_predicted[source], n_actual[target])
    foreign &= is_pure | has_choice
    # But a model may well take one class for another; a numbering moves at least two.
    chained = np.isin(source, target) | np.isin(target, source)
    # A class that takes another's place, and is never right itself, is no common confusion either.
    displaced = (votes >= _SOME_VOTES) & (10 * (n_right[source] + n_right[target]) <= votes)
    kept = (foreign & (votes >= _SOME_VOTES)) | chained | (displaced & (displaced.sum() >= 2))
    # Nor is one that does so on very many objects, if the model has other classes to choose from.
    replaces = displaced & is_pure & (votes >= _MANY_VOTES) & has_choice
    kept |= replaces
    if kept.sum() < _SHUFFLED * np.count_nonzero(n_predicted >= _FEW_VOTES) or len(votes) < 3:
        source, target, votes, foreign = source[kept], target[kept], votes[kept], foreign[kept]
    chance = n_predicted[source] * n_actual[target] / len(predicted)
    evidence = (votes * np.log(votes / chance) - math.log(np.count_nonzero(n_actual))).sum()
    if evidence < _MIN_EVIDENCE and not (
        replaces.any() or (foreign & (votes >= _SOME_VOTES)).any()
    ):
        return None
    labels = np.arange(n_classes, dtype=np.int32)
    labels[source] = target
    # Once the numbering is known to be wrong, the other classes follow even a few votes.
    is_in_doubt = np.isin(np.arange(n_classes), table) | (2 * n_right.sum() < len(predicted))
    n_votes = np.bincount(predicted[table[predicted] == actual], minlength=n_classes)
    follows = (table >= 0) & (is_in_doubt | (n_votes >= _FEW_VOTES))
    labels[follows] = table[follows]
    looks = "named or ordered differently from the ground truth's"
    advice = _table_advice(detections, labels)
    return Renumbering(labels, int(source[votes.argmax()]), looks, advice)


def _one_to_one(
    source: IndexArray, target: IndexArray, votes: np.ndarray, n_classes: int
) -> IndexArray:
    """Pair the classes, those with the most votes first. A class without a partner gets -1."""
    table, is_taken = np.full(n_classes, -1, np.int32), np.zeros(n_classes, bool)
    for cell in np.argsort(-votes, kind="stable").tolist():
        if table[source[cell]] < 0 and not is_taken[target[cell]]:
            table[source[cell]], is_taken[target[cell]] = target[cell], True
    return table


def _applied_offset(detections: Detections) -> int:
    """Return what the join has subtracted from the class ids, whether stated or inferred."""
    offsets = Counter(
        old - new
        for old, new in detections.metadata.joined_classes
        if isinstance(old, int) and isinstance(new, int)
    )
    return offsets.most_common(1)[0][0] if offsets else 0


def _table_advice(detections: Detections, labels: IndexArray) -> str:
    """Say how to give each class of the detections the one that `labels` has for it."""
    classes, metadata = detections.classes, detections.metadata
    if detections.conventions.from_arrays:
        return "give the detections the ground truth's labels"
    numbers = {old: new for old, new in metadata.joined_classes if isinstance(old, int)}
    if detections.conventions.class_key == "name" or len(numbers) < len(metadata.joined_classes):
        return "check the list of names with which the detections were written"
    if metadata.detector_names or not numbers or set(numbers.values()) - {*classes.ids}:
        template = "pass {} with the ground truth's class names, in the detector's order"
        return suggest(template, "dt_names")
    # A class map renames both sides, so an offset first sets the detections' ids apart.
    highest = max(abs(value) for value in (*classes.ids, *numbers) if isinstance(value, int))
    apart = 10 ** len(str(2 * highest))
    known_as = classes.names if len(set(classes.names)) == len(classes) else classes.ids
    stands_for = {old: labels[classes.index[new]] for old, new in sorted(numbers.items())}
    class_map = {apart + old: known_as[label] for old, label in stands_for.items() if label >= 0}
    return pass_together(Hint("dt_class_offset", -apart), Hint("class_map", class_map))


def _named(classes: Classes, index: int) -> str:
    class_id, name = classes.ids[index], classes.names[index]
    return (
        short_repr(class_id)
        if name == str(class_id)
        else f"{short_repr(class_id)} ({short_repr(name)})"
    )
