"""Read a classifier's labels, predictions and scores from a CSV or an .npz file."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id
from deteval._io.tables.csv import TextTable, read_table
from deteval._io.tables.header import Header
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.files import PathLike, reporting_os_errors
from deteval.classification import _score_columns as score_columns
from deteval.classification._inputs import index_of, joined_spellings, unknown_label
from deteval.classification._score_columns import SCORE_WORDS, class_of, marked_columns, ordered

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
    """The arguments for `evaluate`, with notes and warnings about how they were read."""

    labels: NDArray[Any]
    predictions: NDArray[Any] | None = None
    scores: NDArray[Any] | None = None
    classes: Sequence[Id] | None = None
    scored_class: Id | None = None  # the class that a single score column is named after
    notes: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def read_outputs(path: PathLike, classes: Sequence[Id] | None = None) -> Outputs:
    """Read a file in one of the forms that docs/classification.md describes."""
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
            f"per class, such as score_cat; its columns are {short_repr(list(table.columns))}.",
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
                None if (index := keys.find(*words)) is None else archive[keys.columns[index]]
                for words in wanted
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
    """Read a table with one label per row. Also return the columns that were used."""
    label, prediction = table.require(*_LABELS), table.find(*_PREDICTIONS)
    score, notes = table.find(*SCORE_WORDS), []
    # Fractional predictions are scores, unless the labels are fractional too, as grades can be.
    fractions = [n is not None and _holds_fractions(table, n) for n in (label, prediction)]
    if prediction is not None and score is None and fractions == [False, True]:
        notes.append(f"The column {short_repr(table.columns[prediction])} was read as scores.")
        prediction, score = None, prediction
    read = {n: _labels_in(table, n) for n in (label, prediction) if n is not None}
    predictions = None if prediction is None else read[prediction][1]
    outputs = Outputs(read[label][1], predictions, classes=classes, notes=notes)
    seen = list(dict.fromkeys(name for ids, _ in read.values() for name in ids))
    sides = [ids for ids, _ in read.values()]
    n_classes = len(classes or set(seen).difference(joined_spellings(sides)))
    used = _add_scores(outputs, table, _other_columns(table, read), score, seen, n_classes)
    if outputs.classes:
        spellings = joined_spellings(sides, outputs.classes)
        for column, (ids, values) in read.items():
            labels = [label for label in ids if label not in spellings]
            _check_known(table, column, labels, values, outputs.classes)
    return outputs, {*read, *used}


def _add_scores(
    outputs: Outputs,
    table: TextTable,
    unused: list[int],
    score: int | None,
    seen: list[Id],
    n_classes: int,
) -> list[int]:
    """Add one score column per class to `outputs`, or else a single one. Return those columns.

    `score` is the column with a generic name such as "score", and `seen` has the distinct labels
    and predictions.
    """
    stated, labels = outputs.classes, [*seen, *(outputs.classes or ())]
    # prob_a is the column of class "a" if there is one, and otherwise a spelling of "proba".
    if score is not None and score_columns.names_a_label(table, score, labels):
        score = None
    candidates = [column for column in unused if column != score]
    named, others = score_columns.class_columns(table, candidates, labels)
    guessed = {}
    # Guess only next to several named columns, or if there would be nothing else to evaluate.
    if not stated and (len(named) > 1 or (outputs.predictions is None and score is None)):
        guessed = score_columns.likely_classes(table, named, others)
    if len(named | guessed) > 1:
        by_class = ordered(table, named | guessed, stated)
        outputs.classes, used = list(by_class), list(by_class.values())
        outputs.scores = _scores_in(table, used)
        if index_of(outputs.classes, seen).keys() != by_class.keys():
            outputs.notes.append(f"Labels 0, 1, ... were taken as {short_repr(outputs.classes)}.")
            guessed = {} if stated else named | guessed  # they may be several models' scores
        if guessed and not score_columns.add_up_to_one(outputs.scores):
            message = (
                f"No label names the columns of {short_repr(list(guessed.values()))}; they were "
                "read as classes' scores. "
            ) + suggest("To confirm or change that, list the classes with {}.", "classes")
            is_guessed = [column in guessed for column in used]
            is_wrong = score_columns.cannot_be_classes(outputs.scores, is_guessed, outputs.labels)
            outputs.warnings.append(Finding("score-columns", message, tolerated=not is_wrong))
        return used
    used = list(named) if score is None else [score]
    if used and outputs.predictions is not None and n_classes > 2:
        outputs.notes.append("With more than two classes, ROC and AP need scores for each class.")
        return []
    if used:
        outputs.scores, outputs.scored_class = _scores_in(table, used), named.get(used[0])
    return used


def _read_indicators(table: TextTable, labels: dict[Id, int]) -> tuple[Outputs, set[int]]:
    """Read a table with columns such as label_cat. Also return the columns that were used."""
    classes, used = list(labels), set(labels.values())

    def take(columns: dict[int, Id]) -> list[int]:
        """Put the columns in the order of the classes, and mark them as used."""
        taken = list(ordered(table, columns, classes).values()) if columns else []
        used.update(taken)
        return taken

    scored = take(score_columns.class_columns(table, _other_columns(table, used), classes)[0])
    marked = marked_columns(table, _other_columns(table, used), _PREDICTIONS)
    predicted = take(score_columns.respelled(marked, classes))
    if not scored and any(_holds_fractions(table, column) for column in predicted):
        scored, predicted = predicted, []
    return Outputs(
        np.column_stack([table.flags(column) for column in labels.values()]),
        np.column_stack([table.flags(column) for column in predicted]) if predicted else None,
        _scores_in(table, scored) if scored else None,
        classes,
    ), used


def _other_columns(table: TextTable, used: Container[int]) -> list[int]:
    return [column for column in range(len(table.columns)) if column not in used]


def _labels_in(table: TextTable, column: int) -> tuple[list[Id], NDArray[Any]]:
    """Return the distinct labels of a column, and the label of each row."""
    words, codes = table.factorize(column)
    ids = [class_of(word) for word in words]
    texts = {label for label in ids if isinstance(label, str)}
    # "none" can be a class among names, but among numbers it marks a missing value.
    among_numbers = texts != set(ids)
    missing = texts if among_numbers and set(map(str.lower, texts)) <= _NO_VALUE else {""}
    for code, name in enumerate(ids):
        if name in missing:
            raise InputError(
                f"{table.location(int(np.argmax(codes == code)))}: {table.columns[column]} is "
                f"{short_repr(name) if name else 'empty'}. Give every sample one, or drop the row."
            )
    return ids, np.array(ids, object if texts else np.int64)[codes]


def _holds_fractions(table: TextTable, column: int) -> bool:
    values = score_columns.numbers_or_nan(table, column)
    return bool((np.floor(values) < values).any())


def _scores_in(table: TextTable, columns: list[int]) -> FloatArray:
    scores = table.matrix(columns)
    if np.isnan(scores.min()):
        row, column = np.argwhere(np.isnan(scores))[0]
        raise InputError(
            f"{table.location(row)}: {table.columns[columns[column]]} is empty or NaN, which has "
            "no rank. Give every sample its scores, or drop the row.",
            "nan-score",
        )
    return scores


def _check_known(
    table: TextTable, column: int, ids: list[Id], values: NDArray[Any], classes: Sequence[Id]
) -> None:
    """Refuse unknown labels while reading, so that the error can give the line number."""
    known = index_of(classes, ids)
    for label in ids:
        if label not in known:
            where = f"{table.location(int(np.argmax(values == label)))}: {table.columns[column]} is"
            advice = "Mend it, or name the classes of the score columns with {}."
            raise unknown_label(where, label, classes, suggest(advice, "classes"))
