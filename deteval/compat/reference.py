"""pycocotools' own classes, whether or not `install()` is in force."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from deteval.errors import InputError

__all__ = ["COCO", "COCOeval", "Params"]


class FallbackRequired(Exception):
    """What pycocotools may treat otherwise than the engine, and is therefore left to it."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise FallbackRequired(otherwise)


@contextmanager
def fall_back_on_error(step: str) -> Iterator[None]:
    """Leave the block at anything unusual, so that pycocotools decides or words the error."""
    try:
        yield
    except (FallbackRequired, InputError) as reason:
        _log(step, reason)
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        _log(step, repr(error))


def _log(step: str, reason: object) -> None:
    logging.getLogger("deteval.compat").info("%s takes a slower path: %s", step, reason)


def is_inherited(owner: object, *methods: str) -> bool:
    """Whether no subclass, instance or patch has replaced these methods of pycocotools'."""
    homes = (getattr(getattr(owner, name), "__globals__", {}).get("__name__") for name in methods)
    return all(home in ("pycocotools.coco", "pycocotools.cocoeval") for home in homes)
