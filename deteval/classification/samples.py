"""Labels, predictions and scores, joined on one list of classes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, IndexArray
from deteval._utils.params import check_number
from deteval.classification import inputs
from deteval.classification.counts import Counts, Tally, class_sizes, count
from deteval.classification.inputs import Coded, are_numbers, are_text
from deteval.data.ids import Id
from deteval.data.tables import sorted_ids
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding

MAX_MATRIX_CLASSES = 5_000  # 200 MB of counts

_POSITIVE_WORDS = {"1", "+", "p", "pos", "positive", "t", "true", "y", "yes"}
_NAME_CLASSES = "Name the class of each column, in order, with --classes (in Python, classes=)."


@dataclass(frozen=True, eq=False)
class Samples:
    classes: tuple[Id, ...]
    truth: (
        IndexArray | BoolArray
    )  # a class index a sample, or (sample, class) if there may be several
    given: IndexArray | BoolArray | None  # the predictions, shaped as `truth`
    scores: NDArray[np.floating[Any]] | None  # (sample, class), or (sample,) for `positive`
    positive: int | None  # the class that the headline is about; None for means over classes
    chosen_threshold: float | None
    guess: Finding | None  # set if nothing says that `positive` is the class that the user means
    notes: tuple[str, ...]

    @property
    def multi_label(self) -> bool:
        return self.truth.ndim == 2

    @cached_property
    def score_range(self) -> tuple[float, float]:
        scores = self.require_scores()
        return float(scores.min()), float(scores.max())

    @property
    def threshold(self) -> float | None:
        """The least score that makes a prediction; None if predictions come from elsewhere."""
        if self.given is not None or (self.require_scores().ndim == 2 and not self.multi_label):
            return None
        if self.chosen_threshold is not None:
            return self.chosen_threshold
        return 0.0 if self.score_range[0] < 0 else 0.5

    @cached_property
    def predicted(self) -> IndexArray | BoolArray:
        if self.given is not None:
            return self.given
        scores = self.require_scores()
        if self.threshold is None:
            return scores.argmax(axis=1).astype(np.int32)
        kept = np.greater_equal(scores, self.threshold, signature="dd->?")
        return kept if self.multi_label else (kept == self.positive).astype(np.int32)

    @cached_property
    def support(self) -> Tally:
        return class_sizes(self.truth, len(self.classes))

    @cached_property
    def counts(self) -> Counts:
        return count(self.truth, self.predicted, len(self.classes))

    @cached_property
    def accuracy(self) -> float:
        return float((self.truth == self.predicted).reshape(len(self.truth), -1).all(axis=1).mean())

    def matrix(self) -> Tally:
        self.require_one_label("A confusion matrix")
        if (n := len(self.classes)) > MAX_MATRIX_CLASSES:
            raise InputError(
                f"A confusion matrix is made for at most {MAX_MATRIX_CLASSES:,} classes: "
                f"there are {n:,}. Use each class's TP, FP, FN and TN."
            )
        return np.bincount(self.truth * n + self.predicted, minlength=n * n).reshape(n, n)

    def members(self, index: int) -> BoolArray:
        return np.asarray(self.truth[:, index] if self.multi_label else self.truth == index)

    def require_scores(self) -> NDArray[np.floating[Any]]:
        if self.scores is None:
            raise InputError("This needs scores: predicted labels alone cannot be ranked.")
        return self.scores

    def require_one_label(self, what: str) -> None:
        if self.multi_label:
            raise InputError(f"{what} needs one label a sample, and these are multi-label.")


def class_index(classes: tuple[Id, ...], label: Any, name: str) -> int:
    """Where a class is, given as itself, as it is printed or, among names, by its index."""
    wanted, names = inputs.read_class(label, name), [str(each) for each in classes]
    if str(wanted) in names:
        return names.index(str(wanted))
    if isinstance(wanted, int) and are_text(classes) and 0 <= wanted < len(classes):
        return wanted
    raise InputError(
        f"{name} has {short_repr(wanted)}, an unknown label: the classes are {short_repr(list(classes))}.",
        "unknown-label",
    )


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
    """Check and join what a user passed. The options are those of `evaluate`."""
    if predictions is None and scores is None:
        raise InputError("Give predictions, scores or both: there is nothing to compare with.")
    sides = [inputs.read_labels(labels, "labels")]
    if predictions is not None:
        sides.append(inputs.read_labels(predictions, "predictions"))
    values = None if scores is None else inputs.read_scores(scores)
    if softmax and values is not None:
        values = inputs.softmax_of(values)
    known = None if classes is None else inputs.read_classes(classes)
    width = _shared_width(sides, values, known)
    headings = _headings(known, labels=labels, predictions=predictions, scores=scores)
    multi_label = multi_label or any(
        not isinstance(side, Coded) and (side.sum(axis=1) != 1).any() for side in sides
    )
    one_column = values is not None and values.ndim == 1
    notes: list[str] = []
    if known is None:
        seen = _seen_labels(sides)
        if width:
            known = _classes_of_columns(seen, width, headings, notes)
        else:
            known = _completed_pair(seen, positive) if len(seen) == 1 else seen
    if one_column and (len(known) != 2 or multi_label):
        raise InputError(
            f"One score a sample needs two classes that exclude each other: got "
            f"{short_repr(list(known))}. Give one score column a class, or name both classes with "
            "--classes (in Python, classes=)."
        )
    advice = _NAME_CLASSES if width and classes is None else "Mend it, or add it to the classes."
    truth, *given = (_aligned(side, known, multi_label, advice) for side in sides)
    if not multi_label and not isinstance(sides[0], Coded):
        notes.append("Every row of labels has one 1, so they were read as one-hot.")
    index, guess = _positive_class(known, positive, multi_label)
    cut = None if threshold is None else check_number(threshold, "threshold")
    samples = Samples(
        known, truth, given[0] if given else None, values, index, cut, guess, tuple(notes)
    )
    if cut is not None and samples.threshold is None:
        raise InputError(
            "threshold makes predictions from one score column or from multi-label scores. Here "
            f"{'the predictions are given' if given else 'the best score decides'}: leave it out."
        )
    return samples


def _shared_width(
    sides: list[Coded | BoolArray], scores: NDArray[Any] | None, classes: tuple[Id, ...] | None
) -> int:
    """The number of columns that all matrices have; 0 if there is no matrix."""
    arrays = dict(zip(("labels", "predictions"), sides, strict=False), scores=scores)
    widths = {}
    for name, array in arrays.items():
        if array is not None and len(array) != len(sides[0]):
            raise InputError(
                f"labels and {name} differ in length: {pluralize(len(sides[0]), 'label')}, but "
                f"{pluralize(len(array), 'row')} of {name}. Give one of each a sample.",
                "length-mismatch",
            )
        if isinstance(array, np.ndarray) and array.ndim == 2:
            widths[name] = array.shape[1]
    if widths and classes:
        widths["classes"] = len(classes)
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{width:,} in {name}" for name, width in widths.items())
        raise InputError(f"The number of classes differs: {found}. Give one column a class.")
    return max(widths.values(), default=0)


def _headings(classes: tuple[Id, ...] | None, **arrays: Any) -> list[Any]:
    """The column names of the first data frame. Columns go by position, so orders must agree."""
    lists = {name: list(each.columns) for name, each in arrays.items() if hasattr(each, "columns")}
    frames = {name: each for name, each in lists.items() if len(each) > 1}
    for (name, own), (other, theirs) in combinations(
        [*frames.items(), ("classes", list(classes or ()))], 2
    ):
        if own != theirs and set(own) == set(theirs):
            raise InputError(
                f"{name} has the classes in the order {short_repr(own)}, but {other} has "
                f"{short_repr(theirs)}. Put them in one order."
            )
    return next(iter(frames.values()), [])


def _seen_labels(sides: list[Coded | BoolArray]) -> tuple[Id, ...]:
    ids = [side.ids for side in sides if isinstance(side, Coded)]
    if any(map(are_text, ids)) and any(map(are_numbers, ids)):
        raise InputError(
            f"labels are {short_repr(list(ids[0]))} but predictions are {short_repr(list(ids[1]))}: text "
            "and numbers never match. Use one kind, or give the names of classes 0, 1, ... with "
            "--classes (in Python, classes=).",
            "unknown-label",
        )
    return sorted_ids(each for side in ids for each in side)


def _classes_of_columns(
    seen: tuple[Id, ...], width: int, headings: list[Any], notes: list[str]
) -> tuple[Id, ...]:
    if len(headings) == width and set(seen) <= set(headings):
        return inputs.read_classes(headings, "The data frame's header")
    # With a 0 among them, numbers are columns' numbers, and one out of range is a mistake.
    if len(seen) == width and 0 not in seen:
        notes.append(
            f"The columns were taken as the classes in sorted order: {short_repr(list(seen))}."
        )
        return seen
    if not are_numbers(seen):
        raise InputError(
            f"There are {width:,} columns but {pluralize(len(seen), 'distinct label')}, "
            f"{short_repr(list(seen))}, so it is unknown which is which. {_NAME_CLASSES}",
            "unknown-label",
        )
    return tuple(range(width))


def _completed_pair(seen: tuple[Id, ...], positive: Any) -> tuple[Id, ...]:
    """The classes of a binary problem in which only one occurs, if the other is plain."""
    if seen[0] in (-1, 0, 1):
        return (-1, 1) if seen[0] == -1 else (0, 1)
    return (
        seen if positive is None else sorted_ids([*seen, inputs.read_class(positive, "positive")])
    )


def _aligned(
    side: Coded | BoolArray, classes: tuple[Id, ...], multi_label: bool, advice: str
) -> IndexArray | BoolArray:
    if not isinstance(side, Coded):
        return side if multi_label else side.argmax(axis=1).astype(np.int32)
    places = side.among(classes, advice)
    return places[:, None] == np.arange(len(classes)) if multi_label else places


def _positive_class(
    classes: tuple[Id, ...], positive: Any, multi_label: bool
) -> tuple[int | None, Finding | None]:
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
        f"{short_repr(classes[1])} was taken as the positive class, and {short_repr(classes[0])} as the "
        "negative. Say which is positive with --positive (in Python, positive=).",
    )
