"""Ground truth and detections: frozen NumPy columns, one row a box."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._utils.arrays import (
    MISSING,
    BoolArray,
    FloatArray,
    IndexArray,
    as_booleans,
    as_floats,
    check_column,
    is_missing,
)
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images, Table, encode_ids
from deteval.errors import InputError, pluralize, short_repr
from deteval.shapes.base import Shapes
from deteval.shapes.boxes import box_areas, convert_boxes


@dataclass(frozen=True, eq=False)
class Origin:
    """Where rows came from, so that a message can point at one."""

    name: str  # a path, or a word for data in memory
    format: str = "arrays"
    unit: str = "row"  # what `numbers` counts: row, record, line, object
    numbers: NDArray[Any] | None = None  # each row's number; None: they count from 1
    files: tuple[str, ...] = ()  # in a folder, its files, and each row's index among them
    file: NDArray[Any] | None = None
    box_format: str = "xywh"  # the layout that the source's boxes were read in

    def place(self, row: int) -> str:
        name = self.name if self.file is None else self.files[self.file[row]]
        return f"{name}, {self.unit} {row + 1 if self.numbers is None else self.numbers[row]}"

    def take(self, rows: NDArray[Any]) -> Origin:
        numbers = rows + 1 if self.numbers is None else self.numbers[rows]
        return replace(self, numbers=numbers, file=None if self.file is None else self.file[rows])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Annotations:
    """What ground truth and detections share. Every array field is a column."""

    noun: ClassVar[str]

    images: Images
    classes: Classes
    origin: Origin
    image: IndexArray  # into `images`
    label: IndexArray  # into `classes`
    boxes: FloatArray  # (rows, 4): x, y, width, height
    shapes: Shapes | None = None  # masks, keypoints or polygons, where those are scored
    normalised: bool = False  # coordinates are fractions of an image of unknown size

    def __post_init__(self) -> None:
        # Kernels index with these columns unchecked.
        for name, column in self._columns().items():
            shape = (len(self), 4) if name == "boxes" else (len(self),)
            if column.shape != shape:
                raise InputError(f"{name} must have shape {shape}: got {column.shape}.")
            frozen = np.ascontiguousarray(column, _COLUMN_TYPES.get(name)).view()
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)
        if self.shapes is not None and len(self.shapes) != len(self):
            raise InputError(f"There are {len(self.shapes)} shapes for {len(self)} rows.")
        for name, table in (("image", self.images), ("label", self.classes)):
            if len(self) and getattr(self, name).view(np.uint32).max() >= len(table):
                raise InputError(f"{name} must hold indices from 0 to {len(table) - 1}.")

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {pluralize(len(self), self.noun)}, "
            f"{pluralize(len(self.images), 'image')}, "
            f"{pluralize(len(self.classes), 'class', 'classes')}>"
        )

    def take(self, rows: ArrayLike) -> Self:
        """The given rows (indices, or one flag a row), with the same tables."""
        try:
            chosen = np.arange(len(self))[np.ravel(rows) if np.size(rows) else []]
        except IndexError as error:
            raise InputError(f"Cannot take {short_repr(rows)} of {self!r}: {error}.") from error
        columns: dict[str, Any] = {name: each[chosen] for name, each in self._columns().items()}
        shapes = None if self.shapes is None else self.shapes.take(chosen)
        return replace(self, origin=self.origin.take(chosen), shapes=shapes, **columns)

    def reindex(
        self,
        images: Images,
        classes: Classes,
        image_ids: Sequence[Id] | None = None,
        class_ids: Sequence[Id] | None = None,
    ) -> Self:
        """The same rows, indexing other tables; rows whose image or class they lack are dropped.

        `image_ids` and `class_ids` give the id there of each entry of the present tables.
        """
        image = _reindex(self.image, images, self.images.ids if image_ids is None else image_ids)
        label = _reindex(self.label, classes, self.classes.ids if class_ids is None else class_ids)
        rows = self
        if len(self) and min(image.min(), label.min()) < 0:
            kept = (image >= 0) & (label >= 0)
            rows, image, label = self.take(kept), image[kept], label[kept]
        return replace(rows, images=images, classes=classes, image=image, label=label)

    def place(self, row: int) -> str:
        """The row's file, position and image, for a message."""
        return f"{self.origin.place(row)} ({self._identity(row)})"

    def _identity(self, row: int) -> str:
        return f"image {short_repr(self.images.ids[self.image[row]])}"

    def _columns(self) -> dict[str, NDArray[Any]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroundTruth(Annotations):
    """The objects to be found. Build it with :meth:`from_arrays`."""

    noun: ClassVar[str] = "object"

    area: FloatArray  # decides the size range; for COCO files, the `area` field
    crowd: BoolArray  # COCO's `iscrowd`, Open Images' group-of
    difficult: BoolArray
    ignore: BoolArray
    ids: NDArray[Any] | None = None  # annotation ids: int64, or objects if any is text or absent

    @classmethod
    def from_arrays(
        cls,
        image_ids: ArrayLike,
        labels: ArrayLike,
        boxes: ArrayLike | None = None,
        *,
        box_format: str = "xyxy",
        masks: Any = None,
        keypoints: ArrayLike | None = None,
        polygons: Any = None,
        area: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        images: ArrayLike | None = None,
        names: Mapping[Id, str] | Sequence[str] | None = None,
    ) -> GroundTruth:
        """Ground truth from one array a column. The arrays are copied.

        Beside or in place of `boxes` give one of `masks` (binary arrays or RLE dicts), `keypoints`
        (rows, keypoints, 2 or 3) and `polygons` (corners, or cx, cy, width, height, radians).
        `area` defaults to that of the shape or the box.
        `images` lists every image id, those without
        objects too; detections on any other image are then an error. `names` gives every class:
        a mapping from id to name, or a list for the ids 0, 1, 2 and so on.

        >>> GroundTruth.from_arrays([1, 1], ["cat", "dog"], [[0, 0, 9, 9], [5, 5, 20, 20]])
        <GroundTruth: 2 objects, 1 image, 2 classes>
        """
        shapes = shapes_from_arrays(masks, keypoints, polygons)
        shared = _shared_columns("ground truth", image_ids, labels, boxes, box_format, shapes)
        count = len(shared["boxes"])
        if area is None:
            area = box_areas(shared["boxes"]) if shapes is None else np.full(count, MISSING)
        truth = cls(
            **shared,
            area=as_floats(area, "area").copy(),
            crowd=_flags_or_false(crowd, "crowd", count),
            difficult=_flags_or_false(difficult, "difficult", count),
            ignore=np.zeros(count, bool),
        )
        listed: dict[Id, dict[str, Any]] | None = None
        if images is not None:
            listed = {each: {} for each in encode_ids(images, "images")[0]}
        named = named_classes(names)
        if named is not None and named.keys().isdisjoint(truth.classes.ids):
            by_name = {entry["name"]: entry for entry in named.values()}
            named = named if by_name.keys().isdisjoint(truth.classes.ids) else by_name
        return truth.reindex(
            Images.of(truth.images.ids, listed), Classes.of(truth.classes.ids, named)
        )

    def _identity(self, row: int) -> str:
        own_id = None if self.ids is None else self.ids[row : row + 1].tolist()[0]
        prefix = "" if own_id is None else f"annotation {short_repr(own_id)}, "
        return prefix + super()._identity(row)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Annotations):
    """What a detector found. Build it with :meth:`from_arrays`."""

    noun: ClassVar[str] = "detection"

    score: FloatArray
    area: FloatArray | None = None  # decides the size range; None: width times height

    @classmethod
    def from_arrays(
        cls,
        image_ids: ArrayLike,
        labels: ArrayLike,
        boxes: ArrayLike | None,
        scores: ArrayLike,
        *,
        box_format: str = "xyxy",
        masks: Any = None,
        keypoints: ArrayLike | None = None,
        polygons: Any = None,
    ) -> Detections:
        """Detections from one array a column, as for :meth:`GroundTruth.from_arrays`.

        >>> Detections.from_arrays([1], ["cat"], [[0, 0, 9, 10]], [0.9])
        <Detections: 1 detection, 1 image, 1 class>
        """
        shapes = shapes_from_arrays(masks, keypoints, polygons)
        shared = _shared_columns("detections", image_ids, labels, boxes, box_format, shapes)
        return cls(**shared, score=as_floats(scores, "scores").copy())

    def areas(self) -> FloatArray:
        if self.area is None and self.shapes is not None and is_missing(self.boxes[:, 0]).any():
            return self.shapes.areas()
        return box_areas(self.boxes) if self.area is None else self.area


