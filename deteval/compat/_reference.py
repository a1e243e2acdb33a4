"""The original classes of pycocotools, even after `install()`, and how to fall back to them."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from deteval._utils.errors import InputError
from deteval.compat._real_pycocotools import real_pycocotools

with real_pycocotools():
    from pycocotools import _mask, coco, cocoeval, mask
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval, Params

__all__ = ["COCO", "COCOeval", "Params", "_mask", "coco", "cocoeval", "mask"]

INPUT_ERRORS = (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)
_SHIPPED_MODULES = (
    "pycocotools.coco",
    "pycocotools.cocoeval",
    "deteval.compat.coco",
    "deteval.compat.cocoeval",
)


class FallbackRequired(Exception):
    """The engine might not reproduce pycocotools on this input, so a slower path must run."""


def require(condition: object, reason: str) -> None:
    """Fall back, for the given reason, unless the condition holds."""
    if not condition:
        raise FallbackRequired(reason)


@contextmanager
def fall_back_on_error(step: str) -> Iterator[None]:
    """Leave the block on any unusual input, and log why.

    The caller then takes a slower path, so that pycocotools gives the result or raises its error.
    """
    try:
        yield
    except (FallbackRequired, *INPUT_ERRORS) as error:
        reason = error if isinstance(error, FallbackRequired | InputError) else repr(error)
        logging.getLogger("deteval.compat").info("%s takes a slower path: %s", step, reason)


def is_inherited(owner: object, *methods: str) -> bool:
    """Return whether these methods are as shipped, not overridden or patched."""
    modules = (getattr(getattr(owner, name), "__globals__", {}).get("__name__") for name in methods)
    return all(module in _SHIPPED_MODULES for module in modules)
