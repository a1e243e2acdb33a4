"""`tracking.evaluate`: reads and joins the inputs, applies the rules, checks and scores."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

import numpy as np

from deteval._data import Annotations, Classes, Detections, GroundTruth, Id, used_ids
from deteval._data.distractors import (
    PEDESTRIAN,
    PEDESTRIAN_ENTRIES,
    are_custom_classes,
    class_flags,
    custom_classes_note,
)
from deteval._io.inference import hold_pipes, load_pair, read_candidates
from deteval._io.join.selection import chosen_classes, class_ids
from deteval._io.options import ReadKeywords, ReadOptions, SourceOptions
from deteval._utils import parallel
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
from deteval._utils.params import check_choice
from deteval._utils.text import pluralize
from deteval.tracking import _checks
from deteval.tracking._coverage import Coverage, check_coverage, measure_coverage
from deteval.tracking._files import Batch, check_sequences, chosen_sequences, list_batches
from deteval.tracking._result import Scores, TrackingResult
from deteval.tracking._rules import (
    MOT_RULES,
    PLAIN,
    POOLED,
    RULES,
    Context,
    RulesName,
    pedestrian_number,
    stated_rules,
)
from deteval.tracking._scoring import Part, score_parts
from deteval.tracking._sequences import Sequences

if TYPE_CHECKING:
    from deteval._detection.pipeline import Input

_POOR_FIT = 0.5  # the share of the smaller side's boxes that match


def evaluate(
    gt: Input,
    dt: Input,
    protocol: RulesName | None = None,
    *,
    sequences: str | Iterable[str] | None = None,
    drop_invalid: bool = False,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> TrackingResult:
    """Score a multi-object tracker with HOTA, CLEAR and Identity, as TrackEval does.

    Parameters
    ----------
    gt, dt : path or data
        The true tracks and the tracker's, in any form that `deteval.evaluate` takes and that has
        track ids. Every box counts, whatever its score, except the tracker's without an id.
    protocol : {"mot15", "mot17", "mot20", "kitti", "bdd100k", "plain"}, optional
        By default, the rules of the benchmark that the files are of. Other data is scored by
        "plain": class by class.
    sequences : str or sequence of str, optional
        Score only these. A name may be a pattern, such as ``"*-FRCNN"``.
    drop_invalid, strict, accept, threads : optional
        As for `deteval.evaluate`.
    **options
        The keywords of `deteval.evaluate` that say how input is read, such as `dt_image_offset`.

    Returns
    -------
    TrackingResult
        The metrics overall, by class and by sequence, and the frames in which identities changed.

    Raises
    ------
    InputError
        If an input cannot be read or seems to be misread, has no track ids or one twice in a
        frame, or if the tracker has no output for a sequence or has clearly not run on all of it.

    Examples
    --------
    >>> evaluate("fixtures/tracking/gt", "fixtures/tracking/dt")
    <TrackingResult: HOTA 0.6507, MOTA 0.9125, IDF1 0.6154>
    """
    emit = partial(emit_warnings, strict=strict, accept=accept)
    running: dict[str, Any] = {"drop_invalid": drop_invalid, "accept": accept, "threads": threads}
    return score_tracker(gt, dt, protocol, emit, sequences=sequences, **running, **options)[0]


def score_tracker(
    gt: Input,
    dt: Input,
    protocol: str | None,
    emit: Callable[[list[Finding]], tuple[Finding, ...]],
    *,
    keeps_rows: bool = False,
    sequences: str | Iterable[str] | None = None,
    drop_invalid: bool = False,
    accept: Accept = None,
    threads: int | None = None,
    **options: Any,
) -> tuple[TrackingResult, list[Part]]:
    """Score as `evaluate` does, and return the parts too. `emit` warns of findings, or refuses."""
    stated = None if protocol is None else str(protocol).lower()
    check_choice(stated or PLAIN, "protocol", list(RULES))
    patterns = [sequences] if isinstance(sequences, str) else list(map(str, sequences or ()))
    settings = _Settings(stated, patterns, drop_invalid, check_accept(accept), keeps_rows)
    reading, log = ReadOptions.parse(options), Log([], [])
    with parallel.using(threads):
        batches = list_batches(*hold_pipes(gt, dt), replace(reading, classes=None), patterns, log)
        enforce(log.findings, accept)
        outcomes = _score_batches(batches, settings, log)
    _require_scored_boxes(outcomes, dt)
    applied = Counter(one.protocol for one in outcomes if one.parts) or Counter([stated or PLAIN])
    rules = applied.most_common()[0][0]
    log.notes.extend(dict.fromkeys(note for one in outcomes for note in one.log.notes))
    is_pooled = any(part.class_name in POOLED.names for one in outcomes for part in one.parts)
    for name in applied:
        pooled = "all classes are scored as one, since a side states none"
        log.notes.append(f"Rules of {name}: {pooled if is_pooled else RULES[name].summary}.")
    if unscored := sorted({name for one in outcomes for name in one.boxes.unscored_classes}):
        log.notes.append(f"Left out, as the rules do not score them: {short_repr(unscored)}.")
    if n_unconfirmed := sum(outcome.boxes.n_unconfirmed for outcome in outcomes):
        boxes = pluralize(n_unconfirmed, "box", "boxes")
        log.notes.append(f"Left out as unconfirmed: {boxes} with an id of -1, or without one.")
    findings = _merged(_findings_of_run(outcomes))
    findings += check_coverage([video for one in outcomes for video in one.coverage], _name_of(dt))
    warnings = emit([*log.findings, *findings])
    classes = _scored_classes(outcomes, reading.classes, log)
    parts = [part for one in outcomes for part in one.parts if part.class_name in classes]
    if not any(part.counts["GT_Dets"] for part in parts):
        problem = f"The ground truth has no objects that count under the rules of {rules}. "
        advice = suggest("Check that it is the labelled split, and check {}.", "protocol")
        raise InputError(problem + advice, "no-annotations")
    lengths = {name: n for outcome in outcomes for name, n in outcome.lengths.items()}
    names, notes = tuple(lengths), tuple(log.notes)
    groups = {} if reading.classes else RULES[rules].groups
    scores = Scores.of(parts, names, classes)
    return TrackingResult(rules, classes, names, notes, warnings, scores, lengths, groups), parts


class _Settings(NamedTuple):
    protocol: str | None
    patterns: Sequence[str]
    drop_invalid: bool
    accept: frozenset[str]
    keeps_rows: bool  # each part holds its rows
    # What only all videos together show:
    is_pooled: bool = False
    has_several_classes: bool = False  # the tracker has


class _Boxes(NamedTuple):
    """What a batch shows of the tracker's output, for the decisions about the whole run."""

    n_boxes: int
    n_unconfirmed: int
    classes: frozenset[Id]  # as the tracker writes them; none if it states none
    unscored_classes: Sequence[str]  # by the rules
    lacks_pedestrians: bool  # the rules score them alone, and no box has their class


