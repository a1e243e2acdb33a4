"""Check labels, predictions and scores against each other, and give them one list of classes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id
from deteval._data.id_tables import sorted_ids
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Finding, Hint, InputError, short_repr, suggest
from deteval._utils.params import check_number
from deteval._utils.text import pluralize
from deteval.classification import _inputs as inputs
from deteval.classification._codings import check_codings, describe_answers, translated_answers
from deteval.classification._counts import Counts, LabelArray, Tally, class_sizes, count
from deteval.classification._inputs import EncodedLabels, are_numbers, are_text, joined_spellings

Classes = Sequence[Id] | None
MAX_MATRIX_CLASSES = 5_000  # 200 MB of counts

_POSITIVE_WORDS = {"1", "+", "p", "pos", "positive", "t", "true", "y", "yes"}
# Rounding and regression take probabilities a little outside [0, 1], by less than this.
_PROBABILITY_SLACK = 0.1
_ROUNDING_ERROR = 1e-6
_NAME_CLASSES = suggest("Name the class of each column, in order, with {}.", "classes")


@dataclass(frozen=True, eq=False)
class Samples:
    """The validated input of a metric, with every label replaced by its index in `classes`."""

    classes: tuple[Id, ...]
    truth: LabelArray
    predictions: LabelArray | None  # as the user gave them; `predicted` falls back on the scores
    scores: NDArray[np.floating[Any]] | None  # (sample, class), or (sample,) for the positive class
    positive: int | None  # the index of the positive class; None if metrics are means over classes
    chosen_threshold: float | None  # as the user gave it; `threshold` adds the default
    positive_is_guessed: bool  # a single score column needs one, even if nothing says which
    notes: tuple[str, ...]
    classes_are_listed: bool = False  # by the user or by columns, and not just by the values
    coding_conflict: Finding | None = None  # the two sides number two classes differently

    @property
    def scores_ndim(self) -> int:
        """0 without scores, 1 for a single score column, and 2 for one column per class."""
        return 0 if self.scores is None else self.scores.ndim

    @property
    def multi_label(self) -> bool:
        return self.truth.ndim == 2

    @cached_property
    def score_range(self) -> tuple[float, float]:
        scores = self.require_scores()
        return float(scores.min()), float(scores.max())

    @property
    def needs_threshold(self) -> bool:
        """Whether predictions come from a threshold, and are neither given nor the best score."""
        return self.predictions is None and (self.scores_ndim == 1 or self.multi_label)

    @property
    def threshold(self) -> float | None:
        """The lowest score that predicts a class; None if none is needed, or none is known."""
        if not self.needs_threshold:
            return None
        if self.chosen_threshold is not None:
            return self.chosen_threshold
        low, high = self.score_range
        if low < -max(_PROBABILITY_SLACK * min(high, 1), _ROUNDING_ERROR):
            return 0.0  # logits
        return 0.5 if high <= 1 + _PROBABILITY_SLACK else None

    @property
    def has_predictions(self) -> bool:
        """False if the scores are on an unknown scale, and no threshold was given."""
        return not self.needs_threshold or self.threshold is not None

    def unknown_threshold(self) -> Finding:
        """Explain why there are no predictions."""
        low, high = self.score_range
        return Finding(
            "score-range",
            f"Scores run from {low:g} to {high:g}, so they are neither probabilities nor logits. "
            "ROC and AP need no threshold, but accuracy and the other counts are undefined "
            + suggest("until you give one with {}.", "threshold"),
        )

    @cached_property
    def predicted(self) -> LabelArray:
        """The given predictions, or else those that follow from the scores."""
        if self.predictions is not None:
            return self.predictions
        scores = self.require_scores()
        if not self.needs_threshold:
            return scores.argmax(axis=1).astype(np.int32)
        if self.threshold is None:
            reason = self.unknown_threshold()
            raise InputError(reason.message, reason.code)
        # Compare in float64, so that the threshold is not rounded to float32.
        above = np.greater_equal(scores, self.threshold, signature="dd->?")
        return above if self.multi_label else (above == self.positive).astype(np.int32)

    @cached_property
    def support(self) -> Tally:
        """The number of samples in each class. Unlike `counts`, this needs no predictions."""
        return class_sizes(self.truth, len(self.classes))

    @cached_property
    def counts(self) -> Counts:
        return count(self.truth, self.predicted, len(self.classes))

    @cached_property
    def accuracy(self) -> float:
        if not self.has_predictions:
            return math.nan
        return float((self.truth == self.predicted).reshape(len(self.truth), -1).all(axis=1).mean())

    def confusion_matrix(self) -> Tally:
        self.require_one_label("A confusion matrix")
        if (n := len(self.classes)) > MAX_MATRIX_CLASSES:
            raise InputError(
                f"A confusion matrix is made for at most {MAX_MATRIX_CLASSES:,} classes: "
                f"there are {n:,}. Use each class's TP, FP, FN and TN."
            )
        return np.bincount(self.truth * n + self.predicted, minlength=n * n).reshape(n, n)

    def is_member(self, index: int) -> BoolArray:
        """Whether each sample truly belongs to the class with this index."""
        return np.asarray(self.truth[:, index] if self.multi_label else self.truth == index)

    def require_scores(self) -> NDArray[np.floating[Any]]:
        if self.scores is None:
            raise InputError("This needs scores: predicted labels alone cannot be ranked.")
        return self.scores

    def require_one_label(self, what: str) -> None:
        if self.multi_label:
            raise InputError(f"{what} needs one label per sample, and these are multi-label.")


def class_index(classes: tuple[Id, ...], label: Any, name: str) -> int:
    """Find a class by its value or its text form or, if the classes are names, by its index."""
    requested, names = inputs.read_class(label, name), list(map(str, classes))
    if str(requested) in names:
        return names.index(str(requested))
    if requested in (spellings := joined_spellings([[requested]], classes)):
        return classes.index(spellings[requested])
    if isinstance(requested, int) and are_text(classes) and 0 <= requested < len(classes):
        return requested
    raise inputs.unknown_label(f"{name} has", requested, classes)


def join(
    labels: Any,
    predictions: Any = None,
    scores: Any = None,
    *,
    classes: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    multi_label: bool = False,
    softmax: bool = False,
) -> Samples:
    """Validate and combine a user's arguments, which are those of `evaluate`."""
    if predictions is None and scores is None:
        raise InputError("Give predictions, scores or both: there is nothing to compare with.")
    labelled = {"labels": inputs.read_labels(labels, "labels")}
    if predictions is not None:
        labelled["predictions"] = inputs.read_labels(predictions, "predictions")
    values = None if scores is None else inputs.read_scores(scores)
    if softmax and values is not None:
        values = inputs.softmax_of(values)
    known = None if classes is None else inputs.read_classes(classes)
    n_columns = _check_shapes(known, **labelled, scores=values)
    headings = _column_names(known, labels=labels, predictions=predictions, scores=scores)
    matrices = (array for array in labelled.values() if isinstance(array, np.ndarray))
    multi_label = multi_label or any((matrix.sum(axis=1) != 1).any() for matrix in matrices)
    notes: list[str] = []
    labelled = _with_one_spelling(labelled, known or headings, notes)
    conflict = None
    if known is None:
        labelled = _with_one_pair_of_answers(labelled, notes)
        seen = _seen_labels(labelled.values())
        if n_columns:
            known = _classes_of_columns(seen, n_columns, headings, notes)
        else:
            known = _complete_pair(seen, positive) if len(seen) == 1 else seen
            conflict = check_codings(labelled["labels"], labelled.get("predictions"))
    if values is not None and values.ndim == 1 and (len(known) != 2 or multi_label):
        if conflict:
            raise InputError(conflict.message)
        raise InputError(
            "One score per sample needs two classes that exclude each other: got "
            f"{short_repr(list(known))}. "
            + suggest("Give one score column per class, or name both classes with {}.", "classes")
        )
    advice = _NAME_CLASSES if n_columns and classes is None else "Fix it, or add it to the classes."
    truth, *predicted = (_encode(array, known, multi_label, advice) for array in labelled.values())
    if not multi_label and isinstance(labelled["labels"], np.ndarray):
        notes.append("Every row of labels has one 1, so they were read as one-hot.")
    index = _positive_class(known, positive, multi_label)
    is_guessed = False
    if index is None and values is not None and values.ndim == 1:
        # If the labels are 0 and 1, the scores are those of 1, whatever the classes are called.
        index, is_guessed = 1, not are_numbers(getattr(labelled["labels"], "ids", known))
    threshold = None if threshold is None else check_number(threshold, "threshold")
    samples = Samples(
        known,
        truth,
        predicted[0] if predicted else None,
        values,
        index,
        threshold,
        is_guessed,
        tuple(notes),
        classes_are_listed=classes is not None or n_columns > 0,
        coding_conflict=conflict,
    )
    if threshold is not None and not samples.needs_threshold:
        raise InputError(
            "threshold makes predictions from one score column or from multi-label scores. Here "
            f"{'the predictions are given' if predicted else 'the best score decides'}: "
            "leave it out."
        )
    return samples


