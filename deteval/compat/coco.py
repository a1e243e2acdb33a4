# ruff: noqa: T201
"""`COCO`, which builds the annotation dicts of a file only when they are accessed."""

from __future__ import annotations

import copy
import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any
from weakref import WeakSet

import numpy as np

from deteval.compat import _reference as reference
from deteval.compat._geometries import Dicts, columns_of, values_of
from deteval.compat._lazy_annotations import (
    LazyAnnotations,
    LazyImages,
    scan_data_set,
    scan_results,
)
from deteval.compat._reference import fall_back_on_error, is_inherited, require

_DEFERRED = ("dataset", "anns", "imgToAnns", "catToImgs")
_LONG_LIST = 10_000  # results; a shorter list is completed at once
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
    # A file's columns or a list of results, and later the built attributes.
    content: LazyAnnotations | Dicts | dict[str, Any]
    images: LazyImages | None = None  # None once `dataset` has them, and in older pickles
    imgs: dict[Any, Any] = field(default_factory=dict)

    def build_images(self) -> None:
        if images := self.images:
            with gc_paused():
                self.dataset["images"] = entries = images.entries.copy()
            self.imgs.update(zip(images.ids, entries, strict=True))
            self.images = None

    def attributes(self) -> dict[str, Any]:
        self.build_images()
        if not isinstance(lazy := self.content, dict):
            with gc_paused():
                annotations = (
                    lazy.scanned.objects() if isinstance(lazy, LazyAnnotations) else list(lazy)
                )
                if self.is_data_set:
                    index = _SilentCOCO.of(self.dataset | {"annotations": annotations})
                else:
                    images = [{"id": key} for key in set(values_of(annotations, "image_id"))]
                    truth = _SilentCOCO.of({"images": images, "categories": []})
                    index = _load_silently(truth, annotations)
            if self.content is lazy:  # unless another thread has already built them
                self.dataset["annotations"] = annotations
                self.content = vars(index) | {"dataset": self.dataset}
        assert isinstance(self.content, dict)
        return self.content

    @property
    def is_data_set(self) -> bool:
        return isinstance(self.content, LazyAnnotations) and not self.content.are_results

    # A data loader's workers read the dicts, and are started again in every epoch. So the dicts of
    # a data set are built once, before it is forked or pickled.

    def __post_init__(self) -> None:
        if self.is_data_set:
            _UNBUILT_DATA_SETS.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.build_images()  # or results would take the whole of their data set's file along
        if self.is_data_set:
            self.attributes()
        return vars(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Deferred:
        return _Deferred(**copy.deepcopy(vars(self), memo))


def _build_data_sets() -> None:
    for deferred in list(_UNBUILT_DATA_SETS):
        deferred.attributes()
    _UNBUILT_DATA_SETS.clear()


_UNBUILT_DATA_SETS: WeakSet[_Deferred] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_build_data_sets)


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
                dataset, annotations, images = scan_data_set(annotation_file)
                self._defer(_SilentCOCO.of(dataset), annotations, images)
                print(f"loading annotations into memory...\nDone (t={time.time() - started:0.2f}s)")
                print(_INDEXED)
                return
        super().__init__(annotation_file)

    def __getattr__(self, name: str) -> Any:
        deferred = vars(self).get("_deferred")
        if deferred is not None and name == "imgs":
            deferred.build_images()
            return self.__dict__.setdefault(name, deferred.imgs)
        if deferred is None or name not in _DEFERRED:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.__dict__.setdefault(name, deferred.attributes()[name])

    def __delattr__(self, name: str) -> None:
        # Programs delete these to free memory, which must work before they are built too.
        if name in vars(self) or "_deferred" not in vars(self) or name not in (*_DEFERRED, "imgs"):
            super().__delattr__(name)

    def getImgIds(self, *filters: Any, **named: Any) -> list[Any]:
        """Return the ids of the images that pass the filters.

        Parameters
        ----------
        *filters, **named
            `imgIds` and `catIds`, as in pycocotools. By default, all images pass, and none of their
            dicts is built.

        Returns
        -------
        list
            The ids. Without a filter, they are in the order of the file.
        """
        images = _lazy_images_of(self)
        if images and not (filters or named) and is_inherited(super(), "getImgIds"):
            return images.ids.copy()
        return super().getImgIds(*filters, **named)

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
            A list of 10,000 or more is completed only when the result's annotations are read.

        Returns
        -------
        COCO
            The detections, to be passed to `COCOeval`.
        """
        truth, results = _without_annotations(self), COCO()
        if type(resFile) is str or (type(resFile) is list and len(resFile) >= _LONG_LIST):
            with fall_back_on_error("loadRes"):
                started = time.time()
                first, annotations = _deferred_results(resFile, truth.getImgIds())
                tables = _load_silently(truth, [first])
                images = None if truth is self else _lazy_images_of(self)
                results._defer(tables, annotations, images)
                print(f"Loading and preparing results...\nDONE (t={time.time() - started:0.2f}s)")
                print(_INDEXED)
                return results
        if _lazy_images_of(self):
            self._deferred.build_images()
        with gc_paused():
            results.__dict__.update(vars(_load_results(truth, resFile)))
        return results

    def _defer(
        self, tables: Any, annotations: LazyAnnotations | Dicts, images: LazyImages | None
    ) -> None:
        self.cats = tables.cats
        self._deferred = _Deferred(tables.dataset, annotations, images, tables.imgs)
        for name in (*_DEFERRED, "imgs"):
            self.__dict__.pop(name, None)


def _load_results(truth: Any, source: Any) -> Any:
    """Call pycocotools' `loadRes`, but avoid its slow deep copy of the categories."""
    categories: Any = truth.dataset.get("categories") if is_inherited(truth, "getImgIds") else None
    are_dicts = type(categories) is list and set(map(type, categories)) == {dict}
    if not are_dicts or {type(v) for entry in categories for v in entry.values()} - {int, str}:
        return reference.COCO.loadRes(truth, source)
    view = copy.copy(truth)
    view.dataset = truth.dataset | {"categories": []}
    results = reference.COCO.loadRes(view, source)
    if "categories" in results.dataset:
        results.dataset["categories"] = copies = list(map(dict, categories))
        results.cats = {category["id"]: category for category in copies}
    return results


