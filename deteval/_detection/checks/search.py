"""Searches for a reading of the input under which the detections fit much better.

Every hypothesis on the boxes and the images is tried on a small sample, whatever the classes.
Classes and scores are then examined under the best one, so that two mistakes at once are both
found. A mistake is reported only if undoing it also raises the AP of a larger sample. A weak model
is weak under every hypothesis, and gets no finding unless next to nothing matches.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._detection.checks.hypotheses import (
    Hypothesis,
    combined_advice,
    detection_layouts,
    layout_hypotheses,
    order_hypotheses,
    sizes_of,
)
from deteval._detection.matching.matcher import match_joined
from deteval._io.box_sample import (
    LARGE_SAMPLE,
    MATCH_IOU,
    SAME_BOX,
    STANDARD_ERRORS,
    BoxSample,
    Fit,
    clearly_helps,
    rows_in,
    spread,
)
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize
from deteval.aggregate import defined_mean
from deteval.curves._classes import score_classes
from deteval.protocols import Protocol

# Mean fit scores. The lower the fit as read, the more hypotheses are tried.
_NO_FIT, _POOR_FIT, _GOOD_FIT, _TIGHT_FIT, _PERFECT_FIT = 0.04, 0.35, 0.4, 0.55, 0.93
_FEW_DETECTIONS, _SMALL_SET = 30, 100  # in a sample
_MAX_SCORED_DETECTIONS = 60_000
_MIN_MATCHED, _MIN_MATCHED_IF_FITTED = 0.1, 0.25  # shares of the sample, under a hypothesis
_SIZE_ERRORS = (0.5, 0.6, 0.7, 0.85, 1.2, 1.4, 1.7, 2.0)  # factors by which a model may be off
_AS_WELL = 0.97  # a harmless explanation that reaches this share of a hypothesis's fit refutes it
_BIAS_MARGIN = 1.2  # how much better than another box format a model's bias must fit
_MIN_AP, _MIN_AP_FACTOR, _MIN_AP_GAIN = 0.02, 1.05, 0.01  # after undoing the mistakes
_DECISIVE_FACTOR = 2  # in mAP@0.5, at which a mistake refuses the run
_DECISIVE_FOR_CLASSES = 1.7  # lower, since a shuffle that spares one class may keep half the AP
_SMALL_SHIFT = 0.25  # in sides of a box
_BEYOND_UNTRAINED = 0.65  # a mean fit score; a model reaches it where a video's frames are alike
_IMAGE_FITS, _FEW_IMAGES, _FEW_MATCHES = 0.3, 3, 6  # a mean fit score, and two counts
_MIN_EXPLAINED = 0.4  # of the images that do not fit, the share that another layout must explain


def search_mistakes(
    sample: BoxSample, protocol: Protocol, *, fits_poorly: bool
) -> tuple[list[Finding], bool]:
    """Return a finding for each mistake, and whether one of them is in the boxes' numbers.

    `fits_poorly` says that the matches by class show some sign of a mistake.
    """
    hypothesis = _best_hypothesis(sample, protocol.geometry.shape_type is None, fits_poorly)
    checks_classes = (fits_poorly or hypothesis is not None) and not protocol.class_agnostic
    is_reversed = hypothesis is None and _scores_are_reversed(sample)
    if hypothesis is None and not checks_classes and not is_reversed:
        return [], False

    moves_boxes = hypothesis is not None and hypothesis.transform is not None
    as_read = _whole_images(sample, hypothesis.only_images if hypothesis else None)
    if moves_boxes and protocol.geometry.shape_type is not None:
        protocol = protocol.derive(iou_type="bbox")  # only the boxes can be moved
        as_read = replace(as_read[0], shapes=None), replace(as_read[1], shapes=None)
    objects, detections = as_read
    if hypothesis is not None:
        objects, detections = hypothesis.apply(*as_read)
        if hypothesis.images is not None:  # the detections now lie on other images' objects
            images = hypothesis.images[np.union1d(as_read[0].image, as_read[1].image)]
            objects = sample.truth.take(rows_in(sample.truth, images))
        is_reversed = _scores_are_reversed(BoxSample.of(objects, detections, LARGE_SAMPLE))
    if is_reversed:
        detections = replace(detections, score=-detections.score)
    renumbering = None
    if checks_classes:
        from deteval._detection.checks.class_ids import find_renumbering

        pairs = BoxSample.for_classes(objects, detections).class_pairs()
        renumbering = find_renumbering(objects, sample.detections, *pairs)
    if renumbering is not None:
        label = renumbering.labels[detections.label]
        detections = replace(detections, label=np.maximum(label, 0)).take(label >= 0)
    n_mistakes = sum(map(bool, (hypothesis, renumbering, is_reversed)))
    if not n_mistakes:
        return [], False

    before = class_aps(*as_read, protocol)[0]
    after, is_detected = class_aps(objects, detections, protocol)
    # A detector of a few classes is judged on those, unless the classes are in question.
    classes = slice(None) if hypothesis is None else is_detected
    required = _MIN_AP_FACTOR * defined_mean(before[classes]) + _MIN_AP_GAIN
    if not (
        defined_mean(after[classes]) >= required and defined_mean(after[classes, 0]) >= _MIN_AP
    ):
        return [], False
    if hypothesis is None and _ignores_images(objects, detections):
        return [], False
    mended, as_given = defined_mean(after[:, 0]), defined_mean(before[:, 0])
    # Scores that are merely unrelated to the boxes' precision still put the matches first.
    if is_reversed and n_mistakes == 1 and mended < as_given:
        return [], False
    outcome = _describe_scores(after, n_mistakes)
    pieces = [one.advice for one in (hypothesis, renumbering) if one is not None]
    pieces += ["give scores that rise with the detector's confidence"] if is_reversed else []
    advice, findings = combined_advice(*pieces), []
    if hypothesis is not None:
        is_certain = mended >= _DECISIVE_FACTOR * as_given and not hypothesis.may_be_bias(sample)
        hypothesis = replace(hypothesis, advice=advice)
        findings.append(hypothesis.finding(sample, outcome, tolerated=not is_certain))
    if renumbering is not None:
        renumbering = replace(renumbering, advice=advice)
        is_certain = mended >= _DECISIVE_FOR_CLASSES * as_given
        findings.append(renumbering.finding(sample.detections, outcome, tolerated=not is_certain))
    if is_reversed:
        message = (
            f"{detections.origin.name}: the detections with the lowest scores fit best, so the "
            f"scores look reversed, as a distance or a loss would be; {outcome}: "
        )
        findings.append(Finding("reversed-scores", message + advice + ".", len(sample.detections)))
    return findings, moves_boxes


def _ignores_images(truth: GroundTruth, detections: Detections) -> bool:
    """Whether the boxes fit other images' objects about as well, as an untrained model's do."""
    sample = BoxSample.of(truth, detections)
    if len(sample.images) < 2 or sample.as_read.fit_score.mean() >= _BEYOND_UNTRAINED:
        return False
    return bool(2 * sample.mismatched().fit().fit_score.sum() > sample.as_read.fit_score.sum())


def check_mixed_layouts(sample: BoxSample) -> list[Finding]:
    """Refuse detections that fit some images as they were read, and others in another layout."""
    image = sample.image_in_sample
    counts = np.bincount(image)
    as_read = np.bincount(image, sample.as_read.fit_score) / counts
    fits = as_read >= _IMAGE_FITS
    if min(fits.sum(), (~fits).sum()) < _FEW_IMAGES:
        return []
    for layout in detection_layouts(sample):
        fit = layout.fit(sample)
        reread = np.bincount(image, fit.fit_score) / counts
        gains = ~fits & (reread >= np.maximum(2 * as_read, _IMAGE_FITS))
        loses = fits & (2 * reread <= as_read)
        if (
            min(gains.sum(), loses.sum()) >= _FEW_IMAGES
            and gains.sum() >= _MIN_EXPLAINED * (~fits).sum()
            and np.count_nonzero(fit.overlap[gains[image]] >= MATCH_IOU) >= _FEW_MATCHES
            and min(reread[gains].mean(), as_read[loses].mean()) >= _GOOD_FIT
            and not _ignores_images(*layout.apply(*_whole_images(sample, sample.images[gains])))
        ):
            rows = sample.predicted.rows
            one, other = (int(rows[flags[image].argmax()]) for flags in (gains, loses))
            message = (
                f"{sample.detections.location(one)}: the boxes of this image look {layout.looks}, "
                f"as those of {gains.sum():,} of the {pluralize(len(fits), 'image')} tried do. "
                f"Others fit as they were read, such as {sample.detections.location(other)}. Were "
                "two exports joined? Write all detections in one layout."
            )
            return [Finding("mixed-coordinates", message, int(counts[gains].sum()))]
    return []


def check_few_matches(sample: BoxSample) -> Iterator[Finding]:
    """Warn if no more detections match than by chance."""
    fit = sample.as_read
    if len(sample) < _FEW_DETECTIONS or fit.fit_score.mean() > _NO_FIT:
        return
    # A weak model's loose boxes are at least nearer to their objects than to other images' objects.
    mean_iou, by_chance = fit.overlap.mean(), sample.mismatched().fit().overlap.mean()
    highest = 0.15 if len(sample.images) > 1 else 0.02  # one image gives no measure of chance
    if mean_iou < min(1.3 * by_chance + 0.01, highest):
        yield Finding(
            "few-matches",
            f"{sample.detections.origin.name}: of {pluralize(len(sample), 'confident detection')} "
            f"tried, {fit.n_matched:,} match an object of any class at IoU 0.5. That is about what "
            "chance gives, and no other reading helps. Is the model untrained? If not, check that "
            "both sides are of the same split.",
            len(sample) - fit.n_matched,
        )


def class_aps(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[FloatArray, np.ndarray]:
    """Return each class's AP at IoU 0.5 and at the protocol's thresholds, and if it is detected."""
    thresholds = (MATCH_IOU, *protocol.iou_thresholds)
    rules = protocol.derive(iou_thresholds=thresholds, area_ranges=protocol.area_ranges[:1])
    outcomes = match_joined(truth, detections, rules).outcomes
    ap = score_classes(outcomes, rules).ap.reshape(len(outcomes.starts) - 1, -1)
    columns = [0, *map(rules.iou_thresholds.index, protocol.iou_thresholds)]
    return ap[:, columns], np.diff(outcomes.starts) > 0


def _best_hypothesis(sample: BoxSample, scores_boxes: bool, fits_poorly: bool) -> Hypothesis | None:
    fit_score = sample.as_read.fit_score.mean()
    if fit_score > _PERFECT_FIT:
        return None
    boxes_matter = scores_boxes or fits_poorly  # the boxes around shapes that match decide nothing
    orders = list(order_hypotheses(sample, thorough=boxes_matter and fit_score < _POOR_FIT / 2))
    if not boxes_matter:
        return _best_of(sample, orders)
    # Among few boxes, a mistake may spoil only some, and a thorough search costs little.
    is_poor = fit_score < (_POOR_FIT if len(sample) > _SMALL_SET else 1.5 * _POOR_FIT)
    sizes = sizes_of(sample)
    # A wrong box format and a wrong unit together would leave next to no match.
    layouts = list(layout_hypotheses(sample, sizes, formats=scores_boxes, combined=is_poor))
    is_tight = fit_score >= _TIGHT_FIT and not fits_poorly
    if is_tight and (best := _best_of(sample, [*layouts, *orders])) is None:
        return None  # the usual case for a good model

    from deteval._detection.checks.transforms import fitted_transforms, usual_transforms

    if not is_tight:
        best = _best_of(sample, [*layouts, *orders, *usual_transforms(sample, sizes)])
    if (best is None and not is_poor) or (best and best.images is not None):
        return best
    # Something is wrong, and `best` may explain only a part of it, so try the costly ones too.
    hypotheses = [*filter(None, [best]), *fitted_transforms(sample)]
    for layout in layouts:
        if layout.gives_corners and not layout.of_truth:
            corners = sample.predicted._replace(boxes=layout.boxes_in(sample)[0])
            reread = replace(sample, predicted=corners)
            transforms = [*usual_transforms(reread, sizes), *fitted_transforms(reread)]
            hypotheses += map(layout.then, transforms)
    return _best_of(sample, hypotheses)


def _best_of(sample: BoxSample, hypotheses: Iterable[Hypothesis]) -> Hypothesis | None:
    tried = [(hypothesis, hypothesis.fit(sample)) for hypothesis in hypotheses]
    tried.sort(key=lambda pair: -pair[1].fit_score.sum() / pair[0].penalty)
    return next((one for one, fit in tried if _is_believable(sample, one, fit)), None)


def _is_believable(sample: BoxSample, hypothesis: Hypothesis, fit: Fit) -> bool:
    """Whether a hypothesis clearly helps, in a way that neither a model's bias nor chance does."""
    fit_score, boxes = fit.fit_score, sample.predicted.boxes
    share = _MIN_MATCHED_IF_FITTED if hypothesis.is_fitted else _MIN_MATCHED
    if (
        fit.n_matched < share * len(sample)
        or not clearly_helps(fit_score, sample.as_read.fit_score)
        or _is_bias(sample, hypothesis, fit)
    ):
        return False
    is_one_box = (boxes.std(axis=0) < 0.1 * np.median(boxes[:, 2:])).all()  # as if untrained
    if len(sample.images) < 2 or (fit_score.mean() >= _GOOD_FIT and not is_one_box):
        return True
    # A hypothesis may only move the boxes to where objects usually are, in any image.
    # The second control is for one that only adapts the boxes to each image's size.
    mismatched = sample.mismatched()
    controls = mismatched.fit(*hypothesis.boxes_in(sample)), hypothesis.fit(mismatched)
    return all(clearly_helps(fit_score, control.fit_score) for control in controls)


