"""Read a classifier's labels, predictions and scores from a CSV or an .npz file."""

from __future__ import annotations

import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id
from deteval._io.tables.csv import TextTable, read_table
from deteval._io.tables.header import Header, column_key
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.files import PathLike, reporting_os_errors
from deteval.classification._codings import describe_answers, translated_answers
from deteval.classification._columns import (
    LABELS,
    PREDICTIONS,
    SCORE_WORDS,
    ColumnNames,
    choice_of_models,
    holds_fractions,
    is_output,
    label_column,
    label_like_prediction,
    listed_columns,
    model_columns,
    numbers_or_nan,
    usual_columns,
    words_of,
)
from deteval.classification._inputs import (
    are_numbers,
    are_text,
    index_of,
    joined_spellings,
    unknown_label,
)

_NO_VALUE = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_METADATA_COLUMN = re.compile(
    r"(.*[\W_])?(id|idx|index|row|sample|file|filename|name|path|image|fold|split|weight|loss)"
)
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0*)?", re.ASCII)
_ROUNDING = 0.02  # how far from 1 the sum of rounded probabilities may be
_OPPOSED = -0.5  # the logits of two classes have a lower correlation than this
_AGREEMENT = 0.9  # the share of the predictions that must be the class with the best score
_NAME_COLUMNS = suggest(
    "Name the model's columns with {} or {}, or both.", "prediction_column", "score_column"
)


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


def read_outputs(path: PathLike, classes: Sequence[Id] | None, stated: ColumnNames) -> Outputs:
    """Read a file in one of the forms that docs/classification.md describes."""
    if os.fspath(path).lower().endswith((".npz", ".npy")):
        return _read_archive(os.fspath(path), classes, stated)
    table = read_table(path, (*LABELS, *PREDICTIONS, *SCORE_WORDS, *stated.all))
    if not len(table):
        raise InputError(f"{table.name} has a header but no samples.", "empty-file")
    inputs = [column for column, name in enumerate(table.columns) if not is_output(name)]
    indicators = _marked_columns(table, inputs, LABELS)
    # In actual_label, "label" is no class.
    indicators = {
        column: name for column, name in indicators.items() if str(name).lower() not in LABELS
    }
    if not stated.all and usual_columns(table)[0] is None and len(indicators) > 1:
        outputs, used = _read_indicators(table, _ordered(table, indicators, classes))
    else:
        outputs, used = _read_samples(table, classes, stated)
    if outputs.predictions is None and outputs.scores is None:
        raise InputError(
            f"{table.name} needs a column named prediction, one named score, or one score column "
            f"per class, such as score_cat; {listed_columns(table)}. "
            + _NAME_COLUMNS
            + suggest(
                " A single column of scores is the positive class's, which {} sets.", "positive"
            ),
            "missing-column",
        )
    if unused := [name for column, name in enumerate(table.columns) if column not in used]:
        outputs.notes.append(f"Columns that were not used: {short_repr(unused)}.")
    return outputs


