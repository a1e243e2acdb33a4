"""The engine's matches for one `COCOeval.evaluate`, and the arrays that `accumulate` stores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.outcomes import Outcomes
from deteval._detection.checks.ground_truth import finds_id_zero
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import validate
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize
from deteval.compat._geometries import GEOMETRIES, Geometry
from deteval.compat._reference import require
from deteval.compat._to_columns import to_columns
from deteval.curves._classes import coco_arrays
from deteval.protocols import Protocol


class Axes(NamedTuple):
    """The entries of `params` by which `accumulate` indexes `evalImgs`."""

    images: list[Any]
    classes: list[Any]
    areas: list[list[Any]]
    caps: list[Any]
    n_thresholds: int

    @classmethod
    def of(cls, params: Any) -> Axes:
        require(params.useCats in (0, 1), "useCats is neither 0 nor 1")
        return cls(
            list(params.imgIds),
            list(params.catIds) if params.useCats else [-1],
            [list(bounds) for bounds in params.areaRng],
            list(params.maxDets),
            len(params.iouThrs),
        )


@dataclass(frozen=True, eq=False)
class EngineMatches:
    """The matches of one evaluation. Nothing here refers to an object that a user can edit."""

    axes: Axes
    table: MatchTable
    threshold_indices: list[int]  # into the table, per entry of `iouThrs`, which may have repeats
    object_ids: NDArray[np.int64]
    detection_ids: NDArray[np.int64]
    # The matches of detections with an id below 1. pycocotools does not record that their objects
    # are taken, and the engine cannot reproduce that.
    n_unrecorded: int
    findings: list[Finding]

    @classmethod
    def of(cls, coco_gt: Any, coco_dt: Any, params: Any) -> EngineMatches:
        require(params.iouType in GEOMETRIES, "the iouType is unknown")
        geometry = GEOMETRIES[params.iouType]
        axes, protocol = Axes.of(params), _protocol(params, geometry)
        require(len(params.imgIds) and len(params.catIds), "params lists no image or no class")
        truth, object_ids, gt_findings = to_columns(coco_gt, GroundTruth, params, geometry)
        detections, detection_ids, dt_findings = to_columns(coco_dt, Detections, params, geometry)
        valid_truth, valid_detections, repairs = validate(truth, detections, protocol)
        require(not repairs, "a shape needs repair")
        require(np.isfinite(detections.areas()).all(), "a detection's area is not finite")
        geometry.check_truth(truth)
        table = match_joined(valid_truth, valid_detections, protocol)
        indices = [protocol.iou_thresholds.index(float(iou)) for iou in params.iouThrs]
        taken = table.outcomes.matched.any(axis=(0, 1)) & ~table.truth.crowd[table.pairs.object]
        n_unrecorded = int((detection_ids[table.ranked[table.pairs.position[taken]]] < 1).sum())
        findings = [*gt_findings, *dt_findings, *_quirk_warnings(table, object_ids, n_unrecorded)]
        return cls(axes, table, indices, object_ids, detection_ids, n_unrecorded, findings)

    def arrays(self, recalls: FloatArray) -> dict[str, FloatArray]:
        """Return `precision`, `recall` and `scores`, with -1 where a class has no objects."""
        outcomes = self._outcomes()
        arrays = coco_arrays(outcomes, self.axes.caps, recalls)._asdict()
        for values in arrays.values():
            values[..., outcomes.n_objects.T == 0, :] = -1
        if len(self.threshold_indices) > outcomes.n_thresholds:
            return {name: values[self.threshold_indices] for name, values in arrays.items()}
        return arrays

    def _outcomes(self) -> Outcomes:
        """Drop the matches to object id 0, because pycocotools reads that id as no match."""
        outcomes = self.table.outcomes
        if self.object_ids.all():
            return outcomes
        lost = outcomes.true_positive * (self.object_ids[self.table.pairs.object] == 0)
        return replace(
            outcomes, true_positive=outcomes.true_positive & ~lost, matched=outcomes.matched & ~lost
        )


def _protocol(params: Any, geometry: Geometry) -> Protocol:
    thresholds = np.asarray(params.iouThrs)
    require(thresholds.ndim == 1 and thresholds.dtype.kind in "fi", "iouThrs is not numeric")
    require(thresholds.itemsize == 8 or thresholds.max() < 1, "iouThrs has 1 in single precision")
    require(all(isinstance(cap, Integral) for cap in params.maxDets), "a cap is not an integer")
    require(all(np.asarray(pair).dtype.kind in "fi" for pair in params.areaRng), "odd areaRng")
    require(params.maxDets, "there is no cap")
    ranges: Any = [(number, *bounds) for number, bounds in enumerate(params.areaRng)]
    return Protocol(
        iou_type=params.iouType,
        iou_thresholds=tuple(thresholds),
        max_dets=tuple(params.maxDets),
        area_ranges=ranges,
        class_agnostic=not params.useCats,
        sigmas=geometry.sigmas(params),
    )


def _quirk_warnings(table: MatchTable, ids: NDArray[np.int64], n_unrecorded: int) -> list[Finding]:
    """Warn of each quirk of pycocotools that affects these scores."""
    findings = []
    if finds_id_zero(table, ids):
        message = (
            "The annotation with id 0 was found. As in pycocotools, it counts as missed and its "
            "detection as false. Number the annotations from 1."
        )
        findings.append(Finding("annotation-id-zero", message, 1))
    if count := int((table.truth.ignore & table.counted.any(axis=0)).sum()):
        message = (
            f"`ignore` is set on {pluralize(count, 'object')}. As in pycocotools, it has no "
            "effect. To leave them out, mark them `iscrowd`."
        )
        findings.append(Finding("ignore-flag", message, count))
    if n_unrecorded:
        message = (
            f"Detections with an id below 1 made {pluralize(n_unrecorded, 'match', 'matches')}. "
            "As in pycocotools, their objects can be found again. Number detections from 1."
        )
        findings.append(Finding("detection-id-zero", message, n_unrecorded))
    return findings