def _check_shapes(classes: tuple[Id, ...] | None, **arrays: Any) -> int:
    """Check that lengths and widths agree. Return the number of columns, or 0 without a matrix."""
    n_samples, widths = len(arrays["labels"]), {}
    for name, array in arrays.items():
        if array is not None and len(array) != n_samples:
            raise InputError(
                f"labels and {name} differ in length: {pluralize(n_samples, 'label')}, but "
                f"{pluralize(len(array), 'row')} of {name}. Give one of each per sample.",
                "length-mismatch",
            )
        if isinstance(array, np.ndarray) and array.ndim == 2:
            widths[name] = array.shape[1]
    if widths and classes:
        widths["classes"] = len(classes)
    if len(set(widths.values())) > 1:
        listing = ", ".join(f"{width:,} in {name}" for name, width in widths.items())
        raise InputError(f"The number of classes differs: {listing}. Give one column per class.")
    return max(widths.values(), default=0)


def _column_names(classes: tuple[Id, ...] | None, **arrays: Any) -> list[Any]:
    """The column names of the first data frame that has several columns.

    Columns are matched by position, so the same names in two different orders are refused.
    """
    columns = {name: list(getattr(array, "columns", ())) for name, array in arrays.items()}
    frames = {name: names for name, names in columns.items() if len(names) > 1}
    orders = frames | {"classes": list(classes or ())}
    for first, second in combinations(orders, 2):
        if orders[first] != orders[second] and set(orders[first]) == set(orders[second]):
            raise InputError(
                f"{first} has the classes in the order {short_repr(orders[first])}, but {second} "
                f"has {short_repr(orders[second])}. Put them in one order."
            )
    return next(iter(frames.values()), [])


