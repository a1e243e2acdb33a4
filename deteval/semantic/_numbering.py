"""Notice predictions whose labels mean something else than those of the truth."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from deteval._utils.errors import Finding, suggest
from deteval.semantic._labels import WHITE, LabelRules, Pixels

# Neighbouring pixels agree, so the evidence is counted in regions: one per class and image. Among
# n regions, chance gives a Cohen's kappa of about 1 / sqrt(n), and more to a table that was fitted.
_SHIFT_MARGIN, _TABLE_MARGIN = 1.9, 2.6
_MIN_SHIFT_KAPPA, _MIN_TABLE_KAPPA, _CONCLUSIVE_KAPPA = 0.25, 0.6, 0.9
_MIN_IMAGES, _MIN_CLASSES = 4, 6  # with fewer of both, some table often fits perfectly by chance


class _Confusion(NamedTuple):
    """The pixels of each pair of labels, and of each label. A table maps predicted to true ones."""

    pixels: Pixels
    true_sizes: Counter[int]
    predicted_sizes: Counter[Any]

    @classmethod
    def of(cls, pixels: Pixels, ignored: Container[int] = ()) -> _Confusion:
        """Sum the pixels of each label, except those whose true label is `ignored`."""
        true_sizes: dict[int, int] = {}
        predicted_sizes: dict[int | None, int] = {}
        for (truth, predicted), count in pixels.items():
            if truth not in ignored:
                true_sizes[truth] = true_sizes.get(truth, 0) + count
                predicted_sizes[predicted] = predicted_sizes.get(predicted, 0) + count
        return cls(pixels, Counter(true_sizes), Counter(predicted_sizes))

    def best_table(self) -> dict[int, int]:
        """Give each predicted label a true label of its own, taking the highest IoUs first."""
        pixels, true_sizes, predicted_sizes = self
        by_iou = sorted(
            (-count / (true_sizes[truth] + predicted_sizes[predicted] - count), truth, predicted)
            for (truth, predicted), count in pixels.items()
            if predicted is not None and truth in true_sizes
        )
        table: dict[int, int] = {}
        taken = set()
        for _, truth, predicted in by_iou:
            if predicted not in table and truth not in taken:
                table[predicted] = truth
                taken.add(truth)
        return table

    def mean_iou(self, table: Mapping[int, int]) -> float:
        """Return the mIoU with the predictions renumbered by `table`."""
        right: Counter[int] = Counter()
        sizes = self.true_sizes.copy()  # of both sides together
        for predicted, size in self.predicted_sizes.items():
            if (label := table.get(predicted, predicted)) is not None:
                sizes[label] += size
                right[label] += self.pixels[label, predicted] if label in self.true_sizes else 0
        return sum(count / (sizes[label] - count) for label, count in right.items()) / len(sizes)

    def n_right(self, table: Mapping[int, int]) -> int:
        return sum(self.pixels[truth, predicted] for predicted, truth in table.items())

    def kappa(self, table: Mapping[int, int]) -> float:
        """Return the agreement under `table`, less what a model gets by favouring a large class."""
        total = self.true_sizes.total()
        products = (self.true_sizes[new] * self.predicted_sizes[old] for old, new in table.items())
        by_chance = sum(products) / total
        return (self.n_right(table) - by_chance) / (total - by_chance) if by_chance < total else 0


def check_numbering(
    stored: Pixels, scored: Pixels, rules: LabelRules, n_images: int, *, takes_map: bool
) -> Iterator[Finding]:
    """Report predictions that fit the truth far better under another numbering.

    `stored` has the labels of the files, and `scored` the classes. With `takes_map`, the caller
    can be advised to pass `dt_class_map`.
    """
    if not scored:
        return
    classes = _Confusion.of(scored)
    n_classes = len(classes.true_sizes)
    chance = 1 / math.sqrt(max(n_images, 1) * n_classes)
    # As stored, the predictions include those that seem to be no class.
    valid = _Confusion.of(stored, set(filter(rules.is_ignored, {truth for truth, _ in stored})))
    is_as_stored = not rules.reduce_zero_label and valid.true_sizes == classes.true_sizes
    is_as_stored &= WHITE not in valid.predicted_sizes
    pixels = valid if is_as_stored else classes
    n_right = pixels.n_right({truth: truth for truth in pixels.true_sizes})
    for step in (1, -1):
        shift = {truth - step: truth for truth in pixels.true_sizes if truth >= step}
        n_shifted, kappa = pixels.n_right(shift), pixels.kappa(shift)
        fits = n_shifted > max(3 * n_right, pixels.true_sizes.total() / 3)
        fits = fits and n_shifted > 0.8 * pixels.n_right(pixels.best_table())
        if fits and kappa > _MIN_SHIFT_KAPPA:
            is_weak = kappa < min(_SHIFT_MARGIN * chance, _CONCLUSIVE_KAPPA)
            # What the user has stated is obeyed, so it only gets a warning.
            is_stated = rules.reduce_zero_label or bool(rules.predicted_labels)
            yield Finding("label-offset", _shifted(step, rules), tolerated=is_weak or is_stated)
            return
    mean_iou = classes.mean_iou({})
    if mean_iou > 0.5:  # no table can double it
        return
    table = pixels.best_table()
    kappa, renumbered_iou = pixels.kappa(table), pixels.mean_iou(table)
    if kappa <= _MIN_TABLE_KAPPA or renumbered_iou < 2 * mean_iou:
        return
    low, high = sorted([max(table), max(table.values())])
    has_other_range = high >= max(2 * low, low + 8)
    is_weak = kappa < min(_TABLE_MARGIN * chance, _CONCLUSIVE_KAPPA) and not has_other_range
    is_weak |= n_images < _MIN_IMAGES and n_classes < _MIN_CLASSES and not has_other_range
    moved = {old: new for old, new in sorted(table.items()) if old != new}
    message = (
        "The predictions seem to number the classes differently: renumbered, their mIoU would be "
        f"{renumbered_iou:.2f}, not {mean_iou:.2f}. "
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
