"""One array at a time: labels, scores and options, from whatever form users hold them in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    as_array,
    as_booleans,
    as_floats,
)
from deteval.data.ids import Id, as_id
from deteval.data.tables import encode_ids
from deteval.errors import InputError, short_repr

_USE_SCORES = " If these are a model's scores, give them as scores, not as predictions."


@dataclass(frozen=True, eq=False)
class Coded:
    """One label a sample."""

    name: str
    ids: tuple[Id, ...]  # distinct and sorted
    codes: IndexArray

    def __len__(self) -> int:
        return len(self.codes)

    def among(self, classes: tuple[Id, ...], advice: str) -> IndexArray:
        """Each label's index in `classes`."""
        index = index_of(classes, self.ids)
        places = np.array([index.get(each, -1) for each in self.ids], np.int32).take(self.codes)
        if places.min() < 0:
            row = int(places.argmin())
            raise InputError(
                f"{self.name}[{row}] is {short_repr(self.ids[self.codes[row]])}, an unknown label: "
                f"the classes are {short_repr(list(classes))}. {advice}",
                "unknown-label",
            )
        return places


def index_of(classes: Sequence[Id], labels: Sequence[Id]) -> dict[Id, int]:
    """The place of each valid label. Among classes that are names, a number is an index."""
    by_number = are_text(classes) and are_numbers(labels)
    return {place if by_number else each: place for place, each in enumerate(classes)}


def are_text(ids: Sequence[Id]) -> bool:
    return all(isinstance(each, str) for each in ids)


def are_numbers(ids: Sequence[Id]) -> bool:
    return all(isinstance(each, int) for each in ids)


def read_labels(values: Any, name: str) -> Coded | BoolArray:
    """One label a sample, or an indicator matrix of shape (sample, class)."""
    array = _rows(values, name)
    advice = _USE_SCORES if name == "predictions" else ""
    if array.ndim == 2:
        try:
            return as_booleans(array, name)
        except InputError as error:
            raise InputError(f"As a matrix with one column a class, {error}{advice}") from error
    if array.dtype.kind == "f":
        whole = (array == np.rint(array)) & (np.abs(array) < np.float64(2**53))
        if not whole.all():
            row = whole.argmin()
            raise InputError(f"{name}[{row}] is {array[row]}: use a whole number or text.{advice}")
    if array.dtype.kind in "bf" or (
        array.dtype == object and all(isinstance(each, bool | np.bool_) for each in array)
    ):
        array = array.astype(np.int64)
    elif array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    elif array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object).ravel()  # NumPy has made text of any NaN among them
    return Coded(name, *encode_ids(array, name))


def read_scores(values: Any) -> NDArray[np.floating[Any]]:
    """Shape (sample,) or (sample, class). Large float32 matrices are not widened."""
    scores = _rows(values, "scores")
    if scores.ndim == 1 or scores.dtype not in (np.float32, np.float64):
        scores = as_floats(scores, "scores")
    if np.isnan(scores.min()):
        place = ", ".join(map(str, np.unravel_index(np.isnan(scores).argmax(), scores.shape)))
        raise InputError(
            f"scores[{place}] is NaN, which has no rank. Mend or drop that sample.", "nan-score"
        )
    return scores


def softmax_of(logits: NDArray[np.floating[Any]]) -> FloatArray:
    best = logits.max(axis=-1, keepdims=True)
    if logits.ndim != 2 or not np.isfinite(best).all():
        raise InputError("softmax needs one score column a class, and a finite best score a row.")
    shares = np.subtract(logits, best, dtype=np.float64)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def read_class(value: Any, name: str) -> Id:
    label = int(value) if isinstance(value, bool | np.bool_) else as_id(value)
    if label is None:
        raise InputError(f"{name} has {short_repr(value)}: a class is a whole number or text.")
    return label


def read_classes(values: Any, name: str = "classes") -> tuple[Id, ...]:
    ordered = np.iterable(values) and not isinstance(values, str | set | dict)
    classes = tuple(read_class(each, name) for each in values) if ordered else ()
    if not classes:
        raise InputError(f"{name} must be a list of classes, in order: got {short_repr(values)}.")
    commonest, times = Counter(classes).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} has {short_repr(commonest)} {times} times: name each class once.")
    return classes


def _rows(values: Any, name: str) -> NDArray[Any]:
    array = as_array(values, name)
    if array.ndim not in (1, 2):
        raise InputError(
            f"{name} must have one value or one row of values a sample: "
            f"got {f'shape {array.shape}' if array.ndim else short_repr(values)}."
        )
    if not array.size:
        raise InputError(f"{name} is empty: there is nothing to score.")
    return array[:, 0] if array.shape[1:] == (1,) else array
