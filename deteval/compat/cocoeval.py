# ruff: noqa: T201
"""`COCOeval` on deteval's engine. What the engine might not reproduce runs the inherited code."""

from __future__ import annotations

import copy
import time
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr
from deteval._utils.text import pluralize
from deteval.compat import _reference as reference
from deteval.compat._engine import EngineMatches, ParamAxes
from deteval.compat._geometries import BOXES, GEOMETRIES, MASKS
from deteval.compat._lazy_annotations import LazyAnnotations
from deteval.compat._per_image import arrays_of, by_score, cell_entry, eval_images, overlaps
from deteval.compat._reference import (
    INPUT_ERRORS,
    FallbackRequired,
    Params,
    _mask,
    fall_back_on_error,
    is_inherited,
    mask,
    require,
)
from deteval.compat.coco import gc_paused, lazy_annotations_of

__all__ = ["COCOeval", "Params"]

_SMALL_BATCH, _LARGE_SET = 2, 100  # images
_DEFERRED = ("evalImgs", "ious", "_gts", "_dts")
_SKIPPED_METHODS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")
_EVALUATE_IMAGE, _COMPUTE_IOU = reference.COCOeval.evaluateImg, reference.COCOeval.computeIoU
_SHARED_IDS = "duplicate-annotation-id"
_TOLERATED_SHARE = 0.01  # published data sets have a few repeats, and their scores rest on them

accepted_codes: set[str] = set()  # the codes given to `install`, while it is in effect


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """What the last `evaluate` keeps, in order to build the deferred attributes on demand."""

    matches: EngineMatches
    truth: Any
    results: Any
    params: Any

    def build(self, name: str) -> dict[str, Any]:
        if name == "evalImgs":
            return {name: eval_images(self.matches)}
        if name == "ious":
            axes = self.matches.axes
            return {name: overlaps(self.matches.table, axes.images, axes.classes)}
        original = reference.COCOeval()
        original.cocoGt, original.cocoDt, original.params = self.truth, self.results, self.params
        original._prepare()
        return {"_gts": original._gts, "_dts": original._dts}


