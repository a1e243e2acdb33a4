"""What looks wrong in the detections: repeats, gaps, odd scores, and a cap that binds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth
from deteval._detection.checks.repeats import check_repeated_detections
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation.rows import negative_sizes
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize

_FEW = 5  # rows, which are too few to show a pattern
# Detectors are commonly exported with a threshold from 0.25 to 0.5, which earns only a note.
_NOTED_CUT, _USUAL_CUT, _HIGH_CUT = 0.2, 0.45, 0.55
_POOR_FIT = 0.35


def check_detections(table: MatchTable, given: Detections) -> Iterator[Finding]:
    """`given` still holds the detections of unlisted classes."""
    if not len(given):
        return
    if negative := negative_sizes(given):
        message = f"{negative.message()} Such a box matches nothing. " + negative.advice
        yield Finding("negative-detection-size", message, int(negative.flagged.sum()))
    yield from check_repeated_detections(table, given)
    yield from _few_images(table, given)
    yield from _odd_scores(table)
    yield from _binding_cap(table)


def cut_off_notes(table: MatchTable) -> Iterator[str]:
    floor, scores = table.protocol.score_floor, table.detections.score
    if floor is not None and (cut := int((scores < floor).sum())):
        yield (
            f"Left out for a score below {floor:g} (score_floor): {cut:,} of "
            f"{pluralize(len(scores), 'detection')}."
        )
    lowest = _score_cut(table)
    if lowest is not None and not _is_high_cut(table, lowest):
        yield f"No score is below {lowest:.3g}: a lower score threshold usually raises AP."


def fits_poorly(table: MatchTable) -> bool:
    """Whether few of the confident detections match, or whole classes are all but never found."""
    outcomes = table.outcomes
    n_objects, found = outcomes.n_objects[0], found_positions(table)
    edges = np.searchsorted(found, outcomes.starts)
    confident = np.minimum(n_objects.astype(np.int64), np.diff(outcomes.starts))
    right = np.searchsorted(found, outcomes.starts[:-1] + confident) - edges[:-1]
    if right.sum() <= _POOR_FIT * n_objects.sum():
        return True
    failed = (n_objects >= 3) & (right <= 0.1 * n_objects)
    # Among very many rare classes, a few fail by chance.
    return bool(
        n_objects[failed].sum() >= 0.02 * n_objects.sum() or (n_objects[failed] >= 30).any()
    )


def _few_images(table: MatchTable, given: Detections) -> Iterator[Finding]:
    truth = table.truth
    per_image = np.bincount(given.image, minlength=len(truth.images))
    wanted = np.bincount(truth.image[table.counted[0]], minlength=len(per_image)) > 0
    if per_image[wanted].all():
        return
    # A detector of some of the classes rightly passes over images that hold only the others.
    detected = (np.diff(table.outcomes.starts) > 0)[labels_of(truth, table.protocol)]
    relevant = table.counted[0] & detected
    objects = np.bincount(
        truth.image[relevant if relevant.any() else table.counted[0]], minlength=len(per_image)
    )
    # One that knows several classes does not pass over a whole stretch of images, though.
    knows_several = np.count_nonzero(np.bincount(truth.label[relevant])) > 1
    cause = _gap_in_run(per_image, wanted if knows_several else objects > 0)
    if cause is None and not _is_subset(per_image[objects > 0], objects[objects > 0]):
        return
    # In a set that is sorted by class, a stretch may hold only classes that the model lacks.
    is_certain = cause is not None and _is_beyond_chance(per_image, objects > 0)
    cause = cause or "Did the run stop early, or are these the detections of only one rank?"
    empty = np.flatnonzero(wanted & (per_image == 0))
    advice: str = suggest(
        "If the detector ran on a subset, score only that: list its images in a file, one per "
        "line, and pass {}.",
        "image_list",
    )
    if given.conventions.from_arrays:
        advice = "If the detector ran on a subset, give the ground truth of only that."
    unlabelled = np.flatnonzero(~wanted & (per_image > 0))
    if len(unlabelled) > np.count_nonzero(per_image) / 2:
        advice = (
            f"Most detections are on images without objects, such as "
            f"{short_repr(truth.images.ids[unlabelled[0]])}: check that both sides name their "
            "images alike."
        )
    yield Finding(
        "few-images",
        f"{given.origin.name} has detections on only {int(wanted.sum()) - len(empty):,} of the "
        f"{pluralize(int(wanted.sum()), 'image')} with objects; image "
        f"{short_repr(truth.images.ids[empty[0]])} has none, for one. The objects of the other "
        "images count as missed. " + f"{cause} " + advice,
        len(empty),
        tolerated=not is_certain or _ran_on(given, truth, empty),
    )


def _gap_in_run(per_image: NDArray[Any], is_wanted: NDArray[Any]) -> str | None:
    """The cause, if the images with detections are every n-th, or one stretch of those wanted."""
    covered, n_images = np.flatnonzero(per_image[is_wanted]), int(is_wanted.sum())
    if len(covered) < 3 or len(covered) > 0.97 * n_images:
        return None
    step = int(np.gcd.reduce(np.diff(np.flatnonzero(per_image))))
    if step > 1 and step ** -(len(covered) - 1) < 0.07 and len(covered) * step >= 0.6 * n_images:
        return f"They are one image in {step}, as one rank's share of a distributed run is."
    # The chance that as many empty images would leave so long a gap at one end.
    gap, placed = max(int(covered[0]), n_images - 1 - int(covered[-1])), np.arange(len(covered))
    chance = np.prod((n_images - gap - placed) / (n_images - placed))
    is_busy = per_image.sum() >= 2 * (covered[-1] - covered[0] + 1)
    if gap >= 0.03 * n_images and chance < (0.02 if is_busy else 1e-4):
        return "They are one stretch of the set, as after a run that stopped early."
    return None


def _is_beyond_chance(per_image: NDArray[Any], is_wanted: NDArray[Any]) -> bool:
    """Whether a detector that ran on every image would hardly ever leave this pattern empty."""
    covered, n_images = np.flatnonzero(per_image[is_wanted]), int(is_wanted.sum())
    if len(covered) < 3 or n_images - len(covered) < 3:
        return False
    step = int(np.gcd.reduce(np.diff(np.flatnonzero(per_image))))
    gap = max(int(covered[0]), n_images - 1 - int(covered[-1]))
    # Neighbouring frames of a video are missed together, so gaps inside the run set the scale.
    if step == 1 and gap < 3 * np.diff(covered).max():
        return False
    n_visited = n_images - gap if step == 1 else max(math.ceil(n_images / step), len(covered))
    placed = np.arange(len(covered))
    chance = step * np.prod((n_visited - placed) / (n_images - placed))
    is_busy = len(covered) == n_visited and per_image.sum() >= 2 * n_visited
    return bool(chance < (0.02 if is_busy else 1e-4))


def _ran_on(detections: Detections, truth: GroundTruth, empty: NDArray[Any]) -> bool:
    """Whether the input has entries for the `empty` images, so that the detector did see them."""
    listed, images = detections.metadata.order or (), truth.images
    if truth.metadata.order and not listed and not detections.metadata.description:
        return True  # two lists in memory, which were paired by place
    if len(listed) >= len(images) or {images.ids[image] for image in empty} <= set(listed):
        return True
    n_detected = np.count_nonzero(np.bincount(detections.image))
    n_files = len(detections.origin.files) * detections.conventions.one_file_per_image
    return bool(n_files >= n_detected + len(empty))


def _is_subset(detections: NDArray[Any], objects: NDArray[Any]) -> bool:
    """Whether more images are empty than a cautious detector would leave. Counts are by image."""
    covered = np.flatnonzero(detections)
    if len(covered) == len(objects):
        return False
    if not len(covered):
        return True
    if (detections[covered] < 20).mean() <= 0.05:  # it gives many detections for every image
        return len(covered) <= 0.95 * len(objects)
    busy = detections.sum() >= max(2 * len(covered), 0.8 * objects[covered].sum(), _FEW)
    if busy and len(covered) <= 0.5 * len(objects) and len(objects) - len(covered) >= 4:
        return True
    # How many images the detections would cover if they were spread as the objects are.
    expected = -np.expm1(-detections.sum() / objects.sum() * objects).sum()
    if len(covered) < 0.7 * expected and expected - len(covered) >= 3:
        return True
    one_stretch = covered[-1] - covered[0] < 1.1 * len(covered) and len(covered) >= _FEW
    one_stretch &= detections.sum() >= 0.5 * objects[covered].sum()
    return len(covered) <= (0.6 if one_stretch else 0.05) * len(objects)


def _odd_scores(table: MatchTable) -> Iterator[Finding]:
    detections = table.detections
    score, name = detections.score, detections.origin.name
    if any(finding.code == "no-scores" for finding in detections.metadata.findings):
        return  # the reader has said so already
    if len(score) >= _FEW and score[0] == score[-1] and (score == score[0]).all():
        yield Finding(
            "equal-scores",
            f"{detections.location(0)}: the score is {score[0]:g}, and all {len(score):,} scores "
            "are equal. AP measures a ranking, which here is only the order of images and rows. "
            "Export the detector's confidences.",
            len(score),
        )
    elif (lowest := _score_cut(table)) is not None and _is_high_cut(table, lowest):
        yield Finding(
            "scores-cut-off",
            f"{detections.location(int(score.argmin()))}: its score, {lowest:.3g}, is the lowest "
            f"of the {len(score):,} in {name}, so they seem cut off at a high threshold. That ends "
            "each precision-recall curve early and lowers AP. Export with a threshold near 0.001.",
            len(score),
        )


def _score_cut(table: MatchTable) -> float | None:
    """The lowest score, if it looks like a threshold on probabilities, and objects were missed."""
    score = table.detections.score
    if len(score) < _FEW or score[:1000].min() < _NOTED_CUT:
        return None
    lowest, highest = float(score.min()), float(score.max())
    if not _NOTED_CUT <= lowest < highest <= 1 or (1 - lowest) ** len(score) > 1e-3:
        return None
    n_objects = table.counted[0].sum()
    missed = n_objects - len(found_positions(table))
    return lowest if missed >= max(_FEW, 0.02 * n_objects) else None


def _is_high_cut(table: MatchTable, lowest: float) -> bool:
    too_few = len(table.detections) < 0.75 * table.counted[0].sum()
    return lowest >= (_USUAL_CUT if too_few else _HIGH_CUT)


def found_positions(table: MatchTable) -> NDArray[Any]:
    """The positions of the true positives at the protocol's lowest threshold."""
    outcomes = table.outcomes
    loosest = int(np.argmin(table.protocol.iou_thresholds))
    return outcomes.position[outcomes.flags(outcomes.true_positive, 0, loosest)]


