"""The usual ways to code two classes, for labels and predictions that use different ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deteval._data import Id
from deteval._utils.errors import Finding, short_repr, suggest
from deteval.classification._inputs import EncodedLabels

# Each pair is a negative and a positive answer, so any two pairs translate without doubt.
_ANSWERS: tuple[tuple[Id, Id], ...] = (
    (0, 1),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
)
# These do not translate: -1 is the negative class of an SVM, but an outlier detector's positive.
_NUMBERINGS = ((0, 1), (-1, 1), (1, 2), (-1, 0), (0, 255))
MIN_TELLING_SAMPLES = 6  # fewer can all be wrong, or off by one, by chance


def translated_answers(labels: Sequence[Id], predictions: Sequence[Id]) -> dict[Id, Id]:
    """Map predictions such as True and False to the labels' words for them, such as yes and no."""
    ours, theirs = _answers_of(labels), _answers_of(predictions)
    if ours is None or theirs is None or ours == theirs or len(labels) == len(predictions) == 1:
        return {}
    spelled = {_folded(label): label for label in labels}
    meanings = {their: spelled.get(our, our) for our, their in zip(ours, theirs, strict=True)}
    return {value: meanings[_folded(value)] for value in predictions}


def describe_answers(answers: dict[Id, Id]) -> str:
    """Return the note on what `translated_answers` gave."""
    readings = (f"{short_repr(old)} was read as {short_repr(new)}" for old, new in answers.items())
    return f"In the predictions, {' and '.join(readings)}."


def _answers_of(values: Sequence[Id]) -> tuple[Id, Id] | None:
    """Return the pair of answers that has all of these distinct values, if there is one."""
    if len(values) > 2:
        return None
    return next((pair for pair in _ANSWERS if set(map(_folded, values)) <= set(pair)), None)


def _folded(value: Id) -> Id:
    return value.lower() if isinstance(value, str) else value


def check_codings(labels: object, predictions: object) -> Finding | None:
    """Report labels and predictions that each number two classes in a usual way, but not alike."""
    if not isinstance(labels, EncodedLabels) or not isinstance(predictions, EncodedLabels):
        return None
    are_usual = labels.ids in _NUMBERINGS and predictions.ids in _NUMBERINGS
    if not are_usual or labels.ids == predictions.ids:
        return None
    (low, high), (first, second) = labels.ids, predictions.ids
    # A few samples of three numbered classes can look like 0 and 1 against 1 and 2.
    are_consecutive = (np.diff([labels.ids, predictions.ids]) == 1).all()
    is_weak = bool(are_consecutive) and len(labels) < MIN_TELLING_SAMPLES
    n_right = int(np.count_nonzero(labels.codes == predictions.codes))
    outliers = (
        "In scikit-learn, an outlier is -1 and has the lower score, so negate such scores too. "
        if first == -1
        else ""
    )
    return Finding(
        "label-offset",
        f"The labels are {low} and {high}, but the predictions {first} and {second}, and nothing "
        f"says which is which. In the predictions, write {low} for {first} and {high} for {second} "
        f"({n_right:,} of {len(labels):,} are then right), or {high} for {first} and {low} for "
        f"{second} ({len(labels) - n_right:,}), whichever the model means. {outliers}"
        + suggest("If these are all different classes, list them with {}.", "classes"),
        tolerated=is_weak,
    )