def _is_bias(sample: BoxSample, hypothesis: Hypothesis, fit: Fit) -> bool:
    """Whether an error that a model makes on every box would explain the fit as well."""

    def fits_as_well(other: FloatArray, penalty: float = 1) -> bool:
        return bool(sample.fit(other).fit_score.sum() * penalty >= _AS_WELL * fit.fit_score.sum())

    boxes = sample.predicted.boxes
    corner, size = boxes[:, :2], boxes[:, 2:]
    for factor in _SIZE_ERRORS:  # every box is too large, or too small
        resized = np.hstack([corner + size * (1 - factor) / 2, size * factor])
        if fits_as_well(resized, hypothesis.penalty):
            return True
    if hypothesis.transform is None:
        return False
    # Every box is moved and resized by one share of its size.
    paired, sides = fit.overlap >= MATCH_IOU, np.tile(size, 2)
    errors = sample.objects.boxes[fit.object[paired]] - boxes[paired]
    unbiased = boxes + np.median(errors / sides[paired], axis=0) * sides
    if hypothesis.is_layout:  # a centre that is read as a corner is itself a bias of half the size
        return clearly_helps(sample.fit(unbiased).fit_score, _BIAS_MARGIN * fit.fit_score)
    # Every box is moved by the same few pixels.
    shift = np.median(errors[:, :2] + errors[:, 2:] / 2, axis=0)
    is_small = (np.abs(shift) < _SMALL_SHIFT * np.median(size, axis=0)).all()
    if is_small and not hypothesis.is_shift and fits_as_well(np.hstack([corner + shift, size])):
        return True
    # A true change of scale moves the boxes too, and not only their far sides.
    new_size = hypothesis.boxes_in(sample)[0][:, 2:]
    is_scaled = not np.array_equal(new_size, size)
    return fits_as_well(unbiased) or (is_scaled and fits_as_well(np.hstack([corner, new_size])))


