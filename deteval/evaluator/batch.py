"""An evaluator's state: images in order of arrival, and their rows as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, IndexArray, OffsetArray, offsets_of
from deteval.data.annotations import Detections, GroundTruth, Origin
from deteval.data.ids import Id
from deteval.data.join import join
from deteval.data.tables import Classes, Images
from deteval.shapes.base import Shapes

# In a stored state, each geometry's arrays, in the order of its constructor.
_SHAPE_ARRAYS = {
    "segm": ("text", "starts", "stops", "sizes"),
    "keypoints": ("points", "unlabelled"),
    "obb": ("points", "ring_offsets", "row_offsets"),
}


def shape_type(iou_type: str) -> Any:
    from deteval.shapes.keypoints import Keypoints
    from deteval.shapes.masks import Masks
    from deteval.shapes.polygons import Polygons

    return {"segm": Masks, "keypoints": Keypoints, "obb": Polygons}[iou_type]


@dataclass(frozen=True, eq=False)
class Side:
    """The predictions or the targets of some images. Its arrays are never written to."""

    counts: OffsetArray  # (image,): its rows, which follow those of the image before
    class_ids: tuple[Id, ...]
    label: IndexArray  # into `class_ids`
    columns: Mapping[str, NDArray[Any]]  # named as in GroundTruth or Detections
    shapes: Shapes | None

    @classmethod
    def concatenate(cls, parts: Sequence[Side]) -> Side:
        classes = Classes.of(chain.from_iterable(part.class_ids for part in parts))
        shapes = [part.shapes for part in parts if part.shapes is not None]
        return cls(
            np.concatenate([part.counts for part in parts]),
            classes.ids,
            np.concatenate([classes.positions(part.class_ids).take(part.label) for part in parts]),
            {
                name: np.concatenate([part.columns[name] for part in parts])
                for name in parts[0].columns
            },
            type(shapes[0]).concatenate(shapes) if shapes else None,
        )

    def of_images(self, kept: BoolArray) -> Side:
        rows = np.flatnonzero(kept.repeat(self.counts))
        used, label = np.unique(self.label[rows], return_inverse=True)
        return Side(
            self.counts[kept],
            tuple(self.class_ids[each] for each in used),
            label.astype(np.int32),
            {name: column.take(rows, axis=0) for name, column in self.columns.items()},
            None if self.shapes is None else self.shapes.take(rows),
        )

    def differing(self, pairs: Sequence[tuple[int, int]]) -> list[int]:
        """Of pairs of images, the first of each pair whose rows differ."""
        starts = offsets_of(self.counts).tolist()
        columns = [self.label, *self.columns.values()]

        def content(image: int) -> list[bytes]:
            return [each[starts[image] : starts[image + 1]].tobytes() for each in columns]

        return [one for one, other in pairs if content(one) != content(other)]

    def to_state(self, iou_type: str) -> dict[str, Any]:
        names = _SHAPE_ARRAYS.get(iou_type, ())
        return {
            "counts": _packed(self.counts),
            "class_ids": list(self.class_ids),
            "label": _packed(self.label),
            "columns": {name: _packed(column) for name, column in self.columns.items()},
            "shapes": {name: _packed(getattr(self.shapes, name)) for name in names},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], iou_type: str) -> Side:
        arrays = [_unpacked(state["shapes"][name]) for name in _SHAPE_ARRAYS.get(iou_type, ())]
        shapes = shape_type(iou_type)(*arrays) if arrays else None
        counts, label = _unpacked(state["counts"]), _unpacked(state["label"])
        columns = {name: _unpacked(column) for name, column in state["columns"].items()}
        return cls(counts, tuple(state["class_ids"]), label, columns, shapes)


def _packed(array: NDArray[Any]) -> dict[str, Any]:
    """An array as builtins: NumPy's own pickles name modules that its other versions lack."""
    return {"dtype": array.dtype.str, "shape": array.shape, "bytes": array.tobytes()}


def _unpacked(state: Mapping[str, Any]) -> NDArray[Any]:
    stored = np.frombuffer(state["bytes"], state["dtype"]).reshape(state["shape"])
    return stored.astype(stored.dtype.newbyteorder("="))


@dataclass(frozen=True, eq=False)
class Batch:
    image_ids: list[Id] | None  # None: they were not given
    image_fields: list[Mapping[str, Any]]  # each image's lists of checked classes
    predictions: Side
    targets: Side

    def __len__(self) -> int:
        return len(self.image_fields)

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        if len(parts) == 1:
            return parts[0]
        return cls(
            [each for part in parts for each in part.image_ids or ()] or None,
            [each for part in parts for each in part.image_fields],
            Side.concatenate([part.predictions for part in parts]),
            Side.concatenate([part.targets for part in parts]),
        )

    def repeats(self) -> list[tuple[int, int]]:
        """Each later arrival of an image id, with its first."""
        first: dict[Id, int] = {}
        arrivals = enumerate(self.image_ids or ())
        return [(at, first[each]) for at, each in arrivals if first.setdefault(each, at) != at]

    def without(self, images: Sequence[int]) -> Batch:
        if not images:
            return self
        kept = np.ones(len(self), bool)
        kept[images] = False
        rest = np.flatnonzero(kept).tolist()
        return Batch(
            self.image_ids and [self.image_ids[each] for each in rest],
            [self.image_fields[each] for each in rest],
            self.predictions.of_images(kept),
            self.targets.of_images(kept),
        )

    def joined(
        self,
        box_format: str,
        names: Mapping[Id, Mapping[str, Any]] | None = None,
        *,
        by_sample: bool = False,
    ) -> tuple[GroundTruth, Detections]:
        """Both sides as the engine takes them. `by_sample`: messages say ``targets[3]``."""
        ids: Sequence[Id] = self.image_ids or range(len(self))
        images = Images.of((), dict(zip(ids, self.image_fields, strict=True)))
        image = images.positions(ids)
        by_name = {entry.get("name"): each for each, entry in (names or {}).items()}
        listed = Classes.of((), names)

        def shared(side: Side, name: str) -> dict[str, Any]:
            own = [
                each if each in listed.index else by_name.get(each, listed.resolve(each))
                for each in side.class_ids
            ]
            classes = Classes.of(own, names)
            label = side.label
            if classes.ids != tuple(own):
                label = classes.positions(own).take(label)
            firsts = offsets_of(side.counts)[:-1].astype(np.int32).repeat(side.counts)
            numbers = np.arange(1, len(label) + 1, dtype=np.int32) - firsts
            origin = Origin(name, numbers=numbers, box_format=box_format)
            if by_sample:
                samples = tuple(f"{name}[{each}]" for each in range(len(self)))
                sample = np.arange(len(self)).repeat(side.counts)
                origin = replace(origin, files=samples, file=sample)
            return {
                "images": images, "classes": classes, "origin": origin, "label": label,
                "image": image.repeat(side.counts), "shapes": side.shapes, **side.columns,
            }  # fmt: skip

        truth = GroundTruth(**shared(self.targets, "targets"))
        return join(truth, Detections(**shared(self.predictions, "predictions")))

    def to_state(self, iou_type: str) -> dict[str, Any]:
        return {
            "image_ids": self.image_ids,
            "image_fields": self.image_fields,
            "predictions": self.predictions.to_state(iou_type),
            "targets": self.targets.to_state(iou_type),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], iou_type: str) -> Batch:
        sides = (Side.from_state(state[name], iou_type) for name in ("predictions", "targets"))
        return cls(state["image_ids"], state["image_fields"], *sides)
