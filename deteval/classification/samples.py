"""Check labels, predictions and scores against each other, and give them one list of classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray
from deteval._utils.params import check_number
from deteval.classification import inputs
from deteval.classification.counts import Counts, LabelArray, Tally, class_sizes, count
from deteval.classification.inputs import EncodedLabels, are_numbers, are_text
from deteval.data import Id
from deteval.data.tables import sorted_ids
from deteval.errors import Finding, InputError, emit_warnings, pluralize, short_repr, suggest

Classes = Sequence[Id] | None
MAX_MATRIX_CLASSES = 5_000  # 200 MB of counts

_POSITIVE_WORDS = {"1", "+", "p", "pos", "positive", "t", "true", "y", "yes"}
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
    positive_warning: Finding | None  # set if `positive` is only a guess
    notes: tuple[str, ...]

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
    def threshold(self) -> float | None:
        """The lowest score that predicts a class; None if predictions are given or by argmax."""
        if self.predictions is not None or (self.scores_ndim == 2 and not self.multi_label):
            return None
        if self.chosen_threshold is not None:
            return self.chosen_threshold
        return 0.0 if self.score_range[0] < 0 else 0.5

    @cached_property
    def predicted(self) -> LabelArray:
        """The given predictions, or else those that follow from the scores."""
        if self.predictions is not None:
            return self.predictions
        scores = self.require_scores()
        if self.threshold is None:
            return scores.argmax(axis=1).astype(np.int32)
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
    wanted, names = inputs.read_class(label, name), list(map(str, classes))
    if str(wanted) in names:
        return names.index(str(wanted))
    if isinstance(wanted, int) and are_text(classes) and 0 <= wanted < len(classes):
        return wanted
    raise inputs.unknown_label(f"{name} has", wanted, classes)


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
    if known is None:
        seen = _seen_labels(labelled.values())
        if n_columns:
            known = _classes_of_columns(seen, n_columns, headings, notes)
        else:
            known = _complete_pair(seen, positive) if len(seen) == 1 else seen
    if values is not None and values.ndim == 1 and (len(known) != 2 or multi_label):
        raise InputError(
            "One score per sample needs two classes that exclude each other: got "
            f"{short_repr(list(known))}. "
            + suggest("Give one score column per class, or name both classes with {}.", "classes")
        )
    advice = (
        _NAME_CLASSES if n_columns and classes is None else "Mend it, or add it to the classes."
    )
    truth, *given = (_encode(array, known, multi_label, advice) for array in labelled.values())
    if not multi_label and isinstance(labelled["labels"], np.ndarray):
        notes.append("Every row of labels has one 1, so they were read as one-hot.")
    index, warning = _positive_class(known, positive, multi_label)
    threshold = None if threshold is None else check_number(threshold, "threshold")
    samples = Samples(
        known, truth, given[0] if given else None, values, index, threshold, warning, tuple(notes)
    )
    if threshold is not None and samples.threshold is None:
        raise InputError(
            "threshold makes predictions from one score column or from multi-label scores. Here "
            f"{'the predictions are given' if given else 'the best score decides'}: leave it out."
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
        found = ", ".join(f"{width:,} in {name}" for name, width in widths.items())
        raise InputError(f"The number of classes differs: {found}. Give one column per class.")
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


def _positive_class(
    classes: tuple[Id, ...], positive: Any, multi_label: bool
) -> tuple[int | None, Finding | None]:
    """The index of the positive class, if there is one, and a warning if it had to be guessed."""
    if positive is not None:
        return class_index(classes, positive, "positive"), None
    if len(classes) != 2 or multi_label:
        return None, None
    if are_numbers(classes):
        return classes.index(max(classes)), None
    for index, name in enumerate(classes):
        if str(name).lower() in _POSITIVE_WORDS:
            return index, None
    return 1, Finding(
        "positive-class",
        f"{short_repr(classes[1])} was taken as the positive class, and {short_repr(classes[0])} "
        "as the negative. " + suggest("Say which is positive with {}.", "positive"),
    )


def positive_index(samples: Samples) -> int | None:
    """The index of the positive class, with a warning if that class was guessed."""
    emit_warnings([samples.positive_warning] if samples.positive_warning else [])
    return samples.positive
