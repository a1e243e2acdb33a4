"""Errors and warnings, as data: a code, a message, and the options that it recommends."""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, Self


class Hint(NamedTuple):
    """An option that a message recommends: its Python keyword and, if there is one, its value."""

    option: str
    value: Any = None

    def as_keyword(self) -> str:
        value = "" if self.value is None else repr(self.value).replace("'", '"')
        return f"{self.option}={value}"


# How the front end names an option. The command line sets this to write flags instead.
option_wording: ContextVar[Callable[[Hint], str]] = ContextVar("wording", default=Hint.as_keyword)


class Message(str):
    """Text that recommends options, and keeps them as data.

    ``str(message)`` names the options as the current front end does. Join messages with ``+``,
    because an f-string keeps only the text.
    """

    parts: tuple[str | Hint, ...]

    def __new__(cls, *parts: str | Hint) -> Self:
        flat = tuple(inner for part in parts for inner in getattr(part, "parts", [part]))
        message = super().__new__(cls, _worded(flat, Hint.as_keyword))
        message.parts = flat
        return message

    def __add__(self, other: str) -> Message:
        return Message(self, other)

    def __radd__(self, other: str) -> Message:
        return Message(other, self)

    def __str__(self) -> str:
        return _worded(self.parts, option_wording.get())

    @property
    def hints(self) -> tuple[Hint, ...]:
        return tuple(part for part in self.parts if isinstance(part, Hint))


def _worded(parts: tuple[str | Hint, ...], name_option: Callable[[Hint], str]) -> str:
    return "".join(name_option(part) if isinstance(part, Hint) else part for part in parts)


def suggest(template: str, *options: str | Hint, **values: Any) -> Message:
    """Fill each ``{}`` of the template with an option: first `options`, then `values`.

    Users' text does not belong in the template. Put it before or after, with ``+``.

    >>> "The size is unknown. " + suggest("Pass {} or {}.", "images", iou_type="bbox")
    'The size is unknown. Pass images= or iou_type="bbox".'
    """
    hints = [Hint(option) if isinstance(option, str) else option for option in options]
    hints += map(Hint._make, values.items())
    first, *rest = template.split("{}")
    return Message(first, *(Message(hint, text) for hint, text in zip(hints, rest, strict=True)))


class InputError(ValueError):
    """Input that cannot be scored.

    Parameters
    ----------
    message : str
        The place, what was found there, and what to do.
    code : str, default "invalid-input"
        A name for the kind of error, which stays the same between versions.

    Attributes
    ----------
    code : str
        As given. The codes are listed in docs/warnings.md.
    hints : tuple
        The options that the message recommends, each with an ``option`` and a ``value``.
    """

    def __init__(self, message: str, code: str = "invalid-input") -> None:
        super().__init__(message)
        self.code = code
        self.message = message if isinstance(message, Message) else Message(str(message))
        self.hints = self.message.hints


class InputWarning(UserWarning):
    """The category of deteval's warnings, for use with the `warnings` module."""


@dataclass(frozen=True)
class Finding:
    """One warning, as a result holds it.

    Attributes
    ----------
    code : str
        A name for the kind of warning, which stays the same between versions.
    message : str
        The place, what was found there, and what to do.
    count : int
        The number of rows affected.
    """

    code: str
    message: str
    count: int = 0

    @property
    def hints(self) -> tuple[Hint, ...]:
        """The options that the message recommends, each with an ``option`` and a ``value``."""
        return Message(self.message).hints

    def to_dict(self) -> dict[str, object]:
        hints = [hint._asdict() for hint in self.hints]
        return {
            "code": self.code,
            "message": str(self.message),
            "count": self.count,
            "hints": hints,
        }


def emit_warnings(findings: Iterable[Finding], *, strict: bool = False) -> None:
    """Warn the caller of a public function about each finding. If strict, raise the first."""
    for finding in findings:
        if strict:
            raise InputError(finding.message + " (A warning, refused as strict.)", finding.code)
        warnings.warn(f"[{finding.code}] {finding.message}", InputWarning, stacklevel=3)


class Log(NamedTuple):
    """Collects what a step has to say: notes on what it did, and warnings."""

    notes: list[str]
    findings: list[Finding]

    def warn(self, code: str, message: str, count: int = 0) -> None:
        self.findings.append(Finding(code, message, count))


def short_repr(value: object) -> str:
    """A user's value as it goes into a message: quoted, escaped and short."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    short.maxlist = short.maxtuple = 8
    return short.repr(value)


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun: ``1 image``, ``2,000 images``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs the {extra} extra: run pip install ".[{extra}]" in the deteval folder '
            f"({error}).",
            "missing-extra",
        ) from error
