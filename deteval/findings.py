"""Warnings about input that was scored all the same."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from deteval.errors import Hint, InputError, InputWarning, Message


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
