"""Collects objects one at a time from a tree of XML or JSON, and builds rows of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from deteval._data import (
    Annotations,
    Attributes,
    Categorical,
    Id,
    Metadata,
    Origin,
    parse_ids,
    size_fields,
)
from deteval._data.attributes import by_column
from deteval._data.flags import parse_flag
from deteval._data.geometry import get_geometry
from deteval._data.regions import as_regions
from deteval._io.files.unread_files import copied_files, odd_files
from deteval._io.format import Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.labelling_tools.box_index import BoxIndex
from deteval._io.parsers.labelling_tools.shapes import (
    LoosePoints,
    Point,
    Shape,
    Size,
    keypoint_fields,
    keypoint_names,
    names_of_keypoints,
    polygon,
)
from deteval._io.parsers.layouts import is_normalised
from deteval._io.parsers.mixed_units import without_mixed_units
from deteval._io.parsers.special_rows import ROTATIONS, unread_rotation, without_null_ids
from deteval._io.tables.numbers import parse_number, parse_values
from deteval._io.tables.table import factorize
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding, InputError, Log, short_repr
from deteval._utils.files import read_bytes
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize

UNNAMED = "(no class)"  # a label that is allowed if all objects have it
_IMAGES_PER_STEP = 1 << 10
# The names that an object may give its score and its flags.
_SCORES = ("score", "confidence")
_FLAGS = {"difficult": ("difficult",), "crowd": ("iscrowd", "is_crowd")}


class DrawnObjects:
    """The objects read so far. Set `file` and `number` before each, so that errors name it."""

    def __init__(self, source: Source, options: SourceOptions, n_images: int = 0) -> None:
        """`n_images` is for showing progress, where one file holds them all."""
        self.source, self.options, self.log = source, options, Log([], [])
        self.file = 0  # an index into the source's paths
        self.number = 0  # of the object in its file or image, from 1
        self.image = -1  # the index of the image that objects are added to
        self.images: dict[Id, int] = {}
        self.entries: list[dict[str, Any]] = []  # of each image
        # For each object:
        self.labels: list[Any] = []
        self.corners: list[Any] = []  # four
        self.places: list[int] = []  # two: its image and its number
        self.fields: list[Mapping[str, Any]] = []
        self.shapes: dict[int, Shape] = {}  # by row, for those that are more than a box
        self.groups: dict[tuple[int, Hashable], dict[Any, int]] = {}  # rows, by their label
        self.loose_points: list[LoosePoints] = []
        self.regions: list[tuple[int, int, Shape]] = []  # each one's image, number and outline
        self.skeleton: Sequence[str] = ()  # the keypoints' names, if the source lists them
        self.files: list[int] = []  # of each image
        self.n_skipped, self.first_skipped = 0, ""
        self.n_images = n_images or len(source.paths)

    def location(self) -> str:
        place = self.source.paths[self.file] + (f", object {self.number}" if self.number else "")
        is_named = self.number and max(len(self.images), self.n_images) > len(self.source.paths)
        return f"{place} (image {short_repr(list(self.images)[self.image])})" if is_named else place

    @contextmanager
    def reporting_errors(self, title: str) -> Iterator[None]:
        """Turn anything unexpected in the tree into one error that names the current object."""
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            message = f"{self.location()} has no field {short_repr(error.args[0])}, as {title} has."
            raise InputError(f"{message} Export it again.", "missing-field") from error
        except (AttributeError, IndexError, TypeError, ValueError, OverflowError) as error:
            message = f"{self.location()} is not as {title} has it: {str(error)[:200]}."
            raise InputError(f"{message} Export it again.", "malformed-row") from error

    def add_image(
        self, image: Id, file_name: Any = None, width: Any = None, height: Any = None
    ) -> dict[str, Any]:
        """Start on an image. Further fields can be put into the entry that is returned."""
        if image in self.images:
            message = f"{self.source.paths[self.file]} lists the image {short_repr(image)} twice."
            raise InputError(message, "duplicate-image")
        entry: dict[str, Any] = {}
        if isinstance(file_name, str) and file_name.strip():
            entry["file_name"] = file_name.strip()
        if width is not None or height is not None:
            entry |= size_fields(*(_as_number(n) if type(n) is str else n for n in (width, height)))
        self.image = self.images[image] = len(self.images)
        self.entries.append(entry)
        self.files.append(self.file)
        if len(self.images) % _IMAGES_PER_STEP == 0 and len(self.images) <= self.n_images:
            parallel.report("Reading objects", len(self.images), self.n_images)
        return entry

    def mask_size(self) -> Size | None:
        """Return the image's size if its masks are to be scored, and otherwise None."""
        if self.options.shapes != "outlines":
            return None
        if not (entry := self.entries[self.image]).keys() >= {"width", "height"}:
            message = f"{self.location()} is a mask, but its image has no width and height."
            raise InputError(f"{message} Export it again.", "unknown-image-size")
        return round(entry["width"]), round(entry["height"])

    def add(self, label: Any, corners: Sequence[Any], fields: Mapping[str, Any]) -> None:
        """Add a box. `fields` holds its score and flags, and the rest become attributes."""
        self.labels.append(label)
        self.corners += corners
        self.places += self.image, self.number
        self.fields.append(fields)

    def add_shape(
        self, label: Any, shape: Shape, fields: Mapping[str, Any], group: Hashable | None = None
    ) -> None:
        """Add an object or, if one of its label is in its `group` already, a part of that."""
        row = len(self.labels)
        if group is not None:
            row = self.groups.setdefault((self.image, group), {}).setdefault(label, row)
        if row == len(self.labels):
            self.add(label, shape.corners, fields)
        else:
            shape = self.shapes.get(row, Shape(self.corners[4 * row : 4 * row + 4])).joined(shape)
            self.corners[4 * row : 4 * row + 4] = shape.corners
        if shape.rings or shape.masks or shape.is_mask:
            self.shapes[row] = shape if self.options.shapes == "outlines" else Shape(shape.corners)

    def add_points(
        self,
        kind: str,
        points: Sequence[Point],
        group: Hashable | None = None,
        label: str | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        """Add keypoints to the box of their `group`, or else to the box that they lie in.

        With a `label`, they are an object of that class if there is no such box.
        """
        if self.options.shapes != "keypoints":
            self.skip(kind)
        elif points:
            loose = LoosePoints(self.image, self.number, points, group, label, fields or {})
            self.loose_points.append(loose)

    def add_region(self, shape: Shape) -> None:
        """Add an ignore region. Detections have none, so among them it is passed over."""
        if not self.options.is_detections:
            self.regions.append((self.image, self.number, shape))

    def append_regions(self) -> None:
        """Make the regions the last objects, once no point can be given to them any more."""
        label = next((label for label in self.labels if label not in (None, "")), UNNAMED)
        for image, number, shape in self.regions:
            self.go_to(image, number)
            self.add_shape(label, shape, {})

    def go_to(self, image: int, number: int) -> None:
        self.image, self.number, self.file = image, number, self.files[image]

    def skip(self, shape: object) -> None:
        if not self.n_skipped:
            self.first_skipped = f"{self.location()} is a {short_repr(shape)} shape"
        self.n_skipped += 1

    def parse(self, written: Any, name: str) -> float:
        """Parse one number. `name` says in an error what it was meant to be."""
        try:
            return float(written)
        except (TypeError, ValueError, OverflowError):
            value = _as_number("" if written is None else str(written))
        if value is None:
            message = f"{self.location()}: {name} is {short_repr(written)}, which is not a number."
            raise InputError(message, "not-a-number")
        return value

    def boxes(self) -> FloatArray:
        """Return the corners of all objects so far."""
        return self.numbers(self.corners, "a coordinate", 4).reshape(-1, 4)

    def numbers(self, values: Sequence[Any], name: str, per_row: int = 1) -> FloatArray:
        """Parse `per_row` values for each object, and name the object of one that is no number."""
        with suppress(TypeError, ValueError, OverflowError):
            return np.fromiter(map(float, values), np.float64, len(values))
        numbers = np.empty(len(values))
        for index, value in enumerate(values):
            row = index // per_row
            self.go_to(*self.places[2 * row : 2 * row + 2])
            numbers[index] = self.parse(value, name)
        return numbers


def _as_number(text: str) -> float | None:
    return parse_number(text.strip(), "," if "," in text and "." not in text else ".")


def build_rows(
    objects: DrawnObjects, title: str, listed: Sequence[str] | None = None, used: Sequence[str] = ()
) -> Annotations:
    """Build the ground truth or the detections from the collected objects.

    `listed` gives the classes, if the source lists them and all its images. The fields in `used`
    have been read already, and do not become attributes.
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
    classes = _classes(objects, listed or (), class_fields)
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
    return without_mixed_units(without_null_ids(rows, options, ("image", "class name")), options)


def _shape_fields(objects: DrawnObjects) -> tuple[list[dict[str, Any]] | None, dict[str, Any]]:
    """Return each object's shape as COCO's fields, and the fields that the classes then get."""
    options, name = objects.options, objects.source.name
    if options.shapes == "keypoints":
        if not objects.loose_points:
            if objects.labels:
                raise options.lacks_shapes(name)
            objects.regions.clear()
            return [], {}
        poses = _poses_of(objects)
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
    objects: DrawnObjects, listed: Sequence[str], fields: Mapping[str, Any]
) -> Categorical:
    words, codes = factorize(objects.labels)
    if words == [UNNAMED]:
        return Categorical(["object"], codes)
    ids = [NULL_ID if key in ("", UNNAMED) else key for key in parse_ids([*words, *listed])]
    entries = {class_id: {"name": str(class_id), **fields} for class_id in ids}
    return Categorical(ids, codes, entries, complete=bool(listed))


def _score_and_flags(objects: DrawnObjects, present: set[str], origin: Origin) -> dict[str, Any]:
    def values_of(names: Sequence[str]) -> list[Any]:
        values: list[Any] = []
        for name in filter(present.__contains__, names):
            cells = [fields.get(name) for fields in objects.fields]
            pairs = zip(values, cells, strict=False)
            values = [new if old in (None, "") else old for old, new in pairs] or cells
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


def _poses_of(objects: DrawnObjects) -> list[list[Point]]:
    """Assign the keypoints to objects. Those that belong to no box become new objects."""
    boxes, rows_of_image = objects.boxes(), defaultdict(list)
    for row, image in enumerate(objects.places[::2]):
        rows_of_image[image].append(row)

    @lru_cache(maxsize=1)  # the points come image by image
    def index_of(image: int) -> BoxIndex:
        index, rows = BoxIndex(), rows_of_image[image]
        for row, corners in zip(rows, boxes[rows].tolist(), strict=True):
            index.add(row, corners)
        return index

    classes = set(map(str, objects.labels))
    usual_label = objects.labels[0] if len(classes) == 1 else UNNAMED
    poses: dict[int, dict[str, Point]] = defaultdict(dict)
    for loose in objects.loose_points:
        objects.go_to(loose.image, loose.number)
        owners = list(objects.groups.get((loose.image, loose.group), {}).values())
        if loose.group is None:
            around = _boxes_around(objects, loose, index_of(loose.image))
            # A point that has no class and lies in no box may belong to any of its image's.
            owners = around if loose.label else around or rows_of_image[loose.image] or owners
        if len(owners) > 1 and not loose.label:
            raise _ambiguous(objects, f"may belong to any of {len(owners)} boxes")
        if len(owners) != 1 or (loose.label and poses[owners[0]]):
            owners = [len(objects.labels)]
            objects.add(loose.label or usual_label, [np.nan] * 4, loose.fields)
            if not loose.label:
                objects.groups[loose.image, loose.group] = {None: owners[0]}
        for point in loose.points:
            if poses[owners[0]].setdefault(point.name, point) is not point:
                raise _ambiguous(objects, f"is a second {short_repr(point.name)} of one object")
    for row in range(len(boxes), len(objects.labels)):
        placed = [(point.x, point.y) for point in poses[row].values() if point.visibility]
        objects.corners[4 * row : 4 * row + 4] = polygon(placed or [(0, 0)]).corners
    return [list(poses[row].values()) for row in range(len(objects.labels))]


def _boxes_around(objects: DrawnObjects, loose: LoosePoints, index: BoxIndex) -> list[int]:
    """Return the rows that contain the points' centre, and are of their class if they have one."""
    if not (placed := [(point.x, point.y) for point in loose.points if point.visibility]):
        return []
    x, y = (sum(numbers) / len(placed) for numbers in zip(*placed, strict=True))
    rows = index.containing(x, y)
    return [row for row in rows if not loose.label or objects.labels[row] == loose.label]


def _ambiguous(objects: DrawnObjects, problem: str) -> InputError:
    advice = "Put each object's points in a group with its box."
    return InputError(f"{objects.location()}: the point {problem}. {advice}", "ambiguous-points")
