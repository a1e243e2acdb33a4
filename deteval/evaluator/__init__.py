"""Scoring in a training loop, one batch at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

from deteval._api.result import DetectionResult
from deteval._data import GroundTruth, Id, Images, as_id, class_entries
from deteval._data.shapes.boxes import convert_boxes
from deteval._data.stored_rows import rows_from_state, rows_to_state
from deteval._detection.pipeline import Input
from deteval._io.options import ReadOptions, as_labels, checked_class_map
from deteval._io.per_image.samples import id_set
from deteval._io.read import read_alone
from deteval._utils import parallel
from deteval._utils.choices import BoxFormat, IouType, ProtocolName
from deteval._utils.errors import (
    Accept,
    Finding,
    InputError,
    Log,
    check_accept,
    emit_warnings,
    enforce,
    short_repr,
    suggest,
)
from deteval._utils.ranks import shares_to_score
from deteval._utils.states import require_known_version
from deteval._utils.text import pluralize
from deteval.evaluator._batch import Batch
from deteval.evaluator._coverage import Expected, FirstArrivals, count_of, missing_ids
from deteval.evaluator._scoring import BatchScorer, apply_refusals, loop_rules, require_compatible
from deteval.protocols import Protocol
from deteval.protocols._published import RuleOptions

__all__ = ["Evaluator"]

_STATE_SCHEMA = 3
_SCORER_KEYWORDS = ("box_format", "target_box_format", "ignore_label", "drop_invalid")
Names = Mapping[Id, str] | Sequence[str] | Sequence[Mapping[str, Any]]


class Evaluator:
    """Collects predictions and targets batch by batch, and scores them as files are scored.

    It raises for the caller's mistakes, such as reused ids or missing images, but never because
    the predictions are poor. Scores that are known to be wrong are NaN, with a warning.

    Parameters
    ----------
    protocol : str or Protocol, optional
        As for `deteval.evaluate`, but with two conventions of torchmetrics unless `rules`
        says otherwise: ``zero_area="derive"`` and, for shapes, ``detection_area="shape"``.
    box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
        The format of the boxes, in pixels. A framework's own objects are read in their own.
    target_box_format : str, optional
        The format of the targets' boxes, if it is not that of the predictions.
    truth : path, or data in memory, optional
        The whole ground truth, as for `deteval.evaluate`. `update` then takes no targets.
        All its images must arrive, unless `expected_images` names fewer.
    ignore_label : int or str, optional
        The label of rows to leave out on both sides. Padding with an empty box needs none.
    classes, class_map, split : optional
        What is scored, as for `deteval.evaluate`. `split` needs `truth`.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry that is compared. By default the protocol's own.
    iou, max_dets, area_ranges, sigmas, rules : optional
        Changes to the protocol, as for `deteval.evaluate`.
    names : mapping or list, optional
        Every class: a mapping from label to name, a list of names for the labels 0, 1, 2 and so
        on, or COCO's or LVIS's list of categories. With `truth`, they name only the predictions.
    expected_images : collection of ids or int, optional
        The images that should arrive, or their number. `compute` refuses any other set.
    strict, drop_invalid : bool, default False
        Refuse what would get a warning; leave out invalid rows instead of refusing their batch.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead, with the scores of the input as it
        was given: see docs/warnings.md.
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
        protocol: ProtocolName | str | Protocol | None = None,
        box_format: BoxFormat = "xyxy",
        *,
        target_box_format: BoxFormat | None = None,
        truth: Input | None = None,
        ignore_label: Id | None = None,
        classes: Sequence[Id] | None = None,
        class_map: Mapping[Id, Id] | None = None,
        split: str | None = None,
        iou_type: IouType | None = None,
        iou: float | Sequence[float] | None = None,
        max_dets: int | Sequence[int] | None = None,
        area_ranges: Mapping[str, tuple[float, float]] | None = None,
        sigmas: Sequence[float] | None = None,
        rules: Mapping[str, Any] | None = None,
        names: Names | None = None,
        expected_images: Iterable[Id] | int | None = None,
        strict: bool = False,
        accept: Accept = None,
        drop_invalid: bool = False,
        threads: int | None = None,
    ) -> None:
        requested = RuleOptions.parse(
            protocol,
            iou_type,
            iou=iou,
            max_dets=max_dets,
            area_ranges=area_ranges,
            sigmas=sigmas,
            rules=rules,
        )
        chosen = requested.protocol
        all_rules = loop_rules(chosen, rules)
        fixed = tuple({**all_rules, **requested.changes})
        with parallel.using(threads):  # these refuse a bad value now, not after an epoch
            convert_boxes([], box_format, target_box_format or box_format)
            self._scorer = BatchScorer(
                chosen.derive(**all_rules),
                box_format,
                target_box_format or box_format,
                None if ignore_label is None else as_labels([ignore_label], "ignore_label")[0],
                _class_entries(names),
                _whole_truth(truth, chosen, target_box_format, split),
                ReadOptions(
                    classes=None if classes is None else as_labels(classes, "classes"),
                    class_map=checked_class_map(class_map) if class_map else None,
                ),
                bool(drop_invalid),
                fixed if protocol is None else None,
            )
        self._expected = _expected(expected_images)
        self._strict = bool(strict)
        self._accept = check_accept(accept)
        if self._scorer.truth is not None:  # what is wrong with it is known before any training
            enforce(self._scorer.truth.metadata.findings, self._accept)
        self._threads = None if threads is None else int(threads)
        self._batches: list[Batch] = []
        self._arrivals: FirstArrivals | None = None  # an index of the batches, built on use
        self._n_merged = 1  # the evaluators whose images this one holds, itself included

    @property
    def protocol(self) -> Protocol:
        """The rules, before any that the targets state. A result has those that were applied."""
        return self._scorer.protocol

    def update(self, predictions: Any, targets: Any = None) -> None:
        """Check and copy a batch. One that is refused changes nothing.

        Parameters
        ----------
        predictions : iterable or mapping
            For each image, a framework's own object (see docs/training.md) or a dict of arrays,
            lists or tensors: ``boxes``, ``scores`` and ``labels``. Other geometries take ``masks``,
            ``keypoints``, ``polygons`` or ``boxes3d``. The keys of a mapping are the images' ids or
            file names.
        targets : iterable or mapping, optional
            The same images in the same order, with ``boxes`` or the shapes, and ``labels``. They
            may have ``image_id``, ``iscrowd``, ``area``, ``difficult`` and ``ignore``, and other
            keys become attributes. They are needed unless the evaluator has its `truth`.
        """
        batch = self._scorer.read(predictions, targets)
        if len(batch):
            require_compatible(self._batches, batch, "This batch")
            self._require_expected(batch)
            self._scorer.require_valid(batch, is_first=not self._batches)
            arrivals = self._arrivals = self._arrivals or FirstArrivals(self._batches)
            enforce(arrivals.check(batch), self._accept)
            arrivals.add(batch)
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
        ours, theirs = self.protocol.to_dict(), other.protocol.to_dict()
        if differing := [rule for rule in ours if ours[rule] != theirs[rule]]:
            first = differing[0]
            raise InputError(
                f"The evaluators have different protocols: {first} is {short_repr(ours[first])} in "
                f"one and {short_repr(theirs[first])} in the other. Build both alike.",
                "protocol-mismatch",
            )
        names = self._scorer.names, other._scorer.names
        if all(names) and names[0] != names[1]:
            raise InputError("The evaluators have different class names. Build both alike.")
        if other._batches and (other._batches[0].targets is None) != (
            self._scorer.truth is not None
        ):
            raise InputError("Only one of the evaluators was given its truth. Build both alike.")
        for batch in other._batches:
            require_compatible(self._batches, batch, "The other evaluator")
        self._batches, self._arrivals = self._batches + other._batches, None
        self._n_merged += other._n_merged
        self._scorer = replace(self._scorer, names=names[0] or names[1])
        if isinstance(self._expected, Images) and isinstance(other._expected, Images):
            self._expected = Images.of(self._expected.ids + other._expected.ids)
        return self

    def compute(
        self, *, gather: bool | None = None, group: Any = None, partial: bool = False
    ) -> DetectionResult:
        """Score all that has arrived. The state stays, so updates may go on.

        Parameters
        ----------
        gather : bool, optional
            Score the images of all ranks of ``torch.distributed``. Every rank must then make this
            call, and each gets the same result. Outside a distributed run, it changes nothing.
            False scores this rank's images alone. In a distributed run one of the two is needed,
            unless this rank has all the expected images.
        group : ProcessGroup, optional
            The ranks to gather, if not all. It implies `gather`.
        partial : bool, default False
            Score the images that have arrived, although more are expected. This is for a sanity
            check, or a look in the middle of an epoch.

        Returns
        -------
        DetectionResult
            What `deteval.evaluate` gives for the same rows under `protocol`. Where that would
            refuse the boxes' layout, their unit or a class offset, every score is NaN, and
            ``result.undefined`` gives the reason.

        Raises
        ------
        InputError
            If ranks were not gathered, images are missing or extra, or ids were reused.
        """
        whole, findings = self._gathered(gather, group)
        scorer = whole._scorer
        batch = whole._compacted() or scorer.read([], [] if scorer.truth is None else None)
        enforce(findings, self._accept)  # first, because it explains any missing images
        with parallel.using(self._threads):
            result = scorer.score(batch, whole._expected, partial=partial, n_ranks=whole._n_merged)
        result = replace(result, warnings=(*findings, *result.warnings))
        result = apply_refusals(result, self._accept)
        emit_warnings(result.warnings, strict=self._strict, accept=self._accept)
        return result

    def missing_images(self) -> list[Id]:
        """List the expected images that have not arrived at this evaluator.

        Returns
        -------
        list
            Their ids. The constructor must have been given `truth`, or ids as `expected_images`.
        """
        if self._expected is None and self._scorer.truth is not None:
            return self._scorer.missing_images(self._compacted())
        if not isinstance(self._expected, Images):
            raise InputError("To learn which images are missing, give expected_images their ids.")
        return missing_ids(self._expected, self._image_ids())

    def reset(self) -> None:
        """Forget every image, and keep the settings."""
        self._batches, self._arrivals, self._n_merged = [], None, 1

    def __repr__(self) -> str:
        images = len(set(self._image_ids())) or sum(map(len, self._batches))
        protocol = self.protocol
        return f"<Evaluator {protocol.name} {protocol.iou_type}: {pluralize(images, 'image')}>"

    def __getstate__(self) -> dict[str, Any]:
        """Return only builtins, so that the classes behind them are free to change."""
        scorer, batch, expected = self._scorer, self._compacted(), self._expected
        return {
            "schema": _STATE_SCHEMA,
            "protocol": scorer.protocol.to_state(),
            **{name: getattr(scorer, name) for name in _SCORER_KEYWORDS},
            "classes": scorer.chosen.classes,
            "class_map": scorer.chosen.class_map,
            "fixed_rules": scorer.fixed_rules,
            "names": scorer.names,
            "truth": None if scorer.truth is None else rows_to_state(scorer.truth),
            "expected_images": list(expected.ids) if isinstance(expected, Images) else expected,
            "strict": self._strict,
            "accept": sorted(self._accept),
            "threads": self._threads,
            "n_merged": self._n_merged,
            "images": None if batch is None else batch.to_state(),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        require_known_version("This evaluator", state.get("schema"), _STATE_SCHEMA)
        protocol = Protocol.from_state(state["protocol"])
        keywords = (
            *_SCORER_KEYWORDS,
            "classes",
            "class_map",
            "expected_images",
            "strict",
            "accept",
            "threads",
        )
        # A state without the rule `zero_area` had both conventions of torchmetrics built in.
        rules = state["protocol"] if "zero_area" in state["protocol"] else None
        settings: Any = {name: state.get(name) for name in keywords}
        Evaluator.__init__(self, protocol, rules=rules, **settings)
        truth = rows_from_state(GroundTruth, state["truth"]) if state.get("truth") else None
        fixed = state.get("fixed_rules")
        self._scorer = replace(self._scorer, names=state["names"], truth=truth, fixed_rules=fixed)
        self._n_merged = state.get("n_merged", 1)
        if state["images"] is not None:
            self._batches = [Batch.from_state(state["images"], protocol.geometry)]

    def _compacted(self) -> Batch | None:
        if not self._batches:
            return None
        if len(self._batches) > 1:
            self._batches, self._arrivals = [Batch.concatenate(self._batches)], None
        return self._batches[0]

    def _image_ids(self) -> list[Id]:
        return [image_id for batch in self._batches for image_id in batch.image_ids or ()]

    def _gathered(self, gather: bool | None, group: Any) -> tuple[Evaluator, list[Finding]]:
        """Return an evaluator with the images to score, and any finding about ranks."""
        batch, truth, expected = self._compacted(), self._scorer.truth, self._expected
        n_images = 0 if batch is None else len(batch) - len(batch.repeats())
        if expected is None and truth is not None:
            expected = truth.images
        if gather is None and self._n_merged > 1:  # the caller has merged the ranks by hand
            gather = False
        # Every rank has the ground truth already, so it is not sent.
        share = object.__new__(Evaluator)
        vars(share).update(vars(self), _scorer=replace(self._scorer, truth=None))
        (whole, *others), findings = shares_to_score(
            share, gather, group, n_images, count_of(expected)
        )
        whole._scorer = replace(whole._scorer, truth=truth)
        for other in others:
            whole.merge(other)
        return whole, findings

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


def _whole_truth(
    source: Any, protocol: Protocol, box_format: BoxFormat | None, split: str | None
) -> GroundTruth | None:
    if source is None:
        if split is not None:
            raise InputError(suggest("{} needs {} too.", "split", "truth"))
        return None
    options = ReadOptions(gt_box_format=box_format, split=split)
    truth = read_alone(source, protocol.iou_type, False, options, log := Log([], []))
    if not truth.metadata.has_image_ids:
        raise InputError(
            suggest("The images of {} need ids or file names.", "truth"), "missing-field"
        )
    return cast(GroundTruth, truth.with_log(log).with_metadata(image_list=None))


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
