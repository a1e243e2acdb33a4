"""Runs the callable that a user's factory returns."""

from __future__ import annotations

import inspect
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, nullcontext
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


@contextmanager
def forgetting_imports() -> Iterator[None]:
    """Afterwards, forget the folders that a factory added to the path, and the modules in them.

    Two models often each have a `config` or a `utils`, and the second would get the first one's.
    """
    old_path, old_modules = Counter(sys.path), set(sys.modules)
    try:
        with chdir(os.curdir):
            yield
    finally:
        added = Counter(sys.path) - old_path
        # Installed packages may extend the path too, and cannot all be imported twice.
        entries = [one for one in added.elements() if "site-packages" not in Path(one).parts]
        folders = set(map(os.path.realpath, entries))
        new = [name for name in list(sys.modules) if name.partition(".")[0] not in old_modules]
        local = {name for name in new if "." not in name and not folders.isdisjoint(_homes(name))}
        for name in new:
            if name.partition(".")[0] in local:
                del sys.modules[name]
        for entry in entries:
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)


def _homes(name: str) -> list[str]:
    """Return the folders in which a module or package that is imported was found."""
    spec = getattr(sys.modules[name], "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    return [os.path.realpath(os.path.dirname(place)) for place in places or () if place]


def load(target: str, options: RunOptions) -> Runner:
    """Call the factory, with those options that the user has given as its keywords."""
    with chdir(os.curdir):  # the user's relative paths stay valid if the factory changes folder
        return _build(target, options)


def _build(target: str, options: RunOptions) -> Runner:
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
    sys.path.insert(0, str(path.parent if is_file else Path.cwd()))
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
        self._folder = os.getcwd()  # where the factory left off, and the model expects to run
        names = getattr(model, "class_names", None)
        if not isinstance(names, Mapping):
            names = dict(enumerate(() if names is None else names))
        # The keys of a JSON file are text.
        self.class_names = {
            int(key) if str(key).isdecimal() else key: name for key, name in names.items()
        }

    def __call__(self, pictures: Sequence[Image]) -> list[Any]:
        """Leave it to the user's code how pictures of several sizes are batched."""
        return self.run(list(pictures))

    def run(self, pictures: list[Image]) -> list[Any]:
        torch = sys.modules.get("torch")
        with chdir(self._folder), torch.no_grad() if torch else nullcontext():
            outputs = self._model(pictures)
            is_listed = hasattr(outputs, "__iter__") and not isinstance(outputs, Mapping)
            outputs = list(outputs) if is_listed else outputs
            self._folder = os.getcwd()
        if not is_listed or len(outputs) != len(pictures):
            raise InputError(
                f"{self._target} gave {short_repr(outputs)} for "
                f"{pluralize(len(pictures), 'picture')}. It must give a list with one entry each.",
                "model-failed",
            )
        return outputs
