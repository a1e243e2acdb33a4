"""Scoring in a training loop, one batch at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np

from deteval._utils import parallel
from deteval._utils.arrays import is_missing
from deteval.align import align
from deteval.choices import BoxFormat, IouType, ProtocolName
from deteval.data import Id, Images, as_id, class_entries
from deteval.errors import InputError, emit_warnings, pluralize, short_repr
from deteval.evaluation import score_aligned
from deteval.evaluator.batch import Batch
from deteval.evaluator.coverage import (
    Expected,
    check_expected,
    check_one_rank,
    check_repeats,
    missing_ids,
)
from deteval.evaluator.samples import id_set, read_batch
from deteval.protocols import Protocol, resolve_protocol
from deteval.result import DetectionResult
from deteval.shapes.base import Shapes
from deteval.shapes.boxes import convert_boxes
from deteval.validation import validate

__all__ = ["Evaluator"]

_STATE_SCHEMA = 1
Names = Mapping[Id, str] | Sequence[str] | Sequence[Mapping[str, Any]]


class Evaluator:
    """Collects predictions and targets batch by batch, and scores them as files are scored.

    Parameters
    ----------
    protocol : str or Protocol, default "coco"
        As for :func:`deteval.evaluate`, but with two conventions of torchmetrics unless `rules`
        says otherwise: ``zero_area="derive"`` and, for shapes, ``detection_area="shape"``.
    box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
        The format of the boxes, in pixels.
    target_box_format : str, optional
        The format of the targets' boxes, if it is not that of the predictions.
    iou_type : {"bbox", "segm", "keypoints", "obb"}, optional
        The geometry that is compared. By default the protocol's own.
    iou, max_dets, area_ranges, sigmas, rules : optional
        Changes to the protocol, as for :func:`deteval.evaluate`.
    names : mapping or list, optional
        Every class: a mapping from label to name, a list of names for the labels 0, 1, 2 and so
        on, or COCO's or LVIS's list of categories.
    expected_images : collection of ids or int, optional
        The images that should arrive, or their number. Any that do not are reported.
    strict, drop_invalid : bool, default False
        Refuse what would get a warning; leave out invalid rows instead of refusing their batch.
    threads : int, optional
        By default one per core, up to 16. The result does not depend on it.

    Examples
    --------
    >>> evaluator = Evaluator()
    >>> evaluator.update(
    ...     [{"boxes": [[0, 0, 10, 8]], "scores": [0.9], "labels": [1]}],
    ...     [{"boxes": [[0, 0, 10, 10]], "labels": [1], "image_id": 42}],
    ... )
    >>> evaluator.compute()
    <DetectionResult coco bbox: mmAP 0.7000, mAP@0.5 1.0000, 1 image, 1 class>
    """

    def __init__(
        self,
        protocol: ProtocolName | str | Protocol = "coco",
        box_format: BoxFormat = "xyxy",
        *,
        target_box_format: BoxFormat | None = None,
        iou_type: IouType | None = None,
        iou: float | Sequence[float] | None = None,
        max_dets: int | Sequence[int] | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        sigmas: Sequence[float] | None = None,
        rules: Mapping[str, Any] | None = None,
        names: Names | None = None,
        expected_images: Iterable[Id] | int | None = None,
        strict: bool = False,
        drop_invalid: bool = False,
        threads: int | None = None,
    ) -> None:
        chosen = resolve_protocol(
            protocol, iou_type, iou=iou, max_dets=max_dets, area_ranges=area_ranges,
            sigmas=sigmas, rules=rules,
        )  # fmt: skip
        self._protocol = chosen.derive(**_torchmetrics_rules(chosen) | dict(rules or {}))
        with parallel.using(threads):  # both refuse a bad value now, not after an epoch
            convert_boxes([], box_format, target_box_format or box_format)
        self._box_formats = box_format, target_box_format or box_format
        self._names = _class_entries(names)
        self._expected = _expected(expected_images)
        self._strict, self._drop_invalid = bool(strict), bool(drop_invalid)
        self._threads = None if threads is None else int(threads)
        self._batches: list[Batch] = []
        self._has_merged = False

    @property
    def protocol(self) -> Protocol:
        """The rules that are applied, which every result reports too."""
        return self._protocol

    def update(
        self, predictions: Iterable[Mapping[str, Any]], targets: Iterable[Mapping[str, Any]]
    ) -> None:
        """Check and copy a batch. One that is refused changes nothing.

        Parameters
        ----------
        predictions : iterable of dict
            One dict per image, of arrays, lists or tensors: ``boxes``, ``scores`` and ``labels``.
            Other geometries take ``masks``, ``keypoints`` or ``polygons``.
        targets : iterable of dict
            The same images in the same order, with ``boxes`` or the shapes, and ``labels``. They
            may have ``image_id``, ``iscrowd``, ``area``, ``difficult`` and ``ignore``.
        """
        batch = read_batch(predictions, targets, self._protocol, self._box_formats)
        if len(batch):
            self._require_compatible(batch, "This batch")
            self._require_expected(batch)
            self._require_valid(batch)
            self._batches.append(batch)

    def merge(self, other: Evaluator) -> Self:
        """Add another evaluator's images after this one's.

        Parameters
        ----------
        other : Evaluator
            One with the same protocol and class names. It stays as it is.

        Returns
        -------
        Evaluator
            This evaluator.
        """
        if not isinstance(other, Evaluator):
            raise InputError(f"merge takes one Evaluator: got {short_repr(other)}.")
        ours, theirs = self._protocol.to_dict(), other._protocol.to_dict()
        if differing := [rule for rule in ours if ours[rule] != theirs[rule]]:
            first = differing[0]
            raise InputError(
                f"The evaluators have different protocols: {first} is {short_repr(ours[first])} in "
                f"one and {short_repr(theirs[first])} in the other. Build both alike.",
                "protocol-mismatch",
            )
        if self._names and other._names and self._names != other._names:
            raise InputError("The evaluators have different class names. Build both alike.")
        for batch in other._batches:
            self._require_compatible(batch, "The other evaluator")
        self._batches, self._has_merged = self._batches + other._batches, True
        self._names = self._names or other._names
        if isinstance(self._expected, Images) and isinstance(other._expected, Images):
            self._expected = Images.of(self._expected.ids + other._expected.ids)
        return self

    def compute(self, *, gather: bool | None = None, group: Any = None) -> DetectionResult:
        """Score all that has arrived. The state stays, so updates may go on.

        Parameters
        ----------
        gather : bool, optional
            Score the images of all ranks of ``torch.distributed``. Every rank must then make this
            call, and each gets the same result. Outside a distributed run, it changes nothing.
            By default only this rank's images are scored, with a warning that False turns off.
        group : ProcessGroup, optional
            The ranks to gather, if not all. It implies `gather`.

        Returns
        -------
        DetectionResult
            What :func:`deteval.evaluate` gives for the same rows under :attr:`protocol`.
        """
        whole = self._gathered(group) if gather or group is not None else self
        batch = whole._compacted() or read_batch([], [], self._protocol, self._box_formats)
        repeats = batch.repeats()
        findings = list(check_repeats(batch, repeats))
        batch = batch.without([later for later, _ in repeats])
        with parallel.using(self._threads):
            truth, detections, log = align(*batch.build(self._box_formats, whole._names))
            log.findings[:0] = [*findings, *check_expected(batch, whole._expected)]
            if gather is None and group is None and not self._has_merged:
                log.findings.extend(check_one_rank(_ranks(), len(batch), self._expected))
            if repeats:
                log.notes.append(f"Counted once: {pluralize(len(repeats), 'repeat')} of an image.")
            result = score_aligned(truth, detections, self._protocol, self._drop_invalid, log)
        emit_warnings(result.warnings, strict=self._strict)
        return result

    def missing_images(self) -> list[Id]:
        """List the expected images that have not arrived at this evaluator.

        Returns
        -------
        list
            Their ids. The constructor's `expected_images` must have given ids, not a number.
        """
        if not isinstance(self._expected, Images):
            raise InputError("To learn which images are missing, give expected_images their ids.")
        return missing_ids(self._expected, self._image_ids())

    def reset(self) -> None:
        """Forget every image, and keep the settings."""
        self._batches, self._has_merged = [], False

    def __repr__(self) -> str:
        images = len(set(self._image_ids())) or sum(map(len, self._batches))
        protocol = self._protocol
        return f"<Evaluator {protocol.name} {protocol.iou_type}: {pluralize(images, 'image')}>"

    def __getstate__(self) -> dict[str, Any]:
        """Only builtins, so that the classes behind them are free to change."""
        protocol = vars(self._protocol) | {"area_ranges": [*map(tuple, self._protocol.area_ranges)]}
        batch, expected = self._compacted(), self._expected
        return {
            "schema": _STATE_SCHEMA,
            "protocol": protocol,
            "box_format": self._box_formats[0],
            "target_box_format": self._box_formats[1],
            "names": self._names,
            "expected_images": list(expected.ids) if isinstance(expected, Images) else expected,
            "strict": self._strict,
            "drop_invalid": self._drop_invalid,
            "threads": self._threads,
            "images": None if batch is None else batch.to_state(),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state.get("schema") != _STATE_SCHEMA:
            raise InputError(
                f"This evaluator was stored in format version {short_repr(state.get('schema'))}, "
                f"and this deteval reads version {_STATE_SCHEMA}. Upgrade deteval.",
                "unknown-version",
            )
        protocol = Protocol().derive(**state["protocol"])
        keywords = ("box_format", "expected_images", "strict", "drop_invalid", "threads")
        # A state without the rule `zero_area` had both conventions of torchmetrics built in.
        rules = state["protocol"] if "zero_area" in state["protocol"] else None
        given = {name: state.get(name) for name in (*keywords, "target_box_format")}
        Evaluator.__init__(self, protocol, rules=rules, **given)  # type: ignore[arg-type]
        self._names = state["names"]
        if state["images"] is not None:
            self._batches = [Batch.from_state(state["images"], protocol.geometry)]

    def _compacted(self) -> Batch | None:
        if not self._batches:
            return None
        self._batches = [Batch.concatenate(self._batches)]
        return self._batches[0]

    def _image_ids(self) -> list[Id]:
        return [image_id for batch in self._batches for image_id in batch.image_ids or ()]

    def _gathered(self, group: Any) -> Evaluator:
        if (ranks := _ranks()) is None:
            return self
        evaluators: list[Any] = [None] * ranks.get_world_size(group)
        ranks.all_gather_object(evaluators, self, group=group)
        for other in evaluators[1:]:
            evaluators[0].merge(other)
        return evaluators[0]

    def _require_compatible(self, batch: Batch, title: str) -> None:
        if self._batches and (batch.image_ids is None) != (self._batches[0].image_ids is None):
            has, earlier = ("no", "have") if batch.image_ids is None else ("an", "have none")
            raise InputError(
                f"{title} gives its images {has} 'image_id', but the earlier images {earlier}. "
                "Give every image one, or none.",
                "mixed-image-ids",
            )
        if shapes := _first_shape([batch]):
            try:  # as computing will, which needs one number of keypoints throughout
                type(shapes[0]).concatenate([*_first_shape(self._batches), *shapes])
            except InputError as error:
                message = f"{title} does not fit the earlier images. {error}"
                raise InputError(message, error.code) from None

    def _require_expected(self, batch: Batch) -> None:
        expected = self._expected
        if not isinstance(expected, Images):
            return
        if batch.image_ids is None:
            raise InputError(
                "targets[0] has no 'image_id', which is needed to check it against "
                "expected_images. Add it, or give only the number of images.",
                "missing-field",
            )
        for at, image_id in enumerate(batch.image_ids):
            if expected.resolve(image_id) not in expected.index:
                raise InputError(
                    f"targets[{at}] has the image_id {short_repr(image_id)}, which is not among "
                    f"expected_images, {short_repr(list(expected.ids))}. Check that both are of "
                    "the same split.",
                    "unknown-image",
                )

    def _require_valid(self, batch: Batch) -> None:
        """Validate now, unless the batch has only boxes and they are plainly valid."""
        if batch.targets.shapes is None and (self._drop_invalid or _has_valid_numbers(batch)):
            return
        with parallel.using(1):
            truth, detections, _ = align(
                *batch.build(self._box_formats, self._names, in_batch=True)
            )
            validate(truth, detections, self._protocol, self._drop_invalid)


def _ranks() -> Any:
    """The module ``torch.distributed``, in a distributed run. Otherwise None."""
    ranks = sys.modules.get("torch.distributed")
    return ranks if ranks and ranks.is_available() and ranks.is_initialized() else None


def _torchmetrics_rules(protocol: Protocol) -> dict[str, str]:
    """The conventions of torchvision's and torchmetrics' evaluators."""
    for_shapes = {"detection_area": "shape"} if protocol.geometry.shape_type else {}
    return {"zero_area": "derive", **for_shapes}


def _has_valid_numbers(batch: Batch) -> bool:
    found, wanted = batch.predictions.columns, batch.targets.columns
    area = wanted["area"]
    numbers = found["boxes"], found["score"], wanted["boxes"], area[~is_missing(area)]
    finite = all(np.isfinite(column).all() for column in numbers)
    return finite and bool((wanted["boxes"][:, 2:] >= 0).all())


def _first_shape(batches: Sequence[Batch]) -> list[Shapes]:
    every = (part.shapes for batch in batches for part in (batch.targets, batch.predictions))
    return [shapes.take(np.arange(1)) for shapes in islice(filter(None, every), 1)]


def _class_entries(names: Any) -> dict[Id, dict[str, Any]] | None:
    if names is None:
        return None
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(f"names must be a list or a mapping of names: got {short_repr(names)}.")
    if isinstance(names, Mapping) or not all(isinstance(entry, Mapping) for entry in names):
        return class_entries(names)  # type: ignore[arg-type]
    categories: dict[Id, dict[str, Any]] = {}
    for at, entry in enumerate(names):
        if (class_id := as_id(entry.get("id"))) is None:
            raise InputError(f"names[{at}] has no 'id': got {short_repr(entry)}.", "missing-field")
        categories[class_id] = {
            key: str(entry[key]) for key in ("name", "frequency") if key in entry
        }
    return categories or None


def _expected(images: Any) -> Expected:
    if images is None:
        return None
    if isinstance(images, Integral):
        return int(images)
    return Images.of(id_set(images, "expected_images"))
