"""Reads, checks and scores batches. The caller keeps them, in whatever form suits it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from deteval._api.result import DetectionResult
from deteval._data import Classes, Detections, Entries, GroundTruth, Id, Images
from deteval._data.invalid_rows import InvalidRows
from deteval._data.shapes.base import Shapes
from deteval._detection.pipeline import ScoringOptions, score_joined
from deteval._detection.scores import without_scores
from deteval._detection.validation import validate
from deteval._io.join import align
from deteval._io.join.pairing import pair_detected_images
from deteval._io.join.selection import chosen_classes
from deteval._io.options import ReadOptions
from deteval._io.per_image.columns import ImageColumns
from deteval._io.per_image.samples import SampleOptions, read_samples
from deteval._utils import parallel
from deteval._utils.arrays import is_missing
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import Accept, Finding, Hint, InputError, Log, suggest
from deteval._utils.text import pluralize
from deteval._utils.training_loops import enforce_in_loop
from deteval.evaluator._batch import Batch
from deteval.evaluator._coverage import Expected, check_count, check_repeats, missing_ids
from deteval.protocols import Protocol
from deteval.protocols._published import RuleOptions

_OF_DIVERGED_MODEL = ("non-finite", "invalid-polygon")


@dataclass(frozen=True, eq=False)
class BatchScorer:
    protocol: Protocol
    box_format: BoxFormat = "xyxy"
    target_box_format: BoxFormat = "xyxy"
    ignore_label: Id | None = None
    names: Entries | None = None
    truth: GroundTruth | None = None  # in place of targets
    chosen: ReadOptions = field(default_factory=ReadOptions)  # classes and class_map
    drop_invalid: bool = False
    # If no protocol was named, the targets may state rules, except for these that the caller set.
    fixed_rules: tuple[str, ...] | None = None
    checks_ids: bool = True  # False to pass over the ids of a batch unless all can be used

    def read(self, predictions: Any, targets: Any) -> Batch:
        """Copy everything that scoring needs."""
        if (targets is None) == (self.truth is None):
            has = (
                "has no truth, so it needs"
                if self.truth is None
                else "has its truth, so it takes no"
            )
            raise InputError(f"This evaluator {has} targets beside the predictions.")
        if isinstance(predictions, Mapping) and isinstance(targets, Mapping):
            predictions = {key: predictions[key] for key in targets if key in predictions} | dict(
                predictions
            )
        geometry, by_box = self.protocol.geometry, self.protocol.detection_area == "box"
        reading = SampleOptions(
            "predictions", True, geometry, self.box_format, self.ignore_label, by_box
        )
        detections = self._read_side(predictions, reading._replace(takes_nan_masks=True))
        reading = SampleOptions(
            "targets", False, geometry, self.target_box_format, self.ignore_label
        )
        return Batch.of(detections, None if targets is None else self._read_side(targets, reading))

    def _read_side(self, data: Any, options: SampleOptions) -> ImageColumns:
        side = read_samples(data, options._replace(checks_ids=self.checks_ids))
        if self.checks_ids or None not in side.image_ids:
            return side
        return replace(side, image_ids=[None] * len(side))

    def require_valid(self, batch: Batch, is_first: bool) -> None:
        """Validate now, unless the batch has only boxes and they are plainly valid."""
        is_plain = batch.predictions.shapes is None and (
            self.drop_invalid or _has_valid_numbers(batch)
        )
        if self.truth is not None:  # joining to all of it takes time, so only the first is tried
            is_plain = not is_first and (is_plain or batch.predictions.shapes is not None)
        if is_plain:
            return
        with parallel.using(1):
            truth, detections, _ = self._aligned(batch, ReadOptions(), in_batch=True)
            self._diverged_rows(truth, detections)

    def _diverged_rows(self, truth: GroundTruth, detections: Detections) -> list[InvalidRows]:
        """Return the predictions that are not finite, and raise for any other invalid row."""
        invalid: list[InvalidRows] = []
        validate(truth, detections, self.protocol, True, invalid)
        for kind in () if self.drop_invalid else invalid:
            if kind.code not in _OF_DIVERGED_MODEL or not isinstance(kind.rows, Detections):
                raise kind.to_error()
        return invalid

    def score(
        self, batch: Batch, expected: Expected = None, *, partial: bool = False, n_ranks: int = 1
    ) -> DetectionResult:
        """Score all images. The result holds its findings, and `apply_refusals` acts on them."""
        repeats = batch.repeats()
        log = Log([], check_repeats(batch, repeats, n_ranks))
        batch = batch.without_repeats()
        self._check_coverage(batch, expected, partial, log)
        if repeats:
            log.notes.append(f"Counted once: {pluralize(len(repeats), 'repeat')} of an image.")
        options = ScoringOptions(self._rules, self.chosen, self.drop_invalid)
        truth, detections, joining = self._aligned(batch, options.joining)
        log.notes[:0] = joining.notes
        log.findings.extend(map(self._tolerate_unseen_class, joining.findings))
        # A few images need not show every class, so without a list no class is known to be wrong.
        if partial and self.names is None and self.truth is None and self.chosen.classes:
            present = _classes_present(truth.classes, self.chosen.classes)
            options = replace(options, reading=replace(self.chosen, classes=present or None))
            if not present:
                nothing = truth.images, truth.classes.with_ids([])
                truth, detections = truth.reindex(*nothing), detections.reindex(*nothing)
        try:
            return DetectionResult._of(score_joined(truth, detections, options, log))
        except InputError as error:
            if error.code not in _OF_DIVERGED_MODEL:
                raise
            if not (diverged := self._diverged_rows(truth, detections)):
                raise
        scores = score_joined(truth, detections, replace(options, drop_invalid=True), log)
        return _undefined_by(diverged[0], DetectionResult._of(scores))

    @property
    def _rules(self) -> RuleOptions:
        if self.fixed_rules is None:
            return RuleOptions(self.protocol)
        names = ("iou_type", *self.fixed_rules)
        return RuleOptions(None, {name: getattr(self.protocol, name) for name in names})

    def _check_coverage(self, batch: Batch, expected: Expected, partial: bool, log: Log) -> None:
        if isinstance(expected, Images):
            missing = missing_ids(expected, batch.image_ids or ())
            check_count(len(expected) - len(missing), len(expected), missing, partial, log)
        elif expected is not None:
            check_count(len(batch), expected, [], partial, log)
        elif self.truth is not None:
            total, missing = len(self.truth.images), self.missing_images(batch)
            check_count(total - len(missing), total, missing, partial, log)

    def _tolerate_unseen_class(self, finding: Finding) -> Finding:
        """Without `names`, `class_map` may rename a class that the model has yet to predict."""
        is_in_doubt = self.names is None and Hint("class_map") in finding.hints
        return replace(finding, tolerated=True) if is_in_doubt else finding

    def missing_images(self, batch: Batch | None) -> list[Id]:
        """Return the images of `truth` that are not in the batch."""
        assert self.truth is not None
        arrived = (
            set()
            if batch is None
            else set(pair_detected_images(self.truth, self._detections(batch)).ids)
        )
        return [image_id for image_id in self.truth.images.ids if image_id not in arrived]

    def _detections(self, batch: Batch, in_batch: bool = False) -> Detections:
        ids = batch.image_ids or range(len(batch))
        detections = batch.predictions.build(
            Detections, "predictions", ids, self.box_format, in_batch
        )
        # A model's own names for its labels come before those that were given.
        return (
            detections
            if self.names is None or batch.predictions.names
            else detections.with_class_list(self.names)
        )

    def _aligned(
        self, batch: Batch, options: ReadOptions, in_batch: bool = False
    ) -> tuple[GroundTruth, Detections, Log]:
        detections = self._detections(batch, in_batch)
        if batch.targets is not None:
            ids = batch.image_ids or range(len(batch))
            truth = batch.targets.build(
                GroundTruth, "targets", ids, self.target_box_format, in_batch
            )
            conventions = truth.conventions._replace(box_format_option="target_box_format")
            truth = replace(truth, conventions=conventions)
            return align(
                truth if self.names is None else truth.with_class_list(self.names),
                _by_place(detections),
                options,
                may_scale=True,
            )
        assert self.truth is not None
        missing = set(self.missing_images(batch))
        truth, detections, log = align(self.truth, detections, options, may_scale=True)
        images = truth.images.with_ids(set(truth.images.ids) - missing)
        return truth.reindex(images, truth.classes), detections.reindex(images, truth.classes), log


def _undefined_by(diverged: InvalidRows, result: DetectionResult) -> DetectionResult:
    """Make the scores undefined, because some predictions are not finite."""
    reason = f"{diverged.message()} Look for a diverged model or a half-precision overflow."
    if result.protocol.geometry.key == "masks":
        reason += " NaN in a mask counts as NaN in its score."
    advice = suggest(" The scores are undefined. To score the rest, pass {}.", drop_invalid=True)
    finding = Finding(diverged.code, reason + advice, diverged.count)
    others = (one for one in result.warnings if one.code != diverged.code)
    result = replace(result, warnings=(finding, *others))
    return without_scores(result, f"[{diverged.code}] {reason}")


def apply_refusals(result: DetectionResult, accept: Accept = None) -> DetectionResult:
    """Raise for the caller's mistakes, and make scores that are known to be wrong undefined."""
    warnings, reason = enforce_in_loop(result.warnings, accept)
    result = replace(result, warnings=warnings)
    return result if reason is None or result._withheld else without_scores(result, reason)


