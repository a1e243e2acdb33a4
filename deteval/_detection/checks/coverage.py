"""Finds detections that cover only some images, as after a run on a subset or on one rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize

_FEW_IMAGES, _FEW_DETECTIONS = 3, 5  # fewer show no pattern
_MIN_EMPTY = 0.03  # the share of the images that a gap must leave empty
_BUSY, _DENSE = 2, 20  # detections for each image
# The highest probability that a pattern of empty images is chance. A detector that gives several
# boxes for each image seldom leaves one empty, so less evidence is needed for it.
_CHANCE, _CHANCE_IF_BUSY, _CHANCE_OF_STEP = 1e-4, 0.02, 0.07
_CHANCE_OF_LOST_PART = 1e-6  # lower, because many patterns are tried
_MAX_RANKS = 32
_MIN_SHARD = 0.1  # the share of the images in a gap, if the detector gives few boxes for each
_MIN_SPLIT = 20  # images, objects or false alarms; fewer do not show that a split was detected
_MAX_SPLIT = 0.25  # of the images; a detector that fails on whole images may well cover more
_LOW_SCORE = 0.1
_MAX_LOST_IN_VIDEO = 0.25  # of the frames, in which a detector may lose sight of every object


def check_coverage(table: MatchTable, detections: Detections) -> Iterator[Finding]:
    """Report images with objects but no detections, if they are more than chance explains."""
    truth = table.truth
    per_image = detections._per_image
    has_objects = np.bincount(truth.image[table.counted[0]], minlength=len(per_image)) > 0
    if per_image[has_objects].all():
        return
    # A detector of some of the classes rightly passes over images that hold only the others.
    detected = (np.diff(table.outcomes.starts) > 0)[labels_of(truth, table.protocol)]
    relevant = table.counted[0] & detected
    objects = np.bincount(
        truth.image[relevant if relevant.any() else table.counted[0]], minlength=len(per_image)
    )
    # One that knows several classes does not pass over a whole stretch of images, though.
    knows_several = np.count_nonzero(np.bincount(truth.label[relevant])) > 1
    cause = _gap_in_run(per_image, has_objects if knows_several else objects > 0)
    # In a set that is sorted by class, a stretch may hold only classes that the model lacks.
    is_certain = cause is not None and _is_beyond_chance(per_image, objects > 0)
    if not is_certain and (lost := _lost_part(per_image, objects > 0)):
        cause, is_certain = lost, True
    if not is_certain and _is_random_split(table, relevant, per_image):
        cause = "On the images that have detections, most objects are found, as on one split."
        is_certain = bool((per_image[objects > 0] > 0).mean() <= _MAX_SPLIT)
    if cause is None and not _is_subset(per_image[objects > 0], objects[objects > 0]):
        return
    cause = cause or "Did the run stop early, or are these the detections of only one rank?"
    empty, n_images = np.flatnonzero(has_objects & (per_image == 0)), int(has_objects.sum())
    advice: str = suggest(
        "If the detector ran on a subset, score only that: list its images in a file, one per "
        "line, and pass {}.",
        "image_list",
    )
    if detections.conventions.from_arrays:
        advice = "If the detector ran on a subset, give the ground truth of only that."
    if ran_on := has_entries_for(detections, truth, empty):
        advice = "The input has entries for them, so the detector found nothing there."
    are_neighbours = 2 * np.count_nonzero(np.diff(empty) == 1) > len(empty)
    if truth.images.are_frames and are_neighbours and len(empty) < _MAX_LOST_IN_VIDEO * n_images:
        is_certain = False
    unlabelled = np.flatnonzero(~has_objects & (per_image > 0))
    if len(unlabelled) > np.count_nonzero(per_image) / 2:
        advice = (
            f"Most detections are on images without objects, such as "
            f"{short_repr(truth.images.ids[unlabelled[0]])}: check that both sides name their "
            "images alike."
        )
    yield Finding(
        "few-images",
        f"{detections.origin.name} has detections on only {n_images - len(empty):,} of the "
        f"{pluralize(n_images, 'image')} with objects; image "
        f"{short_repr(truth.images.ids[empty[0]])} has none, for one. The objects of the other "
        "images count as missed. " + f"{cause} " + advice,
        len(empty),
        tolerated=not is_certain or ran_on,
    )


def _pattern(per_image: NDArray[Any], has_objects: NDArray[Any]) -> tuple[NDArray[Any], int, int]:
    """Return the places of the covered images, their common step, and the longer gap at an end."""
    covered = np.flatnonzero(per_image[has_objects])
    if len(covered) < _FEW_IMAGES:
        return covered, 1, 0
    step = int(np.gcd.reduce(np.diff(np.flatnonzero(per_image))))
    return covered, step, int(max(covered[0], has_objects.sum() - 1 - covered[-1]))


def _chance_within(n_covered: int, n_visited: int, n_images: int) -> float:
    """Return the probability that images drawn at random all lie among `n_visited` given ones."""
    drawn = np.arange(n_covered)
    return float(np.prod((n_visited - drawn) / (n_images - drawn)))


def _gap_in_run(per_image: NDArray[Any], has_objects: NDArray[Any]) -> str | None:
    """Name the cause, if the images with detections are every n-th, or one stretch of the set."""
    (covered, step, gap), n_images = _pattern(per_image, has_objects), int(has_objects.sum())
    if not _FEW_IMAGES <= len(covered) <= (1 - _MIN_EMPTY) * n_images:
        return None
    if step ** -(len(covered) - 1) < _CHANCE_OF_STEP and len(covered) * step >= 0.6 * n_images:
        return f"They are one image in {step}, as one rank's share of a distributed run is."
    chance = _chance_within(len(covered), n_images - gap, n_images)
    is_busy = per_image.sum() >= _BUSY * (covered[-1] - covered[0] + 1)
    if gap >= _MIN_EMPTY * n_images and chance < (_CHANCE_IF_BUSY if is_busy else _CHANCE):
        return "They are one stretch of the set, as after a run that stopped early."
    return None


def _is_beyond_chance(per_image: NDArray[Any], has_objects: NDArray[Any]) -> bool:
    """Whether a detector that ran on every image would hardly ever leave this pattern empty."""
    (covered, step, gap), n_images = _pattern(per_image, has_objects), int(has_objects.sum())
    if min(len(covered), n_images - len(covered)) < _FEW_IMAGES:
        return False
    # Neighbouring frames of a video are missed together, so gaps inside the run set the scale.
    if step == 1 and gap < 3 * np.diff(covered).max():
        return False
    n_visited = n_images - gap if step == 1 else max(math.ceil(n_images / step), len(covered))
    chance = step * _chance_within(len(covered), n_visited, n_images)
    is_busy = len(covered) == n_visited and per_image.sum() >= _BUSY * n_visited
    return chance < (_CHANCE_IF_BUSY if is_busy else _CHANCE)


def _lost_part(per_image: NDArray[Any], has_objects: NDArray[Any]) -> str | None:
    """Name the cause, if the empty images are a stretch within the set, or some ranks' share."""
    places = np.flatnonzero(has_objects)
    covered = np.flatnonzero(per_image[places])
    n_images, n_empty = len(places), len(places) - len(covered)
    if len(covered) < _FEW_IMAGES or n_empty < max(_FEW_IMAGES, _MIN_EMPTY * n_images):
        return None

    def is_beyond_chance(n_lost: int, n_patterns: int) -> bool:
        return n_patterns * _chance_within(n_lost, n_empty, n_images) < _CHANCE_OF_LOST_PART

    # Neighbouring frames of a video are missed together, so the other gaps set the scale.
    second, longest = np.sort(np.diff(covered))[-2:].tolist()
    is_busy = per_image.sum() >= _BUSY * len(covered)
    least = max(3 * second, (_MIN_EMPTY if is_busy else _MIN_SHARD) * n_images)
    if longest > least and is_beyond_chance(longest - 1, n_images):
        return f"{longest - 1:,} images in a row have none, as when one shard of a run is lost."
    detected = np.flatnonzero(per_image)
    for n_ranks in range(3, min(_MAX_RANKS, n_images // _FEW_IMAGES) + 1):
        if np.bincount(detected[: 20 * _MAX_RANKS] % n_ranks, minlength=n_ranks).all():
            continue  # the first images settle it, as a rule
        is_lost = np.bincount(detected % n_ranks, minlength=n_ranks) == 0
        if (count := int(is_lost.sum())) and is_beyond_chance(
            int(is_lost[places % n_ranks].sum()), math.comb(n_ranks, count)
        ):
            lost = f"{count} of {n_ranks} ranks"
            return f"The gaps recur every {n_ranks} images, as when the results of {lost} are lost."
    return None


def _is_random_split(table: MatchTable, relevant: NDArray[Any], per_image: NDArray[Any]) -> bool:
    """Whether the detector does too well on some images to have seen nothing in the others.

    `relevant` marks the objects that it might find.
    """
    truth = table.truth
    objects = np.bincount(truth.image[relevant], minlength=len(per_image))
    is_covered, is_empty = (objects > 0) & (per_image > 0), (objects > 0) & (per_image == 0)
    n_covered, n_empty = int(is_covered.sum()), int(is_empty.sum())
    if min(n_covered, n_empty) < _MIN_SPLIT or n_empty < n_covered / 2:
        return False
    seen, unseen = relevant & is_covered[truth.image], relevant & is_empty[truth.image]
    if not _are_alike(truth, seen, unseen):
        return False
    matches = table.at(min(table.protocol.iou_thresholds))
    hits = np.bincount(truth.image[seen & (matches.found_by >= 0)], minlength=len(per_image))
    # Any detector finds an object in most images that it covers, so only further ones are evidence.
    n_first = np.count_nonzero(hits)
    n_further, n_hits = int(objects[hits > 0].sum()) - n_first, int(hits.sum()) - n_first
    if n_further >= _MIN_SPLIT and n_hits >= 0.6 * n_further:
        miss_rate = 1 - n_hits / n_further + n_further**-0.5  # with a margin for chance
        if 2 * (miss_rate ** objects[objects > 0]).sum() < n_empty:
            return True
    # Without a threshold, a detector's weakest guesses fall on the images where it fails, too.
    is_guess = matches.false_positive & (table.detections.score < _LOW_SCORE)
    guessed = np.bincount(table.detections.image[is_guess], minlength=len(per_image)) > 0
    is_accurate = hits.sum() >= 0.8 * seen.sum()
    return bool(is_accurate and guessed.sum() >= max(_MIN_SPLIT / 2, 0.05 * n_covered))


def _are_alike(truth: GroundTruth, first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two sets of objects have similar sizes and classes, so that neither is harder."""
    low, high = sorted(np.median(truth.area[rows]) for rows in (first, second))
    counts = [
        np.bincount(truth.label[rows], minlength=len(truth.classes)) for rows in (first, second)
    ]
    shares = [count / count.sum() for count in counts]
    by_chance = np.sqrt(np.count_nonzero(sum(counts)) / min(first.sum(), second.sum()))
    return bool(high <= 2 * low and np.abs(shares[0] - shares[1]).sum() < 0.4 + by_chance)


def has_entries_for(detections: Detections, truth: GroundTruth, empty: NDArray[Any]) -> bool:
    """Whether the input has entries for the `empty` images, so that the detector did see them."""
    listed, images = detections.metadata.order or (), truth.images
    if truth.metadata.order and not listed and not detections.metadata.description:
        return True  # two lists in memory, which were paired by place
    if len(listed) >= len(images) or {images.ids[image] for image in empty} <= set(listed):
        return True
    if detections.before_join.n_empty_images >= len(empty):
        return True
    n_detected = np.count_nonzero(detections._per_image)
    n_files = len(detections.origin.files) * detections.conventions.one_file_per_image
    return bool(n_files >= n_detected + len(empty))


def _is_subset(detections: NDArray[Any], objects: NDArray[Any]) -> bool:
    """Whether more images are empty than a cautious detector would leave. Counts are by image."""
    covered = np.flatnonzero(detections)
    if len(covered) == len(objects):
        return False
    if not len(covered):
        return True
    if (detections[covered] < _DENSE).mean() <= 0.05:  # it gives many detections for every image
        return len(covered) <= 0.95 * len(objects)
    busy = detections.sum() >= max(
        _BUSY * len(covered), 0.8 * objects[covered].sum(), _FEW_DETECTIONS
    )
    if busy and len(covered) <= 0.5 * len(objects) and len(objects) - len(covered) >= 4:
        return True
    # How many images the detections would cover if they were spread as the objects are.
    expected = -np.expm1(-detections.sum() / objects.sum() * objects).sum()
    if len(covered) < 0.7 * expected and expected - len(covered) >= _FEW_IMAGES:
        return True
    one_stretch = covered[-1] - covered[0] < 1.1 * len(covered) and len(covered) >= _FEW_DETECTIONS
    one_stretch &= detections.sum() >= 0.5 * objects[covered].sum()
    return len(covered) <= (0.6 if one_stretch else 0.05) * len(objects)
