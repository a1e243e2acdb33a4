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

from deteval._utils.errors import Finding, emit_warnings, short_repr
from deteval.compat import _reference as reference
from deteval.compat._engine import Axes, EngineMatches
from deteval.compat._geometries import BOXES, GEOMETRIES, MASKS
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
from deteval.compat._shared_ids import refuse_shared_ids
from deteval.compat.coco import gc_paused

__all__ = ["COCOeval", "Params"]

_SMALL_BATCH, _LARGE_SET = 2, 100  # images
_DEFERRED = ("evalImgs", "ious", "_gts", "_dts")
_SKIPPED_METHODS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")
_EVALUATE_IMAGE, _COMPUTE_IOU = reference.COCOeval.evaluateImg, reference.COCOeval.computeIoU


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
        refuse_shared_ids(self.cocoGt, self.params)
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
            recalls = np.asarray(params.recThrs)
            require(recalls.dtype.kind in "fi" and np.isfinite(recalls).all(), "odd recThrs")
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
            is_same = Axes.of(params) == Axes.of(self._paramsEval) == matches.axes
            require(is_same, "params changed after evaluate")
            arrays = matches.arrays(recalls.astype(np.float64))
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
            The cap on detections.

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
        """The arrays from `evalImgs`, or None if the inherited code must make them."""
        with suppress(FallbackRequired, *INPUT_ERRORS), gc_paused():
            axes, recalls = Axes.of(params), np.asarray(params.recThrs)
            require(is_inherited(super(), "accumulate"), "a method is overridden")
            require(axes == Axes.of(self._paramsEval), "params changed after evaluate")
            require(recalls.dtype.kind in "fi" and np.isfinite(recalls).all(), "odd recThrs")
            require(
                all(isinstance(cap, Integral) and int(cap) > 0 for cap in axes.caps), "an odd cap"
            )
            return arrays_of(self.evalImgs, axes, recalls.astype(np.float64))
        return None

    def summarize(self) -> None:
        """Print the summary metrics, and store them in `stats`."""
        super().summarize()
        cap = GEOMETRIES.get(self.params.iouType, BOXES).headline_max_dets
        if cap not in self.params.maxDets:
            message = (
                f"params.maxDets is {short_repr(self.params.maxDets)}. As in pycocotools, the "
                f"headline AP is taken at {cap} detections, so stats[0] is -1. Include {cap}, or "
                "read eval['precision']."
            )
            emit_warnings([Finding("headline-cap-missing", message)])


def _is_small_batch(run: COCOeval) -> bool:
    """Whether to spare the engine's fixed cost, for a script that evaluates after each batch."""
    return len(run.params.imgIds) <= _SMALL_BATCH and len(run.cocoGt.imgs) >= _LARGE_SET


def _normalised(given: Any) -> Any:
    """Return a copy of `params` with the changes that pycocotools' `evaluate` makes to it."""
    params = copy.copy(given)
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
