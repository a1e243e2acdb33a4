# ruff: noqa: T201
"""`COCOeval` on the engine. Whatever the engine would not reproduce runs the inherited code."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import _mask, mask

from deteval.compat import reference
from deteval.compat.coco import collector_paused
from deteval.compat.matched import Axes, Matched
from deteval.compat.per_image import eval_images, overlaps
from deteval.compat.reference import Params, fall_back_on_error, is_inherited, require
from deteval.errors import pluralize, short_repr
from deteval.findings import Finding, emit_warnings

__all__ = ["COCOeval", "Params"]

_DEFERRED = ("evalImgs", "ious", "_gts", "_dts")
_SKIPPED_METHODS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """The last `evaluate`, from which what it did not build can still be built."""

    matched: Matched
    truth: Any
    results: Any
    params: Any

    def build(self, name: str) -> dict[str, Any]:
        if name in ("evalImgs", "ious"):
            return {name: (overlaps if name == "ious" else eval_images)(self.matched)}
        plain = reference.COCOeval()
        plain.cocoGt, plain.cocoDt, plain.params = self.truth, self.results, self.params
        plain._prepare()
        return {"_gts": plain._gts, "_dts": plain._dts}


class COCOeval(reference.COCOeval):  # type: ignore[misc]
    """pycocotools' `COCOeval`. `evalImgs` and `ious` are built when they are first read."""

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if name not in _DEFERRED or "_evaluation" not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        with collector_paused():
            for built, value in state["_evaluation"].build(name).items():
                state.setdefault(built, value)
        return state[name]

    def evaluate(self) -> None:
        started, matched = time.time(), None
        with fall_back_on_error("evaluate"):
            is_plain = is_inherited(self, *_SKIPPED_METHODS) and is_inherited(super(), "evaluate")
            require(is_plain and mask.iou is _mask.iou, "a method is overridden")
            params = _in_order(self.params)
            matched = Matched.of(self.cocoGt, self.cocoDt, params)
        if matched is not None:
            emit_warnings(matched.findings)
            if count := matched.unmarked_claims():
                message = (
                    f"Detections with an id below 1 made {pluralize(count, 'match', 'matches')}. As "
                    "in pycocotools, their objects can be found again. Number detections from 1."
                )
                emit_warnings([Finding("detection-id-zero", message, count)])
                matched = None
        if matched is None:
            super().evaluate()
            self.__dict__.pop("_evaluation", None)
            return

        print("Running per image evaluation...")
        if params.useSegm is not None:
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        vars(self.params).update(vars(params))
        self._paramsEval = _snapshot(params)
        self._evaluation = _Evaluation(matched, self.cocoGt, self.cocoDt, _snapshot(params))
        self.eval: dict[str, Any] = {}
        for name in _DEFERRED:
            self.__dict__.pop(name, None)
        print(f"DONE (t={time.time() - started:0.2f}s).")

    def accumulate(self, p: Any = None) -> None:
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
            matched = self._evaluation.matched
            is_same = Axes.of(params) == Axes.of(self._paramsEval) == matched.axes
            require(is_same, "params changed after evaluate")
            arrays = matched.arrays(recalls.astype(np.float64))
        emit_warnings(findings)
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

    def summarize(self) -> None:
        super().summarize()
        cap = 20 if self.params.iouType == "keypoints" else 100
        if cap not in self.params.maxDets:
            message = (
                f"params.maxDets is {short_repr(self.params.maxDets)}. As in pycocotools, the headline "
                f"AP is taken at {cap} detections, so stats[0] is -1. Include {cap}, or read "
                "eval['precision']."
            )
            emit_warnings([Finding("headline-cap-missing", message)])


def _in_order(given: Any) -> Any:
    """A copy of `params`, as `evaluate` leaves it."""
    params = copy.copy(given)
    if params.useSegm is not None:
        params.iouType = "segm" if params.useSegm == 1 else "bbox"
    for name in ("imgIds", "catIds") if params.useCats else ("imgIds",):
        ids, _ = np.unique(getattr(params, name), return_counts=True)  # spares importing numpy.ma
        setattr(params, name, list(ids))
    params.maxDets = sorted(params.maxDets)
    return params


def _snapshot(params: Any) -> Any:
    """A deep copy, without the cost of copying each image's id."""
    return copy.deepcopy(params, {id(params.imgIds): list(params.imgIds)})