def _scores_are_reversed(sample: BoxSample) -> bool:
    """Whether, among all detections of the sampled images, the fit falls as the score rises."""
    rows = spread(sample.all_rows, 4 * len(sample) / max(len(sample.all_rows), 1))
    if len(rows) < 10:
        return False
    wider = BoxSample.of_rows(sample.truth, sample.detections, rows)
    fit = wider.as_read
    # A synthetic scene may have exact boxes, of any score, beside a detector's.
    is_inexact = fit.overlap < SAME_BOX
    kept = is_inexact | (np.count_nonzero(fit.overlap[is_inexact] >= MATCH_IOU) < _FEW_MATCHES)
    ranks = np.unique(sample.detections.score[wider.predicted.rows[kept]], return_inverse=True)[1]
    fit_score, ranks = (values - values.mean() for values in (fit.fit_score[kept], ranks))
    standard_error = np.sqrt((fit_score**2).sum() * (ranks**2).sum() / len(ranks))
    return bool((fit_score * ranks).sum() < -STANDARD_ERRORS * standard_error)


def _whole_images(sample: BoxSample, images: IndexArray | None) -> tuple[GroundTruth, Detections]:
    """Take all rows of these images, or of some that are spread evenly over the data set."""
    truth, detections = sample.truth, sample.detections
    if images is None:
        detected = detections._per_image > 0
        n_objects = max(int(detected[truth.image].sum()), 1)
        share = min(LARGE_SAMPLE / n_objects, _MAX_SCORED_DETECTIONS / len(detections))
        images = np.concatenate([spread(np.flatnonzero(f), share) for f in (detected, ~detected)])
    return truth.take(rows_in(truth, images)), detections.take(rows_in(detections, images))


def _describe_scores(ap: FloatArray, n_mistakes: int) -> str:
    how = "read that way and with the other mistake fixed" if n_mistakes > 1 else "read that way"
    text = f"{how}, mAP@0.5 is about {defined_mean(ap[:, 0]):.2f}"
    return f"{text} and mmAP {defined_mean(ap[:, 1:]):.2f}" if ap.shape[1] > 2 else text
