"""The one path from input to scores: read, join, validate, match and check.

`run_pipeline` holds the steps after the join. `evaluate`, `Evaluator`, `matching.match`, `load`
and each partition on a cluster call it, so that they cannot disagree.
"""

from __future__ import annotations

import os
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._data.geometry import get_geometry
from deteval._data.invalid_rows import FilteredRows, InvalidRows
from deteval._data.names import class_key
from deteval._data.regions import region_flags, with_marked_regions
from deteval._detection.benchmarks import metric_set_of
from deteval._detection.checks import review
from deteval._detection.checks.given_options import obey_options
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.table import MatchTable
from deteval._detection.scores import DetectionScores, UnfilteredRows, summarise
from deteval._detection.validation import check_has_objects, leave_out_unknown_classes, validate
from deteval._io.inference import Aligned, hold_pipes, load_pair, read_ground_truth
from deteval._io.join.selection import chosen_classes
from deteval._io.options import ReadKeywords, ReadOptions
from deteval._utils import parallel
from deteval._utils.choices import IouType
from deteval._utils.errors import (
    Accept,
    Finding,
    InputError,
    Log,
    suggest,
    traits_of,
)
from deteval._utils.files import PathLike, hold_if_pipe, is_saved_result
from deteval.protocols import Protocol
from deteval.protocols._published import BENCHMARKS, RuleKeywords, RuleOptions
from deteval.protocols._stated import (
    has_shapes_for,
    held_geometry,
    is_upright_as_obb,
    protocol_for,
)