def _with_one_spelling(
    arrays: dict[str, EncodedLabels | BoolArray], listed: Sequence[Any], notes: list[str]
) -> dict[str, EncodedLabels | BoolArray]:
    """Give each class one spelling in the labels and the predictions, and note what was joined."""
    encoded = {name: array for name, array in arrays.items() if isinstance(array, EncodedLabels)}
    spellings = joined_spellings([array.ids for array in encoded.values()], listed)
    if not spellings:
        return arrays
    other, name = next(iter(spellings.items()))
    notes.append(
        f"{short_repr(other)} was read as {short_repr(name)} "
        f"({pluralize(len(spellings), 'such spelling')}). "
        + suggest("To keep them apart, list both with {}.", "classes")
    )
    return arrays | {name: array.renamed(spellings) for name, array in encoded.items()}


def _with_one_pair_of_answers(
    arrays: dict[str, EncodedLabels | BoolArray], notes: list[str]
) -> dict[str, EncodedLabels | BoolArray]:
    """Write predictions such as 0 and 1 as the labels do, such as no and yes, and note it."""
    labels, predictions = arrays["labels"], arrays.get("predictions")
    if not isinstance(labels, EncodedLabels) or not isinstance(predictions, EncodedLabels):
        return arrays
    if not (answers := translated_answers(labels.ids, predictions.ids)):
        return arrays
    notes.append(describe_answers(answers))
    return arrays | {"predictions": predictions.renamed(answers)}


def _seen_labels(arrays: Iterable[EncodedLabels | BoolArray]) -> tuple[Id, ...]:
    """The distinct values of the labels and the predictions together, sorted."""
    ids = [array.ids for array in arrays if isinstance(array, EncodedLabels)]
    if any(map(are_text, ids)) and any(map(are_numbers, ids)):
        raise InputError(
            f"labels are {short_repr(list(ids[0]))} but predictions are "
            f"{short_repr(list(ids[1]))}: text and numbers never match. "
            + suggest("Use one kind, or give the names of classes 0, 1, ... with {}.", "classes"),
            "unknown-label",
        )
    return sorted_ids(chain(*ids))


