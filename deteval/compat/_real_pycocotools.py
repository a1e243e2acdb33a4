"""Reaches pycocotools itself where another evaluator has taken its name in ``sys.modules``."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_real: dict[str, ModuleType] = {}  # kept, so that each module is loaded only once


def _names() -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] == "pycocotools"]


def _take_out() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in _names()}


@contextmanager
def real_pycocotools() -> Iterator[None]:
    """Within the block, imports are not redirected by a call of ``init_as_pycocotools()``."""
    if getattr(sys.modules.get("pycocotools"), "__name__", "pycocotools") == "pycocotools":
        yield
        _real.update({name: sys.modules[name] for name in _names()} | _real)
        return
    stand_ins = _take_out()
    sys.modules.update(_real)
    try:
        yield
    finally:
        _real.update(_take_out())
        sys.modules.update(stand_ins)