class _Outcome(NamedTuple):
    """What is kept of a batch once it has been scored."""

    protocol: str
    lengths: Mapping[str, int]  # of its sequences
    classes: Mapping[Id, str]  # those that the ground truth or the rules have
    parts: list[Part]
    log: Log
    boxes: _Boxes
    lacks_classes: bool  # a side has rows, and states no classes
    renamed: frozenset[Id]  # the classes of `class_map` that its files have
    # In MOT text: each class number, and whether any row of it is flagged 0, or otherwise.
    class_flags: set[tuple[int, bool]]
    coverage: list[Coverage]  # of each sequence that has output


def _score_batches(batches: Sequence[Batch], settings: _Settings, log: Log) -> list[_Outcome]:
    """Score each batch, and once more where the others show that its classes were misjudged."""
    outcomes = parallel.map_all(partial(_score_batch, settings=settings), batches, "Scoring")
    applied = {outcome.protocol for outcome in outcomes if outcome.parts}
    if PLAIN in applied and len(applied) > 1:
        return _score_batches(batches, settings._replace(protocol=PLAIN), log)
    flags = set[tuple[int, bool]]().union(*(outcome.class_flags for outcome in outcomes))
    if not are_custom_classes(flags) or settings.protocol not in (None, PLAIN):
        return _with_classes_alike(batches, outcomes, settings)
    names: dict[Id, str] = {abs(number): str(abs(number)) for number, _ in sorted(flags)}
    log.notes.append(custom_classes_note(number for number, _ in flags))
    named = [_with_custom_classes(batch, names) for batch in batches]
    outcomes = parallel.map_all(partial(_score_batch, settings=settings), named, "Scoring")
    outcomes = _with_classes_alike(named, outcomes, settings)
    for notes in (outcome.log.notes for outcome in outcomes):  # the user has given no names
        notes[:] = (note for note in notes if not note.startswith("The ground truth's class names"))
    return outcomes


