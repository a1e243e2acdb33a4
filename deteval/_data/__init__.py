"""The columns that every step works on: rows of boxes, and their tables of images and classes."""

from deteval._data.annotations import Annotations, Detections, GroundTruth, Rows
from deteval._data.attributes import Attributes
from deteval._data.id_tables import (
    Categorical,
    Classes,
    Entries,
    Images,
    class_entries,
    encode_ids,
    size_fields,
    used_ids,
)
from deteval._data.origin import Conventions, Metadata, Origin
from deteval._utils.ids import Id, as_id, parse_ids

__all__ = [
    "Annotations",
    "Attributes",
    "Categorical",
    "Classes",
    "Conventions",
    "Detections",
    "Entries",
    "GroundTruth",
    "Id",
    "Images",
    "Metadata",
    "Origin",
    "Rows",
    "as_id",
    "class_entries",
    "encode_ids",
    "parse_ids",
    "size_fields",
    "used_ids",
]
