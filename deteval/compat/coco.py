# ruff: noqa: T201
"""`COCO`, which builds a file's annotation dicts only when they are read."""

from __future__ import annotations

import copy
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from deteval.compat import reference
from deteval.compat.lazy_annotations import LazyAnnotations, hold_data_set, hold_results
from deteval.compat.reference import fall_back_on_error, is_inherited, require

_DEFERRED = ("dataset", "anns", "imgToAnns", "catToImgs")
_INDEXED = "creating index...\nindex created!"


def _silenced(function: Any, **names: Any) -> Any:
    """The function with a `print` that does nothing. Redirecting would silence other threads."""
    scope = {**function.__globals__, "print": lambda *_: None, **names}
    return FunctionType(function.__code__, scope, argdefs=function.__defaults__)


class _Silent(reference.COCO):  # type: ignore[misc]
    """pycocotools' steps whose lines have been printed already."""

    createIndex = _silenced(reference.COCO.createIndex)

    @classmethod
    def of(cls, dataset: dict[str, Any]) -> _Silent:
        indexed = cls()
        indexed.dataset = dataset
        indexed.createIndex()
        return indexed


_load_silently = _silenced(reference.COCO.loadRes, COCO=_Silent)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Among millions of new lists and dicts, looking for cycles takes most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(eq=False)
class _Deferred:
    """Shallow copies of a `COCO` share this, as they would share its dicts."""

    dataset: dict[str, Any]  # with no annotations until they are built
    content: LazyAnnotations | dict[str, Any]  # columns, or else the attributes built from them

    def attributes(self) -> dict[str, Any]:
        if isinstance(held := self.content, LazyAnnotations):
            with collector_paused():
                annotations = held.scanned.objects()
                if held.are_results:
                    images = [{"id": each} for each in held.scanned.ids("image_id")[0]]
                    truth = _Silent.of({"images": images, "categories": []})
                    index = _load_silently(truth, annotations)
                else:
                    index = _Silent.of(self.dataset | {"annotations": annotations})
            if self.content is held:  # or else another thread was quicker
                self.dataset["annotations"] = annotations
                self.content = vars(index) | {"dataset": self.dataset}
        assert isinstance(self.content, dict)
        return self.content


class COCO(reference.COCO):  # type: ignore[misc]
    """pycocotools' `COCO`. Once its dicts have been read or assigned, they are what is scored."""

    def __init__(self, annotation_file: Any = None) -> None:
        if annotation_file is not None:
            with fall_back_on_error("COCO"):
                require(is_inherited(self, "createIndex"), "createIndex is overridden")
                started = time.time()
                dataset, annotations = hold_data_set(annotation_file)
                self._defer(_Silent.of(dataset), annotations)
                print(f"loading annotations into memory...\nDone (t={time.time() - started:0.2f}s)")
                print(_INDEXED)
                return
        super().__init__(annotation_file)

    def __getattr__(self, name: str) -> Any:
        deferred = vars(self).get("_deferred")
        if deferred is None or name not in _DEFERRED:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.__dict__.setdefault(name, deferred.attributes()[name])

    def getCatIds(self, *filters: Any, **named: Any) -> list[Any]:
        return reference.COCO.getCatIds(_tables_of(self), *filters, **named)

    def loadRes(self, resFile: Any) -> COCO:
        """Results from a file, a list of dicts (which are completed in place) or an array."""
        truth, results = _tables_of(self), COCO()
        if type(resFile) is str:
            with fall_back_on_error("loadRes"):
                started = time.time()
                first, annotations = hold_results(resFile)
                known = set(truth.getImgIds())
                require(known.issuperset(annotations.scanned.ids("image_id")[0]), "unknown image")
                results._defer(_load_silently(truth, [first]), annotations)
                print(f"Loading and preparing results...\nDONE (t={time.time() - started:0.2f}s)")
                print(_INDEXED)
                return results
        with collector_paused():
            results.__dict__.update(vars(reference.COCO.loadRes(truth, resFile)))
        return results

    def _defer(self, tables: Any, annotations: LazyAnnotations) -> None:
        self.imgs, self.cats = tables.imgs, tables.cats
        self._deferred = _Deferred(tables.dataset, annotations)
        for name in _DEFERRED:
            self.__dict__.pop(name, None)


def held_annotations(coco: Any) -> LazyAnnotations | None:
    """The columns of a `COCO`, as long as no dict exists that a user could have edited."""
    state = vars(coco)
    if "_deferred" not in state or any(name in state for name in _DEFERRED):
        return None
    content = state["_deferred"].content
    return content if isinstance(content, LazyAnnotations) else None


def _tables_of(coco: Any) -> Any:
    """For a method that reads images and categories only: a view that builds no annotations."""
    if held_annotations(coco) is None or not is_inherited(coco, "getImgIds"):
        return coco
    view = copy.copy(coco)
    view.dataset = coco._deferred.dataset
    return view
