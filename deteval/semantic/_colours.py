"""Count masks that show each class in a colour, if both sides use the same few colours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from deteval._data.label_maps.images import read_segment_ids
from deteval._data.label_maps.pixels import count_pairs
from deteval._data.label_maps.totals import Totals, total_of
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval.semantic._labels import WHITE, LabelRules

_MAX_COLOURS = 200  # more come from blending or compression


def count_colours(
    files: Sequence[tuple[str, str]], rules: LabelRules, log: Log, refusal: InputError
) -> tuple[Totals, LabelRules]:
    """Count the pixels with the colours numbered in order, and name each class by its colour.

    `refusal` says that a file is in colour. It is raised if the colours cannot be classes.
    """

    def refuse(reason: str) -> InputError:
        return InputError(refusal.message + " " + reason, refusal.code)

    def count(paths: tuple[str, str]) -> Totals:
        truth, predicted = map(read_segment_ids, paths)
        pixels = count_pairs(truth, predicted, paths)
        if len({colour for pair in pixels for colour in pair}) > _MAX_COLOURS:
            raise refuse("There are too many colours for each to be a class.")
        return Totals(Counter(pixels), 1)

    if rules.names is not None or rules.reduce_zero_label:
        raise refuse("Colours do not say which number each class has.")
    totals = total_of(count, files)
    true, predicted = ({_name(pair[side]) for pair in totals.counts} for side in (0, 1))
    if len(true) > _MAX_COLOURS:
        raise refuse("There are too many colours for each to be a class.")
    if unknown := sorted(predicted - true):
        raise refuse(
            f"Or use the same colours on both sides: the truth lacks {short_repr(unknown)}."
        )
    labels = {colour: label for label, colour in enumerate(sorted(true))}
    if (unused := sorted(true - predicted)) and not rules.ignore_is_stated:
        numbers = ",".join(str(labels[colour]) for colour in unused)
        raise InputError(
            f"The truth has the colours {short_repr(unused)}, which are never predicted. "
            + suggest("If they mark pixels to leave out, give {} their numbers: ", "ignore")
            + f"{numbers}. If they are classes, give it none.",
            refusal.code,
        )
    if rules.ignore_is_stated and WHITE in rules.ignored and "#ffffff" in labels:
        rules = replace(rules, ignored=rules.ignored | {labels["#ffffff"]})
    counts: Counter[tuple[int, int]] = Counter()
    for pair, pixels in totals.counts.items():
        truth, prediction = (labels[_name(colour)] for colour in pair)
        counts[truth, rules.predicted_labels.get(prediction, prediction)] += pixels
    numbers = ", ".join(f"{label} is {colour}" for colour, label in labels.items())
    log.notes.append(f"Each colour was read as a class: {numbers}.")
    names = {label: colour for colour, label in labels.items() if label not in rules.ignored}
    return Totals(counts, totals.n_images), replace(rules, names={**names})


def _name(colour: int) -> str:
    """Write R + 256 G + 65536 B as #rrggbb."""
    return "#" + colour.to_bytes(3, "little").hex()