def _with_custom_classes(batch: Batch, names: dict[Id, str]) -> Batch:
    """Make the class numbers of MOT text the classes: of files, or of rows that have been read."""
    if not isinstance(truth := batch.gt, GroundTruth) or truth.benchmark_class is None:
        return batch._replace(options=replace(batch.options, gt_names=names))
    classes = Classes.of((), {key: {"name": name} for key, name in names.items()})
    numbers, codes = np.unique(np.abs(truth.benchmark_class), return_inverse=True)
    label = classes.positions(numbers.tolist())[codes]
    truth = replace(truth, classes=classes, label=label, benchmark_class=None)
    if isinstance(detections := batch.dt, Detections):  # a join has named class 1 a pedestrian
        detections = replace(detections, classes=Classes.of(detections.classes.ids))
    return batch._replace(gt=truth.with_metadata(has_classes=True), dt=detections)


def _with_classes_alike(
    batches: Sequence[Batch], outcomes: list[_Outcome], settings: _Settings
) -> list[_Outcome]:
    """Score again the videos that took their one class for the only one of the run."""
    names = {part.class_name for outcome in outcomes for part in outcome.parts}
    settings = settings._replace(
        is_pooled=len(names) > 1 and any(outcome.lacks_classes for outcome in outcomes),
        has_several_classes=len({key for one in outcomes for key in one.boxes.classes}) > 1,
    )

    def rescored(at: int) -> _Outcome:
        outcome = outcomes[at]
        if outcome.protocol in MOT_RULES:
            differs = settings.has_several_classes and len(outcome.boxes.classes) == 1
        else:
            is_by_class = tuple(outcome.classes.values()) != tuple(POOLED.names)
            differs = outcome.protocol == PLAIN and settings.is_pooled and is_by_class
        return _score_batch(batches[at], settings) if differs else outcome

    return parallel.map_all(rescored, range(len(batches)), "Scoring")


def _name_of(dt: Any) -> str:
    return os.fspath(dt) if isinstance(dt, str | os.PathLike) else "The tracker's output"


def _require_scored_boxes(outcomes: Sequence[_Outcome], dt: Any) -> None:
    """Refuse a tracker of which no box in any video has an id, or a class that counts."""
    tracked = [outcome.boxes for outcome in outcomes if outcome.boxes.n_boxes]
    name = _name_of(dt)
    if tracked and all(boxes.n_unconfirmed == boxes.n_boxes for boxes in tracked):
        raise _checks.no_tracks(name, is_tracker=True)
    if tracked and all(boxes.lacks_pedestrians for boxes in tracked):
        classes = sorted({label for boxes in tracked for label in boxes.unscored_classes})
        raise InputError(
            f"{name} has the classes {short_repr(classes)}, and MOTChallenge's labels count "
            "only those called person or pedestrian. "
            + suggest("Name the classes with {}, or rename one with {}.", "dt_names", "class_map"),
            "no-shared-classes",
        )


def _findings_of_run(outcomes: Sequence[_Outcome]) -> list[Finding]:
    """Leave out the findings that a video lacks a class, if another video has it."""
    renamed = {key for outcome in outcomes for key in outcome.renamed}

    def count(outcome: _Outcome, code: str) -> int:
        return sum(finding.count for finding in outcome.log.findings if finding.code == code)

    refuted = set()
    if all(count(one, "unused-option") <= len(renamed - one.renamed) for one in outcomes):
        refuted.add("unused-option")
    if not all(count(one, "no-shared-classes") for one in outcomes if one.boxes.n_boxes):
        refuted.add("no-shared-classes")
    findings = (finding for outcome in outcomes for finding in outcome.log.findings)
    return [finding for finding in findings if len(outcomes) == 1 or finding.code not in refuted]


