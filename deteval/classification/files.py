"""A classifier's output from a CSV or an .npz file."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray
from deteval._utils.files import PathLike, reporting_os_errors
from deteval.classification import score_columns
from deteval.classification.inputs import index_of
from deteval.classification.score_columns import SCORE_WORDS, class_of, marked_columns, ordered
from deteval.data.ids import Id
from deteval.errors import InputError, short_repr
from deteval.findings import Finding
from deteval.tabular.csv import TextTable, read_table
from deteval.tabular.header import Header

_LABELS = (
    "label", "y_true", "target", "labels", "targets", "true_label", "true_class", "ground_truth",
    "truth", "actual", "gt", "true", "class", "y",
)  # fmt: skip
_PREDICTIONS = (
    "prediction", "y_pred", "predicted", "predictions", "pred", "preds", "predicted_label",
    "pred_label", "predicted_class", "pred_class",
)  # fmt: skip
_NO_VALUE = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none"}


@dataclass
class Outputs:
    """Arguments of `evaluate`, and what to tell the user about reading them."""

    labels: NDArray[Any]
    predictions: NDArray[Any] | None = None
    scores: NDArray[Any] | None = None
    classes: Sequence[Id] | None = None
    scored_class: Id | None = None  # the class that a single score column is named after
    notes: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def read_outputs(path: PathLike, classes: Sequence[Id] | None = None) -> Outputs:
    if os.fspath(path).lower().endswith((".npz", ".npy")):
        return _read_archive(os.fspath(path), classes)
    table = read_table(path, (*_LABELS, *_PREDICTIONS, *SCORE_WORDS))
    if not len(table):
        raise InputError(f"{table.name} has a header but no samples.", "empty-file")
    indicators = marked_columns(table, range(len(table.columns)), _LABELS)
    if table.find(*_LABELS) is None and len(indicators) > 1:
        outputs, used = _read_indicators(table, ordered(table, indicators, classes))
    else:
        outputs, used = _read_samples(table, classes)
    if outputs.predictions is None and outputs.scores is None:
        raise InputError(
            f"{table.name} needs a column named prediction, one named score, or one score column "
            f"a class, such as score_cat; its columns are {short_repr(list(table.columns))}.",
            "missing-column",
        )
    if unused := [name for column, name in enumerate(table.columns) if column not in used]:
        outputs.notes.append(f"Columns that were not used: {short_repr(unused)}.")
    return outputs


def _read_archive(name: str, classes: Sequence[Id] | None) -> Outputs:
    try:
        with reporting_os_errors("read", name), open(name, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is no archive of arrays")
            file.seek(0)
            archive = np.load(file, allow_pickle=False)
            keys = Header(name, tuple(archive.files))
            wanted = (_LABELS, _PREDICTIONS, SCORE_WORDS, ("classes", "class_names", "names"))
            labels, predictions, scores, names = (
                None if (index := keys.find(*each)) is None else archive[keys.columns[index]]
                for each in wanted
            )
    except InputError:
        raise
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {name}: {error}. Write it with numpy.savez(file, labels=..., "
            "scores=...), and text as arrays of str, not of object."
        ) from error
    if labels is None or (predictions is None and scores is None):
        raise InputError(
            f"{name} needs arrays named labels, and predictions or scores: it has "
            f"{short_repr(list(keys.columns))}."
        )
    if classes is None and names is not None:
        names = np.asarray(names)
        classes = (names.astype(str) if names.dtype.kind == "S" else names).tolist()
    return Outputs(labels, predictions, scores, classes)


def _read_samples(table: TextTable, classes: Sequence[Id] | None) -> tuple[Outputs, set[int]]:
    """A table with one label a row, and the columns of it that were used."""
    label, prediction = table.require(*_LABELS), table.find(*_PREDICTIONS)
    score, notes = table.find(*SCORE_WORDS), []
    # Where labels are grades such as 1.5, predictions are too.
    fractions = [each is not None and _holds_fractions(table, each) for each in (label, prediction)]
    if prediction is not None and score is None and fractions == [False, True]:
        notes.append(f"The column {short_repr(table.columns[prediction])} was read as scores.")
        prediction, score = None, prediction
    sides = {each: _labels_in(table, each) for each in (label, prediction) if each is not None}
    outputs = Outputs(sides[label][1], classes=classes, notes=notes)
    outputs.predictions = None if prediction is None else sides[prediction][1]
    seen = list(dict.fromkeys(each for ids, _ in sides.values() for each in ids))
    free = [each for each in range(len(table.columns)) if each not in sides]
    used = _add_scores(outputs, table, free, score, seen)
    if outputs.classes:
        for column, (ids, values) in sides.items():
            _check_known(table, column, ids, values, outputs.classes)
    return outputs, {*sides, *used}


def _add_scores(
    outputs: Outputs, table: TextTable, free: list[int], score: int | None, seen: list[Id]
) -> list[int]:
    """Fill in one score column a class or, failing that, a single one; return the columns."""
    stated, labels = outputs.classes, [*seen, *(outputs.classes or ())]
    # prob_a is class a's column if there is such a class, and otherwise a spelling of proba.
    if score is not None and score_columns.names_a_label(table, score, labels):
        score = None
    columns, others = score_columns.class_columns(table, [n for n in free if n != score], labels)
    guessed = {}
    # Without columns named after classes, the rest are tried only if there is nothing else.
    if not stated and (len(columns) > 1 or (outputs.predictions is None and score is None)):
        guessed = score_columns.likely_classes(table, columns, others)
    if len(columns | guessed) > 1:
        by_class = ordered(table, columns | guessed, stated)
        outputs.classes, used = list(by_class), list(by_class.values())
        outputs.scores = _scores_in(table, used)
        if index_of(outputs.classes, seen).keys() != by_class.keys():
            outputs.notes.append(f"Labels 0, 1, ... were taken as {short_repr(outputs.classes)}.")
            guessed = {} if stated else columns | guessed  # they may be several models' scores
        if guessed and not score_columns.add_up_to_one(outputs.scores):
            message = (
                f"No label names the columns of {short_repr(list(guessed.values()))}; they were read as "
                "classes' scores. To confirm or change that, list the classes with --classes."
            )
            outputs.warnings.append(Finding("score-columns", message))
        return used
    used = list(columns) if score is None else [score]
    if used and outputs.predictions is not None and len(stated or seen) > 2:
        outputs.notes.append("With more than two classes, ROC and AP need a score column a class.")
        return []
    if used:
        outputs.scores, outputs.scored_class = _scores_in(table, used), columns.get(used[0])
    return used


def _read_indicators(table: TextTable, labels: dict[Id, int]) -> tuple[Outputs, set[int]]:
    """A table with label_cat, label_dog, ..., and the columns of it that were used."""
    classes, used = list(labels), set(labels.values())

    def free() -> list[int]:
        return [each for each in range(len(table.columns)) if each not in used]

    def claim(columns: dict[int, Id]) -> list[int]:
        chosen = list(ordered(table, columns, classes).values()) if columns else []
        used.update(chosen)
        return chosen

    scored = claim(score_columns.class_columns(table, free(), classes)[0])
    predicted = claim(score_columns.respelled(marked_columns(table, free(), _PREDICTIONS), classes))
    if not scored and any(_holds_fractions(table, each) for each in predicted):
        scored, predicted = predicted, []
    return Outputs(
        np.column_stack([table.flags(each) for each in labels.values()]),
        np.column_stack([table.flags(each) for each in predicted]) if predicted else None,
        _scores_in(table, scored) if scored else None,
        classes,
    ), used


def _labels_in(table: TextTable, column: int) -> tuple[list[Id], NDArray[Any]]:
    """A column's distinct labels, and each row's."""
    words, codes = table.words(column)
    ids = [class_of(word) for word in words]
    texts = {each for each in ids if isinstance(each, str)}
    # "none" may well be a class among names, but not among numbers.
    gaps = texts if texts != set(ids) and {each.lower() for each in texts} <= _NO_VALUE else {""}
    for code, each in enumerate(ids):
        if each in gaps:
            raise InputError(
                f"{table.place(int(np.argmax(codes == code)))}: {table.columns[column]} is "
                f"{short_repr(each) if each else 'empty'}. Give every sample one, or drop the row."
            )
    return ids, np.array(ids, object if texts else np.int64)[codes]


def _holds_fractions(table: TextTable, column: int) -> bool:
    try:
        values = table.numbers(column)
    except InputError:
        return False
    return bool((np.floor(values) < values).any())


def _scores_in(table: TextTable, columns: list[int]) -> FloatArray:
    scores = table.matrix(columns)
    if np.isnan(scores.min()):
        row, column = np.argwhere(np.isnan(scores))[0]
        raise InputError(
            f"{table.place(row)}: {table.columns[columns[column]]} is empty or NaN, which has no "
            "rank. Give every sample its scores, or drop the row.",
            "nan-score",
        )
    return scores


def _check_known(
    table: TextTable, column: int, ids: list[Id], values: NDArray[Any], classes: Sequence[Id]
) -> None:
    """Refuse an unknown label here, where its line is known."""
    known = index_of(classes, ids)
    for label in ids:
        if label not in known:
            raise InputError(
                f"{table.place(int(np.argmax(values == label)))}: {table.columns[column]} is "
                f"{short_repr(label)}, an unknown label: the classes are {short_repr(list(classes))}. "
                "Mend it, or name the classes of the score columns with --classes.",
                "unknown-label",
            )
