"""Finds the rows that cannot be scored, before matching. It refuses them, or leaves them out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.copies import find_copies, is_padding
from deteval._data.invalid_rows import InvalidRows, InvalidRowsError, invalid_numbers
from deteval._data.shapes.boxes import convert_boxes
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, IndexArray
from deteval._utils.errors import Finding, Hint, InputError, short_repr, suggest
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize
from deteval.protocols import Protocol

_USUAL_REPEATS = 4  # how often a sampler may repeat an image, however few detections it has


def validate(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    drop_invalid: bool = False,
    left_out: list[InvalidRows] | None = None,
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Make aligned inputs ready for matching, with a finding for each repair.

    The first kind of invalid row raises an error. With `drop_invalid`, every kind is left out and
    counted instead, and is added to `left_out`.
    """
    left_out = [] if left_out is None else left_out
    truth, findings = apply_zero_area(truth, protocol), list[Finding]()
    protocol.geometry.require_pixels(truth, protocol)
    if not protocol.class_agnostic:
        require_classes(truth, detections)
    while True:  # once more for each kind of invalid shape
        try:
            truth, detections, repairs = _prepare_shapes(truth, detections, protocol)
            break
        except InvalidRowsError as error:
            if not drop_invalid:
                raise error.invalid.to_error() from None
            findings.append(error.invalid.to_finding())
            left_out.append(error.invalid)
            truth = valid_rows(truth, [error.invalid])
            detections = valid_rows(detections, [error.invalid])
    if invalid := list(find_invalid_rows(truth, detections)):
        refuse_invalid_rows(invalid, drop_invalid)
        truth, detections = without_invalid_rows(truth, detections, invalid)
        left_out += invalid
    if drop_invalid:  # otherwise the checks find them after matching, which costs less
        detections, copies = without_repeated_images(detections)
        findings += copies
    return truth, detections, [*findings, *repairs, *(kind.to_finding() for kind in invalid)]


def apply_zero_area(truth: GroundTruth, protocol: Protocol) -> GroundTruth:
    """If the protocol says so, take a stated area of 0 for no area at all."""
    if protocol.zero_area == "keep":
        return truth
    return replace(truth, stated_area=np.where(truth.stated_area == 0, MISSING, truth.stated_area))


def _prepare_shapes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    geometry = protocol.geometry
    (truth, truth_repairs), (detections, repairs) = parallel.run_both(
        partial(geometry.prepare, truth, protocol), partial(geometry.prepare, detections, protocol)
    )
    return geometry.check_pair(truth, detections, protocol), detections, truth_repairs + repairs


