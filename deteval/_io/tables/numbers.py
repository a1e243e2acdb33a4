"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING, NO_VALUE

_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{point}\d*)?%?")
    for mark, point in (",.", ".,")
}
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([ '\u00a0\u202f\u2019]\d{3})+([.,]\d*)?")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)? ?%?")


def parse_numbers(
    words: Sequence[str], place: Callable[[int], str], sample: Callable[[], Sequence[str]]
) -> FloatArray:
    """Parse the words of a column as numbers.

    The column's other words, or else `sample`, decide whether 1,234 has a decimal comma.
    """
    point = "."
    if (with_comma := next((i for i, word in enumerate(words) if "," in word), None)) is not None:
        point = _decimal_mark(words) or _decimal_mark(sample())
        if not point and _GROUPED[","].fullmatch(words[with_comma]):
            raise InputError(
                f"{place(with_comma)} is {short_repr(words[with_comma])}, whose comma may mark "
                "decimals or thousands. Write numbers with a decimal point and no other mark.",
                "ambiguous-number",
            )
    values = np.empty(len(words))
    for index, word in enumerate(words):
        value = parse_number(word, point or ".")
        if value is None:
            mixed = " in a file with another decimal mark" if _DECIMAL.fullmatch(word) else ""
            raise InputError(
                f"{place(index)} is {short_repr(word)}, which is not a number{mixed}.",
                "not-a-number",
            )
        values[index] = value
    return values


def parse_number(word: str, point: str = ".") -> float | None:
    """Parse a number with the decimal mark `point`; `MISSING` for no value, None for other text."""
    mark = "," if point == "." else "."
    if mark in word:
        if not _GROUPED[mark].fullmatch(word):
            return None
        word = word.replace(mark, "")
    word = word.replace(",", ".").replace("\u2212", "-")
    try:
        return None if "_" in word else float(word)
    except ValueError:
        if word.lower() in NO_VALUE:
            return MISSING
    if _SPACED.fullmatch(word):
        return float(re.sub(r"[^-\d.]", "", word))
    try:
        return float(word[:-1].rstrip() + "e-2") if word.endswith("%") else None
    except ValueError:
        return None


def parse_values(words: Sequence[Any]) -> list[Any]:
    """Convert the words to integers or floats if all are such. An empty word becomes None."""
    if not set(map(type, words)) <= {str, type(None)}:
        return list(words)
    for kind in (int, float):
        with suppress(ValueError):
            return [kind(word) if word else None for word in words]
    return [word or None for word in words]


def shortest(number: float) -> str:
    """Return the shortest text that parses back to the number."""
    return repr(float(number)).removesuffix(".0")


def _decimal_mark(words: Sequence[str]) -> str:
    """Return the decimal mark of the first word that leaves no doubt, or an empty string."""
    for word in words:
        for mark, point in (",.", ".,"):
            if _GROUPED[mark].fullmatch(word):
                if point in word or word.count(mark) > 1:
                    return point
                break
        else:
            if decimal := _DECIMAL.fullmatch(word):
                return decimal[1]
    return ""
