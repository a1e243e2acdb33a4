"""Ground truth and detections: frozen NumPy columns, with one row per box.

Every reader and every array ends in `Annotations.build`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._data import _indices
from deteval._data.attributes import Attributes
from deteval._data.flags import as_flags
from deteval._data.id_tables import (
    Categorical,
    Classes,
    Entries,
    Images,
    class_entries,
    encode_ids,
    used_ids,
)
from deteval._data.origin import ARRAYS, Conventions, Metadata, Origin
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.boxes import box_areas, convert_boxes
from deteval._data.user_arrays import array_columns
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    as_floats,
    is_missing,
    read_only,
)
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.ids import NULL_ID, Id
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize

_FLAGS = ("crowd", "difficult", "ignore")
_COLUMN_TYPES: dict[str, type] = {
    **dict.fromkeys(("image", "label"), np.int32),
    **dict.fromkeys(("boxes", "stated_area", "score"), np.float64),
    **dict.fromkeys(_FLAGS, np.bool_),
    "stated_track": np.int64,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Annotations:
    """What ground truth and detections share. Every field that is an array is a column."""

    noun: ClassVar[str]
    _defaults: ClassVar[dict[str, Any]]  # what fills each column that a source lacks

    images: Images
    classes: Classes
    image: IndexArray
    label: IndexArray
    boxes: FloatArray
    shapes: Shapes | None = None  # masks, keypoints and the like, where those are scored
    stated_area: FloatArray | None = None  # MISSING for a row whose source gives none
    stated_track: NDArray[np.int64] | None = None  # from a reader that has the numbers at hand
    sized_by_shape: bool = False  # an area that is not stated is the shape's, not the box's
    normalised: bool = False
    attributes: Attributes = field(default_factory=Attributes)
    # Fields of a COCO record that were not read, such as masks where boxes are scored.
    unread: Attributes = field(default_factory=Attributes)
    # The other keys of a COCO data set, such as `info` and `licenses`.
    sections: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin
    conventions: Conventions = ARRAYS
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        # Kernels index with these columns unchecked.
        for name, column in self._columns().items():
            shape = (len(self), 4) if name == "boxes" else (len(self),)
            if column.shape != shape:
                raise InputError(f"{name} must have shape {shape}: got {column.shape}.")
            contiguous = np.ascontiguousarray(column, _COLUMN_TYPES.get(name))
            object.__setattr__(self, name, read_only(contiguous))
        if self.shapes is not None and len(self.shapes) != len(self):
            raise InputError(f"There are {len(self.shapes)} shapes for {len(self)} rows.")
        for name, table in (("image", self.images), ("label", self.classes)):
            if len(self) and getattr(self, name).view(np.uint32).max() >= len(table):
                raise InputError(f"{name} must hold indices from 0 to {len(table) - 1}.")

    @classmethod
    def build(
        cls,
        origin: Origin,
        images: Categorical,
        classes: Categorical,
        boxes: FloatArray,
        box_format: BoxFormat = "xywh",
        metadata: Metadata = Metadata(),  # noqa: B008
        **optional: Any,
    ) -> Self:
        """Build rows from a source's columns, which are taken over without a copy.

        `optional` holds any other fields, where None is as good as absent. Those that only the
        other kind of rows has, such as a score in ground truth, are left out.
        """
        image_table, image = Images.from_column(images)
        class_table, label = Classes.from_column(classes)
        of_one_kind = {"score", "ids", "region", "benchmark_class", *_FLAGS}
        foreign = of_one_kind - cls.__dataclass_fields__.keys()
        columns = {k: v for k, v in optional.items() if v is not None and k not in foreign}
        for name in cls._defaults.keys() - columns.keys():
            columns[name] = np.full(len(boxes), cls._defaults[name])
        if box_format != "xywh":
            boxes = convert_boxes(boxes, box_format, "xywh")
            metadata = metadata._replace(box_format=box_format)
        return cls(
            images=image_table, classes=class_table, image=image, label=label, boxes=boxes,
            origin=origin, metadata=metadata, **columns,
        )  # fmt: skip

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join rows that were taken from one source and are on the same tables, in order.

        Each row keeps its shape, its track and its place in the source, but no other attribute.
        """
        leading, parts = parts[0], [part for part in parts if len(part)] or parts[:1]
        first = parts[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in first._columns()
        }
        places: dict[str, Any] = {
            name: np.concatenate([getattr(part.origin, name) for part in parts])
            for name in ("numbers", "file")
            if getattr(first.origin, name) is not None
        }
        if first.shapes is not None:
            joined["shapes"] = first.shapes.concatenate([cast(Any, part.shapes) for part in parts])
        if isinstance(leading, Detections):  # even without rows, it knows how all were joined
            joined["before_join"] = leading.before_join
        origin = replace(first.origin, **places)
        tracks = Attributes()
        if first.stated_track is None and first.attributes.has_source:
            from deteval._data.tracks import joined_tracks

            tracks = joined_tracks([part.attributes for part in parts])
        return replace(first, origin=origin, attributes=tracks, unread=Attributes(), **joined)

    def __len__(self) -> int:
        return len(self.image)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {pluralize(len(self), self.noun)}, "
            f"{pluralize(len(self.images), 'image')}, "
            f"{pluralize(len(self.classes), 'class', 'classes')}>"
        )

    @cached_property
    def track(self) -> NDArray[np.int64] | None:
        """Each row's track, or -1 where it has none. It is None if the source has no tracks."""
        from deteval._data.tracks import tracks_in

        return tracks_in(self.attributes) if self.stated_track is None else self.stated_track

    @cached_property
    def _per_image(self) -> NDArray[np.int64]:
        """The number of rows in each image."""
        counts = np.zeros(len(self.images), np.int64)
        _indices.count(self.image, counts)
        return read_only(counts)

    def areas(self) -> FloatArray:
        """Compute the area that decides each row's size range.

        Returns
        -------
        ndarray of shape (n_rows,)
            The area that the source states. Without one, it is the area of the box or, where
            masks or polygons are scored, usually that of the shape: see docs/protocols.md.
        """
        stated = self.stated_area
        if stated is not None and not is_missing(stated).any():
            return stated
        by_shape = self.shapes is not None and self.sized_by_shape
        derived = cast(Shapes, self.shapes).areas() if by_shape else box_areas(self.boxes)
        return derived if stated is None else np.where(is_missing(stated), derived, stated)

    def take(self, rows: ArrayLike) -> Self:
        """Select some rows, and keep the tables of images and classes whole.

        Parameters
        ----------
        rows : array-like of int or bool
            The indices of the rows in the order wanted, or one flag per row.

        Returns
        -------
        GroundTruth or Detections
            A new object of the same type.
        """
        try:
            chosen = np.arange(len(self))[np.ravel(rows) if np.size(rows) else []]
        except IndexError as error:
            raise InputError(f"Cannot take {short_repr(rows)} of {self!r}: {error}.") from error
        taken: dict[str, Any] = {name: column[chosen] for name, column in self._columns().items()}
        for name in ("origin", "attributes", "unread", "shapes"):
            if (part := getattr(self, name)) is not None:
                taken[name] = part.take(chosen)
        return replace(self, **taken)

    def reindex(
        self,
        images: Images,
        classes: Classes,
        image_ids: Sequence[Id] | None = None,
        class_ids: Sequence[Id] | None = None,
    ) -> Self:
        """Move the rows onto other tables. Rows whose image or class these lack are dropped.

        `image_ids` and `class_ids` give the new id of each entry of the present tables.
        """
        image = images.recode(self.image, self.images.ids if image_ids is None else image_ids)
        label = classes.recode(self.label, self.classes.ids if class_ids is None else class_ids)
        rows = self
        if len(self) and min(image.min(), label.min()) < 0:
            kept = (image >= 0) & (label >= 0)
            rows, image, label = self.take(kept), image[kept], label[kept]
        return replace(rows, images=images, classes=classes, image=image, label=label)

    def with_class_list(self, entries: Entries) -> Self:
        """Move the rows onto a list of all classes. A label that is a name gets its class's id.

        A label that is not in the list stays as it is, as a class that is not declared.
        """
        listed = Classes.of((), entries)
        ids, names = listed.find(self.classes.ids), self.classes.names
        are_names = self.classes.states_names or self.conventions.class_key == "name"
        if are_names and not self.classes.has_names and set(names) <= set(listed.names):
            ids = [listed.ids_named(name)[0] for name in names]  # classes called 7 or 10
        classes = listed.with_ids([*entries, *used_ids(self.label, ids)])
        return self.reindex(self.images, classes, class_ids=ids)

    def with_metadata(self, **changes: Any) -> Self:
        return replace(self, metadata=self.metadata._replace(**changes))

    def with_log(self, log: Log) -> Self:
        """Add notes and warnings on how the rows were read."""
        findings, notes = self.metadata.findings, self.metadata.notes
        return self.with_metadata(findings=(*findings, *log.findings), notes=(*notes, *log.notes))

    def location(self, row: int) -> str:
        """Describe the row's file, position and image, for a message."""
        if self.images.ids[self.image[row]] == NULL_ID:
            return self.origin.location(row)
        return f"{self.origin.location(row)} ({self._identity(row)})"

    def _identity(self, row: int) -> str:
        return f"image {short_repr(self.images.ids[self.image[row]])}"

    def _columns(self) -> dict[str, NDArray[Any]]:
        values = ((name, getattr(self, name)) for name in self.__dataclass_fields__)
        return {name: value for name, value in values if isinstance(value, np.ndarray)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroundTruth(Annotations):
    """The objects to be found, as read-only columns with one row per object.

    Get one from `deteval.read` or `from_arrays`.

    Attributes
    ----------
    images, classes : table
        The user's ``ids`` in ranking order. Classes also have ``names``, and images have
        ``file_names`` and ``sizes``, and in a video their ``sequence`` and ``frame``.
    image, label : ndarray of int32
        Each row's index into `images` and into `classes`.
    boxes : ndarray of shape (n_rows, 4)
        The left, top, width and height, whatever the source's box format was.
    normalised : bool
        Whether coordinates are fractions of the image's width and height, rather than pixels.
    crowd : ndarray of bool
        COCO's ``iscrowd``, or Open Images' ``IsGroupOf``.
    difficult, ignore : ndarray of bool
        The flags of those names. The protocol decides whether they are honoured.
    ids : ndarray or None
        The annotation ids, if the source has any.
    track : ndarray of int64, or None
        Each object's track in a video, or -1 where it has none.
    attributes : mapping of str to ndarray
        The source's other fields, such as ``occluded``. They are read on first use.
    unread, sections : mapping
        What is kept only for `deteval.write`: shapes that were not asked for, and COCO's
        ``info``, ``licenses`` and the like.
    """

    noun: ClassVar[str] = "object"
    _defaults: ClassVar = dict.fromkeys(_FLAGS, False) | {"stated_area": MISSING}

    stated_area: FloatArray
    crowd: BoolArray
    difficult: BoolArray
    ignore: BoolArray
    ids: NDArray[Any] | None = None  # int64, or objects if any is text or absent
    region: BoolArray | None = None  # the crowds that stand for ignore regions: see regions.py
    benchmark_class: NDArray[np.int64] | None = None  # MOTChallenge's number: see distractors.py

    @cached_property
    def area(self) -> FloatArray:
        """The area that decides each object's size range, as `areas` computes it."""
        return read_only(self.areas())

    @classmethod
    def from_arrays(
        cls,
        image_ids: ArrayLike,
        labels: ArrayLike,
        boxes: ArrayLike | None = None,
        *,
        box_format: BoxFormat = "xyxy",
        masks: Any = None,
        keypoints: ArrayLike | None = None,
        polygons: Any = None,
        boxes3d: ArrayLike | None = None,
        area: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        images: ArrayLike | None = None,
        names: Mapping[Id, str] | Sequence[str] | None = None,
    ) -> GroundTruth:
        """Build ground truth from arrays, lists or tensors, which are copied.

        Parameters
        ----------
        image_ids, labels : array-like of shape (n_rows,)
            Each object's image and class, as whole numbers or text.
        boxes : array-like of shape (n_rows, 4), optional
            They may be left out if one of the other kinds of shape is given.
        box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
            Two corners, the top left corner and the size, or the centre and the size.
        masks : sequence, optional
            For each object, a binary array of shape (height, width) or an RLE dict.
            Probabilities are thresholded at 0.5.
        keypoints : array-like of shape (n_rows, n_keypoints, 2 or 3), optional
            The x, y and visibility of each keypoint. A visibility of 0 means not labelled.
        polygons : sequence, optional
            For each object its corners, or its centre, width, height and angle in radians.
        boxes3d : array-like of shape (n_rows, 7), optional
            The centre's x, y and z, with z upwards; the length, width and height; and the yaw in
            radians, which turns the length from the x axis towards the y axis.
        area : array-like of shape (n_rows,), optional
            Decides the size range. By default, it is the area of the mask, polygon or box.
        crowd, difficult : array-like of shape (n_rows,), optional
            Flags, in which any number but 0 means yes.
        images : array-like, optional
            Every image id, including those without objects. A detection on any other image is
            then an error.
        names : mapping or sequence, optional
            Every class: a mapping from id to name, or the names of the ids 0, 1, 2 and so on.

        Returns
        -------
        GroundTruth
            The objects, in the order given.

        Examples
        --------
        >>> GroundTruth.from_arrays([1, 1], ["cat", "dog"], [[0, 0, 9, 9], [5, 5, 20, 20]])
        <GroundTruth: 2 objects, 1 image, 2 classes>
        """
        columns = array_columns(image_ids, labels, boxes, masks, keypoints, polygons, boxes3d)
        if images is not None:
            listed: Entries = {image_id: {} for image_id in encode_ids(images, "images")[0]}
            columns["images"] = columns["images"]._replace(entries=listed, complete=True)
        truth = cls.build(
            Origin("ground truth"),
            box_format=box_format,
            stated_area=None if area is None else as_floats(area, "area").copy(),
            crowd=None if crowd is None else as_flags(crowd, "crowd"),
            difficult=None if difficult is None else as_flags(difficult, "difficult"),
            **columns,
        )
        if names is None:
            return truth
        entries = class_entries(names)
        by_name = {entry["name"]: entry for entry in entries.values()}
        used = set(truth.classes.ids)  # labels that are names stay the ids of their classes
        are_names = used.isdisjoint(entries) and not used.isdisjoint(by_name)
        return truth.with_class_list(by_name if are_names else entries)

    def _identity(self, row: int) -> str:
        annotation_id = None if self.ids is None else self.ids[row : row + 1].tolist()[0]
        prefix = "" if annotation_id is None else f"annotation {short_repr(annotation_id)}, "
        return prefix + super()._identity(row)


class BeforeJoin(NamedTuple):
    """How a detector's output was read, and what it added to the ground truth's classes."""

    names: Mapping[Id, str] = {}  # the detector's name for each of its ids, before any renaming
    is_numbered: bool = False  # options said what its ids stand for
    box_format: BoxFormat | None = None  # only if an option stated it
    unlabelled: tuple[Id, ...] = ()  # its classes that the ground truth neither has nor lists
    n_empty_images: int = 0  # images that it lists without a detection, and so has seen


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Annotations):
    """What a detector found, as read-only columns with one row per detection.

    Get one from `deteval.read` or `from_arrays`.

    Attributes
    ----------
    images, classes : table
        As in `GroundTruth`.
    image, label : ndarray of int32
        Each row's index into `images` and into `classes`.
    boxes : ndarray of shape (n_rows, 4)
        The left, top, width and height, whatever the source's box format was.
    normalised : bool
        Whether coordinates are fractions of the image's width and height, rather than pixels.
    score : ndarray of float64
        The detector's confidence. Higher scores rank first.
    track : ndarray of int64, or None
        As in `GroundTruth`.
    attributes : mapping of str to ndarray
        The source's other fields, such as ``track_id``. They are read on first use.
    unread, sections : mapping
        As in `GroundTruth`.
    """

    noun: ClassVar[str] = "detection"
    _defaults: ClassVar = {"score": MISSING}

    score: FloatArray
    never_false: BoolArray | None = None  # a benchmark never counts it as a false positive
    before_join: BeforeJoin = BeforeJoin()  # noqa: RUF009

    @classmethod
    def from_arrays(
        cls,
        image_ids: ArrayLike,
        labels: ArrayLike,
        boxes: ArrayLike | None,
        scores: ArrayLike,
        *,
        box_format: BoxFormat = "xyxy",
        masks: Any = None,
        keypoints: ArrayLike | None = None,
        polygons: Any = None,
        boxes3d: ArrayLike | None = None,
    ) -> Detections:
        """Build detections from arrays, lists or tensors, which are copied.

        Parameters
        ----------
        image_ids, labels : array-like of shape (n_rows,)
            Each detection's image and class, as whole numbers or text.
        boxes : array-like of shape (n_rows, 4) or None
            None is allowed if one of the other kinds of shape is given.
        scores : array-like of shape (n_rows,)
            Any finite numbers. Only their order matters.
        box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
            Two corners, the top left corner and the size, or the centre and the size.
        masks, keypoints, polygons, boxes3d : array-like, optional
            As for `GroundTruth.from_arrays`.

        Returns
        -------
        Detections
            The detections, in the order given.

        Examples
        --------
        >>> Detections.from_arrays([1], ["cat"], [[0, 0, 9, 10]], [0.9])
        <Detections: 1 detection, 1 image, 1 class>
        """
        columns = array_columns(image_ids, labels, boxes, masks, keypoints, polygons, boxes3d)
        score = as_floats(scores, "scores").copy()
        return cls.build(Origin("detections"), box_format=box_format, score=score, **columns)


Rows = TypeVar("Rows", bound=Annotations)


def files_of(*inputs: Annotations) -> tuple[str, ...]:
    """Return the files and folders of these inputs, with their side files."""
    return tuple(
        path
        for rows in inputs
        for path in (rows.origin.name, *rows.origin.files, *rows.metadata.paths)
        if path
    )
