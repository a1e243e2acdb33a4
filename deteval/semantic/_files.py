"""Pair two folders of label maps by name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from deteval._data import Categorical, GroundTruth
from deteval._data.label_maps.images import LABEL_EXTENSIONS
from deteval._data.names import image_path, image_stem, without_image_extension
from deteval._data.origin import Origin
from deteval._io.files.folders import files_in
from deteval._utils.errors import Finding, InputError, Log, short_repr, suggest
from deteval._utils.files import extension_of, is_folder
from deteval._utils.text import pluralize
from deteval.semantic._data_sets import CITYSCAPES_FRAME, class_maps_among

# Where VOC, Cityscapes and ADE20K keep their label maps, beside their photographs.
_LABEL_FOLDERS = ("SegmentationClass", "gtFine", "annotations")
_SPLIT = re.compile(r"train(ing|_extra)?|val(id|idation)?|test(ing)?", re.IGNORECASE)
_KIND = (
    r"(masks?|labels?|label(train)?ids|gt(fine|coarse)?|seg(mentation)?|pred(iction|icted)?s?|"
    r"results?|output|image|img|leftimg8bit)"
)
_KIND_PREFIX = re.compile(rf"(^|(?<=/)){_KIND}[_-](?=[^/]+$)", re.IGNORECASE)
_LAST_WORD = re.compile(r"(?<=[^/])[_.-]([^\W\d_][^\W_]*|\d[a-z]{2}[^\W_]*)$")


def paired_files(gt: str, dt: str, image_list: Any, log: Log) -> list[tuple[str, str]]:
    """Pair each true label map that counts with its prediction."""
    if image_list is None and not is_folder(gt) and not is_folder(dt):
        return [(gt, dt)]
    gt = _label_folder(gt, dt, log)
    (truth, unread), (predicted, _) = _label_files(gt, log), _label_files(dt, log)
    names = list(truth) if image_list is None else _listed(list(truth), image_list, gt)
    partners = _partners(names, list(predicted))
    if image_list is None and len(partners) < len(names):
        names = _predicted_split(gt, names, partners.keys(), log) or names
    if absent := [truth[name] for name in names if name not in partners]:
        raise InputError(
            f"{absent[0]} has no prediction of the same name ({len(absent):,} of "
            f"{pluralize(len(names), 'file')}); {dt} has {short_repr(list(predicted))}. Give every "
            "image one, under its ground truth's name"
            + suggest(", or list the images that count with {}.", "image_list"),
            "missing-partner",
        )
    unpaired = sorted(predicted.keys() - partners.values())
    if unpaired and image_list is None:
        log.findings.append(_unscored([predicted[name] for name in unpaired], unread))
    pairs = [(truth[name], predicted[partners[name]]) for name in names]
    others = [pair for name, pair in zip(names, pairs, strict=True) if partners[name] != name]
    if renamed := [pair for pair in others if image_stem(pair[0]) != image_stem(pair[1])]:
        log.notes.append("Names were paired as {} is with {}.".format(*renamed[0]))
    return pairs


def _label_folder(gt: str, dt: str, log: Log) -> str:
    """Return the folder of label maps, if `gt` is the root of a data set that has one."""
    for name in _LABEL_FOLDERS:
        folder = os.path.join(gt, name)
        if not is_folder(folder) or is_folder(os.path.join(dt, name)):
            continue
        if any(extension_of(path) == "png" for path in files_in(folder, deep=True)):
            log.notes.append(f"The truth was read from {folder}.")
            return folder
    return gt


def _label_files(folder: str, log: Log) -> tuple[dict[str, str], list[str]]:
    """Return the label maps by their path within the folder, and the files of other formats."""
    paths, start = files_in(folder, deep=True), len(os.path.join(folder, ""))
    by_name = {path[start:].replace(os.sep, "/"): path for path in paths}
    # Beside PNG files, the others are likely to be the photographs.
    names = [name for name in by_name if extension_of(name) == "png"]
    names = names or [name for name in by_name if extension_of(name) in LABEL_EXTENSIONS]
    if not names:
        raise InputError(
            f"{folder} holds no PNG files, nor TIFF or BMP. Labels need a format that keeps every "
            "value, which JPEG does not.",
            "no-label-files",
        )
    if others := [by_name[name] for name in sorted(by_name.keys() - names)]:
        log.notes.append(
            f"Not read, for being no PNG: {pluralize(len(others), 'file')}, such as {others[0]}."
        )
    return {name: by_name[name] for name in class_maps_among(names)}, others


def _partners(names: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to the one of `others` that is of the same image, if there is one."""
    if names == others:
        return {name: name for name in names}

    from deteval._io.join.pairing import pair_images

    def n_shared(sides: tuple[list[str], list[str]]) -> int:
        first, second = ({image_stem(name).casefold() for name in side} for side in sides)
        return len(first & second)

    # Of equally good spellings, the first has the least taken off.
    known, queries = max(product(_spellings(names), _spellings(others)), key=n_shared)
    name_of, no_rows = dict(zip(known, names, strict=True)), Categorical([], np.zeros(0, np.int32))
    truth = GroundTruth.build(
        Origin("the truth"), no_rows._replace(ids=known), no_rows, np.zeros((0, 4))
    )
    paired = zip(pair_images(truth, queries, are_stems=True).ids, others, strict=True)
    return {name_of[str(key)]: other for key, other in paired if key is not None}


