"""Errors and warnings, as data: a code, a message, and the options that it recommends."""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, Self

if TYPE_CHECKING:
    from deteval._utils.codes import Code

Accept = str | Iterable[str] | None  # the codes of refusals that the user turns into warnings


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
    """Write out a message. Adjacent options form one run, which can be pasted as it stands."""
    separator = ", " if name_option is Hint.as_keyword else " "
    runs = groupby(parts, lambda part: isinstance(part, Hint))
    return "".join(
        separator.join(map(name_option, run)) if are_hints else "".join(run)  # type: ignore[arg-type]
        for are_hints, run in runs
    )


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


def pass_together(*hints: Hint) -> Message:
    """Advise options that are all needed, as one run.

    >>> pass_together(Hint("dt_input_size", 416), Hint("dt_resize", "pad"))
    'pass dt_input_size=416, dt_resize="pad"'
    """
    return Message("pass ", *hints)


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
    tolerated : bool
        Whether it stays a warning even if its code is a refusal: the evidence is weak, the score
        is still right, or the user has accepted it.
    """

    code: str
    message: str
    count: int = 0
    tolerated: bool = False

    @property
    def refuses(self) -> bool:
        """Whether the score is known to be wrong, so that it is not given."""
        return not self.tolerated and traits_of(self.code).effect.name == "REFUSAL"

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


def traits_of(code: str) -> Code:
    """Look up a code. The table is imported only by runs that have something to report."""
    from deteval._utils.codes import CODES, WARNING, Code

    return CODES.get(code) or Code(WARNING, "")  # a stored result may hold a retired code


def check_accept(accept: Accept) -> frozenset[str]:
    """Return the codes that the user accepts, or raise if one cannot be accepted."""
    if not (names := frozenset([accept] if isinstance(accept, str) else accept or ())):
        return names
    from difflib import get_close_matches

    from deteval._utils.codes import CODES, REFUSAL, WARNING

    acceptable = [name for name, code in CODES.items() if code.effect in (REFUSAL, WARNING)]
    for name in sorted(names.difference(acceptable), key=str):
        if name in CODES:
            reason = "such input cannot be scored. Follow the advice in its error message."
        elif nearest := get_close_matches(str(name), acceptable, 1):
            reason = f"there is no such code. The nearest is {nearest[0]}."
        else:
            reason = "there is no such code. Give the one that the refusal ends with."
        raise InputError(f"Cannot accept {short_repr(name)}: {reason}")
    return names


def enforce(findings: Iterable[Finding], accept: Accept = None) -> tuple[Finding, ...]:
    """Raise the first refusal that is not accepted. Return the findings, all as warnings."""
    accepted, findings = check_accept(accept), tuple(findings)
    for finding in findings:
        if finding.refuses and finding.code not in accepted:
            advice = suggest(" To go on regardless, pass {}", accept=[finding.code])
            raise InputError(finding.message + advice, finding.code)
    return tuple(replace(one, tolerated=True) if one.refuses else one for one in findings)


def emit_warnings(
    findings: Iterable[Finding], *, strict: bool = False, accept: Accept = None
) -> tuple[Finding, ...]:
    """Raise the first refusal, or else warn the caller of a public function about each finding.

    With `strict`, a warning is raised too, unless it is accepted. Returns what `enforce` does.
    """
    accepted = check_accept(accept)
    findings = enforce(findings, accepted)
    if strict and (refused := [one for one in findings if one.code not in accepted]):
        parts = (f"[{one.code}] " + one.message + " " for one in refused)
        noun = "A warning" if len(refused) == 1 else f"{len(refused):,} warnings"
        raise InputError(Message(*parts, f"({noun}, refused as strict.)"), refused[0].code)
    for finding in findings:
        warnings.warn(f"[{finding.code}] {finding.message}", InputWarning, stacklevel=3)
    return findings


class Log(NamedTuple):
    """Collects what a step has to say: notes on what it did, and warnings."""

    notes: list[str]
    findings: list[Finding]

    def warn(self, code: str, message: str, count: int = 0, *, tolerated: bool = False) -> None:
        self.findings.append(Finding(code, message, count, tolerated))


def short_repr(value: object) -> str:
    """A user's value as it goes into a message: quoted, escaped and short."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    short.maxlist = short.maxtuple = 8
    return short.repr(value)
