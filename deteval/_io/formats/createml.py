"""Create ML's JSON: a list of images, whose boxes are given by their centre in pixels."""

from __future__ import annotations

from deteval._data import Annotations
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import CONVENTIONS, has_scores, read_image_records


def read(source: Source, options: SourceOptions) -> Annotations:
    images = read_image_records(source, ("annotations", "annotation"))
    stated = FileMetadata(box_format="cxcywh")
    return images.rows(*images.objects(["coordinates"]), options, "Create ML JSON", stated)


FORMAT = Format(
    read,
    lambda source, options: source.has_keys("coordinates", "annotations annotation"),
    CONVENTIONS,
    fields="image annotations label coordinates x y width height",
    has_detections=has_scores,
    summary="Create ML JSON",
)