def _score_batch(batch: Batch, settings: _Settings) -> _Outcome:
    reading = "bbox", batch.options, settings.drop_invalid
    # Whether MOT's classes are the user's depends on all videos, and on the protocol.
    for_truth = SourceOptions.of("gt", *reading)._replace(infers_classes=False)
    candidates = read_candidates(batch.open(batch.gt), for_truth)
    read = candidates if candidates.is_open else cast(GroundTruth, candidates.default)
    if settings.protocol in MOT_RULES and isinstance(read, GroundTruth):
        read = _with_benchmark_classes(read)
    pedestrian = pedestrian_number(batch.options.class_map)
    if pedestrian != PEDESTRIAN and getattr(read, "benchmark_class", None) is not None:
        read = _with_class_number(cast(GroundTruth, read), pedestrian)
    labelled = read if isinstance(read, GroundTruth) else read.any_rows()
    # Against labels without classes, MOT's reader would forget a lone class, which may be cars.
    has_classes = labelled.metadata.has_classes or settings.protocol != PLAIN
    seen = labelled.with_metadata(has_classes=has_classes)
    tracked = read_candidates(
        batch.open(batch.dt), SourceOptions.of("dt", *reading)._replace(truth=lambda: seen)
    )
    truth, detections, log = load_pair(read, tracked, *reading)
    inputs: tuple[Annotations, Annotations] = labelled, tracked.any_rows()
    lacks_classes = any(len(rows) and not rows.metadata.has_classes for rows in inputs)
    tracker_classes = frozenset(
        used_ids(inputs[1].label, inputs[1].classes.ids) if inputs[1].metadata.has_classes else ()
    )
    renamed = frozenset(
        key
        for key in batch.options.class_map or ()
        if any(class_ids(rows.classes, key) for rows in inputs if rows.metadata.has_classes)
    )
    del candidates, tracked, inputs
    if not len(truth) and not batch.name:
        raise InputError(f"{truth.origin.name} has no objects. Check the path.", "no-annotations")
    truth = _checks.with_tracks(truth)
    if not batch.name or detections.track is None:  # one video may have only unconfirmed boxes
        detections = _checks.with_tracks(detections)
    sequences = Sequences.of(truth, labelled.images, batch)
    log = _about_tracking(log, batch, sequences)
    names = [batch.name] if batch.name else _chosen(truth, detections, sequences, settings, log)
    protocol = settings.protocol or stated_rules(truth, names)
    is_telling = settings.has_several_classes or batch.options.dt_names is not None
    context = Context(
        protocol, settings.is_pooled, is_telling and bool(tracker_classes), pedestrian
    )
    roles = RULES[protocol].roles(truth, detections, context)
    is_named = np.isin(sequences.names, names)
    is_chosen = is_named[sequences.sequence]
    is_unconfirmed, is_unscored = np.asarray(detections.track) < 0, roles.box_class < 0
    is_among_classes = labelled.metadata.has_classes and len(truth.classes) > 1
    boxes = _Boxes(
        len(detections),
        int(is_unconfirmed.sum()),
        tracker_classes,
        list(map(str, used_ids(detections.label[is_unscored], detections.classes.names))),
        protocol in MOT_RULES and not is_among_classes and bool(is_unscored.all()),
    )
    roles = roles._replace(
        object_class=np.where(is_chosen[truth.image], roles.object_class, -1),
        box_class=np.where(is_chosen[detections.image] & ~is_unconfirmed, roles.box_class, -1),
    )
    log.findings[:0] = _obeying(_checks.check_frame_numbers(truth, detections, sequences), batch)
    if batch.is_shifted:
        log.findings[:0] = _checks.check_shift(truth, detections, sequences)
    enforce((one for one in log.findings if one.code == "image-offset"), settings.accept)
    roles = _checks.valid_roles(truth, detections, sequences, roles, settings.drop_invalid, log)
    parts = score_parts(
        truth, detections, sequences, roles, RULES[protocol].min_height, settings.keeps_rows
    )
    n_objects, n_matched = (
        sum(part.counts[key] for part in parts) for key in ("GT_Dets", "CLR_TP")
    )
    n_confirmed = 0 if boxes.lacks_pedestrians else boxes.n_boxes - boxes.n_unconfirmed
    if n_matched < _POOR_FIT * min(n_objects, n_confirmed):
        log.findings[:0] = _obeying(_checks.search_misreadings(truth, detections, roles), batch)
    classes = roles.classes
    if classes is truth.classes:
        log.findings.extend(detections.metadata.class_findings)
        classes = classes.with_ids(_labelled_classes(truth, labelled.classes))
    by_id = dict(zip(classes.ids, classes.names, strict=True))
    lengths = dict(compress(zip(sequences.names, sequences.lengths, strict=True), is_named))
    coverage = measure_coverage(truth, detections, sequences, roles, parts)
    if batch.is_missing or not batch.name:  # `missing-results` reports a sequence without output
        coverage = [video for video in coverage if video.has_boxes]
    flags = class_flags(truth)
    return _Outcome(
        protocol, lengths, by_id, parts, log, boxes, lacks_classes, renamed, flags, coverage
    )