def _deferred_results(
    source: str | list[Any], image_ids: list[Any]
) -> tuple[dict[str, Any], LazyAnnotations | Dicts]:
    """Return a copy of the first result, which decides how all are completed, and all of them."""
    if isinstance(source, str):
        first, annotations = scan_results(source)
        require(set(image_ids).issuperset(annotations.scanned.ids("image_id")[0]), "unknown image")
        return first, annotations
    require("caption" not in source[0], "the results are captions")
    require(type(source[0].get("bbox", [0])) is list and source[0].get("bbox", [0]), "an odd bbox")
    require(columns_of(source, {}, {"image_id": image_ids})["image_id"].min() >= 0, "unknown image")
    # The garbage collector would visit every dict of a new list, and does not look into an array.
    return dict(source[0]), np.fromiter(source, object, len(source))


def lazy_annotations_of(coco: Any) -> LazyAnnotations | Dicts | None:
    """Return what a `COCO` has in place of its dicts, or None once they are built."""
    state = vars(coco)
    if "_deferred" not in state or any(name in state for name in _DEFERRED):
        return None
    content = state["_deferred"].content
    return None if isinstance(content, dict) else content


def _lazy_images_of(coco: Any) -> LazyImages | None:
    """Return what a `COCO` has in place of its images, or None if it has their dicts."""
    state = vars(coco)
    return state["_deferred"].images if "_deferred" in state and "imgs" not in state else None


def _without_annotations(coco: Any) -> Any:
    """Return a view for methods that read only images and categories, so no dicts are built."""
    if lazy_annotations_of(coco) is None or not is_inherited(coco, "getImgIds"):
        return coco
    if "imgs" in vars(coco):  # it may have been assigned without being read
        coco._deferred.build_images()
    view = copy.copy(coco)
    view.dataset = coco._deferred.dataset
    return view