def find_invalid_rows(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    """Yield each kind of invalid row. A row of several kinds counts only for the first."""
    seen: dict[str, BoolArray] = {}
    for invalid in _candidates(truth, detections):
        before = seen.get(invalid.rows.noun, np.False_)
        if (flagged := invalid.flagged & ~before).any():
            seen[invalid.rows.noun] = flagged | before
            yield replace(invalid, flagged=flagged)


def refuse_invalid_rows(kinds: Sequence[InvalidRows], drop_invalid: bool) -> None:
    """Raise the first kind's error, unless the rows may be left out."""
    for invalid in kinds:
        # These are arrays, or labels given second. Leaving all of them out would score 0.
        if invalid.code == "missing-score" and invalid.flagged.all():
            raise InputError(
                f"{invalid.message()} No row has one. If this is the ground truth, give the ground "
                "truth first and the detections second. Otherwise export the detector's scores, "
                "in a field or a column named score.",
                invalid.code,
            )
        if not drop_invalid:
            raise invalid.to_error()


def valid_rows(rows: Rows, kinds: Sequence[InvalidRows]) -> Rows:
    """Return the rows that are not flagged, passing over the kinds of the other input."""
    flags = [invalid.flagged for invalid in kinds if invalid.rows.noun == rows.noun]
    return rows.take(~np.any(flags, axis=0)) if flags else rows


def without_invalid_rows(
    truth: GroundTruth, detections: Detections, kinds: Sequence[InvalidRows]
) -> tuple[GroundTruth, Detections]:
    """Return the valid rows of both inputs, on the images that the ground truth lists."""
    tables = truth.images.declared_only(), truth.classes
    return valid_rows(truth, kinds).reindex(*tables), valid_rows(detections, kinds).reindex(*tables)


def leave_out_unknown_classes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Drop the rows of classes that the ground truth does not list, as pycocotools does."""
    declared = truth.classes.declared
    if declared is None or declared.all() or protocol.class_agnostic:
        return truth, detections, []
    known = truth.classes.declared_only()
    findings = []
    differently = "If the two sides number classes differently, "
    for_detections: str = differently + suggest("pass {} or {}.", "dt_class_offset", "dt_names")
    if detections.conventions.from_arrays:
        for_detections = differently + "give both the same labels; a list of names counts from 0."
    elif truth.classes.has_names and detections.metadata.detector_names:  # joined by name
        for_detections = suggest("If it has them under other names, pass {}.", "class_map")
    for rows, advice in ((truth, "Add them to its list of classes."), (detections, for_detections)):
        if (unknown := ~declared[rows.label]).any():
            row, count = int(unknown.argmax()), int(unknown.sum())
            class_id = rows.classes.ids[rows.label[row]]
            ids_in_file = {joined: old for old, joined in rows.metadata.joined_classes}
            in_file = ids_in_file.get(class_id, class_id)
            read_as = "" if in_file == class_id else f", read as {short_repr(class_id)},"
            message = (
                f"{rows.location(row)}: category {short_repr(in_file)}{read_as} "
                f"is not among the ground truth's classes, {short_repr(list(known.ids))}. "
                f"{pluralize(count, rows.noun)} of unlisted classes went unscored. "
            )
            findings.append(Finding("unknown-class", message + advice, count))
    if protocol.cap_scope == "image":  # such detections still use up places under max_dets
        return truth.take(declared[truth.label]), detections, findings
    return truth.reindex(truth.images, known), detections.reindex(truth.images, known), findings


def require_classes(truth: GroundTruth, detections: Detections) -> None:
    """Refuse a table without classes if the other input has several."""
    for rows, other in ((truth, detections), (detections, truth)):
        if not rows.metadata.has_classes and len(rows) and len(other) and np.ptp(other.label):
            raise InputError(
                f"{rows.origin.name} states no classes, and {other.origin.name} has several. Add "
                "them or, if a table has them, rename their column to class. To score all "
                + suggest("classes as one, pass {}.", rules={"class_agnostic": True}),
                "missing-column",
            )


def check_has_objects(truth: GroundTruth) -> list[Finding]:
    """Refuse a data set without objects. Arrays may be a few background images, so they pass."""
    if len(truth):
        return []
    message = (
        f"{truth.origin.name} has no annotations that can be scored, so no score is defined. "
        "Check that it is the labelled split."
    )
    if not truth.conventions.from_arrays:
        raise InputError(message, "no-annotations")
    return [Finding("no-annotations", message)]


def negative_sizes(rows: Annotations) -> InvalidRows | None:
    """Return the boxes whose width or height is below zero, if there are any."""
    # One pass over whole rows: each row's last two flags are read as one 16-bit number.
    flagged = (rows.boxes < 0).view(np.uint16)[:, 1] != 0
    if not flagged.any():
        return None
    box_format = rows.metadata.box_format

    def describe(row: int) -> str:
        (box,) = convert_boxes(rows.boxes[row : row + 1], "xywh", box_format).round(6).tolist()
        which = "width" if rows.boxes[row, 2] < 0 else "height"
        return f"the box {box}, read as {box_format}, has a negative {which}"

    advice: str = "Put its corners in order."
    if box_format == "xyxy" and rows.shapes is None:
        advice = suggest(
            "Put its corners in order or, if the last two numbers are a size, pass {} or cxcywh.",
            box_format_hint(rows, "xywh"),
        )
    return InvalidRows("negative-size", rows, flagged, describe, advice)


def box_format_hint(rows: Annotations, box_format: str) -> Hint:
    """Return the option that makes these rows' boxes be read in another format."""
    role = "gt_" if isinstance(rows, GroundTruth) else "dt_"
    return Hint(rows.conventions.box_format_option or f"{role}box_format", box_format)


def _candidates(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    yield from invalid_numbers(truth)
    yield from invalid_numbers(detections)
    if negative := negative_sizes(truth):
        yield negative
    declared = truth.images.declared
    if declared is not None and not declared.all():
        listed, unknown = truth.images.declared_only(), truth.images.ids[declared.argmin()]
        by_name = not str(unknown).isdigit() and all(listed.file_names)
        examples = short_repr(list(listed.file_names if by_name else listed.ids))
        problem = f"this image is not among those of {truth.origin.name}, {examples}"
        advice: str = "Check that both sides are of the same split and number their images alike."
        ends = (-1, listed.ids[:1]), (1, listed.ids[-1:])
        for step, end in () if detections.conventions.from_arrays else ends:
            if isinstance(unknown, int) and end == (unknown - step,):
                advice += suggest(" If they are out of step, pass {}.", dt_image_offset=step)
        for rows in (truth, detections):
            yield InvalidRows(
                "unknown-image", rows, ~declared[rows.image], lambda _: problem, advice
            )


def find_repeated_images(
    detections: Detections, among: IndexArray | None = None
) -> InvalidRows | None:
    """Flag the copies in images all of whose detections repeat. `among` holds whole images."""
    copies, originals = find_copies(detections, among, detections.score)
    is_real = ~is_padding(detections, copies)
    copies, originals = copies[is_real], originals[is_real]
    if not len(copies):
        return None
    is_single = np.ones(len(detections), bool)
    is_single[copies] = is_single[originals] = False
    is_single &= ~is_padding(detections, np.arange(len(detections)))
    n_single, n_copies, n_distinct = (
        np.bincount(detections.image[rows], minlength=len(detections.images))
        for rows in (is_single, copies, np.setdiff1d(originals, copies))
    )
    is_repeated = (n_single == 0) & (n_copies > 0)
    # A collapsed model gives one box a hundred times, and a language model may name one twice.
    is_evidence = n_copies < n_distinct * np.maximum(n_distinct, _USUAL_REPEATS)
    is_evidence &= n_distinct >= (1 if detections.metadata.has_scores else 2)
    if not (is_repeated & is_evidence).any():
        return None
    flagged = np.zeros(len(detections), bool)
    flagged[copies] = is_repeated[detections.image[copies]]
    n_images = pluralize(int(is_repeated.sum()), "image")

    def describe(row: int) -> str:
        original = detections.origin.location(originals[copies == row][0])
        return f"an exact duplicate of {original}; all the detections of {n_images} repeat"

    advice = (
        "The copies would count as false positives. A sampler that pads the last batch across GPUs "
        "is a common cause."
    )
    return InvalidRows("duplicate-detection", detections, flagged, describe, advice)


def without_repeated_images(detections: Detections) -> tuple[Detections, list[Finding]]:
    """Leave out the copies, with a warning that counts them."""
    if (repeated := find_repeated_images(detections)) is None:
        return detections, []
    return detections.take(~repeated.flagged), [replace(repeated.to_finding(), tolerated=True)]