def _with_benchmark_classes(truth: GroundTruth) -> GroundTruth:
    """Restore MOTChallenge's classes in MOT text that was read earlier as having the user's."""
    is_mot = truth.metadata.description.startswith("MOT text")  # a saved result has no format
    if not is_mot or not truth.metadata.has_classes or truth.classes.has_names:
        return truth
    return replace(
        truth.with_metadata(has_classes=False),
        classes=Classes.of((), PEDESTRIAN_ENTRIES),
        label=np.zeros_like(truth.label),
        benchmark_class=np.array(truth.classes.ids, np.int64)[truth.label],
    )


def _with_class_number(truth: GroundTruth, number: int) -> GroundTruth:
    """Renumber the only class, so that the join does not give it the tracker's bicycles."""
    if truth.metadata.has_classes or len(truth.classes) != 1:
        return truth
    classes = Classes.of([number], {number: truth.classes.fields[0]})
    return truth.reindex(truth.images, replace(classes, declared=None), class_ids=[number])


def _chosen(
    truth: GroundTruth, detections: Detections, sequences: Sequences, settings: _Settings, log: Log
) -> list[str]:
    """Name the sequences to score, among those of inputs that were read whole."""
    labelled = list(compress(sequences.names, sequences.last >= 0)) or list(sequences.names)
    names = chosen_sequences(labelled, settings.patterns)
    tracked = used_ids(sequences.sequence[detections.image], sequences.names)
    if len(sequences.names) > 1:
        with_objects = used_ids(sequences.sequence[truth.image], sequences.names)
        answered = [name for name in sequences.names if name in tracked or name not in with_objects]
        check_sequences(labelled, names, answered, (truth.origin.name, detections.origin.name), log)
    return names


def _about_tracking(log: Log, batch: Batch, sequences: Sequences) -> Log:
    """Leave out what the join says only for the sake of AP, or would say for every video."""
    unwanted = {"no-scores"}
    if sequences.has_stated_range or len(sequences.names) > 1:  # there are better checks for these
        unwanted.add("few-shared-images")
    about_files = ("Ground truth: ", "Detections: ", "Images were joined") if batch.name else ()
    notes = (note for note in log.notes if not note.startswith(about_files))
    return Log(
        [
            note
            for note in notes
            if not note.endswith("counts as background.") and "no AP" not in note
        ],
        [finding for finding in log.findings if finding.code not in unwanted],
    )


def _obeying(findings: list[Finding], batch: Batch) -> list[Finding]:
    if not findings:
        return findings
    from deteval._detection.checks.given_options import obey_options

    return obey_options(findings, batch.options)


def _labelled_classes(truth: GroundTruth, before_join: Classes) -> list[Id]:
    """Return the classes that have objects, and those that the ground truth lists."""
    listed = before_join.declared_only().ids if before_join.declared is not None else ()
    return [
        *used_ids(truth.label, truth.classes.ids),
        *filter(truth.classes.index.__contains__, listed),
    ]


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding of each code for all the sequences, which is a refusal if any is."""
    by_code: dict[str, list[Finding]] = {}
    for finding in findings:
        by_code.setdefault(finding.code, []).append(finding)
    return [
        replace(max(same, key=lambda one: one.refuses), count=sum(one.count for one in same))
        for same in by_code.values()
    ]


def _scored_classes(outcomes: Sequence[_Outcome], selection: Any, log: Log) -> tuple[str, ...]:
    """Name the classes that count: those of the ground truth or of the rules, or a selection."""
    entries = {key: {"name": name} for one in outcomes for key, name in one.classes.items()}
    names = [name for outcome in outcomes for name in outcome.classes.values()]
    tracked = {part.class_name for outcome in outcomes for part in outcome.parts}
    if selection is not None:
        is_numbered = len(set(names)) == len(entries)  # videos may number their classes apart
        classes = Classes.of((), entries) if is_numbered else Classes.of(names)
        return tuple(dict.fromkeys(chosen_classes(classes, selection, log.notes).names))
    if unlabelled := sorted(tracked.difference(names)):
        log.notes.append(f"Left out, as the ground truth lacks them: {short_repr(unlabelled)}.")
    return tuple(dict.fromkeys(names))
