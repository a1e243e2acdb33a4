"""Notice maps whose grey levels are degrees and no classes, and make binary masks of them."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from deteval._utils.errors import Finding, InputError, Log, short_repr, suggest
from deteval._utils.params import check_count
from deteval._utils.text import pluralize
from deteval.semantic._labels import MID_GREY, WHITE, LabelRules, Pixels, threshold_advice

_MANY_LEVELS = 32
_NOISE = 16  # compression moves black and white by less than this


def check_soft_maps(stored: Pixels, rules: LabelRules, *, in_loop: bool) -> Finding | None:
    """Report probabilities or blurred masks, on either side, that would be scored as classes."""
    if rules.names is not None:
        return None
    truth: Counter[int] = Counter()
    predicted: Counter[int] = Counter()
    for (label, prediction), count in stored.items():
        truth[label] += count
        predicted[prediction or 0] += count
    if set(truth) == {0, WHITE}:  # `LabelRules` checks such a truth
        return None
    has_many_levels = len(truth) > _MANY_LEVELS
    is_soft_truth = has_many_levels and _is_binary(predicted) and _brightest_grey(truth) > 200
    is_soft_truth |= _is_blurred(truth) and (has_many_levels or not rules.ignore_is_stated)
    is_soft_prediction = len(predicted.keys() - truth.keys()) > _MANY_LEVELS
    if is_soft_truth:
        side, levels = "true masks", truth
    elif (is_soft_prediction and (_is_binary(truth) or _is_blurred(truth))) or (
        _is_blurred(predicted) and (is_soft_prediction or _is_binary(truth))
    ):
        side, levels = "predictions", predicted
    else:
        return None
    message = f"The {side} have {len(levels)} grey levels, as probabilities or blurred masks do. "
    message += threshold_advice(max(predicted), in_loop=in_loop)
    advice = " If they are classes, give {}, and say with {} whether 255 is left out."
    return Finding("binary-masks", message + suggest(advice, "names", "ignore"))


def _is_binary(sizes: Counter[int]) -> bool:
    """Whether there is one label beside 0, and perhaps 255."""
    return len(sizes) > 1 and (set(sizes) <= {0, 1, WHITE} or (len(sizes) == 2 and 0 in sizes))


def _brightest_grey(sizes: Counter[int]) -> int:
    """Return the highest level below white, or 0 if the levels do not fit in 8 bits."""
    return max(sizes.keys() - {WHITE}, default=0) if max(sizes) <= WHITE else 0


def _is_blurred(sizes: Counter[int]) -> bool:
    """Whether the pixels are mostly near black and white, with some light greys between."""
    dark = sum(count for level, count in sizes.items() if level < _NOISE)
    light = sum(count for level, count in sizes.items() if level > WHITE - _NOISE)
    between, brightest = sizes.total() - dark - light, _brightest_grey(sizes)
    if len(sizes) > _MANY_LEVELS and brightest > WHITE - _NOISE:
        # Thin objects and unsure models give few black or white pixels, but greys of every level.
        middle = sum(count for level, count in sizes.items() if 64 <= level < 192)
        return middle < sizes.total() / 3
    return brightest >= MID_GREY and min(dark, light) > between


def checked_threshold(threshold: object, rules: LabelRules) -> int:
    """Check a user's threshold, and that the other options describe a binary mask."""
    if rules.reduce_zero_label or (rules.names is not None and len(rules.names) != 2):
        advice = "{} makes two classes, so give two {} or none, and leave out {}."
        raise InputError(suggest(advice, "threshold", "names", "reduce_zero_label"))
    return check_count(threshold, "threshold")


def binarised(
    stored: Pixels, threshold: int, rules: LabelRules, log: Log
) -> tuple[Pixels, LabelRules]:
    """Count both sides as background and object. Also return the rules for those counts."""
    levels = {truth for truth, _ in stored}
    is_white_ignored = 1 in levels and levels <= {0, 1, WHITE}
    ignored = rules.ignored if rules.ignore_is_stated or is_white_ignored else frozenset()
    levels -= ignored
    if _has_several_classes(levels):
        raise InputError(
            suggest("{} is for binary masks, ", "threshold")
            + f"but the truth has the labels {short_repr(sorted(levels))}. Leave it out."
        )
    true_threshold = max(levels, default=0) // 2 + 1
    if all(predicted in (0, 1) for _, predicted in stored):
        threshold = 1  # the predictions are binary already, and only the truth is soft
    labels = sorted(rules.names or (0, 1))
    pixels: Pixels = Counter()
    for (truth, predicted), count in stored.items():
        if truth not in ignored:
            pixels[labels[truth >= true_threshold], labels[(predicted or 0) >= threshold]] += count
    log.notes.append(
        f"The object is {true_threshold} or more in the truth, and {threshold} or more in the "
        "predictions."
    )
    if n_ignored := stored.total() - pixels.total():
        log.notes.append(f"Left out for their true label: {pluralize(n_ignored, 'pixel')}.")
    return pixels, replace(rules, ignored=frozenset(), ignore_is_stated=True)


def _has_several_classes(levels: set[int]) -> bool:
    """Whether there are several small labels beside 0 and 255, and no light grey."""
    greys = levels - {0, WHITE}
    return len(greys) > 1 and max(greys) < MID_GREY