class Frame(typing.Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class CocoObject(typing.Protocol):
    dataset: Any


Input = PathLike | Mapping[Any, Any] | Iterable[Any] | CocoObject | Frame | Annotations


class Options(ReadKeywords, RuleKeywords, total=False):
    """The keywords of `evaluate`, for a function that passes them on."""

    strict: bool
    accept: Accept
    drop_invalid: bool
    threads: int | None


@dataclass(frozen=True)
class ScoringOptions:
    """The keywords of `evaluate`, parsed once."""

    rules: RuleOptions = field(default_factory=RuleOptions)
    reading: ReadOptions = field(default_factory=ReadOptions)
    drop_invalid: bool = False
    strict: bool = False
    accept: Accept = None
    threads: int | None = None

    @classmethod
    def parse(
        cls,
        protocol: str | Protocol | None = None,
        iou_type: IouType | None = None,
        *,
        drop_invalid: bool = False,
        strict: bool = False,
        accept: Accept = None,
        threads: int | None = None,
        **keywords: Any,
    ) -> Self:
        """Sort the keywords into rules, options for reading and options for running."""
        changes = {key: keywords[key] for key in RuleKeywords.__annotations__ if key in keywords}
        reading = {key: value for key, value in keywords.items() if key not in changes}
        rules = RuleOptions.parse(protocol, iou_type, **changes)
        return cls(rules, ReadOptions.parse(reading), drop_invalid, strict, accept, threads)

    @property
    def joining(self) -> ReadOptions:
        """The options for reading and joining. They lack `classes`, which the pipeline applies."""
        return replace(self.reading, classes=None)


@dataclass(frozen=True, eq=False)
class PipelineRun:
    """The matches of a pair of inputs, with what the checks and a saved result need beside them."""

    table: MatchTable
    # The valid rows, before unknown classes were left out and a benchmark filtered them.
    truth: GroundTruth
    detections: Detections
    log: Log  # the notes and findings of reading, joining and the benchmark
    repairs: list[Finding]  # the findings about rows that were changed or left out
    invalid: list[InvalidRows]  # each kind of row that `drop_invalid` left out
    unfiltered: UnfilteredRows | None  # only under a benchmark

    def scores(self) -> DetectionScores:
        """Compute the scores, without notes or warnings."""
        return replace(summarise(self.table), _unfiltered=self.unfiltered)

    def check(self) -> Log:
        """Run the checks, and return all notes and findings, the most telling first."""
        findings, notes = review(self.table, self.truth, self.detections, self.repairs)
        # A misreading may explain what went wrong in reading and joining, and has better advice.
        misread = [finding for finding in findings if traits_of(finding.code).is_misreading]
        others = [finding for finding in findings if finding not in misread]
        # A reader that knows of one itself has better advice still.
        known = [
            one for one in self.log.findings if one.refuses and traits_of(one.code).is_misreading
        ]
        read = [finding for finding in self.log.findings if finding not in known]
        return Log([*self.log.notes, *notes], [*known, *misread, *read, *others])


def run_pipeline(
    truth: GroundTruth,
    detections: Detections,
    options: ScoringOptions,
    log: Log | None = None,
    *,
    keep_unknown_classes: bool = False,
) -> PipelineRun:
    """Take joined inputs through every step up to their matches. Every route calls this.

    The inputs must have been joined with `options.joining`, and `log` is what that reported.
    """
    log, classes = log or Log([], []), options.reading.classes
    # A benchmark's rules for one class may look at the objects of another, so it must see them all.
    is_benchmark = options.rules.protocol._traits.is_benchmark
    if not is_benchmark:
        truth, detections = _of_classes(truth, detections, classes, log)
    protocol = protocol_for(truth, options.rules, log.notes).for_truth(truth)
    _require_complete_rows(truth, detections, protocol, log)
    if is_benchmark or protocol.crowds != "ignore":  # elsewhere a crowd does what a region does
        truth = with_marked_regions(truth)
    is_upright = is_upright_as_obb(truth, protocol)
    invalid: list[InvalidRows] = []
    truth, detections, repairs = validate(
        truth, detections, protocol, options.drop_invalid, invalid
    )
    if is_upright:
        repairs = [replace(finding, tolerated=True) for finding in repairs]
    scored = truth, detections
    if not keep_unknown_classes:
        listing = _listing_all_but(detections.before_join.unlabelled, truth)
        objects, known, unknown = leave_out_unknown_classes(listing, detections, protocol)
        scored, repairs = (objects, known), repairs + (unknown if listing is truth else [])
    unfiltered = None
    if truth.benchmark_class is not None:
        from deteval._detection.benchmarks.mot import apply_rules

        scored, unfiltered = apply_rules(*scored, log), UnfilteredRows(*scored, None)
    if prepare := metric_set_of(protocol).prepare:
        filtered = _of_classes(*prepare(*scored, log), classes, log)
        chosen = None if classes is None else filtered[0].classes.ids
        if (
            chosen
            and not len(filtered[0])
            and len(scored[0].reindex(truth.images, filtered[0].classes))
        ):
            raise InputError(
                f"{protocol.name} scores none of the objects of {list(filtered[0].classes.names)}. "
                + suggest("Choose one of its classes, or pass {}.", protocol="coco"),
                "not-for-benchmark",
            )
        scored, unfiltered = filtered, UnfilteredRows(*(unfiltered or scored)[:2], chosen)
        log.notes.extend(_on_changed_rules(protocol))
    table = match_joined(*scored, protocol)
    return PipelineRun(table, truth, detections, log, repairs, invalid, unfiltered)


def score_joined(
    truth: GroundTruth, detections: Detections, options: ScoringOptions, log: Log | None = None
) -> DetectionScores:
    """Run the pipeline, check and score. The result holds the warnings, but none is emitted."""
    run = run_pipeline(truth, detections, options, log)
    run.repairs.extend(check_has_objects(run.truth))
    checked, result = parallel.run_both(run.check, run.scores)
    return replace(result, warnings=tuple(checked.findings), notes=tuple(checked.notes))


def score_aligned(
    truth: GroundTruth, detections: Detections, protocol: Protocol, drop_invalid: bool = False
) -> DetectionScores:
    """Call `score_joined` with one protocol, which the input does not amend."""
    return score_joined(
        truth, detections, ScoringOptions.parse(protocol, drop_invalid=drop_invalid)
    )


def evaluate_quietly(
    gt: Any,
    dt: Any,
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    **keywords: Unpack[Options],
) -> DetectionScores:
    """Score as `evaluate` does, but neither warn nor refuse: the caller emits the findings."""
    return _read_and_score(gt, dt, ScoringOptions.parse(protocol, iou_type, **keywords))


def evaluate_several(
    gt: Any,
    models: Sequence[Any],
    protocol: str | Protocol | None,
    iou_type: IouType | None,
    **keywords: Unpack[Options],
) -> list[DetectionScores]:
    """Score each model as `evaluate_quietly` does, on ground truth that is read once."""
    options = ScoringOptions.parse(protocol, iou_type, **keywords)
    iou_type = options.rules.protocol.iou_type
    with parallel.using(options.threads):
        gt = hold_if_pipe(gt)
        read = read_ground_truth(gt, iou_type, options.joining, options.drop_invalid)
    truth = read if isinstance(read, GroundTruth) else None
    results = []
    for dt in models:
        results.append(_read_and_score(gt, dt, options, truth))
        if isinstance(dt, str | os.PathLike) and is_saved_result(os.fspath(dt)):
            _require_same_objects(os.fspath(dt), results[-1], options)
    return results


def _require_same_objects(path: str, result: DetectionScores, options: ScoringOptions) -> None:
    """Refuse a saved result as a model if it was scored on other objects than `result` was.

    It holds only the detections of its own images and classes, so it would lose unfairly.
    """
    reading, truth = options.reading, result.matches.truth
    chosen = ReadOptions(
        classes=reading.classes, class_map=reading.class_map, image_list=reading.image_list
    )
    alike = replace(options, rules=RuleOptions(result.protocol), reading=chosen)
    with suppress(InputError):  # as when it lacks a chosen class
        if _have_same_objects(_read_and_score(path, path, alike).matches.truth, truth):
            return
    raise InputError(
        f"{path} was scored on other objects than those of {truth.origin.name}. "
        + suggest(
            "Give the {}, {} and {} that it was saved with, ", "classes", "class_map", "image_list"
        )
        + "or give the file of its detections.",
        "not-comparable",
    )


def _have_same_objects(first: GroundTruth, second: GroundTruth) -> bool:
    """Compare boxes and the sizes of classes. Ids may differ, as they do in a training loop."""
    by_name = first.classes.has_names and second.classes.has_names
    counts, boxes = [], []
    for truth in (first, second):
        objects = truth.take(~region_flags(truth))
        sizes = zip(truth.classes.names, np.bincount(objects.label).tolist(), strict=False)
        counts.append(sorted((class_key(name) if by_name else "", n) for name, n in sizes if n))
        boxes.append(np.sort(objects.boxes, axis=0))
    return counts[0] == counts[1] and np.allclose(boxes[0], boxes[1], rtol=1e-5, atol=1e-3)


def _read_and_score(
    gt: Any, dt: Any, options: ScoringOptions, truth: GroundTruth | None = None
) -> DetectionScores:
    """Read, join and score two inputs. `truth` is `gt`, if that has been read already."""
    rules, iou_type = options.rules, options.rules.protocol.iou_type
    with parallel.using(options.threads):
        gt, dt = hold_pipes(gt, dt)
        if truth is None:
            aligned = load_pair(gt, dt, iou_type, options.joining, options.drop_invalid)
        else:  # its reader has applied the box format
            remaining = replace(options.joining, gt_box_format=None)
            aligned = load_pair(truth, dt, iou_type, remaining, options.drop_invalid)
        if rules.named is None and "iou_type" not in rules.changes:
            options, aligned = _with_held_shapes(gt, dt, aligned, options)
        result = score_joined(*aligned[:2], options, aligned[2])
    findings = tuple(obey_options(result.warnings, options.reading))
    return replace(result, warnings=findings, _keeps_cap=rules.chooses_max_dets)


def _with_held_shapes(
    gt: Any, dt: Any, aligned: Aligned, options: ScoringOptions
) -> tuple[ScoringOptions, Aligned]:
    """Read the inputs again if the detections have only shapes, and the ground truth has such."""
    held = held_geometry(*aligned[:2])
    if held is None or isinstance(gt, Iterator) or isinstance(dt, Iterator):  # these are used up
        return options, aligned
    try:
        truth, detections, log = load_pair(gt, dt, held, options.joining, options.drop_invalid)
    except InputError as error:
        if error.code != "missing-shape":
            raise
        return options, aligned
    if detections.shapes is None or not has_shapes_for(truth, held):
        return options, aligned
    log.notes.append(
        f"The detections are {get_geometry(held).noun} without boxes, and were scored as such. "
        + suggest("{} scores the upright boxes around them.", iou_type="bbox")
    )
    rules = RuleOptions(None, {**options.rules.changes, "iou_type": held})
    return replace(options, rules=rules), (truth, detections, log)


def _of_classes(
    truth: GroundTruth, detections: Detections, classes: Sequence[Id] | None, log: Log
) -> tuple[GroundTruth, Detections]:
    """Keep the rows of the chosen classes, or all rows if none are chosen."""
    if classes is None:
        return truth, detections
    tables = truth.images, chosen_classes(truth.classes, classes, log.notes)
    if not detections.metadata.has_classes and len(tables[1]):  # they may be of any class
        class_ids = [tables[1].ids[0]] * len(detections.classes)
        return truth.reindex(*tables), detections.reindex(*tables, class_ids=class_ids)
    return truth.reindex(*tables), detections.reindex(*tables)


def _listing_all_but(unlisted: Sequence[Id], truth: GroundTruth) -> GroundTruth:
    """Give ground truth without a list of classes one that lacks these, if there are any."""
    if not unlisted or truth.classes.declared is not None:
        return truth
    is_listed = truth.classes.with_ids(unlisted).positions(truth.classes.ids) < 0
    is_listed[truth.label[~region_flags(truth)]] = True
    return replace(truth, classes=replace(truth.classes, declared=is_listed))


def _require_complete_rows(
    truth: GroundTruth, detections: Detections, protocol: Protocol, log: Log
) -> None:
    """Refuse saved rows that a benchmark has filtered, unless this protocol would do the same."""
    marks = {
        role: mark
        for role, rows in (("gt", truth), ("dt", detections))
        for mark in rows.metadata.findings
        if isinstance(mark, FilteredRows)
    }
    for role, mark in marks.items():
        saved = metric_set_of(protocol.derive(summary=mark.summary))
        is_same = saved.prepare is metric_set_of(protocol).prepare
        if role in saved.changes and (not is_same or (saved.drops_regions and "dt" not in marks)):
            raise InputError(mark.message, mark.code)
    log.findings[:] = [one for one in log.findings if not isinstance(one, FilteredRows)]


def _on_changed_rules(protocol: Protocol) -> list[str]:
    if (published := BENCHMARKS.get(protocol.summary)) is None:
        return []
    # A training loop sets these two by itself, and they change no benchmark's numbers.
    if published == protocol.derive(
        zero_area=published.zero_area, detection_area=published.detection_area
    ):
        return []
    return [
        f"The numbers of {published.name} follow its own rules; those that were changed serve mmAP."
    ]
