"""Cityscapes and ADE20K, whose file names say how their labels are numbered and scored."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from deteval._utils.errors import Log
from deteval.semantic._labels import WHITE, LabelRules, Pixels

# It takes the counts of the stored labels, and returns them with the rules to score them by.
Reading = Callable[[Pixels, LabelRules, Log], tuple[Pixels, LabelRules]]

# The classes that cityscapesScripts evaluates, by label id, in the order of their train ids.
_CITYSCAPES: dict[int, int | str] = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_LABEL_IDS = range(34)
_TRAIN_IDS = range(len(_CITYSCAPES))
_ADE_CLASSES = range(1, 151)

# Cityscapes pairs files by the city, sequence and frame with which their names start.
CITYSCAPES_FRAME = re.compile(r"[a-z-]+_\d{6}_\d{6}(?!\d)", re.IGNORECASE)
_LABEL_ID_FILE = re.compile(r"_gt(fine|coarse)_labelids\.\w+$", re.IGNORECASE)
_TRAIN_ID_FILE = re.compile(r"_gt(fine|coarse)_labeltrainids\.\w+$", re.IGNORECASE)
_ADE_FILE = re.compile(r"^ADE_(train|val)_\d{8}\.png$", re.IGNORECASE)


def class_maps_among(names: Sequence[str]) -> Sequence[str]:
    """Keep one of the several kinds of PNG file that Cityscapes has for each image."""
    for kind in (_LABEL_ID_FILE, _TRAIN_ID_FILE):
        if chosen := list(filter(kind.search, names)):
            return chosen
    return names


def reading_for(truth_files: Sequence[str], rules: LabelRules) -> Reading | None:
    """Return the reading of the data set that the files are from, unless the user has chosen."""
    if rules.ignore_is_stated or rules.reduce_zero_label:
        return None
    readings = {_LABEL_ID_FILE: _label_ids, _TRAIN_ID_FILE: _train_ids, _ADE_FILE: _ade20k}
    for pattern, reading in readings.items():
        if all(pattern.search(os.path.basename(path)) for path in truth_files):
            return reading
    return None


def _label_ids(pixels: Pixels, rules: LabelRules, log: Log) -> tuple[Pixels, LabelRules]:
    """Score a truth of Cityscapes' label ids, against either kind of id."""
    log.notes.append("The truth has Cityscapes' label ids, so only its 19 classes were scored.")
    predicted = _predicted(pixels)
    if predicted <= set(_TRAIN_IDS) and not predicted <= _CITYSCAPES.keys():
        note = "No predicted label is above 18, so they were read as train ids."
        pixels = _renumbered(pixels, dict(enumerate(_CITYSCAPES)), rules, log, note)
    void = frozenset([*_LABEL_IDS, WHITE]).difference(_CITYSCAPES)
    names = _names_for(list(_CITYSCAPES), rules) or _CITYSCAPES
    return pixels, replace(rules, names=names, ignored=void, ignore_is_stated=True)


def _train_ids(pixels: Pixels, rules: LabelRules, log: Log) -> tuple[Pixels, LabelRules]:
    """Score a truth of Cityscapes' train ids, against either kind of id."""
    if not {truth for truth, _ in pixels} <= {*_TRAIN_IDS, WHITE}:
        return pixels, rules  # the script that writes these files lets its user choose the classes
    predicted = _predicted(pixels)
    if predicted <= set(_LABEL_IDS) and not predicted <= set(_TRAIN_IDS):
        train_ids = dict.fromkeys(_LABEL_IDS, WHITE) | dict(
            zip(_CITYSCAPES, _TRAIN_IDS, strict=True)
        )
        note = "Some predicted labels are above 18, so they were read as Cityscapes' label ids."
        pixels = _renumbered(pixels, train_ids, rules, log, note)
    return pixels, replace(rules, ignore_is_stated=True)


def _ade20k(pixels: Pixels, rules: LabelRules, log: Log) -> tuple[Pixels, LabelRules]:
    """Score SceneParsing's classes 1 to 150, against predictions that start at 1 or at 0."""
    if not {truth for truth, _ in pixels} <= {0, *_ADE_CLASSES}:
        return pixels, rules  # Detectron2 keeps the names when it lowers the labels, and 0 to 255
    log.notes.append("The truth is ADE20K's, so its label 0 is no class.")
    predicted = _predicted(pixels)
    if 0 in predicted and predicted <= set(range(len(_ADE_CLASSES))):
        note = "The predictions have 0 and no 150, so their classes were read as starting at 0."
        pixels = _renumbered(pixels, dict(enumerate(_ADE_CLASSES)), rules, log, note)
    names = _names_for(_ADE_CLASSES, rules)
    return pixels, replace(rules, names=names, ignored=frozenset({0, WHITE}), ignore_is_stated=True)


def _predicted(pixels: Pixels) -> set[int | None]:
    return {predicted for _, predicted in pixels} - {WHITE}


def _names_for(labels: Sequence[int], rules: LabelRules) -> dict[int, int | str] | None:
    """Give the user's names to these labels, if they are a list with one for each."""
    if rules.names is None or list(rules.names) != list(range(len(labels))):
        return rules.names
    return {
        label: name if isinstance(name, str) else label
        for label, name in zip(labels, rules.names.values(), strict=True)
    }


def _renumbered(
    pixels: Pixels, new_labels: Mapping[int, int], rules: LabelRules, log: Log, note: str
) -> Pixels:
    """Renumber the predictions as their range suggests, unless the user or their fit disagrees."""
    renumbered: Pixels = Pixels()
    for (truth, predicted), count in pixels.items():
        renumbered[truth, new_labels.get(predicted, predicted)] += count  # type: ignore[arg-type]
    before, after = (
        sum(count for (truth, predicted), count in table.items() if truth == predicted != WHITE)
        for table in (pixels, renumbered)
    )
    if rules.predicted_labels or after < before:
        return pixels
    log.notes.append(note)
    return renumbered
