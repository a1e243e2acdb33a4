"""Build a torch module from a name such as ``package.module:factory``."""

from __future__ import annotations

import importlib
import os
import re
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from deteval._utils.errors import InputError
from deteval._utils.extras import import_extra
from deteval.cost._inputs import error_summary

_FACTORY = re.compile(r"(.+\.py|[\w.]+):[\w.]+")


def is_factory_name(text: str) -> bool:
    """Return whether the text names a factory, and not an existing file."""
    return bool(_FACTORY.fullmatch(text)) and not os.path.exists(text)


def build(text: str) -> Any:
    """Import and call the factory, after adding its folder (or the current one) to ``sys.path``."""
    torch = import_extra("torch", "torch")
    module, _, name = text.rpartition(":")
    folder = Path()
    if module.endswith(".py"):
        folder, module = Path(module).parent, Path(module).stem
    sys.path.insert(0, str(folder.resolve()))
    try:
        model = attrgetter(name)(importlib.import_module(module))
        if not isinstance(model, torch.nn.Module):
            model = model()
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"Cannot build {text}: {type(error).__name__}: {error_summary(error)}. "
            "Name a function or class that takes no arguments, in a module that imports from the "
            "current folder."
        ) from error
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"{text} gave a {type(model).__name__}. It must return a torch.nn.Module.")
    return model
