"""DOTA's quadrilaterals: labels as one text file per image, and results as one file per class."""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._data import (
    Annotations,
    Categorical,
    Conventions,
    Detections,
    GroundTruth,
    Metadata,
    parse_ids,
)
from deteval._data.flags import as_flags
from deteval._data.shapes.polygons import Polygons
from deteval._io.format import Format, Source, Writer
from deteval._io.options import SourceOptions
from deteval._io.parsers.text_files import (
    is_number,
    named_after_classes,
    number_columns,
    read_text_rows,
    refuse_scores,
    require,
)
from deteval._io.tables.cells import Cells
from deteval._io.tables.numbers import shortest
from deteval._io.writers.shapes import rings_of
from deteval._io.writers.text import files_by_class, files_by_image
from deteval._utils.errors import suggest
from deteval._utils.outputs import write_folder

_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"


def sniff(source: Source, options: SourceOptions) -> bool:
    text = source.load(read_text_rows)
    if _starts_with_label(text.cells) or not options.is_detections:
        return _starts_with_label(text.cells)
    if text.stems and all(stem.lower().startswith("task1_") for stem in text.stems):
        return True
    if options.truth is None or not (text.cells.width == 10).all():
        return False
    return named_after_classes(text.stems, text.cells.factorize(0)[0], options.truth())


def _starts_with_label(cells: Cells) -> bool:
    head = cells.take(np.arange(min(len(cells), 1)))
    return bool(len(head) and head.width[0] >= 9 and is_number(head, 0) & ~is_number(head, 8))


def read(source: Source, options: SourceOptions) -> Annotations:
    text = source.load(read_text_rows)
    cells, columns = text.cells, dict[str, Any]()
    are_labels = not options.is_detections or _starts_with_label(cells)
    if are_labels:
        form = f"{_CORNERS} class difficult"
        require(cells, cells.width >= 9, form)
        last = cells.plain_numbers(cells.width - 1)
        has_flag = (cells.width > 9) & ~np.isnan(last)
        words, codes = cells.factorize(8, cells.width - 1 - has_flag)
        images, classes = text.image_by_file(), Categorical(parse_ids(words), codes)
        if not options.is_detections:
            refuse_scores(cells, last, options)
            columns["difficult"] = has_flag & as_flags(last, "difficult")
        elif (last % 1 > 0).any():
            require(cells, has_flag, f"{_CORNERS} class score")
            form, columns["score"] = f"{_CORNERS} class score", last
    else:
        form = f"image score {_CORNERS}"
        require(cells, cells.width == 10, form)
        words, codes = cells.factorize(0)
        images, classes = Categorical(parse_ids(words), codes), text.class_by_file()
        columns["score"] = cells.numbers(1, "the score")
    corners = number_columns(cells, 0 if are_labels else 2, 8)
    polygons = Polygons.from_rings(corners, np.full(len(cells), 4))
    metadata = Metadata(f"DOTA text in {text.n_files} ({form})", text.findings)
    if options.shapes == "boxes":
        note = suggest("{} or {} scores the quadrilaterals.", protocol="dota", iou_type="obb")
        description = f"{metadata.description}, as upright boxes"
        metadata = Metadata(description, text.findings, (note,), has_unread_shapes=True)
    else:
        columns |= {"shapes": polygons, "sized_by_shape": True}
    boxes = polygons.bounds()
    return options.kind.build(cells.origin, images, classes, boxes, metadata=metadata, **columns)


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    corners = np.reshape(rings_of(rows), (-1, 8))
    if isinstance(rows, Detections):
        write_folder(path, files_by_class(rows, corners, "Task1_"))
    elif isinstance(rows, GroundTruth):
        names = ["-".join(name.split()) for name in rows.classes.names]  # as in small-vehicle
        lines = (
            f"{' '.join(map(shortest, numbers))} {names[label]} {difficult:d}"
            for numbers, label, difficult in zip(
                corners.tolist(), rows.label, rows.difficult.tolist(), strict=True
            )
        )
        write_folder(path, files_by_image(rows, lines))


FORMAT = Format(
    read,
    sniff,
    Conventions(protocol="dota"),
    ("boxes", "outlines"),
    fields=f"{_CORNERS} class difficult",
    writer=Writer(write, ("difficult", "outlines"), coordinates="pixels", iou_type="obb"),
    summary="DOTA's oriented boxes",
)
