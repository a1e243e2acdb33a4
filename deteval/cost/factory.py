"""Build a torch module from a name such as ``package.module:factory``."""

from __future__ import annotations

import importlib
import os
import re
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from deteval.cost.inputs import reason
from deteval.errors import InputError, import_extra

_FACTORY = re.compile(r"(?P<home>.+\.py|[\w.]+):(?P<name>[\w.]+)")


def names_factory(text: str) -> bool:
    return bool(_FACTORY.fullmatch(text)) and not os.path.exists(text)


def build(text: str) -> Any:
    """Import and call the factory. Its folder, or the current one, joins ``sys.path``."""
    torch = import_extra("torch", "torch")
    home, _, name = text.rpartition(":")
    folder = Path()
    if home.endswith(".py"):
        folder, home = Path(home).parent, Path(home).stem
    sys.path.insert(0, str(folder.resolve()))
    try:
        model = attrgetter(name)(importlib.import_module(home))
        if not isinstance(model, torch.nn.Module):
            model = model()
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"Cannot build {text}: {type(error).__name__}: {reason(error)}. Name a function or "
            "class that takes no arguments, in a module that imports from the current folder."
        ) from error
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"{text} gave a {type(model).__name__}. It must return a torch.nn.Module.")
    return model
