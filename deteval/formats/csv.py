"""Boxes in CSV: a plain table, or that of Open Images."""

from __future__ import annotations

import re

from deteval.errors import InputError
from deteval.formats.boxes_table import Stated, TableBoxes, as_reading, take_boxes
from deteval.formats.column_names import HEADERS, box_and_score
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.tabular.csv import read_table
from deteval.tabular.header import find_header


def has_header(path: str, head: bytes) -> bool:
    """Whether a text file starts like a table of boxes."""
    try:
        header = find_header(path, head, HEADERS)
    except InputError:
        return False
    return header.known >= 3 and any(
        re.search("im|file|path|frame", n.lower()) for n in header.names
    )


def read_csv(path: str, side: Side) -> Reading:
    return as_reading(take_csv(path, side.scored), side)


def take_csv(path: str, scored: bool) -> TableBoxes:
    table = read_table(path, HEADERS, box_and_score)
    open_images = {"imageid", "labelname"} <= set(table.keys)
    format, title = ("openimages", "Open Images CSV") if open_images else ("csv", "CSV")
    return take_boxes(table, scored, format, title, Stated())
