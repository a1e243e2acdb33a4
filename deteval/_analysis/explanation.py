"""Why protocols give different scores for the same detections, one group of rules at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from deteval._data import GroundTruth
from deteval._data.geometry import GEOMETRIES, get_geometry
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

# The groups are changed in this order, which is that of scoring: overlap, match, count, average.
RULES: dict[str, tuple[str, ...]] = {
    "geometry": (
        "iou_type", "obb_overlap", "boundary_ratio", "sigmas", "equal_sigmas", "keypoint_scale",
    ),
    "matcher": ("matcher", "equal_overlaps", "class_agnostic"),
    "pixel offset": ("pixel_offset",),
    "comparison": ("comparison", "single_precision"),
    "ignored objects": (
        "crowds", "group_weight", "ignore_difficult", "ignore_flagged", "ignore_unlabelled",
        "area_ranges", "by_size", "detection_area", "zero_area", "repeated_labels",
    ),
    "ignored detections": ("verified_only", "excuse_not_exhaustive", "empty_boxes", "score_floor"),
    "cap": ("max_dets", "cap_scope", "cap_follows_objects"),
    "interpolation": ("interpolation",),
    "averaging": ("iou_thresholds", "summary"),
}  # fmt: skip

_WORDS: dict[str, dict[Any, str]] = {
    "obb_overlap": {
        "polygon": "oriented boxes overlap by their exact IoU",
        "probiou": "oriented boxes overlap by ProbIoU",
    },
    "keypoint_scale": {
        "area": "OKS is scaled by the object's area",
        "box": "OKS is scaled by 0.53 of the box",
        "area_or_box": "OKS is scaled by 0.53 of the box where no area is stated",
    },
    "matcher": {
        "best_free": "a detection whose best object is taken may take another",
        "argmax": "a detection whose best object is taken gets no second choice",
    },
    "equal_overlaps": {side: f"of equal overlaps the {side} wins" for side in ("first", "last")},
    "class_agnostic": {True: "classes are pooled", False: "each class is matched alone"},
    "comparison": {
        ">=": "an overlap equal to the threshold matches",
        ">": "an overlap must exceed the threshold",
    },
    "single_precision": {True: "overlaps are float32", False: "overlaps are float64"},
    "crowds": {
        "ignore": "crowd regions are ignored, with the detections inside them",
        "group": "a group counts as one object, and absorbs the detections inside it",
        "object": "crowd regions count as ordinary objects",
    },
    "ignore_difficult": {
        True: "difficult objects are ignored, with their detections",
        False: "difficult objects count",
    },
    "ignore_flagged": {True: "the ignore flag is honoured", False: "the ignore flag is not read"},
    "ignore_unlabelled": {
        True: "objects without keypoints are ignored",
        False: "objects without keypoints count",
    },
    "verified_only": {
        True: "a class is scored only in images that were checked for it",
        False: "every class is scored in every image",
    },
    "excuse_not_exhaustive": {
        True: "a partly labelled class has no false positives in that image",
        False: "partly labelled classes have false positives too",
    },
    "repeated_labels": {
        "keep": "a repeated row of labels is another object",
        "drop": "repeated rows of labels are dropped",
    },
    "empty_boxes": {
        "keep": "boxes without area count",
        "drop": "boxes without area are dropped",
        "drop_detections": "detections without area are dropped",
    },
    "interpolation": {
        "coco101": "the envelope is read at 101 recalls",
        "voc11": "the envelope is read at 11 recalls",
        "all_points": "AP is the exact area under the envelope",
        "uninterpolated": "AP sums raw precisions, with no envelope",
        "trapezoid101": "AP sums trapezoids under the envelope, which ends at its last point",
        "trapezoid101_to_one": "AP sums trapezoids under the envelope, drawn on to recall 1",
    },
}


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
    keys = truth.images.field_names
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


def _cap(protocol: Protocol) -> str:
    if not protocol.max_dets:
        return "there is no limit on detections"
    scope = protocol.cap_scope.replace("_", " ")
    return f"the best {protocol.max_dets[-1]:,} detections per {scope} are kept"


def _range(protocol: Protocol) -> str:
    _, low, high = protocol.area_ranges[0]
    return "" if low <= 0 and high >= 1e10 else f"only areas of {low:g} to {high:g} px^2 count"


def _averaging(protocol: Protocol) -> str:
    count = len(protocol.iou_thresholds)
    over = f"averages {count} IoU thresholds" if count > 1 else "takes one IoU threshold"
    return f"the headline {over}, which mAP@0.5 does not depend on"


_PHRASES: dict[str, Callable[[Protocol], str]] = {
    "iou_type": lambda protocol: f"{protocol.geometry.noun} are compared",
    "boundary_ratio": lambda protocol: f"rims are {protocol.boundary_ratio:g} of the diagonal deep",
    "sigmas": lambda protocol: "keypoints have other sigmas",
    "pixel_offset": lambda protocol: (
        f"every box is {protocol.pixel_offset:g} pixel wider and taller"
        if protocol.pixel_offset
        else "no pixel is added to widths and heights"
    ),
    "group_weight": lambda protocol: f"a group has weight {protocol.group_weight:g}",
    "area_ranges": _range,
    "max_dets": _cap,
    "cap_scope": _cap,
    "iou_thresholds": _averaging,
}


def describe_change(before: Protocol, after: Protocol) -> str:
    """Describe the rules of `after` that differ from `before`. Minor ones give no text."""
    of_other_geometries = {
        rule for name in GEOMETRIES for rule in get_geometry(name).specific_rules
    }
    of_other_geometries -= set(after.geometry.specific_rules)
    phrases = [
        _WORDS[rule][value] if rule in _WORDS else _PHRASES[rule](after)
        for rules in RULES.values()
        for rule in rules
        if (value := getattr(after, rule)) != getattr(before, rule)
        and (rule in _WORDS or rule in _PHRASES)
        and rule not in of_other_geometries
    ]
    return "; ".join(filter(None, dict.fromkeys(phrases)))
