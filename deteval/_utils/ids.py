"""The ids that users give images and classes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real

Id = int | str
NULL_ID = "(null)"  # stands in for an absent image or class while a source is read


def as_id(value: object) -> Id | None:
    """The id that a value stands for (any integer, a whole float, text), or None."""
    if type(value) is int or type(value) is str:
        return value
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()  # type: ignore[attr-defined]
        if type(value) is int:
            return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return None
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[call-overload]
    return None


def parse_ids(words: Sequence[str], *, padded: bool = False) -> list[Id]:
    """Whole numbers if every word is one (7 or 7.0, and 007 if `padded`). Otherwise the words."""
    with suppress(ValueError):  # the usual case, without a step for each word
        if list(map(str, numbers := list[Id](map(int, words)))) == list(words):
            return numbers
    numbers = []
    for word in words:
        whole, _, decimals = word.replace(",", ".").partition(".")
        digits = whole.removeprefix("-")
        plain = digits.isascii() and digits.isdigit() and len(digits) < 19
        if not plain or decimals.removesuffix("e+00").strip("0"):
            return list(words)
        if len(digits) > 1 and digits[0] == "0" and not padded:
            return list(words)
        numbers.append(int(whole))
    return numbers