class COCOeval(reference.COCOeval):  # type: ignore[misc]
    """A replacement for `pycocotools.cocoeval.COCOeval` that runs on deteval's engine.

    The results are identical. `evalImgs` and `ious` are built on first access. Unusual input and
    overridden methods fall back to the inherited code, and the logger "deteval.compat" says why.

    Parameters
    ----------
    cocoGt, cocoDt : COCO, optional
        The ground truth and the detections, as objects of deteval or of pycocotools.
    iouType : {"segm", "bbox", "keypoints"}, default "segm"
        The geometry to score.
    """

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if name not in _DEFERRED or "_evaluation" not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with gc_paused():
            for built, value in state["_evaluation"].build(name).items():
                state.setdefault(built, value)
        return state[name]

    def evaluate(self) -> None:
        """Match detections to objects in each image, according to `params`."""
        started, matches = time.time(), None
        _refuse_shared_ids(self.cocoGt, self.params)
        findings: list[Finding] = []
        with fall_back_on_error("evaluate"), gc_paused():
            require(not _is_small_batch(self), "one batch of a larger set is quicker cell by cell")
            require(is_inherited(self, *_SKIPPED_METHODS), "a method is overridden")
            require(is_inherited(super(), "evaluate", *_SKIPPED_METHODS), "a method is overridden")
            require(mask.iou is _mask.iou, "a method is overridden")
            params = _normalised(self.params)
            attempt = EngineMatches.of(self.cocoGt, self.cocoDt, params)
            findings = attempt.findings
            require(not attempt.n_unrecorded, "a matched detection has an id below 1")
            matches = attempt
        emit_warnings(findings)
        if matches is None:
            super().evaluate()
            self.__dict__.pop("_evaluation", None)
            return

        print("Running per image evaluation...")
        if params.useSegm is not None:
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        vars(self.params).update(vars(params))
        self._paramsEval = _snapshot(params)
        self._evaluation = _Evaluation(matches, self.cocoGt, self.cocoDt, _snapshot(params))
        self.eval: dict[str, Any] = {}
        for name in _DEFERRED:
            self.__dict__.pop(name, None)
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def accumulate(self, p: Any = None) -> None:
        """Compute the precision, recall and score arrays, and store them in `eval`.

        Parameters
        ----------
        p : Params, optional
            The parameters to use in place of `params`.
        """
        started, params, arrays = time.time(), self.params if p is None else p, None
        findings = []
        with fall_back_on_error("accumulate"):
            recalls = _recall_grid(params)
            if (np.diff(recalls) < 0).any():
                message = (
                    "params.recThrs does not ascend. As in pycocotools, precision is 0 from the "
                    "first recall that is not reached onwards. Sort it."
                )
                findings.append(Finding("unsorted-recalls", message))
            require(not findings, "recThrs does not ascend")
            require(is_inherited(super(), "accumulate"), "a method is overridden")
            require("evalImgs" not in vars(self), "evalImgs exists, and may have been edited")
            matches = self._evaluation.matches
            is_same = ParamAxes.of(params) == ParamAxes.of(self._paramsEval) == matches.axes
            require(is_same, "params changed after evaluate")
            arrays = matches.arrays(recalls)
        emit_warnings(findings)
        if arrays is None and not findings and vars(self).get("evalImgs"):
            arrays = self._arrays_from_entries(params)
        if arrays is None:
            super().accumulate(p)
            return

        print("Accumulating evaluation results...")
        if not params.useCats:
            params.catIds = [-1]
        self.eval = {
            "params": params,
            "counts": list(arrays["precision"].shape),
            "date": time.strftime("%Y-%m-%d %H:%M:%S"),
            **arrays,
        }
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """Compute the overlaps of one class in one image.

        Parameters
        ----------
        imgId, catId : int
            The image and the category.

        Returns
        -------
        ndarray of shape (n_detections, n_objects), or an empty list
            The detections are ranked by score.
        """
        is_plain = self.params.useCats and GEOMETRIES.get(self.params.iouType) in (BOXES, MASKS)
        inherited = super().computeIoU
        is_plain = is_plain and getattr(inherited, "__func__", None) is _COMPUTE_IOU
        if is_plain and not (self._gts[imgId, catId] and self._dts[imgId, catId]):
            return [] if mask.iou is _mask.iou else inherited(imgId, catId)
        return inherited(imgId, catId)

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Any:
        """Match one class in one image.

        Parameters
        ----------
        imgId, catId : int
            The image and the category.
        aRng : pair of float
            The area range.
        maxDet : int
            The maximum number of detections.

        Returns
        -------
        dict or None
            An entry of `evalImgs`. It is None without objects and detections.
        """
        params, inherited = self.params, super().evaluateImg
        if not params.useCats or getattr(inherited, "__func__", None) is not _EVALUATE_IMAGE:
            return inherited(imgId, catId, aRng, maxDet)
        cell = imgId, catId
        objects, detections = self._gts[cell], self._dts[cell]
        if not objects and not detections:
            return None
        ranked, overlaps, thresholds = by_score(detections, maxDet), self.ious[cell], params.iouThrs
        is_plain = type(thresholds) is np.ndarray and thresholds.dtype == np.float64
        if len(overlaps):
            is_plain &= type(overlaps) is np.ndarray and overlaps.dtype == np.float64
            is_plain = is_plain and not np.isnan(overlaps.sum())
        if ranked is None or not is_plain:
            return inherited(imgId, catId, aRng, maxDet)
        about = {"image_id": imgId, "category_id": catId, "aRng": aRng, "maxDet": maxDet}
        return about | cell_entry(objects, ranked, overlaps, thresholds, aRng)

    def _arrays_from_entries(self, params: Any) -> Any:
        """Compute the arrays from `evalImgs`, or return None to fall back."""
        with suppress(FallbackRequired, *INPUT_ERRORS), gc_paused():
            axes, recalls = ParamAxes.of(params), _recall_grid(params)
            require(is_inherited(super(), "accumulate"), "a method is overridden")
            require(axes == ParamAxes.of(self._paramsEval), "params changed after evaluate")
            require(
                all(isinstance(limit, Integral) and int(limit) > 0 for limit in axes.max_dets),
                "odd maxDets",
            )
            return arrays_of(self.evalImgs, axes, recalls)
        return None

    def summarize(self) -> None:
        """Print the summary metrics, and store them in `stats`."""
        super().summarize()
        limit = GEOMETRIES.get(self.params.iouType, BOXES).headline_max_dets
        if limit not in self.params.maxDets:
            message = (
                f"params.maxDets is {short_repr(self.params.maxDets)}. As in pycocotools, the "
                f"headline AP is taken at {limit} detections, so stats[0] is -1. Include {limit}, "
                "or read eval['precision']."
            )
            emit_warnings([Finding("headline-cap-missing", message)])


