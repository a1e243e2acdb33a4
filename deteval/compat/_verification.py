"""Scores the same input with the installed pycocotools, and compares the numbers."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from deteval._api.result import DetectionResult
from deteval._detection.benchmarks import metrics_of
from deteval._detection.matching.table import MatchTable
from deteval._io.formats.coco.writer import dataset_of, records_of
from deteval._utils.arrays import json_number
from deteval._utils.errors import InputError, suggest
from deteval._utils.records import json_fields
from deteval._utils.text import fraction, table
from deteval.aggregate import defined_mean
from deteval.compat._reference import COCO, COCOeval
from deteval.protocols import Protocol, resolve_protocol

TOLERANCE = 1e-12
_REWRITTEN = (
    "pycocotools cannot take these files as they are, so it was given the boxes as deteval read "
    "them."
)
_RENUMBERED = (
    "pycocotools scores a match to annotation id 0 as a miss, and takes annotations that share an "
    "id for one; deteval counts each. The last column is pycocotools with the annotations "
    "numbered from 1, and is the one compared."
)
_ON_ARM = (
    "On ARM, pycocotools draws about one polygon in a thousand with a pixel of difference. deteval "
    "draws them as pycocotools does on x86-64, which may explain a small difference."
)

Numbers = dict[str, float]


@dataclass(frozen=True)
class Verification:
    ours: Numbers
    reference: Numbers
    renumbered: Numbers | None = None  # the reference again, if annotation ids trip it up
    note: str = ""

    @property
    def largest_difference(self) -> float:
        return _largest_difference(self.ours, self.renumbered or self.reference)

    @property
    def agrees(self) -> bool:
        return self.largest_difference <= TOLERANCE

    def to_dict(self) -> dict[str, Any]:
        return {
            "pycocotools": version("pycocotools"),
            "metrics": json_fields(self.reference),
            "renumbered": self.renumbered and json_fields(self.renumbered),
            "largest_difference": json_number(self.largest_difference),
            "agrees": self.agrees,
            "note": self.note,
        }

    def lines(self) -> list[str]:
        columns = {"deteval": self.ours, f"pycocotools {version('pycocotools')}": self.reference}
        if self.renumbered:
            columns["renumbered"] = self.renumbered
        rows = [[name, *(fraction(c[name], 16) for c in columns.values())] for name in self.ours]
        verdict = "they agree" if self.agrees else "THEY DIFFER"
        return [
            *table([["", *columns], *rows]),
            *filter(None, [self.note]),
            f"Largest difference: {self.largest_difference:.3g} ({verdict}).",
        ]


def verify(result: DetectionResult, paths: tuple[str, str] | None) -> Verification:
    """Compare a result with pycocotools. `paths` are its files, if no option changed them."""
    verification = _compare(result, paths)
    on_arm = platform.machine().lower() in ("arm64", "aarch64")
    if on_arm and result.protocol.geometry.draws_polygons and not verification.agrees:
        return replace(verification, note=f"{verification.note} {_ON_ARM}".lstrip())
    return verification


def _compare(result: DetectionResult, paths: tuple[str, str] | None) -> Verification:
    protocol = result.protocol
    protocol.refuse_benchmark("Checking against pycocotools")
    _require_coco_rules(protocol)
    if paths and all(map(os.path.isfile, paths)):  # a pipe cannot be read again
        with contextlib.suppress(Exception):  # pycocotools fails in many ways on other files
            return _verify_files(result, paths)
    try:
        reference = _run_reference(*_rewritten(result.matches), protocol)
    except Exception as error:
        problem = f"pycocotools fails on this input ({type(error).__name__}: {error}): "
        raise InputError(problem + suggest("omit {}.", "verify")) from error
    if result.matches.truth.normalised:  # it would take fractions for pixels
        reference |= {metric.name: math.nan for metric in metrics_of(protocol) if metric.area}
    return Verification(result.metrics, reference, note=_REWRITTEN)


def _rewritten(table: MatchTable) -> tuple[Any, Any]:
    """Return both sides as plain COCO objects, with images and classes numbered in their order."""
    images, classes = table.truth.images, table.truth.classes
    images = replace(images, ids=tuple(range(1, len(images) + 1)))
    classes = replace(classes, ids=tuple(range(1, len(classes) + 1)))
    return (
        dataset_of(replace(table.truth, images=images, classes=classes)),
        records_of(replace(table.detections, images=images, classes=classes)),
    )


def _require_plain(truth: Any, detections: Any) -> None:
    """Raise where pycocotools would silently misread a value that is spelled as text."""
    annotations = truth["annotations"]
    for section, key in (("images", "image_id"), ("categories", "category_id")):
        ids = [item["id"] for item in truth[section]] + [r[key] for r in annotations + detections]
        if len({isinstance(item, str) for item in ids}) > 1:
            raise TypeError(f"{key} is both a number and text")
    if any(isinstance(item[key], str) for item in annotations for key in ("id", "iscrowd")):
        raise TypeError("an annotation's id or iscrowd is text")


def _verify_files(result: DetectionResult, paths: tuple[str, str]) -> Verification:
    protocol = result.protocol
    truth, detections = (json.loads(Path(path).read_bytes()) for path in paths)
    _require_plain(truth, detections)
    reference = _run_reference(truth, detections, protocol)
    ids = [annotation["id"] for annotation in truth["annotations"]]
    trips_on_ids = 0 in ids or len(set(ids)) < len(ids)
    if not trips_on_ids or _largest_difference(result.metrics, reference) <= TOLERANCE:
        return Verification(result.metrics, reference)
    for number, annotation in enumerate(truth["annotations"], 1):
        annotation["id"] = number
    # Read anew: pycocotools has added boxes to the results, which would change their areas.
    renumbered = _run_reference(truth, json.loads(Path(paths[1]).read_bytes()), protocol)
    return Verification(result.metrics, reference, renumbered, _RENUMBERED)


def _require_coco_rules(protocol: Protocol) -> None:
    settable = ("iou_thresholds", "max_dets", "area_ranges", "sigmas")
    coco = resolve_protocol("coco", protocol.iou_type)
    as_coco = coco.derive(**{rule: getattr(protocol, rule) for rule in settable})
    if as_coco != protocol or not protocol.geometry.in_pycocotools:
        raise InputError(
            "pycocotools knows COCO's rules and geometries only: "
            + suggest("use {} with those.", "verify")
        )


def _run_reference(truth: Any, detections: Any, protocol: Protocol) -> Numbers:
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO()
        dataset.dataset = {"info": {}, **truth}
        dataset.createIndex()
        results = dataset.loadRes(detections) if detections else COCO()
        run = COCOeval(dataset, results, protocol.iou_type)
        run.params.iouThrs = np.array(protocol.iou_thresholds)
        run.params.maxDets = list(protocol.max_dets)
        run.params.areaRng = [[low, high] for _, low, high in protocol.area_ranges]
        if protocol.sigmas:
            run.params.kpt_oks_sigmas = np.array(protocol.sigmas)
        run.evaluate()
        run.accumulate()
    # Its own `summarize` knows only the default caps and ranges; this takes the same means.
    numbers = {}
    for metric in metrics_of(protocol):
        values = run.eval["recall" if metric.quantity == "recall" else "precision"]
        if metric.iou is not None:
            values = values[np.isclose(protocol.iou_thresholds, metric.iou, rtol=0, atol=1e-6)]
        values = values[..., metric.area, metric.cap]
        numbers[metric.name] = defined_mean(values[values > -1])
    return numbers


def _largest_difference(ours: Numbers, theirs: Numbers) -> float:
    first, second = (np.array(list(column.values())) for column in (ours, theirs))
    if (np.isnan(first) != np.isnan(second)).any():
        return math.inf
    return float(np.nan_to_num(np.abs(first - second)).max())
