"""Puts the classes in place of pycocotools', for code that imports pycocotools itself."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from typing import Any

import pycocotools.coco
import pycocotools.cocoeval

from deteval.compat.coco import COCO
from deteval.compat.cocoeval import COCOeval

_PLACES = ((pycocotools.coco, COCO), (pycocotools.cocoeval, COCOeval))
_displaced: list[tuple[Any, str, type]] = []


def install() -> AbstractContextManager[Any]:
    """From now on, importing `COCO` or `COCOeval` from pycocotools gives deteval's.

    Calling it again changes nothing. As a context manager it restores the state before the call.
    A module that has already run ``from pycocotools.coco import COCO`` keeps the class it got.
    """
    undo = ExitStack()
    if not _displaced:
        for module, ours in _PLACES:
            _displaced.append((module, ours.__name__, getattr(module, ours.__name__)))
            setattr(module, ours.__name__, ours)
        undo.callback(uninstall)
    return undo


def uninstall() -> None:
    """Undo :func:`install`, if it is in force. Objects made meanwhile go on working."""
    while _displaced:
        setattr(*_displaced.pop())