def shapes_from_arrays(masks: Any, keypoints: Any, polygons: Any) -> Shapes | None:
    """Whichever one is given, as shapes."""
    given = [each is not None for each in (masks, keypoints, polygons)]
    if not any(given):
        return None
    if sum(given) > 1:
        raise InputError("Give only one of masks, keypoints and polygons: the one to be scored.")
    if not hasattr(own := (masks, keypoints, polygons)[given.index(True)], "__iter__"):
        raise InputError(
            f"masks, keypoints and polygons need one entry a row: got {short_repr(own)}."
        )
    from deteval.shapes.keypoints import Keypoints
    from deteval.shapes.masks import Masks
    from deteval.shapes.polygons import Polygons

    if masks is not None:
        return Masks.from_user(masks)
    return Polygons.from_user(polygons) if keypoints is None else Keypoints.from_user(keypoints)


def named_classes(
    names: Mapping[Id, str] | Sequence[str] | None,
) -> dict[Id, dict[str, Any]] | None:
    """Entries for a class table, from a mapping of id to name or a list of names."""
    if names is None:
        return None
    by_id = names if isinstance(names, Mapping) else dict(enumerate(names))
    ids, codes = encode_ids(list(by_id), "names")
    return {ids[code]: {"name": name} for code, name in zip(codes, by_id.values(), strict=True)}


