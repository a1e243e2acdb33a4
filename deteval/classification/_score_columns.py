"""Detect which columns of a table hold scores, and for which classes.

Columns are identified by their index. A ``dict[int, Id]`` maps columns to their classes.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id
from deteval._io.tables.csv import TextTable
from deteval._io.tables.header import column_key
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr
from deteval.classification._inputs import joined_spellings

SCORE_WORDS = (
    "score", "scores", "y_score", "probability", "probabilities", "prob", "probs", "proba",
    "y_prob", "y_proba", "pred_prob", "pred_proba", "logit", "logits", "confidence", "conf", "p",
)  # fmt: skip
_METADATA_COLUMN = re.compile(
    r"(.*[\W_])?(id|idx|index|row|sample|file|filename|name|path|image|fold|split|weight|loss)"
)
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0*)?", re.ASCII)
_ROUNDING = 0.02  # how far from 1 the sum of rounded probabilities may be


def class_of(word: str) -> Id:
    """The class that a cell or a column's name stands for: 3 for "3.0", 1 for "TRUE"."""
    if number := _WHOLE_NUMBER.fullmatch(word):
        return int(number[1])
    return {"false": 0, "true": 1}.get(word.lower(), unicodedata.normalize("NFC", word))


def marked_columns(table: TextTable, among: Iterable[int], words: Sequence[str]) -> dict[int, Id]:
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
        column: class_of(found[found.lastindex or 0]) for column, found in matches.items() if found
    }


def respelled(columns: dict[int, Id], labels: Sequence[Id]) -> dict[int, Id]:
    """Spell each column's class as the labels do, if only case or punctuation differs."""
    exact = set(labels)
    by_key = {column_key(label): label for label in labels if isinstance(label, str)}
    by_key.pop("", None)
    return {
        column: name if name in exact else by_key.get(column_key(str(name)), name)
        for column, name in columns.items()
    }


def names_a_label(table: TextTable, column: int, labels: Sequence[Id]) -> bool:
    """Whether the column is named after one of the labels, as in `cat` or `score_cat`."""
    names = [table.columns[column], *marked_columns(table, [column], SCORE_WORDS).values()]
    return not set(respelled(dict(enumerate(names)), labels).values()).isdisjoint(labels)


def class_columns(
    table: TextTable, candidates: Sequence[int], labels: Sequence[Id]
) -> tuple[dict[int, Id], dict[int, Id]]:
    """Return the columns that are named after a class, and other columns that might be classes."""
    wanted = set(labels)
    bare = respelled({column: class_of(table.columns[column]) for column in candidates}, labels)
    marked = respelled(marked_columns(table, candidates, (*SCORE_WORDS, "class")), labels)
    named = {column: name for column, name in bare.items() if name in wanted}
    n_known = len(wanted & set(marked.values()))
    if marked and (n_known >= max(len(named), 1) or (not named and len(marked) > 1)):
        # Next to score_0 and score_1, max_score is not the score of a class "max".
        numbered = _numbered(marked)
        return numbered if wanted <= set(numbered.values()) else marked, {}
    if named and all(isinstance(name, int) for name in wanted):
        return _numbered(bare), {}
    return named, {
        column: name
        for column, name in bare.items()
        if column not in named and not _METADATA_COLUMN.fullmatch(table.columns[column].lower())
    }


def _numbered(columns: dict[int, Id]) -> dict[int, Id]:
    return {column: name for column, name in columns.items() if isinstance(name, int)}


def likely_classes(table: TextTable, named: dict[int, Id], others: dict[int, Id]) -> dict[int, Id]:
    """Select those of `others` whose values look like the scores of a class without samples.

    If the `named` columns are probabilities, these must be too, and must be close to 0 if the
    `named` columns already add up to 1. Columns of whole numbers are rejected unless all are 0.
    """
    if not others:
        return {}
    known = table.matrix(list(named))
    are_probabilities = bool(named) and known.min() >= 0 and known.max() <= 1
    maximum = _ROUNDING if are_probabilities and add_up_to_one(known) else 1

    def looks_like_scores(column: int) -> bool:
        values = numbers_or_nan(table, column)
        if np.isnan(values).all() or ((values == values.round()).all() and values.any()):
            return False
        return not are_probabilities or not ((values < 0) | (values > maximum)).any()

    return {column: name for column, name in others.items() if looks_like_scores(column)}


def numbers_or_nan(table: TextTable, column: int) -> FloatArray:
    """The numbers in a column, or all NaN if it holds text."""
    try:
        return table.numbers(column)
    except InputError:
        return np.full(len(table), np.nan)


def add_up_to_one(scores: FloatArray) -> bool:
    """Whether every row sums to 1, apart from rounding."""
    return bool((np.abs(scores.clip(-1, 2).sum(axis=1) - 1) <= _ROUNDING).all())


def cannot_be_classes(scores: FloatArray, is_guessed: Sequence[bool], labels: NDArray[Any]) -> bool:
    """Whether the values contradict the guess that some columns are the scores of classes."""
    if not all(is_guessed):
        # A measurement on another scale, such as an age, beats the real scores on most rows.
        wins = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
        return bool(wins[np.array(is_guessed)].max() > len(scores) / 2)
    is_first = labels == 0
    if is_first.all() or not is_first.any() or not np.isfinite(scores).all():
        return False
    # Several models' scores of the positive class all rise with the label. Class 0's would fall.
    rise = scores[~is_first].mean(axis=0) - scores[is_first].mean(axis=0)
    return bool((rise > scores.std(axis=0) / 2).all())


def ordered(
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