def _read_archive(name: str, classes: Sequence[Id] | None, stated: ColumnNames) -> Outputs:
    if stated.all:
        raise InputError(
            f"{name} has arrays, and no columns to name. Call them labels, and "
            "predictions or scores."
        )
    try:
        with reporting_os_errors("read", name), open(name, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is no archive of arrays")
            file.seek(0)
            archive = np.load(file, allow_pickle=False)
            keys = Header(name, tuple(archive.files))
            spellings = (LABELS, PREDICTIONS, SCORE_WORDS, ("classes", "class_names", "names"))
            labels, predictions, scores, names = (
                None if (index := keys.find(*words)) is None else archive[keys.columns[index]]
                for words in spellings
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


def _read_samples(
    table: TextTable, classes: Sequence[Id] | None, stated: ColumnNames
) -> tuple[Outputs, set[int]]:
    """Read a table with one label per row. Also return the columns that were used."""
    usual, prediction = usual_columns(table)
    label = table.require(stated.label) if stated.label else label_column(table, usual)
    notes: list[str] = []
    score: int | None = None
    if stated.has_outputs:
        prediction = table.require(stated.prediction) if stated.prediction else None
    else:
        prediction, score = _output_columns(table, label, prediction, classes, notes)
    # Fractional predictions are scores, unless the labels are fractional too, as grades can be.
    fractions = [n is not None and holds_fractions(table, n) for n in (label, prediction)]
    if (
        prediction is not None
        and score is None
        and not stated.scores
        and fractions == [False, True]
    ):
        notes.append(f"The column {short_repr(table.columns[prediction])} was read as scores.")
        prediction, score = None, prediction
    if label in (prediction, score):
        raise InputError(
            f"{table.name}: {short_repr(table.columns[label])} cannot be both the labels and the "
            "model's output. " + _NAME_COLUMNS
        )
    if prediction is not None and not (stated.label or classes or _has_class_columns(table, label)):
        label = label_like_prediction(table, label, prediction)
    if label != usual:
        notes.insert(0, f"The labels are {short_repr(table.columns[label])}.")
    read = {n: _labels_in(table, n) for n in (label, prediction) if n is not None}
    if prediction is not None and not classes:
        ids, values = read[prediction]
        if answers := translated_answers(read[label][0], ids):
            translated = np.array([answers[value] for value in values], object)
            read[prediction] = [answers[value] for value in ids], translated
            notes.append(describe_answers(answers))
    predictions = None if prediction is None else read[prediction][1]
    outputs = Outputs(read[label][1], predictions, classes=classes, notes=notes)
    seen = list(dict.fromkeys(name for ids, _ in read.values() for name in ids))
    sides = [ids for ids, _ in read.values()]
    n_classes = len(classes or set(seen).difference(joined_spellings(sides)))
    named = [table.require(name) for name in stated.scores]
    if len(named) > 1:
        used = _add_class_scores(outputs, table, named, seen)
    elif stated.has_outputs:
        used = _add_scores(outputs, table, named, named[0] if named else score, seen, n_classes)
    else:
        used = _add_scores(outputs, table, _other_columns(table, read), score, seen, n_classes)
    if outputs.classes:
        spellings = joined_spellings(sides, outputs.classes)
        for column, (ids, values) in read.items():
            labels = [label for label in ids if label not in spellings]
            _check_known(table, column, labels, values, outputs.classes)
    elif any(map(are_text, sides)) and any(map(are_numbers, sides)):
        true, predicted = (
            f"{short_repr(table.columns[at])} has {short_repr(ids)}"
            for at, (ids, _) in read.items()
        )
        raise InputError(
            f"{table.name}: {true} but {predicted}: text and numbers never match. "
            + suggest("Give the names of classes 0, 1, ... with {}, ", "classes")
            + suggest("or name another column of true classes with {}.", "label_column"),
            "unknown-label",
        )
    return outputs, {*read, *used}


def _has_class_columns(table: TextTable, label: int) -> bool:
    """Whether a column is named after one of the labels, so that their names are needed."""
    labels = _labels_in(table, label)[0]
    named, _ = _class_columns(table, _other_columns(table, [label]), labels)
    return not set(labels).isdisjoint(named.values())


def _output_columns(
    table: TextTable,
    label: int,
    prediction: int | None,
    classes: Sequence[Id] | None,
    notes: list[str],
) -> tuple[int | None, int | None]:
    """Find the prediction and the single score. Refuse to choose among several models.

    `prediction` is the column that has a usual name for one, if any.
    """
    score, labels = table.find(*SCORE_WORDS), [*_labels_in(table, label)[0], *(classes or ())]
    others = _other_columns(table, [label, prediction, score])
    models = model_columns(table, others, label, labels)
    if plain := models.pop("", None):
        prediction = plain.prediction if prediction is None else prediction
        score = plain.score if score is None else score
    if (prediction, score) != (None, None) or all(m.prediction is None for m in models.values()):
        return prediction, score
    if len(models) > 1:
        raise InputError(
            f"{table.name} has the output of several models. To score one, pass "
            + choice_of_models(table, models.values()),
            "missing-column",
        )
    (model,) = models.values()
    notes.append("The table was read as with " + model.flags(table) + ".")
    return model.prediction, model.score


def _add_class_scores(
    outputs: Outputs, table: TextTable, columns: list[int], seen: list[Id]
) -> list[int]:
    """Add the columns that the user named, one for each class. Return them."""
    words = [words_of(table.columns[column]) for column in columns]
    shared = set(words[0]).intersection(*words)
    names = [class_of("_".join(word for word in name if word not in shared)) for name in words]
    labels = outputs.classes or seen
    named = _respelled(dict(zip(columns, names, strict=True)), labels)
    # Columns that are not named after the classes are in the classes' order.
    if set(labels) <= set(named.values()):
        by_class = _ordered(table, named, outputs.classes)
        outputs.classes, columns = list(by_class), list(by_class.values())
    outputs.scores = _scores_in(table, columns)
    return columns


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
    if score is not None and _names_a_label(table, score, labels):
        score = None
    candidates = [column for column in unused if column != score]
    named, others = _class_columns(table, candidates, labels)
    guessed = {}
    # Guess only next to several named columns, or if there would be nothing else to evaluate.
    if not stated and (len(named) > 1 or (outputs.predictions is None and score is None)):
        guessed = _likely_classes(table, named, others)
    by_column = named | guessed
    if not stated and _are_other_scores(outputs, table, by_column, score, seen):
        named, by_column = {}, {}
    if len(by_column) > 1:
        by_class = _ordered(table, by_column, stated)
        outputs.classes, used = list(by_class), list(by_class.values())
        outputs.scores = _scores_in(table, used)
        if index_of(outputs.classes, seen).keys() != by_class.keys():
            outputs.notes.append(f"Labels 0, 1, ... were taken as {short_repr(outputs.classes)}.")
            guessed = {} if stated else by_column  # they may be several models' scores
        if guessed and not _add_up_to_one(outputs.scores):
            message = (
                f"No label names the columns of {short_repr(list(guessed.values()))}; they were "
                "read as classes' scores. "
            ) + suggest("To confirm or change that, list the classes with {}. ", "classes")
            message += suggest("If each is a model's, choose one with {}.", "score_column")
            is_guessed = [column in guessed for column in used]
            is_wrong = _cannot_be_classes(outputs.scores, is_guessed, outputs.labels)
            outputs.warnings.append(Finding("score-columns", message, tolerated=not is_wrong))
        return used
    if score is None and not named and set(labels) == {0, 1}:
        named = _scores_behind_predictions(table, candidates, outputs.predictions)
    used = list(named) if score is None else [score]
    if used and outputs.predictions is not None and n_classes > 2:
        outputs.notes.append("With more than two classes, ROC and AP need scores for each class.")
        return []
    if used:
        outputs.scores, outputs.scored_class = _scores_in(table, used), named.get(used[0])
    return used


def _are_other_scores(
    outputs: Outputs, table: TextTable, columns: dict[int, Id], score: int | None, seen: list[Id]
) -> bool:
    """Whether columns that no label names are other models' scores, beside the model's output."""
    if not columns or _numbered(columns) or not set(columns.values()).isdisjoint(seen):
        return False
    if outputs.predictions is None and score is None:
        return False
    scores = np.column_stack([numbers_or_nan(table, column) for column in sorted(columns)])
    if len(columns) < len(seen) or np.isnan(scores).any():
        return True
    if _add_up_to_one(scores):
        return False
    if outputs.predictions is None or (score is not None and len(seen) == 2):
        return len(seen) == 2
    is_numbered = outputs.predictions.dtype.kind == "i"
    return not is_numbered or (scores.argmax(axis=1) == outputs.predictions).mean() < _AGREEMENT


def _scores_behind_predictions(
    table: TextTable, candidates: list[int], predictions: NDArray[Any] | None
) -> dict[int, Id]:
    """Find a column such as prob_cracked, if a threshold on it gives the predictions of 1."""
    marked = _marked_columns(table, candidates, SCORE_WORDS)
    if predictions is None or predictions.all() or not predictions.any():
        return {}

    def gives_predictions(column: int) -> bool:
        values = numbers_or_nan(table, column)
        return bool(values[predictions == 0].max() < values[predictions == 1].min())

    columns = list(filter(gives_predictions, marked))
    return {columns[0]: 1} if len(columns) == 1 else {}


def _read_indicators(table: TextTable, labels: dict[Id, int]) -> tuple[Outputs, set[int]]:
    """Read a table with columns such as label_cat. Also return the columns that were used."""
    classes, used = list(labels), set(labels.values())

    def take(columns: dict[int, Id]) -> list[int]:
        """Put the columns in the order of the classes, and mark them as used."""
        taken = list(_ordered(table, columns, classes).values()) if columns else []
        used.update(taken)
        return taken

    scored = take(_class_columns(table, _other_columns(table, used), classes)[0])
    marked = _marked_columns(table, _other_columns(table, used), PREDICTIONS)
    predicted = take(_respelled(marked, classes))
    if not scored and any(holds_fractions(table, column) for column in predicted):
        scored, predicted = predicted, []
    return Outputs(
        np.column_stack([table.flags(column) for column in labels.values()]),
        np.column_stack([table.flags(column) for column in predicted]) if predicted else None,
        _scores_in(table, scored) if scored else None,
        classes,
    ), used


def _other_columns(table: TextTable, used: Container[int | None]) -> list[int]:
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
            advice = "Fix it, or name the classes of the score columns with {}. "
            advice += "If they are several models' scores, choose one with {}."
            raise unknown_label(where, label, classes, suggest(advice, "classes", "score_column"))


def class_of(word: str) -> Id:
    """The class that a cell or a column's name stands for: 3 for "3.0", 1 for "TRUE"."""
    if number := _WHOLE_NUMBER.fullmatch(word):
        return int(number[1])
    return {"false": 0, "true": 1}.get(word.lower(), unicodedata.normalize("NFC", word))


def _marked_columns(table: TextTable, among: Iterable[int], words: Sequence[str]) -> dict[int, Id]:
    """Find columns named by a class and one of `words`: score_cat, P(cat), cat_score, score3."""
    marker = "|".join(word.replace("_", "[ _]") for word in sorted(words, key=len, reverse=True))
    spellings = [
        rf"(?:{marker}) ?[(\[](.+)[)\]]",
        rf"(?:{marker})(?:[_ .:]+|-|(?=\d+$))(.+)",
        rf"(.+?)[_ .:-]+(?:{marker})",
    ]
    pattern = re.compile("|".join(spellings), re.IGNORECASE)
    matches = {column: pattern.fullmatch(table.columns[column]) for column in among}
    return {
        column: class_of(match[match.lastindex or 0]) for column, match in matches.items() if match
    }


def _respelled(columns: dict[int, Id], labels: Sequence[Id]) -> dict[int, Id]:
    """Spell each column's class as the labels do, if only case or punctuation differs."""
    exact = set(labels)
    by_key = {column_key(label): label for label in labels if isinstance(label, str)}
    by_key.pop("", None)
    return {
        column: name if name in exact else by_key.get(column_key(str(name)), name)
        for column, name in columns.items()
    }


def _names_a_label(table: TextTable, column: int, labels: Sequence[Id]) -> bool:
    """Whether the column is named after one of the labels, as in `cat` or `score_cat`."""
    names = [table.columns[column], *_marked_columns(table, [column], SCORE_WORDS).values()]
    return not set(_respelled(dict(enumerate(names)), labels).values()).isdisjoint(labels)


def _class_columns(
    table: TextTable, candidates: Sequence[int], labels: Sequence[Id]
) -> tuple[dict[int, Id], dict[int, Id]]:
    """Return the columns that are named after a class, and other columns that might be classes."""
    label_set = set(labels)
    bare = _respelled({column: class_of(table.columns[column]) for column in candidates}, labels)
    marked = _respelled(_marked_columns(table, candidates, (*SCORE_WORDS, "class")), labels)
    named = {column: name for column, name in bare.items() if name in label_set}
    n_known = len(label_set & set(marked.values()))
    if marked and (n_known >= max(len(named), 1) or (not named and len(marked) > 1)):
        # Next to score_0 and score_1, max_score is not the score of a class "max".
        numbered = _numbered(marked)
        return numbered if label_set <= set(numbered.values()) else marked, {}
    if named and all(isinstance(name, int) for name in label_set):
        return _numbered(bare), {}
    return named, {
        column: name
        for column, name in bare.items()
        if column not in named and not _METADATA_COLUMN.fullmatch(table.columns[column].lower())
    }


def _numbered(columns: dict[int, Id]) -> dict[int, Id]:
    return {column: name for column, name in columns.items() if isinstance(name, int)}


def _likely_classes(table: TextTable, named: dict[int, Id], others: dict[int, Id]) -> dict[int, Id]:
    """Select those of `others` whose values look like the scores of a class without samples.

    If the `named` columns are probabilities, these must be too, and must be close to 0 if the
    `named` columns already add up to 1. Columns of whole numbers are rejected unless all are 0.
    """
    if not others:
        return {}
    known = table.matrix(list(named))
    are_probabilities = bool(named) and known.min() >= 0 and known.max() <= 1
    maximum = _ROUNDING if are_probabilities and _add_up_to_one(known) else 1

    def looks_like_scores(column: int) -> bool:
        values = numbers_or_nan(table, column)
        if np.isnan(values).all() or ((values == values.round()).all() and values.any()):
            return False
        return not are_probabilities or not ((values < 0) | (values > maximum)).any()

    return {column: name for column, name in others.items() if looks_like_scores(column)}


def _add_up_to_one(scores: FloatArray) -> bool:
    """Whether every row sums to 1, apart from rounding."""
    return bool((np.abs(scores.clip(-1, 2).sum(axis=1) - 1) <= _ROUNDING).all())


def _cannot_be_classes(
    scores: FloatArray, is_guessed: Sequence[bool], labels: NDArray[Any]
) -> bool:
    """Whether the values contradict the guess that some columns are the scores of classes."""
    if not all(is_guessed):
        # A measurement on another scale, such as an age, beats the real scores on most rows.
        wins = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
        return bool(wins[np.array(is_guessed)].max() > len(scores) / 2)
    is_first = labels == 0
    if is_first.all() or not is_first.any() or not np.isfinite(scores).all():
        return False
    if set(labels.tolist()) == {0, 1}:
        # The score of one class falls as the other's rises. Models and features are not so tied.
        covariance = np.cov(scores[:, :2].T)
        return bool(covariance[0, 1] >= _OPPOSED * np.sqrt(covariance[0, 0] * covariance[1, 1]))
    # Several models' scores of the positive class all rise with the label. Class 0's would fall.
    rise = scores[~is_first].mean(axis=0) - scores[is_first].mean(axis=0)
    return bool((rise > scores.std(axis=0) / 2).all())


def _ordered(
    table: TextTable, columns: dict[int, Id], classes: Sequence[Id] | None
) -> dict[Id, int]:
    """Map each class to its column, in the order of `classes`, else of number, else of the file.

    Numbered columns take their names from `classes` if it has one new name for each of them.
    """
    by_class: dict[Id, int] = {}
    spellings = joined_spellings([list(columns.values())], classes) if classes else {}
    for column, spelling in sorted(columns.items()):
        name = spellings.get(spelling, spelling)
        if by_class.setdefault(name, column) != column:
            first, second = (short_repr(table.columns[n]) for n in (by_class[name], column))
            raise InputError(
                f"{table.name}: the columns {first} and {second} are both about class "
                f"{short_repr(name)}. Drop one."
            )
    if all(isinstance(name, int) for name in by_class):
        by_class = dict(sorted(by_class.items()))
        if classes and len(classes) == len(by_class) and by_class.keys().isdisjoint(classes):
            return dict(zip(classes, by_class.values(), strict=True))
    if missing := [name for name in classes or () if name not in by_class]:
        raise InputError(
            f"{table.name} has no column for {short_repr(missing)}, only for "
            f"{short_repr(list(by_class))}.",
            "missing-column",
        )
    return {name: by_class[name] for name in classes or by_class}
