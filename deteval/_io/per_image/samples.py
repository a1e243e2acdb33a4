"""From one dict per image to columns. Each key is converted once for many images."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, compress, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, as_id, encode_ids
from deteval._data.flags import as_flags
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._data.geometry.base import Geometry
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.per_image.columns import CLASS_LISTS, ImageColumns
from deteval._io.per_image.frameworks import (
    Converted,
    as_sample,
    is_data_set,
    is_sample,
    samples_of,
)
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, as_array, as_floats
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize

Column = TypeVar("Column")
Sample = Mapping[str, Any]

_FLAGS = {"crowd": "iscrowd", "difficult": "difficult", "ignore": "ignore"}
_ROW_KEYS = frozenset(("labels", "boxes", "scores", "masks", "keypoints", "polygons", "boxes3d"))
_READ_KEYS = frozenset((*_ROW_KEYS, *_FLAGS.values(), "area", "image_id"))
_IMAGE_KEYS = CLASS_LISTS | {"image_id", "file_name", "width", "height"}
_NO_FIELDS: Mapping[str, Any] = {}
_LIKE_SCORES = frozenset(("score", "conf", "confs", "confidence", "confidences", "probs"))
_DTYPE = attrgetter("dtype")
_IMAGES_AT_ONCE = 256
_MAX_LIST = 16  # values of an image's field, such as its tags


class SampleOptions(NamedTuple):
    """The options for reading the predictions or the targets."""

    name: str  # "predictions" or "targets"
    are_predictions: bool
    geometry: Geometry
    box_format: BoxFormat = "xyxy"
    ignore_label: Id | None = None  # rows of this label only fill a batch
    needs_boxes: bool = True  # False if the shapes are scored and the boxes would go unused
    checks_ids: bool = True  # False to pass over an `image_id` that is not one id
    takes_nan_masks: bool = False  # True to give such a prediction a score of NaN, and not raise


def read_samples(data: Any, options: SampleOptions) -> ImageColumns:
    """Copy all that scoring needs from a list, a stream, a mapping by image or a data set."""
    key, name = options.geometry.key, options.name
    if is_data_set(data):
        data = samples_of(data, key)
    if isinstance(data, Mapping) and not is_sample(data):
        items: Iterator[tuple[Any, Any]] = iter(data.items())
    elif isinstance(data, Iterable) and not isinstance(data, str) and not _is_one_image(data):
        items = enumerate(data)
    else:
        raise InputError(
            f"{name} must be a list with one dict per image: got a {type(data).__name__}. "
            "Put a single image in a list."
        )
    # Shapes are compressed image by image, so that a stream of masks is never held whole.
    size = 1 if options.geometry.shape_type else _IMAGES_AT_ONCE
    converted = ((place, _converted(sample, key, name, place)) for place, sample in items)
    parts: list[ImageColumns] = []
    while (chunk := list(islice(converted, size))) or not parts:
        parts.append(_Samples(chunk, name, isinstance(data, Mapping)).columns(options))
        if len(chunk) < size:
            break
    return ImageColumns.concatenate(parts).without_padding()


def _is_one_image(data: Any) -> bool:
    """Tell whether the data is a single image. A list is always taken for several."""
    return type(data) is not list and is_sample(data)


def _converted(sample: Any, key: str, name: str, place: Any) -> Any:
    try:
        return as_sample(sample, key)
    except InputError as error:
        raise InputError(f"{name}[{place!r}]: " + error.message, error.code) from error
    except (LookupError, TypeError) as error:
        problem = f"is not as its framework gives it ({error!r}): got {short_repr(sample)}."
        raise InputError(f"{name}[{place!r}] {problem}", "missing-field") from error


class _Samples:
    """The predictions or targets of some images, each under its index or its id."""

    def __init__(self, items: list[tuple[Any, Any]], name: str, by_image: bool) -> None:
        self.name, self.by_image = name, by_image
        self.places, self.samples = [place for place, _ in items], [sample for _, sample in items]
        self.labels = list(map(self._labels, range(len(items)), self.samples))
        self.counts = [
            item.size if type(item) is np.ndarray else math.prod(item.shape) for item in self.labels
        ]
        self.total = sum(self.counts)
        self.keys, self.types = set(chain.from_iterable(self.samples)), set(map(type, self.samples))

    def place(self, at: int) -> str:
        return f"{self.name}[{self.places[at]!r}]"

    def columns(self, options: SampleOptions) -> ImageColumns:
        geometry = options.geometry
        only_boxes = geometry.shape_type is None
        if only_boxes or options.needs_boxes:
            columns = {"boxes": self.boxes(options.box_format, required=only_boxes)}
        else:
            columns = {"boxes": np.full((self.total, 4), MISSING)}
        pairs = zip(self.samples, self.counts, strict=True)
        had_scores = "scores" in self.keys and any(
            count and sample.get("scores") is not None for sample, count in pairs
        )
        if options.are_predictions:
            # Scores under another key must not be taken for none.
            required = had_scores or not _LIKE_SCORES.isdisjoint(self.keys)
            columns["score"] = self.column("scores", as_floats, required=required, fill=MISSING)
        else:
            columns["area"] = self.column("area", as_floats, fill=MISSING)
            columns |= {
                name: self.column(key, as_flags, fill=False) for name, key in _FLAGS.items()
            }
        class_ids, label = self._encoded_labels()
        try:
            shapes = (
                self._shapes(geometry.shape_type, geometry.key) if geometry.shape_type else None
            )
        except InputError:
            if not options.takes_nan_masks or geometry.key != "masks" or not geometry.shape_type:
                raise
            columns["score"][self._blank_nan_masks()] = np.nan
            shapes = self._shapes(geometry.shape_type, geometry.key)
        names: dict[Id, str] = {}
        for sample in self.samples if Converted in self.types else ():
            names |= sample.names if type(sample) is Converted else ()
        indices = range(len(self.samples))
        image_ids: list[Id | None] = [None] * len(indices)
        if self.by_image or "image_id" in self.keys:
            image_ids = [self.image_id(at, options.checks_ids) for at in indices]
        fields = [_NO_FIELDS] * len(indices)
        if not self.keys <= _READ_KEYS:
            fields = list(map(self.fields, indices))
        read = ImageColumns(
            np.array(self.counts, np.int64), class_ids, label, columns, shapes,
            image_ids, fields, names, had_scores=had_scores,
        )  # fmt: skip
        return (
            read
            if options.ignore_label not in class_ids
            else read.without_label(options.ignore_label)
        )

    def boxes(self, box_format: BoxFormat, required: bool) -> FloatArray:
        written = self.column("boxes", as_floats, (4,), required=required, fill=MISSING)
        if box_format == "xywh" and Converted not in self.types:
            return written
        boxes = convert_boxes(written, box_format, "xywh")
        if box_format != "xyxy" and Converted in self.types:
            are_corners = np.repeat([type(one) is Converted for one in self.samples], self.counts)
            boxes[are_corners] = convert_boxes(written[are_corners], "xyxy", "xywh")
        return boxes

    def column(
        self,
        key: str,
        convert: Callable[[Any, str], NDArray[Any]],
        row: tuple[int, ...] = (),
        *,
        required: bool = False,
        fill: float = 0.0,
    ) -> NDArray[Any]:
        if key not in self.keys and not required:
            return np.full((self.total, *row), fill)
        values = [sample.get(key) for sample in self.samples]
        if (joined := self._joined(values, row)) is not None:
            return convert(joined, key)
        absent = [at for at, item in enumerate(values) if item is None]
        if len(absent) == len(values) and not required:
            return np.full((self.total, *row), fill)
        for at in absent:
            if required and self.counts[at]:
                raise self._missing_key(at, key)
            values[at] = np.full((self.counts[at], *row), fill)
        return self._convert(key, self._shaped(key, values, row), convert).reshape(-1, *row)

    def _encoded_labels(self) -> tuple[tuple[Id, ...], IndexArray]:
        if (joined := self._joined(self.labels, ())) is not None and joined.dtype.kind == "i":
            return encode_ids(joined, "labels")
        return self._convert("labels", self._shaped("labels", self.labels, ()), _encode_labels)

    def _joined(self, values: list[Any], row: tuple[int, ...]) -> NDArray[Any] | None:
        """Join arrays of one numeric type and of the right shapes. Return None for all else."""
        if set(map(type, values)) != {np.ndarray}:
            return None
        with suppress(TypeError, ValueError):
            if list(map(len, values)) == self.counts:
                joined = np.concatenate(values, casting="no")
                return joined if joined.shape[1:] == row and joined.dtype.kind in "biuf" else None
        return None

    def fields(self, at: int) -> Mapping[str, Any]:
        """Return an image's other keys as builtins: single values, and lists of them."""
        sample = self.samples[at]
        if _READ_KEYS.issuperset(sample):
            return _NO_FIELDS
        fields = {}
        for key, value in sample.items():
            if key in CLASS_LISTS and value is not None:
                fields[key] = list(id_set(value, f"{self.place(at)}[{key!r}]"))
            elif key not in _READ_KEYS and (plain := _plain(value, self.counts[at])) is not None:
                fields[str(key)] = plain
        return fields

    def image_id(self, at: int, is_checked: bool) -> Id | None:
        value = self.places[at] if self.by_image else self.samples[at].get("image_id")
        if value is None:
            return None
        single = value[0] if isinstance(value, (list, tuple)) and len(value) == 1 else value
        image_id = as_id(os.fspath(single) if hasattr(single, "__fspath__") else single)
        if image_id is None and is_checked:
            what = f"A key of {self.name}" if self.by_image else f"{self.place(at)}['image_id']"
            raise InputError(f"{what} is {short_repr(value)}: use one whole number or text.")
        return image_id

    def _labels(self, at: int, sample: Sample) -> Any:
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise InputError(
                f"{self.place(at)} must be a dict, with labels and boxes: got {short_repr(sample)}."
            )
        labels = sample.get("labels")
        if hasattr(labels, "shape"):
            return labels
        if labels is None:
            # torchvision's data sets give an image without objects only its id.
            if not _IMAGE_KEYS.issuperset(sample):
                raise self._missing_key(at, "labels")
            return np.empty(0)
        if isinstance(labels, list | tuple):  # NumPy would turn numbers beside text into text
            return np.fromiter(labels, object, len(labels))
        return np.asarray(labels)

    def _missing_key(self, at: int, key: str) -> InputError:
        keys = [name for name, value in self.samples[at].items() if value is not None]
        advice = " Give every image 'scores', or none." if key == "scores" else ""
        if key == "scores" and (others := sorted(_LIKE_SCORES.intersection(keys))):
            advice = f" Rename {others[0]!r} to 'scores'."
        iou_types = {get_geometry(iou_type).key: iou_type for iou_type in reversed(GEOMETRIES)}
        for other in iou_types:
            if other in keys and other != key and key in iou_types:
                advice = suggest(f" To score its {other}, pass {{}}.", iou_type=iou_types[other])
        message = f"{self.place(at)} has no {key!r}; its keys are {short_repr(keys)}."
        return InputError(message + advice, "missing-field")

    def _shaped(self, key: str, values: list[Any], row: tuple[int, ...]) -> dict[int, Any]:
        """Return the values of the samples that have rows, each of shape (rows, *row)."""
        shapes = list(zip(self.counts, *map(repeat, row), strict=False))
        if list(map(getattr, values, repeat("shape"), repeat(None))) == shapes:
            return dict(compress(enumerate(values), self.counts))
        parts = {}
        for at, (value, count) in enumerate(zip(values, self.counts, strict=True)):
            shape = (count, *row)
            if getattr(value, "shape", None) != shape:
                name = f"{self.place(at)}[{key!r}]"
                value = as_array(value, name)
                if (value.size or count) and _squeezed(value.shape) != _squeezed(shape):
                    raise InputError(
                        f"{name} has shape {value.shape}, but with {pluralize(count, 'label')} "
                        f"it must have shape {shape}."
                    )
                value = value.reshape(shape)
            if count:
                parts[at] = value
        return parts

    def _convert(
        self, key: str, parts: dict[int, Any], convert: Callable[[Any, str], Column]
    ) -> Column:
        try:
            return convert(_concatenate(list(parts.values()), key), f"{self.name}' {key}")
        except InputError:
            for at, part in parts.items():  # the same again, to name the sample
                convert(part, f"{self.place(at)}[{key!r}]")
            raise

    def _blank_nan_masks(self) -> BoolArray:
        """Replace NaN by 0 in the arrays of masks, and return which rows had any."""
        had_nan = []
        for at, (sample, count) in enumerate(zip(self.samples, self.counts, strict=True)):
            had_nan.append(np.zeros(count, bool))
            if count and getattr(sample.get("masks"), "shape", ())[:1] == (count,):
                is_nan = np.isnan(masks := as_floats(sample["masks"], "masks"))
                had_nan[-1][:] = is_nan.reshape(count, -1).any(axis=1)
                self.samples[at] = {**sample, "masks": np.where(is_nan, 0, masks)}
        return np.concatenate(had_nan)

    def _shapes(self, kind: type[Shapes], key: str) -> Shapes:
        parts = [kind.from_user([])]
        for at, (sample, count) in enumerate(zip(self.samples, self.counts, strict=True)):
            values = sample.get(key)
            if values is None and count:
                raise self._missing_key(at, key)
            if values is None or 0 in getattr(values, "shape", ()):
                values = []
            try:
                if not isinstance(values, list | tuple) and not getattr(values, "ndim", 0):
                    raise InputError(
                        f"{key} must have one entry per label: got {short_repr(values)}."
                    )
                if len(values) != count:
                    raise InputError(
                        f"there are {len(values)} {key} for {pluralize(count, 'label')}."
                    )
                parts.append(kind.from_user(values))
            except InputError as error:
                raise InputError(f"{self.place(at)}: " + error.message, error.code) from error
        return kind.concatenate(parts)


