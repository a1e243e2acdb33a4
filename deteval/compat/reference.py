"""pycocotools' own classes, whether or not `install()` is in force."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from pycocotools.cocoeval import COCOeval, Params

from deteval.errors import InputError

__all__ = ["COCO", "COCOeval", "Params"]


@contextmanager
def _urllib_put_off() -> Iterator[None]:
    """`pycocotools.coco` loads HTTP, TLS and e-mail for `download` alone: half of our start-up."""
    name = "urllib.request"
    if name in sys.modules or threading.active_count() > 1:  # no one else may meet the stand-in
        yield
        return
    stand_in: Any = SimpleNamespace(urlretrieve=lambda *a: import_module(name).urlretrieve(*a))
    sys.modules[name] = stand_in
    try:
        yield
    finally:
        del sys.modules[name]


with _urllib_put_off():
    from pycocotools.coco import COCO


class Unusual(Exception):
    """What pycocotools may treat otherwise than the engine, and is therefore left to it."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unusual(otherwise)


@contextmanager
def attempt(step: str) -> Iterator[None]:
    """Leave the block at anything unusual, so that pycocotools decides or words the error."""
    try:
        yield
    except (Unusual, InputError) as reason:
        _log(step, reason)
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        _log(step, repr(error))


def _log(step: str, reason: object) -> None:
    logging.getLogger("deteval.compat").info("%s takes a slower path: %s", step, reason)


def is_inherited(owner: object, *methods: str) -> bool:
    """Whether no subclass, instance or patch has replaced these methods of pycocotools'."""
    homes = (getattr(getattr(owner, name), "__globals__", {}).get("__name__") for name in methods)
    return all(home in ("pycocotools.coco", "pycocotools.cocoeval") for home in homes)
