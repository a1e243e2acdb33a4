"""Checks of the numeric arguments of public functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._utils.arrays import as_floats
from deteval.errors import InputError, short_repr


def check_numbers(values: Any, name: str) -> tuple[float, ...]:
    """One number or several, without repeats."""
    numbers = as_floats(() if values is None else values, name).ravel()
    if np.isnan(numbers).any():
        raise InputError(f"{name} must be numbers: got {short_repr(values)}.")
    return tuple(dict.fromkeys(numbers.tolist()))


def check_number(value: Any, name: str) -> float:
    if len(numbers := check_numbers(value, name)) != 1:
        raise InputError(f"{name} must be one number: got {short_repr(value)}.")
    return numbers[0]


def check_counts(values: Any, name: str) -> tuple[int, ...]:
    numbers = check_numbers(values, name)
    if not all(each >= 1 and each.is_integer() for each in numbers):
        raise InputError(f"{name} must be whole and 1 or more: got {short_repr(values)}.")
    return tuple(map(int, numbers))


def check_count(value: Any, name: str = "k") -> int:
    check_number(value, name)
    return check_counts(value, name)[0]


def check_fraction(value: Any, name: str) -> float:
    if not 0 <= (number := check_number(value, name)) <= 1:
        raise InputError(f"{name} must be a fraction from 0 to 1, such as 0.95: got {number:g}.")
    return number
