"""The ids that users give images and classes."""

from __future__ import annotations

from numbers import Integral, Real

Id = int | str


def as_id(value: object) -> Id | None:
    """The id that a value stands for (any integer, a whole float, text), or None."""
    if type(value) is int or type(value) is str:
        return value
    if getattr(value, "shape", None) in ((), (1,)):
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return None
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[call-overload]
    return None
