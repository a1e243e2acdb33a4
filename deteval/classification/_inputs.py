"""Convert and check each argument on its own: labels, scores and lists of classes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, as_id, encode_ids
from deteval._data.names import class_key
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    as_array,
    as_booleans,
    as_floats,
)
from deteval._utils.errors import InputError, short_repr

_USE_SCORES = " If these are a model's scores, give them as scores, not as predictions."
_MAX_SYMBOL_LENGTH = 2  # "A" and "a" can be two classes, as they are in character recognition


@dataclass(frozen=True, eq=False)
class EncodedLabels:
    """One label per sample, stored as an index into the distinct labels."""

    name: str  # of the argument, for error messages
    ids: tuple[Id, ...]  # distinct and sorted
    codes: IndexArray

    def __len__(self) -> int:
        return len(self.codes)

    def renamed(self, new_names: Mapping[Id, Id]) -> EncodedLabels:
        """Replace some labels. Those that get the same name become one."""
        ids, codes = encode_ids([new_names.get(label, label) for label in self.ids], self.name)
        return EncodedLabels(self.name, ids, codes.take(self.codes))

    def class_indices(self, classes: tuple[Id, ...], advice: str) -> IndexArray:
        """Each sample's index in `classes`. `advice` ends the error about an unknown label."""
        index = index_of(classes, self.ids)
        indices = np.array([index.get(label, -1) for label in self.ids], np.int32).take(self.codes)
        if indices.min() < 0:
            row = int(indices.argmin())
            label = self.ids[self.codes[row]]
            raise unknown_label(f"{self.name}[{row}] is", label, classes, advice)
        return indices


def unknown_label(where: str, label: Id, classes: Sequence[Id], advice: str = "") -> InputError:
    """The error for a label that is not a class. `where` starts the sentence: "labels[3] is"."""
    facts = f"{short_repr(label)}, an unknown label: the classes are {short_repr(list(classes))}."
    return InputError(f"{where} {facts}" + (advice and " " + advice), "unknown-label")


def index_of(classes: Sequence[Id], labels: Sequence[Id]) -> dict[Id, int]:
    """Map each valid label to its class index. If the classes are names, integers are indices."""
    by_number = are_text(classes) and are_numbers(labels)
    return {index if by_number else label: index for index, label in enumerate(classes)}


def are_text(ids: Sequence[Id]) -> bool:
    return all(isinstance(label, str) for label in ids)


def are_numbers(ids: Sequence[Id]) -> bool:
    return all(isinstance(label, int) for label in ids)


def read_labels(values: Any, name: str) -> EncodedLabels | BoolArray:
    """Read either one label per sample or an indicator matrix of shape (sample, class)."""
    array = _as_samples(values, name)
    advice = _USE_SCORES if name == "predictions" else ""
    if array.ndim == 2:
        try:
            return as_booleans(array, name)
        except InputError as error:
            context = "As a matrix with one column per class, "
            raise InputError(context + error.message + advice) from error
    if array.dtype.kind == "f":
        whole = (array == np.rint(array)) & (np.abs(array) < np.float64(2**53))
        if not whole.all():
            row = whole.argmin()
            raise InputError(f"{name}[{row}] is {array[row]}: use a whole number or text.{advice}")
    if array.dtype.kind in "bf" or (
        array.dtype == object and all(isinstance(label, bool | np.bool_) for label in array)
    ):
        array = array.astype(np.int64)
    elif array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    elif array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object).ravel()  # otherwise a NaN would become the text 'nan'
    return EncodedLabels(name, *encode_ids(array, name))


def read_scores(values: Any) -> NDArray[np.floating[Any]]:
    """Read scores of shape (sample,) or (sample, class). A float32 matrix is not copied."""
    scores = _as_samples(values, "scores")
    if scores.ndim == 1 or scores.dtype not in (np.float32, np.float64):
        scores = as_floats(scores, "scores")
    if np.isnan(scores.min()):
        place = ", ".join(map(str, np.unravel_index(np.isnan(scores).argmax(), scores.shape)))
        raise InputError(
            f"scores[{place}] is NaN, which has no rank. Fix or drop that sample.", "nan-score"
        )
    return scores


def softmax_of(logits: NDArray[np.floating[Any]]) -> FloatArray:
    """Turn each row of logits into probabilities, in a new float64 array."""
    best = logits.max(axis=-1, keepdims=True)
    if logits.ndim != 2 or not np.isfinite(best).all():
        raise InputError("softmax needs one score column per class, and a finite maximum per row.")
    probabilities = np.subtract(logits, best, dtype=np.float64)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def read_class(value: Any, name: str) -> Id:
    """Read one class, which is an integer or text. Booleans become 0 and 1."""
    label = int(value) if isinstance(value, bool | np.bool_) else as_id(value)
    if label is None:
        raise InputError(f"{name} has {short_repr(value)}: a class is a whole number or text.")
    return label


def read_classes(values: Any, name: str = "classes") -> tuple[Id, ...]:
    """Read an ordered list of distinct classes, which must not be empty."""
    is_ordered = np.iterable(values) and not isinstance(values, str | set | dict)
    classes = tuple(read_class(value, name) for value in values) if is_ordered else ()
    if not classes:
        raise InputError(f"{name} must be a list of classes, in order: got {short_repr(values)}.")
    commonest, times = Counter(classes).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} has {short_repr(commonest)} {times} times: name each class once.")
    return classes


def _as_samples(values: Any, name: str) -> NDArray[Any]:
    """An array with one value or one row per sample. A single column is flattened."""
    array = as_array(values, name)
    if array.ndim not in (1, 2):
        raise InputError(
            f"{name} must have one value or one row of values per sample: "
            f"got {f'shape {array.shape}' if array.ndim else short_repr(values)}."
        )
    if not array.size:
        raise InputError(f"{name} is empty: there is nothing to score.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def joined_spellings(sides: Sequence[Sequence[Id]], listed: Sequence[Id] = ()) -> dict[Id, Id]:
    """Map each label that is another spelling of a class to that class.

    `sides` has the distinct labels of the truth, and then those of the predictions. A class is
    spelled as in `listed`, or else as on the first side that has it. Names stay apart if both are
    listed, or if they are symbols of one or two letters and one side has both.
    """
    groups: dict[str, dict[Id, None]] = defaultdict(dict)
    for labels in (listed, *sides):
        for label in labels:
            if isinstance(label, str) and (key := _key(label)):
                groups[key][label] = None
    classes, side_sets = set(listed), list(map(set, sides))
    spellings: dict[Id, Id] = {}
    for key, names in groups.items():
        used_together = any(len(side.intersection(names)) > 1 for side in side_sets)
        are_symbols = used_together and len(key) <= _MAX_SYMBOL_LENGTH
        if not are_symbols and len(classes.intersection(names)) <= 1:
            first, *others = names
            spellings |= dict.fromkeys(others, first)
    return spellings


def _key(name: str) -> str:
    """As for the classes of a detector, but a sign counts: "AB-" is not "AB", nor "-1" "1"."""
    name = name.strip().removesuffix(".")
    is_signed = name.startswith("-") or name.endswith("-")
    return f"{class_key(name)}-" if is_signed else class_key(name)
