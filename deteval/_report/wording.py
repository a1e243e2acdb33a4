"""The page's title, the meanings of its terms, and the rules of scoring in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deteval._detection.benchmarks import metric_set_of
from deteval._detection.scores import DetectionScores
from deteval._utils.text import pluralize
from deteval.protocols import COCO, PROTOCOLS, Protocol

_OVERLAPS = {
    "IoU": "the area that a detection and a label share, divided by the area that they cover "
    "together",
    "Boundary IoU": "how much the outlines of a detected and a labelled mask overlap",
    "3-D IoU": "the volume that a detection and a label share, divided by the volume that they "
    "cover together",
    "OKS": "how near a detected pose's joints lie to the labelled ones, for the object's size",
}
_INTERPOLATIONS = {
    "coco101": "at 101 levels of recall",
    "voc11": "at 11 levels of recall",
    "all_points": "at every level of recall",
}
_SCOPES = {"image_and_class": "image and class", "image": "image", "class": "class"}
_CROWDS = {
    "ignore": "ignored, as are detections on them",
    "group": "each counts once, however often it is detected",
    "object": "counted like any object",
}
_IN_WORDS = {"name", "iou_type", "iou_thresholds", "max_dets", "cap_scope", "area_ranges"}
_NO_UPPER_LIMIT = 1e10


def default_title(
    result: DetectionScores, names: Sequence[str], are_chosen: bool, noun: str
) -> str:
    """Say what the page is. Models are named only if the user chose their names."""
    if len(names) == 1:
        subject = f"Evaluation of {names[0] if are_chosen else 'a ' + noun}"
    else:
        subject = f"Comparison of {' and '.join(names) if are_chosen else f'two {noun}s'}"
    return f"{subject} on {pluralize(result.n_images, 'image')}"


def terms(protocol: Protocol) -> dict[str, str]:
    """Return the meaning of each term that the page uses under this protocol."""
    overlap = protocol.geometry.overlap_name
    return {
        "Label": "An object as it is drawn in the ground truth.",
        "Score": "How sure the model is of a detection. Those below the threshold are dropped.",
        overlap: f"From 0 to 1: {_OVERLAPS.get(overlap, 'how well a detection fits a label')}.",
        "Hit": f"A detection that has its object's class and enough {overlap} with it.",
        "False alarm": "A detection that is no hit: a false positive.",
        "Miss": "An object that has no hit: a false negative.",
        "Recall": "The share of the objects that are found.",
        "Precision": "The share of the detections that are hits.",
        "F1": "Precision and recall in one number, which is high only if both are.",
        "AP": "Average precision: one class's precision, averaged over all levels of recall. "
        "It does not depend on the score threshold, and 1 is perfect.",
        "mAP": f"The mean AP of the classes at one {overlap} threshold, which follows the @.",
        "mmAP": f"The mean of mAP over the protocol's {overlap} thresholds. It grades finding and "
        "placing together, from 0 to 1.",
    }


def grade_in_words(result: DetectionScores) -> str:
    """Say what the headline number is, to a reader who does not know it."""
    protocol = result.protocol
    if not metric_set_of(protocol).diagnosed:
        fit = " and rewards a close fit" if protocol.iou_thresholds[1:] else ""
        return f"The grade, from 0 to 1, covers all scores{fit}."
    direction = "lower" if result.headline.lower_is_better else "higher"
    shapes = protocol.geometry.noun if protocol.geometry.shape_type else "2-D boxes"
    return (
        f"The grade is the benchmark's own, and {direction} is better. "
        f"The counts are of {shapes}, by simpler rules."
    )


def rules_in_words(result: DetectionScores) -> Iterator[tuple[str, str]]:
    """Yield the rules that bear on this result, and any that differ from the published ones."""
    protocol, truth = result.protocol, result.matches.truth
    yield "Protocol", protocol.name
    yield "Shapes", protocol.geometry.noun
    if diagnosed := metric_set_of(protocol).diagnosed:
        yield "Counts and mAP", f"of {diagnosed}"
    yield f"{protocol.geometry.overlap_name} thresholds", ", ".join(protocol.threshold_names)
    if protocol.max_dets:
        scope = _SCOPES[protocol.cap_scope]
        yield "Limit", f"{pluralize(max(protocol.max_dets), 'detection')} for each {scope}"
    if protocol.interpolation in _INTERPOLATIONS:
        yield "AP", f"averaged {_INTERPOLATIONS[protocol.interpolation]}"
    for size in protocol.area_ranges:
        if size.low > 0 or size.high < _NO_UPPER_LIMIT:
            upper = "or more" if size.high >= _NO_UPPER_LIMIT else f"to {size.high:,.12g}"
            yield f"Size {size.name}", f"{max(size.low, 0):,.12g} {upper} square pixels"
    if truth.crowd.any():
        yield "Crowds", _CROWDS[protocol.crowds]
    if truth.difficult.any():
        yield "Difficult objects", "ignored" if protocol.ignore_difficult else "counted"
    yield from _changed_rules(protocol)


def _changed_rules(protocol: Protocol) -> Iterator[tuple[str, str]]:
    """Yield the other rules in which a protocol departs from the published one of its name."""
    published = PROTOCOLS.get(protocol.name, COCO).derive(iou_type=protocol.iou_type).to_dict()
    for rule, value in protocol.to_dict().items():
        if rule not in _IN_WORDS and value != published[rule]:
            is_list = isinstance(value, list | tuple)
            yield rule, ", ".join(map(str, value)) if is_list else str(value).lower()
