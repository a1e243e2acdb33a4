# ruff: noqa: T201
"""`COCO`, which builds the annotation dicts of a file only when they are accessed."""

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
from deteval.compat.lazy_annotations import LazyAnnotations, scan_data_set, scan_results
from deteval.compat.reference import fall_back_on_error, is_inherited, require

_DEFERRED = ("dataset", "anns", "imgToAnns", "catToImgs")
_INDEXED = "creating index...\nindex created!"


def _silenced(function: Any, **names: Any) -> Any:
    """Copy a function so that it does not print. Redirecting stdout would silence other threads."""
    scope = {**function.__globals__, "print": lambda *_: None, **names}
    return FunctionType(function.__code__, scope, argdefs=function.__defaults__)


class _SilentCOCO(reference.COCO):  # type: ignore[misc]
    """The original `COCO`, for deferred steps whose messages were already printed."""

    createIndex = _silenced(reference.COCO.createIndex)

    @classmethod
    def of(cls, dataset: dict[str, Any]) -> _SilentCOCO:
        indexed = cls()
        indexed.dataset = dataset
        indexed.createIndex()
        return indexed


_load_silently = _silenced(reference.COCO.loadRes, COCO=_SilentCOCO)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, which dominates the time to create millions of dicts."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(eq=False)
class _Deferred:
    """The attributes that are not built yet. Shallow copies of a `COCO` share this object."""

    dataset: dict[str, Any]  # its annotations are empty until they are built
    content: LazyAnnotations | dict[str, Any]  # the columns, later the built attributes

    def attributes(self) -> dict[str, Any]:
        if isinstance(lazy := self.content, LazyAnnotations):
            with gc_paused():
                annotations = lazy.scanned.objects()
                if lazy.are_results:
                    images = [{"id": value} for value in lazy.scanned.ids("image_id")[0]]
                    truth = _SilentCOCO.of({"images": images, "categories": []})
                    index = _load_silently(truth, annotations)
                else:
                    index = _SilentCOCO.of(self.dataset | {"annotations": annotations})
            if self.content is lazy:  # unless another thread has already built them
                self.dataset["annotations"] = annotations
                self.content = vars(index) | {"dataset": self.dataset}
        assert isinstance(self.content, dict)
        return self.content


class COCO(reference.COCO):  # type: ignore[misc]
    """A replacement for `pycocotools.coco.COCO` that loads files quickly.

    Annotations are scanned into columns. The dicts in `dataset`, `anns`, `imgToAnns` and
    `catToImgs` are built on first access. From then on the dicts are scored, so edits take effect.

    Parameters
    ----------
    annotation_file : str or path, optional
        A COCO annotation file. Without one, assign `dataset` and call `createIndex`.
    """

    def __init__(self, annotation_file: Any = None) -> None:
        if annotation_file is not None:
            with fall_back_on_error("COCO"):
                require(is_inherited(self, "createIndex"), "createIndex is overridden")
                started = time.time()
                dataset, annotations = scan_data_set(annotation_file)
                self._defer(_SilentCOCO.of(dataset), annotations)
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
        """Return the ids of the categories that pass the filters, without building annotations.

        Parameters
        ----------
        *filters, **named
            `catNms`, `supNms` and `catIds`, as in pycocotools. By default, all categories pass.

        Returns
        -------
        list
            The ids, in the order of the file.
        """
        return reference.COCO.getCatIds(_without_annotations(self), *filters, **named)

    def loadRes(self, resFile: Any) -> COCO:
        """Load detections for the images of this data set.

        Parameters
        ----------
        resFile : str, list of dict or ndarray of shape (n_detections, 7)
            The path of a COCO results file, its records, or rows of image id, x, y, width, height,
            score and category id. As in pycocotools, records in a list are completed in place.

        Returns
        -------
        COCO
            The detections, to be passed to `COCOeval`.
        """
        truth, results = _without_annotations(self), COCO()
        if type(resFile) is str:
            with fall_back_on_error("loadRes"):
                started = time.time()
                first, annotations = scan_results(resFile)
                known = set(truth.getImgIds())
                require(known.issuperset(annotations.scanned.ids("image_id")[0]), "unknown image")
                results._defer(_load_silently(truth, [first]), annotations)
                print(f"Loading and preparing results...\nDONE (t={time.time() - started:0.2f}s)")
                print(_INDEXED)
                return results
        with gc_paused():
            results.__dict__.update(vars(reference.COCO.loadRes(truth, resFile)))
        return results

    def _defer(self, tables: Any, annotations: LazyAnnotations) -> None:
        self.imgs, self.cats = tables.imgs, tables.cats
        self._deferred = _Deferred(tables.dataset, annotations)
        for name in _DEFERRED:
            self.__dict__.pop(name, None)


def lazy_annotations_of(coco: Any) -> LazyAnnotations | None:
    """Return the columns of a `COCO`, or None once dicts exist that a user could have edited."""
    state = vars(coco)
    if "_deferred" not in state or any(name in state for name in _DEFERRED):
        return None
    content = state["_deferred"].content
    return content if isinstance(content, LazyAnnotations) else None


def _without_annotations(coco: Any) -> Any:
    """Return a view for methods that read only images and categories, so no dicts are built."""
    if lazy_annotations_of(coco) is None or not is_inherited(coco, "getImgIds"):
        return coco
    view = copy.copy(coco)
    view.dataset = coco._deferred.dataset
    return view
