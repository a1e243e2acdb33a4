"""KITTI's text: one file per image or, for tracking, one per video."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._data import Annotations, Categorical, Conventions, Metadata, parse_ids
from deteval._data.regions import as_regions
from deteval._data.shapes.boxes3d import Boxes3D
from deteval._io.files.folders import sibling_folder
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.sequences import frames_of_sequences, tracks_of_sequences
from deteval._io.parsers.text_files import (
    is_number,
    number_attributes,
    number_columns,
    quoted,
    read_text_rows,
    refuse_scores,
    require,
    usual_rows,
)
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.tables.cells import Cells
from deteval._utils.errors import InputError, suggest

_BOX = ("left", "top", "right", "bottom")
_FIELDS = (
    "truncated",
    "occluded",
    "alpha",
    *_BOX,
    "height",
    "width",
    "length",
    "x",
    "y",
    "z",
    "rotation_y",
)
_MAX_NAME_WORDS = 4
NO_ALPHA, NO_PLACE = -10, -1000  # what stands for a value that is not given


def sniff(source: Source, options: SourceOptions) -> bool:
    sample = source.load(usual_rows)
    if not len(sample) or sample.width[0] < len(_FIELDS) + 1:
        return False
    first = 2 * _is_tracking(sample)
    start = _first_number(sample, first)
    occluded = sample.plain_numbers(start + 1)
    fits = np.isin(sample.width - start - len(_FIELDS), (0, 1)) & ~is_number(sample, first)
    return bool(np.mean(fits & ~(np.abs(occluded) > 3)) > 0.5)


def _is_tracking(cells: Cells) -> bool:
    """Tell whether the frame and the track come before the class, as in tracking files."""
    return bool(len(cells) and np.mean(is_number(cells, 1) & ~is_number(cells, 2)) > 0.5)


def _first_number(cells: Cells, first: int) -> np.ndarray:
    """Find the column after each row's class, which starts at `first` and may hold blanks."""
    start = np.full(len(cells), first + 1, np.int32)
    long = np.flatnonzero(cells.width > first + 1 + len(_FIELDS))
    for _ in range(_MAX_NAME_WORDS):
        long = long[~is_number(cells.take(long), start[long])]
        start[long] += 1
    return start


def read(source: Source, options: SourceOptions) -> Annotations:
    text = source.load(read_text_rows)
    cells, first = text.cells, 2 * _is_tracking(source.load(usual_rows))
    start = _first_number(cells, first)
    spare = cells.width - start - len(_FIELDS)
    form = "class truncated occluded alpha x1 y1 x2 y2, 7 numbers for 3-D"
    form = f"frame track {form}" if first else form
    require(cells, (spare == 0) | (spare == 1), f"{form}, and perhaps a score")
    score = cells.numbers(start + len(_FIELDS), "the score")
    refuse_scores(cells, score, options)
    words, codes = cells.factorize(first, start - 1)
    attributes = {name: start + at for at, name in enumerate(_FIELDS) if name not in _BOX}
    fields = number_attributes(cells, attributes | ({"track_id": 1} if first else {}))
    shapes = boxes_in_space(fields, len(cells)) if options.shapes == "boxes3d" else None
    needs_rotation = shapes is not None and options.is_detections and len(cells) > 0
    if needs_rotation and (fields["rotation_y"] == NO_ALPHA).all():
        problem = f"{source.name} has no 3-D boxes: every rotation_y is {NO_ALPHA}, for unknown. "
        advice = suggest("To score the boxes in the image, pass {}.", iou_type="bbox")
        raise InputError(problem + advice, "missing-shape")
    rows = options.kind.build(
        cells.origin,
        frames_of_sequences(text) if first else text.image_by_file(),
        Categorical(parse_ids(words), codes),
        number_columns(cells, start + 3, 4),
        options.box_format or "xyxy",
        Metadata(
            f"KITTI text in {text.n_files}",
            text.findings,
            image_folders=(sibling_folder(source.name, "label_2", "image_2"),),
            lists_every_image=not first,
            first_frame=0 if first else None,
        ),
        normalised=options.coordinates == "normalised",
        score=score,
        stated_track=tracks_of_sequences(text) if first else None,
        attributes=fields,
        shapes=shapes,
    )
    if options.is_detections:
        return (
            rows if spare.any() else with_equal_scores(rows, quoted(cells, 0) if len(cells) else "")
        )
    return as_regions(rows, np.array([word.lower() == "dontcare" for word in words], bool)[codes])


def boxes_in_space(fields: Mapping[str, Any], count: int) -> Boxes3D:
    """Convert 3-D boxes from the camera's frame, where y points down to a box's bottom.

    A box that the file does not give, or gives without its rotation, becomes empty.
    """
    names = ("x", "y", "z", "length", "width", "height", "rotation_y")
    if not fields.keys() >= set(names):
        return Boxes3D(np.zeros((count, 7)))
    x, y, z, *sizes, turn = (fields[name] for name in names)
    length, width, height = np.where(turn == NO_ALPHA, 0, np.maximum(sizes, 0))
    return Boxes3D(np.column_stack([x, z, height / 2 - y, length, width, height, -turn]))


def has_detections(source: Source) -> bool | None:
    sample = source.load(usual_rows)
    start = _first_number(sample, 2 * _is_tracking(sample))
    return None if (sample.width > start + len(_FIELDS)).any() else False


FORMAT = Format(
    read,
    sniff,
    Conventions(one_file_per_image=True, protocol="kitti"),
    ("boxes", "boxes3d"),
    fields=" ".join(("class", *_FIELDS)),
    has_detections=has_detections,
    summary="KITTI text, 2-D or 3-D",
)
