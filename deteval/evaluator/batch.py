"""An evaluator's state: images in order of arrival, and their rows as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, IndexArray, OffsetArray, offsets_of
from deteval.choices import BoxFormat
from deteval.data import (
    Categorical,
    Classes,
    Detections,
    Entries,
    GroundTruth,
    Id,
    Metadata,
    Origin,
    Rows,
)
from deteval.data.origin import ARRAYS
from deteval.geometry.base import Geometry
from deteval.shapes.base import Shapes


@dataclass(frozen=True, eq=False)
class BatchColumns:
    """The predictions or the targets of some images. Its arrays are never written to."""

    counts: OffsetArray  # the number of rows of each image, which follow those of the one before
    class_ids: tuple[Id, ...]
    label: IndexArray  # into `class_ids`
    columns: Mapping[str, NDArray[Any]]  # boxes (xywh) and score, or boxes, area and the flags
    shapes: Shapes | None

    @classmethod
    def concatenate(cls, parts: Sequence[BatchColumns]) -> BatchColumns:
        classes = Classes.of(chain.from_iterable(part.class_ids for part in parts))
        shapes = [part.shapes for part in parts if part.shapes is not None]
        return cls(
            np.concatenate([part.counts for part in parts]),
            classes.ids,
            np.concatenate([classes.recode(part.label, part.class_ids) for part in parts]),
            {
                key: np.concatenate([part.columns[key] for part in parts])
                for key in parts[0].columns
            },
            type(shapes[0]).concatenate(shapes) if shapes else None,
        )

    def of_images(self, kept: BoolArray) -> BatchColumns:
        rows = np.flatnonzero(kept.repeat(self.counts))
        used, label = np.unique(self.label[rows], return_inverse=True)
        return BatchColumns(
            self.counts[kept],
            tuple(self.class_ids[index] for index in used),
            label.astype(np.int32),
            {name: column.take(rows, axis=0) for name, column in self.columns.items()},
            None if self.shapes is None else self.shapes.take(rows),
        )

    def differing(self, pairs: Sequence[tuple[int, int]]) -> list[int]:
        """Of pairs of images, the first of each pair whose rows differ."""
        starts = offsets_of(self.counts).tolist()
        columns = [self.label, *self.columns.values()]

        def content(image: int) -> list[bytes]:
            return [column[starts[image] : starts[image + 1]].tobytes() for column in columns]

        return [one for one, other in pairs if content(one) != content(other)]

    def build(
        self,
        kind: type[Rows],
        name: str,
        images: Categorical,
        box_format: BoxFormat,
        in_batch: bool,
    ) -> Rows:
        """The rows as the engine takes them. With `in_batch`, messages say ``targets[3]``."""
        sample = np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)
        first_rows = offsets_of(self.counts).astype(np.int32).take(sample)
        origin = Origin(name, numbers=np.arange(1, len(sample) + 1, dtype=np.int32) - first_rows)
        if in_batch:
            samples = tuple(f"{name}[{index}]" for index in range(len(self.counts)))
            origin = replace(origin, files=samples, file=sample)
        columns: dict[str, Any] = dict(self.columns)
        return kind.build(
            origin,
            images._replace(codes=sample),
            Categorical(self.class_ids, self.label),
            metadata=Metadata(box_format=box_format),
            shapes=self.shapes,
            stated_area=columns.pop("area", None),
            **columns,
        )

    def to_state(self) -> dict[str, Any]:
        """The keys are stored: renaming a column or a field of a shape needs a migration."""
        names = getattr(self.shapes, "__dataclass_fields__", ())
        return {
            "counts": _packed(self.counts),
            "class_ids": list(self.class_ids),
            "label": _packed(self.label),
            "columns": {name: _packed(column) for name, column in self.columns.items()},
            "shapes": {name: _packed(getattr(self.shapes, name)) for name in names},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], geometry: Geometry) -> BatchColumns:
        arrays = {name: _unpacked(array) for name, array in state["shapes"].items()}
        shapes = geometry.shape_type(**arrays) if geometry.shape_type else None
        counts, label = _unpacked(state["counts"]), _unpacked(state["label"])
        columns = {name: _unpacked(column) for name, column in state["columns"].items()}
        return cls(counts, tuple(state["class_ids"]), label, columns, shapes)


def _packed(array: NDArray[Any]) -> dict[str, Any]:
    """An array as builtins, because NumPy's own pickles name modules that other versions lack."""
    return {"dtype": array.dtype.str, "shape": array.shape, "bytes": array.tobytes()}


def _unpacked(state: Mapping[str, Any]) -> NDArray[Any]:
    stored = np.frombuffer(state["bytes"], state["dtype"]).reshape(state["shape"])
    return stored.astype(stored.dtype.newbyteorder("="))


@dataclass(frozen=True, eq=False)
class Batch:
    image_ids: list[Id] | None  # None if they were not given
    image_fields: list[Mapping[str, Any]]  # each image's lists of checked classes
    predictions: BatchColumns
    targets: BatchColumns

    def __len__(self) -> int:
        return len(self.image_fields)

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        if len(parts) == 1:
            return parts[0]
        return cls(
            [image_id for part in parts for image_id in part.image_ids or ()] or None,
            [entry for part in parts for entry in part.image_fields],
            BatchColumns.concatenate([part.predictions for part in parts]),
            BatchColumns.concatenate([part.targets for part in parts]),
        )

    def repeats(self) -> list[tuple[int, int]]:
        """Each later arrival of an image id, with its first."""
        first: dict[Id, int] = {}
        arrivals = enumerate(self.image_ids or ())
        return [(at, first[key]) for at, key in arrivals if first.setdefault(key, at) != at]

    def without(self, images: Sequence[int]) -> Batch:
        if not images:
            return self
        kept = np.ones(len(self), bool)
        kept[images] = False
        return Batch(
            self.image_ids and list(compress(self.image_ids, kept)),
            list(compress(self.image_fields, kept)),
            self.predictions.of_images(kept),
            self.targets.of_images(kept),
        )

    def build(
        self,
        box_formats: tuple[BoxFormat, BoxFormat],
        names: Entries | None,
        *,
        in_batch: bool = False,
    ) -> tuple[GroundTruth, Detections]:
        """The targets and the predictions, ready to be aligned."""
        ids: Sequence[Id] = self.image_ids or range(len(self))
        images = Categorical(ids, np.empty(0, np.int32))
        listed = images._replace(
            entries=dict(zip(ids, self.image_fields, strict=True)), complete=True
        )
        truth = self.targets.build(GroundTruth, "targets", listed, box_formats[1], in_batch)
        truth = replace(truth, conventions=ARRAYS._replace(box_format_option="target_box_format"))
        detections = self.predictions.build(
            Detections, "predictions", images, box_formats[0], in_batch
        )
        if names is None:
            return truth, detections
        return truth.with_class_list(names), detections.with_class_list(names)

    def to_state(self) -> dict[str, Any]:
        states = {"predictions": self.predictions.to_state(), "targets": self.targets.to_state()}
        return {"image_ids": self.image_ids, "image_fields": self.image_fields, **states}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], geometry: Geometry) -> Batch:
        both = (BatchColumns.from_state(state[key], geometry) for key in ("predictions", "targets"))
        return cls(state["image_ids"], state["image_fields"], *both)
