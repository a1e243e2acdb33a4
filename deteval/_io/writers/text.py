"""The files of a folder of labels, by image or by class, and the names that identify images."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from deteval._data import Annotations, Detections, Id
from deteval._data.names import without_image_extension
from deteval._io.writers.lines import spaced_lines
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr

# On Windows, a colon would put the text in a hidden stream of another file.
_UNFIT_ON_WINDOWS = r'|[<>:"|?*]|^(?:con|prn|aux|nul|com\d|lpt\d)$' if os.name == "nt" else ""
_UNFIT_NAME = re.compile(r"^$|^\.|[/\\\x00-\x1f]" + _UNFIT_ON_WINDOWS, re.IGNORECASE)


def files_by_image(
    rows: Annotations, lines: Iterable[str], reserved: Sequence[str] = ()
) -> dict[str, str]:
    """Return the text of each image's file, given a line for each row."""
    stems = label_file_stems(rows, reserved)
    by_image: list[list[str]] = [[] for _ in stems]
    for image, line in zip(rows.image.tolist(), lines, strict=True):
        by_image[image].append(f"{line}\n")
    return {f"{stem}.txt": "".join(by_image[image]) for image, stem in enumerate(stems)}


def files_by_class(detections: Detections, numbers: FloatArray, prefix: str) -> dict[str, str]:
    """Return the text of each class's file. A line holds an image, a score and its `numbers`."""
    # In quotes, a name such as "photo 1" is not taken for a name and a number.
    stems = [
        '"' + stem.replace('"', '""') + '"' if re.search(r'[\s,;|"#]', stem) else stem
        for stem in label_file_stems(detections)
    ]
    names = checked_file_names(detections.classes.names, "class")
    by_class: list[list[str]] = [[] for _ in names]
    lines = spaced_lines([detections.score, *numbers.T], len(detections))
    rows = zip(detections.image.tolist(), detections.label.tolist(), lines, strict=True)
    for image, label, line in rows:
        shortest = line.replace(".0 ", " ").removesuffix(".0")
        by_class[label].append(f"{stems[image]} {shortest}\n")
    return {f"{prefix}{name}.txt": "".join(by_class[at]) for at, name in enumerate(names)}


def label_file_stems(rows: Annotations, reserved: Sequence[str] = ()) -> Sequence[str]:
    """Name each image's label file. An image that was read from such a file keeps that name."""
    names = map(str, rows.images.ids) if rows.conventions.one_file_per_image else rows.images.names
    stems = [without_image_extension(re.split(r"[/\\]", name)[-1]) for name in names]
    return checked_file_names([*stems, *reserved], "image")[: len(stems)]


def distinct_image_names(rows: Annotations, title: str) -> Sequence[str]:
    """Name the images for a format that knows them by name alone, and refuse a repeated name."""
    ids, names = rows.images.ids, [name.strip() for name in rows.images.names]
    if len(set(names)) < len(names) and rows.conventions.one_file_per_image:
        # A label file that was copied from another may still state that one's picture.
        endings = (name.removeprefix(without_image_extension(name)) for name in names)
        stems = (without_image_extension(str(image_id)) for image_id in ids)
        names = [stem + ending for stem, ending in zip(stems, endings, strict=True)]
    first_with: dict[str, Id] = {}
    for image_id, name in zip(ids, names, strict=True):
        if (first := first_with.setdefault(name, image_id)) != image_id:
            raise InputError(
                f"{rows.origin.name}: the images {short_repr(first)} and {short_repr(image_id)} "
                f"are both named {short_repr(name)}, and {title} knows an image by its name alone. "
                "Give each image a file name of its own. COCO, CSV and Parquet keep them apart "
                "by id.",
                "duplicate-image",
            )
    return names


def checked_file_names(names: Sequence[str], noun: str) -> Sequence[str]:
    counts = Counter(name.casefold() for name in names)  # as some file systems compare them
    for name in names:
        unfit = _UNFIT_NAME.search(name)
        if unfit or counts[name.casefold()] > 1:
            raise InputError(
                f"The {noun} {short_repr(name)} cannot have a file of its own, since its name is "
                f"{'not fit for one' if unfit else 'taken'}. Rename it, or write COCO, CSV or "
                "Parquet."
            )
    return names
