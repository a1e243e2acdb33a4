"""Why protocols give different scores for the same detections."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from deteval._analysis.explanation.rule_changes import RULES, describe_change
from deteval._data import GroundTruth
from deteval._detection.checks.ground_truth import check_negative_labels
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.pairs import RememberedPairs
from deteval._detection.matching.table import MatchTable
from deteval._detection.scores import DetectionScores, summarise
from deteval._utils.choices import IouType
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError, suggest
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction
from deteval.protocols import PROTOCOLS, Protocol, resolve_protocol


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

    def to_dict(self) -> dict[str, Any]:
        scores = json_fields({"mAP50": self.map50, "mmAP": self.headline})
        return {"name": self.name, "iou_type": self.iou_type, **scores}


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """The scores under several protocols, and the rules that separate two of them.

    Attributes
    ----------
    protocol, against : Protocol
        The two protocols. `against` is None if none was given.
    start, end : float
        mAP@0.5 under each of the two. `start` plus the steps' deltas is `end`.
    steps : tuple
        For each group of rules that differs: its name (``rule``), the ``change`` in words, what it
        adds (``delta``) and mAP@0.5 after it (``value``). Rules interact, so the order matters.
    scores : tuple
        For each protocol that applies: its ``name``, ``iou_type``, ``map50`` and ``headline``.
    not_applicable : dict
        The reason for each published protocol that was left out.
    warnings, notes : tuple
        What looks wrong in the input, and how it was read.
    """

    protocol: Protocol
    against: Protocol | None
    start: float
    end: float | None
    steps: tuple[Step, ...]
    scores: tuple[ProtocolScore, ...]
    not_applicable: dict[str, str]
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]

    def _json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol.to_dict(),
            "against": self.against and self.against.to_dict(),
            **json_fields({"start": self.start, "end": self.end}),
            "steps": [json_fields(asdict(step)) for step in self.steps],
            "protocols": self._records(),
            "not_applicable": {name: str(why) for name, why in self.not_applicable.items()},
        }

    def _records(self) -> list[dict[str, Any]]:
        return [score.to_dict() for score in self.scores]

    def _blocks(self) -> Iterator[Block]:
        scores = [
            [item.name, item.iou_type, fraction(item.map50), fraction(item.headline)]
            for item in self.scores
        ]
        yield Table([["protocol", "geometry", "mAP@0.5", "headline"], *scores], left=(0, 1))
        yield "The headline is the mean over the protocol's own IoU thresholds."
        for name, reason in self.not_applicable.items():
            yield f"Not {name}: {str(reason).removesuffix('.')}."
        yield from (*self.notes, "")
        if self.against is None or self.end is None:
            advice = "To see which rules make a difference, add {} and one of these protocols."
            yield suggest(advice, "against")
            return
        first = [self.protocol.name, "", fraction(self.start), ""]
        steps = [
            [f"  {step.rule}", f"{step.delta:+.4f}", fraction(step.value), step.change]
            for step in self.steps
        ]
        last = [self.against.name, f"{self.end - self.start:+.4f}", fraction(self.end), ""]
        yield Table([["rule", "adds", "mAP@0.5", ""], first, *steps, last], left=(0, 3))
        yield "The steps sum to the gap. Rules interact, so the split depends on their order."

    def __repr__(self) -> str:
        scores = ", ".join(f"{score.name} {score.map50:.4f}" for score in self.scores)
        return f"<Explanation of mAP@0.5: {scores}>"


def explain_scores(
    result: DetectionScores,
    target: Protocol | None,
    iou_type: IouType | None,
    read_as: Callable[[IouType], MatchTable],
) -> Explanation:
    """Score a result's rows under the other protocols, and step from its own to `target`.

    `read_as` gives the same inputs in another geometry.
    """
    first, truth, pairs = result.protocol, result.matches.truth, RememberedPairs()

    @cache
    def headline(rules: Protocol) -> float:
        table = read_as(rules.iou_type)
        plain = rules.for_truth(table.truth).derive(
            area_ranges=rules.area_ranges[:1], summary="map"
        )
        return summarise(match_joined(table.truth, table.detections, plain, pairs)).mmap

    def map50(rules: Protocol) -> float:
        return headline(rules.derive(iou_thresholds=0.5, name="", summary="map"))

    def score(rules: Protocol) -> ProtocolScore:
        return ProtocolScore(rules.name, rules.iou_type, map50(rules), headline(rules))

    chosen = [first] if target is None else [first, target]
    published = [resolve_protocol(name, iou_type, sigmas=first.sigmas) for name in PROTOCOLS]
    others = [other for other in published if other.name not in {rules.name for rules in chosen}]
    reasons = {rules.name: why for rules in others if (why := _obstacle(rules, first, truth))}
    scores = list(map(score, chosen))
    for rules in (other for other in others if other.name not in reasons):
        try:
            scores.append(score(rules))
        except InputError as error:
            reasons[rules.name] = error.message
    steps = tuple(_steps(first, target or first, map50))
    return Explanation(
        first, target, scores[0].map50, None if target is None else scores[1].map50, steps,
        tuple(scores), reasons, result.warnings, result.notes,
    )  # fmt: skip


def _steps(start: Protocol, end: Protocol, map50: Callable[[Protocol], float]) -> Iterator[Step]:
    """Change one group of rules at a time, and yield each change that is worth reporting."""
    before = start
    for rule, names in RULES.items():
        # Not `derive`, which would bring other rules along with a geometry.
        after = replace(before, **{name: getattr(end, name) for name in names})
        if after != before:
            change, delta = describe_change(before, after), map50(after) - map50(before)
            if change or delta:
                yield Step(rule, change or "details of little weight", delta, map50(after))
        before = after


def _obstacle(protocol: Protocol, first: Protocol, truth: GroundTruth) -> str | None:
    """Return why a published protocol does not apply to this ground truth, or None if it does."""
    keys = {key for entry in truth.images.fields for key in entry}
    if protocol.excuse_not_exhaustive and "not_exhaustive_category_ids" not in keys:
        return "the images do not list the classes that they were checked for"
    is_stated = protocol.name == truth.conventions.protocol
    has_labels = "pos_category_ids" in keys or (
        is_stated and not any(check_negative_labels(truth, protocol))
    )
    if protocol.crowds == "group" and not has_labels:
        return suggest("there are no image-level labels ({})", "image_labels")
    geometry = PROTOCOLS[protocol.name].geometry
    if geometry.shape_type and not (is_stated or geometry is first.geometry):
        iou_type = PROTOCOLS[protocol.name].iou_type
        return suggest(f"it compares {geometry.noun} ({{}})", iou_type=iou_type)
    if truth.normalised and protocol.geometry.needs_pixels(protocol):
        return suggest("it counts pixels, and the images' sizes are unknown ({})", "image_sizes")
    return None
