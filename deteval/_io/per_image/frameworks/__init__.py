"""The registry of frameworks whose objects stand for one image's predictions or targets.

Each is recognised by its shape, and none is imported. Its module has two functions:
``recognises(given)``, and ``convert(given, key)``, which gives a dict as in docs/training.md.
`key` names the shapes that are scored, so that no others need to be converted.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from deteval._io.per_image.frameworks import (
    arrays,
    detectron2,
    huggingface,
    supervision,
    ultralytics,
)

FRAMEWORKS = (detectron2, huggingface, ultralytics, supervision, arrays)


def is_sample(given: Any) -> bool:
    """Whether something holds the rows of one image."""
    if isinstance(given, Mapping) and ("labels" in given or "boxes" in given):
        return True
    return any(framework.recognises(given) for framework in FRAMEWORKS)


def as_sample(given: Any, key: str) -> Any:
    """A framework's object as a dict. Anything else is returned as it is."""
    if type(given) is dict and "labels" in given and "text_labels" not in given:
        return given
    for framework in FRAMEWORKS:
        if framework.recognises(given):
            return framework.convert(given, key)
    return given
