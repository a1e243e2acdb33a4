"""Pair two folders of label PNGs by name."""

from __future__ import annotations

import os
from pathlib import Path

from deteval._io.files.folders import files_in
from deteval._utils.errors import Finding, InputError, Log, short_repr
from deteval._utils.files import extension_of, is_folder
from deteval._utils.text import pluralize
from deteval.semantic import _cityscapes as cityscapes


def paired_files(gt: str, dt: str, log: Log) -> list[tuple[str, str]]:
    """Pair files by their path in the folder or else by their name, in any letter case."""
    if not is_folder(gt) and not is_folder(dt):
        return [(gt, dt)]
    (truth, unread), (predicted, _) = _label_files(gt, log), _label_files(dt, log)
    if truth.keys().isdisjoint(predicted):
        by_name = [
            {os.path.basename(key): path for key, path in side.items()}
            for side in (truth, predicted)
        ]
        if list(map(len, by_name)) == [len(truth), len(predicted)]:
            truth, predicted = by_name
    if not truth.keys() <= predicted.keys():
        # Cityscapes keeps several kinds of PNG for each image, and gives each kind its own ending.
        sides = list(filter(cityscapes.is_label_file, truth.values())), list(predicted.values())
        by_frame = [{cityscapes.frame_of(path): path for path in side} for side in sides]
        if sides[0] and list(map(len, by_frame)) == list(map(len, sides)):
            truth, predicted = by_frame
    if absent := [path for key, path in truth.items() if key not in predicted]:
        raise InputError(
            f"{absent[0]} has no prediction of the same name ({len(absent):,} of "
            f"{pluralize(len(truth), 'file')}); {dt} has {short_repr(list(predicted))}. Give every "
            "image one, under its ground truth's name.",
            "missing-partner",
        )
    if unpaired := [path for key, path in predicted.items() if key not in truth]:
        log.findings.append(_unscored(unpaired, unread))
    return [(path, predicted[key]) for key, path in truth.items()]


def _unscored(predictions: list[str], unread_truth: list[str]) -> Finding:
    """Predictions without a true PNG change no score, unless their truth is in another format."""
    by_stem = {Path(path).stem.lower(): path for path in unread_truth}
    stems = (Path(path).stem.lower() for path in predictions)
    if lost := [by_stem[stem] for stem in stems if stem in by_stem]:
        message = (
            f"{lost[0]} has a prediction, but is no PNG and was not scored "
            f"({pluralize(len(lost), 'such file')}). Save the labels as PNG files."
        )
        return Finding("unread-files", message, len(lost))
    message = (
        f"{predictions[0]} has no ground truth, and was not scored "
        f"({pluralize(len(predictions), 'such file')})."
    )
    return Finding("unread-files", message, len(predictions), tolerated=True)


def _label_files(folder: str, log: Log) -> tuple[dict[str, str], list[str]]:
    """Return the PNG files by their path within the folder, and the other files."""
    paths, start = files_in(folder, deep=True), len(os.path.join(folder, ""))
    files = {path[start:]: path for path in paths if extension_of(path) == "png"}
    if not files:
        raise InputError(
            f"{folder} holds no PNG files. Labels need a format that keeps every value, which "
            "JPEG does not.",
            "no-label-files",
        )
    if others := [path for path in paths if path[start:] not in files]:
        log.notes.append(
            f"Not read, for being no PNG: {pluralize(len(others), 'file')}, such as {others[0]}."
        )
    lowered = {name.lower(): path for name, path in files.items()}
    return lowered if len(lowered) == len(files) else files, others
