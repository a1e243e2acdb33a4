"""From one dict per image to columns: each key is converted once per batch."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import MISSING, FloatArray, IndexArray, as_array, as_floats
from deteval.choices import BoxFormat
from deteval.data import Id, as_id, encode_ids
from deteval.data.flags import as_flags
from deteval.data.names import may_be_same_image
from deteval.errors import InputError, pluralize, short_repr, suggest
from deteval.evaluator.batch import Batch, BatchColumns
from deteval.geometry import GEOMETRIES, get_geometry
from deteval.geometry.base import Geometry
from deteval.protocols import Protocol
from deteval.shapes.base import Shapes
from deteval.shapes.boxes import convert_boxes

Converted = TypeVar("Converted")
Sample = Mapping[str, Any]

_CLASS_LISTS = frozenset(("neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids"))
_IMAGE_KEYS = _CLASS_LISTS | {"image_id"}
_FLAGS = {"crowd": "iscrowd", "difficult": "difficult", "ignore": "ignore"}
_NO_FIELDS: Mapping[str, Any] = {}


def read_batch(
    predictions: Iterable[Sample],
    targets: Iterable[Sample],
    protocol: Protocol,
    box_formats: tuple[BoxFormat, BoxFormat],
) -> Batch:
    """A copy of everything that scoring needs. `box_formats` are in the order of the inputs."""
    found, wanted = _Samples(predictions, "predictions"), _Samples(targets, "targets")
    if len(found.samples) != len(wanted.samples):
        raise InputError(
            f"predictions has {pluralize(len(found.samples), 'image')} and targets has "
            f"{len(wanted.samples):,}. Give one dict per image on both sides, empty images too."
        )
    geometry = protocol.geometry
    only_boxes = geometry.shape_type is None
    if only_boxes or protocol.detection_area == "box":
        boxes = found.boxes(box_formats[0], required=only_boxes)
    else:  # nothing would depend on them
        boxes = np.full((found.total, 4), MISSING)
    score = found.column("scores", as_floats, required=True)
    detections = found.columns(geometry, boxes=boxes, score=score)
    boxes = wanted.boxes(box_formats[1], required=only_boxes)
    area = wanted.column("area", as_floats, fill=MISSING)
    flags = {name: wanted.column(key, as_flags, fill=False) for name, key in _FLAGS.items()}
    truth = wanted.columns(geometry, boxes=boxes, area=area, **flags)
    return Batch(_image_ids(found, wanted), wanted.image_fields(), detections, truth)


class _Samples:
    """One argument of ``update``."""

    def __init__(self, samples: Iterable[Sample], name: str) -> None:
        self.name = name
        if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
            raise InputError(
                f"{name} must be a list with one dict per image: got a {type(samples).__name__}. "
                "Put a single image in a list."
            )
        self.samples = list(samples)
        self.labels = [self._labels(at, sample) for at, sample in enumerate(self.samples)]
        self.counts = [math.prod(item.shape) for item in self.labels]
        self.total = sum(self.counts)

    def columns(self, geometry: Geometry, **columns: NDArray[Any]) -> BatchColumns:
        parts = self._shaped("labels", self.labels, ())
        class_ids, label = self._convert("labels", parts, _encode_labels)
        shapes = self._shapes(geometry.shape_type, geometry.key) if geometry.shape_type else None
        return BatchColumns(np.array(self.counts, np.int64), class_ids, label, columns, shapes)

    def boxes(self, box_format: BoxFormat, required: bool) -> FloatArray:
        given = self.column("boxes", as_floats, (4,), required=required, fill=MISSING)
        return convert_boxes(given, box_format, "xywh")

    def column(
        self,
        key: str,
        convert: Callable[[Any, str], NDArray[Any]],
        row: tuple[int, ...] = (),
        *,
        required: bool = False,
        fill: float = 0.0,
    ) -> NDArray[Any]:
        values = [sample.get(key) for sample in self.samples]
        absent = [at for at, item in enumerate(values) if item is None]
        if len(absent) == len(values) and not required:
            return np.full((self.total, *row), fill)
        for at in absent:
            if required and self.counts[at]:
                raise self._missing_key(at, key)
            values[at] = np.full((self.counts[at], *row), fill)
        return self._convert(key, self._shaped(key, values, row), convert).reshape(-1, *row)

    def image_fields(self) -> list[Mapping[str, Any]]:
        return [
            _NO_FIELDS
            if _CLASS_LISTS.isdisjoint(sample)
            else {
                key: list(id_set(sample[key], f"{self.name}[{at}][{key!r}]"))
                for key in sorted(_CLASS_LISTS)
                if sample.get(key) is not None
            }
            for at, sample in enumerate(self.samples)
        ]

    def image_id(self, at: int) -> Id | None:
        given = self.samples[at].get("image_id")
        if given is None:
            return None
        single = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
        if (image_id := as_id(single)) is None:
            raise InputError(
                f"{self.name}[{at}]['image_id'] is {short_repr(given)}: use one whole number or "
                "text."
            )
        return image_id

    def _labels(self, at: int, sample: Sample) -> Any:
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise InputError(
                f"{self.name}[{at}] must be a dict, with labels and boxes: got "
                f"{short_repr(sample)}."
            )
        labels = sample.get("labels")
        if labels is None:
            # torchvision's data sets give an image without objects only its id.
            if not _IMAGE_KEYS.issuperset(sample):
                raise self._missing_key(at, "labels")
            return np.empty(0)
        if isinstance(labels, list | tuple):  # NumPy would turn numbers beside text into text
            return np.fromiter(labels, object, len(labels))
        return labels if hasattr(labels, "shape") else np.asarray(labels)

    def _missing_key(self, at: int, key: str) -> InputError:
        keys = list(self.samples[at])
        advice = " The predictions come first, then the targets." if key == "scores" else ""
        iou_types = {get_geometry(iou_type).key: iou_type for iou_type in GEOMETRIES}
        for other in iou_types:
            if other in keys and other != key and key in iou_types:
                advice = suggest(f" To score its {other}, pass {{}}.", iou_type=iou_types[other])
        message = f"{self.name}[{at}] has no {key!r}; its keys are {short_repr(keys)}."
        return InputError(message + advice, "missing-field")

    def _shaped(self, key: str, values: list[Any], row: tuple[int, ...]) -> dict[int, Any]:
        """The arrays or tensors of the samples that have rows, each of shape (rows, *row)."""
        parts = {}
        for at, (value, count) in enumerate(zip(values, self.counts, strict=True)):
            shape = (count, *row)
            if getattr(value, "shape", None) != shape:
                name = f"{self.name}[{at}][{key!r}]"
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
        self, key: str, parts: dict[int, Any], convert: Callable[[Any, str], Converted]
    ) -> Converted:
        try:
            return convert(_concatenate(list(parts.values()), key), f"{self.name}' {key}")
        except InputError:
            for at, part in parts.items():  # the same again, to name the sample
                convert(part, f"{self.name}[{at}][{key!r}]")
            raise

    def _shapes(self, kind: type[Shapes], key: str) -> Shapes:
        parts = [kind.from_user([])]
        for at, (sample, count) in enumerate(zip(self.samples, self.counts, strict=True)):
            given = sample.get(key)
            if given is None and count:
                raise self._missing_key(at, key)
            if given is None or 0 in getattr(given, "shape", ()):
                given = []
            try:
                if not isinstance(given, list | tuple) and not getattr(given, "ndim", 0):
                    raise InputError(
                        f"{key} must have one entry per label: got {short_repr(given)}."
                    )
                if len(given) != count:
                    raise InputError(
                        f"there are {len(given)} {key} for {pluralize(count, 'label')}."
                    )
                parts.append(kind.from_user(given))
            except InputError as error:
                raise InputError(f"{self.name}[{at}]: " + error.message, error.code) from error
        return kind.concatenate(parts)


def id_set(values: Any, name: str) -> tuple[Id, ...]:
    """The distinct ids in an array, a tensor or any collection."""
    if isinstance(values, Iterable) and not hasattr(values, "shape") and type(values) is not str:
        values = list(values)
    return encode_ids(values, name)[0]


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [item for item in shape if item != 1]


def _concatenate(parts: list[Any], name: str) -> NDArray[Any]:
    """A new array of the parts' values, none of them rounded."""
    if not parts:
        return np.empty(0)
    if hasattr(parts[0], "detach") and (torch := sys.modules.get("torch")):
        # Joined where they are, tensors cost one transfer per batch. Mixed types would be rounded.
        with suppress(AttributeError, TypeError, RuntimeError), torch.no_grad():
            if len({part.dtype for part in parts}) == 1:
                return as_array(torch.cat(parts), name)
    arrays = [part if type(part) is np.ndarray else as_array(part, name) for part in parts]
    numeric = all(item.dtype.kind in "biuf" for item in arrays)
    return np.concatenate(arrays, dtype=None if numeric else object)


def _encode_labels(values: Any, name: str) -> tuple[tuple[Id, ...], IndexArray]:
    labels = as_array(values, name)
    if labels.dtype.kind == "f":  # as in a YOLO tensor; whole numbers take the quick way
        with np.errstate(invalid="ignore"):
            whole = labels.astype(np.int64)
        labels = whole if (whole == labels).all() else labels
    return encode_ids(labels, name)


def _image_ids(predictions: _Samples, targets: _Samples) -> list[Id] | None:
    ids = []
    for at in range(len(targets.samples)):
        image_id, other = targets.image_id(at), predictions.image_id(at)
        if image_id is not None and other is not None and not may_be_same_image(image_id, other):
            raise InputError(
                f"predictions[{at}] has the image_id {short_repr(other)} and targets[{at}] has "
                f"{short_repr(image_id)}. Give both sides in the same order."
            )
        ids.append(other if image_id is None else image_id)
    given = [item for item in ids if item is not None]
    if 0 < len(given) < len(ids):
        raise InputError(
            f"targets[{ids.index(None)}] has no 'image_id', but others have. Give every image "
            "one, or none.",
            "mixed-image-ids",
        )
    return given or None
