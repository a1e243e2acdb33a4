"""Decide from a table's header and values which columns are the label and a model's output."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from deteval._io.tables.csv import TextTable
from deteval._io.tables.header import column_key
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Hint, InputError, Message, short_repr, suggest

LABELS = (
    "label", "y_true", "target", "labels", "targets", "true_label", "true_class", "ground_truth",
    "truth", "actual", "gt", "true", "class", "y",
)  # fmt: skip
PREDICTIONS = (
    "prediction", "y_pred", "predicted", "predictions", "pred", "preds", "predicted_label",
    "pred_label", "predicted_class", "pred_class",
)  # fmt: skip
SCORE_WORDS = (
    "score", "scores", "y_score", "probability", "probabilities", "prob", "probs", "proba",
    "y_prob", "y_proba", "pred_prob", "pred_proba", "logit", "logits", "confidence", "conf", "p",
)  # fmt: skip
# A table may give each class twice, as true_class_name and true_class_index.
_FORMS = ("", "_name", "_index", "_idx", "_id")
# The words that longer names are made of, such as actual_disease and PredictedLabels.
_TRUTH = {"true", "truth", "groundtruth", "actual", "gt", "gold", "observed", "ytrue", "ytest"}
_CLASS = {"label", "labels", "target", "targets", "class", "classes", "category", "y"}
_PREDICTED = {"prediction", "predictions", "predicted", "predict", "pred", "preds", "hat", "yhat"}
_SCORE = set(SCORE_WORDS) - {"p"}
_FILLER = _CLASS | _PREDICTED | _SCORE | {"name", "index", "idx", "id", "value", "test"}
_MAX_MODELS_SHOWN = 12
_MAX_COLUMNS_SHOWN = 8


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user has named."""

    label: str | None = None
    prediction: str | None = None
    scores: Sequence[str] = ()

    @property
    def all(self) -> list[str]:
        return [name for name in (self.label, self.prediction, *self.scores) if name]

    @property
    def has_outputs(self) -> bool:
        return bool(self.prediction or self.scores)


@dataclass
class ModelColumns:
    """The columns that carry one model's name, such as pred_svm and prob_svm."""

    prediction: int | None = None
    score: int | None = None

    def flags(self, table: TextTable) -> Message:
        """The options that select these columns."""
        columns = {"prediction_column": self.prediction, "score_column": self.score}
        return Message(
            *(Hint(option, table.columns[at]) for option, at in columns.items() if at is not None)
        )


def words_of(name: object) -> list[str]:
    """Split a column's name into words in lower case.

    >>> words_of("PredictedLabel_SVM")
    ['predicted', 'label', 'svm']
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def is_output(name: str) -> bool:
    """Whether a column's name has a word for a prediction or a score."""
    return not (_PREDICTED | _SCORE).isdisjoint(words_of(name))


def usual_columns(table: TextTable) -> tuple[int | None, int | None]:
    """Find the true and the predicted class by their usual names, in the same form if possible."""
    labels, predictions = (
        [table.find(*(word + form for word in words)) for form in _FORMS]
        for words in (LABELS, PREDICTIONS)
    )
    pairs = [pair for pair in zip(labels, predictions, strict=True) if None not in pair]
    # A prediction_id or a target_id without its counterpart may well number the rows.
    return pairs[0] if pairs else (labels[0], predictions[0])


def label_column(table: TextTable, usual: int | None) -> int:
    """Return the column of true classes. `usual` is the one that has a usual name, if any."""
    words = {
        column: set(words_of(name)) | ({"true"} if column_key(name) in _TRUTH else set())
        for column, name in enumerate(table.columns)
        if not is_output(name)
    }
    truths = [at for at in words if words[at] & _TRUTH and not holds_fractions(table, at)]
    if usual is None:
        columns = (
            truths
            or [at for at in words if _has_predicted_partner(table, at)]
            or [at for at in words if words[at] & _CLASS and "id" not in words[at]]
        )
    elif usual in truths:
        return usual
    else:
        # Beside true_label, a column named label may be the model's answer.
        plain = _TRUTH | _FILLER | {"ground"}
        columns = [
            usual,
            *(at for at in truths if words[at] <= plain and _recurs(table, at, usual)),
        ]
    if not columns:
        raise InputError(
            f"{table.name} has no column named label; {listed_columns(table)}. "
            + suggest("Name the one that has the true classes with {}.", "label_column"),
            "missing-column",
        )
    if other := [at for at in columns[1:] if not _say_the_same(table, columns[0], at)]:
        first, second = (table.columns[at] for at in (other[0], columns[0]))
        raise InputError(
            f"{table.name}: {short_repr(first)} and {short_repr(second)} differ, and either may "
            "have the true classes. "
            + suggest("Pass {} or {}", Hint("label_column", first), Hint("label_column", second))
            + suggest(". If the other has the predictions, name it with {}.", "prediction_column"),
            "missing-column",
        )
    return columns[0]


