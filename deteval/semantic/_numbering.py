"""Notice predictions whose labels mean something else than those of the truth."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from deteval._utils.errors import Finding, suggest
from deteval.semantic._labels import WHITE, LabelRules, Pixels

# Neighbouring pixels agree, so the evidence is counted in regions: one per class and image. Among
# n regions, chance gives a Cohen's kappa of about 1 / sqrt(n), and more to a table that was fitted.
_SHIFT_MARGIN, _TABLE_MARGIN = 1.9, 2.6
_MIN_SHIFT_KAPPA, _MIN_TABLE_KAPPA, _CONCLUSIVE_KAPPA = 0.25, 0.6, 0.9
_MIN_IMAGES, _MIN_CLASSES = 4, 6  # with fewer of both, some table often fits perfectly by chance


def check_numbering(
    stored: Pixels, scored: Pixels, rules: LabelRules, n_images: int, *, takes_map: bool
) -> Iterator[Finding]:
    """Report predictions that fit the truth far better under another numbering.

    `stored` has the labels of the files, and `scored` the classes. With `takes_map`, the caller
    can be advised to pass `dt_class_map`.
    """
    if not scored:
        return
    n_classes = len({truth for truth, _ in scored})
    chance = 1 / math.sqrt(max(n_images, 1) * n_classes)
    # As stored, the predictions include those that seem to be no class.
    valid = Pixels({pair: n for pair, n in stored.items() if not rules.is_ignored(pair[0])})
    is_as_stored = not rules.reduce_zero_label and _true_sizes(valid) == _true_sizes(scored)
    is_as_stored &= not any(predicted == WHITE for _, predicted in valid)
    pixels = valid if is_as_stored else scored
    table = _best_table(pixels)
    n_right = _n_right(pixels, {truth: truth for truth, _ in pixels})
    for step in (1, -1):
        shift = {truth - step: truth for truth, _ in pixels if truth >= step}
        n_shifted, kappa = _n_right(pixels, shift), _kappa(pixels, shift)
        fits = n_shifted > max(3 * n_right, pixels.total() / 3, 0.8 * _n_right(pixels, table))
        if fits and kappa > _MIN_SHIFT_KAPPA:
            is_weak = kappa < min(_SHIFT_MARGIN * chance, _CONCLUSIVE_KAPPA)
            # What the user has stated is obeyed, so it only gets a warning.
            is_stated = rules.reduce_zero_label or bool(rules.predicted_labels)
            yield Finding("label-offset", _shifted(step, rules), tolerated=is_weak or is_stated)
            return
    kappa = _kappa(pixels, table)
    if kappa <= _MIN_TABLE_KAPPA or _mean_iou(pixels, table) < 2 * _mean_iou(scored, {}):
        return
    low, high = sorted([max(table), max(table.values())])
    has_other_range = high >= max(2 * low, low + 8)
    is_weak = kappa < min(_TABLE_MARGIN * chance, _CONCLUSIVE_KAPPA) and not has_other_range
    is_weak |= n_images < _MIN_IMAGES and n_classes < _MIN_CLASSES and not has_other_range
    moved = {old: new for old, new in sorted(table.items()) if old != new}
    message = (
        "The predictions seem to number the classes differently: renumbered, their mIoU would be "
        f"{_mean_iou(pixels, table):.2f}, not {_mean_iou(scored, {}):.2f}. "
    )
    if takes_map and is_as_stored and not rules.predicted_labels:
        message += suggest("Check this table, and pass {}.", dt_class_map=moved)
    else:
        message += f"Check this table from predicted to true labels, and apply it: {moved}."
    yield Finding("class-mapping", message, tolerated=is_weak or bool(rules.predicted_labels))


def _shifted(step: int, rules: LabelRules) -> str:
    """Say what to do about predictions that are `step` below the truth."""
    advice = "Add 1 to the predictions." if step > 0 else "Subtract 1 from the predictions."
    if step > 0 and not rules.reduce_zero_label:
        advice = suggest("If 0 is not a class, as in ADE20K, pass {}.", reduce_zero_label=True)
    elif step < 0 and rules.reduce_zero_label:
        advice = suggest(
            "If the predictions number the classes as the stored truth does, leave out {}.",
            "reduce_zero_label",
        )
    direction = "lower" if step > 0 else "higher"
    return f"Far more pixels would be right if the true labels were 1 {direction}. " + advice


def _true_sizes(pixels: Pixels) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for (truth, _), count in pixels.items():
        sizes[truth] += count
    return sizes


def _predicted_sizes(pixels: Pixels) -> Counter[int | None]:
    sizes: Counter[int | None] = Counter()
    for (_, predicted), count in pixels.items():
        sizes[predicted] += count
    return sizes


def _ious(pixels: Pixels) -> dict[tuple[int, int], float]:
    """Return the IoU of each true and predicted label that overlap."""
    true_sizes, predicted_sizes = _true_sizes(pixels), _predicted_sizes(pixels)
    return {
        (truth, predicted): count / (true_sizes[truth] + predicted_sizes[predicted] - count)
        for (truth, predicted), count in pixels.items()
        if predicted is not None
    }


def _best_table(pixels: Pixels) -> dict[int, int]:
    """Give each predicted label a true label of its own, taking the highest IoUs first."""
    ious, taken = _ious(pixels), set()
    table: dict[int, int] = {}
    for truth, predicted in sorted(ious, key=lambda pair: (-ious[pair], pair)):
        if predicted not in table and truth not in taken:
            table[predicted] = truth
            taken.add(truth)
    return table


def _mean_iou(pixels: Pixels, table: Mapping[int, int]) -> float:
    """Return the mIoU with the predictions renumbered by `table`."""
    renumbered: Pixels = Counter()
    for (truth, predicted), count in pixels.items():
        renumbered[truth, None if predicted is None else table.get(predicted, predicted)] += count
    labels = {label for pair in renumbered for label in pair} - {None}
    right = (iou for (truth, predicted), iou in _ious(renumbered).items() if truth == predicted)
    return sum(right) / len(labels)


def _n_right(pixels: Pixels, table: Mapping[int, int]) -> int:
    return sum(pixels[truth, predicted] for predicted, truth in table.items())


def _kappa(pixels: Pixels, table: Mapping[int, int]) -> float:
    """Return the agreement under `table`, less what a model gets by favouring a large class."""
    true_sizes, predicted_sizes = _true_sizes(pixels), _predicted_sizes(pixels)
    total = pixels.total()
    by_chance = sum(true_sizes[new] * predicted_sizes[old] for old, new in table.items()) / total
    return (_n_right(pixels, table) - by_chance) / (total - by_chance) if by_chance < total else 0
