"""Applies the options on coordinates and box format to rows that are already built."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Annotations
from deteval._data.shapes.boxes import box_areas, convert_boxes
from deteval._io.options import SourceOptions
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Finding, suggest
from deteval._utils.missing import MISSING


def apply_grid(rows: Annotations, options: SourceOptions) -> Annotations:
    """Turn percent or thousandths of the image into fractions of it."""
    if not options.grid:
        return rows
    factors = np.full((len(rows), 2), 1 / options.grid)
    shapes = None if rows.shapes is None else rows.shapes.scaled(factors)
    boxes, area = rows.boxes / options.grid, _independent_areas(rows)
    description = rows.metadata.description.replace("pixels", f"0 to {options.grid}")
    rows = replace(rows, boxes=boxes, shapes=shapes, stated_area=area, normalised=True)
    return rows.with_metadata(description=description)


def apply_overrides(rows: Annotations, options: SourceOptions) -> Annotations:
    """Apply the box format and the coordinates in the options to rows that are built already.

    Boxes are converted once. If that has happened, an option that says otherwise is refused.
    """
    if options.box_format:  # the reader no longer has to assume one
        layouts = rows.metadata.open_layouts
        answered = [layout.finding for layout in layouts if layout.option == "box_format"]
        findings = tuple(one for one in rows.metadata.findings if one not in answered)
        rows = rows.with_metadata(findings=findings)
    if options.coordinates:
        rows = replace(rows, normalised=options.coordinates == "normalised")
    requested, present = options.box_format, rows.metadata.box_format
    if requested is None or requested == present:
        return rows
    if present != "xywh":
        message = suggest("{} was not used: ", options.hint("box_format", requested))
        message += f"the boxes of {rows.origin.name} were read as {present} already. "
        message += "Give the format where they are first read."
        finding = Finding("unused-option", message, len(rows), tolerated=not len(rows))
        return rows.with_metadata(findings=(*rows.metadata.findings, finding))
    area = _independent_areas(rows)
    rows = replace(rows, boxes=convert_boxes(rows.boxes, requested, "xywh"), stated_area=area)
    return rows.with_metadata(box_format=requested)


def _independent_areas(rows: Annotations) -> FloatArray | None:
    """Return the stated areas, except those that are only the product of a misread box's sides."""
    area = rows.stated_area
    return None if area is None else np.where(area == box_areas(rows.boxes), MISSING, area)