def _spellings(names: Sequence[str]) -> Iterator[list[str]]:
    """Yield the names, and then without each further word that they all end or start with."""
    stems = list(map(image_path, names))
    if len(set(stems)) < len(stems):
        yield list(names)
        return
    frames = [match[0] for stem in stems if (match := CITYSCAPES_FRAME.match(image_stem(stem)))]
    yield stems
    if len(set(frames)) == len(stems):
        yield frames
    while True:
        bare = [_KIND_PREFIX.sub("", stem, count=1) for stem in stems]
        if bare != stems and len(set(bare)) == len(bare):
            yield bare
        endings = {match[0] if (match := _LAST_WORD.search(stem)) else "" for stem in stems}
        ending = endings.pop() if len(endings) == 1 else ""
        # A single name does not show which of its words are the image's.
        if not ending or (len(stems) == 1 and not re.fullmatch(_KIND, ending[1:].lower())):
            return
        stems = [stem.removesuffix(ending) for stem in stems]
        yield stems


def _listed(names: list[str], image_list: Any, gt: str) -> list[str]:
    """Return those of `names` that the user's list has."""
    from deteval._io.sidecars.images import as_image_ids, read_image_list, require_images

    is_file = isinstance(image_list, str | os.PathLike)
    source = os.fspath(image_list) if is_file else "image_list"
    lines = read_image_list(source) if is_file else as_image_ids(image_list, source)
    require_images(lines, source)
    listed = list(dict.fromkeys(image_path(_label_path(str(line))) for line in lines))
    partners = _partners(names, listed)
    if unknown := sorted(set(listed).difference(partners.values())):
        raise InputError(
            f"{source} names {short_repr(unknown[0])}, which {gt} has no label map for "
            f"({len(unknown):,} of {len(listed):,}); it has {short_repr(names)}. Correct the list.",
            "missing-partner",
        )
    return [name for name in names if name in partners]


def _label_path(line: str) -> str:
    """Return the last path of a line such as "a.jpg a.png", or else the whole line."""
    words = line.split()
    are_paths = all(without_image_extension(word) != word for word in words)
    return words[-1] if words and are_paths else line


def _predicted_split(
    gt: str, names: list[str], predicted: Collection[str], log: Log
) -> list[str] | None:
    """Return the images of a split of the data set, if exactly those have predictions."""
    from deteval._io.sidecars.images import read_image_list

    splits: dict[str, set[str]] = {}
    for name in names:
        if _SPLIT.fullmatch(folder := name.partition("/")[0]):
            splits.setdefault(os.path.join(gt, folder), set()).add(image_path(name))
    voc_lists = os.path.join(os.path.dirname(os.path.abspath(gt)), "ImageSets", "Segmentation")
    for path in files_in(voc_lists) if is_folder(voc_lists) else ():
        if extension_of(path) == "txt":
            splits[path] = {image_stem(_label_path(line)) for line in read_image_list(path)}
    stems = set(map(image_path, predicted))
    for title, images in splits.items():
        if stems and images == stems:
            log.notes.append(f"The predictions are those of {title}, so only it was scored.")
            return [name for name in names if name in predicted]
    return None


def _unscored(predictions: list[str], unread_truth: list[str]) -> Finding:
    """Predictions without a true map change no score, unless their truth is in another format."""
    by_stem = {os.path.splitext(path)[0]: path for path in unread_truth}
    if lost := list(_partners(list(by_stem), predictions)) if by_stem else []:
        message = (
            f"{by_stem[lost[0]]} has a prediction, but is no PNG and was not scored "
            f"({pluralize(len(lost), 'such file')}). Save the labels as PNG files."
        )
        return Finding("unread-files", message, len(lost))
    message = (
        f"{predictions[0]} has no ground truth, and was not scored "
        f"({pluralize(len(predictions), 'such file')})."
    )
    return Finding("unread-files", message, len(predictions), tolerated=True)
