"""One call of `COCOeval.evaluate` on the engine, and the arrays that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray
from deteval.compat.reference import require
from deteval.compat.to_columns import read_side
from deteval.curves.classes import coco_arrays
from deteval.data.annotations import Detections, GroundTruth
from deteval.data.outcomes import Outcomes
from deteval.diagnostics.ground_truth import finds_id_zero
from deteval.errors import pluralize
from deteval.findings import Finding
from deteval.matching.matcher import match_joined
from deteval.matching.table import MatchTable
from deteval.protocols import Protocol
from deteval.validation.rows import validate


class Axes(NamedTuple):
    """What `accumulate` reads of `params` to find its way in `evalImgs`."""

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
class Matched:
    """It holds no reference to anything that a user can edit."""

    axes: Axes
    table: MatchTable
    lanes: list[int]  # the table's threshold for each of `iouThrs`, which may repeat one
    object_ids: NDArray[np.int64]
    detection_ids: NDArray[np.int64]
    findings: list[Finding]

    @classmethod
    def of(cls, truth: Any, results: Any, params: Any) -> Matched:
        axes, protocol = Axes.of(params), _protocol(params)
        require(len(params.imgIds) and len(params.catIds), "params lists no image or no class")
        objects = read_side(truth, GroundTruth, params)
        found = read_side(results, Detections, params)
        wanted, given, repairs = validate(objects.rows, found.rows, protocol)
        require(not repairs, "a shape needs repair")
        require(np.isfinite(found.rows.areas()).all(), "a detection's area is not finite")
        if protocol.iou_type == "keypoints":
            require((objects.rows.area >= 0).all(), "an object's area is negative")
        table = match_joined(wanted, given, protocol)
        lanes = [protocol.iou_thresholds.index(float(each)) for each in params.iouThrs]
        findings = [*objects.findings, *found.findings, *_quirks(table, objects.ids)]
        return cls(axes, table, lanes, objects.ids, found.ids, findings)

    def unmarked_claims(self) -> int:
        """Matches of detections with an id below 1, whose object pycocotools offers again."""
        table = self.table
        taking = table.outcomes.matched.any(axis=(0, 1)) & ~table.truth.crowd[table.pairs.object]
        return int((self.detection_ids[table.ranked[table.pairs.position[taking]]] < 1).sum())

    def arrays(self, recalls: FloatArray) -> dict[str, FloatArray]:
        """`precision`, `recall` and `scores`, with -1 where a class has no objects."""
        outcomes = self._outcomes()
        arrays = coco_arrays(outcomes, self.axes.caps, recalls)._asdict()
        for values in arrays.values():
            values[..., outcomes.n_objects.T == 0, :] = -1
        if len(self.lanes) > outcomes.n_thresholds:
            return {name: values[self.lanes] for name, values in arrays.items()}
        return arrays

    def _outcomes(self) -> Outcomes:
        """pycocotools records a match as the object's id, and reads 0 as no match."""
        outcomes = self.table.outcomes
        if self.object_ids.all():
            return outcomes
        lost = outcomes.true_positive * (self.object_ids[self.table.pairs.object] == 0)
        return replace(
            outcomes, true_positive=outcomes.true_positive & ~lost, matched=outcomes.matched & ~lost
        )


def _protocol(params: Any) -> Protocol:
    require(params.iouType in ("bbox", "segm", "keypoints"), "the iouType is unknown")
    thresholds = np.asarray(params.iouThrs)
    require(thresholds.ndim == 1 and thresholds.dtype.kind in "fi", "iouThrs is no list of numbers")
    require(thresholds.itemsize == 8 or thresholds.max() < 1, "iouThrs has 1 in single precision")
    require(all(isinstance(cap, Integral) for cap in params.maxDets), "a cap is no integer")
    require(all(np.asarray(each).dtype.kind in "fi" for each in params.areaRng), "odd areaRng")
    sigmas: tuple[float, ...] = ()
    if params.iouType == "keypoints":
        require(params.useCats, "keypoints are scored without classes")
        require(params.kpt_oks_sigmas.dtype == np.float64, "the sigmas are not float64")
        sigmas = tuple(params.kpt_oks_sigmas)
    require(params.maxDets, "there is no cap")
    ranges: Any = [(number, *bounds) for number, bounds in enumerate(params.areaRng)]
    return Protocol(
        iou_type=params.iouType,
        iou_thresholds=tuple(thresholds),
        max_dets=tuple(params.maxDets),
        area_ranges=ranges,
        class_agnostic=not params.useCats,
        sigmas=sigmas,
    )


def _quirks(table: MatchTable, ids: NDArray[np.int64]) -> list[Finding]:
    findings = []
    if finds_id_zero(table, ids):
        message = (
            "The annotation with id 0 was found. As in pycocotools, it counts as missed and its "
            "detection as false. Number the annotations from 1."
        )
        findings.append(Finding("annotation-id-zero", message, 1))
    if count := int((table.truth.ignore & table.counted.any(axis=0)).sum()):
        message = (
            f"`ignore` is set on {pluralize(count, 'object')}. As in pycocotools, it has no effect. "
            "To leave them out, mark them `iscrowd`."
        )
        findings.append(Finding("ignore-flag", message, count))
    return findings