def _classes_of_columns(
    seen: tuple[Id, ...], n_columns: int, headings: list[Any], notes: list[str]
) -> tuple[Id, ...]:
    """Infer the class of each column. An assumption that the user should see goes into `notes`."""
    if len(headings) == n_columns and set(seen) <= set(headings):
        return inputs.read_classes(headings, "The data frame's header")
    listed = short_repr(list(seen))
    # If 0 is among the labels, they are column indices, and one out of range is an error.
    if len(seen) == n_columns and 0 not in seen:
        notes.append(f"The columns were taken as the classes in sorted order: {listed}.")
        return seen
    if not are_numbers(seen):
        raise InputError(
            f"There are {n_columns:,} columns but {pluralize(len(seen), 'distinct label')}, "
            f"{listed}, so it is unknown which is which. " + _NAME_CLASSES,
            "unknown-label",
        )
    return tuple(range(n_columns))


def _complete_pair(seen: tuple[Id, ...], positive: Any) -> tuple[Id, ...]:
    """Add the second class to a binary problem in which only one occurs, if it can be inferred."""
    if seen[0] in (-1, 0, 1):
        return (-1, 1) if seen[0] == -1 else (0, 1)
    if positive is None:
        return seen
    return sorted_ids([*seen, inputs.read_class(positive, "positive")])


def _encode(
    labels: EncodedLabels | BoolArray, classes: tuple[Id, ...], multi_label: bool, advice: str
) -> LabelArray:
    """Convert to an indicator matrix if `multi_label`, and otherwise to class indices."""
    if isinstance(labels, np.ndarray):
        return labels if multi_label else labels.argmax(axis=1).astype(np.int32)
    indices = labels.class_indices(classes, advice)
    return indices[:, None] == np.arange(len(classes)) if multi_label else indices


def _positive_class(classes: tuple[Id, ...], positive: Any, multi_label: bool) -> int | None:
    """The index of the positive class, if it is stated or the names leave no doubt."""
    if positive is not None:
        return class_index(classes, positive, "positive")
    if len(classes) != 2 or multi_label:
        return None
    if are_numbers(classes):
        return classes.index(max(classes))
    indices = [index for index, name in enumerate(classes) if str(name).lower() in _POSITIVE_WORDS]
    return indices[0] if len(indices) == 1 else None


def guess_positive(samples: Samples) -> Samples:
    """Take the second of two classes as positive, if there is no positive class."""
    if samples.positive is None and len(samples.classes) == 2 and not samples.multi_label:
        return replace(samples, positive=1, positive_is_guessed=True)
    return samples


def check_positive(samples: Samples) -> list[Finding]:
    """Report a guessed positive class: a wrong guess would invert every metric."""
    if not samples.positive_is_guessed:
        return []
    first, second = samples.classes
    problem = (
        f"Nothing says whether {short_repr(first)} or {short_repr(second)} is the positive class, "
        "which a single column of scores or a single curve belongs to. "
    )
    advice = suggest("Pass {} or {}.", Hint("positive", first), Hint("positive", second))
    return [Finding("positive-class", problem + advice)]


def as_positive_scores(samples: Samples) -> Samples:
    """Convert scores that are the confidence in each prediction to those of the positive class."""
    if samples.scores_ndim != 1 or samples.predictions is None:
        return samples
    scores, is_positive = samples.require_scores(), samples.predictions == samples.positive
    low, high = samples.score_range
    certain = 1 if high <= 1 + _ROUNDING_ERROR else 100
    if is_positive.all() or low < certain / 2 or high > certain + _ROUNDING_ERROR:
        return samples
    if is_positive.any() and scores[~is_positive].max() <= scores[is_positive].min():
        return samples  # a high threshold explains the predictions
    note = (
        f"No score is below {certain / 2:g}, even where the negative class is predicted, so they "
        f"were read as the confidence in each prediction: negative ones got {certain} - score. "
        "To rank the scores as they are, leave out the predictions."
    )
    converted = np.where(is_positive, scores, certain - scores)
    return replace(samples, scores=converted, notes=(*samples.notes, note))