def _binding_cap(table: MatchTable) -> Iterator[Finding]:
    """More objects than the cap, where the detections reach it: some cannot be found."""
    truth, protocol = table.truth, table.protocol
    if not protocol.max_dets or (cap := protocol.max_dets[-1]) >= len(truth):
        return

    def groups(rows: Annotations, chosen: NDArray[Any]) -> NDArray[Any]:
        image = rows.image[chosen] * (protocol.cap_scope != "class")
        label = labels_of(rows, protocol)[chosen] * (protocol.cap_scope != "image")
        return image.astype(np.int64) << 32 | label

    if protocol.cap_scope != "class" and np.bincount(truth.image).max() <= cap:
        return
    objects = np.flatnonzero(table.counted[0])
    group = groups(truth, objects)
    distinct, counts = np.unique(group, return_counts=True)
    if protocol.cap_scope == "image":  # a filter may have removed the last that the cap admitted
        full = np.flatnonzero(np.bincount(table.detections.image) >= cap) << 32
    else:
        full = groups(table.detections, table.ranked[table.outcomes.rank_in_image == cap - 1])
    reached = np.isin(distinct, full, assume_unique=True)
    counts[(counts <= cap) | ~reached] = 0
    beyond = int((counts[counts > 0] - cap).sum())
    if beyond == 0 or beyond < min(_FEW, len(objects) / 1000):  # too few to move a score
        return
    row, most = objects[(group == distinct[counts.argmax()]).argmax()], int(counts.max())
    image, label = truth.images.ids[truth.image[row]], truth.classes.names[truth.label[row]]
    of_class = "" if protocol.class_agnostic else f" of class {short_repr(label)}"
    where = {
        "image_and_class": f"image {short_repr(image)} has {most:,} objects{of_class}",
        "image": f"image {short_repr(image)} has {most:,} objects",
        "class": f"there are {most:,} objects{of_class}",
    }[protocol.cap_scope]
    # Twice the objects, since false positives take places too.
    caps = [*protocol.max_dets[:-1], 100 * math.ceil(most / 50)]
    yield Finding(
        "cap-limits-recall",
        f"{truth.origin.name}: {where}, but at most {cap} detections are scored per "
        f"{protocol.cap_scope.replace('_', ' ')}, so {pluralize(beyond, 'object')} in all could "
        "not be found. " + suggest("Raise the cap, as with {}.", max_dets=caps),
        beyond,
    )
