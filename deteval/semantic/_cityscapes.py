"""Cityscapes' label files, which are scored as its own scripts score them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deteval._utils.errors import Finding, Log
from deteval.semantic._labels import LabelRules, Pixels, fits_far_better

_LABEL_FILES = ("_gtfine_labelids.png", "_gtcoarse_labelids.png")
# The label ids of the 19 classes that are evaluated, in the order of their train ids.
_EVALUATED = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_VOID = frozenset([*range(34), 255]).difference(_EVALUATED)


def is_label_file(path: str) -> bool:
    return path.lower().endswith(_LABEL_FILES)


def frame_of(path: str) -> str:
    """The city, sequence and frame with which the name of each file of an image starts."""
    return "_".join(os.path.splitext(os.path.basename(path))[0].lower().split("_")[:3])


def rules_for(truth_files: Sequence[str], rules: LabelRules, log: Log) -> LabelRules:
    """Ignore the void classes if the files are Cityscapes', and the user has not chosen."""
    if (
        rules.ignore_is_stated
        or rules.reduce_zero_label
        or not all(map(is_label_file, truth_files))
    ):
        return rules
    log.notes.append("The truth has Cityscapes' label ids, so only its 19 classes were scored.")
    return replace(rules, ignored=_VOID, ignore_is_stated=True)


def check_numbering(pixels: Pixels, rules: LabelRules) -> Iterator[Finding]:
    """Report train ids that are scored against label ids. `pixels` has the labels as stored."""
    if rules.ignored != _VOID:
        return
    train_ids = {label: index for index, label in enumerate(_EVALUATED)}
    scored = Pixels({pair: count for pair, count in pixels.items() if pair[0] in train_ids})
    if fits_far_better(scored, train_ids):
        yield Finding(
            "label-offset",
            "The predictions have Cityscapes' train ids, from 0 to 18, but the truth has label "
            "ids. Convert the predictions, or score them against the labelTrainIds files.",
        )
