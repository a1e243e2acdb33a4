"""The names of models, such as ``hf:facebook/detr-resnet-50``, and the runners that they name."""

from __future__ import annotations

import os
import re
from importlib import import_module
from typing import NamedTuple

from deteval._models.runner import Runner, RunOptions, reporting_failures
from deteval._utils.errors import InputError, short_repr
from deteval._utils.model_files import runnable_name

# The module in `runners` for each prefix. It is imported only when a model names it.
RUNNERS = {"hf": "huggingface", "ultralytics": "ultralytics", "torchvision": "torchvision"}
FORMS = "hf:NAME_OR_FOLDER, ultralytics:FILE, torchvision:NAME[:WEIGHTS] or file.py:factory"
_FACTORY = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")


class ModelName(NamedTuple):
    """A model as the user has named it."""

    text: str
    runner: str  # a module in `runners`
    target: str  # what follows the prefix, or all of a factory's name

    @property
    def path(self) -> str | None:
        """The file or folder that the model is loaded from, unless it is known by name alone."""
        parts = (self.target, self.target.partition(":")[2], self.target.rpartition(":")[0])
        return next(filter(os.path.exists, map(os.path.expanduser, parts)), None)

    def load(self, options: RunOptions) -> Runner:
        with reporting_failures(f"Cannot load {self.text}"):
            module = import_module(f"deteval._models.runners.{self.runner}")
            return module.load(self.target, options)


def is_model_name(text: str) -> bool:
    """Tell whether the text names a runner or a factory, and not a file that exists."""
    prefix, colon, _ = text.partition(":")
    has_form = (colon and prefix in RUNNERS) or _FACTORY.fullmatch(text)
    return bool(has_form) and not os.path.exists(text)


def parse_model(text: str) -> ModelName:
    """Parse a model's name. A bare file is refused, since loading a checkpoint can run code."""
    prefix, _, target = text.partition(":")
    if is_model_name(text) and target:
        if prefix in RUNNERS:
            return ModelName(text, RUNNERS[prefix], target)
        return ModelName(text, "factory", text)
    if name := runnable_name(text):
        raise InputError(
            f"{text} is loaded only by a runner that you name, because a model's file can run "
            f"code. If you trust it, give the model as {name}. The forms are {FORMS}."
        )
    raise InputError(f"{short_repr(text)} names no model. The forms are {FORMS}.")
