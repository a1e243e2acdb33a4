"""How deteval refuses input. Its imports are light, since files are read ahead with it."""

from __future__ import annotations

import importlib
import reprlib
from types import ModuleType


class InputError(ValueError):
    """Input that cannot be scored. The message gives the place, the value and what to do."""

    def __init__(self, message: str, code: str = "invalid-input") -> None:
        super().__init__(message)
        self.code = code


class InputWarning(UserWarning):
    """The category under which findings go through :mod:`warnings`."""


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
