"""What counts as yes and no in a flag such as `iscrowd`, `difficult` or `ignore`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from deteval._utils.arrays import BoolArray, as_array
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import NO_VALUE

_WORDS = {
    **dict.fromkeys((*NO_VALUE, "false", "no", "f", "n", "unspecified"), False),
    **dict.fromkeys(("true", "yes", "t", "y"), True),
}


def parse_flag(value: Any, location: Callable[[], str] = lambda: "A flag") -> bool:
    """Any number but 0 is yes, as in pycocotools and the VOC devkit. No value, or NaN, is no.

    >>> [parse_flag(value) for value in (1, 2, -1, "Yes", 0, "0,0", None, float("nan"))]
    [True, True, True, True, False, False, False, False]
    """
    if isinstance(value, str):
        if (word := value.strip().lower()) in _WORDS:
            return _WORDS[word]
        value = word.replace(",", ".")
    try:
        return value is not None and abs(float(value)) > 0
    except (TypeError, ValueError, OverflowError):
        message = f"{location()} is {short_repr(value)}: write 1 or 0."
        raise InputError(message, "not-a-flag") from None


def as_flags(values: Any, name: str) -> BoolArray:
    """Apply `parse_flag` to an array, a list or a tensor. The result is a new array."""
    array = as_array(values, name)
    if array.dtype.kind in "biuf":
        return (array != 0) & (array == array)  # NaN is not equal to itself
    flags = [
        parse_flag(value, partial("{}[{}]".format, name, row))
        for row, value in enumerate(array.flat)
    ]
    return np.array(flags, bool).reshape(array.shape)
