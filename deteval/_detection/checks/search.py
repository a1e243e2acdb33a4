"""The one search for a better reading of the input.

Every reading of the boxes and the images is tried on a small sample, with classes set aside.
Classes and scores are then looked at under the best one, so that two mistakes at once are both
found. What is found is reported only if it also raises the score of a larger sample. A weak model
is weak under every reading, and gets no finding unless next to nothing matches.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._detection.checks.class_ids import Renumbering, find_renumbering
from deteval._detection.checks.fitted_readings import fitted_readings, scaled_reading
from deteval._detection.checks.image_ids import order_readings
from deteval._detection.checks.readings import Hypothesis, image_readings, layout_readings, sizes_of
from deteval._detection.matching.matcher import match_joined
from deteval._io.box_sample import MATCH_IOU, Boxes, Fit, BoxSample, clearly_helps, rows_in, spread
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize
from deteval.aggregate import defined_mean
from deteval.curves._classes import score_classes
from deteval.protocols import Protocol

_SAMPLE_OBJECTS, _SAMPLE_DETECTIONS = 4_000, 60_000  # for the score
_MIN_FOUND = 0.1  # of the confident detections, for a reading to be believed
_POOR_FIT, _GOOD_FIT, _TIGHT_FIT = 0.35, 0.4, 0.55  # mean merits
_SIZE_ERRORS = (0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2.0)
_PLENTY = 30  # confident detections
_NEXT_TO_NONE = 0.04  # their mean fit_score
_LEAST_GAIN = 0.02  # in AP
_DECISIVE_GAIN = 2  # the factor in mAP@0.5 at which another reading refuses the run
_BIAS_MARGIN = 1.2  # how much better than another box format a model's bias must fit


def search_readings(
    trial: BoxSample, protocol: Protocol, *, fits_poorly: bool
) -> tuple[list[Finding], bool]:
    """Return a finding for each mistake, and whether one of them is in the boxes' numbers.

    `fits_poorly` says that the scores show some sign of a mistake.
    """
    truth, detections = trial.truth, trial.detections
    reading = _best_reading(trial, protocol.geometry.shape_type is None, fits_poorly)
    wants_classes = (fits_poorly or reading is not None) and not protocol.class_agnostic
    if reading is None:
        reversed_scores = _scores_are_reversed(trial)
        if not wants_classes and not reversed_scores:
            return [], False

    given = objects, found = _sample(truth, detections, reading.only_images if reading else None)
    if reading is not None:
        if reading.transform is not None and protocol.geometry.shape_type is not None:
            protocol = protocol.derive(iou_type="bbox")  # only the boxes can be moved
            given = replace(objects, shapes=None), replace(found, shapes=None)
        objects, found = reading.apply(*given)
        if reading.images is not None:  # the sample's detections lie on other images' objects
            objects = truth.take(
                rows_in(truth, reading.images[np.union1d(given[0].image, given[1].image)])
            )
    larger = BoxSample.of(objects, found, _SAMPLE_OBJECTS)
    if reading is not None:
        reversed_scores = _scores_are_reversed(larger)
    if reversed_scores:
        found = replace(found, score=-found.score)
        larger = BoxSample.of(objects, found, _SAMPLE_OBJECTS)
    renumbering = _renumbering(larger, detections) if wants_classes else None
    if renumbering is not None:
        label = renumbering.labels[found.label]
        found = replace(found, label=np.maximum(label, 0)).take(label >= 0)
    n_mistakes = sum(map(bool, (reading, renumbering, reversed_scores)))
    if not n_mistakes:
        return [], False

    before, after = _scores(*given, protocol), _scores(objects, found, protocol)
    if not after.beats(before, of_all_classes=reading is None):
        return [], False
    outcome = f"read that way{' and with the other mistake mended' * (n_mistakes > 1)}, {after}"
    is_doubled = after.at_half >= _DECISIVE_GAIN * before.at_half
    findings = []
    if reading is not None:
        is_certain = is_doubled and not reading.may_be_bias(trial)
        rows = truth if reading.of_truth else detections
        findings.append(reading.finding(rows, outcome, tolerated=not is_certain))
    if renumbering is not None:
        findings.append(renumbering.finding(detections, outcome, tolerated=not is_doubled))
    if reversed_scores:
        message = (
            f"{detections.origin.name}: the detections with the lowest scores fit best, so the "
            f"scores look reversed, as a distance or a loss would be; {outcome}: give scores that "
            "rise with the detector's confidence."
        )
        findings.append(Finding("reversed-scores", message, len(detections)))
    return findings, reading is not None and reading.transform is not None


def _best_reading(trial: BoxSample, scores_boxes: bool, fits_poorly: bool) -> Hypothesis | None:
    if trial.as_read.fit_score.mean() > 0.93:  # nothing could help
        return None
    # Among few boxes, a mistake may spoil only some, and a thorough search costs little.
    is_poor = trial.as_read.fit_score.mean() < _POOR_FIT * (1 if len(trial) > 100 else 1.5)
    readings = list(order_readings(trial, thorough=trial.as_read.fit_score.mean() < _POOR_FIT / 2))
    if not scores_boxes and not fits_poorly:  # the boxes of shapes decide nothing
        return _best_of(trial, readings)
    sizes = sizes_of(trial)
    layouts = list(layout_readings(trial, sizes, scores_boxes))
    if not is_poor:  # a wrong box format and a wrong unit together leave next to no match
        layouts = [layout for layout in layouts if not layout.is_twofold]
    if fits_poorly or trial.as_read.fit_score.mean() < _TIGHT_FIT:
        readings += _transforms(trial, sizes)
    best = _best_of(trial, [*layouts, *readings])
    if (best is None and not is_poor) or (best and best.images is not None):
        return best
    # Something is amiss, so try the dearer readings too: what was found may be half the truth.
    readings = [*filter(None, [best]), *fitted_readings(trial)]
    for layout in layouts:
        if layout.gives_corners and not layout.of_truth:
            reread = replace(
                trial, predicted=trial.predicted._replace(boxes=layout.boxes_in(trial)[0])
            )
            readings += map(layout.then, [*_transforms(reread, sizes), *fitted_readings(reread)])
    return _best_of(trial, readings)


def _transforms(trial: BoxSample, sizes: FloatArray | None) -> list[Hypothesis]:
    return [*(() if sizes is None else image_readings(trial, sizes)), *scaled_reading(trial)]


def _best_of(trial: BoxSample, readings: Iterable[Hypothesis]) -> Hypothesis | None:
    tried = [(reading, reading.on(trial)) for reading in readings]
    tried.sort(key=lambda item: -item[1].fit_score.sum() / item[0].penalty)
    return next((reading for reading, fit in tried if _is_believable(trial, reading, fit)), None)


def _is_believable(trial: BoxSample, reading: Hypothesis, fit: Fit) -> bool:
    fit_score = fit.fit_score
    least = _MIN_FOUND * (2.5 if reading.is_fitted else 1)
    if fit.n_matched < least * len(trial) or not clearly_helps(fit_score, trial.as_read.fit_score):
        return False
    # Some models draw every box too large or too small, and much else would then help a little.
    boxes = trial.predicted.boxes
    for factor in _SIZE_ERRORS:
        resized = np.hstack([boxes[:, :2] + boxes[:, 2:] * (1 - factor) / 2, boxes[:, 2:] * factor])
        if trial.fit(resized).fit_score.sum() * reading.penalty >= 0.97 * fit_score.sum():
            return False
    if reading.transform is not None and _is_bias(trial, reading, fit):
        return False
    found, objects = reading.boxes_in(trial)
    # A true change of scale moves the boxes too, and not only their far sides.
    is_scale = not reading.is_layout and reading.transform and not reading.of_truth
    if is_scale and not np.array_equal(found[:, 2:], boxes[:, 2:]):
        in_place = trial.fit(np.hstack([boxes[:, :2], found[:, 2:]]))
        if in_place.fit_score.sum() >= 0.97 * fit_score.sum():
            return False
    is_one_box = (boxes.std(axis=0) < 0.1 * np.median(boxes[:, 2:])).all()  # as if untrained
    if len(trial.images) < 2 or (fit_score.mean() >= _GOOD_FIT and not is_one_box):
        return True
    # Others find only where objects usually are, which any image's objects would show as well.
    # The second control is for a reading that merely adapts the boxes to each image's size.
    mismatched = trial.mismatched()
    controls = mismatched.fit(found, objects), reading.on(mismatched)
    return all(clearly_helps(fit_score, control.fit_score) for control in controls)


def _is_bias(trial: BoxSample, reading: Hypothesis, fit: Fit) -> bool:
    """Whether moving and resizing every box by one share of its size explains the fit as well."""
    boxes, paired = trial.predicted.boxes, fit.overlap >= MATCH_IOU
    errors = trial.objects.boxes[fit.object[paired]] - boxes[paired]
    sides = np.tile(boxes[:, 2:], 2)
    unbiased = trial.fit(boxes + np.median(errors / sides[paired], axis=0) * sides).fit_score
    if reading.is_layout:  # a centre that is read as a corner is itself a bias of half the size
        return clearly_helps(unbiased, _BIAS_MARGIN * fit.fit_score)
    return bool(unbiased.sum() >= 0.97 * fit.fit_score.sum())


def _scores_are_reversed(trial: BoxSample) -> bool:
    """Whether, among all the detections of the trial's images, fit falls as the score rises."""
    rows = spread(trial.all_rows, 4 * len(trial) / max(len(trial.all_rows), 1))
    if len(rows) < 10:
        return False
    fit_score = replace(trial, predicted=Boxes.of(trial.detections, rows)).fit().fit_score
    ranks = np.unique(trial.detections.score[rows], return_inverse=True)[1]
    fit_score, ranks = fit_score - fit_score.mean(), ranks - ranks.mean()
    spread_by_chance = np.sqrt((fit_score**2).sum() * (ranks**2).sum() / len(rows))
    return bool((fit_score * ranks).sum() < -3 * spread_by_chance)


