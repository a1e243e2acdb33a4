"""What Darknet's ``detector test -ext_output`` prints: each image's path, and then its boxes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from deteval._data import Annotations, Categorical, Id, Origin
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata, read_boxes
from deteval._io.parsers.json_files import CONVENTIONS
from deteval._io.parsers.special_rows import refuse_repeated_images
from deteval._io.tables.table import ListTable
from deteval._utils.decoding import read_text
from deteval._utils.errors import InputError, short_repr

_PROMPT, _AFTER_PATH = "Enter Image Path:", ": Predicted in "
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_DETECTION = re.compile(
    rf"(.+): *{_NUMBER}%(?:\s*\(left_x:\s*{_NUMBER}\s+top_y:\s*{_NUMBER}\s+"
    rf"width:\s*{_NUMBER}\s+height:\s*{_NUMBER}\))?"
)
_PART_OF_DETECTION = re.compile(r"left_x|top_y|height:|%\s*\(l")


def read(source: Source, options: SourceOptions) -> Annotations:
    if not options.is_detections:
        raise InputError(f"{source.name} is Darknet's output. Give the ground truth first.")
    names: list[Id] = []
    records: list[dict[str, Any]] = []
    places: list[tuple[int, int]] = []  # each record's image and line
    box: list[float] | None = None
    text = read_text(source.path).replace("\N{NO-BREAK SPACE}", " ")  # if copied from a page
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if _AFTER_PATH in line:
            names.append(line.partition(_AFTER_PATH)[0].rpartition(_PROMPT)[2].strip())
            box = None
        elif match := _DETECTION.fullmatch(line):
            # Older versions print a box's further classes on the next lines, without the box.
            box = list(map(float, match.groups()[2:])) if match[3] else box
            if box is None:
                raise _malformed(source, number, line, "has no box. Run Darknet with -ext_output")
            if not names:
                problem = "follows no image's path. Run `detector test` on a list of images"
                raise _malformed(source, number, line, problem)
            records.append({"class_name": match[1], "score": float(match[2]) / 100, "bbox": box})
            places.append((len(names) - 1, number))
        elif _PART_OF_DETECTION.search(line):
            raise _malformed(source, number, line, "is not a whole detection. Save it again")
    if not names:
        message = f"{source.name} names no image, as Darknet's `detector test` does."
        raise InputError(message, "malformed-row")
    refuse_repeated_images(source.name, names)
    image, lines = np.array(places, np.int32).reshape(-1, 2).T
    table = ListTable.of_records(Origin(source.name, "line", lines), records)
    stated = FileMetadata(False, images=Categorical(names, image), box_format="xywh")
    return read_boxes(table, options, "Darknet's output", stated)


def _malformed(source: Source, number: int, line: str, problem: str) -> InputError:
    message = f"{source.name}, line {number}: {short_repr(line)} {problem}."
    return InputError(message, "malformed-row")


def sniff(source: Source, options: SourceOptions) -> bool:
    marks = b"(left_x:", _AFTER_PATH.encode()
    return len(source.paths) == 1 and any(mark in source.sample for mark in marks)


FORMAT = Format(
    read,
    sniff,
    CONVENTIONS,
    has_detections=lambda source: True,
    summary="Darknet's `-ext_output` log",
    only_role="dt",
)
