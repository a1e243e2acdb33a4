"""Checks of the arguments of public functions. `name` is the argument's name in the error."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from deteval._utils.arrays import as_floats
from deteval._utils.errors import InputError, short_repr, suggest


def check_numbers(values: Any, name: str) -> tuple[float, ...]:
    """Accept None, one number or several, and return them as floats without duplicates."""
    numbers = as_floats(() if values is None else values, name).ravel()
    if np.isnan(numbers).any():
        raise InputError(f"{name} must be numbers: got {short_repr(values)}.")
    return tuple(dict.fromkeys(numbers.tolist()))


def check_number(value: Any, name: str) -> float:
    """Accept exactly one number that is not NaN."""
    if len(numbers := check_numbers(value, name)) != 1:
        raise InputError(f"{name} must be one number: got {short_repr(value)}.")
    return numbers[0]


def check_counts(values: Any, name: str) -> tuple[int, ...]:
    """Like `check_numbers`, for integers of 1 or more."""
    numbers = check_numbers(values, name)
    if not all(number >= 1 and number.is_integer() for number in numbers):
        raise InputError(f"{name} must be whole and 1 or more: got {short_repr(values)}.")
    return tuple(map(int, numbers))


def check_count(value: Any, name: str = "k") -> int:
    """Accept exactly one integer of 1 or more."""
    check_number(value, name)
    return check_counts(value, name)[0]


def require_count(name: str, value: object, minimum: int = 1, *, optional: bool = False) -> None:
    """Accept only an integer of at least `minimum` or, if it is `optional`, None."""
    if not (optional if value is None else isinstance(value, Integral) and int(value) >= minimum):
        problem = f" must be a whole number of {minimum} or more, not {short_repr(value)}."
        raise InputError(suggest("{}", name) + problem)


def check_fraction(value: Any, name: str) -> float:
    """Accept exactly one number in [0, 1]."""
    if not 0 <= (number := check_number(value, name)) <= 1:
        raise InputError(f"{name} must be a fraction from 0 to 1, such as 0.95: got {number:g}.")
    return number


def check_choice(value: Any, name: str, choices: Sequence[str | None]) -> None:
    """Accept only one of `choices`."""
    if value not in choices:
        raise InputError(f"Unknown {name} {short_repr(value)}: use {', '.join(map(str, choices))}.")