def _classes_present(classes: Classes, labels: Sequence[Id]) -> list[Id]:
    """Return those of the labels whose classes have occurred."""
    present = []
    for label in labels:
        with suppress(InputError):
            chosen_classes(classes, [label], [])
            present.append(label)
    return present


def _by_place(detections: Detections) -> Detections:
    """Remove the file names, which could pair the images otherwise than their order has."""
    images = detections.images
    if not any(images.fields):
        return detections
    fields = tuple({k: v for k, v in entry.items() if k != "file_name"} for entry in images.fields)
    return replace(detections, images=replace(images, fields=fields))


def require_compatible(earlier: Sequence[Batch], batch: Batch, title: str) -> None:
    """Refuse a batch that cannot be scored together with the earlier ones."""
    if earlier and (batch.image_ids is None) != (earlier[0].image_ids is None):
        has, have = ("no", "have") if batch.image_ids is None else ("an", "have none")
        raise InputError(
            f"{title} gives its images {has} 'image_id', but the earlier images {have}. "
            "Give every image one, or none.",
            "mixed-image-ids",
        )
    if shapes := _first_shape([batch]):
        try:  # as computing will, which needs one number of keypoints throughout
            type(shapes[0]).concatenate([*_first_shape(earlier), *shapes])
        except InputError as error:
            raise InputError(
                f"{title} does not fit the earlier images. {error}", error.code
            ) from None


def _has_valid_numbers(batch: Batch) -> bool:
    columns = batch.predictions.columns
    if not (np.isfinite(columns["boxes"]).all() and np.isfinite(columns["score"]).all()):
        return False
    if batch.targets is None:
        return True
    boxes, area = batch.targets.columns["boxes"], batch.targets.columns["area"]
    return bool(
        np.isfinite(boxes).all()
        and (boxes[:, 2:] >= 0).all()
        and np.isfinite(area[~is_missing(area)]).all()
    )


def _first_shape(batches: Sequence[Batch]) -> list[Shapes]:
    every = (side.shapes for batch in batches for side in batch.sides)
    return [shapes.take(np.arange(1)) for shapes in islice(filter(None, every), 1)]


def loop_rules(protocol: Protocol, rules: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the conventions of torchvision's and torchmetrics' evaluators, changed by `rules`."""
    for_shapes = {"detection_area": "shape"} if protocol.geometry.shape_type else {}
    return {"zero_area": "derive", **for_shapes, **(rules or {})}