def _has_predicted_partner(table: TextTable, column: int) -> bool:
    """Whether another column has this one's name and classes, as predicted_spam has for spam."""
    stem = set(words_of(table.columns[column])) - _CLASS
    return bool(stem) and any(
        _has_classes_of(table, at, column) and not holds_fractions(table, column)
        for at, words in enumerate(map(words_of, table.columns))
        if not _PREDICTED.isdisjoint(words) and set(words) - _PREDICTED - _CLASS == stem
    )


def label_like_prediction(table: TextTable, label: int, prediction: int) -> int:
    """Return the column that repeats the labels in the predictions' form, or else `label`."""
    if _has_classes_of(table, prediction, label) or _recurs(table, prediction, label):
        return label
    label_words = _TRUTH | _CLASS | set(words_of(table.columns[label]))
    twins = [
        at
        for at, name in enumerate(table.columns)
        if not (is_output(name) or label_words.isdisjoint(words_of(name)))
        and _has_classes_of(table, prediction, at)
        and _say_the_same(table, label, at)
    ]
    return twins[0] if len(twins) == 1 else label


def listed_columns(table: TextTable) -> str:
    """Name the columns for a message. Of many, the likeliest labels and outputs are chosen."""
    names = list(table.columns)
    if len(names) <= _MAX_COLUMNS_SHOWN:
        return f"its columns are {short_repr(names)}"
    known = _TRUTH | _CLASS | _PREDICTED | _SCORE
    # Labels tend to follow the features, so the last columns come next.
    ranked = sorted(names, key=lambda name: not known.isdisjoint(words_of(name)))
    shown = sorted(ranked[-_MAX_COLUMNS_SHOWN:], key=names.index)
    return f"its {len(names):,} columns include {short_repr(shown)}"


def _recurs(table: TextTable, first: int, second: int) -> bool:
    """Whether two columns have a value in common."""
    return not set(table.factorize(first)[0]).isdisjoint(table.factorize(second)[0])


def _say_the_same(table: TextTable, first: int, second: int) -> bool:
    """Whether two columns divide the rows alike, as a class's name and its number do."""
    (names, codes), (others, other_codes) = table.factorize(first), table.factorize(second)
    n_pairs = len(np.unique(codes.astype(np.int64) * len(others) + other_codes))
    return n_pairs == len(names) == len(others)


def model_columns(
    table: TextTable, candidates: Iterable[int], label: int, classes: Collection[object]
) -> dict[str, ModelColumns]:
    """Group predictions and scores by the rest of their names, which is "" for pred_score.

    Columns that are named after a class are left out.
    """
    class_keys = {column_key(str(name)) for name in classes}
    models: dict[str, ModelColumns] = {}
    for column in candidates:
        words = words_of(table.columns[column])
        name = "".join(word for word in words if word not in _FILLER)
        if not is_output(table.columns[column]) or name in class_keys or "id" in words:
            continue
        values = numbers_or_nan(table, column)
        is_probability = holds_fractions(table, column) and values.min() >= 0 and values.max() <= 1
        if is_probability or (not _SCORE.isdisjoint(words) and not np.isnan(values).all()):
            role = "score"
        elif _has_classes_of(table, column, label):
            role = "prediction"
        else:
            continue
        if getattr(models.get(name), role, None) is not None:
            name = table.columns[column]
        setattr(models.setdefault(name, ModelColumns()), role, column)
    return models


def _has_classes_of(table: TextTable, column: int, label: int) -> bool:
    """Whether most of a column's distinct values are among the labels."""
    values, labels = (
        {column_key(word.removesuffix(".0")) for word in table.factorize(at)[0]}
        for at in (column, label)
    )
    return len(values & labels) > len(values) / 2


def choice_of_models(table: TextTable, models: Iterable[ModelColumns]) -> Message:
    """List the options that select each model, those with both kinds of column first."""
    ordered = sorted(models, key=lambda model: None in (model.prediction, model.score))
    first, *rest = (model.flags(table) for model in ordered[:_MAX_MODELS_SHOWN])
    return Message(first, *("; or " + flags for flags in rest))


def holds_fractions(table: TextTable, column: int) -> bool:
    values = numbers_or_nan(table, column)
    return bool((np.floor(values) < values).any())


def numbers_or_nan(table: TextTable, column: int) -> FloatArray:
    """The numbers in a column, or all NaN if it holds text."""
    try:
        return table.numbers(column)
    except InputError:
        return np.full(len(table), np.nan)
