"""Which columns of a table hold scores, and for which classes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval.data.ids import Id
from deteval.errors import InputError, short_repr
from deteval.tabular.csv import TextTable
from deteval.tabular.header import column_key

SCORE_WORDS = (
    "score", "scores", "y_score", "probability", "probabilities", "prob", "probs", "proba",
    "y_prob", "y_proba", "pred_prob", "pred_proba", "logit", "logits", "confidence", "conf", "p",
)  # fmt: skip
_ABOUT_THE_SAMPLE = re.compile(
    r"(.*[\W_])?(id|idx|index|row|sample|file|filename|name|path|image|fold|split|weight|loss)"
)
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})([.,]0*)?", re.ASCII)
_ROUNDING = 0.02  # how far written probabilities may add up from 1


def class_of(word: str) -> Id:
    """The class that a cell or a column's name stands for: 3 for "3.0", 1 for "TRUE"."""
    if number := _WHOLE_NUMBER.fullmatch(word):
        return int(number[1])
    return {"false": 0, "true": 1}.get(word.lower(), unicodedata.normalize("NFC", word))


def marked_columns(table: TextTable, free: Iterable[int], words: Sequence[str]) -> dict[int, Id]:
    """Columns named by a class and one of the words: score_cat, P(cat), cat_score, score3."""
    word = "|".join(each.replace("_", "[ _]") for each in sorted(words, key=len, reverse=True))
    spellings = [
        rf"(?:{word}) ?[(\[](.+)[)\]]",
        rf"(?:{word})(?:[_ .:]+|-|(?=\d+$))(.+)",
        rf"(.+?)[_ .:-]+(?:{word})",
    ]
    pattern = re.compile("|".join(spellings), re.IGNORECASE)
    matches = {column: pattern.fullmatch(table.columns[column]) for column in free}
    return {
        column: class_of(found[found.lastindex or 0]) for column, found in matches.items() if found
    }


def respelled(columns: dict[int, Id], labels: Sequence[Id]) -> dict[int, Id]:
    """Columns' classes as the labels spell them, where only case or punctuation differs."""
    exact = set(labels)
    by_key = {column_key(each): each for each in labels if isinstance(each, str)}
    by_key.pop("", None)
    return {
        column: name if name in exact else by_key.get(column_key(str(name)), name)
        for column, name in columns.items()
    }


def names_a_label(table: TextTable, column: int, labels: Sequence[Id]) -> bool:
    names = [table.columns[column], *marked_columns(table, [column], SCORE_WORDS).values()]
    return not set(respelled(dict(enumerate(names)), labels).values()).isdisjoint(labels)


def class_columns(
    table: TextTable, free: Sequence[int], labels: Sequence[Id]
) -> tuple[dict[int, Id], dict[int, Id]]:
    """The columns that are named as some class's score, and those that may be one as well."""
    wanted = set(labels)
    bare = respelled({column: class_of(table.columns[column]) for column in free}, labels)
    marked = respelled(marked_columns(table, free, (*SCORE_WORDS, "class")), labels)
    named = {column: name for column, name in bare.items() if name in wanted}
    fits = len(wanted & set(marked.values()))
    if marked and (fits >= max(len(named), 1) or (not named and len(marked) > 1)):
        # Beside score_0 and score_1, max_score is no class.
        numbered = _numbered(marked)
        return numbered if wanted <= set(numbered.values()) else marked, {}
    if named and all(isinstance(name, int) for name in wanted):
        return _numbered(bare), {}
    return named, {
        column: name
        for column, name in bare.items()
        if column not in named and not _ABOUT_THE_SAMPLE.fullmatch(table.columns[column].lower())
    }


def _numbered(columns: dict[int, Id]) -> dict[int, Id]:
    return {column: name for column, name in columns.items() if isinstance(name, int)}


def likely_classes(table: TextTable, named: dict[int, Id], others: dict[int, Id]) -> dict[int, Id]:
    """Of the other columns, those whose values look like the scores of an absent class."""
    if not others:
        return {}
    known = table.matrix(list(named))
    shares = bool(named) and known.min() >= 0 and known.max() <= 1
    most = _ROUNDING if shares and add_up_to_one(known) else 1

    def fits(column: int) -> bool:
        try:
            values = table.numbers(column)
        except InputError:
            return False
        if np.isnan(values).all() or ((values == values.round()).all() and values.any()):
            return False
        return not shares or not ((values < 0) | (values > most)).any()

    return {column: name for column, name in others.items() if fits(column)}


def add_up_to_one(scores: FloatArray) -> bool:
    return bool((np.abs(scores.clip(-1, 2).sum(axis=1) - 1) <= _ROUNDING).all())


def ordered(
    table: TextTable, columns: dict[int, Id], classes: Sequence[Id] | None
) -> dict[Id, int]:
    """Each class's column: in the order of `classes`, else of their numbers, else of the file."""
    by_class: dict[Id, int] = {}
    for column, name in sorted(columns.items()):
        if by_class.setdefault(name, column) != column:
            raise InputError(
                f"{table.name}: the columns {short_repr(table.columns[by_class[name]])} and "
                f"{short_repr(table.columns[column])} are both about class {short_repr(name)}. Drop one."
            )
    if all(isinstance(name, int) for name in by_class):
        by_class = dict(sorted(by_class.items()))
        if classes and len(classes) == len(by_class) and by_class.keys().isdisjoint(classes):
            return dict(zip(classes, by_class.values(), strict=True))
    if missing := [each for each in classes or () if each not in by_class]:
        raise InputError(
            f"{table.name} has no column for {short_repr(missing)}, only for {short_repr(list(by_class))}.",
            "missing-column",
        )
    return {each: by_class[each] for each in classes or by_class}
