"""Why protocols give different scores for the same detections."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Unpack

from deteval._analysis.explanation.rule_changes import RULES, describe_change
from deteval._api.evaluate import evaluate
from deteval._data import GroundTruth
from deteval._detection.checks.ground_truth import check_negative_labels
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.pairs import RememberedPairs
from deteval._detection.matching.table import MatchTable
from deteval._detection.pipeline import Input, Options, evaluate_quietly
from deteval._detection.scores import summarise
from deteval._io.inference import hold_pipes
from deteval._utils import parallel
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import Finding, InputError, enforce, suggest
from deteval._utils.records import json_fields
from deteval._utils.version import JSON_HEADER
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
class Explanation:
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

    def to_dict(self) -> dict[str, Any]:
        """Give the explanation as JSON's types.

        Returns
        -------
        dict
            What ``deteval explain --json`` writes, with None for undefined numbers.
        """
        return {
            **JSON_HEADER,
            "protocol": self.protocol.to_dict(),
            "against": self.against and self.against.to_dict(),
            **json_fields({"start": self.start, "end": self.end}),
            "steps": [json_fields(asdict(step)) for step in self.steps],
            "protocols": [score.to_dict() for score in self.scores],
            "not_applicable": {name: str(why) for name, why in self.not_applicable.items()},
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        scores = ", ".join(f"{score.name} {score.map50:.4f}" for score in self.scores)
        return f"<Explanation of mAP@0.5: {scores}>"


def explain(
    gt: Input,
    dt: Input,
    protocol: ProtocolName | str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    against: ProtocolName | str | Protocol | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Evaluate under every protocol that applies, and show which rules make the difference.

    Parameters
    ----------
    gt, dt : path or data
        The ground truth and the detections, as for `deteval.evaluate`.
    protocol : str or Protocol, optional
        The protocol to start from. By default, the one that `deteval.evaluate` takes.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry that is compared. By default each protocol's own.
    against : str or Protocol, optional
        If given, one group of rules at a time is changed from `protocol` to this one, and the
        effect of each on mAP@0.5 is reported.
    **options
        The other keywords of `deteval.evaluate`. Changes to the rules (`iou`, `max_dets`,
        `area_ranges` and `rules`) apply to `protocol` alone.

    Returns
    -------
    Explanation
        The score under each protocol, and the steps from `protocol` to `against`.
    """
    sigmas = options.get("sigmas")
    for named in (protocol, against):
        resolve_protocol(named).refuse_benchmark("Explaining a score rule by rule")
    # Each geometry reads them anew.
    gt, dt = (list(given) if isinstance(given, Iterator) else given for given in hold_pipes(gt, dt))
    result = evaluate(gt, dt, protocol, iou_type, **options)
    first, pairs = result.protocol, RememberedPairs()
    if protocol is None and first.geometry.shape_type:  # the detections may hold nothing else
        iou_type = first.iou_type
    target = None if against is None else resolve_protocol(against, iou_type, sigmas=sigmas)
    truth, accept = result.matches.truth, options.get("accept")
    if target is not None:
        enforce(check_negative_labels(truth, target), accept)

    @cache
    def read_as(geometry: IouType) -> MatchTable:
        if geometry == first.iou_type:
            return result.matches
        other = evaluate_quietly(gt, dt, first, geometry, **options)
        enforce(other.warnings, accept)
        return other.matches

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
    with parallel.using(options.get("threads")):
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
    """Why a published protocol would say nothing true about this ground truth."""
    keys = {key for entry in truth.images.fields for key in entry}
    if protocol.excuse_not_exhaustive and "not_exhaustive_category_ids" not in keys:
        return "the images do not list the classes that they were checked for"
    is_own = protocol.name == truth.conventions.protocol
    has_labels = "pos_category_ids" in keys or (
        is_own and not any(check_negative_labels(truth, protocol))
    )
    if protocol.crowds == "group" and not has_labels:
        return suggest("there are no image-level labels ({})", "image_labels")
    geometry = PROTOCOLS[protocol.name].geometry
    if geometry.shape_type and not (is_own or geometry is first.geometry):
        iou_type = PROTOCOLS[protocol.name].iou_type
        return suggest(f"it compares {geometry.noun} ({{}})", iou_type=iou_type)
    if truth.normalised and protocol.geometry.needs_pixels(protocol):
        return suggest("it counts pixels, and the images' sizes are unknown ({})", "image_sizes")
    return None
