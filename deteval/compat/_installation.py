"""Replace the classes inside pycocotools, for code that imports pycocotools itself."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from typing import Any

from deteval._utils.errors import Accept, check_accept
from deteval.compat import _reference as reference
from deteval.compat._real_pycocotools import real_pycocotools
from deteval.compat.coco import COCO
from deteval.compat.cocoeval import COCOeval, accepted_codes

_REPLACEMENTS = ((reference.coco, COCO), (reference.cocoeval, COCOeval))
_undo = ExitStack()


def install(*, accept: Accept = None) -> AbstractContextManager[Any]:
    """Make imports of `COCO` and `COCOeval` from pycocotools give deteval's classes.

    Calling it again changes nothing. A module that has already run
    ``from pycocotools.coco import COCO`` keeps the class that it imported.

    Parameters
    ----------
    accept : list of str, optional
        With "duplicate-annotation-id", annotations that share ids get pycocotools' number, however
        many there are. That is the only input that deteval refuses and pycocotools does not.

    Returns
    -------
    context manager
        Restores the state before the call on exit. If it is not used in a ``with`` statement, the
        replacement lasts until `uninstall`.

    Examples
    --------
    >>> with install():
    ...     from pycocotools.cocoeval import COCOeval
    >>> COCOeval.__module__
    'deteval.compat.cocoeval'
    """
    accepted, undo = check_accept(accept), ExitStack()
    if reference.coco.COCO is not COCO:
        _undo.enter_context(real_pycocotools())
        for module, replacement in _REPLACEMENTS:
            name = replacement.__name__
            _undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, replacement)
        undo.callback(uninstall)
    added = accepted - accepted_codes
    accepted_codes.update(added)
    for stack in (undo, _undo):
        stack.callback(accepted_codes.difference_update, added)
    return undo


def uninstall() -> None:
    """Undo `install`, or do nothing if it is not in effect.

    Objects that were created in the meantime keep working.
    """
    _undo.close()
