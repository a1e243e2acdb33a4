"""`diff`: what one set of boxes keeps, loses and adds against another."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.diff.inputs import ScoredTruth, load_sides
from deteval._analysis.diff.pairing import Partners, find_partners
from deteval._analysis.diff.result import Diff, Record
from deteval._data import Classes, Detections, Images
from deteval._data.invalid_rows import InvalidRows
from deteval._detection.checks.given_options import obey_options
from deteval._detection.pipeline import Input, PipelineRun, ScoringOptions, run_pipeline
from deteval._detection.validation import (
    negative_sizes,
    refuse_invalid_rows,
    valid_rows,
    without_repeated_images,
)
from deteval._io.options import ReadKeywords, ReadOptions
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.choices import IouType
from deteval._utils.errors import (
    Accept,
    Finding,
    InputError,
    Log,
    emit_warnings,
    short_repr,
    suggest,
    traits_of,
)
from deteval._utils.params import check_fraction, check_number
from deteval._utils.text import pluralize
from deteval.protocols import COCO, Protocol
from deteval.protocols._published import RuleOptions

DEFAULT_SCORE = 0.25
_MARGIN = 0.1  # the share of the threshold by which a partner may miss it
_MAX_IMAGES = 100  # of the worst, in the result
_FEW = 5  # images or boxes, which show no pattern
Side = ScoredTruth | Detections


def diff(
    a: Input,
    b: Input,
    iou_type: IouType | None = None,
    *,
    score: float | None = None,
    iou: float = 0.5,
    min_kept: float | None = None,
    sigmas: Sequence[float] | None = None,
    rules: Mapping[str, Any] | None = None,
    drop_invalid: bool = False,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> Diff:
    """Compare two sets of boxes without ground truth, such as a model's and its export's.

    Parameters
    ----------
    a, b : path or data
        Detections or labels, in any form that `evaluate` takes. The two may differ in format.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry that is compared. By default boxes, unless the inputs have only shapes.
    score : float, optional
        The lowest score at which a box counts: by default 0.25, or any if no box of A reaches
        that. Its partner may score up to a tenth less. Boxes without scores always count.
    iou : float, default 0.5
        The overlap at which two boxes are the same.
    min_kept : float, optional
        The share of A's boxes that B must have for the result's ``gate`` to be "pass".
    sigmas : sequence of float, optional
        The tolerance of each keypoint.
    rules : mapping, optional
        ``class_agnostic``, or fields of `Protocol` that say how the overlap is measured.
    drop_invalid, strict, accept, threads : optional
        As for `evaluate`.
    **options
        The keywords of `evaluate` that say how input is read. Those that start with ``gt_`` apply
        to A, and those with ``dt_`` to B.

    Returns
    -------
    Diff
        What is kept, lost and added, the drift in score and place, and the worst images.

    Raises
    ------
    InputError
        If an input cannot be read, or seems to be misread.

    Examples
    --------
    >>> diff("fixtures/demo/dt.json", "fixtures/demo/dt.json")
    <Diff: kept 1.0000, added 0.0000>
    """
    score = None if score is None else check_number(score, "score")
    min_kept = None if min_kept is None else check_fraction(min_kept, "min_kept")
    if not (iou := check_fraction(iou, "iou")):
        raise InputError(suggest("{} must be above 0, or any two boxes would be the same.", "iou"))
    changes = {**({} if sigmas is None else {"sigmas": sigmas}), **(rules or {})}
    COCO.derive(iou_type=iou_type or "bbox")  # an unknown geometry is refused before any work
    scoring = ScoringOptions(reading=ReadOptions.parse(options), drop_invalid=drop_invalid)
    with parallel.using(threads):
        (first, second, log), iou_type = load_sides(a, b, iou_type, scoring.joining, drop_invalid)
        sides = cast(ScoredTruth, first), second
        _check_shared_images(*sides, log)
        threshold = _threshold(*sides, score, log)
        lowest = _lowest_partner_score(sides, threshold)
        first, second = sides
        first, second = (
            first.take(~_is_below(first, lowest)),
            second.take(~_is_below(second, lowest)),
        )
        first, second = _validated_alike(first, second, drop_invalid, log)
        scoring = replace(scoring, rules=RuleOptions(_protocol(iou_type, iou, changes)))
        run = run_pipeline(first, second, scoring, log, keep_unknown_classes=True)
        findings = obey_options(_findings(run), scoring.reading)
        warnings = emit_warnings(findings, strict=strict, accept=accept)
        outcome = _Outcome.of(run, threshold)
    log.notes.extend(_on_cut_scores(sides, outcome, threshold))
    return Diff(
        **outcome.summary(),
        score=threshold if math.isfinite(threshold) else None,
        iou=iou,
        iou_type=iou_type,
        min_kept=min_kept,
        notes=tuple(log.notes),
        warnings=warnings,
    )


def _protocol(iou_type: IouType, iou: float, changes: Mapping[str, Any]) -> Protocol:
    """Return rules that measure overlap, and neither limit nor ignore any row."""
    plain = COCO.derive(iou_type=iou_type).derive(
        iou_thresholds=iou,
        max_dets=(),
        area_ranges={},
        keypoint_scale="area_or_box",
        ignore_unlabelled=False,
    )
    known = ("class_agnostic", *plain.geometry.specific_rules)
    for name in changes.keys() - known:
        problem = f"The rule {short_repr(name)} has no part in a diff of {plain.geometry.noun}"
        raise InputError(f"{problem}: use {', '.join(known)}.")
    return plain.derive(**changes)


def _is_below(rows: Side, threshold: float) -> BoolArray:
    return (rows.score < threshold) & rows.metadata.has_scores


def _threshold(a: ScoredTruth, b: Detections, score: float | None, log: Log) -> float:
    """Return the lowest score that counts, which is minus infinity if all boxes do."""
    if not (a.metadata.has_scores or b.metadata.has_scores):
        return -math.inf
    if score is None and len(a) and _is_below(a, DEFAULT_SCORE).all():
        log.notes.append(f"No box of A reaches the default score of {DEFAULT_SCORE}.")
        return -math.inf
    return DEFAULT_SCORE if score is None else score


def _lowest_partner_score(sides: Sequence[Side], threshold: float) -> float:
    """Allow for drift across the threshold, unless it leaves a side with no output at all."""
    if any(_is_below(rows, threshold).all() for rows in sides):
        return threshold
    return threshold - _MARGIN * abs(threshold)


def _validated_alike(
    a: ScoredTruth, b: Detections, drop_invalid: bool, log: Log
) -> tuple[ScoredTruth, Detections]:
    """Apply to each side the checks that the pipeline applies only to the other."""
    if drop_invalid:
        a, copies = cast(Any, without_repeated_images)(a)  # it has all that detections have
        log.findings.extend(copies)
    invalid = list(filter(None, [negative_sizes(b)])) if drop_invalid else []
    if (odd := ~np.isfinite(a.score)).any():
        problem, advice = "the score is missing or not finite", "Every box needs one, or none."
        invalid.append(InvalidRows("non-finite", a, odd, lambda _: problem, advice))
    refuse_invalid_rows(invalid, drop_invalid)
    log.findings.extend(kind.to_finding() for kind in invalid)
    return valid_rows(a, invalid), valid_rows(b, invalid)


def _check_shared_images(a: ScoredTruth, b: Detections, log: Log) -> None:
    """Note the images with boxes on one side only. Refuse if the sides hardly share any."""
    in_a, in_b = (rows._per_image > 0 for rows in (a, b))
    only_a, only_b = np.flatnonzero(in_a & ~in_b), np.flatnonzero(in_b & ~in_a)
    for side, images, outcome in (("A", only_a, "lost"), ("B", only_b, "added")):
        if len(images):
            log.notes.append(
                f"Only {side} has boxes on {pluralize(len(images), 'image')}, such as "
                f"{short_repr(a.images.names[images[0]])}. They count as {outcome}."
            )
    n_shared, n_apart = int((in_a & in_b).sum()), min(len(only_a), len(only_b))
    if n_apart > n_shared and (n_apart >= _FEW or not n_shared):
        examples = [
            short_repr([a.images.names[at] for at in side[:3]]) for side in (only_a, only_b)
        ]
        message = (
            f"{a.origin.name} and {b.origin.name} have boxes on {pluralize(n_shared, 'image')} in "
            f"common. Only A has {examples[0]}, and only B has {examples[1]}. Check that both are "
            "of the same images, and give these the same names or ids."
        )
        log.warn("few-shared-images", message, n_apart)


def _findings(run: PipelineRun) -> list[Finding]:
    """Return what reading and the checks report, except for what concerns only an AP."""
    about_input = [*run.log.findings, *run.repairs, *run.detections.metadata.class_findings]
    return [
        finding
        for finding in run.check().findings
        if finding in about_input
        or traits_of(finding.code).is_misreading
        or finding.code == "mixed-coordinates"
    ]


def _on_cut_scores(sides: Sequence[Side], outcome: _Outcome, threshold: float) -> list[str]:
    """Say if one side seems exported with a higher threshold, which explains unpaired boxes."""
    if not all(len(rows) >= _FEW and rows.metadata.has_scores for rows in sides):
        return []
    notes: list[str] = []
    for name, cut, other, unpaired in (
        ("B", sides[1], outcome.a, outcome.flags_of_a["n_lost"]),
        ("A", sides[0], outcome.b, outcome.flags_of_b["n_added"]),
    ):
        lowest = float(cut.score.min())
        if lowest > threshold and (count := int((other.score[unpaired] < lowest).sum())) >= _FEW:
            notes.append(
                f"{name} has no score below {lowest:.3g}, and {count:,} boxes without a partner "
                + suggest("do. If it was exported with a threshold, pass that with {}.", "score")
            )
    return notes


class _Outcome(NamedTuple):
    """What became of each row, from which every count and mean follows."""

    a: ScoredTruth
    b: Detections
    flags_of_a: dict[str, BoolArray]  # by the name of their count
    flags_of_b: dict[str, BoolArray]
    partners: Partners
    paired: IndexArray  # the rows of A with a partner of their class, of which either counts
    is_in_pixels: bool

    @classmethod
    def of(cls, run: PipelineRun, threshold: float) -> _Outcome:
        table = run.table
        a, b = cast(ScoredTruth, table.truth), table.detections
        counts_in_a, counts_in_b = ~_is_below(a, threshold), ~_is_below(b, threshold)
        partners = find_partners(table, a.score, counts_in_a, counts_in_b)
        has_partner = partners.of_a >= 0
        # A row without a partner has the index -1, and so takes the value that is appended.
        partner_counts = np.append(counts_in_b, False)[partners.of_a]
        is_same = has_partner & (
            (np.append(b.label, -1)[partners.of_a] == a.label) | table.protocol.class_agnostic
        )
        flags_of_a = {
            "n_a": counts_in_a,
            "n_kept": counts_in_a & is_same,
            "n_lost": counts_in_a & ~has_partner,
            "n_changed_class": has_partner & ~is_same,
            "n_fell_below": counts_in_a & is_same & ~partner_counts,
            "n_rose_above": ~counts_in_a & partner_counts,
        }
        flags_of_b = {"n_b": counts_in_b, "n_added": counts_in_b & (partners.of_b < 0)}
        paired = np.flatnonzero(is_same & (counts_in_a | partner_counts)).astype(np.int32)
        is_in_pixels = table.protocol.geometry.lies_in_image and not a.normalised
        return cls(a, b, flags_of_a, flags_of_b, partners, paired, is_in_pixels)

    def summary(self) -> dict[str, Any]:
        """Return the fields of `Diff` that describe the boxes."""
        a, b = self.a, self.b
        whole = self._columns(np.zeros(len(a), np.int32), np.zeros(len(b), np.int32), 1)
        totals = {name: column.item() for name, column in whole.items()}
        by_class = self._columns(a.label, b.label, len(a.classes))
        by_image = self._columns(a.image, b.image, len(a.images))
        has_boxes = by_class["n_a"] + by_class["n_b"] > 0
        differs = np.any(_differences(by_image), axis=0)
        return {
            **{name: value for name, value in totals.items() if not name.startswith("n_")},
            "mean_shift": self._mean_shift(),
            "counts": {name: value for name, value in totals.items() if name.startswith("n_")},
            "classes": _worst_first(a.classes, by_class, has_boxes),
            "class_changes": self._class_changes(),
            "worst_images": _worst_first(a.images, by_image, differs, _MAX_IMAGES),
        }

    def _columns(self, of_a: IndexArray, of_b: IndexArray, size: int) -> dict[str, NDArray[Any]]:
        """Compute the counts and the drift of `size` groups, given the group of each row."""
        columns: dict[str, NDArray[Any]] = {
            name: np.bincount(group[flagged], minlength=size)
            for group, flags in ((of_a, self.flags_of_a), (of_b, self.flags_of_b))
            for name, flagged in flags.items()
        }
        group, overlap = of_a[self.paired], self.partners.overlap[self.paired]
        change = self.b.score[self.partners.of_a[self.paired]] - self.a.score[self.paired]
        if not (self.a.metadata.has_scores and self.b.metadata.has_scores):
            change[:] = np.nan

        def mean(values: FloatArray) -> FloatArray:
            is_known = ~np.isnan(values)
            sums = np.bincount(group[is_known], values[is_known], size)
            return sums / np.bincount(group[is_known], minlength=size)

        def extreme(choose: np.ufunc, values: FloatArray) -> FloatArray:
            choose.at(chosen := np.full(size, np.nan), group, values)
            return chosen

        with np.errstate(invalid="ignore"):  # an empty group has no share and no mean
            return columns | {
                "kept": columns["n_kept"] / columns["n_a"],
                "added": columns["n_added"] / columns["n_b"],
                "mean_iou": mean(overlap),
                "min_iou": extreme(np.fmin, overlap),
                "mean_score_change": mean(change),
                "max_score_change": extreme(np.fmax, np.abs(change)),
            }

    def _mean_shift(self) -> tuple[float, ...]:
        if not (self.is_in_pixels and len(self.paired)):
            return math.nan, math.nan
        moves = self.b.boxes[self.partners.of_a[self.paired]] - self.a.boxes[self.paired]
        return tuple((moves[:, :2] + moves[:, 2:] / 2).mean(axis=0).tolist())

    def _class_changes(self) -> tuple[Record, ...]:
        changed, names = self.flags_of_a["n_changed_class"], self.a.classes.names
        before, after = self.a.label[changed], self.b.label[self.partners.of_a[changed]]
        counts = Counter(sorted(zip(before.tolist(), after.tolist(), strict=True)))
        return tuple(
            {"from": names[old], "to": names[new], "count": count}
            for (old, new), count in counts.most_common()
        )


def _differences(columns: Mapping[str, NDArray[Any]]) -> tuple[FloatArray, FloatArray]:
    """Return how many boxes of each group have no partner of their class, and its worst drift."""
    drift = np.fmax(columns["max_score_change"], 1 - columns["min_iou"])
    return columns["n_lost"] + columns["n_changed_class"] + columns["n_added"], np.nan_to_num(drift)


def _worst_first(
    table: Images | Classes,
    columns: Mapping[str, NDArray[Any]],
    is_listed: BoolArray,
    limit: int | None = None,
) -> tuple[Record, ...]:
    n_different, drift = _differences(columns)
    order = np.lexsort((-drift, -n_different))
    return tuple(
        {"id": table.ids[row], "name": table.names[row]}
        | {name: column[row].item() for name, column in columns.items()}
        for row in order[is_listed[order]][:limit].tolist()
    )