_COLUMN_TYPES: dict[str, type] = {
    **dict.fromkeys(("image", "label"), np.int32),
    **dict.fromkeys(("boxes", "area", "score"), np.float64),
    **dict.fromkeys(("crowd", "difficult", "ignore"), np.bool_),
}


def _reindex(column: IndexArray, table: Table, ids: Sequence[Id]) -> IndexArray:
    return column if tuple(ids) == table.ids else table.positions(ids)[column]


def _flags_or_false(values: ArrayLike | None, name: str, count: int) -> BoolArray:
    return np.zeros(count, bool) if values is None else as_booleans(values, name).copy()


def _shared_columns(
    name: str,
    image_ids: ArrayLike,
    labels: ArrayLike,
    boxes: ArrayLike | None,
    box_format: str,
    shapes: Shapes | None,
) -> dict[str, Any]:
    if boxes is not None:
        xywh = convert_boxes(boxes, box_format, "xywh")
    elif shapes is not None:
        xywh = np.full((len(shapes), 4), MISSING)
    else:
        raise InputError(f"The {name} need boxes, masks, keypoints or polygons.")
    images, image = encode_ids(image_ids, "image_ids")
    classes, label = encode_ids(labels, "labels")
    check_column(image, "image_ids", len(xywh))
    check_column(label, "labels", len(xywh))
    return {
        "images": Images.of(images),
        "classes": Classes.of(classes),
        "origin": Origin(name, box_format=box_format),
        "image": image,
        "label": label,
        "boxes": xywh,
        "shapes": shapes,
    }
