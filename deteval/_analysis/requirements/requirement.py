"""What a team requires of a model. The command line imports this module without NumPy."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import Id, as_id

EACH_CLASS = "each"
LIMITS = ("min", "max", "max_drop")
_KEYS = ("metric", "class", "slice", "score", *LIMITS, "by_bound")


@dataclass(frozen=True)
class Requirement:
    """Limits on one number, as a ``[[require]]`` table states them."""

    metric: str
    label: Id | None = None  # a class's name or id, `EACH_CLASS`, or None for all classes together
    slice: str | None = None  # FIELD=VALUE
    score: float | None = None
    min: float | None = None
    max: float | None = None
    max_drop: float | None = None
    by_bound: bool = False
    number: int = 1  # its place among the tables

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, by key."""
        return {key: limit for key in LIMITS if (limit := getattr(self, key)) is not None}


def parse_requirements(tables: Any) -> tuple[Requirement, ...]:
    """Check a list of mappings that have the keys of ``[[require]]``."""
    if not isinstance(tables, Sequence) or not all(isinstance(one, Mapping) for one in tables):
        raise InputError(
            f"require must be a list of tables, each under [[require]]: got {short_repr(tables)}."
        )
    requirements = []
    for number, table in enumerate(tables, 1):
        try:
            requirements.append(replace(_parse(table), number=number))
        except InputError as error:
            raise InputError(f"Requirement {number}: {error}") from None
    return tuple(requirements)


def nearest_of(word: object, known: Collection[str]) -> str:
    """Return a sentence that names the known word nearest to a misspelt one, or lists them."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    if close := get_close_matches(str(word).lower(), by_lower_case, 1):
        return f"The nearest is {short_repr(by_lower_case[close[0]])}."
    listed = ", ".join(map(short_repr, list(known)[:40]))
    return f"There are {listed or 'none'}{' and more' if len(known) > 40 else ''}."


def wrong_type(key: str, expected: str, value: object) -> InputError:
    """Return the error for a value of a settings file that has the wrong type."""
    return InputError(f"{key} must be {expected}: got {short_repr(value)}.")


def _parse(table: Mapping[str, Any]) -> Requirement:
    for key in table:
        if key not in _KEYS:
            raise InputError(
                f"there is no key {short_repr(key)}. {nearest_of(key, _KEYS)} A setting that is "
                "no part of a requirement goes above the first [[require]]."
            )
    metric, label, part = table.get("metric"), table.get("class"), table.get("slice")
    if not isinstance(metric, str):
        raise wrong_type("metric", 'a name such as "mmAP" or "recall"', metric)
    if label is not None and (isinstance(label, bool) or as_id(label) is None):
        raise wrong_type("class", f'one name, one id or "{EACH_CLASS}"', label)
    if part is not None and not (isinstance(part, str) and all(part.strip().partition("="))):
        raise wrong_type("slice", 'a field and its value, such as "light=night"', part)
    if not isinstance(by_bound := table.get("by_bound", False), bool):
        raise wrong_type("by_bound", "true or false", by_bound)
    score, low, high, drop = (_number(table, key) for key in ("score", *LIMITS))
    if low is None and high is None and drop is None:
        raise InputError("it sets no limit. Give it min, max or max_drop.")
    if low is not None and high is not None and low > high:
        raise InputError(f"min is {low:g} and max is {high:g}, which nothing meets. Swap them.")
    if drop is not None and drop < 0:
        raise wrong_type("max_drop", "0 or more, such as 0.01 for one point", drop)
    return Requirement(metric, as_id(label), part, score, low, high, drop, by_bound)


def _number(table: Mapping[str, Any], key: str) -> float | None:
    if (value := table.get(key)) is None:
        return None
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not abs(value) <= sys.float_info.max:  # NaN is not, nor a huge integer
        raise wrong_type(key, "a finite number, without quotes", value)
    return float(value)
