"""Imports the optional dependencies."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from deteval._utils.errors import InputError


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