def id_set(values: Any, name: str) -> tuple[Id, ...]:
    """Return the distinct ids in an array, a tensor or any collection."""
    if isinstance(values, Iterable) and not hasattr(values, "shape") and type(values) is not str:
        values = list(values)
    return encode_ids(values, name)[0]


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [item for item in shape if item != 1]


def _concatenate(parts: list[Any], name: str) -> NDArray[Any]:
    """Join the parts in a new array, without rounding any value."""
    if not parts:
        return np.empty(0)
    if hasattr(parts[0], "detach") and (torch := sys.modules.get("torch")):
        # Joined where they are, tensors cost one transfer per batch. Mixed types would be rounded.
        with suppress(AttributeError, TypeError, RuntimeError), torch.no_grad():
            if len(set(map(_DTYPE, parts))) == 1:
                return as_array(torch.cat(parts), name)
    arrays = [part if type(part) is np.ndarray else as_array(part, name) for part in parts]
    numeric = all(dtype.kind in "biuf" for dtype in set(map(_DTYPE, arrays)))
    return np.concatenate(arrays, dtype=None if numeric else object)


def _encode_labels(values: Any, name: str) -> tuple[tuple[Id, ...], IndexArray]:
    return encode_ids(whole_if_possible(as_array(values, name)), name)


def whole_if_possible(ids: NDArray[Any]) -> NDArray[Any]:
    """Convert ids that are floats, as YOLO has them, to integers, which encode much faster."""
    if ids.dtype.kind != "f":
        return ids
    with np.errstate(invalid="ignore"):
        whole = ids.astype(np.int64)
    return whole if (whole == ids).all() else ids


def _plain(value: Any, count: int) -> Any:
    """Copy a number, a text or a short flat list of them. Return None for anything else."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, list | tuple):
        items = [_plain(item, 0) for item in value] if len(value) <= max(count, _MAX_LIST) else [[]]
        return None if list in map(type, items) else items
    if hasattr(value, "tolist") and hasattr(value, "shape"):
        is_small = len(value.shape) <= 1 and math.prod(value.shape) <= max(count, _MAX_LIST)
        return _plain(value.tolist(), count) if is_small else None
    return value if isinstance(value, int | float) else None