def _renumbering(trial: BoxSample, detections: Detections) -> Renumbering | None:
    if (
        len(trial.all_rows) < _SAMPLE_OBJECTS
    ):  # in a small set, every detection is needed as evidence
        by_score = np.argsort(-trial.detections.score[trial.all_rows], kind="stable")
        trial = replace(trial, predicted=Boxes.of(trial.detections, trial.all_rows[by_score]))
    fit = trial.as_read
    found = np.flatnonzero(fit.overlap >= MATCH_IOU)
    found = found[np.unique(fit.object[found], return_index=True)[1]]  # one for each object
    predicted = trial.detections.label[trial.predicted.rows[found]]
    actual = trial.truth.label[trial.objects.rows[fit.object[found]]]
    return find_renumbering(trial.truth, detections, predicted, actual)


def check_few_matches(trial: BoxSample) -> Iterator[Finding]:
    """Warn if no more detections match than by chance."""
    n_matched = trial.as_read.n_matched
    if len(trial) < _PLENTY or trial.as_read.fit_score.mean() > _NEXT_TO_NONE:
        return
    # A weak model's loose boxes are at least nearer to their own objects than to other images'.
    near, by_chance = trial.as_read.overlap.mean(), trial.mismatched().fit().overlap.mean()
    if near < min(1.3 * by_chance + 0.01, 0.15) and (len(trial.images) > 1 or near < 0.02):
        yield Finding(
            "few-matches",
            f"{trial.detections.origin.name}: of {pluralize(len(trial), 'confident detection')} "
            f"tried, {n_matched:,} match an object of any class at IoU 0.5. That is about what "
            "chance gives, and no other reading helps. Is the model untrained? If not, check that "
            "both sides are of the same split.",
            len(trial) - n_matched,
        )