def _recall_grid(params: Any) -> Any:
    recalls = np.asarray(params.recThrs)
    require(recalls.dtype.kind in "fi" and np.isfinite(recalls).all(), "odd recThrs")
    return recalls.astype(np.float64)


def _is_small_batch(run: COCOeval) -> bool:
    """Return whether this is a small batch of a larger set, for which the engine is slower."""
    return len(run.params.imgIds) <= _SMALL_BATCH and len(run.cocoGt.imgs) >= _LARGE_SET


def _normalised(original: Any) -> Any:
    """Return a copy of `params` with the changes that pycocotools' `evaluate` makes to it."""
    params = copy.copy(original)
    if params.useSegm is not None:
        params.iouType = "segm" if params.useSegm == 1 else "bbox"
    for name in ("imgIds", "catIds") if params.useCats else ("imgIds",):
        ids = getattr(params, name)
        are_plain = type(ids) is list and set(map(type, ids)) in ({int}, {np.int64})
        setattr(params, name, list(np.array(sorted(set(ids))) if are_plain else np.unique(ids)))
    params.maxDets = sorted(params.maxDets)
    return params


def _snapshot(params: Any) -> Any:
    """Return a deep copy, without the cost of copying each image id."""
    return copy.deepcopy(params, {id(params.imgIds): list(params.imgIds)})


def _refuse_shared_ids(truth: Any, params: Any) -> None:
    """Raise if pycocotools would score other annotations in place of over 1% of the objects."""
    objects: list[Any] = []
    replaced: list[Any] = []
    with suppress(*INPUT_ERRORS):  # for unusual input, pycocotools' own error follows
        if _SHARED_IDS not in accepted_codes and _has_many_repeats(truth):
            objects = [
                record for key in set(params.imgIds) for record in truth.imgToAnns.get(key, ())
            ]
            replaced = [
                record for record in objects if not _is_same(record, truth.anns[record["id"]])
            ]
    if len(replaced) > _TOLERATED_SHARE * len(objects):
        raise InputError(
            f"{len(replaced):,} of {pluralize(len(objects), 'annotation')} share their id with a "
            f"later one, such as the id {short_repr(replaced[0]['id'])}. pycocotools scores the "
            "later one in place of each, so its number is wrong. Give each annotation an id that "
            "is unique in the whole file, or use deteval.evaluate, which needs none. For "
            "pycocotools' number regardless, call "
            f'deteval.compat.install(accept=["{_SHARED_IDS}"]).',
            _SHARED_IDS,
        )


def _has_many_repeats(truth: Any) -> bool:
    """Return whether over 1% of the ids repeat in the whole data set, not only in this batch."""
    if not is_inherited(truth, "getAnnIds", "loadAnns"):
        return False
    if (lazy := lazy_annotations_of(truth)) is None:
        total, distinct = len(truth.dataset["annotations"]), len(truth.anns)
    elif isinstance(lazy, LazyAnnotations) and not lazy.are_results:
        ids = np.sort(lazy.scanned.records.columns["id"])
        total, distinct = len(ids), 1 + int(np.count_nonzero(np.diff(ids)))
    else:
        return False
    return total - distinct > _TOLERATED_SHARE * total


def _is_same(record: Any, other: Any) -> bool:
    """Return whether two annotations are equal, so that swapping them changes no score."""
    keys = ("image_id", "category_id", "bbox", "area")
    return record is other or all(np.array_equal(record.get(key), other.get(key)) for key in keys)
