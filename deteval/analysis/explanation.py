"""Why protocols give different scores for the same detections."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Unpack

from deteval._utils import parallel
from deteval._utils.arrays import json_number
from deteval.analysis.rule_changes import RULES, describe_change
from deteval.data.annotations import GroundTruth
from deteval.errors import InputError
from deteval.evaluation import Options, evaluate
from deteval.findings import Finding
from deteval.formats.load import DetectionSource, TruthSource
from deteval.matching.matcher import match_joined
from deteval.matching.table import MatchTable
from deteval.protocols import PROTOCOLS, Protocol, resolve_protocol
from deteval.scoring import summarise
from deteval.version import JSON_HEADER


@dataclass(frozen=True)
class Step:
    rule: str
    change: str  # in plain words
    delta: float  # what it adds to mAP@0.5
    value: float  # mAP@0.5 after it


@dataclass(frozen=True)
class ProtocolScore:
    name: str
    iou_type: str
    map50: float
    headline: float  # the mean over the protocol's own thresholds


@dataclass(frozen=True, repr=False)
class Explanation:
    """`start` plus the steps' deltas is `end`. How the gap splits depends on the steps' order."""

    protocol: Protocol
    against: Protocol | None
    start: float
    end: float | None
    steps: tuple[Step, ...]
    scores: tuple[ProtocolScore, ...]
    not_applicable: dict[str, str]  # each protocol left out, and why
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]  # how the input was read

    def to_dict(self) -> dict[str, Any]:
        def numbers(row: dict[str, Any]) -> dict[str, Any]:
            return {k: json_number(v) if isinstance(v, float) else v for k, v in row.items()}

        return {
            **JSON_HEADER,
            "protocol": self.protocol.to_dict(),
            "against": self.against and self.against.to_dict(),
            **numbers({"start": self.start, "end": self.end}),
            "steps": [numbers(asdict(step)) for step in self.steps],
            "protocols": [
                numbers(
                    {"name": s.name, "iou_type": s.iou_type, "mAP50": s.map50, "mmAP": s.headline}
                )
                for s in self.scores
            ],
            "not_applicable": dict(self.not_applicable),
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        scores = ", ".join(f"{score.name} {score.map50:.4f}" for score in self.scores)
        return f"<Explanation of mAP@0.5: {scores}>"


def explain(
    gt: TruthSource,
    dt: DetectionSource,
    protocol: str | Protocol = "coco",
    iou_type: str | None = None,
    *,
    against: str | Protocol | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Score under every protocol that applies and, given `against`, walk there rule by rule.

    The other arguments are :func:`deteval.evaluate`'s. Changes to the rules (`iou`, `max_dets`,
    `area_ranges`, `rules`) apply to `protocol` alone.
    """
    target = (
        None
        if against is None
        else resolve_protocol(against, iou_type, sigmas=options.get("sigmas"))
    )
    result = evaluate(gt, dt, protocol, iou_type, **options)
    first = result.protocol

    @cache
    def read_as(geometry: str) -> MatchTable:
        same = geometry == first.iou_type
        return (result if same else evaluate(gt, dt, first, geometry, **options)).matches

    @cache
    def headline(rules: Protocol) -> float:
        table = read_as(rules.iou_type)
        plain = rules.derive(area_ranges=rules.area_ranges[:1], summary="map")
        return summarise(match_joined(table.truth, table.detections, plain)).mmap

    def map50(rules: Protocol) -> float:
        return headline(rules.derive(iou_thresholds=0.5, name="", summary="map"))

    chosen = [first] if target is None else [first, target]
    published = [resolve_protocol(name, iou_type, sigmas=first.sigmas) for name in PROTOCOLS]
    others = [each for each in published if each.name not in {rules.name for rules in chosen}]
    truth = result.matches.truth
    reasons = {rules.name: why for rules in others if (why := _obstacle(rules, first, truth))}
    with parallel.using(options.get("threads")):
        scores = [ProtocolScore(p.name, p.iou_type, map50(p), headline(p)) for p in chosen]
        for rules in (each for each in others if each.name not in reasons):
            try:
                scores.append(
                    ProtocolScore(rules.name, rules.iou_type, map50(rules), headline(rules))
                )
            except InputError as error:
                reasons[rules.name] = str(error)
        steps = [
            Step(rule, change or "details of little weight", delta, map50(after))
            for rule, before, after in _walk(first, target or first)
            for change, delta in [(describe_change(before, after), map50(after) - map50(before))]
            if change or delta
        ]
    end = None if target is None else scores[1].map50
    return Explanation(
        first,
        target,
        scores[0].map50,
        end,
        tuple(steps),
        tuple(scores),
        reasons,
        result.warnings,
        result.notes,
    )


def _walk(start: Protocol, end: Protocol) -> Iterator[tuple[str, Protocol, Protocol]]:
    """(rule, protocol before, protocol after) for each group of switches in which they differ."""
    before = start
    for rule, switches in RULES.items():
        # Not `derive`, which would bring other switches along with a geometry.
        after = replace(before, **{switch: getattr(end, switch) for switch in switches})
        if after != before:
            yield rule, before, after
        before = after


def _obstacle(protocol: Protocol, first: Protocol, truth: GroundTruth) -> str | None:
    """Why a published protocol would say nothing true about this ground truth."""
    keys = {key for entry in truth.images.fields for key in entry}
    if protocol.excuse_not_exhaustive and "not_exhaustive_category_ids" not in keys:
        return "the images do not list the classes that they were checked for"
    if protocol.crowds == "group" and not (
        "pos_category_ids" in keys or truth.origin.format == "openimages"
    ):
        return "there are no image-level labels (--image-labels)"
    is_oriented = first.iou_type == "obb" or truth.origin.format == "dota"
    if PROTOCOLS[protocol.name].iou_type == "obb" and not is_oriented:
        return "the boxes are not oriented (--iou-type obb)"
    if protocol.pixel_offset and protocol.iou_type == "bbox" and truth.normalised:
        return "it counts pixels, and the images' sizes are unknown (--image-sizes)"
    return None