def _sample(
    truth: GroundTruth, detections: Detections, chosen: IndexArray | None
) -> tuple[GroundTruth, Detections]:
    """Whole images, spread evenly over those with detections and over those without."""
    if chosen is None:
        detected = np.bincount(detections.image, minlength=len(truth.images)) > 0
        n_objects = max(int(detected[truth.image].sum()), 1)
        share = min(_SAMPLE_OBJECTS / n_objects, _SAMPLE_DETECTIONS / len(detections))
        groups = [np.flatnonzero(flags) for flags in (detected, ~detected)]
        chosen = np.concatenate([spread(images, share) for images in groups])
    return truth.take(rows_in(truth, chosen)), detections.take(rows_in(detections, chosen))


class _Scores(NamedTuple):
    ap: FloatArray  # by class and threshold; 0.5 is the first
    is_detected: np.ndarray  # which classes have any detection

    @property
    def at_half(self) -> float:
        return defined_mean(self.ap[:, 0])

    def beats(self, other: _Scores, *, of_all_classes: bool) -> bool:
        """A detector of a few of the classes is judged on those, unless they are in question."""
        classes = slice(None) if of_all_classes else self.is_detected
        after, before = defined_mean(self.ap[classes]), defined_mean(other.ap[classes])
        return (
            after >= 1.05 * before + _LEAST_GAIN / 2
            and defined_mean(self.ap[classes, 0]) >= _LEAST_GAIN
        )

    def __str__(self) -> str:
        text = f"mAP@0.5 is about {self.at_half:.2f}"
        return text + f" and mmAP {defined_mean(self.ap[:, 1:]):.2f}" * (self.ap.shape[1] > 2)


def _scores(truth: GroundTruth, detections: Detections, protocol: Protocol) -> _Scores:
    thresholds = (0.5, *protocol.iou_thresholds)
    rules = protocol.derive(iou_thresholds=thresholds, area_ranges=protocol.area_ranges[:1])
    outcomes = match_joined(truth, detections, rules).outcomes
    ap = score_classes(outcomes, rules).ap.reshape(len(outcomes.starts) - 1, -1)
    columns = [0, *map(rules.iou_thresholds.index, protocol.iou_thresholds)]
    return _Scores(ap[:, columns], np.diff(outcomes.starts) > 0)
