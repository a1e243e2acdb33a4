"""Runs the callable that a user's factory returns."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deteval._models.runner import Runner, RunOptions
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.text import pluralize

if TYPE_CHECKING:
    from PIL.Image import Image


def load(target: str, options: RunOptions) -> Runner:
    """Call the factory, with those options that the user has given as its keywords."""
    factory = import_factory(target)
    keywords = {name: value for name, value in asdict(options).items() if value is not None}
    for name, value in keywords.items():
        try:
            inspect.signature(factory).bind_partial(**{name: value})
        except TypeError:
            problem = f"{target} has no parameter {name}. "
            raise InputError(problem + suggest("Add it, or leave out {}.", name)) from None
    return _Callable(factory(**keywords), target, options.device)


def import_factory(target: str) -> Any:
    """Import ``file.py:name`` or ``package.module:name``, as if Python were started beside it."""
    source, _, name = target.rpartition(":")
    path = Path(source).expanduser().resolve()
    is_file = source.endswith(".py")
    if (folder := str(path.parent if is_file else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    if not is_file:
        return attrgetter(name)(import_module(source))
    # Two models may both be in a model.py, so the module is not looked up by that name.
    spec: Any = spec_from_file_location(f"_deteval_factory_{path.stem}", path)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return attrgetter(name)(module)


class _Callable(Runner):
    iou_type = None

    def __init__(self, model: Any, target: str, device: str | None) -> None:
        if not callable(model):
            raise InputError(
                f"{target} gave {short_repr(model)}. It must return a callable that takes a list "
                "of Pillow images.",
                "model-failed",
            )
        self._model, self._target, self.device = model, target, device
        names = getattr(model, "class_names", {})
        self.class_names = names if isinstance(names, Mapping) else dict(enumerate(names))

    def __call__(self, pictures: Sequence[Image]) -> list[Any]:
        """Leave it to the user's code how pictures of several sizes are batched."""
        return self.run(list(pictures))

    def run(self, pictures: list[Image]) -> list[Any]:
        torch = sys.modules.get("torch")
        with torch.no_grad() if torch else nullcontext():
            outputs = self._model(pictures)
            is_listed = hasattr(outputs, "__iter__") and not isinstance(outputs, Mapping)
            outputs = list(outputs) if is_listed else outputs
        if not is_listed or len(outputs) != len(pictures):
            raise InputError(
                f"{self._target} gave {short_repr(outputs)} for "
                f"{pluralize(len(pictures), 'picture')}. It must give a list with one entry each.",
                "model-failed",
            )
        return outputs
