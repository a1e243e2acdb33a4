"""CVAT's COCO export holds a turned box as it was before the turn, with an angle in degrees."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._data import Attributes, Rows
from deteval._io.formats.coco.shapes import shapes_from_fields
from deteval._io.parsers.labelling_tools.shapes import turned_box
from deteval._io.parsers.special_rows import ROTATIONS, is_turned
from deteval._io.tables.numbers import parse_number


def with_boxes_turned(rows: Rows) -> Rows:
    """Give each turned box its corners as an outline, and the upright box round them."""
    attributes = dict(rows.attributes.readable([]))
    cells = list(attributes.get("attributes", ()))
    turned = [
        row
        for row, cell in enumerate(cells)
        if isinstance(cell, dict) and is_turned(cell.get("rotation"))
    ]
    if not turned or rows.normalised:
        return rows
    boxes, unread = rows.boxes.copy(), dict(rows.unread.readable([]))
    outlines: list[Any] = list(unread.get("segmentation", [[]] * len(rows)))
    for row in turned:
        left, top, width, height = boxes[row].tolist()
        angle = math.radians(parse_number(str(cells[row]["rotation"]).replace(",", ".")) or 0)
        shape = turned_box(left + width / 2, top + height / 2, width, height, angle)
        corners = np.reshape(shape.segmentation(), (4, 2))
        boxes[row] = [*corners.min(axis=0), *np.ptp(corners, axis=0)]
        outlines[row] = outlines[row] or shape.segmentation()
        cells[row] = cells[row] | {"rotation": 0.0}
    shapes = rows.shapes
    if shapes is not None and shapes.kind == "outlines":
        records = [{"segmentation": outline} for outline in outlines]
        shapes = shapes_from_fields(records, rows.location, "outlines")
    rows = replace(
        rows,
        boxes=boxes,
        shapes=shapes,
        attributes=Attributes((attributes | {"attributes": cells}).copy),
        unread=Attributes((unread | {"segmentation": outlines}).copy),
    )
    if any(is_turned(angle) for name in ROTATIONS for angle in attributes.get(name, ())):
        return rows
    findings = rows.metadata.findings
    return rows.with_metadata(findings=tuple(f for f in findings if f.code != "unread-rotation"))
