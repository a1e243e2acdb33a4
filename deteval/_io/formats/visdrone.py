"""VisDrone's text: one file per image or, with the frame and the track first, one per video.

Class 0 is an ignore region. "Others", and objects with a score of 0, are crowds of their own class.
"""

from __future__ import annotations

import numpy as np

from deteval._data import Annotations, Conventions, Metadata, class_entries
from deteval._data.regions import as_regions
from deteval._io.files.folders import sibling_folder
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import MAX_NORMALISED
from deteval._io.parsers.sequences import frames_of_sequences, tracks_of_sequences
from deteval._io.parsers.text_files import (
    number_attributes,
    number_columns,
    numbered,
    read_text_rows,
    refuse_scores,
    require,
    usual_numbers,
    usual_rows,
    whole_numbers,
)

_FIELDS = "left top width height score class truncation occlusion"
_NAMES = (
    "ignored region", "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle",
    "awning-tricycle", "bus", "motor", "others",
)  # fmt: skip
_REGION, _OTHERS = 0, 11
UNSCORED_CLASS = _NAMES[_OTHERS]


def sniff(source: Source, options: SourceOptions) -> bool:
    if (columns := usual_numbers(source, (8, 10))) is None:
        return False
    width, height, score, label, *levels = columns[-6:]
    # A video's results look like MOT's, and are read as those.
    lowest = -1 if len(columns) == 8 else 0
    fits = (label % 1 == 0) & (label >= 0) & (np.maximum(width, height) > MAX_NORMALISED)
    fits &= np.isin(levels, range(lowest, 3)).all(axis=0) & ((score <= 1) | (label <= _OTHERS))
    return bool(fits.mean() > 0.8)


def read(source: Source, options: SourceOptions) -> Annotations:
    text = source.load(read_text_rows)
    cells, first = text.cells, 2 * int(10 in source.load(usual_rows).width)
    require(cells, cells.width == first + 8, f"frame track {_FIELDS}" if first else _FIELDS)
    score = cells.numbers(first + 4, "the score")
    label = whole_numbers(cells, first + 5, "the class")
    refuse_scores(cells, score, options)
    classes = numbered(label)
    is_visdrone = (
        label.max(initial=0) <= _OTHERS and options.names is None
    )  # others copy the layout
    if is_visdrone and not options.is_detections:
        names = class_entries(_NAMES)
        classes = classes._replace(entries={key: names[key] for key in classes.ids if key in names})
    attributes = {"truncation": first + 6, "occlusion": first + 7} | (
        {"track_id": 1} if first else {}
    )
    pictures = sibling_folder(source.name, "annotations", "images")
    rows = options.kind.build(
        cells.origin,
        frames_of_sequences(text) if first else text.image_by_file(),
        classes,
        number_columns(cells, first, 4),
        options.box_format or "xywh",
        Metadata(
            f"VisDrone text in {text.n_files}",
            text.findings,
            image_folders=(pictures,),
            lists_every_image=not first,
            first_frame=1 if first else None,
        ),
        normalised=options.coordinates == "normalised",
        score=score,
        stated_track=tracks_of_sequences(text) if first else None,
        crowd=(score == 0) | ((label == _OTHERS) & is_visdrone),
        attributes=number_attributes(cells, attributes),
    )
    return as_regions(rows, (label == _REGION) & ((score == 0) | is_visdrone))


def has_detections(source: Source) -> bool | None:
    columns = usual_numbers(source, (8, 10))
    return None if columns is None else not np.isin(columns[-4], (0, 1)).all()


FORMAT = Format(
    read,
    sniff,
    Conventions(class_key="any", one_file_per_image=True, protocol="visdrone"),
    also_means=("mot",),
    fields=_FIELDS,
    has_detections=has_detections,
    summary="VisDrone text",
)
