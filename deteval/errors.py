"""How deteval refuses input, and how it warns about input that it accepts."""

from __future__ import annotations

import importlib
import reprlib
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be scored. The message gives the place, the value and what to do."""

    def __init__(self, message: str, code: str = "invalid-input") -> None:
        super().__init__(message)
        self.code = code


class InputWarning(UserWarning):
    """The category under which findings go through :mod:`warnings`."""


@dataclass(frozen=True)
class Finding:
    """Something suspicious in input that was scored all the same."""

    code: str
    message: str
    count: int = 0  # rows affected

    def to_dict(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "count": self.count}


def announce(findings: Iterable[Finding], *, strict: bool = False) -> None:
    """Warn the caller of a public function about each finding; if strict, refuse the first."""
    for finding in findings:
        if strict:
            raise InputError(f"{finding.message} (A warning, refused as strict.)", finding.code)
        warnings.warn(f"[{finding.code}] {finding.message}", InputWarning, stacklevel=3)


def shown(value: object) -> str:
    """A user's value as it goes into a message: quoted, escaped and short."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    short.maxlist = short.maxtuple = 8
    return short.repr(value)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """``1 image``, ``2,000 images``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs the {extra} extra: run pip install ".[{extra}]" in the deteval folder '
            f"({error}).",
            "missing-extra",
        ) from error
