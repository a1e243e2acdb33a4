"""Makes the columns of ground truth or detections from the objects that were collected."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from deteval._data import Annotations, Attributes, Categorical, Metadata, Origin, parse_ids
from deteval._data.attributes import by_column
from deteval._data.flags import parse_flag
from deteval._data.geometry import get_geometry
from deteval._data.regions import as_regions
from deteval._io.files.unread_files import copied_files, odd_files
from deteval._io.parsers.labelling_tools.loose_points import poses_of
from deteval._io.parsers.labelling_tools.objects import UNNAMED, DrawnObjects
from deteval._io.parsers.labelling_tools.poses import (
    keypoint_fields,
    keypoint_names,
    names_of_keypoints,
)
from deteval._io.parsers.layouts import is_normalised
from deteval._io.parsers.mixed_units import without_mixed_units
from deteval._io.parsers.special_rows import ROTATIONS, unread_rotation
from deteval._io.tables.lists import factorize
from deteval._io.tables.numbers import parse_values
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, InputError
from deteval._utils.files import read_bytes
from deteval._utils.text import pluralize

# The names that an object may give its score and its flags.
_SCORES = ("score", "confidence")
_FLAGS = {"difficult": ("difficult",), "crowd": ("iscrowd", "is_crowd")}


def build_rows(
    objects: DrawnObjects, title: str, listed: Sequence[str] | None = None, used: Sequence[str] = ()
) -> Annotations:
    """`listed` gives the classes, if the source lists them and all its images.

    The objects' fields in `used` have been read already, and are no attributes.
    """
    source, options = objects.source, objects.options
    shape_fields, class_fields = _shape_fields(objects)
    image, number = np.array(objects.places, np.int32).reshape(-1, 2).T
    file = np.array(objects.files, np.int32)[image]
    origin = Origin(source.name, "object", number, tuple(source.paths), file)
    present = set[str]().union(*objects.fields).difference(used)
    columns = _score_and_flags(objects, present, origin)
    if shape_fields is not None:
        from deteval._io.formats.coco.shapes import shapes_from_fields

        columns["shapes"] = shapes_from_fields(shape_fields, origin.location, options.shapes)
        columns["sized_by_shape"] = options.shapes == "outlines"
    if len(source.paths) > 1:
        title += f" in {pluralize(len(objects.images), 'file')}"
    if has_unread_shapes := bool(objects.shapes) and options.shapes != "outlines":
        title += f", with the boxes round {pluralize(len(objects.shapes), 'outline')}"
    classes = _classes(objects, origin, listed or (), class_fields)
    metadata = Metadata(
        title,
        tuple(_findings(objects, present, origin)),
        tuple(objects.log.notes),
        has_classes=classes.entries is not None,
        has_unread_shapes=has_unread_shapes,
    )
    boxes, entries = objects.boxes(), dict(zip(objects.images, objects.entries, strict=True))
    images = Categorical(list(objects.images), image, entries, complete=listed is not None)
    rows = options.kind.build(
        origin, images, classes, boxes, options.box_format or "xyxy", metadata,
        normalised=is_normalised(boxes, options),
        attributes=Attributes(partial(_attributes, objects.fields, used)), **columns,
    )  # fmt: skip
    rows = as_regions(rows, np.arange(len(rows)) >= len(rows) - len(objects.regions))
    return without_mixed_units(rows, options)


def _shape_fields(objects: DrawnObjects) -> tuple[list[dict[str, Any]] | None, dict[str, Any]]:
    """Each object's shape as COCO would write it, and what its classes then say of them."""
    options, name = objects.options, objects.source.name
    if options.shapes == "keypoints":
        if not objects.loose_points:
            if objects.labels:
                raise options.lacks_shapes(name)
            objects.regions.clear()
            return [], {}
        poses = poses_of(objects)
        known = names_of_keypoints(options.truth().classes) if options.truth else ()
        names = keypoint_names(poses, objects.skeleton, known, name, objects.log)
        objects.append_regions()
        poses += [[] for _ in objects.regions]
        return keypoint_fields(poses, names), {"keypoints": list(names)}
    objects.append_regions()
    if options.shapes == "boxes":
        return None, {}
    boxes_count = get_geometry(options.iou_type).has_four_corners
    records = []
    for row, (left, top, right, bottom) in enumerate(objects.boxes().tolist()):
        outline = [left, top, right, top, right, bottom, left, bottom] if boxes_count else None
        shape = objects.shapes.get(row)
        records.append({"segmentation": shape.segmentation() if shape else outline})
    return records, {}


def _classes(
    objects: DrawnObjects, origin: Origin, listed: Sequence[str], fields: Mapping[str, Any]
) -> Categorical:
    words, codes = factorize(objects.labels)
    if words == [UNNAMED]:
        return Categorical(["object"], codes)
    for word in {"", UNNAMED}.intersection(words):
        raise InputError(
            f"{_first(origin, codes, words.index(word))} has no class name.", "missing-field"
        )
    ids = parse_ids([*words, *listed])
    entries = {class_id: {"name": str(class_id), **fields} for class_id in ids}
    return Categorical(ids, codes, entries, complete=bool(listed))


def _score_and_flags(objects: DrawnObjects, present: set[str], origin: Origin) -> dict[str, Any]:
    def values_of(names: Sequence[str]) -> list[Any]:
        values: list[Any] = []
        for name in filter(present.__contains__, names):
            given = [fields.get(name) for fields in objects.fields]
            pairs = zip(values, given, strict=False)
            values = [new if old in (None, "") else old for old, new in pairs] or given
        return values

    if objects.options.is_detections:
        scores = values_of(_SCORES)
        return {"score": objects.numbers(scores, "the score")} if scores else {}
    columns = {}
    for column, names in _FLAGS.items():
        words, codes = factorize(values_of(names))
        places = (partial(_first, origin, codes, at, f": {names[0]}") for at in range(len(words)))
        if words:
            columns[column] = np.array(list(map(parse_flag, words, places)), bool)[codes]
    return columns


def _first(origin: Origin, codes: IndexArray, code: int, ending: str = "") -> str:
    return origin.location(int(np.argmax(codes == code))) + ending


def _findings(objects: DrawnObjects, present: set[str], origin: Origin) -> Iterator[Finding]:
    if len(objects.source.paths) > 1:
        paths = [objects.source.paths[file] for file in objects.files]
        bare = (path for path, entry in zip(paths, objects.entries, strict=True) if not entry)
        empty = [path for path in bare if not read_bytes(path).strip()]
        yield from odd_files(sorted(set(objects.source.paths).difference(paths)), empty)
        stems = list(map(str, objects.images))

        def mark(image: int) -> object:
            """What a copy shares with its original: the picture's name, or else all its content."""
            return objects.entries[image].get("file_name") or read_bytes(paths[image])

        yield from copied_files(paths, stems, lambda copy, original: mark(copy) == mark(original))
    yield from objects.log.findings
    if not present.isdisjoint(ROTATIONS):
        # An outline is turned already.
        upright = [{} if row in objects.shapes else one for row, one in enumerate(objects.fields)]
        yield from unread_rotation(upright, origin.location)
    if count := objects.n_skipped:
        message = f"{objects.first_skipped}, which has no box; "
        message += f"{pluralize(count, 'such shape')} went unread."
        yield Finding("unread-shapes", message, count)


def _attributes(fields: Sequence[Mapping[str, Any]], used: Sequence[str]) -> dict[str, list[Any]]:
    columns = by_column(fields, chain(used, _SCORES, *_FLAGS.values()))
    return {name: parse_values(values) for name, values in columns.items()}
